/* do_while, and the `with` statements.
 *
 * A do_while is a repeat of the builder's that ends in a test of its flag. Parallel blocks promise
 * only that their order does not matter, so once their rules are checked they run in the order in
 * which they are written. */
#include "python-bindings/native/lower/graph.h"

#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/call.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/stmt.h"

/* ---- Recognising them ---- */

static const struct {
    const char *function, *shown, *deprecated;
} constructs[] = {[EJ_HEAD_DO_WHILE] = {"do_while", "ti.graph.do_while()", "graph_do_while"},
                  [EJ_HEAD_PARALLEL_CONTEXT] = {"parallel_context", "ti.graph.parallel_context()",
                                                "graph_parallel_context"},
                  [EJ_HEAD_PARALLEL] = {"parallel", "ti.graph.parallel()", "graph_parallel"},
                  [EJ_HEAD_CHECKPOINT] = {"checkpoint", "ti.checkpoint()"},
                  [EJ_HEAD_STREAM_PARALLEL] = {"stream_parallel", "ti.stream_parallel()"}};

/* The expression that follows a statement's keyword, or NULL. */
static PyObject *head_expression(PyObject *statement) {
    ej_ast_kind kind = ej_ast_kind_of(statement);
    if (kind == EJ_AST_With)
        return EJ_AST(PyList_GET_ITEM(EJ_AST(statement, items), 0), context_expr);
    if (kind == EJ_AST_For) return EJ_AST(statement, iter);
    return kind == EJ_AST_If || kind == EJ_AST_While ? EJ_AST(statement, test) : NULL;
}

/* To evaluate such a name a second time changes nothing. */
static bool is_dotted_name(PyObject *node) {
    while (ej_ast_kind_of(node) == EJ_AST_Attribute) node = EJ_AST(node, value);
    return ej_ast_kind_of(node) == EJ_AST_Name;
}

static bool is_text(PyObject *object, const char *text) {
    return object && text && PyUnicode_Check(object) &&
           PyUnicode_CompareWithASCIIString(object, text) == 0;
}

ej_head ej_head_of(ej_lowering *lw, PyObject *statement) {
    PyObject *call = head_expression(statement);
    if (!call || ej_ast_kind_of(call) != EJ_AST_Call || !is_dotted_name(EJ_AST(call, func)))
        return EJ_HEAD_OTHER;
    PyObject *callee = ej_lower_expr(lw, EJ_AST(call, func));
    if (!callee) return EJ_HEAD_FAILED;
    if (ej_is_static_builtin(callee)) return EJ_HEAD_STATIC;
    if (!PyFunction_Check(callee) ||
        !is_text(PyDict_GetItem(PyFunction_GET_GLOBALS(callee), EJ_NAME(__name__)),
                 "emberjit._graph"))
        return EJ_HEAD_OTHER;
    for (size_t head = 0; head < EJ_COUNT_OF(constructs); head++)
        if (is_text(((PyCodeObject *)PyFunction_GET_CODE(callee))->co_name,
                    constructs[head].function))
            return (ej_head)head;
    return EJ_HEAD_OTHER;
}

/* ---- Their rules ---- */

static bool refuse(ej_head head, const char *problem) {
    return PyErr_Format(ej_py.KernelSyntaxError, "%s %s", constructs[head].shown, problem);
}

static uint32_t kernel_traits(const ej_lowering *lw) {
    const ej_call_frame *frame = lw->frame;
    while (frame->outer) frame = frame->outer;
    return frame->function->traits;
}

static bool warn_if_deprecated(ej_lowering *lw, ej_head head, PyObject *call) {
    PyObject *callee = EJ_AST(call, func);
    PyObject *name =
        ej_ast_kind_of(callee) == EJ_AST_Name ? EJ_AST(callee, id) : EJ_AST(callee, attr);
    if (!is_text(name, constructs[head].deprecated)) return true;
    return ej_succeeded_steal(PyObject_CallMethod(
        lw->frame->function->definition, "warn", "INO", ej_ast_location(lw, call).line,
        PyUnicode_FromFormat("ti.%U() is deprecated; use %s", name, constructs[head].shown),
        PyExc_DeprecationWarning));
}

