/* Other processes wait two seconds for a lock, so work on many entries is done in batches, and
 * visitors get copies: one that writes to a pager must not keep the file locked. */
#include "cache/manage.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cache/own.h"
#include "cache/rows.h"

enum { BATCH_ENTRIES = 256 };

/* Whether `kernel_name` is ?1, or ends in a dot and ?1, or ?1 is no text. */
#define NAME_MATCHES \
    " WHERE typeof(?1) != 'text' OR substr('.' || kernel_name, -length(?1) - 1) = '.' || ?1"

/* ---- Counters --------------------------------------------------------------------------- */

static void read_stats(ej_database *database, void *user) {
    ej_tally tally = ej_rows_read_tally(database);
    ej_cache_stats stats = {tally.counters, .saved_us = tally.saved_us};
    memcpy(stats.misses, tally.misses, sizeof stats.misses);
    stats.entries = (uint64_t)ej_database_run(database, "SELECT count(*) FROM entries", NULL);
    stats.bytes = (uint64_t)ej_database_run(database, "SELECT total(bytes) FROM entries", NULL);
    stats.file_bytes = (uint64_t)ej_rows_file_bytes(database);
    if (!database->error) *(ej_cache_stats *)user = stats;
}

ej_status ej_store_read_stats(ej_store *store, ej_cache_stats *stats, ej_diag *diag) {
    *stats = (ej_cache_stats){0};
    return ej_store_use(store, EJ_DATABASE_READ, read_stats, stats, diag);
}

static void delete_counters(ej_database *database, void *user) {
    (void)user;
    ej_database_run(database, "DELETE FROM counters", NULL);
}

ej_status ej_store_zero_stats(ej_store *store, ej_diag *diag) {
    return ej_store_use(store, EJ_DATABASE_UPDATE, delete_counters, NULL, diag);
}

/* ---- Listing ---------------------------------------------------------------------------- */

typedef struct {
    const char *kernel_name;
    uint32_t most_misses;
    ej_arena arena;
    EJ_VEC(ej_cache_entry) entries;
    ej_miss_list misses;
} listing;

static const char *copy_text(ej_arena *arena, sqlite3_stmt *row, int column) {
    const char *text = ej_column_text(row, column);
    return ej_arena_copy(arena, text, strlen(text) + 1);
}

static void read_entries(ej_database *database, void *user) {
    listing *list = user;
    int64_t build = ej_rows_build();
    /* The plus sign has it sort: walking the index would seek each row. */
    sqlite3_stmt *row =
        ej_database_query(database,
                          "SELECT id, kernel_name, target, build, bytes, compile_us, used_us FROM "
                          "entries" NAME_MATCHES " ORDER BY +used_us DESC",
                          EJ_SQL_VALUES({list->kernel_name}));
    while (ej_database_next(database, row)) {
        ej_cache_entry entry = {.kernel_name = copy_text(&list->arena, row, 1),
                                .target = copy_text(&list->arena, row, 2),
                                .is_of_this_build = sqlite3_column_int64(row, 3) == build,
                                .bytes = (uint64_t)sqlite3_column_int64(row, 4),
                                .compile_us = (uint64_t)sqlite3_column_int64(row, 5),
                                .last_used_unix_s = sqlite3_column_int64(row, 6) / 1000000};
        ej_hash id = ej_column_hash(row, 0);
        snprintf(entry.id, sizeof entry.id, "%016" PRIx64 "%016" PRIx64, id.high, id.low);
        EJ_PUSH(&list->arena, list->entries, entry);
    }
    if (database->error) list->entries.count = 0;
}

ej_hash ej_entry_id(const ej_cache_entry *entry) {
    char high[17] = "";
    memcpy(high, entry->id, 16);
    return (ej_hash){strtoull(entry->id + 16, NULL, 16), strtoull(high, NULL, 16)};
}

ej_status ej_store_list(ej_store *store, const char *kernel_name, ej_entry_visitor *visit,
                        void *user, ej_diag *diag) {
    listing list = {kernel_name};
    ej_status status = ej_store_use(store, EJ_DATABASE_READ, read_entries, &list, diag);
    EJ_EACH(entry, list.entries) visit(entry, user);
    ej_arena_fini(&list.arena);
    return status;
}

static void read_misses(ej_database *database, void *user) {
    listing *list = user;
    ej_rows_read_misses(
        database,
        ej_database_query(database, EJ_SELECT_MISSES NAME_MATCHES " ORDER BY rowid DESC LIMIT ?2",
                          EJ_SQL_VALUES({list->kernel_name}, {.integer = list->most_misses})),
        &list->arena, &list->misses);
    if (database->error) list->misses.count = 0;
}

