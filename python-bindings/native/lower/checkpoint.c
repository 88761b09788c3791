/* Checkpoints, which are made of blocks and exits.
 *
 * A variable holds the label that a resumed launch is on its way to. Each statement goes in a block
 * that is left at once while there is such a label, and a checkpoint clears the variable if the
 * label is its own. A yield is a return. Statements that declare variables stay outside any block,
 * so that their variables exist; compiler/ir/resume.h finds where that is not enough. */
#include "compiler/ir/resume.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/graph.h"
#include "python-bindings/native/lower/name.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"
#include "python-bindings/native/lower/stmt.h"

struct ej_resumable {
    ej_value awaited, yielded, yielded_read; /* variables */
    EJ_VEC(int64_t) labels;
    ej_resume_check check;
    uint32_t oldest_changed; /* as in ej_resume_findings, for the innermost do_while so far */
    PyObject *unskippable;   /* the first statement that declares a variable and has an effect */
};

#define KEEP_IT_IN_AN_ARRAY "which a resumed launch cannot restore; keep it in an array"

static ej_value label_value(ej_lowering *lw, int64_t label) {
    return ej_build_int(lw->builder, EJ_I64, label);
}

static ej_value awaits(ej_lowering *lw, int64_t label) {
    return ej_build_binary(lw->builder, EJ_OP_EQ, lw->resumable->awaited, label_value(lw, label));
}

static void break_if_skipping(ej_lowering *lw, ej_label target) {
    ej_build_if(lw->builder, ej_build_unary(lw->builder, EJ_OP_NOT, awaits(lw, EJ_NO_CHECKPOINT)));
    ej_build_break(lw->builder, target);
    ej_build_end(lw->builder);
}

/* ---- Statements ---- */

/* Lowers a statement, or the list of them in a checkpoint, as one statement of the check's. */
static bool lower_checked(ej_lowering *lw, bool (*lower)(ej_lowering *, PyObject *),
                          PyObject *source, ej_resume_findings *found) {
    const ej_region *region = ej_build_mark(lw->builder).region;
    uint32_t first = region->count;
    lw->frame->rule = EJ_RULE_NONE;
    bool is_lowered = lower(lw, source) && ej_built(lw);
    lw->frame->rule = EJ_RULE_RESUMABLE;
    if (!is_lowered) return false;
    ej_resumable *r = lw->resumable;
    ej_region nodes = {first ? region->items + first : region->items, region->count - first};
    *found = ej_resume_note_statement(&r->check, &nodes);
    r->oldest_changed = EJ_MIN(r->oldest_changed, found->oldest_changed);
    if (!found->uses_lost_variable) return true;
    return PyErr_Format(
        ej_py.KernelSyntaxError,
        "this uses a variable that was changed before a checkpoint, " KEEP_IT_IN_AN_ARRAY);
}

/* Likewise, in a block that a resumed launch skips. It leaves the block open. */
static bool lower_guarded(ej_lowering *lw, bool (*lower)(ej_lowering *, PyObject *),
                          PyObject *source) {
    break_if_skipping(lw, ej_build_block(lw->builder));
    if (!ej_built(lw) || !ej_scope_push(lw)) return false;
    bool is_lowered = lower_checked(lw, lower, source, &(ej_resume_findings){0});
    ej_scope_pop(lw);
    return is_lowered;
}

static bool has_name(PyObject *target) {
    ej_ast_kind kind = ej_ast_kind_of(target);
    if (kind != EJ_AST_Tuple && kind != EJ_AST_List) return kind == EJ_AST_Name;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(EJ_AST(target, elts)); i++)
        if (has_name(PyList_GET_ITEM(EJ_AST(target, elts), i))) return true;
    return false;
}

static bool may_declare(PyObject *statement) {
    ej_ast_kind kind = ej_ast_kind_of(statement);
    for (Py_ssize_t i = 0; kind == EJ_AST_Assign && i < PyList_GET_SIZE(EJ_AST(statement, targets));
         i++)
        if (has_name(PyList_GET_ITEM(EJ_AST(statement, targets), i))) return true;
    return kind == EJ_AST_AnnAssign;
}

