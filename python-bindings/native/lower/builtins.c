/* The functions of the kernel language, most of them made from the op table; what Python's own
 * builtins do with kernel values; and calling a type. */
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/eager/eager.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/call.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/name.h"
#include "python-bindings/native/lower/print.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"
#include "python-bindings/native/record/fingerprint.h"

typedef struct builtin builtin;
typedef PyObject *handler(ej_lowering *lw, const builtin *self, PyObject *const *items,
                          Py_ssize_t count);

struct builtin {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject *name, *description, *signature, *symbol;
    handler *lower;
    ej_op op;
    Py_ssize_t least, most;
    const char *keyword; /* for its last argument, or NULL */
    bool takes_place, is_method, takes_arrays;
};

static PyObject *methods; /* name -> builtin */

static bool any_values(PyObject *const *items, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++)
        if (ej_as_proxy(items[i]) || ej_holds_values(items[i])) return true;
    return false;
}

/* ---- Handlers ---- */

static PyObject *typed_constant(ej_lowering *lw, ej_dtype dtype, PyObject *number) {
    char kind = ej_number_kind(number);
    if (kind == 'i' && ej_dtype_is_float(dtype))
        return PyErr_Format(ej_py.KernelTypeError,
                            "expected a float for %s, but got the integer %R; write %R.0",
                            ej_dtype_name(dtype), number, number);
    uint64_t bits;
    if (!ej_store_python(&bits, ej_scalar_type(dtype), number, EJ_EXACT)) {
        PyObject *cause = ej_keep(lw, ej_exception_take());
        return PyErr_Format(ej_py.KernelTypeError, "this constant %S", cause);
    }
    if (lw->static_depth) return ej_keep(lw, ej_load_python(&bits, ej_scalar_type(dtype)));
    return ej_wrap(lw, ej_dtype_is_float(dtype)
                           ? ej_build_float(lw->builder, dtype, ej_load_float(&bits, dtype))
                           : ej_build_int(lw->builder, dtype, ej_load_int(&bits, dtype)));
}

static PyObject *cast_to(ej_lowering *lw, PyObject *object, PyObject *type_object,
                         ej_value (*cast)(ej_builder *, ej_value, ej_dtype)) {
    ej_type type;
    if (!object || !ej_type_from_python(type_object, lw->options, &type)) return NULL;
    int overflow = 0;
    bool is_wide =
        cast == ej_build_cast && PyLong_Check(object) &&
        !ej_dtype_holds(lw->options->default_ip, PyLong_AsLongLongAndOverflow(object, &overflow));
    if ((is_wide || overflow) && !ej_dtype_is_float(type.dtype) && type.dtype)
        return typed_constant(lw, type.dtype, object);
    ej_value value = ej_unwrap(lw, object);
    return value ? ej_wrap(lw, cast(lw->builder, value, type.dtype)) : NULL;
}

static PyObject *fold(ej_lowering *lw, ej_op op, PyObject *const *items, Py_ssize_t count) {
    PyObject *result = items[0];
    for (Py_ssize_t i = 1; result && i < count; i++)
        result = ej_apply(lw, op, (PyObject *[]){result, items[i]}, 2);
    return result;
}

static bool chooses(ej_op op) { return op == EJ_OP_MIN || op == EJ_OP_MAX; }

static PyObject *lower_op(ej_lowering *lw, const builtin *self, PyObject *const *items,
                          Py_ssize_t count) {
    if (chooses(self->op)) return fold(lw, self->op, items, count);
    if (!ej_op_rounds(self->op) || count == 1) return ej_apply(lw, self->op, items, count);
    PyObject *rounded = ej_apply(lw, self->op, items, 1);
    return items[1] == Py_None ? rounded : cast_to(lw, rounded, items[1], ej_build_cast);
}

static PyObject *lower_cast(ej_lowering *lw, const builtin *self, PyObject *const *items,
                            Py_ssize_t Py_UNUSED(count)) {
    return cast_to(lw, items[0], items[1],
                   self->op == EJ_OP_CAST ? ej_build_cast : ej_build_bit_cast);
}

