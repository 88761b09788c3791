/* Scopes and control flow. A construct's node joins the enclosing region only when its scope ends,
 * so that the variables which carry its values out can be declared ahead of it. */
#include "compiler/ir/build.h"

bool ej_builder_at_top_level(const ej_builder *b) { return EJ_LAST(b->scopes).at_top_level; }
bool ej_builder_is_reachable(const ej_builder *b) { return b->is_reachable; }

void ej_build_set_reachable(ej_builder *b, bool is_reachable) {
    b->is_reachable = is_reachable;
    if (!is_reachable) b->at.region = &b->dropped;
}

bool ej_scope_require_depth(ej_builder *b, uint32_t depth) {
    depth += b->scopes.count;
    if (depth > EJ_MAX_NESTING)
        ej_build_fail(b, EJ_ERROR_LIMIT, "branches, loops and calls can nest at most %d deep",
                      EJ_MAX_NESTING);
    if (b->scopes.count) EJ_LAST(b->scopes).deepest = EJ_MAX(EJ_LAST(b->scopes).deepest, depth);
    return !ej_builder_failed(b);
}

ej_scope *ej_scope_open(ej_builder *b, ej_scope_kind kind, ej_node *node) {
    if (!ej_scope_require_depth(b, 1)) return NULL;
    ej_scope scope = {.kind = kind,
                      .node = node,
                      .outer = b->at,
                      .outer_body = b->body,
                      .outer_is_reachable = b->is_reachable,
                      .at_top_level = ej_node_keeps_top_level(node),
                      .label = ++b->labels,
                      .deepest = b->scopes.count + 1};
    if (b->scopes.count) {
        const ej_scope *parent = &EJ_LAST(b->scopes);
        scope.at_top_level &= parent->at_top_level;
        scope.func = parent->func;
        scope.task = parent->task;
    }
    if (kind != EJ_SCOPE_PLAIN) {
        uint64_t call[] = {b->body.calls, b->body.position};
        b->body = (ej_variable_key){ej_hash_span((ej_span){call, sizeof call}).low};
    }
    node->location = b->at.location;
    b->at.region = &node->regions[0];
    ej_build_set_reachable(b, b->is_reachable);
    EJ_PUSH(&b->arena, b->scopes, scope);
    return &EJ_LAST(b->scopes);
}

ej_scope ej_scope_close(ej_builder *b) {
    ej_scope scope = b->scopes.items[--b->scopes.count];
    if (scope.kind != EJ_SCOPE_FUNC) ej_scope_require_depth(b, scope.deepest - b->scopes.count);
    if (scope.kind != EJ_SCOPE_PLAIN) b->body = scope.outer_body;
    b->at.region = scope.outer.region;
    b->is_reachable = scope.outer_is_reachable;
    return scope;
}

static ej_scope *open_plain(ej_builder *b, ej_op op, ej_node **operands, uint32_t count) {
    if (ej_builder_failed(b)) return NULL;
    return ej_scope_open(b, EJ_SCOPE_PLAIN,
                         ej_node_create(b->module, op, EJ_VOID, operands, count));
}

static ej_label label_of(const ej_scope *scope) { return scope ? scope->label : EJ_INNERMOST_LOOP; }

/* ---- Branches ---- */

ej_node *ej_build_condition(ej_builder *b, ej_value condition) {
    const ej_entry *number = ej_entry_number(b, condition, "a condition");
    if (!number) return NULL;
    if (!number->type.rank && !ej_dtype_is_float(number->type.dtype))
        return ej_build_settle(b, number->items[0], EJ_U1);
    ej_build_fail(b, EJ_ERROR_TYPE, "a condition must be an integer scalar, but got %s; %s",
                  ej_type_name(number->type).text,
                  number->type.rank ? "reduce it with any() or all()"
                                    : "compare it with something");
    return NULL;
}

void ej_build_if(ej_builder *b, ej_value condition) {
    ej_node *holds = ej_build_condition(b, condition);
    open_plain(b, EJ_OP_IF, &holds, 1);
}

