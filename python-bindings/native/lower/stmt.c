/* Statements, other than loops and returns. */
#include "python-bindings/native/lower/stmt.h"
#include "python-bindings/native/arrays/type.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/graph.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/mutation.h"
#include "python-bindings/native/lower/name.h"
#include "python-bindings/native/lower/print.h"
#include "python-bindings/native/lower/proxy.h"

static bool lower_assignment(ej_lowering *lw, PyObject *node) {
    PyObject *source = EJ_AST(node, value), *value = ej_lower_to_read(lw, source),
             *targets = EJ_AST(node, targets);
    bool is_alias = lw->static_node == source;
    if (!is_alias) value = ej_settle(lw, value);
    for (Py_ssize_t i = 0; value && i < PyList_GET_SIZE(targets); i++) {
        PyObject *target = PyList_GET_ITEM(targets, i);
        /* A static value that is given to a variable is stored: a new meaning for the name would
         * end with this block, and would not depend on whether the block runs. */
        PyObject *visible =
            ej_ast_kind_of(target) == EJ_AST_Name ? ej_find_local(lw, EJ_AST(target, id)) : NULL;
        bool names_variable = visible && ej_holds_values(visible);
        if (!ej_lower_target(lw, target, value, is_alias && !names_variable ? EJ_ALIAS : EJ_ASSIGN))
            return false;
    }
    return value;
}

static bool lower_augmented(ej_lowering *lw, PyObject *node) {
    PyObject *target = EJ_AST(node, target), *place = ej_lower_expr(lw, target);
    ej_mark named = ej_build_mark(lw->builder);
    PyObject *value = place ? ej_lower_operand(lw, EJ_AST(node, value)) : NULL;
    if (value && ej_is_struct(place))
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "a struct cannot be updated atomically; update its members, or write "
                            "this out as in `a = a + b`");
    return value &&
           ej_lower_write(lw, target, place, named, ej_operator_op(EJ_AST(node, op)), value);
}

static bool lower_annotated(ej_lowering *lw, PyObject *node) {
    PyObject *target = EJ_AST(node, target), *source = EJ_AST(node, value);
    if (source == Py_None || ej_ast_kind_of(target) != EJ_AST_Name)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "expected a declaration such as `x: ti.f32 = 0`");
    lw->frame->is_in_annotation = true;
    PyObject *annotation = ej_lower_expr(lw, EJ_AST(node, annotation));
    lw->frame->is_in_annotation = false;
    if (annotation && PyObject_TypeCheck(annotation, &ej_described_class)) {
        PyObject *cast = ej_struct_cast(lw, ej_lower_operand(lw, source), annotation);
        return cast && ej_lower_target(lw, target, cast, EJ_DECLARE);
    }
    ej_type type;
    if (!annotation || !ej_type_from_python(annotation, lw->options, &type)) return false;
    ej_value value = ej_unwrap(lw, ej_lower_operand(lw, source));
    PyObject *converted = value ? ej_wrap(lw, ej_build_convert(lw->builder, value, type)) : NULL;
    if (!converted) return false;
    PyObject *visible = ej_find_local(lw, EJ_AST(target, id));
    bool has_that_type = visible && ej_has_role(visible, EJ_PROXY_VALUE) &&
                         ej_type_equal(ej_value_type(lw->builder, ej_as_proxy(visible)->value),
                                       ej_value_type(lw->builder, ej_as_proxy(converted)->value));
    return ej_lower_target(lw, target, converted, has_that_type ? EJ_ASSIGN : EJ_DECLARE);
}

static bool lower_block(ej_lowering *lw, PyObject *statements) {
    if (!ej_built(lw) || !ej_scope_push(lw)) return false;
    lw->frame->branch_depth++;
    bool is_lowered = ej_lower_statements(lw, statements);
    lw->frame->branch_depth--;
    ej_scope_pop(lw);
    return is_lowered;
}

