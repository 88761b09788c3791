/* The part of the CUDA Driver API that the double serves, and the double's own controls. Enums are
 * plain ints here; names and values are the driver's. */
#ifndef EJ_TESTS_CUDA_API_H
#define EJ_TESTS_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

#define CUDA_ERRORS(X)                                                                \
    X(INVALID_VALUE, 1, "invalid argument")                                           \
    X(OUT_OF_MEMORY, 2, "out of memory")                                              \
    X(NOT_INITIALIZED, 3, "initialization error")                                     \
    X(DEINITIALIZED, 4, "driver shutting down")                                       \
    X(STUB_LIBRARY, 34, "CUDA driver is a stub library")                              \
    X(NO_DEVICE, 100, "no CUDA-capable device is detected")                           \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                                  \
    X(INVALID_IMAGE, 200, "device kernel image is invalid")                           \
    X(INVALID_CONTEXT, 201, "invalid device context")                                 \
    X(NO_BINARY_FOR_GPU, 209, "no kernel image is available for the device")          \
    X(INVALID_PTX, 218, "a PTX JIT compilation failed")                               \
    X(UNSUPPORTED_PTX_VERSION, 222, "the PTX is from an unsupported toolchain")       \
    X(INVALID_HANDLE, 400, "invalid resource handle")                                 \
    X(NOT_FOUND, 500, "named symbol not found")                                       \
    X(NOT_READY, 600, "device not ready")                                             \
    X(ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")               \
    X(LAUNCH_OUT_OF_RESOURCES, 701, "too many resources requested for launch")        \
    X(LAUNCH_TIMEOUT, 702, "the launch timed out and was terminated")                 \
    X(CONTEXT_IS_DESTROYED, 709, "context is destroyed")                              \
    X(ILLEGAL_INSTRUCTION, 715, "an illegal instruction was encountered")             \
    X(MISALIGNED_ADDRESS, 716, "misaligned address")                                  \
    X(INVALID_ADDRESS_SPACE, 717, "operation not supported on this address space")    \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                               \
    X(NOT_SUPPORTED, 801, "operation not supported")                                  \
    X(SYSTEM_DRIVER_MISMATCH, 803, "unsupported display driver and CUDA combination") \
    X(STREAM_CAPTURE_UNSUPPORTED, 900, "operation not permitted when capturing")      \
    X(GRAPH_EXEC_UPDATE_FAILURE, 910, "the graph update was not performed")           \
    X(UNKNOWN, 999, "unknown error")
#define AS_ERROR(name, code, text) CUDA_ERROR_##name = code,
typedef enum { CUDA_SUCCESS, CUDA_ERRORS(AS_ERROR) } CUresult;

typedef unsigned long long CUdeviceptr;
typedef void *CUcontext, *CUstream, *CUevent, *CUgraph, *CUgraphExec, *CUmodule, *CUfunction,
    *CUlinkState, *CUmemoryPool;

typedef struct {
    int allocType, handleTypes;
    struct {
        int type, id;
    } location;
    void *win32SecurityAttributes;
    size_t maxSize;
    unsigned char reserved[56];
} CUmemPoolProps;

enum { CU_STREAM_NON_BLOCKING = 1, CU_EVENT_DISABLE_TIMING = 2, CU_LIMIT_STACK_SIZE = 0 };
enum { CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_DEVICE = 2, CU_JIT_INPUT_PTX = 1 };
enum { CU_JIT_INFO_LOG_BUFFER = 3, CU_JIT_ERROR_LOG_BUFFER = 5 };
enum { CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 };
#define CU_STREAM_LEGACY ((CUstream)1)
#define CU_STREAM_PER_THREAD ((CUstream)2)
#define CU_LAUNCH_PARAM_BUFFER_POINTER ((void *)1)
#define CU_LAUNCH_PARAM_BUFFER_SIZE ((void *)2)

#pragma GCC visibility push(default)

CUresult cuInit(unsigned flags);
CUresult cuDriverGetVersion(int *version);
CUresult cuGetErrorName(CUresult error, const char **name);
CUresult cuGetErrorString(CUresult error, const char **text);
CUresult cuDeviceGetCount(int *count);
CUresult cuDeviceGet(int *device, int ordinal);
CUresult cuDeviceGetName(char *name, int size, int device);
CUresult cuDeviceGetAttribute(int *value, int attribute, int device);
CUresult cuDeviceTotalMem_v2(size_t *bytes, int device);
CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, int device);
CUresult cuDevicePrimaryCtxRelease_v2(int device);
CUresult cuCtxGetCurrent(CUcontext *handle);
CUresult cuCtxSetCurrent(CUcontext handle);
CUresult cuCtxPushCurrent_v2(CUcontext handle);
CUresult cuCtxPopCurrent_v2(CUcontext *handle);
CUresult cuCtxGetDevice(int *device);
CUresult cuCtxGetLimit(size_t *value, int limit);
CUresult cuCtxSetLimit(int limit, size_t value);
CUresult cuCtxSynchronize(void);

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes);
CUresult cuMemFree_v2(CUdeviceptr address);
CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes);
CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags);
CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned flags);
CUresult cuMemFreeHost(void *address);
CUresult cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties);
CUresult cuMemPoolDestroy(CUmemoryPool handle);
CUresult cuMemPoolSetAttribute(CUmemoryPool handle, int attribute, void *value);
CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t kept_bytes);
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool handle,
                                 CUstream on);
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream on);
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream on);
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream on);
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream on);
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream on);
CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address);

