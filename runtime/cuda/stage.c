/* Disjoint arrays are each packed, so that only their own elements travel. Where arrays may
 * overlap, the ranges of memory that they span travel instead, and they overlap on the device too.
 */
#include "runtime/cuda/stage.h"

#include <stdlib.h>

#include "runtime/buffer.h"
#include "runtime/slot.h"
#include "runtime/transfer.h"

typedef struct {
    const ej_leaf *leaf;
    ej_array host, staged;
    ej_byte_range range;
    ej_buffer *buffer; /* its own, if it is packed */
    char *span;        /* its own, if it is the first in a range */
} guest;

static ej_status pack(const ej_machine *machine, guest *g, ej_diag *diag) {
    ej_array distinct = g->host;
    for (uint32_t axis = 0; axis < distinct.ndim; axis++)
        if (!distinct.strides_bytes[axis]) distinct.shape[axis] = 1; /* it is broadcast */
    EJ_TRY(ej_array_allocate(machine->device, distinct.dtype, distinct.ndim, distinct.shape,
                             &g->staged, &g->buffer, diag));
    EJ_TRY(ej_transfer_copy(machine, &g->staged, &distinct, diag));
    for (uint32_t axis = 0; axis < distinct.ndim; axis++) {
        g->staged.shape[axis] = g->host.shape[axis];
        if (!distinct.strides_bytes[axis]) g->staged.strides_bytes[axis] = 0;
    }
    return EJ_OK;
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const guest *)a)->range.begin,
              second = (uintptr_t)((const guest *)b)->range.begin;
    return (first > second) - (first < second);
}

static ej_status copy_ranges(const ej_machine *machine, guest *guests, uint32_t count,
                             ej_diag *diag) {
    qsort(guests, count, sizeof *guests, by_address);
    for (uint32_t first = 0, end; first < count; first = end) {
        ej_byte_range range = guests[first].range;
        for (end = first; end < count && (uintptr_t)guests[end].range.begin < (uintptr_t)range.end;
             end++)
            if (guests[end].range.end > range.end) range.end = guests[end].range.end;
        size_t lead = (uintptr_t)range.begin % EJ_DEVICE_ALIGNMENT,
               size = (size_t)(range.end - range.begin);
        EJ_TRY(ej_device_allocate(machine->device, lead + size, true, &guests[first].span, diag));
        char *begin = guests[first].span + lead;
        EJ_TRY(ej_device_copy(machine->device, begin, range.begin, size, true, diag));
        for (guest *g = guests + first; g < guests + end; g++) {
            g->staged = g->host;
            g->staged.data = begin + ((char *)g->host.data - range.begin);
            g->staged.on_device = true;
            if (!ej_leaf_accepts(g->leaf, &g->staged))
                return ej_leaf_reject(g->leaf, &g->staged, diag);
        }
    }
    return EJ_OK;
}

static ej_status copy_in(const ej_machine *machine, const ej_artifact *artifact, guest *guests,
                         uint32_t count, ej_diag *diag) {
    if (!artifact->assumes_disjoint) return copy_ranges(machine, guests, count, diag);
    for (uint32_t i = 0; i < count; i++) EJ_TRY(pack(machine, &guests[i], diag));
    return EJ_OK;
}

ej_status ej_stage_launch(const ej_machine *machine, ej_program *program,
                          const ej_artifact *artifact, void *block, const ej_array_origin *origins,
                          ej_diag *diag) {
    ej_arena arena = {0};
    EJ_VEC(guest) guests = {0};
    EJ_EACH(leaf, artifact->leaves) {
        if (!origins[leaf - artifact->leaves.items].is_on_host ||
            !(leaf->is_read || leaf->is_written))
            continue;
        ej_array host = ej_block_get_array(block, leaf);
        if (ej_array_bytes(&host))
            EJ_PUSH(&arena, guests, (guest){leaf, host, .range = ej_array_range(&host)});
    }
    ej_status status =
        guests.count ? copy_in(machine, artifact, guests.items, guests.count, diag) : EJ_OK;
    if (status == EJ_OK) {
        EJ_EACH(g, guests) ej_block_set_array(block, g->leaf, &g->staged);
        status = ej_program_launch(program, block, true, &machine->interrupt, diag);
        EJ_EACH(g, guests) ej_block_set_array(block, g->leaf, &g->host);
    }
    /* A launch that printed too much, or was interrupted, has written its arrays all the same. */
    bool has_run = status == EJ_OK || status == EJ_ERROR_LIMIT || status == EJ_ERROR_INTERRUPTED;
    EJ_EACH(g, guests) {
        if (has_run && g->leaf->is_written)
            status = ej_transfer_copy(machine, &g->host, &g->staged, diag) ?: status;
    }
    EJ_EACH(g, guests) {
        ej_buffer_release(g->buffer);
        if (g->span) ej_device_free(machine->device, g->span, false);
    }
    ej_arena_fini(&arena);
    return status;
}