static ej_scope *innermost_if(ej_builder *b) {
    if (EJ_LAST(b->scopes).node->op != EJ_OP_IF)
        ej_build_fail(b, EJ_ERROR_SYNTAX, "this must be directly inside an `if`");
    return ej_builder_failed(b) ? NULL : &EJ_LAST(b->scopes);
}

void ej_build_else(ej_builder *b) {
    ej_scope *scope = innermost_if(b);
    if (!scope) return;
    if (scope->in_else) ej_build_fail(b, EJ_ERROR_SYNTAX, "this `if` already has an `else`");
    scope->in_else = true;
    scope->then_is_reachable = b->is_reachable;
    b->at.region = &scope->node->regions[1];
    ej_build_set_reachable(b, scope->outer_is_reachable);
}

void ej_build_yield_all(ej_builder *b, const ej_value *values, size_t count) {
    ej_members settled = ej_build_read_all(b, values, count, "each arm of a conditional");
    ej_scope *scope = innermost_if(b);
    if (!scope) return;
    if (scope->yields.count != scope->in_else ||
        (scope->in_else && scope->yields.items[0].values.count != count))
        ej_build_fail(b, EJ_ERROR_SYNTAX, "each arm of an `if` must yield once, or neither");
    EJ_PUSH(&b->arena, scope->yields, (ej_yield){b->at, settled});
}

void ej_build_yield(ej_builder *b, ej_value value) { ej_build_yield_all(b, &value, 1); }

ej_members ej_build_read_all(ej_builder *b, const ej_value *values, size_t count,
                             const char *role) {
    ej_members settled = {0};
    for (size_t i = 0; i < count; i++) {
        ej_value value = ej_build_read(b, values[i]);
        ej_entry_number(b, value, role);
        EJ_PUSH(&b->arena, settled, (ej_member){.value = value});
    }
    return settled;
}

ej_value ej_scope_merge_yields(ej_builder *b, const ej_scope *scope, const char *what) {
    ej_members first = scope->yields.items[0].values, merged = {0};
    for (uint32_t i = 0; i < first.count; i++) {
        ej_type type = ej_value_type(b, first.items[i].value);
        EJ_EACH(yield, scope->yields) {
            ej_type other = ej_value_type(b, yield->values.items[i].value);
            if (!type.rank && scope->node->op == EJ_OP_IF) /* a scalar arm is broadcast */
                type = (ej_type){type.dtype, other.rank, other.rows, other.columns};
            if (!ej_type_same_shape(type, other) && (other.rank || scope->node->op != EJ_OP_IF))
                return ej_build_fail(b, EJ_ERROR_TYPE, "%s must have one shape, but got %s and %s",
                                     what, ej_type_name(type).text, ej_type_name(other).text);
            type.dtype = ej_dtype_promote(type.dtype, other.dtype);
        }
        EJ_PUSH(&b->arena, merged, (ej_member){.value = ej_build_empty_var(b, type)});
    }
    ej_cursor here = b->at;
    EJ_EACH(yield, scope->yields) {
        b->at = yield->at;
        for (uint32_t i = 0; i < merged.count; i++)
            ej_build_assign(b, merged.items[i].value, yield->values.items[i].value);
    }
    b->at = here;
    for (uint32_t i = 0; i < merged.count; i++) {
        ej_flexible *flexible = &b->literals;
        EJ_EACH(yield, scope->yields)
            flexible = ej_flexible_combine(b, flexible,
                                           b->values.items[yield->values.items[i].value]->flexible);
        ej_flexible_mark(b, merged.items[i].value, flexible);
    }
    return ej_value_of_members(b, merged);
}

