#include "cache/rows.h"

#include <string.h>

#include "base/build_id.h"

/* Ids, keys and checksums are the 16 bytes of an ej_hash. A checksum covers the row's id or key as
 * well as its data, so that a damaged index cannot hand out a sound row of another kernel. Entries
 * are apart from their data so that noting a use rewrites no blob. A miss outlives its entry. A
 * change here needs a new format version in folder.c. */
const char ej_schema[] =
    "CREATE TABLE IF NOT EXISTS entries(id PRIMARY KEY, kernel_name, target, build, bytes,"
    "  compile_us, used_us) WITHOUT ROWID;"
    "CREATE TABLE IF NOT EXISTS artifacts(id PRIMARY KEY, compile_us, checksum, data);"
    "CREATE TABLE IF NOT EXISTS stages(id PRIMARY KEY, checksum, data);"
    "CREATE TABLE IF NOT EXISTS manifests(key, checksum, id, data);"
    "CREATE TABLE IF NOT EXISTS misses(kernel_name, reason, cause, is_compiled, time_us, facts);"
    "CREATE TABLE IF NOT EXISTS counters(name PRIMARY KEY, value) WITHOUT ROWID;"
    "CREATE INDEX IF NOT EXISTS entries_by_use ON entries(used_us);"
    "CREATE INDEX IF NOT EXISTS manifests_by_key ON manifests(key);"
    "CREATE INDEX IF NOT EXISTS manifests_by_id ON manifests(id);"
    "CREATE INDEX IF NOT EXISTS misses_by_kernel ON misses(kernel_name);"
    "CREATE TRIGGER IF NOT EXISTS evict AFTER DELETE ON entries BEGIN"
    "  DELETE FROM artifacts WHERE id = old.id;"
    "  DELETE FROM stages WHERE id = old.id;"
    "  DELETE FROM manifests WHERE id = old.id;"
    "END";

ej_span ej_column_blob(sqlite3_stmt *row, int column) {
    const void *data = sqlite3_column_blob(row, column); /* before the size, as SQLite requires */
    return (ej_span){data, (size_t)sqlite3_column_bytes(row, column)};
}

