#include "python-bindings/native/native.h"

ej_python_state ej_py;

PyObject *ej_session(void) {
    if (!ej_py.session) Py_XDECREF(PyObject_CallNoArgs(ej_py.start));
    return ej_py.session;
}

bool ej_run_deferred(void) {
    PyObject *call = ej_py.deferred;
    if (!call) return true;
    ej_py.deferred = NULL;
    Py_SETREF(call, PyObject_CallNoArgs(call));
    return ej_succeeded_steal(call);
}

PyObject *ej_package_object(const char *module, const char *name) {
    PyObject *object = PyImport_ImportModule(module);
    if (object) Py_SETREF(object, PyObject_GetAttrString(object, name));
    return object;
}

PyObject *ej_exception_class(ej_status status) {
    switch (status) {
    case EJ_ERROR_SYNTAX: return ej_py.KernelSyntaxError;
    case EJ_ERROR_NAME: return ej_py.KernelNameError;
    case EJ_ERROR_TYPE: return ej_py.KernelTypeError;
    case EJ_ERROR_LIMIT:
    case EJ_ERROR_INTERNAL: return ej_py.CompilationError;
    case EJ_ERROR_ARGUMENT: return ej_py.ArgumentError;
    case EJ_ERROR_INDEX: return ej_py.KernelIndexError;
    case EJ_ERROR_ZERO_DIVISION: return PyExc_ZeroDivisionError;
    case EJ_ERROR_ASSERTION: return ej_py.KernelAssertionError;
    case EJ_ERROR_MEMORY: return PyExc_MemoryError;
    case EJ_ERROR_INTERRUPTED: return PyExc_KeyboardInterrupt;
    case EJ_OK:
    case EJ_ERROR_SYSTEM: break;
    }
    return PyExc_RuntimeError;
}

PyObject *ej_raise(const ej_diag *diag) {
    if (diag->status == EJ_ERROR_INTERRUPTED && PyErr_Occurred()) return NULL; /* by a handler */
    return PyErr_Format(ej_exception_class(diag->status), "%s", diag->message);
}

PyObject *ej_exception_take(void) {
    PyObject *class, *exception, *traceback;
    PyErr_Fetch(&class, &exception, &traceback);
    PyErr_NormalizeException(&class, &exception, &traceback);
    if (traceback) PyException_SetTraceback(exception, traceback);
    Py_XDECREF(class);
    Py_XDECREF(traceback);
    return exception;
}

void ej_exception_restore_steal(PyObject *exception) {
    PyErr_Restore(Py_NewRef(Py_TYPE(exception)), exception, PyException_GetTraceback(exception));
}

void ej_link_join(ej_link *link, ej_link **list) {
    if (link->back) return;
    *link = (ej_link){*list, list};
    if (*list) (*list)->back = &link->next;
    *list = link;
}

void ej_link_leave(ej_link *link) {
    if (!link->back) return;
    *link->back = link->next;
    if (link->next) link->next->back = link->back;
    *link = (ej_link){0};
}
