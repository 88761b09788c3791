/* Filling and copying whole ndarrays. */
#include "runtime/transfer.h"
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/device.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/launch/observer.h"

#define SELF ((ej_ndarray *)self)

/* Holds what the work needs while the GIL is released. */
typedef struct {
    PyObject *session;
    const ej_machine *machine;
    ej_buffer *buffer;
    PyThreadState *released;
    ej_diag diag;
} work;

static bool begin(work *w, const ej_ndarray *self, const ej_array *part) {
    enum { LONG_BYTES = 1 << 16 }; /* below this, releasing the GIL would cost more than the work */
    if (part->on_device && !ej_device_begin(ej_context_machine(ej_session_context(ej_py.session))))
        return false;
    if (!ej_ndarray_require_live(self)) return false;
    w->session = Py_NewRef(ej_py.session);
    w->machine = ej_context_machine(ej_session_context(w->session));
    ej_buffer_retain(w->buffer = self->buffer);
    w->released = part->on_device || ej_array_bytes(part) > LONG_BYTES ? PyEval_SaveThread() : NULL;
    return true;
}

static bool end(work *w, ej_status status, bool has_waited) {
    ej_buffer_release(w->buffer);
    if (w->released) PyEval_RestoreThread(w->released);
    bool is_done =
        status == EJ_OK ? !has_waited || ej_device_report(w->machine) : ej_raise(&w->diag) != NULL;
    Py_DECREF(w->session);
    return is_done;
}

bool ej_ndarray_transfer(const ej_ndarray *self, const ej_array *to, const ej_array *from) {
    work w;
    return begin(&w, self, to->on_device ? to : from) &&
           end(&w, ej_transfer_copy(w.machine, to, from, &w.diag),
               from->on_device && !to->on_device);
}

PyObject *ej_ndarray_fill(PyObject *self, PyObject *value) {
    if (!ej_observe_write(self, NULL, value)) return NULL;
    uint64_t element[EJ_MAX_COMPONENTS];
    work w;
    if (!ej_ndarray_convert(SELF, value, element) || !ej_ndarray_require_live(SELF) ||
        !EJ_RECORD("fill", "(Oy#)", self, element, (Py_ssize_t)ej_type_bytes(SELF->element)) ||
        !begin(&w, SELF, &SELF->array))
        return NULL;
    ej_array plane = ej_ndarray_stored(SELF);
    uint32_t planes = SELF->is_planar ? ej_type_components(SELF->element) : 1;
    size_t size = ej_type_bytes(SELF->element) / planes;
    if (SELF->is_planar) plane.ndim = ej_ndarray_axes(SELF);
    ej_status status = EJ_OK;
    for (uint32_t i = 0; status == EJ_OK && i < planes; i++) {
        plane.data = (char *)SELF->array.data + ej_ndarray_component_offset(SELF, i);
        status = ej_transfer_fill(w.machine, &plane, (ej_span){(char *)element + i * size, size},
                                  &w.diag);
    }
    return end(&w, status, false) && EJ_RECORD("settle", "()") ? Py_NewRef(Py_None) : NULL;
}

static bool require_same_form(const ej_ndarray *self, bool is_array, const ej_array *other) {
    const ej_array *own = &self->array;
    return (is_array && own->dtype == other->dtype && own->ndim == other->ndim &&
            memcmp(own->shape, other->shape, own->ndim * sizeof *own->shape) == 0) ||
           PyErr_Format(PyExc_ValueError, "expected an array of the same type and shape");
}

PyObject *ej_ndarray_read_into(PyObject *self, PyObject *target) {
    ej_array to = {0};
    bool is_done =
        ej_ndarray_require_readable(SELF) &&
        require_same_form(SELF, ej_array_from_numpy(target, &to) && !to.read_only, &to) &&
        ej_ndarray_transfer(SELF, &to, &SELF->array) && EJ_OBSERVE("read", "(OO)", self, target);
    return is_done ? Py_NewRef(target) : NULL;
}

PyObject *ej_ndarray_write(PyObject *self, PyObject *arguments) {
    PyObject *source, *origin = NULL;
    if (!PyArg_UnpackTuple(arguments, "_write", 1, 2, &source, &origin) ||
        !ej_observe_write(self, NULL, origin ?: source))
        return NULL;
    const ej_ndarray *other = ej_as_ndarray(source);
    if (!ej_ndarray_require_live(SELF) || (other && !ej_ndarray_require_live(other))) return NULL;
    ej_array from = other ? other->array : (ej_array){0};
    if (!require_same_form(SELF, other || ej_array_from_numpy(source, &from), &from)) return NULL;
    ej_array to = SELF->array;
    if (other && other->order == SELF->order) {
        to = ej_ndarray_stored(SELF);
        from = ej_ndarray_stored(other);
    }
    ej_buffer *held = other ? other->buffer : NULL;
    if (held) ej_buffer_retain(held);
    bool is_done = EJ_RECORD("copy", "(OO)", self, source) &&
                   ej_ndarray_transfer(SELF, &to, &from) && EJ_RECORD("settle", "()");
    ej_buffer_release(held);
    return is_done ? Py_NewRef(Py_None) : NULL;
}
