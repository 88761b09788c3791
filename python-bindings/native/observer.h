/* The one hook that every launch, fill and copy passes, for whatever records them. While nothing
 * observes, it costs a test of one pointer. */
#ifndef EJ_PYTHON_OBSERVER_H
#define EJ_PYTHON_OBSERVER_H

#include "python-bindings/native/native.h"

/* This thread's, or NULL. It has the methods of emberjit._observer.Observer. */
PyObject *ej_observer_of_thread(void);
extern size_t ej_observed_threads;

static inline PyObject *ej_observer(void) {
    return ej_observed_threads ? ej_observer_of_thread() : NULL;
}

/* Has the observer run a launch. It is not told of what it does meanwhile. */
PyObject *ej_observer_launch(PyObject *kernel, PyObject *const *arguments, Py_ssize_t count);

bool ej_observer_tell_write(PyObject *storage, PyObject *key, PyObject *source);

/* Call before the host writes an ndarray: one element if there is a `key`, else all of it. `source`
 * is what is copied in. Either may be NULL. */
static inline bool ej_observe_write(PyObject *storage, PyObject *key, PyObject *source) {
    return !ej_observer() || ej_observer_tell_write(storage, key, source);
}

bool ej_observer_init(PyObject *module);

#endif
