/* The storage behind `ti.Ndarray`: a layout over a buffer, which `reset` releases. */
#ifndef EJ_PYTHON_NDARRAY_H
#define EJ_PYTHON_NDARRAY_H

#include "python-bindings/native/native.h"
#include "runtime/buffer.h"

typedef struct {
    PyObject_HEAD
    ej_buffer *buffer; /* NULL after a reset */
    ej_type element;
    ej_axis_order order;
    ej_layout layout; /* of what ej_ndarray_stored gives */
    bool is_planar;   /* each component has a row-major plane of its own */
    bool is_result;   /* an eager operation made it */
    ej_array array;   /* its last axes are the element's */
    PyObject *whole;  /* the storage that this is a part of, or NULL */
    ej_link link;
    uint32_t holds;
    ej_buffer *held; /* while there are holds */
} ej_ndarray;

extern PyTypeObject ej_ndarray_class;

/* NULL, with no exception, for any other object. */
static inline ej_ndarray *ej_as_ndarray(PyObject *object) {
    const PyTypeObject *class = Py_TYPE(object);
    if ((size_t)class->tp_basicsize < sizeof(ej_ndarray)) return NULL; /* as most are */
    while (class && class != &ej_ndarray_class) class = class->tp_base;
    return class ? (ej_ndarray *)object : NULL;
}

/* Its memory, with the axes in the order in which they are stored. */
ej_array ej_ndarray_stored(const ej_ndarray *self);

/* An Ndarray that starts with any values. `shape` ends with the element's axes, after `axes`
 * others. */
PyObject *ej_ndarray_reserve(ej_device *device, ej_type element, const int64_t *shape,
                             uint32_t axes);

void ej_ndarrays_release(void);

/* A list of the whole arrays that another library may have a view of. */
PyObject *ej_ndarrays_viewed(PyObject *module, PyObject *none);

/* Between these, the memory of a live ndarray outlasts a reset, which another thread may make. Both
 * need the GIL, and so no locked instruction. */
static inline void ej_ndarray_hold(ej_ndarray *self) {
    self->holds++;
    self->held = self->buffer;
}

static inline void ej_ndarray_let_go(ej_ndarray *self) {
    if (!--self->holds && !self->buffer) ej_buffer_release(self->held);
}

/* An object that holds a reference to the buffer. */
PyObject *ej_buffer_owner(ej_buffer *buffer);

/* Takes an integer or a sequence of them. Gives how many there are, of which it stores the first
 * EJ_MAX_AXES; those past the range of an i64 are clipped. A bool counts only in a tuple, as in
 * `x[is_odd, i]`, since alone or in a list it is most likely meant as a mask. */
Py_ssize_t ej_read_integers(PyObject *object, int64_t *integers);

/* In Python an order is None, or a sequence of the axes from the slowest to the fastest. */
bool ej_read_order(PyObject *object, Py_ssize_t axes, ej_axis_order *order);
PyObject *ej_order_to_python(ej_axis_order order, uint32_t axes);

PyObject *ej_tuple_of(const int64_t *numbers, uint32_t count);

bool ej_ndarray_require_live(const ej_ndarray *self);

/* ---- For ndarray.c, element.c and transfer.c alone ---- */

/* Requires it to be live, and refuses while a kernel is lowered, since no record could follow what
 * was read. */
bool ej_ndarray_require_readable(const ej_ndarray *self);

static inline uint32_t ej_ndarray_axes(const ej_ndarray *self) {
    return self->array.ndim - self->element.rank;
}

/* The distance from an element's first component to its component `index`. */
static inline int64_t ej_ndarray_component_offset(const ej_ndarray *self, uint32_t index) {
    return index * (self->element.rank ? self->array.strides_bytes[self->array.ndim - 1] : 0);
}

/* Each gives part of the same memory: as storage, or as a NumPy array that outlives a reset. */
PyObject *ej_ndarray_part(const ej_ndarray *self, const ej_array *part, ej_type element);
PyObject *ej_ndarray_numpy_part(const ej_ndarray *self, const ej_array *part);

/* Converts apart from the array, so that a bad value changes nothing. */
bool ej_ndarray_convert(const ej_ndarray *self, PyObject *value, void *element);
PyObject *ej_ndarray_get(PyObject *self, PyObject *key);
int ej_ndarray_set(PyObject *self, PyObject *key, PyObject *value);

/* Copies between views of one dtype and shape, one of which is of `self`. */
bool ej_ndarray_transfer(const ej_ndarray *self, const ej_array *to, const ej_array *from);
PyObject *ej_ndarray_fill(PyObject *self, PyObject *value);
PyObject *ej_ndarray_read_into(PyObject *self, PyObject *target);
PyObject *ej_ndarray_write(PyObject *self, PyObject *arguments);

#endif
