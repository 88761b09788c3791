/* Makes `x = max(x, e)` and its kin atomic, where the iterations of a parallel loop all have the
 * same `x`. As written they would lose each other's updates; as atomics they are right on every
 * target, and usually a reduction. It leaves the load and the arithmetic to be pruned. */
#include "compiler/analysis/sharing.h"
#include "compiler/passes/passes.h"

typedef struct {
    const ej_node *storage;
    bool is_disturbed;
} watch;

static void note_write(ej_node *node, void *user) {
    watch *w = user;
    bool writes = node->op == EJ_OP_STORE || node->op == EJ_OP_ATOMIC;
    w->is_disturbed |= node->op == EJ_OP_CALL || (writes && ej_access_storage(node) == w->storage);
}

/* Whether `load` comes before node `end` of the region, with nothing between that may write there.
 */
static bool is_fresh(const ej_region *region, uint32_t end, const ej_node *load) {
    watch w = {ej_access_storage(load)};
    while (end-- > 0 && !w.is_disturbed) {
        if (region->items[end] == load) return true;
        ej_region_walk(&(ej_region){region->items + end, 1}, note_write, &w);
    }
    return false;
}

typedef struct {
    ej_node *store;
    const ej_node *load;
} fold;

typedef struct {
    const ej_options *options;
    ej_arena arena;
    ej_sharing *sharing;
    EJ_VEC(fold) folds;
} promoter;

static void find_folds(promoter *p, const ej_region *region) {
    for (uint32_t i = 0; i < region->count; i++) {
        ej_node *node = region->items[i];
        for (uint32_t k = 0; k < ej_node_region_count(node); k++) find_folds(p, &node->regions[k]);
        const ej_node *load =
            node->op == EJ_OP_STORE ? ej_sharing_updated_load(p->sharing, node) : NULL;
        if (load && load->type != EJ_U1 && is_fresh(region, i, load))
            EJ_PUSH(&p->arena, p->folds, (fold){node, load});
    }
}

static void visit(ej_node *node, void *user) {
    promoter *p = user;
    if (!ej_node_is_task(node) || ej_task_is_ordered(node, p->options)) return;
    ej_sharing_analyse(p->sharing, node);
    find_folds(p, &node->regions[0]);
}

static void promote(ej_node *store, const ej_node *load) {
    ej_node *update = ej_access_value(store), *term = update->operands[update->operands[0] == load];
    store->op = EJ_OP_ATOMIC;
    store->type = load->type;
    store->update = update->op;
    if (update->op == EJ_OP_SUB) { /* which is an add of the negation */
        store->update = EJ_OP_ADD;
        update->op = EJ_OP_NEG;
        update->operands[0] = term;
        update->operand_count = 1;
    } else {
        store->operands[store->operand_count - 1] = term;
    }
}

void ej_pass_promote_updates(ej_module *module, const ej_options *options) {
    promoter p = {options};
    p.sharing = ej_sharing_create(module, options, &p.arena);
    ej_region_walk(&module->kernel->body, visit, &p);
    EJ_EACH(found, p.folds) promote(found->store, found->load);
    ej_arena_fini(&p.arena);
}
