/* Calls of funcs, and the bodies and returns of funcs and kernels.
 *
 * A func is lowered once for each specialisation: the types of the values it is given and the
 * identities of everything else. One that is given a caller's variable or element by reference is
 * lowered in place instead, since it then depends on more than a type. */
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/launch/argument.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/name.h"
#include "python-bindings/native/lower/print.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"
#include "python-bindings/native/lower/shape.h"
#include "python-bindings/native/lower/stmt.h"
#include "python-bindings/native/record/fingerprint.h"

/* ---- Results ---- */

static bool is_real(const ej_function_object *function) {
    return Py_IS_TYPE(function, &ej_real_func_class);
}

static bool promises_result(const ej_function_object *function) {
    ej_parameter_kind kind = ej_kind_of(function->result);
    return kind == EJ_KIND_VALUE || kind == EJ_KIND_TUPLE || kind == EJ_KIND_RECORD;
}

bool ej_lower_return(ej_lowering *lw, PyObject *node) {
    ej_call_frame *frame = lw->frame;
    PyObject *source = EJ_AST(node, value),
             *result = source == Py_None ? source : ej_lower_operand(lw, source);
    if (!result) return false;
    if ((!frame->outer || is_real(frame->function)) && result != Py_None &&
        !promises_result(frame->function))
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "a kernel or real func that returns a value needs a return annotation, "
                            "such as `-> ti.f32`");
    ej_value_list values = {0};
    PyObject *shape = ej_take_apart(
        lw, result,
        (ej_taking){frame->function->result, &values, frame->branch_depth || frame->result_shape});
    if (!shape) return false;
    if (!frame->result_shape) frame->result_shape = Py_NewRef(shape);
    if (!ej_require_one_shape(lw, shape, frame->result_shape, "every return")) return false;
    ej_build_return(lw->builder, values.items, values.count);
    return true;
}

/* ---- Bodies ---- */

/* Whether a real func reaches its end without a return is left until it runs. */
static bool fail_at_end(ej_lowering *lw, PyObject *tree) {
    ej_builder *b = lw->builder;
    ej_type_list types = {0};
    if (!ej_promised_shape(lw, lw->frame->function->result, &types)) return false;
    ej_value zero = ej_build_int(b, EJ_U1, 0), *zeros = EJ_NEW(&lw->arena, ej_value, types.count);
    for (uint32_t i = 0; i < types.count; i++)
        zeros[i] = ej_build_compose(b, types.items[i], &zero, 1);
    ej_lower_at(lw, tree);
    ej_build_check(b, zero, EJ_ERROR_ASSERTION, "this func reached its end without a return");
    ej_build_return(b, zeros, types.count);
    return true;
}

static bool lower_in_frame(ej_lowering *lw, PyObject *tree, PyObject *const *parameters) {
    const ej_function_object *function = lw->frame->function;
    if (!ej_scope_push(lw)) return false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(function->parameters); i++)
        if (!ej_scope_define(lw, EJ_FIELD(PyTuple_GET_ITEM(function->parameters, i), NAME),
                             parameters[i]))
            return false;
    if (!ej_lower_statements(lw, EJ_AST(tree, body))) return false;
    if (is_real(function) && promises_result(function) && lw->frame->result_shape)
        return fail_at_end(lw, tree);
    bool gives_result =
        promises_result(function) || (lw->frame->result_shape ?: Py_None) != Py_None;
    if (gives_result && (ej_builder_is_reachable(lw->builder) || !lw->frame->result_shape))
        return PyErr_Format(
            ej_py.KernelSyntaxError,
            "expected a `return` with a value on every path, but one reaches the end without it");
    return true;
}

/* `finish` ends the body in the builder, while this function can still be blamed for that. */
static PyObject *lower_body(ej_lowering *lw, ej_function_object *function,
                            PyObject *const *parameters, ej_value (*finish)(ej_builder *),
                            ej_value *finished) {
    int64_t read = ej_read_position(lw, (PyObject *)function);
    PyObject *source =
                 read < 0
                     ? NULL
                     : ej_keep(lw, PyObject_CallMethodNoArgs(function->definition, EJ_NAME(tree))),
             *tree;
    int is_as_hashed;
    if (!source || !PyArg_ParseTuple(source, "Op", &tree, &is_as_hashed)) return NULL;
    lw->is_repeatable &= is_as_hashed;
    ej_call_frame frame = {lw->frame, function, (uint32_t)read, ej_keep(lw, PyList_New(0))};
    if (!frame.scopes) return NULL;
    if (!frame.outer && lw->resumable) frame.rule = EJ_RULE_RESUMABLE;
    uint32_t static_depth = lw->static_depth;
    lw->static_depth = 0;
    lw->serial_depth += is_real(function);
    lw->frame = &frame;
    bool is_lowered = lower_in_frame(lw, tree, parameters);
    if (is_lowered && finish) *finished = finish(lw->builder);
    if (!is_lowered || !ej_built(lw)) {
        is_lowered = ej_blame(lw, tree);
        ej_explain((PyObject *)function, ej_ast_location(lw, frame.culprit));
    }
    lw->frame = frame.outer;
    lw->serial_depth -= is_real(function);
    lw->static_depth = static_depth;
    PyObject *shape = ej_keep(lw, frame.result_shape) ?: Py_None;
    return is_lowered ? shape : NULL;
}

