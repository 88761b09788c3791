#include "python-bindings/native/record/fingerprint.h"

#include <marshal.h>

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/record/function.h"

enum { MOST_DEPTH = 32 }; /* of tuples; deeper ones are followed item by item instead */

/* Callables whose result depends on their arguments alone, and so need not run again. A name stands
 * for itself and for all that it contains. */
static const char *const vouched[] = {"emberjit",
                                      "math",
                                      "cmath",
                                      "itertools",
                                      "_operator",
                                      "_functools.reduce",
                                      "numpy.ufunc",
                                      "numpy.linalg",
                                      "numpy.arange",
                                      "numpy.array",
                                      "numpy.asarray",
                                      "numpy.clip",
                                      "numpy.cross",
                                      "numpy.diag",
                                      "numpy.dot",
                                      "numpy.eye",
                                      "numpy.full",
                                      "numpy.identity",
                                      "numpy.linspace",
                                      "numpy.max",
                                      "numpy.min",
                                      "numpy.ones",
                                      "numpy.outer",
                                      "numpy.prod",
                                      "numpy.sum",
                                      "numpy.zeros",
                                      "numpy.bool",
                                      "numpy.int8",
                                      "numpy.int16",
                                      "numpy.int32",
                                      "numpy.int64",
                                      "numpy.uint8",
                                      "numpy.uint16",
                                      "numpy.uint32",
                                      "numpy.uint64",
                                      "numpy.float16",
                                      "numpy.float32",
                                      "numpy.float64",
                                      "builtins.abs",
                                      "builtins.all",
                                      "builtins.any",
                                      "builtins.bool",
                                      "builtins.chr",
                                      "builtins.dict",
                                      "builtins.divmod",
                                      "builtins.enumerate",
                                      "builtins.filter",
                                      "builtins.float",
                                      "builtins.int",
                                      "builtins.isinstance",
                                      "builtins.len",
                                      "builtins.list",
                                      "builtins.map",
                                      "builtins.max",
                                      "builtins.min",
                                      "builtins.ord",
                                      "builtins.pow",
                                      "builtins.range",
                                      "builtins.reversed",
                                      "builtins.round",
                                      "builtins.slice",
                                      "builtins.sorted",
                                      "builtins.str",
                                      "builtins.sum",
                                      "builtins.tuple",
                                      "builtins.zip"};

static bool is_vouched(const char *name) {
    if (strncmp(name, "emberjit.tools.", strlen("emberjit.tools.")) == 0) return false; /* files */
    for (size_t i = 0; i < EJ_COUNT_OF(vouched); i++) {
        size_t size = strlen(vouched[i]);
        if (strncmp(name, vouched[i], size) == 0 && (!name[size] || name[size] == '.')) return true;
    }
    return false;
}

static bool write_text_steal(PyObject *text, ej_bytes *out) {
    if (!text) return false;
    PyObject *encoded = PyUnicode_AsEncodedString(text, NULL, "surrogatepass");
    if (encoded)
        ej_write_blob(out,
                      (ej_span){PyBytes_AS_STRING(encoded), (size_t)PyBytes_GET_SIZE(encoded)});
    Py_DECREF(text);
    Py_XDECREF(encoded);
    return encoded;
}

/* Where a callable was really defined: its attributes can be copied from another's. */
static PyObject *full_name(PyObject *object) {
    if (PyFunction_Check(object)) {
        PyObject *name = PyUnicode_FromFormat(
            "%S.%U", PyDict_GetItem(PyFunction_GET_GLOBALS(object), EJ_NAME(__name__)) ?: Py_None,
            ((PyCodeObject *)PyFunction_GET_CODE(object))->co_qualname);
        const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
        if (!text || strncmp(text, "numpy.", strlen("numpy.")) != 0) return name;
        Py_DECREF(name); /* NumPy's own go by their public names */
    }
    bool is_ufunc = strcmp(Py_TYPE(object)->tp_name, "numpy.ufunc") == 0;
    PyObject *name = PyObject_GetAttr(object, is_ufunc ? EJ_NAME(__name__) : EJ_NAME(__qualname__));
    if (!name) return NULL;
    if (is_ufunc) { /* those made from Python functions have a space in their name */
        bool is_numpys = PyUnicode_FindChar(name, ' ', 0, PY_SSIZE_T_MAX, 1) == -1 &&
                         !PyObject_HasAttrString(object, "__wrapped__");
        Py_SETREF(name, PyUnicode_FromFormat("%s.%U", is_numpys ? "numpy.ufunc" : "ufunc", name));
        return name;
    }
    PyObject *module = PyObject_GetAttr(object, EJ_NAME(__module__));
    Py_SETREF(name, module ? PyUnicode_FromFormat(
                                 "%S.%S", module == Py_None ? EJ_NAME(__self__) : module, name)
                           : NULL);
    Py_XDECREF(module);
    return name;
}

