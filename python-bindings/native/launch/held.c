#include "python-bindings/native/launch/held.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/launch/fault.h"
#include "python-bindings/native/pipeline/capture.h"
#include "python-bindings/native/pipeline/kept_module.h"
#include "python-bindings/native/watch/samples.h"

typedef struct {
    PyObject_HEAD
    ej_variant *variant;
    PyObject *results; /* a tuple, of which the first is the kernel */
    ej_ad_mode mode;
} held_launch;

#define SELF ((held_launch *)self)

/* A kernel takes a vector or a list by value, but its caller may change it afterwards. */
static bool copy_values(const ej_variant *variant, PyObject *kept, const char *block) {
    for (uint32_t i = 0; i < variant->record.bindings.count; i++) {
        const ej_leaf *leaf = &variant->artifact->leaves.items[i];
        if (leaf->is_array || !leaf->offset) continue;
        PyObject *value = ej_load_python(block + leaf->offset, leaf->type);
        if (!value || PyTuple_SetItem(kept, variant->record.bindings.items[i].read, value) < 0)
            return false;
    }
    return true;
}

PyObject *ej_held_create(ej_variant *variant, const ej_call *call, PyObject *const *results,
                         const char *block) {
    PyObject *kept = PyTuple_New(variant->record.reads.count);
    for (Py_ssize_t i = 0; kept && i < PyTuple_GET_SIZE(kept); i++)
        PyTuple_SET_ITEM(kept, i, Py_NewRef(results[i] ?: Py_None));
    PyObject *self = kept && copy_values(variant, kept, block)
                         ? ej_held_class.tp_alloc(&ej_held_class, 0)
                         : NULL;
    if (!self) {
        Py_XDECREF(kept);
        return NULL;
    }
    SELF->variant = (ej_variant *)Py_NewRef(variant);
    SELF->results = kept;
    SELF->mode = call->mode;
    if (!call->is_captured) return self;
    return Py_BuildValue("NON", self, variant, ej_capture_launch(variant, results, block));
}

static PyObject *held_run(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *const *results = PySequence_Fast_ITEMS(SELF->results);
    ej_call call = {(ej_function_object *)results[0]};
    if (SELF->variant->session == ej_py.session &&
        ej_variant_launch_with(SELF->variant, &call, results) == EJ_RAN)
        return call.result;
    return PyErr_Format(PyExc_RuntimeError, "an array was freed after %R was recorded", results[0]);
}

static PyObject *held_arrays(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *arrays = PyList_New(0);
    for (uint32_t i = 0; arrays && i < SELF->variant->record.bindings.count; i++) {
        const ej_leaf *leaf = &SELF->variant->artifact->leaves.items[i];
        if (!leaf->is_read && !leaf->is_written) continue;
        PyObject *row = Py_BuildValue(
            "(sOO)", leaf->path,
            PyTuple_GET_ITEM(SELF->results, ej_record_owner(&SELF->variant->record, i)),
            leaf->is_written ? Py_True : Py_False);
        if (!row || PyList_Append(arrays, row) < 0) Py_CLEAR(arrays);
        Py_XDECREF(row);
    }
    return arrays;
}

static PyObject *held_lower(PyObject *self, PyObject *arguments) {
    ej_bytes sharing = {0};
    EJ_EACH(leaf, SELF->variant->artifact->leaves) ej_write_u32(&sharing, ej_leaf_sharing(leaf));
    ej_call call = {(ej_function_object *)PyTuple_GET_ITEM(SELF->results, 0), NULL, SELF->mode,
                    .sharing = ej_bytes_span(&sharing)};
    PyObject *lowered = ej_lowered_of_call(&call, arguments, SELF->variant);
    ej_bytes_fini(&sharing);
    return lowered;
}

static PyObject *held_leaves(PyObject *self, PyObject *Py_UNUSED(none)) {
    const ej_record *record = &SELF->variant->record;
    PyObject *leaves = PyTuple_New(record->bindings.count);
    for (uint32_t i = 0; leaves && i < record->bindings.count; i++)
        PyTuple_SET_ITEM(leaves, i,
                         Py_NewRef(PyTuple_GET_ITEM(SELF->results, ej_record_owner(record, i))));
    return leaves;
}

