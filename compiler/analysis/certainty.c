/* Which dependences are certain. The rest of the analysis proves that iterations are independent.
 * This proves that they are not, so that the loop can run in order and give the right answer.
 *
 * Two kinds are certain:
 *
 * - An element that many iterations reach, because its index leaves out an axis, is read and also
 *   assigned. Guards do not excuse that, unless they let only one iteration of that axis through.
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
 * order anyway. `i % 1000` may be the whole of a loop of unknown length, but `is_likely` to repeat.
 */
static bool is_many_to_one(const ej_sharing *s, const ej_affine *symbol, uint32_t axis,
                           bool is_likely) {
    const ej_affine *counter = ej_indices_form(s->indices, ej_for_index(s->nest.loop, axis));
    int64_t values = size_of(symbol->range), iterations = size_of(counter->range);
    bool has_constant_length =
        ej_affine_is_constant(counter->operands[0]) && ej_affine_is_constant(counter->operands[1]);
    if (symbol == counter || symbol->node) return false;
    if (values < iterations &&
        (values <= EJ_LEAST_SHARE || has_constant_length || (is_likely && values < INT32_MAX / 2)))
        return true;
    if (symbol->op != EJ_OP_FLOORDIV) return false;
    const ej_affine *dividend = symbol->operands[0], *divisor = symbol->operands[1];
    return ej_affine_is_constant(divisor) && divisor->constant > 1 && dividend->term_count == 1 &&
           dividend->terms->symbol == counter && llabs(dividend->terms->factor) == 1;
}

/* An inner loop that starts or ends at the same place in every iteration keeps coming back there.
 */
static bool moves_along(const ej_sharing *s, const ej_affine *symbol, uint32_t axis) {
    uint64_t bit = ej_counter_bit(s->nest.depth, axis);
    if (symbol->op != EJ_OP_INDEX || ej_nest_axis_of(&s->nest, symbol) >= 0)
        return symbol->variation.counters & bit;
    return symbol->operands[0]->variation.counters & symbol->operands[1]->variation.counters & bit;
}

/* Whether iterations that differ only along this axis name the same elements, if they get there. */
static bool ignores_axis(const ej_sharing *s, const ej_reference *reference, uint32_t axis,
                         bool is_likely) {
    const ej_affine *only = NULL; /* the symbol through which it depends on the axis */
    for (uint32_t i = 0; i < ej_reference_rank(reference); i++) {
        const ej_affine *form = reference->subscripts[i];
        if (!form) return reference->is_abridged; /* which is safe, if slow */
        for (const ej_term *term = form->terms; term < form->terms + form->term_count; term++) {
            if (!moves_along(s, term->symbol, axis)) continue;
            if (only && only != term->symbol) return false;
            only = term->symbol;
        }
    }
    return !only || (!(ej_sharing_domain(s, reference)->patterns >> axis & 1) &&
                     is_many_to_one(s, only, axis, is_likely));
}

/* Whether the varying terms are counters with invariant bounds, or one counter of a triangle. With
 * `4 * i + j`, the bounds of j decide whether iterations meet, so those must be constants. */
static bool is_regular_form(const ej_sharing *s, const ej_affine *form) {
    int64_t greatest = 0, least_unbounded = INT64_MAX;
    for (const ej_term *term = form->terms; term < form->terms + form->term_count; term++) {
        const ej_affine *counter = term->symbol;
        if (!ej_nest_form_varies(counter, &s->nest)) continue;
        if (counter->op != EJ_OP_INDEX || llabs(term->factor / 2) > EJ_MOST_FACTOR / 2)
            return false;
        int moving = ej_nest_form_varies(counter->operands[0], &s->nest) +
                     ej_nest_form_varies(counter->operands[1], &s->nest);
        if (moving > (form->term_count == 1)) return false;
        greatest = EJ_MAX(greatest, llabs(term->factor));
        if (!ej_affine_same_terms(counter->operands[0], counter->operands[1]))
            least_unbounded = EJ_MIN(least_unbounded, llabs(term->factor));
    }
    return least_unbounded >= greatest;
}

