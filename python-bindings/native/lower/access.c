/* Attributes and subscripts: of Python objects, dataclass arguments, arrays, vectors and matrices.
 */
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/call.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/field.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"

/* ---- Attributes ---- */

static bool is_named(PyObject *name, const char *text) {
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
}

static PyObject *array_shape(ej_lowering *lw, ej_value array) {
    PyObject *shape = ej_keep(lw, PyTuple_New(ej_value_count(lw->builder, array)));
    for (uint32_t axis = 0; shape && axis < PyTuple_GET_SIZE(shape); axis++) {
        PyObject *extent = ej_wrap(lw, ej_build_extent(lw->builder, array, axis));
        if (!extent) return NULL;
        PyTuple_SET_ITEM(shape, axis, Py_NewRef(extent));
    }
    return shape;
}

static PyObject *python_attribute(ej_lowering *lw, PyObject *object, PyObject *name) {
    if (ej_is_instance(object, ej_py.Matrix) && !lw->static_depth && ej_builtin_method(name)) {
        ej_value value =
            ej_unwrap(lw, object); /* so that a captured one follows the kernel's rules */
        PyObject *proxy = value ? ej_wrap(lw, value) : NULL;
        return proxy ? ej_lower_attribute(lw, proxy, name) : NULL;
    }
    PyObject *found = ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, name);
    bool is_own_method =
        found && ej_as_proxy(object) && PyMethod_Check(found) &&
        PyMethod_GET_SELF(found) == PyList_GET_ITEM(lw->results, ej_as_proxy(object)->read);
    if (!is_own_method) return found;
    PyObject *function = ej_read_step(lw, found, EJ_STEP_ATTRIBUTE, EJ_NAME(__func__));
    return function ? ej_keep(lw, PyMethod_New(function, object))
                    : NULL; /* its members are arguments */
}

PyObject *ej_lower_attribute(ej_lowering *lw, PyObject *object, PyObject *name) {
    if (ej_is_struct(object)) return ej_struct_attribute(lw, object, name);
    ej_proxy *proxy = ej_as_proxy(object);
    if (proxy && !ej_proxy_check(lw, object)) return NULL;
    if (proxy && proxy->role == EJ_PROXY_STRUCT) {
        PyObject *members = EJ_FIELD(proxy->parameter, MEMBERS);
        Py_ssize_t position = ej_parameter_position(members, name);
        if (position >= 0)
            return ej_read_parameter(
                lw, (ej_read){.step = EJ_STEP_ATTRIBUTE, .parent = proxy->read, .key = name},
                PyTuple_GET_ITEM(members, position));
    }
    if (!proxy || proxy->role == EJ_PROXY_STRUCT) return python_attribute(lw, object, name);

    ej_value value = ej_unwrap(lw, object);
    const char *text = value ? PyUnicode_AsUTF8(name) : NULL;
    if (!text) return NULL;
    ej_type type = ej_value_type(lw->builder, value);
    if (is_named(name, "dtype")) return ej_type_object_of(ej_scalar_type(type.dtype));
    if (type.rank && (is_named(name, "n") || is_named(name, "m")))
        return ej_keep(lw, PyLong_FromLong(text[0] == 'n' ? type.rows : type.columns));
    if (proxy->role == EJ_PROXY_ARRAY) {
        if (is_named(name, "shape")) return array_shape(lw, value);
        if (is_named(name, "grad") || is_named(name, "dual"))
            return ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, name);
        if (is_named(name, "fill")) {
            PyObject *fill = ej_read_library(lw, "emberjit._field", "fill_in_kernel");
            return fill ? ej_keep(lw, PyMethod_New(fill, object)) : NULL;
        }
        if (is_named(name, "layout"))
            return ej_keep(lw, ej_order_to_python(ej_value_order(lw->builder, value),
                                                  ej_value_count(lw->builder, value)));
        if (is_named(name, "element_shape")) return ej_keep(lw, ej_type_shape(type));
    } else {
        PyObject *method = ej_builtin_method(name);
        if (method) { /* the receiver is read now, since an argument may change it */
            if (!ej_builtin_takes_place(method)) object = ej_settle(lw, object);
            return object ? ej_keep(lw, PyMethod_New(method, object)) : NULL;
        }
        ej_value swizzled = ej_build_swizzle(lw->builder, value, text);
        if (swizzled || ej_builder_failed(lw->builder)) return ej_wrap(lw, swizzled);
    }
    bool is_like_swizzle =
        type.rank == 1 && proxy->role == EJ_PROXY_VALUE && !text[strspn(text, "xyzwrgbastpq")];
    return PyErr_Format(is_like_swizzle ? ej_py.KernelSyntaxError : PyExc_AttributeError,
                        "%R has no attribute `%U`", object, name);
}

/* ---- Subscripts ---- */

