/* Makes the record, as lowering looks at Python objects.
 *
 * An object is tracked by its identity from the read that first gave it, through whatever lists and
 * calls it then passes. An object that is not tracked was made during lowering, from things that
 * are recorded already, so looking at it needs no record. */
#include "python-bindings/native/lower/reads.h"

#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reach.h"
#include "python-bindings/native/lower/repeat.h"
#include "python-bindings/native/record/fingerprint.h"

/* -1 if the table has no such key. */
static int64_t look_up(PyObject *table, PyObject *key) {
    PyObject *position = key ? PyDict_GetItem(table, key) : NULL;
    return position ? PyLong_AsLong(position) : -1;
}

static PyObject *number(ej_lowering *lw, int64_t value) {
    return ej_keep(lw, PyLong_FromLongLong(value));
}

static bool enter(PyObject *table, PyObject *key, PyObject *value) {
    return key && value && PyDict_SetItem(table, key, value) == 0;
}

static int64_t tracked(ej_lowering *lw, PyObject *object) {
    return look_up(lw->positions, number(lw, (intptr_t)object));
}

int64_t ej_tracked_position(ej_lowering *lw, PyObject *object) { return tracked(lw, object); }

bool ej_is_tracked(ej_lowering *lw, PyObject *object) { return tracked(lw, object) >= 0; }

static PyObject *result_of(const ej_lowering *lw, int64_t position) {
    return PyList_GET_ITEM(lw->results, position);
}

static bool append(ej_lowering *lw, ej_read read, PyObject *result) {
    if (PyList_Append(lw->results, result) < 0) return false;
    Py_XINCREF(read.key);
    read.is_indirect = lw->record->reads_indirectly;
    EJ_PUSH(&lw->record->arena, lw->record->reads, read);
    return true;
}

/* Makes the last read expect what it has just given, and tracks that if `is_followed`. */
static bool expect(ej_lowering *lw, PyObject *result, bool is_followed) {
    uint32_t position = lw->record->reads.count - 1;
    int64_t same = is_followed ? tracked(lw, result) : -1;
    ej_hash fingerprint = {0};
    ej_coverage coverage = same < 0 ? ej_fingerprint(result, &fingerprint) : EJ_PLAIN;
    if (coverage == EJ_FAILED) return false;
    ej_read *read = &lw->record->reads.items[position];
    read->expects = same < 0 ? EJ_EXPECT_FINGERPRINT : EJ_EXPECT_SAME;
    read->same = (uint32_t)EJ_MAX(same, 0);
    read->fingerprint = fingerprint;
    if (same < 0) ej_read_remember(read, result, coverage == EJ_INSTANCE);
    return coverage == EJ_PLAIN || !is_followed ||
           enter(lw->positions, number(lw, (intptr_t)result), number(lw, position));
}

/* Takes a step unless it has been taken, and gives its position, or -1. A new read expects
 * anything. */
static int64_t take(ej_lowering *lw, ej_read read, bool *is_new) {
    PyObject *key = read.key ?: Py_None;
    if (read.step >= EJ_STEP_OBJECT) key = number(lw, (intptr_t)read.key);
    /* A repeated call may change what Python code reads, so after one that is read afresh. */
    uint32_t phase = lw->record->reads_indirectly ? 1 + lw->record->check_count : 0;
    PyObject *name = ej_keep(lw, Py_BuildValue("(IIIOOI)", read.step, read.parent, read.index, key,
                                               Py_TYPE(key ?: Py_None), phase));
    int64_t position = look_up(lw->taken, name);
    *is_new = position < 0;
    if (!name || position >= 0) return position;
    ej_lowering_set_current(
        NULL); /* a property runs as it will at each launch: outside any kernel */
    PyObject *result =
        ej_keep(lw, ej_read_take_step(&read, PySequence_Fast_ITEMS(lw->results), lw->arguments));
    ej_lowering_set_current(lw);
    if (!result) {
        PyObject *exception = ej_exception_take();
        read.expects = EJ_EXPECT_NOTHING;
        append(lw, read, Py_None);
        ej_exception_restore_steal(exception);
        return -1;
    }
    position = lw->record->reads.count;
    if (!append(lw, read, result)) return -1;
    if (PyDict_SetItem(lw->taken, name, number(lw, position) ?: Py_None) < 0)
        PyErr_Clear(); /* a slice has no hash */
    return position;
}

