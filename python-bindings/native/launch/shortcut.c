#include "python-bindings/native/launch/shortcut.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/launch/dict_version.h"

enum {
    LEAST_SKIPPED = 6,          /* reads; fewer are as quick to take */
    SHORT_LIFE = 32,            /* launches; a shortcut that fails sooner cost more than it saved */
    MOST_SHORT_LIVES = 2,       /* that one parent may cause, before its steps stay live */
    LAUNCHES_PER_PLAN = 1 << 16 /* after which such parents get another chance */
};

/* ---- Guards ---- */

/* The second needs no guard, since what a tensor wraps never changes. */
typedef enum { OF_NOTHING, OF_TENSOR, OF_INSTANCE, OF_CLASS, OF_DICT, OF_SCOPE } guard_kind;

/* CPython never gives one version to two dicts, or to two classes. */
typedef struct {
    ej_dict_version first, second;
} versions;

typedef struct {
    guard_kind kind;
    uint32_t read;
    versions seen;
} guard;

static inline PyObject *dict_of(PyObject *instance) {
    PyObject **place = _PyObject_GetDictPtr(instance);
    return place ? *place : NULL;
}

static inline PyFunctionObject *scope_of(PyObject *object) {
    if (ej_is_function(object)) object = ((ej_function_object *)object)->function;
    return PyFunction_Check(object) ? (PyFunctionObject *)object : NULL;
}

static ej_dict_version watched_version_of(PyObject *dict) {
    ej_dict_watch(dict);
    return ej_dict_version_of(dict);
}

static inline versions versions_of(guard_kind kind, PyObject *object,
                                   ej_dict_version version_of(PyObject *)) {
    uint64_t class = Py_TYPE(object)->tp_version_tag;
    if (kind == OF_INSTANCE) return (versions){class, version_of(dict_of(object))};
    if (kind == OF_CLASS && PyType_Check(object))
        return (versions){class, ((PyTypeObject *)object)->tp_version_tag};
    if (kind == OF_DICT && PyDict_CheckExact(object)) return (versions){version_of(object)};
    const PyFunctionObject *function = kind == OF_SCOPE ? scope_of(object) : NULL;
    return function
               ? (versions){version_of(function->func_globals), version_of(function->func_builtins)}
               : (versions){0};
}

/* ---- Which steps a guard can stand for ---- */

static bool looks_up_like(PyObject *object, PyTypeObject *model) {
    return _PyType_Lookup(Py_TYPE(object), EJ_NAME(__getattribute__)) ==
           _PyType_Lookup(model, EJ_NAME(__getattribute__));
}

/* An enum's members, and their names and values, come through descriptors that are written in
 * Python, and so are slow, but that only look them up. */
static PyObject *enum_descriptor(PyObject *name) {
    return _PyType_Lookup((PyTypeObject *)ej_py.Enum, name);
}

static bool is_in_class(PyTypeObject *class, PyObject *name, PyObject *result) {
    PyObject *found = _PyType_Lookup(class, name);
    if (!found || Py_TYPE(result)->tp_descr_get) return false;
    return found == result || (Py_IS_TYPE(found, Py_TYPE(enum_descriptor(EJ_NAME(name)))) &&
                               Py_IS_TYPE(result, class));
}

static guard_kind guard_of_attribute(PyObject *parent, PyObject *name, PyObject *result) {
    if (name == EJ_NAME(_wrapped) && ej_is_tensor(parent)) return OF_TENSOR;
    PyObject *in_class = _PyType_Lookup(Py_TYPE(parent), name);
    if (in_class && in_class == enum_descriptor(EJ_NAME(name)))
        return guard_of_attribute(parent, EJ_NAME(_name_), result);
    if (in_class && in_class == enum_descriptor(EJ_NAME(value)))
        return guard_of_attribute(parent, EJ_NAME(_value_), result);
    if (!Py_TYPE(parent)->tp_version_tag || (in_class && Py_TYPE(in_class)->tp_descr_get) ||
        (in_class && Py_TYPE(in_class)->tp_descr_set))
        return OF_NOTHING;
    if (PyType_Check(parent))
        return looks_up_like(parent, &PyType_Type) &&
                       is_in_class((PyTypeObject *)parent, name, result) &&
                       ((PyTypeObject *)parent)->tp_version_tag
                   ? OF_CLASS
                   : OF_NOTHING;
    bool is_generic = Py_TYPE(parent)->tp_getattro == PyObject_GenericGetAttr ||
                      looks_up_like(parent, &PyBaseObject_Type) ||
                      looks_up_like(parent, &PyModule_Type);
    PyObject *dict = is_generic ? dict_of(parent) : NULL;
    return is_generic && ((dict ? PyDict_GetItem(dict, name) : NULL) ?: in_class) == result
               ? OF_INSTANCE
               : OF_NOTHING;
}