static PyObject *held_constants(PyObject *self, PyObject *Py_UNUSED(none)) {
    const ej_record *record = &SELF->variant->record;
    PyObject *found = PyList_New(0);
    for (uint32_t i = 0; found && i < record->reads.count; i++) {
        PyObject *result = PyTuple_GET_ITEM(SELF->results, i);
        if (record->reads.items[i].expects != EJ_EXPECT_FINGERPRINT ||
            !(ej_number_kind(result) == 'f' || PyTuple_CheckExact(result)))
            continue;
        PyObject *pair = Py_BuildValue("(NO)", ej_record_path(record, i), result);
        if (!pair || PyList_Append(found, pair) < 0) Py_CLEAR(found);
        Py_XDECREF(pair);
    }
    return found;
}

static PyObject *held_flows(PyObject *self, PyObject *class) {
    ej_variant *variant = SELF->variant;
    if (variant->flows) return Py_NewRef(variant->flows);
    PyObject *paths = PyTuple_New(variant->record.bindings.count);
    for (uint32_t i = 0; paths && i < variant->record.bindings.count; i++) {
        PyObject *path = PyUnicode_FromString(variant->record.bindings.items[i].leaf.path);
        PyTuple_SET_ITEM(paths, i, path);
        if (!path) Py_CLEAR(paths);
    }
    PyObject *flows = PyObject_CallFunction(class, "Ny#", paths, variant->record.flows.data ?: "",
                                            (Py_ssize_t)variant->record.flows.size);
    Py_XSETREF(variant->flows, Py_XNewRef(flows));
    return flows;
}

static PyObject *held_quote(PyObject *self, PyObject *arguments) {
    ej_location at;
    if (!PyArg_ParseTuple(arguments, "IIII", &at.source, &at.line, &at.column, &at.end_column))
        return NULL;
    bool is_known = at.source < PyTuple_GET_SIZE(SELF->results);
    return ej_fault_quote(is_known ? PyTuple_GET_ITEM(SELF->results, at.source) : NULL, at);
}

static PyObject *held_key(PyObject *self, PyObject *Py_UNUSED(none)) {
    const ej_variant *variant = SELF->variant;
    char *block = ej_heap_alloc(variant->artifact->block_bytes);
    int suits = ej_arguments_bind(&variant->record, PySequence_Fast_ITEMS(SELF->results),
                                  variant->artifact, block);
    unsigned long long key = ej_samples_key(variant, block);
    free(block);
    return suits < 0 ? NULL : Py_BuildValue("(NK)", PyLong_FromVoidPtr(SELF->variant), key);
}

static PyObject *held_take_samples(PyObject *self, PyObject *Py_UNUSED(none)) {
    return ej_samples_hand_over(SELF->variant);
}

static PyObject *held_exchange_samples(PyObject *self, PyObject *replacement) {
    return ej_samples_exchange(SELF->variant, PySequence_Fast_ITEMS(SELF->results), replacement);
}

static int held_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(SELF->variant);
    Py_VISIT(SELF->results);
    return 0;
}

static void held_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(SELF->variant);
    Py_DECREF(SELF->results);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ej_held_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.HeldLaunch",
    .tp_doc = "A launch that is kept for later.",
    .tp_basicsize = sizeof(held_launch),
    .tp_flags = Py_TPFLAGS_HAVE_GC,
    .tp_methods =
        (PyMethodDef[]){
            {"run", held_run, METH_NOARGS, "Runs it, and gives its result."},
            {"arrays", held_arrays, METH_NOARGS,
             "The path of each array that it uses, the array, and whether "
             "it is written."},
            {"leaves", held_leaves, METH_NOARGS, "What the program gave for each leaf."},
            {"constants", held_constants, METH_NOARGS,
             "The path and the value of each float or tuple that its code holds."},
            {"flows", held_flows, METH_O,
             "A derivative's flows, as the given class makes them of the paths and the bytes."},
            {"quote", held_quote, METH_VARARGS, "The line at a location, with carets."},
            {"key", held_key, METH_NOARGS,
             "What equal launches share: numbers for its variant and its arguments."},
            {"take_samples", held_take_samples, METH_NOARGS,
             "Takes the list of its variant's keys and samples."},
            {"exchange_samples", held_exchange_samples, METH_O,
             "Gives its arrays' samples, and writes others over them unless given None."},
            {"lower", held_lower, METH_O, "Lowers its kernel again, given the tuple of arguments."},
            {0}},
    .tp_traverse = held_traverse,
    .tp_dealloc = held_dealloc,
};
