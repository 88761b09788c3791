/* NumPy has no hook for reading an array, and one that a subclass adds is lost by np.asarray and
 * missing from the views made earlier. So while a guard is on, NumPy's own functions and methods
 * are replaced by interceptors, each of which makes the real call and then tells a listener of it.
 * emberjit._guard chooses what to replace, and puts it all back. This file has the parts that
 * Python cannot do: changing a built-in type or function in place. */
#include "python-bindings/native/arrays/intercept.h"

#include "python-bindings/native/arrays/convert.h"

/* ---- The listener ---- */

static PyObject *listener;
static _Thread_local bool is_listening; /* it is not told of its own calls */

static bool tell(const char *name, PyObject *arguments, PyObject *keywords, PyObject *result) {
    if (!listener || is_listening) return true;
    PyObject *told = Py_NewRef(listener);
    is_listening = true;
    PyObject *answer =
        PyObject_CallFunction(told, "sOOO", name, arguments, keywords ?: Py_None, result);
    is_listening = false;
    Py_DECREF(told);
    Py_XDECREF(answer);
    return answer;
}

/* NumPy's own. A subclass that is defined meanwhile keeps get_buffer for good. */
static getbufferproc plain_get_buffer;
static PySequenceMethods plain_sequence;

static int get_buffer(PyObject *array, Py_buffer *view, int flags) {
    PyObject *arguments = PyTuple_Pack(1, array);
    bool is_told = arguments && tell("data", arguments, NULL, Py_True);
    Py_XDECREF(arguments);
    return is_told ? plain_get_buffer(array, view, flags) : -1;
}

/* A class such as np.float64 converts a whole array too, and its constructor is no attribute that
 * can be replaced. */
static struct {
    PyTypeObject *class;
    newfunc plain_new;
} numbers[EJ_DTYPE_COUNT];

static PyObject *new_number(PyTypeObject *class, PyObject *arguments, PyObject *keywords) {
    int dtype = 1;
    while (!PyType_IsSubtype(class, numbers[dtype].class)) dtype++;
    PyObject *result = numbers[dtype].plain_new(class, arguments, keywords);
    if (result && !tell("astype", arguments, NULL, result)) Py_CLEAR(result);
    return result;
}

static PyObject *listen_to_numpy(PyObject *Py_UNUSED(module), PyObject *next) {
    PyTypeObject *array = ej_numpy_array_class;
    if (!plain_get_buffer) {
        plain_get_buffer = array->tp_as_buffer->bf_getbuffer;
        plain_sequence = *array->tp_as_sequence;
        for (int dtype = 1; dtype < EJ_DTYPE_COUNT; dtype++) {
            numbers[dtype].class = ej_numpy_class_of((ej_dtype)dtype);
            numbers[dtype].plain_new = numbers[dtype].class->tp_new;
        }
    }
    Py_XSETREF(listener, next == Py_None ? NULL : Py_NewRef(next));
    array->tp_as_buffer->bf_getbuffer = listener ? get_buffer : plain_get_buffer;
    for (int dtype = 1; dtype < EJ_DTYPE_COUNT; dtype++)
        numbers[dtype].class->tp_new = listener ? new_number : numbers[dtype].plain_new;
    /* Putting __getitem__ back restores the slot for a mapping, but not that for a sequence. */
    if (!listener) *array->tp_as_sequence = plain_sequence;
    Py_RETURN_NONE;
}

/* ---- Interceptors ---- */

typedef struct {
    PyObject_HEAD
    PyObject *original, *name;
    PyMethodDef definition; /* what a redirected function has in place of its own */
} interceptor;

#define SELF ((interceptor *)self)

