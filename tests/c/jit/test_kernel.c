#include <criterion/criterion.h>
#include <pthread.h>
#include <string.h>

#include "compiler/text/text.h"
#include "jit/jit.h"
#include "tests/c/cache/scratch.h"

static const char shift_text[] = "struct Pair { to: array(i32, 1), from: array(i32, 1) }\n"
                                 "kernel shift(pair: Pair, by: i8, spare: f32) -> i32 {\n"
                                 "    var total = 0\n"
                                 "    ordered for i in pair.to {\n"
                                 "        pair.to[i] = pair.from[i] + by\n"
                                 "        total += pair.to[i]\n"
                                 "    }\n"
                                 "    return total\n"
                                 "}\n";

static ej_options options;
static ej_context *context;
static ej_kernel *kernel;
static ej_args *args;
static ej_diag diag;

#define EXPECT_OK(call) cr_assert_eq(call, EJ_OK, "%s", diag.message)

static void expect_failure(ej_status status, ej_status expected, const char *message) {
    cr_assert_eq(status, expected, "status %d", status);
    cr_assert(strstr(diag.message, message), "%s", diag.message);
}

static void close_context(void) {
    ej_args_destroy(args);
    ej_kernel_destroy(kernel);
    ej_context_destroy(context);
    args = NULL;
    kernel = NULL;
}

static void restart(void) {
    close_context();
    EXPECT_OK(ej_context_create(&options, &context, &diag));
}

static void set_up(void) {
    options = ej_scratch_create();
    options.verify_passes = true;
    restart();
}

static void tear_down(void) {
    close_context();
    ej_scratch_destroy();
}

TestSuite(kernel, .init = set_up, .fini = tear_down);

/* Gets a kernel as a new run of a program would. */
static void start(const char *text) {
    restart();
    EXPECT_OK(ej_kernel_from_text(context, "k.ej", text, strlen(text), NULL, &kernel, &diag));
    args = ej_args_create(kernel);
}

static void expect_counters(uint64_t source_hits, uint64_t ir_hits, uint64_t compiles) {
    ej_counters counters = ej_context_counters(context);
    cr_assert_eq(counters.source_hits, source_hits);
    cr_assert_eq(counters.ir_hits, ir_hits);
    cr_assert_eq(counters.compiles, compiles);
    cr_assert_eq(counters.store_errors, 0);
}

static ej_status bind_ints(ej_args *to, const char *path, int32_t *data, int64_t length,
                           int64_t step) {
    ej_array array = ej_array_contiguous(data, EJ_I32, 1, &length);
    array.strides_bytes[0] *= step;
    return ej_args_set_array(to, path, &array, to == args ? &diag : NULL);
}

static int32_t launch_for_int(void) {
    int32_t result;
    EXPECT_OK(ej_launch(args, &diag));
    EXPECT_OK(ej_args_result(args, 0, ej_scalar_type(EJ_I32), &result, &diag));
    return result;
}

static void bind_shift(int32_t *to, int32_t *from, int64_t length, int64_t from_step) {
    EXPECT_OK(bind_ints(args, "pair.to", to, length, 1));
    EXPECT_OK(bind_ints(args, "pair.from", from, length, from_step));
    EXPECT_OK(ej_args_set_int(args, "by", 1, &diag));
}

Test(kernel, is_found_by_its_source_or_its_ir_until_its_meaning_changes) {
    start("kernel k() -> i32 { return 7 }");
    expect_counters(0, 0, 1);
    start("kernel k() -> i32 { return 7 }");
    expect_counters(1, 0, 0);
    cr_assert_eq(launch_for_int(), 7);
    start("# a comment\nkernel k() -> i32 { return 7 }");
    expect_counters(0, 1, 0);
    start("kernel k() -> i32 { return 8 }");
    expect_counters(0, 0, 1);
    cr_assert_eq(launch_for_int(), 8);
    options.fast_math = false;
    start("kernel k() -> i32 { return 8 }");
    expect_counters(0, 0, 1);

    options.offline_cache = false;
    start("kernel k() -> i32 { return 8 }");
    expect_counters(0, 0, 1);
    cr_assert_null(ej_cache_path(context));
}

Test(kernel, is_told_from_others_in_its_file_by_name) {
    const char text[] = "kernel a() -> i32 { return 0 }\nkernel b() -> i32 { return 1 }";
    for (int i = 0; i < 2; i++) {
        restart();
        EXPECT_OK(ej_kernel_from_text(context, "k.ej", text, strlen(text), i ? "b" : "a", &kernel,
                                      &diag));
        args = ej_args_create(kernel);
        cr_assert_eq(launch_for_int(), i);
    }
}

