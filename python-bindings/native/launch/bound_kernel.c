#include "python-bindings/native/launch/bound_kernel.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject *method;
} bound_kernel;

#define METHOD(self) (((bound_kernel *)(self))->method)

static PyObject *bound_call(PyObject *self, PyObject *const *arguments, size_t flagged_count,
                            PyObject *keywords) {
    return PyObject_Vectorcall(METHOD(self), arguments, flagged_count, keywords);
}

PyObject *ej_kernel_bind(PyObject *kernel, PyObject *instance, PyObject *Py_UNUSED(class)) {
    if (!instance || instance == Py_None) return Py_NewRef(kernel);
    PyObject *self = ej_bound_kernel_class.tp_alloc(&ej_bound_kernel_class, 0);
    if (!self) return NULL;
    ((bound_kernel *)self)->call = bound_call;
    if (!(METHOD(self) = PyMethod_New(kernel, instance))) Py_CLEAR(self);
    return self;
}

/* It answers as its method does, `__class__` included, so `inspect` and `pickle` take it for one.
 */
static PyObject *bound_attribute(PyObject *self, PyObject *name) {
    PyObject *found = PyObject_GetAttr(METHOD(self), name);
    if (found && PyUnicode_CompareWithASCIIString(name, "grad") == 0)
        Py_SETREF(found, ej_kernel_bind(found, PyMethod_GET_SELF(METHOD(self)), NULL));
    else if (found && PyUnicode_CompareWithASCIIString(name, "resume") == 0)
        Py_SETREF(found, PyMethod_New(found, PyMethod_GET_SELF(METHOD(self))));
    return found;
}

static PyObject *bound_compare(PyObject *self, PyObject *other, int op) {
    return PyObject_RichCompare(METHOD(self),
                                Py_IS_TYPE(other, Py_TYPE(self)) ? METHOD(other) : other, op);
}

static Py_hash_t bound_hash(PyObject *self) { return PyObject_Hash(METHOD(self)); }
static PyObject *bound_repr(PyObject *self) { return PyObject_Repr(METHOD(self)); }

static int bound_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(METHOD(self));
    return 0;
}

static void bound_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(METHOD(self));
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ej_bound_kernel_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.BoundKernel",
    .tp_basicsize = sizeof(bound_kernel),
    .tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(bound_kernel, call),
    .tp_call = PyVectorcall_Call,
    .tp_getattro = bound_attribute,
    .tp_richcompare = bound_compare,
    .tp_hash = bound_hash,
    .tp_repr = bound_repr,
    .tp_traverse = bound_traverse,
    .tp_dealloc = bound_dealloc,
};
