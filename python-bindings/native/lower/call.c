/* Calls. Funcs, builtins and types are lowered; any other callable runs now, at compile time. If it
 * is not one that we can vouch for, all that it could read is recorded first, and if that cannot be
 * done, each launch repeats the call. */
#include "python-bindings/native/lower/call.h"
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/mutation.h"
#include "python-bindings/native/lower/print.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reach.h"
#include "python-bindings/native/lower/reads.h"
#include "python-bindings/native/lower/repeat.h"
#include "python-bindings/native/record/fingerprint.h"

typedef enum {
    UNKNOWN, /* may do anything, and is given places */
    VOUCHED, /* depends on its arguments alone */
    MOVER,   /* and only moves their items about */
    HOLDER   /* and only keeps them */
} trust;

static bool is_builtin_data(PyObject *object) {
    return ej_is_sequence(object) || PyDict_CheckExact(object) || PyUnicode_CheckExact(object) ||
           PyLong_CheckExact(object) || PyFloat_CheckExact(object) ||
           Py_IS_TYPE(object, ej_numpy_array_class) || ej_is_numpy_scalar(object) ||
           ej_is_type(object);
}

/* The object that a method written in C belongs to, or NULL. */
static PyObject *receiver_of(PyObject *callable) {
    PyObject *self = PyCFunction_Check(callable) ? PyCFunction_GET_SELF(callable) : NULL;
    return self && !PyModule_Check(self) ? self : NULL;
}

static trust trust_in(PyObject *callable) {
    if (callable == ej_py.grouped) return HOLDER;
    const PyTypeObject *movers[] = {&PyList_Type, &PyTuple_Type, &PyEnum_Type, &PyZip_Type,
                                    &PyReversed_Type};
    for (size_t i = 0; i < EJ_COUNT_OF(movers); i++)
        if (callable == (PyObject *)movers[i]) return MOVER;
    PyObject *receiver = receiver_of(callable);
    if (receiver)
        return PyDict_Check(receiver) ? MOVER : is_builtin_data(receiver) ? VOUCHED : UNKNOWN;
    return ej_fingerprint(callable, &(ej_hash){0}) == EJ_WHOLE ? VOUCHED : UNKNOWN;
}

static bool read_operands(ej_lowering *lw, PyObject *callable, trust trusted,
                          ej_arguments arguments) {
    PyObject *itself = receiver_of(callable)
                           ? ej_read_step(lw, callable, EJ_STEP_ATTRIBUTE, EJ_NAME(__self__))
                           : callable;
    if (!itself || !ej_read_whole(lw, itself, trusted == MOVER)) return false;
    for (Py_ssize_t i = 0; trusted != HOLDER && i < ej_arguments_total(arguments); i++)
        if (!ej_read_whole(lw, arguments.items[i], trusted == MOVER)) return false;
    /* A format such as "{0.mass}" names attributes of the objects that it is given. */
    for (Py_ssize_t i = 0; PyUnicode_Check(itself) && i < ej_arguments_total(arguments); i++)
        if (ej_is_tracked(lw, arguments.items[i])) return ej_read_reach(lw, itself);
    return true;
}

/* These builtins look at the frame that calls them, which here would be that of the kernel's
 * caller. Gives NULL, with no exception, for any other call. */
static PyObject *call_in_scope(ej_lowering *lw, const char *name, ej_arguments arguments) {
    Py_ssize_t count = ej_arguments_total(arguments);
    if (strcmp(name, "globals") == 0 && !count)
        return ej_read_from_function(lw, lw->frame->read, EJ_STEP_GLOBAL, 0, Py_None);
    bool runs_text = strcmp(name, "eval") == 0 || strcmp(name, "exec") == 0;
    bool lists_names =
        strcmp(name, "locals") == 0 || strcmp(name, "vars") == 0 || strcmp(name, "dir") == 0;
    if (runs_text ? count == 1 || (count > 1 && arguments.items[1] == Py_None)
                  : lists_names && !count)
        PyErr_Format(
            ej_py.KernelSyntaxError,
            "`%s` cannot see the names in a kernel; call it in a plain Python function, or "
            "use globals()[name]",
            name);
    return NULL;
}

/* NumPy calls a kernel value's `__array_function__` if the value is an argument, but not if it is
 * inside one, as in `np.median([a, b])`. */
