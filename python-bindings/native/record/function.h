/* What kernels and funcs have in common: a Python function, its definition (source and signature,
 * from emberjit._definition), and matching a call's arguments to its parameters. */
#ifndef EJ_PYTHON_FUNCTION_H
#define EJ_PYTHON_FUNCTION_H

#include "python-bindings/native/native.h"

/* What a decorator's keywords say of a kernel or func. */
#define EJ_TRAITS(X) X(GRAPH, 1) X(CHECKPOINTS, 2) X(TOP_LEVEL, 4)
#define EJ_AS_TRAIT(name, bit) EJ_TRAIT_##name = (bit),
enum { EJ_TRAITS(EJ_AS_TRAIT) };

/* In place of a checkpoint's label: see ej_lower_resumable. */
#define EJ_NO_CHECKPOINT INT64_MIN

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    uint64_t serial; /* tells it from all others, with no reference to keep it alive */
    PyObject *function, *definition;
    PyObject *parameters, *result; /* NULL until ej_function_prepare */
    uint32_t traits;               /* 0 until then */
    ej_hash fingerprint;           /* of the source, the bytecode and the annotations */
    PyObject *dict, *weak_references;
} ej_function_object;

/* The base of the classes of funcs and kernels, which set `call`. */
extern PyTypeObject ej_function_class;

static inline bool ej_is_function(PyObject *object) {
    return PyObject_TypeCheck(object, &ej_function_class);
}

/* For a subclass's tp_new, which takes (function, definition). */
PyObject *ej_function_new(PyTypeObject *class, PyObject *arguments, vectorcallfunc call);

bool ej_function_prepare(ej_function_object *function);

static inline PyCodeObject *ej_function_code(const ej_function_object *function) {
    return (PyCodeObject *)PyFunction_GET_CODE(function->function);
}

/* Fills `bound` with a borrowed argument for each parameter, or NULL where the default applies.
 * Raises `error` if the call does not match. */
bool ej_function_bind(const ej_function_object *function, PyObject *const *arguments,
                      Py_ssize_t count, PyObject *keywords, PyObject **bound, PyObject *error);

/* The position of the parameter with this name, or -1. */
Py_ssize_t ej_parameter_position(PyObject *parameters, PyObject *name);

/* Borrowed; NULL, with no exception, if the parameter has none. */
PyObject *ej_function_default(const ej_function_object *function, Py_ssize_t position);

/* A parameter is an emberjit._annotations.Parameter: a tuple with these fields. */
typedef enum {
    EJ_PARAMETER_NAME,
    EJ_PARAMETER_KIND,
    EJ_PARAMETER_KEY,          /* text that tells annotations apart */
    EJ_PARAMETER_TYPE,         /* of a value, a constant, an array's element or a struct; or None */
    EJ_PARAMETER_NDIM,         /* of an array, or -1 */
    EJ_PARAMETER_ELEMENT_RANK, /* of an array, or -1 */
    EJ_PARAMETER_MEMBERS,      /* of a struct or tuple: parameters */
    EJ_PARAMETER_CLAMPS,       /* whether an array's indices are clamped */
    EJ_PARAMETER_IS_CONSTANT,  /* whether an array's derivatives are ignored */
    EJ_PARAMETER_TAKES_FIELD,  /* in place of an array, as ti.Tensor does */
    EJ_PARAMETER_TAKES_NONE    /* likewise */
} ej_parameter_field;

/* STRUCT is a Python dataclass, and RECORD a struct of the kernel language. */
#define EJ_PARAMETER_KINDS(X) \
    X(UNANNOTATED) X(VALUE) X(ARRAY) X(TEMPLATE) X(STRUCT) X(TUPLE) X(RECORD)
#define EJ_AS_KIND(name) EJ_KIND_##name,
typedef enum { EJ_PARAMETER_KINDS(EJ_AS_KIND) } ej_parameter_kind;

#define EJ_FIELD(parameter, field) PyTuple_GET_ITEM(parameter, EJ_PARAMETER_##field)

static inline ej_parameter_kind ej_kind_of(PyObject *parameter) {
    return (ej_parameter_kind)PyLong_AsLong(EJ_FIELD(parameter, KIND));
}

#endif