static bool has_full_name(PyObject *object) {
    const char *class = Py_TYPE(object)->tp_name;
    return PyType_Check(object) || PyFunction_Check(object) || PyCFunction_Check(object) ||
           strcmp(class, "numpy.ufunc") == 0 ||
           strcmp(class, "numpy._ArrayFunctionDispatcher") == 0;
}

bool ej_is_numpy_function(PyObject *object) {
    PyObject *name = has_full_name(object) ? full_name(object) : NULL;
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    bool is_numpys = text && strncmp(text, "numpy.", strlen("numpy.")) == 0;
    Py_XDECREF(name);
    PyErr_Clear();
    return is_numpys;
}

static ej_coverage write_name(PyObject *object, ej_bytes *out) {
    PyObject *name = full_name(object);
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    if (text) ej_write_string(out, text);
    ej_coverage coverage = !text ? EJ_FAILED : is_vouched(text) ? EJ_WHOLE : EJ_NAMED;
    Py_XDECREF(name);
    return coverage;
}

static bool write_number(PyObject *number, char kind, ej_bytes *out) {
    if (kind == 'f') {
        double real = PyFloat_AsDouble(number);
        ej_bytes_append(out, &real, sizeof real);
        return !PyErr_Occurred();
    }
    int overflow = 0;
    ej_write_u64(out, (uint64_t)(kind == 'b' ? PyObject_IsTrue(number)
                                             : PyLong_AsLongLongAndOverflow(number, &overflow)));
    return overflow ? write_text_steal(PyNumber_ToBase(number, 16), out) : !PyErr_Occurred();
}

static bool write_marshalled(PyObject *object, ej_bytes *out) {
    enum { VERSION = 2 }; /* later ones depend on reference counts */
    PyObject *bytes = PyMarshal_WriteObjectToString(object, VERSION);
    if (!bytes) return false;
    ej_write_blob(out, (ej_span){PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes)});
    Py_DECREF(bytes);
    return true;
}

/* From Python 3.14 a constant may be a slice, which that version of marshal's format lacks. */
static bool write_constant(PyObject *constant, ej_bytes *out) {
    if (PyCode_Check(constant)) return ej_write_code((PyCodeObject *)constant, out);
    if (write_marshalled(constant, out)) return true;
    if (!PyErr_ExceptionMatches(PyExc_ValueError)) return false;
    PyErr_Clear();
    return write_text_steal(PyObject_Repr(constant), out);
}

bool ej_write_code(PyCodeObject *code, ej_bytes *out) {
    int counts[] = {code->co_argcount, code->co_posonlyargcount, code->co_kwonlyargcount,
                    code->co_flags & (CO_VARARGS | CO_VARKEYWORDS)};
    ej_bytes_append(out, counts, sizeof counts);
    PyObject *parts = Py_BuildValue("(NOOO)", PyCode_GetCode(code), code->co_names,
                                    code->co_localsplusnames, code->co_exceptiontable);
    bool is_written = parts && write_marshalled(parts, out);
    Py_XDECREF(parts);
    for (Py_ssize_t i = 0; is_written && i < PyTuple_GET_SIZE(code->co_consts); i++)
        is_written = write_constant(PyTuple_GET_ITEM(code->co_consts, i), out);
    return is_written;
}

