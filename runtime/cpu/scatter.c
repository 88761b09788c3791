#include "runtime/cpu/scatter.h"

#include <string.h>

#include "runtime/slot.h"

enum {
    /* An atomic add costs more than merging this many components, even when no thread contends. */
    MERGED_PER_UPDATE = 8,
    ATOMIC_TICKS = 20,
    MERGED_BYTES_PER_TICK = 8,  /* of copies that are too large for the caches near a core */
    LONG_MERGE_BYTES = 1 << 21, /* merging less is as quick as finding out whether it pays */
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

/* The compiler cannot know how often a branch skips the adds, as it does in contact handling. So a
 * loop that faces a long merge begins with atomics, a slice at a time, and keeps to them while it
 * is on course to end in less time than the merge alone would take. If every iteration adds, that
 * stops after one slice, which is short beside the merge.
 *
 * This leaves `loop` with the iterations that remain, and gives the ticks that the others took. */
static uint64_t run_while_adds_are_rare(ej_pool *pool, ej_loop *loop, uint32_t updates,
                                        float merge_ticks) {
    enum { FIRST_SHARE_OF_MERGE = 8, MOST_SLICES = 32 };
    float all = (float)loop->iterations, guess = loop->cycles / all;
    /* So many iterations take as long as the merge, if each makes all its adds. */
    float matching = merge_ticks / EJ_MAX(guess, (float)updates * ATOMIC_TICKS);
    float size = matching / FIRST_SHARE_OF_MERGE;
    uint64_t ticks = 0;
    while (loop->iterations && size >= 1) {
        float share_done = 1 - (float)loop->iterations / all;
        if ((float)ticks > merge_ticks * (share_done + 0.5f / FIRST_SHARE_OF_MERGE)) break;
        ej_loop slice = *loop;
        int64_t whole_lanes = ej_divide_up((int64_t)size, loop->lanes) * loop->lanes;
        slice.iterations = loop->iterations < 2 * whole_lanes ? loop->iterations : whole_lanes;
        slice.cycles = guess * (float)slice.iterations;
        ticks += ej_pool_run(pool, &slice);
        size = EJ_MAX(2 * matching, all / MOST_SLICES);
        loop->first += slice.iterations;
        loop->iterations -= slice.iterations;
        loop->cycles = guess * (float)loop->iterations;
    }
    return ticks;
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
    size_t all_bytes = copy_bytes * (threads - 1);
    bool pays = threads <= MOST_THREADS && all_bytes <= MOST_COPIED_BYTES &&
                merged <= (double)loop.iterations * task->scatter_updates * MERGED_PER_UPDATE;
    uint64_t ticks = 0;
    if (pays && all_bytes >= LONG_MERGE_BYTES) {
        ticks = run_while_adds_are_rare(pool, &loop, task->scatter_updates,
                                        (float)all_bytes / MERGED_BYTES_PER_TICK);
        if (!loop.iterations) return ticks;
    }
    ej_scratch *scratch = pays && threads > 1 ? ej_pool_take_scratch(pool, all_bytes) : NULL;
    if (!scratch && threads > 1) return ticks + ej_pool_run(pool, &loop);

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
    ticks += ej_pool_run(pool, &loop);
    for (uint32_t i = 0; scratch && i < count; i++)
        if (components[i])
            ej_pool_run(pool,
                        &(ej_loop){merge_range, &merges[i], (int64_t)components[i],
                                   CACHE_LINE_BYTES, (float)components[i] * (float)(threads - 1)});
    if (scratch) ej_pool_return_scratch(pool, scratch);
    return ticks;
}
