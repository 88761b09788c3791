/* Running a variant: its arguments in, and its results, output or fault out. */
#include <alloca.h>

#include "python-bindings/native/argument.h"
#include "python-bindings/native/convert.h"
#include "python-bindings/native/ndarray.h"
#include "python-bindings/native/variant.h"

/* A launch keeps this much on the stack, which is enough for about 2,000 reads or arrays. */
enum { MOST_STACK_BYTES = 32 << 10 };
#define SCRATCH(size) ((size) <= MOST_STACK_BYTES ? alloca(size) : ej_heap_alloc(size))

static void release_scratch(void *memory, size_t size) {
    if (size > MOST_STACK_BYTES) free(memory);
}

/* While the GIL is released, another thread may reset, so the launch holds the buffers itself. */
typedef struct {
    ej_long_run hook;
    const ej_record *record;
    PyObject *const *results;
    ej_buffer **buffers;
    size_t buffer_count;
    PyThreadState *released;
} long_launch;

static void begin_long_launch(ej_long_run *hook) {
    long_launch *launch = EJ_OWNER(long_launch, hook, hook);
    EJ_EACH(binding, launch->record->bindings) {
        const ej_ndarray *own = ej_as_ndarray(launch->results[binding->read]);
        if (own) ej_buffer_retain(launch->buffers[launch->buffer_count++] = own->buffer);
    }
    launch->released = PyEval_SaveThread();
}

typedef struct {
    const ej_variant *variant;
    PyObject *const *results;
} launched;

static PyObject *quote(launched of, ej_location at) {
    PyObject *source =
        at.line && at.source < of.variant->record.reads.count ? of.results[at.source] : NULL;
    if (!source || !ej_is_function(source)) return PyUnicode_FromString("");
    return PyObject_CallMethod(((ej_function_object *)source)->definition, "quote", "III", at.line,
                               at.column, at.end_column);
}

static void raise_fault(launched of, const void *block) {
    ej_diag diag;
    PyObject *class = ej_exception_class(ej_compiled_fault(&of.variant->compiled, block, &diag)),
             *place = quote(of, diag.location);
    if (place) PyErr_Format(class, "\n%U\n%s", place, diag.message);
    Py_XDECREF(place);
}

/* Takes the artifact's results in order, and gives them the structure of the annotation. */
static PyObject *collect(PyObject *annotation, const ej_result **next, const char *block) {
    if (ej_kind_of(annotation) == EJ_KIND_VALUE) {
        const ej_result *result = (*next)++;
        return ej_load_python(block + result->offset, result->type);
    }
    PyObject *members = EJ_FIELD(annotation, MEMBERS),
             *tuple = PyTuple_New(PyTuple_GET_SIZE(members));
    for (Py_ssize_t i = 0; tuple && i < PyTuple_GET_SIZE(members); i++) {
        PyObject *item = collect(PyTuple_GET_ITEM(members, i), next, block);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    if (tuple && ej_kind_of(annotation) == EJ_KIND_RECORD)
        Py_SETREF(tuple, PyObject_Call(EJ_FIELD(annotation, TYPE), tuple, NULL));
    return tuple;
}

/* To sys.stdout, so that notebooks show it and redirection catches it. */
static void write_output(ej_span piece, const ej_location *location, void *user) {
    PyObject *file = PySys_GetObject("stdout");
    if (!file || file == Py_None || PyErr_Occurred()) return;
    PyObject *text = PyUnicode_DecodeUTF8(piece.data, (Py_ssize_t)piece.size, "replace");
    if (text && location) {
        PyObject *place = quote(*(launched *)user, *location);
        Py_SETREF(text, place ? PyUnicode_FromFormat("%U in\n%U\n", text, place) : NULL);
        Py_XDECREF(place);
    }
    if (text) PyFile_WriteObject(text, file, Py_PRINT_RAW);
    Py_XDECREF(text);
}

static inline ej_outcome run(ej_variant *self, ej_call *call, PyObject *const *results,
                             char *scratch) {
    const ej_artifact *artifact = self->artifact;
    int suits = ej_arguments_bind(&self->record, results, artifact, scratch);
    if (suits <= 0) return suits ? EJ_RAN : EJ_DIFFERS;
    if (ej_code_needs_overlap(self->compiled.code, scratch)) return EJ_OVERLAPS;

    long_launch launch = {{begin_long_launch},
                          &self->record,
                          results,
                          (ej_buffer **)(scratch + artifact->block_bytes)};
    ej_block_header *header = (ej_block_header *)scratch;
    if (artifact->uses_seed) header->seed = ej_context_next_seed(ej_session_context(self->session));
    bool succeeded = ej_code_run(self->compiled.code, scratch, self->pool, &launch.hook);
    while (launch.buffer_count) ej_buffer_release(launch.buffers[--launch.buffer_count]);
    if (launch.released) PyEval_RestoreThread(launch.released);
    if (header->output.data) {
        ej_compiled_flush(&self->compiled, header, write_output, &(launched){self, results});
        if (PyErr_Occurred()) return EJ_RAN;
    }

    const ej_result *first = artifact->results.items;
    if (!succeeded)
        raise_fault((launched){self, results}, scratch);
    else
        call->result = artifact->results.count ? collect(call->kernel->result, &first, scratch)
                                               : Py_NewRef(Py_None);
    return EJ_RAN;
}

ej_outcome ej_variant_launch_with(ej_variant *self, ej_call *call, PyObject *const *results) {
    size_t size = self->artifact->block_bytes + self->record.bindings.count * sizeof(ej_buffer *);
    void *scratch = SCRATCH(size);
    ej_outcome outcome = run(self, call, results, scratch);
    release_scratch(scratch, size);
    return outcome;
}

ej_outcome ej_variant_launch(ej_variant *self, ej_call *call) {
    size_t size = self->record.reads.count * sizeof(PyObject *);
    PyObject **results = (PyObject **)SCRATCH(size);
    Py_INCREF(self); /* a property, or another thread, may drop it from its kernel */
    Py_ssize_t count =
        ej_record_replay(&self->record, (PyObject *)call->kernel, call->arguments, results);
    bool holds = count == self->record.reads.count;
    call->failed_read = holds ? 0 : (uint32_t)count;
    ej_outcome outcome = holds       ? ej_variant_launch_with(self, call, results)
                         : count < 0 ? EJ_RAN
                                     : EJ_DIFFERS;
    while (count > 0) Py_XDECREF(results[--count]);
    Py_DECREF(self);
    release_scratch((void *)results, size);
    return outcome;
}
