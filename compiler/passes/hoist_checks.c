/* Removes index checks that must pass, and moves checks out of `for` loops.
 *
 * A check that every iteration reaches, of an index that is invariant or is affine in the loop's
 * counters, passes for all iterations if it passes for the least and the greatest index. Those are
 * checked once, ahead of the loop and only if it runs. A loop that would fail therefore fails
 * before its first iteration. */
#include "compiler/analysis/domain.h"
#include "compiler/passes/passes.h"

typedef struct {
    ej_module *module;
    ej_arena scratch;
    ej_indices *indices;
    ej_algebra *algebra;
    ej_nest nest;             /* the loop that checks are leaving */
    ej_form_builder ahead;    /* of it */
    const ej_affine *checked; /* there, so that it is not negative; or NULL */
} hoister;

/* ---- Proofs ---- */

static bool is_at_most(const ej_node *bound, const ej_node *extent) {
    if (bound == extent) return true;
    if (bound->op == EJ_OP_MIN) return bound->operands[0] == extent || bound->operands[1] == extent;
    return ej_node_is_const(bound) && ej_node_is_const(extent) && bound->integer <= extent->integer;
}

static bool must_pass(const ej_node *index, const ej_node *extent) {
    if (ej_node_is_const(index))
        return ej_node_is_const(extent) && (uint64_t)index->integer < (uint64_t)extent->integer;
    if (index->op == EJ_OP_MOD) { /* a zero divisor has faulted already */
        const ej_node *divisor = index->operands[1];
        return divisor == extent ||
               (ej_node_is_const(divisor) && divisor->integer > 0 && is_at_most(divisor, extent));
    }
    if (index->op != EJ_OP_INDEX) return false;
    const ej_node *begin = ej_for_begin(index->target, index->axis);
    return ej_node_is_const(begin) && begin->integer >= 0 &&
           is_at_most(ej_for_end(index->target, index->axis), extent);
}

/* ---- Hoisting ---- */

/* An index, as its value in the first iteration plus a step for each counter. */
typedef struct {
    const ej_affine *first, *steps[EJ_MAX_AXES]; /* a step of zero is NULL */
    uint32_t step_count;
} progression;

static const ej_affine *counter_of(const hoister *h, uint32_t axis) {
    return ej_indices_form(h->indices, ej_for_index(h->nest.loop, axis));
}

/* Gives false unless the index is affine in the counters. */
static bool take_apart(const hoister *h, const ej_affine *index, progression *p) {
    ej_dtype type = index->type;
    *p = (progression){index};
    for (const ej_term *term = index->terms; term < index->terms + index->term_count; term++) {
        const ej_affine *factor,
            *symbol = ej_term_split(h->algebra, *term, ej_nest_form_varies, &h->nest, &factor);
        if (!symbol) continue;
        int axis = ej_nest_axis_of(&h->nest, symbol);
        /* The steps of an i32 counter fit in 64 bits. Others are safe only if nothing wraps. */
        if (axis < 0 || (index->may_wrap && (type != EJ_I32 || symbol->type != EJ_I32)))
            return false;
        p->step_count += !p->steps[axis];
        p->steps[axis] = ej_affine_add(
            h->algebra, type, p->steps[axis] ?: ej_affine_constant(h->algebra, type, 0), 1, factor);
        const ej_affine *begin = ej_affine_apply(h->algebra, EJ_OP_CAST, type, symbol->operands, 1);
        p->first =
            ej_affine_add(h->algebra, type,
                          ej_affine_add(h->algebra, type, p->first, -term->factor, term->symbol), 1,
                          ej_affine_multiply(h->algebra, type, factor, begin));
        if (!p->first || !p->steps[axis]) return false;
    }
    return true;
}

static void check_index(hoister *h, ej_node *index, ej_node *extent) {
    EJ_APPEND(&h->ahead.at, EJ_OP_CHECK_INDEX, EJ_VOID, index, extent);
}

/* If the index goes a constant way from its first value, and not so far that it could wrap round to
 * a valid one, this checks its two ends in its own type. Those checks are affine in their turn, so
 * an outer loop can take them further. */
static bool check_constant_reach(hoister *h, const progression *p, ej_node *extent) {
    ej_interval reach = {0, 0};
    for (uint32_t axis = 0; axis < h->nest.axes; axis++) {
        const ej_affine *step = p->steps[axis], *counter = counter_of(h, axis);
        if (!step) continue;
        if (!ej_affine_is_constant(step) || !ej_affine_is_constant(counter->operands[0]) ||
            !ej_affine_is_constant(counter->operands[1]) || counter->range.least < INT32_MIN ||
            counter->range.most > INT32_MAX)
            return false;
        reach = ej_interval_add(
            reach, ej_interval_multiply(
                       step->range, (ej_interval){0, counter->range.most - counter->range.least}));
    }
    if (reach.least < INT32_MIN / 2 || reach.most > INT32_MAX / 2) return false;
    ej_dtype type = p->first->type;
    for (int end = 0; end < 2; end++) {
        const ej_affine *offset =
            ej_affine_constant(h->algebra, type, end ? reach.most : reach.least);
        check_index(h,
                    ej_form_build(&h->ahead, ej_affine_add(h->algebra, type, p->first, 1, offset)),
                    extent);
    }
    return true;
}

static ej_node *build_wide(hoister *h, const ej_affine *form) {
    return ej_append_cast(&h->ahead.at, ej_form_build(&h->ahead, form), EJ_I64);
}

/* In 64 bits, so that nothing wraps between the ends. Each axis is checked alone first, which keeps
 * the sum of their reaches small. */
