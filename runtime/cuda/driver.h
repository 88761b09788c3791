/* The CUDA driver, opened at run time. Only this folder sees it.
 *
 * Its functions are declared here by their ABI names, so that building needs no toolkit and a newer
 * driver cannot change what a name means. Handles are pointers and enums are ints. */
#ifndef EJ_RUNTIME_DRIVER_H
#define EJ_RUNTIME_DRIVER_H

#include "base/diag.h"

/* clang-format off */
#define EJ_DRIVER_FUNCTIONS(X) /* name, parameters */ \
    X(cuDriverGetVersion, (int *)) \
    X(cuInit, (unsigned)) \
    X(cuGetErrorName, (int, const char **)) \
    X(cuGetErrorString, (int, const char **)) \
    X(cuDeviceGetCount, (int *)) \
    X(cuDeviceGet, (int *, int)) \
    X(cuDeviceGetName, (char *, int, int)) \
    X(cuDeviceGetAttribute, (int *, int, int)) \
    X(cuDevicePrimaryCtxRetain, (void **, int)) \
    X(cuCtxGetCurrent, (void **)) \
    X(cuCtxSetCurrent, (void *)) \
    X(cuCtxSynchronize, (void)) \
    X(cuCtxGetLimit, (size_t *, int)) \
    X(cuCtxSetLimit, (int, size_t)) \
    X(cuMemGetInfo_v2, (size_t *, size_t *)) \
    X(cuMemHostAlloc, (void **, size_t, unsigned)) \
    X(cuMemFreeHost, (void *)) \
    X(cuMemPoolCreate, (void **, const void *)) \
    X(cuMemPoolDestroy, (void *)) \
    X(cuMemPoolSetAttribute, (void *, int, void *)) \
    X(cuMemAllocFromPoolAsync, (char **, size_t, void *, void *)) \
    X(cuMemFreeAsync, (void *, void *)) \
    X(cuMemcpyAsync, (void *, const void *, size_t, void *)) \
    X(cuMemsetD8Async, (void *, unsigned char, size_t, void *)) \
    X(cuMemsetD32Async, (void *, unsigned, size_t, void *)) \
    X(cuPointerGetAttribute, (void *, int, const void *)) \
    X(cuStreamCreate, (void **, unsigned)) \
    X(cuStreamDestroy_v2, (void *)) \
    X(cuStreamBeginCapture_v2, (void *, int)) \
    X(cuStreamEndCapture, (void *, void **)) \
    X(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long)) \
    X(cuGraphExecUpdate_v2, (void *, void *, void *)) \
    X(cuGraphLaunch, (void *, void *)) \
    X(cuGraphExecDestroy, (void *)) \
    X(cuGraphDestroy, (void *)) \
    X(cuStreamSynchronize, (void *)) \
    X(cuStreamWaitEvent, (void *, void *, unsigned)) \
    X(cuEventCreate, (void **, unsigned)) \
    X(cuEventRecord, (void *, void *)) \
    X(cuEventDestroy_v2, (void *)) \
    X(cuLinkCreate_v2, (unsigned, int *, void **, void **)) \
    X(cuLinkAddData_v2, (void *, int, const void *, size_t, const char *, unsigned, int *, void **)) \
    X(cuLinkComplete, (void *, void **, size_t *)) \
    X(cuLinkDestroy, (void *)) \
    X(cuModuleLoadData, (void **, const void *)) \
    X(cuModuleGetFunction, (void **, void *, const char *)) \
    X(cuModuleUnload, (void *)) \
    X(cuFuncSetAttribute, (void *, int, int)) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *, void *, int, size_t)) \
    X(cuLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **))

#define EJ_DRIVER_AS_FIELD(name, parameters) __typeof__(int parameters) *(name);
typedef struct { EJ_DRIVER_FUNCTIONS(EJ_DRIVER_AS_FIELD) } ej_driver_table;
/* clang-format on */

enum { EJ_CU_ERROR_OUT_OF_MEMORY = 2, EJ_CU_STREAM_NON_BLOCKING = 1, EJ_CU_EVENT_NO_TIMING = 2 };

/* Filled once ej_driver_open has succeeded. */
extern ej_driver_table ej_driver;

/* Whether this process was forked from one that had opened the driver, and so cannot use it. */
extern bool ej_driver_is_inherited;

/* Gives a device's handle and its primary context, which is kept until the process ends because
 * making one takes a good part of a second. */
ej_status ej_driver_open(int64_t number, int *device, void **context, ej_diag *diag);

ej_status ej_driver_refuse_inherited(ej_diag *diag);
ej_status ej_driver_fail(const char *function, int result, ej_diag *diag);

static inline ej_status ej_driver_check(const char *function, int result, ej_diag *diag) {
    return result ? ej_driver_fail(function, result, diag) : EJ_OK;
}

/* Calls the driver, and gives an ej_status. It uses the caller's `diag`. */
#define EJ_CU(function, ...) ej_driver_check(#function, ej_driver.function(__VA_ARGS__), diag)

#endif