Test(kernel, refuses_an_array_with_no_memory) {
    start(shift_text);
    cr_assert_eq(bind_ints(args, "pair.to", NULL, 3, 1), EJ_ERROR_ARGUMENT);
    cr_assert_not_null(strstr(diag.message, "NULL"));
    EXPECT_OK(bind_ints(args, "pair.to", NULL, 0, 1));
}

Test(kernel, follows_values_that_are_bound_between_launches) {
    int32_t from[] = {1, 2, 3}, to[3];
    start(shift_text);
    bind_shift(to, from, 3, 1);
    cr_assert_eq(launch_for_int(), 9);
    cr_assert_eq(launch_for_int(), 9);
    EXPECT_OK(ej_args_set_int(args, "by", -10, &diag));
    EXPECT_OK(ej_args_set_int(args, "spare", 2, &diag));
    cr_assert_eq(launch_for_int(), -24);
    cr_assert_eq(to[2], -7);
}

Test(kernel, gets_a_cached_variant_for_strided_and_for_overlapping_arrays) {
    for (uint64_t is_warm = 0; is_warm < 2; is_warm++) {
        start(shift_text);
        for (int repeat = 0; repeat < 2; repeat++) {
            int32_t from[] = {1, 2, 3, 4, 5}, to[3], chain[41] = {0};
            bind_shift(to, from + 4, 3, -2);
            cr_assert(launch_for_int() == 12 && to[0] == 6 && to[2] == 2);
            bind_shift(chain + 1, chain, 40, 1);
            cr_assert(launch_for_int() == 820 && chain[40] == 40);
        }
        expect_counters(3 * is_warm, 0, 3 * !is_warm);
    }
}

Test(kernel, quotes_the_current_line_of_a_fault_and_runs_again) {
    ej_bytes moved = {0};
    ej_bytes_format(&moved, "\n\n%s", shift_text);
    start(shift_text);
    for (int run = 0; run < 2; run++) { /* an IR hit, then a source hit */
        int32_t from[4] = {0}, to[4];
        start(moved.data);
        bind_shift(to, from, 4, 1);
        EXPECT_OK(bind_ints(args, "pair.from", from, 3, 1));
        expect_failure(ej_launch(args, &diag), EJ_ERROR_INDEX,
                       "index 3 is out of bounds for axis 0 of `pair.from`, whose shape is (3,)");
        cr_assert(strstr(diag.message, "k.ej:7:") && strstr(diag.message, "pair.from[i] + by"));
        expect_failure(ej_args_result(args, 0, ej_scalar_type(EJ_I32), to, &diag),
                       EJ_ERROR_ARGUMENT, "no results");
        bind_shift(to, from, 4, 1);
        cr_assert_eq(launch_for_int(), 4);
    }
    ej_bytes_fini(&moved);
}

Test(kernel, quotes_a_mistake_and_stores_nothing) {
    const char text[] = "kernel k() -> i32 {\n    return nobody\n}";
    expect_failure(ej_kernel_from_text(context, "k.ej", text, strlen(text), NULL, &kernel, &diag),
                   EJ_ERROR_NAME, "    return nobody\n               ^^^^^^");
    cr_assert(strstr(diag.message, "k.ej:2:12: ") && !kernel);
    expect_counters(0, 0, 0);
    expect_failure(ej_kernel_from_file(context, "absent.ej", NULL, &kernel, &diag), EJ_ERROR_SYSTEM,
                   "cannot open absent.ej");
}

static void expect_refusal(ej_status status, const char *message) {
    expect_failure(status, EJ_ERROR_ARGUMENT, message);
}

Test(kernel, says_what_a_wrong_argument_needs) {
    int32_t data[3] = {0};
    start(shift_text);
    expect_refusal(ej_launch(args, &diag), "`pair.to` needs a 1-d array of i32, but got nothing");
    expect_refusal(ej_args_set_int(args, "pair", 1, &diag),
                   "no parameter `pair`; it has `pair.to`, `pair.from`, `by`, `spare`");
    expect_refusal(ej_args_set_int(args, "by", 128, &diag), "`by` needs i8, but got 128");
    expect_refusal(ej_args_set_float(args, "by", 1, &diag), "`by` needs i8, but got a float");
    expect_refusal(ej_args_set_int(args, "pair.to", 1, &diag), "but got an integer");
    expect_refusal(bind_ints(args, "by", data, 3, 1), "needs i8, but got an array of i32");
    expect_refusal(ej_args_set_value(args, "spare", ej_vector_type(EJ_F32, 3), data, &diag),
                   "`spare` needs f32, but got vector(3, f32)");

    bind_shift(data, data, 0, 1);
    cr_assert_eq(launch_for_int(), 0);
    expect_refusal(ej_args_result(args, 1, ej_scalar_type(EJ_I32), data, &diag), "no result 1");
    expect_refusal(ej_args_result(args, 0, ej_scalar_type(EJ_F64), data, &diag), "is i32, not f64");
}

