/* Proxies, and turning Python objects into the builder's values. A proxy's operators call the
 * builder, so plain Python functions can compute with kernel values at compile time. */
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/print.h"
#include "python-bindings/native/lower/reads.h"

ej_proxy *ej_proxy_create(ej_lowering *lw, ej_proxy_role role) {
    ej_proxy *proxy = (ej_proxy *)ej_keep(lw, ej_proxy_class.tp_alloc(&ej_proxy_class, 0));
    if (!proxy) return NULL;
    proxy->serial = lw->serial;
    proxy->role = role;
    return proxy;
}

bool ej_proxy_check(const ej_lowering *lw, PyObject *proxy) {
    if (lw && ej_as_proxy(proxy)->serial == lw->serial) return true;
    return PyErr_Format(ej_py.CompilationError,
                        "a kernel value cannot be used outside the kernel that made it");
}

PyObject *ej_wrap(ej_lowering *lw, ej_value value) {
    ej_proxy *proxy = ej_built(lw) ? ej_proxy_create(lw, EJ_PROXY_VALUE) : NULL;
    if (proxy) proxy->value = value;
    return (PyObject *)proxy;
}

static ej_value checked(ej_lowering *lw, ej_value value) {
    return ej_built(lw) ? value : EJ_NO_VALUE;
}

static ej_value unwrap_number(ej_lowering *lw, PyObject *number, char kind) {
    if (kind == 'b') return checked(lw, ej_build_int(lw->builder, EJ_U1, PyObject_IsTrue(number)));
    if (kind == 'f')
        return checked(lw, ej_build_float(lw->builder, EJ_VOID, PyFloat_AsDouble(number)));
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow) return checked(lw, ej_build_int(lw->builder, EJ_VOID, value));
    PyErr_Format(
        ej_py.KernelTypeError,
        "this integer does not fit %s, the default integer type; give it a type that it fits",
        ej_dtype_name(lw->options->default_ip));
    return EJ_NO_VALUE;
}

/* Scalars make a vector, and vectors the rows of a matrix. */
static ej_value unwrap_sequence(ej_lowering *lw, PyObject *sequence) {
    PyObject *items = ej_read_items(lw, sequence);
    if (!items || !ej_descend(lw)) return EJ_NO_VALUE;
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    ej_value *parts = ej_unwrap_all(lw, PySequence_Fast_ITEMS(items), count);
    ej_ascend(lw);
    if (!parts) return EJ_NO_VALUE;
    ej_type row = ej_value_type(lw->builder, count ? parts[0] : EJ_NO_VALUE);
    for (Py_ssize_t i = 0; i < count; i++)
        if (row.rank == 2 || !ej_type_same_shape(row, ej_value_type(lw->builder, parts[i])))
            ej_build_fail(lw->builder, EJ_ERROR_TYPE,
                          "a vector needs scalars, and a matrix needs rows of one length");
    ej_type type = row.rank ? ej_matrix_type(EJ_VOID, (uint32_t)count, row.rows)
                            : ej_vector_type(EJ_VOID, (uint32_t)count);
    return checked(lw, ej_build_compose(lw->builder, type, parts, (size_t)count));
}

ej_value ej_unwrap(ej_lowering *lw, PyObject *object) {
    if (!object) return EJ_NO_VALUE;
    if (ej_as_proxy(object)) {
        if (!ej_proxy_check(lw, object)) return EJ_NO_VALUE;
        if (ej_has_role(object, EJ_PROXY_VALUE)) return ej_as_proxy(object)->value;
        if (ej_has_role(object, EJ_PROXY_ARRAY)) return ej_read_array(lw, object);
    }
    char kind = ej_number_kind(object);
    if (kind) return unwrap_number(lw, object, kind);
    if (PyList_Check(object) || PyTuple_Check(object)) return unwrap_sequence(lw, object);
    if (ej_is_instance(object, ej_py.Matrix))
        return ej_unwrap(lw, ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, EJ_NAME(entries)));
    if (ej_is_numpy_array(object) && PyObject_Length(object) <= EJ_MAX_COMPONENTS) {
        PyErr_Clear(); /* an array with no axes has no length */
        return ej_read_whole(lw, object, false)
                   ? ej_unwrap(lw, ej_keep(lw, PyObject_CallMethod(object, "tolist", NULL)))
                   : EJ_NO_VALUE;
    }
    PyErr_Format(ej_py.KernelTypeError, "expected a number, vector or matrix, but got %s%s %.80R",
                 ej_as_proxy(object) ? "" : "the ",
                 ej_as_proxy(object) ? "a" : Py_TYPE(object)->tp_name, object);
    return EJ_NO_VALUE;
}

ej_value *ej_unwrap_all(ej_lowering *lw, PyObject *const *objects, Py_ssize_t count) {
    ej_value *values = EJ_NEW(&lw->arena, ej_value, (size_t)count);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!(values[i] = ej_unwrap(lw, objects[i]))) return NULL;
    return values;
}

static PyObject *settle_part(ej_lowering *lw, PyObject *part, Py_ssize_t Py_UNUSED(position),
                             void *Py_UNUSED(user)) {
    return ej_settle(lw, part);
}