/* A struct type makes its members' structs itself, so their types must be tracked beforehand. */
static bool follow_member_types(ej_lowering *lw, PyObject *type) {
    PyObject *members = ej_keep(lw, PyObject_GetAttr(type, EJ_NAME(members))), *name, *member;
    for (Py_ssize_t i = 0; members && PyDict_Next(members, &i, &name, &member);) {
        if (!PyObject_TypeCheck(member, &ej_described_class)) continue;
        PyObject *table = ej_read_step(lw, type, EJ_STEP_ATTRIBUTE, EJ_NAME(members));
        if (!table || !ej_read_step(lw, table, EJ_STEP_ITEM, name)) return false;
    }
    return members;
}

static bool has_methods(PyObject *parameter) {
    if (ej_kind_of(parameter) == EJ_KIND_RECORD) /* its key lists them, nested ones too */
        return strstr(PyUnicode_AsUTF8(EJ_FIELD(parameter, KEY)) ?: "", "()");
    PyObject *members = EJ_FIELD(parameter, MEMBERS);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(members); i++)
        if (has_methods(PyTuple_GET_ITEM(members, i))) return true;
    return false;
}

static PyObject *item_at(ej_lowering *lw, PyObject *tuple, Py_ssize_t position) {
    PyObject *key = tuple ? number(lw, position) : NULL;
    return key ? ej_read_step(lw, tuple, EJ_STEP_ITEM, key) : NULL;
}

static bool follow_annotation(ej_lowering *lw, PyObject *parameter) {
    if (!parameter || ej_kind_of(parameter) == EJ_KIND_RECORD)
        return item_at(lw, parameter, EJ_PARAMETER_TYPE);
    PyObject *members = item_at(lw, parameter, EJ_PARAMETER_MEMBERS);
    for (Py_ssize_t i = 0; members && i < PyTuple_GET_SIZE(members); i++)
        if (has_methods(PyTuple_GET_ITEM(members, i)) &&
            !follow_annotation(lw, item_at(lw, members, i)))
            return false;
    return members;
}

static PyObject *follow(ej_lowering *lw, ej_read read);

/* A value takes the struct type of its annotation, and so that type's methods. */
static bool follow_annotations(ej_lowering *lw, const ej_function_object *function) {
    uint32_t count = (uint32_t)PyTuple_GET_SIZE(function->parameters);
    for (uint32_t i = 0; i <= count; i++) {
        PyObject *parameter =
            i < count ? PyTuple_GET_ITEM(function->parameters, i) : function->result;
        if (has_methods(parameter) &&
            !follow_annotation(
                lw, follow(lw, (ej_read){.step = EJ_STEP_ANNOTATION,
                                         .parent = (uint32_t)tracked(lw, (PyObject *)function),
                                         .index = i,
                                         .key = EJ_FIELD(parameter, NAME)})))
            return false;
    }
    return true;
}

bool ej_reads_begin(ej_lowering *lw, PyObject *kernel) {
    return append(lw, (ej_read){.step = EJ_STEP_KERNEL}, kernel) &&
           enter(lw->positions, number(lw, (intptr_t)kernel), number(lw, 0)) &&
           follow_annotations(lw, (ej_function_object *)kernel);
}

static PyObject *follow(ej_lowering *lw, ej_read read) {
    bool is_new;
    int64_t position = take(lw, read, &is_new);
    if (position < 0 || (is_new && !expect(lw, result_of(lw, position), true))) return NULL;
    PyObject *result = result_of(lw, position);
    if (!is_new || lw->record->reads.items[position].expects == EJ_EXPECT_SAME) return result;
    if (read.step == EJ_STEP_ATTRIBUTE && !lw->record->reads_indirectly &&
        !ej_refuse_random_property(lw, result_of(lw, read.parent), read.key))
        return NULL;
    bool is_followed = ej_is_function(result) ? follow_annotations(lw, (ej_function_object *)result)
                                              : !PyObject_TypeCheck(result, &ej_described_class) ||
                                                    follow_member_types(lw, result);
    return is_followed ? result : NULL;
}

