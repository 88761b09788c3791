#include "runtime/cuda/handles.h"

#include <stdlib.h>

#include "base/arena.h"
#include "runtime/cuda/state.h"

static ej_status create(ej_handle_kind kind, void **value, ej_diag *diag) {
    return kind == EJ_HANDLE_EVENT ? EJ_CU(cuEventCreate, value, EJ_CU_EVENT_NO_TIMING)
                                   : EJ_CU(cuStreamCreate, value, EJ_CU_STREAM_NON_BLOCKING);
}

ej_status ej_handle_create(ej_device *device, ej_handle_kind kind, ej_handle **created,
                           ej_diag *diag) {
    void *value = NULL;
    *created = NULL;
    EJ_TRY(EJ_ON_DEVICE(device, create(kind, &value, diag)));
    *created = ej_heap_alloc(sizeof **created);
    **created = (ej_handle){ej_device_retain(device), kind, value};
    return EJ_OK;
}

void ej_handle_destroy(ej_handle *handle) {
    ej_diag *diag = NULL; /* it fails only once the CUDA context is lost, and the handle with it */
    ej_device *device = handle->device;
    if (handle->kind == EJ_HANDLE_EVENT) {
        (void)EJ_ON_DEVICE(device, EJ_CU(cuEventDestroy_v2, handle->value));
    } else {
        /* The device is on this stream if the program has made it PyTorch's current one. */
        if (ej_device_stream(device) == handle->value)
            (void)ej_device_set_stream(device, NULL, diag);
        (void)EJ_ON_DEVICE(device, EJ_CU(cuStreamDestroy_v2, handle->value));
    }
    ej_device_release(device);
    free(handle);
}

ej_status ej_event_record(ej_device *device, void *event, void *stream, ej_diag *diag) {
    return EJ_ON_DEVICE(device, EJ_CU(cuEventRecord, event, stream));
}

ej_status ej_event_await(ej_device *device, void *event, void *stream, ej_diag *diag) {
    return EJ_ON_DEVICE(device, EJ_CU(cuStreamWaitEvent, stream, event, 0));
}
