/* The table of targets: what each can do, and what that costs.
 *
 * The planner and the emitter ask a row for a capability ("has it masked loads of bytes?"), never
 * for a name. A new level of CPU therefore needs only a row here and a value of ej_cpu_target. */
#ifndef EJ_BASE_TARGET_H
#define EJ_BASE_TARGET_H

#include "base/types.h"

/* The distances and sizes that pay for a loop over more memory than the caches hold. */
typedef struct {
    uint32_t line_bytes;           /* of a cache line */
    uint32_t prefetch_bytes;       /* how far ahead to ask for one stream */
    uint32_t row_prefetch_bytes;   /* and for each of the many rows that go through a tile */
    uint32_t least_prefetch_bytes; /* of an array that is worth prefetching */
    uint32_t least_uncached_bytes; /* of one that is worth storing past the caches */
    uint32_t uncached_alignment;   /* what the narrowest store past the caches needs */
} ej_memory_costs;

typedef struct {
    const char *name; /* as options and bundles spell it */
    bool is_gpu;
    bool (*runs_here)(void); /* NULL for a GPU */

    /* What LLVM is told. A GPU has no `llvm_cpu`, since each device names its own. */
    const char *llvm_triple, *llvm_cpu, *llvm_features;

    uint32_t vector_bytes; /* of a register */
    /* The narrowest type that has masked loads and stores, or 0 if none has. For narrower ones,
     * LLVM emits a branch for each lane. */
    uint32_t least_masked_bytes;
    bool has_gathers;        /* of 32 and 64 bits */
    bool has_mask_registers; /* so that running under a mask costs next to nothing */
    bool has_fma;
    bool has_rsqrt_estimate;    /* that is right for zeros, infinities and subnormals */
    bool converts_i64_vectors;  /* to and from f64 */
    bool has_wide_byte_vectors; /* arithmetic on bytes fills a register of 64 */

    /* How the names of SLEEF's functions end, for vectors of 16, 32 and 64 bytes. */
    const char *sleef_suffixes[3];

    /* Faults of LLVM 22 that the emitter works round: see docs/architecture.md. */
    bool llvm_widens_masked_stores, llvm_keeps_nan_in_min, llvm_loses_sign_of_zero,
        llvm_unmasks_loads;

    ej_memory_costs memory;
} ej_target;

/* The row of a level of CPU. It is NULL for EJ_CPU_NATIVE, and for a number past the last level.
 * Each level runs the code of those before it. */
const ej_target *ej_cpu_row(ej_cpu_target level);

/* The row that code is generated for, under resolved options. */
const ej_target *ej_target_of(const ej_options *options);

/* The last level that this CPU runs, or EJ_CPU_NATIVE if it runs none. */
ej_cpu_target ej_cpu_best_target(void);

static inline bool ej_target_masks(const ej_target *target, ej_dtype dtype) {
    return target->least_masked_bytes && ej_dtype_bytes(dtype) >= target->least_masked_bytes;
}

#endif
