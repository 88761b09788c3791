/* Eager operations: the language's operators and functions, applied to whole arrays from Python. */
#ifndef EJ_PYTHON_EAGER_H
#define EJ_PYTHON_EAGER_H

#include "python-bindings/native/native.h"

/* Each is an object, or NULL where it is not given. */
typedef struct {
    PyObject *out, *dtype, *axis, *keepdims;
} ej_eager_options;

static inline bool ej_op_rounds(ej_op op) {
    return op == EJ_OP_FLOOR || op == EJ_OP_CEIL || op == EJ_OP_ROUND;
}
static inline bool ej_eager_takes_dtype(ej_op op) {
    return ej_op_rounds(op) || op == EJ_OP_CAST || op == EJ_OP_BIT_CAST;
}

/* A number, a vector, a matrix or a list: it takes its type from the arrays that it meets. */
bool ej_eager_is_constant(PyObject *object);

/* Applies an element-wise operation or a cast to up to three operands, or a reduction to one. It
 * gives NotImplemented if there is no array among them and no `out`, or if one is no operand. */
PyObject *ej_eager_apply(ej_op op, PyObject *const *items, Py_ssize_t count,
                         const ej_eager_options *options);

/* ---- methods.c ---- */

/* Give the class of ndarrays its operators, and that of fields `==` and `!=`. Call each before the
 * class is readied. */
void ej_eager_add_operators(PyTypeObject *class);
void ej_eager_add_equality(PyTypeObject *class);

/* Reads the keyword arguments of a call whose positional ones are `items[0..count)`. */
bool ej_eager_read_options(ej_op op, PyObject *const *items, Py_ssize_t count, PyObject *keywords,
                           ej_eager_options *options);

#define EJ_EAGER_REDUCTIONS(X)                                        \
    X(SUM, sum, "The sum of the components, as an i64 for integers.") \
    X(LEAST, min, "The least component; a NaN is ignored.")           \
    X(GREATEST, max, "The greatest component; a NaN is ignored.")     \
    X(ANY, any, "Whether any component is nonzero.")                  \
    X(ALL, all, "Whether every component is nonzero.")

#define EJ_DECLARE_REDUCTION(id, name, ...)                                             \
    PyObject *ej_eager_##name(PyObject *self, PyObject *const *items, Py_ssize_t count, \
                              PyObject *keywords);
EJ_EAGER_REDUCTIONS(EJ_DECLARE_REDUCTION)

PyObject *ej_eager_cast(PyObject *self, PyObject *dtype);

#endif
