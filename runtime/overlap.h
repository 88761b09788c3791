/* Finding out, at each launch, which written arrays may share memory with others in use. */
#ifndef EJ_RUNTIME_OVERLAP_H
#define EJ_RUNTIME_OVERLAP_H

#include "base/artifact.h"

typedef struct {
    struct ej_watched_array
        *arrays; /* those in use but the later ones of a group, the written first */
    uint32_t count, written_count;
    bool has_groups;
    struct ej_placed_array *by_address; /* as of the last launch; NULL if pairs are few */
    _Atomic bool is_sorting;            /* a thread has `by_address` */
} ej_overlap_plan;

/* Takes zeroed storage. The plan borrows the artifact's leaves, and lives in `arena`. */
void ej_overlap_plan_init(ej_overlap_plan *plan, const ej_artifact *artifact, ej_arena *arena);

/* See ej_code_suits_overlap. */
bool ej_overlap_is_as_assumed(ej_overlap_plan *plan, const char *block);

/* Sets a number for each leaf, as ej_leaf_sharing gives it, that describes the arrays in `block`.
 */
void ej_overlap_find_groups(const ej_artifact *artifact, const char *block, uint32_t *sharing);

#endif
