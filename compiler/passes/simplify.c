/* One forward walk that folds constants and constant branches, merges repeated arithmetic and
 * checks, and replaces each load of a scalar variable whose value is known.
 *
 * Afterwards a variable is loaded only where control flow merges, and equal indices are the same
 * node, which is what the analyses of lanes and accesses rely on. It leaves dead code behind. */
#include "compiler/passes/passes.h"

typedef struct {
    uint32_t id;
    ej_node *before;
} undo;

typedef struct {
    ej_module *module;
    ej_arena scratch;
    ej_node **known; /* by id: a variable's value; for any other node, what replaces it */
    bool *is_visible, *is_in_task; /* by id; the second, of variables */
    bool in_task;
    EJ_VEC(undo) log; /* facts are dropped when the region that learned them ends */
    ej_node_set seen;
} simplifier;

static void learn(simplifier *s, const ej_node *node, ej_node *value) {
    EJ_PUSH(&s->scratch, s->log, (undo){node->id, s->known[node->id]});
    s->known[node->id] = value;
}

static ej_node *resolve(const simplifier *s, ej_node *node) {
    while (!ej_node_is_floating(node) && node->op != EJ_OP_VAR && s->known[node->id])
        node = s->known[node->id];
    return node;
}

static void assume(simplifier *s, ej_node *condition, bool holds) {
    if (ej_node_is_floating(condition)) return;
    learn(s, condition, ej_const_int(s->module, EJ_U1, holds));
    if (condition->op == EJ_OP_NOT) assume(s, condition->operands[0], !holds);
}

static void forget_write(ej_node *node, void *user) {
    simplifier *s = user;
    if (node->op != EJ_OP_STORE && node->op != EJ_OP_ATOMIC) return;
    const ej_node *storage = ej_access_storage(node);
    if (storage->op == EJ_OP_VAR && s->known[storage->id]) learn(s, storage, NULL);
}

static void forget_writes(simplifier *s, const ej_node *node) {
    for (uint32_t i = 0; i < ej_node_region_count(node); i++)
        ej_region_walk(&node->regions[i], forget_write, s);
}

/* An equal node that is visible here; otherwise NULL, and `node` is that node from now on. */
static ej_node *find_equal(simplifier *s, ej_node *node) {
    ej_node **slot = ej_node_set_slot(&s->seen, &s->scratch, node);
    if (*slot && s->is_visible[(*slot)->id]) return *slot;
    *slot = node;
    s->is_visible[node->id] = true;
    return NULL;
}

/* Gives whether the node stays. */
static bool simplify_access(simplifier *s, ej_node *node) {
    const ej_node *storage = ej_access_storage(node);
    if (storage->op != EJ_OP_VAR || storage->components > 1) return true;
    ej_node *held = s->known[storage->id];
    if (node->op == EJ_OP_LOAD && held) {
        s->known[node->id] = held;
        return false;
    }
    if (s->in_task && !s->is_in_task[storage->id]) return true; /* other iterations may write it */
    if (node->op == EJ_OP_STORE && held == ej_access_value(node)) return false;
    learn(s, storage,
          node->op == EJ_OP_LOAD    ? node
          : node->op == EJ_OP_STORE ? ej_access_value(node)
                                    : NULL);
    return true;
}

static bool simplify_leaf(simplifier *s, ej_node *node) {
    ej_node **operands = node->operands;
    if (ej_op_is_pure(node->op)) {
        if (ej_op_has(node->op, EJ_COMMUTES) && ej_node_is_const(operands[0])) {
            ej_node *constant = operands[0];
            operands[0] = operands[1];
            operands[1] = constant;
        }
        ej_node *folded = ej_fold(s->module, node->op, node->type, operands);
        s->known[node->id] = folded ? folded : find_equal(s, node);
        return !s->known[node->id];
    }
    if (ej_op_has(node->op, EJ_ACCESS)) return simplify_access(s, node);
    if (node->op == EJ_OP_VAR) {
        s->is_in_task[node->id] = s->in_task;
        learn(s, node, ej_const_number(s->module, node->type, 0));
    }
    if (node->op == EJ_OP_CHECK) {
        if (ej_node_is_const(operands[0]) && operands[0]->integer) return false;
        assume(s, operands[0], true);
    }
    return node->op != EJ_OP_CHECK_INDEX || !find_equal(s, node);
}

static bool simplify_nodes(simplifier *s, ej_region nodes, const ej_cursor *at);

static void simplify_region(simplifier *s, ej_region *region, ej_node *condition, bool holds) {
    uint32_t mark = s->log.count;
    if (condition) assume(s, condition, holds);
    simplify_nodes(s, ej_region_take(region), &(ej_cursor){s->module, region, 0});
    EJ_EACH(node, *region) s->is_visible[(*node)->id] = false;
    for (; s->log.count > mark; s->log.count--)
        s->known[EJ_LAST(s->log).id] = EJ_LAST(s->log).before;
}

static bool never_runs(const ej_node *node) {
    for (uint32_t axis = 0; node->op == EJ_OP_FOR && axis < ej_for_axes(node); axis++) {
        const ej_node *begin = ej_for_begin(node, axis), *end = ej_for_end(node, axis);
        if (ej_node_is_const(begin) && ej_node_is_const(end) && begin->integer >= end->integer)
            return true;
    }
    return false;
}

/* Appends what is left of `nodes`. Gives false if that ends in an exit. */
static bool simplify_nodes(simplifier *s, ej_region nodes, const ej_cursor *at) {
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        for (uint32_t i = 0; i < node->operand_count; i++)
            if (node->op != EJ_OP_CHECK_INDEX || !i) /* whose extent names the array */
                node->operands[i] = ej_known_extent(s->module, resolve(s, node->operands[i]));
        ej_node *condition = node->op == EJ_OP_IF ? node->operands[0] : NULL;
        if (node->op == EJ_OP_IF && ej_node_is_const(condition)) {
            if (!simplify_nodes(s, node->regions[!condition->integer], at)) return false;
            continue;
        }
        if (never_runs(node) || !simplify_leaf(s, node)) continue;
        if (ej_node_is_loop(node)) forget_writes(s, node);
        s->in_task ^= ej_node_is_task(node);
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            simplify_region(s, &node->regions[i], condition, i == 0);
        s->in_task ^= ej_node_is_task(node);
        if (!ej_node_is_loop(node)) forget_writes(s, node);
        ej_place(at, node);
        if (ej_op_has(node->op, EJ_EXITS)) return false;
    }
    return true;
}

void ej_pass_simplify(ej_module *module, const ej_options *options) {
    (void)options;
    simplifier s = {.module = module};
    s.known = EJ_NEW(&s.scratch, ej_node *, module->node_ids);
    s.is_in_task = EJ_NEW(&s.scratch, bool, module->node_ids);
    s.is_visible = EJ_NEW(&s.scratch, bool, module->node_ids);
    EJ_EACH(func, module->funcs) simplify_region(&s, &(*func)->body, NULL, false);
    ej_arena_fini(&s.scratch);
}
