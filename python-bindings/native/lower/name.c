/* Names, scopes and assignment. The first assignment to a name declares a variable, which lasts to
 * the end of its block; lists, tuples and dicts stay Python objects that hold variables. */
#include "python-bindings/native/lower/name.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"

PyObject *ej_find_local(const ej_lowering *lw, PyObject *name) {
    PyObject *scopes = lw->frame->scopes, *value = NULL;
    for (Py_ssize_t i = PyList_GET_SIZE(scopes); !value && i-- > 0;)
        value = PyDict_GetItem(PyList_GET_ITEM(scopes, i), name);
    return value;
}

/* A name in a postponed annotation gets no cell, so the decorator keeps what it stood for. If it is
 * no enclosing function's, this gives NULL with no exception. */
static PyObject *enclosing_local(ej_lowering *lw, PyObject *name) {
    bool has_future = ej_function_code(lw->frame->function)->co_flags & CO_FUTURE_ANNOTATIONS;
    if (!has_future && PY_VERSION_HEX < 0x030E0000) return NULL; /* 3.14 postpones them all */
    PyObject *key = ej_keep(lw, PyUnicode_InternFromString("_enclosing")),
             *kept = key ? ej_read_step(lw, (PyObject *)lw->frame->function, EJ_STEP_ATTRIBUTE, key)
                         : NULL;
    if (!kept && PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
    return kept && ej_read_step(lw, kept, EJ_STEP_CONTAINS, name) == Py_True
               ? ej_read_step(lw, kept, EJ_STEP_ITEM, name)
               : NULL;
}

PyObject *ej_lower_name(ej_lowering *lw, PyObject *name) {
    PyObject *value = ej_find_local(lw, name);
    if (value) return ej_keep(lw, Py_NewRef(value));
    PyObject *free_names = ej_keep(lw, PyCode_GetFreevars(ej_function_code(lw->frame->function)));
    if (!free_names) return NULL;
    uint32_t cell = 0;
    while (cell < PyTuple_GET_SIZE(free_names) &&
           PyUnicode_Compare(PyTuple_GET_ITEM(free_names, cell), name) != 0)
        cell++;
    bool is_cell = cell < PyTuple_GET_SIZE(free_names);
    if (lw->frame->is_in_annotation && !is_cell &&
        ((value = enclosing_local(lw, name)) || PyErr_Occurred()))
        return value;
    value = ej_read_from_function(lw, lw->frame->read, is_cell ? EJ_STEP_CELL : EJ_STEP_GLOBAL,
                                  is_cell ? cell : 0, name);
    if (value || !PyErr_ExceptionMatches(PyExc_NameError)) return value;
    PyErr_Clear();
    PyObject *locals = ej_keep(lw, PyCode_GetVarnames(ej_function_code(lw->frame->function)));
    bool is_assigned = locals && PySequence_Contains(locals, name) > 0;
    return PyErr_Format(
        ej_py.KernelNameError, "`%U` is not defined%s", name,
        is_assigned ? " here: a variable lasts from its first assignment to the end of that block"
                    : "");
}

bool ej_scope_push(ej_lowering *lw) {
    PyObject *scope = ej_keep(lw, PyDict_New());
    return scope && PyList_Append(lw->frame->scopes, scope) == 0;
}

void ej_scope_pop(ej_lowering *lw) {
    Py_ssize_t count = PyList_GET_SIZE(lw->frame->scopes);
    PyList_SetSlice(lw->frame->scopes, count - 1, count, NULL);
}

bool ej_scope_define(ej_lowering *lw, PyObject *name, PyObject *value) {
    PyObject *scopes = lw->frame->scopes;
    return value &&
           PyDict_SetItem(PyList_GET_ITEM(scopes, PyList_GET_SIZE(scopes) - 1), name, value) == 0;
}

static PyObject *declare_part(ej_lowering *lw, PyObject *part, Py_ssize_t Py_UNUSED(position),
                              void *Py_UNUSED(user)) {
    return ej_declare(lw, part);
}

PyObject *ej_declare(ej_lowering *lw, PyObject *value) {
    if (value && ej_is_aggregate(value)) return ej_map_parts(lw, value, declare_part, NULL);
    if (!value || !ej_is_numeric(value)) return value;
    ej_value initial = ej_unwrap(lw, value);
    return initial ? ej_wrap(lw, ej_build_declare(lw->builder, initial)) : NULL;
}

bool ej_warn_of_truncation(ej_lowering *lw, ej_dtype from, ej_value target) {
    ej_dtype to = ej_value_type(lw->builder, target).dtype;
    if (!ej_dtype_is_float(from) || ej_dtype_is_float(to) || !to) return true;
    PyObject *warning =
        ej_keep(lw, Py_BuildValue("(OIN)", lw->frame->function, lw->frame->line,
                                  PyUnicode_FromFormat("storing %s in %s loses its fraction",
                                                       ej_dtype_name(from), ej_dtype_name(to))));
    return warning && PyList_Append(lw->warnings, warning) == 0;
}

static bool store(ej_lowering *lw, PyObject *target, PyObject *place, PyObject *value);

/* A number goes to every part. */
static bool store_parts(ej_lowering *lw, PyObject *target, PyObject *aggregate, PyObject *value) {
    PyObject *names = ej_part_names(lw, aggregate),
             *places = names ? ej_parts(lw, aggregate) : NULL;
    bool is_repeated = names != Py_None && ej_is_numeric(value);
    PyObject *values = !places       ? NULL
                       : is_repeated ? places
                                     : ej_parts_like(lw, value, names, PyTuple_GET_SIZE(places));
    for (Py_ssize_t i = 0; values && i < PyTuple_GET_SIZE(places); i++)
        if (!store(lw, target, PyTuple_GET_ITEM(places, i),
                   is_repeated ? value : PyTuple_GET_ITEM(values, i)))
            return false;
    return values;
}

bool ej_lower_write(ej_lowering *lw, PyObject *target, PyObject *place, ej_mark named, ej_op op,
                    PyObject *value) {
    if (!ej_has_role(place, EJ_PROXY_VALUE))
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "this cannot be assigned: expected a variable or an element of an "
                            "array, but got %.80R, which is fixed at compile time%s",
                            place, ej_is_field(place) ? "; index it, as x[i] or x[None]" : "");
    ej_value to = ej_unwrap(lw, place), from = to ? ej_unwrap(lw, value) : EJ_NO_VALUE;
    if (!from) return false;
    ej_lower_at(lw, target);
    if (op == EJ_OP_STORE)
        ej_build_assign(lw->builder, to, from);
    else
        ej_build_augment(lw->builder, named, op, to, from);
    ej_dtype stored =
        op == EJ_OP_DIV ? lw->options->default_fp : ej_value_type(lw->builder, from).dtype;
    return ej_built(lw) && ej_warn_of_truncation(lw, stored, to);
}

