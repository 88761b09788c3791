/* Finding out, at each launch, whether a written array may share memory with any array in use. */
#ifndef EJ_RUNTIME_OVERLAP_H
#define EJ_RUNTIME_OVERLAP_H

#include "base/artifact.h"

typedef struct {
    struct ej_watched_array *arrays; /* those that the code reads or writes, the written first */
    uint32_t count, written_count;
    struct ej_placed_array *by_address; /* as of the last launch; NULL if pairs are few */
    _Atomic bool is_sorting;            /* a thread has `by_address` */
} ej_overlap_plan;

/* Takes zeroed storage. The plan borrows the artifact's leaves, and lives in `arena`. */
void ej_overlap_plan_init(ej_overlap_plan *plan, const ej_artifact *artifact, ej_arena *arena);

/* See ej_code_needs_overlap. */
bool ej_overlap_found(ej_overlap_plan *plan, const char *block);

#endif