PyObject *ej_lower_body(ej_lowering *lw, ej_function_object *function,
                        PyObject *const *parameters) {
    return lower_body(lw, function, parameters, NULL, NULL);
}

/* ---- Arguments ---- */

typedef struct {
    ej_function_object *func;
    Py_ssize_t count;
    PyObject **objects;
    ej_value *values; /* for each argument that is copied; else 0 */
    bool is_in_place;
} func_call;

static bool refuse(PyObject *parameter, PyObject *argument) {
    return PyErr_Format(ej_py.KernelTypeError, "`%U` needs %U, but got %.80R",
                        EJ_FIELD(parameter, NAME), EJ_FIELD(parameter, KEY), argument);
}

static bool check_array(ej_lowering *lw, PyObject *parameter, PyObject *argument) {
    if (ej_argument_stands_in(argument, parameter)) return true;
    if (!ej_has_role(argument, EJ_PROXY_ARRAY)) return refuse(parameter, argument);
    long ndim = PyLong_AsLong(EJ_FIELD(parameter, NDIM));
    if (EJ_FIELD(parameter, TYPE) == Py_None && ndim < 0)
        return true; /* it may be a placeholder, never used */
    ej_value array = ej_unwrap(lw, argument);
    ej_type element = ej_value_type(lw->builder, array);
    if (!array ||
        ej_argument_allows(parameter, element, ej_value_count(lw->builder, array), lw->options))
        return array;
    return PyErr_Format(ej_py.KernelTypeError, "`%U` needs %U, but got an array of %s with %u axes",
                        EJ_FIELD(parameter, NAME), EJ_FIELD(parameter, KEY),
                        ej_type_name(element).text, ej_value_count(lw->builder, array));
}

static bool check_struct(ej_lowering *lw, PyObject *parameter, PyObject *argument) {
    bool is_proxy = ej_has_role(argument, EJ_PROXY_STRUCT);
    if (is_proxy && !ej_proxy_check(lw, argument)) return false;
    PyObject *class =
        is_proxy ? EJ_FIELD(ej_as_proxy(argument)->parameter, TYPE) : (PyObject *)Py_TYPE(argument);
    if (EJ_FIELD(parameter, TYPE) == Py_None)
        return PyObject_HasAttrString(class, "__dataclass_fields__") || refuse(parameter, argument);
    return PyType_IsSubtype((PyTypeObject *)class, (PyTypeObject *)EJ_FIELD(parameter, TYPE)) ||
           refuse(parameter, argument);
}

/* A method may assign to `self`, so one that was just computed needs variables. */
static bool is_temporary_struct(ej_lowering *lw, PyObject *object) {
    if (!ej_is_struct(object) || !ej_holds_values(object)) return false;
    while (ej_is_struct(object) &&
           PyDict_Next(((ej_struct *)object)->entries, &(Py_ssize_t){0}, NULL, &object)) {
    }
    return ej_as_proxy(object) &&
           ej_value_kind_of(lw->builder, ej_as_proxy(object)->value) == EJ_VALUE_NUMBER;
}

