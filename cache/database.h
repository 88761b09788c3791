/* A connection to the SQLite file in a cache folder. It opens on demand, keeps its statements
 * prepared, and replaces a file that is damaged, gone, or locked for good. For one thread at a
 * time. */
#ifndef EJ_CACHE_DATABASE_H
#define EJ_CACHE_DATABASE_H

#include <sqlite3.h>

#include "base/arena.h"
#include "base/diag.h"
#include "cache/folder.h"

typedef struct {
    const char *sql;
    sqlite3_stmt *statement;
} ej_prepared;

typedef enum {
    EJ_DATABASE_OWN,        /* this host's, and the only kind that is written or replaced */
    EJ_DATABASE_OTHER_HOST, /* the largest in the folder but this host's */
    EJ_DATABASE_ANY_HOST    /* the largest in the folder */
} ej_database_choice;

/* Zero-initialise, and set the first four. */
typedef struct {
    const ej_folder *folder; /* if it has no path, the database is always absent */
    ej_database_choice choice;
    const char *schema; /* run on a new file; it must do nothing when run again */
    uint64_t *failures; /* counts the attempts that failed */

    sqlite3 *connection;
    ej_arena arena;
    EJ_VEC(ej_prepared) prepared;
    int error;         /* the first of this attempt; queries after it do nothing */
    bool is_impatient; /* a lock has outlasted the wait, and no write has succeeded since */
    bool is_given_up;  /* one that is not ours has failed, or was absent: it is not tried again */
    uint64_t damaged_files; /* that it has removed */
} ej_database;

typedef enum {
    EJ_DATABASE_READ,
    EJ_DATABASE_UPDATE, /* in one transaction */
    EJ_DATABASE_CREATE  /* the same, after making the folder and the file if need be */
} ej_database_access;

typedef void ej_database_work(ej_database *database, void *user);

/* Runs `work`, or succeeds without it if the database is absent and not to be created. It may run
 * `work` a second time, on a new file. No lock is held afterwards. */
ej_status ej_database_use(ej_database *database, ej_database_access access, ej_database_work *work,
                          void *user, ej_diag *diag);

/* The next use opens it again. */
void ej_database_close(ej_database *database);

/* A parameter of a query: text, else a blob, else an integer. It is borrowed until the last row. */
typedef struct {
    const char *text;
    ej_span blob;
    int64_t integer;
} ej_sql_value;

/* Starts a query. `sql` must be a literal: its address names the prepared statement. */
sqlite3_stmt *ej_database_query(ej_database *database, const char *sql, const ej_sql_value *values);

/* Moves to the next row. Call it until it gives false, which also ends the query. */
bool ej_database_next(ej_database *database, sqlite3_stmt *query);

/* Runs a query to its end, and gives the integer that starts its last row, or 0. */
int64_t ej_database_run(ej_database *database, const char *sql, const ej_sql_value *values);

#endif
