/* Arenas: memory that is handed out in pieces and released whole, and vectors that grow in it.
 * No allocation gives NULL: base/heap.h says what happens when memory runs out. */
#ifndef EJ_BASE_ARENA_H
#define EJ_BASE_ARENA_H

#include <stddef.h>
#include <stdint.h>

#include "base/heap.h"

#define EJ_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define EJ_MIN(a, b) ((a) < (b) ? (a) : (b))
#define EJ_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For a positive count. */
static inline int64_t ej_divide_up(int64_t count, int64_t divisor) {
    return (count - 1) / divisor + 1;
}

static inline size_t ej_align_up(size_t size, size_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}

/* Zero-initialise to begin. */
typedef struct {
    ej_chunk *chunks;
    char *next;
    size_t left_bytes, total_bytes;
    bool has_room_to_grow; /* as found since it took its last chunk */
} ej_arena;

/* Zeroed memory, aligned to 8 bytes. Never NULL. */
void *ej_arena_alloc(ej_arena *arena, size_t size_bytes);
void *ej_arena_copy(ej_arena *arena, const void *data, size_t size_bytes);
char *ej_arena_format(ej_arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void ej_arena_fini(ej_arena *arena);

/* For a loop with no guard that fills an arena: ej_heap_require of as much as any of its vectors
 * could next ask for. It costs one test, unless the arena has grown. */
ej_status ej_arena_require_growth(ej_arena *arena, ej_diag *diag);

#define EJ_NEW(arena, type, count) ((type *)ej_arena_alloc(arena, sizeof(type) * (count)))

/* A vector in an arena. Zero-initialise to begin. Growing moves the items, but leaves the old ones
 * readable. */
#define EJ_VEC(type)              \
    struct {                      \
        type *items;              \
        uint32_t count, capacity; \
    }

void *ej_vec_grow(ej_arena *arena, const void *items, uint32_t *capacity, size_t item_bytes);

/* Evaluates the item first, so that computing it may push to the same vector. */
#define EJ_PUSH(arena, vec, ...)                                                                 \
    do {                                                                                         \
        __typeof__(*(vec).items) pushed_ = (__VA_ARGS__);                                        \
        if ((vec).count == (vec).capacity)                                                       \
            (vec).items = (__typeof__((vec).items))ej_vec_grow(arena, (const void *)(vec).items, \
                                                               &(vec).capacity, sizeof pushed_); \
        (vec).items[(vec).count++] = pushed_;                                                    \
    } while (0)

#define EJ_LAST(vec) ((vec).items[(vec).count - 1])

/* Declares `item` as a pointer to each item that the vector held when the loop began. */
#define EJ_EACH(item, vec)                                                        \
    for (__typeof__(*(vec).items) *item = (vec).items,                            \
                                  *item##_end = item ? item + (vec).count : item; \
         item != item##_end; item++)

#endif
