#include "python-bindings/native/arrays/ndarray.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/device.h"
#include "python-bindings/native/arrays/dlpack.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/eager/eager.h"
#include "python-bindings/native/launch/observer.h"
#include "python-bindings/native/lower/lower.h"

#define SELF ((ej_ndarray *)self)

static ej_link *live_arrays;

static void release(ej_ndarray *self) {
    ej_link_leave(&self->link);
    if (!self->holds) ej_buffer_release(self->buffer);
    self->buffer = NULL;
}

void ej_ndarrays_release(void) {
    while (live_arrays) release(EJ_OWNER(ej_ndarray, link, live_arrays));
    ej_buffers_drop_spares();
}

bool ej_ndarray_require_live(const ej_ndarray *self) {
    if (!self->buffer)
        PyErr_SetString(PyExc_RuntimeError,
                        "this array was freed, by ti.reset(), ti.init() or destroy()");
    return self->buffer;
}

bool ej_ndarray_require_readable(const ej_ndarray *self) {
    if (ej_lowering_current())
        return PyErr_Format(
            ej_py.KernelSyntaxError,
            "Python code cannot read an ndarray's elements while a kernel compiles; "
            "index it in a kernel or a func");
    return ej_ndarray_require_live(self);
}

Py_ssize_t ej_read_integers(PyObject *object, int64_t *integers) {
    bool is_one = PyLong_Check(object) || ej_number_kind(object);
    PyObject *items = is_one              ? PyTuple_Pack(1, object)
                      : object == Py_None ? PyTuple_New(0)
                                          : PySequence_Tuple(object);
    Py_ssize_t count = items ? PyTuple_GET_SIZE(items) : -1;
    for (Py_ssize_t i = 0; i < EJ_MIN(count, EJ_MAX_AXES); i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        if (items != object && !PyLong_CheckExact(item) && ej_number_kind(item) == 'b') {
            PyErr_Format(PyExc_TypeError, "expected integers, but got %.80R", object);
            count = -1;
            break;
        }
        integers[i] = PyNumber_AsSsize_t(item, NULL);
        if (integers[i] == -1 && PyErr_Occurred()) count = -1;
    }
    Py_XDECREF(items);
    return count;
}

ej_array ej_ndarray_stored(const ej_ndarray *self) {
    ej_array stored = self->array;
    for (uint32_t place = 0; self->order && place < ej_ndarray_axes(self); place++) {
        stored.shape[place] = self->array.shape[ej_order_axis(self->order, place)];
        stored.strides_bytes[place] = self->array.strides_bytes[ej_order_axis(self->order, place)];
    }
    return stored;
}

static ej_status allocate(ej_ndarray *self, ej_device *device, const int64_t *shape, uint32_t axes,
                          ej_diag *diag) {
    uint32_t ndim = axes + self->element.rank, planes = self->is_planar ? self->element.rank : 0;
    uint32_t axis_at[EJ_MAX_AXES + 2] = {0};
    int64_t stored_shape[EJ_MAX_AXES + 2];
    for (uint32_t place = 0; place < ndim; place++) {
        uint32_t axis = (place + ndim - planes) % ndim; /* the axes of planes come first */
        axis_at[place] = axis < axes ? ej_order_axis(self->order, axis) : axis;
        stored_shape[place] = shape[axis_at[place]];
    }
    ej_array stored;
    EJ_TRY(ej_array_allocate(device, self->element.dtype, ndim, stored_shape, &stored,
                             &self->buffer, diag));
    self->array = stored;
    for (uint32_t place = 0; place < ndim; place++) {
        self->array.shape[axis_at[place]] = stored.shape[place];
        self->array.strides_bytes[axis_at[place]] = stored.strides_bytes[place];
    }
    self->layout =
        self->is_planar ? EJ_LAYOUT_STRIDED : ej_array_class(&stored, self->element.rank);
    return EJ_OK;
}

static bool require_few_axes(Py_ssize_t axes) {
    if (axes <= EJ_MAX_AXES) return true;
    PyErr_Format(PyExc_ValueError, "an ndarray can have at most %d axes, but got %zd", EJ_MAX_AXES,
                 axes);
    return false;
}

bool ej_read_order(PyObject *object, Py_ssize_t axes, ej_axis_order *order) {
    *order = 0;
    if (object == Py_None) return true;
    if (!require_few_axes(axes)) return false;
    int64_t named[EJ_MAX_AXES] = {0};
    Py_ssize_t count = ej_read_integers(object, named);
    uint32_t seen = 0;
    bool is_identity = true;
    for (Py_ssize_t place = 0;
         place < EJ_MIN(count, axes) && (uint64_t)named[place] < (uint64_t)axes; place++) {
        seen |= 1u << named[place];
        is_identity &= named[place] == place;
        *order |= (uint64_t)named[place] << 4 * place;
    }
    if (is_identity) *order = 0;
    if (count < 0) return false;
    return (count == axes && seen == (1u << axes) - 1) ||
           PyErr_Format(PyExc_ValueError,
                        "an order of %zd axes must be a permutation of range(%zd), but got %R",
                        axes, axes, object);
}

