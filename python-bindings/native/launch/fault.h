/* Raising a running kernel's fault, with the line that it came from. */
#ifndef EJ_PYTHON_FAULT_H
#define EJ_PYTHON_FAULT_H

#include "python-bindings/native/native.h"

/* The line of a kernel or func, with carets; or nothing, if `source` is NULL or neither. */
PyObject *ej_fault_quote(PyObject *source, ej_location at);

void ej_fault_raise(const ej_diag *diag, PyObject *source);

/* For programs that variants own. `user` is a PyObject **, which is given the source. */
ej_fault_locator ej_fault_locate;

#endif
