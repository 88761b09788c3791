/* The structs are those of DLPack's ABI, version 1, of which Debian's header is too old to know. */
#include "python-bindings/native/dlpack.h"

#include "runtime/buffer.h"

#define OLD_NAME "dltensor"
#define VERSIONED_NAME "dltensor_versioned"

enum { MAJOR_VERSION = 1, DEVICE_CUDA = 2, FLAG_READ_ONLY = 1 };
enum { CODE_INT, CODE_UINT, CODE_FLOAT, CODE_BOOL = 6 };

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} number_type;

typedef struct {
    void *data;
    int32_t device_type, device_number, ndim;
    number_type dtype;
    int64_t *shape, *strides; /* strides count components, and are NULL if row-major */
    uint64_t offset_bytes;
} tensor;

typedef struct old_tensor {
    tensor tensor;
    void *context;
    void (*deleter)(struct old_tensor *self);
} old_tensor;

typedef struct versioned_tensor {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    tensor tensor;
} versioned_tensor;

static number_type type_of(ej_dtype dtype) {
    uint8_t code = dtype == EJ_U1              ? CODE_BOOL
                   : ej_dtype_is_float(dtype)  ? CODE_FLOAT
                   : ej_dtype_is_signed(dtype) ? CODE_INT
                                               : CODE_UINT;
    return (number_type){code, (uint8_t)(8 * ej_dtype_bytes(dtype)), 1};
}

/* ---- Writing ---- */

typedef struct {
    old_tensor old;
    versioned_tensor versioned;
    ej_buffer *buffer;
    ej_array array;
} export;

/* It needs no GIL. */
static void export_destroy(export *self) {
    ej_buffer_release(self->buffer);
    free(self);
}

static void delete_old(old_tensor *self) { export_destroy(self->context); }
static void delete_versioned(versioned_tensor *self) { export_destroy(self->context); }

/* A consumer renames the capsule, and then calls the deleter itself. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, OLD_NAME)) delete_old(PyCapsule_GetPointer(capsule, OLD_NAME));
    if (PyCapsule_IsValid(capsule, VERSIONED_NAME))
        delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED_NAME));
}

PyObject *ej_dlpack_write(const ej_array *array, ej_buffer *buffer, bool is_versioned) {
    export *self = ej_heap_alloc(sizeof *self);
    ej_buffer_retain(self->buffer = buffer);
    self->array = *array;
    for (uint32_t axis = 0; axis < array->ndim; axis++)
        self->array.strides_bytes[axis] /= ej_dtype_bytes(array->dtype);
    tensor described = {array->data,
                        DEVICE_CUDA,
                        ej_device_describe(ej_buffer_device(buffer))->number,
                        (int32_t)array->ndim,
                        type_of(array->dtype),
                        self->array.shape,
                        self->array.strides_bytes};
    self->old = (old_tensor){described, self, delete_old};
    self->versioned = (versioned_tensor){MAJOR_VERSION, 0, self, delete_versioned, 0, described};
    PyObject *capsule = is_versioned
                            ? PyCapsule_New(&self->versioned, VERSIONED_NAME, destroy_capsule)
                            : PyCapsule_New(&self->old, OLD_NAME, destroy_capsule);
    if (!capsule) export_destroy(self);
    return capsule;
}

/* ---- Reading ---- */

bool ej_dlpack_read(PyObject *capsule, ej_array *array) {
    const versioned_tensor *versioned = PyCapsule_IsValid(capsule, VERSIONED_NAME)
                                            ? PyCapsule_GetPointer(capsule, VERSIONED_NAME)
                                            : NULL;
    const tensor *given = versioned ? &versioned->tensor : PyCapsule_GetPointer(capsule, OLD_NAME);
    if (!given) return false;
    if (versioned && versioned->major != MAJOR_VERSION)
        return PyErr_Format(PyExc_TypeError, "it is of DLPack %u, not %d", versioned->major,
                            MAJOR_VERSION);
    ej_dtype dtype = EJ_VOID;
    for (int each = 1; each < EJ_DTYPE_COUNT; each++) {
        number_type known = type_of((ej_dtype)each);
        if (memcmp(&known, &given->dtype, sizeof known) == 0) dtype = (ej_dtype)each;
    }
    if (!dtype || (uint32_t)given->ndim > EJ_COUNT_OF(array->shape))
        return PyErr_Format(PyExc_TypeError,
                            "kernels take no array of its type, or with so many axes");
    *array = ej_array_contiguous((char *)given->data + given->offset_bytes, dtype,
                                 (uint32_t)given->ndim, given->shape);
    for (uint32_t axis = 0; given->strides && axis < array->ndim; axis++)
        array->strides_bytes[axis] = given->strides[axis] * ej_dtype_bytes(dtype);
    array->read_only = versioned && versioned->flags & FLAG_READ_ONLY;
    array->on_device = true;
    return true;
}
