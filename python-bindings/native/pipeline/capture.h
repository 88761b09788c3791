/* What a pipeline's recorder is told of launches and of memory.
 *
 * Memory is (address, dtype, shape, strides_bytes, on_device, owner), where the owner keeps it
 * alive, even through a reset. A launch is (name, whether it returns a value, its leaves). A leaf
 * is None if the code does not use it. Otherwise it is (path, the object that was given, the memory
 * of an array or the bytes of a value, dtype, whether it is read, whether it is written). */
#ifndef EJ_PYTHON_CAPTURE_H
#define EJ_PYTHON_CAPTURE_H

#include "python-bindings/native/eager/launch.h"
#include "python-bindings/native/launch/variant.h"

/* Takes an ndarray, a NumPy array or a view on the device. */
bool ej_array_of(PyObject *object, ej_array *array);

/* What keeps the memory of such an object alive. */
PyObject *ej_owner_of(PyObject *object);

PyObject *ej_capture_memory_steal(const ej_array *array, PyObject *owner);

/* For the results of the variant's reads, and a block that is filled from them. */
PyObject *ej_capture_launch(const ej_variant *variant, PyObject *const *results, const void *block);

/* Gives (a LoweredKernel, the launch), for a block whose slots are filled. */
PyObject *ej_capture_eager(PyObject *session, const ej_eager_form *form,
                           const ej_artifact *artifact, const void *block,
                           const ej_eager_value *values);

bool ej_capture_init(PyObject *module);

#endif