Test(kernel, from_the_builder_is_found_by_its_ir_and_has_variants) {
    for (uint64_t is_warm = 0; is_warm < 2; is_warm++) {
        restart();
        ej_builder *builder = ej_builder_create(&options, "second");
        ej_value array = ej_build_array_param(builder, "a", ej_scalar_type(EJ_I32), 1);
        ej_value one = ej_build_int(builder, EJ_I32, 1);
        ej_value item = ej_build_index(builder, array, &one, 1);
        ej_build_return(builder, &item, 1);
        EXPECT_OK(ej_kernel_from_builder(context, builder, &kernel, &diag));
        args = ej_args_create(kernel);
        int32_t data[] = {10, 11, 12};
        for (int step = 1; step <= 2; step++) {
            EXPECT_OK(bind_ints(args, "a", data, 2, step));
            cr_assert_eq(launch_for_int(), data[step]);
        }
        expect_counters(0, 2 * is_warm, 2 * !is_warm);
    }
}

/* `by` is the thread's input, and then its result. */
static void *launch_strided(void *by) {
    int32_t from[] = {1, 0, 2}, to[2];
    ej_args *own = ej_args_create(kernel);
    bind_ints(own, "pair.to", to, 2, 1);
    bind_ints(own, "pair.from", from, 2, 2);
    ej_args_set_int(own, "by", *(int32_t *)by, NULL);
    ej_launch(own, NULL);
    ej_args_result(own, 0, ej_scalar_type(EJ_I32), by, NULL);
    ej_args_destroy(own);
    return NULL;
}

Test(kernel, is_shared_by_threads_that_all_need_a_new_variant) {
    pthread_t threads[3];
    int32_t values[] = {0, 1, 2};
    start(shift_text);
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, launch_strided, &values[i]);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 3; i++) cr_assert_eq(values[i], 3 + 2 * i);
}

static void *count_often(void *counts) {
    ej_args *own = ej_args_create(kernel);
    bind_ints(own, "a", counts, 8, 1);
    for (int i = 0; i < 20000; i++) ej_launch(own, NULL);
    ej_args_destroy(own);
    return NULL;
}

/* The first thread begins as the sole one, and the others end that while it runs. */
Test(kernel, launches_on_several_threads_lose_no_update) {
    pthread_t threads[3];
    int32_t counts[8] = {0};
    start("kernel count(a: array(i32, 1)) { for i in a { a[i] += 1 } }");
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, count_often, counts);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 8; i++) cr_assert_eq(counts[i], 60000);
}

static bool is_wanted(ej_span record, void *wanted) { return strcmp(record.data, wanted) == 0; }

Test(kernel, a_front_end_chooses_among_manifests_by_their_records) {
    static const char *const texts[] = {"kernel older() {}", "kernel newer() {}"};
    const ej_hash key = {1, 2};
    ej_compiled compiled;
    for (int i = 0; i < 2; i++) {
        ej_span text = {texts[i], strlen(texts[i]) + 1};
        ej_module *module;
        EXPECT_OK(ej_text_parse((ej_span){text.data, text.size - 1}, NULL,
                                ej_context_options(context), &module, &diag));
        ej_miss miss = {.kernel_name = "k"};
        EXPECT_OK(ej_jit_fill(context, module, &key, text, &miss, &compiled, &diag));
        ej_miss_fini(&miss);
        ej_compiled_fini(&compiled);
    }
    cr_assert_not(ej_jit_find(context, key, is_wanted, "neither", &compiled));
    cr_assert(ej_jit_find(context, key, is_wanted, "kernel older() {}", &compiled));
    cr_assert_str_eq(ej_code_artifact(compiled.code)->name, "older");
    ej_compiled_fini(&compiled);
    cr_assert(ej_jit_find(context, key, NULL, NULL, &compiled));
    cr_assert_str_eq(ej_code_artifact(compiled.code)->name, "newer");
    ej_compiled_fini(&compiled);
}

