/* Loading an artifact and running it. This is the hot path of every front end: nothing here
 * allocates once the code is loaded. */
#ifndef EJ_RUNTIME_LAUNCH_H
#define EJ_RUNTIME_LAUNCH_H

#include "base/artifact.h"
#include "runtime/array.h"

typedef struct ej_code ej_code;

/* Copies what it needs of `stored`. Fails if that is malformed or for a CPU better than this one.
 */
ej_status ej_code_load(ej_span stored, ej_code **code, ej_diag *diag);
void ej_code_destroy(ej_code *code);

/* Valid as long as the code. Its image is the loaded one. */
const ej_artifact *ej_code_artifact(const ej_code *code);

/* Whether `array` has the leaf's dtype, number of axes and element shape, no extent past the limit,
 * and is writable if the leaf is written. It does not look at the layout. */
bool ej_leaf_accepts(const ej_leaf *leaf, const ej_array *array);

/* Says why not, naming the leaf's path, what it got and what it needs. Gives EJ_ERROR_ARGUMENT. */
ej_status ej_leaf_reject(const ej_leaf *leaf, const ej_array *array, ej_diag *diag);

/* Fills the slot of a used leaf with an array that it accepts and whose layout it covers. */
void ej_block_set_array(void *block, const ej_leaf *leaf, const ej_array *array);

/* Whether the arrays in `block` break the code's assumption that written ones are disjoint. It may
 * say so of interleaved arrays that share no byte. False if the code assumes nothing. */
bool ej_code_needs_overlap(ej_code *code, const void *block);

/* Told, at most once in a launch and on the calling thread, that what follows may take long. */
typedef struct ej_long_run {
    void (*begin)(struct ej_long_run *self);
} ej_long_run;

/* Prepares the block's header and runs the tasks. A short loop runs on the calling thread and a
 * long one on the pool. `long_run` may be NULL. False after a fault. Many threads may run one code
 * at once, each with its own block. */
bool ej_code_run(ej_code *code, void *block, ej_pool *pool, ej_long_run *long_run);

/* Describes the fault in `block`, with no location, and gives the index of its site. */
uint32_t ej_code_describe_fault(const ej_code *code, const void *block, ej_diag *diag);

#endif
