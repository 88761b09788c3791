/* Lists, tuples, dicts and structs. They exist at compile time alone, as Python objects whose parts
 * may be kernel values or places, so copying or returning one does that to each part. */
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/call.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"

bool ej_is_aggregate(PyObject *object) {
    return ej_is_sequence(object) || PyDict_CheckExact(object) || ej_is_struct(object);
}

/* A list may be held many times over, or hold itself. `seen` is a set that is made when needed. */
static bool is_seen_again(PyObject *object, PyObject **seen) {
    if (!*seen) *seen = PySet_New(NULL);
    PyObject *address = *seen ? PyLong_FromVoidPtr(object) : NULL;
    bool is_new = address && !PySet_Contains(*seen, address) && PySet_Add(*seen, address) == 0;
    Py_XDECREF(address);
    return !is_new;
}

static bool holds_values(PyObject *object, uint32_t depth, PyObject **seen) {
    if (ej_is_struct(object)) object = ((ej_struct *)object)->entries ?: Py_None;
    bool is_dict = PyDict_CheckExact(object);
    if (!is_dict && !ej_is_sequence(object)) return ej_has_role(object, EJ_PROXY_VALUE);
    if (depth == EJ_MAX_DEPTH)
        return true; /* whatever then goes through its parts will refuse it */
    if (depth > 1 && Py_REFCNT(object) > 1 && is_seen_again(object, seen)) return false;
    PyObject *part;
    for (Py_ssize_t i = 0; is_dict && PyDict_Next(object, &i, NULL, &part);)
        if (holds_values(part, depth + 1, seen)) return true;
    for (Py_ssize_t i = 0; !is_dict && i < PySequence_Fast_GET_SIZE(object); i++)
        if (holds_values(PySequence_Fast_GET_ITEM(object, i), depth + 1, seen)) return true;
    return false;
}

bool ej_holds_values(PyObject *object) {
    PyObject *seen = NULL;
    bool holds = holds_values(object, 0, &seen);
    Py_XDECREF(seen);
    return holds;
}

PyObject *ej_part_names(ej_lowering *lw, PyObject *aggregate) {
    if (ej_is_struct(aggregate))
        aggregate = ej_read_step(lw, aggregate, EJ_STEP_ATTRIBUTE, EJ_NAME(_entries));
    return !aggregate ? NULL : PyDict_Check(aggregate) ? ej_read_items(lw, aggregate) : Py_None;
}

PyObject *ej_parts(ej_lowering *lw, PyObject *aggregate) {
    PyObject *names = ej_part_names(lw, aggregate);
    if (!names || names == Py_None) return names ? ej_read_items(lw, aggregate) : NULL;
    PyObject *parts = ej_keep(lw, PyTuple_New(PyTuple_GET_SIZE(names)));
    for (Py_ssize_t i = 0; parts && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *part = ej_read_step(lw, aggregate, EJ_STEP_ITEM, PyTuple_GET_ITEM(names, i));
        if (!part) return NULL;
        PyTuple_SET_ITEM(parts, i, Py_NewRef(part));
    }
    return parts;
}

/* A struct that the kernel captured holds Python's numbers, which its type must turn into values.
 */
static PyObject *with_types(ej_lowering *lw, PyObject *aggregate) {
    if (!ej_is_struct(aggregate) || ej_is_made_here(lw, aggregate)) return aggregate;
    PyObject *type = ej_read_step(lw, aggregate, EJ_STEP_ATTRIBUTE, EJ_NAME(_type));
    return type == Py_None ? aggregate : ej_struct_cast(lw, aggregate, type);
}

PyObject *ej_struct_cast(ej_lowering *lw, PyObject *object, PyObject *type) {
    return type && ej_read_whole(lw, object, false)
               ? ej_keep(lw, PyObject_CallMethod(type, "cast", "(O)", object))
               : NULL;
}

static PyObject *rebuild(ej_lowering *lw, PyObject *like, PyObject *parts) {
    PyObject *names = ej_part_names(lw, like);
    if (names == Py_None) return PyList_Check(like) ? parts : ej_keep(lw, PyList_AsTuple(parts));
    PyObject *entries = names ? ej_keep(lw, PyDict_New()) : NULL;
    for (Py_ssize_t i = 0; entries && i < PyTuple_GET_SIZE(names); i++)
        if (PyDict_SetItem(entries, PyTuple_GET_ITEM(names, i), PyList_GET_ITEM(parts, i)) < 0)
            return NULL;
    if (!entries || !ej_is_struct(like)) return entries;
    PyObject *type = ej_read_step(lw, like, EJ_STEP_ATTRIBUTE, EJ_NAME(_type));
    return type ? ej_keep(lw, ej_struct_create(entries, type)) : NULL;
}

PyObject *ej_map_parts(ej_lowering *lw, PyObject *aggregate, ej_part_mapper *map, void *user) {
    if (!(aggregate = with_types(lw, aggregate))) return NULL;
    PyObject *parts = ej_parts(lw, aggregate), *mapped = parts ? ej_keep(lw, PyList_New(0)) : NULL;
    for (Py_ssize_t i = 0; mapped && i < PyTuple_GET_SIZE(parts); i++) {
        if (!ej_descend(lw)) return NULL;
        uint32_t mark = lw->kept.count;
        PyObject *part = map(lw, PyTuple_GET_ITEM(parts, i), i, user);
        if (!part || PyList_Append(mapped, part) < 0) mapped = NULL;
        ej_release_kept(lw, mark);
        ej_ascend(lw);
    }
    return mapped ? rebuild(lw, aggregate, mapped) : NULL;
}

