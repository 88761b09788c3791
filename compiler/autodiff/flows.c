/* Finds which of a kernel's inputs reach each array that it writes, along the operations that have
 * derivatives. autodiff.h describes the result.
 *
 * Each value gets the set of its sources, in program order. An array's set starts as the array
 * itself and grows with each store, whatever the indices, so a source may be named that no run
 * uses, but none is missed. */
#include "compiler/autodiff/ad.h"

/* A set of bits that never changes, so that values can share one. NULL is the empty set. */
typedef const uint8_t *sources;

typedef struct {
    sources held;      /* by the array, or by the results */
    uint32_t location; /* of the first store that gave it a derivative, or else of any store */
    bool is_written, has_been_varied;
} target;

typedef struct {
    ej_ad *ad;
    uint32_t leaf_count, set_bytes;
    sources *of_node, *of_leaf;
    uint8_t *with_derivatives;
    target *targets; /* by leaf, and then the results */
    bool has_grown;  /* the set of some variable or array */
} search;

static uint8_t *new_set(const search *s) { return EJ_NEW(&s->ad->scratch, uint8_t, s->set_bytes); }

static sources only(const search *s, uint32_t bit) {
    uint8_t *set = new_set(s);
    set[bit / 8] = (uint8_t)(1 << bit % 8);
    return set;
}

static bool includes(const search *s, sources whole, sources part) {
    if (!part || part == whole) return true;
    for (uint32_t i = 0; whole && i < s->set_bytes; i++)
        if (part[i] & ~whole[i]) return false;
    return whole;
}

static sources joined(const search *s, sources a, sources b) {
    if (includes(s, a, b)) return a;
    if (includes(s, b, a)) return b;
    uint8_t *set = new_set(s);
    for (uint32_t i = 0; i < s->set_bytes; i++) set[i] = a[i] | b[i];
    return set;
}

static bool has_derivative(const search *s, sources set) {
    for (uint32_t i = 0; set && i < s->set_bytes; i++)
        if (set[i] & s->with_derivatives[i]) return true;
    return false;
}

static ej_flow_role role_of(const ej_ad *ad, uint32_t leaf) {
    const ej_leaf *own = &ad->module->leaves.items[leaf];
    if (ad->request->derivatives[leaf]) return EJ_FLOW_FOLLOWED;
    if (!ej_dtype_is_float(own->type.dtype) || ad->request->are_constant[leaf]) return EJ_FLOW_NONE;
    return own->is_array ? EJ_FLOW_PLAIN_ARRAY : EJ_FLOW_VALUE;
}

static sources sources_of(const search *s, const ej_node *value) {
    return value->op == EJ_OP_ARGUMENT ? s->of_leaf[value->leaf] : s->of_node[value->id];
}

static void grow(search *s, sources *set, sources more) {
    more = joined(s, *set, more);
    s->has_grown |= more != *set;
    *set = more;
}

static void store(search *s, uint32_t number, sources stored, uint32_t location) {
    target *to = &s->targets[number];
    bool is_varied = has_derivative(s, stored);
    if (!to->is_written || (is_varied && !to->has_been_varied)) to->location = location;
    to->is_written = true;
    to->has_been_varied |= is_varied;
    grow(s, &to->held, stored);
}

static sources load(const search *s, uint32_t leaf) {
    const target *from = &s->targets[leaf];
    sources found = joined(s, s->of_leaf[leaf], from->held);
    bool is_cut = from->has_been_varied && role_of(s->ad, leaf) == EJ_FLOW_PLAIN_ARRAY;
    return is_cut ? joined(s, found, only(s, s->leaf_count + leaf)) : found;
}

static void follow_access(search *s, const ej_node *node) {
    const ej_node *storage = ej_access_storage(node);
    sources *own = &s->of_node[node->id];
    sources stored = node->op == EJ_OP_LOAD ? NULL : sources_of(s, ej_access_value(node));
    if (storage->op != EJ_OP_ARRAY) {
        *own = s->of_node[storage->id];
        grow(s, &s->of_node[storage->id], stored);
    } else if (s->of_leaf[storage->leaf]) {
        if (node->op != EJ_OP_STORE && node->marker == EJ_LOAD_IS_PLAIN)
            *own = load(s, storage->leaf);
        if (node->op != EJ_OP_LOAD) store(s, storage->leaf, stored, node->location);
    }
}

static void follow_region(search *s, const ej_region *region);

/* One iteration of a parallel loop reads nothing that another wrote, so it needs one pass. */
static void follow_control(search *s, const ej_node *node) {
    bool repeats =
        ej_node_is_loop(node) && !(node->op == EJ_OP_FOR && node->mode == EJ_FOR_PARALLEL);
    bool has_grown = s->has_grown;
    do {
        s->has_grown = false;
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            follow_region(s, &node->regions[i]);
        has_grown |= s->has_grown;
    } while (repeats && s->has_grown);
    s->has_grown = has_grown;
}

static void follow_region(search *s, const ej_region *region) {
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        sources *own = &s->of_node[node->id];
        if (ej_node_region_count(node)) {
            follow_control(s, node);
        } else if (ej_op_has(node->op, EJ_ACCESS)) {
            follow_access(s, node);
        } else {
            for (uint32_t i = 0; i < node->operand_count; i++)
                if (node->op == EJ_OP_RETURN)
                    store(s, s->leaf_count, sources_of(s, node->operands[i]), node->location);
                else if (ej_ad_has_rule(node, i))
                    *own = joined(s, *own, sources_of(s, node->operands[i]));
        }
    }
}

void ej_ad_write_flows(ej_ad *ad, ej_bytes *out) {
    const ej_module *module = ad->module;
    uint32_t count = module->leaves.count;
    search s = {ad, count, count / 4 + 1, EJ_NEW(&ad->scratch, sources, module->node_ids),
                EJ_NEW(&ad->scratch, sources, count)};
    s.with_derivatives = new_set(&s);
    s.targets = EJ_NEW(&ad->scratch, target, count + 1);
    for (uint32_t leaf = 0; leaf < count; leaf++) {
        uint8_t role = (uint8_t)role_of(ad, leaf);
        ej_bytes_append(out, &role, 1);
        if (role) s.of_leaf[leaf] = only(&s, leaf);
        if (role == EJ_FLOW_FOLLOWED) s.with_derivatives[leaf / 8] |= (uint8_t)(1 << leaf % 8);
    }
    follow_region(&s, &module->kernel->body);
    for (uint32_t number = 0; number <= count; number++) {
        const target *to = &s.targets[number];
        if (!to->is_written) continue;
        ej_write_u32(out, number);
        ej_bytes_append(out, &module->locations.items[to->location], sizeof(ej_location));
        ej_bytes_append(out, to->held ?: new_set(&s), s.set_bytes);
    }
}