static PyObject *lower_write(ej_lowering *lw, const builtin *self, PyObject *const *items,
                             Py_ssize_t count) {
    const ej_value *values = ej_unwrap_all(lw, items, count);
    if (!values) return NULL;
    ej_value old = EJ_NO_VALUE;
    if (self->is_method) /* fill */
        ej_build_assign(lw->builder, values[0], values[1]);
    else if (self->op == EJ_UPDATE_EXCHANGE)
        old = ej_build_exchange(lw->builder, values[0], values[1]);
    else if (self->op == EJ_UPDATE_CAS)
        old = ej_build_cas(lw->builder, values[0], values[1], values[2]);
    else
        old = ej_build_update(lw->builder, self->op, values[0], values[1]);
    if (!ej_built(lw)) return NULL;
    for (Py_ssize_t i = 1; i < count; i++)
        if (!ej_warn_of_truncation(lw, ej_value_type(lw->builder, values[i]).dtype, values[0]))
            return NULL;
    return old ? ej_wrap(lw, old) : Py_None;
}

static PyObject *lower_static(ej_lowering *lw, const builtin *Py_UNUSED(self),
                              PyObject *const *items, Py_ssize_t count) {
    PyObject *list = ej_keep(lw, PyList_New(count));
    for (Py_ssize_t i = 0; list && i < count; i++) {
        if (ej_has_role(items[i], EJ_PROXY_VALUE) || ej_has_role(items[i], EJ_PROXY_RANGE))
            return PyErr_Format(ej_py.KernelTypeError,
                                "ti.static needs a value known at compile time, but got %R",
                                items[i]);
        PyList_SET_ITEM(list, i, Py_NewRef(items[i]));
    }
    return count == 1 ? items[0] : list;
}

static PyObject *lower_shape(ej_lowering *lw, const builtin *Py_UNUSED(self),
                             PyObject *const *items, Py_ssize_t Py_UNUSED(count)) {
    return ej_keep(lw, ej_type_shape(ej_value_type(lw->builder, ej_unwrap(lw, items[0]))));
}

/* Whether it is `float`, or a type such as vec3. Literals stay literals in a vector made so. */
static bool is_default_float(PyObject *object) {
    PyObject *type = ej_type_coerce(object);
    return type && ((ej_type_object *)type)->default_kind == 'f';
}

/* For ti.Vector and ti.Matrix, which stay Python objects where None is given back. */
static PyObject *lower_matrix(ej_lowering *lw, const builtin *Py_UNUSED(self),
                              PyObject *const *items, Py_ssize_t Py_UNUSED(count)) {
    if (lw->static_depth && !any_values(items, 1)) return Py_None;
    if (items[1] != Py_None)
        return cast_to(lw, items[0], items[1],
                       is_default_float(items[1]) ? ej_build_promote : ej_build_cast);
    ej_value value = ej_unwrap(lw, items[0]);
    return value ? ej_wrap(lw, ej_build_read(lw->builder, value)) : NULL;
}

static PyObject *lower_random(ej_lowering *lw, const builtin *Py_UNUSED(self),
                              PyObject *const *items, Py_ssize_t count) {
    ej_type type = ej_scalar_type(lw->options->default_fp);
    return !count || items[0] == Py_None || ej_type_from_python(items[0], lw->options, &type)
               ? ej_wrap(lw, ej_build_random(lw->builder, type.dtype))
               : NULL;
}

/* ti.zero, whose op is add, and ti.one. */
static PyObject *lower_identity(ej_lowering *lw, const builtin *self, PyObject *const *items,
                                Py_ssize_t Py_UNUSED(count)) {
    ej_value like = ej_unwrap(lw, items[0]),
             number = ej_build_int(lw->builder, EJ_VOID, self->op == EJ_OP_MUL);
    return like ? ej_wrap(lw, ej_build_compose(lw->builder, ej_value_type(lw->builder, like),
                                               &number, 1))
                : NULL;
}

