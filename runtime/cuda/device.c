#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/options.h"
#include "runtime/cuda/state.h"

/* The driver's numbers. */
enum {
    ATTRIBUTE_MULTIPROCESSORS = 16,
    ATTRIBUTE_MAJOR = 75,
    ATTRIBUTE_MINOR = 76,
    ATTRIBUTE_MOST_SHARED_BYTES = 97,
    POINTER_DEVICE_NUMBER = 9,
    POOL_RELEASE_THRESHOLD = 4,
    ALLOCATION_PINNED = 1,
    LOCATION_DEVICE = 1,
    HOST_DEVICE_MAP = 2,
    ERROR_INVALID_VALUE = 1,
    STREAM_PER_THREAD = 2,
    STREAM_LEGACY = 1 /* another name for the default stream */
};

typedef struct {
    int allocation_type, handle_types, location_type, device;
    void *security;
    unsigned char reserved[64];
} pool_properties;

ej_status ej_device_enter(ej_device *device, ej_diag *diag) {
    if (ej_driver_is_inherited) return ej_driver_refuse_inherited(diag);
    void *current;
    EJ_TRY(EJ_CU(cuCtxGetCurrent, &current));
    if (current != device->context) EJ_TRY(EJ_CU(cuCtxSetCurrent, device->context));
    pthread_mutex_lock(&device->lock);
    device->displaced = current;
    return EJ_OK;
}

ej_status ej_device_leave(ej_device *device, ej_status status, ej_diag *diag) {
    void *displaced = device->displaced;
    pthread_mutex_unlock(&device->lock);
    /* On a thread with none, CUDA's runtime would use device 0's context anyway. */
    if (displaced == device->context || (!displaced && !device->facts.number)) return status;
    int result = ej_driver.cuCtxSetCurrent(displaced);
    return status ?: ej_driver_check("cuCtxSetCurrent", result, diag);
}

/* ---- Opening and closing ---- */

static ej_status learn_facts(int handle, ej_device_facts *facts, ej_diag *diag) {
    int major, minor;
    EJ_TRY(EJ_CU(cuDeviceGetName, facts->name, sizeof facts->name - 1, handle));
    EJ_TRY(EJ_CU(cuDeviceGetAttribute, &major, ATTRIBUTE_MAJOR, handle));
    EJ_TRY(EJ_CU(cuDeviceGetAttribute, &minor, ATTRIBUTE_MINOR, handle));
    EJ_TRY(EJ_CU(cuDeviceGetAttribute, &facts->multiprocessors, ATTRIBUTE_MULTIPROCESSORS, handle));
    EJ_TRY(EJ_CU(cuDeviceGetAttribute, &facts->most_shared_bytes, ATTRIBUTE_MOST_SHARED_BYTES,
                 handle));
    facts->capability = 10 * major + minor;
    if (facts->capability >= EJ_OLDEST_GPU) return EJ_OK;
    return ej_fail(diag, EJ_ERROR_SYSTEM,
                   "%s is too old: it has compute capability %d.%d, and emberjit needs %d.%d",
                   facts->name, major, minor, EJ_OLDEST_GPU / 10, EJ_OLDEST_GPU % 10);
}

static ej_status set_up(ej_device *device, ej_diag *diag) {
    pool_properties properties = {ALLOCATION_PINNED, 0, LOCATION_DEVICE, device->facts.number};
    EJ_TRY(EJ_CU(cuMemPoolCreate, &device->memory_pool, &properties));
    /* The driver still takes back what the pool keeps, when this process needs it elsewhere. */
    EJ_TRY(EJ_CU(cuMemPoolSetAttribute, device->memory_pool, POOL_RELEASE_THRESHOLD,
                 &(uint64_t){UINT64_MAX}));
    EJ_TRY(EJ_CU(cuEventCreate, &device->event, EJ_CU_EVENT_NO_TIMING));
    EJ_TRY(
        EJ_CU(cuMemHostAlloc, (void **)&device->report, sizeof *device->report, HOST_DEVICE_MAP));
    *device->report = (ej_fault_report){0};
    ej_device_control control = {(uintptr_t)device->report};
    EJ_TRY(ej_device_reserve(device, sizeof control, &device->control, diag));
    return EJ_CU(cuMemcpyAsync, device->control, &control, sizeof control, device->stream);
}

