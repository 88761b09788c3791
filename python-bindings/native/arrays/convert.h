/* Between Python's numbers and NumPy's arrays on one side, and memory on the other. This is the
 * only file that uses NumPy's C API. */
#ifndef EJ_PYTHON_CONVERT_H
#define EJ_PYTHON_CONVERT_H

#include "python-bindings/native/native.h"

bool ej_convert_init(void);

extern PyTypeObject *ej_numpy_array_class;

/* 'b', 'i' or 'f' for a bool, integer or float, of Python's or NumPy's or a subclass; else 0. */
char ej_number_kind(PyObject *object);

bool ej_is_numpy_array(PyObject *object);
bool ej_is_numpy_scalar(PyObject *object);
bool ej_is_numpy_generic(PyObject *object); /* a scalar of any kind */
bool ej_is_numpy_dtype(PyObject *object);

/* For a NumPy dtype or scalar class; EJ_VOID for anything else, with no exception. */
ej_dtype ej_dtype_of_numpy_type(PyObject *object);
PyObject *ej_numpy_type_of(ej_dtype dtype);
PyTypeObject *ej_numpy_class_of(ej_dtype dtype); /* such as np.float32; borrowed */

/* False, with no exception, unless it is a NumPy array whose type and rank kernels can take. */
bool ej_array_from_numpy(PyObject *object, ej_array *array);

/* That of a NumPy array, of no subclass, that has axes and that kernels take; or EJ_VOID. */
ej_dtype ej_plain_numpy_dtype(PyObject *object);

/* How many components a NumPy array has, if its layout is compact; minus that, if only its
 * transpose's is; else 0. */
int64_t ej_numpy_flat_count(PyObject *object);

/* A NumPy view of a PyTorch, DLPack or buffer object. Anything else is given back as it is. */
PyObject *ej_view_foreign(PyObject *object);

/* A NumPy view that keeps `owner` alive, or with no owner, a copy. */
PyObject *ej_array_to_numpy(const ej_array *array, PyObject *owner);

/* As `np.asarray`. */
PyObject *ej_numpy_from_any(PyObject *object);

/* A NumPy array of any values, with a dtype, a shape and strides that leave no gaps. */
PyObject *ej_numpy_reserve(const ej_array *layout);

/* Appends a NumPy array's type, shape and values. Gives 0 if it holds objects, else 1. */
int ej_write_numpy_content(PyObject *object, ej_bytes *out);

typedef enum {
    EJ_EXACT, /* as for a kernel's argument: no float for an integer, and a matrix's own shape */
    EJ_CASTS  /* as for an assignment: floats are truncated, and a scalar fills a matrix */
} ej_conversion;

/* Stores a number, or a Vector, Matrix, array or nested list of them. The exception is a TypeError
 * that says what it got and what it needs. */
bool ej_store_python(void *to, ej_type type, PyObject *object, ej_conversion conversion);

/* A number, or a Matrix that holds a copy. */
PyObject *ej_load_python(const void *from, ej_type type);

#endif
