/* A launch that is kept for later, with the arrays and captured values that it has now. */
#ifndef EJ_PYTHON_HELD_H
#define EJ_PYTHON_HELD_H

#include "python-bindings/native/launch/variant.h"

extern PyTypeObject ej_held_class;

/* `block` has been filled from the results. */
PyObject *ej_held_create(ej_variant *variant, const ej_call *call, PyObject *const *results,
                         const char *block);

#endif
