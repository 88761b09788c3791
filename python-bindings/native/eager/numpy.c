#include "python-bindings/native/eager/numpy.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/ndarray.h"

/* NumPy is quicker to make a small array. A large one of ours is aligned, and may be reused memory,
 * which costs no page faults. */
enum { LEAST_OWN_BYTES = 1 << 16 };

static bool is_faster(const ej_array *model, uint32_t axis, uint32_t other) {
    int64_t stride = model ? llabs(model->strides_bytes[axis]) : 0;
    return stride && stride < llabs(model->strides_bytes[other]);
}

static PyObject *in_own_memory(ej_array *layout, const uint32_t *order) {
    int64_t shape[EJ_COUNT_OF(layout->shape)];
    for (uint32_t i = 0; i < layout->ndim; i++) shape[i] = layout->shape[order[i]];
    ej_array packed;
    ej_buffer *buffer;
    ej_diag diag;
    if (ej_array_reserve(NULL, layout->dtype, layout->ndim, shape, &packed, &buffer, &diag) !=
        EJ_OK)
        return ej_raise(&diag);
    layout->data = packed.data;
    PyObject *owner = ej_buffer_owner(buffer);
    ej_buffer_release(buffer);
    if (owner) Py_SETREF(owner, ej_array_to_numpy(layout, owner));
    return owner;
}

PyObject *ej_eager_numpy_result(ej_dtype dtype, uint32_t ndim, const int64_t *shape,
                                const ej_array *model) {
    ej_array layout;
    layout.dtype = dtype;
    layout.ndim = ndim;
    uint32_t order[EJ_COUNT_OF(layout.shape)]; /* slowest first */
    for (uint32_t axis = 0; axis < ndim; axis++) {
        uint32_t at = axis;
        for (; at && is_faster(model, order[at - 1], axis); at--) order[at] = order[at - 1];
        order[at] = axis;
    }
    double bytes = ej_dtype_bytes(dtype); /* which cannot overflow */
    for (uint32_t i = ndim; i-- > 0;) {
        layout.shape[order[i]] = shape[order[i]];
        layout.strides_bytes[order[i]] = (int64_t)EJ_MIN(bytes, 0x1p62);
        bytes *= (double)shape[order[i]];
    }
    return bytes < LEAST_OWN_BYTES ? ej_numpy_reserve(&layout) : in_own_memory(&layout, order);
}
