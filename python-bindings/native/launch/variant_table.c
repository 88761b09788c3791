#include "python-bindings/native/launch/variant_table.h"

#include "python-bindings/native/classes.h"
#include "python-bindings/native/launch/argument.h"

/* A value that never stops changing must not fill the memory, nor may objects that come and go. */
enum { MOST_PER_SUBJECT = 32, MOST_PER_KEY = 4096, MOST_SUBJECTS = 4 * MOST_PER_KEY };

void ej_variant_table_clear(ej_variant_table *table) {
    Py_CLEAR(table->last_used);
    Py_CLEAR(table->lists);
}

int ej_variant_table_traverse(const ej_variant_table *table, visitproc visit, void *arg) {
    Py_VISIT(table->lists);
    Py_VISIT(table->last_used);
    return 0;
}

static bool take_source_key(const ej_call *call, PyObject *session, ej_hash *key) {
    ej_bytes bytes = {0};
    ej_bytes_append(&bytes, &call->kernel->fingerprint, sizeof call->kernel->fingerprint);
    ej_write_u32(&bytes, PY_VERSION_HEX >> 16);
    ej_write_blob(&bytes, call->sharing);
    ej_write_u32(&bytes, call->mode);
    bool is_written = true;
    for (Py_ssize_t i = 0; is_written && i < PyTuple_GET_SIZE(call->kernel->parameters); i++)
        is_written =
            ej_argument_write_key(call->arguments[i], PyTuple_GET_ITEM(call->kernel->parameters, i),
                                  ej_context_options(ej_session_context(session)), &bytes);
    *key = ej_hash_consume(&bytes);
    return is_written;
}

/* Numbers and strings are left out: the source key has their values, and each call may bring new
 * objects for them. A tuple counts by its items. */
static void write_address(PyObject *object, ej_bytes *bytes) {
    if (!PyLong_Check(object) && !PyFloat_Check(object) && !PyUnicode_Check(object) &&
        !PyTuple_Check(object))
        ej_write_u64(bytes, (uintptr_t)ej_unwrapped(object));
}

static uint64_t subject_of(const ej_call *call) {
    ej_bytes bytes = {0};
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(call->kernel->parameters); i++) {
        PyObject *parameter = PyTuple_GET_ITEM(call->kernel->parameters, i),
                 *argument = call->arguments[i];
        ej_parameter_kind kind = ej_kind_of(parameter);
        if (kind != EJ_KIND_TEMPLATE && kind != EJ_KIND_STRUCT &&
            !ej_argument_stands_in(ej_unwrapped(argument), parameter))
            continue;
        write_address(argument, &bytes);
        for (Py_ssize_t k = 0; PyTuple_Check(argument) && k < PyTuple_GET_SIZE(argument); k++)
            write_address(PyTuple_GET_ITEM(argument, k), &bytes);
    }
    return ej_hash_consume(&bytes).low;
}

static PyObject *list_under(PyObject *lists, ej_hash key) {
    PyObject *name = PyBytes_FromStringAndSize((const char *)&key, sizeof key),
             *empty = PyList_New(0);
    PyObject *list = name && empty ? Py_XNewRef(PyDict_SetDefault(lists, name, empty)) : NULL;
    Py_XDECREF(name);
    Py_XDECREF(empty);
    return list;
}

/* A new reference to one of the table's dicts, which is made at its first use. */
static PyObject *dict_at(PyObject **place) {
    if (!*place) Py_XSETREF(*place, PyDict_New());
    return Py_XNewRef(*place);
}

bool ej_candidates_find(ej_variant_table *table, const ej_call *call, PyObject *session,
                        ej_candidates *candidates) {
    *candidates = (ej_candidates){.subject = subject_of(call)};
    if (!take_source_key(call, session, &candidates->source_key)) return false;
    PyObject *lists = dict_at(&table->lists);
    candidates->variants = lists ? list_under(lists, candidates->source_key) : NULL;
    Py_XDECREF(lists);
    if (!candidates->variants || !(candidates->last_used = dict_at(&table->last_used)))
        return false;
    uint64_t key[] = {candidates->source_key.low, candidates->source_key.high, candidates->subject};
    candidates->last_used_key = PyBytes_FromStringAndSize((const char *)key, sizeof key);
    return candidates->last_used_key;
}

void ej_candidates_release(ej_candidates *candidates) {
    Py_CLEAR(candidates->variants);
    Py_CLEAR(candidates->last_used);
    Py_CLEAR(candidates->last_used_key);
}

ej_variant *ej_candidates_last_used(const ej_candidates *candidates) {
    return (ej_variant *)PyDict_GetItem(candidates->last_used, candidates->last_used_key);
}

/* The launch may have raised, or may have a result. Neither is lost for want of a mere hint. */
void ej_candidates_note_use(const ej_candidates *candidates, ej_variant *variant) {
    if (PyErr_Occurred()) return;
    if (PyDict_GET_SIZE(candidates->last_used) >= MOST_SUBJECTS)
        PyDict_Clear(candidates->last_used);
    if (PyDict_SetItem(candidates->last_used, candidates->last_used_key, (PyObject *)variant) < 0)
        PyErr_Clear();
}

static bool is_own(const ej_candidates *candidates, Py_ssize_t i) {
    return ((ej_variant *)PyList_GET_ITEM(candidates->variants, i))->subject == candidates->subject;
}

Py_ssize_t ej_candidates_count_own(const ej_candidates *candidates) {
    Py_ssize_t count = 0;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(candidates->variants); i++)
        count += is_own(candidates, i);
    return count;
}

bool ej_candidates_add(const ej_candidates *candidates, ej_variant *variant) {
    variant->subject = candidates->subject;
    if (PyList_Insert(candidates->variants, 0, (PyObject *)variant) < 0) return false;
    Py_ssize_t oldest = PyList_GET_SIZE(candidates->variants) - 1;
    if (ej_candidates_count_own(candidates) > MOST_PER_SUBJECT)
        while (!is_own(candidates, oldest)) oldest--;
    else if (oldest < MOST_PER_KEY)
        return true;
    return PySequence_DelItem(candidates->variants, oldest) == 0;
}