bool ej_lower_branch(ej_lowering *lw, PyObject *statements) {
    uint32_t outer = ej_run_time_begin(lw);
    bool is_lowered = lower_block(lw, statements);
    ej_run_time_end(lw, outer);
    return is_lowered;
}

static bool lower_while(ej_lowering *lw, PyObject *node) {
    ej_head head = ej_head_of(lw, node);
    if (!head) return false;
    if (head == EJ_HEAD_DO_WHILE) return ej_lower_do_while(lw, node);
    uint32_t outer = ej_run_time_begin(lw); /* its test repeats too */
    bool is_lowered = ej_lower_while(lw, node);
    ej_run_time_end(lw, outer);
    return is_lowered;
}

static bool lower_if(ej_lowering *lw, PyObject *node) {
    PyObject *test_node = EJ_AST(node, test), *test = ej_lower_operand(lw, test_node);
    PyObject *arms[] = {EJ_AST(node, body), EJ_AST(node, orelse)};
    if (!test) return false;
    if (!ej_is_run_time(test)) {
        bool is_static = lw->static_node == test_node;
        int truth = ej_lower_truth(lw, test);
        if (truth < 0) return ej_blame(lw, test_node);
        if (is_static) return ej_lower_statements(lw, arms[!truth]);
        /* It has the scope of a run-time branch, but loops in it can be parallel. */
        lw->constant_depth++;
        bool is_lowered = lower_block(lw, arms[!truth]);
        lw->constant_depth--;
        return is_lowered;
    }
    ej_build_if(lw->builder, ej_unwrap(lw, test));
    if (!ej_built(lw)) return ej_blame(lw, test_node);
    if (!ej_lower_branch(lw, arms[0])) return false;
    ej_build_else(lw->builder);
    if (!ej_lower_branch(lw, arms[1])) return false;
    ej_build_end(lw->builder);
    return true;
}

bool ej_lower_statement(ej_lowering *lw, PyObject *node) {
    ej_ast_kind kind = ej_ast_kind_of(node);
    switch (kind) {
    case EJ_AST_Assign: return lower_assignment(lw, node);
    case EJ_AST_AugAssign: return lower_augmented(lw, node);
    case EJ_AST_AnnAssign: return lower_annotated(lw, node);
    case EJ_AST_Expr: return ej_lower_expr(lw, EJ_AST(node, value));
    case EJ_AST_If: return lower_if(lw, node);
    case EJ_AST_For:
    case EJ_AST_While:
        if (PyList_GET_SIZE(EJ_AST(node, orelse)))
            return PyErr_Format(ej_py.KernelSyntaxError,
                                "a loop cannot have an `else` in a kernel");
        return kind == EJ_AST_For ? ej_lower_for(lw, node) : lower_while(lw, node);
    case EJ_AST_Break:
    case EJ_AST_Continue: return ej_lower_exit(lw, kind);
    case EJ_AST_Return: return ej_lower_return(lw, node);
    case EJ_AST_Assert: return ej_lower_assert(lw, node);
    case EJ_AST_With: return ej_lower_with(lw, node);
    case EJ_AST_Pass: return true;
    default: return ej_unsupported(node);
    }
}

bool ej_lower_statements(ej_lowering *lw, PyObject *statements) {
    const ej_loop_frame *loop = lw->frame->loop;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(statements); i++) {
        if (!ej_builder_is_reachable(lw->builder) || (loop && loop->exit)) break;
        PyObject *node = PyList_GET_ITEM(statements, i);
        uint32_t mark = lw->kept.count;
        if (!ej_descend(lw)) return ej_blame(lw, node);
        bool is_lowered =
            (lw->frame->rule ? ej_lower_under_rule : ej_lower_statement)(lw, node) && ej_built(lw);
        ej_ascend(lw);
        ej_release_kept(lw, mark);
        if (!is_lowered) return ej_blame(lw, node);
    }
    return true;
}