static ej_value end_if(ej_builder *b) {
    if (!EJ_LAST(b->scopes).in_else) ej_build_else(b);
    bool continues = b->is_reachable || EJ_LAST(b->scopes).then_is_reachable;
    ej_scope scope = ej_scope_close(b);
    if (scope.yields.count == 1)
        return ej_build_fail(b, EJ_ERROR_SYNTAX, "each arm of an `if` must yield once, or neither");
    ej_value merged =
        scope.yields.count ? ej_scope_merge_yields(b, &scope, "both arms") : EJ_NO_VALUE;
    ej_place(&b->at, scope.node);
    ej_build_set_reachable(b, continues);
    return ej_value_count(b, merged) == 1 ? ej_build_read(b, ej_build_item(b, merged, 0)) : merged;
}

static bool short_circuits(const ej_builder *b, ej_value left) {
    return b->options.short_circuit_operators && !ej_value_type(b, left).rank;
}

ej_value ej_build_logic_begin(ej_builder *b, ej_op op, ej_value left) {
    left = ej_build_read(b, left);
    if (!short_circuits(b, left)) return left;
    ej_build_if(b, left);
    if (op == EJ_OP_LOGICAL_OR) {
        ej_build_yield(b, left);
        ej_build_else(b);
    }
    return left;
}

ej_value ej_build_logic_end(ej_builder *b, ej_op op, ej_value left, ej_value right) {
    bool is_and = op == EJ_OP_LOGICAL_AND;
    ej_type type = ej_value_type(b, right);
    if (!short_circuits(b, left)) {
        if (!type.rank && !ej_value_type(b, left).rank) op = is_and ? EJ_OP_AND : EJ_OP_OR;
        return ej_build_binary(b, op, left, right);
    }
    if (type.rank || ej_dtype_is_float(type.dtype)) { /* per element, or else the right error */
        right = ej_build_binary(b, op, left, right);
        left = ej_build_int(b, EJ_U1, !is_and);
        if (!is_and && !ej_builder_failed(b))
            EJ_LAST(b->scopes).yields.items[0].values.items[0].value = left;
    }
    ej_build_yield(b, right);
    if (is_and) {
        ej_build_else(b);
        ej_build_yield(b, left);
    }
    return ej_build_end(b);
}

/* ---- Loops ---- */

ej_label ej_build_block(ej_builder *b) { return label_of(open_plain(b, EJ_OP_BLOCK, NULL, 0)); }
ej_label ej_build_loop(ej_builder *b) { return label_of(open_plain(b, EJ_OP_LOOP, NULL, 0)); }

ej_label ej_build_repeat(ej_builder *b) {
    if (ej_builder_failed(b)) return EJ_INNERMOST_LOOP;
    ej_node *loop = ej_node_create(b->module, EJ_OP_LOOP, EJ_VOID, NULL, 0);
    loop->is_repeat = ej_builder_at_top_level(b);
    return label_of(ej_scope_open(b, EJ_SCOPE_PLAIN, loop));
}

void ej_build_while(ej_builder *b, ej_value condition) {
    ej_node *holds = ej_build_condition(b, condition);
    if (!holds || (ej_node_is_const(holds) && holds->integer)) return;
    ej_build_if(b, ej_build_unary(b, EJ_OP_NOT, ej_value_of_node(b, holds)));
    ej_build_break(b, EJ_INNERMOST_LOOP);
    ej_build_end(b);
}

/* Gives the type of the counters: i64 if any bound has 64 bits. */
static ej_dtype counter_type(ej_builder *b, const ej_range *ranges, size_t count) {
    ej_dtype dtype = EJ_I32;
    for (size_t i = 0; i < count; i++) {
        const ej_value parts[] = {ranges[i].begin, ranges[i].end, ranges[i].step};
        for (size_t k = 0; k < EJ_COUNT_OF(parts); k++) {
            ej_type type = ej_value_type(b, parts[k]);
            if (type.rank)
                ej_build_fail(b, EJ_ERROR_TYPE, "a loop's bound must be a scalar, but got %s",
                              ej_type_name(type).text);
            if (ej_dtype_bits(type.dtype) == 64 && !ej_dtype_is_float(type.dtype)) dtype = EJ_I64;
        }
    }
    return dtype;
}

