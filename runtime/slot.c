#include "runtime/slot.h"

#include <inttypes.h>

#include "base/diag.h"

static inline bool has_type(const ej_leaf *leaf, const ej_array *array) {
    if (array->dtype != leaf->type.dtype || array->ndim != leaf->ndim + leaf->type.rank)
        return false;
    for (uint32_t axis = 0; axis < leaf->type.rank; axis++)
        if (array->shape[leaf->ndim + axis] != ej_element_extent(leaf->type, axis)) return false;
    return true;
}

static inline bool has_valid_extents(const ej_leaf *leaf, const ej_array *array) {
    for (uint32_t axis = 0; axis < leaf->ndim; axis++)
        if ((uint64_t)array->shape[axis] > EJ_MAX_EXTENT) return false;
    return true;
}

bool ej_leaf_accepts(const ej_leaf *leaf, const ej_array *array) {
    return leaf->is_array && has_type(leaf, array) && has_valid_extents(leaf, array) &&
           !(leaf->is_written && array->read_only) &&
           (!array->on_device || ej_array_is_aligned(array));
}

void ej_block_set_array(void *block, const ej_leaf *leaf, const ej_array *array) {
    char *slot = (char *)block + leaf->offset;
    uint32_t ndim = leaf->ndim;
    *(void **)slot = array->data;
    for (uint32_t axis = 0; axis < ndim; axis++)
        *(int32_t *)(slot + ej_slot_extent_offset(axis)) = (int32_t)array->shape[axis];
    if (leaf->layout != EJ_LAYOUT_STRIDED) return;
    for (uint32_t axis = 0; axis < array->ndim; axis++)
        *(int64_t *)(slot + ej_slot_stride_offset(leaf, axis)) = array->strides_bytes[axis];
}

ej_array ej_block_get_array(const void *block, const ej_leaf *leaf) {
    const char *slot = (const char *)block + leaf->offset;
    uint32_t ndim = leaf->ndim + leaf->type.rank;
    int64_t shape[EJ_MAX_AXES + 2] = {0};
    for (uint32_t axis = 0; axis < ndim; axis++)
        shape[axis] = axis < leaf->ndim ? ej_slot_extent(slot, axis)
                                        : (int64_t)ej_element_extent(leaf->type, axis - leaf->ndim);
    ej_array array = ej_array_contiguous(*(void *const *)slot, leaf->type.dtype, ndim, shape);
    for (uint32_t axis = 0; leaf->layout == EJ_LAYOUT_STRIDED && axis < ndim; axis++)
        array.strides_bytes[axis] = *(const int64_t *)(slot + ej_slot_stride_offset(leaf, axis));
    return array;
}

void ej_format_shape(ej_bytes *out, const int64_t *shape, uint32_t ndim) {
    ej_bytes_format(out, "(");
    for (uint32_t axis = 0; axis < ndim; axis++)
        ej_bytes_format(out, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    ej_bytes_format(out, "%s)", ndim == 1 ? "," : "");
}

void ej_format_leaf(ej_bytes *out, const ej_leaf *leaf) {
    if (leaf->is_array) ej_bytes_format(out, "a %u-d array of ", leaf->ndim);
    ej_bytes_format(out, "%s", ej_type_name(leaf->type).text);
}

static void format_array(ej_bytes *out, const ej_array *array) {
    bool is_known = (unsigned)array->dtype < EJ_DTYPE_COUNT;
    ej_bytes_format(out, "an array of %s with ",
                    is_known ? ej_dtype_name(array->dtype) : "an unknown type");
    if (array->ndim > EJ_COUNT_OF(array->shape)) {
        ej_bytes_format(out, "%u axes", array->ndim);
        return;
    }
    ej_bytes_format(out, "shape ");
    ej_format_shape(out, array->shape, array->ndim);
}

ej_status ej_leaf_reject(const ej_leaf *leaf, const ej_array *array, ej_diag *diag) {
    ej_bytes needs = {0}, got = {0};
    if (!leaf->is_array || !has_type(leaf, array)) {
        ej_format_leaf(&needs, leaf);
        format_array(&got, array);
    } else if (!has_valid_extents(leaf, array)) {
        ej_bytes_format(&needs, "extents from 0 to %d", EJ_MAX_EXTENT);
        format_array(&got, array);
    } else if (array->on_device && !ej_array_is_aligned(array)) {
        ej_bytes_format(&needs, "an array that is aligned for its dtype, since it is on the GPU");
        ej_bytes_format(&got, "one that is not");
    } else {
        ej_bytes_format(&needs, "a writable array, since the kernel writes to it");
        ej_bytes_format(&got, "a read-only one");
    }
    ej_fail(diag, EJ_ERROR_ARGUMENT, "argument `%s` needs %s, but got %s", leaf->path, needs.data,
            got.data);
    ej_bytes_fini(&needs);
    ej_bytes_fini(&got);
    return EJ_ERROR_ARGUMENT;
}
