/* Every look at a Python object goes through these, which record it. Results are borrowed from the
 * lowering. */
#ifndef EJ_PYTHON_READS_H
#define EJ_PYTHON_READS_H

#include "python-bindings/native/lower/lowering.h"

/* Starts the record with the kernel. */
bool ej_reads_begin(ej_lowering *lw, PyObject *kernel);

/* The read that gave `object`; if there is none, one that holds in this process alone. Or -1. */
int64_t ej_read_position(ej_lowering *lw, PyObject *object);

/* Whether lowering made this instance, which may then hold kernel values. */
bool ej_is_made_here(ej_lowering *lw, PyObject *object);

/* A step from the current function: a global, a cell or a default. */
PyObject *ej_read_from_function(ej_lowering *lw, uint32_t function, ej_step_kind step,
                                uint32_t index, PyObject *name);

/* Something of the package's own. */
PyObject *ej_read_library(ej_lowering *lw, const char *module, const char *name);

/* A step from any object. A failure is recorded too, for callers that go on after it. */
PyObject *ej_read_step(ej_lowering *lw, PyObject *object, ej_step_kind step, PyObject *key);

/* A kernel's argument, or a member of a dataclass argument, as its annotation says. */
PyObject *ej_read_parameter(ej_lowering *lw, ej_read read, PyObject *parameter);

/* The builder's value for an array's proxy; the first call makes it a leaf. */
ej_value ej_read_array(ej_lowering *lw, PyObject *object);

/* The items of any iterable, vectors included, as a tuple. */
PyObject *ej_read_items(ej_lowering *lw, PyObject *object);

/* Records all that Python code could find in `object`, before any is given it. If `is_shallow`,
 * that code only moves the items about. */
bool ej_read_whole(ej_lowering *lw, PyObject *object, bool is_shallow);

/* `object`, or its proxy if it is an ndarray. For what Python code has given back. */
PyObject *ej_read_present(ej_lowering *lw, PyObject *object);

/* The read that gave this object, or -1 with no exception. */
int64_t ej_tracked_position(ej_lowering *lw, PyObject *object);

/* Whether a read gave this object, so that steps from it are recorded. */
bool ej_is_tracked(ej_lowering *lw, PyObject *object);

/* Makes the record need this very object, and so hold in this process alone. */
bool ej_read_pin(ej_lowering *lw, PyObject *object);

/* For an object that may be compared by identity. A record notes which reads gave the same object,
 * but not which gave different ones, so two that have one fingerprint are pinned. */
bool ej_read_distinct(ej_lowering *lw, PyObject *object);

/* A tuple of the tracked objects that iterators and dict views may hold, each given once. */
PyObject *ej_take_loose(ej_lowering *lw);

/* `isinstance` as a step. NULL, with no exception, if it needs none or cannot be one. */
PyObject *ej_read_isinstance(ej_lowering *lw, PyObject *object, PyObject *class);

#endif
