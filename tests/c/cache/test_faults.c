/* Real kernels on a cache that is crowded, killed, full, read-only, removed and damaged. These are
 * samples, unless EMBERJIT_ALL_FAULTS is set, as `make test-faults` does. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/c/cache/fixture.h"
#include "tests/c/cache/program.h"

enum { KERNELS = 4, EXIT_SKIPPED = 77 };

TestSuite(faults, .init = store_set_up, .fini = store_tear_down, .timeout = 1800);

static int sample_or_all(int sample, int all) {
    return getenv("EMBERJIT_ALL_FAULTS") ? all : sample;
}

/* The same in every run. */
static uint32_t draw(uint64_t bound) {
    static uint64_t draws;
    draws++;
    return (uint32_t)(ej_hash_span((ej_span){&draws, sizeof draws}).low % bound);
}

static ej_counters run(int first, int count) {
    ej_counters counters;
    cr_assert(program_run(&store_options, first, count, &counters));
    return counters;
}

static bool is_all_hits(ej_counters counters) {
    return !counters.ir_hits && !counters.compiles && !counters.store_errors;
}

static void expect_no_damage(void) {
    ej_cache_damage damage;
    cr_assert_eq(ej_store_verify(store, &damage, NULL), EJ_OK);
    cr_assert(!damage.damaged_entries && !damage.damaged_manifests && !damage.is_database_damaged);
}

Test(faults, processes_that_start_together_compile_each_kernel_once) {
    enum { PROCESSES = 32 };
    int rounds = sample_or_all(1, 20);
    for (int round = 0; round < rounds; round++) {
        int gate[2];
        pid_t children[PROCESSES];
        cr_assert_eq(pipe(gate), 0);
        for (int i = 0; i < PROCESSES; i++) {
            if ((children[i] = fork())) continue;
            close(gate[1]);
            _exit(read(gate[0], &(char){0}, 1) != 0 ||
                  !program_run(&store_options, 1, KERNELS, NULL));
        }
        close(gate[0]);
        close(gate[1]);
        for (int i = 0; i < PROCESSES; i++) cr_assert_eq(ej_scratch_wait(children[i]), 0);
        ej_counters all = store_stats().counters;
        cr_assert(all.compiles == KERNELS && all.store_errors == 0, "%d compiles, %d errors",
                  (int)all.compiles, (int)all.store_errors);
        cr_assert_eq(all.source_hits + all.ir_hits, (PROCESSES - 1) * KERNELS);
        expect_no_damage();
        ej_scratch_remove_tree(ej_store_folder(store));
        store_reopen();
    }
    cr_log_info("%d rounds of %d processes", rounds, PROCESSES);
}

/* Compiles a kernel, and then stores a manifest for each of many comments, for ever. */
static void write_kernels(int round) {
    ej_context *context;
    if (ej_context_create(&store_options, &context, NULL) != EJ_OK) return;
    for (int i = 0; program_launch(context, 1 + (round + i / 50) % 64, round * 1000000 + i); i++) {
    }
}

/* Spends nearly all its time inside transactions. */
static void write_made_up_entries(int round) {
    for (int i = round;; i++) store_put((uint8_t)i, (uint64_t)i % 7);
}

Test(faults, writers_are_killed_at_random_moments) {
    store_options.offline_cache_max_size_of_files = 400 << 10; /* so that they also evict */
    store_reopen();
    run(1, 1); /* so that children need not open LLVM */
    const char *journal = ej_arena_format(&store_arena, "%s-journal", store_database_path());
    int rounds = sample_or_all(10, 500), interrupted_writes = 0;
    for (int round = 0; round < rounds; round++) {
        if (round % 10 == 5) ej_scratch_remove_tree(ej_store_folder(store));
        pid_t writers[2];
        for (int i = 0; i < 2; i++) {
            if ((writers[i] = fork())) continue;
            alarm(60);
            (i ? write_kernels : write_made_up_entries)(round);
            _exit(1);
        }
        for (int i = 0; i < 2; i++) {
            usleep(draw(round % 2 ? 3000 : 40000));
            kill(writers[i], SIGKILL);
            int status = ej_scratch_wait(writers[i]);
            cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "status %#x", status);
            interrupted_writes += access(journal, F_OK) == 0;
        }
        cr_assert_eq(run(1 + round % 64, 2).store_errors, 0);
        cr_assert(is_all_hits(run(1 + round % 64, 2)), "round %d", round);
        expect_no_damage();
    }
    cr_log_info("%d writers killed, %d with a journal left behind", 2 * rounds, interrupted_writes);
}