PyObject *ej_order_to_python(ej_axis_order order, uint32_t axes) {
    int64_t named[EJ_MAX_AXES];
    if (!order) Py_RETURN_NONE;
    for (uint32_t place = 0; place < axes; place++) named[place] = ej_order_axis(order, place);
    return ej_tuple_of(named, axes);
}

/* Completes an allocation, or drops the ndarray and raises. */
static PyObject *finish_steal(PyObject *self, ej_status status, const ej_diag *diag) {
    if (status == EJ_OK) {
        ej_link_join(&SELF->link, &live_arrays);
        return self;
    }
    Py_DECREF(self);
    return PyErr_Format(status == EJ_ERROR_MEMORY   ? PyExc_MemoryError
                        : status == EJ_ERROR_SYSTEM ? PyExc_RuntimeError
                                                    : PyExc_ValueError,
                        "%s", diag->message);
}

PyObject *ej_ndarray_reserve(ej_device *device, ej_type element, const int64_t *shape,
                             uint32_t axes) {
    PyTypeObject *class = (PyTypeObject *)PyTuple_GET_ITEM(ej_py.ndarray_classes, element.rank);
    PyObject *self = require_few_axes(axes) ? class->tp_alloc(class, 0) : NULL;
    if (!self) return NULL;
    ej_diag diag;
    ej_status status = ej_array_reserve(device, element.dtype, axes + element.rank, shape,
                                        &SELF->array, &SELF->buffer, &diag);
    SELF->element = element;
    if (status == EJ_OK) SELF->layout = ej_array_class(&SELF->array, element.rank);
    return finish_steal(self, status, &diag);
}

static PyObject *ndarray_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"element_type", "shape", "soa", "layout", NULL};
    int is_planar = false;
    PyObject *type, *extents, *layout = Py_None, *session = ej_session();
    int64_t shape[EJ_MAX_AXES + 2];
    ej_type element;
    if (!session ||
        !PyArg_ParseTupleAndKeywords(arguments, keywords, "OO|pO", names, &type, &extents,
                                     &is_planar, &layout) ||
        !ej_type_from_python(type, ej_context_options(ej_session_context(session)), &element))
        return NULL;
    if (!element.dtype)
        return PyErr_Format(PyExc_TypeError, "an ndarray of %R needs a dtype", type);
    Py_ssize_t axes = ej_read_integers(extents, shape);
    ej_axis_order order;
    if (axes < 0 || !require_few_axes(axes) || !ej_read_order(layout, axes, &order)) return NULL;
    shape[axes] = element.rows;
    shape[axes + 1] = element.columns;

    const ej_machine *machine = ej_context_machine(ej_session_context(session));
    if (machine->device && !ej_device_begin(machine)) return NULL;
    PyObject *self = class->tp_alloc(class, 0);
    if (!self) return NULL;
    SELF->element = element;
    SELF->order = order;
    SELF->is_planar = is_planar && axes && ej_type_components(element) > 1;
    ej_diag diag;
    self = finish_steal(self, allocate(SELF, machine->device, shape, (uint32_t)axes, &diag), &diag);
    if (self && !EJ_RECORD("create", "(O)", self)) Py_CLEAR(self);
    return self;
}

static void ndarray_dealloc(PyObject *self) {
    release(SELF);
    Py_XDECREF(SELF->whole);
    Py_TYPE(self)->tp_free(self);
}

static void release_capsule(PyObject *capsule) {
    ej_buffer_release(PyCapsule_GetPointer(capsule, NULL));
}

PyObject *ej_buffer_owner(ej_buffer *buffer) {
    PyObject *owner = PyCapsule_New(buffer, NULL, release_capsule);
    if (owner) ej_buffer_retain(buffer);
    return owner;
}

PyObject *ej_ndarray_numpy_part(const ej_ndarray *self, const ej_array *part) {
    PyObject *owner = ej_buffer_owner(self->buffer);
    if (!owner) return NULL;
    PyObject *view = ej_array_to_numpy(part, owner);
    Py_DECREF(owner);
    return view;
}

static PyObject *ndarray_view(PyObject *self, PyObject *Py_UNUSED(none)) {
    if (!ej_ndarray_require_readable(SELF) || !EJ_OBSERVE("read", "(O)", self)) return NULL;
    ej_buffer_note_export(SELF->buffer);
    if (!SELF->array.on_device) return ej_ndarray_numpy_part(SELF, &SELF->array);
    return PyErr_Format(PyExc_ValueError, "the array is on a GPU, so NumPy can only have a copy");
}

