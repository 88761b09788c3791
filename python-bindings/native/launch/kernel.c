/* A call tries the few variants that ran last, which costs a replay of their records and nothing
 * else. Failing that, it works out the source key, tries the variants under it, and makes one. */
#include "python-bindings/native/launch/kernel.h"

#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/launch/bound_kernel.h"
#include "python-bindings/native/launch/observer.h"
#include "python-bindings/native/launch/shortcut.h"
#include "python-bindings/native/launch/variant_table.h"
#include "python-bindings/native/lower/derivative.h"

enum { RECENT_VARIANTS = 4, CHANGES_BEFORE_WARNING = 16 };

typedef struct {
    ej_function_object base;
    ej_variant *recent[2][RECENT_VARIANTS]; /* for disjoint and overlapping arrays; newest first */
    ej_variant_table variants;
    bool is_direct; /* it has been prepared, and has no checkpoints */
    ej_ad_mode mode;
    PyObject *derived[EJ_AD_MODE_COUNT]; /* the kernel in each other mode, once asked for */
    PyObject *auditor; /* runs the launches that no observer sees: see emberjit.ad._bare; or NULL */
    bool has_warned;
    ej_link link;
} kernel_object;

#define SELF ((kernel_object *)self)

static ej_link *kernels_with_variants;

static int kernel_clear(PyObject *self) {
    ej_link_leave(&SELF->link);
    for (size_t overlaps = 0; overlaps < 2; overlaps++)
        for (size_t i = 0; i < RECENT_VARIANTS; i++) Py_CLEAR(SELF->recent[overlaps][i]);
    ej_variant_table_clear(&SELF->variants);
    return 0;
}

void ej_kernels_release(void) {
    while (kernels_with_variants) {
        /* A variant may hold the last reference to its kernel. */
        PyObject *kernel = Py_NewRef(EJ_OWNER(kernel_object, link, kernels_with_variants));
        kernel_clear(kernel);
        Py_DECREF(kernel);
    }
}

static void make_recent(kernel_object *self, ej_variant *variant, bool overlaps) {
    if (variant->session != ej_py.session) return; /* there has been a reset */
    ej_variant **recent = self->recent[overlaps];
    size_t i = 0;
    while (i < RECENT_VARIANTS - 1 && recent[i] != variant) i++;
    ej_variant *dropped = recent[i];
    for (; i; i--) recent[i] = recent[i - 1];
    recent[0] = (ej_variant *)Py_NewRef(variant);
    ej_link_join(&self->link, &kernels_with_variants);
    Py_XDECREF(dropped);
}

static ej_outcome try_variant(ej_variant *variant, ej_call *call) {
    Py_INCREF(variant);
    ej_outcome outcome = ej_variant_launch_quickly(variant, call);
    if (outcome == EJ_RAN || (outcome == EJ_OVERLAPS && !call->overlaps))
        make_recent((kernel_object *)call->kernel, variant, call->overlaps);
    Py_DECREF(variant);
    return outcome;
}

static bool warn_of_changes(kernel_object *self, const ej_variant *variant, uint32_t read) {
    self->has_warned = true;
    PyObject *path = ej_record_path(&variant->record, read);
    int status = !path ? -1
                       : PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                                          "kernel %U is compiled again each time `%U` changes; "
                                          "pass it as an argument instead",
                                          ej_function_code(&self->base)->co_name, path);
    Py_XDECREF(path);
    return status == 0;
}

/* Begins with `last`, which may be NULL. `changed` is given the read in which that differs, or 0.
 */
static ej_outcome try_known(const ej_candidates *candidates, ej_call *call, ej_variant *last,
                            uint32_t *changed) {
    ej_outcome outcome = last ? try_variant(last, call) : EJ_DIFFERS;
    *changed = last ? call->failed_read : 0;
    PyObject *variants = candidates->variants;
    for (Py_ssize_t i = 0; outcome == EJ_DIFFERS && i < PyList_GET_SIZE(variants); i++) {
        ej_variant *variant = (ej_variant *)Py_NewRef(PyList_GET_ITEM(variants, i));
        if (variant != last) outcome = try_variant(variant, call);
        if (outcome != EJ_DIFFERS) ej_candidates_note_use(candidates, variant);
        Py_DECREF(variant);
    }
    return outcome;
}

