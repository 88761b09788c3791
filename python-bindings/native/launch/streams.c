/* Python holds a handle as an integer, in which 0 is no event, or the session's own stream. Without
 * a device, each function does nothing. */
#include "python-bindings/native/launch/streams.h"

#include "python-bindings/native/arrays/device.h"
#include "runtime/cuda/handles.h"

/* Gives the session's device, which may be NULL, ready for work to be queued. */
static bool begin(ej_device **device) {
    PyObject *session = ej_session();
    const ej_machine *machine = session ? ej_context_machine(ej_session_context(session)) : NULL;
    *device = machine ? machine->device : NULL;
    return machine && (!*device || ej_device_begin(machine));
}

static PyObject *none_or_raise(ej_status status, const ej_diag *diag) {
    return status == EJ_OK ? Py_NewRef(Py_None) : ej_raise(diag);
}

static void destroy_owner(PyObject *owner) { ej_handle_destroy(PyCapsule_GetPointer(owner, NULL)); }

static PyObject *create_handle(PyObject *Py_UNUSED(module), PyObject *is_event) {
    ej_device *device;
    if (!begin(&device)) return NULL;
    if (!device) return Py_BuildValue("(iO)", 0, Py_None);
    ej_handle *handle;
    ej_diag diag;
    if (ej_handle_create(device, is_event == Py_True ? EJ_HANDLE_EVENT : EJ_HANDLE_STREAM, &handle,
                         &diag) != EJ_OK)
        return ej_raise(&diag);
    PyObject *owner = PyCapsule_New(handle, NULL, destroy_owner);
    if (owner) return Py_BuildValue("(NN)", PyLong_FromVoidPtr(handle->value), owner);
    ej_handle_destroy(handle);
    return NULL;
}

static PyObject *join(PyObject *handle, ej_status (*joiner)(ej_device *, void *, ej_diag *)) {
    void *stream = PyLong_AsVoidPtr(handle);
    ej_device *device = NULL;
    ej_diag diag;
    if (PyErr_Occurred() || !begin(&device)) return NULL;
    return none_or_raise(device ? joiner(device, stream, &diag) : EJ_OK, &diag);
}

static PyObject *follow_stream(PyObject *Py_UNUSED(module), PyObject *handle) {
    return join(handle, ej_device_follow);
}

static PyObject *lead_stream(PyObject *Py_UNUSED(module), PyObject *handle) {
    return join(handle, ej_device_lead);
}

static PyObject *use_event(PyObject *arguments,
                           ej_status (*use)(ej_device *, void *event, void *stream, ej_diag *)) {
    unsigned long long event, stream;
    ej_device *device = NULL;
    ej_diag diag;
    if (!PyArg_ParseTuple(arguments, "KK", &event, &stream) || !begin(&device)) return NULL;
    if (!device || !event) Py_RETURN_NONE;
    void *on = stream ? (void *)(uintptr_t)stream : ej_device_stream(device);
    return none_or_raise(use(device, (void *)(uintptr_t)event, on, &diag), &diag);
}

static PyObject *record_event(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return use_event(arguments, ej_event_record);
}

static PyObject *wait_for_event(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return use_event(arguments, ej_event_await);
}

bool ej_streams_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"create_handle", create_handle, METH_O,
         "Makes an event if given True, or else a stream. Gives its handle and its owner."},
        {"follow_stream", follow_stream, METH_O, "Makes our later work wait for a stream."},
        {"lead_stream", lead_stream, METH_O, "Makes a stream's later work wait for ours."},
        {"record_event", record_event, METH_VARARGS, "Records an event on a stream."},
        {"wait_for_event", wait_for_event, METH_VARARGS, "Makes a stream wait for an event."},
        {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