static void check_any_reach(hoister *h, const progression *p, ej_node *extent) {
    const ej_cursor *at = &h->ahead.at;
    ej_node *first = build_wide(h, p->first), *ends[] = {first, first};
    ej_node *zero = ej_const_int(h->module, EJ_I64, 0), *one = ej_const_int(h->module, EJ_I64, 1);
    /* An index that rises from a valid one needs only its last value checked. */
    const ej_affine *step = h->nest.axes == 1 ? p->steps[0] : NULL;
    if (p->first != h->checked || !step || step->range.least < 0) check_index(h, first, extent);
    h->checked = p->first;
    for (uint32_t axis = 0; axis < h->nest.axes; axis++) {
        if (!p->steps[axis]) continue;
        ej_node *begin = ej_append_cast(at, ej_for_begin(h->nest.loop, axis), EJ_I64);
        ej_node *last = EJ_APPEND(at, EJ_OP_SUB, EJ_I64,
                                  ej_append_cast(at, ej_for_end(h->nest.loop, axis), EJ_I64), one);
        ej_node *reach =
            EJ_APPEND(at, EJ_OP_MUL, EJ_I64, EJ_APPEND(at, EJ_OP_SUB, EJ_I64, last, begin),
                      build_wide(h, p->steps[axis]));
        check_index(h, EJ_APPEND(at, EJ_OP_ADD, EJ_I64, reach, first), extent);
        for (int end = 0; p->step_count > 1 && end < 2; end++)
            ends[end] = EJ_APPEND(at, EJ_OP_ADD, EJ_I64, ends[end],
                                  EJ_APPEND(at, end ? EJ_OP_MAX : EJ_OP_MIN, EJ_I64, reach, zero));
    }
    for (int end = 0; p->step_count > 1 && end < 2; end++) check_index(h, ends[end], extent);
}

/* Gives whether the check has moved. */
static bool hoist(hoister *h, ej_node *check) {
    bool is_plain_check = check->op == EJ_OP_CHECK && check->operand_count == 1;
    if (!is_plain_check && check->op != EJ_OP_CHECK_INDEX) return false;
    const ej_affine *tested = ej_indices_form(h->indices, check->operands[0]);
    h->ahead.at.location = check->location;
    if (!ej_nest_form_varies(tested, &h->nest)) {
        check->operands[0] = ej_form_build(&h->ahead, tested);
        ej_place(&h->ahead.at, check);
        return true;
    }
    progression p;
    if (check->op == EJ_OP_CHECK || !take_apart(h, tested, &p)) return false;
    if (!check_constant_reach(h, &p, check->operands[1]))
        check_any_reach(h, &p, check->operands[1]);
    return true;
}

typedef struct {
    const ej_node *loop;
    EJ_VEC(const ej_node *) inner;
    ej_arena *arena;
    bool skips, leaves; /* the rest of an iteration; the loop */
} exits;

static void find_exits(exits *found, const ej_node *node) {
    if (ej_op_has(node->op, EJ_EXITS)) {
        EJ_EACH(inner, found->inner)
            if (*inner == node->target) return;
        found->skips = true;
        found->leaves |= node->op == EJ_OP_BREAK || node->target != found->loop;
    }
    if (!ej_node_region_count(node)) return;
    EJ_PUSH(found->arena, found->inner, node);
    for (uint32_t i = 0; i < ej_node_region_count(node); i++)
        EJ_EACH(child, node->regions[i]) find_exits(found, *child);
    found->inner.count--;
}

static void hoist_from(hoister *h, ej_node *loop, const ej_cursor *at) {
    ej_region *body = &loop->regions[0];
    exits found = {.loop = loop, .arena = &h->scratch};
    uint32_t always_run = 0;
    EJ_EACH(node, *body) {
        find_exits(&found, *node);
        always_run += !found.skips;
    }
    if (found.leaves) return;

    ej_region checks = {0};
    h->nest = ej_nest_of(h->indices, loop);
    h->checked = NULL;
    ej_form_builder_move(&h->ahead, (ej_cursor){h->module, &checks});
    uint32_t kept = 0;
    for (uint32_t i = 0; i < body->count; i++)
        if (i >= always_run || !hoist(h, body->items[i])) body->items[kept++] = body->items[i];
    body->count = kept;
    if (!checks.count) return;

    ej_node *runs = ej_const_int(h->module, EJ_U1, 1);
    for (uint32_t axis = 0; axis < ej_for_axes(loop); axis++) {
        ej_node *has_room =
            EJ_APPEND(at, EJ_OP_LT, EJ_U1, ej_for_begin(loop, axis), ej_for_end(loop, axis));
        runs = EJ_APPEND(at, EJ_OP_AND, EJ_U1, runs, has_room);
    }
    if (!ej_node_is_const(runs) || !runs->integer)
        EJ_APPEND(at, EJ_OP_IF, EJ_VOID, runs)->regions[0] = checks;
    else
        EJ_EACH(node, checks) ej_place(at, *node); /* where an outer loop can take them further */
}

static void hoist_region(hoister *h, ej_region *region) {
    ej_region nodes = ej_region_take(region);
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        ej_cursor at = {h->module, region, node->location};
        if (node->op == EJ_OP_CHECK_INDEX &&
            must_pass(node->operands[0], ej_known_extent(h->module, node->operands[1])))
            continue;
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            hoist_region(h, &node->regions[i]);
        if (node->op == EJ_OP_FOR) hoist_from(h, node, &at);
        ej_place(&at, node);
    }
}

void ej_pass_hoist_checks(ej_module *module, const ej_options *options) {
    (void)options;
    hoister h = {.module = module};
    h.indices = ej_indices_create(module, NULL, &h.scratch);
    h.algebra = ej_indices_algebra(h.indices);
    h.ahead.arena = &h.scratch;
    EJ_EACH(func, module->funcs) hoist_region(&h, &(*func)->body);
    ej_arena_fini(&h.scratch);
}
