/* Running a variant: its arguments in, and its results, output or fault out. */
#include <alloca.h>

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/device.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/launch/fault.h"
#include "python-bindings/native/launch/held.h"
#include "python-bindings/native/launch/observer.h"
#include "python-bindings/native/launch/profile.h"
#include "python-bindings/native/launch/shortcut.h"
#include "python-bindings/native/watch/samples.h"

/* A launch keeps this much on the stack, which is enough for about 2,000 reads or arrays. */
enum { MOST_STACK_BYTES = 32 << 10 };

/* NULL if the stack will do. */
static void *reserve_scratch(size_t size) {
    return size > MOST_STACK_BYTES ? ej_heap_alloc(size) : NULL;
}

typedef struct {
    ej_launcher launcher;
    const ej_variant *variant;
    PyObject *const *results;
    /* While the GIL is released, another thread may reset, so the launch holds the buffers. */
    ej_buffer **buffers;
    size_t buffer_count;
    PyThreadState *released;
    bool has_raised; /* in a hook */
} variant_launcher;

static void begin_long_run(ej_launcher *launcher) {
    variant_launcher *own = (variant_launcher *)launcher;
    EJ_EACH(binding, own->variant->record.bindings) {
        const ej_ndarray *array = ej_as_ndarray(own->results[binding->read]);
        if (array) ej_buffer_retain(own->buffers[own->buffer_count++] = array->buffer);
    }
    own->released = PyEval_SaveThread();
}

static void end_long_run(ej_launcher *launcher) {
    variant_launcher *own = (variant_launcher *)launcher;
    while (own->buffer_count) ej_buffer_release(own->buffers[--own->buffer_count]);
    PyEval_RestoreThread(own->released);
}

