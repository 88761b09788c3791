/* ONNX Runtime's C API, version 16 (release 1.16 and every later one).
 *
 * It is a table of functions that only grows. The entries that we call are declared here by their
 * places in it, so that building needs no headers, which its wheel and Debian 12 both lack. Handles
 * are pointers and enums are ints. A function that can fail gives NULL, or a status to release. */
#ifndef EJ_BUNDLE_ORT_H
#define EJ_BUNDLE_ORT_H

#include "base/diag.h"

enum { EJ_ORT_API_VERSION = 16 };

/* clang-format off */
#define EJ_ORT_FUNCTIONS(X) /* place, result, name, parameters */ \
    X(0, void *, CreateStatus, (int, const char *)) \
    X(2, const char *, GetErrorMessage, (const void *)) \
    X(3, void *, CreateEnv, (int, const char *, void **)) \
    X(6, void *, DisableTelemetryEvents, (const void *)) \
    X(8, void *, CreateSessionFromArray, (const void *, const void *, size_t, const void *, void **)) \
    X(9, void *, Run, (void *, const void *, char *const *, void *const *, size_t, char *const *, size_t, void **)) \
    X(10, void *, CreateSessionOptions, (void **)) \
    X(24, void *, SetIntraOpNumThreads, (void *, int)) \
    X(26, void *, CreateCustomOpDomain, (const char *, void **)) \
    X(27, void *, CustomOpDomain_Add, (void *, const void *)) \
    X(28, void *, AddCustomOpDomain, (void *, void *)) \
    X(30, void *, SessionGetInputCount, (const void *, size_t *)) \
    X(31, void *, SessionGetOutputCount, (const void *, size_t *)) \
    X(33, void *, SessionGetInputTypeInfo, (const void *, size_t, void **)) \
    X(34, void *, SessionGetOutputTypeInfo, (const void *, size_t, void **)) \
    X(36, void *, SessionGetInputName, (const void *, size_t, void *, char **)) \
    X(37, void *, SessionGetOutputName, (const void *, size_t, void *, char **)) \
    X(49, void *, CreateTensorWithDataAsOrtValue, (const void *, void *, size_t, const int64_t *, size_t, int, void **)) \
    X(51, void *, GetTensorMutableData, (void *, void **)) \
    X(55, void *, CastTypeInfoToTensorInfo, (const void *, void **)) \
    X(60, void *, GetTensorElementType, (const void *, int *)) \
    X(61, void *, GetDimensionsCount, (const void *, size_t *)) \
    X(62, void *, GetDimensions, (const void *, int64_t *, size_t)) \
    X(65, void *, GetTensorTypeAndShape, (const void *, void **)) \
    X(69, void *, CreateCpuMemoryInfo, (int, int, void **)) \
    X(76, void *, AllocatorFree, (void *, void *)) \
    X(78, void *, GetAllocatorWithDefaultOptions, (void **)) \
    X(87, void *, KernelInfoGetAttribute_string, (const void *, const char *, char *, size_t *)) \
    X(88, void *, KernelContext_GetInputCount, (const void *, size_t *)) \
    X(89, void *, KernelContext_GetOutputCount, (const void *, size_t *)) \
    X(90, void *, KernelContext_GetInput, (const void *, size_t, void **)) \
    X(91, void *, KernelContext_GetOutput, (void *, size_t, const int64_t *, size_t, void **)) \
    X(92, void, ReleaseEnv, (void *)) \
    X(93, void, ReleaseStatus, (void *)) \
    X(94, void, ReleaseMemoryInfo, (void *)) \
    X(95, void, ReleaseSession, (void *)) \
    X(96, void, ReleaseValue, (void *)) \
    X(98, void, ReleaseTypeInfo, (void *)) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, (void *)) \
    X(100, void, ReleaseSessionOptions, (void *)) \
    X(236, void *, KernelInfoGetAttribute_tensor, (const void *, const char *, void *, void **))

#define EJ_ORT_AS_FIELD(place, result, name, parameters) __typeof__(result parameters) *(name);
typedef struct { EJ_ORT_FUNCTIONS(EJ_ORT_AS_FIELD) } ej_ort;
/* clang-format on */

/* An OrtApiBase. */
typedef struct {
    void *const *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} ej_ort_base;

ej_status ej_ort_init(ej_ort *ort, const ej_ort_base *base, ej_diag *diag);

/* Consumes `status`. */
ej_status ej_ort_check(const ej_ort *ort, void *status, ej_diag *diag);

/* Calls a function, and gives an ej_status. It uses the caller's `ort` and `diag`. */
#define EJ_ORT(function, ...) ej_ort_check(ort, ort->function(__VA_ARGS__), diag)

int ej_ort_element_type(ej_dtype dtype);

/* A row-major array with no data, from an OrtTensorTypeAndShapeInfo. An extent that is not fixed is
 * negative, and a dtype that is not one of ours is EJ_VOID. */
ej_status ej_ort_describe(const ej_ort *ort, const void *info, ej_array *array, ej_diag *diag);

#endif
