#include "tests/c/cache/scratch.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static char root[] = P_tmpdir "/emberjit-test-XXXXXX";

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

void ej_scratch_destroy(void) { ej_scratch_remove_tree(root); }
