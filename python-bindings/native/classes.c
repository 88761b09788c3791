#include "python-bindings/native/classes.h"

#include <structmember.h>

#define SELF ((ej_struct *)self)

PyTypeObject ej_field_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.FieldBase",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
};

static PyObject *tensor_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"impl", NULL};
    PyObject *wrapped;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O", names, &wrapped)) return NULL;
    PyObject *self = class->tp_alloc(class, 0);
    if (self) ((ej_tensor *)self)->wrapped = Py_NewRef(wrapped);
    return self;
}

static int tensor_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((ej_tensor *)self)->wrapped);
    return 0;
}

static void tensor_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((ej_tensor *)self)->wrapped);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ej_tensor_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.TensorBase",
    .tp_basicsize = sizeof(ej_tensor),
    .tp_flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = tensor_new,
    .tp_traverse = tensor_traverse,
    .tp_dealloc = tensor_dealloc,
    .tp_members =
        (PyMemberDef[]){{"_wrapped", T_OBJECT_EX, offsetof(ej_tensor, wrapped), READONLY, NULL},
                        {0}},
};

PyTypeObject ej_described_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Described",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
};

PyObject *ej_struct_create(PyObject *entries, PyObject *type) {
    PyTypeObject *class = (PyTypeObject *)ej_package_object("emberjit._struct", "Struct");
    PyObject *self = class ? class->tp_alloc(class, 0) : NULL;
    Py_XDECREF(class);
    if (!self) return NULL;
    SELF->entries = Py_NewRef(entries);
    SELF->type = Py_NewRef(type);
    return self;
}

static int struct_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(SELF->entries);
    Py_VISIT(SELF->type);
    return 0;
}

static int struct_clear(PyObject *self) {
    Py_CLEAR(SELF->entries);
    Py_CLEAR(SELF->type);
    return 0;
}

static void struct_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    struct_clear(self);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ej_struct_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.StructBase",
    .tp_basicsize = sizeof(ej_struct),
    .tp_flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_traverse = struct_traverse,
    .tp_clear = struct_clear,
    .tp_dealloc = struct_dealloc,
    .tp_members = (PyMemberDef[]){{"_entries", T_OBJECT_EX, offsetof(ej_struct, entries), 0, NULL},
                                  {"_type", T_OBJECT, offsetof(ej_struct, type), 0, NULL},
                                  {0}},
};
