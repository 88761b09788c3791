#include "python-bindings/native/lower/repeat.h"

#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/lower/derivative.h"
#include "python-bindings/native/lower/reach.h"
#include "python-bindings/native/record/fingerprint.h"

static Py_ssize_t count_of(const ej_record *record) {
    return record->unvouched ? PyList_GET_SIZE(record->unvouched) : 0;
}

Py_ssize_t ej_unvouched_count(const ej_lowering *lw) { return count_of(lw->record); }

/* Adds an EJ_STEP_CHECK, which is known to hold now. */
static bool add_check(ej_record *record, PyObject *results, PyObject *key) {
    ej_read read = {EJ_STEP_CHECK, EJ_EXPECT_FINGERPRINT};
    if (!key || ej_fingerprint(Py_True, &read.fingerprint) == EJ_FAILED ||
        PyList_Append(results, Py_True) < 0)
        return false;
    read.key = Py_NewRef(key);
    EJ_PUSH(&record->arena, record->reads, read);
    record->check_count++;
    return true;
}

PyObject *ej_call_outside(ej_lowering *lw, PyObject *function, PyObject *const *arguments,
                          size_t count) {
    if (!function) return NULL;
    ej_lowering_set_current(NULL);
    PyObject *result = ej_keep(lw, PyObject_Vectorcall(function, arguments, count, NULL));
    ej_lowering_set_current(lw);
    return result;
}

/* ---- Properties ---- */

bool ej_is_property(PyObject *owner, PyObject *name) {
    PyObject *in_class = _PyType_Lookup(Py_TYPE(owner), name);
    return in_class && PyObject_TypeCheck(in_class, &PyProperty_Type);
}

bool ej_refuse_random_property(ej_lowering *lw, PyObject *owner, PyObject *name) {
    if (lw->static_depth || !ej_is_property(owner, name)) return true;
    PyObject *refuse = ej_keep(lw, ej_package_object("emberjit._repeat", "refuse_random_property"));
    return ej_call_outside(lw, refuse, (PyObject *[]){owner, name}, 2);
}

/* ---- One call ---- */

/* An unrolled loop may make the same call many times. One step serves for all of them. */
static bool add_call(ej_lowering *lw, PyObject *repeat, PyObject *identity) {
    int is_known = PyDict_Contains(lw->taken, identity);
    if (is_known) return is_known > 0;
    PyObject *key =
        ej_call_outside(lw, ej_keep(lw, PyObject_GetAttr(repeat, EJ_NAME(step))), NULL, 0);
    return add_check(lw->record, lw->results, key) &&
           PyDict_SetItem(lw->taken, identity, Py_None) == 0;
}

PyObject *ej_call_and_repeat(ej_lowering *lw, PyObject *callable, ej_arguments arguments,
                             Py_ssize_t unvouched_before) {
    PyObject *repeat = NULL, *unvouched = lw->record->unvouched;
    if (ej_unvouched_count(lw) > unvouched_before) {
        PyObject *class = ej_keep(lw, ej_package_object("emberjit._repeat", "Call")),
                 *values = class ? ej_arguments_tuple(lw, arguments) : NULL;
        if (values)
            repeat = ej_keep(lw, PyObject_CallFunction(
                                     class, "NOOO",
                                     PyList_GetSlice(unvouched, unvouched_before, PY_SSIZE_T_MAX),
                                     callable, values, arguments.keywords ?: Py_None));
        if (!repeat) return NULL;
    }
    uint64_t entries = lw->entries;
    PyObject *result =
        ej_keep(lw, PyObject_Vectorcall(callable, arguments.items, (size_t)arguments.count,
                                        arguments.keywords));
    if (!result || !repeat) return result;
    PyObject *identity =
        ej_keep(lw, PyObject_CallMethod(repeat, "note", "Oi", result, lw->entries != entries));
    if (identity == Py_None) return result;
    return identity && add_call(lw, repeat, identity) &&
                   PyList_SetSlice(unvouched, unvouched_before, PY_SSIZE_T_MAX, NULL) == 0
               ? result
               : NULL;
}

/* ---- The whole lowering ---- */

static bool append_steal(PyObject *list, PyObject *item) {
    bool is_appended = list && item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return is_appended;
}

/* The read that gave a bound array itself, since a view of it is made anew each time. */
static uint32_t array_read(const ej_record *record, const ej_binding *binding) {
    const ej_read *read = &record->reads.items[binding->read];
    return read->step == EJ_STEP_VIEW ? read->parent : binding->read;
}

