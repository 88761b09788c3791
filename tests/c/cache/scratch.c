#include "tests/c/cache/scratch.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <utime.h>

#include "base/arena.h"

static char root[] = P_tmpdir "/emberjit-test-XXXXXX";
static ej_arena paths;

ej_options ej_scratch_create(void) {
    static char folder[sizeof root + sizeof "/nested/cache"];
    cr_assert_not_null(mkdtemp(root));
    snprintf(folder, sizeof folder, "%s/nested/cache", root);
    ej_options options = ej_options_default();
    options.offline_cache_file_path = folder;
    return options;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void ej_scratch_remove_tree(const char *path) {
    cr_assert_eq(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

void ej_scratch_destroy(void) {
    ej_scratch_remove_tree(root);
    ej_arena_fini(&paths);
}

const char *ej_scratch_path(const char *name) {
    return ej_arena_format(&paths, "%s/%s", root, name);
}

void ej_scratch_age(const char *path, int seconds) {
    time_t then = time(NULL) - seconds;
    cr_assert_eq(utime(path, &(struct utimbuf){then, then}), 0);
}

ej_bytes ej_scratch_read(const char *path) {
    struct stat status;
    FILE *file = fopen(path, "re");
    cr_assert(file && stat(path, &status) == 0, "%s", path);
    ej_bytes contents = {0};
    size_t size = (size_t)status.st_size;
    cr_assert_eq(fread(ej_bytes_extend(&contents, size), 1, size, file), size);
    fclose(file);
    return contents;
}

void ej_scratch_write(const char *path, ej_span contents) {
    FILE *file = fopen(path, "we");
    cr_assert(file && fwrite(contents.data, 1, contents.size, file) == contents.size &&
              fclose(file) == 0);
}

int ej_scratch_wait(pid_t child) {
    int status = -1;
    cr_assert_eq(waitpid(child, &status, 0), child);
    return status;
}