uint32_t ej_reference_marks(const ej_sharing *s, const ej_reference *reference) {
    uint32_t marks = ej_sharing_domain(s, reference)->is_guarded ? 0 : EJ_MARK_REGULAR;
    for (uint32_t i = 0; marks && i < ej_reference_rank(reference); i++)
        if (!reference->subscripts[i] || !is_regular_form(s, reference->subscripts[i])) marks = 0;
    for (uint32_t axis = 0; axis < s->nest.axes; axis++)
        if (ignores_axis(s, reference, axis, false))
            marks |= 1u << (axis + (ej_domain_pins(ej_sharing_domain(s, reference), axis)
                                        ? EJ_MARKS_SINGLED
                                        : 0));
    return marks;
}

bool ej_sharing_is_contested(ej_sharing *s, const ej_reference *reference) {
    bool repeats = ej_sharing_leaf(s, reference)->marks & EJ_MARK_REGULAR;
    for (uint32_t axis = 0; axis < s->nest.axes; axis++)
        repeats |= ignores_axis(s, reference, axis, true) &&
                   !ej_domain_pins(ej_sharing_domain(s, reference), axis);
    return repeats && !ej_sharing_is_private(s, reference);
}

/* ---- Elements that are read and assigned ---- */

/* `total += e` assigns too, if another access reads the total. A test in a `while` is left out,
 * since it waits for the others; and so is a test of a minimum or a mask, which only saves an
 * atomic. */
static bool assigns_what_is_read(const ej_group *a, const ej_group *b) {
    if (a->kinds & EJ_KIND_STORE && b->kinds & ~EJ_KIND_STORE) return true;
    if (a->kinds < EJ_KIND_UPDATE || !(b->kinds & EJ_KIND_LOAD)) return false;
    const ej_node *update = a->reference ? a->reference->access : NULL;
    return !(b->reference && b->reference->is_in_while) &&
           (!update || update->op != EJ_OP_ATOMIC || update->update == EJ_OP_ADD ||
            update->update == EJ_OP_MUL || update->update == EJ_OP_XOR);
}

/* One of the two may be singled out, as the store of `if i == 0 { total = 0 }; total += x[i]` is.
 */
static bool is_rewrite(const ej_search *search, const ej_group *a, const ej_group *b) {
    uint32_t first = a->marks | a->marks >> EJ_MARKS_SINGLED,
             second = b->marks | b->marks >> EJ_MARKS_SINGLED;
    return first & second & (a->marks | b->marks) & search->axes && assigns_what_is_read(a, b);
}

static uint32_t rewritten_axes(const ej_sharing *s, const ej_memory_references *memory) {
    uint32_t found = 0, candidates = memory->root->marks;
    for (uint32_t axis = 0; axis < s->nest.axes; axis++) {
        ej_search search = ej_sharing_search(s, 1u << axis);
        search.is_candidate = is_rewrite;
        if (candidates & search.axes && ej_search_finds(&search, memory->root, memory->root))
            found |= search.axes;
    }
    return found && !ej_memory_is_flag(s, memory) ? found : 0;
}

/* ---- Chains ---- */

/* Two atomics say that their order is left open. So do two stores to an element that nothing reads,
 * where every iteration of an axis stores. Iterations that are singled out make no chain. */
static bool may_be_link(const ej_search *search, const ej_group *a, const ej_group *b) {
    uint32_t kinds = a->kinds | b->kinds;
    if (kinds == EJ_KIND_STORE && a->reference && a->marks & search->nest->free_axes) return false;
    return kinds & (EJ_KIND_LOAD | EJ_KIND_STORE);
}

/* Whether a domain has room for a chain. One that starts at some place far into its loop may be
 * only the last few iterations, as in `if i >= n - 2 { a[i] = a[i - 2] }`, which copies a border.
 */
