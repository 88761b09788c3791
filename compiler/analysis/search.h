/* Finding the references that meet, without comparing every pair.
 *
 * The references to one memory are the leaves of a balanced tree, sorted so that similar ones are
 * neighbours. Each group in the tree has a footprint that covers its leaves. A search opens two
 * groups only if those footprints may meet, so it finds just what a comparison of all pairs would,
 * and for the loops that people write, after a few comparisons for each reference. */
#ifndef EJ_COMPILER_SEARCH_H
#define EJ_COMPILER_SEARCH_H

#include "compiler/analysis/meeting.h"
#include "compiler/analysis/references.h"

/* What a reference does. An update is an atomic that does not swap and whose result is not used. It
 * has a kind for each op. Two updates of one kind give the same result in either order. */
enum {
    EJ_KIND_LOAD = 1 << 0,
    EJ_KIND_STORE = 1 << 1,
    EJ_KIND_EXCHANGE = 1 << 2, /* any other atomic */
    EJ_KIND_UPDATE = 1 << 3    /* the first of them */
};

typedef struct ej_group {
    ej_footprint footprint;
    uint32_t kinds;
    /* If all its references store one invariant value, as a flag's do, this stands for the value.
     */
    const void *flag;
    uint64_t first, last; /* over all its references */
    uint32_t marks;       /* those of all its references; the searcher gives them their meaning */
    bool is_in_turns;     /* all of them are */
    const ej_reference *reference;    /* of a leaf */
    const struct ej_group *halves[2]; /* of any other */
} ej_group;

/* Orders leaves by their subscripts' terms, so that those with the same terms are together. It
 * passes over the counters of inner loops, which have different names in different loops. */
int ej_group_compare_terms(const ej_group *a, const ej_group *b, const ej_nest *nest);

/* Sorts one or more leaves. */
void ej_groups_sort(ej_group **leaves, uint32_t count, const ej_nest *nest);
const ej_group *ej_groups_join(ej_group *const *leaves, uint32_t count, const ej_nest *nest,
                               const ej_domain *whole, ej_arena *arena);

/* Whether the order of two references cannot matter, for any two of these groups. */
bool ej_groups_commute(const ej_group *a, const ej_group *b);

typedef struct ej_search ej_search;
struct ej_search {
    const ej_nest *nest;
    /* How many more comparisons it may make. With none left it finds any pair that is a candidate,
     * which costs the loop its speed and never its result. */
    uint64_t *comparisons;
    ej_distance within; /* the distances of interest */
    /* These may be NULL, for yes. Each is asked of groups as well as leaves, and must not say no of
     * two groups if it would say yes of two of their leaves. Pairs that commute are never wanted.
     */
    bool (*is_candidate)(const ej_search *self, const ej_group *a, const ej_group *b);
    bool (*is_wanted)(const ej_search *self, const ej_group *a, const ej_group *b,
                      const ej_distance *distance);
    bool wants_commuting;
    uint32_t axes; /* if it is not 0, a wanted distance is other than zero on one of these axes */

    ej_distance found; /* the distance of the pair that was found */
};

/* Whether a leaf of `a` meets one of `b` in a way that the search wants. */
bool ej_search_finds(ej_search *search, const ej_group *a, const ej_group *b);

#endif
