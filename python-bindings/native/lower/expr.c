/* Expressions. An operator on Python objects is Python's; once a kernel value is involved, it is
 * the builder's. */
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/call.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/mutation.h"
#include "python-bindings/native/lower/name.h"
#include "python-bindings/native/lower/print.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"
#include "python-bindings/native/lower/shape.h"
#include "python-bindings/native/lower/stmt.h"

static PyObject *power(PyObject *a, PyObject *b) { return PyNumber_Power(a, b, Py_None); }

static const struct {
    ej_op op;
    binaryfunc binary;
    unaryfunc unary;
    int comparison;
} operators[EJ_AST_KIND_COUNT] = {
    [EJ_AST_Add] = {EJ_OP_ADD, PyNumber_Add},
    [EJ_AST_Sub] = {EJ_OP_SUB, PyNumber_Subtract},
    [EJ_AST_Mult] = {EJ_OP_MUL, PyNumber_Multiply},
    [EJ_AST_Div] = {EJ_OP_DIV, PyNumber_TrueDivide},
    [EJ_AST_FloorDiv] = {EJ_OP_FLOORDIV, PyNumber_FloorDivide},
    [EJ_AST_Mod] = {EJ_OP_MOD, PyNumber_Remainder},
    [EJ_AST_Pow] = {EJ_OP_POW, power},
    [EJ_AST_MatMult] = {EJ_OP_MATMUL, PyNumber_MatrixMultiply},
    [EJ_AST_LShift] = {EJ_OP_SHL, PyNumber_Lshift},
    [EJ_AST_RShift] = {EJ_OP_SAR, PyNumber_Rshift},
    [EJ_AST_BitAnd] = {EJ_OP_AND, PyNumber_And},
    [EJ_AST_BitOr] = {EJ_OP_OR, PyNumber_Or},
    [EJ_AST_BitXor] = {EJ_OP_XOR, PyNumber_Xor},
    [EJ_AST_USub] = {EJ_OP_NEG, .unary = PyNumber_Negative},
    [EJ_AST_Invert] = {EJ_OP_NOT, .unary = PyNumber_Invert},
    [EJ_AST_Not] = {EJ_OP_LOGICAL_NOT},
    [EJ_AST_And] = {EJ_OP_LOGICAL_AND},
    [EJ_AST_Or] = {EJ_OP_LOGICAL_OR},
    [EJ_AST_Eq] = {EJ_OP_EQ, .comparison = Py_EQ},
    [EJ_AST_NotEq] = {EJ_OP_NE, .comparison = Py_NE},
    [EJ_AST_Lt] = {EJ_OP_LT, .comparison = Py_LT},
    [EJ_AST_LtE] = {EJ_OP_LE, .comparison = Py_LE},
    [EJ_AST_Gt] = {EJ_OP_GT, .comparison = Py_GT},
    [EJ_AST_GtE] = {EJ_OP_GE, .comparison = Py_GE},
};

ej_op ej_operator_op(PyObject *operator) { return operators[ej_ast_kind_of(operator)].op; }

PyObject *ej_apply(ej_lowering *lw, ej_op op, PyObject *const *operands, Py_ssize_t count) {
    const ej_value *values = ej_unwrap_all(lw, operands, count);
    return values ? ej_wrap(lw, ej_build_op(lw->builder, op, values, (size_t)count)) : NULL;
}

int ej_lower_truth(ej_lowering *lw, PyObject *object) {
    PyObject *truth = object ? ej_read_step(lw, object, EJ_STEP_TRUTH, NULL) : NULL;
    return truth ? truth == Py_True : -1;
}

/* ---- Operators ---- */

static bool needs_builder(PyObject *a, PyObject *b) {
    if (ej_as_proxy(a) || ej_as_proxy(b)) return true;
    bool has_matrix = ej_is_instance(a, ej_py.Matrix) || ej_is_instance(b, ej_py.Matrix);
    return has_matrix && (ej_holds_values(a) || ej_holds_values(b));
}

