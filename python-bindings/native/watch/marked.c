/* A marked number acts as a float, and arithmetic on it gives another with the same mark. So a tape
 * knows `2 * u[t]` when it comes back. Printing and comparing it pass nothing on. Any other use,
 * such as `math.sin`, loses the mark, and calls the mark's `escape` method first.
 *
 * It cannot be a subclass of float, since C code reads the value of one without a call. Instead it
 * has a float's layout, and becomes a real float when its tape ends. */
#include "python-bindings/native/watch/marked.h"

#include "python-bindings/native/arrays/convert.h"

typedef struct {
    PyFloatObject number;
    PyObject *mark;
    ej_link link;
} marked;

#define SELF ((marked *)self)

static ej_link *live_numbers;

static PyObject *create(double value, PyObject *mark) {
    PyObject *self = ej_marked_class.tp_alloc(&ej_marked_class, 0);
    if (!self) return NULL;
    SELF->number.ob_fval = value;
    SELF->mark = Py_NewRef(mark);
    ej_link_join(&SELF->link, &live_numbers);
    return self;
}

static PyObject *marked_new(PyTypeObject *Py_UNUSED(class), PyObject *arguments,
                            PyObject *Py_UNUSED(keywords)) {
    double value;
    PyObject *mark = NULL; /* there is none in `type(x)(value)` */
    if (!PyArg_ParseTuple(arguments, "d|O", &value, &mark)) return NULL;
    return mark ? create(value, mark) : PyFloat_FromDouble(value);
}