ej_status ej_device_create(int64_t number, ej_device **created, ej_diag *diag) {
    *created = NULL;
    int handle;
    void *context;
    ej_device_facts facts = {(int)number};
    EJ_TRY(ej_driver_open(number, &handle, &context, diag));
    EJ_TRY(learn_facts(handle, &facts, diag));
    ej_device *device = ej_heap_alloc(sizeof *device);
    *device = (ej_device){1, facts, context, .lock = PTHREAD_MUTEX_INITIALIZER};
    ej_status status = EJ_ON_DEVICE(device, set_up(device, diag));
    if (status == EJ_OK)
        *created = device;
    else
        ej_device_release(device);
    return status;
}

/* A step fails only once the CUDA context is lost, and with it what the rest would free. */
static ej_status tear_down(ej_device *device, ej_diag *diag) {
    char *const owned[] = {device->control, device->state, device->output};
    for (size_t i = 0; i < EJ_COUNT_OF(owned); i++)
        if (owned[i]) EJ_TRY(EJ_CU(cuMemFreeAsync, owned[i], device->stream));
    EJ_TRY(EJ_CU(cuStreamSynchronize, device->stream));
    if (device->report) EJ_TRY(EJ_CU(cuMemFreeHost, device->report));
    if (device->event) EJ_TRY(EJ_CU(cuEventDestroy_v2, device->event));
    return device->memory_pool ? EJ_CU(cuMemPoolDestroy, device->memory_pool) : EJ_OK;
}

ej_device *ej_device_retain(ej_device *device) {
    device->references++;
    return device;
}

void ej_device_release(ej_device *device) {
    if (!device || --device->references) return;
    ej_diag *diag = NULL;
    (void)EJ_ON_DEVICE(device, tear_down(device, diag));
    free(device);
}

const ej_device_facts *ej_device_describe(const ej_device *device) { return &device->facts; }

/* ---- Streams ---- */

static void *canonical(void *stream) { return (uintptr_t)stream == STREAM_LEGACY ? NULL : stream; }

static ej_status join(ej_device *device, void *first, void *second, ej_diag *diag) {
    EJ_TRY(EJ_CU(cuEventRecord, device->event, first));
    return EJ_CU(cuStreamWaitEvent, second, device->event, 0);
}

static ej_status move_to(ej_device *device, void *stream, ej_diag *diag) {
    EJ_TRY(join(device, device->stream, stream, diag));
    device->stream = stream;
    return EJ_OK;
}

void *ej_device_stream(const ej_device *device) { return device->stream; }

ej_status ej_device_set_stream(ej_device *device, void *stream, ej_diag *diag) {
    if (canonical(stream) == device->stream) return EJ_OK;
    if ((uintptr_t)stream == STREAM_PER_THREAD)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "a context's work needs one stream, and CU_STREAM_PER_THREAD names many");
    return EJ_ON_DEVICE(device, move_to(device, canonical(stream), diag));
}

ej_status ej_device_follow(ej_device *device, void *stream, ej_diag *diag) {
    if (canonical(stream) == device->stream) return EJ_OK;
    return EJ_ON_DEVICE(device, join(device, stream, device->stream, diag));
}

ej_status ej_device_lead(ej_device *device, void *stream, ej_diag *diag) {
    if (canonical(stream) == device->stream) return EJ_OK;
    return EJ_ON_DEVICE(device, join(device, device->stream, stream, diag));
}

ej_status ej_device_wait(ej_device *device, ej_diag *diag) {
    return EJ_ON_DEVICE(device, EJ_CU(cuStreamSynchronize, device->stream));
}

/* ---- Memory ---- */

static ej_status require_own(const ej_device *device, const void *address, ej_diag *diag) {
    int owner;
    int result = ej_driver.cuPointerGetAttribute(&owner, POINTER_DEVICE_NUMBER, address);
    if (result == ERROR_INVALID_VALUE)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "the array's memory is not CUDA's");
    EJ_TRY(ej_driver_check("cuPointerGetAttribute", result, diag));
    if (owner == device->facts.number) return EJ_OK;
    return ej_fail(diag, EJ_ERROR_ARGUMENT,
                   "the array is on CUDA device %d, but kernels run on device %d", owner,
                   device->facts.number);
}

ej_status ej_device_require_own(ej_device *device, const void *address, ej_diag *diag) {
    return EJ_ON_DEVICE(device, require_own(device, address, diag));
}

