/* Running a variant: its arguments in, and its results, output or fault out. */
#include <alloca.h>

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/device.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/launch/fault.h"
#include "python-bindings/native/launch/held.h"
#include "python-bindings/native/launch/profile.h"
#include "python-bindings/native/launch/shortcut.h"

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

static PyObject *source_at(launched of, ej_location at) {
    return at.source < of.variant->record.reads.count ? of.results[at.source] : NULL;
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
        PyObject *place = ej_fault_quote(source_at(*(launched *)user, *location), *location);
        Py_SETREF(text, place ? PyUnicode_FromFormat("%U in\n%U\n", text, place) : NULL);
        Py_XDECREF(place);
    }
    if (text) PyFile_WriteObject(text, file, Py_PRINT_RAW);
    Py_XDECREF(text);
}

static void end_long_launch(long_launch *launch) {
    while (launch->buffer_count) ej_buffer_release(launch->buffers[--launch->buffer_count]);
    if (launch->released) PyEval_RestoreThread(launch->released);
}

/* False if writing has raised. What has been raised already stands. */
static bool flush(launched of, ej_block_header *header) {
    if (!header->output.data) return true;
    ej_compiled_flush(&of.variant->compiled, header, write_output, &of);
    return !PyErr_Occurred();
}

/* Raises the fault in the block's header, and gives false. */
static bool raise_fault(launched of, const void *block) {
    ej_diag diag;
    ej_compiled_fault(&of.variant->compiled, block, &diag);
    ej_fault_raise(&diag, source_at(of, diag.location));
    return false;
}

static inline bool run_on_cpu(ej_variant *self, long_launch *launch, void *block) {
    bool has_succeeded = ej_code_run(self->compiled.code, block, &launch->hook);
    end_long_launch(launch);
    launched of = {self, launch->results};
    return flush(of, block) && (has_succeeded || raise_fault(of, block));
}

/* A fault on the device is raised when the results of the reads are long gone. */
static bool keep_sources(ej_variant *self, PyObject *const *results) {
    PyObject *sources = PyList_New(self->record.reads.count);
    for (uint32_t i = 0; sources && i < self->record.reads.count; i++) {
        PyObject *source = results[i] && ej_is_function(results[i])
                               ? PyWeakref_NewRef(results[i], NULL)
                               : Py_NewRef(Py_None);
        PyList_SET_ITEM(sources, i, source);
        if (!source) Py_CLEAR(sources);
    }
    if (!sources) return false;
    Py_XSETREF(self->sources, sources);
    ej_program_set_owner(ej_code_program(self->compiled.code), self);
    return true;
}

typedef ej_status stream_joiner(ej_device *device, void *stream, ej_diag *diag);

static ej_status join_streams(const long_launch *launch, ej_device *device, stream_joiner *join,
                              ej_diag *diag) {
    EJ_EACH(binding, launch->record->bindings) {
        const ej_device_view *view = ej_as_device_view(launch->results[binding->read]);
        if (view && view->has_stream) EJ_TRY(join(device, view->stream, diag));
    }
    return EJ_OK;
}

static bool run_on_device(ej_variant *self, const ej_machine *machine, long_launch *launch,
                          void *block) {
    uint32_t count = self->record.bindings.count;
    bool *is_on_host = (bool *)(launch->buffers + count), has_views = false;
    ej_device_launch queued = {block, .must_wait = ej_profiler, &launch->hook};
    for (uint32_t i = 0; i < count; i++) {
        PyObject *object = launch->results[self->record.bindings.items[i].read];
        const ej_device_view *view = ej_as_device_view(object);
        has_views |= view != NULL;
        queued.must_wait |= view && !view->has_stream;
        const ej_leaf *leaf = &self->artifact->leaves.items[i];
        is_on_host[i] = leaf->is_array && !view && !ej_as_ndarray(object);
        if (is_on_host[i]) queued.is_on_host = is_on_host;
    }
    ej_diag diag;
    ej_status status =
        has_views ? join_streams(launch, machine->device, ej_device_follow, &diag) : EJ_OK;
    if (status != EJ_OK) return ej_raise(&diag);
    status =
        ej_compiled_enqueue(ej_session_context(self->session), &self->compiled, &queued, &diag);
    end_long_launch(launch);
    if (has_views && status == EJ_OK)
        status = join_streams(launch, machine->device, ej_device_lead, &diag);
    launched of = {self, launch->results};
    if (!flush(of, block)) return false;
    if (status != EJ_OK) return ej_raise(&diag);
    if (((ej_block_header *)block)->fault_site) return raise_fault(of, block);
    return !queued.is_report_due || ej_device_report(machine);
}

static inline ej_outcome run(ej_variant *self, ej_call *call, PyObject *const *results,
                             char *scratch) {
    const ej_artifact *artifact = self->artifact;
    const ej_machine *machine = ej_code_machine(self->compiled.code);
    if (machine->device &&
        !((self->sources || keep_sources(self, results)) && ej_device_begin(machine)))
        return EJ_RAN;
    if (call->shortcut) {
        ej_outcome outcome = ej_shortcut_fill(call->shortcut, scratch);
        if (outcome != EJ_RAN) return outcome;
    } else {
        int suits = ej_arguments_bind(&self->record, results, artifact, scratch);
        if (suits <= 0) return suits ? EJ_RAN : EJ_DIFFERS;
        if (ej_code_needs_overlap(self->compiled.code, scratch)) return EJ_OVERLAPS;
        if (call->is_held) {
            call->result = ej_held_create(self, call, results, scratch);
            return EJ_RAN;
        }
    }

    long_launch launch = {{begin_long_launch},
                          &self->record,
                          results,
                          (ej_buffer **)(scratch + artifact->block_bytes)};
    if (artifact->uses_seed)
        ((ej_block_header *)scratch)->launch.seed =
            ej_context_next_seed(ej_session_context(self->session));
    double start_s = ej_profiler ? ej_profile_clock_s() : 0;
    if (!(machine->device ? run_on_device(self, machine, &launch, scratch)
                          : run_on_cpu(self, &launch, scratch)))
        return EJ_RAN;
    if (start_s && !ej_profile_note(self, results, start_s)) return EJ_RAN;
    const ej_result *first = artifact->results.items;
    call->result = artifact->results.count ? collect(call->kernel->result, &first, scratch)
                                           : Py_NewRef(Py_None);
    return EJ_RAN;
}

ej_outcome ej_variant_launch_with(ej_variant *self, ej_call *call, PyObject *const *results) {
    size_t size = self->artifact->block_bytes +
                  self->record.bindings.count * (sizeof(ej_buffer *) + sizeof(bool));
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
