#include "python-bindings/native/arrays/type.h"

#include "python-bindings/native/arrays/convert.h"

static PyObject *find_or_make(ej_type type, char default_kind) {
    static PyObject *known;
    if (!known && !(known = PyDict_New())) return NULL;
    uint32_t fields[] = {type.dtype, type.rank, type.rows, type.columns, (uint32_t)default_kind};
    PyObject *key = PyBytes_FromStringAndSize((const char *)fields, sizeof fields);
    PyObject *found = key ? PyDict_GetItem(known, key) : NULL;
    ej_type_object *made = key && !found ? PyObject_New(ej_type_object, &ej_type_class) : NULL;
    if (made) {
        made->type = type;
        made->default_kind = default_kind;
        found = PyDict_SetDefault(known, key, (PyObject *)made);
        Py_DECREF(made);
    }
    Py_XDECREF(key);
    return found;
}

static PyObject *intern(ej_type type, char default_kind) {
    static PyObject *scalars[EJ_DTYPE_COUNT], *defaults[3]; /* which save making a key */
    if (type.rank) return find_or_make(type, default_kind);
    PyObject **known = !default_kind ? &scalars[type.dtype]
                                     : &defaults[(default_kind == 'i') + 2 * (default_kind == 'u')];
    return *known ?: (*known = find_or_make(type, default_kind));
}

PyObject *ej_type_object_of(ej_type type) { return intern(type, 0); }

PyObject *ej_type_coerce(PyObject *object) {
    if (ej_is_type(object)) return object;
    if (object == (PyObject *)&PyLong_Type) return intern(ej_scalar_type(EJ_VOID), 'i');
    if (object == (PyObject *)&PyFloat_Type) return intern(ej_scalar_type(EJ_VOID), 'f');
    ej_dtype dtype = object == (PyObject *)&PyBool_Type ? EJ_U1 : ej_dtype_of_numpy_type(object);
    return dtype ? ej_type_object_of(ej_scalar_type(dtype)) : NULL;
}

ej_type ej_type_resolve(PyObject *object, const ej_options *options) {
    const ej_type_object *self = (const ej_type_object *)object;
    ej_type type = self->type;
    if (self->default_kind)
        type.dtype = self->default_kind == 'f' ? options->default_fp : options->default_ip;
    if (self->default_kind == 'u') type.dtype = type.dtype == EJ_I64 ? EJ_U64 : EJ_U32;
    return type;
}

static PyObject *require_type(PyObject *object) {
    PyObject *type = ej_type_coerce(object);
    return type ? type
                : PyErr_Format(PyExc_TypeError, "expected a type such as ti.f32, but got %R",
                               object);
}

bool ej_type_from_python(PyObject *object, const ej_options *options, ej_type *type) {
    if (!(object = require_type(object))) return false;
    *type = ej_type_resolve(object, options);
    return true;
}

PyObject *ej_type_shape(ej_type type) {
    if (type.rank == 2) return Py_BuildValue("(II)", type.rows, type.columns);
    return type.rank ? Py_BuildValue("(I)", type.rows) : PyTuple_New(0);
}

/* ---- The class ---- */

#define SELF ((ej_type_object *)self)

static PyObject *type_repr(PyObject *self) {
    if (!SELF->default_kind) return PyUnicode_FromString(ej_type_name(SELF->type).text);
    const char *name = SELF->default_kind == 'f'   ? "float"
                       : SELF->default_kind == 'i' ? "int"
                                                   : "uint";
    return SELF->type.rank ? PyUnicode_FromFormat("%s of %s", ej_type_name(SELF->type).text, name)
                           : PyUnicode_FromString(name);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    if (!SELF->type.dtype && !SELF->default_kind) Py_RETURN_NONE;
    return Py_XNewRef(intern(ej_scalar_type(SELF->type.dtype), SELF->default_kind));
}

static PyObject *get_size(PyObject *self, void *offset) {
    return PyLong_FromLong(*(const uint32_t *)((const char *)&SELF->type + (size_t)offset));
}

static PyObject *get_shape(PyObject *self, PyObject *Py_UNUSED(none)) {
    return ej_type_shape(SELF->type);
}

static PyObject *component_type(PyObject *self, PyObject *Py_UNUSED(none)) {
    return get_dtype(self, NULL);
}

static PyObject *shape_list(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *shape = ej_type_shape(SELF->type);
    if (shape) Py_SETREF(shape, PySequence_List(shape));
    return shape;
}

static PyObject *to_string(PyObject *self, PyObject *Py_UNUSED(none)) { return type_repr(self); }

static PyObject *itself(PyObject *self, PyObject *Py_UNUSED(memo)) { return Py_NewRef(self); }