/* What a do_while and a parallel context need of their place. */
static bool require_graph_level(ej_lowering *lw, ej_head head) {
    if (!(kernel_traits(lw) & EJ_TRAIT_GRAPH))
        return refuse(head, "requires @ti.kernel(graph=True)");
    if (lw->is_in_parallel_block)
        return refuse(head, "cannot appear inside a ti.graph.parallel() block");
    if (ej_builder_at_top_level(lw->builder) && !lw->serial_depth) return true;
    return refuse(head,
                  "must be at the kernel top level or directly in a do_while, and not under a "
                  "run-time `for`, `if` or `while`");
}

/* A docstring, or `pass`. */
static bool does_nothing(PyObject *statement) {
    ej_ast_kind kind = ej_ast_kind_of(statement);
    return kind == EJ_AST_Pass ||
           (kind == EJ_AST_Expr && ej_ast_kind_of(EJ_AST(statement, value)) == EJ_AST_Constant);
}

bool ej_lower_under_rule(ej_lowering *lw, PyObject *node) {
    ej_head head = ej_head_of(lw, node);
    if (!head) return false;
    /* The statements inside a static `if` or `for` come back here. */
    bool is_static = head == EJ_HEAD_STATIC && ej_ast_kind_of(node) != EJ_AST_While;
    if (is_static || does_nothing(node)) return ej_lower_statement(lw, node);
    if (lw->frame->rule == EJ_RULE_RESUMABLE)
        return head == EJ_HEAD_DO_WHILE || head == EJ_HEAD_CHECKPOINT
                   ? ej_lower_statement(lw, node)
                   : ej_lower_skippable(lw, node);
    if (head == EJ_HEAD_PARALLEL) return ej_lower_statement(lw, node);
    return refuse(EJ_HEAD_PARALLEL_CONTEXT,
                  "may contain only `with ti.graph.parallel():` blocks, and static `if` and `for` "
                  "statements round them");
}

/* ---- do_while ---- */

PyObject *ej_lower_flag(ej_lowering *lw, PyObject *node) {
    PyObject *flag = ej_lower_expr(lw, node);
    if (!flag || ej_is_field(flag)) return flag;
    ej_value array = ej_has_role(flag, EJ_PROXY_ARRAY) ? ej_unwrap(lw, flag) : EJ_NO_VALUE;
    if (array && !ej_value_count(lw->builder, array)) return flag;
    if (!PyErr_Occurred())
        PyErr_Format(
            ej_py.KernelSyntaxError,
            "a flag needs to be an ndarray or a field of integers with no axes, but got %.80R",
            flag);
    return ej_blame(lw, node);
}

ej_value ej_read_flag(ej_lowering *lw, PyObject *flag) {
    PyObject *no_index = ej_keep(lw, PyTuple_New(0)),
             *element = no_index ? ej_lower_subscript(lw, flag, no_index) : NULL;
    ej_value value = element ? ej_unwrap(lw, element) : EJ_NO_VALUE;
    if (!value) return EJ_NO_VALUE;
    ej_type type = ej_value_type(lw->builder, value);
    if (!type.rank && !ej_dtype_is_float(type.dtype)) return value;
    PyErr_Format(ej_py.KernelTypeError, "a flag needs to hold an integer, but holds %s",
                 ej_type_name(type).text);
    return EJ_NO_VALUE;
}

/* The body is a block, which `continue` leaves for the test. */
static bool lower_trip(ej_lowering *lw, PyObject *statements) {
    ej_loop_frame loop = {lw->frame->loop, .body_block = ej_build_block(lw->builder)};
    lw->frame->loop = &loop;
    bool is_lowered = ej_lower_branch(lw, statements);
    lw->frame->loop = loop.outer;
    if (is_lowered) ej_build_end(lw->builder);
    return is_lowered;
}

