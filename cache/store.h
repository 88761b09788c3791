/* The store: artifacts by id, and manifests by key, both opaque and both checksummed. A store that
 * is damaged, locked, full or missing only misses, and counts a store error. It may be used from
 * many threads at once, and on both sides of a `fork`. */
#ifndef EJ_CACHE_STORE_H
#define EJ_CACHE_STORE_H

#include "base/arena.h"
#include "base/hash.h"
#include "emberjit/emberjit.h"

/* The versions of its callees and captured values that a kernel can switch between and still be
 * found by its source. A miss validates all of them. */
enum { EJ_MANIFESTS_PER_KEY = 16 };

typedef struct ej_store ej_store;

/* Touches no file yet. Without `offline_cache` it keeps nothing but counters. */
ej_store *ej_store_create(const ej_options *options);
void ej_store_destroy(ej_store *store);

/* NULL if there is none. */
const char *ej_store_folder(const ej_store *store);
const char *ej_store_read_only_folder(const ej_store *store);

#define EJ_COUNTER_AS_ENUM(name, ...) EJ_COUNTER_##name,
typedef enum { EJ_COUNTERS(EJ_COUNTER_AS_ENUM) EJ_COUNTER_COUNT } ej_counter;

/* Counts, and times of use, reach the folder with the next put, at destruction or at exit. */
void ej_store_count(ej_store *store, ej_counter counter);
ej_counters ej_store_counters(ej_store *store);

typedef EJ_VEC(ej_span) ej_span_list;

/* The manifests under `key`, newest first, in `arena`. */
ej_span_list ej_store_get_manifests(ej_store *store, ej_hash key, ej_arena *arena);

/* The artifact, in `arena`, which now counts as used; or an empty span. */
ej_span ej_store_get_artifact(ej_store *store, ej_hash id, ej_arena *arena);

/* An artifact, a manifest that names it, or both. */
typedef struct {
    ej_hash id;
    ej_span artifact, bitcode; /* empty if they are stored already */
    const char *kernel_name, *target;
    ej_hash key;
    ej_span manifest; /* empty for none */
} ej_store_item;

/* Stores the item whole or not at all, and evicts what was used least recently to make room. */
void ej_store_put(ej_store *store, const ej_store_item *item);

/* As ej_cache_read_stats, ej_cache_list and ej_cache_clear. */
ej_status ej_store_read_stats(ej_store *store, ej_cache_stats *stats, ej_diag *diag);
ej_status ej_store_list(ej_store *store, void (*visit)(const ej_cache_entry *entry, void *user),
                        void *user, ej_diag *diag);
ej_status ej_store_clear(ej_store *store, ej_diag *diag);

#endif