CUresult cuStreamCreate(CUstream *handle, unsigned flags);
CUresult cuStreamDestroy_v2(CUstream handle);
CUresult cuStreamSynchronize(CUstream handle);
CUresult cuStreamQuery(CUstream handle);
CUresult cuStreamWaitEvent(CUstream on, CUevent handle, unsigned flags);
CUresult cuStreamBeginCapture_v2(CUstream handle, int mode);
CUresult cuStreamEndCapture(CUstream handle, CUgraph *made);
CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph handle, unsigned long long flags);
CUresult cuGraphExecUpdate_v2(CUgraphExec updated, CUgraph handle, void *report);
CUresult cuGraphLaunch(CUgraphExec handle, CUstream on);
CUresult cuGraphExecDestroy(CUgraphExec handle);
CUresult cuGraphDestroy(CUgraph handle);
CUresult cuEventCreate(CUevent *handle, unsigned flags);
CUresult cuEventRecord(CUevent handle, CUstream on);
CUresult cuEventSynchronize(CUevent handle);
CUresult cuEventQuery(CUevent handle);
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);
CUresult cuEventDestroy_v2(CUevent handle);

CUresult cuLinkCreate_v2(unsigned count, int *options, void **values, CUlinkState *handle);
CUresult cuLinkAddData_v2(CUlinkState handle, int type, void *data, size_t bytes, const char *name,
                          unsigned count, int *options, void **values);
CUresult cuLinkComplete(CUlinkState handle, void **image, size_t *bytes);
CUresult cuLinkDestroy(CUlinkState handle);
CUresult cuModuleLoadData(CUmodule *handle, const void *image);
CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned count, int *options,
                            void **values);
CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name);
CUresult cuModuleUnload(CUmodule handle);
CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction handle);
CUresult cuFuncSetAttribute(CUfunction handle, int attribute, int value);
CUresult cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction handle,
                                          size_t (*shared_bytes_of)(int), size_t shared_bytes,
                                          int block_limit);
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction handle, int block,
                                                     size_t shared_bytes);
CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream on, void **parameters, void **extra);

/* The controls, which README.md describes. A text is valid until the next one is asked for. */
int64_t *cuda_double_variable(const char *name); /* NULL if there is none of that name */
void cuda_double_fail(const char *function, int64_t nth, CUresult error);
int64_t cuda_double_calls(const char *function);
const char *cuda_double_live(void);
const char *cuda_double_take_violations(void);
void cuda_double_recover(void);

#pragma GCC visibility pop

#endif