static PyObject *lower_configure(ej_lowering *lw, const builtin *Py_UNUSED(self),
                                 PyObject *const *items, Py_ssize_t Py_UNUSED(count)) {
    int is_ordered = ej_lower_truth(lw, items[0]);
    bool races = items[2] == Py_True;
    Py_ssize_t block_dim =
        is_ordered < 0 || items[1] == Py_None ? 0 : PyNumber_AsSsize_t(items[1], NULL);
    if (PyErr_Occurred()) return NULL;
    if (block_dim < 0 || block_dim > INT32_MAX)
        return PyErr_Format(ej_py.KernelTypeError, "block_dim cannot be %R", items[1]);
    if (items[3] != Py_None && !PyUnicode_Check(items[3]))
        return PyErr_Format(ej_py.KernelTypeError, "a loop's name must be a string, but got %R",
                            items[3]);
    const char *name =
        items[3] == Py_None ? NULL : ej_record_keep_steal(lw->record, Py_NewRef(items[3]));
    if (PyErr_Occurred()) return NULL;
    lw->next_loop = (ej_loop_config){(uint32_t)block_dim,
                                     is_ordered ? EJ_LOOP_SERIALISED
                                     : races    ? EJ_LOOP_RACING
                                                : EJ_LOOP_AS_USUAL,
                                     name};
    return Py_None;
}

static PyObject *lower_require(ej_lowering *lw, const builtin *Py_UNUSED(self),
                               PyObject *const *items, Py_ssize_t Py_UNUSED(count)) {
    return ej_lower_requirement(lw, items[0], items[1]) ? Py_None : NULL;
}

static PyObject *lower_thread_op(ej_lowering *lw, const builtin *self, PyObject *const *items,
                                 Py_ssize_t count) {
    PyObject *result = ej_apply(lw, self->op, items, count);
    return result && ej_op_has(self->op, EJ_NO_RESULT) ? Py_None : result;
}

static PyObject *lower_overlap(ej_lowering *lw, const builtin *Py_UNUSED(self),
                               PyObject *const *items, Py_ssize_t count) {
    const ej_value *arrays = ej_unwrap_all(lw, items, count);
    return arrays
               ? ej_keep(lw, PyLong_FromLong(ej_value_overlap(lw->builder, arrays[0], arrays[1])))
               : NULL;
}

static PyObject *lower_shared_array(ej_lowering *lw, const builtin *Py_UNUSED(self),
                                    PyObject *const *items, Py_ssize_t Py_UNUSED(count)) {
    int64_t shape[EJ_MAX_AXES];
    ej_type element;
    Py_ssize_t ndim = ej_read_integers(items[0], shape);
    if (ndim < 0 || !ej_type_from_python(items[1], lw->options, &element)) return NULL;
    PyObject *array = ej_wrap(lw, ej_build_shared_array(lw->builder, lw->shared_arrays++, element,
                                                        (uint32_t)ndim, shape));
    if (array) ej_as_proxy(array)->role = EJ_PROXY_ARRAY;
    return array;
}

/* ---- Calling a builtin ---- */

bool ej_is_static_builtin(PyObject *object) {
    return Py_IS_TYPE(object, &ej_builtin_class) && ((builtin *)object)->lower == lower_static;
}
bool ej_builtin_takes_place(PyObject *object) { return ((builtin *)object)->takes_place; }
PyObject *ej_builtin_method(PyObject *name) { return PyDict_GetItem(methods, name); }

static bool check_arguments(const builtin *self, ej_arguments arguments) {
    Py_ssize_t total = ej_arguments_total(arguments), hidden = self->is_method;
    for (Py_ssize_t i = arguments.count; i < total; i++) {
        PyObject *name = PyTuple_GET_ITEM(arguments.keywords, i - arguments.count);
        if (!self->keyword || i + 1 != self->most ||
            PyUnicode_CompareWithASCIIString(name, self->keyword) != 0)
            return PyErr_Format(PyExc_TypeError, "%U() got an unexpected keyword argument %R",
                                self->name, name);
    }
    if (total >= self->least && total <= self->most) return true;
    return PyErr_Format(PyExc_TypeError, "%U() takes %s%zd arguments, but got %zd", self->name,
                        self->least == self->most ? ""
                        : total < self->least     ? "at least "
                                                  : "at most ",
                        (total < self->least ? self->least : self->most) - hidden, total - hidden);
}

/* What it does with Python's numbers, or NULL. */
static PyObject *host_form(const builtin *self) {
    return self->is_method ? NULL : PyDict_GetItem(ej_py.host_ops, self->name);
}

