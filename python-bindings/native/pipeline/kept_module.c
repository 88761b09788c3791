#include "python-bindings/native/pipeline/kept_module.h"

#include "base/options.h"
#include "jit/generate.h"
#include "python-bindings/native/lower/derivative.h"

typedef struct {
    PyObject_HEAD
    ej_module *module;
    ej_options options; /* with no paths or texts */
    ej_hash hash;
    PyObject *places; /* for each location: (file, line), or None */
} lowered_kernel;

#define SELF ((lowered_kernel *)self)

static PyObject *place_of(ej_location at, PyObject *sources) {
    bool is_known = sources && at.line && at.source < PyList_GET_SIZE(sources);
    PyObject *source = is_known ? PyList_GET_ITEM(sources, at.source) : NULL;
    if (!source || !ej_is_function(source)) Py_RETURN_NONE;
    const PyCodeObject *code = ej_function_code((ej_function_object *)source);
    return Py_BuildValue("Oi", code->co_filename, code->co_firstlineno + (int)at.line - 1);
}

PyObject *ej_lowered_create(ej_module *module, const ej_options *options, PyObject *sources) {
    PyObject *self = ej_lowered_class.tp_alloc(&ej_lowered_class, 0);
    if (!self) {
        ej_module_destroy(module);
        return NULL;
    }
    SELF->module = module;
    SELF->options = *options;
    SELF->options.offline_cache_file_path = SELF->options.offline_cache_read_only_path = NULL;
    SELF->options.show = SELF->options.plan = NULL;
    ej_diag diag;
    if (ej_module_hash_guarded(module, &SELF->hash, &diag) != EJ_OK) {
        Py_DECREF(self);
        return ej_raise(&diag);
    }
    SELF->places = PyList_New(module->locations.count);
    for (uint32_t i = 0; SELF->places && i < module->locations.count; i++) {
        PyObject *place = place_of(module->locations.items[i], sources);
        PyList_SET_ITEM(SELF->places, i, place);
        if (!place) Py_CLEAR(SELF->places);
    }
    if (!SELF->places) Py_CLEAR(self);
    return self;
}

static bool has_leaves_of(const ej_module *module, const ej_artifact *artifact) {
    bool is_alike = module->leaves.count == artifact->leaves.count;
    for (uint32_t i = 0; is_alike && i < module->leaves.count; i++)
        is_alike = strcmp(module->leaves.items[i].path, artifact->leaves.items[i].path) == 0;
    return is_alike;
}

PyObject *ej_lowered_of_call(ej_call *call, PyObject *arguments, const ej_variant *variant) {
    if (!PyTuple_Check(arguments) ||
        PyTuple_GET_SIZE(arguments) != ej_argument_count(call->kernel, call->mode))
        return PyErr_Format(ej_py.CallError, "%R needs a tuple of its arguments", call->kernel);
    call->arguments = PySequence_Fast_ITEMS(arguments);
    const ej_options *options = ej_context_options(ej_session_context(variant->session));
    ej_record record = {0};
    ej_lowered lowered = {0};
    PyObject *self = NULL;
    if (ej_lower_call_of_kernel(call, options, &record, &lowered))
        self = ej_lowered_create(lowered.module, options, lowered.results);
    if (self && !has_leaves_of(SELF->module, variant->artifact))
        Py_SETREF(self,
                  PyErr_Format(ej_py.CompilationError,
                               "%R uses other arrays each time that it is compiled", call->kernel));
    Py_XDECREF(lowered.results);
    ej_record_fini(&record);
    return self;
}

static PyObject *lowered_identity(PyObject *self, PyObject *Py_UNUSED(none)) {
    return PyBytes_FromStringAndSize((const char *)&SELF->hash, sizeof SELF->hash);
}

/* ---- Compiling ---- */

static bool make_strided(ej_module *module, PyObject *leaves) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(leaves); i++) {
        size_t leaf = PyLong_AsSize_t(PyTuple_GET_ITEM(leaves, i));
        if (leaf >= module->leaves.count) return PyErr_Format(PyExc_IndexError, "no such leaf");
        module->leaves.items[leaf].layout = EJ_LAYOUT_STRIDED;
        module->leaves.items[leaf].is_planar = false;
    }
    return true;
}

static PyObject *describe(const lowered_kernel *self, ej_span stored) {
    ej_arena arena = {0};
    ej_artifact artifact;
    if (!ej_artifact_read(stored, &arena, &artifact)) {
        ej_arena_fini(&arena);
        return PyErr_Format(PyExc_SystemError, "the compiled kernel is malformed");
    }
    PyObject *places = PyList_New(artifact.sites.count), *used = PyList_New(artifact.leaves.count);
    for (uint32_t i = 0; places && i < artifact.sites.count; i++) {
        uint32_t at = artifact.sites.items[i].location;
        bool is_known = at < PyList_GET_SIZE(self->places);
        PyList_SET_ITEM(places, i,
                        Py_NewRef(is_known ? PyList_GET_ITEM(self->places, at) : Py_None));
    }
    for (uint32_t i = 0; used && i < artifact.leaves.count; i++)
        PyList_SET_ITEM(used, i, PyBool_FromLong(artifact.leaves.items[i].offset));
    ej_arena_fini(&arena);
    return Py_BuildValue("y#NN", stored.data, (Py_ssize_t)stored.size, places, used);
}

static PyObject *lowered_compile(PyObject *self, PyObject *arguments) {
    const char *target;
    PyObject *strided;
    if (!PyArg_ParseTuple(arguments, "sO!", &target, &PyTuple_Type, &strided)) return NULL;
    ej_options options = SELF->options;
    options.arch = strncmp(target, "sm_", 3) == 0 ? EJ_ARCH_CUDA : EJ_ARCH_X64;
    ej_diag diag;
    if (ej_options_set(&options, options.arch == EJ_ARCH_CUDA ? "cuda_target" : "cpu_target",
                       target, &diag) != EJ_OK)
        return PyErr_Format(PyExc_ValueError, "%s", diag.message);

    ej_module *module;
    if (ej_module_clone(SELF->module, &module, &diag) != EJ_OK) return ej_raise(&diag);
    ej_bytes stored = {0};
    PyObject *result = NULL;
    if (make_strided(module, strided)) {
        PyThreadState *released = PyEval_SaveThread();
        ej_status status = ej_generate_artifact(module, &options, &stored, &diag);
        PyEval_RestoreThread(released);
        result = status == EJ_OK ? describe(SELF, ej_bytes_span(&stored)) : ej_raise(&diag);
    }
    ej_bytes_fini(&stored);
    ej_module_destroy(module);
    return result;
}

static void lowered_dealloc(PyObject *self) {
    ej_module_destroy(SELF->module);
    Py_XDECREF(SELF->places);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"identity", lowered_identity, METH_NOARGS, "A hash of all that decides its code."},
    {"compile", lowered_compile, METH_VARARGS,
     "Given a target and the leaves to class as strided: the artifact, the place of each of its "
     "sites, and whether it uses each leaf."},
    {0},
};

PyTypeObject ej_lowered_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.LoweredKernel",
    .tp_doc = "A kernel that is ready to be compiled for any target.",
    .tp_basicsize = sizeof(lowered_kernel),
    .tp_methods = methods,
    .tp_dealloc = lowered_dealloc,
};
