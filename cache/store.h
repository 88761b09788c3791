/* The store: artifacts by id, and manifests by key, both opaque and both checksummed. A store that
 * is damaged, locked, full or missing only misses, and counts a store error. It may be used from
 * many threads at once, and on both sides of a `fork`. */
#ifndef EJ_CACHE_STORE_H
#define EJ_CACHE_STORE_H

#include "base/arena.h"
#include "base/hash.h"
#include "cache/folder.h"
#include "emberjit/emberjit.h"

enum {
    /* The versions of its callees and captured values that a kernel can switch between and still
     * be found by its source. A miss validates all of them. */
    EJ_MANIFESTS_PER_KEY = 16,
    EJ_MISSES_PER_KERNEL = 32,    /* that are remembered; a miss is compared with all of them */
    EJ_MAX_ITEM_BYTES = 900 << 20 /* SQLite takes no row of 10^9 bytes */
};

/* The databases that a store reads, in order. It writes to the first alone. */
typedef enum { EJ_LAYER_OWN, EJ_LAYER_READ_ONLY, EJ_LAYER_OTHER_HOST, EJ_LAYER_COUNT } ej_layer;

typedef struct ej_store ej_store;

/* Touches no file yet. Without `offline_cache` it keeps nothing but counters. */
ej_store *ej_store_create(const ej_options *options);
void ej_store_destroy(ej_store *store);

const ej_folder *ej_store_writable(const ej_store *store);

/* The paths of the writable folder and the one behind it; NULL for none. */
const char *ej_store_folder(const ej_store *store);
const char *ej_store_read_only_folder(const ej_store *store);

/* The time as the store keeps it. */
int64_t ej_store_now_us(void);

#define EJ_COUNTER_AS_ENUM(name, ...) EJ_COUNTER_##name,
typedef enum { EJ_COUNTERS(EJ_COUNTER_AS_ENUM) EJ_COUNTER_COUNT } ej_counter;

/* Counts, times of use and misses reach the folder with the next put, at destruction or at exit. */
void ej_store_count(ej_store *store, ej_counter counter);
ej_counters ej_store_counters(ej_store *store);

typedef EJ_VEC(ej_span) ej_span_list;

/* The manifests that a layer has under `key`, newest first, in `arena`. */
ej_span_list ej_store_get_manifests(ej_store *store, ej_layer layer, ej_hash key, ej_arena *arena);

typedef struct {
    ej_span data;       /* empty if there is none */
    int64_t compile_us; /* what making it took */
} ej_stored_artifact;

/* From the first layer that has it, in `arena`. It now counts as used, and its time as saved. */
ej_stored_artifact ej_store_get_artifact(ej_store *store, ej_hash id, ej_arena *arena);

/* Likewise, but it counts as nothing. */
ej_span ej_store_get_stages(ej_store *store, ej_hash id, ej_arena *arena);

typedef struct {
    ej_hash key;
    ej_span data;
} ej_stored_manifest;

/* An entry, with manifests that name it. */
typedef struct {
    ej_hash id;
    ej_stored_artifact artifact;
    ej_span stages; /* what it was compiled from; if empty, an entry that is there stays as it is */
    const char *kernel_name, *target;
    const ej_stored_manifest *manifests; /* oldest first */
    uint32_t manifest_count;
} ej_store_item;

/* Stores the item whole or not at all, and evicts what was used least recently to make room. */
void ej_store_put(ej_store *store, const ej_store_item *item);

typedef struct {
    ej_cache_miss told;
    int64_t time_us;
    ej_span facts; /* opaque */
} ej_stored_miss;

typedef EJ_VEC(ej_stored_miss) ej_miss_list;

/* Counts it under its reason, and keeps a copy. */
void ej_store_note_miss(ej_store *store, const ej_stored_miss *miss);

/* The misses of the kernel with just this name, each layer's newest first, in `arena`. Fails, still
 * filling `misses`, if the writable folder cannot be read or the last put did not succeed. */
ej_status ej_store_get_misses(ej_store *store, const char *kernel_name, ej_arena *arena,
                              ej_miss_list *misses, ej_diag *diag);

#endif
