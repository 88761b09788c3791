/* What reads.c offers beyond the calls in lowering.h. Results are borrowed from the lowering. */
#ifndef EJ_PYTHON_READS_H
#define EJ_PYTHON_READS_H

#include "python-bindings/native/lowering.h"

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
