/* Which dependences are certain. The rest of the analysis proves that iterations are independent.
 * This proves that they are not, so that the loop can run in order and give the right answer.
 *
 * Two kinds are certain:
 *
 * - An element that many iterations reach, because its index leaves out an axis, is read and also
 *   assigned. A guard does not excuse that, unless it lets only one iteration of that axis through.
 * - Two unguarded accesses have the same terms, all of them plain multiples of counters, and the
 *   test of meeting.h cannot tell them apart. For such accesses that test is exact, but for odd
 *   strides in tiny ranges, as in `3 * i + 4 * j`; an error there only costs speed. */
#include <stdlib.h>

#include "compiler/analysis/memories.h"

/* ---- Marks ---- */

/* The number of values in a range, up to INT64_MAX. */
static int64_t size_of(ej_interval range) {
    if (range.least == INT64_MIN) return INT64_MAX;
    return ej_interval_add((ej_interval){range.most, range.most},
                           (ej_interval){1 - range.least, 1 - range.least})
        .most;
}

/* Whether a symbol has one value for several values of a counter, as `i // 2` and `i % 4` do. The
 * second needs a loop of more than 4 iterations, and any shorter than a thread's share runs in
 * order anyway. */
static bool is_many_to_one(const ej_sharing *s, const ej_affine *symbol, uint32_t axis) {
    const ej_affine *counter = ej_indices_form(s->indices, ej_for_index(s->nest.loop, axis));
    int64_t values = size_of(symbol->range), iterations = size_of(counter->range);
    bool has_constant_length =
        ej_affine_is_constant(counter->operands[0]) && ej_affine_is_constant(counter->operands[1]);
    if (symbol == counter || symbol->node) return false;
    if (values < iterations && (values <= EJ_LEAST_SHARE || has_constant_length)) return true;
    if (symbol->op != EJ_OP_FLOORDIV) return false;
    const ej_affine *dividend = symbol->operands[0], *divisor = symbol->operands[1];
    return ej_affine_is_constant(divisor) && divisor->constant > 1 && dividend->term_count == 1 &&
           dividend->terms->symbol == counter && llabs(dividend->terms->factor) == 1;
}

static bool repeats_along(const ej_sharing *s, const ej_reference *reference, uint32_t axis) {
    const ej_domain *domain = ej_sharing_domain(s, reference);
    const ej_affine *only = NULL; /* the symbol through which it depends on the axis */
    for (uint32_t i = 0; i < ej_reference_rank(reference); i++) {
        const ej_affine *form = reference->subscripts[i];
        if (!form) return reference->is_abridged; /* which is safe, if slow */
        for (const ej_term *term = form->terms; term < form->terms + form->term_count; term++) {
            if (!(term->symbol->variation.counters & ej_counter_bit(s->nest.depth, axis))) continue;
            if (only && only != term->symbol) return false;
            only = term->symbol;
        }
    }
    return !ej_domain_pins(domain, axis) &&
           (!only || (!domain->is_guarded && is_many_to_one(s, only, axis)));
}

/* Whether the varying terms are counters with invariant bounds. With `4 * i + j`, the bounds of j
 * decide whether iterations meet, so those must be constants. */
static bool is_regular_form(const ej_sharing *s, const ej_affine *form) {
    int64_t greatest = 0, least_unbounded = INT64_MAX;
    for (const ej_term *term = form->terms; term < form->terms + form->term_count; term++) {
        const ej_affine *counter = term->symbol;
        if (!ej_nest_form_varies(counter, &s->nest)) continue;
        if (counter->op != EJ_OP_INDEX || ej_nest_form_varies(counter->operands[0], &s->nest) ||
            ej_nest_form_varies(counter->operands[1], &s->nest) ||
            llabs(term->factor / 2) > EJ_MOST_FACTOR / 2)
            return false;
        greatest = EJ_MAX(greatest, llabs(term->factor));
        if (!ej_affine_same_terms(counter->operands[0], counter->operands[1]))
            least_unbounded = EJ_MIN(least_unbounded, llabs(term->factor));
    }
    return least_unbounded >= greatest;
}

/* Whether the domain is the whole loop, but for a constant number of iterations at each end. */
static bool is_nearly_whole(const ej_sharing *s, const ej_domain *domain) {
    for (uint32_t axis = 0; axis < s->nest.axes; axis++) {
        ej_bounds own = domain->bounds[axis], whole = s->domains[0]->bounds[axis];
        if (ej_domain_pins(domain, axis)) continue;
        if (!own.least || !own.most || !whole.least || !whole.most ||
            !ej_affine_same_terms(own.least, whole.least) ||
            !ej_affine_same_terms(own.most, whole.most))
            return false;
    }
    return !domain->is_guarded;
}