static bool check_numpy_call(ej_lowering *lw, PyObject *callable, ej_arguments arguments) {
    bool may_hold_values = false;
    for (Py_ssize_t i = 0; i < ej_arguments_total(arguments); i++)
        may_hold_values |=
            ej_holds_values(arguments.items[i]) || ej_is_numpy_array(arguments.items[i]);
    if (!may_hold_values || !ej_is_numpy_function(callable)) return true;
    PyObject *check = ej_keep(lw, ej_package_object("emberjit._numpy_calls", "check")),
             *values = check ? ej_arguments_tuple(lw, arguments) : NULL;
    return values && ej_keep(lw, PyObject_CallFunctionObjArgs(check, callable, values, NULL));
}

static PyObject *call_python(ej_lowering *lw, PyObject *callable, trust trusted,
                             ej_arguments arguments) {
    if (ej_has_role(callable, EJ_PROXY_VALUE) && arguments.count && !arguments.keywords &&
        ej_value_type(lw->builder, ej_as_proxy(callable)->value).rank) { /* m(i, j) is m[i, j] */
        PyObject *key = ej_keep(lw, PyTuple_New(arguments.count));
        for (Py_ssize_t i = 0; key && i < arguments.count; i++)
            PyTuple_SET_ITEM(key, i, Py_NewRef(arguments.items[i]));
        return key ? ej_lower_subscript(lw, callable, key) : NULL;
    }
    if (ej_as_proxy(callable) || !PyCallable_Check(callable))
        return PyErr_Format(ej_py.KernelTypeError, "%.80R cannot be called", callable);
    if (strcmp(ej_python_builtin_name(callable), "isinstance") == 0 && arguments.count == 2) {
        PyObject *answer = ej_read_isinstance(lw, arguments.items[0], arguments.items[1]);
        if (answer || PyErr_Occurred()) return answer;
    }
    PyObject *scoped = call_in_scope(lw, ej_python_builtin_name(callable), arguments);
    if (scoped || PyErr_Occurred()) return scoped;
    if (!check_numpy_call(lw, callable, arguments)) return NULL;
    Py_ssize_t unvouched = ej_unvouched_count(lw);
    if (!(trusted == UNKNOWN ? ej_read_call(lw, callable, arguments)
                             : read_operands(lw, callable, trusted, arguments)))
        return NULL;
    PyObject *receiver = receiver_of(callable);
    PyObject *watch = receiver             ? ej_mutation_watch(lw, &receiver, 1, true)
                      : trusted == UNKNOWN ? ej_mutation_watch(lw, arguments.items,
                                                               ej_arguments_total(arguments), false)
                                           : Py_None;
    if (!watch) return NULL;
    PyObject *result = ej_call_and_repeat(lw, callable, arguments, unvouched);
    if (!result || !ej_mutation_check(lw, watch)) return NULL;
    /* An object that the program also holds may change later, so what is read from it is recorded.
     */
    bool is_shared = trusted == UNKNOWN && Py_REFCNT(result) > 1 && !ej_holds_values(result) &&
                     ej_is_made_here(lw, result);
    return is_shared && ej_read_position(lw, result) < 0 ? NULL : ej_read_present(lw, result);
}

/* Whether an argument goes as a place, rather than as what the place holds when it is evaluated. */
static bool keeps_place(PyObject *callable, trust trusted, Py_ssize_t position, PyObject *keyword) {
    if (Py_IS_TYPE(callable, &ej_builtin_class))
        return ej_is_static_builtin(callable) || (!position && ej_builtin_takes_place(callable));
    if (!ej_is_func(callable))
        return trusted == UNKNOWN && !ej_is_type(callable) && !PyType_Check(callable) &&
               !PyCFunction_Check(callable);
    PyObject *parameters = ((ej_function_object *)callable)->parameters;
    if (keyword) position = ej_parameter_position(parameters, keyword);
    return position >= 0 && position < PyTuple_GET_SIZE(parameters) &&
           ej_kind_of(PyTuple_GET_ITEM(parameters, position)) == EJ_KIND_TEMPLATE;
}

typedef EJ_VEC(ej_mark) mark_list;

/* Appends an argument to `items`, and to `marks` where it was evaluated. */
static bool lower_argument(ej_lowering *lw, PyObject *node, bool is_place, PyObject *items,
                           mark_list *marks) {
    if (!ej_lower_into(lw, node, is_place, items)) return false;
    while (marks && marks->count < PyList_GET_SIZE(items))
        EJ_PUSH(&lw->arena, *marks, ej_build_mark(lw->builder));
    return true;
}

/* Python code is given places. One that a later argument changes goes as what it held before. */
static bool keep_order(ej_lowering *lw, PyObject *items, const mark_list *marks) {
    for (uint32_t i = 0; i < marks->count; i++) {
        PyObject *item = ej_as_of(lw, marks->items[i], PyList_GET_ITEM(items, i));
        if (!item || PyList_SetItem(items, i, Py_NewRef(item)) < 0) return false;
    }
    return true;
}

