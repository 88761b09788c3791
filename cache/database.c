/* The journal is SQLite's default, a rollback journal: WAL loses writes across `fork` and cannot be
 * read in a read-only folder. Nothing is synced, since damage from a power cut costs only compiles.
 * Never open the file but through SQLite: closing any descriptor drops this process's locks. */
#include "cache/database.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cache/folder.h"

enum { LOCK_WAIT_MS = 2000 }; /* a write takes well under a millisecond */

void ej_database_close(ej_database *database) {
    EJ_EACH(prepared, database->prepared) sqlite3_finalize(prepared->statement);
    memset(&database->prepared, 0, sizeof database->prepared);
    ej_arena_fini(&database->arena);
    sqlite3_close(database->connection);
    database->connection = NULL;
}

static bool check(ej_database *database, int result) {
    if (!database->error) database->error = result;
    return !database->error;
}

static sqlite3_stmt *prepare(ej_database *database, const char *sql) {
    EJ_EACH(prepared, database->prepared)
        if (prepared->sql == sql) return prepared->statement;
    sqlite3_stmt *statement = NULL;
    if (check(database, sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                           &statement, NULL)))
        EJ_PUSH(&database->arena, database->prepared, (ej_prepared){sql, statement});
    return statement;
}

static int bind_value(sqlite3_stmt *query, int position, const ej_sql_value *value) {
    if (value->text) return sqlite3_bind_text(query, position, value->text, -1, SQLITE_STATIC);
    if (!value->blob.data) return sqlite3_bind_int64(query, position, value->integer);
    return sqlite3_bind_blob64(query, position, value->blob.data, value->blob.size, SQLITE_STATIC);
}

sqlite3_stmt *ej_database_query(ej_database *database, const char *sql,
                                const ej_sql_value *values) {
    sqlite3_stmt *query = database->error ? NULL : prepare(database, sql);
    for (int i = 0; values && i < sqlite3_bind_parameter_count(query); i++)
        check(database, bind_value(query, i + 1, &values[i]));
    return query;
}

bool ej_database_next(ej_database *database, sqlite3_stmt *query) {
    if (!database->error && sqlite3_step(query) == SQLITE_ROW) return true;
    check(database, sqlite3_reset(query)); /* which repeats the error of the step */
    return false;
}

int64_t ej_database_run(ej_database *database, const char *sql, const ej_sql_value *values) {
    int64_t answer = 0;
    sqlite3_stmt *query = ej_database_query(database, sql, values);
    while (ej_database_next(database, query)) answer = sqlite3_column_int64(query, 0);
    return answer;
}

static void run_script(ej_database *database, const char *sql) {
    if (!database->error)
        check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

static void set_patience(ej_database *database) {
    sqlite3_busy_timeout(database->connection, database->is_impatient ? 0 : LOCK_WAIT_MS);
}

static void open_file(ej_database *database, const char *path, bool creates) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (creates ? SQLITE_OPEN_CREATE : 0);
    if (!check(database, sqlite3_open_v2(path, &database->connection, flags, NULL))) return;
    set_patience(database);
    run_script(database, "PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF");
    if (ej_database_run(database, "PRAGMA user_version", NULL) || database->error) return;
    if (!creates) { /* Whoever made the file has not given it tables yet. */
        ej_database_close(database);
        return;
    }
    run_script(database, "PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE");
    run_script(database, database->schema);
    run_script(database, "PRAGMA user_version = 1; COMMIT");
}

/* Leaves no connection if the database is absent. False, with errno, if the folder is unusable. */
static bool open_folder(ej_database *database, bool creates) {
    ej_bytes path = {0};
    bool is_found = (!creates || ej_folder_create(database->folder)) &&
                    ej_folder_database_path(database->folder, &path) &&
                    (creates || access(path.data, F_OK) == 0);
    if (is_found) open_file(database, path.data, creates);
    ej_bytes_fini(&path);
    return is_found || (!creates && errno == ENOENT);
}

/* Our SQL is fixed, so an error in it means that the tables are not the ones we made. A damaged
 * header can also mark a writable file as read-only. */
static bool means_damage(int error, const char *path) {
    if (error == SQLITE_READONLY) return access(path, W_OK) == 0;
    return error == SQLITE_CORRUPT || error == SQLITE_NOTADB || error == SQLITE_ERROR ||
           error == SQLITE_CONSTRAINT;
}

/* Closes the connection, which rolls back, and removes a damaged file unless another process has
 * replaced it already. True if a second attempt would meet a new file. */
static bool recover(ej_database *database) {
    int has_moved = 0;
    bool is_removed = false;
    if (database->connection) {
        const char *path = sqlite3_db_filename(database->connection, "main");
        sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
        is_removed = !has_moved && means_damage(database->error, path) && unlink(path) == 0;
    }
    database->is_impatient |= database->error == SQLITE_BUSY;
    ej_database_close(database);
    return has_moved || is_removed;
}

static void transact(ej_database *database, ej_database_work *work, void *user) {
    ej_database_run(database, "BEGIN IMMEDIATE", NULL);
    work(database, user);
    ej_database_run(database, "COMMIT", NULL);
    if (database->error) return;
    database->is_impatient = false;
    set_patience(database);
}

ej_status ej_database_use(ej_database *database, ej_database_access access, ej_database_work *work,
                          void *user, ej_diag *diag) {
    if (!database->folder) return EJ_OK;
    const char *reason = NULL;
    for (int attempt = 0; attempt < 2; attempt++) {
        database->error = SQLITE_OK;
        if (!database->connection && !open_folder(database, access == EJ_DATABASE_CREATE)) {
            reason = strerror(errno);
            ++*database->failures;
            break;
        }
        if (database->connection && access == EJ_DATABASE_READ)
            work(database, user);
        else if (database->connection)
            transact(database, work, user);
        if (!database->error) return EJ_OK;
        reason = sqlite3_errstr(database->error);
        ++*database->failures;
        if (!recover(database)) break;
    }
    return ej_fail(diag, EJ_ERROR_SYSTEM, "cannot use the cache in %s: %s", database->folder,
                   reason);
}
