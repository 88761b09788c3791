/* Proxies: the Python objects that stand for what the builder holds. */
#ifndef EJ_PYTHON_LOWER_PROXY_H
#define EJ_PYTHON_LOWER_PROXY_H

#include "python-bindings/native/lower/lowering.h"

typedef enum { EJ_PROXY_VALUE, EJ_PROXY_ARRAY, EJ_PROXY_STRUCT, EJ_PROXY_RANGE } ej_proxy_role;

typedef struct {
    PyObject_HEAD
    uint64_t serial;
    ej_proxy_role role;
    ej_value value; /* of an array, 0 until it is used */
    ej_range range;
    uint32_t read;       /* of an array or a struct */
    PyObject *parameter; /* their annotation (or an element's array's), or NULL; it lasts as long as
                            the kernel */
} ej_proxy;

extern PyTypeObject ej_proxy_class;

static inline ej_proxy *ej_as_proxy(PyObject *object) {
    return Py_IS_TYPE(object, &ej_proxy_class) ? (ej_proxy *)object : NULL;
}
static inline bool ej_has_role(PyObject *object, ej_proxy_role role) {
    return ej_as_proxy(object) && ej_as_proxy(object)->role == role;
}

ej_proxy *ej_proxy_create(ej_lowering *lw, ej_proxy_role role);

/* Raises if the proxy was made while another kernel was being lowered. */
bool ej_proxy_check(const ej_lowering *lw, PyObject *proxy);

/* A proxy for what the builder has just given, or the builder's error. */
PyObject *ej_wrap(ej_lowering *lw, ej_value value);

/* The builder's value for a proxy, a number, a Vector or Matrix, or a list of such. */
ej_value ej_unwrap(ej_lowering *lw, PyObject *object);
ej_value *ej_unwrap_all(ej_lowering *lw, PyObject *const *objects, Py_ssize_t count);

/* What a place, or an aggregate of places, holds now; any other object, NULL included, as it is. */
PyObject *ej_settle(ej_lowering *lw, PyObject *object);

/* Whether it becomes a variable when assigned: a kernel value, a number, a Vector or a Matrix. */
bool ej_is_numeric(PyObject *object);

/* Whether the builder must decide on it as a condition: a Matrix has a truth for each component. */
static inline bool ej_is_run_time(PyObject *object) {
    return ej_as_proxy(object) || ej_is_instance(object, ej_py.Matrix);
}

static inline bool ej_is_sequence(PyObject *object) {
    return PyTuple_CheckExact(object) || PyList_CheckExact(object);
}

#endif