/* Most bytes of a database are checksummed code, so half the flips go to where pages describe
 * themselves, or to the first page, which describes the file. */
static size_t draw_offset(size_t size) {
    enum { PAGE_BYTES = 4096, HEAD_BYTES = 24, FILE_HEAD_BYTES = 100 };
    switch (draw(8)) {
    case 0: return draw(FILE_HEAD_BYTES);
    case 1: return draw(PAGE_BYTES);
    case 2: return draw(size / PAGE_BYTES) * PAGE_BYTES + draw(HEAD_BYTES);
    case 3: return (1 + draw(size / PAGE_BYTES)) * PAGE_BYTES - 1 - draw(200);
    default: return draw(size);
    }
}

Test(faults, bits_are_flipped) {
    enum { MOST_RUNS_TO_HEAL = 3 };
    run(1, KERNELS);
    const char *path = store_database_path();
    ej_bytes sound = ej_scratch_read(path);
    int rounds = sample_or_all(40, 5000), noticed = 0;
    for (int round = 0; round < rounds; round++) {
        ej_bytes damaged = {0};
        ej_bytes_append(&damaged, sound.data, sound.size);
        for (uint32_t flips = 1 + draw(8); flips; flips--)
            damaged.data[draw_offset(sound.size)] ^= 1 << draw(8);
        ej_scratch_write(path, ej_bytes_span(&damaged));
        ej_bytes_fini(&damaged);
        ej_counters first = run(1, KERNELS + 1); /* one more, so that it must also write */
        noticed += first.source_hits != KERNELS || first.store_errors;
        for (int runs = 1; !is_all_hits(run(1, KERNELS + 1)); runs++)
            cr_assert_lt(runs, MOST_RUNS_TO_HEAL, "round %d does not heal", round);
    }
    ej_bytes_fini(&sound);
    cr_log_info("%d damaged databases, of which %d were noticed at once", rounds, noticed);
}

Test(faults, the_folder_keeps_vanishing) {
    ej_context *context;
    cr_assert_eq(ej_context_create(&store_options, &context, NULL), EJ_OK);
    pid_t remover = fork();
    if (!remover) {
        alarm(600);
        for (int i = 0;; i++, usleep(draw(20000)))
            rename(ej_store_folder(store),
                   ej_scratch_path(ej_arena_format(&store_arena, "gone%d", i)));
    }
    int launches = sample_or_all(30, 2000), right = 0;
    for (int i = 0; i < launches; i++) right += program_launch(context, 1 + i % KERNELS, i % 3);
    kill(remover, SIGKILL);
    ej_scratch_wait(remover);
    cr_assert_eq(right, launches);
    cr_assert(program_launch(context, 100, 0));
    ej_context_destroy(context);
    cr_assert(is_all_hits(run(100, 1)));
    cr_log_info("%d kernels", launches);
}

Test(faults, a_lock_is_never_released) {
    run(1, 1);
    sqlite3 *holder = store_meddle("BEGIN EXCLUSIVE");
    cr_assert_eq(run(1, KERNELS).compiles, KERNELS);
    ej_scratch_age(store_database_path(), 7200);
    ej_scratch_age(ej_arena_format(&store_arena, "%s-locked", store_database_path()), 3600);
    run(1, KERNELS);
    cr_assert(is_all_hits(run(1, KERNELS)));
    sqlite3_close(holder);
}

/* ---- On a small file system of the test's own ---- */

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), _exit(1)))

static bool write_setting(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    return file && (fputs(text, file) >= 0) & (fclose(file) == 0);
}

