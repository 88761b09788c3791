/* Lists, tuples, dicts and structs, which exist at compile time alone. */
#ifndef EJ_PYTHON_LOWER_AGGREGATE_H
#define EJ_PYTHON_LOWER_AGGREGATE_H

#include "python-bindings/native/lower/lowering.h"

/* A list, a tuple, a dict or a struct. */
bool ej_is_aggregate(PyObject *object);

/* Whether it is a kernel value, or an aggregate with one in it. */
bool ej_holds_values(PyObject *object);

/* Tuples: of the keys of a dict or struct (for anything else, None), and of the values. */
PyObject *ej_part_names(ej_lowering *lw, PyObject *aggregate);
PyObject *ej_parts(ej_lowering *lw, PyObject *aggregate);

/* The parts of `value`, which must be `count`; in the order of `names` if both have names. */
PyObject *ej_parts_like(ej_lowering *lw, PyObject *value, PyObject *names, Py_ssize_t count);

/* An aggregate of the same kind, with each part mapped. */
typedef PyObject *ej_part_mapper(ej_lowering *lw, PyObject *part, Py_ssize_t position, void *user);
PyObject *ej_map_parts(ej_lowering *lw, PyObject *aggregate, ej_part_mapper *map, void *user);

PyObject *ej_struct_cast(ej_lowering *lw, PyObject *object, PyObject *type);
PyObject *ej_struct_attribute(ej_lowering *lw, PyObject *object, PyObject *name);

/* What a struct's class makes of an operator node, or NotImplemented. A unary one's `right` is
 * None. */
PyObject *ej_struct_operator(ej_lowering *lw, PyObject *operator, PyObject * left, PyObject *right);

/* Assigns through a property. Gives 1, or 0 if the struct has no such property, or -1. */
int ej_struct_set_property(ej_lowering *lw, PyObject *object, PyObject *name, PyObject *value);

#endif