ej_status ej_store_list_misses(ej_store *store, const char *kernel_name, uint32_t most,
                               ej_miss_visitor *visit, void *user, ej_diag *diag) {
    listing list = {kernel_name, most};
    ej_status status = ej_store_use(store, EJ_DATABASE_READ, read_misses, &list, diag);
    EJ_EACH(miss, list.misses) visit(&miss->told, user);
    ej_arena_fini(&list.arena);
    return status;
}

/* ---- Removing --------------------------------------------------------------------------- */

typedef struct {
    const ej_cache_entry *entries;
    uint32_t count;
} batch;

static void delete_batch(ej_database *database, void *user) {
    const batch *doomed = user;
    for (uint32_t i = 0; i < doomed->count; i++) {
        ej_hash id = ej_entry_id(&doomed->entries[i]);
        ej_database_run(database, "DELETE FROM entries WHERE id = ?",
                        EJ_SQL_VALUES(EJ_SQL_HASH(id)));
    }
}

ej_status ej_store_prune(ej_store *store, ej_prune_rule rule, ej_entry_visitor *visit, void *user,
                         ej_diag *diag) {
    listing list = {0};
    ej_status status = ej_store_use(store, EJ_DATABASE_READ, read_entries, &list, diag);
    uint32_t next = 0;
    for (uint64_t kept_bytes = 0; next < list.entries.count; next++) {
        const ej_cache_entry *entry = &list.entries.items[next];
        kept_bytes += entry->bytes;
        if (kept_bytes > rule.most_bytes || entry->last_used_unix_s < rule.since_unix_s) break;
    }
    while (status == EJ_OK && next < list.entries.count) {
        batch doomed = {&list.entries.items[next],
                        EJ_MIN(list.entries.count - next, BATCH_ENTRIES)};
        if (!rule.is_dry_run)
            status = ej_store_use(store, EJ_DATABASE_UPDATE, delete_batch, &doomed, diag);
        for (uint32_t i = 0; status == EJ_OK && i < doomed.count; i++)
            visit(&doomed.entries[i], user);
        next += doomed.count;
    }
    ej_arena_fini(&list.arena);
    return status;
}

/* Entries go last, so that their trigger finds nothing and whole tables are dropped at once. */
static void delete_all(ej_database *database, void *user) {
    (void)user;
    static const char *const deletions[] = {"DELETE FROM artifacts", "DELETE FROM stages",
                                            "DELETE FROM manifests", "DELETE FROM misses",
                                            "DELETE FROM entries"};
    for (size_t i = 0; i < EJ_COUNT_OF(deletions); i++)
        ej_database_run(database, deletions[i], NULL);
}

/* They would still give hits. Their hosts start new ones. */
static void remove_other_hosts(const ej_folder *folder) {
    ej_bytes own = {0};
    if (!folder->path || !ej_folder_file(folder, EJ_DATABASE_EXTENSION, &own)) return;
    glob_t all = ej_folder_databases(folder);
    for (size_t i = 0; i < all.gl_pathc; i++)
        if (strcmp(all.gl_pathv[i], own.data) != 0) unlink(all.gl_pathv[i]);
    globfree(&all);
    ej_bytes_fini(&own);
}

ej_status ej_store_clear(ej_store *store, ej_diag *diag) {
    EJ_TRY(ej_store_use(store, EJ_DATABASE_UPDATE, delete_all, NULL, diag));
    remove_other_hosts(ej_store_writable(store));
    return EJ_OK;
}

/* ---- Whole entries ---------------------------------------------------------------------- */

typedef struct {
    const ej_cache_entry *entry;
    ej_arena arena;
    ej_store_item item;
    bool is_present, is_damaged;
    EJ_VEC(int64_t) damaged_manifests; /* their rowids */
} whole_entry;

static void read_manifests(ej_database *database, whole_entry *whole) {
    EJ_VEC(ej_stored_manifest) sound = {0};
    sqlite3_stmt *row = ej_database_query(
        database, "SELECT checksum, data, key, rowid FROM manifests WHERE id = ? ORDER BY rowid",
        EJ_SQL_VALUES(EJ_SQL_HASH(whole->item.id)));
    while (ej_database_next(database, row)) {
        ej_hash key = ej_column_hash(row, 2);
        ej_span data = ej_column_blob(row, 1);
        if (ej_row_is_sound(row, key))
            EJ_PUSH(&whole->arena, sound,
                    (ej_stored_manifest){
                        key, {ej_arena_copy(&whole->arena, data.data, data.size), data.size}});
        else
            EJ_PUSH(&whole->arena, whole->damaged_manifests, sqlite3_column_int64(row, 3));
    }
    whole->item.manifests = sound.items;
    whole->item.manifest_count = sound.count;
}