static bool prepare_argument(ej_lowering *lw, func_call *call, Py_ssize_t i) {
    PyObject *parameter = PyTuple_GET_ITEM(call->func->parameters, i), *argument = call->objects[i];
    ej_parameter_kind kind = ej_kind_of(parameter);
    if (kind == EJ_KIND_ARRAY) return check_array(lw, parameter, argument);
    if (kind == EJ_KIND_STRUCT) {
        call->is_in_place |= ej_is_made_here(lw, argument);
        return check_struct(lw, parameter, argument);
    }
    if (kind == EJ_KIND_RECORD && !(argument = ej_conform(lw, argument, parameter))) return false;
    if (kind == EJ_KIND_TEMPLATE || (kind != EJ_KIND_VALUE && !ej_is_numeric(argument))) {
        bool is_constant =
            kind == EJ_KIND_TEMPLATE && PyTuple_CheckExact(argument) && !ej_holds_values(argument);
        call->is_in_place |= ej_has_role(argument, EJ_PROXY_VALUE) ||
                             ej_has_role(argument, EJ_PROXY_RANGE) || ej_is_marked_text(argument) ||
                             (ej_is_aggregate(argument) && !is_constant) ||
                             (!is_constant && ej_is_made_here(lw, argument));
        if (kind != EJ_KIND_TEMPLATE || is_temporary_struct(lw, argument))
            call->objects[i] = ej_declare(lw, argument);
        return call->objects[i];
    }
    ej_value value = ej_unwrap(lw, argument);
    ej_type type = ej_value_type(lw->builder, value);
    if (value && kind == EJ_KIND_VALUE) {
        ej_type wanted = ej_type_resolve(EJ_FIELD(parameter, TYPE), lw->options);
        if (!ej_type_same_shape(type, wanted) || ej_has_role(argument, EJ_PROXY_ARRAY))
            return refuse(parameter, argument);
        if (!wanted.rank) value = ej_build_convert(lw->builder, value, wanted);
    }
    return value ? (call->values[i] = ej_build_argument(lw->builder, value), ej_built(lw)) : false;
}

static PyObject *specialisation_key(ej_lowering *lw, const func_call *call) {
    ej_bytes key = {0};
    ej_write_u64(&key, (uintptr_t)call->func | (ej_builder_at_top_level(lw->builder) &&
                                                !lw->serial_depth && !is_real(call->func)));
    ej_bytes_append(&key, &lw->next_loop, sizeof lw->next_loop);
    ej_write_u32(&key, lw->constant_depth && ej_builder_at_top_level(lw->builder));
    for (Py_ssize_t i = 0; i < call->count; i++) {
        if (call->values[i])
            ej_write_type(&key, ej_value_type(lw->builder, call->values[i]));
        else if (ej_fingerprint_write(call->objects[i], &key) != EJ_PLAIN)
            ej_write_u64(&key, (uintptr_t)call->objects[i]);
    }
    PyObject *bytes =
        PyErr_Occurred() ? NULL : PyBytes_FromStringAndSize(key.data, (Py_ssize_t)key.size);
    ej_bytes_fini(&key);
    return ej_keep(lw, bytes);
}

/* ---- Calls ---- */

/* The func's parameters: variables for the arguments that are copied, and the others as they are.
 */
static PyObject *parameters_of(ej_lowering *lw, const func_call *call) {
    PyObject *parameters = ej_keep(lw, PyTuple_New(call->count));
    for (Py_ssize_t i = 0; parameters && i < call->count; i++) {
        ej_value value = call->values[i];
        if (value && !call->is_in_place)
            value = ej_build_func_param(lw->builder, ej_value_type(lw->builder, value));
        PyObject *parameter =
            value ? ej_wrap(lw, ej_build_declare(lw->builder, value)) : call->objects[i];
        if (!parameter) return NULL;
        PyTuple_SET_ITEM(parameters, i, Py_NewRef(parameter));
    }
    return ej_built(lw) ? parameters : NULL;
}

static PyObject *call_in_place(ej_lowering *lw, const func_call *call) {
    ej_build_inline(lw->builder);
    ej_value results = EJ_NO_VALUE;
    PyObject *parameters = parameters_of(lw, call);
    PyObject *shape = parameters ? lower_body(lw, call->func, PySequence_Fast_ITEMS(parameters),
                                              ej_build_end, &results)
                                 : NULL;
    return shape ? ej_put_together(lw, shape, results) : NULL;
}

static PyObject *remember(ej_lowering *lw, PyObject *key, ej_function function, PyObject *shape,
                          PyObject *parameters) {
    PyObject *entry = shape && ej_built(lw)
                          ? ej_keep(lw, Py_BuildValue("(IOy#O)", function, shape, &lw->next_loop,
                                                      (Py_ssize_t)sizeof lw->next_loop, parameters))
                          : NULL;
    return entry && PyDict_SetItem(lw->specialisations, key, entry) == 0 ? entry : NULL;
}