PyObject *ej_builtin_call(ej_lowering *lw, PyObject *object, ej_arguments arguments) {
    const builtin *self = (builtin *)object;
    Py_ssize_t total = ej_arguments_total(arguments);
    if (!check_arguments(self, arguments)) return NULL;
    bool has_dtype = ej_op_rounds(self->op) && total > 1 && !lw->static_depth;
    if (self->lower != lower_op || !host_form(self) || has_dtype ||
        any_values(arguments.items, total))
        return self->lower(lw, self, arguments.items, total);
    for (Py_ssize_t i = 0; i < total; i++)
        if (!ej_read_whole(lw, arguments.items[i], false)) return NULL;
    return ej_keep(lw, PyObject_Vectorcall(host_form(self), arguments.items, (size_t)total, NULL));
}

/* Whether it is a number that NumPy would not simply take as one of `dtype`. */
static bool outgrows(PyObject *item, ej_dtype dtype) {
    if (Py_IS_TYPE(item, ej_numpy_array_class)) return false;
    if (ej_is_numpy_generic(item))
        return ej_dtype_of_numpy_type((PyObject *)Py_TYPE(item)) != dtype;
    if (!PyLong_Check(item)) return false;
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(item, &overflow);
    return overflow || !(ej_dtype_is_float(dtype) || ej_dtype_holds(dtype, value));
}

/* NumPy's arrays go to a kernel only where that gives what NumPy would: floats, unless the
 * result is cast; and integers of one type that are compared or chosen among. */
static bool is_for_host(const builtin *self, PyObject *const *items, Py_ssize_t count, bool casts) {
    ej_op op = self->op;
    bool takes_integers =
        chooses(op) || op == EJ_OP_ABS || op == EJ_OP_SELECT || ej_op_has(op, EJ_COMPARES);
    bool is_odd = casts, has_fraction = false;
    ej_dtype met = EJ_VOID;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = items[i];
        ej_dtype dtype = ej_plain_numpy_dtype(item);
        if (!dtype &&
            (ej_as_ndarray(item) || !(ej_is_numpy_array(item) || ej_eager_is_constant(item))))
            return false;
        if (op == EJ_OP_SELECT && !i) {
            is_odd |= dtype != EJ_U1;
        } else if (dtype) {
            is_odd |= met && met != dtype && !(ej_dtype_is_float(met) && ej_dtype_is_float(dtype));
            met = dtype;
        } else {
            is_odd |= !ej_number_kind(item);
            has_fraction |= !PyLong_Check(item);
        }
    }
    for (Py_ssize_t i = 0; i < count && !is_odd; i++) is_odd = met && outgrows(items[i], met);
    is_odd |= !ej_dtype_is_float(met) && (!takes_integers || has_fraction || met <= EJ_U1);
    return is_odd && host_form(self);
}

/* Gives NotImplemented if it is no call on arrays. */
static PyObject *call_on_arrays(const builtin *self, ej_arguments arguments) {
    PyObject *const *items = arguments.items;
    Py_ssize_t count = arguments.count;
    ej_op op = self->op;
    ej_eager_options options = {0};
    if (chooses(op) && count == 1) op = op == EJ_OP_MIN ? EJ_OP_LEAST : EJ_OP_GREATEST;
    if (ej_eager_takes_dtype(op) && count == 2) {
        count = 1;
        options.dtype = items[1] == Py_None ? NULL : items[1];
    }
    if (!ej_eager_read_options(op, items, arguments.count, arguments.keywords, &options))
        return NULL;
    if (chooses(op) && count > 2) {
        if (!options.out && is_for_host(self, items, count, false)) Py_RETURN_NOTIMPLEMENTED;
        PyObject *rest = PyObject_Vectorcall((PyObject *)self, items, (size_t)count - 1, NULL);
        if (rest)
            Py_SETREF(rest,
                      ej_eager_apply(op, (PyObject *[]){rest, items[count - 1]}, 2, &options));
        return rest;
    }
    bool is_whole =
        count == ej_ops[op].least_operands && (self->lower == lower_op || options.dtype);
    bool is_reduction = ej_op_has(op, EJ_METHOD);
    PyObject *result =
        is_whole && (options.out || is_reduction || !is_for_host(self, items, count, options.dtype))
            ? ej_eager_apply(op, items, count, &options)
            : Py_NewRef(Py_NotImplemented);
    if (result != Py_NotImplemented || !(options.out || options.axis)) return result;
    Py_DECREF(result);
    return PyErr_Format(PyExc_TypeError, "ti.%U%U needs arrays, and numbers beside them",
                        self->name, self->signature);
}

