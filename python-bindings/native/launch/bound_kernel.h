/* A kernel that is a method, with its instance. It is Python's bound method, except that its `grad`
 * is bound too. A plain `instance.kernel(...)` makes none. */
#ifndef EJ_PYTHON_BOUND_KERNEL_H
#define EJ_PYTHON_BOUND_KERNEL_H

#include "python-bindings/native/native.h"

extern PyTypeObject ej_bound_kernel_class;

/* A kernel's tp_descr_get. */
PyObject *ej_kernel_bind(PyObject *kernel, PyObject *instance, PyObject *class);

#endif
