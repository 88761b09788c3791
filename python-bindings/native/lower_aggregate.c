/* Lists, tuples, dicts and structs. They exist at compile time alone, as Python objects whose parts
 * may be kernel values or places, so copying or returning one does that to each part. */
#include "python-bindings/native/aggregate.h"
#include "python-bindings/native/lowering.h"

bool ej_is_aggregate(PyObject *object) {
    return ej_is_sequence(object) || PyDict_CheckExact(object) || ej_is_struct(object);
}

static bool holds_values(PyObject *object, int depth) {
    if (ej_is_struct(object)) object = ((ej_struct *)object)->entries ?: Py_None;
    PyObject *part;
    for (Py_ssize_t i = 0;
         depth && PyDict_CheckExact(object) && PyDict_Next(object, &i, NULL, &part);)
        if (part != object && holds_values(part, depth - 1)) return true;
    for (Py_ssize_t i = 0; depth && ej_is_sequence(object) && i < PySequence_Fast_GET_SIZE(object);
         i++)
        if ((part = PySequence_Fast_GET_ITEM(object, i)) != object && holds_values(part, depth - 1))
            return true;
    return ej_has_role(object, EJ_PROXY_VALUE);
}

bool ej_holds_values(PyObject *object) { return holds_values(object, 16); }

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
    if (!mapped || Py_EnterRecursiveCall(" in a list, tuple, dict or struct")) return NULL;
    for (Py_ssize_t i = 0; mapped && i < PyTuple_GET_SIZE(parts); i++) {
        PyObject *part = map(lw, PyTuple_GET_ITEM(parts, i), i, user);
        if (!part || PyList_Append(mapped, part) < 0) mapped = NULL;
    }
    Py_LeaveRecursiveCall();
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

PyObject *ej_struct_attribute(ej_lowering *lw, PyObject *object, PyObject *name) {
    PyObject *names = ej_part_names(lw, object);
    int is_member = names ? PySequence_Contains(names, name) : -1;
    if (is_member) return is_member < 0 ? NULL : ej_read_step(lw, object, EJ_STEP_ITEM, name);
    PyObject *type = ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, EJ_NAME(_type));
    PyObject *methods = type && type != Py_None
                            ? ej_read_step(lw, type, EJ_STEP_ATTRIBUTE, EJ_NAME(methods))
                            : NULL;
    if (PyErr_Occurred()) return NULL;
    if (!methods || !PyDict_Check(methods) || !PyDict_GetItem(methods, name))
        return PyErr_Format(PyExc_AttributeError, "a struct with the members %R has no `%U`", names,
                            name);
    PyObject *method = ej_read_step(lw, methods, EJ_STEP_ITEM, name);
    return method ? ej_keep(lw, PyMethod_New(method, object)) : NULL;
}