static PyObject *builtin_vectorcall(PyObject *object, PyObject *const *items, size_t flagged_count,
                                    PyObject *keywords) {
    const builtin *self = (builtin *)object;
    ej_arguments arguments = {items, PyVectorcall_NARGS(flagged_count), keywords};
    ej_lowering *lw = ej_lowering_current();
    if (lw) return EJ_FROM_PYTHON(lw, ej_builtin_call(lw, object, arguments));
    if (self->takes_arrays) {
        PyObject *result = call_on_arrays(self, arguments);
        if (result != Py_NotImplemented) return result;
        Py_DECREF(result);
        /* An `out` that is left is None. */
        if (keywords && PyTuple_GET_SIZE(keywords) == 1 &&
            PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "out") == 0)
            arguments.keywords = NULL;
    }
    if (!check_arguments(self, arguments)) return NULL;
    if (host_form(self))
        return PyObject_Vectorcall(host_form(self), items, (size_t)ej_arguments_total(arguments),
                                   NULL);
    return PyErr_Format(ej_py.KernelSyntaxError, "ti.%U can be used only in a kernel or a func%s",
                        self->name, self->takes_arrays ? ", or on arrays" : "");
}

/* Having this makes `help` and `inspect` treat a builtin as a function. */
static PyObject *builtin_get(PyObject *self, PyObject *Py_UNUSED(object),
                             PyObject *Py_UNUSED(class)) {
    return Py_NewRef(self);
}

static PyObject *builtin_repr(PyObject *object) {
    const builtin *self = (builtin *)object;
    return PyUnicode_FromFormat("<%s%U>", self->is_method ? "method " : "ti.", self->name);
}

static PyObject *builtin_field(PyObject *self, void *offset) {
    return Py_NewRef(*(PyObject **)((char *)self + (size_t)offset));
}

static PyObject *builtin_traits(PyObject *object, void *Py_UNUSED(closure)) {
    const builtin *self = (builtin *)object;
#define TRAIT(name) self->lower == lower_op &&ej_op_has(self->op, EJ_##name) ? #name " " : ""
    PyObject *words =
        PyUnicode_FromFormat("%s%s%s%s%s", TRAIT(INTEGERS), TRAIT(FLOATS), TRAIT(TO_FLOAT),
                             TRAIT(COMPARES), self->takes_arrays ? "ARRAYS" : "");
    if (words) Py_SETREF(words, PyUnicode_Split(words, NULL, -1));
    return words;
}

PyTypeObject ej_builtin_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Builtin",
    .tp_basicsize = sizeof(builtin),
    .tp_flags = Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(builtin, call),
    .tp_call = PyVectorcall_Call,
    .tp_repr = builtin_repr,
    .tp_descr_get = builtin_get,
    .tp_getset =
        (PyGetSetDef[]){
            {"__name__", builtin_field, NULL, NULL, (void *)offsetof(builtin, name)},
            {"__doc__", builtin_field, NULL, NULL, (void *)offsetof(builtin, description)},
            {"__text_signature__", builtin_field, NULL, NULL, (void *)offsetof(builtin, signature)},
            {"symbol", builtin_field, NULL, "Its operator, or \"\".",
             (void *)offsetof(builtin, symbol)},
            {"traits", builtin_traits, NULL,
             "Its flags in the op table, and ARRAYS if it is eager.", NULL},
            {0}},
};

/* ---- Python's builtins ---- */

