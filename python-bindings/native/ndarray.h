/* The storage behind `ti.Ndarray`: a layout over a buffer, which `reset` releases. */
#ifndef EJ_PYTHON_NDARRAY_H
#define EJ_PYTHON_NDARRAY_H

#include "python-bindings/native/native.h"

typedef struct {
    PyObject_HEAD
    ej_buffer *buffer; /* NULL after a reset */
    ej_type element;
    ej_layout layout;
    bool is_planar; /* each component has a row-major plane of its own */
    ej_array array; /* its last axes are the element's */
    ej_link link;
} ej_ndarray;

extern PyTypeObject ej_ndarray_class;

/* NULL, with no exception, for any other object. */
static inline ej_ndarray *ej_as_ndarray(PyObject *object) {
    return PyObject_TypeCheck(object, &ej_ndarray_class) ? (ej_ndarray *)object : NULL;
}

void ej_ndarrays_release(void);

#endif