const char *ej_column_text(sqlite3_stmt *row, int column) {
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

ej_hash ej_column_hash(sqlite3_stmt *row, int column) {
    ej_hash hash;
    ej_read_into(&(ej_reader){ej_column_blob(row, column)}, &hash, sizeof hash);
    return hash;
}

/* ---- Entries and manifests -------------------------------------------------------------- */

static ej_hash checksum_of(ej_hash key, ej_span data) {
    return ej_hash_pair(key, ej_hash_span(data));
}

bool ej_row_is_sound(sqlite3_stmt *row, ej_hash key) {
    return ej_hash_equal(ej_column_hash(row, 0), checksum_of(key, ej_column_blob(row, 1)));
}

static void find(ej_database *database, const char *sql, ej_search *search) {
    sqlite3_stmt *row = ej_database_query(database, sql, EJ_SQL_VALUES(EJ_SQL_HASH(search->key)));
    while (ej_database_next(database, row)) {
        if (!ej_row_is_sound(row, search->key)) {
            search->met_damage = true;
            continue;
        }
        ej_span data = ej_column_blob(row, 1);
        EJ_PUSH(search->arena, search->sound,
                (ej_span){ej_arena_copy(search->arena, data.data, data.size), data.size});
        search->compile_us = sqlite3_column_int64(row, 2);
    }
}

void ej_rows_find_manifests(ej_database *database, void *search) {
    find(database, "SELECT checksum, data, 0 FROM manifests WHERE key = ? ORDER BY rowid DESC",
         search);
}

void ej_rows_find_artifact(ej_database *database, void *search) {
    find(database, "SELECT checksum, data, compile_us FROM artifacts WHERE id = ?", search);
}

void ej_rows_find_stages(ej_database *database, void *search) {
    find(database, "SELECT checksum, data, 0 FROM stages WHERE id = ?", search);
}

int64_t ej_rows_build(void) {
    return (int64_t)ej_hash_span((ej_span){ej_build_id, strlen(ej_build_id)}).low;
}

static void write_blob(ej_database *database, const char *sql, const ej_store_item *item,
                       ej_span data) {
    ej_hash checksum = checksum_of(item->id, data);
    ej_database_run(database, sql,
                    EJ_SQL_VALUES(EJ_SQL_HASH(item->id), EJ_SQL_HASH(checksum), {.blob = data},
                                  {.integer = item->artifact.compile_us}));
}

static void write_entry(ej_database *database, const ej_store_item *item) {
    ej_database_run(
        database, "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)",
        EJ_SQL_VALUES(EJ_SQL_HASH(item->id), {item->kernel_name}, {item->target},
                      {.integer = ej_rows_build()},
                      {.integer = (int64_t)(item->artifact.data.size + item->stages.size)},
                      {.integer = item->artifact.compile_us}, {.integer = ej_store_now_us()}));
    write_blob(database, "REPLACE INTO artifacts VALUES (?1, ?4, ?2, ?3)", item,
               item->artifact.data);
    if (item->stages.size)
        write_blob(database, "REPLACE INTO stages VALUES (?, ?, ?)", item, item->stages);
}

static void write_manifest(ej_database *database, ej_hash id, const ej_stored_manifest *manifest) {
    ej_hash checksum = checksum_of(manifest->key, manifest->data);
    const ej_sql_value values[] = {EJ_SQL_HASH(manifest->key),
                                   EJ_SQL_HASH(checksum),
                                   EJ_SQL_HASH(id),
                                   {.blob = manifest->data},
                                   {.integer = EJ_MANIFESTS_PER_KEY}};
    ej_database_run(database, "DELETE FROM manifests WHERE key = ?1 AND checksum = ?2", values);
    ej_database_run(database, "INSERT INTO manifests VALUES (?1, ?2, ?3, ?4)", values);
    ej_database_run(database,
                    "DELETE FROM manifests WHERE rowid IN (SELECT rowid FROM manifests"
                    "  WHERE key = ?1 ORDER BY rowid DESC LIMIT -1 OFFSET ?5)",
                    values);
}

/* A manifest is removed with its entry, so it always gets one, even for code from another layer. */
void ej_rows_write_item(ej_database *database, const ej_store_item *item) {
    if (item->stages.size || !ej_database_run(database, "SELECT 1 FROM entries WHERE id = ?",
                                              EJ_SQL_VALUES(EJ_SQL_HASH(item->id))))
        write_entry(database, item);
    for (uint32_t i = 0; i < item->manifest_count; i++)
        write_manifest(database, item->id, &item->manifests[i]);
}

int64_t ej_rows_file_bytes(ej_database *database) {
    int64_t pages = ej_database_run(database, "PRAGMA page_count", NULL);
    int64_t free_pages = ej_database_run(database, "PRAGMA freelist_count", NULL);
    return (pages - free_pages) * ej_database_run(database, "PRAGMA page_size", NULL);
}

/* ---- Misses ----------------------------------------------------------------------------- */

void ej_rows_write_miss(ej_database *database, const ej_stored_miss *miss, int64_t most_rows) {
    ej_database_run(database, "INSERT INTO misses VALUES (?, ?, ?, ?, ?, ?)",
                    EJ_SQL_VALUES({miss->told.kernel_name}, {.integer = miss->told.reason},
                                  {miss->told.cause}, {.integer = miss->told.is_compiled},
                                  {.integer = miss->time_us}, {.blob = miss->facts}));
    ej_database_run(database,
                    "DELETE FROM misses WHERE rowid IN (SELECT rowid FROM misses"
                    "  WHERE kernel_name = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                    EJ_SQL_VALUES({miss->told.kernel_name}, {.integer = EJ_MISSES_PER_KERNEL}));
    ej_database_run(database, "DELETE FROM misses WHERE rowid <= last_insert_rowid() - ?",
                    EJ_SQL_VALUES({.integer = most_rows}));
}

ej_stored_miss ej_miss_copy(const ej_stored_miss *miss, ej_arena *arena) {
    ej_stored_miss copy = *miss;
    copy.told.kernel_name = ej_arena_format(arena, "%s", miss->told.kernel_name);
    copy.told.cause = ej_arena_format(arena, "%s", miss->told.cause);
    copy.facts.data = ej_arena_copy(arena, miss->facts.data, miss->facts.size);
    return copy;
}

/* They have no checksum: damage to one costs an explanation. */
void ej_rows_read_misses(ej_database *database, sqlite3_stmt *row, ej_arena *arena,
                         ej_miss_list *misses) {
    while (ej_database_next(database, row)) {
        int64_t reason = sqlite3_column_int64(row, 1), time_us = sqlite3_column_int64(row, 4);
        if (reason < 0 || reason >= EJ_MISS_REASON_COUNT) continue;
        ej_stored_miss miss = {{ej_column_text(row, 0), (ej_miss_reason)reason,
                                ej_column_text(row, 2), sqlite3_column_int(row, 3),
                                time_us / 1000000},
                               time_us,
                               ej_column_blob(row, 5)};
        EJ_PUSH(arena, *misses, ej_miss_copy(&miss, arena));
    }
}

/* ---- Counters --------------------------------------------------------------------------- */

#define AS_COUNTER_NAME(name, ...) #name,
#define AS_MISS_NAME(id, name, ...) "missed_" #name,
static const char *const tally_names[] = {EJ_COUNTERS(AS_COUNTER_NAME)
                                              EJ_MISS_REASONS(AS_MISS_NAME) "saved_us"};

ej_tally ej_rows_read_tally(ej_database *database) {
    ej_tally tally;
    for (size_t i = 0; i < EJ_COUNT_OF(tally.at); i++)
        tally.at[i] = (uint64_t)ej_database_run(
            database, "SELECT value FROM counters WHERE name = ?", EJ_SQL_VALUES({tally_names[i]}));
    return tally;
}

void ej_rows_add_tally(ej_database *database, const ej_tally *now, const ej_tally *before) {
    for (size_t i = 0; i < EJ_COUNT_OF(now->at); i++)
        if (now->at[i] != before->at[i])
            ej_database_run(
                database,
                "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2",
                EJ_SQL_VALUES({tally_names[i]},
                              {.integer = (int64_t)(now->at[i] - before->at[i])}));
}
