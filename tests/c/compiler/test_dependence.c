/* Text in, and out what the analysis says of the kernel's loop. */
#include "compiler/analysis/sharing.h"
#include "tests/c/compiler/support.h"

static void append_axes(ej_bytes *out, const char *label, uint32_t axes) {
    if (axes)
        ej_bytes_format(out, "%s%s %s", out->size ? "; " : "", label,
                        (const char *[]){"", "i", "j", "i j"}[axes]);
}

/* The verdict lists the axes along which iterations may depend on each other, those along which
 * they certainly do, and the most lanes that cannot change the result, if that is under 64. */
static void expect(const char *statements, const char *verdict) {
    ej_bytes text = {0}, found = {0};
    ej_bytes_format(&text,
                    "kernel k(a: array(i32, 1), b: array(i32, 1), g: array(i32, 2), n: i32) { %s }",
                    statements);
    text_loop loop = text_analyse_loop(text.data);
    ej_bytes_append(&found, "", 0);
    append_axes(&found, "may",
                ej_sharing_may_depend(loop.sharing, 1, NULL) |
                    ej_sharing_may_depend(loop.sharing, 2, NULL) << 1);
    append_axes(&found, "certain", ej_sharing_certain_axes(loop.sharing));
    uint32_t lanes = 64;
    while (lanes > 1 && ej_sharing_lanes_conflict(loop.sharing, lanes, NULL)) lanes /= 2;
    if (lanes < 64) ej_bytes_format(&found, "; lanes %u", lanes);
    cr_expect_str_eq(found.data, verdict, "%s\nexpected: %s\n   found: %s", statements, verdict,
                     found.data);
    text_loop_fini(&loop);
    ej_bytes_fini(&text);
    ej_bytes_fini(&found);
}

static void expect_independent(const char *statements) { expect(statements, ""); }

Test(dependence, equal_forms_are_one_element_however_they_are_written) {
    expect_independent("for i in 0..n { a[i + i] = a[i << 1] + a[2 * (i + 1) - 2] }");
    expect_independent("for i in 0..n { a[n - i] = a[-i + n] + 1 }");
    expect_independent("for i in 0..n { var x = i; x = x + 3; a[x] = a[i + 3] * 2 }");
    expect_independent("for i in 0..n { a[i + b[0]] = a[b[0] + i] * 2 }");
}

Test(dependence, accesses_that_never_meet) {
    expect_independent("for i in 0..n { a[2 * i] = a[2 * i + 1] }");
    expect_independent("for i in 0..n { a[i] = a[i + n] }");
    expect_independent("for i in 0..8 { a[i] = a[i + 8] }");
    expect_independent("for i in 0..n { g[0, i] = g[1, i + 1] }");
    expect_independent("for i in 0..n { g[n, i] = g[n - 1, i + 1] }");
    expect_independent("for i in 1..n { a[i] = a[0] }");
    expect_independent("for i in a { g[(n + 1) % 2, i] = g[n % 2, i - 1] }");
}

Test(dependence, a_flattened_index_is_private_if_its_inner_part_fits) {
    expect_independent("for i in 0..n { for j in 0..64 { a[i * 64 + j] = a[i * 64 + j] * 2 } }");
    expect_independent("for i, j in 0..n, 0..64 { a[i * 64 + j] = a[i * 64 + j] * 2 }");
    expect_independent("for i, j in 0..9, 0..n { a[i * n + j] = a[i * n + j] * 2 }");
    expect_independent("for i, j in g { g[i + j, i - j] = g[i + j, i - j] * 2 }");
    expect_independent("for i in a { for k in i * n..min(i * n + n, 999) { a[k] = a[k] * 2 } }");
    expect_independent(
        "for i in 0..99 - n { for k in 1..9 { a[k * (99 - n) + i] = a[(k - 1) * (99 - n) + i] } }");
    expect_independent("for i in 0..n { g[i // 8, i % 8] = g[i // 8, i % 8] * 2 }");
    expect("for i, j in 0..n, 0..65 { a[i * 64 + j] = a[i * 64 + j] * 2 }", "may i j; certain i j");
}