static PyObject *lower_range(ej_lowering *lw, PyObject *const *items, Py_ssize_t count) {
    if (count < 1 || count > 3)
        return PyErr_Format(ej_py.KernelSyntaxError, "range takes 1 to 3 arguments, but got %zd",
                            count);
    const ej_value *bounds = ej_unwrap_all(lw, items, count);
    ej_proxy *proxy = bounds ? ej_proxy_create(lw, EJ_PROXY_RANGE) : NULL;
    if (proxy)
        proxy->range = count == 1
                           ? (ej_range){.end = bounds[0]}
                           : (ej_range){bounds[0], bounds[1], count == 3 ? bounds[2] : EJ_NO_VALUE};
    return (PyObject *)proxy;
}

static PyObject *lower_getattr(ej_lowering *lw, PyObject *const *items, Py_ssize_t count,
                               bool only_asks) {
    PyObject *value = ej_lower_attribute(lw, items[0], items[1]);
    if (value || (!only_asks && count == 2) || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return value && only_asks ? Py_True : value;
    PyErr_Clear();
    return only_asks ? Py_False : items[2];
}

const char *ej_python_builtin_name(PyObject *callable) {
    PyObject *owner = PyCFunction_Check(callable) ? PyCFunction_GET_SELF(callable) : NULL;
    bool is_pythons =
        owner && PyModule_Check(owner) && strcmp(PyModule_GetName(owner) ?: "", "builtins") == 0;
    return is_pythons ? ((PyCFunctionObject *)callable)->m_ml->ml_name : "";
}

PyObject *ej_python_builtin_call(ej_lowering *lw, PyObject *callable, ej_arguments arguments) {
    PyObject *const *items = arguments.items;
    Py_ssize_t count = arguments.count;
    const char *name = ej_python_builtin_name(callable);
#define IS(text) (strcmp(name, text) == 0)
    if (IS("print") && !lw->static_depth) return ej_lower_print(lw, arguments);
    if (arguments.keywords) return NULL;
    if (IS("len") && count == 1 && !ej_as_proxy(items[0]))
        return ej_read_step(lw, items[0], EJ_STEP_LENGTH, NULL);
    if ((IS("getattr") || IS("hasattr")) && count >= 2 && count <= (IS("getattr") ? 3 : 2) &&
        PyUnicode_CheckExact(items[1]))
        return lower_getattr(lw, items, count, IS("hasattr"));

    bool has_matrix = false;
    for (Py_ssize_t i = 0; i < count; i++) has_matrix |= ej_is_instance(items[i], ej_py.Matrix);
    if (!any_values(items, count) && !has_matrix) return NULL;
    if (callable == (PyObject *)&PyRange_Type) return lower_range(lw, items, count);
    if (count == 1 && PyType_Check(callable) && ej_type_coerce(callable))
        return cast_to(lw, items[0], callable, ej_build_cast);
    if (IS("min") || IS("max")) {
        PyObject *all = count == 1 ? ej_read_items(lw, items[0]) : NULL;
        if (count == 1 && !all) return NULL;
        return fold(lw, IS("min") ? EJ_OP_MIN : EJ_OP_MAX, all ? PySequence_Fast_ITEMS(all) : items,
                    all ? PyTuple_GET_SIZE(all) : count);
    }
    if (IS("any") || IS("all"))
        return ej_apply(lw, IS("any") ? EJ_OP_ANY : EJ_OP_ALL, items, count);
    return NULL;
}

/* ---- Types ---- */

PyObject *ej_type_call(ej_lowering *lw, PyObject *object, ej_arguments arguments) {
    ej_type type = ej_type_resolve(object, lw->options);
    if (arguments.keywords || !arguments.count || (!type.rank && arguments.count != 1))
        return PyErr_Format(ej_py.KernelSyntaxError, "%R takes %s, and no keywords", object,
                            type.rank ? "its components" : "one argument");
    if (!type.rank && ej_number_kind(arguments.items[0]))
        return typed_constant(lw, type.dtype, arguments.items[0]);
    ej_value *parts = ej_unwrap_all(lw, arguments.items, arguments.count);
    if (parts && type.rank && is_default_float(object)) {
        for (Py_ssize_t i = 0; i < arguments.count; i++)
            parts[i] = ej_build_promote(lw->builder, parts[i], type.dtype);
        type.dtype = EJ_VOID;
    }
    if (parts && !type.rank && ej_value_type(lw->builder, parts[0]).rank)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "%R takes a scalar; to cast a vector or matrix, use ti.cast", object);
    return parts ? ej_wrap(lw, ej_build_compose(lw->builder, type, parts, (size_t)arguments.count))
                 : NULL;
}

