/* One backward walk, which meets every use of a node before the node itself.
 *
 * A run is the nodes from one effect up to and including the next. Nothing in a run sees the rest
 * change memory, so a value with one use in its own run can move to that use. Text that is parsed
 * again has the same runs, which is why printing reaches a fixed point. */
#include "compiler/text/print_survey.h"

enum { MAX_FOLDED_DEPTH = 8 }; /* keeps lines short and the printer's recursion shallow */

typedef struct {
    uint32_t uses, depth;
    uint32_t run;               /* of its latest use */
    uint32_t checks, check_run; /* how many accesses in that run check it, as their component */
    uint32_t check_extent;
} usage;

typedef struct {
    const ej_module *module;
    ej_node_display *displays;
    usage *usages;
    uint32_t run;
} surveyor;

ej_type ej_storage_type(const ej_module *module, const ej_node *storage) {
    if (storage->op == EJ_OP_ARRAY) return module->leaves.items[storage->leaf].type;
    return storage->op == EJ_OP_VAR && storage->components == 1
               ? ej_scalar_type(storage->type)
               : ej_vector_type(storage->type, storage->components);
}

static bool stores_component(const ej_node *node, const ej_node *var, uint32_t component) {
    return node->op == EJ_OP_STORE && ej_access_storage(node) == var &&
           ej_node_is_const(ej_access_component(node)) &&
           ej_access_component(node)->integer == component;
}

/* Marks the stores that follow a variable, if they fill it in order. */
static void find_initialisers(surveyor *pl, const ej_region *region) {
    for (uint32_t i = 0; i < region->count; i++) {
        const ej_node *var = region->items[i];
        if (var->op != EJ_OP_VAR || var->components >= region->count - i) continue;
        ej_node *const *stores = &region->items[i + 1];
        uint32_t count = 0;
        while (count < var->components && stores_component(stores[count], var, count)) count++;
        if (count < var->components) continue;
        while (count--) pl->displays[stores[count]->id].shown = EJ_SHOWN_INITIALISER;
    }
}

/* Parsing `v[i]` builds a check of `i`, so each such access stands for one check before it. */
static void note_component_check(surveyor *pl, const ej_node *access) {
    const ej_node *component = ej_access_component(access);
    if (ej_node_is_const(component)) return;
    usage *use = &pl->usages[component->id];
    uint32_t extent = ej_type_components(ej_storage_type(pl->module, ej_access_storage(access)));
    if (use->check_run != pl->run) use->checks = 0;
    use->check_extent = use->checks++ ? EJ_MIN(use->check_extent, extent) : extent;
    use->check_run = pl->run;
}

static bool is_implied(surveyor *pl, const ej_node *node) {
    if (node->op != EJ_OP_CHECK_INDEX)
        return node->op == EJ_OP_INDEX || node->op == EJ_OP_PARAM || node->op == EJ_OP_RESULT;
    usage *index = &pl->usages[node->operands[0]->id];
    const ej_node *extent = node->operands[1];
    if (!index->checks || index->check_run != pl->run || !ej_node_is_const(extent) ||
        extent->integer < index->check_extent)
        return false;
    index->checks--;
    return true;
}

static void note_operands(surveyor *pl, const ej_node *node, uint32_t depth) {
    if (ej_op_has(node->op, EJ_ACCESS)) note_component_check(pl, node);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        usage *operand = &pl->usages[node->operands[i]->id];
        operand->uses++;
        operand->run = pl->run;
        operand->depth = depth + 1;
        pl->displays[node->operands[i]->id].is_used = true;
    }
}

/* `loop` is the innermost one around the region, if any. */
static void plan_region(surveyor *pl, const ej_region *region, const ej_node *loop) {
    find_initialisers(pl, region);
    pl->run++;
    bool next_is_initialiser = false;
    for (uint32_t i = region->count; i-- > 0;) {
        const ej_node *node = region->items[i];
        ej_node_display *display = &pl->displays[node->id];
        const usage *use = &pl->usages[node->id];
        if (is_implied(pl, node)) {
            display->shown = EJ_SHOWN_IMPLIED;
            if (node->op == EJ_OP_RESULT && use->uses) note_operands(pl, node, 0);
            continue;
        }
        for (uint32_t k = 0; k < ej_node_region_count(node); k++)
            plan_region(pl, &node->regions[k], ej_node_is_loop(node) ? node : loop);
        if (ej_op_has(node->op, EJ_EXITS) && node->target != loop)
            pl->displays[node->target->id].is_used = true;

        if (!ej_op_is_pure(node->op) && node->op != EJ_OP_LOAD)
            pl->run += !next_is_initialiser;
        else if (use->uses == 1 && use->run == pl->run && use->depth <= MAX_FOLDED_DEPTH)
            display->shown = EJ_SHOWN_FOLDED;
        note_operands(pl, node, display->shown == EJ_SHOWN_FOLDED ? use->depth : 0);
        next_is_initialiser = display->shown == EJ_SHOWN_INITIALISER;
    }
}

ej_node_display *ej_print_survey(const ej_module *module, ej_arena *arena) {
    surveyor pl = {module, EJ_NEW(arena, ej_node_display, module->node_ids),
                   EJ_NEW(arena, usage, module->node_ids)};
    EJ_EACH(func, module->funcs) plan_region(&pl, &(*func)->body, NULL);
    return pl.displays;
}