/* Appends the call's arguments to `items`, and gives the names of those that have one. */
static PyObject *lower_arguments(ej_lowering *lw, PyObject *node, PyObject *callable, trust trusted,
                                 PyObject *items) {
    PyObject *positional = EJ_AST(node, args), *keywords = EJ_AST(node, keywords),
             *names = ej_keep(lw, PyTuple_New(PyList_GET_SIZE(keywords)));
    mark_list all = {0}, *marks = ej_is_func(callable) || Py_IS_TYPE(callable, &ej_builtin_class)
                                      ? NULL
                                      : &all;
    for (Py_ssize_t i = 0; names && i < PyList_GET_SIZE(positional); i++)
        if (!lower_argument(lw, PyList_GET_ITEM(positional, i),
                            keeps_place(callable, trusted, PyList_GET_SIZE(items), NULL), items,
                            marks))
            return NULL;
    for (Py_ssize_t i = 0; names && i < PyList_GET_SIZE(keywords); i++) {
        PyObject *keyword = PyList_GET_ITEM(keywords, i), *name = EJ_AST(keyword, arg);
        if (name == Py_None)
            return PyErr_Format(ej_py.KernelSyntaxError, "`**` is not part of the kernel language");
        PyTuple_SET_ITEM(names, i, Py_NewRef(name));
        if (!lower_argument(lw, EJ_AST(keyword, value), keeps_place(callable, trusted, -1, name),
                            items, marks))
            return NULL;
    }
    return keep_order(lw, items, &all) ? names : NULL;
}

static PyObject *call(ej_lowering *lw, PyObject *callable, trust trusted, ej_arguments arguments) {
    if (ej_is_func(callable)) return ej_lower_func_call(lw, callable, arguments);
    if (Py_IS_TYPE(callable, &ej_builtin_class)) return ej_builtin_call(lw, callable, arguments);
    if (ej_is_type(callable)) return ej_type_call(lw, callable, arguments);
    PyObject *result = ej_python_builtin_call(lw, callable, arguments);
    return result || PyErr_Occurred() ? result : call_python(lw, callable, trusted, arguments);
}

PyObject *ej_lower_call_with(ej_lowering *lw, PyObject *callable, ej_arguments arguments) {
    trust trusted = trust_in(callable);
    return PyErr_Occurred() ? NULL : call(lw, callable, trusted, arguments);
}

PyObject *ej_lower_call(ej_lowering *lw, PyObject *node) {
    PyObject *callable = ej_lower_expr(lw, EJ_AST(node, func));
    if (callable && ej_is_struct(callable)) {
        PyObject *name = ej_keep(lw, PyUnicode_InternFromString("__call__"));
        callable = name ? ej_struct_attribute(lw, callable, name) : NULL;
    }
    PyObject *items = callable ? ej_keep(lw, PyList_New(0)) : NULL;
    if (!items) return NULL;
    if (PyMethod_Check(callable)) {
        PyObject *self = ej_read_step(lw, callable, EJ_STEP_ATTRIBUTE, EJ_NAME(__self__));
        if (!self || PyList_Append(items, self) < 0 ||
            !(callable = ej_read_step(lw, callable, EJ_STEP_ATTRIBUTE, EJ_NAME(__func__))))
            return NULL;
    }
    trust trusted = trust_in(callable);
    if (PyErr_Occurred()) return NULL;
    bool is_static = ej_is_static_builtin(callable);
    bool is_print = strcmp(ej_python_builtin_name(callable), "print") == 0;
    lw->print_depth += is_print;
    lw->static_depth += is_static;
    PyObject *names = lower_arguments(lw, node, callable, trusted, items);
    lw->static_depth -= is_static;
    lw->print_depth -= is_print;
    if (!names) return NULL;
    bool formats = callable == (PyObject *)&PyUnicode_Type ||
                   (receiver_of(callable) && PyUnicode_Check(receiver_of(callable)) &&
                    strcmp(((PyCFunctionObject *)callable)->m_ml->ml_name, "format") == 0);
    if (formats && !(items = ej_map_parts(lw, items, ej_as_format_argument, NULL))) return NULL;
    ej_arguments arguments = {PySequence_Fast_ITEMS(items),
                              PyList_GET_SIZE(items) - PyTuple_GET_SIZE(names),
                              PyTuple_GET_SIZE(names) ? names : NULL};

    ej_lower_at(lw, node);
    if (is_static) lw->static_node = node;
    return call(lw, callable, trusted, arguments);
}
