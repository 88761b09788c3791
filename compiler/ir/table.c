#include "compiler/ir/table.h"

#include <string.h>

#include "base/hash.h"

typedef struct ej_table_entry {
    ej_span key;
    void *value;
} entry;

static entry **probe(const ej_table *table, ej_span key) {
    for (uint64_t i = ej_hash_span(key).low;; i++) {
        entry **found = &table->entries[i & (table->capacity - 1)];
        if (!*found) return found;
        ej_span other = (*found)->key;
        if (other.size == key.size && memcmp(other.data, key.data, key.size) == 0) return found;
    }
}

static void grow(ej_arena *arena, ej_table *table) {
    ej_table old = *table;
    table->capacity = EJ_MAX(2 * old.capacity, 64);
    table->entries = EJ_NEW(arena, entry *, table->capacity);
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.entries[i]) *probe(table, old.entries[i]->key) = old.entries[i];
}

void **ej_table_slot(ej_arena *arena, ej_table *table, ej_span key) {
    if (2 * table->count >= table->capacity) grow(arena, table);
    entry **found = probe(table, key);
    if (!*found) {
        *found = EJ_NEW(arena, entry, 1);
        (*found)->key = (ej_span){ej_arena_copy(arena, key.data, key.size), key.size};
        table->count++;
    }
    return &(*found)->value;
}
