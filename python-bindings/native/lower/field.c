/* Fields. A field is an array that a kernel captures, with its indices perhaps shifted;
 * a field of structs is one such array for each member. */
#include "python-bindings/native/lower/field.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"

typedef struct {
    ej_value array;
    uint32_t axes;
    int64_t offset[EJ_MAX_AXES];
} field_layout;

/* None unless it is a field of structs. */
static PyObject *members_of(ej_lowering *lw, PyObject *field) {
    return ej_read_step(lw, field, EJ_STEP_ATTRIBUTE, EJ_NAME(_members));
}

static bool read_layout(ej_lowering *lw, PyObject *field, field_layout *layout) {
    PyObject *storage = ej_read_step(lw, field, EJ_STEP_ATTRIBUTE, EJ_NAME(_storage));
    if (storage == Py_None) {
        PyObject *reason = ej_keep(lw, PyObject_CallMethod(field, "_unplaced", NULL));
        int64_t read = reason ? ej_read_position(lw, field) : -1;
        PyObject *path = read < 0 ? NULL : ej_keep(lw, ej_record_path(lw->record, (uint32_t)read));
        PyObject *error =
            path ? ej_keep(lw, ej_package_object("emberjit._errors", "UnplacedFieldError")) : NULL;
        return error && PyErr_Format(error, "`%U`: %S", path, reason);
    }
    *layout = (field_layout){ej_unwrap(lw, storage)};
    PyObject *origin =
        layout->array ? ej_read_step(lw, field, EJ_STEP_ATTRIBUTE, EJ_NAME(_origin)) : NULL;
    layout->axes = ej_value_count(lw->builder, layout->array);
    return origin && ej_read_integers(origin, layout->offset) >= 0;
}

static ej_value shifted(ej_lowering *lw, ej_value index, int64_t offset) {
    return offset ? ej_build_binary(lw->builder, EJ_OP_ADD, index,
                                    ej_build_int(lw->builder, EJ_I32, offset))
                  : index;
}

static PyObject *index_member(ej_lowering *lw, PyObject *member, Py_ssize_t Py_UNUSED(position),
                              void *key) {
    return ej_lower_field_item(lw, member, key);
}

PyObject *ej_lower_field_item(ej_lowering *lw, PyObject *field, PyObject *key) {
    PyObject *members = members_of(lw, field);
    if (members != Py_None) {
        PyObject *entries = members ? ej_map_parts(lw, members, index_member, key) : NULL;
        PyObject *type =
            entries ? ej_read_step(lw, field, EJ_STEP_ATTRIBUTE, EJ_NAME(_type)) : NULL;
        return type ? ej_keep(lw, ej_struct_create(entries, type)) : NULL;
    }
    field_layout layout = {0};
    ej_value given[EJ_MAX_AXES] = {0}, indices[EJ_MAX_AXES];
    if (!read_layout(lw, field, &layout) || !ej_lower_indices(lw, key, given, layout.axes))
        return NULL;
    for (uint32_t axis = 0; axis < layout.axes; axis++)
        indices[axis] = shifted(lw, given[axis], -layout.offset[axis]);
    return ej_wrap(lw, ej_build_index(lw->builder, layout.array, indices, layout.axes));
}

void ej_span_array(ej_lowering *lw, ej_value array, ej_loop_space *space) {
    space->count = ej_value_count(lw->builder, array);
    space->order = ej_value_order(lw->builder, array);
    for (uint32_t axis = 0; axis < space->count; axis++)
        space->ranges[axis].end = ej_build_extent(lw->builder, array, axis);
}

bool ej_span_field(ej_lowering *lw, PyObject *field, ej_loop_space *space) {
    PyObject *members = members_of(lw, field);
    if (members != Py_None) {
        PyObject *parts = members ? ej_parts(lw, members) : NULL;
        if (parts && !PyTuple_GET_SIZE(parts))
            return PyErr_Format(ej_py.KernelTypeError, "a loop needs a field with members");
        return parts && ej_span_field(lw, PyTuple_GET_ITEM(parts, 0), space);
    }
    field_layout layout = {0};
    if (!read_layout(lw, field, &layout)) return false;
    ej_span_array(lw, layout.array, space);
    memcpy(space->offset, layout.offset, sizeof layout.offset);
    return true;
}