PyObject *ej_ndarray_part(const ej_ndarray *self, const ej_array *part, ej_type element) {
    ej_ndarray *made = (ej_ndarray *)ej_ndarray_class.tp_alloc(&ej_ndarray_class, 0);
    if (!made) return NULL;
    ej_buffer_retain(made->buffer = self->buffer);
    made->whole = Py_NewRef(self->whole ?: (PyObject *)self);
    made->element = element;
    made->array = *part;
    made->order = ej_ndarray_axes(made) == ej_ndarray_axes(self) ? self->order : 0;
    ej_array stored = ej_ndarray_stored(made);
    made->layout = ej_array_class(&stored, element.rank);
    ej_link_join(&made->link, &live_arrays);
    return (PyObject *)made;
}

static PyObject *ndarray_component(PyObject *self, PyObject *number) {
    size_t index = PyLong_AsSize_t(number);
    if (PyErr_Occurred() || !ej_ndarray_require_live(SELF)) return NULL;
    if (index >= ej_type_components(SELF->element))
        return PyErr_Format(ej_py.KernelIndexError, "there is no component %zu", index);
    ej_array part = SELF->array;
    part.ndim = ej_ndarray_axes(SELF);
    part.data = (char *)part.data + ej_ndarray_component_offset(SELF, (uint32_t)index);
    return ej_ndarray_part(SELF, &part, ej_scalar_type(part.dtype));
}

static PyObject *ndarray_part_under(PyObject *self, PyObject *view) {
    ej_array part = {0};
    if (!ej_ndarray_require_live(SELF)) return NULL;
    return ej_array_from_numpy(view, &part) ? ej_ndarray_part(SELF, &part, SELF->element)
                                            : PyErr_Format(PyExc_TypeError, "expected a view");
}

static ej_ndarray *whole_of(PyObject *self) { return (ej_ndarray *)(SELF->whole ?: self); }

static PyObject *ndarray_same_part_of(PyObject *self, PyObject *object) {
    const ej_ndarray *whole = whole_of(self), *other = ej_as_ndarray(object);
    if (!ej_ndarray_require_live(whole) || (other && !ej_ndarray_require_live(other))) return NULL;
    size_t bytes = whole->array.ndim * sizeof(int64_t);
    if (!other || other->array.dtype != whole->array.dtype ||
        other->array.ndim != whole->array.ndim ||
        memcmp(other->array.shape, whole->array.shape, bytes) != 0 ||
        memcmp(other->array.strides_bytes, whole->array.strides_bytes, bytes) != 0)
        return PyErr_Format(ej_py.ArgumentError,
                            "a derivative must have the type and the layout of its array");
    ej_array part = SELF->array;
    part.data = (char *)other->array.data + ((char *)part.data - (char *)whole->array.data);
    return ej_ndarray_part(other, &part, SELF->element);
}

static PyObject *ndarray_note_view(PyObject *self, PyObject *Py_UNUSED(none)) {
    if (SELF->buffer) ej_buffer_note_export(SELF->buffer);
    Py_RETURN_NONE;
}

PyObject *ej_ndarrays_viewed(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *found = PyList_New(0);
    for (ej_link *link = live_arrays; found && link; link = link->next) {
        ej_ndarray *array = EJ_OWNER(ej_ndarray, link, link);
        /* One with no reference is being freed, and its finaliser has led here. */
        if (!array->whole && Py_REFCNT(array) && ej_buffer_may_be_viewed(array->buffer) &&
            PyList_Append(found, (PyObject *)array) < 0)
            Py_CLEAR(found);
    }
    return found;
}

static PyObject *ndarray_release(PyObject *self, PyObject *Py_UNUSED(none)) {
    release(SELF);
    Py_RETURN_NONE;
}

