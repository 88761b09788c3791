#include "python-bindings/native/record/record.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/record/fingerprint.h"

void ej_record_fini(ej_record *record) {
    ej_record old = *record;
    *record = (ej_record){0};
    EJ_EACH(read, old.reads) {
        Py_XDECREF(read->key);
        Py_XDECREF(read->match);
    }
    Py_XDECREF(old.unvouched);
    ej_arena_fini(&old.arena);
}

int ej_record_traverse(const ej_record *record, visitproc visit, void *arg) {
    EJ_EACH(read, record->reads) {
        Py_VISIT(read->key);
        Py_VISIT(read->match);
    }
    return 0;
}

const char *ej_record_keep_steal(ej_record *record, PyObject *text) {
    if (text) Py_SETREF(text, PyUnicode_AsEncodedString(text, NULL, "backslashreplace"));
    if (!text) return NULL;
    const char *kept = ej_arena_format(&record->arena, "%s", PyBytes_AS_STRING(text));
    Py_DECREF(text);
    return kept;
}

bool ej_record_doubt(ej_record *record, const char *format, ...) {
    if (record->doubt) return true;
    va_list arguments;
    va_start(arguments, format);
    record->doubt = ej_record_keep_steal(record, PyUnicode_FromFormatV(format, arguments));
    va_end(arguments);
    return record->doubt;
}

/* ---- Steps ---- */

static PyObject *found(PyObject *borrowed) {
    if (!borrowed && !PyErr_Occurred()) PyErr_SetNone(PyExc_NameError);
    return Py_XNewRef(borrowed);
}

static PyObject *step_in_signature(const ej_read *read, PyObject *parent) {
    ej_function_object *function = (ej_function_object *)parent;
    if (!ej_is_function(parent) || !function->parameters) return found(NULL);
    if (read->step == EJ_STEP_DEFAULT) return found(ej_function_default(function, read->index));
    return Py_NewRef(read->index < PyTuple_GET_SIZE(function->parameters)
                         ? PyTuple_GET_ITEM(function->parameters, read->index)
                         : function->result);
}

static PyObject *step_in_scope(const ej_read *read, PyObject *parent) {
    if (!PyFunction_Check(parent)) {
        if (!ej_is_function(parent)) return found(NULL);
        parent = ((ej_function_object *)parent)->function;
    }
    const PyFunctionObject *function = (PyFunctionObject *)parent;
    if (read->step == EJ_STEP_CELL) {
        PyObject *cells = function->func_closure;
        return found(cells && read->index < PyTuple_GET_SIZE(cells)
                         ? PyCell_GET(PyTuple_GET_ITEM(cells, read->index))
                         : NULL);
    }
    if (read->key == Py_None) return Py_NewRef(function->func_globals);
    PyObject *value = PyDict_GetItemWithError(function->func_globals, read->key);
    return found(value || PyErr_Occurred()
                     ? value
                     : PyDict_GetItemWithError(function->func_builtins, read->key));
}

static PyObject *content_of(PyObject *object) {
    ej_bytes bytes = {0};
    int has_content = ej_write_content(object, &bytes);
    ej_hash hash = ej_hash_consume(&bytes);
    if (has_content <= 0) return has_content ? NULL : Py_NewRef(Py_None);
    return Py_BuildValue("(KK)", (unsigned long long)hash.low, (unsigned long long)hash.high);
}

static PyObject *is_referent(PyObject *object, PyObject *key) {
    if (object == key || !PyWeakref_CheckRefExact(key)) return PyBool_FromLong(object == key);
    PyObject *referent = PyObject_CallNoArgs(key);
    if (referent) Py_SETREF(referent, PyBool_FromLong(referent == object && referent != Py_None));
    return referent;
}

static PyObject *gradient_of(PyObject *foreign) {
    static PyObject *find;
    if (!find && !(find = ej_package_object("emberjit._autograd", "gradient_of"))) return NULL;
    return PyObject_CallOneArg(find, foreign);
}

static PyObject *check(PyObject *key, PyObject *const *results) {
    PyObject *given = PyTuple_New(PyTuple_GET_SIZE(key) - EJ_CHECK_READS);
    for (Py_ssize_t i = 0; given && i < PyTuple_GET_SIZE(given); i++) {
        PyObject *result = results[PyLong_AsLong(PyTuple_GET_ITEM(key, EJ_CHECK_READS + i))];
        PyTuple_SET_ITEM(given, i, Py_NewRef(result ?: Py_None));
    }
    if (given)
        Py_SETREF(given, PyObject_Call(PyTuple_GET_ITEM(key, EJ_CHECK_CALLABLE), given, NULL));
    return given;
}

