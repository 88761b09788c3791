/* Splits each vector or matrix variable that is only indexed by constants into scalar variables,
 * so that later passes can follow, drop and classify its components one by one. A variable that is
 * indexed at run time stays a small array. */
#include "compiler/passes/passes.h"

typedef struct {
    ej_module *module;
    ej_arena scratch;
    bool *stays_whole; /* by the variable's id */
    ej_node ***parts;
} splitter;

static void find_run_time_indices(ej_node *node, void *user) {
    if (!ej_op_has(node->op, EJ_ACCESS)) return;
    const ej_node *storage = ej_access_storage(node), *component = ej_access_component(node);
    if (!ej_node_is_const(component) || (uint64_t)component->integer >= storage->components)
        ((splitter *)user)->stays_whole[storage->id] = true;
}

static void split_region(splitter *s, ej_region *region) {
    ej_region nodes = ej_region_take(region);
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        ej_cursor at = {s->module, region, node->location};
        if (node->op == EJ_OP_VAR && node->components > 1 && !s->stays_whole[node->id]) {
            ej_node **parts = s->parts[node->id] = EJ_NEW(&s->scratch, ej_node *, node->components);
            for (uint32_t i = 0; i < node->components; i++) {
                parts[i] = ej_append(&at, EJ_OP_VAR, node->type, NULL, 0);
                parts[i]->components = 1;
            }
            continue;
        }
        if (ej_op_has(node->op, EJ_ACCESS) && s->parts[ej_access_storage(node)->id]) {
            node->operands[0] = s->parts[node->operands[0]->id][node->operands[1]->integer];
            node->operands[1] = ej_const_int(s->module, EJ_I32, 0);
        }
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            split_region(s, &node->regions[i]);
        ej_place(&at, node);
    }
}

void ej_pass_split_locals(ej_module *module, const ej_options *options) {
    (void)options;
    splitter s = {.module = module};
    s.stays_whole = EJ_NEW(&s.scratch, bool, module->node_ids);
    s.parts = EJ_NEW(&s.scratch, ej_node **, module->node_ids);
    EJ_EACH(func, module->funcs) {
        ej_region_walk(&(*func)->body, find_run_time_indices, &s);
        split_region(&s, &(*func)->body);
    }
    ej_arena_fini(&s.scratch);
}
