#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/c/cache/fixture.h"

TestSuite(store, .init = store_set_up, .fini = store_tear_down, .timeout = 120);

Test(store, keeps_entries_for_the_next_user_in_a_private_folder) {
    store_put(1, 10);
    store_reopen();
    cr_assert(store_has(1) && !store_has(2));
    cr_assert(store_manifests(10).count == 1 && store_manifests(11).count == 0);
    cr_assert(store_stats().entries == 1 && store_stats().bytes == ARTIFACT_BYTES + STAGES_BYTES);
    cr_assert_eq(store_stats().counters.store_errors, 0);
    struct stat status;
    cr_assert(stat(ej_store_folder(store), &status) == 0 && (status.st_mode & 0777) == 0700);
    cr_assert(stat(store_database_path(), &status) == 0 && (status.st_mode & 0777) == 0600);
}

Test(store, creates_nothing_until_it_has_something_to_keep) {
    ej_store_count(store, EJ_COUNTER_source_hits);
    cr_assert(!store_has(1) && store_manifests(1).count == 0 && store_stats().entries == 0);
    cr_assert_eq(ej_store_clear(store, NULL), EJ_OK);
    cr_assert_eq(ej_store_counters(store).store_errors, 0);
    store_reopen();
    cr_assert_neq(access(ej_store_folder(store), F_OK), 0);
}

Test(store, keeps_the_newest_manifests_of_a_key) {
    for (int number = 1; number <= EJ_MANIFESTS_PER_KEY + 3; number++) store_put(number, 10);
    store_put(9, 10);
    ej_span_list found = store_manifests(10);
    cr_assert_eq(found.count, EJ_MANIFESTS_PER_KEY);
    cr_assert_eq(*(const uint8_t *)found.items[0].data, 9);
    cr_assert_eq(*(const uint8_t *)found.items[1].data, EJ_MANIFESTS_PER_KEY + 3);
    cr_assert_eq(*(const uint8_t *)EJ_LAST(found).data, 4);
}

Test(store, evicts_what_was_used_least_recently) {
    store_options.offline_cache_max_size_of_files = 10 * ARTIFACT_BYTES;
    store_reopen();
    for (int number = 1; number <= 30; number++) {
        store_put(number, number);
        cr_assert(store_has(1));
        cr_assert_leq(store_database_bytes(), store_options.offline_cache_max_size_of_files);
    }
    cr_assert(store_has(30) && store_has(29) && !store_has(2));
    cr_assert(store_manifests(1).count == 1 && store_manifests(2).count == 0);
}

Test(store, a_hit_needs_no_write_lock) {
    store_put(1, 10);
    sqlite3 *writer = store_meddle("BEGIN IMMEDIATE");
    ej_store_count(store, EJ_COUNTER_source_hits);
    cr_assert(store_manifests(10).count == 1 && store_has(1));
    cr_assert_eq(ej_store_counters(store).store_errors, 0);
    sqlite3_close(writer);
    store_reopen();
    cr_assert_eq(store_stats().counters.source_hits, 1);
}

Test(store, a_lock_that_is_held_costs_a_miss) {
    store_put(1, 10);
    sqlite3 *holder = store_meddle("BEGIN EXCLUSIVE");
    cr_assert_not(store_has(1));
    store_put(2, 10);
    sqlite3_close(holder);
    cr_assert(store_has(1) && !store_has(2));
    cr_assert_eq(store_stats().counters.store_errors, 2);
}

Test(store, a_file_that_stays_locked_is_replaced) {
    store_put(1, 10);
    sqlite3 *holder = store_meddle("BEGIN EXCLUSIVE");
    store_put(2, 20);
    const char *marker = ej_arena_format(&store_arena, "%s-locked", store_database_path());
    cr_assert_eq(access(marker, F_OK), 0);

    /* A mark from before the last write shows nothing. */
    ej_scratch_age(marker, 3600);
    store_put(2, 20);
    cr_assert_not(store_has(2));

    ej_scratch_age(store_database_path(), 7200);
    ej_scratch_age(marker, 3600);
    store_put(2, 20);
    cr_assert(store_has(2) && access(marker, F_OK) != 0);
    sqlite3_close(holder);
    store_reopen();
    cr_assert(store_has(2) && !store_has(1));
}

Test(store, refuses_rows_that_are_altered_or_misfiled) {
    store_put(1, 10);
    store_put(2, 20);
    sqlite3_close(
        store_meddle("UPDATE manifests SET data = x'ff' WHERE data = x'01';"
                     "UPDATE artifacts SET (checksum, data) ="
                     "  (SELECT checksum, data FROM artifacts WHERE rowid = 1) WHERE rowid = 2"));
    cr_assert(store_manifests(10).count == 0 && store_manifests(20).count == 1);
    cr_assert(store_has(1) &&
              ej_store_get_artifact(store, (ej_hash){2}, &store_arena).data.size == 0);
    store_put(2, 20);
    cr_assert(store_has(2) && store_manifests(10).count == 0);
    cr_assert_eq(ej_store_counters(store).store_errors, 2);
}

