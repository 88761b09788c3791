#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/classes.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/device.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/record/fingerprint.h"

static bool refuse(PyObject *path, PyObject *parameter, PyObject *got_steal) {
    if (got_steal)
        PyErr_Format(ej_py.ArgumentError, "`%U` needs %V, but got %U", path,
                     parameter ? EJ_FIELD(parameter, KEY) : NULL, "an array", got_steal);
    Py_XDECREF(got_steal);
    return false;
}

static PyObject *describe(PyObject *object) {
    const ej_ndarray *own = ej_as_ndarray(object);
    if (own && !own->buffer)
        return PyUnicode_FromString("one that ti.reset(), ti.init() or destroy() has freed");
    if (ej_as_device_view(object)) return PyObject_Repr(object);
    if (!own && !ej_is_numpy_array(object))
        return PyUnicode_FromFormat("the %s %.80R", Py_TYPE(object)->tp_name, object);
    PyObject *shape = PyObject_GetAttrString(object, "shape");
    PyObject *type = shape ? PyObject_GetAttrString(object, own ? "element_type" : "dtype") : NULL;
    PyObject *text = type ? PyUnicode_FromFormat("%s of %S with shape %S",
                                                 own ? "an ndarray" : "a NumPy array", type, shape)
                          : NULL;
    Py_XDECREF(shape);
    Py_XDECREF(type);
    return text;
}

/* NULL, with no exception, if it is no array that kernels can take. */
static inline const ej_array *view_of(PyObject *object, const ej_ndarray **own, ej_array *foreign) {
    *own = NULL;
    if (!Py_IS_TYPE(object, ej_numpy_array_class) && (*own = ej_as_ndarray(object)))
        return (*own)->buffer ? &(*own)->array : NULL;
    if (ej_as_device_view(object)) return &ej_as_device_view(object)->array;
    foreign->on_device = false;
    return ej_array_from_numpy(object, foreign) ? foreign : NULL;
}

bool ej_argument_allows(PyObject *parameter, ej_type element, uint32_t ndim,
                        const ej_options *options) {
    long wanted_rank = PyLong_AsLong(EJ_FIELD(parameter, ELEMENT_RANK)),
         wanted_ndim = PyLong_AsLong(EJ_FIELD(parameter, NDIM));
    if (EJ_FIELD(parameter, TYPE) != Py_None) {
        ej_type wanted = ej_type_resolve(EJ_FIELD(parameter, TYPE), options);
        if ((wanted.dtype && wanted.dtype != element.dtype) ||
            (wanted.rank && !ej_type_same_shape(wanted, element)))
            return false;
    }
    return (wanted_rank < 0 || wanted_rank == element.rank) &&
           (wanted_ndim < 0 || wanted_ndim == ndim);
}

static bool suits(PyObject *object, PyObject *parameter, const ej_options *options,
                  ej_binding *binding) {
    const ej_ndarray *own;
    ej_array foreign;
    const ej_array *array = view_of(object, &own, &foreign);
    long wanted_rank = parameter ? PyLong_AsLong(EJ_FIELD(parameter, ELEMENT_RANK)) : -1;
    uint32_t rank = own ? own->element.rank : (uint32_t)EJ_MAX(wanted_rank, 0);
    if (!array || array->ndim < rank || array->ndim - rank > EJ_MAX_AXES) return false;

    uint32_t ndim = array->ndim - rank;
    int64_t rows = rank ? array->shape[ndim] : 1, columns = rank == 2 ? array->shape[ndim + 1] : 1;
    ej_type type = {array->dtype, rank, (uint32_t)EJ_MIN(rows, UINT32_MAX),
                    (uint32_t)EJ_MIN(columns, UINT32_MAX)};
    *binding = (ej_binding){.takes_foreign = wanted_rank >= 0 || !rank,
                            .leaf = {.type = type,
                                     .is_array = true,
                                     .ndim = ndim,
                                     .layout = own ? own->layout : ej_array_class(array, rank),
                                     .is_planar = own && own->is_planar,
                                     .order = own ? own->order : 0}};
    return ej_type_is_valid(type) &&
           (!parameter || ej_argument_allows(parameter, type, ndim, options));
}

