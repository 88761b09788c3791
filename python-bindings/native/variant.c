/* Finding or making a variant's code. */
#include "python-bindings/native/variant.h"

#include "python-bindings/native/argument.h"
#include "python-bindings/native/lower.h"

typedef struct {
    const ej_call *call;
    ej_record *record;
    PyObject *results; /* a list, once a record holds */
    bool failed;
} search;

static bool is_valid(ej_span stored, void *user) {
    search *s = user;
    if (s->failed) return false;
    ej_record_fini(s->record);
    Py_CLEAR(s->results);
    if (!ej_record_read(stored, PyTuple_GET_SIZE(s->call->kernel->parameters), s->record))
        return false;
    PyObject **results = (PyObject **)ej_heap_alloc(s->record->reads.count * sizeof *results);
    Py_ssize_t count =
        ej_record_replay(s->record, (PyObject *)s->call->kernel, s->call->arguments, results);
    bool holds =
        count == s->record->reads.count && ej_arguments_bind(s->record, results, NULL, NULL);
    if (holds) s->results = PyList_New(count);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (s->results)
            PyList_SET_ITEM(s->results, i, results[i] ? results[i] : Py_NewRef(Py_None));
        else
            Py_XDECREF(results[i]);
    }
    free((void *)results);
    s->failed = PyErr_Occurred();
    return s->results;
}

static PyObject *lower_and_compile(ej_variant *self, const ej_call *call, ej_hash source_key) {
    ej_context *context = ej_session_context(self->session);
    ej_lowered lowered;
    if (!ej_lower_kernel(call->kernel, call->arguments, ej_context_options(context), &self->record,
                         &lowered))
        return NULL;
    lowered.module->arrays_may_overlap = call->overlaps;
    ej_bytes stored = {0};
    int is_stored = lowered.is_repeatable ? ej_record_write(&self->record, &stored) : 0;
    ej_diag diag;
    ej_status status = EJ_OK;
    if (is_stored < 0) {
        ej_module_destroy(lowered.module);
    } else {
        PyThreadState *released = PyEval_SaveThread();
        status = ej_jit_compile(context, lowered.module, is_stored ? &source_key : NULL,
                                ej_bytes_span(&stored), &self->compiled, &diag);
        PyEval_RestoreThread(released);
    }
    ej_bytes_fini(&stored);
    if (status != EJ_OK) ej_raise(&diag);
    if (!self->compiled.code) Py_CLEAR(lowered.results);
    return lowered.results;
}

ej_variant *ej_variant_create(const ej_call *call, PyObject *session, ej_hash source_key,
                              PyObject **results) {
    ej_variant *self = (ej_variant *)ej_variant_class.tp_alloc(&ej_variant_class, 0);
    if (!self) return NULL;
    ej_context *context = ej_session_context(session);
    self->session = Py_NewRef(session);
    self->pool = ej_context_pool(context);
    search s = {call, &self->record};
    if (!ej_jit_find(context, source_key, is_valid, &s, &self->compiled)) {
        ej_record_fini(&self->record);
        Py_XSETREF(s.results, s.failed ? NULL : lower_and_compile(self, call, source_key));
    }
    if (!(*results = s.results)) {
        Py_DECREF(self);
        return NULL;
    }
    self->artifact = ej_code_artifact(self->compiled.code);
    return self;
}

static int variant_traverse(PyObject *self, visitproc visit, void *arg) {
    return ej_record_traverse(&((ej_variant *)self)->record, visit, arg);
}

static void variant_dealloc(PyObject *object) {
    ej_variant *self = (ej_variant *)object;
    PyObject_GC_UnTrack(object);
    ej_record_fini(&self->record);
    ej_compiled_fini(&self->compiled);
    Py_XDECREF(self->session);
    Py_TYPE(object)->tp_free(object);
}

PyTypeObject ej_variant_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Variant",
    .tp_basicsize = sizeof(ej_variant),
    .tp_flags = Py_TPFLAGS_HAVE_GC,
    .tp_traverse = variant_traverse,
    .tp_dealloc = variant_dealloc,
};
