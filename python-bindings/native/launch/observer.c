#include "python-bindings/native/launch/observer.h"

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

bool ej_observer_tell(const char *method, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *told = exchange(NULL);
    PyObject *result = arguments ? PyObject_GetAttrString(told, method) : NULL;
    if (result) Py_SETREF(result, PyObject_Call(result, arguments, NULL));
    Py_XDECREF(exchange(told));
    Py_XDECREF(arguments);
    Py_XDECREF(result);
    return result;
}

bool ej_observer_tell_write(PyObject *storage, PyObject *key, PyObject *source) {
    return ej_observer_tell("write", "(OOO)", storage, key ?: Py_Ellipsis, source ?: Py_None);
}

PyObject *ej_call_unobserved(PyObject *object, const char *method) {
    PyObject *hidden = exchange(NULL), *result = PyObject_CallMethod(object, method, NULL);
    Py_XDECREF(exchange(hidden));
    return result;
}

PyTypeObject ej_recorder_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.RecorderBase",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
};

static PyObject *observe(PyObject *Py_UNUSED(module), PyObject *next) {
    return exchange(next == Py_None ? NULL : Py_NewRef(next)) ?: Py_NewRef(Py_None);
}

static PyObject *recorder(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return Py_NewRef(ej_is_recording() ? observer : Py_None);
}

bool ej_observer_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"observe", observe, METH_O,
         "Sets this thread's observer, or None, and gives the one before."},
        {"recorder", recorder, METH_NOARGS, "This thread's observer if it records, or None."},
        {0}};
    return PyModule_AddType(module, &ej_recorder_class) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
