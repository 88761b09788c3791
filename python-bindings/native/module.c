/* emberjit._native: the module. */
#include "bundle/description.h"
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/intercept.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/eager/eager.h"
#include "python-bindings/native/launch/dispatcher.h"
#include "python-bindings/native/launch/kernel.h"
#include "python-bindings/native/launch/streams.h"
#include "python-bindings/native/launch/variant.h"
#include "python-bindings/native/lower/derivative.h"
#include "python-bindings/native/lower/lower.h"
#include "python-bindings/native/lower/reach.h"
#include "python-bindings/native/pipeline/bundle.h"
#include "python-bindings/native/pipeline/capture.h"
#include "python-bindings/native/session.h"

static PyObject *register_hooks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments),
                                PyObject *hooks) {
#define TAKE_HOOK(name)                                                                \
    if (!(ej_py.name = Py_XNewRef(hooks ? PyDict_GetItemString(hooks, #name) : NULL))) \
        return PyErr_Format(PyExc_TypeError, "register() needs %s", #name);
    EJ_HOOKS(TAKE_HOOK)
    Py_RETURN_NONE;
}

static PyObject *in_kernel(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyBool_FromLong(ej_lowering_current() != NULL);
}

static PyObject *axis_order(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *given;
    unsigned axes;
    ej_axis_order order;
    if (!PyArg_ParseTuple(arguments, "OI", &given, &axes) || !ej_read_order(given, axes, &order))
        return NULL;
    return ej_order_to_python(order, axes);
}

static PyObject *quote(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ej_location location = {.line = 1};
    const char *line;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "s#II", &line, &size, &location.column, &location.end_column))
        return NULL;
    ej_bytes bytes = {0};
    ej_quote_source(&bytes, (ej_span){line, (size_t)size}, location);
    PyObject *text = PyUnicode_DecodeUTF8(bytes.data, (Py_ssize_t)bytes.size, "replace");
    ej_bytes_fini(&bytes);
    return text;
}

static PyObject *xxh128sum(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *data;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &data, &size)) return NULL;
    return PyUnicode_FromString(ej_checksum_of((ej_span){data, (size_t)size}).text);
}

static PyMethodDef functions[] = {
    {"xxh128sum", xxh128sum, METH_VARARGS, "The checksum that a bundle keeps of a file."},
    {"register", EJ_METHOD_OF(register_hooks), METH_VARARGS | METH_KEYWORDS,
     "Lends the package's classes and functions to the extension."},
    {"viewed_arrays", ej_ndarrays_viewed, METH_NOARGS,
     "The whole arrays that another library may have a view of."},
    {"in_kernel", in_kernel, METH_NOARGS, "Whether this thread is lowering a kernel."},
    {"axis_order", axis_order, METH_VARARGS,
     "Checks an order of so many axes. Gives it as a tuple, or None if it changes nothing."},
    {"quote", quote, METH_VARARGS,
     "A line of source, and carets under the bytes from one column to another."},
    {0},
};

static bool fill_module(PyObject *module) {
#define INTERN(name) \
    if (!(EJ_NAME(name) = PyUnicode_InternFromString(#name))) return false;
    EJ_NAMES(INTERN)
#define ADD_KIND(name) \
    if (PyModule_AddIntConstant(module, #name, EJ_KIND_##name) < 0) return false;
    EJ_PARAMETER_KINDS(ADD_KIND)
#define ADD_TRAIT(name, bit) \
    if (PyModule_AddIntConstant(module, "TRAIT_" #name, bit) < 0) return false;
    EJ_TRAITS(ADD_TRAIT)
    if (PyModule_AddIntConstant(module, "NO_CHECKPOINT", EJ_NO_CHECKPOINT) < 0) return false;
    if (!ej_streams_init(module) || PyModule_AddType(module, &ej_dispatcher_class) < 0)
        return false;
    if (!ej_convert_init() || !ej_lowering_init(module) || !ej_reach_init(module)) return false;
    if (!ej_capture_init(module) || PyModule_AddType(module, &ej_replay_class) < 0) return false;
    if (!ej_intercept_init(module)) return false;
    ej_eager_add_operators(&ej_ndarray_class);
    ej_eager_add_equality(&ej_field_class);
    ej_eager_add_equality(&ej_tensor_class);
    PyTypeObject *classes[] = {&ej_type_class,   &ej_ndarray_class,   &ej_function_class,
                               &ej_kernel_class, &ej_variant_class,   &ej_field_class,
                               &ej_struct_class, &ej_described_class, &ej_tensor_class};
    for (size_t i = 0; i < EJ_COUNT_OF(classes); i++)
        if (PyModule_AddType(module, classes[i]) < 0) return false;
    for (int dtype = 1; dtype < EJ_DTYPE_COUNT; dtype++)
        if (PyModule_AddObjectRef(module, ej_dtypes[dtype].name,
                                  ej_type_object_of(ej_scalar_type((ej_dtype)dtype))) < 0)
            return false;
    return PyDict_SetItem(ej_field_class.tp_dict, EJ_NAME(_members), Py_None) == 0 &&
           ej_session_init(module) && ej_derivative_init(module) &&
           PyModule_AddFunctions(module, ej_type_functions) == 0 &&
           PyModule_AddStringConstant(module, "VERSION", EJ_VERSION) == 0;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "emberjit._native",
                                     "The parts of emberjit that are written in C.", -1, functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module)) Py_CLEAR(module);
    return module;
}
