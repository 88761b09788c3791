/* emberjit._native: the module, and the session that `ti.init` starts and `ti.reset` ends. */
#include "base/options.h"
#include "python-bindings/native/aggregate.h"
#include "python-bindings/native/convert.h"
#include "python-bindings/native/kernel.h"
#include "python-bindings/native/lower.h"
#include "python-bindings/native/ndarray.h"
#include "python-bindings/native/type.h"
#include "python-bindings/native/variant.h"

static PyObject *register_hooks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments),
                                PyObject *hooks) {
#define TAKE_HOOK(name)                                                                \
    if (!(ej_py.name = Py_XNewRef(hooks ? PyDict_GetItemString(hooks, #name) : NULL))) \
        return PyErr_Format(PyExc_TypeError, "register() needs %s", #name);
    EJ_HOOKS(TAKE_HOOK)
    Py_RETURN_NONE;
}

static ej_counters all_counters(void) {
    ej_counters total = ej_py.past_counters, current = {0};
    if (ej_py.session) current = ej_context_counters(ej_session_context(ej_py.session));
#define ADD_COUNTER(name, ...) total.name += current.name;
    EJ_COUNTERS(ADD_COUNTER)
    return total;
}

static PyObject *counters(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    ej_counters total = all_counters();
#define AS_FORMAT(name, ...) "sK"
#define AS_ITEM(name, ...) , #name, (unsigned long long)total.name
    return Py_BuildValue("{" EJ_COUNTERS(AS_FORMAT) "}" EJ_COUNTERS(AS_ITEM));
}

static PyObject *reset(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    ej_py.past_counters = all_counters();

    ej_ndarrays_release();
    Py_CLEAR(ej_py.session);
    ej_kernels_release();
    Py_RETURN_NONE;
}

static PyObject *in_kernel(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyBool_FromLong(ej_lowering_current() != NULL);
}

static void destroy_session(PyObject *session) { ej_context_destroy(ej_session_context(session)); }

static PyObject *start(PyObject *module, PyObject *settings) {
    ej_options options = ej_options_default();
    ej_diag diag;
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(settings, &position, &name, &value);) {
        const char *option = PyUnicode_AsUTF8(name),
                   *text = option ? PyBytes_AsString(value) : NULL;
        if (!text) return NULL;
        if (ej_options_set(&options, option, text, &diag) != EJ_OK)
            return PyErr_Format(PyExc_ValueError, "%s", diag.message);
    }
    ej_context *context;
    if (ej_context_create(&options, &context, &diag) != EJ_OK)
        return PyErr_Format(PyExc_RuntimeError, "%s", diag.message);
    PyObject *session = PyCapsule_New(context, NULL, destroy_session);
    if (!session) {
        ej_context_destroy(context);
        return NULL;
    }
    PyObject *none = reset(module, NULL);
    Py_XSETREF(ej_py.session, session);
    return none;
}

static PyObject *option_value(const ej_context *context, const ej_option_info *option) {
    if (option->kind == EJ_OPTION_PATH)
        return ej_cache_path(context) ? PyUnicode_DecodeFSDefault(ej_cache_path(context))
                                      : Py_NewRef(Py_None);
    int64_t value = ej_option_value(ej_context_options(context), option);
    if (option->kind == EJ_OPTION_FLAG) return PyBool_FromLong(value);
    if (option->kind == EJ_OPTION_COUNT) return PyLong_FromLongLong(value);
    if (option->kind == EJ_OPTION_TARGET)
        return PyUnicode_FromString(ej_cpu_target_name((ej_cpu_target)value));
    return Py_XNewRef(ej_type_object_of(ej_scalar_type((ej_dtype)value)));
}

static PyObject *get_option(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *wanted = PyUnicode_AsUTF8(name);
    PyObject *session = wanted ? ej_session() : NULL;
    if (!session) return NULL;
    for (const ej_option_info *option = ej_option_table; option->name; option++)
        if (strcmp(option->name, wanted) == 0)
            return option_value(ej_session_context(session), option);
    return PyErr_Format(PyExc_AttributeError, "there is no option %R", name);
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

static PyMethodDef functions[] = {
    {"register", EJ_METHOD_OF(register_hooks), METH_VARARGS | METH_KEYWORDS,
     "Lends the package's classes and functions to the extension."},
    {"start", start, METH_O, "Resets, and starts a session with options given as {name: bytes}."},
    {"reset", reset, METH_NOARGS, "Ends the session: frees ndarrays and drops compiled code."},

    {"in_kernel", in_kernel, METH_NOARGS, "Whether this thread is lowering a kernel."},
    {"option", get_option, METH_O, "The value of an option in this session."},
    {"counters", counters, METH_NOARGS, "What the cache has done in this process."},
    {"quote", quote, METH_VARARGS,
     "A line of source, and carets under the bytes from one column to another."},
    {0},
};

static bool add_option_names(PyObject *module) {
    PyObject *names = PyList_New(0);
    bool is_added = names && PyModule_AddObjectRef(module, "OPTIONS", names) == 0;
    for (const ej_option_info *option = ej_option_table; is_added && option->name; option++) {
        PyObject *name = PyUnicode_FromString(option->name);
        is_added = name && PyList_Append(names, name) == 0;
        Py_XDECREF(name);
    }
    Py_XDECREF(names);
    return is_added;
}

static bool fill_module(PyObject *module) {
#define INTERN(name) \
    if (!(EJ_NAME(name) = PyUnicode_InternFromString(#name))) return false;
    EJ_NAMES(INTERN)
#define ADD_KIND(name) \
    if (PyModule_AddIntConstant(module, #name, EJ_KIND_##name) < 0) return false;
    EJ_PARAMETER_KINDS(ADD_KIND)
    if (!ej_convert_init() || !ej_lowering_init(module)) return false;
    PyTypeObject *classes[] = {&ej_type_class,   &ej_ndarray_class,  &ej_function_class,
                               &ej_kernel_class, &ej_variant_class,  &ej_field_class,
                               &ej_struct_class, &ej_described_class};
    for (size_t i = 0; i < EJ_COUNT_OF(classes); i++)
        if (PyModule_AddType(module, classes[i]) < 0) return false;
    for (int dtype = 1; dtype < EJ_DTYPE_COUNT; dtype++)
        if (PyModule_AddObjectRef(module, ej_dtypes[dtype].name,
                                  ej_type_object_of(ej_scalar_type((ej_dtype)dtype))) < 0)
            return false;
    return PyDict_SetItem(ej_field_class.tp_dict, EJ_NAME(_members), Py_None) == 0 &&
           add_option_names(module) && PyModule_AddFunctions(module, ej_type_functions) == 0 &&
           PyModule_AddStringConstant(module, "VERSION", EJ_VERSION) == 0;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "emberjit._native",
                                     "The parts of emberjit that are written in C.", -1, functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module)) Py_CLEAR(module);
    return module;
}
