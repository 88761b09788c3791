/* The references of a loop: each access that its body or its callees make to memory that the loop
 * writes, with affine subscripts in terms of the loop's own values.
 *
 * A func has a summary, which is the same list in terms of its parameters. Each call puts its
 * arguments into that, so a loop has the same references whether its funcs are inlined or not. */
#ifndef EJ_COMPILER_REFERENCES_H
#define EJ_COMPILER_REFERENCES_H

#include "compiler/analysis/indices.h"

/* A test that control passes on its way to a reference. */
typedef struct {
    uint32_t outer;             /* the number of the test before it; the first is no test */
    const ej_affine *condition; /* NULL if it is not known */
    bool holds;
} ej_guard;

typedef struct {
    const ej_node *access;
    const ej_node
        *statement; /* in the loop's own function: the access, or the call that makes it */
    /* Its indices, then its component, as i64. One that is not known is NULL. */
    const ej_affine **subscripts;
    const ej_affine *value; /* that a store of an integer writes, if that is known */
    uint32_t guard;         /* the number of the last on its way */
    /* It runs between these two places in the order of one iteration. They are the same, unless it
     * is in an inner loop: then they are where that loop begins and ends. */
    uint64_t first, last;
    bool is_in_while;
    bool is_in_turns; /* see EJ_OP_TURNS */
    bool is_abridged; /* it stands for more calls than a summary holds */
} ej_reference;

static inline uint32_t ej_reference_rank(const ej_reference *reference) {
    return ej_access_axes(reference->access) + 1;
}

typedef struct {
    EJ_VEC(ej_reference) references; /* in the order of the text */
    EJ_VEC(ej_guard) guards;         /* each after its outer one */
    uint64_t length;                 /* of an iteration, in the units of `first` and `last` */
    const char *obstacle;            /* why lanes cannot run it, whatever it accesses; or NULL */
    bool has_atomic, has_thread_op, prints;
    bool may_stop;      /* a check other than an index's, or a call, may end it with a fault */
    bool skips, leaves; /* an exit may skip the rest of an iteration; may leave the loop */
} ej_summary;

typedef struct ej_summaries ej_summaries;

ej_summaries *ej_summaries_create(const ej_module *module, ej_effects *effects, ej_indices *indices,
                                  ej_arena *arena);

/* Of a `for` in the kernel. */
ej_summary ej_summarise_loop(ej_summaries *all, const ej_node *loop);

#endif
