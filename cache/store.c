#include "cache/store.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

#include "cache/database.h"
#include "cache/folder.h"

/* Ids, keys and checksums are the 16 bytes of an ej_hash. A checksum covers the row's id or key as
 * well as its data, so that a damaged index cannot hand out a sound row of another kernel. Entries
 * are apart from their data so that noting a use rewrites no blob. A change here needs a new format
 * version in folder.c. */
static const char schema[] =
    "CREATE TABLE IF NOT EXISTS entries(id PRIMARY KEY, kernel_name, target, bytes, used_us)"
    "  WITHOUT ROWID;"
    "CREATE TABLE IF NOT EXISTS artifacts(id PRIMARY KEY, checksum, data);"
    "CREATE TABLE IF NOT EXISTS bitcode(id PRIMARY KEY, checksum, data);"
    "CREATE TABLE IF NOT EXISTS manifests(key, checksum, id, data, UNIQUE(key, checksum));"
    "CREATE TABLE IF NOT EXISTS counters(name PRIMARY KEY, value) WITHOUT ROWID;"
    "CREATE INDEX IF NOT EXISTS entries_by_use ON entries(used_us);"
    "CREATE INDEX IF NOT EXISTS manifests_by_key ON manifests(key);"
    "CREATE INDEX IF NOT EXISTS manifests_by_id ON manifests(id);"
    "CREATE TRIGGER IF NOT EXISTS evict AFTER DELETE ON entries BEGIN"
    "  DELETE FROM artifacts WHERE id = old.id;"
    "  DELETE FROM bitcode WHERE id = old.id;"
    "  DELETE FROM manifests WHERE id = old.id;"
    "END";

#define VALUES(...) ((const ej_sql_value[]){__VA_ARGS__})
#define HASH(hash)                           \
    {                                        \
        .blob = { &(hash), sizeof(ej_hash) } \
    }

enum { MOST_UNSAVED_USES = 1 << 16 }; /* bounds the memory of a process that only ever hits */

#define AS_NAME(name, ...) #name,
static const char *const counter_names[] = {EJ_COUNTERS(AS_NAME)};

typedef union {
    ej_counters named;
    uint64_t at[EJ_COUNTER_COUNT];
} tally;

typedef struct {
    ej_hash id;
    int64_t time_us;
} use;

struct ej_store {
    char *folder;
    int64_t most_bytes;
    LIST_ENTRY(ej_store) link;

    pthread_mutex_t lock; /* for all that follows */
    ej_database database;
    tally counted, saved;
    ej_arena use_arena;
    EJ_VEC(use) unsaved_uses;
};

static int64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static ej_hash checksum_of(ej_hash key, ej_span data) {
    return ej_hash_pair(key, ej_hash_span(data));
}

static ej_status use_locked(ej_store *store, ej_database_access access, ej_database_work *work,
                            void *user, ej_diag *diag) {
    pthread_mutex_lock(&store->lock);
    ej_status status = ej_database_use(&store->database, access, work, user, diag);
    pthread_mutex_unlock(&store->lock);
    return status;
}

const char *ej_store_folder(const ej_store *store) { return store->folder; }

const char *ej_store_read_only_folder(const ej_store *store) {
    (void)store;
    return NULL;
}

void ej_store_count(ej_store *store, ej_counter counter) {
    pthread_mutex_lock(&store->lock);
    store->counted.at[counter]++;
    pthread_mutex_unlock(&store->lock);
}

ej_counters ej_store_counters(ej_store *store) {
    pthread_mutex_lock(&store->lock);
    ej_counters counters = store->counted.named;
    pthread_mutex_unlock(&store->lock);
    return counters;
}

/* ---- Reading ---------------------------------------------------------------------------- */

static ej_span column_blob(sqlite3_stmt *row, int column) {
    const void *data = sqlite3_column_blob(row, column); /* before the size, as SQLite requires */
    return (ej_span){data, (size_t)sqlite3_column_bytes(row, column)};
}

static ej_hash column_hash(sqlite3_stmt *row, int column) {
    ej_hash hash;
    ej_read_into(&(ej_reader){column_blob(row, column)}, &hash, sizeof hash);
    return hash;
}