bool ej_lower_do_while(ej_lowering *lw, PyObject *node) {
    PyObject *call = EJ_AST(node, test), *arguments = EJ_AST(call, args), *flag = NULL;
    if (PyList_GET_SIZE(arguments) != 1 || PyList_GET_SIZE(EJ_AST(call, keywords)))
        refuse(EJ_HEAD_DO_WHILE, "takes one argument, its flag");
    else if (require_graph_level(lw, EJ_HEAD_DO_WHILE) &&
             warn_if_deprecated(lw, EJ_HEAD_DO_WHILE, call))
        flag = ej_lower_flag(lw, PyList_GET_ITEM(arguments, 0));
    if (!flag) return ej_blame(lw, call);

    bool is_resumable = lw->frame->rule == EJ_RULE_RESUMABLE;
    ej_trip trip = is_resumable ? ej_resumable_trip_begin(lw) : (ej_trip){0};
    ej_lower_at(lw, call);
    ej_build_repeat(lw->builder);
    if (!lower_trip(lw, EJ_AST(node, body))) return false;
    ej_lower_at(lw, call);
    ej_value goes_on =
        !is_resumable || ej_resumable_trip_end(lw, trip) ? ej_read_flag(lw, flag) : EJ_NO_VALUE;
    if (!goes_on) return ej_blame(lw, call);
    ej_build_while(lw->builder, goes_on);
    ej_build_end(lw->builder);
    return true;
}

/* ---- Parallel blocks ---- */

static bool lower_body_under(ej_lowering *lw, PyObject *node, ej_statement_rule rule) {
    ej_statement_rule outer = lw->frame->rule;
    lw->frame->rule = rule;
    bool is_lowered = ej_lower_statements(lw, EJ_AST(node, body));
    lw->frame->rule = outer;
    return is_lowered;
}

static bool lower_parallel_block(ej_lowering *lw, PyObject *node) {
    if (lw->frame->rule != EJ_RULE_PARALLEL_BLOCKS)
        return refuse(EJ_HEAD_PARALLEL,
                      lw->is_in_parallel_block
                          ? "blocks cannot be nested"
                          : "can only be used directly inside a ti.graph.parallel_context()");
    lw->is_in_parallel_block = true;
    bool is_lowered = lower_body_under(lw, node, EJ_RULE_NONE);
    lw->is_in_parallel_block = false;
    return is_lowered;
}

static bool lower_stream_block(ej_lowering *lw, PyObject *node) {
    const ej_head head = EJ_HEAD_STREAM_PARALLEL;
    if (lw->frame->outer)
        return refuse(head, "can only be used inside @ti.kernel, and not in a func");
    if (kernel_traits(lw) & EJ_TRAIT_GRAPH)
        return refuse(head, "is not compatible with graph=True; use ti.graph.parallel_context()");
    PyObject *source =
        ej_keep(lw, PyObject_CallMethodNoArgs(lw->frame->function->definition, EJ_NAME(tree)));
    if (!source) return false;
    PyObject *statements = EJ_AST(PyTuple_GET_ITEM(source, 0), body);
    bool is_at_top_level = false, is_mixed = false;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(statements); i++) {
        PyObject *other = PyList_GET_ITEM(statements, i);
        is_at_top_level |= other == node;
        is_mixed |= ej_ast_kind_of(other) != EJ_AST_With && !does_nothing(other);
    }
    if (!is_at_top_level) return refuse(head, "blocks cannot be nested in any other statement");
    if (is_mixed)
        return refuse(head, "needs all top-level statements of its kernel to be such blocks");
    return ej_lower_statements(lw, EJ_AST(node, body));
}

bool ej_lower_with(ej_lowering *lw, PyObject *node) {
    PyObject *items = EJ_AST(node, items), *call = head_expression(node);
    if (PyList_GET_SIZE(items) != 1 || EJ_AST(PyList_GET_ITEM(items, 0), optional_vars) != Py_None)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "`with` in a kernel takes a single context manager, and no `as`");
    ej_head head = ej_head_of(lw, node);
    if (!head) return false;
    if (head <= EJ_HEAD_DO_WHILE)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "`with` is not part of the kernel language, except with a call of "
                            "ti.stream_parallel, ti.checkpoint, ti.graph.parallel_context or "
                            "ti.graph.parallel");
    if (head == EJ_HEAD_CHECKPOINT) return ej_lower_checkpoint(lw, node, call);
    if (PyList_GET_SIZE(EJ_AST(call, args)) || PyList_GET_SIZE(EJ_AST(call, keywords)))
        return refuse(head, "takes no arguments");
    if (!warn_if_deprecated(lw, head, call)) return false;
    if (head == EJ_HEAD_STREAM_PARALLEL) return lower_stream_block(lw, node);
    if (head == EJ_HEAD_PARALLEL) return lower_parallel_block(lw, node);
    return require_graph_level(lw, head) && lower_body_under(lw, node, EJ_RULE_PARALLEL_BLOCKS);
}
