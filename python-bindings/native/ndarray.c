#include "python-bindings/native/ndarray.h"

#include "python-bindings/native/convert.h"
#include "python-bindings/native/type.h"

#define SELF ((ej_ndarray *)self)

static ej_link *live_arrays;

static void release(ej_ndarray *self) {
    ej_link_leave(&self->link);
    if (self->buffer) ej_buffer_release(self->buffer);
    self->buffer = NULL;
}

void ej_ndarrays_release(void) {
    while (live_arrays) release(EJ_OWNER(ej_ndarray, link, live_arrays));
}

static bool require_live(const ej_ndarray *self) {
    if (!self->buffer)
        PyErr_SetString(PyExc_RuntimeError,
                        "this array was freed, by ti.reset(), ti.init() or destroy()");
    return self->buffer;
}

static uint32_t axes_of(const ej_ndarray *self) { return self->array.ndim - self->element.rank; }

/* Takes an integer or a sequence of them. Gives how many there are, of which it stores the first
 * EJ_MAX_AXES; those past the range of an i64 are clipped. */
static Py_ssize_t read_integers(PyObject *object, int64_t *integers) {
    bool is_one = PyLong_Check(object) || ej_number_kind(object);
    PyObject *items = is_one              ? PyTuple_Pack(1, object)
                      : object == Py_None ? PyTuple_New(0)
                                          : PySequence_Tuple(object);
    Py_ssize_t count = items ? PyTuple_GET_SIZE(items) : -1;
    for (Py_ssize_t i = 0; i < EJ_MIN(count, EJ_MAX_AXES); i++) {
        integers[i] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(items, i), NULL);
        if (integers[i] == -1 && PyErr_Occurred()) count = -1;
    }
    Py_XDECREF(items);
    return count;
}

/* The array's axes, starting at `first` and going round. */
static void rotate_axes(const int64_t *from, int64_t *to, uint32_t count, uint32_t first) {
    for (uint32_t axis = 0; axis < count; axis++) to[axis] = from[(first + axis) % count];
}

static ej_status allocate(ej_ndarray *self, const int64_t *shape, uint32_t axes, ej_diag *diag) {
    uint32_t ndim = axes + self->element.rank, moved = self->is_planar ? self->element.rank : 0;
    int64_t stored_shape[EJ_MAX_AXES + 2];
    ej_array stored;
    rotate_axes(shape, stored_shape, ndim, ndim - moved);
    EJ_TRY(
        ej_array_allocate(self->element.dtype, ndim, stored_shape, &stored, &self->buffer, diag));
    self->array = stored;
    rotate_axes(stored.shape, self->array.shape, ndim, moved);
    rotate_axes(stored.strides_bytes, self->array.strides_bytes, ndim, moved);
    self->layout = self->is_planar ? EJ_LAYOUT_STRIDED : ej_array_layout(&stored);
    return EJ_OK;
}

static PyObject *ndarray_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"element_type", "shape", "soa", NULL};
    int is_planar = false;
    PyObject *type, *extents, *session = ej_session();
    int64_t shape[EJ_MAX_AXES + 2];
    ej_type element;
    if (!session ||
        !PyArg_ParseTupleAndKeywords(arguments, keywords, "OO|p", names, &type, &extents,
                                     &is_planar) ||
        !ej_type_from_python(type, ej_context_options(ej_session_context(session)), &element))
        return NULL;
    if (!element.dtype)
        return PyErr_Format(PyExc_TypeError, "an ndarray of %R needs a dtype", type);
    Py_ssize_t axes = read_integers(extents, shape);
    if (axes < 0) return NULL;
    if (axes > EJ_MAX_AXES)
        return PyErr_Format(PyExc_ValueError, "an ndarray can have at most %d axes, but got %zd",
                            EJ_MAX_AXES, axes);
    shape[axes] = element.rows;
    shape[axes + 1] = element.columns;

    PyObject *self = class->tp_alloc(class, 0);
    if (!self) return NULL;
    SELF->element = element;
    SELF->is_planar = is_planar && axes && ej_type_components(element) > 1;
    ej_diag diag;
    if (allocate(SELF, shape, (uint32_t)axes, &diag) != EJ_OK) {
        Py_DECREF(self);
        return PyErr_Format(diag.status == EJ_ERROR_SYSTEM ? PyExc_MemoryError : PyExc_ValueError,
                            "%s", diag.message);
    }

    ej_link_join(&SELF->link, &live_arrays);
    return self;
}

static void ndarray_dealloc(PyObject *self) {
    release(SELF);
    Py_TYPE(self)->tp_free(self);
}

static void release_capsule(PyObject *capsule) {
    ej_buffer_release(PyCapsule_GetPointer(capsule, NULL));
}

