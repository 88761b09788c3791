/* Arrays that are laid out alike, with no gaps, are moved as bytes. The rest are rearranged on the
 * host, where an array on the device has a mirror meanwhile. */
#include "runtime/transfer.h"

#include <string.h>

#include "runtime/buffer.h"

enum {
    CACHE_LINE_BYTES = 64,
    FILL_PATTERN_BYTES = 16384, /* stays in the first-level cache */
    MOVED_BYTES_PER_CYCLE = 16
};

static size_t size_of(ej_byte_range range) { return (size_t)(range.end - range.begin); }

static bool is_dense(const ej_array *array) {
    return size_of(ej_array_range(array)) == ej_array_bytes(array) &&
           !ej_array_may_overlap_itself(array);
}

/* ---- On the host ---- */

/* A fill or a copy, as a loop over units of `from.size` bytes. */
typedef struct {
    char *to;
    ej_span from;
} transfer;

static void run_transfer(ej_task_code *run, ej_byte_range to, ej_span from, ej_pool *pool) {
    size_t bytes = size_of(to);
    ej_pool_run(pool, &(ej_loop){.run = run,
                                 .block = &(transfer){to.begin, from},
                                 .iterations = (int64_t)(bytes / from.size),
                                 .lanes = CACHE_LINE_BYTES,
                                 .cycles = (float)bytes / MOVED_BYTES_PER_CYCLE});
}

static void fill_range(void *block, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    const transfer *fill = block;
    const char *element = fill->from.data;
    char *to = fill->to + (size_t)begin * fill->from.size;
    size_t bytes = (size_t)(end - begin) * fill->from.size, pattern_bytes = fill->from.size;
    bool is_one_byte_repeated = memcmp(element, element + 1, pattern_bytes - 1) == 0;
    if (is_one_byte_repeated) {
        memset(to, *element, bytes);
        return;
    }
    memcpy(to, element, pattern_bytes);
    for (size_t done = pattern_bytes; done < bytes; done += pattern_bytes) {
        if (done <= FILL_PATTERN_BYTES) pattern_bytes = done;
        memcpy(to + done, to, EJ_MIN(pattern_bytes, bytes - done));
    }
}

static void copy_range(void *block, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    const transfer *copy = block;
    memcpy(copy->to + begin, (const char *)copy->from.data + begin, (size_t)(end - begin));
}

static void copy_strided(const ej_array *to, const ej_array *from, uint32_t axis, char *target,
                         const char *source) {
    bool has_axis = axis < to->ndim;
    int64_t count = has_axis ? to->shape[axis] : 1,
            to_step = has_axis ? to->strides_bytes[axis] : 0,
            from_step = has_axis ? from->strides_bytes[axis] : 0;
#define EACH_STEP for (int64_t i = 0; i < count; i++, target += to_step, source += from_step)
    size_t size = ej_dtype_bytes(to->dtype);
    if (axis + 1 < to->ndim)
        EACH_STEP copy_strided(to, from, axis + 1, target, source);
    else if (size == 4)
        EACH_STEP memcpy(target, source, 4);
    else
        EACH_STEP memcpy(target, source, size);
}

static void swap_with_last(ej_array *array, uint32_t axis) {
    int64_t *const lists[] = {array->shape, array->strides_bytes};
    for (size_t i = 0; i < EJ_COUNT_OF(lists); i++) {
        int64_t held = lists[i][axis];
        lists[i][axis] = lists[i][array->ndim - 1];
        lists[i][array->ndim - 1] = held;
    }
}

static void rearrange(ej_array to, ej_array from) {
    enum { LEAST_INNER_STEPS = 16 }; /* which an element's axes seldom have */
    for (uint32_t axis = to.ndim; axis-- > 0 && to.shape[to.ndim - 1] < LEAST_INNER_STEPS;) {
        swap_with_last(&to, axis);
        swap_with_last(&from, axis);
    }
    copy_strided(&to, &from, 0, to.data, from.data);
}

/* ---- On either side ---- */

static ej_status move_bytes(const ej_machine *machine, const ej_array *to, const ej_array *from,
                            ej_diag *diag) {
    ej_byte_range target = ej_array_range(to), source = ej_array_range(from);
    if (to->on_device || from->on_device)
        return ej_device_copy(machine->device, target.begin, source.begin, size_of(target),
                              !to->on_device || !from->on_device, diag);
    run_transfer(copy_range, target, (ej_span){source.begin, 1}, machine->pool);
    return EJ_OK;
}

/* New memory on the host, laid out as `array` is, and with its bytes if it `is_filled`. */
static ej_status mirror(const ej_machine *machine, const ej_array *array, bool is_filled,
                        ej_array *copy, ej_buffer **buffer, ej_diag *diag) {
    enum { ROW_BYTES = 256 }; /* as one axis, there would be a limit to its size */
    ej_byte_range range = ej_array_range(array);
    ej_array rows;
    EJ_TRY(ej_array_allocate(NULL, EJ_U8, 2,
                             (int64_t[]){(int64_t)(size_of(range) / ROW_BYTES + 1), ROW_BYTES},
                             &rows, buffer, diag));
    *copy = *array;
    copy->on_device = false;
    copy->data = (char *)rows.data + ((char *)array->data - range.begin);
    return is_filled ? move_bytes(machine, copy, array, diag) : EJ_OK;
}

static bool are_alike(const ej_array *a, const ej_array *b) {
    for (uint32_t axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] > 1 && a->strides_bytes[axis] != b->strides_bytes[axis]) return false;
    return true;
}

ej_status ej_transfer_copy(const ej_machine *machine, const ej_array *to, const ej_array *from,
                           ej_diag *diag) {
    ej_byte_range target = ej_array_range(to), source = ej_array_range(from);
    bool overlap = (uintptr_t)target.begin < (uintptr_t)source.end &&
                   (uintptr_t)source.begin < (uintptr_t)target.end;
    if (!target.end || (are_alike(to, from) && to->data == from->data)) return EJ_OK;
    if (are_alike(to, from) && is_dense(to) && !overlap) return move_bytes(machine, to, from, diag);

    ej_array host_to = *to, host_from = *from;
    ej_buffer *buffers[2] = {0};
    ej_status status = EJ_OK;
    if (from->on_device || overlap)
        status = mirror(machine, from, true, &host_from, &buffers[0], diag);
    if (status == EJ_OK && to->on_device)
        status = mirror(machine, to, !is_dense(to), &host_to, &buffers[1], diag);
    if (status == EJ_OK) rearrange(host_to, host_from);
    if (status == EJ_OK && to->on_device) status = move_bytes(machine, to, &host_to, diag);
    ej_buffer_release(buffers[0]);
    ej_buffer_release(buffers[1]);
    return status;
}

ej_status ej_transfer_fill(const ej_machine *machine, const ej_array *array, ej_span element,
                           ej_diag *diag) {
    ej_byte_range range = ej_array_range(array);
    if (!range.end) return EJ_OK;
    if (!is_dense(array)) {
        ej_array repeated = {(void *)element.data, array->dtype, array->ndim};
        memcpy(repeated.shape, array->shape, sizeof array->shape);
        return ej_transfer_copy(machine, array, &repeated, diag);
    }
    if (array->on_device)
        return ej_device_fill(machine->device, range.begin, size_of(range), element, diag);
    run_transfer(fill_range, range, element, machine->pool);
    return EJ_OK;
}
