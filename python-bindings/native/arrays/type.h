/* `ti.f32`, and vector and matrix types. Equal types are the same object. */
#ifndef EJ_PYTHON_TYPE_H
#define EJ_PYTHON_TYPE_H

#include "python-bindings/native/native.h"

typedef struct {
    PyObject_HEAD
    ej_type type;
    char default_kind; /* 'i', 'u' or 'f' if it follows the default types; the dtype is then EJ_VOID
                        */
} ej_type_object;

extern PyTypeObject ej_type_class;

static inline bool ej_is_type(PyObject *object) { return Py_IS_TYPE(object, &ej_type_class); }

/* Both are borrowed, since types live for ever. The second takes a type, `int`, `float`, `bool` or
 * a NumPy type, and gives NULL with no exception for anything else. */
PyObject *ej_type_object_of(ej_type type);
PyObject *ej_type_coerce(PyObject *object);

/* With `int` and `float` replaced. The dtype is EJ_VOID if the type leaves it open. */
ej_type ej_type_resolve(PyObject *object, const ej_options *options);

/* Coerces and resolves, or raises TypeError. */
bool ej_type_from_python(PyObject *object, const ej_options *options, ej_type *type);

/* (), (rows,) or (rows, columns). */
PyObject *ej_type_shape(ej_type type);

extern PyMethodDef ej_type_functions[];

#endif