bool ej_lower_skippable(ej_lowering *lw, PyObject *node) {
    ej_lower_at(lw, node);
    if (may_declare(node)) {
        ej_resume_findings found = {0};
        if (!lower_checked(lw, ej_lower_statement, node, &found)) return false;
        if (found.has_effect && !lw->resumable->unskippable) lw->resumable->unskippable = node;
        return true;
    }
    if (!lower_guarded(lw, ej_lower_statement, node)) return false;
    ej_build_end(lw->builder);
    return true;
}

ej_trip ej_resumable_trip_begin(ej_lowering *lw) {
    ej_resumable *r = lw->resumable;
    ej_trip trip = {r->check.statement_count + 1, r->oldest_changed};
    r->oldest_changed = UINT32_MAX;
    return trip;
}

/* A launch that is still skipping at the end of a trip has its checkpoint after the loop. */
bool ej_resumable_trip_end(ej_lowering *lw, ej_trip trip) {
    ej_resumable *r = lw->resumable;
    if (r->check.checkpoint >= trip.first_statement && r->oldest_changed < trip.first_statement)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "this loop has a checkpoint and changes a variable from outside "
                            "it, " KEEP_IT_IN_AN_ARRAY);
    r->oldest_changed = EJ_MIN(r->oldest_changed, trip.oldest_changed);
    break_if_skipping(lw, EJ_INNERMOST_LOOP);
    return true;
}

/* ---- Checkpoints ---- */

enum { LABEL, FLAG, ARGUMENT_COUNT };

/* Finds the node of each argument. */
static bool match_arguments(PyObject *call, PyObject *nodes[ARGUMENT_COUNT]) {
    static const char *const names[ARGUMENT_COUNT] = {"cp_id", "yield_on"};
    PyObject *positional = EJ_AST(call, args), *keywords = EJ_AST(call, keywords);
    Py_ssize_t count = PyList_GET_SIZE(positional);
    for (Py_ssize_t i = 0; i < ARGUMENT_COUNT; i++) {
        if (i < count) nodes[i] = PyList_GET_ITEM(positional, i);
        for (Py_ssize_t k = 0; i >= count && k < PyList_GET_SIZE(keywords); k++) {
            PyObject *keyword = PyList_GET_ITEM(keywords, k), *name = EJ_AST(keyword, arg);
            if (name != Py_None && PyUnicode_CompareWithASCIIString(name, names[i]) == 0)
                nodes[i] = EJ_AST(keyword, value);
        }
    }
    if (nodes[LABEL] && nodes[FLAG] && count + PyList_GET_SIZE(keywords) == ARGUMENT_COUNT)
        return true;
    return PyErr_Format(ej_py.KernelSyntaxError,
                        "expected ti.checkpoint(cp_id, yield_on=flag), with no other arguments");
}

/* Takes a new label. `read` is the read that gave it, unless it is a plain integer. */
static bool add_label(ej_lowering *lw, PyObject *node, int64_t *label, int64_t *read) {
    PyObject *object = ej_lower_expr(lw, node);
    if (!object) return false;
    int overflows = 0;
    bool is_integer = PyLong_Check(object) && !PyBool_Check(object);
    *label = is_integer ? PyLong_AsLongLongAndOverflow(object, &overflows) : 0;
    if (!is_integer || overflows || *label == EJ_NO_CHECKPOINT)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "a checkpoint's label must be an int literal or an IntEnum value, of "
                            "less than 64 bits, but got %.80R",
                            object);
    EJ_EACH(other, lw->resumable->labels)
        if (*other == *label)
            return PyErr_Format(ej_py.KernelSyntaxError,
                                "the label %R is already used by another checkpoint", object);
    EJ_PUSH(&lw->arena, lw->resumable->labels, *label);
    *read = PyLong_CheckExact(object) ? 0 : ej_read_position(lw, object);
    return *read >= 0;
}

