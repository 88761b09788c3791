/* A kernel's text in, and the text of its plan out. Nothing runs, so every target is tested on any
 * machine. */
#include <string.h>

#include "base/options.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/plan.h"
#include "tests/c/compiler/support.h"

static ej_options options;
static ej_bytes printed;
static ej_diag diag;

static void reset_options(void) {
    options = ej_options_default();
    cr_assert_eq(ej_options_resolve(&options, NULL), EJ_OK);
    options.cpu_target = EJ_CPU_AVX2;
    options.check_out_of_bound = false;
}

static void release(void) { ej_bytes_fini(&printed); }

TestSuite(plans, .init = reset_options, .fini = release);

static ej_status plan(const char *statements) {
    ej_arena arena = {0};
    ej_module *module =
        text_parse(ej_arena_format(&arena,
                                   "kernel k(x: array(f32, 1), y: array(f32, 1), g: array(f32, 2), "
                                   "at: array(i32, 1), v: array(vector(3, f32), 1), n: i32) { %s }",
                                   statements),
                   &options);
    cr_assert_eq(ej_passes_run(module, &options, NULL), EJ_OK);
    ej_plan made;
    ej_status status = ej_plan_create(module, &options, &arena, &made, &diag);
    ej_bytes_fini(&printed);
    if (status == EJ_OK) ej_plan_print(&made, &printed);
    ej_module_destroy(module);
    ej_arena_fini(&arena);
    return status;
}

/* Expects the plan to have these pieces of text, which '|' separates, in this order. */
static void expect(const char *statements, const char *pieces) {
    cr_assert_eq(plan(statements), EJ_OK, "%s", diag.message);
    const char *rest = printed.data;
    for (size_t size; *pieces; pieces += size + (pieces[size] == '|')) {
        size = strcspn(pieces, "|");
        rest = memmem(rest, strlen(rest), pieces, size);
        cr_assert_not_null(rest, "no `%.*s` in the plan of %s:\n%s", (int)size, pieces, statements,
                           printed.data);
        rest += size;
    }
}

#define COPY "for i in x { y[i] = x[i] }"

Test(plans, the_lanes_fill_the_targets_register) {
    expect(COPY, "for avx2|threads=any lanes=8|load|contiguous|store|contiguous");
    options.cpu_target = EJ_CPU_SSE42;
    expect(COPY, "lanes=4");
    options.cpu_target = EJ_CPU_AVX512;
    expect(COPY, "lanes=16");
    expect("for i in x { y[i] = x[i] ** y[i] }", "lanes=64");
    options.vectorize = false;
    expect(COPY, "lanes=1|vectorize is off");
}

Test(plans, each_access_has_the_form_of_its_stride) {
    expect("for i in x { y[i] = x[n] + x[n - i] + x[2 * i] + sqrt(x[at[i]]) }",
           "form=scalar|form=contiguous|form=strided|# at|form=gathered|store");
    expect("for i in v { v[i] = v[i] * 2 }",
           "load|form=interleaved group=3|store|form=interleaved");
    expect("for i in x { y[i] = v[at[i]].norm() }", "form=quads group=3");
    expect("for i in x { var s = 0.0; for k in 0..n { s = s * 0.5 + g[i, k] }; y[i] = s }",
           "form=transposed");
}

Test(plans, atomics_are_reduced_or_go_to_private_copies) {
    expect("for i in x { y[0] += x[i] }", "sum_block=|atomic|form=reduced");
    expect("for i in x { y[at[i]] += x[i] }", "copies=1|atomic|form=batched");
    expect("for i in x { y[i] = atomic_add(x[0], 1.0) }", "atomic|form=atomic");
}

Test(plans, a_dependence_limits_the_threads_and_the_lanes) {
    expect("for i in 1..n { x[i] = x[i - 1] }", "threads=one lanes=1|may depend on each other");
    expect("for i in 4..n { x[i] = x[i - 4] }", "threads=one lanes=4");
    expect("for i in 0..99999 { x[i] = x[i + n] }", "threads=shares lanes=8");
    expect("for i in 0..99999 allow_races { x[i] = x[i + n] }", "threads=any lanes=8");
    options.arch = EJ_ARCH_CUDA;
    expect("for i in 1..n { x[i] = x[i - 1] }", "threads=one");
    expect("for i in 0..99999 { x[i] = x[i + n] }", "threads=any lanes=1");
}

Test(plans, lanes_are_kept_behind_a_test_only_if_it_is_likely_to_pass) {
    expect("for i in at { x[at[i]] = sin(exp(x[at[i]])) }", "threads=shares lanes=8");
    expect("ordered for i in at { x[at[i]] = sin(exp(x[at[i]])) }", "lanes=1");
    expect("for i in at { x[at[i]] = sin(exp(x[at[i + 1]])) }", "lanes=1");
}

Test(plans, a_func_too_large_to_inline_keeps_its_lanes) {
    ej_bytes text = {0};
    ej_bytes_format(&text, "func f(p) { var s = y[p]; ");
    for (int k = 0; k < 1000; k++) ej_bytes_format(&text, "s = s * s + %d; ", k);
    ej_bytes_format(&text, "y[p] = s }; for i in x { f(i); f(i) }");
    expect(text.data, "threads=any lanes=8|func 1|on 8 lanes|form=contiguous");
    ej_bytes_fini(&text);
}

Test(plans, text_forces_some_choices_and_leaves_the_rest) {
    options.plan = "\xef\xbb\xbfkernel other\r\nfor 7 lanes=3\r\n\r\nkernel k # this one\r\nfor 0 "
                   "lanes=64\r\n\tload 1 form=gathered";
    expect(COPY, "threads=any lanes=64|load 1 form=gathered|store 2 form=contiguous");
}

static void expect_refusal(const char *text, const char *message) {
    options.plan = text;
    cr_assert_eq(plan("for i in 4..n { x[i] = x[i - 4] }"), EJ_ERROR_ARGUMENT, "%s", text);
    cr_expect_str_eq(diag.message, message);
}

Test(plans, a_plan_that_is_illegal_or_malformed_is_refused) {
    expect_refusal("kernel k\nfor 0 lanes=8",
                   "line 2 of the plan: lanes=8 is not legal there; it can be 1 or 4");
    expect_refusal("kernel k\nfor 0 threads=any",
                   "line 2 of the plan: threads=any is not legal there; it can be one");
    expect_refusal("kernel k\nstore 1 form=gathered",
                   "line 2 of the plan: there is no `form` to choose for store 1");
    expect_refusal("kernel k\nfor 0 lanes=4\nfor 0 lanes=1",
                   "line 3 of the plan gives `lanes` a second time");
    expect_refusal("for 0 lanes=4", "line 1 of the plan needs `kernel NAME` first, but has 'for'");
    expect_refusal("kernel k\nload 1 form=fast",
                   "line 2 of the plan needs a value of `form`, but has 'fast'");
}
