/* Initialisation, devices and their primary contexts. */
#include <stdio.h>

#include "tests/cuda/double.h"

enum { MAX_CONTEXT_DEPTH = 64, DEFAULT_STACK_BYTES = 1024 };

context contexts[MAX_DEVICES];
static _Thread_local context *stack[MAX_CONTEXT_DEPTH];
static _Thread_local int depth;

context *current_context(void) { return depth ? stack[depth - 1] : NULL; }

CUresult cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    REQUIRE(flags == 0 && variables.device_count <= MAX_DEVICES);
    if (is_forked) return CUDA_ERROR_NOT_INITIALIZED;
    if (!variables.device_count) return CUDA_ERROR_NO_DEVICE;
    is_initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(NEEDS_NOTHING);
    *version = variables.driver_version;
    return CUDA_SUCCESS;
}

static CUresult describe(CUresult error, bool wants_name, const char **out) {
#define AS_CASE(name, code, text) \
    case code: *out = wants_name ? "CUDA_ERROR_" #name : text; break;
    switch (error) {
        CUDA_ERRORS(AS_CASE)
    case CUDA_SUCCESS: *out = wants_name ? "CUDA_SUCCESS" : "no error"; break;
    default: *out = NULL;
    }
    return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    ENTER(NEEDS_NOTHING);
    return describe(error, true, name);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    ENTER(NEEDS_NOTHING);
    return describe(error, false, text);
}

#define ENTER_DEVICE(device) \
    ENTER(NEEDS_INIT);       \
    if (device < 0 || device >= variables.device_count) return CUDA_ERROR_INVALID_DEVICE

CUresult cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    *count = variables.device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(int *device, int ordinal) {
    ENTER_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, int device) {
    ENTER_DEVICE(device);
    snprintf(name, size, "Test double (not a GPU)");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, int device) {
    ENTER_DEVICE(device);
    switch (attribute) {
    case 1: /* MAX_THREADS_PER_BLOCK */
    case 2: /* MAX_BLOCK_DIM_X */ *value = MAX_BLOCK_THREADS; break;
    case 5: /* MAX_GRID_DIM_X */ *value = INT32_MAX; break;
    case 8: /* MAX_SHARED_MEMORY_PER_BLOCK */ *value = BLOCK_SHARED_BYTES; break;
    case 10: /* WARP_SIZE */ *value = 32; break;
    case 16: /* MULTIPROCESSOR_COUNT */ *value = variables.sm_count; break;
    case 19: /* CAN_MAP_HOST_MEMORY */
    case 41: /* UNIFIED_ADDRESSING */ *value = 1; break;
    case 39: /* MAX_THREADS_PER_MULTIPROCESSOR */ *value = SM_THREADS; break;
    case 75: /* COMPUTE_CAPABILITY_MAJOR */ *value = variables.compute_capability / 10; break;
    case 76: /* COMPUTE_CAPABILITY_MINOR */ *value = variables.compute_capability % 10; break;
    case 81: /* MAX_SHARED_MEMORY_PER_MULTIPROCESSOR */
    case 97: /* MAX_SHARED_MEMORY_PER_BLOCK_OPTIN */ *value = variables.shared_bytes; break;
    case 106: /* MAX_BLOCKS_PER_MULTIPROCESSOR */ *value = SM_BLOCKS; break;
    case 115: /* MEMORY_POOLS_SUPPORTED */ *value = variables.memory_pools; break;
    default: return violation(CUDA_ERROR_INVALID_VALUE, "attribute %d is not served", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, int device) {
    ENTER_DEVICE(device);
    *bytes = variables.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, int device) {
    ENTER_DEVICE(device);
    context *primary = *handle = &contexts[device];
    if (!primary->retained)
        *primary = (context){device, .stack_bytes = DEFAULT_STACK_BYTES, .legacy = primary->legacy};
    if (!primary->legacy) primary->legacy = stream_create(primary, false);
    primary->retained++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(int device) {
    ENTER_DEVICE(device);
    context *primary = &contexts[device];
    if (!primary->retained) return violation(CUDA_ERROR_INVALID_CONTEXT, "it is not retained");
    if (--primary->retained) return CUDA_SUCCESS;
    context_finish(primary);
    handles_abandon(primary);
    memory_abandon(primary);
    return CUDA_SUCCESS;
}

static CUresult place_context(CUcontext handle, int new_depth) {
    REQUIRE(new_depth <= MAX_CONTEXT_DEPTH);
    for (int i = 0; i < MAX_DEVICES; i++) {
        if (handle != &contexts[i] || !contexts[i].legacy) continue;
        depth = new_depth;
        stack[depth - 1] = handle;
        return CUDA_SUCCESS;
    }
    return violation(CUDA_ERROR_INVALID_CONTEXT, "%p is no context", handle);
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
    ENTER(NEEDS_INIT);
    *handle = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext handle) {
    ENTER(NEEDS_INIT);
    if (handle) return place_context(handle, EJ_MAX(depth, 1));
    if (depth) depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
    ENTER(NEEDS_INIT);
    return place_context(handle, depth + 1);
}

CUresult cuCtxPopCurrent_v2(CUcontext *handle) {
    ENTER(NEEDS_INIT);
    if (!depth) return violation(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context");
    if (handle) *handle = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(int *device) {
    ENTER(NEEDS_CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, int limit) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(limit == CU_LIMIT_STACK_SIZE);
    *value = current_context()->stack_bytes;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(int limit, size_t value) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(limit == CU_LIMIT_STACK_SIZE && value <= 512 << 10);
    current_context()->stack_bytes = value;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT);
    return context_finish(current_context());
}