ej_status ej_device_reserve(ej_device *device, size_t size_bytes, char **memory, ej_diag *diag) {
    /* An atomic on a small type works on the whole word around it. */
    size_t whole_bytes = ej_align_up(size_bytes, EJ_DEVICE_ALIGNMENT), free_bytes, total_bytes;
    ej_status status =
        EJ_CU(cuMemAllocFromPoolAsync, memory, whole_bytes, device->memory_pool, device->stream);
    if (status != EJ_OK) *memory = NULL;
    if (status != EJ_ERROR_MEMORY) return status;
    EJ_TRY(EJ_CU(cuMemGetInfo_v2, &free_bytes, &total_bytes));
    return ej_fail(diag, status,
                   "%s is out of memory: %zu bytes are needed, and %zu of its %zu are free",
                   device->facts.name, size_bytes, free_bytes, total_bytes);
}

static ej_status allocate(ej_device *device, size_t size_bytes, char **memory, ej_diag *diag) {
    EJ_TRY(ej_device_reserve(device, size_bytes, memory, diag));
    ej_status status = EJ_CU(cuMemsetD8Async, *memory, 0, size_bytes, device->stream);
    if (status != EJ_OK) EJ_TRY(EJ_CU(cuMemFreeAsync, *memory, device->stream));
    return status;
}

ej_status ej_device_allocate(ej_device *device, size_t size_bytes, bool is_zeroed, char **memory,
                             ej_diag *diag) {
    return EJ_ON_DEVICE(
        device, (is_zeroed ? allocate : ej_device_reserve)(device, size_bytes, memory, diag));
}

void ej_device_free(ej_device *device, void *memory, bool was_exported) {
    ej_diag *diag = NULL; /* it fails only as tear_down does */
    if (was_exported && EJ_ON_DEVICE(device, EJ_CU(cuCtxSynchronize, )) != EJ_OK) return;
    (void)EJ_ON_DEVICE(device, EJ_CU(cuMemFreeAsync, memory, device->stream));
}

/* The driver is done with pageable memory that it reads by the time it returns. */
static ej_status copy(ej_device *device, void *to, const void *from, size_t size_bytes,
                      ej_diag *diag) {
    return EJ_CU(cuMemcpyAsync, to, from, size_bytes, device->stream);
}

ej_status ej_device_download(ej_device *device, void *to, const void *from, size_t size_bytes,
                             ej_diag *diag) {
    EJ_TRY(copy(device, to, from, size_bytes, diag));
    return EJ_CU(cuStreamSynchronize, device->stream);
}

/* An upload waits as well, since a caller's memory may be pinned. */
ej_status ej_device_copy(ej_device *device, void *to, const void *from, size_t size_bytes,
                         bool involves_host, ej_diag *diag) {
    return EJ_ON_DEVICE(
        device, (involves_host ? ej_device_download : copy)(device, to, from, size_bytes, diag));
}

static bool repeats_every(ej_span element, size_t size_bytes) {
    const char *bytes = element.data;
    return element.size % size_bytes == 0 &&
           memcmp(bytes, bytes + size_bytes, element.size - size_bytes) == 0;
}

static ej_status fill(ej_device *device, char *to, size_t size_bytes, ej_span element,
                      ej_diag *diag) {
    uint32_t word = 0;
    memcpy(&word, element.data, EJ_MIN(element.size, sizeof word));
    if (repeats_every(element, 1))
        return EJ_CU(cuMemsetD8Async, to, (unsigned char)word, size_bytes, device->stream);
    if (repeats_every(element, sizeof word) && (uintptr_t)to % sizeof word == 0)
        return EJ_CU(cuMemsetD32Async, to, word, size_bytes / sizeof word, device->stream);

    enum { SEED_BYTES = 32 << 10 }; /* which the driver uploads without waiting */
    ej_bytes seed = {0};
    while (seed.size < EJ_MIN(size_bytes, SEED_BYTES))
        ej_bytes_append(&seed, element.data, element.size);
    ej_status status = copy(device, to, seed.data, seed.size, diag);
    for (size_t done = seed.size; status == EJ_OK && done < size_bytes; done *= 2)
        status = copy(device, to + done, to, EJ_MIN(done, size_bytes - done), diag);
    ej_bytes_fini(&seed);
    return status;
}

ej_status ej_device_fill(ej_device *device, char *to, size_t size_bytes, ej_span element,
                         ej_diag *diag) {
    return EJ_ON_DEVICE(device, fill(device, to, size_bytes, element, diag));
}
