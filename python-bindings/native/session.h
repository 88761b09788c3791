/* The session that `ti.init` starts and `ti.reset` ends. */
#ifndef EJ_PYTHON_SESSION_H
#define EJ_PYTHON_SESSION_H

#include "python-bindings/native/native.h"

/* Adds its functions to the module. */
bool ej_session_init(PyObject *module);

#endif
