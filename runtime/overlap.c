/* Each array is taken as the range from its lowest byte to its highest. A few are compared in
 * pairs. Many are swept in order of address, and that order is kept, so that a launch with the same
 * arrays as the last sorts nothing. The arrays of a group count as one, with the range of them all.
 */
#include "runtime/overlap.h"

#include <stdatomic.h>
#include <string.h>

#include "runtime/slot.h"

enum { MOST_PAIRED_WRITES = 3 }; /* each is a pass over the arrays; a sweep costs about three */

typedef struct {
    uintptr_t begin, end; /* both 0 if the array is empty */
} byte_range;

typedef struct ej_watched_array {
    uint32_t offset, ndim, element_bytes;
    bool is_strided;
    const ej_leaf *leaf;
    struct ej_watched_array *next; /* in its group */
} watched_array;

typedef struct ej_placed_array {
    byte_range range;
    uint32_t index;
} placed_array;

static bool is_in_use(const ej_leaf *leaf) {
    return leaf->is_array && leaf->offset && (leaf->is_read || leaf->is_written);
}

static watched_array watch(const ej_leaf *leaf) {
    return (watched_array){leaf->offset, leaf->ndim, ej_type_bytes(leaf->type),
                           leaf->layout == EJ_LAYOUT_STRIDED, leaf};
}

static void watch_all(ej_overlap_plan *plan, const ej_artifact *artifact, bool written,
                      ej_arena *arena) {
    EJ_EACH(leaf, artifact->leaves) {
        if (!is_in_use(leaf) || (leaf->is_written || leaf->overlap) != written) continue;
        watched_array *first = NULL;
        for (uint32_t i = 0; leaf->overlap && i < plan->count; i++)
            if (plan->arrays[i].leaf->overlap && plan->arrays[i].leaf->group == leaf->group)
                first = &plan->arrays[i];
        watched_array own = watch(leaf);
        if (first) {
            own.next = first->next;
            first->next = ej_arena_copy(arena, &own, sizeof own);
        } else {
            plan->arrays[plan->count++] = own;
        }
    }
}

void ej_overlap_plan_init(ej_overlap_plan *plan, const ej_artifact *artifact, ej_arena *arena) {
    plan->arrays = EJ_NEW(arena, watched_array, artifact->leaves.count);
    plan->has_groups = !artifact->assumes_disjoint;
    watch_all(plan, artifact, true, arena);
    plan->written_count = plan->count;
    watch_all(plan, artifact, false, arena);
    if (plan->written_count <= MOST_PAIRED_WRITES) return;
    plan->by_address = EJ_NEW(arena, placed_array, plan->count);
    for (uint32_t i = 0; i < plan->count; i++) plan->by_address[i].index = i;
}

static byte_range strided_range(const ej_leaf *leaf, const char *block) {
    ej_array array = ej_block_get_array(block, leaf);
    ej_byte_range range = ej_array_range(&array);
    return (byte_range){(uintptr_t)range.begin, (uintptr_t)range.end};
}

static inline byte_range range_of_one(const watched_array *array, const char *block) {
    const char *slot = block + array->offset;
    uintptr_t data = (uintptr_t)*(void *const *)slot, bytes = array->element_bytes;
    for (uint32_t axis = 0; axis < array->ndim; axis++) {
        uint32_t extent = (uint32_t)ej_slot_extent(slot, axis);
        if (!extent) return (byte_range){0};
        bytes *= extent;
    }
    if (array->is_strided) return strided_range(array->leaf, block);
    return (byte_range){data, data + bytes};
}

static byte_range range_of_group(const watched_array *array, const char *block) {
    byte_range all = {0};
    for (; array; array = array->next) {
        byte_range own = range_of_one(array, block);
        if (own.end)
            all = (byte_range){all.end ? EJ_MIN(all.begin, own.begin) : own.begin,
                               EJ_MAX(all.end, own.end)};
    }
    return all;
}

static inline byte_range range_of(const watched_array *array, const char *block) {
    return array->next ? range_of_group(array, block) : range_of_one(array, block);
}

static bool may_overlap_itself(const ej_leaf *leaf, const char *block) {
    ej_array array = ej_block_get_array(block, leaf);
    return ej_array_may_overlap_itself(&array);
}

static inline bool overlaps_itself(const watched_array *array, const char *block,
                                   byte_range range) {
    return array->is_strided && range.end && array->leaf->overlap != EJ_OVERLAP_ANY &&
           may_overlap_itself(array->leaf, block);
}

static bool may_share(const watched_array *a, const watched_array *b, const char *block) {
    byte_range one = range_of_one(a, block), other = range_of_one(b, block);
    if (one.begin >= other.end || other.begin >= one.end) return false;
    if (!a->is_strided || !b->is_strided) return true;
    ej_array first = ej_block_get_array(block, a->leaf),
             second = ej_block_get_array(block, b->leaf);
    return !ej_arrays_interleave(&first, &second) && !ej_arrays_interleave(&second, &first);
}

static bool groups_may_share(const watched_array *a, const watched_array *b, const char *block) {
    for (; a; a = a->next)
        for (const watched_array *other = b; other; other = other->next)
            if (may_share(a, other, block)) return true;
    return false;
}