static PyObject *lower_binary(ej_lowering *lw, PyObject *node) {
    PyObject *left = ej_lower_operand(lw, EJ_AST(node, left)),
             *right = left ? ej_lower_operand(lw, EJ_AST(node, right)) : NULL;
    if (!right) return NULL;
    ej_ast_kind kind = ej_ast_kind_of(EJ_AST(node, op));
    if (kind == EJ_AST_Mod && PyUnicode_Check(left) && ej_holds_values(right)) {
        PyObject *percent = ej_keep(lw, ej_package_object("emberjit._printing", "percent"));
        right = PyTuple_CheckExact(right) ? ej_map_parts(lw, right, ej_as_format_argument, NULL)
                                          : ej_as_format_argument(lw, right, 0, NULL);
        return percent && ej_read_whole(lw, right, false)
                   ? ej_keep(lw, PyObject_CallFunctionObjArgs(percent, left, right, NULL))
                   : NULL;
    }
    PyObject *defined = ej_struct_operator(lw, EJ_AST(node, op), left, right);
    if (defined != Py_NotImplemented) return defined;
    if (needs_builder(left, right)) {
        ej_lower_at(lw, node);
        const ej_value *values = ej_unwrap_all(lw, (PyObject *[]){left, right}, 2);
        return values ? ej_wrap(lw, ej_build_watched(lw->builder, operators[kind].op, values[0],
                                                     values[1]))
                      : NULL;
    }
    bool only_moves = ej_is_sequence(left) && (ej_is_sequence(right) || PyLong_CheckExact(right));
    if (!ej_read_whole(lw, left, only_moves) || !ej_read_whole(lw, right, only_moves)) return NULL;
    return ej_keep(lw, operators[kind].binary(left, right));
}

static PyObject *lower_unary(ej_lowering *lw, PyObject *node) {
    PyObject *operand = ej_lower_operand(lw, EJ_AST(node, operand));
    ej_ast_kind kind = ej_ast_kind_of(EJ_AST(node, op));
    PyObject *defined = operand ? ej_struct_operator(lw, EJ_AST(node, op), operand, Py_None) : NULL;
    if (defined != Py_NotImplemented) return defined;
    if (kind == EJ_AST_UAdd) return operand;
    if (kind == EJ_AST_Not ? ej_is_run_time(operand) : ej_as_proxy(operand) != NULL)
        return ej_apply(lw, operators[kind].op, &operand, 1);
    if (kind != EJ_AST_Not)
        return ej_read_whole(lw, operand, false) ? ej_keep(lw, operators[kind].unary(operand))
                                                 : NULL;
    int truth = ej_lower_truth(lw, operand);
    return truth < 0 ? NULL : truth ? Py_False : Py_True;
}

/* `left and rest(...)` or `left or rest(...)`, where the rest is evaluated only if it is needed. */
typedef PyObject *rest_of_chain(ej_lowering *lw, PyObject *node, Py_ssize_t position,
                                PyObject *previous);

static PyObject *lower_logic(ej_lowering *lw, ej_op op, PyObject *left, rest_of_chain *rest,
                             PyObject *node, Py_ssize_t position, PyObject *previous) {
    if (!ej_descend(lw)) return NULL;
    PyObject *result = NULL;
    if (ej_is_run_time(left)) {
        ej_value first = ej_build_logic_begin(lw->builder, op, ej_unwrap(lw, left));
        uint32_t outer = ej_run_time_begin(lw);
        ej_value second =
            ej_built(lw) ? ej_unwrap(lw, rest(lw, node, position, previous)) : EJ_NO_VALUE;
        ej_run_time_end(lw, outer);
        if (second) result = ej_wrap(lw, ej_build_logic_end(lw->builder, op, first, second));
    } else {
        int truth = ej_lower_truth(lw, left);
        if (truth >= 0)
            result = truth == (op == EJ_OP_LOGICAL_OR) ? left : rest(lw, node, position, previous);
    }
    ej_ascend(lw);
    return result;
}

static PyObject *lower_boolean(ej_lowering *lw, PyObject *node, Py_ssize_t position,
                               PyObject *Py_UNUSED(previous)) {
    PyObject *values = EJ_AST(node, values),
             *value = ej_lower_operand(lw, PyList_GET_ITEM(values, position));
    if (!value || position + 1 == PyList_GET_SIZE(values)) return value;
    return lower_logic(lw, ej_operator_op(EJ_AST(node, op)), value, lower_boolean, node,
                       position + 1, NULL);
}