/* Tracks a func of the package's own, which one of its plain functions has called, by its name. */
static bool track_library_func(ej_lowering *lw, const ej_function_object *func) {
    PyObject *globals = PyFunction_GET_GLOBALS(func->function),
             *name = ej_function_code(func)->co_name;
    PyObject *module = PyDict_GetItem(globals, EJ_NAME(__name__));
    const char *module_name = module && PyUnicode_Check(module) ? PyUnicode_AsUTF8(module) : "";
    if (!module_name || strncmp(module_name, "emberjit.", strlen("emberjit.")) != 0 ||
        PyDict_GetItem(globals, name) != (PyObject *)func)
        return module_name;
    return ej_read_library(lw, module_name, PyUnicode_AsUTF8(name));
}

int64_t ej_read_position(ej_lowering *lw, PyObject *object) {
    if (tracked(lw, object) < 0 && ej_is_function(object) &&
        !track_library_func(lw, (ej_function_object *)object))
        return -1;
    if (tracked(lw, object) < 0 && !follow(lw, (ej_read){.step = EJ_STEP_OBJECT, .key = object}))
        return -1;
    return tracked(lw, object);
}

bool ej_is_made_here(ej_lowering *lw, PyObject *object) {
    return !ej_as_proxy(object) && tracked(lw, object) < 0 &&
           ej_fingerprint(object, &(ej_hash){0}) == EJ_INSTANCE;
}

/* ---- Proxies of what was read ---- */

static PyObject *known_proxy(ej_lowering *lw, int64_t position) {
    return PyDict_GetItem(lw->proxies, number(lw, position) ?: Py_None);
}

static PyObject *add_proxy(ej_lowering *lw, int64_t position, ej_proxy_role role,
                           PyObject *parameter) {
    ej_proxy *proxy = ej_proxy_create(lw, role);
    if (!proxy || !enter(lw->proxies, number(lw, position), (PyObject *)proxy)) return NULL;
    proxy->read = (uint32_t)position;
    proxy->parameter = parameter;
    return (PyObject *)proxy;
}

PyObject *ej_read_present(ej_lowering *lw, PyObject *object) {
    if (object && ej_is_tensor(object))
        return ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, EJ_NAME(_wrapped));
    if (!object || !ej_as_ndarray(object)) return object;
    int64_t position = ej_read_position(lw, object);
    return position < 0 ? NULL : known_proxy(lw, position) ?: add_proxy(lw, position, EJ_PROXY_ARRAY, NULL);
}

static PyObject *path_of(ej_lowering *lw, uint32_t position) {
    return ej_keep(lw, ej_record_path(lw->record, position));
}

/* Declares the next leaf, which the result of a read will supply. */
static ej_value bind(ej_lowering *lw, uint32_t position, PyObject *path, ej_binding binding) {
    const char *name = path ? PyUnicode_AsUTF8(path) : NULL;
    if (!name) return EJ_NO_VALUE;
    ej_leaf *leaf = &binding.leaf;
    ej_value value = leaf->is_array
                         ? ej_build_array_param(lw->builder, name, leaf->type, leaf->ndim)
                         : ej_build_param(lw->builder, name, leaf->type);
    if (!ej_built(lw)) return EJ_NO_VALUE;
    if (leaf->is_array) ej_build_layout(lw->builder, value, leaf);
    binding.read = position;
    leaf->path = ej_arena_format(&lw->record->arena, "%s", name);
    EJ_PUSH(&lw->record->arena, lw->record->bindings, binding);
    return value;
}

ej_value ej_read_array(ej_lowering *lw, PyObject *object) {
    ej_proxy *proxy = ej_as_proxy(object);
    if (proxy->value) return proxy->value;
    PyObject *path = path_of(lw, proxy->read), *array = result_of(lw, proxy->read);
    int64_t position = proxy->read;
    if (path && !ej_as_ndarray(array) && !ej_is_numpy_array(array))
        position = take(lw, (ej_read){.step = EJ_STEP_VIEW, .parent = proxy->read}, &(bool){0});
    ej_binding binding;
    if (!path || position < 0 ||
        !ej_argument_describe_array(result_of(lw, position), proxy->parameter, path, lw->options,
                                    &binding))
        return EJ_NO_VALUE;
    return proxy->value = bind(lw, (uint32_t)position, path, binding);
}

