/* The object that `@ti.kernel` gives: it finds the variant that suits a call, and launches it. */
#ifndef EJ_PYTHON_KERNEL_H
#define EJ_PYTHON_KERNEL_H

#include "python-bindings/native/native.h"

extern PyTypeObject ej_kernel_class;

/* Drops the variants of every kernel. */
void ej_kernels_release(void);

#endif