static bool require_place_for_checkpoint(ej_lowering *lw) {
    if (!lw->resumable)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "ti.checkpoint() requires @ti.kernel(graph=True, checkpoints=True)");
    if (lw->frame->rule != EJ_RULE_RESUMABLE)
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "a checkpoint cannot be nested in a func or in any statement, except a "
                            "do_while, a static `if` and a static `for`");
    if (!lw->resumable->unskippable) return true;
    PyErr_Format(
        ej_py.KernelSyntaxError,
        "a resumed launch runs each assignment to a name again, so one that comes before a "
        "checkpoint cannot write an array or print");
    return ej_blame(lw, lw->resumable->unskippable);
}

bool ej_lower_checkpoint(ej_lowering *lw, PyObject *node, PyObject *call) {
    PyObject *arguments[ARGUMENT_COUNT] = {0};
    int64_t label = 0, read = 0;
    if (!require_place_for_checkpoint(lw) || !match_arguments(call, arguments) ||
        !add_label(lw, arguments[LABEL], &label, &read))
        return ej_blame(lw, call);
    PyObject *flag = ej_lower_flag(lw, arguments[FLAG]);
    if (!flag) return false;

    ej_builder *b = lw->builder;
    ej_resumable *r = lw->resumable;
    ej_lower_at(lw, call);
    ej_build_if(b, awaits(lw, label));
    ej_build_assign(b, r->awaited, label_value(lw, EJ_NO_CHECKPOINT));
    ej_build_end(b);
    r->check.checkpoint = r->check.statement_count + 1;
    if (!lower_guarded(lw, ej_lower_statements, EJ_AST(node, body))) return false;

    ej_lower_at(lw, call);
    ej_value yields = ej_read_flag(lw, flag);
    if (!yields) return ej_blame(lw, arguments[FLAG]);
    ej_build_if(b, yields);
    ej_build_assign(b, r->yielded, label_value(lw, label));
    ej_build_assign(b, r->yielded_read, label_value(lw, read));
    ej_build_return(b, NULL, 0);
    ej_build_end(b);
    ej_build_end(b); /* the block */
    return true;
}

/* ---- The kernel ---- */

/* A launch that awaits a label which the kernel lacks has skipped everything by now. */
static void check_label_was_found(ej_lowering *lw) {
    ej_bytes message = {0};
    ej_bytes_format(&message,
                    "from_checkpoint=%%d does not match any checkpoint of this kernel, whose "
                    "labels are [");
    EJ_EACH(label, lw->resumable->labels)
        ej_bytes_format(&message, "%s%lld", label == lw->resumable->labels.items ? "" : ", ",
                        (long long)*label);
    ej_bytes_format(&message, "]");
    ej_build_at(lw->builder, (ej_location){.line = 1});
    ej_build_check_values(lw->builder, awaits(lw, EJ_NO_CHECKPOINT), EJ_ERROR_ASSERTION,
                          message.data, &lw->resumable->awaited, 1);
    ej_bytes_fini(&message);
}

bool ej_lower_resumable(ej_lowering *lw, ej_function_object *kernel, PyObject *const *parameters) {
    ej_builder *b = lw->builder;
    ej_value from = ej_unwrap(lw, parameters[PyTuple_GET_SIZE(kernel->parameters) - 1]);
    if (!from) return false;
    ej_resumable *r = lw->resumable = EJ_NEW(&lw->arena, ej_resumable, 1);
    r->awaited = ej_build_var(b, from);
    r->yielded = ej_build_var(b, label_value(lw, EJ_NO_CHECKPOINT));
    r->yielded_read = ej_build_var(b, label_value(lw, 0));
    r->check.arena = &lw->arena;
    r->oldest_changed = UINT32_MAX;
    ej_build_inline(b);
    if (!ej_lower_body(lw, kernel, parameters)) return false;
    ej_build_end(b);
    check_label_was_found(lw);
    ej_build_return(b, (ej_value[]){r->yielded, r->yielded_read}, 2);
    return ej_built(lw);
}