static void marked_dealloc(PyObject *self) {
    ej_link_leave(&SELF->link);
    Py_DECREF(SELF->mark);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *plain(PyObject *self) {
    return ej_is_marked(self) ? PyFloat_FromDouble(SELF->number.ob_fval) : Py_NewRef(self);
}

static PyObject *leave(PyObject *self, bool is_converted) {
    PyObject *number = plain(self), *mark = Py_NewRef(SELF->mark);
    PyObject *told =
        number ? PyObject_CallMethod(mark, "escape", "O", is_converted ? Py_True : Py_False) : NULL;
    if (!told) Py_CLEAR(number);
    Py_XDECREF(told);
    Py_DECREF(mark);
    return number;
}

static PyObject *escape(PyObject *self) { return leave(self, false); }
static PyObject *marked_float(PyObject *self) { return leave(self, true); }

/* Gives what was computed from it, with its mark if that can hold one. */
static PyObject *pass_on_steal(PyObject *self, PyObject *result) {
    if (!result || !ej_is_marked(self) || PyLong_Check(result)) return result;
    if (PyFloat_Check(result))
        Py_SETREF(result, create(PyFloat_AS_DOUBLE(result), SELF->mark));
    else if (!ej_succeeded_steal(escape(self)))
        Py_CLEAR(result);
    return result;
}

static PyObject *apply(binaryfunc operation, PyObject *a, PyObject *b) {
    PyObject *left = plain(a), *right = plain(b);
    PyObject *result = left && right ? operation(left, right) : NULL;
    Py_XDECREF(left);
    Py_XDECREF(right);
    return pass_on_steal(ej_is_marked(a) ? a : b, result);
}

static PyObject *power_of_two_operands(PyObject *a, PyObject *b) {
    return PyNumber_Power(a, b, Py_None);
}

static PyObject *marked_power(PyObject *a, PyObject *b, PyObject *modulus) {
    return modulus == Py_None ? apply(power_of_two_operands, a, b) : Py_NewRef(Py_NotImplemented);
}

static PyObject *on_plain(unaryfunc operation, PyObject *self) {
    PyObject *result = plain(self);
    if (result) Py_SETREF(result, operation(result));
    return result;
}

/* clang-format off */
#define BINARY_SLOTS(X) \
    X(add, Add) X(subtract, Subtract) X(multiply, Multiply) X(true_divide, TrueDivide) \
    X(floor_divide, FloorDivide) X(remainder, Remainder) X(divmod, Divmod)
#define UNARY_SLOTS(X) X(negative, Negative) X(positive, Positive) X(absolute, Absolute) X(int, Long)
/* clang-format on */

#define DEFINE_BINARY(slot, operation)                         \
    static PyObject *marked_##slot(PyObject *a, PyObject *b) { \
        return apply(PyNumber_##operation, a, b);              \
    }
#define DEFINE_UNARY(slot, operation)                                     \
    static PyObject *marked_##slot(PyObject *self) {                      \
        return pass_on_steal(self, on_plain(PyNumber_##operation, self)); \
    }
#define AS_SLOT(slot, operation) .nb_##slot = marked_##slot,

BINARY_SLOTS(DEFINE_BINARY)
UNARY_SLOTS(DEFINE_UNARY)

static int marked_truth(PyObject *self) { return SELF->number.ob_fval != 0; }
static PyObject *marked_repr(PyObject *self) { return on_plain(PyObject_Repr, self); }

static Py_hash_t marked_hash(PyObject *self) { return _Py_HashDouble(self, SELF->number.ob_fval); }

static PyObject *marked_compare(PyObject *self, PyObject *other, int comparison) {
    PyObject *left = plain(self), *right = plain(other);
    PyObject *result = left && right ? PyObject_RichCompare(left, right, comparison) : NULL;
    Py_XDECREF(left);
    Py_XDECREF(right);
    return result;
}

static PyObject *call_on_plain(PyObject *self, const char *name, PyObject *arguments) {
    PyObject *result = plain(self);
    if (result) Py_SETREF(result, PyObject_GetAttrString(result, name));
    if (result) Py_SETREF(result, PyObject_Call(result, arguments, NULL));
    return result;
}

static PyObject *marked_format(PyObject *self, PyObject *arguments) {
    return call_on_plain(self, "__format__", arguments);
}

static PyObject *marked_round(PyObject *self, PyObject *arguments) {
    return call_on_plain(self, "__round__", arguments); /* whose derivative is 0 */
}

static PyObject *marked_truncate(PyObject *self, PyObject *Py_UNUSED(none)) {
    return marked_int(self);
}

static PyObject *marked_floor(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *result = plain(self);
    if (result) Py_SETREF(result, PyObject_CallMethod(result, "__floor__", NULL));
    return result;
}

static PyObject *marked_ceil(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *result = plain(self);
    if (result) Py_SETREF(result, PyObject_CallMethod(result, "__ceil__", NULL));
    return result;
}

/* NumPy gets a plain float, which takes the type of the arrays that it meets. The arguments are the
 * ufunc, the name of its method, and the operands. */
static PyObject *marked_ufunc(PyObject *Py_UNUSED(self), PyObject *arguments, PyObject *keywords) {
    Py_ssize_t count = PyTuple_GET_SIZE(arguments) - 2;
    PyObject *operands = PyTuple_New(count);
    for (Py_ssize_t i = 0; operands && i < count; i++) {
        PyObject *given = PyTuple_GET_ITEM(arguments, i + 2);
        PyTuple_SET_ITEM(operands, i, ej_is_marked(given) ? escape(given) : Py_NewRef(given));
        if (!PyTuple_GET_ITEM(operands, i)) Py_CLEAR(operands);
    }
    if (!operands) return NULL;
    PyObject *result =
        PyObject_GetAttr(PyTuple_GET_ITEM(arguments, 0), PyTuple_GET_ITEM(arguments, 1));
    if (result) Py_SETREF(result, PyObject_Call(result, operands, keywords));
    Py_DECREF(operands);
    return result;
}

static PyObject *marked_array(PyObject *self, PyObject *Py_UNUSED(arguments),
                              PyObject *Py_UNUSED(keywords)) {
    PyObject *array = escape(self);
    if (array) Py_SETREF(array, ej_numpy_from_any(array));
    return array;
}

static PyObject *marked_reduce(PyObject *self, PyObject *Py_UNUSED(protocol)) {
    return Py_BuildValue("O(N)", &PyFloat_Type, escape(self));
}

/* The rest of a float's attributes, such as `real`. */
static PyObject *marked_attribute(PyObject *self, PyObject *name) {
    if (_PyType_Lookup(&ej_marked_class, name) || !_PyType_Lookup(&PyFloat_Type, name))
        return PyObject_GenericGetAttr(self, name);
    PyObject *found = escape(self);
    if (found) Py_SETREF(found, PyObject_GetAttr(found, name));
    return found;
}

static PyObject *get_class(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure)) {
    return Py_NewRef(&PyFloat_Type); /* so that `isinstance(x, float)` holds */
}

static PyObject *get_mark(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(SELF->mark);
}

static PyObject *get_plain(PyObject *self, void *Py_UNUSED(closure)) { return plain(self); }

PyTypeObject ej_marked_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.MarkedFloat",
    .tp_doc = "MarkedFloat(value, mark): a float that a tape follows through Python.",
    .tp_basicsize = sizeof(marked),
    .tp_new = marked_new,
    .tp_dealloc = marked_dealloc,
    .tp_repr = marked_repr,
    .tp_hash = marked_hash,
    .tp_richcompare = marked_compare,
    .tp_getattro = marked_attribute,
    .tp_as_number =
        &(PyNumberMethods){BINARY_SLOTS(AS_SLOT) UNARY_SLOTS(AS_SLOT).nb_float = marked_float,
                           .nb_power = marked_power, .nb_bool = marked_truth},
    .tp_methods =
        (PyMethodDef[]){
            {"__format__", marked_format, METH_VARARGS, NULL},
            {"__round__", marked_round, METH_VARARGS, NULL},
            {"__floor__", marked_floor, METH_NOARGS, NULL},
            {"__ceil__", marked_ceil, METH_NOARGS, NULL},
            {"__array_ufunc__", EJ_METHOD_OF(marked_ufunc), METH_VARARGS | METH_KEYWORDS, NULL},
            {"__trunc__", marked_truncate, METH_NOARGS, NULL},
            {"__array__", EJ_METHOD_OF(marked_array), METH_VARARGS | METH_KEYWORDS, NULL},
            {"__reduce_ex__", marked_reduce, METH_O, NULL},
            {0}},
    .tp_getset = (PyGetSetDef[]){{"__class__", get_class, NULL, NULL, NULL},
                                 {"_mark", get_mark, NULL, NULL, NULL},
                                 {"_plain", get_plain, NULL, "Its value, with no escape.", NULL},
                                 {0}},
};

static PyObject *unmark(PyObject *Py_UNUSED(module), PyObject *marks) {
    for (ej_link *link = live_numbers, *next; link; link = next) {
        next = link->next;
        marked *number = EJ_OWNER(marked, link, link);
        int is_ended = PySet_Contains(marks, number->mark); /* which also keeps the mark alive */
        if (is_ended < 0) return NULL;
        if (!is_ended) continue;
        ej_link_leave(link);
        Py_DECREF(number->mark);
        Py_SET_TYPE(number, &PyFloat_Type);
    }
    Py_RETURN_NONE;
}

bool ej_marked_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"unmark", unmark, METH_O, "Makes a real float of each number whose mark is in a set."},
        {0}};
    return PyModule_AddType(module, &ej_marked_class) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
