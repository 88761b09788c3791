#include "python-bindings/native/record/function.h"

#include "python-bindings/native/record/fingerprint.h"

#define SELF ((ej_function_object *)self)

PyObject *ej_function_new(PyTypeObject *class, PyObject *arguments, vectorcallfunc call) {
    PyObject *function, *definition;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyFunction_Type, &function, &definition)) return NULL;
    PyObject *self = class->tp_alloc(class, 0);
    if (!self) return NULL;
    static uint64_t serials;
    SELF->serial = ++serials;
    SELF->call = call;
    SELF->function = Py_NewRef(function);
    SELF->definition = Py_NewRef(definition);
    return self;
}

bool ej_function_prepare(ej_function_object *function) {
    if (function->parameters) return true;
    PyObject *signature = PyObject_CallMethodNoArgs(function->definition, EJ_NAME(signature)),
             *parameters, *result;
    const char *identity;
    Py_ssize_t size;
    uint32_t traits;
    bool is_parsed =
        signature && PyArg_ParseTuple(signature, "O!O!y#I", &PyTuple_Type, &parameters,
                                      &PyTuple_Type, &result, &identity, &size, &traits);
    ej_bytes bytes = {0};
    if (is_parsed) ej_write_blob(&bytes, (ej_span){identity, (size_t)size});
    is_parsed = is_parsed && ej_write_code(ej_function_code(function), &bytes);
    ej_hash fingerprint = ej_hash_consume(&bytes);
    if (is_parsed && !function->parameters) { /* another thread may have got there first */
        function->fingerprint = fingerprint;
        function->traits = traits;
        function->result = Py_NewRef(result);
        function->parameters = Py_NewRef(parameters);
    }
    Py_XDECREF(signature);
    return is_parsed;
}

Py_ssize_t ej_parameter_position(PyObject *parameters, PyObject *name) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(parameters); i++) {
        PyObject *known = EJ_FIELD(PyTuple_GET_ITEM(parameters, i), NAME);
        if (known == name || PyUnicode_Compare(known, name) == 0) return i;
    }
    return -1;
}

PyObject *ej_function_default(const ej_function_object *function, Py_ssize_t position) {
    PyObject *defaults = PyFunction_GET_DEFAULTS(function->function);
    Py_ssize_t index =
        defaults ? position - ej_function_code(function)->co_argcount + PyTuple_GET_SIZE(defaults)
                 : -1;
    return index >= 0 && index < PyTuple_GET_SIZE(defaults) ? PyTuple_GET_ITEM(defaults, index)
                                                            : NULL;
}

bool ej_function_bind(const ej_function_object *function, PyObject *const *arguments,
                      Py_ssize_t count, PyObject *keywords, PyObject **bound, PyObject *error) {
    PyObject *name = ej_function_code(function)->co_name;
    Py_ssize_t wanted = PyTuple_GET_SIZE(function->parameters);
    if (count > wanted)
        return PyErr_Format(error, "%U() takes %zd arguments, but got %zd", name, wanted, count);
    for (Py_ssize_t i = 0; i < wanted; i++) bound[i] = i < count ? arguments[i] : NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, i);
        Py_ssize_t position = ej_parameter_position(function->parameters, keyword);
        if (position < 0) return PyErr_Format(error, "%U() has no parameter `%U`", name, keyword);
        if (bound[position])
            return PyErr_Format(error, "%U() got two arguments for `%U`", name, keyword);
        bound[position] = arguments[count + i];
    }
    for (Py_ssize_t i = count; i < wanted; i++)
        if (!bound[i] && !ej_function_default(function, i))
            return PyErr_Format(error, "%U() needs an argument for `%U`", name,
                                EJ_FIELD(PyTuple_GET_ITEM(function->parameters, i), NAME));
    return true;
}

static int function_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(SELF->function);
    Py_VISIT(SELF->definition);
    Py_VISIT(SELF->parameters);
    Py_VISIT(SELF->result);
    Py_VISIT(SELF->dict);
    return 0;
}

/* Every cycle through one of these passes through a dict or a cell, which breaks it. */
static void function_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    if (SELF->weak_references) PyObject_ClearWeakRefs(self);
    Py_XDECREF(SELF->function);
    Py_XDECREF(SELF->definition);
    Py_XDECREF(SELF->parameters);
    Py_XDECREF(SELF->result);
    Py_XDECREF(SELF->dict);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *function_bind_instance(PyObject *self, PyObject *instance,
                                        PyObject *Py_UNUSED(class)) {
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *function_repr(PyObject *self) {
    return PyUnicode_FromFormat("<%s %U>", Py_TYPE(self)->tp_name,
                                ej_function_code(SELF)->co_qualname);
}

static PyObject *ask_pickling(const char *name, PyObject *self, PyObject *argument) {
    PyObject *function = ej_package_object("emberjit._pickling", name);
    if (function) Py_SETREF(function, PyObject_CallFunctionObjArgs(function, self, argument, NULL));
    return function;
}

static PyObject *function_reduce(PyObject *self, PyObject *protocol) {
    return ask_pickling("reduce", self, protocol);
}

static PyObject *get_carrier(PyObject *self, void *Py_UNUSED(closure)) {
    return ask_pickling("carrier", self, NULL);
}

static PyObject *get_definition(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(SELF->definition);
}

PyTypeObject ej_function_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Function",
    .tp_doc = "A function in the kernel language.",
    .tp_basicsize = sizeof(ej_function_object),
    .tp_flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_vectorcall_offset = offsetof(ej_function_object, call),
    .tp_dictoffset = offsetof(ej_function_object, dict),
    .tp_weaklistoffset = offsetof(ej_function_object, weak_references),
    .tp_getset =
        (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL},
                        {"_carrier", get_carrier, NULL, NULL, NULL},
                        {"_definition", get_definition, NULL, NULL, NULL},
                        {0}},
    .tp_methods = (PyMethodDef[]){{"__reduce_ex__", function_reduce, METH_O, NULL}, {0}},
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = function_bind_instance,
    .tp_repr = function_repr,
    .tp_traverse = function_traverse,
    .tp_dealloc = function_dealloc,
};
