/* Text in, one pass, text out. */
#include <string.h>

#include "base/options.h"
#include "compiler/passes/passes.h"
#include "tests/c/compiler/support.h"

typedef void pass(ej_module *module, const ej_options *options);

static ej_options options;

static void reset_options(void) {
    options = ej_options_default();
    options.verify_passes = true;
    cr_assert_eq(ej_options_resolve(&options, NULL), EJ_OK);
}

TestSuite(passes, .init = reset_options);

/* `statements` are those of a kernel with these parameters. */
static void expect(pass *run, const char *statements, const char *after) {
    ej_bytes text = {0};
    ej_bytes_format(&text, "kernel k(a: array(i32, 1), b: array(i32, 1), n: i32, c: u1) { %s }",
                    statements);
    ej_module *module = text_parse(text.data, &options);
    ej_bytes_fini(&text);
    run(module, &options);
    text_expect_body(module, after);
}

static void expect_unchanged(pass *run, const char *statements) {
    expect(run, statements, statements);
}

Test(passes, split_locals_gives_each_component_a_variable) {
    expect(ej_pass_split_locals, "var v = [1, 2]; return v.y",
           "var v0: i32; var v1: i32; v0 = 1; v1 = 2; return v1");
}

Test(passes, split_locals_keeps_a_variable_that_is_indexed_at_run_time) {
    expect_unchanged(ej_pass_split_locals, "var v0 = [1, 2]; return v0[n]");
}

Test(passes, simplify_follows_variables_and_folds_branches) {
    expect(ej_pass_simplify, "var x = 2; if x > 1 { a[0] = x * 3 } else { a[0] = 0 }",
           "var v0 = 2; a[0] = 6");
    expect(ej_pass_simplify, "for i in 4..4 { a[i] = 1 }", "");
}

Test(passes, simplify_merges_repeated_arithmetic_and_checks) {
    expect(ej_pass_simplify, "a[n + 1] = 1 + n", "let t0 = n + 1; a[t0] = t0");
    expect(ej_pass_simplify, "check_index(n, 4); check_index(n, 4)", "check_index(n, 4)");
    expect(ej_pass_simplify, "if n > 0 { check(n > 0, \"m\"); a[0] = 1 }", "if n > 0 { a[0] = 1 }");
}

Test(passes, simplify_forgets_what_a_branch_or_loop_writes) {
    expect_unchanged(ej_pass_simplify, "var v0 = 1; if c { v0 = 2 }; return v0");
    expect_unchanged(ej_pass_simplify,
                     "var v0 = 1; serial for i1 in 0..n { v0 = v0 * 2 }; return v0");
    expect_unchanged(ej_pass_simplify, "if c { a[0] = n * n }; return n * n");
}

Test(passes, simplify_leaves_loads_of_arrays) {
    expect_unchanged(ej_pass_simplify, "a[0] = 1; b[0] = 2; return a[0]");
}

Test(passes, prune_removes_what_nothing_observes) {
    expect(ej_pass_prune, "var x = n * n; for i in a { if c { x = i } }; let y = a[0]; b[0] = 1",
           "b[0] = 1");
}

Test(passes, prune_removes_needless_exits_and_blocks) {
    expect(ej_pass_prune, "l: block { for i in 0..n { a[i] = 1; continue }; break l }",
           "for i0 in 0..n { a[i0] = 1 }");
}

Test(passes, prune_keeps_checks_and_exits_that_matter) {
    expect_unchanged(ej_pass_prune, "check(c, \"m\"); loop { if c { break } }");
}

static void inline_and_prune(ej_module *module, const ej_options *with) {
    ej_pass_inline(module, with);
    ej_pass_prune(module, with);
}

Test(passes, inline_copies_small_funcs_into_their_callers) {
    expect(inline_and_prune,
           "func f(x) { return g(x) + 1, x }; func g(x) { return a[x] }; return f(n)",
           "return a[n] + 1, n");
    expect(inline_and_prune,
           "func fill(x, y) { for i in 0..n { x[i] = y } }; fill(a, 1); fill(a, 2)",
           "for i0 in 0..n { a[i0] = 1 }; for i1 in 0..n { a[i1] = 2 }");
}

