/* Hearing of the calls that Python makes to NumPy, for emberjit._guard. */
#ifndef EJ_PYTHON_INTERCEPT_H
#define EJ_PYTHON_INTERCEPT_H

#include "python-bindings/native/native.h"

bool ej_intercept_init(PyObject *module);

#endif
