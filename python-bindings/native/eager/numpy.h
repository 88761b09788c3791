/* The result of an eager operation on NumPy's arrays, on the host. */
#ifndef EJ_PYTHON_EAGER_NUMPY_H
#define EJ_PYTHON_EAGER_NUMPY_H

#include "python-bindings/native/native.h"

/* A NumPy array of any values. As with NumPy's own operations, its axes lie in memory in the order
 * of `model`'s, if there is one; that has the same shape. */
PyObject *ej_eager_numpy_result(ej_dtype dtype, uint32_t ndim, const int64_t *shape,
                                const ej_array *model);

#endif
