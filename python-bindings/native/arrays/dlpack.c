/* The structs are those of DLPack's ABI, version 1, of which Debian's header is too old to know. */
#include "python-bindings/native/arrays/dlpack.h"

#include "runtime/buffer.h"
#include "runtime/dlpack.h"

#define OLD_NAME "dltensor"
#define VERSIONED_NAME "dltensor_versioned"

enum { MAJOR_VERSION = 1, FLAG_READ_ONLY = 1 };

typedef struct old_tensor {
    ej_dl_tensor tensor;
    void *context;
    void (*deleter)(struct old_tensor *self);
} old_tensor;

typedef struct versioned_tensor {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    ej_dl_tensor tensor;
} versioned_tensor;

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
    ej_dl_tensor described = {array->data,
                              EJ_DL_CUDA,
                              ej_device_describe(ej_buffer_device(buffer))->number,
                              (int32_t)array->ndim,
                              ej_dl_type_of(array->dtype),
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
    const ej_dl_tensor *given =
        versioned ? &versioned->tensor : PyCapsule_GetPointer(capsule, OLD_NAME);
    if (!given) return false;
    if (versioned && versioned->major != MAJOR_VERSION)
        return PyErr_Format(PyExc_TypeError, "it is of DLPack %u, not %d", versioned->major,
                            MAJOR_VERSION);
    if (!ej_dl_read(given, array))
        return PyErr_Format(PyExc_TypeError,
                            "kernels take no array of its type, or with so many axes");
    array->read_only = versioned && versioned->flags & FLAG_READ_ONLY;
    array->on_device = true;
    return true;
}
