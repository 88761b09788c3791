/* The classes by which lowering knows fields, structs and their types. The package subclasses them.
 */
#ifndef EJ_PYTHON_AGGREGATE_H
#define EJ_PYTHON_AGGREGATE_H

#include "python-bindings/native/native.h"

/* A field has the attributes `_storage` (None until it is placed) and `_origin`: its first index,
 * or None if that is all zeros. A field of structs has `_members`, a dict of fields (for others,
 * None), and `_type` instead. */
extern PyTypeObject ej_field_class;

/* The base of ti.Tensor. It wraps one field or ndarray, `_wrapped`, for all of its life. */
typedef struct {
    PyObject_HEAD
    PyObject *wrapped;
} ej_tensor;

extern PyTypeObject ej_tensor_class;

static inline bool ej_is_tensor(PyObject *object) {
    return PyObject_TypeCheck(object, &ej_tensor_class);
}

/* What a tensor wraps; any other object as it is. Borrowed. */
static inline PyObject *ej_unwrapped(PyObject *object) {
    return ej_is_tensor(object) ? ((ej_tensor *)object)->wrapped : object;
}

/* An object whose repr says all that calling it depends on, and so is its fingerprint. */
extern PyTypeObject ej_described_class;

typedef struct {
    PyObject_HEAD
    PyObject *entries; /* name -> value */
    PyObject *type;    /* with `methods`, a dict of funcs; or None */
} ej_struct;

extern PyTypeObject ej_struct_class;

static inline bool ej_is_field(PyObject *object) {
    return PyObject_TypeCheck(object, &ej_field_class);
}
static inline bool ej_is_struct(PyObject *object) {
    return PyObject_TypeCheck(object, &ej_struct_class);
}

/* An instance of ti.Struct. */
PyObject *ej_struct_create(PyObject *entries, PyObject *type);

#endif
