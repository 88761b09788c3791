/* The tables, and the reading and writing of their rows. For this folder alone. */
#ifndef EJ_CACHE_ROWS_H
#define EJ_CACHE_ROWS_H

#include "cache/database.h"
#include "cache/store.h"

extern const char ej_schema[];

#define EJ_SQL_VALUES(...) ((const ej_sql_value[]){__VA_ARGS__})
#define EJ_SQL_HASH(hash)                    \
    {                                        \
        .blob = { &(hash), sizeof(ej_hash) } \
    }

/* The first two point into the row. */
ej_span ej_column_blob(sqlite3_stmt *row, int column);
const char *ej_column_text(sqlite3_stmt *row, int column);
ej_hash ej_column_hash(sqlite3_stmt *row, int column);

/* Whether the row's first two columns are a checksum and the data that it covers under `key`. */
bool ej_row_is_sound(sqlite3_stmt *row, ej_hash key);

/* What was found under one id or key. Zero-initialise, and set the first two. */
typedef struct {
    ej_hash key;
    ej_arena *arena;
    ej_span_list sound;
    int64_t compile_us; /* of an artifact */
    bool met_damage;
} ej_search;

/* Each takes an ej_search. */
ej_database_work ej_rows_find_manifests, ej_rows_find_artifact, ej_rows_find_stages;

/* Names the build that wrote an entry. */
int64_t ej_rows_build(void);

void ej_rows_write_item(ej_database *database, const ej_store_item *item);

/* Keeps the newest `most_rows` misses in all. */
void ej_rows_write_miss(ej_database *database, const ej_stored_miss *miss, int64_t most_rows);

#define EJ_SELECT_MISSES \
    "SELECT kernel_name, reason, cause, is_compiled, time_us, facts FROM misses"

/* Appends the rows of a query that starts so. */
void ej_rows_read_misses(ej_database *database, sqlite3_stmt *row, ej_arena *arena,
                         ej_miss_list *misses);

/* With all that it points to. */
ej_stored_miss ej_miss_copy(const ej_stored_miss *miss, ej_arena *arena);

/* The size that the file will have once free pages are given back, at commit. */
int64_t ej_rows_file_bytes(ej_database *database);

/* The rows of `counters`. */
typedef union {
    struct {
        ej_counters counters;
        uint64_t misses[EJ_MISS_REASON_COUNT], saved_us;
    };
    uint64_t at[EJ_COUNTER_COUNT + EJ_MISS_REASON_COUNT + 1];
} ej_tally;

ej_tally ej_rows_read_tally(ej_database *database);

/* Adds the difference. */
void ej_rows_add_tally(ej_database *database, const ej_tally *now, const ej_tally *before);

#endif