static PyObject *compare(ej_lowering *lw, PyObject *operator, PyObject *left, PyObject *right) {
    ej_ast_kind kind = ej_ast_kind_of(operator);
    if (kind == EJ_AST_Is || kind == EJ_AST_IsNot) {
        if (!lw->static_depth || (left != Py_None && right != Py_None))
            return PyErr_Format(ej_py.KernelSyntaxError,
                                "`is` can only compare with None, inside ti.static; use == or !=");
        /* An array that is bound cannot be None in a later launch of this code. */
        PyObject *other = left == Py_None ? right : left;
        if (ej_has_role(other, EJ_PROXY_ARRAY) && !ej_unwrap(lw, other)) return NULL;
        return (left == right) == (kind == EJ_AST_Is) ? Py_True : Py_False;
    }
    if (kind == EJ_AST_In || kind == EJ_AST_NotIn) {
        if (!lw->static_depth)
            return PyErr_Format(ej_py.KernelSyntaxError, "`in` can be used only inside ti.static");
        PyObject *has = ej_read_step(lw, right, EJ_STEP_CONTAINS, left);
        return !has ? NULL : (has == Py_True) == (kind == EJ_AST_In) ? Py_True : Py_False;
    }
    PyObject *defined = ej_struct_operator(lw, operator, left, right);
    if (defined != Py_NotImplemented) return defined;
    if (needs_builder(left, right))
        return ej_apply(lw, operators[kind].op, (PyObject *[]){left, right}, 2);
    if (ej_holds_values(left) || ej_holds_values(right))
        return PyErr_Format(
            ej_py.KernelTypeError,
            "structs, lists and tuples of run-time values cannot be compared; compare their parts");
    if (!ej_read_whole(lw, left, false) || !ej_read_whole(lw, right, false)) return NULL;
    return ej_keep(lw, PyObject_RichCompare(left, right, operators[kind].comparison));
}

static PyObject *lower_comparison(ej_lowering *lw, PyObject *node, Py_ssize_t position,
                                  PyObject *left) {
    PyObject *ops = EJ_AST(node, ops),
             *right =
                 left ? ej_lower_operand(lw, PyList_GET_ITEM(EJ_AST(node, comparators), position))
                      : NULL;
    PyObject *result = right ? compare(lw, PyList_GET_ITEM(ops, position), left, right) : NULL;
    if (!result || position + 1 == PyList_GET_SIZE(ops)) return result;
    return lower_logic(lw, EJ_OP_LOGICAL_AND, result, lower_comparison, node, position + 1, right);
}

static PyObject *choose(ej_lowering *lw, ej_value condition, PyObject *const *arms) {
    ej_build_if(lw->builder, condition);
    PyObject *shapes[2];
    for (int arm = 0; arm < 2; arm++) {
        ej_value_list values = {0};
        uint32_t outer = ej_run_time_begin(lw);
        PyObject *value = ej_built(lw) ? ej_lower_operand(lw, arms[arm]) : NULL;
        ej_run_time_end(lw, outer);
        if (!value || !(shapes[arm] = ej_take_apart(lw, value, (ej_taking){NULL, &values, true})))
            return NULL;
        if (arm && !ej_require_one_shape(lw, shapes[0], shapes[1], "both arms of a conditional"))
            return NULL;
        ej_build_yield_all(lw->builder, values.items, values.count);
        if (!arm) ej_build_else(lw->builder);
    }
    return ej_put_together(lw, shapes[0], ej_build_end(lw->builder));
}

static PyObject *lower_conditional(ej_lowering *lw, PyObject *node) {
    PyObject *test = ej_lower_operand(lw, EJ_AST(node, test)),
             *arms[] = {EJ_AST(node, body), EJ_AST(node, orelse)};
    if (!test) return NULL;
    if (!ej_is_run_time(test)) {
        int truth = ej_lower_truth(lw, test);
        PyObject *chosen = truth < 0 ? NULL : ej_lower_expr(lw, arms[!truth]);
        if (chosen && lw->static_node == arms[!truth]) lw->static_node = node;
        return chosen;
    }
    ej_value condition = ej_unwrap(lw, test);
    if (!ej_value_type(lw->builder, condition).rank)
        return condition ? choose(lw, condition, arms) : NULL;
    PyObject *operands[] = {test, ej_lower_operand(lw, arms[0]), NULL};
    operands[2] = operands[1] ? ej_lower_operand(lw, arms[1]) : NULL;
    return operands[2] ? ej_apply(lw, EJ_OP_SELECT, operands, 3) : NULL;
}

/* ---- Containers ---- */