PyObject *ej_parts_like(ej_lowering *lw, PyObject *value, PyObject *names, Py_ssize_t count) {
    if (!(value = with_types(lw, value))) return NULL;
    PyObject *own_names = ej_part_names(lw, value), *parts = own_names ? ej_parts(lw, value) : NULL;
    if (!parts) return NULL;
    if (names == Py_None || own_names == Py_None) {
        if (PyTuple_GET_SIZE(parts) == count) return parts;
        return PyErr_Format(ej_py.KernelSyntaxError, "expected %zd values to unpack, but got %zd",
                            count, PyTuple_GET_SIZE(parts));
    }
    PyObject *ordered = PyTuple_GET_SIZE(parts) == count ? ej_keep(lw, PyTuple_New(count)) : NULL;
    for (Py_ssize_t i = 0; ordered && i < count; i++) {
        Py_ssize_t position = PySequence_Index(own_names, PyTuple_GET_ITEM(names, i));
        if (position >= 0)
            PyTuple_SET_ITEM(ordered, i, Py_NewRef(PyTuple_GET_ITEM(parts, position)));
        else
            ordered = NULL;
    }
    return ordered
               ?: PyErr_Format(ej_py.KernelTypeError, "expected the members %R, but got %R", names,
                               own_names);
}

/* What the struct's class defines under `name`. If nothing, NULL with no exception. */
static PyObject *method_of(ej_lowering *lw, PyObject *object, PyObject *name) {
    PyObject *type = ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, EJ_NAME(_type));
    PyObject *methods = type && type != Py_None
                            ? ej_read_step(lw, type, EJ_STEP_ATTRIBUTE, EJ_NAME(methods))
                            : NULL;
    return methods && PyDict_Check(methods) && PyDict_GetItem(methods, name)
               ? ej_read_step(lw, methods, EJ_STEP_ITEM, name)
               : NULL;
}

static PyObject *call_accessor(ej_lowering *lw, PyObject *property, const char *which,
                               ej_arguments arguments) {
    PyObject *name = ej_keep(lw, PyUnicode_InternFromString(which)),
             *accessor = name ? ej_read_step(lw, property, EJ_STEP_ATTRIBUTE, name) : NULL;
    if (accessor == Py_None)
        return PyErr_Format(ej_py.KernelSyntaxError, "this property has no %ster", which + 1);
    return accessor ? ej_settle(lw, ej_lower_call_with(lw, accessor, arguments)) : NULL;
}

int ej_struct_set_property(ej_lowering *lw, PyObject *object, PyObject *name, PyObject *value) {
    PyObject *method = method_of(lw, object, name);
    if (!method || !Py_IS_TYPE(method, &PyProperty_Type)) return PyErr_Occurred() ? -1 : 0;
    PyObject *items[] = {object, value};
    return call_accessor(lw, method, "fset", (ej_arguments){items, 2}) ? 1 : -1;
}

PyObject *ej_struct_attribute(ej_lowering *lw, PyObject *object, PyObject *name) {
    PyObject *names = ej_part_names(lw, object);
    int is_member = names ? PySequence_Contains(names, name) : -1;
    if (is_member) return is_member < 0 ? NULL : ej_read_step(lw, object, EJ_STEP_ITEM, name);
    PyObject *method = method_of(lw, object, name);
    if (!method)
        return PyErr_Occurred()
                   ? NULL
                   : PyErr_Format(PyExc_AttributeError, "a struct with the members %R has no `%U`",
                                  names, name);
    if (Py_IS_TYPE(method, &PyProperty_Type))
        return call_accessor(lw, method, "fget", (ej_arguments){&object, 1});
    if (!Py_IS_TYPE(method, &PyStaticMethod_Type) && !Py_IS_TYPE(method, &PyClassMethod_Type))
        return ej_keep(lw, PyMethod_New(method, object));
    PyObject *type = ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, EJ_NAME(_type));
    return type ? ej_read_step(lw, type, EJ_STEP_ATTRIBUTE, name) : NULL;
}

PyObject *ej_struct_operator(ej_lowering *lw, PyObject *operator, PyObject *left, PyObject *right) {
    if (!ej_is_struct(left) && !ej_is_struct(right)) return Py_NotImplemented;
    for (int side = 0; side < 2; side++) { /* so that the record has which operators they define */
        PyObject *operand = side ? right : left;
        if (ej_is_struct(operand) && !ej_read_step(lw, operand, EJ_STEP_ATTRIBUTE, EJ_NAME(_type)))
            return NULL;
    }
    PyObject *apply = ej_keep(lw, ej_package_object("emberjit._struct", "apply_operator"));
    return apply ? ej_keep(lw, PyObject_CallFunction(apply, "sOO", Py_TYPE(operator)->tp_name, left,
                                                     right))
                 : NULL;
}
