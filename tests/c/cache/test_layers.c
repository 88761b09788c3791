/* Which folders and databases a store reads, and which it writes. */
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "tests/c/cache/fixture.h"

TestSuite(layers, .init = store_set_up, .fini = store_tear_down, .timeout = 120);

/* While this is set, the two functions below put the process on that host and all files on NFS. */
static const char *pretended_host;

int statfs(const char *file, struct statfs *buf) {
    int result = (int)syscall(SYS_statfs, file, buf);
    if (pretended_host) buf->f_type = NFS_SUPER_MAGIC;
    return result;
}

int gethostname(char *name, size_t len) {
    struct utsname real;
    uname(&real);
    return snprintf(name, len, "%s", pretended_host ? pretended_host : real.nodename) < 0;
}

static void move_to(const char *host) {
    ej_store_destroy(store);
    pretended_host = host;
    store = ej_store_create(&store_options);
}

static void expect_unchanged(const char *path, ej_bytes *before) {
    ej_bytes after = ej_scratch_read(path);
    cr_assert(ej_hash_equal(ej_hash_consume(before), ej_hash_consume(&after)));
}

Test(layers, hosts_on_a_network_read_each_other_but_write_apart) {
    move_to("login");
    store_put(1, 10);
    const char *first = store_database_path();
    cr_assert(strstr(first, "-login.sqlite"));
    move_to("node7");
    ej_bytes before = ej_scratch_read(first);
    cr_assert(store_has(1));
    store_put(2, 20);
    store_reopen();
    cr_assert_str_eq(store_names(), "2 ");
    expect_unchanged(first, &before);

    cr_assert_eq(ej_store_clear(store, NULL), EJ_OK);
    cr_assert(!store_has(1) && !store_has(2));
}

/* Puts a new, empty folder in front of the one in use, and gives that one's database. */
static const char *put_behind(void) {
    const char *path = store_database_path();
    store_options.offline_cache_read_only_path = store_options.offline_cache_file_path;
    store_options.offline_cache_file_path = ej_scratch_path("front");
    move_to(NULL);
    return path;
}

Test(layers, a_read_only_folder_gives_hits_and_is_never_written) {
    store_options.offline_cache_file_path = ej_scratch_path("image [*] {a,b}");
    move_to("builder");
    store_put(1, 10);
    const char *behind = put_behind();
    ej_bytes before = ej_scratch_read(behind);
    cr_assert(store_has(1) && store_manifests(10).count == 0);
    cr_assert_eq(
        ej_store_get_manifests(store, EJ_LAYER_READ_ONLY, (ej_hash){10}, &store_arena).count, 1);
    store_put(2, 20);
    cr_assert_eq(ej_store_clear(store, NULL), EJ_OK);
    store_reopen();
    cr_assert(store_has(1) && store_stats().counters.store_errors == 0);
    expect_unchanged(behind, &before);
}

Test(layers, a_damaged_read_only_database_is_left_alone) {
    store_put(1, 10);
    const char *behind = put_behind();
    ej_scratch_write(behind, (ej_span){"not a database", 14});
    cr_assert(!store_has(1) && !store_has(2));
    cr_assert(ej_store_counters(store).store_errors == 1 && access(behind, F_OK) == 0);
    store_put(1, 10);
    cr_assert(store_has(1));
}

Test(layers, the_read_only_folder_may_come_from_the_environment) {
    store_put(1, 10);
    put_behind();
    setenv("EMBERJIT_READ_ONLY_CACHE_DIR", store_options.offline_cache_read_only_path, 1);
    store_options.offline_cache_read_only_path = NULL;
    store_reopen();
    cr_assert(store_has(1));
    store_options.offline_cache = false;
    store_reopen();
    cr_assert_not(store_has(1));
}

static void use_default_folder(void) {
    unsetenv("EMBERJIT_CACHE_DIR");
    setenv("XDG_CACHE_HOME", ej_scratch_path("xdg"), 1);
    store_options.offline_cache_file_path = NULL;
    store_reopen();
    store_put(1, 10);
}

static void expect_refusal(void) {
    store_reopen();
    cr_assert_not(store_has(1));
    store_put(2, 20);
    ej_diag diag;
    cr_assert_eq(ej_store_read_stats(store, &(ej_cache_stats){0}, &diag), EJ_ERROR_SYSTEM);
    cr_assert(strstr(diag.message, "another user can write to it"), "%s", diag.message);
}

static bool works_with_mode(const char *path, mode_t mode) {
    cr_assert_eq(chmod(path, mode), 0);
    store_reopen();
    return store_has(1) && !store_has(2);
}

Test(layers, a_default_folder_that_others_can_write_is_not_used) {
    use_default_folder();
    const char *parent = ej_scratch_path("xdg"), *folder = ej_scratch_path("xdg/emberjit");
    const struct {
        const char *path;
        mode_t exposed, safe;
    } cases[] = {{folder, 0770, 0755},
                 {folder, 01777, 0700},
                 {store_database_path(), 0666, 0644},
                 {parent, 0777, 01777}};
    for (size_t i = 0; i < EJ_COUNT_OF(cases); i++) {
        cr_assert_not(works_with_mode(cases[i].path, cases[i].exposed));
        expect_refusal();
        cr_assert(works_with_mode(cases[i].path, cases[i].safe));
    }
    store_options.offline_cache_file_path = folder;
    cr_assert(works_with_mode(folder, 0770), "the user vouches for a chosen one");
}

Test(layers, a_default_folder_of_another_user_is_not_used) {
    use_default_folder();
    if (chown(ej_store_folder(store), geteuid() + 1, -1) != 0) cr_skip_test("needs root");
    expect_refusal();
}
