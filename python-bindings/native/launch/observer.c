#include "python-bindings/native/launch/observer.h"

size_t ej_observer_count;
static _Thread_local PyObject *own_observer; /* NULL if it has none, or Py_False while hidden */
static PyObject *bystander;

PyObject *ej_observer_of_thread(void) {
    return own_observer == Py_False ? NULL : own_observer ?: bystander;
}

bool ej_thread_is_unobserved(void) { return !own_observer; }

static size_t count_of(const PyObject *observer) { return observer && observer != Py_False; }

/* Steals `next`, and gives the one that it replaces. */
static PyObject *exchange(PyObject **place, PyObject *next) {
    PyObject *previous = *place;
    ej_observer_count += count_of(next) - count_of(previous);
    *place = next;
    return previous;
}

PyObject *ej_call_hidden(PyObject *object, const char *method, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *result = arguments ? PyObject_GetAttrString(object, method) : NULL;
    PyObject *hidden = exchange(&own_observer, Py_NewRef(Py_False));
    if (result) Py_SETREF(result, PyObject_Call(result, arguments, NULL));
    Py_XDECREF(exchange(&own_observer, hidden));
    Py_XDECREF(arguments);
    return result;
}

PyObject *ej_observer_launch(PyObject *observer, PyObject *kernel, PyObject *const *arguments,
                             Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    if (!tuple) return NULL;
    for (Py_ssize_t i = 0; i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(arguments[i]));
    return ej_call_hidden(observer, "launch", "(ON)", kernel, tuple);
}

PyTypeObject ej_recorder_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.RecorderBase",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
};

static PyObject *observe(PyObject *Py_UNUSED(module), PyObject *next) {
    return exchange(&own_observer, next == Py_None ? NULL : Py_NewRef(next)) ?: Py_NewRef(Py_None);
}

static PyObject *set_bystander(PyObject *Py_UNUSED(module), PyObject *next) {
    Py_XDECREF(exchange(&bystander, next == Py_None ? NULL : Py_NewRef(next)));
    Py_RETURN_NONE;
}

static PyObject *recorder(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return Py_NewRef(ej_is_recording() ? own_observer : Py_None);
}

static PyObject *get_own_observer(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return Py_NewRef(count_of(own_observer) ? own_observer : Py_None);
}

static PyObject *is_observed(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return Py_NewRef(ej_observer() ? Py_True : Py_False);
}

bool ej_observer_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"observe", observe, METH_O,
         "Sets this thread's observer, and gives the one before. None stands for the bystander, "
         "and False for no one."},
        {"set_bystander", set_bystander, METH_O,
         "Sets the observer of the threads that have none of their own, or None."},
        {"is_observed", is_observed, METH_NOARGS, "Whether anything observes this thread."},
        {"own_observer", get_own_observer, METH_NOARGS,
         "The observer that this thread has set, or None."},
        {"recorder", recorder, METH_NOARGS, "This thread's observer if it records, or None."},
        {0}};
    return PyModule_AddType(module, &ej_recorder_class) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