/* A struct whose members are leaves. */
static PyObject *read_record(ej_lowering *lw, uint32_t position, PyObject *parameter) {
    PyObject *members = EJ_FIELD(parameter, MEMBERS), *entries = ej_keep(lw, PyDict_New());
    for (Py_ssize_t i = 0; entries && i < PyTuple_GET_SIZE(members); i++) {
        PyObject *member = PyTuple_GET_ITEM(members, i), *name = EJ_FIELD(member, NAME);
        if (!enter(entries, name,
                   ej_read_parameter(
                       lw, (ej_read){.step = EJ_STEP_ATTRIBUTE, .parent = position, .key = name},
                       member)))
            return NULL;
    }
    PyObject *type = entries ? follow(lw, (ej_read){.step = EJ_STEP_ATTRIBUTE,
                                                    .parent = position,
                                                    .key = EJ_NAME(_type)})
                             : NULL;
    PyObject *record =
        type ? ej_keep(lw, ej_struct_create(entries,
                                            type == Py_None ? EJ_FIELD(parameter, TYPE) : type))
             : NULL;
    return enter(lw->proxies, number(lw, position), record) ? record : NULL;
}

static PyObject *read_template(ej_lowering *lw, ej_read read, PyObject *parameter) {
    PyObject *result = follow(lw, read);
    if (result && EJ_FIELD(parameter, TYPE) != Py_None &&
        !ej_argument_check_constant(result, parameter, EJ_FIELD(parameter, NAME)))
        return NULL;
    return ej_read_present(lw, result);
}

static PyObject *read_array_parameter(ej_lowering *lw, ej_read read, PyObject *parameter) {
    bool is_new;
    int64_t position = take(lw, read, &is_new);
    if (position < 0) return NULL;
    PyObject *result = result_of(lw, position);
    if (ej_is_tensor(result))
        return read_array_parameter(lw,
                                    (ej_read){.step = EJ_STEP_ATTRIBUTE,
                                              .parent = (uint32_t)position,
                                              .key = EJ_NAME(_wrapped)},
                                    parameter);
    if (ej_argument_stands_in(result, parameter))
        return !is_new || expect(lw, result, true) ? result : NULL;
    return known_proxy(lw, position) ?: add_proxy(lw, position, EJ_PROXY_ARRAY, parameter);
}

/* The kernel's fingerprint covers the members of a class that an annotation names. Those of one
 * that only the argument gives must be in the record. */
static PyObject *read_struct(ej_lowering *lw, uint32_t position, PyObject *declared) {
    PyObject *parameter =
        ej_keep(lw, ej_argument_struct_parameter(result_of(lw, position), declared));
    if (!parameter ||
        (parameter != declared && !follow(lw, (ej_read){.step = EJ_STEP_ATTRIBUTE,
                                                        .parent = position,
                                                        .key = EJ_NAME(__emberjit_members__)})))
        return NULL;
    return add_proxy(lw, position, EJ_PROXY_STRUCT, parameter);
}

PyObject *ej_read_parameter(ej_lowering *lw, ej_read read, PyObject *parameter) {
    ej_parameter_kind kind = ej_kind_of(parameter);
    if (kind == EJ_KIND_TEMPLATE || kind == EJ_KIND_UNANNOTATED || kind == EJ_KIND_TUPLE)
        return read_template(lw, read, parameter);
    if (kind == EJ_KIND_ARRAY) return read_array_parameter(lw, read, parameter);
    bool is_new;
    int64_t position = take(lw, read, &is_new);
    if (position < 0 || !is_new) return position < 0 ? NULL : known_proxy(lw, position);

    PyObject *result = result_of(lw, position), *path = path_of(lw, (uint32_t)position);
    if (kind != EJ_KIND_VALUE) {
        bool suits =
            path && ej_argument_check_struct(result, parameter, path) && expect(lw, result, false);
        if (!suits) return NULL;
        return (kind == EJ_KIND_RECORD ? read_record : read_struct)(lw, (uint32_t)position,
                                                                    parameter);
    }
    ej_value value =
        bind(lw, (uint32_t)position, path,
             (ej_binding){.leaf.type = ej_argument_value_type(parameter, lw->options)});
    PyObject *proxy = value ? add_proxy(lw, position, EJ_PROXY_VALUE, NULL) : NULL;
    if (proxy) ej_as_proxy(proxy)->value = value;
    return proxy;
}