static PyObject *interceptor_new(PyTypeObject *class, PyObject *arguments,
                                 PyObject *Py_UNUSED(keywords)) {
    PyObject *original, *name;
    if (!PyArg_ParseTuple(arguments, "OU", &original, &name)) return NULL;
    PyObject *self = class->tp_alloc(class, 0);
    if (!self) return NULL;
    SELF->name = Py_NewRef(name);
    /* A built-in function is copied, since `redirect` changes the one that was given. */
    const PyCFunctionObject *function = (PyCFunctionObject *)original;
    SELF->original = PyCFunction_CheckExact(original)
                         ? PyCFunction_NewEx(function->m_ml, function->m_self, function->m_module)
                         : Py_NewRef(original);
    if (!SELF->original) Py_CLEAR(self);
    return self;
}

static void interceptor_dealloc(PyObject *self) {
    Py_XDECREF(SELF->original);
    Py_XDECREF(SELF->name);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *interceptor_call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    PyObject *result = PyObject_Call(SELF->original, arguments, keywords);
    if (result && !tell(PyUnicode_AsUTF8(SELF->name), arguments, keywords, result))
        Py_CLEAR(result);
    return result;
}

static PyObject *interceptor_bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(class)) {
    return instance ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *interceptor_attribute(PyObject *self, PyObject *name) {
    return PyObject_GetAttr(SELF->original, name);
}

static PyTypeObject interceptor_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Interceptor",
    .tp_doc = "Interceptor(original, name): calls a function or method, and tells the listener.",
    .tp_basicsize = sizeof(interceptor),
    .tp_new = interceptor_new,
    .tp_dealloc = interceptor_dealloc,
    .tp_call = interceptor_call,
    .tp_descr_get = interceptor_bind,
    .tp_getattro = interceptor_attribute,
};

/* ---- Putting them in place ---- */

static PyObject *call_redirected(PyObject *function, PyObject *const *values, size_t flagged_count,
                                 PyObject *names) {
    interceptor *self = EJ_OWNER(interceptor, definition, ((PyCFunctionObject *)function)->m_ml);
    return PyObject_Vectorcall((PyObject *)self, values, flagged_count, names);
}

/* The function keeps its identity and its hash, so `from numpy import array` is redirected too. */
static PyObject *redirect(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyCFunctionObject *function;
    interceptor *to;
    int is_on;
    if (!PyArg_ParseTuple(arguments, "O!O!p", &PyCFunction_Type, &function, &interceptor_class, &to,
                          &is_on))
        return NULL;
    const PyCFunctionObject *copy = (PyCFunctionObject *)to->original;
    if (!PyCFunction_CheckExact(to->original) || copy->m_ml->ml_meth != function->m_ml->ml_meth)
        return PyErr_Format(PyExc_ValueError, "the interceptor is not one of %R", function);
    /* The interpreter skips `vectorcall` if the flags are just the usual ones. This flag has no
     * meaning for a function. */
    to->definition = *copy->m_ml;
    to->definition.ml_flags |= METH_COEXIST;
    function->m_ml = is_on ? &to->definition : copy->m_ml;
    function->vectorcall = is_on ? call_redirected : copy->vectorcall;
    Py_RETURN_NONE;
}

static PyObject *set_type_attribute(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyTypeObject *type;
    PyObject *name, *value;
    if (!PyArg_ParseTuple(arguments, "O!UO", &PyType_Type, &type, &name, &value)) return NULL;
    unsigned long immutable = type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE;
    type->tp_flags &= ~immutable;
    int status = PyObject_SetAttr((PyObject *)type, name, value);
    type->tp_flags |= immutable;
    /* A call would skip a replaced __call__ if it could still use vectorcall. */
    type->tp_flags &= ~Py_TPFLAGS_HAVE_VECTORCALL;
    if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

bool ej_intercept_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"listen_to_numpy", listen_to_numpy, METH_O,
         "Sets what is called with (name, arguments, keywords, result), or None."},
        {"redirect", redirect, METH_VARARGS,
         "Sends a built-in function's calls to its interceptor, which the caller keeps, or stops."},
        {"set_type_attribute", set_type_attribute, METH_VARARGS,
         "Does setattr on a built-in type of NumPy's."},
        {0}};
    return PyModule_AddType(module, &interceptor_class) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