static PyObject *source_at(const variant_launcher *own, ej_location at) {
    return at.source < own->variant->record.reads.count ? own->results[at.source] : NULL;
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

/* The label at which a kernel with checkpoints yielded, or None: see ej_lower_resumable. */
static PyObject *collect_label(const ej_variant *self, PyObject *const *results,
                               const char *block) {
    int64_t label = *(const int64_t *)(block + self->artifact->results.items[0].offset);
    uint64_t read = *(const uint64_t *)(block + self->artifact->results.items[1].offset);
    if (label == EJ_NO_CHECKPOINT) Py_RETURN_NONE;
    return read && read < self->record.reads.count ? Py_NewRef(results[read])
                                                   : PyLong_FromLongLong(label);
}

/* To sys.stdout, so that notebooks show it and redirection catches it. */
static void write_output(ej_launcher *launcher, ej_span piece, uint32_t site) {
    variant_launcher *own = (variant_launcher *)launcher;
    PyObject *file = PySys_GetObject("stdout");
    if (!file || file == Py_None || PyErr_Occurred()) return;
    PyObject *text = PyUnicode_DecodeUTF8(piece.data, (Py_ssize_t)piece.size, "replace");
    if (text && site != EJ_NO_SITE) {
        ej_location at = own->variant->compiled.site_locations[site];
        PyObject *place = ej_fault_quote(source_at(own, at), at);
        Py_SETREF(text, place ? PyUnicode_FromFormat("%U in\n%U\n", text, place) : NULL);
        Py_XDECREF(place);
    }
    if (text) PyFile_WriteObject(text, file, Py_PRINT_RAW);
    Py_XDECREF(text);
    own->has_raised = PyErr_Occurred();
}

static void warn_of_order(ej_launcher *launcher, uint32_t site) {
    variant_launcher *own = (variant_launcher *)launcher;
    if (PyErr_Occurred()) return;
    ej_location at = own->variant->compiled.site_locations[site];
    PyObject *place = ej_fault_quote(source_at(own, at), at);
    own->has_raised =
        !place ||
        PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                         EJ_ORDER_WARNING
                         ". Put ti.loop_config(serialize=True) before it if "
                         "that is meant, or ti.loop_config(parallelize=n) to let them race:\n%U",
                         place) < 0;
    Py_XDECREF(place);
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

static void find_origins(const variant_launcher *own, ej_array_origin *origins) {
    for (uint32_t i = 0; i < own->variant->record.bindings.count; i++) {
        PyObject *object = own->results[own->variant->record.bindings.items[i].read];
        const ej_device_view *view = ej_as_device_view(object);
        bool is_array = own->variant->artifact->leaves.items[i].is_array;
        origins[i] = ej_origin_of(view, is_array && !view && !ej_as_ndarray(object));
    }
}

/* Gives false with an exception set. One that was raised during the launch stands. */
static inline bool launch(const ej_variant *self, const ej_machine *machine,
                          PyObject *const *results, char *scratch) {
    static const ej_launch_hooks hooks = {begin_long_run, end_long_run, write_output,
                                          warn_of_order};
    variant_launcher own = {{&hooks, scratch, .must_wait = ej_profiler},
                            self,
                            results,
                            (ej_buffer **)(scratch + self->artifact->block_bytes)};
    if (machine->device) {
        ej_array_origin *origins = (ej_array_origin *)(own.buffers + self->record.bindings.count);
        find_origins(&own, origins);
        own.launcher.origins = origins;
    }
    ej_diag diag;
    ej_status status = ej_compiled_launch(&self->compiled, &own.launcher, &diag);
    if (own.has_raised) return false;
    if (status == EJ_OK) return !own.launcher.is_report_due || ej_device_report(machine);
    if (own.launcher.site == EJ_NO_SITE) return ej_raise(&diag);
    ej_fault_raise(&diag, source_at(&own, diag.location));
    return false;
}

static ej_outcome note_overlap(const ej_variant *self, const ej_call *call, const char *block) {
    if (!call->found_sharing) return EJ_OVERLAPS;
    call->found_sharing->size = 0;
    ej_overlap_find_groups(
        self->artifact, block,
        ej_bytes_extend(call->found_sharing, self->artifact->leaves.count * sizeof(uint32_t)));
    return EJ_OVERLAPS;
}

/* PyTorch must learn that a tensor is written. */
static bool tell_owners(const ej_variant *self, PyObject *const *results) {
    static PyObject *note_write;
    for (uint32_t i = 0; i < self->record.bindings.count; i++) {
        const ej_leaf *leaf = &self->artifact->leaves.items[i];
        PyObject *owner = results[ej_record_owner(&self->record, i)];
        if (!leaf->is_written || owner == results[self->record.bindings.items[i].read]) continue;
        if (!note_write && !(note_write = ej_package_object("emberjit._autograd", "note_write")))
            return false;
        if (!ej_succeeded_steal(PyObject_CallFunction(note_write, "Os", owner, leaf->path)))
            return false;
    }
    return true;
}

static inline ej_outcome run(ej_variant *self, ej_call *call, PyObject *const *results,
                             char *scratch) {
    const ej_artifact *artifact = self->artifact;
    const ej_machine *machine = ej_code_machine(self->compiled.code);
    if (machine->device &&
        !((self->sources || keep_sources(self, results)) && ej_device_begin(machine)))
        return EJ_RAN;
    if (self->writes_foreign && !call->is_held && !tell_owners(self, results)) return EJ_RAN;
    if (call->shortcut) {
        ej_outcome outcome = ej_shortcut_fill(call->shortcut, scratch);
        if (outcome != EJ_RAN)
            return outcome == EJ_OVERLAPS ? note_overlap(self, call, scratch) : outcome;
    } else {
        int suits = ej_arguments_bind(&self->record, results, artifact, scratch);
        if (suits <= 0) return suits ? EJ_RAN : EJ_DIFFERS;
        if (!ej_code_suits_overlap(self->compiled.code, scratch))
            return note_overlap(self, call, scratch);
        if (call->is_held) {
            call->result = ej_held_create(self, call, results, scratch);
            return EJ_RAN;
        }
    }

    if (ej_gradients_exist && !self->has_stopped_sampling && ej_thread_is_unobserved())
        ej_samples_take(self, results, scratch);
    double start_s = ej_profiler ? ej_profile_clock_s() : 0;
    if (!launch(self, machine, results, scratch)) return EJ_RAN;
    if (start_s && !ej_profile_note(self, results, start_s)) return EJ_RAN;
    const ej_result *first = artifact->results.items;
    if (!artifact->results.count)
        call->result = Py_NewRef(Py_None);
    else if (call->kernel->traits & EJ_TRAIT_CHECKPOINTS)
        call->result = collect_label(self, results, scratch);
    else
        call->result = collect(call->kernel->result, &first, scratch);
    return EJ_RAN;
}

ej_outcome ej_variant_launch_with(ej_variant *self, ej_call *call, PyObject *const *results) {
    size_t size = self->artifact->block_bytes +
                  self->record.bindings.count * (sizeof(ej_buffer *) + sizeof(ej_array_origin));
    void *heap = reserve_scratch(size), *scratch = heap ?: alloca(size);
    ej_outcome outcome = run(self, call, results, scratch);
    if (heap) free(heap);
    return outcome;
}

ej_outcome ej_variant_launch(ej_variant *self, ej_call *call) {
    size_t size = self->record.reads.count * sizeof(PyObject *);
    void *heap = reserve_scratch(size);
    PyObject **results = (PyObject **)(heap ?: alloca(size));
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
    if (heap) free(heap);
    return outcome;
}