Test(passes, inline_leaves_a_large_func_that_is_called_twice) {
    ej_bytes text = {0};
    ej_bytes_format(&text, "kernel k(x: f32) { return f(x) + f(-x) }\nfunc f(x) { return x");
    for (int i = 0; i < 1000; i++) ej_bytes_format(&text, " * x");
    ej_bytes_format(&text, " }");
    ej_module *module = text_parse(text.data, &options);
    inline_and_prune(module, &options);
    cr_expect_eq(module->funcs.count, 2);
    ej_module_destroy(module);
    ej_bytes_fini(&text);
}

static void promote_and_prune(ej_module *module, const ej_options *given) {
    ej_pass_simplify(module, given);
    ej_pass_promote_updates(module, given);
    ej_pass_prune(module, given);
}

Test(passes, promote_updates_makes_shared_folds_atomic) {
    expect(promote_and_prune, "for i in 0..n { a[0] = max(b[i], a[0]) }",
           "for i0 in 0..n { atomic_max(a[0], b[i0]) }");
    expect(promote_and_prune, "for i in 0..n { a[n] = a[n] - i }",
           "for i0 in 0..n { atomic_add(a[n], -i0) }");
}

Test(passes, promote_updates_makes_a_tested_maximum_atomic) {
    expect(promote_and_prune, "for i in 0..n { if a[0] > i { a[0] = i } }",
           "for i0 in 0..n { if a[0] > i0 { atomic_min(a[0], i0) } }");
    expect_unchanged(promote_and_prune, "for i0 in 0..n { if a[0] > i0 { a[0] = i0 + 1 } }");
    expect_unchanged(promote_and_prune, "for i0 in 0..n { if a[0] > i0 { b[0] = i0; a[0] = i0 } }");
}

Test(passes, promote_updates_keeps_what_is_no_fold_of_one_place) {
    expect_unchanged(promote_and_prune, "for i0 in 0..n { a[i0] = a[i0] + 1 }");
    expect_unchanged(promote_and_prune, "for i0 in 0..n { a[0] = a[1] + i0 }");
    expect_unchanged(promote_and_prune, "for i0 in 0..n { a[0] = i0 - a[0] }");
    expect_unchanged(promote_and_prune, "ordered for i0 in 0..n { a[0] = a[0] + i0 }");
    expect_unchanged(promote_and_prune,
                     "for i0 in 0..n { let t1 = a[0]; a[i0] = 5; a[0] = t1 + i0 }");
}

static void order_and_prune(ej_module *module, const ej_options *given) {
    ej_pass_order_loops(module, given);
    ej_pass_prune(module, given);
}

Test(passes, order_loops_orders_the_axes_with_a_certain_dependence) {
    expect(order_and_prune, "for i in 0..n { a[i + 1] = a[i] }",
           "ordered for i0 in 0..n { a[i0 + 1] = a[i0] }");
    expect(order_and_prune, "for i, j in 0..9, 0..n { a[j] = a[j] * i }",
           "for i0 in 0..n { serial for i1 in 0..9 { a[i0] = a[i0] * i1 } }");
}

Test(passes, order_loops_leaves_what_is_uncertain_or_meant) {
    expect_unchanged(order_and_prune, "for i0 in 0..n { a[b[i0]] = a[i0] }");
    expect_unchanged(order_and_prune, "for i0 in 0..n allow_races { a[i0 + 1] = a[i0] }");
}

Test(passes, take_turns_starts_at_the_first_access_that_may_meet_another) {
    expect(ej_pass_take_turns, "for i in 0..n { let k = b[i]; a[k] = a[k] * 2 }",
           "for i0 in 0..n { let t1 = b[i0]; block { a[t1] = a[t1] * 2 }  # lanes take turns if "
           "these keys meet: t1, t1 }");
    expect_unchanged(ej_pass_take_turns, "for i0 in 0..n { a[i0] = a[i0 + 1] }");
}