static PyObject *flag(int truth) { return truth < 0 ? NULL : PyBool_FromLong(truth); }

PyObject *ej_read_take_step(const ej_read *read, PyObject *const *results,
                            PyObject *const *arguments) {
    PyObject *parent = results[read->parent];
    if (!parent) return found(NULL);
    switch (read->step) {
    case EJ_STEP_KERNEL: return Py_NewRef(parent);
    case EJ_STEP_ARGUMENT: return Py_NewRef(arguments[read->index]);
    case EJ_STEP_GLOBAL:
    case EJ_STEP_CELL: return step_in_scope(read, parent);
    case EJ_STEP_DEFAULT:
    case EJ_STEP_ANNOTATION: return step_in_signature(read, parent);
    case EJ_STEP_ATTRIBUTE: return PyObject_GetAttr(parent, read->key);
    case EJ_STEP_ITEM:
    case EJ_STEP_CONTAINS:
    case EJ_STEP_INSTANCE: {
        PyObject *key = read->index ? results[read->index] : read->key;
        if (!key) return found(NULL);
        if (read->step == EJ_STEP_ITEM) return PyObject_GetItem(parent, key);
        return flag(read->step == EJ_STEP_CONTAINS ? PySequence_Contains(parent, key)
                                                   : PyObject_IsInstance(parent, key));
    }
    case EJ_STEP_LENGTH: {
        Py_ssize_t length = PyObject_Length(parent);
        return length < 0 ? NULL : PyLong_FromSsize_t(length);
    }
    case EJ_STEP_TRUTH: /* a kernel tests that an array is there, and not what it holds */
        return flag(ej_is_instance(parent, ej_py.Viewable) ? 1 : PyObject_IsTrue(parent));
    case EJ_STEP_KEYS: return PySequence_Tuple(parent);
    case EJ_STEP_VIEW: return ej_view_foreign(parent);
    case EJ_STEP_GRADIENT: return gradient_of(parent);
    case EJ_STEP_LIBRARY: {
        const char *module, *name;
        return PyArg_ParseTuple(read->key, "ss", &module, &name) ? ej_package_object(module, name)
                                                                 : NULL;
    }
    case EJ_STEP_CONTENT: return content_of(parent);
    case EJ_STEP_OBJECT: return Py_NewRef(read->key);
    case EJ_STEP_IDENTITY: return is_referent(parent, read->key);
    case EJ_STEP_CHECK: return check(read->key, results);
    }
    return found(NULL);
}

/* ---- Replay ---- */

void ej_read_remember(ej_read *read, PyObject *result, bool is_instance) {
    read->match_serial = ej_is_function(result) ? ((ej_function_object *)result)->serial : 0;
    is_instance |= read->match_serial != 0;
    read->match_is_class = is_instance;
    Py_XSETREF(read->match, Py_NewRef(is_instance ? (PyObject *)Py_TYPE(result) : result));
}

static bool has_fingerprint(ej_read *read, PyObject *result) {
    ej_hash fingerprint;
    ej_coverage coverage = ej_fingerprint(result, &fingerprint);
    if (coverage == EJ_FAILED || !ej_hash_equal(fingerprint, read->fingerprint)) return false;
    ej_read_remember(read, result, coverage == EJ_INSTANCE);
    return true;
}

static inline bool is_expected(ej_read *read, PyObject *result, PyObject *const *results) {
    if (!result) return read->expects == EJ_EXPECT_NOTHING;
    if (read->expects == EJ_EXPECT_FINGERPRINT)
        return (read->match == (read->match_is_class ? (PyObject *)Py_TYPE(result) : result) &&
                (!read->match_serial ||
                 read->match_serial == ((ej_function_object *)result)->serial)) ||
               has_fingerprint(read, result);
    return read->expects == EJ_EXPECT_ANYTHING ||
           (read->expects == EJ_EXPECT_SAME && results[read->same] == result);
}

