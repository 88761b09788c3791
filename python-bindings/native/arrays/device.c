#include "python-bindings/native/arrays/device.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/dlpack.h"
#include "python-bindings/native/launch/fault.h"

static PyObject *torch_name;
static PyObject *torch_stream; /* device number -> stream, once PyTorch has started CUDA */

bool ej_device_begin(const ej_machine *machine) {
    if (!torch_stream) {
        if (!PyDict_GetItem(PyImport_GetModuleDict(), torch_name)) return true;
        static PyObject *find;
        if (!find && !(find = ej_package_object("emberjit._exchange", "torch_stream_getter")))
            return false;
        PyObject *getter = PyObject_CallNoArgs(find);
        if (!getter || getter == Py_None) {
            Py_XDECREF(getter);
            return getter;
        }
        torch_stream = getter;
    }
    PyObject *number = PyLong_FromLong(ej_device_describe(machine->device)->number);
    PyObject *handle = number ? PyObject_CallOneArg(torch_stream, number) : NULL;
    void *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(number);
    Py_XDECREF(handle);
    ej_diag diag;
    return !PyErr_Occurred() &&
           (ej_device_set_stream(machine->device, stream, &diag) == EJ_OK || ej_raise(&diag));
}

bool ej_device_report(const ej_machine *machine) {
    ej_diag diag;
    PyObject *source = NULL;
    if (ej_device_take_fault(machine->device, ej_fault_locate, (void *)&source, &diag) == EJ_OK)
        return true;
    ej_fault_raise(&diag, source);
    Py_XDECREF(source);
    return false;
}

/* ---- The module's functions ---- */

/* The current session, if it has a device. */
static const ej_machine *machine_with_device(void) {
    const ej_machine *machine =
        ej_py.session ? ej_context_machine(ej_session_context(ej_py.session)) : NULL;
    return machine && machine->device ? machine : NULL;
}

static PyObject *synchronise(PyObject *Py_UNUSED(module), PyObject *is_strict) {
    const ej_machine *machine = machine_with_device();
    if (!machine) Py_RETURN_NONE;
    PyObject *session = Py_NewRef(ej_py.session);
    ej_diag diag;
    PyThreadState *released = PyEval_SaveThread();
    ej_status status = ej_device_wait(machine->device, &diag);
    PyEval_RestoreThread(released);
    bool is_done =
        status == EJ_OK ? ej_device_report(machine) : is_strict != Py_True || ej_raise(&diag);
    Py_DECREF(session);
    return is_done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    const ej_machine *machine = machine_with_device();
    if (!machine) Py_RETURN_NONE;
    const ej_device_facts *facts = ej_device_describe(machine->device);
    return Py_BuildValue("isi", facts->number, facts->name, facts->capability);
}

static PyObject *get_stream(PyObject *Py_UNUSED(module), PyObject *follower) {
    const ej_machine *machine = machine_with_device();
    if (!machine)
        return PyErr_Format(PyExc_ValueError, "the array is on a GPU, but kernels run on x64");
    void *stream = follower == Py_None ? NULL : PyLong_AsVoidPtr(follower);
    if (PyErr_Occurred() || !ej_device_begin(machine)) return NULL;
    ej_diag diag;
    if (follower != Py_None && ej_device_lead(machine->device, stream, &diag) != EJ_OK)
        return ej_raise(&diag);
    return PyLong_FromSize_t((uintptr_t)ej_device_stream(machine->device) ?: 1);
}

/* ---- Other libraries' arrays ---- */

static bool read_numbers(PyObject *tuple, int64_t *numbers, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++)
        numbers[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i));
    return !PyErr_Occurred();
}

static bool read_description(PyObject *description, ej_array *array) {
    PyObject *address, *dtype, *shape, *strides;
    int is_read_only;
    if (!PyArg_ParseTuple(description, "OpOO!O", &address, &is_read_only, &dtype, &PyTuple_Type,
                          &shape, &strides))
        return false;
    Py_ssize_t ndim = PyTuple_GET_SIZE(shape);
    int64_t extents[EJ_COUNT_OF(array->shape)];
    bool has_strides = strides != Py_None;
    if (!ej_dtype_of_numpy_type(dtype) || ndim > (Py_ssize_t)EJ_COUNT_OF(extents) ||
        (has_strides && !(PyTuple_Check(strides) && PyTuple_GET_SIZE(strides) == ndim)))
        return PyErr_Format(PyExc_TypeError,
                            "kernels take no array of %S with shape %S and strides %S", dtype,
                            shape, strides);
    if (!read_numbers(shape, extents, ndim)) return false;
    *array = ej_array_contiguous(PyLong_AsVoidPtr(address), ej_dtype_of_numpy_type(dtype),
                                 (uint32_t)ndim, extents);
    array->read_only = is_read_only;
    array->on_device = true;
    return has_strides ? read_numbers(strides, array->strides_bytes, ndim) : !PyErr_Occurred();
}

static PyObject *view_new(PyTypeObject *class, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *owner, *stream, *description = NULL, *session = ej_session();
    ej_array array;
    if (!session ||
        !PyArg_ParseTuple(arguments, "OO|O!", &owner, &stream, &PyTuple_Type, &description) ||
        !(description ? read_description(description, &array) : ej_dlpack_read(owner, &array)))
        return NULL;
    void *handle = stream == Py_None ? NULL : PyLong_AsVoidPtr(stream);
    ej_diag diag;
    if (ej_machine_require_reach(ej_context_machine(ej_session_context(session)), &array, &diag) !=
        EJ_OK)
        return diag.status == EJ_ERROR_ARGUMENT ? PyErr_Format(PyExc_ValueError, "%s", diag.message)
                                                : ej_raise(&diag);
    ej_device_view *self = PyErr_Occurred() ? NULL : PyObject_New(ej_device_view, class);
    if (self)
        *self = (ej_device_view){self->ob_base, Py_NewRef(owner), array, handle, stream != Py_None};
    return (PyObject *)self;
}

static void view_dealloc(PyObject *self) {
    Py_DECREF(((ej_device_view *)self)->owner);
    PyObject_Free(self);
}

static PyObject *view_repr(PyObject *self) {
    const ej_array *array = &((ej_device_view *)self)->array;
    ej_bytes shape = {0};
    ej_format_shape(&shape, array->shape, array->ndim);
    PyObject *text = PyUnicode_FromFormat("a CUDA array of %s with shape %s",
                                          ej_dtype_name(array->dtype), shape.data);
    ej_bytes_fini(&shape);
    return text;
}

PyTypeObject ej_device_view_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.DeviceView",
    .tp_doc = "DeviceView(owner, stream, (address, read_only, dtype, shape, strides)), or "
              "DeviceView(dlpack_capsule, stream).",
    .tp_basicsize = sizeof(ej_device_view),
    .tp_new = view_new,
    .tp_dealloc = view_dealloc,
    .tp_repr = view_repr,
};

bool ej_device_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"sync", synchronise, METH_O,
         "Waits for the device and raises a kernel's fault; given True, any failure of its own "
         "too."},
        {"device", describe, METH_NOARGS,
         "The session's device as (number, name, capability), or None."},
        {"stream", get_stream, METH_O,
         "Our stream, after making the one given, unless that is None, wait for it."},
        {0}};
    return (torch_name = PyUnicode_InternFromString("torch")) &&
           PyModule_AddType(module, &ej_device_view_class) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
