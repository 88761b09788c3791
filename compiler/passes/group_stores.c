/* Brings together the stores that fill an element one component at a time, so that the back end can
 * move it whole. A store waits only past arithmetic, variables, and loads that cannot see it. */
#include "compiler/passes/passes.h"

static bool is_in_array(const ej_node *node, ej_op op) {
    return node->op == op && ej_access_storage(node)->op == EJ_OP_ARRAY;
}

/* Of an access that has a constant one; else -1. */
static int64_t component_of(const ej_node *access) {
    return ej_node_is_const(ej_access_component(access)) ? ej_access_component(access)->integer
                                                         : -1;
}

/* Whether the stores of an element's first `count` components may move past `node`. */
static bool may_pass(const ej_module *module, const ej_node *first, uint32_t count,
                     const ej_node *node) {
    if (is_in_array(node, EJ_OP_LOAD) && ej_access_storage(node) == ej_access_storage(first))
        return component_of(node) >= count &&
               module->leaves.items[ej_access_storage(first)->leaf].overlap != EJ_OVERLAP_ANY;
    if (is_in_array(node, EJ_OP_LOAD))
        return ej_leaf_memory(module->leaves.items, ej_access_storage(node)->leaf) !=
               ej_leaf_memory(module->leaves.items, ej_access_storage(first)->leaf);
    if (node->op == EJ_OP_STORE) return ej_access_storage(node)->op == EJ_OP_VAR;
    return ej_op_is_pure(node->op) || node->op == EJ_OP_VAR || node->op == EJ_OP_LOAD;
}

/* The index of the store that completes the element that items[first] begins, or `first`. */
static uint32_t find_last(const ej_module *module, const ej_region *region, uint32_t first) {
    const ej_node *start = region->items[first];
    if (!is_in_array(start, EJ_OP_STORE) || component_of(start) != 0) return first;
    uint32_t wanted = ej_type_components(module->leaves.items[ej_access_storage(start)->leaf].type);
    for (uint32_t i = first + 1, count = 1; count < wanted && i < region->count; i++) {
        const ej_node *node = region->items[i];
        if (node->op == EJ_OP_STORE && ej_access_same_element(start, node) &&
            component_of(node) == count) {
            if (++count == wanted) return i;
        } else if (!may_pass(module, start, count, node)) {
            break;
        }
    }
    return first;
}

static void group_in(ej_module *module, ej_region *region) {
    ej_region nodes = ej_region_take(region);
    ej_cursor at = {module, region};
    for (uint32_t first = 0, last; first < nodes.count; first = last + 1) {
        for (uint32_t i = 0; i < ej_node_region_count(nodes.items[first]); i++)
            group_in(module, &nodes.items[first]->regions[i]);
        last = find_last(module, &nodes, first);
        for (int stores = 0; stores < 2; stores++)
            for (uint32_t i = first; i <= last; i++)
                if (is_in_array(nodes.items[i], EJ_OP_STORE) == stores)
                    ej_place(&at, nodes.items[i]);
    }
}

void ej_pass_group_stores(ej_module *module, const ej_options *options) {
    (void)options;
    EJ_EACH(func, module->funcs) group_in(module, &(*func)->body);
}
