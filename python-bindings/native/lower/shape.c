/* Carrying a value of any structure out of a func or a branch. Its kernel values go through the
 * builder as a flat list, and its shape, with a hole for each, stays here. */
#include "python-bindings/native/lower/shape.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"

#define HOLE Py_NotImplemented

static PyObject *take_part(ej_lowering *lw, PyObject *part, Py_ssize_t position, void *user) {
    ej_taking *whole = user;
    return ej_take_apart(
        lw, part,
        (ej_taking){whole->annotation
                        ? PyTuple_GET_ITEM(EJ_FIELD(whole->annotation, MEMBERS), position)
                        : NULL,
                    whole->values, whole->may_differ});
}

PyObject *ej_conform(ej_lowering *lw, PyObject *result, PyObject *annotation) {
    if (ej_kind_of(annotation) == EJ_KIND_TUPLE)
        return ej_parts_like(lw, result, Py_None, PyTuple_GET_SIZE(EJ_FIELD(annotation, MEMBERS)));
    if (!ej_is_struct(result))
        return PyErr_Format(ej_py.KernelTypeError, "expected %U, but got %.80R",
                            EJ_FIELD(annotation, KEY), result);
    PyObject *type = ej_read_step(lw, result, EJ_STEP_ATTRIBUTE, EJ_NAME(_type));
    if (!type || type == EJ_FIELD(annotation, TYPE)) return type ? result : NULL;
    return ej_struct_cast(lw, result, EJ_FIELD(annotation, TYPE));
}

PyObject *ej_take_apart(ej_lowering *lw, PyObject *result, ej_taking from) {
    ej_parameter_kind kind = from.annotation ? ej_kind_of(from.annotation) : EJ_KIND_UNANNOTATED;
    if (kind == EJ_KIND_TUPLE || kind == EJ_KIND_RECORD) {
        result = ej_conform(lw, result, from.annotation);
        return result ? ej_map_parts(lw, result, take_part, &from) : NULL;
    }

    if (kind != EJ_KIND_VALUE && !ej_has_role(result, EJ_PROXY_VALUE) &&
        !(from.may_differ && ej_is_numeric(result)))
        return ej_is_aggregate(result)
                   ? ej_map_parts(lw, result, take_part,
                                  &(ej_taking){NULL, from.values, from.may_differ})
                   : result;
    ej_value value = ej_unwrap(lw, result);
    if (value && kind == EJ_KIND_VALUE)
        value = ej_build_convert(lw->builder, value,
                                 ej_type_resolve(EJ_FIELD(from.annotation, TYPE), lw->options));
    EJ_PUSH(&lw->arena, *from.values, value);
    return ej_built(lw) && value ? HOLE : NULL;
}

typedef struct {
    ej_value results;
    uint32_t next;
} filling;

static PyObject *put_together(ej_lowering *lw, PyObject *shape, Py_ssize_t Py_UNUSED(position),
                              void *user) {
    filling *from = user;
    if (shape == HOLE) {
        bool is_alone = ej_value_kind_of(lw->builder, from->results) == EJ_VALUE_NUMBER;
        return ej_wrap(
            lw, is_alone ? from->results
                         : ej_build_read(lw->builder,
                                         ej_build_item(lw->builder, from->results, from->next++)));
    }
    return ej_is_aggregate(shape) ? ej_map_parts(lw, shape, put_together, from) : shape;
}

PyObject *ej_put_together(ej_lowering *lw, PyObject *shape, ej_value results) {
    return ej_built(lw) ? put_together(lw, shape, 0, &(filling){results}) : NULL;
}

/* The type of a struct that has methods; else NULL. */
static PyObject *methods_of(PyObject *aggregate) {
    PyObject *type = ej_is_struct(aggregate) ? ((ej_struct *)aggregate)->type : NULL;
    PyObject *methods = type && type != Py_None ? PyObject_GetAttr(type, EJ_NAME(methods)) : NULL;
    bool has_methods = methods && PyObject_IsTrue(methods) > 0;
    Py_XDECREF(methods);
    return has_methods ? type : NULL;
}

/* 1, 0 or -1. */
static int have_one_shape(ej_lowering *lw, PyObject *a, PyObject *b) {
    if (a == b || !ej_is_aggregate(a) || !ej_is_aggregate(b)) return a == b;
    PyObject *names[] = {ej_part_names(lw, a), ej_part_names(lw, b)},
             *parts[] = {ej_parts(lw, a), ej_parts(lw, b)};
    if (!names[0] || !names[1] || !parts[0] || !parts[1]) return -1;
    if (methods_of(a) != methods_of(b)) return PyErr_Occurred() ? -1 : 0;
    int same = PyTuple_GET_SIZE(parts[0]) == PyTuple_GET_SIZE(parts[1])
                   ? PyObject_RichCompareBool(names[0], names[1], Py_EQ)
                   : 0;
    for (Py_ssize_t i = 0; same > 0 && i < PyTuple_GET_SIZE(parts[0]); i++)
        same = have_one_shape(lw, PyTuple_GET_ITEM(parts[0], i), PyTuple_GET_ITEM(parts[1], i));
    return same;
}

bool ej_require_one_shape(ej_lowering *lw, PyObject *a, PyObject *b, const char *what) {
    int same = have_one_shape(lw, a, b);
    if (!same) PyErr_Format(ej_py.KernelSyntaxError, "%s must give the same kinds of result", what);
    return same > 0;
}

PyObject *ej_promised_shape(ej_lowering *lw, PyObject *annotation, ej_type_list *types) {
    ej_parameter_kind kind = ej_kind_of(annotation);
    if (kind == EJ_KIND_VALUE) {
        EJ_PUSH(&lw->arena, *types, ej_argument_value_type(annotation, lw->options));
        return HOLE;
    }
    if (kind != EJ_KIND_TUPLE && kind != EJ_KIND_RECORD) return Py_None;
    PyObject *members = EJ_FIELD(annotation, MEMBERS),
             *parts = ej_keep(lw, kind == EJ_KIND_TUPLE ? PyList_New(0) : PyDict_New());
    for (Py_ssize_t i = 0; parts && i < PyTuple_GET_SIZE(members); i++) {
        PyObject *member = PyTuple_GET_ITEM(members, i),
                 *part = ej_promised_shape(lw, member, types);
        if (!part ||
            (kind == EJ_KIND_TUPLE ? PyList_Append(parts, part)
                                   : PyDict_SetItem(parts, EJ_FIELD(member, NAME), part)) < 0)
            return NULL;
    }
    return !parts ? NULL
                  : ej_keep(lw, kind == EJ_KIND_TUPLE
                                    ? PyList_AsTuple(parts)
                                    : ej_struct_create(parts, EJ_FIELD(annotation, TYPE)));
}
