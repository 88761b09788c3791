/* The inside of a device, for this folder alone. */
#ifndef EJ_RUNTIME_CUDA_STATE_H
#define EJ_RUNTIME_CUDA_STATE_H

#include <pthread.h>

#include "base/device_abi.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/driver.h"

struct ej_device {
    _Atomic size_t references;
    ej_device_facts facts;
    void *context, *memory_pool;
    ej_fault_report *report; /* in the host's memory, which the device writes */
    char *control;           /* an ej_device_control, on the device */
    void *_Atomic stream;
    _Atomic uint64_t launches;

    pthread_mutex_t lock; /* guards the rest, and keeps the tasks of a launch together */
    void *event;
    void *displaced;      /* the CUDA context that the holder of the lock had */
    char *state, *output; /* on the device; NULL until they are needed */
    size_t state_bytes;
    struct ej_program *programs;
    ej_diag orphaned_fault; /* what the report says, if its program is gone */
};

/* Takes the lock and makes the context current. After success, call ej_device_leave, which gives
 * `status` or else its own failure. */
ej_status ej_device_enter(ej_device *device, ej_diag *diag);
ej_status ej_device_leave(ej_device *device, ej_status status, ej_diag *diag);

/* Gives the status of `call`, made between the two. It uses the caller's `diag`. */
#define EJ_ON_DEVICE(device, call) \
    (ej_device_enter(device, diag) ?: ej_device_leave(device, call, diag))

/* Between the two: memory that holds anything. */
ej_status ej_device_reserve(ej_device *device, size_t size_bytes, char **memory, ej_diag *diag);

ej_status ej_device_download(ej_device *device, void *to, const void *from, size_t size_bytes,
                             ej_diag *diag);

#endif