PyObject *ej_tuple_of(const int64_t *numbers, uint32_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (uint32_t i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (number)
            PyTuple_SET_ITEM(tuple, i, number);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *ndarray_form(PyObject *self, PyObject *Py_UNUSED(none)) {
    if (!ej_ndarray_require_live(SELF)) return NULL;
    return Py_BuildValue("NN", ej_tuple_of(SELF->array.shape, SELF->array.ndim),
                         ej_numpy_type_of(SELF->array.dtype));
}

static PyObject *ndarray_export(PyObject *self, PyObject *Py_UNUSED(none)) {
    if (!ej_ndarray_require_live(SELF) || !EJ_OBSERVE("read", "(O)", self)) return NULL;
    ej_buffer_note_export(SELF->buffer);
    return Py_BuildValue("NN", PyLong_FromVoidPtr(SELF->array.data),
                         ej_tuple_of(SELF->array.strides_bytes, SELF->array.ndim));
}

static PyObject *ndarray_dlpack(PyObject *self, PyObject *is_versioned) {
    if (!ej_ndarray_require_readable(SELF) || !EJ_OBSERVE("read", "(O)", self)) return NULL;
    if (!SELF->array.on_device) return PyErr_Format(PyExc_ValueError, "the array is not on a GPU");
    ej_buffer_note_export(SELF->buffer);
    return ej_dlpack_write(&SELF->array, SELF->buffer, is_versioned == Py_True);
}

static PyObject *get_on_device(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(SELF->array.on_device);
}

static PyObject *get_is_result(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(SELF->is_result);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    if (!SELF->buffer) Py_RETURN_NONE;
    return ej_tuple_of(SELF->array.shape, ej_ndarray_axes(SELF));
}

static PyObject *get_element_type(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_XNewRef(ej_type_object_of(SELF->element));
}

static PyObject *get_layout(PyObject *self, void *Py_UNUSED(closure)) {
    return ej_order_to_python(SELF->order, ej_ndarray_axes(SELF));
}

static PyObject *get_whole(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(whole_of(self));
}

static PyObject *get_is_all_of_whole(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(ej_array_bytes(&SELF->array) == ej_array_bytes(&whole_of(self)->array));
}

static PyGetSetDef ndarray_attributes[] = {
    {"_whole", get_whole, NULL, "The storage that it is a part of, or else itself.", NULL},
    {"_is_all_of_whole", get_is_all_of_whole, NULL, "Whether it has every component of that.",
     NULL},
    {"shape", get_shape, NULL, "The extents, without the element's; None after a reset.", NULL},
    {"element_type", get_element_type, NULL, "The scalar, vector or matrix type of an element.",
     NULL},
    {"layout", get_layout, NULL,
     "The axes from the slowest in memory to the fastest, or None if they are in order.", NULL},
    {"_on_device", get_on_device, NULL, "Whether its memory is a GPU's.", NULL},
    {"_is_result", get_is_result, NULL, "Whether an eager operation made it.", NULL},
    {0},
};

#define AS_METHOD(id, name, description)                                  \
    {#name, EJ_METHOD_OF(ej_eager_##name), METH_FASTCALL | METH_KEYWORDS, \
     #name "($self, /, axis=None, *, keepdims=False, out=None)\n--\n\n" description},

static PyMethodDef ndarray_methods[] = {
    EJ_EAGER_REDUCTIONS(AS_METHOD){
        "cast", ej_eager_cast, METH_O,
        "cast($self, dtype, /)\n--\n\nA new ndarray, with each component converted to a dtype."},
    {"fill", ej_ndarray_fill, METH_O,
     "fill($self, value, /)\n--\n\nSets every element. A scalar sets every component."},
    {"_release", ndarray_release, METH_NOARGS, "Frees the memory now, unless a view holds it."},
    {"_component", ndarray_component, METH_O,
     "One component of every element, over the same memory."},
    {"_view", ndarray_view, METH_NOARGS, "A NumPy array over the same memory."},
    {"_part_under", ndarray_part_under, METH_O, "The memory of a NumPy view of one element."},
    {"_same_part_of", ndarray_same_part_of, METH_O,
     "What it is of its whole, of another with that layout."},
    {"_note_view", ndarray_note_view, METH_NOARGS, "Says that NumPy has a view of some of it."},
    {"_form", ndarray_form, METH_NOARGS, "Its shape, with the element's axes, and its NumPy type."},
    {"_export", ndarray_export, METH_NOARGS,
     "Its address and its strides in bytes, for another's use."},
    {"_dlpack", ndarray_dlpack, METH_O,
     "A capsule of an array on a GPU; given True, a versioned one."},
    {"_read_into", ej_ndarray_read_into, METH_O,
     "Copies to a NumPy array of its form, and gives that."},
    {"_write", ej_ndarray_write, METH_VARARGS,
     "Copies from storage or a NumPy array of its form. An observer is told of any second "
     "argument, from which that was converted."},
    {0},
};

PyTypeObject ej_ndarray_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Storage",
    .tp_doc = "Storage(element_type, shape, soa=False, layout=None): zeroed memory for kernels.",
    .tp_basicsize = sizeof(ej_ndarray),
    .tp_flags = Py_TPFLAGS_BASETYPE,
    .tp_new = ndarray_new,
    .tp_dealloc = ndarray_dealloc,
    .tp_as_mapping = &(PyMappingMethods){NULL, ej_ndarray_get, ej_ndarray_set},
    .tp_getset = ndarray_attributes,
    .tp_methods = ndarray_methods,
};
