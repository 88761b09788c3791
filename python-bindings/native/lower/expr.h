/* Expressions (expr.c), with attributes and subscripts (access.c). */
#ifndef EJ_PYTHON_LOWER_EXPR_H
#define EJ_PYTHON_LOWER_EXPR_H

#include "python-bindings/native/lower/lowering.h"

/* The second reads a place at once, so that what is evaluated next cannot change it. */
PyObject *ej_lower_expr(ej_lowering *lw, PyObject *node);
PyObject *ej_lower_operand(ej_lowering *lw, PyObject *node);

/* ej_lower_expr, where a place that it gives will be read next, and not written. */
PyObject *ej_lower_to_read(ej_lowering *lw, PyObject *node);

/* What a place held at the mark, if it may have been written since. Otherwise `object` itself. */
PyObject *ej_as_of(ej_lowering *lw, ej_mark named, PyObject *object);

/* Appends the value of `node`, or the items of a starred one, to a list. */
bool ej_lower_into(ej_lowering *lw, PyObject *node, bool keeps_place, PyObject *list);

/* 1 or 0 for a Python object, or -1. */
int ej_lower_truth(ej_lowering *lw, PyObject *object);

/* The op of an operator node, and an op applied in the builder. */
ej_op ej_operator_op(PyObject *operator);
PyObject *ej_apply(ej_lowering *lw, ej_op op, PyObject *const *operands, Py_ssize_t count);

PyObject *ej_lower_attribute(ej_lowering *lw, PyObject *object, PyObject *name);
/* Spreads a subscript into exactly `count` scalars. */
bool ej_lower_indices(ej_lowering *lw, PyObject *key, ej_value *indices, uint32_t count);
PyObject *ej_lower_subscript(ej_lowering *lw, PyObject *object, PyObject *key);

#endif