/* The length of a range with a step, worked out in i64 so that no i32 difference overflows. */
static ej_value stepped_length(ej_builder *b, ej_range range) {
    ej_build_check(b, range.step, EJ_ERROR_ASSERTION, "the step of a range must not be zero");
    ej_value span = ej_build_binary(b, EJ_OP_SUB, ej_build_cast(b, range.begin, EJ_I64), range.end);
    ej_value length =
        ej_build_unary(b, EJ_OP_NEG, ej_build_binary(b, EJ_OP_FLOORDIV, span, range.step));
    return ej_build_binary(b, EJ_OP_MAX, length, ej_build_int(b, EJ_I64, 0));
}

ej_label ej_build_for(ej_builder *b, ej_for_mode mode, const ej_range *ranges, size_t count,
                      ej_value *indices) {
    for (size_t i = 0; i < count; i++) indices[i] = EJ_NO_VALUE;
    if (count < 1 || count > EJ_MAX_AXES || (unsigned)mode > EJ_FOR_PARALLEL)
        return ej_build_fail(b, EJ_ERROR_LIMIT, "a loop needs a mode and 1 to %d axes, but got %zu",
                             EJ_MAX_AXES, count);
    ej_dtype dtype = counter_type(b, ranges, count);
    ej_value zero = ej_build_int(b, dtype, 0);
    ej_range typed[EJ_MAX_AXES];
    ej_node *bounds[2 * EJ_MAX_AXES];
    for (size_t i = 0; i < count; i++) {
        ej_range *range = &typed[i];
        int64_t step = 0;
        bool has_step = ranges[i].step && !(ej_value_as_int(b, ranges[i].step, &step) && step == 1);
        range->begin = ranges[i].begin ? ej_build_cast(b, ranges[i].begin, dtype) : zero;
        range->end = ej_build_cast(b, ranges[i].end, dtype);
        range->step = has_step ? ej_build_cast(b, ranges[i].step, dtype) : EJ_NO_VALUE;
        ej_value end = has_step ? ej_build_cast(b, stepped_length(b, *range), dtype) : range->end;
        if (ej_builder_failed(b)) return EJ_INNERMOST_LOOP;
        bounds[2 * i] = b->values.items[has_step ? zero : range->begin]->items[0];
        bounds[2 * i + 1] = b->values.items[end]->items[0];
    }
    if (!ej_builder_at_top_level(b)) mode = EJ_FOR_SERIAL;
    ej_scope *scope = open_plain(b, EJ_OP_FOR, bounds, 2 * (uint32_t)count);
    if (!scope) return EJ_INNERMOST_LOOP;
    scope->node->mode = mode;
    if (mode != EJ_FOR_SERIAL) scope->task = scope->node;

    ej_cursor inside = ej_cursor_inside(&b->at, scope->node, 0);
    for (uint32_t i = 0; i < count; i++) {
        ej_node *index = ej_append(&inside, EJ_OP_INDEX, dtype, NULL, 0);
        index->target = scope->node;
        index->axis = i;
        indices[i] = ej_value_of_node(b, index);
    }
    for (size_t i = 0; i < count; i++)
        if (typed[i].step)
            indices[i] = ej_build_binary(b, EJ_OP_ADD, typed[i].begin,
                                         ej_build_binary(b, EJ_OP_MUL, indices[i], typed[i].step));
    return scope->label;
}

void ej_build_allow_races(ej_builder *b) {
    ej_node *loop = ej_builder_failed(b) ? NULL : EJ_LAST(b->scopes).node;
    if (loop && loop->op == EJ_OP_FOR && loop->mode == EJ_FOR_PARALLEL) loop->allows_races = true;
}

/* Turns a serial loop over several axes into a nest. The original stays as the innermost loop,
 * which `continue` names; breaks move to the outermost, which this gives. */