static inline int replay(ej_read *read, PyObject *const *results, PyObject *const *arguments,
                         PyObject **given) {
    PyObject *result = read->step == EJ_STEP_ARGUMENT ? Py_NewRef(arguments[read->index])
                                                      : ej_read_take_step(read, results, arguments);
    int holds = is_expected(read, result, results);
    if (!holds || !result) {
        /* An ordinary failure is a difference like any other: lowering will report it. */
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
            holds = -1;
        else
            PyErr_Clear();
        Py_CLEAR(result);
    }
    *given = result;
    return holds;
}

int ej_read_replay(ej_read *read, PyObject *const *results, PyObject *const *arguments,
                   PyObject **result) {
    return replay(read, results, arguments, result);
}

Py_ssize_t ej_record_replay(ej_record *record, PyObject *kernel, PyObject *const *arguments,
                            PyObject **results) {
    results[0] = Py_NewRef(kernel);
    for (uint32_t i = 1; i < record->reads.count; i++) {
        int holds = replay(&record->reads.items[i], results, arguments, &results[i]);
        if (holds > 0) continue;
        while (holds < 0 && i) Py_XDECREF(results[--i]);
        return holds < 0 ? -1 : (Py_ssize_t)i;
    }
    return record->reads.count;
}

/* ---- Paths ---- */

static PyObject *global_path(const ej_read *read, PyObject *function) {
    if (read->key == Py_None) return PyUnicode_FromString("globals()");
    if (function && ej_is_function(function)) function = ((ej_function_object *)function)->function;
    PyObject *module = function && PyFunction_Check(function)
                           ? PyDict_GetItem(PyFunction_GET_GLOBALS(function), EJ_NAME(__name__))
                           : NULL;
    bool is_told = module && PyUnicode_Check(module) &&
                   PyUnicode_CompareWithASCIIString(module, "__main__") != 0;
    return is_told ? PyUnicode_FromFormat("%U.%S", module, read->key) : PyObject_Str(read->key);
}

static bool is_hidden(PyObject *name) {
    return name == EJ_NAME(_storage) || name == EJ_NAME(_wrapped) || name == EJ_NAME(_members) ||
           name == EJ_NAME(__func__) || name == EJ_NAME(__code__);
}

static PyObject *extend_path(PyObject *path, const ej_read *read, PyObject *key) {
    switch (read->step) {
    case EJ_STEP_ATTRIBUTE:
        return is_hidden(key) ? Py_NewRef(path) : PyUnicode_FromFormat("%U.%S", path, key);
    case EJ_STEP_ITEM: return PyUnicode_FromFormat("%U[%R]", path, key);
    case EJ_STEP_CONTAINS: return PyUnicode_FromFormat("%R in %U", key, path);
    case EJ_STEP_INSTANCE: return PyUnicode_FromFormat("isinstance(%U, %R)", path, key);
    case EJ_STEP_LENGTH: return PyUnicode_FromFormat("len(%U)", path);
    case EJ_STEP_TRUTH: return PyUnicode_FromFormat("bool(%U)", path);
    case EJ_STEP_KEYS: return PyUnicode_FromFormat("tuple(%U)", path);
    default: return Py_NewRef(path);
    }
}

PyObject *ej_record_full_path(const ej_record *record, uint32_t index, PyObject *const *results) {
    const ej_read *read = &record->reads.items[index];
    PyObject *parent = results ? results[read->parent] : NULL;
    if (read->step == EJ_STEP_GLOBAL) return global_path(read, parent);
    if (read->step == EJ_STEP_CHECK) return Py_NewRef(PyTuple_GET_ITEM(read->key, EJ_CHECK_NAME));
    if (read->step == EJ_STEP_OBJECT)
        return PyUnicode_FromFormat("<%s>", Py_TYPE(read->key)->tp_name);
    if (read->step < EJ_STEP_ATTRIBUTE || !index)
        return read->key ? PyObject_Str(read->key) : PyUnicode_FromString("");
    if (Py_EnterRecursiveCall("")) return NULL;
    PyObject *path = parent && PyModule_Check(parent)
                         ? PyModule_GetNameObject(parent)
                         : ej_record_full_path(record, read->parent, results);
    Py_LeaveRecursiveCall();
    PyObject *key = !read->index ? read->key : results ? results[read->index] : NULL;
    if (path) Py_SETREF(path, extend_path(path, read, key ?: Py_Ellipsis));
    return path;
}

PyObject *ej_record_path(const ej_record *record, uint32_t index) {
    return ej_record_full_path(record, index, NULL);
}
