/* Streams and events that a program makes for itself. */
#ifndef EJ_RUNTIME_HANDLES_H
#define EJ_RUNTIME_HANDLES_H

#include "runtime/cuda/device.h"

typedef enum { EJ_HANDLE_STREAM, EJ_HANDLE_EVENT } ej_handle_kind;

typedef struct {
    ej_device *device; /* which it holds */
    ej_handle_kind kind;
    void *value; /* a CUstream or a CUevent */
} ej_handle;

/* Work that is queued when one is destroyed still runs. */
ej_status ej_handle_create(ej_device *device, ej_handle_kind kind, ej_handle **created,
                           ej_diag *diag);
void ej_handle_destroy(ej_handle *handle);

/* The first marks what `stream` holds now. The second makes `stream` wait for what was marked. */
ej_status ej_event_record(ej_device *device, void *event, void *stream, ej_diag *diag);
ej_status ej_event_await(ej_device *device, void *event, void *stream, ej_diag *diag);

#endif
