/* Indexing a field, and looping over one. */
#ifndef EJ_PYTHON_LOWER_FIELD_H
#define EJ_PYTHON_LOWER_FIELD_H

#include "python-bindings/native/lower/lowering.h"

/* What a run-time `for` runs over. */
typedef struct {
    ej_range ranges[EJ_MAX_AXES];
    size_t count;
    int64_t offset[EJ_MAX_AXES]; /* that is added to each range's counter */
    ej_axis_order order;         /* in which the ranges nest */
} ej_loop_space;

PyObject *ej_lower_field_item(ej_lowering *lw, PyObject *field, PyObject *key);

/* These go in the order of memory. */
void ej_span_array(ej_lowering *lw, ej_value array, ej_loop_space *space);
bool ej_span_field(ej_lowering *lw, PyObject *field, ej_loop_space *space);

#endif
