#include "base/target.h"

#include "base/arena.h"

static bool has_level_2(void) { return __builtin_cpu_supports("x86-64-v2"); }
static bool has_level_3(void) { return __builtin_cpu_supports("x86-64-v3"); }
static bool has_level_4(void) { return __builtin_cpu_supports("x86-64-v4"); }

/* The CPU's own prefetcher stops at the end of each page, so a stream is asked for a page ahead.
 * An array of less than 64 MiB may well be in a cache when the next kernel wants it. */
#define X86_64                                                                  \
    .llvm_triple = "x86_64-unknown-linux-gnu", .llvm_loses_sign_of_zero = true, \
    .memory = {.line_bytes = 64,                                                \
               .prefetch_bytes = 4096,                                          \
               .row_prefetch_bytes = 256,                                       \
               .least_prefetch_bytes = 8 << 20,                                 \
               .least_uncached_bytes = 64 << 20,                                \
               .uncached_alignment = 16}

static const ej_target cpus[] = {
    [EJ_CPU_SSE42] =
        {
            X86_64,
            .name = "sse4.2",
            .runs_here = has_level_2,
            .llvm_cpu = "x86-64-v2",
            .llvm_features = "",
            .vector_bytes = 16,
            .sleef_suffixes = {"sse4"},
        },
    [EJ_CPU_AVX2] =
        {
            X86_64,
            .name = "avx2",
            .runs_here = has_level_3,
            .llvm_cpu = "x86-64-v3",
            .llvm_features = "+fast-gather",
            .vector_bytes = 32,
            .least_masked_bytes = 4,
            .has_gathers = true,
            .has_fma = true,
            .sleef_suffixes = {"avx2128", "avx2"},
            .llvm_unmasks_loads = true,
        },
    [EJ_CPU_AVX512] =
        {
            X86_64,
            .name = "avx512",
            .runs_here = has_level_4,
            .llvm_cpu = "x86-64-v4",
            .llvm_features = "+fast-gather",
            .vector_bytes = 64,
            .least_masked_bytes = 1,
            .has_gathers = true,
            .has_mask_registers = true,
            .has_fma = true,
            .has_rsqrt_estimate = true,
            .converts_i64_vectors = true,
            .has_wide_byte_vectors = true,
            .sleef_suffixes = {"avx2128", "avx2", "avx512f"},
            .llvm_widens_masked_stores = true,
            .llvm_keeps_nan_in_min = true,
        },
};

/* A thread of a GPU has no vectors. Its "lanes" are iterations that are unrolled together. */
static const ej_target cuda = {
    .name = "cuda",
    .is_gpu = true,
    .llvm_triple = "nvptx64-nvidia-cuda",
    .vector_bytes = 4,
    .has_mask_registers = true,
    .has_fma = true,
};

const ej_target *ej_cpu_row(ej_cpu_target level) {
    return level != EJ_CPU_NATIVE && (size_t)level < EJ_COUNT_OF(cpus) ? &cpus[level] : NULL;
}

const ej_target *ej_target_of(const ej_options *options) {
    return options->arch == EJ_ARCH_CUDA ? &cuda : ej_cpu_row(options->cpu_target);
}

ej_cpu_target ej_cpu_best_target(void) {
    size_t level = EJ_COUNT_OF(cpus) - 1;
    while (level != EJ_CPU_NATIVE && !cpus[level].runs_here()) level--;
    return (ej_cpu_target)level;
}