static PyObject *outcome_of(const ej_record *record, const ej_lowered *lowered) {
    ej_hash hash;
    ej_diag diag;
    if (ej_module_hash_guarded(lowered->module, &hash, &diag) != EJ_OK) return ej_raise(&diag);
    PyObject *code = PyList_New(0), *arrays = PyList_New(0);
    bool is_whole = append_steal(code, PyBytes_FromStringAndSize((char *)&hash, sizeof hash));
    EJ_EACH(binding, record->bindings) {
        PyObject *bound = PyList_GET_ITEM(lowered->results, array_read(record, binding));
        is_whole = is_whole && append_steal(code, PyBytes_FromString(binding->leaf.path)) &&
                   (!binding->leaf.is_array || append_steal(arrays, Py_NewRef(bound)));
    }
    PyObject *outcome =
        is_whole && arrays
            ? Py_BuildValue("(OON)", code, arrays, Py_XNewRef(record->unvouched) ?: PyList_New(0))
            : NULL;
    Py_XDECREF(code);
    Py_XDECREF(arrays);
    return outcome;
}

PyObject *ej_lower_again(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *kernel, *arguments;
    int mode;
    const char *sharing;
    Py_ssize_t sharing_size;
    if (!PyArg_ParseTuple(given, "O!O!(iy#)", &ej_function_class, &kernel, &PyTuple_Type,
                          &arguments, &mode, &sharing, &sharing_size))
        return NULL;
    PyObject *session = Py_XNewRef(ej_session()), *outcome = NULL;
    if (!session) return NULL;
    ej_call call = {(ej_function_object *)kernel, PySequence_Fast_ITEMS(arguments),
                    (ej_ad_mode)mode, .sharing = {sharing, (size_t)sharing_size}};
    ej_record record = {0};
    ej_lowered lowered = {0};
    if (ej_lower_call_of_kernel(&call, ej_context_options(ej_session_context(session)), &record,
                                &lowered)) {
        outcome = outcome_of(&record, &lowered);
        ej_module_destroy(lowered.module);
        Py_DECREF(lowered.results);
    }
    ej_record_fini(&record);
    Py_DECREF(session);
    return outcome;
}

/* Raises, at the use to blame, if the kernel comes out differently each time that it is lowered. */
static bool require_steady(PyObject *lowering, const ej_call *call, const ej_record *record,
                           PyObject *results) {
    PyObject *arguments = PyTuple_New(ej_argument_count(call->kernel, call->mode)), *error;
    for (Py_ssize_t i = 0; arguments && i < PyTuple_GET_SIZE(arguments); i++)
        PyTuple_SET_ITEM(arguments, i, Py_NewRef(call->arguments[i]));
    PyObject *culprit =
        PyObject_CallMethod(lowering, "culprit", "ONO", call->kernel, arguments, record->unvouched);
    ej_location at = {0};
    if (culprit && culprit != Py_None &&
        PyArg_ParseTuple(culprit, "OII", &error, &at.source, &at.line)) {
        ej_exception_restore_steal(Py_NewRef(error));
        ej_explain(PyList_GET_ITEM(results, at.source), at);
    }
    Py_XDECREF(culprit);
    return !PyErr_Occurred();
}

/* The check is given the kernel, its arguments in order, and its arrays. */
static PyObject *key_of(PyObject *lowering, const ej_record *record) {
    PyObject *key = Py_BuildValue("[ONi]", lowering, PyObject_GetAttr(lowering, EJ_NAME(name)), 0);
    for (uint32_t i = 1; key && i < record->reads.count; i++)
        if (record->reads.items[i].step == EJ_STEP_ARGUMENT &&
            !append_steal(key, PyLong_FromLong(i)))
            Py_CLEAR(key);
    EJ_EACH(binding, record->bindings)
        if (key && binding->leaf.is_array &&
            !append_steal(key, PyLong_FromLong(array_read(record, binding))))
            Py_CLEAR(key);
    if (key) Py_SETREF(key, PyList_AsTuple(key));
    return key;
}

bool ej_repeat_lowering(const ej_call *call, ej_record *record, const ej_lowered *lowered) {
    if (!count_of(record)) return true;
    PyObject *lowering = ej_package_object("emberjit._repeat", "Lowering");
    if (lowering)
        Py_SETREF(lowering, PyObject_CallFunction(lowering, "(iy#)nN", call->mode,
                                                  (const char *)call->sharing.data ?: "",
                                                  (Py_ssize_t)call->sharing.size,
                                                  ej_argument_count(call->kernel, call->mode),
                                                  outcome_of(record, lowered)));
    PyObject *key = lowering && require_steady(lowering, call, record, lowered->results)
                        ? key_of(lowering, record)
                        : NULL;
    bool is_added = add_check(record, lowered->results, key);
    Py_XDECREF(key);
    Py_XDECREF(lowering);
    Py_CLEAR(record->unvouched);
    return is_added;
}