/* The guard under which this step keeps giving `result`, which it must give now too. */
static guard_kind guard_of(const ej_read *read, PyObject *parent, PyObject *result) {
    if (!parent || !result || !read->key || !PyUnicode_CheckExact(read->key)) return OF_NOTHING;
    if (read->step == EJ_STEP_ATTRIBUTE) return guard_of_attribute(parent, read->key, result);
    if (read->step == EJ_STEP_ITEM && PyDict_CheckExact(parent))
        return PyDict_GetItem(parent, read->key) == result ? OF_DICT : OF_NOTHING;
    const PyFunctionObject *function = read->step == EJ_STEP_GLOBAL ? scope_of(parent) : NULL;
    return function && (PyDict_GetItem(function->func_globals, read->key)
                            ?: PyDict_GetItem(function->func_builtins, read->key)) == result
               ? OF_SCOPE
               : OF_NOTHING;
}

/* ---- The plan ---- */

typedef EJ_VEC(uint32_t) read_list;

/* Some of a variant's leaves, in the form that ej_arguments_bind takes. */
typedef struct {
    ej_record record;
    ej_artifact artifact;
} leaf_group;

struct ej_shortcut {
    ej_arena arena;
    ej_variant *variant; /* which owns it */
    read_list live;
    read_list held;       /* skipped, but used after Python code may have run: funcs, some arrays */
    read_list twins;      /* skipped, but must be the same as a live one */
    EJ_VEC(guard) guards; /* parents first, since each vouches for the objects of the next */
    EJ_VEC(const ej_ndarray *) fixed_arrays; /* whose slots are in `block` */
    leaf_group values, arrays;               /* that each launch binds */
    PyObject **results; /* borrowed; those of live reads are the running launch's */
    void *block;
    bool overlaps; /* if `arrays` is empty */
    uint64_t launches;
    /* The state of the one launch that can take it at a time. */
    bool is_busy, is_holding;
    const guard *failed;
};

void ej_shortcut_destroy(ej_shortcut *shortcut) {
    if (!shortcut) return;
    ej_arena_fini(&shortcut->arena);
    free(shortcut);
}

/* Gives, for each read, the guard that stands for it; none if it is live. Whatever a live read uses
 * is live too, so that it is held while Python code runs. */
static guard_kind *classify(ej_shortcut *self, PyObject *const *results) {
    const ej_record *record = &self->variant->record;
    guard_kind *kinds = EJ_NEW(&self->arena, guard_kind, record->reads.count);
    for (uint32_t i = 1; i < record->reads.count; i++) {
        const ej_read *read = &record->reads.items[i];
        if (record->reads.items[read->parent].short_lives < MOST_SHORT_LIVES)
            kinds[i] = guard_of(read, results[read->parent], results[i]);
    }
    EJ_EACH(binding, record->bindings) {
        PyObject *bound = results[binding->read];
        if (!binding->leaf.is_array || !(ej_as_ndarray(bound) || ej_is_numpy_array(bound)))
            kinds[binding->read] = OF_NOTHING;
    }
    for (uint32_t i = record->reads.count; i-- > 1;) {
        const ej_read *read = &record->reads.items[i];
        if (kinds[i]) continue;
        kinds[read->parent] = kinds[read->same] = OF_NOTHING;
        if (read->step >= EJ_STEP_ATTRIBUTE) kinds[read->index] = OF_NOTHING;
        if (read->step != EJ_STEP_CHECK) continue;
        for (Py_ssize_t k = EJ_CHECK_READS; k < PyTuple_GET_SIZE(read->key); k++)
            kinds[PyLong_AsLong(PyTuple_GET_ITEM(read->key, k))] = OF_NOTHING;
    }
    return kinds;
}

