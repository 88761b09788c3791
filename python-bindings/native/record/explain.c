#include "python-bindings/native/record/explain.h"

#include "python-bindings/native/classes.h"
#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/record/fingerprint.h"
#include "runtime/slot.h"

enum { MOST_SHOWN = 80 }; /* characters of one value */

/* Copies text to the miss's arena, stealing it. An explanation must never fail a call, so what
 * cannot be shown is "?". Only an interrupt stays raised. */
static const char *keep_steal(ej_arena *arena, PyObject *text) {
    if (text) Py_SETREF(text, PyUnicode_AsEncodedString(text, NULL, "backslashreplace"));
    const char *kept = text ? ej_arena_format(arena, "%s", PyBytes_AS_STRING(text)) : "?";
    if (!text && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    Py_XDECREF(text);
    return kept;
}

/* Says no more of an object than its fingerprint does, and never gives an address. */
static PyObject *show(PyObject *object) {
    if (ej_is_function(object))
        return PyUnicode_FromFormat("the func %U",
                                    ej_function_code((ej_function_object *)object)->co_qualname);
    if (PyCode_Check(object)) return Py_NewRef(((PyCodeObject *)object)->co_qualname);
    if (PyFunction_Check(object))
        return PyUnicode_FromFormat("the function %U",
                                    ((PyCodeObject *)PyFunction_GET_CODE(object))->co_qualname);
    ej_coverage coverage = ej_fingerprint(object, &(ej_hash){0});
    if (coverage == EJ_FAILED) return NULL;
    if (coverage == EJ_INSTANCE || PyModule_Check(object) || PyCFunction_Check(object))
        return PyUnicode_FromFormat("a %s", Py_TYPE(object)->tp_name);
    PyObject *text = PyObject_Repr(object);
    if (!text || PyUnicode_GET_LENGTH(text) <= MOST_SHOWN) return text;
    Py_SETREF(text, PyUnicode_Substring(text, 0, MOST_SHOWN));
    if (text) Py_SETREF(text, PyUnicode_FromFormat("%U...", text));
    return text;
}

/* Python code may reach strings that have nothing to do with the kernel, such as passwords in the
 * environment, so those are not written down. */
static const char *shown(ej_arena *arena, const ej_read *read, PyObject *result) {
    bool is_private = read->is_indirect &&
                      (PyUnicode_Check(result) || PyBytes_Check(result) || PyTuple_Check(result));
    return is_private || read->step == EJ_STEP_CONTENT ? "" : keep_steal(arena, show(result));
}

static const char *path_of(ej_arena *arena, const ej_record *record, uint32_t index,
                           PyObject *const *results) {
    return keep_steal(arena, ej_record_full_path(record, index, results));
}

bool ej_explain_record(ej_record *record, PyObject *results) {
    PyObject *const *items = PySequence_Fast_ITEMS(results);
    for (uint32_t i = 1; i < record->reads.count && !PyErr_Occurred(); i++) {
        ej_read *read = &record->reads.items[i];
        if (read->expects == EJ_EXPECT_FINGERPRINT)
            read->shown = shown(&record->arena, read, items[i]);
        if (!record->doubt &&
            (read->step >= EJ_STEP_OBJECT || (read->key && !ej_key_is_storable(read->key))))
            ej_record_doubt(record, "it depends on `%s`, which another process cannot recognise",
                            path_of(&record->arena, record, i, items));
    }
    return !PyErr_Occurred();
}

/* ---- What changed ---- */

static const char *leaf_text(ej_arena *arena, const ej_leaf *leaf) {
    ej_bytes bytes = {0};
    ej_format_leaf(&bytes, leaf);
    if (leaf->layout != EJ_LAYOUT_COMPACT)
        ej_bytes_format(&bytes, " (%s)", ej_layout_name(leaf->layout));
    for (uint32_t place = 0; leaf->order && place < leaf->ndim; place++)
        ej_bytes_format(&bytes, "%s%u%s", place ? ", " : " with layout (",
                        ej_order_axis(leaf->order, place), place + 1 == leaf->ndim ? ")" : "");
    const char *text = ej_arena_format(arena, "%s%s", bytes.data, leaf->is_planar ? " (SOA)" : "");
    ej_bytes_fini(&bytes);
    return text;
}

static const char *array_text(ej_arena *arena, PyObject *array, PyObject *parameter,
                              const ej_options *options) {
    ej_binding binding;
    return ej_argument_describe_array(array, parameter, EJ_NAME(value), options, &binding)
               ? leaf_text(arena, &binding.leaf)
               : keep_steal(arena, NULL);
}

static void blame_value(ej_miss *miss, ej_miss_reason reason, const char *path, const char *before,
                        const char *now) {
    if (*before && *now && strcmp(before, now) != 0)
        ej_miss_blame(miss, reason, "`%s` changed from %s to %s", path, before, now);
    else
        ej_miss_blame(miss, reason, "`%s` %s", path,
                      reason == EJ_MISS_CALLEE ? "was edited" : "changed");
}

static void blame_read(const ej_record *record, uint32_t index, PyObject *const *results,
                       const ej_call *call, ej_miss *miss) {
    const ej_read *read = &record->reads.items[index];
    const char *path = path_of(&miss->arena, record, index, results);
    if (read->step == EJ_STEP_CHECK) {
        ej_miss_blame(miss, EJ_MISS_VALUE, "`%s` gave another result", path);
        return;
    }
    PyObject *now = ej_read_take_step(read, results, call->arguments);
    if (!now && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    if (!now || read->expects == EJ_EXPECT_NOTHING)
        ej_miss_blame(miss, EJ_MISS_VALUE, "`%s` %s", path,
                      now ? "now exists" : "no longer exists");
    else if (read->expects == EJ_EXPECT_SAME)
        ej_miss_blame(miss, EJ_MISS_VALUE, "`%s` is no longer the same object as `%s`", path,
                      path_of(&miss->arena, record, read->same, results));
    else if (read->step == EJ_STEP_IDENTITY)
        ej_miss_blame(miss, EJ_MISS_VALUE, "`%s` is another object", path);
    else
        blame_value(miss, ej_is_function(now) || PyCode_Check(now) ? EJ_MISS_CALLEE : EJ_MISS_VALUE,
                    path, read->shown ?: "", shown(&miss->arena, read, now));
    Py_XDECREF(now);
}

static void blame_array(const ej_record *record, PyObject *const *results,
                        const ej_options *options, ej_miss *miss) {
    EJ_EACH(binding, record->bindings) {
        if (ej_arguments_bind(&(ej_record){.bindings = {binding, 1}}, results, NULL, NULL))
            continue;
        blame_value(miss, EJ_MISS_VALUE, path_of(&miss->arena, record, binding->read, results),
                    leaf_text(&miss->arena, &binding->leaf),
                    array_text(&miss->arena, results[binding->read], NULL, options));
        return;
    }
}

bool ej_explain_change(ej_record *record, const ej_call *call, const ej_options *options,
                       ej_miss *miss) {
    if (!record->reads.count || miss->cause) return true;
    PyObject **results = (PyObject **)ej_heap_alloc(record->reads.count * sizeof *results);
    Py_ssize_t count = ej_record_replay(record, (PyObject *)call->kernel, call->arguments, results);
    if (count == record->reads.count)
        blame_array(record, results, options, miss);
    else if (count > 0)
        blame_read(record, (uint32_t)count, results, call, miss);
    while (count > 0) Py_XDECREF(results[--count]);
    free((void *)results);
    return !PyErr_Occurred();
}

/* ---- The source key ---- */

static bool note_argument(PyObject *argument, PyObject *parameter, const ej_options *options,
                          ej_miss *miss) {
    ej_bytes key = {0};
    bool is_written = ej_argument_write_key(argument, parameter, options, &key);
    ej_hash hash = ej_hash_consume(&key);
    ej_parameter_kind kind = ej_kind_of(parameter);
    if (!is_written || kind == EJ_KIND_VALUE) return is_written;
    const char *text = kind == EJ_KIND_ARRAY
                           ? array_text(&miss->arena, argument, parameter, options)
                       : kind == EJ_KIND_TEMPLATE ? keep_steal(&miss->arena, show(argument))
                                                  : NULL;
    if (PyErr_Occurred()) return false;
    PyObject *subject = PyUnicode_FromFormat("argument `%U`", EJ_FIELD(parameter, NAME));
    ej_miss_note_hash(miss, EJ_MISS_ARGUMENTS, keep_steal(&miss->arena, subject), text, hash);
    return !PyErr_Occurred();
}

bool ej_explain_key(const ej_call *call, const ej_options *options, ej_miss *miss) {
    const ej_function_object *kernel = call->kernel;
    static const char *const suffixes[EJ_AD_MODE_COUNT] = {
        "", ".grad", ".dual", ".cut_grad", ".cut_dual", ".taped", ".taped_grad"};
    ej_miss_name(miss, "%s%s",
                 keep_steal(&miss->arena, PyObject_CallMethod(kernel->definition, "name", NULL)),
                 suffixes[call->mode]);
    ej_miss_note(miss, EJ_MISS_BUILD, "Python",
                 Py_STRINGIFY(PY_MAJOR_VERSION) "." Py_STRINGIFY(PY_MINOR_VERSION));
    ej_miss_note_hash(miss, EJ_MISS_SOURCE, "its source", NULL, kernel->fingerprint);
    for (Py_ssize_t i = 0; !PyErr_Occurred() && i < PyTuple_GET_SIZE(kernel->parameters); i++)
        note_argument(call->arguments[i], PyTuple_GET_ITEM(kernel->parameters, i), options, miss);
    ej_miss_note_overlap(miss, call->sharing);
    return !PyErr_Occurred();
}
