/* A hash table from byte strings to pointers, in an arena. */
#ifndef EJ_COMPILER_TABLE_H
#define EJ_COMPILER_TABLE_H

#include "base/arena.h"
#include "base/bytes.h"

/* Zero-initialise to begin. */
typedef struct {
    struct ej_table_entry **entries;
    uint32_t count, capacity;
} ej_table;

/* Where the value of `key` is kept: NULL at first, and at an address that never changes. */
void **ej_table_slot(ej_arena *arena, ej_table *table, ej_span key);

#endif
