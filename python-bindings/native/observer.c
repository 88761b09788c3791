#include "python-bindings/native/observer.h"

size_t ej_observed_threads;
static _Thread_local PyObject *observer;

PyObject *ej_observer_of_thread(void) { return observer; }

/* Steals `next`, and gives the one that it replaces. */
static PyObject *exchange(PyObject *next) {
    PyObject *previous = observer;
    ej_observed_threads += (size_t)(next != NULL) - (previous != NULL);
    observer = next;
    return previous;
}

PyObject *ej_observer_launch(PyObject *kernel, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    if (!tuple) return NULL;
    for (Py_ssize_t i = 0; i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(arguments[i]));
    PyObject *told = exchange(NULL);
    PyObject *result = PyObject_CallMethod(told, "launch", "ON", kernel, tuple);
    Py_XDECREF(exchange(told));
    return result;
}

bool ej_observer_tell_write(PyObject *storage, PyObject *key, PyObject *source) {
    PyObject *told = exchange(NULL);
    PyObject *result =
        PyObject_CallMethod(told, "write", "OOO", storage, key ?: Py_Ellipsis, source ?: Py_None);
    Py_XDECREF(exchange(told));
    Py_XDECREF(result);
    return result;
}

static PyObject *observe(PyObject *Py_UNUSED(module), PyObject *next) {
    return exchange(next == Py_None ? NULL : Py_NewRef(next)) ?: Py_NewRef(Py_None);
}

bool ej_observer_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"observe", observe, METH_O,
         "Sets this thread's observer, or None, and gives the one before."},
        {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
