#include "runtime/dlpack.h"

#include <string.h>

#include "runtime/array.h"

enum { CODE_INT, CODE_UINT, CODE_FLOAT, CODE_BOOL = 6 };

ej_dl_type ej_dl_type_of(ej_dtype dtype) {
    uint8_t code = dtype == EJ_U1              ? CODE_BOOL
                   : ej_dtype_is_float(dtype)  ? CODE_FLOAT
                   : ej_dtype_is_signed(dtype) ? CODE_INT
                                               : CODE_UINT;
    return (ej_dl_type){code, (uint8_t)(8 * ej_dtype_bytes(dtype)), 1};
}

bool ej_dl_read(const ej_dl_tensor *tensor, ej_array *array) {
    ej_dtype dtype = EJ_VOID;
    for (int each = 1; each < EJ_DTYPE_COUNT; each++) {
        ej_dl_type known = ej_dl_type_of((ej_dtype)each);
        if (memcmp(&known, &tensor->dtype, sizeof known) == 0) dtype = (ej_dtype)each;
    }
    if (!dtype || (uint32_t)tensor->ndim > EJ_COUNT_OF(array->shape)) return false;
    *array = ej_array_contiguous((void *)((uintptr_t)tensor->data + tensor->offset_bytes), dtype,
                                 (uint32_t)tensor->ndim, tensor->shape);
    for (uint32_t axis = 0; tensor->strides && axis < array->ndim; axis++)
        array->strides_bytes[axis] = tensor->strides[axis] * ej_dtype_bytes(dtype);
    return true;
}
