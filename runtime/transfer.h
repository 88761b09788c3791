/* Filling and copying arrays, with any strides, on the host or the machine's device. Large
 * contiguous ones on the host use the pool. */
#ifndef EJ_RUNTIME_TRANSFER_H
#define EJ_RUNTIME_TRANSFER_H

#include "runtime/array.h"
#include "runtime/machine.h"

/* Repeats `element` over the array. It must be one component, unless the array is row-major. */
ej_status ej_transfer_fill(const ej_machine *machine, const ej_array *array, ej_span element,
                           ej_diag *diag);

/* The arrays must have one dtype and shape, and may overlap. */
ej_status ej_transfer_copy(const ej_machine *machine, const ej_array *to, const ej_array *from,
                           ej_diag *diag);

#endif
