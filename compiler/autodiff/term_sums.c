/* A kernel may combine the vectors of a decomposition in memory, one term at a time:
 *
 *     for k in range(3):
 *         out[i] += f(w[k]) * V[0, k] * V[1, k]
 *
 * Near equal values the terms' slopes are huge and cancel, so spectral.c must see their sum. The
 * terms are therefore summed in a variable of the iteration as well. They go to memory as
 * constants, and then a zero goes there that has the derivative of the sum. */
#include "compiler/autodiff/factors.h"

typedef struct {
    const ej_node *like; /* one of the adds */
    ej_node *sum, *has_run;
    uint32_t last; /* the number of the node in the decomposition's region that has its last add */
} element;

typedef struct {
    ej_ad *ad;
    const ej_factors *factors;
    bool *is_nested;     /* by id: it is in a branch or loop of that region */
    bool *has_other_use; /* by the id of some storage: the region does not only add to it */
    EJ_VEC(element) elements;
    ej_cursor start;
} summer;

static void note_nested(ej_node *node, void *user) { ((summer *)user)->is_nested[node->id] = true; }

static void note_access(ej_node *node, void *user) {
    summer *s = user;
    if (ej_op_has(node->op, EJ_ACCESS) && (node->op != EJ_OP_ATOMIC || node->update != EJ_OP_ADD))
        s->has_other_use[ej_access_storage(node)->id] = true;
    for (uint32_t i = 0; i < node->operand_count; i++)
        if (node->operands[i]->op == EJ_OP_ATOMIC)
            s->has_other_use[ej_access_storage(node->operands[i])->id] = true;
}

static bool adds_term(const summer *s, const ej_node *node) {
    if (node->op != EJ_OP_ATOMIC) return false;
    const ej_node *storage = ej_access_storage(node);
    if (s->has_other_use[storage->id] ||
        (storage->op == EJ_OP_ARRAY && s->ad->module->leaves.items[storage->leaf].overlap))
        return false;
    for (uint32_t axis = 0; axis < ej_access_axes(node); axis++)
        if (s->is_nested[ej_access_index(node, axis)->id]) return false;
    const ej_factor_facts *term = &s->factors->nodes[ej_access_value(node)->id];
    return s->factors->nodes[node->id].cut_operands && term->use.has_product && !term->is_combined;
}

static element *element_of(summer *s, const ej_node *add) {
    EJ_EACH(known, s->elements)
        if (ej_access_same_element(known->like, add)) return known;
    const ej_node *storage = ej_access_storage(add);
    ej_node *sum =
        ej_ad_variable(&s->start, add->type,
                       storage->op == EJ_OP_VAR
                           ? storage->components
                           : ej_type_components(s->ad->module->leaves.items[storage->leaf].type));
    EJ_PUSH(&s->ad->scratch, s->elements, (element){add, sum, ej_ad_variable(&s->start, EJ_U1, 1)});
    return &EJ_LAST(s->elements);
}

/* The variables are updated by atomics, since the node may be in a parallel loop. */
static void sum_terms(summer *s, ej_node *node, ej_region *into, uint32_t number) {
    ej_cursor at = {s->ad->module, into, node->location};
    for (uint32_t k = 0; k < ej_node_region_count(node); k++) {
        ej_region inner = ej_region_take(&node->regions[k]);
        EJ_EACH(each, inner) sum_terms(s, *each, &node->regions[k], number);
    }
    if (adds_term(s, node)) {
        element *own = element_of(s, node);
        ej_node *term = ej_access_value(node);
        own->last = number;
        EJ_APPEND(&at, EJ_OP_ATOMIC, term->type, own->sum, ej_access_component(node), term)
            ->update = EJ_OP_ADD;
        EJ_APPEND(&at, EJ_OP_ATOMIC, EJ_U1, own->has_run, ej_ad_i32(&at, 0),
                  ej_const_int(at.module, EJ_U1, 1))
            ->update = EJ_OP_OR;
        node->operands[node->operand_count - 1] = ej_ad_constant(&at, term);
    }
    ej_place(&at, node);
}

/* The element may not exist unless one of its adds has run. */
static void add_derivative(ej_cursor at, const element *own) {
    at.location = own->like->location;
    at = ej_cursor_inside(&at, EJ_APPEND(&at, EJ_OP_IF, EJ_VOID, ej_ad_get(&at, own->has_run)), 0);
    ej_dtype type = own->sum->type;
    for (uint32_t i = 0; i < own->sum->components; i++) {
        ej_node *total = EJ_APPEND(&at, EJ_OP_LOAD, type, own->sum, ej_ad_i32(&at, i));
        ej_node *zero =
            EJ_APPEND(&at, EJ_OP_HINT, type, ej_const_float(at.module, type, -0.0), total);
        zero->hint = EJ_HINT_ADDS;
        ej_node *add =
            ej_ad_access(&at, EJ_OP_ATOMIC, ej_access_storage(own->like), own->like, zero);
        add->operands[1 + ej_access_axes(add)] = ej_ad_i32(&at, i);
    }
}

bool ej_factors_sum_terms(ej_ad *ad, const ej_factors *factors, ej_region *region) {
    ej_module *module = ad->module;
    summer s = {ad, factors, EJ_NEW(&ad->scratch, bool, module->node_ids),
                EJ_NEW(&ad->scratch, bool, module->node_ids), .start = {module, region}};
    ej_region nodes = ej_region_take(region);
    uint32_t first = 0;
    while (nodes.items[first]->id != factors->first.id) ej_place(&s.start, nodes.items[first++]);
    nodes = (ej_region){nodes.items + first, nodes.count - first};
    ej_region_walk(&nodes, note_access, &s);
    EJ_EACH(node, nodes)
        for (uint32_t k = 0; k < ej_node_region_count(*node); k++)
            ej_region_walk(&(*node)->regions[k], note_nested, &s);

    ej_region *parts = EJ_NEW(&ad->scratch, ej_region, nodes.count); /* what each node becomes */
    for (uint32_t i = 0; i < nodes.count; i++) sum_terms(&s, nodes.items[i], &parts[i], i);
    EJ_EACH(own, s.elements) add_derivative((ej_cursor){module, &parts[own->last]}, own);
    for (uint32_t i = 0; i < nodes.count; i++)
        EJ_EACH(node, parts[i]) ej_place(&s.start, *node);
    return s.elements.count;
}
