/* What every file of the extension shares: its state, interned names, and errors.
 *
 * Arguments are borrowed and results are new references, unless a header says otherwise. A function
 * that gives NULL or false, or a negative number, has set an exception. */
#ifndef EJ_PYTHON_NATIVE_H
#define EJ_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/diag.h"
#include "jit/jit.h"

/* clang-format off */
#define EJ_NAMES(X) \
    X(__code__) X(__emberjit_members__) X(__func__) X(__getattribute__) X(__module__) X(__name__) X(__qualname__) X(__self__) X(_name_) X(_value_) \
    X(__array__) X(__cuda_array_interface__) X(__dlpack__) X(_memory) X(mask) X(tolist) \
    X(_entries) X(_origin) X(_members) X(_storage) X(_type) X(_wrapped) X(axes) X(conversion) X(format_spec) \
    X(context_expr) X(items) X(optional_vars) X(qd_stream) \
    X(host) X(members) X(methods) X(name) X(shape) \
    X(annotation) X(arg) X(args) X(attr) X(body) X(bounds) X(col_offset) X(comparators) X(elt) \
    X(elts) X(end_col_offset) X(end_lineno) X(entries) X(func) X(generators) X(id) X(ifs) X(iter) \
    X(key) X(keys) X(keywords) X(left) X(lineno) X(lower) X(msg) X(op) X(operand) X(ops) X(orelse) \
    X(over) X(right) X(signature) X(slice) X(step) X(target) X(targets) X(test) X(tree) X(upper) \
    X(value) X(values)

/* What the package's Python side lends to this one: see `register`. */
#define EJ_HOOKS(X) \
    X(ArgumentError) X(KernelNameError) X(KernelSyntaxError) X(KernelTypeError) \
    X(CallError) X(KernelIndexError) X(KernelAssertionError) X(CompilationError) X(Enum) X(Matrix) X(MatrixView) X(grouped) \
    X(Viewable) X(construct) X(element) X(host_ops) X(identities) X(ndarray_classes) X(ndrange) X(start)
/* clang-format on */

#define EJ_AS_NAME_FIELD(name) PyObject *name_##name;
#define EJ_AS_HOOK_FIELD(name) PyObject *name;

/* Guarded by the GIL. There is one, since NumPy also supports one interpreter only. */
typedef struct {
    EJ_NAMES(EJ_AS_NAME_FIELD)
    EJ_HOOKS(EJ_AS_HOOK_FIELD)
    PyObject *session; /* a capsule of the ej_context; NULL before `init` and after `reset` */
    ej_counters past_counters;
    PyObject *deferred; /* what is called once, before the next launch or use of a field; or NULL */
} ej_python_state;

extern ej_python_state ej_py;

#define EJ_NAME(name) ej_py.name_##name

/* The current session, borrowed; it starts one with default options if there is none. Whatever runs
 * without the GIL holds a reference, so that `reset` cannot destroy the context under it. */
PyObject *ej_session(void);
static inline ej_context *ej_session_context(PyObject *session) {
    return PyCapsule_GetPointer(session, NULL);
}

/* Calls `ej_py.deferred`, if there is one. */
bool ej_run_deferred(void);

/* Something from a module of the package that is imported only when it is needed. */
PyObject *ej_package_object(const char *module, const char *name);

/* The class for a status, borrowed. */
PyObject *ej_exception_class(ej_status status);

/* Raises the exception for `diag`. Gives NULL. */
PyObject *ej_raise(const ej_diag *diag);

/* Clears and gives the current exception, or makes one current, stealing it. */
PyObject *ej_exception_take(void);
void ej_exception_restore_steal(PyObject *exception);

/* For a call whose result matters only if it is NULL. */
static inline bool ej_succeeded_steal(PyObject *result) {
    Py_XDECREF(result);
    return result;
}

static inline bool ej_is_instance(PyObject *object, PyObject *class) {
    return PyObject_TypeCheck(object, (PyTypeObject *)class);
}

/* An object's place in a list of those that `reset` must visit. Zero-initialise to begin. */
typedef struct ej_link {
    struct ej_link *next, **back;
} ej_link;

void ej_link_join(ej_link *link, ej_link **list);
void ej_link_leave(ej_link *link);

#define EJ_OWNER(type, field, pointer) ((type *)((char *)(pointer) - offsetof(type, field)))

/* For method tables, whose functions have several signatures. */
#define EJ_METHOD_OF(function) ((PyCFunction)(void (*)(void))(function))

#endif
