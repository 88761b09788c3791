#include "compiler/analysis/search.h"

#include <stdlib.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* ---- Building the tree ---- */

/* The next term from `*next` on that is not an inner loop's counter, or NULL. */
static const ej_term *take_term(const ej_affine *form, uint32_t *next, const ej_nest *nest) {
    while (form && *next < form->term_count) {
        const ej_term *term = &form->terms[(*next)++];
        if (term->symbol->op != EJ_OP_INDEX || term->symbol->variation.level <= 2 * nest->depth)
            return term;
    }
    return NULL;
}

static int compare_forms(const ej_affine *a, const ej_affine *b, const ej_nest *nest) {
    for (uint32_t i = 0, k = 0; a != b;) {
        const ej_term *left = take_term(a, &i, nest), *right = take_term(b, &k, nest);
        if (!left || !right) return COMPARE(left != NULL, right != NULL);
        int order =
            COMPARE(left->symbol->id, right->symbol->id) ?: COMPARE(left->factor, right->factor);
        if (order) return order;
    }
    return 0;
}

int ej_group_compare_terms(const ej_group *a, const ej_group *b, const ej_nest *nest) {
    int order = COMPARE(ej_reference_rank(a->reference), ej_reference_rank(b->reference));
    for (uint32_t i = 0; !order && i < ej_reference_rank(a->reference); i++)
        order = compare_forms(a->reference->subscripts[i], b->reference->subscripts[i], nest);
    return order;
}

static int compare_leaves(const void *first, const void *second, void *nest) {
    const ej_group *a = *(ej_group *const *)first, *b = *(ej_group *const *)second;
    int order = ej_group_compare_terms(a, b, nest) ?: COMPARE(a->kinds, b->kinds);
    for (uint32_t i = 0; !order && i < ej_reference_rank(a->reference); i++) {
        const ej_affine *left = a->reference->subscripts[i], *right = b->reference->subscripts[i];
        order = COMPARE(left ? left->constant : 0, right ? right->constant : 0);
    }
    return order ?: COMPARE(a->reference, b->reference);
}

void ej_groups_sort(ej_group **leaves, uint32_t count, const ej_nest *nest) {
    qsort_r((void *)leaves, count, sizeof *leaves, compare_leaves, (void *)nest);
}

const ej_group *ej_groups_join(ej_group *const *leaves, uint32_t count, const ej_nest *nest,
                               const ej_domain *whole, ej_arena *arena) {
    if (count == 1) return leaves[0];
    const ej_group *a = ej_groups_join(leaves, count / 2, nest, whole, arena);
    const ej_group *b = ej_groups_join(leaves + count / 2, count - count / 2, nest, whole, arena);
    ej_group both = {.footprint = ej_footprint_join(nest, a->footprint, b->footprint, whole, arena),
                     .kinds = a->kinds | b->kinds,
                     .flag = a->flag == b->flag ? a->flag : NULL,
                     .first = EJ_MIN(a->first, b->first),
                     .last = EJ_MAX(a->last, b->last),
                     .marks = a->marks | b->marks,
                     .is_in_turns = a->is_in_turns && b->is_in_turns,
                     .halves = {a, b}};
    return ej_arena_copy(arena, &both, sizeof both);
}

/* ---- Searching ---- */

bool ej_groups_commute(const ej_group *a, const ej_group *b) {
    uint32_t kinds = a->kinds | b->kinds;
    bool is_one_kind = !(kinds & (kinds - 1));
    return (is_one_kind && (kinds == EJ_KIND_LOAD || kinds >= EJ_KIND_UPDATE)) ||
           (a->flag && a->flag == b->flag);
}

/* Opens the two groups in turn, so that both get smaller together. */
static bool finds(ej_search *search, const ej_group *a, const ej_group *b, bool opens_first) {
    if ((!search->wants_commuting && ej_groups_commute(a, b)) ||
        (search->is_candidate && !search->is_candidate(search, a, b)))
        return false;
    ej_distance *distance = &search->found;
    *distance = search->within;
    if (!*search->comparisons) return true;
    --*search->comparisons;
    if (!ej_may_meet(search->nest, a->footprint, b->footprint, distance) ||
        (search->axes && !(ej_distance_axes(distance, search->nest->axes) & search->axes)) ||
        (search->is_wanted && !search->is_wanted(search, a, b, distance)))
        return false;
    if (a->reference && b->reference) return true;
    if (b->reference || (opens_first && !a->reference))
        return finds(search, a->halves[0], b, false) || finds(search, a->halves[1], b, false);
    return finds(search, a, b->halves[0], true) || finds(search, a, b->halves[1], true);
}

bool ej_search_finds(ej_search *search, const ej_group *a, const ej_group *b) {
    return finds(search, a, b, true);
}
