/* Removes what cannot be observed: unused values, variables that are never read, empty branches and
 * loops, exits that go where control would go anyway, blocks that nothing leaves, and funcs that
 * nothing calls. */
#include "compiler/passes/passes.h"

typedef struct {
    ej_module *module;
    int32_t *uses;  /* by node id: as an operand, or as the target of an exit */
    int32_t *reads; /* by a variable's id */
    int32_t *calls; /* by func id */
    bool changed;
} pruner;

/* A sweep runs backwards, so only a chain of variables around a loop needs another. Stopping early
 * leaves dead code, which is harmless. */
enum { MOST_SWEEPS = 4 };

static void count(pruner *p, const ej_node *node, int32_t change) {
    for (uint32_t i = 0; i < node->operand_count; i++) p->uses[node->operands[i]->id] += change;
    if (ej_op_has(node->op, EJ_EXITS)) p->uses[node->target->id] += change;
    if (node->op == EJ_OP_LOAD || node->op == EJ_OP_ATOMIC)
        p->reads[ej_access_storage(node)->id] += change;
    if (node->op == EJ_OP_CALL) p->calls[node->callee->id] += change;
}

static void count_in(ej_node *node, void *user) { count(user, node, 1); }

static bool is_dead(const pruner *p, const ej_node *node) {
    if (node->op == EJ_OP_STORE)
        return ej_access_storage(node)->op == EJ_OP_VAR && !p->reads[ej_access_storage(node)->id];
    if (node->op == EJ_OP_IF) return !node->regions[0].count && !node->regions[1].count;
    if (node->op == EJ_OP_FOR) return node->regions[0].count == ej_for_axes(node);
    return !ej_op_has(node->op, EJ_EFFECT) && !p->uses[node->id];
}

/* `ends` is the block or loop whose region ends where this one does, if any. */
static void sweep(pruner *p, ej_region *region, const ej_node *ends) {
    bool splices = false;
    uint32_t kept = region->count; /* survivors gather at the back */
    for (uint32_t i = region->count; i-- > 0;) {
        ej_node *node = region->items[i];
        const ej_node *after = kept == region->count ? ends : NULL;
        for (uint32_t k = ej_node_region_count(node); k-- > 0;)
            sweep(p, &node->regions[k], node->op == EJ_OP_IF ? after : node);
        bool goes_nowhere = after && ej_op_has(node->op, EJ_EXITS) && node->target == after &&
                            (node->op == EJ_OP_CONTINUE) == ej_node_is_loop(after);
        if (goes_nowhere || is_dead(p, node)) {
            count(p, node, -1);
            p->changed = true;
            continue;
        }
        splices |= node->op == EJ_OP_BLOCK && !p->uses[node->id];
        region->items[--kept] = node;
    }
    if (kept)
        *region = (ej_region){region->items + kept, region->count - kept, region->capacity - kept};
    if (!splices) return;

    ej_region nodes = ej_region_take(region);
    ej_cursor at = {p->module, region, 0};
    EJ_EACH(item, nodes) {
        /* A block that ends in an exit stays, since nothing may follow an exit. */
        const ej_region *inside = (*item)->regions;
        if ((*item)->op != EJ_OP_BLOCK || p->uses[(*item)->id] ||
            (inside->count && ej_op_has(EJ_LAST(*inside)->op, EJ_EXITS)))
            ej_place(&at, *item);
        else
            EJ_EACH(node, *inside) ej_place(&at, *node);
    }
}

void ej_pass_prune(ej_module *module, const ej_options *options) {
    (void)options;
    ej_arena scratch = {0};
    pruner p = {module, EJ_NEW(&scratch, int32_t, module->node_ids),
                EJ_NEW(&scratch, int32_t, module->node_ids),
                EJ_NEW(&scratch, int32_t, module->func_ids)};
    p.calls[module->kernel->id] = 1;
    for (uint32_t i = module->funcs.count; i-- > 0;) {
        ej_func *func = module->funcs.items[i];
        p.calls[func->id] += func->is_recursive; /* its callers may not have been counted yet */
        if (!p.calls[func->id]) continue;
        ej_region_walk(&func->body, count_in, &p);
        p.changed = true;
        for (int round = 0; p.changed && round < MOST_SWEEPS; round++) {
            p.changed = false;
            sweep(&p, &func->body, NULL);
        }
    }
    uint32_t kept = 0;
    EJ_EACH(func, module->funcs)
        if (p.calls[(*func)->id]) module->funcs.items[kept++] = *func;
    module->funcs.count = kept;
    ej_arena_fini(&scratch);
}
