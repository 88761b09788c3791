/* Claims, by which the processes and threads that miss on one kernel together compile it once: one
 * compiles while the others wait, and then find it in the store. A claim only saves work, so any
 * trouble with one ends in going on without it. */
#ifndef EJ_CACHE_CLAIM_H
#define EJ_CACHE_CLAIM_H

#include "base/hash.h"
#include "cache/folder.h"

/* Zero-initialise to begin. */
typedef struct {
    bool is_open;
    int descriptor;
    int64_t offset;

    /* While waiting: */
    int64_t began_ms, holder_ran_ms, holder_cpu_ns;
    int holder, holders_seen;
    unsigned pause_us;
} ej_claim;

/* Call it until it gives true: the claim is then held, or is not worth waiting for. Otherwise it
 * has slept for a few milliseconds. */
bool ej_claim_try(ej_claim *claim, const ej_folder *folder, ej_hash id);

/* Releases it, if it is held. */
void ej_claim_fini(ej_claim *claim);

#endif