bool ej_lower_into(ej_lowering *lw, PyObject *node, bool keeps_place, PyObject *list) {
    bool is_starred = ej_ast_kind_of(node) == EJ_AST_Starred;
    if (is_starred) node = EJ_AST(node, value);
    PyObject *value = keeps_place ? ej_lower_expr(lw, node) : ej_lower_to_read(lw, node);
    PyObject *items = value && is_starred ? ej_read_items(lw, value) : value;
    for (Py_ssize_t i = 0; items && i < (is_starred ? PyTuple_GET_SIZE(items) : 1); i++) {
        PyObject *item = is_starred ? PyTuple_GET_ITEM(items, i) : value;
        if (!keeps_place) item = ej_settle(lw, item);
        if (!item || PyList_Append(list, item) < 0) return false;
    }
    return items;
}

static PyObject *lower_list(ej_lowering *lw, PyObject *node) {
    PyObject *elements = EJ_AST(node, elts), *list = ej_keep(lw, PyList_New(0));
    for (Py_ssize_t i = 0; list && i < PyList_GET_SIZE(elements); i++)
        if (!ej_lower_into(lw, PyList_GET_ITEM(elements, i), false, list)) return NULL;
    return list && ej_ast_kind_of(node) == EJ_AST_Tuple ? ej_keep(lw, PyList_AsTuple(list)) : list;
}

static bool lower_entry(ej_lowering *lw, PyObject *key_node, PyObject *value_node, PyObject *dict) {
    PyObject *key = ej_lower_operand(lw, key_node);
    if (key && ej_holds_values(key))
        return PyErr_Format(ej_py.KernelTypeError, "a dict's keys must be known at compile time");
    PyObject *value =
        key && ej_read_whole(lw, key, false) ? ej_lower_operand(lw, value_node) : NULL;
    return value && PyDict_SetItem(dict, key, value) == 0;
}

static bool merge_entries(ej_lowering *lw, PyObject *node, PyObject *dict) {
    PyObject *other = ej_lower_operand(lw, node);
    return other && ej_read_whole(lw, other, true) && PyDict_Update(dict, other) == 0;
}

static PyObject *lower_dict(ej_lowering *lw, PyObject *node) {
    PyObject *keys = EJ_AST(node, keys), *dict = ej_keep(lw, PyDict_New());
    for (Py_ssize_t i = 0; dict && i < PyList_GET_SIZE(keys); i++) {
        PyObject *key = PyList_GET_ITEM(keys, i), *value = PyList_GET_ITEM(EJ_AST(node, values), i);
        if (!(key == Py_None ? merge_entries(lw, value, dict) : lower_entry(lw, key, value, dict)))
            return NULL;
    }
    return dict;
}

/* Unrolls the comprehension's clauses from `position` on, adding to a list or a dict. */
static bool comprehend(ej_lowering *lw, PyObject *node, Py_ssize_t position, PyObject *into) {
    PyObject *clauses = EJ_AST(node, generators);
    if (position == PyList_GET_SIZE(clauses))
        return PyDict_Check(into) ? lower_entry(lw, EJ_AST(node, key), EJ_AST(node, value), into)
                                  : ej_lower_into(lw, EJ_AST(node, elt), false, into);
    PyObject *clause = PyList_GET_ITEM(clauses, position), *tests = EJ_AST(clause, ifs);
    PyObject *iterable = ej_lower_expr(lw, EJ_AST(clause, iter)),
             *items = iterable ? ej_read_items(lw, iterable) : NULL;
    for (Py_ssize_t i = 0; items && i < PyTuple_GET_SIZE(items); i++) {
        if (!ej_count_unrolled(lw) ||
            !ej_lower_target(lw, EJ_AST(clause, target), PyTuple_GET_ITEM(items, i), EJ_ALIAS))
            return false;
        int passes = 1;
        for (Py_ssize_t k = 0; passes > 0 && k < PyList_GET_SIZE(tests); k++)
            passes = ej_lower_truth(lw, ej_lower_expr(lw, PyList_GET_ITEM(tests, k)));
        if (passes < 0 || (passes && !comprehend(lw, node, position + 1, into))) return false;
    }
    return items;
}

static PyObject *lower_comprehension(ej_lowering *lw, PyObject *node) {
    PyObject *result =
        ej_keep(lw, ej_ast_kind_of(node) == EJ_AST_DictComp ? PyDict_New() : PyList_New(0));
    if (!result || !ej_scope_push(lw)) return NULL;
    bool is_complete = comprehend(lw, node, 0, result);
    ej_scope_pop(lw);
    return is_complete ? result : NULL;
}

