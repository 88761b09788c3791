#include "cache/store.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

#include "cache/own.h"
#include "cache/rows.h"

enum {
    MOST_UNSAVED_USES = 1 << 16,   /* bounds the memory of a process that only ever hits */
    MOST_UNSAVED_MISSES = 1 << 10, /* and of one that cannot write */
    BYTES_PER_MISS = 16 << 10      /* of the size limit; a miss itself takes about 1 KiB */
};

typedef struct {
    ej_hash id;
    int64_t time_us;
} use;

struct ej_store {
    ej_folder writable, read_only;
    int64_t most_bytes;
    LIST_ENTRY(ej_store) link;

    pthread_mutex_t lock; /* for all that follows */
    ej_database layers[EJ_LAYER_COUNT];
    ej_diag last_put;
    ej_tally counted, saved;
    ej_arena unsaved_arena;
    EJ_VEC(use) unsaved_uses;
    ej_miss_list unsaved_misses;
};

int64_t ej_store_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

const ej_folder *ej_store_writable(const ej_store *store) { return &store->writable; }

const char *ej_store_folder(const ej_store *store) { return store->writable.path; }

const char *ej_store_read_only_folder(const ej_store *store) { return store->read_only.path; }

void ej_store_count(ej_store *store, ej_counter counter) {
    pthread_mutex_lock(&store->lock);
    store->counted.at[counter]++;
    pthread_mutex_unlock(&store->lock);
}

ej_counters ej_store_counters(ej_store *store) {
    pthread_mutex_lock(&store->lock);
    ej_counters counters = store->counted.counters;
    pthread_mutex_unlock(&store->lock);
    return counters;
}

/* ---- Reading ---------------------------------------------------------------------------- */

/* These two need the lock. */
static ej_search search_layer(ej_store *store, ej_layer layer, ej_database_work *find, ej_hash key,
                              ej_arena *arena) {
    ej_search search = {key, arena};
    ej_database_use(&store->layers[layer], EJ_DATABASE_READ, find, &search, NULL);
    store->counted.counters.store_errors += search.met_damage;
    return search;
}

static ej_stored_artifact search_layers(ej_store *store, ej_database_work *find, ej_hash id,
                                        ej_arena *arena) {
    for (ej_layer layer = 0; layer < EJ_LAYER_COUNT; layer++) {
        ej_search search = search_layer(store, layer, find, id, arena);
        if (search.sound.count)
            return (ej_stored_artifact){search.sound.items[0], search.compile_us};
    }
    return (ej_stored_artifact){0};
}

static void delete_manifests(ej_database *database, void *key) {
    ej_database_run(database, "DELETE FROM manifests WHERE key = ?",
                    EJ_SQL_VALUES(EJ_SQL_HASH(*(ej_hash *)key)));
}

ej_span_list ej_store_get_manifests(ej_store *store, ej_layer layer, ej_hash key, ej_arena *arena) {
    pthread_mutex_lock(&store->lock);
    ej_search search = search_layer(store, layer, ej_rows_find_manifests, key, arena);
    if (search.met_damage &&
        layer == EJ_LAYER_OWN) /* Unlike an artifact, it may never be stored again. */
        ej_database_use(&store->layers[layer], EJ_DATABASE_UPDATE, delete_manifests, &key, NULL);
    pthread_mutex_unlock(&store->lock);
    return search.sound;
}

ej_stored_artifact ej_store_get_artifact(ej_store *store, ej_hash id, ej_arena *arena) {
    pthread_mutex_lock(&store->lock);
    ej_stored_artifact found = search_layers(store, ej_rows_find_artifact, id, arena);
    store->counted.saved_us += (uint64_t)found.compile_us;
    if (found.data.size && store->unsaved_uses.count < MOST_UNSAVED_USES)
        EJ_PUSH(&store->unsaved_arena, store->unsaved_uses, (use){id, ej_store_now_us()});
    pthread_mutex_unlock(&store->lock);
    return found;
}

ej_span ej_store_get_stages(ej_store *store, ej_hash id, ej_arena *arena) {
    pthread_mutex_lock(&store->lock);
    ej_span found = search_layers(store, ej_rows_find_stages, id, arena).data;
    pthread_mutex_unlock(&store->lock);
    return found;
}

/* ---- Misses ----------------------------------------------------------------------------- */

