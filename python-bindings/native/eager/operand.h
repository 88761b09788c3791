/* What an eager operation makes of the operands that are not ndarrays, NumPy's arrays or numbers.
 */
#ifndef EJ_PYTHON_EAGER_OPERAND_H
#define EJ_PYTHON_EAGER_OPERAND_H

#include "python-bindings/native/native.h"

/* Each gives an ndarray, a NumPy array or a device view. What is read may be a copy, and is None if
 * `source` is nothing like an array. */
PyObject *ej_eager_array_to_read(PyObject *source);
PyObject *ej_eager_array_to_write(PyObject *out);

/* 1 if it is a tensor whose operations PyTorch is now differentiating, 0 if not, or -1. */
int ej_eager_is_in_graph(PyObject *source);

/* The numbers of a vector, a matrix or nested lists. */
typedef struct {
    PyObject *numbers; /* an owned list, in row-major order */
    char kind;         /* the most general of theirs: 'b', 'i' or 'f' */
    uint32_t ndim;
    int64_t shape[EJ_MAX_AXES + 2];
} ej_eager_constant;

/* The message of a TypeError or a ValueError from either goes after "an operand". The second gives
 * a NumPy array. */
bool ej_eager_constant_init(ej_eager_constant *self, PyObject *source);
PyObject *ej_eager_constant_array(const ej_eager_constant *self, ej_dtype dtype);
void ej_eager_constant_fini(ej_eager_constant *self);

#endif