uint32_t ej_reference_marks(const ej_sharing *s, const ej_reference *reference) {
    uint32_t marks = is_nearly_whole(s, ej_sharing_domain(s, reference)) ? EJ_MARK_REGULAR : 0;
    for (uint32_t i = 0; marks && i < ej_reference_rank(reference); i++)
        if (!reference->subscripts[i] || !is_regular_form(s, reference->subscripts[i])) marks = 0;
    for (uint32_t axis = 0; axis < s->nest.axes; axis++)
        marks |= (uint32_t)repeats_along(s, reference, axis) << axis;
    return marks;
}

bool ej_sharing_is_contested(ej_sharing *s, const ej_reference *reference) {
    return ej_sharing_leaf(s, reference)->marks && !ej_sharing_is_private(s, reference);
}

/* ---- Elements that are read and assigned ---- */

static bool is_rewrite(const ej_search *search, const ej_group *a, const ej_group *b) {
    return a->marks & b->marks & search->axes && a->kinds & EJ_KIND_STORE &&
           b->kinds & ~EJ_KIND_STORE;
}

/* Iterations that set a flag, and test it to save work, agree on what it ends as. */
static bool is_flag(const ej_memory_references *memory) {
    const void *flag = NULL;
    EJ_EACH(leaf, memory->leaves) {
        if ((*leaf)->kinds == EJ_KIND_LOAD) continue;
        if (!(*leaf)->flag || (flag && flag != (*leaf)->flag)) return false;
        flag = (*leaf)->flag;
    }
    return true;
}

static uint32_t rewritten_axes(const ej_sharing *s, const ej_memory_references *memory) {
    uint32_t found = 0, candidates = is_flag(memory) ? 0 : memory->root->marks;
    for (uint32_t axis = 0; axis < s->nest.axes; axis++) {
        ej_search search = ej_sharing_search(s, 1u << axis);
        search.is_candidate = is_rewrite;
        if (candidates & search.axes && ej_search_finds(&search, memory->root, memory->root))
            found |= search.axes;
    }
    return found;
}

/* ---- Chains ---- */

/* Two atomics say that their order is left open. So do two stores to an element that nothing reads,
 * where every iteration of an axis stores. Iterations that are singled out make no chain. */
static bool may_be_link(const ej_search *search, const ej_group *a, const ej_group *b) {
    uint32_t kinds = a->kinds | b->kinds;
    if (kinds == EJ_KIND_STORE && a->marks & search->nest->free_axes) return false;
    return kinds & (EJ_KIND_LOAD | EJ_KIND_STORE);
}

static bool is_link(const ej_search *search, const ej_group *a, const ej_group *b,
                    const ej_distance *distance) {
    if (!a->reference || !b->reference) return true;
    for (uint32_t axis = 0; axis < search->nest->axes; axis++)
        if (ej_distance_axes(distance, search->nest->axes) >> axis & 1 &&
            (ej_domain_pins(a->footprint.domain, axis) ||
             ej_domain_pins(b->footprint.domain, axis)))
            return false;
    return true;
}

/* Of regular leaves that have the same terms. */
static uint32_t chained_axes_among(const ej_sharing *s, ej_group *const *leaves, uint32_t count) {
    const ej_group *root = ej_groups_join(leaves, count, &s->nest, s->domains[0], s->arena);
    ej_search search = ej_sharing_search(s, s->nest.free_axes);
    search.is_candidate = may_be_link;
    search.is_wanted = is_link;
    while (search.axes && ej_search_finds(&search, root, root))
        search.axes &= ~ej_distance_axes(&search.found, s->nest.axes);
    return s->nest.free_axes & ~search.axes;
}

static uint32_t chained_axes(const ej_sharing *s, const ej_memory_references *memory) {
    EJ_VEC(ej_group *) regular = {0};
    EJ_EACH(leaf, memory->leaves)
        if ((*leaf)->marks & EJ_MARK_REGULAR) EJ_PUSH(s->arena, regular, *leaf);
    uint32_t found = 0;
    for (uint32_t first = 0, end = 0; first < regular.count; first = end) {
        while (end < regular.count &&
               !ej_group_compare_terms(regular.items[first], regular.items[end], &s->nest))
            end++;
        found |= chained_axes_among(s, regular.items + first, end - first);
    }
    return found;
}

uint32_t ej_sharing_certain_axes(ej_sharing *s) {
    uint32_t found = 0;
    EJ_EACH(array, s->arrays)
        if (!ej_memory_is_private(s, *array))
            found |= rewritten_axes(s, *array) | chained_axes(s, *array);
    return found;
}
