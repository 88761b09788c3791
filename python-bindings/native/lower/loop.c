/* Loops: static ones are unrolled here, and the rest go to the builder. */
#include "python-bindings/native/arrays/ndarray.h"
#include "python-bindings/native/classes.h"
#include "python-bindings/native/lower/expr.h"
#include "python-bindings/native/lower/field.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/name.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"
#include "python-bindings/native/lower/stmt.h"

bool ej_count_unrolled(ej_lowering *lw) {
    if (++lw->unrolled <= EJ_MAX_UNROLLED) return true;
    return PyErr_Format(
        ej_py.CompilationError,
        "the kernel is past the limit of %d unrolled iterations; use a loop without ti.static",
        EJ_MAX_UNROLLED);
}

static bool unroll(ej_lowering *lw, PyObject *node, PyObject *iterable) {
    PyObject *items = ej_read_items(lw, iterable);
    if (!items) return ej_blame(lw, EJ_AST(node, iter));
    ej_loop_frame loop = {lw->frame->loop, true, lw->frame->branch_depth};
    lw->frame->loop = &loop;
    bool is_lowered = true;
    for (Py_ssize_t i = 0; is_lowered && loop.exit != EJ_AST_Break && i < PyTuple_GET_SIZE(items);
         i++) {
        uint32_t mark = lw->kept.count;
        loop.exit = EJ_AST_OTHER;
        if (!(is_lowered = ej_count_unrolled(lw) && ej_scope_push(lw))) break;
        is_lowered =
            ej_lower_target(lw, EJ_AST(node, target), PyTuple_GET_ITEM(items, i), EJ_ALIAS) &&
            ej_lower_statements(lw, EJ_AST(node, body));
        ej_scope_pop(lw);
        ej_release_kept(lw, mark);
    }
    lw->frame->loop = loop.outer;
    return is_lowered;
}

bool ej_lower_exit(ej_lowering *lw, ej_ast_kind kind) {
    ej_loop_frame *loop = lw->frame->loop;
    if (loop->body_block && kind == EJ_AST_Continue)
        ej_build_break(lw->builder, loop->body_block);
    else if (!loop->is_static)
        (kind == EJ_AST_Break ? ej_build_break : ej_build_continue)(lw->builder, EJ_INNERMOST_LOOP);
    else if (loop->branch_depth == lw->frame->branch_depth)
        loop->exit = kind;
    else
        return PyErr_Format(ej_py.KernelSyntaxError,
                            "a static loop can be left only under a static condition; use `if "
                            "ti.static(...)`, or a loop without ti.static");
    return true;
}

static bool lower_run_time_body(ej_lowering *lw, PyObject *node) {
    ej_loop_frame loop = {lw->frame->loop};
    lw->frame->loop = &loop;
    bool is_lowered = ej_lower_branch(lw, EJ_AST(node, body));
    lw->frame->loop = loop.outer;
    if (is_lowered && !lw->frame->result_shape && ej_ast_kind_of(node) == EJ_AST_While) {
        /* A break that is never taken, so that mistakes after an endless loop are still reported.
         */
        ej_build_while(lw->builder, ej_build_var(lw->builder, ej_build_int(lw->builder, EJ_U1, 1)));
    }
    if (is_lowered) ej_build_end(lw->builder);
    return is_lowered;
}

bool ej_lower_while(ej_lowering *lw, PyObject *node) {
    if (!ej_scope_push(lw)) return false;
    ej_build_loop(lw->builder);
    ej_value test =
        ej_built(lw) ? ej_unwrap(lw, ej_lower_operand(lw, EJ_AST(node, test))) : EJ_NO_VALUE;
    if (test) ej_build_while(lw->builder, test);
    bool is_lowered = (test && ej_built(lw)) || ej_blame(lw, EJ_AST(node, test));
    is_lowered = is_lowered && lower_run_time_body(lw, node);
    ej_scope_pop(lw);
    return is_lowered;
}

/* ---- Run-time `for` ---- */

