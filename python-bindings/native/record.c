#include "python-bindings/native/record.h"

#include <marshal.h>

#include "python-bindings/native/convert.h"
#include "python-bindings/native/fingerprint.h"

void ej_record_fini(ej_record *record) {
    ej_record old = *record;
    *record = (ej_record){0};
    EJ_EACH(read, old.reads) {
        Py_XDECREF(read->key);
        Py_XDECREF(read->match);
    }
    ej_arena_fini(&old.arena);
}

int ej_record_traverse(const ej_record *record, visitproc visit, void *arg) {
    EJ_EACH(read, record->reads) {
        Py_VISIT(read->key);
        Py_VISIT(read->match);
    }
    return 0;
}

/* ---- Steps ---- */

static PyObject *found(PyObject *borrowed) {
    if (!borrowed && !PyErr_Occurred()) PyErr_SetNone(PyExc_NameError);
    return Py_XNewRef(borrowed);
}

static PyObject *step_in_function(const ej_read *read, PyObject *parent) {
    if (!ej_is_function(parent)) return found(NULL);
    const PyFunctionObject *function = (PyFunctionObject *)((ej_function_object *)parent)->function;
    if (read->step == EJ_STEP_DEFAULT)
        return found(ej_function_default((ej_function_object *)parent, read->index));
    if (read->step == EJ_STEP_CELL) {
        PyObject *cells = function->func_closure;
        return found(cells && read->index < PyTuple_GET_SIZE(cells)
                         ? PyCell_GET(PyTuple_GET_ITEM(cells, read->index))
                         : NULL);
    }
    PyObject *value = PyDict_GetItemWithError(function->func_globals, read->key);
    return found(value || PyErr_Occurred()
                     ? value
                     : PyDict_GetItemWithError(function->func_builtins, read->key));
}

static PyObject *content_of(PyObject *array) {
    ej_bytes bytes = {0};
    int has_content = ej_write_numpy_content(array, &bytes);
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

static PyObject *flag(int truth) { return truth < 0 ? NULL : PyBool_FromLong(truth); }

PyObject *ej_read_take_step(const ej_read *read, PyObject *const *results,
                            PyObject *const *arguments) {
    PyObject *parent = results[read->parent];
    if (!parent) return found(NULL);
    switch (read->step) {
    case EJ_STEP_KERNEL: return Py_NewRef(parent);
    case EJ_STEP_ARGUMENT: return Py_NewRef(arguments[read->index]);
    case EJ_STEP_GLOBAL:
    case EJ_STEP_CELL:
    case EJ_STEP_DEFAULT: return step_in_function(read, parent);
    case EJ_STEP_ATTRIBUTE: return PyObject_GetAttr(parent, read->key);
    case EJ_STEP_ITEM:
    case EJ_STEP_CONTAINS: {
        PyObject *key = read->index ? results[read->index] : read->key;
        if (!key) return found(NULL);
        return read->step == EJ_STEP_ITEM ? PyObject_GetItem(parent, key)
                                          : flag(PySequence_Contains(parent, key));
    }
    case EJ_STEP_LENGTH: {
        Py_ssize_t length = PyObject_Length(parent);
        return length < 0 ? NULL : PyLong_FromSsize_t(length);
    }
    case EJ_STEP_TRUTH: return flag(PyObject_IsTrue(parent));
    case EJ_STEP_KEYS: return PySequence_Tuple(parent);
    case EJ_STEP_VIEW: return ej_view_foreign(parent);
    case EJ_STEP_LIBRARY: {
        const char *module, *name;
        return PyArg_ParseTuple(read->key, "ss", &module, &name) ? ej_package_object(module, name)
                                                                 : NULL;
    }
    case EJ_STEP_CONTENT: return content_of(parent);
    case EJ_STEP_OBJECT: return Py_NewRef(read->key);
    case EJ_STEP_IDENTITY: return is_referent(parent, read->key);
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

Py_ssize_t ej_record_replay(ej_record *record, PyObject *kernel, PyObject *const *arguments,
                            PyObject **results) {
    results[0] = Py_NewRef(kernel);
    for (uint32_t i = 1; i < record->reads.count; i++) {
        ej_read *read = &record->reads.items[i];
        PyObject *result = read->step == EJ_STEP_ARGUMENT
                               ? Py_NewRef(arguments[read->index])
                               : ej_read_take_step(read, results, arguments);
        bool holds = is_expected(read, result, results);
        if (!holds || !result) {
            /* An ordinary failure is a difference like any other: lowering will report it. */
            bool is_interrupted = PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception);
            if (!is_interrupted) PyErr_Clear();
            if (!holds || is_interrupted) {
                Py_XDECREF(result);
                while (is_interrupted && i) Py_XDECREF(results[--i]);
                return is_interrupted ? -1 : (Py_ssize_t)i;
            }
        }
        results[i] = result;
    }
    return record->reads.count;
}

PyObject *ej_record_path(const ej_record *record, uint32_t index) {
    const ej_read *read = &record->reads.items[index];
    bool has_parent = read->step >= EJ_STEP_ATTRIBUTE && read->step != EJ_STEP_OBJECT;
    if (!has_parent) return read->key ? PyObject_Str(read->key) : PyUnicode_FromString("");
    if (Py_EnterRecursiveCall("")) return NULL;
    PyObject *path = ej_record_path(record, read->parent);
    Py_LeaveRecursiveCall();
    if (path && read->step == EJ_STEP_ATTRIBUTE && read->key != EJ_NAME(_storage) &&
        read->key != EJ_NAME(_members))
        Py_SETREF(path, PyUnicode_FromFormat("%U.%U", path, read->key));
    if (path && read->step == EJ_STEP_ITEM)
        Py_SETREF(path,
                  PyUnicode_FromFormat("%U[%R]", path, read->index ? Py_Ellipsis : read->key));
    return path;
}

/* ---- The stored form ----
 *
 * A blob that is the list of keys in `marshal`'s format (None for no key); for each read its step,
 * expectation, parent, index and same as u32 and its fingerprint; the number of bindings; and for
 * each, its read, takes_foreign, is_array, ndim, layout and is_planar as u32, its type and its
 * path. */

enum { MARSHAL_VERSION = 2 }; /* later ones depend on reference counts */

/* `marshal` would also take NumPy's scalars, as bytes. */
static bool is_storable(PyObject *key) {
    if (PyTuple_CheckExact(key)) {
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); i++)
            if (!is_storable(PyTuple_GET_ITEM(key, i))) return false;
        return true;
    }
    return key == Py_None || PyUnicode_CheckExact(key) || PyLong_CheckExact(key) ||
           PyBool_Check(key) || PyFloat_CheckExact(key);
}

