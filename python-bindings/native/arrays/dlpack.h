/* DLPack capsules of arrays on a GPU. NumPy makes and reads those of arrays on the host. */
#ifndef EJ_PYTHON_DLPACK_H
#define EJ_PYTHON_DLPACK_H

#include "python-bindings/native/native.h"

/* A capsule that holds a reference to `buffer`. */
PyObject *ej_dlpack_write(const ej_array *array, ej_buffer *buffer, bool is_versioned);

/* The capsule is not consumed, and keeps the memory alive. */
bool ej_dlpack_read(PyObject *capsule, ej_array *array);

#endif