static PyObject *type_call(PyObject *self, PyObject *items, PyObject *keywords) {
    if (keywords && PyDict_GET_SIZE(keywords))
        return PyErr_Format(PyExc_TypeError, "%R takes no keywords", self);
    ej_lowering *lw = ej_lowering_current();
    if (!lw) return PyObject_CallFunctionObjArgs(ej_py.construct, self, items, NULL);
    return EJ_FROM_PYTHON(
        lw, ej_type_call(lw, self,
                         (ej_arguments){PySequence_Fast_ITEMS(items), PyTuple_GET_SIZE(items)}));
}

/* ---- The table ---- */

static bool add(PyObject *module, PyObject *name_steal, const char *signature,
                const char *description, builtin model) {
    builtin *self = name_steal ? PyObject_New(builtin, &ej_builtin_class) : NULL;
    if (!self) return false;
    model.ob_base = self->ob_base;
    model.call = builtin_vectorcall;
    model.name = name_steal;
    model.description = PyUnicode_FromString(description);
    model.signature = PyUnicode_FromString(signature);
    model.symbol = PyUnicode_FromString(model.lower == lower_op ? ej_ops[model.op].symbol : "");
    *self = model;
    bool is_added = model.description && model.signature && model.symbol &&
                    PyDict_SetItem(model.is_method ? methods : PyModule_GetDict(module), model.name,
                                   (PyObject *)self) == 0;
    Py_DECREF(self);
    return is_added;
}

#define REDUCTION_OPTIONS "axis=None, keepdims=False, out=None)"

static const char *signature_of(const builtin *model) {
    static const char *const plain[] = {"()", "(x, /)", "(x, y, /)", "(x, y, z, /)"};
    if (model->is_method && model->keyword) return "(x, /, eps=0)";
    if (!model->takes_arrays) return plain[model->most];
    if (chooses(model->op)) return "(x, /, *others, " REDUCTION_OPTIONS;
    if (ej_op_rounds(model->op)) return "(x, /, dtype=None, *, out=None)";
    if (model->op == EJ_OP_SELECT) return "(condition, x, y, /, *, out=None)";
    if (model->op == EJ_OP_ATAN2) return "(y, x, /, *, out=None)";
    return model->most == 1 ? "(x, /, *, out=None)" : "(x, y, /, *, out=None)";
}

static bool add_op(PyObject *module, ej_op op) {
    const ej_op_info *info = &ej_ops[op];
    builtin model = {.lower = info->group == EJ_GROUP_THREAD ? lower_thread_op : lower_op,
                     .op = op,
                     .least = info->least_operands,
                     .most = info->most_operands,
                     .is_method = ej_op_has(op, EJ_METHOD)};
    model.takes_arrays = model.lower == lower_op && !model.is_method && op != EJ_OP_MATMUL;
    if (model.least < model.most) model.keyword = "eps";
    if (ej_op_rounds(op)) model.most = 2, model.keyword = "dtype";
    if (chooses(op)) model.least = 1, model.most = PY_SSIZE_T_MAX;
    if (!add(module, PyUnicode_FromString(info->name), signature_of(&model), info->description,
             model))
        return false;
    return !ej_op_has(op, EJ_UPDATES) ||
           add(module, PyUnicode_FromFormat(EJ_ATOMIC_PREFIX "%s", ej_op_update_name(op)),
               "(place, value, /)",
               "Updates a variable or element atomically, and gives its old value.",
               (builtin){
                   .lower = lower_write, .op = op, .least = 2, .most = 2, .takes_place = true});
}