/* The view has a reference of its own to the buffer, and so outlives a reset. */
static PyObject *view_of(const ej_ndarray *self, const ej_array *part) {
    PyObject *owner = PyCapsule_New(self->buffer, NULL, release_capsule);
    if (!owner) return NULL;
    ej_buffer_retain(self->buffer);
    PyObject *view = ej_array_to_numpy(part, owner);
    Py_DECREF(owner);
    return view;
}

static PyObject *ndarray_view(PyObject *self, PyObject *Py_UNUSED(none)) {
    return require_live(SELF) ? view_of(SELF, &SELF->array) : NULL;
}

/* ---- Elements ---- */

static void *element_at(const ej_ndarray *self, PyObject *key) {
    int64_t indices[EJ_MAX_AXES];
    Py_ssize_t count = read_integers(key, indices);
    if (count < 0 || !require_live(self)) return NULL;
    if (count != axes_of(self))
        return PyErr_Format(ej_py.KernelIndexError,
                            "an ndarray with %u axes needs as many indices, but got %zd",
                            axes_of(self), count);
    char *element = self->array.data;
    for (Py_ssize_t axis = 0; axis < count; axis++) {
        if ((uint64_t)indices[axis] >= (uint64_t)self->array.shape[axis])
            return PyErr_Format(ej_py.KernelIndexError,
                                "index %lld is out of bounds for axis %zd, whose length is %lld",
                                (long long)indices[axis], axis, (long long)self->array.shape[axis]);
        element += indices[axis] * self->array.strides_bytes[axis];
    }
    return element;
}

/* The distance from an element's first component to its component `index`. */
static int64_t component_offset(const ej_ndarray *self, uint32_t index) {
    return index * (self->element.rank ? self->array.strides_bytes[self->array.ndim - 1] : 0);
}

static PyObject *ndarray_component(PyObject *self, PyObject *number) {
    size_t index = PyLong_AsSize_t(number);
    if (PyErr_Occurred() || !require_live(SELF)) return NULL;
    if (index >= ej_type_components(SELF->element))
        return PyErr_Format(ej_py.KernelIndexError, "there is no component %zu", index);
    ej_ndarray *part = (ej_ndarray *)ej_ndarray_class.tp_alloc(&ej_ndarray_class, 0);
    if (!part) return NULL;
    ej_buffer_retain(part->buffer = SELF->buffer);
    part->element = ej_scalar_type(SELF->element.dtype);
    part->array = SELF->array;
    part->array.ndim = axes_of(SELF);
    part->array.data = (char *)SELF->array.data + component_offset(SELF, (uint32_t)index);
    part->layout = ej_array_layout(&part->array);
    ej_link_join(&part->link, &live_arrays);
    return (PyObject *)part;
}

static PyObject *ndarray_get(PyObject *self, PyObject *key) {
    void *element = element_at(SELF, key);
    if (!element) return NULL;
    ej_type type = SELF->element;
    if (!type.rank) return ej_load_python(element, type);
    ej_array part =
        ej_array_contiguous(element, type.dtype, type.rank, SELF->array.shape + axes_of(SELF));
    memcpy(part.strides_bytes, SELF->array.strides_bytes + axes_of(SELF),
           type.rank * sizeof(int64_t));
    PyObject *view = view_of(SELF, &part);
    if (view) Py_SETREF(view, PyObject_CallOneArg(ej_py.MatrixView, view));
    return view;
}

/* Converts apart from the array, so that a bad value changes nothing. */
static bool convert_element(const ej_ndarray *self, PyObject *value, void *element) {
    if (ej_store_python(element, self->element, value, EJ_CASTS)) return true;
    if (!PyErr_ExceptionMatches(PyExc_TypeError)) return false;
    PyObject *cause = ej_exception_take();
    PyErr_Format(ej_py.ArgumentError, "an element %S", cause);
    Py_DECREF(cause);
    return false;
}

static int ndarray_set(PyObject *self, PyObject *key, PyObject *value) {
    if (!value) {
        PyErr_SetString(PyExc_TypeError, "an ndarray's elements cannot be deleted");
        return -1;
    }
    uint64_t converted[EJ_MAX_COMPONENTS];
    char *element = convert_element(SELF, value, converted) ? element_at(SELF, key) : NULL;
    size_t size = ej_dtype_bytes(SELF->element.dtype);
    for (uint32_t i = 0; element && i < ej_type_components(SELF->element); i++)
        memcpy(element + component_offset(SELF, i), (char *)converted + i * size, size);
    return element ? 0 : -1;
}

/* ---- Whole arrays ---- */

/* Work on whole arrays, which holds what it needs while the GIL is released. */
typedef struct {
    PyObject *session;
    ej_pool *pool;
    PyThreadState *released;
} bulk_work;