Test(dependence, a_chain_is_certain_and_its_distance_limits_the_lanes) {
    expect("for i in 1..n { a[i] = a[i - 1] + 1 }", "may i; certain i; lanes 1");
    expect("for i in 8..n { a[i] = a[i - 8] + 1 }", "may i; certain i; lanes 8");
    expect("for i in 0..n { a[i] = a[i + 1] }", "may i; certain i");
    expect("for i, j in g { g[i, j] = g[i - 1, j] + 1 }", "may i; certain i");
    expect("for i, j in g { g[i, j] = g[i, j - 1] + 1 }", "may j; certain j; lanes 1");
}

Test(dependence, a_chain_is_certain_under_tests_of_its_bounds_and_at_clamped_borders) {
    const char *chain = "may i; certain i; lanes 1";
    expect("for i in a { if i > 0 and i < n { a[i] = a[i - 1] } }", chain);
    expect("for i in -n..n { if i > 0 { a[i] = a[i - 1] } }", chain);
    expect("for i in -n..n { if 3 * i > 0 { a[3 * i] = a[3 * i - 3] } }", chain);
    expect("for i in 0..n { if 3 * i - 3 > -1 { a[3 * i] = a[3 * i - 3] } }", chain);
    expect("for i in 0..n { a[i] = a[max(i - 1, 0)] + 1 }", chain);
    expect("for i in 0..n { a[i] = a[(i + n - 1) % n] + 1 }", chain);
    expect("for i in a { if i >= 254 { a[i] = a[i - 2] } }", "may i; lanes 2");
}

Test(dependence, a_limit_that_may_wrap_bounds_nothing) {
    expect("for i in a { var v = 0; if i <= n { v = a[i - 1] }; if i >= n + 1 { a[i] = v } }",
           "may i; lanes 1");
    expect_independent("for i in 0..n { if i < n - 1 { a[i] = a[n - 1] } }");
}

Test(dependence, a_flag_is_no_dependence_unless_its_value_decides_something_else) {
    expect("for i in 0..n { g[0, i] = i; if a[0] == 0 and b[i] > 0 { a[0] = 1 } }",
           "may i; lanes 1");
    expect("for i in 0..n { if a[0] == 0 and b[i] > 0 { a[0] = 1; g[0, i] = 1 } }",
           "may i; certain i; lanes 1");
    expect("for i in 0..n { if b[i] > 0 { a[0] = 1 }; g[0, i] = a[0] }",
           "may i; certain i; lanes 1");
    expect("for i in 0..n { if a[0] != 0 { continue }; a[0] = 1; g[0, i] = 1 }",
           "may i; certain i; lanes 1");
}

Test(dependence, an_element_that_many_iterations_rewrite_is_certain) {
    expect("for i, j in g { a[i] = a[i] * 2 + g[i, j] }", "may j; certain j; lanes 1");
    expect("for i in 0..n { a[i % 4] = a[i % 4] * 2 }", "may i; certain i; lanes 1");
    expect("for i, j in g { if j == 0 { a[i] = 0 }; a[i] += g[i, j] }", "may j; certain j");
    expect("for i in 0..n { if b[i] > 0 { g[0, i] = a[0]; a[0] += 1 } }",
           "may i; certain i; lanes 1");
    expect("for i in 0..n { for k in 0..b[i] { a[k] = a[k] * 2 } }", "may i; certain i; lanes 1");
    expect("for i in 0..n { if b[i] < a[0] { a[0] = b[i] } }", "may i; certain i; lanes 1");
    expect("for i in 0..n { a[b[0]] = a[b[0]] * 2 }", "may i; certain i; lanes 1");
    expect("for i in 0..n { if b[i] == i { a[0] = a[0] * 2 } }", "may i; certain i; lanes 1");
}