/* ---- Steps ---- */

PyObject *ej_read_from_function(ej_lowering *lw, uint32_t function, ej_step_kind step,
                                uint32_t index, PyObject *name) {
    return ej_read_present(
        lw, follow(lw, (ej_read){.step = step, .parent = function, .index = index, .key = name}));
}

PyObject *ej_read_library(ej_lowering *lw, const char *module, const char *name) {
    PyObject *key = ej_keep(lw, Py_BuildValue("(ss)", module, name));
    return key ? follow(lw, (ej_read){.step = EJ_STEP_LIBRARY, .key = key}) : NULL;
}

/* The read that gave a key, or 0 if the key will stand for itself. Or -1. */
static int64_t key_position(ej_lowering *lw, PyObject *key) {
    if (tracked(lw, key) > 0) return tracked(lw, key);
    if (ej_key_is_storable(key)) return 0;
    if (ej_is_type(key)) { /* an array's dtype comes from no read */
        ej_dtype dtype = ((ej_type_object *)key)->type.dtype;
        if (dtype && !ej_read_library(lw, "emberjit._native", ej_dtype_name(dtype))) return -1;
    }
    for (uint32_t i = lw->record->reads.count; i-- > 1;)
        if (result_of(lw, i) == key && lw->record->reads.items[i].expects == EJ_EXPECT_FINGERPRINT)
            return i;
    return 0;
}