static bool compare_pairs(const ej_overlap_plan *plan, const char *block) {
    for (uint32_t i = 0; i < plan->written_count; i++) {
        byte_range written = range_of(&plan->arrays[i], block);
        if (overlaps_itself(&plan->arrays[i], block, written)) return true;
        for (uint32_t j = i + 1; j < plan->count; j++) {
            byte_range other = range_of(&plan->arrays[j], block);
            if (written.begin < other.end && other.begin < written.end &&
                groups_may_share(&plan->arrays[i], &plan->arrays[j], block))
                return true;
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

static bool has_unexpected_overlap(ej_overlap_plan *plan, const char *block) {
    if (plan->by_address && !atomic_exchange(&plan->is_sorting, true)) {
        bool found = sweep(plan, block);
        atomic_store_explicit(&plan->is_sorting, false, memory_order_release);
        if (!found) return false; /* otherwise the arrays may only be interleaved */
    }
    return compare_pairs(plan, block);
}

/* ---- Groups ---- */

static bool are_same_view(const ej_leaf *a, const ej_leaf *b, const char *block) {
    if (!ej_type_equal(a->type, b->type) || a->ndim != b->ndim || a->layout != b->layout)
        return false;
    const char *first = block + a->offset, *second = block + b->offset;
    uint32_t strides = ej_slot_stride_offset(a, 0); /* after padding, which may hold anything */
    return memcmp(first, second, ej_slot_extent_offset(a->ndim)) == 0 &&
           memcmp(first + strides, second + strides, ej_slot_bytes(a) - strides) == 0;
}

/* Code for any overlap would serve the same view too, but it could not see a dependence there. */
static ej_overlap overlap_within(const watched_array *first, const char *block) {
    bool are_same = first->next && !(first->is_strided && may_overlap_itself(first->leaf, block));
    for (const watched_array *other = first->next; other; other = other->next)
        are_same &= are_same_view(first->leaf, other->leaf, block);
    return are_same ? EJ_OVERLAP_SAME : EJ_OVERLAP_ANY;
}

/* Whether the arrays still make one group. Code for a larger group than they need would be safe,
 * but a call would then see other dependences than it does in a new process. */
static bool is_connected(const watched_array *first, const char *block) {
    uint64_t reached = 1, all = 0;
    for (uint64_t visited = 0; visited != reached;) {
        uint32_t next = __builtin_ctzll(reached & ~visited);
        visited |= (uint64_t)1 << next;
        const watched_array *from = first;
        while (next--) from = from->next;
        uint64_t bit = 1; /* any arrays past the first 64 are taken to belong */
        for (const watched_array *to = first; to; to = to->next, bit <<= 1) {
            if (!bit) return true;
            all |= bit;
            if (!(reached & bit) && may_share(from, to, block)) reached |= bit;
        }
    }
    return reached == all;
}

bool ej_overlap_is_as_assumed(ej_overlap_plan *plan, const char *block) {
    for (uint32_t i = 0; plan->has_groups && i < plan->written_count; i++) {
        const watched_array *array = &plan->arrays[i];
        if (!array->next) continue;
        if (array->leaf->overlap != overlap_within(array, block) ||
            (array->leaf->overlap == EJ_OVERLAP_ANY && !is_connected(array, block)))
            return false;
    }
    return !has_unexpected_overlap(plan, block);
}

/* Of the arrays in use that are chained from `first`. */
static void name_group(const ej_artifact *artifact, const watched_array *first, const char *block,
                       uint32_t *sharing) {
    const ej_leaf *least = first->leaf;
    bool is_written = false;
    for (const watched_array *each = first; each; each = each->next) {
        least = EJ_MIN(least, each->leaf);
        is_written |= each->leaf->is_written;
    }
    if (!is_written ||
        !(first->next || (first->is_strided && may_overlap_itself(first->leaf, block))))
        return;
    ej_leaf named = {.overlap = overlap_within(first, block),
                     .group = (uint32_t)(least - artifact->leaves.items)};
    for (const watched_array *each = first; each; each = each->next)
        sharing[each->leaf - artifact->leaves.items] = ej_leaf_sharing(&named);
}

void ej_overlap_find_groups(const ej_artifact *artifact, const char *block, uint32_t *sharing) {
    ej_arena scratch = {0};
    watched_array *arrays = EJ_NEW(&scratch, watched_array, artifact->leaves.count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < artifact->leaves.count; i++) {
        sharing[i] = 0;
        if (is_in_use(&artifact->leaves.items[i]))
            arrays[count++] = watch(&artifact->leaves.items[i]);
    }
    /* Each group is gathered at the front of what is left, by a search from its first array. */
    for (uint32_t first = 0, end; first < count; first = end) {
        end = first + 1;
        for (uint32_t member = first; member < end; member++)
            for (uint32_t other = end; other < count; other++) {
                if (!may_share(&arrays[member], &arrays[other], block)) continue;
                watched_array found = arrays[other];
                arrays[other] = arrays[end];
                arrays[end++] = found;
            }
        for (uint32_t member = first + 1; member < end; member++)
            arrays[member - 1].next = &arrays[member];
        name_group(artifact, &arrays[first], block, sharing);
    }
    ej_arena_fini(&scratch);
}
