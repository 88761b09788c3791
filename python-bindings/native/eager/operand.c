#include "python-bindings/native/eager/operand.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/ndarray.h"

/* ---- Arrays ---- */

static PyObject *exchange(PyObject **function, const char *name, PyObject *argument) {
    if (!*function) *function = ej_package_object("emberjit._exchange", name);
    return *function ? PyObject_CallOneArg(*function, argument) : NULL;
}

PyObject *ej_eager_array_to_write(PyObject *out) {
    static PyObject *target;
    return ej_as_ndarray(out) || ej_is_numpy_array(out) ? Py_NewRef(out)
                                                        : exchange(&target, "written", out);
}

PyObject *ej_eager_array_to_read(PyObject *source) {
    static PyObject *view;
    if (ej_is_instance(source, ej_py.Viewable))
        return PyObject_CallMethodNoArgs(source, EJ_NAME(_memory));
    if (ej_is_numpy_array(source))
        return PyObject_HasAttr(source, EJ_NAME(mask))
                   ? PyErr_Format(PyExc_TypeError, "an eager operation would ignore a masked "
                                                   "array's mask; use filled()")
                   : Py_NewRef(source);
    if (PyObject_HasAttr(source, EJ_NAME(__dlpack__)) ||
        PyObject_HasAttr(source, EJ_NAME(__cuda_array_interface__)))
        return exchange(&view, "view", source);
    if (ej_is_numpy_generic(source)) Py_RETURN_NONE;
    if (PyObject_HasAttr(source, EJ_NAME(__array__))) return ej_numpy_from_any(source);
    if (!PyObject_CheckBuffer(source)) Py_RETURN_NONE;
    PyObject *array = PyMemoryView_FromObject(source); /* or NumPy would take bytes as text */
    if (array) Py_SETREF(array, ej_numpy_from_any(array));
    return array;
}

int ej_eager_is_in_graph(PyObject *source) {
    static PyObject *is_in_graph;
    if (ej_is_instance(source, ej_py.Viewable) || ej_is_numpy_array(source) ||
        ej_number_kind(source))
        return 0;
    PyObject *answer = exchange(&is_in_graph, "is_in_graph", source);
    int truth = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return truth;
}

/* ---- Constants ---- */

static bool is_nested(PyObject *object) { return PyList_Check(object) || PyTuple_Check(object); }

static bool refuse_rows(void) {
    PyErr_SetString(PyExc_ValueError, "has rows of different lengths");
    return false;
}

static bool gather(ej_eager_constant *self, PyObject *object, uint32_t axis, bool is_first);

/* A vector, a matrix or any other array in a list counts as the list of its values. */
static bool gather_array(ej_eager_constant *self, PyObject *object, uint32_t axis, bool is_first) {
    PyObject *values = ej_is_instance(object, ej_py.Matrix)
                           ? PyObject_GetAttr(object, EJ_NAME(entries))
                           : ej_numpy_from_any(object);
    if (values) Py_SETREF(values, PyObject_CallMethodNoArgs(values, EJ_NAME(tolist)));
    if (!values) return false;
    bool is_done = is_nested(values) || ej_number_kind(values)
                       ? gather(self, values, axis, is_first)
                       : PyErr_Format(PyExc_TypeError, "needs to hold numbers") != NULL;
    Py_DECREF(values);
    return is_done;
}

/* The first item at each depth sets the shape. */
static bool gather(ej_eager_constant *self, PyObject *object, uint32_t axis, bool is_first) {
    char kind = PyFloat_CheckExact(object) ? 'f' : ej_number_kind(object);
    if (kind) {
        if (self->kind != 'f' && (kind != 'b' || !self->kind)) self->kind = kind;
        return axis == self->ndim ? PyList_Append(self->numbers, object) == 0 : refuse_rows();
    }
    if (!is_nested(object)) return gather_array(self, object, axis, is_first);
    if (axis == EJ_COUNT_OF(self->shape)) return PyErr_Format(PyExc_TypeError, "has too many axes");
    PyObject *items = PySequence_Tuple(object);
    if (!items) return false;
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    if (is_first) self->shape[self->ndim++] = count;
    bool is_done = (axis < self->ndim && self->shape[axis] == count) || refuse_rows();
    for (Py_ssize_t i = 0; is_done && i < count; i++)
        is_done = gather(self, PyTuple_GET_ITEM(items, i), axis + 1, is_first && !i);
    Py_DECREF(items);
    return is_done;
}

bool ej_eager_constant_init(ej_eager_constant *self, PyObject *source) {
    *self = (ej_eager_constant){PyList_New(0)};
    bool is_done = self->numbers && gather(self, source, 0, true);
    if (!self->kind) self->kind = 'f';
    return is_done;
}

PyObject *ej_eager_constant_array(const ej_eager_constant *self, ej_dtype dtype) {
    ej_array layout = ej_array_contiguous(NULL, dtype, self->ndim, self->shape);
    PyObject *array = ej_numpy_reserve(&layout);
    if (array) ej_array_from_numpy(array, &layout);
    for (Py_ssize_t i = 0; array && i < PyList_GET_SIZE(self->numbers); i++)
        if (!ej_store_python((char *)layout.data + i * ej_dtype_bytes(dtype), ej_scalar_type(dtype),
                             PyList_GET_ITEM(self->numbers, i), EJ_EXACT))
            Py_CLEAR(array);
    return array;
}

void ej_eager_constant_fini(ej_eager_constant *self) { Py_XDECREF(self->numbers); }
