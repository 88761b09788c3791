/* The operators and the reductions of ndarrays. */
#include "python-bindings/native/eager/eager.h"

#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/eager/kernel.h"
#include "python-bindings/native/lower/lower.h"

/* ---- Operators ---- */

static PyObject *operate(ej_op op, PyObject *left, PyObject *right, PyObject *out) {
    return ej_eager_apply(op, (PyObject *[]){left, right}, right ? 2 : 1, &(ej_eager_options){out});
}

/* It never declines: Python would rebind the name, for += to NotImplemented itself. */
static PyObject *update(ej_op op, PyObject *self, PyObject *other) {
    PyObject *result = operate(op, self, other, self);
    if (result != Py_NotImplemented) return result;
    Py_DECREF(result);
    return PyErr_Format(PyExc_TypeError,
                        "`%s=` of an ndarray needs an array or a number, but got %.80R",
                        ej_ops[op].symbol, other);
}

/* clang-format off */
#define BINARY_OPERATORS(X) \
    X(ADD, add) X(SUB, subtract) X(MUL, multiply) X(DIV, true_divide) X(FLOORDIV, floor_divide) \
    X(MOD, remainder) X(AND, and) X(OR, or) X(XOR, xor) X(SHL, lshift) X(SAR, rshift)
#define UNARY_OPERATORS(X) X(NEG, negative) X(CAST, positive) X(ABS, absolute) X(NOT, invert)

#define DEFINE_BINARY(id, slot) \
    static PyObject *nb_##slot(PyObject *a, PyObject *b) { return operate(EJ_OP_##id, a, b, NULL); } \
    static PyObject *nb_inplace_##slot(PyObject *a, PyObject *b) { return update(EJ_OP_##id, a, b); }
#define DEFINE_UNARY(id, slot) \
    static PyObject *nb_##slot(PyObject *a) { return operate(EJ_OP_##id, a, NULL, NULL); }
BINARY_OPERATORS(DEFINE_BINARY)
UNARY_OPERATORS(DEFINE_UNARY)
/* clang-format on */

static PyObject *nb_power(PyObject *a, PyObject *b, PyObject *modulus) {
    return modulus == Py_None ? operate(EJ_OP_POW, a, b, NULL) : Py_NewRef(Py_NotImplemented);
}

static PyObject *nb_inplace_power(PyObject *a, PyObject *b, PyObject *Py_UNUSED(modulus)) {
    return update(EJ_OP_POW, a, b);
}

/* Against numbers it compares elements. Against another array of ours it tells identity, since
 * arrays are members of lists and sets; and so it does against anything while a kernel compiles. */
static PyObject *test_equality(PyObject *self, PyObject *other, int comparison) {
    if (comparison != Py_EQ && comparison != Py_NE) Py_RETURN_NOTIMPLEMENTED;
    bool is_ours = ej_is_instance(other, ej_py.Viewable);
    if (ej_lowering_current() || !(is_ours || ej_eager_is_constant(other)))
        return PyBaseObject_Type.tp_richcompare(self, other, comparison);
    if (!is_ours) return operate(comparison == Py_EQ ? EJ_OP_EQ : EJ_OP_NE, self, other, NULL);
    return Py_NewRef(PyTuple_GET_ITEM(ej_py.identities, (self == other) == (comparison == Py_EQ)));
}

static PyObject *compare(PyObject *self, PyObject *other, int comparison) {
    static const ej_op ops[] = {
        [Py_LT] = EJ_OP_LT, [Py_LE] = EJ_OP_LE, [Py_GT] = EJ_OP_GT, [Py_GE] = EJ_OP_GE};
    return comparison == Py_EQ || comparison == Py_NE ? test_equality(self, other, comparison)
                                                      : operate(ops[comparison], self, other, NULL);
}

void ej_eager_add_equality(PyTypeObject *class) {
    class->tp_richcompare = test_equality;
    class->tp_hash = PyBaseObject_Type.tp_hash;
}

void ej_eager_add_operators(PyTypeObject *class) {
#define AS_BINARY_SLOTS(id, slot) .nb_##slot = nb_##slot, .nb_inplace_##slot = nb_inplace_##slot,
#define AS_UNARY_SLOT(id, slot) .nb_##slot = nb_##slot,
    static PyNumberMethods operators = {BINARY_OPERATORS(AS_BINARY_SLOTS) AS_BINARY_SLOTS(
        POW, power) UNARY_OPERATORS(AS_UNARY_SLOT)};
    class->tp_as_number = &operators;
    class->tp_richcompare = compare;
    class->tp_hash = PyBaseObject_Type.tp_hash;
}

/* ---- Methods ---- */

static PyObject **find_option(ej_op op, PyObject *name, ej_eager_options *options) {
#define IS(text) (PyUnicode_CompareWithASCIIString(name, text) == 0)
    if (IS("out")) return &options->out;
    if (ej_eager_reduces(op) && IS("axis")) return &options->axis;
    if (ej_eager_reduces(op) && IS("keepdims")) return &options->keepdims;
    return ej_eager_takes_dtype(op) && IS("dtype") ? &options->dtype : NULL;
}

bool ej_eager_read_options(ej_op op, PyObject *const *items, Py_ssize_t count, PyObject *keywords,
                           ej_eager_options *options) {
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *name = PyTuple_GET_ITEM(keywords, i), **option = find_option(op, name, options);
        if (!option || *option)
            return PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", ej_ops[op].name,
                                option ? "two values for its" : "an unexpected keyword", name);
        if (items[count + i] != Py_None) *option = items[count + i];
    }
    return true;
}

static PyObject *reduce(ej_op op, PyObject *self, PyObject *const *items, Py_ssize_t count,
                        PyObject *keywords) {
    if (count > 1)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most 1 argument, but got %zd",
                            ej_ops[op].name, count);
    ej_eager_options options = {.axis = count && items[0] != Py_None ? items[0] : NULL};
    return ej_eager_read_options(op, items, count, keywords, &options)
               ? ej_eager_apply(op, &self, 1, &options)
               : NULL;
}

#define DEFINE_REDUCTION(id, name, ...)                                                 \
    PyObject *ej_eager_##name(PyObject *self, PyObject *const *items, Py_ssize_t count, \
                              PyObject *keywords) {                                     \
        return reduce(EJ_OP_##id, self, items, count, keywords);                        \
    }
EJ_EAGER_REDUCTIONS(DEFINE_REDUCTION)

PyObject *ej_eager_cast(PyObject *self, PyObject *dtype) {
    return ej_eager_apply(EJ_OP_CAST, &self, 1, &(ej_eager_options){.dtype = dtype});
}
