/* Loading an artifact and running it. This is the hot path of every front end: nothing here
 * allocates once the code is loaded. */
#ifndef EJ_RUNTIME_LAUNCH_H
#define EJ_RUNTIME_LAUNCH_H

#include "base/hash.h"
#include "runtime/cuda/program.h"
#include "runtime/machine.h"
#include "runtime/slot.h"

typedef struct ej_code ej_code;

/* Copies what it needs of `stored`. Fails if that is malformed, or is for a better CPU than this
 * one. It borrows `machine` for as long as it lasts. */
ej_status ej_code_load(ej_span stored, const ej_machine *machine, ej_code **code, ej_diag *diag);
void ej_code_destroy(ej_code *code);

/* Valid as long as the code. On x64 its image is the loaded one. */
const ej_artifact *ej_code_artifact(const ej_code *code);

/* Whether the arrays in `block` break the code's assumption that written ones are disjoint. It may
 * say so of interleaved arrays that share no byte. False if the code assumes nothing. */
bool ej_code_needs_overlap(ej_code *code, const void *block);

/* Told, at most once in a launch and on the calling thread, that what follows may take long. */
typedef struct ej_long_run {
    void (*begin)(struct ej_long_run *self);
} ej_long_run;

/* For x64. Prepares the block's header and runs the tasks. A short loop runs on the calling thread
 * and a long one on the pool. `long_run` may be NULL. False after a fault or an interrupt. Many
 * threads may run one code at once, each with its own block. */
bool ej_code_run(ej_code *code, void *block, ej_long_run *long_run);

/* The seed of a launch, after `position` others have taken one. */
static inline uint64_t ej_launch_seed(int64_t random_seed, uint64_t position) {
    uint64_t state[] = {(uint64_t)random_seed, position};
    return ej_hash_span((ej_span){state, sizeof state}).low;
}

/* Describes why ej_code_run gave false, with no location. Gives the site's index, if it is a fault.
 */
uint32_t ej_code_describe_fault(const ej_code *code, const void *block, ej_diag *diag);

const ej_machine *ej_code_machine(const ej_code *code);

/* For CUDA; else NULL. */
ej_program *ej_code_program(const ej_code *code);

#endif