static void plan_reads(ej_shortcut *self, const guard_kind *kinds, PyObject *const *results) {
    const ej_record *record = &self->variant->record;
    bool is_on_device = ej_code_machine(self->variant->compiled.code)->device;
    uint8_t *guarded = EJ_NEW(&self->arena, uint8_t, record->reads.count); /* a bit for each kind */
    for (uint32_t i = 1; i < record->reads.count; i++) {
        uint32_t parent = record->reads.items[i].parent;
        if (!kinds[i]) {
            EJ_PUSH(&self->arena, self->live, i);
            continue;
        }
        if (ej_is_function(results[i]) || ej_is_numpy_array(results[i]) ||
            (is_on_device && ej_as_ndarray(results[i])))
            EJ_PUSH(&self->arena, self->held, i);
        if (record->reads.items[i].expects == EJ_EXPECT_SAME && !kinds[record->reads.items[i].same])
            EJ_PUSH(&self->arena, self->twins, i);
        if (kinds[i] == OF_TENSOR || guarded[parent] & 1 << kinds[i]) continue;
        guarded[parent] |= (uint8_t)(1 << kinds[i]);
        EJ_PUSH(
            &self->arena, self->guards,
            (guard){kinds[i], parent, versions_of(kinds[i], results[parent], watched_version_of)});
    }
}

static int bind(const leaf_group *group, PyObject *const *results, void *block) {
    return ej_arguments_bind(&group->record, results, &group->artifact, block);
}

static bool plan_leaves(ej_shortcut *self, const guard_kind *kinds, PyObject *const *results) {
    const ej_variant *variant = self->variant;
    leaf_group fixed = {.artifact = *variant->artifact};
    memset(&fixed.artifact.leaves, 0, sizeof fixed.artifact.leaves);
    self->values = self->arrays = fixed;
    for (uint32_t i = 0; i < variant->record.bindings.count; i++) {
        ej_binding binding = variant->record.bindings.items[i];
        bool is_fixed = kinds[binding.read] && ej_as_ndarray(results[binding.read]);
        leaf_group *group = is_fixed                ? &fixed
                            : binding.leaf.is_array ? &self->arrays
                                                    : &self->values;
        if (is_fixed)
            EJ_PUSH(&self->arena, self->fixed_arrays, ej_as_ndarray(results[binding.read]));
        EJ_PUSH(&self->arena, group->record.bindings, binding);
        EJ_PUSH(&self->arena, group->artifact.leaves, variant->artifact->leaves.items[i]);
    }
    self->block = ej_arena_alloc(&self->arena, variant->artifact->block_bytes);
    if (bind(&fixed, results, self->block) <= 0) return false;
    self->overlaps = !self->arrays.record.bindings.count &&
                     !ej_code_suits_overlap(variant->compiled.code, self->block);
    return true;
}

/* From the results of a replay. NULL, with no exception, if a shortcut would not pay. */
static ej_shortcut *plan(ej_variant *variant, PyObject *const *results) {
    uint32_t count = variant->record.reads.count;
    ej_shortcut *self = ej_heap_alloc(sizeof *self);
    self->variant = variant;
    self->results =
        (PyObject **)ej_arena_copy(&self->arena, (const void *)results, count * sizeof *results);
    /* Making an instance's dict could otherwise run finalisers, which could change anything. */
    int was_collecting = PyGC_Disable();
    const guard_kind *kinds = classify(self, results);
    plan_reads(self, kinds, results);
    if (was_collecting) PyGC_Enable();
    if (count - self->live.count > LEAST_SKIPPED && plan_leaves(self, kinds, results)) return self;
    PyErr_Clear(); /* the launch will meet it again */
    ej_shortcut_destroy(self);
    return NULL;
}

static ej_outcome plan_and_launch(ej_variant *variant, ej_call *call) {
    ej_record *record = &variant->record;
    PyObject **results = (PyObject **)ej_heap_alloc(record->reads.count * sizeof *results);
    Py_ssize_t count = ej_record_replay(record, (PyObject *)call->kernel, call->arguments, results);
    ej_outcome outcome = count < 0 ? EJ_RAN : EJ_DIFFERS;
    bool holds = count == record->reads.count;
    call->failed_read = holds ? 0 : (uint32_t)count;
    variant->launches_to_plan = holds ? LAUNCHES_PER_PLAN : EJ_LAUNCHES_BEFORE_SHORTCUT;
    variant->has_planned = holds;
    if (holds) {
        if (!variant->shortcut) variant->shortcut = plan(variant, results);
        outcome = ej_variant_launch_with(variant, call, results);
    }
    while (count > 0) Py_XDECREF(results[--count]);
    free((void *)results);
    return outcome;
}

