/* A kernel's IR, kept with its options so that an export can compile it for any target. */
#ifndef EJ_PYTHON_LOWERED_H
#define EJ_PYTHON_LOWERED_H

#include "python-bindings/native/launch/variant.h"

extern PyTypeObject ej_lowered_class;

/* Consumes the module. `sources` is a list of what its locations refer to, or NULL. */
PyObject *ej_lowered_create(ej_module *module, const ej_options *options, PyObject *sources);

/* Lowers again the call that `variant` was found for, with a tuple of its arguments. */
PyObject *ej_lowered_of_call(ej_call *call, PyObject *arguments, const ej_variant *variant);

#endif
