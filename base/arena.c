#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Chunks double, so that a small artifact takes little and a large kernel calls malloc rarely. */
enum { FIRST_CHUNK_BYTES = 1024, LARGEST_CHUNK_BYTES = 1 << 20 };

void *ej_arena_alloc(ej_arena *arena, size_t size_bytes) {
    size_bytes = ej_align_up(size_bytes, 8);
    if (!arena->next || size_bytes > arena->left_bytes) {
        size_t usual = EJ_MIN(EJ_MAX(arena->total_bytes, FIRST_CHUNK_BYTES), LARGEST_CHUNK_BYTES);
        size_t room = EJ_MAX(size_bytes, usual);
        ej_chunk *chunk = ej_heap_alloc(sizeof *chunk + room), *first = arena->chunks ?: chunk;
        if (chunk == first) {
            ej_chunks_watch(first, arena);
        } else {
            chunk->next = first->next;
            first->next = chunk;
        }
        *arena = (ej_arena){first, (char *)(chunk + 1), room, arena->total_bytes + room};
    }
    void *memory = arena->next;
    arena->next += size_bytes;
    arena->left_bytes -= size_bytes;
    return memory;
}

void *ej_arena_copy(ej_arena *arena, const void *data, size_t size_bytes) {
    void *copy = ej_arena_alloc(arena, size_bytes);
    return size_bytes ? memcpy(copy, data, size_bytes) : copy;
}

char *ej_arena_format(ej_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = ej_arena_alloc(arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void ej_arena_fini(ej_arena *arena) {
    ej_chunks_release(arena->chunks);
    *arena = (ej_arena){0};
}

/* A vector doubles, and the arena still holds each of its earlier sizes. */
ej_status ej_arena_require_growth(ej_arena *arena, ej_diag *diag) {
    if (arena->has_room_to_grow) return EJ_OK;
    ej_status status = ej_heap_require(arena->total_bytes, diag);
    arena->has_room_to_grow = status == EJ_OK;
    return status;
}

void *ej_vec_grow(ej_arena *arena, const void *items, uint32_t *capacity, size_t item_bytes) {
    uint32_t old = *capacity, wanted = old ? 2 * old : 4;
    void *grown = ej_arena_alloc(arena, wanted * item_bytes);
    *capacity = wanted;
    return old ? memcpy(grown, items, old * item_bytes) : grown;
}
