#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/folder.h"
#include "cache/store.h"
#include "tests/c/cache/scratch.h"

enum { ARTIFACT_BYTES = 20000 };

static ej_options options;
static ej_store *store;
static ej_arena arena;
static ej_bytes path;

static void reopen(void) {
    ej_store_destroy(store);
    store = ej_store_create(&options);
}

static void set_up(void) {
    options = ej_scratch_create();
    reopen();
}

static void tear_down(void) {
    ej_store_destroy(store);
    ej_arena_fini(&arena);
    ej_bytes_fini(&path);
    ej_scratch_destroy();
}

TestSuite(store, .init = set_up, .fini = tear_down, .timeout = 120);

static const char *database_path(void) {
    path.size = 0;
    cr_assert(ej_folder_database_path(ej_store_folder(store), &path));
    return path.data;
}

static off_t database_bytes(void) {
    struct stat status;
    cr_assert_eq(stat(database_path(), &status), 0);
    return status.st_size;
}

/* Entry `number` is filled with that byte, and has a manifest of that one byte under `key`. */
static void put(uint8_t number, uint64_t key) {
    uint8_t data[ARTIFACT_BYTES];
    char name[8];
    memset(data, number, sizeof data);
    snprintf(name, sizeof name, "%u", number);
    ej_store_put(store,
                 &(ej_store_item){
                     {number}, {data, sizeof data}, {data, 100}, name, "avx2", {key}, {data, 1}});
}

static bool has(uint8_t number) {
    ej_span found = ej_store_get_artifact(store, (ej_hash){number}, &arena);
    return found.size == ARTIFACT_BYTES && ((const uint8_t *)found.data)[found.size - 1] == number;
}

static ej_span_list manifests(uint64_t key) {
    return ej_store_get_manifests(store, (ej_hash){key}, &arena);
}

static ej_cache_stats stats(void) {
    ej_cache_stats read;
    cr_assert_eq(ej_store_read_stats(store, &read, NULL), EJ_OK);
    return read;
}

/* Runs `sql` on another connection, which the caller closes. */
static sqlite3 *meddle(const char *sql) {
    sqlite3 *other;
    cr_assert_eq(sqlite3_open(database_path(), &other), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(other, sql, NULL, NULL, NULL), SQLITE_OK);
    return other;
}

static void expect_success_of(pid_t child) {
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
}

Test(store, keeps_entries_for_the_next_user_in_a_private_folder) {
    put(1, 10);
    reopen();
    cr_assert(has(1) && !has(2));
    cr_assert(manifests(10).count == 1 && manifests(11).count == 0);
    cr_assert(stats().entries == 1 && stats().bytes == ARTIFACT_BYTES + 100);
    cr_assert_eq(stats().counters.store_errors, 0);
    struct stat status;
    cr_assert(stat(ej_store_folder(store), &status) == 0 && (status.st_mode & 0777) == 0700);
}

Test(store, creates_nothing_until_it_has_something_to_keep) {
    ej_store_count(store, EJ_COUNTER_source_hits);
    cr_assert(!has(1) && manifests(1).count == 0 && stats().entries == 0);
    cr_assert_eq(ej_store_clear(store, NULL), EJ_OK);
    cr_assert_eq(ej_store_counters(store).store_errors, 0);
    reopen();
    cr_assert_neq(access(ej_store_folder(store), F_OK), 0);
}

Test(store, keeps_the_newest_manifests_of_a_key) {
    for (int number = 1; number <= EJ_MANIFESTS_PER_KEY + 3; number++) put(number, 10);
    put(9, 10);
    ej_span_list found = manifests(10);
    cr_assert_eq(found.count, EJ_MANIFESTS_PER_KEY);
    cr_assert_eq(*(const uint8_t *)found.items[0].data, 9);
    cr_assert_eq(*(const uint8_t *)found.items[1].data, EJ_MANIFESTS_PER_KEY + 3);
    cr_assert_eq(*(const uint8_t *)EJ_LAST(found).data, 4);
}

Test(store, evicts_what_was_used_least_recently) {
    options.offline_cache_max_size_of_files = 10 * ARTIFACT_BYTES;
    reopen();
    for (int number = 1; number <= 30; number++) {
        put(number, number);
        cr_assert(has(1));
        cr_assert_leq(database_bytes(), options.offline_cache_max_size_of_files);
    }
    cr_assert(has(30) && has(29) && !has(2));
    cr_assert(manifests(1).count == 1 && manifests(2).count == 0);
}

static void append_name(const ej_cache_entry *entry, void *names) {
    ej_bytes_format(names, "%s ", entry->kernel_name);
}

Test(store, lists_the_most_recently_used_first_and_clears) {
    for (int number = 1; number <= 3; number++) put(number, number);
    cr_assert(has(2));
    ej_bytes names = {0};
    cr_assert_eq(ej_store_list(store, append_name, &names, NULL), EJ_OK);
    cr_assert_str_eq(names.data, "2 3 1 ");
    ej_bytes_fini(&names);

    off_t full_bytes = database_bytes();
    cr_assert_eq(ej_store_clear(store, NULL), EJ_OK);
    cr_assert(!has(2) && manifests(2).count == 0 && stats().bytes == 0);
    cr_assert_lt(database_bytes(), full_bytes - 2 * ARTIFACT_BYTES);
}

