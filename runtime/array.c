#include "runtime/array.h"

#include <stdlib.h>

void ej_array_lay_out(ej_array *array, const int64_t *shape) {
    uint64_t stride = ej_dtype_bytes(array->dtype);
    for (uint32_t axis = array->ndim; axis-- > 0;) {
        array->shape[axis] = shape[axis];
        array->strides_bytes[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
}

ej_array ej_array_contiguous(void *data, ej_dtype dtype, uint32_t ndim, const int64_t *shape) {
    ej_array array = {data, dtype, ndim};
    /* No kernel accepts such a view, and binding it says why. */
    if ((unsigned)dtype < EJ_DTYPE_COUNT && ndim <= EJ_COUNT_OF(array.shape))
        ej_array_lay_out(&array, shape);
    return array;
}

ej_layout ej_array_layout(const ej_array *array) {
    uint64_t item_bytes = ej_dtype_bytes(array->dtype), bytes = item_bytes;
    uint64_t alignment = array->on_device ? EJ_DEVICE_ALIGNMENT : item_bytes;
    bool is_row_major = ((uintptr_t)array->data & (alignment - 1)) == 0;
    for (uint32_t axis = array->ndim; axis-- > 0;) {
        uint64_t extent = (uint64_t)array->shape[axis];
        if (extent == 0) return EJ_LAYOUT_COMPACT;
        is_row_major &= extent == 1 || (uint64_t)array->strides_bytes[axis] == bytes;
        bytes *= extent;
    }
    if (!is_row_major) return EJ_LAYOUT_STRIDED;
    return bytes < item_bytes << 31 ? EJ_LAYOUT_COMPACT : EJ_LAYOUT_LARGE;
}

ej_layout ej_array_class(const ej_array *array, uint32_t element_rank) {
    ej_layout layout = ej_array_layout(array);
    bool is_column =
        array->ndim >= element_rank + 2 && array->shape[array->ndim - element_rank - 1] == 1;
    return layout == EJ_LAYOUT_COMPACT && is_column ? EJ_LAYOUT_COLUMN : layout;
}

size_t ej_array_bytes(const ej_array *array) {
    size_t bytes = ej_dtype_bytes(array->dtype);
    for (uint32_t axis = 0; axis < array->ndim; axis++) bytes *= (size_t)array->shape[axis];
    return bytes;
}

ej_byte_range ej_array_range(const ej_array *array) {
    ej_byte_range range = {array->data, (char *)array->data + ej_dtype_bytes(array->dtype)};
    for (uint32_t axis = 0; axis < array->ndim; axis++) {
        if (!array->shape[axis]) return (ej_byte_range){0};
        int64_t reach = (array->shape[axis] - 1) * array->strides_bytes[axis];
        *(reach < 0 ? &range.begin : &range.end) += reach;
    }
    return range;
}

bool ej_array_is_aligned(const ej_array *array) {
    uint64_t multiples = (uintptr_t)array->data;
    for (uint32_t axis = 0; axis < array->ndim; axis++)
        if (array->shape[axis] > 1) multiples |= (uint64_t)array->strides_bytes[axis];
    return multiples % ej_dtype_bytes(array->dtype) == 0;
}

/* Components are distinct if a step along each axis clears all that the finer axes span. */
bool ej_array_may_overlap_itself(const ej_array *array) {
    for (uint32_t i = 0; i < array->ndim; i++) {
        int64_t step = llabs(array->strides_bytes[i]), spanned = ej_dtype_bytes(array->dtype);
        for (uint32_t j = 0; j < array->ndim; j++)
            if (j != i && llabs(array->strides_bytes[j]) <= step)
                spanned += (array->shape[j] - 1) * llabs(array->strides_bytes[j]);
        if (array->shape[i] > 1 && step < spanned) return true;
    }
    return false;
}

/* The bytes of each period that an array's elements lie in: `size` of them, from `first` on. False
 * if an axis that steps by the period or more does not step by a multiple of it. */
static bool find_window(const ej_array *array, int64_t period, int64_t *first, int64_t *size) {
    *first = (int64_t)((uintptr_t)ej_array_range(array).begin % (uint64_t)period);
    *size = ej_dtype_bytes(array->dtype);
    for (uint32_t i = 0; i < array->ndim; i++) {
        int64_t step = llabs(array->strides_bytes[i]);
        if (step < period) *size += (array->shape[i] - 1) * step;
        if (step >= period && step % period && array->shape[i] > 1) return false;
    }
    return true;
}

bool ej_arrays_interleave(const ej_array *a, const ej_array *b) {
    for (uint32_t i = 0; i < a->ndim; i++) {
        int64_t period = llabs(a->strides_bytes[i]), first[2], size[2];
        if (!period || !find_window(a, period, &first[0], &size[0]) ||
            !find_window(b, period, &first[1], &size[1]))
            continue;
        int64_t apart = (first[1] - first[0] + period) % period;
        if (apart >= size[0] && apart + size[1] <= period) return true;
    }
    return false;
}