static bulk_work begin_work(PyObject *session, const ej_array *array) {
    enum { LONG_BYTES = 1 << 16 }; /* below this, releasing the GIL would cost more than the work */
    bulk_work work = {Py_NewRef(session), ej_context_pool(ej_session_context(session))};
    if (ej_array_bytes(array) > LONG_BYTES) work.released = PyEval_SaveThread();
    return work;
}

static PyObject *end_work(bulk_work work) {
    if (work.released) PyEval_RestoreThread(work.released);
    Py_DECREF(work.session);
    Py_RETURN_NONE;
}

static PyObject *ndarray_fill(PyObject *self, PyObject *value) {
    uint64_t element[EJ_MAX_COMPONENTS];
    if (!convert_element(SELF, value, element) || !require_live(SELF)) return NULL;
    if (SELF->layout == EJ_LAYOUT_STRIDED && !SELF->is_planar) { /* one component of another */
        PyObject *view = view_of(SELF, &SELF->array);
        if (view)
            Py_SETREF(view, PyObject_CallMethod(view, "fill", "N",
                                                ej_load_python(element, SELF->element)));
        return view;
    }
    ej_buffer *held = SELF->buffer;
    ej_buffer_retain(held);
    ej_array plane = SELF->array;
    uint32_t planes = SELF->is_planar ? ej_type_components(SELF->element) : 1;
    size_t size = ej_type_bytes(SELF->element) / planes;
    if (SELF->is_planar) plane.ndim = axes_of(SELF);
    bulk_work work = begin_work(ej_py.session, &SELF->array);
    for (uint32_t i = 0; i < planes; i++) {
        plane.data = (char *)SELF->array.data + component_offset(SELF, i);
        ej_array_fill(&plane, (ej_span){(char *)element + i * size, size}, work.pool);
    }
    ej_buffer_release(held);
    return end_work(work);
}

static PyObject *ndarray_release(PyObject *self, PyObject *Py_UNUSED(none)) {
    release(SELF);
    Py_RETURN_NONE;
}

static PyObject *copy_packed(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *target, *source, *session = ej_session();
    ej_array to, from;
    if (!session || !PyArg_ParseTuple(arguments, "OO", &target, &source)) return NULL;
    if (!ej_array_from_numpy(target, &to) || !ej_array_from_numpy(source, &from) || to.read_only ||
        to.dtype != from.dtype || ej_array_bytes(&to) != ej_array_bytes(&from) ||
        ej_array_layout(&to) == EJ_LAYOUT_STRIDED || ej_array_layout(&from) == EJ_LAYOUT_STRIDED)
        return PyErr_Format(PyExc_ValueError,
                            "expected contiguous NumPy arrays of one type and size");
    bulk_work work = begin_work(session, &to);
    ej_array_copy(&to, &from, work.pool);
    return end_work(work);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    if (!SELF->buffer) Py_RETURN_NONE;
    PyObject *shape = PyTuple_New(axes_of(SELF));
    for (uint32_t axis = 0; shape && axis < axes_of(SELF); axis++) {
        PyObject *extent = PyLong_FromLongLong(SELF->array.shape[axis]);
        if (extent)
            PyTuple_SET_ITEM(shape, axis, extent);
        else
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *get_element_type(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_XNewRef(ej_type_object_of(SELF->element));
}

static PyGetSetDef ndarray_attributes[] = {
    {"shape", get_shape, NULL, "The extents, without the element's; None after a reset.", NULL},
    {"element_type", get_element_type, NULL, "The scalar, vector or matrix type of an element.",
     NULL},
    {0},
};

static PyMethodDef ndarray_methods[] = {
    {"fill", ndarray_fill, METH_O, "Sets every element. A scalar sets every component."},
    {"_release", ndarray_release, METH_NOARGS, "Frees the memory now, unless a view holds it."},
    {"_component", ndarray_component, METH_O,
     "One component of every element, over the same memory."},
    {"_view", ndarray_view, METH_NOARGS, "A NumPy array over the same memory."},
    {"_copy_packed", copy_packed, METH_VARARGS | METH_STATIC,
     "Copies between contiguous NumPy arrays, on every thread."},
    {0},
};

PyTypeObject ej_ndarray_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Storage",
    .tp_doc = "Storage(element_type, shape, soa=False): zeroed memory for kernels.",
    .tp_basicsize = sizeof(ej_ndarray),
    .tp_flags = Py_TPFLAGS_BASETYPE,
    .tp_new = ndarray_new,
    .tp_dealloc = ndarray_dealloc,
    .tp_as_mapping = &(PyMappingMethods){NULL, ndarray_get, ndarray_set},
    .tp_getset = ndarray_attributes,
    .tp_methods = ndarray_methods,
};