/* An instance that lowering made still depends on its class. */
static bool read_from_class(ej_lowering *lw, PyObject *instance, PyObject *name) {
    PyObject *class = (PyObject *)Py_TYPE(instance);
    if (tracked(lw, class) < 0 || !_PyType_Lookup(Py_TYPE(instance), name) ||
        ej_fingerprint(class, &(ej_hash){0}) == EJ_WHOLE)
        return true;
    PyObject *found = ej_read_step(lw, class, EJ_STEP_ATTRIBUTE, name);
    if (!found && PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
    if (!found) return !PyErr_Occurred();
    bool runs = Py_TYPE(found)->tp_descr_get && !PyCallable_Check(found);
    return !runs || ej_read_call(lw, found, (ej_arguments){&instance, 1});
}

PyObject *ej_read_step(ej_lowering *lw, PyObject *object, ej_step_kind step, PyObject *key) {
    int64_t parent = ej_has_role(object, EJ_PROXY_STRUCT) || ej_has_role(object, EJ_PROXY_ARRAY)
                         ? ej_as_proxy(object)->read
                         : tracked(lw, object);
    ej_read read = {.step = step, .key = key};
    int64_t index = parent >= 0 && key && step != EJ_STEP_ATTRIBUTE ? key_position(lw, key) : 0;
    /* A step that is taken again with the key that a read gives needs no more of that key. */
    if (index < 0 || (key && step != EJ_STEP_ATTRIBUTE && !index && !ej_read_whole(lw, key, false)))
        return NULL;
    if (parent < 0 && step == EJ_STEP_ATTRIBUTE && !read_from_class(lw, object, key)) return NULL;
    if (parent < 0)
        return ej_read_present(lw, ej_keep(lw, ej_read_take_step(&read, &object, NULL)));
    read = (ej_read){.step = step,
                     .parent = (uint32_t)parent,
                     .index = (uint32_t)index,
                     .key = index ? NULL : key};
    return ej_read_present(lw, follow(lw, read));
}

PyObject *ej_read_isinstance(ej_lowering *lw, PyObject *object, PyObject *class) {
    if (!ej_is_tracked(lw, object)) return NULL;
    if (ej_is_tracked(lw, class)) return ej_read_step(lw, object, EJ_STEP_INSTANCE, class);
    if (!PyTuple_CheckExact(class)) return NULL;
    PyObject *answer = Py_False;
    for (Py_ssize_t i = 0; answer == Py_False && i < PyTuple_GET_SIZE(class); i++) {
        PyObject *item = PyTuple_GET_ITEM(class, i);
        answer = ej_is_tracked(lw, item) ? ej_read_step(lw, object, EJ_STEP_INSTANCE, item) : NULL;
    }
    return answer;
}

static bool is_container(PyObject *object) {
    /* A named tuple iterates as a tuple does. */
    return PyList_CheckExact(object) || PyDict_CheckExact(object) || PyAnySet_CheckExact(object) ||
           (PyTuple_Check(object) && Py_TYPE(object)->tp_iter == PyTuple_Type.tp_iter &&
            Py_TYPE(object)->tp_as_mapping->mp_subscript ==
                PyTuple_Type.tp_as_mapping->mp_subscript);
}

static bool is_collection(PyObject *object) {
    return PyList_Check(object) || PyTuple_Check(object) || PyDict_Check(object) ||
           PyAnySet_Check(object) || strcmp(Py_TYPE(object)->tp_name, "collections.deque") == 0;
}

static PyObject *items_by_index(ej_lowering *lw, PyObject *object, Py_ssize_t count) {
    PyObject *items = count < 0 ? NULL : ej_keep(lw, PyTuple_New(count));
    for (Py_ssize_t i = 0; items && i < count; i++) {
        PyObject *index = number(lw, i),
                 *item = index ? ej_lower_subscript(lw, object, index) : NULL;
        if (!item) return NULL;
        PyTuple_SET_ITEM(items, i, Py_NewRef(item));
    }
    return items;
}

static PyObject *rows_of(ej_lowering *lw, PyObject *matrix, uint32_t count) {
    PyObject *rows = ej_keep(lw, PyList_New(0));
    for (uint32_t i = 0; rows && i < count; i++) {
        PyObject *key = ej_keep(lw, Py_BuildValue("(IN)", i, PySlice_New(NULL, NULL, NULL)));
        PyObject *row = key ? ej_lower_subscript(lw, matrix, key) : NULL;
        if (!row || PyList_Append(rows, row) < 0) return NULL;
    }
    return rows ? ej_keep(lw, PyList_AsTuple(rows)) : NULL;
}

static PyObject *items_by_iterating(ej_lowering *lw, PyObject *object) {
    PyObject *iterator = ej_keep(lw, PyObject_GetIter(object)),
             *items = iterator ? ej_keep(lw, PyList_New(0)) : NULL, *item;
    while (items && (item = ej_read_present(lw, ej_keep(lw, PyIter_Next(iterator))))) {
        if (PyList_GET_SIZE(items) == EJ_MAX_UNROLLED)
            return PyErr_Format(ej_py.CompilationError,
                                "this has more items than the %d that can be unrolled",
                                EJ_MAX_UNROLLED);
        if (PyList_Append(items, item) < 0) return NULL;
    }
    return PyErr_Occurred() ? NULL : ej_keep(lw, PyList_AsTuple(items));
}

PyObject *ej_read_items(ej_lowering *lw, PyObject *object) {
    if (ej_as_proxy(object)) {
        ej_value value = ej_has_role(object, EJ_PROXY_VALUE) ? ej_unwrap(lw, object) : EJ_NO_VALUE;
        ej_type type = ej_value_type(lw->builder, value);
        if (type.rank)
            return type.rank == 1 ? items_by_index(lw, object, type.rows)
                                  : rows_of(lw, object, type.rows);
        return PyErr_Occurred()
                   ? NULL
                   : PyErr_Format(ej_py.KernelTypeError,
                                  "expected a vector, or items known at compile time, but got %R",
                                  object);
    }
    if (ej_is_struct(object)) return ej_parts(lw, object);
    if (ej_is_instance(object, ej_py.grouped) &&
        !ej_read_whole(lw, ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, EJ_NAME(over)), false))
        return NULL;
    if (!is_collection(object) || tracked(lw, object) < 0) {
        /* The items of an untracked iterator are tracked themselves, if they need to be. */
        bool is_known = tracked(lw, object) < 0 || ej_read_whole(lw, object, false);
        return is_known ? items_by_iterating(lw, object) : NULL;
    }
    if (!is_container(object) || (!PyList_Check(object) && !PyTuple_Check(object))) {
        PyObject *keys = ej_read_step(lw, object, EJ_STEP_KEYS, NULL);
        return keys ? ej_read_items(lw, keys) : NULL;
    }
    return ej_read_step(lw, object, EJ_STEP_LENGTH, NULL)
               ? items_by_index(lw, object, PyObject_Length(object))
               : NULL;
}

