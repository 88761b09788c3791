/* Marked numbers: what Python gets, on a tape, for a float that has a derivative. */
#ifndef EJ_PYTHON_MARKED_H
#define EJ_PYTHON_MARKED_H

#include "python-bindings/native/native.h"

/* PyFloat_AS_DOUBLE's layout, though it is not a subclass of float. */
extern PyTypeObject ej_marked_class;

static inline bool ej_is_marked(PyObject *object) { return Py_IS_TYPE(object, &ej_marked_class); }

bool ej_marked_init(PyObject *module);

#endif
