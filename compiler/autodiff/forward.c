/* Forward mode: after each active node come those that compute its derivative. */
#include "compiler/autodiff/ad.h"

typedef struct {
    const ej_ad *ad;
    ej_node **tangents; /* by id: of a value, or a variable of them; NULL is zero */
} carrier;

static ej_node *carry_access(const carrier *c, const ej_cursor *at, const ej_node *node) {
    ej_node *storage =
        ej_ad_derivative_array(c->ad, node) ?: c->tangents[ej_access_storage(node)->id];
    if (!storage) return NULL;
    if (ej_ad_is_cut(c->ad->request->mode)) {
        ej_node *zero = ej_const_float(at->module, storage->type, 0);
        return ej_ad_assigns(node) ? ej_ad_access(at, EJ_OP_STORE, storage, node, zero) : NULL;
    }
    ej_node *value = node->op == EJ_OP_LOAD ? NULL
                                            : c->tangents[ej_access_value(node)->id]
                                                  ?: ej_const_float(at->module, storage->type, 0);
    return ej_ad_access(at, node->op, storage, node, value);
}

static ej_node *carry_node(const carrier *c, const ej_cursor *at, const ej_node *node) {
    if (ej_op_has(node->op, EJ_ACCESS)) return carry_access(c, at, node);
    if (!c->ad->is_active[node->id]) return NULL;
    if (node->op == EJ_OP_VAR) return ej_ad_variable(at, node->type, node->components);
    ej_node *sum = NULL;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        ej_node *seed = c->tangents[node->operands[i]->id];
        if (seed && ej_ad_has_rule(node, i))
            sum = ej_ad_sum(at, sum,
                            ej_ad_apply_rule(at, node, i, ej_append_cast(at, seed, node->type)));
    }
    return sum;
}

static void carry_region(const carrier *c, ej_region *region) {
    ej_region nodes = ej_region_take(region);
    for (uint32_t i = 0, end; i < nodes.count; i = end) {
        end = ej_ad_end_of_run(&nodes, i);
        ej_cursor at = {c->ad->module, region, nodes.items[i]->location};
        for (uint32_t k = 0; k < ej_node_region_count(nodes.items[i]); k++)
            carry_region(c, &nodes.items[i]->regions[k]);
        for (uint32_t k = i; k < end; k++) ej_place(&at, nodes.items[k]);
        for (uint32_t k = i; k < end; k++)
            c->tangents[nodes.items[k]->id] = carry_node(c, &at, nodes.items[k]);
    }
}

void ej_ad_forward(ej_ad *ad) {
    carrier c = {ad, EJ_NEW(&ad->scratch, ej_node *, ad->module->node_ids)};
    EJ_EACH(func, ad->module->funcs) carry_region(&c, &(*func)->body);
    ej_ad_drop_hints(&ad->module->kernel->body);
}
