/* Calls of anything (call.c), and the functions of the language (builtins.c). */
#ifndef EJ_PYTHON_LOWER_CALL_H
#define EJ_PYTHON_LOWER_CALL_H

#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/lowering.h"

PyObject *ej_lower_call(ej_lowering *lw, PyObject *node);

/* Calls a func, a builtin, a type or Python code, with arguments that are lowered already. */
PyObject *ej_lower_call_with(ej_lowering *lw, PyObject *callable, ej_arguments arguments);

bool ej_builtins_init(PyObject *module);
bool ej_is_static_builtin(PyObject *object);
bool ej_builtin_takes_place(PyObject *object);
PyObject *ej_builtin_call(ej_lowering *lw, PyObject *object, ej_arguments arguments);

/* The builtin for a method of vectors and matrices, or NULL with no exception. */
PyObject *ej_builtin_method(PyObject *name);

/* The name of a function of the module `builtins`, or "". */
const char *ej_python_builtin_name(PyObject *callable);

/* What `abs`, `range` and others of Python's do in a kernel, where that is not just to call them.
 * Otherwise NULL, with no exception. */
PyObject *ej_python_builtin_call(ej_lowering *lw, PyObject *callable, ej_arguments arguments);

PyObject *ej_type_call(ej_lowering *lw, PyObject *object, ej_arguments arguments);

#endif
