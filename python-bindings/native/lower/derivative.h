/* Kernels that are derivatives of others. They are lowered like their primal. Further reads then
 * find each array's derivative, so the record covers which arrays have one. */
#ifndef EJ_PYTHON_DERIVATIVE_H
#define EJ_PYTHON_DERIVATIVE_H

#include "python-bindings/native/launch/variant.h"
#include "python-bindings/native/lower/lower.h"

/* A checked kernel takes the ledger and a row of it after its own arguments. */
static inline Py_ssize_t ej_argument_count(const ej_function_object *kernel, ej_ad_mode mode) {
    return PyTuple_GET_SIZE(kernel->parameters) + (ej_ad_is_checked(mode) ? 2 : 0);
}

/* As ej_lower_kernel, in the call's mode and for its overlap. */
bool ej_lower_call_of_kernel(const ej_call *call, const ej_options *options, ej_record *record,
                             ej_lowered *lowered);

/* Raises if a derivative that the user asked for has no memory. */
bool ej_derivatives_are_placed(void);

/* Adds what emberjit.ad needs to the module. */
bool ej_derivative_init(PyObject *module);

#endif