Test(passes, demote_atomics_rewrites_what_one_thread_reaches) {
    expect(ej_pass_demote_atomics, "a[0] += 1", "a[0] = a[0] + 1");
    expect(ej_pass_demote_atomics, "for i in 0..n { a[i] += 1 }",
           "for i0 in 0..n { a[i0] = a[i0] + 1 }");
    expect(ej_pass_demote_atomics, "ordered for i in 0..n { a[i // 2] += 1 }",
           "ordered for i0 in 0..n { let t1 = i0 // 2; a[t1] = a[t1] + 1 }");
}

Test(passes, demote_atomics_rewrites_only_the_swaps_that_one_thread_reaches) {
    expect(ej_pass_demote_atomics, "for i in 0..n { b[i] = atomic_exchange(a[i], 3) }",
           "for i0 in 0..n { let t1 = a[i0]; a[i0] = 3; b[i0] = t1 }");
    expect(ej_pass_demote_atomics, "atomic_cas(a[0], n, 3)",
           "let t0 = a[0]; a[0] = select(t0 == n, 3, t0)");
    expect_unchanged(ej_pass_demote_atomics, "for i0 in 0..n { atomic_exchange(a[0], i0) }");
    expect_unchanged(ej_pass_demote_atomics, "for i0 in 0..n { atomic_cas(a[0], n, i0) }");
}

Test(passes, demote_atomics_keeps_scatters_and_reductions) {
    expect_unchanged(ej_pass_demote_atomics, "for i0 in 0..n { atomic_add(a[b[i0]], 1) }");
    expect_unchanged(ej_pass_demote_atomics,
                     "for i0 in 0..n { atomic_add(a[i0], 1); atomic_add(a[i0 + 1], 1) }");
    expect_unchanged(ej_pass_demote_atomics,
                     "var v0: i32; for i1 in 0..n { atomic_add(v0, i1) }; return v0");
}

Test(passes, insert_checks_guards_accesses_and_divisions) {
    expect(ej_pass_insert_checks, "a[n] = 7 // n",
           "check(n != 0, \"integer division or modulo by zero\", zero_division); let t0 = 7 // n; "
           "check_index(n, a.shape[0]); a[n] = t0");
}

Test(passes, insert_checks_drops_index_checks_when_they_are_off) {
    options.check_out_of_bound = false;
    expect(ej_pass_insert_checks, "check_index(n, 4); a[n] = 1", "a[n] = 1");
}

Test(passes, hoist_checks_removes_those_that_must_pass) {
    expect(ej_pass_hoist_checks, "for i in a { check_index(i, a.shape[0]); check_index(i % 4, 4) }",
           "for i0 in 0..a.shape[0] { let t1 = i0 % 4 }");
}

Test(passes, hoist_checks_tests_the_first_and_last_index_if_the_loop_runs) {
    expect(
        ej_pass_hoist_checks, "for i in 0..n { check_index(i, a.shape[0]) }",
        "if 0 < n { check_index(i64(0), a.shape[0]); check_index(i64(n) - i64(1), a.shape[0]) }; "
        "for i0 in 0..n { }");
}

Test(passes, hoist_checks_leaves_those_that_an_iteration_may_skip) {
    expect_unchanged(ej_pass_hoist_checks,
                     "for i0 in 0..n { if c { continue }; check_index(i0, 4) }");
    expect_unchanged(ej_pass_hoist_checks,
                     "serial for i0 in 0..n { check_index(i0, 4); if c { break } }");
    expect_unchanged(ej_pass_hoist_checks, "for i0 in 0..n { check_index(b[i0], 4) }");
}

static void run_all(ej_module *module, const ej_options *with) {
    ej_diag diag = {0};
    cr_assert_eq(ej_passes_run(module, with, &diag), EJ_OK, "%s", diag.message);
}

Test(passes, the_pipeline_leaves_a_plain_loop) {
    expect(run_all,
           "func twice(v) { return 2 * v }; assert n > 0; "
           "for i in a { var v = [a[i], n]; a[i] += twice(v).x }",
           "for i0 in 0..a.shape[0] { a[i0] = a[i0] + a[i0] * 2 }");
}