void ej_store_note_miss(ej_store *store, const ej_stored_miss *miss) {
    pthread_mutex_lock(&store->lock);
    store->counted.misses[miss->told.reason]++;
    if (store->writable.path && store->unsaved_misses.count < MOST_UNSAVED_MISSES)
        EJ_PUSH(&store->unsaved_arena, store->unsaved_misses,
                ej_miss_copy(miss, &store->unsaved_arena));
    pthread_mutex_unlock(&store->lock);
}

typedef struct {
    const char *kernel_name;
    ej_arena *arena;
    ej_miss_list *misses;
} history;

static void read_history(ej_database *database, void *user) {
    const history *wanted = user;
    ej_rows_read_misses(
        database,
        ej_database_query(database, EJ_SELECT_MISSES " WHERE kernel_name = ? ORDER BY rowid DESC",
                          EJ_SQL_VALUES({wanted->kernel_name})),
        wanted->arena, wanted->misses);
}

ej_status ej_store_get_misses(ej_store *store, const char *kernel_name, ej_arena *arena,
                              ej_miss_list *misses, ej_diag *diag) {
    *misses = (ej_miss_list){0};
    history wanted = {kernel_name, arena, misses};
    pthread_mutex_lock(&store->lock);
    for (uint32_t i = store->unsaved_misses.count; i-- > 0;)
        if (strcmp(store->unsaved_misses.items[i].told.kernel_name, kernel_name) == 0)
            EJ_PUSH(arena, *misses, ej_miss_copy(&store->unsaved_misses.items[i], arena));
    ej_diag problem = store->last_put;
    for (ej_layer layer = 0; layer < EJ_LAYER_COUNT; layer++)
        ej_database_use(&store->layers[layer], EJ_DATABASE_READ, read_history, &wanted,
                        layer == EJ_LAYER_OWN ? &problem : NULL);
    pthread_mutex_unlock(&store->lock);
    return problem.status ? ej_fail(diag, problem.status, "%s", problem.message) : EJ_OK;
}

/* ---- Writing ---------------------------------------------------------------------------- */

static bool evict_oldest(ej_database *database) {
    return ej_database_run(database,
                           "DELETE FROM entries"
                           "  WHERE id = (SELECT id FROM entries ORDER BY used_us) RETURNING 1",
                           NULL) ||
           ej_database_run(database,
                           "DELETE FROM misses"
                           "  WHERE rowid = (SELECT min(rowid) FROM misses) RETURNING 1",
                           NULL);
}

static void write_usage(ej_database *database, void *user) {
    const ej_store *store = user;
    ej_rows_add_tally(database, &store->counted, &store->saved);
    EJ_EACH(used, store->unsaved_uses)
        ej_database_run(database, "UPDATE entries SET used_us = ?2 WHERE id = ?1 AND used_us < ?2",
                        EJ_SQL_VALUES(EJ_SQL_HASH(used->id), {.integer = used->time_us}));
    EJ_EACH(miss, store->unsaved_misses)
        ej_rows_write_miss(database, miss, 1 + store->most_bytes / BYTES_PER_MISS);
}

static void mark_usage_saved(ej_store *store) {
    store->saved = store->counted;
    ej_arena_fini(&store->unsaved_arena);
    memset(&store->unsaved_uses, 0, sizeof store->unsaved_uses);
    store->unsaved_misses = (ej_miss_list){0};
}

/* It creates nothing, so a folder that was removed stays so. */
static void save_usage(ej_store *store) {
    pthread_mutex_lock(&store->lock);
    bool has_news = store->unsaved_uses.count ||
                    memcmp(store->counted.at, store->saved.at, sizeof store->saved.at) != 0;
    if (has_news && !ej_database_use(&store->layers[EJ_LAYER_OWN], EJ_DATABASE_UPDATE, write_usage,
                                     store, NULL))
        mark_usage_saved(store);
    pthread_mutex_unlock(&store->lock);
}

typedef struct {
    ej_store *store;
    const ej_store_item *item;
} insertion;

static void write_item(ej_database *database, void *user) {
    ej_store *store = ((insertion *)user)->store;
    const ej_store_item *item = ((insertion *)user)->item;
    write_usage(database, store);
    /* One that is too large would evict all else, and then itself. */
    int64_t bytes = (int64_t)(item->artifact.data.size + item->stages.size);
    if (bytes > EJ_MIN(store->most_bytes, EJ_MAX_ITEM_BYTES)) return;
    ej_rows_write_item(database, item);
    while (ej_rows_file_bytes(database) > store->most_bytes && evict_oldest(database)) {
    }
}