bool ej_builtins_init(PyObject *module) {
    static const struct {
        const char *name, *signature, *description;
        builtin model;
    } others[] = {
        {"sum",
         "(x, /, *, " REDUCTION_OPTIONS,
         "Sum of the components.",
         {.lower = lower_op, .op = EJ_OP_SUM, .least = 1, .most = 1, .takes_arrays = true}},
        {"static",
         "(value, /, *others)",
         "Marks a value as known at compile time.",
         {.lower = lower_static, .least = 1, .most = PY_SSIZE_T_MAX}},
        {"cast",
         "(x, /, dtype, *, out=None)",
         "Converts each component to a dtype.",
         {.lower = lower_cast,
          .op = EJ_OP_CAST,
          .least = 2,
          .most = 2,
          .keyword = "dtype",
          .takes_arrays = true}},
        {"bit_cast",
         "(x, /, dtype, *, out=None)",
         "Reads the bits as another dtype.",
         {.lower = lower_cast,
          .op = EJ_OP_BIT_CAST,
          .least = 2,
          .most = 2,
          .keyword = "dtype",
          .takes_arrays = true}},
        {"cast",
         "(x, /, dtype)",
         "Converts each component to a dtype.",
         {.lower = lower_cast,
          .op = EJ_OP_CAST,
          .least = 2,
          .most = 2,
          .keyword = "dtype",
          .is_method = true}},
        {"fill",
         "(x, /, val)",
         "Sets every component.",
         {.lower = lower_write,
          .op = EJ_OP_STORE,
          .least = 2,
          .most = 2,
          .keyword = "val",
          .takes_place = true,
          .is_method = true}},
        {EJ_ATOMIC_PREFIX "exchange",
         "(place, value, /)",
         "Stores a value in a variable or element atomically, and gives its old value.",
         {.lower = lower_write,
          .op = EJ_UPDATE_EXCHANGE,
          .least = 2,
          .most = 2,
          .takes_place = true}},
        {EJ_ATOMIC_PREFIX "cas",
         "(place, expected, desired, /)",
         "Atomically stores `desired` in an integer that equals `expected`, and gives its old "
         "value.",
         {.lower = lower_write, .op = EJ_UPDATE_CAS, .least = 3, .most = 3, .takes_place = true}},
        {"get_shape",
         "(x, /)",
         "(n,) or (n, m).",
         {.lower = lower_shape, .least = 1, .most = 1, .is_method = true}},
        {"random",
         "(dtype=None)",
         "A float in [0, 1), or any value of an integer type.",
         {.lower = lower_random, .most = 1, .keyword = "dtype"}},
        {"zero",
         "(x, /)",
         "Zeros, with the type and shape of a value.",
         {.lower = lower_identity, .op = EJ_OP_ADD, .least = 1, .most = 1}},
        {"one",
         "(x, /)",
         "Ones, with the type and shape of a value.",
         {.lower = lower_identity, .op = EJ_OP_MUL, .least = 1, .most = 1}},
        {"kernel_matrix",
         "(rows, dtype, /)",
         "A vector or matrix in a kernel; elsewhere None.",
         {.lower = lower_matrix, .least = 2, .most = 2}},
        {"configure_next_loop",
         "(is_ordered, block_dim, allows_races, name, /)",
         "Sets what ti.loop_config says of the next loop.",
         {.lower = lower_configure, .least = 4, .most = 4}},
        {"require",
         "(condition, message, /)",
         "An assert that is checked with or without `debug`.",
         {.lower = lower_require, .least = 2, .most = 2}},
        {"overlap",
         "(array, other, /)",
         "0 if two arrays are apart or neither is written, 1 if they are the same, and else 2.",
         {.lower = lower_overlap, .least = 2, .most = 2}},
        {"shared_array",
         "(shape, dtype, /)",
         "A new array of a shape and a type, which the threads of a block share.",
         {.lower = lower_shared_array, .least = 2, .most = 2}},
    };
    ej_type_class.tp_call = type_call;
    if (PyModule_AddType(module, &ej_builtin_class) < 0 || !(methods = PyDict_New()) ||
        PyModule_AddObjectRef(module, "METHODS", methods) < 0)
        return false;
    for (int op = 0; op < EJ_OP_COUNT; op++)
        if (ej_ops[op].group != EJ_GROUP_STRUCTURE && !add_op(module, (ej_op)op)) return false;
    for (size_t i = 0; i < EJ_COUNT_OF(others); i++)
        if (!add(module, PyUnicode_FromString(others[i].name), others[i].signature,
                 others[i].description, others[i].model))
            return false;
    return true;
}