PyObject *ej_settle(ej_lowering *lw, PyObject *object) {
    if (object && ej_is_aggregate(object) && ej_holds_values(object))
        return ej_map_parts(lw, object, settle_part, NULL);
    if (!object || !ej_has_role(object, EJ_PROXY_VALUE)) return object;
    ej_value value = ej_unwrap(lw, object);
    if (!value) return NULL;
    return ej_value_kind_of(lw->builder, value) == EJ_VALUE_PLACE
               ? ej_wrap(lw, ej_build_read(lw->builder, value))
               : object;
}

bool ej_is_numeric(PyObject *object) {
    return ej_has_role(object, EJ_PROXY_VALUE) || ej_number_kind(object) ||
           ej_is_instance(object, ej_py.Matrix);
}

/* ---- The class ---- */

/* NULL, with an exception, unless the proxy among `a` and `b` belongs to this thread's lowering. */
static ej_lowering *lowering_of(PyObject *a, PyObject *b) {
    ej_lowering *lw = ej_lowering_current();
    return ej_proxy_check(lw, ej_as_proxy(a) || !b ? a : b) ? lw : NULL;
}

static PyObject *operate(ej_op op, PyObject *a, PyObject *b) {
    if (b && ej_is_struct(b)) Py_RETURN_NOTIMPLEMENTED; /* its class may define the operator */
    ej_lowering *lw = lowering_of(a, b);
    return lw ? EJ_FROM_PYTHON(lw, ej_apply(lw, op, (PyObject *[]){a, b}, b ? 2 : 1)) : NULL;
}

/* clang-format off */
#define BINARY_SLOTS(X) \
    X(nb_add, ADD) X(nb_subtract, SUB) X(nb_multiply, MUL) X(nb_true_divide, DIV) \
    X(nb_floor_divide, FLOORDIV) X(nb_remainder, MOD) X(nb_matrix_multiply, MATMUL) \
    X(nb_lshift, SHL) X(nb_rshift, SAR) X(nb_and, AND) X(nb_or, OR) X(nb_xor, XOR)
#define UNARY_SLOTS(X) X(nb_negative, NEG) X(nb_invert, NOT) X(nb_absolute, ABS)

#define AS_BINARY(slot, op) \
    static PyObject *proxy_##slot(PyObject *a, PyObject *b) { return operate(EJ_OP_##op, a, b); }
#define AS_UNARY(slot, op) \
    static PyObject *proxy_##slot(PyObject *a) { return operate(EJ_OP_##op, a, NULL); }
#define AS_SLOT(slot, op) .slot = proxy_##slot,

BINARY_SLOTS(AS_BINARY)
UNARY_SLOTS(AS_UNARY)
/* clang-format on */

static PyObject *proxy_power(PyObject *a, PyObject *b, PyObject *modulus) {
    return modulus == Py_None ? operate(EJ_OP_POW, a, b) : Py_NewRef(Py_NotImplemented);
}

static PyObject *proxy_compare(PyObject *a, PyObject *b, int comparison) {
    static const ej_op ops[] = {[Py_LT] = EJ_OP_LT, [Py_LE] = EJ_OP_LE, [Py_EQ] = EJ_OP_EQ,
                                [Py_NE] = EJ_OP_NE, [Py_GT] = EJ_OP_GT, [Py_GE] = EJ_OP_GE};
    return ej_is_numeric(b) ? operate(ops[comparison], a, b) : Py_NewRef(Py_NotImplemented);
}

static PyObject *proxy_number(PyObject *Py_UNUSED(self)) {
    return PyErr_Format(ej_py.KernelTypeError,
                        "Python code needs a value known at compile time here, but got one that is "
                        "known only when the kernel runs; use a @ti.func or a ti function");
}

static int proxy_truth(PyObject *self) {
    proxy_number(self);
    return -1;
}

static PyObject *proxy_attribute(PyObject *self, PyObject *name) {
    if (PyUnicode_GET_LENGTH(name) && PyUnicode_READ_CHAR(name, 0) == '_' &&
        !ej_has_role(self, EJ_PROXY_STRUCT))
        return PyObject_GenericGetAttr(self, name);
    ej_lowering *lw = lowering_of(self, NULL);
    return lw ? EJ_FROM_PYTHON(lw, ej_lower_attribute(lw, self, name)) : NULL;
}

static PyObject *proxy_item(PyObject *self, PyObject *key) {
    ej_lowering *lw = lowering_of(self, NULL);
    return lw ? EJ_FROM_PYTHON(lw, ej_lower_subscript(lw, self, key)) : NULL;
}

static PyObject *proxy_iterate(PyObject *self) {
    ej_lowering *lw = lowering_of(self, NULL);
    PyObject *items = lw ? EJ_FROM_PYTHON(lw, ej_read_items(lw, self)) : NULL;
    if (items) Py_SETREF(items, PyObject_GetIter(items));
    return items;
}

