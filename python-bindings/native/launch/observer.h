/* The one hook that every launch, fill and copy passes, for whatever records them. While nothing
 * observes, it costs a test of one pointer. */
#ifndef EJ_PYTHON_OBSERVER_H
#define EJ_PYTHON_OBSERVER_H

#include "python-bindings/native/native.h"

/* This thread's own, or else the bystander, or NULL. It has the methods of
 * emberjit._observer.Observer. */
PyObject *ej_observer_of_thread(void);
extern size_t ej_observer_count;

static inline PyObject *ej_observer(void) {
    return ej_observer_count ? ej_observer_of_thread() : NULL;
}

/* Whether it has no observer of its own, and is not hidden either. */
bool ej_thread_is_unobserved(void);

/* Calls a method out of every observer's sight. The format is Py_BuildValue's, for a tuple. */
PyObject *ej_call_hidden(PyObject *object, const char *method, const char *format, ...);

/* Calls a method of the observer, if there is one. Gives false if that raises. */
#define EJ_OBSERVE(...) \
    (!ej_observer() || ej_succeeded_steal(ej_call_hidden(ej_observer(), __VA_ARGS__)))

/* Has an observer run a launch. */
PyObject *ej_observer_launch(PyObject *observer, PyObject *kernel, PyObject *const *arguments,
                             Py_ssize_t count);

/* Call before the host writes an ndarray: one element if there is a `key`, else all of it. `source`
 * is the array that is copied in, or the value that is stored. */
static inline bool ej_observe_write(PyObject *storage, PyObject *key, PyObject *source) {
    return EJ_OBSERVE("write", "(OOO)", storage, key ?: Py_Ellipsis, source);
}

/* An observer of this class records a pipeline, and is told more: see emberjit.pipeline._recorder.
 */
extern PyTypeObject ej_recorder_class;

static inline bool ej_is_recording(void) {
    PyObject *observer = ej_observer();
    return observer && PyObject_TypeCheck(observer, &ej_recorder_class);
}

#define EJ_RECORD(...) (!ej_is_recording() || EJ_OBSERVE(__VA_ARGS__))

bool ej_observer_init(PyObject *module);

#endif