int ej_record_write(const ej_record *record, ej_bytes *out) {
    EJ_EACH(read, record->reads)
        if (read->step >= EJ_STEP_OBJECT || (read->key && !is_storable(read->key))) return 0;
    PyObject *keys = PyList_New(record->reads.count);
    for (uint32_t i = 0; keys && i < record->reads.count; i++)
        PyList_SET_ITEM(keys, i, Py_NewRef(record->reads.items[i].key ?: Py_None));
    if (keys) Py_SETREF(keys, PyMarshal_WriteObjectToString(keys, MARSHAL_VERSION));
    if (!keys) return -1;
    ej_write_blob(out, (ej_span){PyBytes_AS_STRING(keys), (size_t)PyBytes_GET_SIZE(keys)});
    Py_DECREF(keys);
    EJ_EACH(read, record->reads) {
        uint32_t fields[] = {read->step, read->expects, read->parent, read->index, read->same};
        ej_bytes_append(out, fields, sizeof fields);
        ej_bytes_append(out, &read->fingerprint, sizeof read->fingerprint);
    }
    ej_write_u32(out, record->bindings.count);
    EJ_EACH(binding, record->bindings) {
        const ej_leaf *leaf = &binding->leaf;
        uint32_t fields[] = {binding->read, binding->takes_foreign, leaf->is_array,
                             leaf->ndim,    leaf->layout,           leaf->is_planar};
        ej_bytes_append(out, fields, sizeof fields);
        ej_write_type(out, leaf->type);
        ej_write_string(out, leaf->path);
    }
    return 1;
}

static ej_read read_one(ej_reader *reader, uint32_t position, Py_ssize_t argument_count,
                        PyObject *key) {
    uint32_t earlier = position ? position - 1 : 0;
    ej_read read = {.key = Py_NewRef(key)};
    if (PyUnicode_CheckExact(key)) PyUnicode_InternInPlace(&read.key);
    read.step = (ej_step_kind)ej_read_at_most(reader, EJ_STEP_CONTENT);
    read.expects = (ej_expectation)ej_read_at_most(reader, EJ_EXPECT_FINGERPRINT);
    read.parent = ej_read_at_most(reader, earlier);
    read.index = ej_read_at_most(reader, read.step >= EJ_STEP_ITEM ? earlier : UINT32_MAX);
    read.same = ej_read_at_most(reader, earlier);
    ej_read_into(reader, &read.fingerprint, sizeof read.fingerprint);
    reader->failed |= read.step == EJ_STEP_ARGUMENT && read.index >= argument_count;
    return read;
}

bool ej_record_read(ej_span stored, Py_ssize_t argument_count, ej_record *record) {
    ej_reader reader = {stored};
    ej_span blob = ej_read_blob(&reader);
    PyObject *keys = PyMarshal_ReadObjectFromString(blob.data, (Py_ssize_t)blob.size);
    PyErr_Clear();
    Py_ssize_t count = keys && PyList_CheckExact(keys) ? PyList_GET_SIZE(keys) : 0;
    for (uint32_t i = 0; i < count; i++)
        EJ_PUSH(&record->arena, record->reads,
                read_one(&reader, i, argument_count, PyList_GET_ITEM(keys, i)));
    Py_XDECREF(keys);
    if (!count) return false;
    for (uint32_t left = ej_read_count(&reader); left; left--) {
        ej_binding binding = {.read = ej_read_at_most(&reader, record->reads.count - 1)};
        binding.takes_foreign = ej_read_u32(&reader);
        binding.leaf.is_array = ej_read_u32(&reader);
        binding.leaf.ndim = ej_read_at_most(&reader, EJ_MAX_AXES);
        binding.leaf.layout = (ej_layout)ej_read_at_most(&reader, EJ_LAYOUT_STRIDED);
        binding.leaf.is_planar = ej_read_u32(&reader);
        binding.leaf.type = ej_read_type(&reader);
        binding.leaf.path = ej_arena_format(&record->arena, "%s", ej_read_string(&reader));
        reader.failed |= record->reads.items[binding.read].expects == EJ_EXPECT_NOTHING;
        EJ_PUSH(&record->arena, record->bindings, binding);
    }
    return !reader.failed;
}