bool ej_argument_describe_array(PyObject *object, PyObject *parameter, PyObject *path,
                                const ej_options *options, ej_binding *binding) {
    PyObject *view = ej_view_foreign(ej_unwrapped(object));
    bool is_described = view && (suits(view, parameter, options, binding) ||
                                 refuse(path, parameter, describe(view)));
    Py_XDECREF(view);
    return is_described;
}

bool ej_argument_stands_in(PyObject *object, PyObject *parameter) {
    return object == Py_None ? EJ_FIELD(parameter, TAKES_NONE) == Py_True
                             : ej_is_field(object) && EJ_FIELD(parameter, TAKES_FIELD) == Py_True;
}

PyObject *ej_argument_struct_parameter(PyObject *object, PyObject *parameter) {
    if (ej_kind_of(parameter) != EJ_KIND_STRUCT || EJ_FIELD(parameter, TYPE) != Py_None ||
        !PyObject_HasAttrString((PyObject *)Py_TYPE(object), "__dataclass_fields__"))
        return Py_NewRef(parameter);
    PyObject *found = ej_package_object("emberjit._annotations", "describe_dataclass");
    if (found) Py_SETREF(found, PyObject_CallOneArg(found, (PyObject *)Py_TYPE(object)));
    return found;
}

bool ej_argument_check_constant(PyObject *object, PyObject *parameter, PyObject *path) {
    PyObject *class = EJ_FIELD(parameter, TYPE);
    if (class == Py_None) return true;
    char kind = ej_number_kind(object);
    int suits = class == (PyObject *)&PyFloat_Type  ? kind == 'f' || kind == 'i'
                : class == (PyObject *)&PyLong_Type ? kind == 'i' || kind == 'b'
                : class == (PyObject *)&PyBool_Type ? kind == 'b'
                                                    : PyObject_IsInstance(object, class);
    return suits > 0 || (!suits && refuse(path, parameter, describe(object)));
}

bool ej_argument_check_struct(PyObject *object, PyObject *parameter, PyObject *path) {
    PyObject *members = EJ_FIELD(parameter, MEMBERS);
    bool has_type =
        EJ_FIELD(parameter, TYPE) == Py_None
            ? PyObject_HasAttrString((PyObject *)Py_TYPE(object), "__dataclass_fields__")
            : (PyObject *)Py_TYPE(object) == EJ_FIELD(parameter, TYPE);
    if (ej_kind_of(parameter) == EJ_KIND_RECORD && ej_is_struct(object)) {
        PyObject *entries = ((ej_struct *)object)->entries;
        has_type = entries && PyDict_Check(entries) &&
                   PyDict_GET_SIZE(entries) == PyTuple_GET_SIZE(members);
        for (Py_ssize_t i = 0; has_type && i < PyTuple_GET_SIZE(members); i++)
            has_type = PyDict_GetItem(entries, EJ_FIELD(PyTuple_GET_ITEM(members, i), NAME));
    }
    return has_type || refuse(path, parameter, describe(object));
}

ej_type ej_argument_value_type(PyObject *parameter, const ej_options *options) {
    ej_type type = ej_type_resolve(EJ_FIELD(parameter, TYPE), options);
    if (!type.dtype) type.dtype = options->default_fp;
    return type;
}

/* ---- The source key ---- */

static bool write_key(PyObject *object, PyObject *parameter, const ej_options *options,
                      ej_bytes *key);