static PyObject *allocate_through(const char *module, const char *name, PyObject *self,
                                  PyObject *arguments, PyObject *keywords) {
    PyObject *function = ej_package_object(module, name);
    if (function) Py_SETREF(function, PyMethod_New(function, self));
    if (function) Py_SETREF(function, PyObject_Call(function, arguments, keywords));
    return function;
}

static PyObject *make_field(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return allocate_through("emberjit._field", "field", self, arguments, keywords);
}
static PyObject *make_ndarray(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return allocate_through("emberjit._ndarray", "ndarray", self, arguments, keywords);
}

static PyObject *make_tensor(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return allocate_through("emberjit._tensor", "tensor", self, arguments, keywords);
}

static PyGetSetDef type_attributes[] = {
    {"dtype", get_dtype, NULL, "The type of a component, or None if it is left open.", NULL},
    {"ndim", get_size, NULL, "0 for a scalar, 1 for a vector, 2 for a matrix.",
     (void *)offsetof(ej_type, rank)},
    {"n", get_size, NULL, "The number of rows.", (void *)offsetof(ej_type, rows)},
    {"m", get_size, NULL, "The number of columns.", (void *)offsetof(ej_type, columns)},
    {0},
};

static PyMethodDef type_methods[] = {
    {"get_shape", get_shape, METH_NOARGS, "(), (n,) or (n, m)."},
    {"shape", shape_list, METH_NOARGS, "[], [n] or [n, m]."},
    {"element_type", component_type, METH_NOARGS, "The same as dtype."},
    {"to_string", to_string, METH_NOARGS, "Its name."},
    {"field", EJ_METHOD_OF(make_field), METH_VARARGS | METH_KEYWORDS,
     "ti.field, with elements of this type."},
    {"ndarray", EJ_METHOD_OF(make_ndarray), METH_VARARGS | METH_KEYWORDS,
     "ti.ndarray, with elements of this type."},
    {"tensor", EJ_METHOD_OF(make_tensor), METH_VARARGS | METH_KEYWORDS,
     "ti.tensor, with elements of this type."},
    {"__copy__", itself, METH_NOARGS, NULL},
    {"__deepcopy__", itself, METH_O, NULL},
    {0},
};

PyTypeObject ej_type_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Type",
    .tp_doc = "A scalar, vector or matrix type. Call it to make a value of that type.",
    .tp_basicsize = sizeof(ej_type_object),
    .tp_repr = type_repr,
    .tp_getset = type_attributes,
    .tp_methods = type_methods,
};

/* ---- Functions ---- */

static PyObject *as_type(PyObject *Py_UNUSED(module), PyObject *object) {
    PyObject *type = ej_type_coerce(object);
    return Py_NewRef(type ? type : Py_None);
}

static PyObject *shaped_type(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *component;
    int rows, columns = 1;
    if (!PyArg_ParseTuple(arguments, "Oi|i", &component, &rows, &columns)) return NULL;
    const ej_type_object *self =
        (ej_type_object *)(component == Py_None ? intern(ej_scalar_type(EJ_VOID), 0)
                                                : require_type(component));
    if (!self) return NULL;
    ej_type type = {self->type.dtype, (uint32_t)PyTuple_GET_SIZE(arguments) - 1, (uint32_t)rows,
                    (uint32_t)columns};
    if (self->type.rank)
        return PyErr_Format(PyExc_TypeError, "components must be scalars, but got %R", component);
    if (!ej_type_is_valid(type))
        return PyErr_Format(PyExc_ValueError,
                            "a vector or matrix needs 1 to %d components, but got %d by %d",
                            EJ_MAX_COMPONENTS, rows, columns);
    return Py_XNewRef(intern(type, self->default_kind));
}

static PyObject *numpy_type(PyObject *Py_UNUSED(module), PyObject *object) {
    PyObject *session = ej_session();
    ej_type type;
    if (!session ||
        !ej_type_from_python(object, ej_context_options(ej_session_context(session)), &type))
        return NULL;
    return type.dtype ? ej_numpy_type_of(type.dtype) : Py_NewRef(Py_None);
}

static PyObject *default_unsigned(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return Py_XNewRef(intern(ej_scalar_type(EJ_VOID), 'u'));
}

PyMethodDef ej_type_functions[] = {
    {"default_unsigned", default_unsigned, METH_NOARGS,
     "The unsigned type that is as wide as `int`."},
    {"as_type", as_type, METH_O, "The Type that an object stands for, or None."},
    {"shaped_type", shaped_type, METH_VARARGS,
     "The type of a vector (dtype, n) or a matrix (dtype, n, m)."},
    {"numpy_type", numpy_type, METH_O,
     "The NumPy dtype of a type's components, or None if it is left open."},
    {0},
};