static bool store(ej_lowering *lw, PyObject *target, PyObject *place, PyObject *value) {
    if (ej_is_aggregate(place) && ej_holds_values(place))
        return store_parts(lw, target, place, value);
    return ej_lower_write(lw, target, place, (ej_mark){0}, EJ_OP_STORE, value);
}

static bool bind_name(ej_lowering *lw, PyObject *target, PyObject *value, ej_binding_mode mode) {
    PyObject *name = EJ_AST(target, id), *visible = ej_find_local(lw, name);
    if (mode == EJ_ALIAS) return ej_scope_define(lw, name, value);
    bool is_placeholder = PyUnicode_CompareWithASCIIString(name, "_") == 0;
    if (!visible || is_placeholder) return ej_scope_define(lw, name, ej_declare(lw, value));
    if (mode == EJ_ASSIGN) return store(lw, target, visible, value);
    return PyErr_Format(ej_py.KernelSyntaxError,
                        "`%U` is already a variable here; this needs a new name", name);
}

static bool bind_target(ej_lowering *lw, PyObject *target, PyObject *value, ej_binding_mode mode) {
    ej_ast_kind kind = ej_ast_kind_of(target);
    if (kind == EJ_AST_Name) return bind_name(lw, target, value, mode);
    if (kind == EJ_AST_Tuple || kind == EJ_AST_List) {
        PyObject *targets = EJ_AST(target, elts),
                 *items = ej_parts_like(lw, value, Py_None, PyList_GET_SIZE(targets));
        for (Py_ssize_t i = 0; items && i < PyList_GET_SIZE(targets); i++)
            if (!ej_lower_target(lw, PyList_GET_ITEM(targets, i), PyTuple_GET_ITEM(items, i), mode))
                return false;
        return items;
    }
    PyObject *place = NULL;
    if (kind == EJ_AST_Attribute) {
        PyObject *object = ej_lower_expr(lw, EJ_AST(target, value)), *name = EJ_AST(target, attr);
        int is_set =
            object && ej_is_struct(object) ? ej_struct_set_property(lw, object, name, value) : 0;
        if (is_set) return is_set > 0;
        if (object) place = ej_lower_attribute(lw, object, name);
    } else {
        place = ej_lower_expr(lw, target);
    }
    return place && store(lw, target, place, value);
}

bool ej_lower_target(ej_lowering *lw, PyObject *target, PyObject *value, ej_binding_mode mode) {
    return bind_target(lw, target, value, mode) || ej_blame(lw, target);
}
