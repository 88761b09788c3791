/* Kernels that are derivatives of others. */
#ifndef EJ_PYTHON_DERIVATIVE_H
#define EJ_PYTHON_DERIVATIVE_H

#include "python-bindings/native/native.h"

/* Adds what emberjit.ad needs to the module. */
bool ej_derivative_init(PyObject *module);

#endif