/* The positions that an index or a slice selects along one axis. */
typedef struct {
    Py_ssize_t start, step, count;
} selection;

static bool select_axis(PyObject *key, uint32_t extent, selection *selected) {
    Py_ssize_t stop;
    if (PySlice_Check(key)) {
        if (PySlice_Unpack(key, &selected->start, &stop, &selected->step) < 0) return false;
        selected->count = PySlice_AdjustIndices(extent, &selected->start, &stop, selected->step);
        return selected->count || PyErr_Format(ej_py.KernelSyntaxError,
                                               "this slice of %u components is empty", extent);
    }
    *selected = (selection){PyNumber_AsSsize_t(key, NULL), 1, 1};
    if (PyErr_Occurred()) return false;
    return (size_t)selected->start < extent ||
           PyErr_Format(ej_py.KernelSyntaxError, "index %zd is out of bounds: expected 0 to %u",
                        selected->start, extent - 1);
}

/* Part of a row or column that is chosen at run time. */
static PyObject *gather_slice(ej_lowering *lw, PyObject *object, PyObject *const *keys,
                              ej_type type) {
    int sliced = PySlice_Check(keys[1]);
    selection along;
    if (!select_axis(keys[sliced], sliced ? type.columns : type.rows, &along)) return NULL;
    ej_value indices[2], *parts = EJ_NEW(&lw->arena, ej_value, (size_t)along.count);
    if (!(indices[!sliced] = ej_unwrap(lw, keys[!sliced]))) return NULL;
    for (Py_ssize_t i = 0; i < along.count; i++) {
        indices[sliced] = ej_build_int(lw->builder, EJ_I32, along.start + i * along.step);
        parts[i] = ej_build_index(lw->builder, ej_as_proxy(object)->value, indices, 2);
    }
    return ej_wrap(lw, ej_build_gather(lw->builder, parts, (uint32_t)along.count));
}

static PyObject *slice_matrix(ej_lowering *lw, PyObject *object, PyObject *const *keys,
                              Py_ssize_t count) {
    ej_value value = ej_as_proxy(object)->value;
    ej_type type = ej_value_type(lw->builder, value);
    if (!ej_has_role(object, EJ_PROXY_VALUE) || count != type.rank)
        return PyErr_Format(
            ej_py.KernelSyntaxError,
            "only a vector or matrix can be sliced, with an index or a slice for each of its axes");
    if (count == 2 && (ej_as_proxy(keys[0]) || ej_as_proxy(keys[1])))
        return gather_slice(lw, object, keys, type);
    selection rows, columns = {0, 1, 1};
    if (!select_axis(keys[0], type.rows, &rows) ||
        (count == 2 && !select_axis(keys[1], type.columns, &columns)))
        return NULL;
    uint32_t size = (uint32_t)(rows.count * columns.count),
             *components = EJ_NEW(&lw->arena, uint32_t, size);
    for (Py_ssize_t i = 0; i < size; i++)
        components[i] = (uint32_t)((rows.start + i / columns.count * rows.step) * type.columns +
                                   columns.start + i % columns.count * columns.step);
    bool keeps_both_axes = count == 2 && PySlice_Check(keys[0]) && PySlice_Check(keys[1]);
    ej_type shape = keeps_both_axes
                        ? ej_matrix_type(EJ_VOID, (uint32_t)rows.count, (uint32_t)columns.count)
                        : ej_vector_type(EJ_VOID, size);
    return ej_wrap(lw, ej_build_pick(lw->builder, value, shape, components));
}

/* A subscript as a tuple. */
static PyObject *keys_of(ej_lowering *lw, PyObject *key) {
    if (ej_is_sequence(key)) return ej_read_items(lw, key);
    return ej_keep(lw, key == Py_None ? PyTuple_New(0) : PyTuple_Pack(1, key));
}

bool ej_lower_indices(ej_lowering *lw, PyObject *key, ej_value *indices, uint32_t count) {
    PyObject *keys = keys_of(lw, key);
    uint32_t found = 0;
    for (Py_ssize_t i = 0; keys && i < PyTuple_GET_SIZE(keys); i++) {
        if (PySlice_Check(PyTuple_GET_ITEM(keys, i)))
            return PyErr_Format(ej_py.KernelSyntaxError, "only a vector or matrix can be sliced");
        ej_value value = ej_unwrap(lw, PyTuple_GET_ITEM(keys, i));
        if (!value) return false;
        for (uint32_t k = 0; k < ej_type_components(ej_value_type(lw->builder, value));
             k++, found++)
            if (found < count)
                indices[found] = ej_build_pick(lw->builder, value, ej_scalar_type(EJ_VOID), &k);
    }
    if (!keys || found == count) return keys && ej_built(lw);
    return PyErr_Format(ej_py.KernelSyntaxError, "expected %u %s, but got %u", count,
                        count == 1 ? "index" : "indices", found);
}