static const char *column_text(sqlite3_stmt *row, int column) {
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

typedef struct {
    const char *sql; /* selects checksum and data by key */
    ej_hash key;
    ej_arena *arena;
    ej_span_list sound;
    bool met_damage;
} search;

static void read_rows(ej_database *database, void *user) {
    search *rows = user;
    sqlite3_stmt *row = ej_database_query(database, rows->sql, VALUES(HASH(rows->key)));
    while (ej_database_next(database, row)) {
        ej_span data = column_blob(row, 1);
        if (ej_hash_equal(column_hash(row, 0), checksum_of(rows->key, data)))
            EJ_PUSH(rows->arena, rows->sound,
                    (ej_span){ej_arena_copy(rows->arena, data.data, data.size), data.size});
        else
            rows->met_damage = true;
    }
}

static void delete_manifests(ej_database *database, void *key) {
    ej_database_run(database, "DELETE FROM manifests WHERE key = ?", VALUES(HASH(*(ej_hash *)key)));
}

ej_span_list ej_store_get_manifests(ej_store *store, ej_hash key, ej_arena *arena) {
    search rows = {"SELECT checksum, data FROM manifests WHERE key = ? ORDER BY rowid DESC", key,
                   arena};
    use_locked(store, EJ_DATABASE_READ, read_rows, &rows, NULL);
    if (rows.met_damage) { /* Unlike an artifact, it may never be stored again. */
        ej_store_count(store, EJ_COUNTER_store_errors);
        use_locked(store, EJ_DATABASE_UPDATE, delete_manifests, &key, NULL);
    }
    return rows.sound;
}

ej_span ej_store_get_artifact(ej_store *store, ej_hash id, ej_arena *arena) {
    search rows = {"SELECT checksum, data FROM artifacts WHERE id = ?", id, arena};
    pthread_mutex_lock(&store->lock);
    ej_database_use(&store->database, EJ_DATABASE_READ, read_rows, &rows, NULL);
    store->counted.named.store_errors += rows.met_damage;
    if (rows.sound.count && store->unsaved_uses.count < MOST_UNSAVED_USES)
        EJ_PUSH(&store->use_arena, store->unsaved_uses, (use){id, now_us()});
    pthread_mutex_unlock(&store->lock);
    return rows.sound.count ? rows.sound.items[0] : (ej_span){0};
}

/* ---- Writing ---------------------------------------------------------------------------- */

static void write_usage(ej_database *database, void *user) {
    const ej_store *store = user;
    for (int i = 0; i < EJ_COUNTER_COUNT; i++)
        if (store->counted.at[i] != store->saved.at[i])
            ej_database_run(
                database,
                "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2",
                VALUES({counter_names[i]},
                       {.integer = (int64_t)(store->counted.at[i] - store->saved.at[i])}));
    EJ_EACH(used, store->unsaved_uses)
        ej_database_run(database, "UPDATE entries SET used_us = ?2 WHERE id = ?1 AND used_us < ?2",
                        VALUES(HASH(used->id), {.integer = used->time_us}));
}

static void mark_usage_saved(ej_store *store) {
    store->saved = store->counted;
    store->unsaved_uses.count = 0;
}

/* It creates nothing, so a folder that was removed stays so. */
static void save_usage(ej_store *store) {
    pthread_mutex_lock(&store->lock);
    bool has_news = store->unsaved_uses.count ||
                    memcmp(store->counted.at, store->saved.at, sizeof store->saved.at) != 0;
    if (has_news &&
        !ej_database_use(&store->database, EJ_DATABASE_UPDATE, write_usage, store, NULL))
        mark_usage_saved(store);
    pthread_mutex_unlock(&store->lock);
}

static void write_blob(ej_database *database, const char *sql, ej_hash id, ej_span data) {
    ej_hash checksum = checksum_of(id, data);
    ej_database_run(database, sql, VALUES(HASH(id), HASH(checksum), {.blob = data}));
}

static void write_entry(ej_database *database, const ej_store_item *item, int64_t bytes) {
    ej_database_run(database, "REPLACE INTO entries VALUES (?, ?, ?, ?, ?)",
                    VALUES(HASH(item->id), {item->kernel_name}, {item->target}, {.integer = bytes},
                           {.integer = now_us()}));
    write_blob(database, "REPLACE INTO artifacts VALUES (?, ?, ?)", item->id, item->artifact);
    write_blob(database, "REPLACE INTO bitcode VALUES (?, ?, ?)", item->id, item->bitcode);
}

/* Only while its entry is there, since it is removed with that. */
static void write_manifest(ej_database *database, const ej_store_item *item) {
    ej_hash checksum = checksum_of(item->key, item->manifest);
    ej_database_run(
        database, "REPLACE INTO manifests SELECT ?, ?, id, ? FROM entries WHERE id = ?",
        VALUES(HASH(item->key), HASH(checksum), {.blob = item->manifest}, HASH(item->id)));
    ej_database_run(database,
                    "DELETE FROM manifests WHERE rowid IN (SELECT rowid FROM manifests"
                    "  WHERE key = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                    VALUES(HASH(item->key), {.integer = EJ_MANIFESTS_PER_KEY}));
}

/* The size that the file will have once free pages are given back, at commit. */
static int64_t file_bytes(ej_database *database) {
    int64_t pages = ej_database_run(database, "PRAGMA page_count", NULL);
    int64_t free_pages = ej_database_run(database, "PRAGMA freelist_count", NULL);
    return (pages - free_pages) * ej_database_run(database, "PRAGMA page_size", NULL);
}

static bool evict_oldest(ej_database *database) {
    return ej_database_run(database,
                           "DELETE FROM entries"
                           "  WHERE id = (SELECT id FROM entries ORDER BY used_us) RETURNING 1",
                           NULL);
}

typedef struct {
    ej_store *store;
    const ej_store_item *item;
} insertion;

static void write_item(ej_database *database, void *user) {
    ej_store *store = ((insertion *)user)->store;
    const ej_store_item *item = ((insertion *)user)->item;
    write_usage(database, store);
    int64_t bytes = (int64_t)(item->artifact.size + item->bitcode.size);
    if (bytes > store->most_bytes) return; /* It would evict all else, and then itself. */
    if (bytes) write_entry(database, item, bytes);
    if (item->manifest.size) write_manifest(database, item);
    while (file_bytes(database) > store->most_bytes && evict_oldest(database)) {
    }
}

void ej_store_put(ej_store *store, const ej_store_item *item) {
    pthread_mutex_lock(&store->lock);
    if (!ej_database_use(&store->database, EJ_DATABASE_CREATE, write_item,
                         &(insertion){store, item}, NULL))
        mark_usage_saved(store);
    pthread_mutex_unlock(&store->lock);
}

/* ---- Inspecting ------------------------------------------------------------------------- */

static void read_stats(ej_database *database, void *user) {
    tally stored;
    for (int i = 0; i < EJ_COUNTER_COUNT; i++)
        stored.at[i] = (uint64_t)ej_database_run(
            database, "SELECT value FROM counters WHERE name = ?", VALUES({counter_names[i]}));
    int64_t entries = ej_database_run(database, "SELECT count(*) FROM entries", NULL);
    int64_t bytes = ej_database_run(database, "SELECT total(bytes) FROM entries", NULL);
    if (!database->error)
        *(ej_cache_stats *)user =
            (ej_cache_stats){stored.named, (uint64_t)entries, (uint64_t)bytes};
}

ej_status ej_store_read_stats(ej_store *store, ej_cache_stats *stats, ej_diag *diag) {
    *stats = (ej_cache_stats){0};
    save_usage(store);
    return use_locked(store, EJ_DATABASE_READ, read_stats, stats, diag);
}

typedef struct {
    ej_arena arena;
    EJ_VEC(ej_cache_entry) entries;
} listing;

static void read_entries(ej_database *database, void *user) {
    listing *list = user;
    sqlite3_stmt *row = ej_database_query(
        database, "SELECT id, kernel_name, target, bytes, used_us FROM entries ORDER BY 5 DESC",
        NULL);
    while (ej_database_next(database, row)) {
        ej_cache_entry entry = {.kernel_name =
                                    ej_arena_format(&list->arena, "%s", column_text(row, 1)),
                                .target = ej_arena_format(&list->arena, "%s", column_text(row, 2)),
                                .bytes = (uint64_t)sqlite3_column_int64(row, 3),
                                .last_used_unix_s = sqlite3_column_int64(row, 4) / 1000000};
        ej_hash id = column_hash(row, 0);
        snprintf(entry.id, sizeof entry.id, "%016" PRIx64 "%016" PRIx64, id.high, id.low);
        EJ_PUSH(&list->arena, list->entries, entry);
    }
    if (database->error) list->entries.count = 0;
}

/* Visits copies, so that a visitor that writes to a pager does not keep the file locked. */
ej_status ej_store_list(ej_store *store, void (*visit)(const ej_cache_entry *entry, void *user),
                        void *user, ej_diag *diag) {
    listing list = {0};
    save_usage(store);
    ej_status status = use_locked(store, EJ_DATABASE_READ, read_entries, &list, diag);
    EJ_EACH(entry, list.entries) visit(entry, user);
    ej_arena_fini(&list.arena);
    return status;
}

static void delete_entries(ej_database *database, void *user) {
    (void)user;
    ej_database_run(database, "DELETE FROM entries", NULL);
}

ej_status ej_store_clear(ej_store *store, ej_diag *diag) {
    return use_locked(store, EJ_DATABASE_UPDATE, delete_entries, NULL, diag);
}

/* ---- Lifetime, forks and exit ----------------------------------------------------------- */

static pthread_mutex_t live_stores_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before a store's */
static LIST_HEAD(, ej_store) live_stores;

/* A child can neither use nor safely close a connection that it inherits, so it gets none. */
static void before_fork(void) {
    pthread_mutex_lock(&live_stores_lock);
    for (ej_store *store = LIST_FIRST(&live_stores); store; store = LIST_NEXT(store, link)) {
        pthread_mutex_lock(&store->lock);
        ej_database_close(&store->database);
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
    if (options->offline_cache) store->folder = ej_folder_resolve(options->offline_cache_file_path);
    store->most_bytes = options->offline_cache_max_size_of_files;
    store->database = (ej_database){store->folder, schema, &store->counted.named.store_errors};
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
    ej_database_close(&store->database); /* before a fork can miss it */
    LIST_REMOVE(store, link);
    pthread_mutex_unlock(&live_stores_lock);
    pthread_mutex_destroy(&store->lock);
    ej_arena_fini(&store->use_arena);
    free(store->folder);
    free(store);
}
