/* The session's GPU, as Python uses it: its stream, its faults, and other libraries' arrays on it.
 */
#ifndef EJ_PYTHON_DEVICE_H
#define EJ_PYTHON_DEVICE_H

#include "python-bindings/native/native.h"

bool ej_device_init(PyObject *module);

/* Call before queuing work, which then goes on PyTorch's current stream if PyTorch uses CUDA. */
bool ej_device_begin(const ej_machine *machine);

/* Raises the fault of a kernel that has finished, if there is one. */
bool ej_device_report(const ej_machine *machine);

/* Another library's array on the device, for the length of a launch. */
typedef struct {
    PyObject_HEAD
    PyObject *owner;
    ej_array array;
    void *stream;    /* that its library queues work on */
    bool has_stream; /* if not, nothing tells its library when a launch is done with it */
} ej_device_view;

extern PyTypeObject ej_device_view_class;

static inline ej_device_view *ej_as_device_view(PyObject *object) {
    return Py_IS_TYPE(object, &ej_device_view_class) ? (ej_device_view *)object : NULL;
}

/* Of an array that is a view, or else on the host, or else our own. */
static inline ej_array_origin ej_origin_of(const ej_device_view *view, bool is_on_host) {
    if (!view) return (ej_array_origin){.is_on_host = is_on_host};
    return (ej_array_origin){.is_foreign = true, .has_stream = view->has_stream, view->stream};
}

#endif