/* `last` explains the miss, or else the newest variant does. */
static ej_outcome try_new(kernel_object *self, const ej_candidates *candidates, ej_call *call,
                          PyObject *session, ej_variant *last) {
    PyObject *results, *earlier = (PyObject *)last;
    if (!earlier && PyList_GET_SIZE(candidates->variants))
        earlier = PyList_GET_ITEM(candidates->variants, 0);
    Py_XINCREF(earlier);
    ej_variant *variant =
        ej_variant_create(call, session, candidates->source_key, (ej_variant *)earlier, &results);
    Py_XDECREF(earlier);
    if (!variant) return EJ_RAN;
    ej_outcome outcome = EJ_RAN;
    if (ej_candidates_add(candidates, variant)) {
        ej_candidates_note_use(candidates, variant);
        make_recent(self, variant, call->overlaps);
        outcome = ej_variant_launch_with(variant, call, PySequence_Fast_ITEMS(results));
    }
    if (outcome == EJ_DIFFERS)
        PyErr_SetString(PyExc_RuntimeError,
                        "an array was freed or changed while its kernel was being compiled");
    Py_DECREF(results);
    Py_DECREF(variant);
    return outcome;
}

static ej_outcome try_candidates(kernel_object *self, const ej_candidates *candidates,
                                 ej_call *call, PyObject *session) {
    ej_variant *last = (ej_variant *)Py_XNewRef(ej_candidates_last_used(candidates));
    uint32_t changed;
    ej_outcome outcome = try_known(candidates, call, last, &changed);
    if (outcome == EJ_DIFFERS && changed && !self->has_warned &&
        ej_candidates_count_own(candidates) >= CHANGES_BEFORE_WARNING &&
        !warn_of_changes(self, last, changed))
        outcome = EJ_RAN;
    if (outcome == EJ_DIFFERS) outcome = try_new(self, candidates, call, session, last);
    Py_XDECREF(last);
    return outcome;
}

/* Among variants for overlapping arrays, one for another overlap is merely not the one. */
static inline ej_outcome try_recent(kernel_object *self, ej_call *call) {
    for (size_t i = 0; i < RECENT_VARIANTS && self->recent[call->overlaps][i]; i++) {
        ej_variant *variant = self->recent[call->overlaps][i];
        ej_outcome outcome =
            i ? try_variant(variant, call) : ej_variant_launch_quickly(variant, call);
        if (outcome == EJ_RAN || (outcome == EJ_OVERLAPS && !call->overlaps)) return outcome;
    }
    return EJ_DIFFERS;
}

static ej_outcome look_up(kernel_object *self, ej_call *call) {
    PyObject *session = Py_XNewRef(ej_session());
    if (!session) return EJ_RAN;
    ej_candidates candidates;
    bool is_found = ej_candidates_find(&self->variants, call, session, &candidates);
    ej_link_join(&self->link, &kernels_with_variants);
    ej_outcome outcome = is_found ? try_candidates(self, &candidates, call, session) : EJ_RAN;
    ej_candidates_release(&candidates);
    Py_DECREF(session);
    return outcome;
}

static inline ej_outcome dispatch(kernel_object *self, ej_call *call) {
    ej_outcome outcome = try_recent(self, call);
    return outcome == EJ_DIFFERS ? look_up(self, call) : outcome;
}

/* The key of a variant has how its arrays overlap. To find that out takes memory and a filled
 * block, so it is done only if no recent variant suits, by trying the usual one again. */
static void dispatch_overlapping(kernel_object *self, ej_call *call) {
    enum { MOST_OVERLAP_TRIES = 8 }; /* it takes two if the next variant has other leaves */
    call->overlaps = true;
    if (try_recent(self, call) == EJ_RAN) return;
    ej_bytes sharing = {0}, found = {0};
    call->found_sharing = &found;
    call->overlaps = false;
    ej_outcome outcome = dispatch(self, call);
    call->overlaps = true;
    for (int i = 0; outcome == EJ_OVERLAPS && i < MOST_OVERLAP_TRIES; i++) {
        sharing.size = 0;
        ej_bytes_append(&sharing, found.data, found.size);
        call->sharing = ej_bytes_span(&sharing);
        outcome = look_up(self, call);
    }
    if (outcome == EJ_OVERLAPS)
        PyErr_SetString(PyExc_RuntimeError,
                        "an array was changed while its kernel was being launched");
    call->sharing = (ej_span){0};
    call->found_sharing = NULL;
    ej_bytes_fini(&sharing);
    ej_bytes_fini(&found);
}

static PyObject *resolve(kernel_object *self, PyObject *const *arguments, bool is_held,
                         bool is_captured) {
    ej_call call = {&self->base, arguments, self->mode, .is_held = is_held,
                    .is_captured = is_captured};
    if (dispatch(self, &call) == EJ_OVERLAPS) dispatch_overlapping(self, &call);
    return call.result;
}

static PyObject *launch(kernel_object *self, PyObject *const *arguments) {
    PyObject *observer = self->auditor && ej_thread_is_unobserved() ? self->auditor : ej_observer();
    if (observer && (!self->mode || observer == self->auditor || ej_is_recording()))
        return ej_observer_launch(observer, (PyObject *)self, arguments,
                                  PyTuple_GET_SIZE(self->base.parameters));
    return resolve(self, arguments, false, false);
}

