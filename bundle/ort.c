#include "bundle/ort.h"

#include "base/arena.h"
#include "base/types.h"

ej_status ej_ort_init(ej_ort *ort, const ej_ort_base *base, ej_diag *diag) {
    void *const *table = base->GetApi(EJ_ORT_API_VERSION);
    if (!table)
        return ej_fail(diag, EJ_ERROR_SYSTEM, "ONNX Runtime %s is too old: emberjit needs 1.%d",
                       base->GetVersionString(), EJ_ORT_API_VERSION);
#define LOOK_UP(place, result, name, parameters) ort->name = (__typeof__(ort->name))table[place];
    EJ_ORT_FUNCTIONS(LOOK_UP)
    return EJ_OK;
}

ej_status ej_ort_check(const ej_ort *ort, void *status, ej_diag *diag) {
    if (!status) return EJ_OK;
    ej_fail(diag, EJ_ERROR_ARGUMENT, "ONNX Runtime says: %s", ort->GetErrorMessage(status));
    ort->ReleaseStatus(status);
    return EJ_ERROR_ARGUMENT;
}

int ej_ort_element_type(ej_dtype dtype) {
    static const int numbers[EJ_DTYPE_COUNT] = {
        [EJ_F32] = 1, [EJ_U8] = 2, [EJ_I8] = 3,   [EJ_U16] = 4,  [EJ_I16] = 5,  [EJ_I32] = 6,
        [EJ_I64] = 7, [EJ_U1] = 9, [EJ_F16] = 10, [EJ_F64] = 11, [EJ_U32] = 12, [EJ_U64] = 13};
    return numbers[dtype];
}

ej_status ej_ort_describe(const ej_ort *ort, const void *info, ej_array *array, ej_diag *diag) {
    int element;
    size_t ndim;
    int64_t shape[EJ_COUNT_OF(array->shape)];
    EJ_TRY(EJ_ORT(GetTensorElementType, info, &element));
    EJ_TRY(EJ_ORT(GetDimensionsCount, info, &ndim));
    if (ndim > EJ_COUNT_OF(shape))
        return ej_fail(diag, EJ_ERROR_LIMIT, "a tensor has more than %zu axes", EJ_COUNT_OF(shape));
    EJ_TRY(EJ_ORT(GetDimensions, info, shape, ndim));
    ej_dtype dtype = EJ_VOID;
    for (int each = 1; each < EJ_DTYPE_COUNT; each++)
        if (ej_ort_element_type((ej_dtype)each) == element) dtype = (ej_dtype)each;
    *array = ej_array_contiguous(NULL, dtype, (uint32_t)ndim, shape);
    return EJ_OK;
}