static bool span_ndrange(ej_lowering *lw, PyObject *ndrange, ej_loop_space *s) {
    PyObject *bounds = ej_lower_attribute(lw, ndrange, EJ_NAME(bounds)),
             *pairs = bounds ? ej_read_items(lw, bounds) : NULL;
    if (pairs && PyTuple_GET_SIZE(pairs) > EJ_MAX_AXES)
        return PyErr_Format(ej_py.CompilationError, "a loop can have at most %d axes", EJ_MAX_AXES);
    for (; pairs && s->count < (size_t)PyTuple_GET_SIZE(pairs); s->count++) {
        PyObject *pair = ej_read_items(lw, PyTuple_GET_ITEM(pairs, s->count));
        const ej_value *ends = pair && PyTuple_GET_SIZE(pair) == 2
                                   ? ej_unwrap_all(lw, PySequence_Fast_ITEMS(pair), 2)
                                   : NULL;
        if (!ends)
            return PyErr_Occurred()
                       ? false
                       : PyErr_Format(ej_py.KernelTypeError, "expected (begin, end)") != NULL;
        for (int end = 0; end < 2; end++)
            if (ej_dtype_is_float(ej_value_type(lw->builder, ends[end]).dtype))
                return PyErr_Format(ej_py.KernelTypeError,
                                    "ti.ndrange needs integers, but got a float");
        s->ranges[s->count] = (ej_range){ends[0], ends[1]};
    }
    PyObject *axes = pairs ? ej_lower_attribute(lw, ndrange, EJ_NAME(axes)) : NULL;
    return axes && ej_read_order(axes, (Py_ssize_t)s->count, &s->order);
}

/* A bound of a Python range is an i64 if it has to be. */
static ej_value range_part(ej_lowering *lw, PyObject *range, const char *name) {
    PyObject *part = ej_keep(lw, PyObject_GetAttrString(range, name));
    int64_t value = part ? PyLong_AsLongLong(part) : -1;
    if (PyErr_Occurred()) return EJ_NO_VALUE;
    return ej_build_int(lw->builder, ej_dtype_holds(EJ_I32, value) ? EJ_VOID : EJ_I64, value);
}

static bool span(ej_lowering *lw, PyObject *iterable, ej_loop_space *s) {
    if (ej_is_instance(iterable, ej_py.ndrange)) return span_ndrange(lw, iterable, s);
    if (ej_is_field(iterable)) return ej_span_field(lw, iterable, s);
    if (ej_has_role(iterable, EJ_PROXY_ARRAY)) {
        ej_value array = ej_unwrap(lw, iterable);
        ej_span_array(lw, array, s);
        return array;
    }
    ej_range *range = &s->ranges[s->count++];
    if (ej_has_role(iterable, EJ_PROXY_RANGE)) {
        *range = ej_as_proxy(iterable)->range;
        return ej_proxy_check(lw, iterable);
    }
    if (PyRange_Check(iterable))
        return (range->begin = range_part(lw, iterable, "start")) &&
               (range->end = range_part(lw, iterable, "stop")) &&
               (range->step = range_part(lw, iterable, "step"));
    s->count = 0;
    PyObject *node_class = ej_keep(lw, ej_package_object("emberjit._snode", "SNode"));
    if (!node_class) return false;
    if (ej_is_instance(iterable, node_class)) {
        PyObject *shape = ej_lower_attribute(lw, iterable, EJ_NAME(shape)),
                 *extents = shape ? ej_read_items(lw, shape) : NULL;
        PyObject *box = extents ? ej_keep(lw, PyObject_Call(ej_py.ndrange, extents, NULL)) : NULL;
        return box && span_ndrange(lw, box, s);
    }
    return PyErr_Format(
        ej_py.KernelTypeError,
        "a loop needs range, ti.ndrange, ti.grouped, a field or an array, but got %.80R; to "
        "unroll over items known at compile time, use ti.static",
        iterable);
}

