#include "compiler/autodiff/factors.h"

#include <string.h>

typedef struct {
    const ej_ad *ad;
    ej_factors found;
    bool is_first_visible;
    uint32_t loops;   /* round the node, within the scope */
    uint32_t changes; /* to what variables and arrays may hold */
} search;

static ej_factor_facts *facts_of(const search *s, const ej_node *node) {
    return &s->found.nodes[node->id];
}

static ej_factor_use either(ej_factor_use a, ej_factor_use b) {
    return (ej_factor_use){a.has_values || b.has_values,
                           a.has_vectors || b.has_vectors,
                           a.columns | b.columns,
                           a.single | b.single,
                           a.paired | b.paired,
                           a.has_product || b.has_product,
                           a.is_sum || b.is_sum,
                           EJ_MAX(a.loops, b.loops),
                           a.is_from_memory || b.is_from_memory};
}

static ej_factor_use product(ej_factor_use a, ej_factor_use b) {
    ej_factor_use both = either(a, b);
    both.paired |= a.single & b.single;
    if (a.single && b.single) both.single = 0;
    both.has_product |= a.has_vectors && b.has_vectors;
    both.is_sum = false;
    return both;
}

/* Whether it is a sum that has every column twice. */
static bool is_combined(const search *s, ej_factor_use use) {
    return use.is_sum && !use.single && !use.loops &&
           use.paired == (1 << ej_ad_factor_rows(&s->found.first)) - 1;
}

static bool is_times_zero(const ej_node *node, uint32_t operand) {
    const ej_node *other = node->op == EJ_OP_MUL ? node->operands[!operand] : NULL;
    return other && ej_node_is_const(other) && other->real == 0;
}

bool ej_factors_pass(const ej_node *node, uint32_t operand) {
    return ej_ad_has_rule(node, operand) && !is_times_zero(node, operand) && node->type != EJ_F16 &&
           (node->op != EJ_OP_HINT || !operand);
}

/* What comes from an operand. Unless it `may_pass`, any vectors in it are cut off. */
static ej_factor_use take(const search *s, const ej_node *node, uint32_t operand, bool may_pass) {
    ej_factor_facts *from = facts_of(s, node->operands[operand]);
    if (may_pass || !from->use.has_vectors) return from->use;
    from->cut_by = node;
    facts_of(s, node)->cut_operands |= 1u << operand;
    return (ej_factor_use){0};
}

/* ---- Each kind of node ---- */

static bool is_of_decomposition(const search *s, const ej_node *node) {
    const ej_node *first = &s->found.first;
    uint32_t rows = ej_ad_factor_rows(first);
    return s->is_first_visible && ej_ad_is_factor(node) &&
           node->operand_count == first->operand_count &&
           !memcmp((void *)&node->operands[1], (void *)&first->operands[1],
                   (size_t)rows * rows * sizeof(ej_node *));
}

/* `ti.svd(A)[0]` and `ti.svd(A)[1]` must be parts of one result. */
static ej_factor_use of_factor(search *s, ej_node *node) {
    const ej_node *first = &s->found.first;
    uint32_t rows = ej_ad_factor_rows(first), column = node->component % rows;
    bool is_value = node->hint == EJ_HINT_VALUES;
    for (uint32_t i = 1; i < node->operand_count; i++) node->operands[i] = first->operands[i];
    node->operands[0] = is_value
                            ? ej_factor_value(first, column)
                            : ej_factor_vector(first, node->hint, node->component / rows, column);
    facts_of(s, node)->is_factor = true;
    *(is_value ? &s->found.uses_values : &s->found.uses_vectors) |= s->ad->is_active[node->id];
    uint8_t columns = is_value ? 0 : 1 << column;
    return (ej_factor_use){is_value, !is_value, columns, columns};
}

static ej_factor_use of_arithmetic(const search *s, const ej_node *node) {
    bool adds = node->op == EJ_OP_ADD || node->op == EJ_OP_SUB;
    bool multiplies = node->op == EJ_OP_MUL || node->op == EJ_OP_DIV;
    bool copies = node->op == EJ_OP_SELECT || node->op == EJ_OP_NEG || node->op == EJ_OP_CAST ||
                  node->op == EJ_OP_HINT;
    ej_factor_use own = {0};
    for (uint32_t i = 0; i < node->operand_count; i++) {
        if (!ej_ad_has_rule(node, i) || is_times_zero(node, i)) continue;
        bool passes = ej_factors_pass(node, i);
        ej_factor_use its =
            take(s, node, i, passes && (adds || !facts_of(s, node->operands[i])->is_combined));
        if (passes) own = multiplies ? product(own, its) : either(own, its);
    }
    own.is_sum |= adds && own.has_vectors;
    return adds || multiplies || copies ? own : product(own, own);
}

