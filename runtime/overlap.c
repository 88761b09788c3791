/* Each array is taken as the range from its lowest byte to its highest. A few are compared in
 * pairs. Many are swept in order of address, and that order is kept, so that a launch with the same
 * arrays as the last sorts nothing. */
#include "runtime/overlap.h"

#include <stdatomic.h>

#include "runtime/slot.h"

enum { MOST_PAIRED_WRITES = 3 }; /* each is a pass over the arrays; a sweep costs about three */

typedef struct {
    uintptr_t begin, end; /* both 0 if the array is empty */
} byte_range;

typedef struct ej_watched_array {
    uint32_t offset, ndim, element_bytes;
    const ej_leaf *strided; /* NULL if it is row-major */
} watched_array;

typedef struct ej_placed_array {
    byte_range range;
    uint32_t index;
} placed_array;

static void watch(ej_overlap_plan *plan, const ej_artifact *artifact, bool written) {
    EJ_EACH(leaf, artifact->leaves) {
        bool is_wanted = written ? leaf->is_written : leaf->is_read && !leaf->is_written;
        if (leaf->is_array && leaf->offset && is_wanted)
            plan->arrays[plan->count++] =
                (watched_array){leaf->offset, leaf->ndim, ej_type_bytes(leaf->type),
                                leaf->layout == EJ_LAYOUT_STRIDED ? leaf : NULL};
    }
}

void ej_overlap_plan_init(ej_overlap_plan *plan, const ej_artifact *artifact, ej_arena *arena) {
    if (!artifact->assumes_disjoint) return;
    plan->arrays = EJ_NEW(arena, watched_array, artifact->leaves.count);
    watch(plan, artifact, true);
    plan->written_count = plan->count;
    watch(plan, artifact, false);
    if (plan->written_count <= MOST_PAIRED_WRITES) return;
    plan->by_address = EJ_NEW(arena, placed_array, plan->count);
    for (uint32_t i = 0; i < plan->count; i++) plan->by_address[i].index = i;
}

static byte_range strided_range(const ej_leaf *leaf, const char *block) {
    ej_array array = ej_block_get_array(block, leaf);
    ej_byte_range range = ej_array_range(&array);
    return (byte_range){(uintptr_t)range.begin, (uintptr_t)range.end};
}

static inline byte_range range_of(const watched_array *array, const char *block) {
    const char *slot = block + array->offset;
    uintptr_t data = (uintptr_t)*(void *const *)slot, bytes = array->element_bytes;
    for (uint32_t axis = 0; axis < array->ndim; axis++) {
        uint32_t extent = (uint32_t)ej_slot_extent(slot, axis);
        if (!extent) return (byte_range){0};
        bytes *= extent;
    }
    if (array->strided) return strided_range(array->strided, block);
    return (byte_range){data, data + bytes};
}

static bool may_overlap_itself(const ej_leaf *leaf, const char *block) {
    ej_array array = ej_block_get_array(block, leaf);
    return ej_array_may_overlap_itself(&array);
}

static inline bool overlaps_itself(const watched_array *array, const char *block,
                                   byte_range range) {
    return array->strided && range.end && may_overlap_itself(array->strided, block);
}

static bool compare_pairs(const ej_overlap_plan *plan, const char *block) {
    for (uint32_t i = 0; i < plan->written_count; i++) {
        byte_range written = range_of(&plan->arrays[i], block);
        if (overlaps_itself(&plan->arrays[i], block, written)) return true;
        for (uint32_t j = i + 1; j < plan->count; j++) {
            byte_range other = range_of(&plan->arrays[j], block);
            if (written.begin < other.end && other.begin < written.end) return true;
        }
    }
    return false;
}

/* Shell sort, because qsort allocates. */
static void sort_by_address(placed_array *arrays, uint32_t count) {
    for (uint32_t gap = count; gap > 1;) {
        gap = gap / 3 + 1;
        for (uint32_t i = gap; i < count; i++) {
            placed_array moved = arrays[i];
            uint32_t to = i;
            for (; to >= gap && arrays[to - gap].range.begin > moved.range.begin; to -= gap)
                arrays[to] = arrays[to - gap];
            arrays[to] = moved;
        }
    }
}

static bool sweep(ej_overlap_plan *plan, const char *block) {
    placed_array *placed = plan->by_address;
    bool is_sorted = true;
    for (uint32_t i = 0; i < plan->count; i++) {
        placed[i].range = range_of(&plan->arrays[placed[i].index], block);
        is_sorted &= i == 0 || placed[i - 1].range.begin <= placed[i].range.begin;
    }
    if (!is_sorted) sort_by_address(placed, plan->count);

    uintptr_t used_end = 0, written_end = 0;
    for (uint32_t i = 0; i < plan->count; i++) {
        byte_range range = placed[i].range;
        if (placed[i].index < plan->written_count) {
            if (range.begin < used_end) return true;
            if (overlaps_itself(&plan->arrays[placed[i].index], block, range)) return true;
            written_end = range.end;
        } else if (range.begin < written_end) {
            return true;
        }
        used_end = EJ_MAX(used_end, range.end);
    }
    return false;
}

bool ej_overlap_found(ej_overlap_plan *plan, const char *block) {
    if (!plan->by_address || atomic_exchange(&plan->is_sorting, true))
        return compare_pairs(plan, block);
    bool found = sweep(plan, block);
    atomic_store_explicit(&plan->is_sorting, false, memory_order_release);
    return found;
}