/* What the loop's target is given: a vector, one counter, or a tuple of them. */
static PyObject *counters(ej_lowering *lw, PyObject *target, const ej_value *indices, size_t count,
                          bool is_grouped) {
    ej_ast_kind kind = ej_ast_kind_of(target);
    size_t names = kind == EJ_AST_Tuple || kind == EJ_AST_List
                       ? (size_t)PyList_GET_SIZE(EJ_AST(target, elts))
                       : 1;
    if (names != (is_grouped ? 1 : count))
        return PyErr_Format(
            ej_py.KernelSyntaxError,
            is_grouped
                ? "ti.grouped gives one vector for %zu axes, but there are %zu names"
                : "this loop has %zu axes, but its target names %zu; name each, or use ti.grouped",
            count, names);
    if (!count) return Py_None; /* the index of an array with no axes */
    if (!is_grouped && kind == EJ_AST_Name) return ej_wrap(lw, indices[0]);
    return ej_wrap(lw, ej_build_compose(lw->builder, ej_vector_type(EJ_VOID, (uint32_t)count),
                                        indices, count));
}

/* Whether a loop with these statements has a `return`, or with `counts_break`, a `break` of its
 * own. */
static bool can_leave(PyObject *statements, bool counts_break) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(statements); i++) {
        PyObject *node = PyList_GET_ITEM(statements, i);
        ej_ast_kind kind = ej_ast_kind_of(node);
        if (kind == EJ_AST_Return || (kind == EJ_AST_Break && counts_break)) return true;
        if (kind != EJ_AST_If && kind != EJ_AST_For && kind != EJ_AST_While) continue;
        if (can_leave(EJ_AST(node, body), counts_break && kind == EJ_AST_If) ||
            can_leave(EJ_AST(node, orelse), counts_break))
            return true;
    }
    return false;
}

bool ej_lower_for(ej_lowering *lw, PyObject *node) {
    /* A loop in a func that gives a bound must not take the configuration. */
    ej_loop_config configured = lw->next_loop;
    lw->next_loop = (ej_loop_config){0};
    PyObject *source = EJ_AST(node, iter), *iterable = ej_lower_expr(lw, source),
             *target = EJ_AST(node, target);
    if (!iterable) return false;
    if (lw->static_node == source) {
        lw->next_loop = configured;
        return unroll(lw, node, iterable);
    }

    bool is_grouped = ej_is_instance(iterable, ej_py.grouped);
    if (is_grouped) iterable = ej_lower_attribute(lw, iterable, EJ_NAME(over));
    ej_loop_space s = {0};
    if (!iterable || !span(lw, iterable, &s)) return ej_blame(lw, source);
    if (!s.count) s.ranges[0].end = ej_build_int(lw->builder, EJ_I32, 1);
    ej_value counted[EJ_MAX_AXES], indices[EJ_MAX_AXES] = {0};
    ej_range nested[EJ_MAX_AXES] = {s.ranges[0]};
    for (uint32_t depth = 0; depth < s.count; depth++)
        nested[depth] = s.ranges[ej_order_axis(s.order, depth)];
    ej_lower_at(lw, source);
    bool is_serial =
        lw->serial_depth || (lw->constant_depth && can_leave(EJ_AST(node, body), true));
    ej_build_for(lw->builder,
                 is_serial                                ? EJ_FOR_SERIAL
                 : configured.order == EJ_LOOP_SERIALISED ? EJ_FOR_ORDERED
                                                          : EJ_FOR_PARALLEL,
                 nested, EJ_MAX(s.count, 1), counted);
    if (configured.name)
        EJ_PUSH(&lw->record->arena, lw->record->loop_names,
                (ej_loop_name){ej_ast_location(lw, source), configured.name});
    if (configured.order == EJ_LOOP_RACING) ej_build_allow_races(lw->builder);
    if (configured.block_dim) ej_build_block_dim(lw->builder, configured.block_dim);
    for (uint32_t depth = 0; depth < s.count; depth++) {
        uint32_t axis = ej_order_axis(s.order, depth);
        indices[axis] = ej_build_binary(lw->builder, EJ_OP_ADD, counted[depth],
                                        ej_build_int(lw->builder, EJ_I32, s.offset[axis]));
    }
    if (!ej_built(lw)) return ej_blame(lw, source);

    PyObject *given = counters(lw, target, indices, s.count, is_grouped);
    if (!given || !ej_scope_push(lw)) return ej_blame(lw, target);
    bool is_lowered =
        ej_lower_target(lw, target, given, EJ_DECLARE) && lower_run_time_body(lw, node);
    ej_scope_pop(lw);
    return is_lowered;
}