Test(store, a_hit_needs_no_write_lock) {
    put(1, 10);
    sqlite3 *writer = meddle("BEGIN IMMEDIATE");
    ej_store_count(store, EJ_COUNTER_source_hits);
    cr_assert(manifests(10).count == 1 && has(1));
    cr_assert_eq(ej_store_counters(store).store_errors, 0);
    sqlite3_close(writer);
    reopen();
    cr_assert_eq(stats().counters.source_hits, 1);
}

Test(store, a_lock_that_is_held_costs_a_miss) {
    put(1, 10);
    sqlite3 *holder = meddle("BEGIN EXCLUSIVE");
    cr_assert_not(has(1));
    put(2, 10);
    sqlite3_close(holder);
    cr_assert(has(1) && !has(2));
    cr_assert_eq(stats().counters.store_errors, 2);
}

Test(store, refuses_rows_that_are_altered_or_misfiled) {
    put(1, 10);
    put(2, 20);
    sqlite3_close(
        meddle("UPDATE manifests SET data = x'ff' WHERE data = x'01';"
               "UPDATE artifacts SET (checksum, data) ="
               "  (SELECT checksum, data FROM artifacts WHERE rowid = 1) WHERE rowid = 2"));
    cr_assert(manifests(10).count == 0 && manifests(20).count == 1);
    cr_assert(has(1) && ej_store_get_artifact(store, (ej_hash){2}, &arena).size == 0);
    put(2, 20);
    cr_assert(has(2) && manifests(10).count == 0);
    cr_assert_eq(ej_store_counters(store).store_errors, 2);
}

Test(store, replaces_a_damaged_file) {
    static const off_t kept_bytes[] = {0, 10, 100, 5000, 30000};
    for (size_t i = 0; i < 2 * EJ_COUNT_OF(kept_bytes); i++) {
        put(1, 10);
        reopen();
        off_t whole_bytes = database_bytes();
        cr_assert_eq(truncate(database_path(), kept_bytes[i / 2]), 0);
        if (i % 2) cr_assert_eq(truncate(database_path(), whole_bytes), 0);
        cr_assert_not(has(1));
        put(1, 10);
        reopen();
        cr_assert(has(1) && manifests(10).count == 1, "case %zu", i);
    }
    sqlite3_close(meddle("DROP TABLE bitcode"));
    put(2, 20);
    cr_assert(has(2));
}

Test(store, replaces_a_file_whose_header_forbids_writing) {
    enum { WRITE_VERSION_OFFSET = 18 };
    put(1, 10);
    reopen();
    int file = open(database_path(), O_WRONLY);
    cr_assert(file >= 0 && pwrite(file, "\x7f", 1, WRITE_VERSION_OFFSET) == 1);
    close(file);
    put(2, 20);
    cr_assert(has(2));
}

Test(store, starts_again_when_its_folder_vanishes) {
    put(1, 10);
    ej_scratch_remove_tree(ej_store_folder(store));
    put(2, 20);
    reopen();
    cr_assert(!has(1) && has(2));
}

Test(store, leaves_alone_a_file_in_place_of_its_folder) {
    put(1, 10);
    ej_scratch_remove_tree(ej_store_folder(store));
    cr_assert_eq(mknod(ej_store_folder(store), S_IFREG | S_IRWXU, 0), 0);
    put(2, 20);
    cr_assert_not(has(2));
    cr_assert_gt(ej_store_counters(store).store_errors, 0);
    ej_cache_stats read;
    cr_assert_eq(ej_store_read_stats(store, &read, NULL), EJ_ERROR_SYSTEM);
}

Test(store, keeps_what_it_has_when_the_file_cannot_grow) {
    put(1, 10);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){database_bytes(), before.rlim_max});
    put(2, 20);
    setrlimit(RLIMIT_FSIZE, &before);
    cr_assert(has(1) && !has(2) && manifests(20).count == 0);
    cr_assert_eq(ej_store_counters(store).store_errors, 1);
}

Test(store, forked_children_share_it_and_count_only_their_own) {
    enum { CHILDREN = 4, PUTS = 5 };
    put(100, 100);
    ej_store_count(store, EJ_COUNTER_source_hits);
    pid_t children[CHILDREN];
    for (int i = 0; i < CHILDREN; i++) {
        children[i] = fork();
        if (children[i]) continue;
        for (int j = 0; j < PUTS; j++) {
            ej_store_count(store, EJ_COUNTER_compiles);
            put(i * PUTS + j, i);
        }
        _exit(!has(100));
    }
    for (int i = 0; i < CHILDREN; i++) expect_success_of(children[i]);
    ej_cache_stats read = stats();
    cr_assert_eq(read.entries, 1 + CHILDREN * PUTS);
    cr_assert(read.counters.compiles == CHILDREN * PUTS && read.counters.source_hits == 1);
}
