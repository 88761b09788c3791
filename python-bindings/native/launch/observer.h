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
 * is the array that is copied in, or the element's value. Either may be NULL. */
static inline bool ej_observe_write(PyObject *storage, PyObject *key, PyObject *source) {
    return !ej_observer() || ej_observer_tell_write(storage, key, source);
}

/* An observer of this class records a pipeline, and is told more: see emberjit.pipeline._recorder.
 */
extern PyTypeObject ej_recorder_class;

static inline bool ej_is_recording(void) {
    PyObject *observer = ej_observer();
    return observer && PyObject_TypeCheck(observer, &ej_recorder_class);
}

/* Calls a method of the observer. The format is Py_BuildValue's, for a tuple. */
bool ej_observer_tell(const char *method, const char *format, ...);
#define EJ_RECORD(...) (!ej_is_recording() || ej_observer_tell(__VA_ARGS__))

/* Calls a method of `object` that takes no arguments, out of the observer's sight. */
PyObject *ej_call_unobserved(PyObject *object, const char *method);

bool ej_observer_init(PyObject *module);

#endif