static PyObject *specialise(ej_lowering *lw, const func_call *call, PyObject *key) {
    const char *name = PyUnicode_AsUTF8(ej_function_code(call->func)->co_name);
    if (!name || PyDict_SetItem(lw->specialisations, key, Py_None) < 0) return NULL;
    ej_build_func_begin(lw->builder, name);
    PyObject *parameters = parameters_of(lw, call);
    if (!parameters) return NULL;
    if (is_real(call->func)) { /* so that it can call itself */
        ej_type_list types = {0};
        PyObject *promised = ej_promised_shape(lw, call->func->result, &types);
        if (!remember(lw, key, ej_build_func_declare(lw->builder, types.items, types.count),
                      promised, parameters))
            return NULL;
    }
    ej_function function = 0;
    PyObject *shape =
        lower_body(lw, call->func, PySequence_Fast_ITEMS(parameters), ej_build_func_end, &function);
    return remember(lw, key, function, shape, parameters);
}

static PyObject *call_specialised(ej_lowering *lw, const func_call *call) {
    PyObject *key = specialisation_key(lw, call);
    PyObject *entry =
        key ? PyDict_GetItem(lw->specialisations, key) ?: specialise(lw, call, key) : NULL;
    if (!entry) return NULL;
    if (entry == Py_None)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "%U calls itself without end: unless it is a @ti.real_func, a func can "
                            "recurse only under a static "
                            "condition on its templates",
                            ej_function_code(call->func)->co_name);
    memcpy(&lw->next_loop, PyBytes_AS_STRING(PyTuple_GET_ITEM(entry, 2)), sizeof lw->next_loop);
    ej_value_list arguments = {0};
    for (Py_ssize_t i = 0; i < call->count; i++)
        if (call->values[i]) EJ_PUSH(&lw->arena, arguments, call->values[i]);
    ej_value results =
        ej_build_call(lw->builder, (ej_function)PyLong_AsLong(PyTuple_GET_ITEM(entry, 0)),
                      arguments.items, arguments.count);
    return ej_put_together(lw, PyTuple_GET_ITEM(entry, 1), results);
}

PyObject *ej_lower_func_call(ej_lowering *lw, PyObject *object, ej_arguments arguments) {
    ej_function_object *func = (ej_function_object *)object;
    int64_t read = ej_function_prepare(func) ? ej_read_position(lw, object) : -1;
    if (read < 0) return NULL;
    if (func->traits & EJ_TRAIT_TOP_LEVEL &&
        (!ej_builder_at_top_level(lw->builder) || lw->serial_depth))
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "%U has requires_top_level=True, so it cannot be called under a "
                            "run-time `for`, `if` or `while`, or from a real func",
                            ej_function_code(func)->co_name);
    size_t count = (size_t)PyTuple_GET_SIZE(func->parameters);
    func_call call = {func, (Py_ssize_t)count, EJ_NEW(&lw->arena, PyObject *, count),
                      EJ_NEW(&lw->arena, ej_value, count)};
    if (!ej_function_bind(func, arguments.items, arguments.count, arguments.keywords, call.objects,
                          ej_py.KernelSyntaxError))
        return NULL;
    for (uint32_t i = 0; i < count; i++) {
        if (!call.objects[i])
            call.objects[i] =
                ej_read_from_function(lw, (uint32_t)read, EJ_STEP_DEFAULT, i,
                                      EJ_FIELD(PyTuple_GET_ITEM(func->parameters, i), NAME));
        if (!call.objects[i] || !prepare_argument(lw, &call, i)) return NULL;
    }
    return call.is_in_place ? call_in_place(lw, &call) : call_specialised(lw, &call);
}

/* ---- The class ---- */

static PyObject *func_vectorcall(PyObject *self, PyObject *const *items, size_t flagged_count,
                                 PyObject *keywords) {
    ej_lowering *lw = ej_lowering_current();
    PyObject *attributes = ((ej_function_object *)self)->dict;
    PyObject *host = attributes ? PyDict_GetItem(attributes, EJ_NAME(host)) : NULL;
    if (!lw && host) return PyObject_Vectorcall(host, items, flagged_count, keywords);
    if (!lw)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "the func %U can be called only from a kernel or another func",
                            ej_function_code((ej_function_object *)self)->co_name);
    return EJ_FROM_PYTHON(
        lw, ej_lower_func_call(lw, self,
                               (ej_arguments){items, PyVectorcall_NARGS(flagged_count), keywords}));
}

static PyObject *func_new(PyTypeObject *class, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    return ej_function_new(class, arguments, func_vectorcall);
}

PyTypeObject ej_func_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.Func",
    .tp_doc = "A func: kernels and other funcs can call it.",
    .tp_base = &ej_function_class,
    .tp_new = func_new,
};

PyTypeObject ej_real_func_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "emberjit.RealFunc",
    .tp_doc = "A func that can recurse at run time.",
    .tp_base = &ej_func_class,
};
