/* Reading and writing one element of an ndarray from Python. */
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/launch/observer.h"

#define SELF ((ej_ndarray *)self)

static char *element_at(const ej_ndarray *self, PyObject *key) {
    int64_t indices[EJ_MAX_AXES];
    Py_ssize_t count = ej_read_integers(key, indices);
    if (count < 0 && PyErr_ExceptionMatches(PyExc_TypeError))
        PyErr_Format(PyExc_TypeError,
                     "an index needs integers, but got %.80R; to slice, use np.asarray(x)", key);
    if (count < 0 || !ej_ndarray_require_readable(self)) return NULL;
    if (count != ej_ndarray_axes(self))
        return (char *)PyErr_Format(ej_py.KernelIndexError,
                                    "an ndarray with %u axes needs as many indices, but got %zd",
                                    ej_ndarray_axes(self), count);
    char *element = self->array.data;
    for (Py_ssize_t axis = 0; axis < count; axis++) {
        if ((uint64_t)indices[axis] >= (uint64_t)self->array.shape[axis])
            return (char *)PyErr_Format(
                ej_py.KernelIndexError,
                "index %lld is out of bounds for axis %zd, whose length is %lld",
                (long long)indices[axis], axis, (long long)self->array.shape[axis]);
        element += indices[axis] * self->array.strides_bytes[axis];
    }
    return element;
}

/* The components of one element, packed at `data`. */
static ej_array packed(const ej_ndarray *self, void *data) {
    return ej_array_contiguous(data, self->element.dtype, self->element.rank,
                               self->array.shape + ej_ndarray_axes(self));
}

/* Those of an element of the array. */
static ej_array in_place(const ej_ndarray *self, char *element) {
    ej_array part = packed(self, element);
    memcpy(part.strides_bytes, self->array.strides_bytes + ej_ndarray_axes(self),
           part.ndim * sizeof(int64_t));
    part.on_device = self->array.on_device;
    return part;
}

static PyObject *as_matrix(PyObject *self, PyObject *view) {
    PyObject *arguments[] = {self, view, SELF->element.rank == 1 ? Py_True : Py_False};
    return PyObject_Vectorcall(ej_py.element, arguments, EJ_COUNT_OF(arguments), NULL);
}

static PyObject *get_from_device(const ej_ndarray *self, const ej_array *part) {
    if (!self->element.rank) {
        uint64_t bits;
        ej_array number = packed(self, &bits);
        return ej_ndarray_transfer(self, &number, part) ? ej_load_python(&bits, self->element)
                                                        : NULL;
    }
    PyObject *element = ej_ndarray_part(self, part, self->element);
    if (element) Py_SETREF(element, as_matrix(element, Py_None));
    return element;
}

PyObject *ej_ndarray_get(PyObject *self, PyObject *key) {
    if (ej_observer()) return ej_call_hidden(ej_observer(), "read_element", "(OO)", self, key);
    char *element = element_at(SELF, key);
    if (!element) return NULL;
    if (!SELF->element.rank && !SELF->array.on_device)
        return ej_load_python(element, SELF->element);
    ej_array part = in_place(SELF, element);
    if (part.on_device) return get_from_device(SELF, &part);
    PyObject *view = ej_ndarray_numpy_part(SELF, &part);
    if (view) Py_SETREF(view, as_matrix(self, view));
    return view;
}

bool ej_ndarray_convert(const ej_ndarray *self, PyObject *value, void *element) {
    if (ej_store_python(element, self->element, value, EJ_CASTS)) return true;
    if (!PyErr_ExceptionMatches(PyExc_TypeError)) return false;
    PyObject *cause = ej_exception_take();
    PyErr_Format(ej_py.ArgumentError, "an element %S", cause);
    Py_DECREF(cause);
    return false;
}

int ej_ndarray_set(PyObject *self, PyObject *key, PyObject *value) {
    if (!value) {
        PyErr_SetString(PyExc_TypeError, "an ndarray's elements cannot be deleted");
        return -1;
    }
    if (!ej_observe_write(self, key, value)) return -1;
    uint64_t converted[EJ_MAX_COMPONENTS];
    char *element = ej_ndarray_convert(SELF, value, converted) ? element_at(SELF, key) : NULL;
    if (!element) return -1;
    size_t size = ej_dtype_bytes(SELF->element.dtype);
    uint32_t count = ej_type_components(SELF->element);
    if (!SELF->array.on_device) {
        for (uint32_t i = 0; i < count; i++)
            memcpy(element + ej_ndarray_component_offset(SELF, i), (char *)converted + i * size,
                   size);
        return 0;
    }
    ej_array to = in_place(SELF, element), from = packed(SELF, converted);
    return ej_ndarray_transfer(SELF, &to, &from) ? 0 : -1;
}