static PyObject *lower_slice(ej_lowering *lw, PyObject *node) {
    PyObject *parts[] = {EJ_AST(node, lower), EJ_AST(node, upper), EJ_AST(node, step)};
    for (size_t i = 0; i < EJ_COUNT_OF(parts); i++)
        if (parts[i] != Py_None && !(parts[i] = ej_lower_operand(lw, parts[i]))) return NULL;
    return ej_keep(lw, PySlice_New(parts[0], parts[1], parts[2]));
}

/* ---- Any expression ---- */

PyObject *ej_as_of(ej_lowering *lw, ej_mark named, PyObject *object) {
    if (!ej_has_role(object, EJ_PROXY_VALUE)) return object;
    ej_value place = ej_unwrap(lw, object), value = ej_build_as_of(lw->builder, named, place);
    if (value == place) return place ? object : NULL;
    PyObject *earlier = ej_wrap(lw, value);
    if (earlier) ej_as_proxy(earlier)->parameter = ej_as_proxy(object)->parameter;
    return earlier;
}

static PyObject *lower_subscript(ej_lowering *lw, PyObject *node, bool is_read) {
    PyObject *object = ej_lower_expr(lw, EJ_AST(node, value));
    ej_mark named = ej_build_mark(lw->builder);
    PyObject *key = object ? ej_lower_operand(lw, EJ_AST(node, slice)) : NULL;
    if (!key || (is_read && !(object = ej_as_of(lw, named, object)))) return NULL;
    ej_lower_at(lw, node);
    return ej_lower_subscript(lw, object, key);
}

static PyObject *lower_named(ej_lowering *lw, PyObject *node) {
    PyObject *value = ej_lower_operand(lw, EJ_AST(node, value));
    return value && ej_lower_target(lw, EJ_AST(node, target), value, EJ_ASSIGN) ? value : NULL;
}

static PyObject *lower_by_kind(ej_lowering *lw, PyObject *node, bool is_read) {
    switch (ej_ast_kind_of(node)) {
    case EJ_AST_Constant: return EJ_AST(node, value);
    case EJ_AST_Name: return ej_lower_name(lw, EJ_AST(node, id));
    case EJ_AST_Attribute: {
        PyObject *object = ej_lower_expr(lw, EJ_AST(node, value));
        return object ? ej_lower_attribute(lw, object, EJ_AST(node, attr)) : NULL;
    }
    case EJ_AST_Subscript: return lower_subscript(lw, node, is_read);
    case EJ_AST_Slice: return lower_slice(lw, node);
    case EJ_AST_Call: return ej_lower_call(lw, node);
    case EJ_AST_BinOp: return lower_binary(lw, node);
    case EJ_AST_UnaryOp: return lower_unary(lw, node);
    case EJ_AST_BoolOp: return lower_boolean(lw, node, 0, NULL);
    case EJ_AST_Compare:
        return lower_comparison(lw, node, 0, ej_lower_operand(lw, EJ_AST(node, left)));
    case EJ_AST_IfExp: return lower_conditional(lw, node);
    case EJ_AST_NamedExpr: return lower_named(lw, node);
    case EJ_AST_Tuple:
    case EJ_AST_List: return lower_list(lw, node);
    case EJ_AST_JoinedStr:
    case EJ_AST_FormattedValue: return ej_lower_formatted(lw, node);
    case EJ_AST_Dict: return lower_dict(lw, node);
    case EJ_AST_ListComp:
    case EJ_AST_DictComp:
    case EJ_AST_GeneratorExp: return lower_comprehension(lw, node);
    default: return ej_unsupported(node);
    }
}

static PyObject *lower_any(ej_lowering *lw, PyObject *node, bool is_read) {
    if (!ej_descend(lw)) return ej_blame(lw, node);
    if (lw->static_node == node) lw->static_node = NULL;
    PyObject *value = lower_by_kind(lw, node, is_read);
    ej_ascend(lw);
    return value ? value : ej_blame(lw, node);
}

PyObject *ej_lower_expr(ej_lowering *lw, PyObject *node) { return lower_any(lw, node, false); }
PyObject *ej_lower_to_read(ej_lowering *lw, PyObject *node) { return lower_any(lw, node, true); }

PyObject *ej_lower_operand(ej_lowering *lw, PyObject *node) {
    PyObject *value = ej_settle(lw, ej_lower_to_read(lw, node));
    return value ? value : ej_blame(lw, node);
}