static bool enter_own_mounts(void) {
    const char *users = ej_arena_format(&store_arena, "0 %d 1", geteuid());
    const char *groups = ej_arena_format(&store_arena, "0 %d 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write_setting("/proc/self/uid_map", users) &&
           write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/gid_map", groups);
}

/* Runs `scenario` in a child, with the cache on a new, empty file system that no other process
 * sees. */
static void on_own_disk(void (*scenario)(const char *disk)) {
    const char *disk = ej_scratch_path("nested");
    cr_assert_eq(mkdir(disk, S_IRWXU), 0);
    pid_t child = fork();
    if (!child) {
        if (!enter_own_mounts() || mount("tmpfs", disk, "tmpfs", 0, "size=256k") != 0)
            _exit(EXIT_SKIPPED);
        scenario(disk);
        _exit(0);
    }
    int status = ej_scratch_wait(child);
    if (WEXITSTATUS(status) == EXIT_SKIPPED)
        cr_skip_test("this process may not mount a file system");
    cr_assert_eq(status, 0);
}

static ej_counters run_in_child(int first, int count) {
    ej_counters counters;
    REQUIRE(program_run(&store_options, first, count, &counters));
    return counters;
}

/* Leaves the disk with this many pages free. */
static void fill(const char *ballast, int free_pages) {
    enum { PAGE_BYTES = 4096 };
    FILE *file = fopen(ballast, "we");
    REQUIRE(file);
    while (fputc(1, file) != EOF) {
    }
    fclose(file);
    struct stat status;
    REQUIRE(stat(ballast, &status) == 0 &&
            truncate(ballast, status.st_size - free_pages * PAGE_BYTES) == 0);
}

static void fill_at_each_step(const char *disk) {
    const char *ballast = ej_arena_format(&store_arena, "%s/ballast", disk);
    uint64_t errors = 0;
    for (int free_pages = 0; free_pages <= 32; free_pages += sample_or_all(8, 1)) {
        for (int stored = 0; stored <= 1; stored++) {
            run_in_child(1, stored);
            fill(ballast, free_pages);
            ej_counters full = run_in_child(1, 3);
            errors += full.store_errors;
            REQUIRE(full.source_hits == (uint64_t)stored && unlink(ballast) == 0);
            REQUIRE(!run_in_child(1, 3).store_errors && is_all_hits(run_in_child(1, 3)));
            REQUIRE(unlink(ej_arena_format(&store_arena, "%s/cache/kernels-v2.sqlite", disk)) == 0);
        }
    }
    REQUIRE(errors);
}

Test(faults, the_disk_is_full) { on_own_disk(fill_at_each_step); }

static void turn_read_only(const char *disk) {
    run_in_child(1, 2);
    REQUIRE(mount(NULL, disk, NULL, MS_REMOUNT | MS_RDONLY, NULL) == 0);
    for (int turn = 0; turn < 2; turn++) {
        ej_counters counters = run_in_child(1, 3);
        REQUIRE(counters.source_hits == 2 && counters.compiles == 1);
    }
    store_options.offline_cache_read_only_path = store_options.offline_cache_file_path;
    store_options.offline_cache_file_path = ej_scratch_path("front");
    REQUIRE(run_in_child(1, 3).compiles == 1 && is_all_hits(run_in_child(1, 3)));
}

Test(faults, the_disk_is_read_only) { on_own_disk(turn_read_only); }

/* ---- Threads ---- */

typedef struct {
    ej_context *contexts[2];
    _Atomic int started, failures, misses;
} crowd;

static void count_miss(const ej_cache_miss *miss, void *user) {
    ((crowd *)user)->misses += *miss->cause != '\0';
}

static void ignore_entry(const ej_cache_entry *entry, void *user) { (void)entry, (void)user; }

static void *join_crowd(void *user) {
    crowd *all = user;
    int number = all->started++;
    ej_context *context = all->contexts[number % 2];
    for (int i = 0; i < sample_or_all(8, 200); i++) {
        all->failures += !program_launch(context, 1 + (number / 4 + i) % KERNELS, i % 3);
        ej_cache_stats stats;
        if (i % 4 == 1) all->failures += ej_cache_read_stats(context, &stats, NULL) != EJ_OK;
        if (i % 4 == 3)
            all->failures += ej_cache_list(context, NULL, ignore_entry, NULL, NULL) != EJ_OK;
    }
    return NULL;
}

Test(faults, threads_share_two_contexts_and_compile_each_kernel_once) {
    enum { THREADS = 16 };
    crowd all = {0};
    pthread_t threads[THREADS];
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(ej_context_create(&store_options, &all.contexts[i], NULL), EJ_OK);
        ej_context_on_miss(all.contexts[i], count_miss, &all);
    }
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, join_crowd, &all), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) ej_context_destroy(all.contexts[i]);
    ej_counters counters = store_stats().counters;
    cr_assert(all.failures == 0 && counters.compiles == KERNELS && counters.store_errors == 0);
    cr_assert_eq((uint64_t)all.misses, counters.compiles + counters.ir_hits);
    cr_log_info("%d kernels on %d threads", (int)(counters.source_hits + all.misses), THREADS);
}