static bool has_room(const ej_nest *nest, const ej_domain *domain, uint32_t axis,
                     ej_interval distance) {
    enum { MOST_BORDER = 16 };
    ej_bounds own = domain->bounds[axis];
    const ej_affine *begin = ej_indices_form(nest->indices, ej_for_begin(nest->loop, axis));
    if (!own.least || !own.most || ej_domain_pins(domain, axis)) return false;
    if (ej_affine_same_terms(own.least, own.most)) return true;
    const ej_affine *skipped =
        ej_affine_add(ej_indices_algebra(nest->indices), EJ_I64, own.least, -1, begin);
    int64_t reach = distance.least == distance.most ? llabs(distance.most % INT32_MAX) : 0;
    return own.least->range.most <= reach + MOST_BORDER ||
           (skipped && skipped->range.most <= reach + MOST_BORDER);
}

static bool is_link(const ej_search *search, const ej_group *a, const ej_group *b,
                    const ej_distance *distance) {
    if (!a->reference || !b->reference) return true;
    for (uint32_t axis = 0; axis < search->nest->axes; axis++)
        if (ej_distance_axes(distance, search->nest->axes) >> axis & 1 &&
            !(has_room(search->nest, a->footprint.domain, axis, distance->axes[axis]) &&
              has_room(search->nest, b->footprint.domain, axis, distance->axes[axis])))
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

/* What an index is away from the borders. `max(i - 1, 0)` and `(i - 1) % n` are then both `i - 1`.
 */
static const ej_affine *interior_of(const ej_sharing *s, const ej_affine *form) {
    if (!form || form->term_count != 1 || form->constant || form->terms->factor != 1) return form;
    const ej_affine *symbol = form->terms->symbol;
    if (symbol->node ||
        (symbol->op != EJ_OP_MIN && symbol->op != EJ_OP_MAX && symbol->op != EJ_OP_MOD))
        return form;
    bool is_swapped =
        symbol->op != EJ_OP_MOD && !ej_nest_form_varies(symbol->operands[0], &s->nest);
    const ej_affine *inner = symbol->operands[is_swapped], *border = symbol->operands[!is_swapped];
    if (ej_nest_form_varies(border, &s->nest)) return form;
    ej_algebra *algebra = ej_indices_algebra(s->indices);
    if (symbol->op == EJ_OP_MOD) { /* as in `(i - 1 + n) % n` */
        const ej_affine *less = ej_affine_add(algebra, EJ_I64, inner, -1, border);
        if (less && less->term_count <= inner->term_count &&
            llabs(less->constant / 2) <= llabs(inner->constant / 2))
            inner = less;
    }
    return interior_of(s, ej_affine_retype(algebra, EJ_I64, inner));
}

/* A copy of a leaf with the subscripts that it has there, if those are regular; or NULL. */
static ej_group *interior_leaf(const ej_sharing *s, const ej_group *leaf) {
    ej_reference *inner = ej_arena_copy(s->arena, leaf->reference, sizeof *inner);
    uint32_t rank = ej_reference_rank(inner);
    inner->subscripts = EJ_NEW(s->arena, const ej_affine *, rank);
    ej_subscript *subscripts = EJ_NEW(s->arena, ej_subscript, rank);
    for (uint32_t i = 0; i < rank; i++)
        subscripts[i].low = subscripts[i].high = inner->subscripts[i] =
            interior_of(s, leaf->reference->subscripts[i]);
    if (!(ej_reference_marks(s, inner) & EJ_MARK_REGULAR)) return NULL;
    ej_group *copy = ej_arena_copy(s->arena, leaf, sizeof *leaf);
    copy->reference = inner;
    copy->footprint.subscripts = subscripts;
    return copy;
}

static uint32_t chained_axes(const ej_sharing *s, const ej_memory_references *memory) {
    EJ_VEC(ej_group *) regular = {0};
    EJ_EACH(leaf, memory->leaves) {
        ej_group *own = (*leaf)->marks & EJ_MARK_REGULAR ? *leaf : interior_leaf(s, *leaf);
        if (own) EJ_PUSH(s->arena, regular, own);
    }
    if (regular.count) ej_groups_sort(regular.items, regular.count, &s->nest);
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