/* ---- Whole objects ---- */

bool ej_read_pin(ej_lowering *lw, PyObject *object) {
    if (tracked(lw, object) < 0) return true;
    PyObject *reference = ej_keep(lw, PyWeakref_NewRef(object, NULL));
    if (!reference) PyErr_Clear();
    return follow(lw, (ej_read){.step = EJ_STEP_IDENTITY,
                                .parent = (uint32_t)tracked(lw, object),
                                .key = reference ?: object});
}

bool ej_read_distinct(ej_lowering *lw, PyObject *object) {
    if (tracked(lw, object) < 0) return true;
    ej_hash hash = lw->record->reads.items[tracked(lw, object)].fingerprint;
    PyObject *name = ej_keep(lw, PyBytes_FromStringAndSize((const char *)&hash, sizeof hash)),
             *first = name ? PyDict_SetDefault(lw->taken, name, object) : NULL;
    return first && (first == object || (ej_read_pin(lw, first) && ej_read_pin(lw, object)));
}

PyObject *ej_take_loose(ej_lowering *lw) {
    PyObject *loose = ej_keep(lw, PyList_AsTuple(lw->loose));
    return loose && PyList_SetSlice(lw->loose, 0, PY_SSIZE_T_MAX, NULL) == 0 ? loose : NULL;
}

static bool read_item(ej_lowering *lw, PyObject *item, bool is_shallow) {
    if (!item || !is_shallow) return item && ej_read_whole(lw, item, false);
    return tracked(lw, item) < 0 || PyList_Append(lw->loose, item) == 0;
}

static bool read_contents(ej_lowering *lw, PyObject *container, bool is_shallow) {
    PyObject *items = ej_read_items(lw, container);
    for (Py_ssize_t i = 0; items && i < PyTuple_GET_SIZE(items); i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        if (!read_item(lw, item, is_shallow) ||
            (PyDict_Check(container) &&
             !read_item(lw, ej_read_step(lw, container, EJ_STEP_ITEM, item), is_shallow)))
            return false;
    }
    return items;
}

static bool read_whole(ej_lowering *lw, PyObject *object, bool is_shallow) {
    ej_hash unused;
    ej_coverage coverage = ej_fingerprint(object, &unused);
    if (coverage == EJ_WHOLE && ej_is_instance(object, ej_py.Enum))
        return ej_read_reach(lw, object);
    if (coverage == EJ_WHOLE && !PyCFunction_Check(object)) return ej_read_distinct(lw, object);
    if (coverage <= EJ_WHOLE) return coverage != EJ_FAILED;
    if (is_container(object) || ej_is_struct(object)) return read_contents(lw, object, is_shallow);
    if (ej_is_instance(object, ej_py.Matrix))
        return read_item(lw, ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, EJ_NAME(entries)), false);
    if (ej_is_instance(object, ej_py.ndrange))
        return read_item(lw, ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, EJ_NAME(bounds)), false) &&
               read_item(lw, ej_read_step(lw, object, EJ_STEP_ATTRIBUTE, EJ_NAME(axes)), false);
    if (tracked(lw, object) < 0) {
        if (is_shallow || ej_is_numpy_array(object) || PySlice_Check(object)) return true;
        if (Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE && !ej_read_reach(lw, object))
            return false;
        /* There is no telling which of them it holds. */
        return ej_read_whole(lw, ej_take_loose(lw), false);
    }
    PyObject *content = Py_IS_TYPE(object, ej_numpy_array_class)
                            ? ej_read_step(lw, object, EJ_STEP_CONTENT, NULL)
                            : Py_None;
    return content && (content != Py_None || ej_read_reach(lw, object));
}

bool ej_read_whole(ej_lowering *lw, PyObject *object, bool is_shallow) {
    if (!object || PyLong_CheckExact(object) || PyFloat_CheckExact(object) || ej_as_proxy(object))
        return object;
    if (!ej_descend(lw)) return false;
    bool is_read = read_whole(lw, object, is_shallow);
    ej_ascend(lw);
    return is_read;
}
