/* Makes `x = x + e`, `if e > x { x = e }` and the like atomic, where it is certain that iterations
 * of a parallel loop share `x`, and they do nothing else with it. As written they would have to run
 * in order. As atomics they need no order, and usually become a reduction. It leaves the load and
 * the arithmetic to be pruned. */
#include "compiler/analysis/sharing.h"
#include "compiler/passes/passes.h"

typedef struct {
    const ej_options *options;
    ej_arena arena;
    ej_sharing *sharing;
    bool *is_chosen; /* by a store's id */
} promoter;

static void choose_in(ej_node *node, void *user) {
    promoter *p = user;
    if (!ej_node_is_task(node) || ej_task_is_ordered(node, p->options)) return;
    const ej_summary *summary = ej_sharing_analyse(p->sharing, node);
    EJ_EACH(reference, summary->references) {
        const ej_node *store = reference->access;
        if (store->op == EJ_OP_STORE && ej_access_storage(store)->type != EJ_U1 &&
            ej_sharing_commutes(p->sharing, reference) &&
            ej_sharing_is_contested(p->sharing, reference))
            p->is_chosen[store->id] = true;
    }
}

/* Whether a node may write the place that a load reads. */
static bool may_overwrite(const promoter *p, const ej_node *node, const ej_node *load) {
    ej_effects *effects = ej_sharing_effects(p->sharing);
    const ej_node *storage = ej_access_storage(load);
    if (!ej_op_has(node->op, EJ_ACCESS))
        return ej_op_has(node->op, EJ_EFFECT) && ej_effects_write(effects, node, storage);
    if (node->op == EJ_OP_LOAD ||
        ej_effects_memory(effects, ej_access_storage(node)) != ej_effects_memory(effects, storage))
        return false;
    ej_indices *indices = ej_sharing_indices(p->sharing);
    for (uint32_t i = 1; ej_access_storage(node) == storage && i <= ej_access_axes(load) + 1; i++) {
        const ej_affine *a = ej_indices_form(indices, node->operands[i]),
                        *b = ej_indices_form(indices, load->operands[i]);
        if (ej_affine_same_terms(a, b) && a->constant != b->constant) return false;
    }
    return true;
}

/* Whether `load` comes before node `end` of the region, with nothing between that may write there.
 */
static bool is_fresh(const promoter *p, const ej_region *region, uint32_t end,
                     const ej_node *load) {
    for (; end && !may_overwrite(p, region->items[end - 1], load); end--)
        if (region->items[end - 1] == load) return true;
    return false;
}

static void make_atomic(ej_node *store, ej_op op) {
    store->op = EJ_OP_ATOMIC;
    store->type = ej_access_storage(store)->type;
    store->update = op;
}

static void promote(ej_node *store, const ej_node *load) {
    ej_node *update = ej_access_value(store), *term = update->operands[update->operands[0] == load];
    make_atomic(store, update->op);
    if (update->op == EJ_OP_SUB) { /* which is an add of the negation */
        store->update = EJ_OP_ADD;
        update->op = EJ_OP_NEG;
        update->operands[0] = term;
        update->operand_count = 1;
    } else {
        store->operands[store->operand_count - 1] = term;
    }
}

static void promote_in(const promoter *p, const ej_region *region) {
    for (uint32_t i = 0; i < region->count; i++) {
        ej_node *node = region->items[i];
        ej_extreme tested = ej_sharing_tested_extreme(p->sharing, node);
        if (tested.write && p->is_chosen[tested.write->id] && is_fresh(p, region, i, tested.load))
            make_atomic(EJ_LAST(node->regions[0]),
                        tested.op); /* and the test stays, for a NaN in x */
        for (uint32_t k = 0; k < ej_node_region_count(node); k++) promote_in(p, &node->regions[k]);
        const ej_node *load =
            p->is_chosen[node->id] ? ej_sharing_updated_load(p->sharing, node) : NULL;
        if (load && is_fresh(p, region, i, load)) promote(node, load);
    }
}

void ej_pass_promote_updates(ej_module *module, const ej_options *options) {
    promoter p = {options};
    p.sharing = ej_sharing_create(module, options, &p.arena);
    p.is_chosen = EJ_NEW(&p.arena, bool, module->node_ids);
    ej_sharing_assume_updates(p.sharing);
    ej_region_walk(&module->kernel->body, choose_in, &p);
    EJ_EACH(func, module->funcs) promote_in(&p, &(*func)->body);
    ej_arena_fini(&p.arena);
}