static bool write_members(PyObject *object, PyObject *declared, const ej_options *options,
                          ej_bytes *key) {
    PyObject *parameter = ej_argument_struct_parameter(object, declared);
    if (!parameter) return false;
    PyObject *members = EJ_FIELD(parameter, MEMBERS);
    bool is_written = true;
    for (Py_ssize_t i = 0; is_written && i < PyTuple_GET_SIZE(members); i++) {
        PyObject *member = PyTuple_GET_ITEM(members, i),
                 *value = PyObject_GetAttr(object, EJ_FIELD(member, NAME));
        if (!value && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
        is_written = value ? write_key(value, member, options, key) : !PyErr_Occurred();
        Py_XDECREF(value);
    }
    Py_DECREF(parameter);
    return is_written;
}

static bool write_key(PyObject *object, PyObject *parameter, const ej_options *options,
                      ej_bytes *key) {
    ej_parameter_kind kind = ej_kind_of(parameter);
    ej_binding binding;
    object = ej_unwrapped(object);
    if (kind == EJ_KIND_TEMPLATE || ej_argument_stands_in(object, parameter))
        return ej_fingerprint_write(object, key) != EJ_FAILED;
    if (kind == EJ_KIND_ARRAY && suits(object, parameter, options, &binding)) {
        ej_write_type(key, binding.leaf.type);
        ej_write_u32(key, binding.leaf.ndim << 8 | binding.leaf.layout);
        ej_write_u64(key, binding.leaf.order);
    }
    return kind != EJ_KIND_STRUCT || write_members(object, parameter, options, key);
}

bool ej_argument_write_key(PyObject *object, PyObject *parameter, const ej_options *options,
                           ej_bytes *key) {
    PyObject *name = EJ_FIELD(parameter, NAME);
    ej_parameter_kind kind = ej_kind_of(parameter);
    if (kind == EJ_KIND_ARRAY && !ej_argument_stands_in(ej_unwrapped(object), parameter) &&
        !ej_argument_describe_array(object, parameter, name, options, &(ej_binding){0}))
        return false;
    if (kind == EJ_KIND_STRUCT && !ej_argument_check_struct(object, parameter, name)) return false;
    if (kind == EJ_KIND_TEMPLATE && (PyList_Check(object) || PyDict_Check(object) ||
                                     ej_as_ndarray(object) || ej_is_numpy_array(object)))
        return PyErr_Format(ej_py.ArgumentError,
                            "`%U` is a template, which cannot be a %s; pass a tuple, or annotate "
                            "an array with ti.types.ndarray()",
                            name, Py_TYPE(object)->tp_name);
    return write_key(object, parameter, options, key);
}

/* ---- The block ---- */

static int refuse_value(const ej_leaf *leaf) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return -1;
    bool is_ours = PyErr_ExceptionMatches(PyExc_TypeError);
    PyObject *cause = ej_exception_take();
    if (is_ours)
        PyErr_Format(ej_py.ArgumentError, "`%s` %S", leaf->path, cause);
    else
        PyErr_Format(ej_py.ArgumentError, "`%s` needs %s: %S", leaf->path,
                     ej_type_name(leaf->type).text, cause);
    Py_DECREF(cause);
    return -1;
}

static bool has_class(const ej_binding *binding, const ej_array *array, const ej_ndarray *own) {
    const ej_leaf *leaf = &binding->leaf;
    if (array->ndim != leaf->ndim + leaf->type.rank) return false;
    if (own)
        return ej_type_equal(own->element, leaf->type) && own->layout == leaf->layout &&
               own->is_planar == leaf->is_planar && own->order == leaf->order;
    return binding->takes_foreign && !leaf->is_planar && !leaf->order &&
           array->dtype == leaf->type.dtype &&
           (leaf->type.rank < 1 || array->shape[leaf->ndim] == leaf->type.rows) &&
           (leaf->type.rank < 2 || array->shape[leaf->ndim + 1] == leaf->type.columns) &&
           ej_array_class(array, leaf->type.rank) == leaf->layout;
}

int ej_arguments_bind(const ej_record *record, PyObject *const *results,
                      const ej_artifact *artifact, void *block) {
    for (uint32_t i = 0; i < record->bindings.count; i++) {
        const ej_binding *binding = &record->bindings.items[i];
        const ej_leaf *leaf = artifact ? &artifact->leaves.items[i] : NULL;
        PyObject *object = results[binding->read];
        if (!binding->leaf.is_array) {
            uint64_t unused[EJ_MAX_COMPONENTS];
            if (leaf &&
                !ej_store_python(leaf->offset ? (char *)block + leaf->offset : (char *)unused,
                                 leaf->type, object, EJ_EXACT))
                return refuse_value(leaf);
            continue;
        }
        const ej_ndarray *own;
        ej_array foreign;
        const ej_array *array = view_of(object, &own, &foreign);
        if (!array || !has_class(binding, array, own)) return 0;
        if (!leaf || !leaf->offset) continue;
        if (!own && !ej_leaf_accepts(leaf, array)) {
            ej_diag diag;
            ej_leaf_reject(leaf, array, &diag);
            ej_raise(&diag);
            return -1;
        }
        if (own && own->order) {
            foreign = ej_ndarray_stored(own);
            array = &foreign;
        }
        ej_block_set_array(block, leaf, array);
    }
    return 1;
}