static Py_ssize_t proxy_length(PyObject *self) {
    ej_lowering *lw = lowering_of(self, NULL);
    if (!lw) return -1;
    ej_type type = ej_value_type(lw->builder, ej_as_proxy(self)->value);
    if (ej_has_role(self, EJ_PROXY_VALUE) && type.rank) return type.rows;
    PyErr_Format(ej_py.KernelTypeError, "only a vector or matrix has a length, but got %R%s", self,
                 ej_has_role(self, EJ_PROXY_ARRAY) ? "; use its .shape[0]" : "");
    return -1;
}

static PyObject *proxy_repr(PyObject *self) {
    static const char *const roles[] = {"value", "array", "dataclass", "range"};
    const ej_proxy *proxy = ej_as_proxy(self);
    const ej_lowering *lw = ej_lowering_current();
    bool has_type = lw && lw->serial == proxy->serial && proxy->role == EJ_PROXY_VALUE;
    return PyUnicode_FromFormat(
        "<run-time %s>", has_type ? ej_type_name(ej_value_type(lw->builder, proxy->value)).text
                                  : roles[proxy->role]);
}

static PyObject *proxy_format(PyObject *self, PyObject *specification) {
    ej_lowering *lw = lowering_of(self, NULL);
    return lw ? EJ_FROM_PYTHON(lw, ej_format_value(lw, self, specification)) : NULL;
}

static PyObject *proxy_str(PyObject *self) {
    const ej_lowering *lw = ej_lowering_current();
    bool is_live =
        lw && lw->serial == ej_as_proxy(self)->serial && ej_has_role(self, EJ_PROXY_VALUE);
    return is_live ? proxy_format(self, NULL) : proxy_repr(self);
}

/* A set or a dict would look for a value by its identity, and so never find an equal one. */
static Py_hash_t proxy_hash(PyObject *self) {
    return ej_has_role(self, EJ_PROXY_VALUE) ? proxy_truth(self) : PyBaseObject_Type.tp_hash(self);
}

/* Calls a function of emberjit._numpy_calls, stealing the tuple of its arguments. */
static PyObject *for_numpy_steal(const char *name, PyObject *arguments) {
    PyObject *result = arguments ? ej_package_object("emberjit._numpy_calls", name) : NULL;
    if (result) Py_SETREF(result, PyObject_Call(result, arguments, NULL));
    Py_XDECREF(arguments);
    return result;
}

/* NumPy itself converts to the type that it was asked for. */
static PyObject *proxy_array(PyObject *self, PyObject *Py_UNUSED(arguments),
                             PyObject *Py_UNUSED(keywords)) {
    ej_lowering *lw = lowering_of(self, NULL);
    if (!lw) return NULL;
    if (!ej_has_role(self, EJ_PROXY_VALUE)) return proxy_number(self);
    return for_numpy_steal("as_array",
                           Py_BuildValue("(N)", EJ_FROM_PYTHON(lw, ej_settle(lw, self))));
}

static PyObject *proxy_array_function(PyObject *Py_UNUSED(self), PyObject *given) {
    PyObject *function, *classes, *arguments, *keywords;
    return PyArg_ParseTuple(given, "OOOO", &function, &classes, &arguments, &keywords)
               ? for_numpy_steal("apply", PyTuple_Pack(3, function, arguments, keywords))
               : NULL;
}

static PyObject *proxy_is_place(PyObject *self, void *Py_UNUSED(closure)) {
    const ej_lowering *lw = lowering_of(self, NULL);
    if (!lw) return NULL;
    return PyBool_FromLong(ej_has_role(self, EJ_PROXY_VALUE) &&
                           ej_value_kind_of(lw->builder, ej_as_proxy(self)->value) ==
                               EJ_VALUE_PLACE);
}

/* clang-format off */
static PyNumberMethods proxy_arithmetic = {
    BINARY_SLOTS(AS_SLOT) UNARY_SLOTS(AS_SLOT)
    .nb_power = proxy_power, .nb_positive = Py_NewRef, .nb_bool = proxy_truth,
    .nb_int = proxy_number, .nb_float = proxy_number, .nb_index = proxy_number,
};
/* clang-format on */

PyTypeObject ej_proxy_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.KernelValue",
    .tp_doc = "What Python code sees, at compile time, of a value in a kernel.",
    .tp_basicsize = sizeof(ej_proxy),
    .tp_as_number = &proxy_arithmetic,
    .tp_as_mapping = &(PyMappingMethods){proxy_length, proxy_item, NULL},
    .tp_richcompare = proxy_compare,
    .tp_getattro = proxy_attribute,
    .tp_iter = proxy_iterate,
    .tp_repr = proxy_repr,
    .tp_str = proxy_str,
    .tp_hash = proxy_hash,
    .tp_methods = (PyMethodDef[]){{"__format__", proxy_format, METH_O, NULL},
                                  {"__array__", EJ_METHOD_OF(proxy_array),
                                   METH_VARARGS | METH_KEYWORDS, NULL},
                                  {"__array_function__", proxy_array_function, METH_VARARGS, NULL},
                                  {0}},
    .tp_getset =
        (PyGetSetDef[]){{"_is_place", proxy_is_place, NULL,
                         "Whether it is a variable or an element, and so can be assigned."},
                        {0}},
};