/* ---- Taking it ---- */

ej_outcome ej_shortcut_fill(ej_shortcut *self, void *block) {
    PyObject *const *results = self->results;
    memcpy(block, self->block, self->variant->artifact->block_bytes);
    /* Converting a value may run Python code, so it comes before the guards. */
    if (bind(&self->values, results, block) <= 0) return EJ_DIFFERS;
    EJ_EACH(next, self->guards) {
        versions now = versions_of(next->kind, results[next->read], ej_dict_version_of);
        if (now.first == next->seen.first && now.second == next->seen.second) continue;
        self->failed = next;
        return EJ_DIFFERS;
    }
    EJ_EACH(read, self->twins)
        if (results[*read] != results[self->variant->record.reads.items[*read].same])
            return EJ_DIFFERS;
    EJ_EACH(array, self->fixed_arrays)
        if (!(*array)->buffer) return EJ_DIFFERS;
    EJ_EACH(read, self->held) Py_INCREF(results[*read]);
    self->is_holding = true;
    if (!self->arrays.record.bindings.count) return self->overlaps ? EJ_OVERLAPS : EJ_RAN;
    if (bind(&self->arrays, results, block) <= 0) return EJ_DIFFERS;
    return ej_code_suits_overlap(self->variant->compiled.code, block) ? EJ_RAN : EJ_OVERLAPS;
}

/* After EJ_DIFFERS, only a `failed_read` is certain. */
static ej_outcome take(ej_shortcut *self, ej_call *call) {
    ej_read *reads = self->variant->record.reads.items;
    PyObject **results = self->results;
    const uint32_t *next = self->live.items, *end = next + self->live.count;
    int holds = 1;
    self->is_busy = true;
    self->launches++;
    while (next != end &&
           (holds = ej_read_replay(&reads[*next], results, call->arguments, &results[*next])) > 0)
        next++;
    ej_outcome outcome = holds < 0 ? EJ_RAN : EJ_DIFFERS;
    call->failed_read = holds ? 0 : *next;
    if (holds > 0) {
        call->shortcut = self;
        outcome = ej_variant_launch_with(self->variant, call, results);
        call->shortcut = NULL;
    }
    if (self->is_holding)
        EJ_EACH(read, self->held) Py_DECREF(results[*read]);
    while (next != self->live.items) Py_XDECREF(results[*--next]);
    self->is_busy = self->is_holding = false;
    return outcome;
}

static void drop(ej_variant *variant) {
    ej_shortcut_destroy(variant->shortcut);
    variant->shortcut = NULL;
}

static ej_outcome launch(ej_variant *variant, ej_call *call) {
    ej_shortcut *self = variant->shortcut;
    if (self ? self->is_busy : !ej_dicts_have_versions()) return ej_variant_launch(variant, call);
    if (!self || !variant->launches_to_plan) {
        if (variant->has_planned)
            EJ_EACH(read, variant->record.reads) read->short_lives = 0;
        drop(variant);
        return plan_and_launch(variant, call);
    }
    ej_outcome outcome = take(self, call);
    if (outcome != EJ_DIFFERS || call->failed_read) return outcome;
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return EJ_RAN;
    PyErr_Clear(); /* if it is an error for this variant, the whole record will raise it again */
    if (self->failed && self->launches < SHORT_LIFE)
        variant->record.reads.items[self->failed->read].short_lives++;
    if (self->failed) {
        drop(variant);
        variant->launches_to_plan = EJ_LAUNCHES_BEFORE_SHORTCUT;
        variant->has_planned = false;
    }
    return ej_variant_launch(variant, call);
}

ej_outcome ej_shortcut_launch(ej_variant *variant, ej_call *call) {
    Py_INCREF(variant); /* a property, or another thread, may drop it from its kernel */
    ej_outcome outcome = launch(variant, call);
    Py_DECREF(variant);
    return outcome;
}
