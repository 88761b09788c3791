#include "runtime/scatter.h"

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

/* Leaves the copy zeroed for the next launch, and does not touch a component that got nothing. */
#define MERGE(type)                                                \
    for (int64_t i = begin; i < end; i++) {                        \
        type *part = (type *)copy + i;                             \
        if (*part != 0) ((type *)m->array)[i] += *part, *part = 0; \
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

static size_t components_of(const ej_leaf *leaf, const char *block) {
    size_t count = ej_type_components(leaf->type);
    for (uint32_t axis = 0; axis < leaf->ndim; axis++)
        count *= (size_t)ej_slot_extent(block + leaf->offset, axis);
    return count;
}

uint64_t ej_scatter_run(const ej_artifact *artifact, const ej_task *task, ej_loop loop,
                        ej_pool *pool) {
    uint32_t threads = pool ? ej_pool_size(pool) : 1, count = task->scatter_count;
    merge merges[EJ_MAX_SCATTERS];
    size_t components[EJ_MAX_SCATTERS], starts[EJ_MAX_SCATTERS], copy_bytes = 0, all_components = 0;
    for (uint32_t i = 0; i < count; i++) {
        const ej_leaf *leaf = &artifact->leaves.items[task->scatters[i]];
        merges[i] = (merge){leaf->type.dtype, *(char **)((char *)loop.block + leaf->offset),
                            .copy_count = threads - 1};
        all_components += components[i] = components_of(leaf, loop.block);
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
        merges[i].copies = scratch->zeros + starts[i];
        merges[i].copy_bytes = copy_bytes;
        for (uint32_t thread = 1; thread < threads; thread++)
            targets[thread * count + i] = merges[i].copies + (thread - 1) * copy_bytes;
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