void ej_store_put(ej_store *store, const ej_store_item *item) {
    pthread_mutex_lock(&store->lock);
    store->last_put.status =
        ej_database_use(&store->layers[EJ_LAYER_OWN], EJ_DATABASE_CREATE, write_item,
                        &(insertion){store, item}, &store->last_put);
    if (store->last_put.status == EJ_OK) mark_usage_saved(store);
    pthread_mutex_unlock(&store->lock);
}

ej_status ej_store_use(ej_store *store, ej_database_access access, ej_database_work *work,
                       void *user, ej_diag *diag) {
    save_usage(store);
    pthread_mutex_lock(&store->lock);
    ej_status status = ej_database_use(&store->layers[EJ_LAYER_OWN], access, work, user, diag);
    pthread_mutex_unlock(&store->lock);
    return status;
}

uint64_t ej_store_damaged_files(ej_store *store) {
    pthread_mutex_lock(&store->lock);
    uint64_t count = store->layers[EJ_LAYER_OWN].damaged_files;
    pthread_mutex_unlock(&store->lock);
    return count;
}

/* ---- Lifetime, forks and exit ----------------------------------------------------------- */

static pthread_mutex_t live_stores_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before a store's */
static LIST_HEAD(, ej_store) live_stores;

static void close_layers(ej_store *store) {
    for (ej_layer layer = 0; layer < EJ_LAYER_COUNT; layer++)
        ej_database_close(&store->layers[layer]);
}

/* A child can neither use nor safely close a connection that it inherits, so it gets none. */
static void before_fork(void) {
    pthread_mutex_lock(&live_stores_lock);
    for (ej_store *store = LIST_FIRST(&live_stores); store; store = LIST_NEXT(store, link)) {
        pthread_mutex_lock(&store->lock);
        close_layers(store);
    }
}

static void after_fork(void) {
    for (ej_store *store = LIST_FIRST(&live_stores); store; store = LIST_NEXT(store, link))
        pthread_mutex_unlock(&store->lock);
    pthread_mutex_unlock(&live_stores_lock);
}

static void after_fork_in_child(void) {
    for (ej_store *store = LIST_FIRST(&live_stores); store; store = LIST_NEXT(store, link))
        mark_usage_saved(store); /* It is the parent's to save. */
    after_fork();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

__attribute__((destructor)) static void save_at_exit(void) {
    pthread_mutex_lock(&live_stores_lock);
    for (ej_store *store = LIST_FIRST(&live_stores); store; store = LIST_NEXT(store, link))
        save_usage(store);
    pthread_mutex_unlock(&live_stores_lock);
}

ej_store *ej_store_create(const ej_options *options) {
    ej_store *store = ej_heap_alloc(sizeof *store);
    if (options->offline_cache) {
        store->writable = ej_folder_writable(options->offline_cache_file_path);
        store->read_only = ej_folder_read_only(options->offline_cache_read_only_path);
    }
    store->most_bytes = options->offline_cache_max_size_of_files;
    uint64_t *failures = &store->counted.counters.store_errors;
    store->layers[EJ_LAYER_OWN] =
        (ej_database){&store->writable, EJ_DATABASE_OWN, ej_schema, failures};
    store->layers[EJ_LAYER_READ_ONLY] =
        (ej_database){&store->read_only, EJ_DATABASE_ANY_HOST, NULL, failures};
    store->layers[EJ_LAYER_OTHER_HOST] =
        (ej_database){&store->writable, EJ_DATABASE_OTHER_HOST, NULL, failures};
    pthread_mutex_init(&store->lock, NULL);
    pthread_mutex_lock(&live_stores_lock);
    LIST_INSERT_HEAD(&live_stores, store, link);
    pthread_mutex_unlock(&live_stores_lock);
    return store;
}

void ej_store_destroy(ej_store *store) {
    if (!store) return;
    save_usage(store);
    pthread_mutex_lock(&live_stores_lock);
    close_layers(store); /* before a fork can miss it */
    LIST_REMOVE(store, link);
    pthread_mutex_unlock(&live_stores_lock);
    pthread_mutex_destroy(&store->lock);
    ej_arena_fini(&store->unsaved_arena);
    free(store->writable.path);
    free(store->read_only.path);
    free(store);
}