static void read_whole(ej_database *database, void *user) {
    whole_entry *whole = user;
    ej_hash id = ej_entry_id(whole->entry);
    ej_search artifact = {id, &whole->arena}, stages = artifact;
    ej_database_run(database, "BEGIN", NULL);
    whole->is_present = ej_database_run(database, "SELECT 1 FROM entries WHERE id = ?",
                                        EJ_SQL_VALUES(EJ_SQL_HASH(id)));
    ej_rows_find_artifact(database, &artifact);
    ej_rows_find_stages(database, &stages);
    whole->item = (ej_store_item){id, .kernel_name = whole->entry->kernel_name,
                                  .target = whole->entry->target};
    if (artifact.sound.count)
        whole->item.artifact = (ej_stored_artifact){artifact.sound.items[0], artifact.compile_us};
    if (stages.sound.count) whole->item.stages = stages.sound.items[0];
    read_manifests(database, whole);
    ej_database_run(database, "COMMIT", NULL);
    whole->is_present &= !database->error;
    whole->is_damaged = !artifact.sound.count || stages.met_damage;
}

/* Visits the entries that are still there, the least recently used first, until one gives false. */
static ej_status each_whole(ej_store *store, bool (*visit)(const whole_entry *whole, void *user),
                            void *user, ej_diag *diag) {
    listing list = {0};
    ej_status status = ej_store_use(store, EJ_DATABASE_READ, read_entries, &list, diag);
    bool goes_on = true;
    for (uint32_t i = list.entries.count; goes_on && status == EJ_OK && i-- > 0;) {
        whole_entry whole = {&list.entries.items[i]};
        status = ej_store_use(store, EJ_DATABASE_READ, read_whole, &whole, diag);
        if (status == EJ_OK && whole.is_present) goes_on = visit(&whole, user);
        ej_arena_fini(&whole.arena);
    }
    ej_arena_fini(&list.arena);
    return status;
}

typedef struct {
    bool (*visit)(const ej_store_item *item, void *user);
    void *user;
} item_visitor;

static bool visit_if_usable(const whole_entry *whole, void *user) {
    const item_visitor *visitor = user;
    return whole->is_damaged || !whole->entry->is_of_this_build ||
           visitor->visit(&whole->item, visitor->user);
}

ej_status ej_store_each_item(ej_store *store, bool (*visit)(const ej_store_item *item, void *user),
                             void *user, ej_diag *diag) {
    return each_whole(store, visit_if_usable, &(item_visitor){visit, user}, diag);
}

typedef struct {
    const ej_store_item *items;
    uint32_t count;
} item_list;

static void write_items(ej_database *database, void *user) {
    const item_list *list = user;
    for (uint32_t i = 0; i < list->count; i++) ej_rows_write_item(database, &list->items[i]);
}

ej_status ej_store_add_items(ej_store *store, const ej_store_item *items, uint32_t count,
                             ej_diag *diag) {
    if (!ej_store_folder(store))
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "there is no cache folder to write to");
    return ej_store_use(store, EJ_DATABASE_CREATE, write_items, &(item_list){items, count}, diag);
}

/* ---- Verifying -------------------------------------------------------------------------- */

/* SQLite's own check has no batches. Writers that it outlasts go on without the cache. */
static void check_structure(ej_database *database, void *user) {
    (void)user;
    if (!ej_database_run(database, "SELECT integrity_check = 'ok' FROM pragma_integrity_check(1)",
                         NULL) &&
        !database->error)
        database->error = SQLITE_CORRUPT;
}

static void delete_damage(ej_database *database, void *user) {
    const whole_entry *whole = user;
    EJ_EACH(rowid, whole->damaged_manifests)
        ej_database_run(database, "DELETE FROM manifests WHERE rowid = ?",
                        EJ_SQL_VALUES({.integer = *rowid}));
    if (whole->is_damaged) delete_batch(database, &(batch){whole->entry, 1});
}

typedef struct {
    ej_store *store;
    ej_cache_damage *damage;
    ej_status status;
    ej_diag *diag;
} verification;

static bool verify_entry(const whole_entry *whole, void *user) {
    verification *check = user;
    check->damage->entries++;
    check->damage->damaged_entries += whole->is_damaged;
    check->damage->damaged_manifests += whole->damaged_manifests.count;
    if (whole->is_damaged || whole->damaged_manifests.count)
        check->status = ej_store_use(check->store, EJ_DATABASE_UPDATE, delete_damage, (void *)whole,
                                     check->diag);
    return check->status == EJ_OK;
}

ej_status ej_store_verify(ej_store *store, ej_cache_damage *damage, ej_diag *diag) {
    *damage = (ej_cache_damage){0};
    uint64_t damaged_files = ej_store_damaged_files(store);
    verification check = {store, damage, EJ_OK, diag};
    EJ_TRY(ej_store_use(store, EJ_DATABASE_READ, check_structure, NULL, diag));
    EJ_TRY(each_whole(store, verify_entry, &check, diag));
    damage->is_database_damaged = ej_store_damaged_files(store) != damaged_files;
    return check.status;
}
