/* The journal is SQLite's default, a rollback journal: WAL loses writes across `fork` and cannot be
 * read in a read-only folder. Nothing is synced, since damage from a power cut costs only compiles.
 * Never open the file but through SQLite: closing any descriptor drops this process's locks. */
#include "cache/database.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    LOCK_WAIT_MS = 2000,   /* a write takes well under a millisecond */
    LOCK_ABANDONED_S = 300 /* far longer than verifying or clearing a full cache */
};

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

/* Readers copy a row's blobs, under the store's lock. Fetching each here also tells SQLite's own
 * lack of memory from a damaged row. */
static bool has_room_for_row(sqlite3_stmt *row) {
    size_t size_bytes = 0;
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        if (sqlite3_column_type(row, column) != SQLITE_BLOB) continue;
        if (!sqlite3_column_blob(row, column) &&
            sqlite3_errcode(sqlite3_db_handle(row)) == SQLITE_NOMEM)
            return false;
        size_bytes += (size_t)sqlite3_column_bytes(row, column);
    }
    return ej_heap_require(size_bytes, NULL) == EJ_OK;
}

bool ej_database_next(ej_database *database, sqlite3_stmt *query) {
    if (!database->error && sqlite3_step(query) == SQLITE_ROW) {
        if (has_room_for_row(query)) return true;
        check(database, SQLITE_NOMEM);
    }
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
    /* Locks do not reach other hosts, and a read-only mount may have none. A read that meets a
     * write then fails its checksum. */
    bool is_own = database->choice == EJ_DATABASE_OWN;
    int flags = SQLITE_OPEN_NOMUTEX | (is_own ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY) |
                (creates ? SQLITE_OPEN_CREATE : 0);
    if (creates) mknod(path, S_IFREG | S_IRUSR | S_IWUSR, 0); /* SQLite's own mode is 0644 */
    if (!check(database,
               sqlite3_open_v2(path, &database->connection, flags, is_own ? NULL : "unix-none")))
        return;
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

/* Replaces `path`, which is that of this host's database, and leaves it empty if there is none. */
static void choose_largest(const ej_database *database, ej_bytes *path) {
    glob_t all = ej_folder_databases(database->folder);
    const char *chosen = "";
    off_t most_bytes = 0;
    for (size_t i = 0; i < all.gl_pathc; i++) {
        struct stat status;
        bool is_left_out =
            database->choice == EJ_DATABASE_OTHER_HOST && strcmp(all.gl_pathv[i], path->data) == 0;
        if (is_left_out || stat(all.gl_pathv[i], &status) != 0 || status.st_size <= most_bytes)
            continue;
        chosen = all.gl_pathv[i];
        most_bytes = status.st_size;
    }
    path->size = 0;
    ej_bytes_format(path, "%s", chosen);
    globfree(&all);
}

/* Leaves no connection if the database is absent. Gives the reason if the folder is unusable. */
static const char *open_folder(ej_database *database, bool creates) {
    ej_bytes path = {0};
    const char *reason = NULL;
    bool has_folder = (!creates || ej_folder_create(database->folder)) &&
                      ej_folder_file(database->folder, EJ_DATABASE_EXTENSION, &path);
    if (has_folder && database->choice != EJ_DATABASE_OWN) choose_largest(database, &path);
    if (has_folder && path.size && ej_folder_is_exposed(database->folder, path.data))
        reason = "another user can write to it";
    else if (has_folder && (creates || access(path.data, F_OK) == 0))
        open_file(database, path.data, creates);
    else if (creates || errno != ENOENT)
        reason = strerror(errno);
    ej_bytes_fini(&path);
    return reason;
}

/* Our SQL is fixed, so an error in it means that the tables are not the ones we made. A damaged
 * header can also mark a writable file as read-only. */
static bool means_damage(const ej_database *database, const char *path) {
    switch (database->error) {
    case SQLITE_READONLY:
        return access(path, W_OK) == 0 && access(database->folder->path, W_OK) == 0;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:
    case SQLITE_CONSTRAINT:
    case SQLITE_MISMATCH: return true;
    default: return false;
    }
}

/* Call it when a wait for the lock has run out. An empty file beside the database dates the first
 * such time since the last write, so that processes of any length add up their evidence. */
static bool is_lock_abandoned(const char *path) {
    ej_bytes marker = {0};
    ej_bytes_format(&marker, "%s-locked", path);
    struct stat written, marked;
    bool is_marked = stat(path, &written) == 0 && stat(marker.data, &marked) == 0 &&
                     marked.st_mtime >= written.st_mtime;
    bool is_abandoned = is_marked && time(NULL) - marked.st_mtime > LOCK_ABANDONED_S;
    if (!is_marked || is_abandoned) unlink(marker.data);
    if (!is_marked) mknod(marker.data, S_IFREG | S_IRUSR | S_IWUSR, 0);
    ej_bytes_fini(&marker);
    return is_abandoned;
}

/* Closes the connection, which rolls back, and removes a file that will never work again, unless
 * another process has replaced it already. True if a second attempt would meet a new file. */
static bool recover(ej_database *database) {
    int has_moved = 0;
    bool is_removed = false, is_busy = database->error == SQLITE_BUSY;
    if (database->connection && database->choice == EJ_DATABASE_OWN) {
        const char *path = sqlite3_db_filename(database->connection, "main");
        sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
        is_removed = !has_moved &&
                     (is_busy ? is_lock_abandoned(path) : means_damage(database, path)) &&
                     unlink(path) == 0;
    }
    database->damaged_files += is_removed && !is_busy;
    database->is_impatient = (database->is_impatient || is_busy) && !has_moved && !is_removed;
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
    if (!database->folder->path || database->is_given_up) return EJ_OK;
    const char *reason = NULL;
    bool may_retry = true;
    for (int attempt = 0; may_retry && attempt < 2; attempt++) {
        database->error = SQLITE_OK;
        reason = database->connection ? NULL : open_folder(database, access == EJ_DATABASE_CREATE);
        if (database->connection && access == EJ_DATABASE_READ)
            work(database, user);
        else if (database->connection)
            transact(database, work, user);
        if (database->error) reason = sqlite3_errstr(database->error);
        *database->failures += reason != NULL;
        may_retry = database->error && recover(database);
    }
    database->is_given_up = database->choice != EJ_DATABASE_OWN && !database->connection;
    if (!reason) return EJ_OK;
    return ej_fail(diag, database->error == SQLITE_NOMEM ? EJ_ERROR_MEMORY : EJ_ERROR_SYSTEM,
                   "cannot use the cache in %s: %s", database->folder->path, reason);
}