Test(dependence, a_test_of_the_counter_singles_out_an_iteration) {
    expect_independent("for i in 0..n { if i == 3 { a[0] = a[0] * 2 } }");
    expect_independent("for i in 0..n { if 2 * i == 6 { a[0] = a[0] * 2 } }");
    expect_independent("for i, j in g { if j == n { a[i] = a[i] * 2 } }");
    expect_independent("for i in 0..n { if i > 0 { a[i] = a[0] } }");
}

Test(dependence, what_data_decides_is_possible_but_not_certain) {
    expect("for i in 0..n { a[b[i]] = a[b[i]] * 2 }", "may i; lanes 1");
    expect("for i in 0..9999 { a[i] = a[i + n] }", "may i; lanes 1");
    expect("for i in 1..n { if b[i] > 0 { a[i] = a[i - 1] } }", "may i; lanes 1");
}

Test(dependence, updates_of_one_kind_and_flags_need_no_order) {
    expect_independent("for i in 0..n { a[b[i]] += 1; a[0] -= i }");
    expect_independent("for i in 0..n { if b[i] > 0 { a[0] = 1 } }");
    expect_independent("for i in 0..n { if b[i] > a[0] { atomic_max(a[0], b[i]) } }");
    expect("for i in 0..n { a[b[i]] += 1; atomic_max(a[0], i) }", "may i; lanes 1");
}

Test(dependence, a_call_is_seen_as_its_body_would_be) {
    expect_independent(
        "func f(p) { a[p + 1] = a[p + 1] * 2 }; for i in 0..n { f(2 * i); f(2 * i + 1) }");
    expect_independent("func at(p, q) { return p * 64 + q }; for i, j in 0..n, 0..64 { a[at(i, j)] "
                       "= a[at(i, j)] * 2 }");
    expect("func f(p, q) { a[p] = a[q] }; func h(p) { f(p, p - 1) }; for i in 1..n { h(i) }",
           "may i; certain i; lanes 1");
}

Test(dependence, an_index_that_a_func_works_out_from_invariants_is_invariant) {
    expect("func f(p: f32) { let k = i32(p * f32(b[0])); a[k] = a[k] * 2 }; for i in 0..n { "
           "f(f32(n)) }",
           "may i; certain i; lanes 1");
    expect("func f(p: f32) { let k = i32(p * f32(b[0])); a[k] = a[k] * 2 }; for i in 0..n { "
           "f(f32(i)) }",
           "may i; lanes 1");
}

/* If these took a comparison for each pair, the search would give up and find a dependence. */
Test(dependence, thousands_of_similar_accesses_are_ruled_out_in_groups) {
    const char *statements[] = {"for j in 0..n { a[i * n + j] = %d }; ",
                                "a[i * 8 + (b[i + %d] & 7)] = i; ",
                                "if i == 0 { a[b[%d]] = b[i] }; "};
    for (size_t kind = 0; kind < EJ_COUNT_OF(statements); kind++) {
        ej_bytes text = {0};
        ej_bytes_format(&text, "for i in b { ");
        for (int k = 0; k < 2000; k++) ej_bytes_format(&text, statements[kind], k);
        ej_bytes_format(&text, "}");
        expect_independent(text.data);
        ej_bytes_fini(&text);
    }
}

Test(dependence, no_number_of_accesses_changes_the_answer) {
    for (int last_shift = 0; last_shift < 2; last_shift++) {
        ej_bytes text = {0};
        ej_bytes_format(&text, "for i in 1..n { ");
        for (int k = 0; k < 3000; k++)
            ej_bytes_format(&text, "g[%d, i] = g[%d, i - %d] * 2; ", k, k, k == 2999 && last_shift);
        ej_bytes_format(&text, "}");
        expect(text.data, last_shift ? "may i; certain i; lanes 1" : "");
        ej_bytes_fini(&text);
    }
}
