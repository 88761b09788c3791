/* Removes index checks that must pass, and moves checks out of `for` loops.
 *
 * A check that every iteration reaches, of an index that is fixed or moves steadily with one
 * counter, passes for all iterations if it passes for the first and the last. Those two are checked
 * once, ahead of the loop and only if it runs, in 64 bits so that nothing wraps between them. A
 * loop that would fail therefore fails before its first iteration. */
#include "compiler/passes/passes.h"

/* How deep an index's expression is followed; each level may double the copies made of it. */
enum { MOST_DEPTH = 5 };

typedef struct {
    ej_module *module;
    EJ_VEC(const ej_node *) owners; /* by id: the `for` directly in whose region the node is */
    ej_arena scratch;
    const ej_node *loop;
    ej_cursor ahead;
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

static bool is_inside(const hoister *h, const ej_node *node) {
    return node->id < h->owners.count && h->owners.items[node->id] == h->loop;
}

static bool is_fixed(const hoister *h, const ej_node *node, int depth) {
    if (!is_inside(h, node)) return true;
    if (!depth || !ej_op_is_pure(node->op)) return false;
    for (uint32_t i = 0; i < node->operand_count; i++)
        if (!is_fixed(h, node->operands[i], depth - 1)) return false;
    return true;
}

static ej_node *copy_fixed(const hoister *h, ej_node *node) {
    if (!is_inside(h, node)) return node;
    ej_node *operands[3];
    for (uint32_t i = 0; i < node->operand_count; i++)
        operands[i] = copy_fixed(h, node->operands[i]);
    return ej_append(&h->ahead, node->op, node->type, operands, node->operand_count);
}

/* Sums, and one product, of a counter and fixed i32 values: these cannot overflow an i64. */
static bool is_steady(const hoister *h, const ej_node *node, int depth, bool may_scale) {
    if (node->op == EJ_OP_INDEX) return true;
    bool scales = node->op == EJ_OP_MUL;
    if (!depth || node->type != EJ_I32 ||
        !(node->op == EJ_OP_ADD || node->op == EJ_OP_SUB || (scales && may_scale)))
        return false;
    if (scales && node->operands[0]->op != EJ_OP_INDEX && node->operands[1]->op != EJ_OP_INDEX &&
        !ej_node_is_const(node->operands[1]))
        return false;
    for (uint32_t side = 0; side < 2; side++)
        if (is_fixed(h, node->operands[side], MOST_DEPTH))
            return is_steady(h, node->operands[!side], depth - 1, may_scale && !scales);
    return false;
}

static ej_node *value_at(const hoister *h, ej_node *node, bool at_last) {
    const ej_cursor *at = &h->ahead;
    if (is_fixed(h, node, MOST_DEPTH)) return ej_append_cast(at, copy_fixed(h, node), EJ_I64);
    if (node->op == EJ_OP_INDEX) {
        if (!at_last) return ej_append_cast(at, ej_for_begin(h->loop, node->axis), EJ_I64);
        ej_node *end = ej_append_cast(at, ej_for_end(h->loop, node->axis), EJ_I64);
        return EJ_APPEND(at, EJ_OP_SUB, EJ_I64, end, ej_const_int(h->module, EJ_I64, 1));
    }
    ej_node *left = value_at(h, node->operands[0], at_last);
    return EJ_APPEND(at, node->op, EJ_I64, left, value_at(h, node->operands[1], at_last));
}

/* Gives whether the check has moved. */
static bool hoist(hoister *h, ej_node *check) {
    bool is_plain_check = check->op == EJ_OP_CHECK && check->operand_count == 1;
    if (!is_plain_check && check->op != EJ_OP_CHECK_INDEX) return false;
    ej_node *tested = check->operands[0];
    h->ahead.location = check->location;
    if (is_fixed(h, tested, MOST_DEPTH)) {
        check->operands[0] = copy_fixed(h, tested);
        ej_place(&h->ahead, check);
        return true;
    }
    if (check->op == EJ_OP_CHECK || !is_steady(h, tested, MOST_DEPTH, true)) return false;
    for (int at_last = 0; at_last < 2; at_last++)
        EJ_APPEND(&h->ahead, EJ_OP_CHECK_INDEX, EJ_VOID, value_at(h, tested, at_last),
                  check->operands[1]);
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
    while (h->owners.count < h->module->node_ids) EJ_PUSH(&h->scratch, h->owners, NULL);
    exits found = {.loop = loop, .arena = &h->scratch};
    uint32_t always_run = 0;
    EJ_EACH(node, *body) {
        h->owners.items[(*node)->id] = loop;
        find_exits(&found, *node);
        always_run += !found.skips;
    }
    if (found.leaves) return;

    ej_region checks = {0};
    h->loop = loop;
    h->ahead = (ej_cursor){h->module, &checks, 0};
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
    EJ_EACH(func, module->funcs) hoist_region(&h, &(*func)->body);
    ej_arena_fini(&h.scratch);
}
