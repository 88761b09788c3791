/* The public calls on arrays. */
#include <string.h>

#include "jit/kernel.h"
#include "runtime/buffer.h"
#include "runtime/transfer.h"

ej_status ej_array_create(ej_context *context, ej_dtype dtype, uint32_t ndim, const int64_t *shape,
                          ej_array *array, ej_buffer **buffer, ej_diag *diag) {
    return ej_array_allocate(ej_context_machine(context)->device, dtype, ndim, shape, array, buffer,
                             diag);
}

static bool is_well_formed(const ej_array *array) {
    if (!array->dtype || (unsigned)array->dtype >= EJ_DTYPE_COUNT ||
        array->ndim > EJ_COUNT_OF(array->shape))
        return false;
    for (uint32_t axis = 0; axis < array->ndim; axis++)
        if ((uint64_t)array->shape[axis] > EJ_MAX_EXTENT) return false;
    return true;
}

ej_status ej_array_copy(ej_context *context, const ej_array *to, const ej_array *from,
                        ej_diag *diag) {
    const ej_machine *machine = ej_context_machine(context);
    if (!is_well_formed(to) || to->dtype != from->dtype || to->ndim != from->ndim ||
        memcmp(to->shape, from->shape, to->ndim * sizeof *to->shape) != 0)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "a copy needs arrays of one dtype and shape");
    if (to->read_only)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "a copy cannot write to a read-only array");
    EJ_TRY(ej_machine_require_reach(machine, to, diag));
    EJ_TRY(ej_machine_require_reach(machine, from, diag));
    EJ_TRY(ej_transfer_copy(machine, to, from, diag));
    return from->on_device && !to->on_device ? ej_kernels_take_fault(context, diag) : EJ_OK;
}
