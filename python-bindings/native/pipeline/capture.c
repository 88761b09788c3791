/* A launch is described from its argument block, so the recorder sees just what the code does. */
#include "python-bindings/native/pipeline/capture.h"

#include "base/options.h"
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/pipeline/kept_module.h"
#include "runtime/transfer.h"

/* ---- Memory ---- */

bool ej_array_of(PyObject *object, ej_array *array) {
    const ej_ndarray *own = ej_as_ndarray(object);
    const ej_device_view *view = ej_as_device_view(object);
    *array = own ? own->array : view ? view->array : (ej_array){0};
    if (own) return ej_ndarray_require_live(own);
    return view || ej_array_from_numpy(object, array) ||
           PyErr_Format(PyExc_TypeError, "kernels take no such array as %.80R", object);
}

PyObject *ej_owner_of(PyObject *object) {
    const ej_ndarray *own = ej_as_ndarray(object);
    return own && own->buffer ? ej_buffer_owner(own->buffer) : Py_NewRef(object);
}

PyObject *ej_capture_memory_steal(const ej_array *array, PyObject *owner) {
    return Py_BuildValue("NNNNNN", PyLong_FromVoidPtr(array->data), ej_numpy_type_of(array->dtype),
                         ej_tuple_of(array->shape, array->ndim),
                         ej_tuple_of(array->strides_bytes, array->ndim),
                         PyBool_FromLong(array->on_device), owner);
}

static PyObject *describe_memory(PyObject *Py_UNUSED(module), PyObject *object) {
    ej_array array;
    return ej_array_of(object, &array) ? ej_capture_memory_steal(&array, ej_owner_of(object))
                                       : NULL;
}

static PyObject *peek(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *number;
    long long size;
    int on_device;
    if (!PyArg_ParseTuple(arguments, "OLp", &number, &size, &on_device)) return NULL;
    void *address = PyLong_AsVoidPtr(number);
    if (PyErr_Occurred()) return NULL;
    if (!on_device) return PyBytes_FromStringAndSize(address, size);

    PyObject *session = ej_session();
    const ej_machine *machine = session ? ej_context_machine(ej_session_context(session)) : NULL;
    if (!machine) return NULL;
    if (!machine->device) return PyErr_Format(PyExc_RuntimeError, "the GPU's session has ended");
    PyObject *bytes = ej_device_begin(machine) ? PyBytes_FromStringAndSize(NULL, size) : NULL;
    if (!bytes) return NULL;
    ej_array to = ej_array_contiguous(PyBytes_AS_STRING(bytes), EJ_U8, 1, &(int64_t){size}),
             from = to;
    from.data = address;
    from.on_device = true;
    ej_diag diag;
    if (ej_transfer_copy(machine, &to, &from, &diag) != EJ_OK) Py_SETREF(bytes, ej_raise(&diag));
    return bytes;
}

/* ---- Launches ---- */

typedef struct {
    PyObject *object; /* may be NULL */
    bool on_device;
    bool is_cleared; /* it is written whole before it is read */
} given;

static PyObject *describe_leaf(const ej_leaf *leaf, const char *block, given from) {
    if (!leaf->offset) Py_RETURN_NONE;
    PyObject *object = from.object ?: Py_None, *content;
    if (leaf->is_array) {
        ej_array array = ej_block_get_array(block, leaf);
        array.on_device = from.on_device;
        content = ej_capture_memory_steal(&array, ej_owner_of(object));
    } else {
        content = PyBytes_FromStringAndSize(block + leaf->offset, ej_type_bytes(leaf->type));
    }
    return Py_BuildValue("sONNNN", leaf->path, object, content, ej_numpy_type_of(leaf->type.dtype),
                         PyBool_FromLong(leaf->is_read && !from.is_cleared),
                         PyBool_FromLong(leaf->is_written));
}

static PyObject *describe_launch(const ej_artifact *artifact, const void *block,
                                 const given *from) {
    PyObject *leaves = PyList_New(artifact->leaves.count);
    for (uint32_t i = 0; leaves && i < artifact->leaves.count; i++) {
        PyObject *leaf = describe_leaf(&artifact->leaves.items[i], block, from[i]);
        PyList_SET_ITEM(leaves, i, leaf);
        if (!leaf) Py_CLEAR(leaves);
    }
    return Py_BuildValue("sNN", artifact->name, PyBool_FromLong(artifact->results.count), leaves);
}

PyObject *ej_capture_launch(const ej_variant *variant, PyObject *const *results,
                            const void *block) {
    const ej_artifact *artifact = variant->artifact;
    given *from = ej_heap_alloc(artifact->leaves.count * sizeof *from);
    for (uint32_t i = 0; i < artifact->leaves.count; i++) {
        PyObject *object = results[variant->record.bindings.items[i].read];
        const ej_ndarray *own = ej_as_ndarray(object);
        from[i] = (given){object, own ? own->array.on_device : ej_as_device_view(object) != NULL};
    }
    PyObject *launch = describe_launch(artifact, block, from);
    free(from);
    return launch;
}

PyObject *ej_capture_eager(PyObject *session, const ej_eager_form *form,
                           const ej_artifact *artifact, const void *block,
                           const ej_eager_value *values) {
    given from[EJ_EAGER_SLOTS];
    for (uint32_t i = 0; i < EJ_EAGER_SLOTS; i++)
        from[i] = (given){values[i].object, values[i].array && values[i].array->on_device};
    from[0].is_cleared = form->folds_rows;
    const ej_options *options = ej_context_options(ej_session_context(session));
    ej_module *module;
    ej_diag diag;
    if (ej_eager_build(form, options, &module, &diag) != EJ_OK) return ej_raise(&diag);
    PyObject *lowered = ej_lowered_create(module, options, NULL);
    return lowered ? Py_BuildValue("NN", lowered, describe_launch(artifact, block, from)) : NULL;
}

/* ---- The module's part ---- */

static PyObject *random_state(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *session = ej_session();
    if (!session) return NULL;
    const ej_context *context = ej_session_context(session);
    return Py_BuildValue("LK", (long long)ej_context_options(context)->random_seed,
                         (unsigned long long)ej_context_machine(context)->random.position);
}

static PyObject *best_cpu_target(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyUnicode_FromString(ej_cpu_target_name(ej_cpu_best_target()));
}

bool ej_capture_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"describe_memory", describe_memory, METH_O,
         "An array's address, dtype, shape, strides, whether it is on the GPU, and its owner."},
        {"peek", peek, METH_VARARGS, "A copy of memory, which the caller must keep alive."},
        {"random_state", random_state, METH_NOARGS,
         "The session's seed, and how many launches have drawn from it."},
        {"best_cpu_target", best_cpu_target, METH_NOARGS, "The best level that this CPU runs."},
        {0}};
    return PyModule_AddType(module, &ej_lowered_class) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