static void add_to_storage(search *s, ej_factor_facts *storage, ej_factor_use use) {
    ej_factor_use ever = either(storage->ever, use);
    s->changes += memcmp(&ever, &storage->ever, sizeof ever) != 0;
    storage->ever = ever;
    storage->use = either(storage->use, use);
}

static ej_factor_use of_array_access(search *s, const ej_node *node) {
    ej_factor_facts *array = facts_of(s, ej_access_storage(node));
    if (!ej_ad_derivative_array(s->ad, node)) return (ej_factor_use){0};
    if (node->op == EJ_OP_LOAD) return array->use;
    ej_factor_use stored = take(s, node, node->operand_count - 1, false);
    add_to_storage(s, array,
                   (ej_factor_use){.is_from_memory = stored.has_values && node->op == EJ_OP_STORE});
    return (ej_factor_use){0};
}

static ej_factor_use of_variable_access(search *s, const ej_region *region, const ej_node *node) {
    const ej_node *storage = ej_access_storage(node);
    ej_factor_facts *variable = facts_of(s, storage);
    ej_factor_use held = variable->use;
    if (!s->ad->is_active[storage->id]) return (ej_factor_use){0};
    if (node->op != EJ_OP_LOAD) {
        /* A combination goes on only where it may be a sum that is being built up in steps. */
        bool is_step = held.has_vectors && !is_combined(s, held);
        bool passes =
            variable->region && (is_step || !facts_of(s, ej_access_value(node))->is_combined);
        ej_factor_use stored = take(s, node, node->operand_count - 1, passes);
        stored.is_sum |= node->op == EJ_OP_ATOMIC && stored.has_vectors;
        if (node->op == EJ_OP_STORE && region == variable->region && storage->components == 1)
            variable->use = (ej_factor_use){0};
        if (variable->region || node->op == EJ_OP_STORE) add_to_storage(s, variable, stored);
    }
    if (held.loops > s->loops) held.loops = 0;
    if (held.single && !ej_node_is_const(ej_access_component(node))) held.loops = (uint8_t)s->loops;
    return node->op == EJ_OP_STORE ? (ej_factor_use){0} : held;
}

/* ---- The search ---- */

static void search_region(search *s, const ej_region *region);

static void widen(ej_node *node, void *user) {
    if (!ej_ad_writes(node, EJ_OP_VAR)) return;
    ej_factor_facts *variable = facts_of(user, ej_access_storage(node));
    variable->use = variable->ever;
}

/* What variables hold at the end of an iteration may reach its start. So each that the loop writes
 * starts with all that it has ever held, and the search is repeated until that stops growing. */
static void search_loop(search *s, const ej_node *loop) {
    s->loops++;
    ej_region_walk(&loop->regions[0], widen, s);
    uint32_t before;
    do {
        before = s->changes;
        search_region(s, &loop->regions[0]);
    } while (s->changes != before);
    s->loops--;
}

static void search_region(search *s, const ej_region *region) {
    bool was_first_visible = s->is_first_visible;
    EJ_EACH(item, *region) {
        ej_node *node = *item;
        ej_factor_facts *own = facts_of(s, node);
        s->is_first_visible |= node->id == s->found.first.id;
        own->cut_operands = 0;
        own->cut_by = NULL;
        if (ej_node_is_loop(node))
            search_loop(s, node);
        else if (node->op == EJ_OP_IF)
            for (uint32_t arm = 0; arm < 2; arm++) search_region(s, &node->regions[arm]);
        else if (node->op == EJ_OP_VAR)
            *own = (ej_factor_facts){.ever = own->ever, .region = region};
        else if (is_of_decomposition(s, node))
            own->use = of_factor(s, node);
        else if (ej_ad_is_access(node, EJ_OP_ARRAY))
            own->use = of_array_access(s, node);
        else if (ej_ad_is_access(node, EJ_OP_VAR))
            own->use = of_variable_access(s, region, node);
        else if (s->ad->is_active[node->id])
            own->use = of_arithmetic(s, node);
        own->is_combined = is_combined(s, own->use);
    }
    s->is_first_visible = was_first_visible;
}

ej_factors ej_factors_follow(const ej_ad *ad, const ej_region *scope, const ej_node *first,
                             ej_arena *arena) {
    search s = {ad, {*first, EJ_NEW(arena, ej_factor_facts, ad->module->node_ids)}};
    s.found.first.operands = (ej_node **)ej_arena_copy(arena, (void *)first->operands,
                                                       first->operand_count * sizeof(ej_node *));
    search_region(&s, scope);
    return s.found;
}
