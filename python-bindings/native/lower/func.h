/* Calls of funcs, and the bodies and returns of funcs and kernels. */
#ifndef EJ_PYTHON_LOWER_FUNC_H
#define EJ_PYTHON_LOWER_FUNC_H

#include "python-bindings/native/lower/lowering.h"

extern PyTypeObject ej_func_class, ej_real_func_class;

static inline bool ej_is_func(PyObject *object) {
    return PyObject_TypeCheck(object, &ej_func_class);
}

/* Arguments as in a vectorcall. */
typedef struct {
    PyObject *const *items;
    Py_ssize_t count;
    PyObject *keywords; /* a tuple of names for the items after `count`, or NULL */
} ej_arguments;

static inline Py_ssize_t ej_arguments_total(ej_arguments arguments) {
    return arguments.count + (arguments.keywords ? PyTuple_GET_SIZE(arguments.keywords) : 0);
}

PyObject *ej_lower_func_call(ej_lowering *lw, PyObject *object, ej_arguments arguments);
bool ej_lower_return(ej_lowering *lw, PyObject *node);

/* Lowers a function's body with an object for each parameter. Gives the shape of its result. */
PyObject *ej_lower_body(ej_lowering *lw, ej_function_object *function, PyObject *const *parameters);

#endif
