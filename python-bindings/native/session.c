#include "python-bindings/native/session.h"

#include <unistd.h>

#include "base/options.h"
#include "python-bindings/native/arrays/device.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/eager/kernel.h"
#include "python-bindings/native/launch/kernel.h"
#include "python-bindings/native/launch/profile.h"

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
    Py_CLEAR(ej_profiler);
    Py_CLEAR(ej_py.deferred);
    ej_kernels_release();
    ej_eager_kernels_release();
    Py_RETURN_NONE;
}

static void destroy_session(PyObject *session) { ej_context_destroy(ej_session_context(session)); }

/* Signals' handlers run on the main thread alone. What one raises is left for the caller. */
static bool is_interrupted(void *Py_UNUSED(user)) {
    if (gettid() != getpid()) return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return has_raised;
}

/* To sys.stdout, so that notebooks show it and redirection catches it. */
static void print_shown(const char *text, void *Py_UNUSED(user)) {
    PyGILState_STATE state = PyGILState_Ensure();
    PySys_FormatStdout("%s", text);
    PyGILState_Release(state);
}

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
    if (ej_options_check_texts(&options, &diag) != EJ_OK)
        return PyErr_Format(PyExc_ValueError, "%s", diag.message);
    if (ej_context_create(&options, &context, &diag) != EJ_OK)
        return PyErr_Format(diag.status == EJ_ERROR_MEMORY ? PyExc_MemoryError : PyExc_RuntimeError,
                            "%s", diag.message);
    ej_context_set_interrupt(context, is_interrupted, NULL);
    ej_context_set_printer(context, print_shown, NULL);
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
    if (ej_option_is_string(option)) {
        const char *text = ej_option_string(ej_context_options(context), option);
        return text ? PyUnicode_DecodeFSDefault(text) : Py_NewRef(Py_None);
    }
    int64_t value = ej_option_value(ej_context_options(context), option);
    if (option->kind == EJ_OPTION_FLAG) return PyBool_FromLong(value);
    if (option->kind == EJ_OPTION_COUNT) return PyLong_FromLongLong(value);
    if (ej_option_choice(option->kind, value))
        return PyUnicode_FromString(ej_option_choice(option->kind, value));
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

static PyObject *set_show(PyObject *Py_UNUSED(module), PyObject *stages) {
    const char *text = PyUnicode_AsUTF8(stages);
    PyObject *session = text ? ej_session() : NULL;
    if (!session) return NULL;
    ej_context_set_show(ej_session_context(session), text);
    Py_RETURN_NONE;
}

static PyObject *defer(PyObject *Py_UNUSED(module), PyObject *callable) {
    Py_XSETREF(ej_py.deferred, Py_NewRef(callable));
    Py_RETURN_NONE;
}

static PyObject *run_deferred(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return ej_run_deferred() ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    {"defer", defer, METH_O, "Has a callable run once, before the next launch or use of a field."},
    {"run_deferred", run_deferred, METH_NOARGS, "Runs that now, if there is one."},
    {"set_show", set_show, METH_O, "Changes the option `show` for what is compiled from now on."},
    {"start", start, METH_O, "Resets, and starts a session with options given as {name: bytes}."},
    {"reset", reset, METH_NOARGS, "Ends the session: frees ndarrays and drops compiled code."},
    {"profile_with", ej_profile_with, METH_O,
     "Has each launch of this session reported to a callable."},
    {"option", get_option, METH_O, "The value of an option in this session."},
    {"counters", counters, METH_NOARGS, "What the cache has done in this process."},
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

bool ej_session_init(PyObject *module) {
    return add_option_names(module) && ej_device_init(module) &&
           PyModule_AddFunctions(module, functions) == 0;
}