static void bind_doubles(ej_args *to, const char *path, double *data) {
    ej_array array = ej_array_contiguous(data, EJ_F64, 1, &(int64_t){2});
    EXPECT_OK(ej_args_set_array(to, path, &array, &diag));
}

Test(kernel, has_derivatives_in_both_modes) {
    start("kernel cube(x: array(f64, 1), y: array(f64, 1)) {\n"
          "    for i in x { y[i] = x[i] * x[i] * x[i] }\n"
          "}\n");
    for (int is_forward = 0; is_forward < 2; is_forward++) {
        ej_kernel *derived;
        EXPECT_OK(ej_kernel_differentiate(
            kernel, is_forward ? EJ_DERIVATIVE_FORWARD : EJ_DERIVATIVE_REVERSE,
            (const char *[]){"x", "y"}, 2, &derived, &diag));
        double x[] = {1, 2}, y[2] = {0}, seed[] = {1, 10}, found[2] = {0};
        ej_args *own = ej_args_create(derived);
        bind_doubles(own, "x", x);
        bind_doubles(own, "y", y);
        bind_doubles(own, is_forward ? "x.dual" : "y.grad", seed);
        bind_doubles(own, is_forward ? "y.dual" : "x.grad", found);
        EXPECT_OK(ej_launch(own, &diag));
        cr_assert(found[0] == 3 && found[1] == 120 && y[1] == 8 * is_forward);
        ej_args_destroy(own);
        ej_kernel_destroy(derived);
    }
}

Test(kernel, a_gradient_notices_that_its_input_is_its_output) {
    start("kernel shift(x: array(f64, 1), y: array(f64, 1)) {\n"
          "    for i in 1..x.shape[0] { y[i] = x[i] * x[i - 1] }\n"
          "}\n");
    ej_kernel *derived;
    EXPECT_OK(ej_kernel_differentiate(kernel, EJ_DERIVATIVE_REVERSE, (const char *[]){"x", "y"}, 2,
                                      &derived, &diag));
    double x[] = {2, 3}, y[] = {0, 6}, seed[] = {0, 1}, found[2] = {0};
    ej_args *own = ej_args_create(derived);
    bind_doubles(own, "x", x);
    bind_doubles(own, "y", y);
    bind_doubles(own, "x.grad", found);
    bind_doubles(own, "y.grad", seed);
    EXPECT_OK(ej_launch(own, &diag));
    cr_assert(found[0] == 3 && found[1] == 2);
    bind_doubles(own, "y", x);
    bind_doubles(own, "y.grad", found);
    expect_failure(ej_launch(own, &diag), EJ_ERROR_ASSERTION, "overwrites");
    ej_args_destroy(own);
    ej_kernel_destroy(derived);
}

Test(kernel, refuses_a_gradient_that_could_not_be_right) {
    start("kernel square(x: array(f64, 1)) {\n"
          "    for i in x { x[i] = x[i] * x[i] }\n"
          "}\n");
    ej_kernel *derived;
    expect_failure(ej_kernel_differentiate(kernel, EJ_DERIVATIVE_REVERSE, (const char *[]){"x"}, 1,
                                           &derived, &diag),
                   EJ_ERROR_ASSERTION, "k.ej:2:");
    expect_failure(ej_kernel_differentiate(kernel, EJ_DERIVATIVE_REVERSE, (const char *[]){"z"}, 1,
                                           &derived, &diag),
                   EJ_ERROR_ARGUMENT, "no array of floats `z`");
    cr_assert_null(derived);
}

Test(kernel, goes_round_nested_repeats_when_compiled_and_when_cached) {
    const char *text = "kernel k(a: array(i32, 1)) -> i32 {\n"
                       "    var total = 0\n"
                       "    outer: repeat {\n"
                       "        repeat {\n"
                       "            for i in a { a[i] += 1 }\n"
                       "            if a[0] == 2 { continue outer }\n"
                       "            if a[0] == 7 { break outer }\n"
                       "            if a[0] % 3 == 0 { break }\n"
                       "        }\n"
                       "        for i in a { total += a[i] }\n"
                       "    }\n"
                       "    return total\n"
                       "}\n";
    for (int is_cached = 0; is_cached < 2; is_cached++) {
        int32_t a[] = {0, 10};
        start(text);
        expect_counters(is_cached, 0, !is_cached);
        EXPECT_OK(bind_ints(args, "a", a, 2, 1));
        cr_assert_eq(launch_for_int(), 3 + 13 + 6 + 16);
        cr_assert_eq(a[1], 17);
    }
}
