#include <criterion/criterion.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/folder.h"

static void expect_folder(const char *chosen, const char *expected) {
    char *folder = ej_folder_writable(chosen).path;
    cr_assert_str_eq(folder, expected);
    free(folder);
}

Test(folder, each_setting_overrides_the_one_before) {
    clearenv();
    cr_assert_null(ej_folder_writable(NULL).path);
    setenv("HOME", "/home/someone", 1);
    setenv("XDG_CACHE_HOME", "relative", 1);
    setenv("EMBERJIT_CACHE_DIR", "", 1);
    expect_folder(NULL, "/home/someone/.cache/emberjit");
    setenv("XDG_CACHE_HOME", "/xdg", 1);
    expect_folder(NULL, "/xdg/emberjit");
    setenv("EMBERJIT_CACHE_DIR", "/variable", 1);
    expect_folder(NULL, "/variable");
    expect_folder("/option", "/option");
}

Test(folder, a_relative_one_is_fixed_at_once) {
    cr_assert_eq(chdir("/usr"), 0);
    expect_folder("kernels", "/usr/kernels");
}
