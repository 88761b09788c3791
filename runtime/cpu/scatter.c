#include "runtime/cpu/scatter.h"

#include <string.h>

#include "runtime/slot.h"

enum {
    /* An atomic add costs more than merging this many components, even when no thread contends. */
    MERGED_PER_UPDATE = 8,
    MOST_COPIED_BYTES = 1 << 28,
    MOST_THREADS = 128, /* beyond this, merging would take longer than the loop */
    CACHE_LINE_BYTES = 64
};

typedef struct {
    ej_dtype dtype;
    char *array, *copies;
    size_t copy_bytes; /* from one thread's copy to the next */
    uint32_t copy_count;
} merge;

/* Leaves the copy zeroed for the next launch, and does not touch a cache line that got nothing.
 * Subtracting the negative keeps a -0 that got nothing. */
#define MERGE(type)                                                          \
    for (int64_t i = begin; i < end; i += CACHE_LINE_BYTES / sizeof(type)) { \
        enum { COUNT = CACHE_LINE_BYTES / sizeof(type) };                    \
        type parts[COUNT], *sums = (type *)m->array + i;                     \
        if (!take_line(copy + i * sizeof(type), parts)) continue;            \
        if (end - i >= COUNT)                                                \
            for (int n = 0; n < COUNT; n++) sums[n] -= 0 - parts[n];         \
        else                                                                 \
            for (int n = 0; n < end - i; n++) sums[n] -= 0 - parts[n];       \
    }

/* Moves a line of a copy to `parts`, unless it is all zero. */
static inline bool take_line(char *line, void *parts) {
    uint64_t words[CACHE_LINE_BYTES / 8], any = 0;
    memcpy(words, line, sizeof words);
    for (size_t i = 0; i < EJ_COUNT_OF(words); i++) any |= words[i];
    if (!any) return false;
    memcpy(parts, words, sizeof words);
    memset(line, 0, sizeof words);
    return true;
}

static void merge_range(void *block, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    const merge *m = block;
    for (uint32_t k = 0; k < m->copy_count; k++) {
        char *copy = m->copies + k * m->copy_bytes;
        if (m->dtype == EJ_F32)
            MERGE(float)
        else if (m->dtype == EJ_F64)
            MERGE(double)
        else if (ej_dtype_bits(m->dtype) == 32)
            MERGE(uint32_t)
        else
            MERGE(uint64_t)
    }
}

/* The number of components that a scatter may reach, and how many lie before those. */
static size_t reach_of(const ej_artifact *artifact, const ej_leaf *leaf, ej_rows rows,
                       const char *block, size_t *before) {
    size_t row = ej_type_components(leaf->type);
    for (uint32_t axis = 1; axis < leaf->ndim; axis++)
        row *= (size_t)ej_slot_extent(block + leaf->offset, axis);
    int64_t extent = leaf->ndim ? ej_slot_extent(block + leaf->offset, 0) : 1, first = rows.first;
    if (rows.argument)
        first += *(const int32_t *)(block + artifact->leaves.items[rows.argument - 1].offset);
    bool has_rows = rows.count && first > INT32_MIN && first + rows.count <= INT32_MAX;
    int64_t end = has_rows ? EJ_MIN(first + rows.count, extent) : extent;
    first = has_rows ? EJ_MIN(EJ_MAX(first, 0), extent) : 0;
    *before = (size_t)first * row;
    return (size_t)EJ_MAX(end - first, 0) * row;
}

uint64_t ej_scatter_run(const ej_artifact *artifact, const ej_task *task, ej_loop loop,
                        ej_pool *pool) {
    uint32_t threads = pool ? ej_pool_size(pool) : 1, count = task->scatter_count;
    merge merges[EJ_MAX_SCATTERS];
    size_t skipped_bytes[EJ_MAX_SCATTERS];
    size_t components[EJ_MAX_SCATTERS], starts[EJ_MAX_SCATTERS], copy_bytes = 0, all_components = 0;
    for (uint32_t i = 0; i < count; i++) {
        const ej_leaf *leaf = &artifact->leaves.items[task->scatters[i]];
        merges[i] = (merge){leaf->type.dtype, *(char **)((char *)loop.block + leaf->offset),
                            .copy_count = threads - 1};
        all_components += components[i] =
            reach_of(artifact, leaf, task->scatter_rows[i], loop.block, &skipped_bytes[i]);
        skipped_bytes[i] *= ej_dtype_bytes(leaf->type.dtype);
        starts[i] = copy_bytes;
        copy_bytes +=
            ej_align_up(components[i] * ej_dtype_bytes(leaf->type.dtype), CACHE_LINE_BYTES);
    }
    double merged = (double)all_components * (threads - 1);
    bool pays = threads <= MOST_THREADS && copy_bytes * (threads - 1) <= MOST_COPIED_BYTES &&
                merged <= (double)loop.iterations * task->scatter_updates * MERGED_PER_UPDATE;
    ej_scratch *scratch =
        pays && threads > 1 ? ej_pool_take_scratch(pool, copy_bytes * (threads - 1)) : NULL;
    if (!scratch && threads > 1) return ej_pool_run(pool, &loop);

    void *targets[MOST_THREADS * EJ_MAX_SCATTERS];
    for (uint32_t i = 0; i < count; i++) {
        targets[i] = merges[i].array;
        if (!scratch) continue;
        merges[i].array += skipped_bytes[i];
        merges[i].copies = scratch->zeros + starts[i];
        merges[i].copy_bytes = copy_bytes;
        for (uint32_t thread = 1; thread < threads; thread++)
            targets[thread * count + i] =
                merges[i].copies + (thread - 1) * copy_bytes - skipped_bytes[i];
    }
    loop.targets = targets;
    loop.targets_per_thread = count;
    uint64_t ticks = ej_pool_run(pool, &loop);
    for (uint32_t i = 0; scratch && i < count; i++)
        if (components[i])
            ej_pool_run(pool,
                        &(ej_loop){merge_range, &merges[i], (int64_t)components[i],
                                   CACHE_LINE_BYTES, (float)components[i] * (float)(threads - 1)});
    if (scratch) ej_pool_return_scratch(pool, scratch);
    return ticks;
}