/* For an array annotated with boundary="clamp", and for its elements. */
static PyObject *index_clamped(ej_lowering *lw, const ej_proxy *base, PyObject *key) {
    ej_builder *b = lw->builder;
    ej_type type = ej_value_type(b, base->value);
    bool is_array = base->role == EJ_PROXY_ARRAY;
    uint32_t axes = is_array ? ej_value_count(b, base->value) : type.rank;
    ej_value indices[EJ_MAX_AXES], one = ej_build_int(b, EJ_I32, 1),
                                   zero = ej_build_int(b, EJ_I32, 0);
    if (!ej_lower_indices(lw, key, indices, axes)) return NULL;
    for (uint32_t axis = 0; axis < axes; axis++) {
        ej_value extent = is_array ? ej_build_extent(b, base->value, axis)
                                   : ej_build_int(b, EJ_I32, axis ? type.columns : type.rows);
        ej_value last = ej_build_binary(b, EJ_OP_SUB, extent, one);
        indices[axis] =
            ej_build_binary(b, EJ_OP_MAX, ej_build_binary(b, EJ_OP_MIN, indices[axis], last), zero);
    }
    PyObject *element = ej_wrap(lw, ej_build_index(b, base->value, indices, axes));
    if (element) ej_as_proxy(element)->parameter = base->parameter;
    return element;
}

static PyObject *index_value(ej_lowering *lw, PyObject *object, PyObject *key) {
    ej_value base = ej_unwrap(lw, object);
    PyObject *all = base ? keys_of(lw, key) : NULL,
             *parameter = ej_as_proxy(object) ? ej_as_proxy(object)->parameter : NULL;
    if (!all) return NULL;

    PyObject *const *keys = PySequence_Fast_ITEMS(all);
    Py_ssize_t count = PyTuple_GET_SIZE(all);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PySlice_Check(keys[i])) continue;
        if (!ej_as_proxy(object)) object = ej_wrap(lw, base);
        return object ? slice_matrix(lw, object, keys, count) : NULL;
    }
    if (parameter && EJ_FIELD(parameter, CLAMPS) == Py_True)
        return index_clamped(lw, ej_as_proxy(object), key);
    const ej_value *indices = ej_unwrap_all(lw, keys, count);
    for (Py_ssize_t i = 0; indices && i < count; i++) {
        int64_t constant;
        if (!ej_as_proxy(keys[i]) && ej_value_as_int(lw->builder, indices[i], &constant) &&
            constant < 0)
            return PyErr_Format(ej_py.KernelSyntaxError,
                                "an index cannot be negative in a kernel, but got %lld",
                                (long long)constant);
    }
    return indices ? ej_wrap(lw, ej_build_index(lw->builder, base, indices, (size_t)count)) : NULL;
}

PyObject *ej_lower_subscript(ej_lowering *lw, PyObject *object, PyObject *key) {
    if (ej_is_field(object) && !PyUnicode_Check(key)) return ej_lower_field_item(lw, object, key);
    if (ej_is_struct(object) && !PyUnicode_Check(key)) {
        PyObject *name = ej_keep(lw, PyUnicode_InternFromString("__getitem__")),
                 *method = name ? ej_struct_attribute(lw, object, name) : NULL;
        return method ? ej_lower_call_with(
                            lw, PyMethod_Check(method) ? PyMethod_GET_FUNCTION(method) : method,
                            (ej_arguments){(PyObject *[]){object, key}, 2})
                      : NULL;
    }
    if (ej_as_proxy(object) || (ej_is_instance(object, ej_py.Matrix) && ej_holds_values(key)))
        return index_value(lw, object, key);
    int64_t constant;
    if (ej_has_role(key, EJ_PROXY_VALUE) &&
        ej_value_as_int(lw->builder, ej_unwrap(lw, key), &constant))
        key = ej_keep(lw, PyLong_FromLongLong(constant));
    if (!key || PyErr_Occurred()) return NULL;
    if (ej_holds_values(key))
        return PyErr_Format(ej_py.KernelTypeError,
                            "a %s needs an index known at compile time; to index at run time, %s",
                            Py_TYPE(object)->tp_name,
                            ej_is_numpy_array(object) ? "pass it as an argument"
                                                      : "use a ti.Vector");
    if (PySlice_Check(key) &&
        ej_is_sequence(object)) { /* item by item, since a slice is no key for the stored record */
        PyObject *items = ej_read_items(lw, object);
        if (items && PyList_Check(object)) items = ej_keep(lw, PySequence_List(items));
        return items ? ej_keep(lw, PyObject_GetItem(items, key)) : NULL;
    }
    return ej_read_step(lw, object, EJ_STEP_ITEM, key);
}
