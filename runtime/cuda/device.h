/* A GPU as one context uses it: a stream of work, and a pool of memory.
 *
 * All work is in one order, even as the stream changes. Every function may be called from any
 * thread, and leaves a CUDA context that was current there as it was. A stream is a CUstream. */
#ifndef EJ_RUNTIME_DEVICE_H
#define EJ_RUNTIME_DEVICE_H

#include "base/bytes.h"
#include "emberjit/emberjit.h"

typedef struct ej_device ej_device;

/* It is counted: its context, its buffers and its code each hold it. */
ej_status ej_device_create(int64_t number, ej_device **created, ej_diag *diag);
ej_device *ej_device_retain(ej_device *device);
void ej_device_release(ej_device *device);

typedef struct {
    int number, capability; /* 90 for compute capability 9.0 */
    int multiprocessors, most_shared_bytes;
    char name[128];
} ej_device_facts;

const ej_device_facts *ej_device_describe(const ej_device *device);

/* Moves later work to `stream`, after the earlier work. */
ej_status ej_device_set_stream(ej_device *device, void *stream, ej_diag *diag);
void *ej_device_stream(const ej_device *device);

/* The first makes our later work wait for what `stream` holds now, and the second the reverse. */
ej_status ej_device_follow(ej_device *device, void *stream, ej_diag *diag);
ej_status ej_device_lead(ej_device *device, void *stream, ej_diag *diag);

/* Waits for our work. A kernel's fault is no failure here: see ej_device_take_fault. */
ej_status ej_device_wait(ej_device *device, ej_diag *diag);

/* Fails unless kernels on this device can reach the address. */
ej_status ej_device_require_own(ej_device *device, const void *address, ej_diag *diag);

/* Zeroed memory. If others have had it, freeing waits for every stream. */
ej_status ej_device_allocate(ej_device *device, size_t size_bytes, bool is_zeroed, char **memory,
                             ej_diag *diag);
void ej_device_free(ej_device *device, void *memory, bool was_exported);

/* In either direction, or within the device. It is done with the host's memory when it returns. */
ej_status ej_device_copy(ej_device *device, void *to, const void *from, size_t size_bytes,
                         bool involves_host, ej_diag *diag);

/* Repeats `element`, which is on the host, over a whole number of them. */
ej_status ej_device_fill(ej_device *device, char *to, size_t size_bytes, ej_span element,
                         ej_diag *diag);

#endif