static ej_node *nest_axes(ej_builder *b, const ej_scope *scope) {
    ej_node *inner = scope->node, *nest = inner;
    uint32_t outer_axes = ej_for_axes(inner) - 1;
    ej_region *body = &inner->regions[0];
    for (uint32_t axis = outer_axes; axis-- > 0;) {
        ej_node *loop =
            ej_node_create(b->module, EJ_OP_FOR, EJ_VOID, &inner->operands[2 * (size_t)axis], 2);
        ej_node *index = body->items[axis];
        ej_cursor inside = ej_cursor_inside(&b->at, loop, 0);
        loop->location = inner->location;
        index->target = loop;
        index->axis = 0;
        ej_place(&inside, index);
        ej_place(&inside, nest);
        nest = loop;
    }
    *body = (ej_region){body->items + outer_axes, body->count - outer_axes,
                        body->capacity - outer_axes};
    body->items[0]->axis = 0;
    inner->operands += 2 * (size_t)outer_axes;
    inner->operand_count = 2;
    EJ_EACH(exit, scope->breaks) (*exit)->target = nest;
    return nest;
}

void ej_scope_leave(ej_builder *b, ej_scope *scope, const char *statement) {
    ej_node *task = EJ_LAST(b->scopes).task;
    if (task && (task == scope->node || task != scope->task)) {
        if (task->mode == EJ_FOR_PARALLEL)
            ej_build_fail(
                b, EJ_ERROR_SYNTAX,
                "`%s` cannot leave a parallel loop; serialize the loop, or use `continue`",
                statement);
        task->mode = EJ_FOR_SERIAL;
    }
    ej_build_set_reachable(b, false);
}

static void jump(ej_builder *b, ej_op op, ej_label label) {
    if (ej_builder_failed(b)) return;
    ej_scope *scope = &EJ_LAST(b->scopes);
    while (scope->kind == EJ_SCOPE_PLAIN &&
           (label ? scope->label != label : !ej_node_is_loop(scope->node)))
        scope--;
    ej_op found = scope->kind == EJ_SCOPE_PLAIN ? scope->node->op : EJ_OP_IF;
    if (found == EJ_OP_IF || (found == EJ_OP_BLOCK && op == EJ_OP_CONTINUE)) {
        ej_build_fail(b, EJ_ERROR_SYNTAX, "`%s` must be inside the loop it names", ej_ops[op].name);
        return;
    }
    ej_node *exit = ej_append(&b->at, op, EJ_VOID, NULL, 0);
    exit->target = scope->node;
    if (op == EJ_OP_CONTINUE) {
        if (ej_node_is_repeat(scope->node)) ej_scope_leave(b, scope, "continue");
        ej_build_set_reachable(b, false);
        return;
    }
    if (b->is_reachable) EJ_PUSH(&b->arena, scope->breaks, exit);
    ej_scope_leave(b, scope, "break");
}

void ej_build_break(ej_builder *b, ej_label label) { jump(b, EJ_OP_BREAK, label); }
void ej_build_continue(ej_builder *b, ej_label label) { jump(b, EJ_OP_CONTINUE, label); }

ej_value ej_build_end(ej_builder *b) {
    const ej_scope *innermost = &EJ_LAST(b->scopes);
    if (innermost->kind == EJ_SCOPE_FUNC)
        ej_build_fail(b, EJ_ERROR_SYNTAX, "there is no branch, loop or block to end");
    if (ej_builder_failed(b)) return EJ_NO_VALUE;
    if (innermost->kind == EJ_SCOPE_INLINE) return ej_build_body_end(b);
    if (innermost->node->op == EJ_OP_IF) return end_if(b);

    bool falls_out = b->is_reachable;
    ej_scope scope = ej_scope_close(b);
    ej_node *node = scope.node;
    if (ej_node_is_task(node) || ej_node_is_repeat(node))
        scope.func->has_tasks = true;
    else if (node->op == EJ_OP_FOR)
        node = nest_axes(b, &scope);
    ej_place(&b->at, node);
    if (node->op != EJ_OP_FOR)
        ej_build_set_reachable(b, scope.breaks.count || (node->op == EJ_OP_BLOCK && falls_out));
    return EJ_NO_VALUE;
}