Test(store, replaces_a_damaged_file) {
    static const off_t kept_bytes[] = {0, 10, 100, 5000, 30000};
    for (size_t i = 0; i < 2 * EJ_COUNT_OF(kept_bytes); i++) {
        store_put(1, 10);
        store_reopen();
        off_t whole_bytes = store_database_bytes();
        cr_assert_eq(truncate(store_database_path(), kept_bytes[i / 2]), 0);
        if (i % 2) cr_assert_eq(truncate(store_database_path(), whole_bytes), 0);
        cr_assert_not(store_has(1));
        store_put(1, 10);
        store_reopen();
        cr_assert(store_has(1) && store_manifests(10).count == 1, "case %zu", i);
    }
    sqlite3_close(store_meddle("DROP TABLE stages"));
    store_put(2, 20);
    cr_assert(store_has(2));
}

Test(store, replaces_a_file_whose_header_forbids_writing) {
    enum { WRITE_VERSION_OFFSET = 18 };
    store_put(1, 10);
    store_reopen();
    int file = open(store_database_path(), O_WRONLY);
    cr_assert(file >= 0 && pwrite(file, "\x7f", 1, WRITE_VERSION_OFFSET) == 1);
    close(file);
    store_put(2, 20);
    cr_assert(store_has(2));
}

Test(store, starts_again_when_its_folder_vanishes) {
    store_put(1, 10);
    ej_scratch_remove_tree(ej_store_folder(store));
    store_put(2, 20);
    store_reopen();
    cr_assert(!store_has(1) && store_has(2));
}

Test(store, leaves_alone_a_file_in_place_of_its_folder) {
    store_put(1, 10);
    ej_scratch_remove_tree(ej_store_folder(store));
    cr_assert_eq(mknod(ej_store_folder(store), S_IFREG | S_IRWXU, 0), 0);
    store_put(2, 20);
    cr_assert_not(store_has(2));
    cr_assert_gt(ej_store_counters(store).store_errors, 0);
    ej_cache_stats read;
    cr_assert_eq(ej_store_read_stats(store, &read, NULL), EJ_ERROR_SYSTEM);
}

Test(store, keeps_what_it_has_when_the_file_cannot_grow) {
    store_put(1, 10);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){store_database_bytes(), before.rlim_max});
    store_put(2, 20);
    setrlimit(RLIMIT_FSIZE, &before);
    cr_assert(store_has(1) && !store_has(2) && store_manifests(20).count == 0);
    cr_assert_eq(ej_store_counters(store).store_errors, 1);
}

Test(store, forked_children_share_it_and_count_only_their_own) {
    enum { CHILDREN = 4, PUTS = 5 };
    store_put(100, 100);
    ej_store_count(store, EJ_COUNTER_source_hits);
    pid_t children[CHILDREN];
    for (int i = 0; i < CHILDREN; i++) {
        children[i] = fork();
        if (children[i]) continue;
        for (int j = 0; j < PUTS; j++) {
            ej_store_count(store, EJ_COUNTER_compiles);
            store_put(i * PUTS + j, i);
        }
        _exit(!store_has(100));
    }
    for (int i = 0; i < CHILDREN; i++) cr_assert_eq(ej_scratch_wait(children[i]), 0);
    ej_cache_stats read = store_stats();
    cr_assert_eq(read.entries, 1 + CHILDREN * PUTS);
    cr_assert(read.counters.compiles == CHILDREN * PUTS && read.counters.source_hits == 1);
}

Test(store, leaves_alone_the_file_of_another_format) {
    store_put(1, 10);
    const char *other =
        ej_arena_format(&store_arena, "%s/kernels-v20.sqlite", ej_store_folder(store));
    cr_assert_eq(rename(store_database_path(), other), 0);
    store_reopen();
    cr_assert_not(store_has(1));
    store_put(2, 20);
    cr_assert_eq(ej_store_clear(store, NULL), EJ_OK);
    cr_assert_eq(rename(other, store_database_path()), 0);
    store_reopen();
    cr_assert(store_has(1));
}

static void note_miss(const char *kernel_name, int number) {
    const char *cause = ej_arena_format(&store_arena, "%d", number);
    ej_store_note_miss(store,
                       &(ej_stored_miss){{kernel_name, EJ_MISS_VALUE, cause}, .facts = {"x", 1}});
}

static ej_miss_list misses_of(const char *kernel_name) {
    ej_miss_list misses;
    cr_assert_eq(ej_store_get_misses(store, kernel_name, &store_arena, &misses, NULL), EJ_OK);
    return misses;
}

Test(store, keeps_the_newest_misses_of_a_kernel_and_counts_all) {
    note_miss("other", 0);
    for (int number = 1; number <= 40; number++) note_miss("k", number);
    cr_assert_str_eq(misses_of("k").items[0].told.cause, "40");
    store_put(1, 10);
    store_reopen();
    ej_miss_list misses = misses_of("k");
    cr_assert(misses.count == EJ_MISSES_PER_KERNEL && misses_of("other").count == 1);
    cr_assert_str_eq(misses.items[0].told.cause, "40");
    cr_assert_eq(store_stats().misses[EJ_MISS_VALUE], 41);
}

Test(store, misses_do_not_crowd_out_entries) {
    store_options.offline_cache_max_size_of_files = 10 * ARTIFACT_BYTES;
    store_reopen();
    for (int number = 1; number <= 5000; number++) {
        note_miss(ej_arena_format(&store_arena, "kernel_with_a_long_name_%d", number), number);
        if (number % 1000 == 0) store_put(number / 1000, 10);
    }
    cr_assert_str_eq(store_names(), "5 4 3 2 1 ");
}
