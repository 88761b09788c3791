/* The inside of ej_sharing, for the files that answer its questions: sharing.c, certainty.c,
 * flags.c and updates.c. */
#ifndef EJ_COMPILER_MEMORIES_H
#define EJ_COMPILER_MEMORIES_H

#include "compiler/analysis/sharing.h"

/* A loop's references to one array or variable, or to several arrays that overlap. */
typedef struct {
    EJ_VEC(ej_group *) leaves; /* sorted as search.h says */
    const ej_group *root;
    const ej_reference *earliest, *latest; /* in the order of the text */
    enum { EJ_UNASKED, EJ_PRIVATE, EJ_SHARED } privacy;
} ej_memory_references;

typedef EJ_VEC(ej_memory_references *) ej_memory_list;

/* What is known of one node, or of one memory, in the loop with this stamp. */
typedef struct {
    uint32_t stamp;
    const ej_reference *reference; /* of an access directly in the loop */
    ej_memory_references *memory;
} ej_loop_facts;

struct ej_sharing {
    const ej_module *module;
    const ej_options *options;
    ej_arena *arena;
    ej_effects *effects;
    ej_indices *indices;
    ej_summaries *summaries;
    uint32_t *uses;   /* by node id */
    bool *is_checked; /* by node id: whether a check of an index has it as its index */
    ej_op *assumed;   /* by node id: 1 + the op of an update that it is taken for; or 0 */

    /* Of the loop. */
    ej_nest nest;
    ej_summary summary;
    const ej_domain **domains; /* by the guards' numbers; the first is the whole */
    ej_group *leaves;          /* one for each reference */
    ej_memory_list memories;
    /* The same, but that each of several arrays which overlap is apart, and taken at its word. */
    ej_memory_list arrays;
    uint64_t comparisons; /* that its searches may still make */
    EJ_VEC(const ej_affine *)
    first_counters; /* by the id of a form that stands for a kind of them */
    uint32_t stamp;
    ej_loop_facts *facts; /* by node id, or by the number of a memory */
};

/* The marks of a leaf: a bit for each axis along which many iterations reach its element; one if a
 * dependence that is not disproved between it and its like is certain; and from EJ_MARKS_SINGLED, a
 * bit for each axis that its index leaves out, but of which only one iteration reaches it. */
enum { EJ_MARK_REGULAR = 1 << EJ_MAX_AXES, EJ_MARKS_SINGLED = EJ_MAX_AXES + 1 };
uint32_t ej_reference_marks(const ej_sharing *sharing, const ej_reference *reference);

static inline const ej_group *ej_sharing_leaf(const ej_sharing *s, const ej_reference *reference) {
    return &s->leaves[reference - s->summary.references.items];
}

/* NULL if the loop does not write it. */
ej_memory_references *ej_sharing_memory(const ej_sharing *sharing, const ej_node *storage);

/* NULL unless the access is directly in the loop, and to memory that the loop writes. */
const ej_reference *ej_sharing_reference(const ej_sharing *sharing, const ej_node *access);

/* A search for any two iterations that differ on one of these axes. */
ej_search ej_sharing_search(const ej_sharing *sharing, uint32_t axes);

/* Whether no iteration reaches what another writes in this memory. */
bool ej_memory_is_private(const ej_sharing *sharing, ej_memory_references *memory);

/* Takes the load of each `if e > x { atomic_max(x, e) }` for part of that update. */
void ej_sharing_note_tested_extremes(ej_sharing *sharing);

/* Whether iterations only set it to one value, and test it to save themselves work. */
bool ej_memory_is_flag(const ej_sharing *sharing, const ej_memory_references *memory);

#endif