/* A function of the package, as a method of the kernel. */
static PyObject *python_method(PyObject *self, const char *module, const char *name) {
    PyObject *function = ej_package_object(module, name);
    if (function) Py_SETREF(function, PyMethod_New(function, self));
    return function;
}

/* Hands a call to the module's `launch`, which comes back through kernel_launch. */
static PyObject *call_through(const char *module, PyObject *self, PyObject *const *arguments,
                              Py_ssize_t count, PyObject *keywords) {
    PyObject *method = python_method(self, module, "launch");
    if (method) Py_SETREF(method, PyObject_Vectorcall(method, arguments, (size_t)count, keywords));
    return method;
}

static bool names_stream(const ej_function_object *function, PyObject *keywords) {
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++)
        if (PyUnicode_Compare(PyTuple_GET_ITEM(keywords, i), EJ_NAME(qd_stream)) == 0)
            return ej_parameter_position(function->parameters, EJ_NAME(qd_stream)) < 0;
    return false;
}

__attribute__((always_inline)) static inline PyObject *
bind_and_launch(PyObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    ej_function_object *function = &SELF->base;
    PyObject *few[32];
    size_t wanted = (size_t)PyTuple_GET_SIZE(function->parameters);
    PyObject **bound =
        wanted <= EJ_COUNT_OF(few) ? few : (PyObject **)ej_heap_alloc(wanted * sizeof *bound);
    bool is_bound = ej_function_bind(function, arguments, count, keywords, bound, ej_py.CallError);
    for (size_t i = 0; is_bound && i < wanted; i++)
        if (!bound[i])
            is_bound =
                PyErr_Format(ej_py.ArgumentError, "a kernel's parameters cannot have defaults");
    PyObject *result = is_bound ? launch(SELF, bound) : NULL;
    if (bound != few) free((void *)bound);
    /* A stream is looked for only now, so that no other call pays for the search. */
    if (is_bound || !names_stream(function, keywords)) return result;
    PyErr_Clear();
    return call_through("emberjit._streams", self, arguments, count, keywords);
}

static PyObject *kernel_launch(PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                               PyObject *keywords) {
    return ej_function_prepare(&SELF->base) ? bind_and_launch(self, arguments, count, keywords)
                                            : NULL;
}

static PyObject *kernel_call(PyObject *self, PyObject *const *arguments, size_t flagged_count,
                             PyObject *keywords) {
    ej_function_object *function = &SELF->base;
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    if (ej_lowering_current())
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "a kernel cannot call the kernel %U; make that a @ti.func",
                            ej_function_code(function)->co_name);
    if (ej_py.deferred && !ej_run_deferred()) return NULL;
    if (!SELF->is_direct) {
        if (!ej_function_prepare(function)) return NULL;
        if (function->traits & EJ_TRAIT_CHECKPOINTS)
            return call_through("emberjit._graph", self, arguments, count, keywords);
        SELF->is_direct = true;
    }
    if (!keywords && count == PyTuple_GET_SIZE(function->parameters))
        return launch(SELF, arguments);
    return bind_and_launch(self, arguments, count, keywords);
}

static PyObject *get_resume(PyObject *self, void *Py_UNUSED(closure)) {
    return python_method(self, "emberjit._graph", "resume");
}

static PyObject *get_is_derivative(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(SELF->mode != EJ_AD_NONE);
}

static PyObject *kernel_new(PyTypeObject *class, PyObject *arguments,
                            PyObject *Py_UNUSED(keywords)) {
    return ej_function_new(class, arguments, kernel_call);
}

static int kernel_traverse(PyObject *self, visitproc visit, void *arg) {
    for (size_t overlaps = 0; overlaps < 2; overlaps++)
        for (size_t i = 0; i < RECENT_VARIANTS; i++) Py_VISIT(SELF->recent[overlaps][i]);
    Py_VISIT(SELF->auditor);
    for (size_t mode = 0; mode < EJ_AD_MODE_COUNT; mode++) Py_VISIT(SELF->derived[mode]);
    return ej_variant_table_traverse(&SELF->variants, visit, arg)
               ?: ej_function_class.tp_traverse(self, visit, arg);
}

static void kernel_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    kernel_clear(self);
    Py_XDECREF(SELF->auditor);
    for (size_t mode = 0; mode < EJ_AD_MODE_COUNT; mode++) Py_XDECREF(SELF->derived[mode]);
    ej_function_class.tp_dealloc(self);
}

