/* Finding or making a variant's code. */
#include "python-bindings/native/launch/variant.h"

#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/launch/shortcut.h"
#include "python-bindings/native/lower/derivative.h"
#include "python-bindings/native/lower/reach.h"
#include "python-bindings/native/lower/repeat.h"
#include "python-bindings/native/record/explain.h"

typedef struct {
    const ej_call *call;
    ej_variant *earlier;
    ej_record *record;
    ej_record *newest; /* the first that was refused */
    bool was_accepted;
    PyObject *results; /* a list, once a record holds */
    bool failed;
} search;

static bool is_valid(ej_span stored, void *user) {
    search *s = user;
    if (s->failed) return false;
    ej_record_fini(s->record);
    Py_CLEAR(s->results);
    if (!ej_record_read(stored, ej_argument_count(s->call->kernel, s->call->mode), s->record))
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
    s->was_accepted |= holds;
    if (!holds && !s->newest->reads.count) {
        *s->newest = *s->record;
        *s->record = (ej_record){0};
    }
    return s->results;
}

/* Completes the record, and says why there was a miss. */
static bool explain(ej_variant *self, const search *s, const ej_lowered *lowered, ej_miss *miss) {
    ej_context *context = ej_session_context(self->session);
    const ej_options *options = ej_context_options(context);
    if (!ej_repeat_lowering(s->call, &self->record, lowered) ||
        !ej_reach_settle(&self->record, s->call->arguments, lowered->results) ||
        !ej_explain_record(&self->record, lowered->results) ||
        (!lowered->is_repeatable &&
         !ej_record_doubt(&self->record, "a file was edited while it was being imported")) ||
        (s->earlier && !ej_explain_change(&s->earlier->record, s->call, options, miss)))
        return false;
    if (self->record.doubt) ej_miss_blame(miss, EJ_MISS_UNCACHEABLE, "%s", self->record.doubt);
    if (!s->was_accepted && !ej_explain_change(s->newest, s->call, options, miss)) return false;
    PyThreadState *released = PyEval_SaveThread();
    ej_miss_explain(miss, context);
    PyEval_RestoreThread(released);
    return true;
}

/* A log line would land in the middle of the progress line, so that starts again after it. */
static bool log_miss(const ej_miss *miss, ej_progress **progress) {
    PyObject *log = ej_package_object("emberjit._logging", "miss_logger");
    if (log) Py_SETREF(log, PyObject_CallNoArgs(log));
    if (log && log != Py_None) {
        ej_progress_stop(*progress);
        PyObject *line =
            PyUnicode_FromFormat("%s missed the cache because %s", miss->kernel_name, miss->cause);
        Py_SETREF(log, line ? PyObject_CallOneArg(log, line) : NULL);
        Py_XDECREF(line);
        *progress = ej_progress_start(miss->kernel_name);
    }
    Py_XDECREF(log);
    return log;
}

static bool fill(ej_variant *self, ej_module *module, ej_hash source_key, ej_miss *miss) {
    ej_context *context = ej_session_context(self->session);
    ej_bytes stored = {0};
    if (!self->record.doubt) ej_record_write(&self->record, &stored);
    ej_diag diag;
    PyThreadState *released = PyEval_SaveThread();
    ej_status status = ej_jit_fill(context, module, self->record.doubt ? NULL : &source_key,
                                   ej_bytes_span(&stored), miss, &self->compiled, &diag);
    PyEval_RestoreThread(released);
    ej_bytes_fini(&stored);
    return status == EJ_OK || ej_raise(&diag);
}

static PyObject *lower_and_compile(ej_variant *self, const search *s, ej_hash source_key) {
    const ej_options *options = ej_context_options(ej_session_context(self->session));
    ej_miss miss = {0};
    ej_lowered lowered = {0};
    bool is_named = ej_explain_key(s->call, options, &miss);
    ej_progress *progress = is_named ? ej_progress_start(miss.kernel_name) : NULL;
    if (is_named && ej_lower_call_of_kernel(s->call, options, &self->record, &lowered)) {
        bool is_ready = explain(self, s, &lowered, &miss) && log_miss(&miss, &progress);
        if (!is_ready) ej_module_destroy(lowered.module);
        if (!is_ready || !fill(self, lowered.module, source_key, &miss)) Py_CLEAR(lowered.results);
    }
    ej_progress_stop(progress);
    ej_miss_fini(&miss);
    return lowered.results;
}

ej_variant *ej_variant_create(const ej_call *call, PyObject *session, ej_hash source_key,
                              ej_variant *earlier, PyObject **results) {
    if (!ej_derivatives_are_placed()) return NULL;
    ej_variant *self = (ej_variant *)ej_variant_class.tp_alloc(&ej_variant_class, 0);
    if (!self) return NULL;
    ej_context *context = ej_session_context(session);
    self->session = Py_NewRef(session);
    self->launches_to_plan = EJ_LAUNCHES_BEFORE_SHORTCUT;
    ej_record newest = {0};
    search s = {call, earlier, &self->record, &newest};
    if (!ej_jit_find(context, source_key, is_valid, &s, &self->compiled)) {
        ej_record_fini(&self->record);
        Py_XSETREF(s.results, s.failed ? NULL : lower_and_compile(self, &s, source_key));
    }
    ej_record_fini(&newest);
    if (!(*results = s.results)) {
        Py_DECREF(self);
        return NULL;
    }
    self->artifact = ej_code_artifact(self->compiled.code);
    for (uint32_t i = 0; i < self->record.bindings.count; i++)
        self->writes_foreign |=
            self->artifact->leaves.items[i].is_written &&
            ej_record_owner(&self->record, i) != self->record.bindings.items[i].read;
    self->has_stopped_sampling = call->mode;
    return self;
}

static int variant_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((ej_variant *)self)->sources);
    return ej_record_traverse(&((ej_variant *)self)->record, visit, arg);
}

static void variant_dealloc(PyObject *object) {
    ej_variant *self = (ej_variant *)object;
    PyObject_GC_UnTrack(object);
    ej_shortcut_destroy(self->shortcut);
    ej_record_fini(&self->record);
    ej_compiled_fini(&self->compiled);
    Py_XDECREF(self->sources);
    Py_XDECREF(self->flows);
    ej_bytes_fini(&self->samples);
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
