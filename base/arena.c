#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ej_arena_chunk {
    struct ej_arena_chunk *next;
};

/* Chunks double, so that a small artifact takes little and a large kernel calls malloc rarely. */
enum { FIRST_CHUNK_BYTES = 1024, LARGEST_CHUNK_BYTES = 1 << 20 };

void *ej_heap_alloc(size_t size_bytes) {
    void *memory = calloc(1, EJ_MAX(size_bytes, 1));
    if (!memory) abort();
    return memory;
}

void *ej_heap_resize(void *memory, size_t size_bytes) {
    void *moved = realloc(memory, EJ_MAX(size_bytes, 1));
    if (!moved) abort();
    return moved;
}

void *ej_arena_alloc(ej_arena *arena, size_t size_bytes) {
    size_bytes = ej_align_up(size_bytes, 8);
    if (!arena->next || size_bytes > arena->left_bytes) {
        size_t usual = EJ_MIN(EJ_MAX(arena->total_bytes, FIRST_CHUNK_BYTES), LARGEST_CHUNK_BYTES);
        size_t room = EJ_MAX(size_bytes, usual);
        struct ej_arena_chunk *chunk = ej_heap_alloc(sizeof *chunk + room);
        chunk->next = arena->chunks;
        *arena = (ej_arena){chunk, (char *)(chunk + 1), room, arena->total_bytes + room};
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
    while (arena->chunks) {
        struct ej_arena_chunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    *arena = (ej_arena){0};
}

void *ej_vec_grow(ej_arena *arena, const void *items, uint32_t *capacity, size_t item_bytes) {
    uint32_t old = *capacity;
    *capacity = old ? 2 * old : 4;
    void *grown = ej_arena_alloc(arena, *capacity * item_bytes);
    return old ? memcpy(grown, items, old * item_bytes) : grown;
}