static PyObject *get_counters(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *names = PySet_New(NULL), *variants;
    for (Py_ssize_t at = 0;
         names && SELF->variants.lists && PyDict_Next(SELF->variants.lists, &at, NULL, &variants);)
        for (Py_ssize_t i = 0; names && i < PyList_GET_SIZE(variants); i++) {
            const ej_variant *variant = (ej_variant *)PyList_GET_ITEM(variants, i);
            PyObject *name = PyUnicode_FromString(variant->compiled.counter);
            if (!name || PySet_Add(names, name) < 0) Py_CLEAR(names);
            Py_XDECREF(name);
        }
    return names;
}

/* ---- Derivatives ---- */

static PyObject *refuse_call(PyObject *self, PyObject *const *Py_UNUSED(arguments),
                             size_t Py_UNUSED(count), PyObject *Py_UNUSED(keywords)) {
    return PyErr_Format(PyExc_TypeError, "only a tape can run this form of %R", self);
}

/* Borrowed. */
static kernel_object *in_mode(PyObject *self, long mode) {
    if (mode < 0 || mode >= EJ_AD_MODE_COUNT || SELF->mode)
        return (kernel_object *)PyErr_Format(PyExc_AttributeError,
                                             "a gradient cannot be differentiated again");
    if (!mode) return SELF;
    if (SELF->derived[mode]) return (kernel_object *)SELF->derived[mode];
    PyObject *parts = PyTuple_Pack(2, SELF->base.function, SELF->base.definition);
    PyObject *made =
        parts ? ej_function_new(&ej_kernel_class, parts,
                                ej_ad_is_checked((ej_ad_mode)mode) ? refuse_call : kernel_call)
              : NULL;
    Py_XDECREF(parts);
    if (!made) return NULL;
    ((kernel_object *)made)->mode = (ej_ad_mode)mode;
    Py_XSETREF(SELF->derived[mode], made);
    return (kernel_object *)made;
}

static PyObject *get_gradient(PyObject *self, void *Py_UNUSED(closure)) {
    kernel_object *gradient = in_mode(self, EJ_AD_REVERSE);
    if (!gradient || gradient->auditor) return Py_XNewRef(gradient);
    PyObject *auditor = ej_package_object("emberjit.ad._bare", "Auditor");
    if (auditor) Py_SETREF(auditor, PyObject_CallOneArg(auditor, self));
    Py_XSETREF(gradient->auditor, auditor);
    return auditor ? Py_NewRef(gradient) : NULL;
}

static PyObject *kernel_audit(PyObject *self, PyObject *auditor) {
    Py_XSETREF(SELF->auditor, auditor == Py_None ? NULL : Py_NewRef(auditor));
    return PyBool_FromLong(SELF->variants.lists != NULL);
}

static PyObject *kernel_hold(PyObject *self, PyObject *given) {
    long mode;
    PyObject *arguments;
    int is_captured = false;
    if (!PyArg_ParseTuple(given, "lO!|p", &mode, &PyTuple_Type, &arguments, &is_captured))
        return NULL;
    kernel_object *kernel = mode ? in_mode(self, mode) : SELF;
    if (!kernel || !ej_function_prepare(&kernel->base)) return NULL;
    if (PyTuple_GET_SIZE(arguments) != ej_argument_count(&kernel->base, kernel->mode))
        return PyErr_Format(ej_py.CallError, "%R was given the wrong number of arguments", self);
    return resolve(kernel, PySequence_Fast_ITEMS(arguments), true, is_captured);
}

PyTypeObject ej_kernel_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Kernel",
    .tp_doc = "A kernel: call it from Python to run it.",
    .tp_base = &ej_function_class,
    .tp_basicsize = sizeof(kernel_object),
    .tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_descr_get = ej_kernel_bind,
    .tp_methods =
        (PyMethodDef[]){{"_hold", kernel_hold, METH_VARARGS,
                         "A launch in some mode, for a tuple of arguments, to run later."},
                        {"_launch", EJ_METHOD_OF(kernel_launch), METH_FASTCALL | METH_KEYWORDS,
                         "Launches it, with an argument for each parameter, hidden ones included."},
                        {"_audit", kernel_audit, METH_O,
                         "Sets its auditor, or None. Gives whether it has ever been launched."},
                        {0}},
    .tp_new = kernel_new,
    .tp_getset = (PyGetSetDef[]){{"grad", get_gradient, NULL, NULL, NULL},
                                 {"resume", get_resume, NULL, NULL, NULL},
                                 {"_is_derivative", get_is_derivative, NULL, NULL, NULL},
                                 {"_counters", get_counters, NULL,
                                  "Which of the cache's counters its variants have raised.", NULL},
                                 {0}},
    .tp_traverse = kernel_traverse,
    .tp_clear = kernel_clear,
    .tp_dealloc = kernel_dealloc,
};
