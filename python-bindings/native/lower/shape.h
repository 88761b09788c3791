/* Carrying a value of any structure out of a func or a branch. */
#ifndef EJ_PYTHON_LOWER_SHAPE_H
#define EJ_PYTHON_LOWER_SHAPE_H

#include "python-bindings/native/lower/lowering.h"

typedef EJ_VEC(ej_value) ej_value_list;
typedef EJ_VEC(ej_type) ej_type_list;

typedef struct {
    PyObject *annotation; /* or NULL */
    ej_value_list *values;
    bool may_differ; /* another path may give other constants, so they cannot stay in the shape */
} ej_taking;

/* Moves the kernel values in `result` to a list, and gives its shape. */
PyObject *ej_take_apart(ej_lowering *lw, PyObject *result, ej_taking from);

/* `results` is a tuple of the builder's, or the one value. */
PyObject *ej_put_together(ej_lowering *lw, PyObject *shape, ej_value results);
bool ej_require_one_shape(ej_lowering *lw, PyObject *a, PyObject *b, const char *what);

/* The shape of an annotated result, whose types it appends. */
PyObject *ej_promised_shape(ej_lowering *lw, PyObject *annotation, ej_type_list *types);

/* `result` as the tuple or struct that its annotation names, with the parts in that order. */
PyObject *ej_conform(ej_lowering *lw, PyObject *result, PyObject *annotation);

#endif