int ej_write_content(PyObject *object, ej_bytes *out) {
    int is_written = ej_write_numpy_content(object, out);
    if (is_written || write_marshalled(object, out)) return is_written ?: 1;
    if (!PyErr_ExceptionMatches(PyExc_ValueError)) return -1;
    PyErr_Clear();
    return 0;
}

static ej_coverage write_object(PyObject *object, ej_bytes *out, int depth);

static ej_coverage write_enum_member(PyObject *member, ej_bytes *out, int depth) {
    if (!write_text_steal(PyObject_GetAttr(member, EJ_NAME(_name_)), out))
        PyErr_Clear(); /* flags may have none */
    PyObject *value = PyObject_GetAttr(member, EJ_NAME(_value_));
    ej_coverage coverage = value ? write_object(value, out, depth + 1) : EJ_FAILED;
    Py_XDECREF(value);
    return coverage == EJ_FAILED ? coverage : coverage == EJ_PLAIN ? EJ_WHOLE : EJ_NAMED;
}

static ej_coverage write_tuple(PyObject *tuple, ej_bytes *out, int depth) {
    size_t start = out->size;
    ej_write_u64(out, (uint64_t)PyTuple_GET_SIZE(tuple));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++) {
        ej_coverage coverage = depth < MOST_DEPTH
                                   ? write_object(PyTuple_GET_ITEM(tuple, i), out, depth + 1)
                                   : EJ_INSTANCE;
        if (coverage == EJ_PLAIN) continue;
        out->size = start;
        return coverage == EJ_FAILED ? coverage : EJ_INSTANCE;
    }
    return EJ_PLAIN;
}

static ej_coverage write_object(PyObject *object, ej_bytes *out, int depth) {
    PyTypeObject *class = Py_TYPE(object);
    ej_write_string(out, class->tp_name);
    if (object == Py_None || object == Py_Ellipsis) return EJ_PLAIN;
    if (PyTuple_CheckExact(object)) return write_tuple(object, out, depth);
    if (PyCode_Check(object))
        return ej_write_code((PyCodeObject *)object, out) ? EJ_PLAIN : EJ_FAILED;
    if (PyUnicode_CheckExact(object))
        return write_text_steal(Py_NewRef(object), out) ? EJ_PLAIN : EJ_FAILED;
    if (PyRange_Check(object) || PyBytes_CheckExact(object) || PyComplex_CheckExact(object) ||
        ej_is_type(object) || class == &ej_builtin_class || ej_is_numpy_dtype(object))
        return write_text_steal(PyObject_Repr(object), out) ? EJ_PLAIN : EJ_FAILED;
    if (ej_is_function(object)) {
        ej_function_object *function = (ej_function_object *)object;
        if (!ej_function_prepare(function)) return EJ_FAILED;
        ej_bytes_append(out, &function->fingerprint, sizeof function->fingerprint);
        return EJ_WHOLE;
    }
    char kind = ej_number_kind(object);
    if (kind && !write_number(object, kind, out)) return EJ_FAILED;
    if (ej_is_instance(object, ej_py.Enum)) return write_enum_member(object, out, depth);
    if (kind) {
        bool is_exact = kind == 'b' || class == &PyLong_Type || class == &PyFloat_Type ||
                        ej_is_numpy_scalar(object);
        return is_exact ? EJ_PLAIN : EJ_NAMED;
    }
    if (PyObject_TypeCheck(object, &ej_described_class))
        return write_text_steal(PyObject_Repr(object), out) ? EJ_WHOLE : EJ_FAILED;
    if (PyModule_Check(object)) return EJ_NAMED;
    return has_full_name(object) ? write_name(object, out) : EJ_INSTANCE;
}

ej_coverage ej_fingerprint_write(PyObject *object, ej_bytes *out) {
    return write_object(object, out, 0);
}

ej_coverage ej_fingerprint(PyObject *object, ej_hash *hash) {
    ej_bytes bytes = {0};
    ej_coverage coverage = write_object(object, &bytes, 0);
    *hash = ej_hash_consume(&bytes);
    return coverage;
}
