/* What a user of the C API is told of a miss. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "tests/c/cache/program.h"
#include "tests/c/cache/scratch.h"

static ej_options options;
static ej_context *context;
static char told[1024];

static void remember(const ej_cache_miss *miss, void *user) {
    (void)user;
    snprintf(told, sizeof told, "%s %s, %s: %s", miss->kernel_name,
             miss->is_compiled ? "compiled" : "lowered", ej_miss_reason_name(miss->reason),
             miss->cause);
}

static void restart(void) {
    ej_context_destroy(context);
    cr_assert_eq(ej_context_create(&options, &context, NULL), EJ_OK);
    ej_context_on_miss(context, remember, NULL);
    strcpy(told, "a hit");
}

static void set_up(void) { options = ej_scratch_create(); }

static void tear_down(void) {
    ej_context_destroy(context);
    ej_scratch_destroy();
}

TestSuite(misses, .init = set_up, .fini = tear_down, .timeout = 120);

static const char *run(int factor, int comment) {
    restart();
    cr_assert(program_launch(context, factor, comment));
    return told;
}

static void ignore_entry(const ej_cache_entry *entry, void *user) { (void)entry, (void)user; }

Test(misses, name_the_edit_the_option_or_the_removal) {
    cr_assert_str_eq(run(1, 0), "sums.sum compiled, first_use: the cache had not seen it");
    cr_assert_str_eq(run(1, 0), "a hit");
    cr_assert_str_eq(run(1, 1), "sums.sum lowered, source: its file changed");
    options.debug = true;
    options.default_fp = EJ_F64;
    cr_assert_str_eq(run(1, 0), "sums.sum compiled, options: option `default_fp` changed from f32 "
                                "to f64, and option `debug` changed from 0 to 1");
    cr_assert_eq(ej_cache_prune(context, (ej_prune_rule){0}, ignore_entry, NULL, NULL), EJ_OK);
    cr_assert_str_eq(run(1, 0),
                     "sums.sum compiled, removed: its code was evicted, removed or damaged");
    options.offline_cache = false;
    cr_assert_str_eq(run(1, 0), "sums.sum compiled, uncacheable: there is no cache to write to");
}

Test(misses, two_kinds_of_cpu_share_a_folder) {
    if (ej_cpu_best_target() < EJ_CPU_AVX2) cr_skip_test("needs AVX2");
    options.cpu_target = EJ_CPU_AVX2;
    run(1, 0);
    options.cpu_target = EJ_CPU_SSE42;
    cr_assert_str_eq(run(1, 0),
                     "sums.sum compiled, options: the target changed from avx2 to sse4.2");
    cr_assert_str_eq(run(1, 0), "a hit");
    options.cpu_target = EJ_CPU_AVX2;
    cr_assert_str_eq(run(1, 0), "a hit");
}

Test(misses, say_when_the_folder_is_of_no_use) {
    ej_scratch_write(options.offline_cache_file_path = ej_scratch_path("file"), (ej_span){"x", 1});
    cr_assert(strstr(run(1, 0), "uncacheable: emberjit cannot use the cache in /"), "%s", told);
}

static const char *run_strided(const char *text) {
    restart();
    ej_kernel *kernel;
    cr_assert_eq(ej_kernel_from_text(context, "lib/k.ej", text, strlen(text), NULL, &kernel, NULL),
                 EJ_OK);
    ej_array array = ej_array_contiguous((int32_t[4]){0}, EJ_I32, 1, (int64_t[]){2});
    array.strides_bytes[0] *= 2;
    ej_args *args = ej_args_create(kernel);
    cr_assert(ej_args_set_array(args, "a", &array, NULL) == EJ_OK &&
              ej_launch(args, NULL) == EJ_OK);
    ej_args_destroy(args);
    ej_kernel_destroy(kernel);
    return told;
}

Test(misses, after_an_edit_each_specialisation_blames_the_edit) {
    cr_assert_str_eq(run_strided("kernel f(a: array(i32, 1)) { a[1] = 1 }"),
                     "k.f compiled, arguments: array `a` changed from compact to strided");
    cr_assert_str_eq(run_strided("kernel f(a: array(i32, 1)) { a[1] = 2 }"),
                     "k.f compiled, source: its file changed");
}

Test(misses, an_edit_on_top_of_a_read_only_cache_is_explained_and_then_hits) {
    run(1, 0);
    options.offline_cache_read_only_path = options.offline_cache_file_path;
    options.offline_cache_file_path = ej_scratch_path("front");
    cr_assert_str_eq(run(1, 0), "a hit");
    cr_assert_str_eq(run(1, 1), "sums.sum lowered, source: its file changed");
    cr_assert_str_eq(run(1, 1), "a hit");
}

static ej_status compile(const char *text, ej_diag *diag) {
    ej_kernel *kernel;
    ej_status status =
        ej_kernel_from_text(context, "k.ej", text, strlen(text), NULL, &kernel, diag);
    ej_kernel_destroy(kernel);
    return status;
}

Test(misses, a_failed_compile_is_not_stored_and_fails_the_same_way_again) {
    static const char *const failing[] = {"kernel k() -> i32 { return nobody }",
                                          "kernel k(n: i32) { for i in 0..n { break } }"};
    run(1, 0);
    for (size_t i = 0; i < 2; i++) {
        ej_diag first, second;
        cr_assert_neq(compile(failing[i], &first), EJ_OK);
        restart();
        cr_assert_eq(compile(failing[i], &second), first.status);
        cr_assert_str_eq(first.message, second.message);
    }
    ej_cache_stats stats;
    cr_assert(ej_cache_read_stats(context, &stats, NULL) == EJ_OK && stats.entries == 1 &&
              stats.counters.compiles == 1);
}

static bool interrupt_at_third_poll(void *polls) { return ++*(int *)polls == 3; }

/* One context is about to compile. Another now misses on the same kernel. */
static void miss_meanwhile(const ej_cache_miss *miss, void *polls) {
    (void)miss;
    ej_context *compiling = context;
    cr_assert_eq(ej_context_create(&options, &context, NULL), EJ_OK);
    ej_context_set_interrupt(context, interrupt_at_third_poll, polls);
    ej_context_on_miss(context, remember, NULL);
    cr_assert_eq(compile("kernel k() {}", NULL), EJ_ERROR_INTERRUPTED);
    ej_context_destroy(context);
    context = compiling;
}

Test(misses, waiting_for_another_compiler_can_be_interrupted) {
    restart();
    int polls = 0;
    ej_context_on_miss(context, miss_meanwhile, &polls);
    cr_assert_eq(compile("kernel k() {}", NULL), EJ_OK);
    cr_assert(polls == 3 && strcmp(told, "a hit") == 0, "the second went on to compile");
}

static void *compile_nested(void *status) {
    ej_bytes text = {0};
    ej_bytes_format(&text, "kernel k(a: array(i32, 1)) {");
    for (int i = 0; i < 240; i++) ej_bytes_format(&text, "if a[0] > %d { a[1] = 1;", i);
    for (int i = 0; i <= 240; i++) ej_bytes_format(&text, "}");
    *(ej_status *)status = compile(text.data, NULL);
    ej_bytes_fini(&text);
    return NULL;
}

Test(misses, deep_nesting_compiles_on_a_small_stack) {
    restart();
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_t thread;
    ej_status status = EJ_ERROR_INTERNAL;
    cr_assert(pthread_create(&thread, &small, compile_nested, &status) == 0 &&
              pthread_join(thread, NULL) == 0);
    pthread_attr_destroy(&small);
    cr_assert_eq(status, EJ_OK);
}
