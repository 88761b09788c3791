/* What kernel text means, seen through the printer. */
#include <string.h>

#include "tests/c/compiler/support.h"

Test(parser, operators_bind_as_in_python) {
    text_expect_lowering("kernel k() { return 1 + 2 * 3, 8 - 2 - 1, 1 << 1 + 1, 6 & 1 << 1, "
                         "3 ^ 1 & 2, 1 | 1 ^ 1, 2 == 1 | 2, not 1 == 2, -2 ** 2, 2 ** 3 ** 2 }",
                         "return 7, 5, 4, 2, 3, 1, false, true, -4, 512");
    text_expect_lowering("kernel k(a: i32, b: i32) { return (a - b) - (a - b), not a < b | a }",
                         "return a - b - (a - b), not (a < b | a)");
    text_expect_lowering(
        "kernel k(x: f32, y: f32) { return -x ** y ** -x, -2.0 ** x, (-2.0) ** x }",
        "return -x ** y ** -x, -2.0 ** x, f32(-2.0) ** x");
}

Test(parser, operands_are_read_before_what_is_to_their_right) {
    text_expect_lowering("kernel k(a: array(i32, 0)) { return a[] + atomic_add(a[], 1) }",
                         "let t0 = a[]; let t1 = atomic_add(a[], 1); return t0 + t1");
    text_expect_lowering("kernel k(a: array(i32, 0)) { return max(a[], atomic_or(a[], 1)) }",
                         "let t0 = a[]; let t1 = atomic_or(a[], 1); return max(t0, t1)");
}

Test(parser, a_multiple_assignment_reads_everything_first) {
    text_expect_lowering("kernel k(a: array(f32, 1)) { a[0], a[1] = a[1], a[0] }",
                         "let t0 = a[0]; a[0] = a[1]; a[1] = t0");
}

Test(parser, a_let_keeps_the_value_and_not_the_place) {
    text_expect_lowering("kernel k() { var x = 1; let old = x; x = 2; return old }",
                         "var v0 = 1; let t1 = v0; v0 = 2; return t1");
}

Test(parser, an_inner_name_hides_an_outer_one_until_its_braces_end) {
    text_expect_lowering(
        "kernel k(a: array(i32, 0)) { let x = 1; block { let x = x + 1; a[] = x }; "
        "a[] = x }",
        "block { a[] = 2 }; a[] = 1");
}

Test(parser, vectors_unpack_swizzle_and_join) {
    text_expect_lowering("kernel k(v: vector(3, f32)) { let x, _, z = v; return z, v.bgr, x }",
                         "return v[2], [v[2], v[1], v[0]], v[0]");
    text_expect_lowering("kernel k(a: array(vector(3, i32), 0)) { a[].zx = [1, 2] }",
                         "a[][2] = 1; a[][0] = 2");
    text_expect_lowering(
        "kernel k(v: vector(2, i32)) { return vector(3, i32)(v, 7), [v, v.yx][1, 0] }",
        "return [v[0], v[1], 7], v[1]");
}

Test(parser, a_builtin_is_chosen_by_its_number_of_operands) {
    text_expect_lowering("kernel k(v: vector(2, f32), x: f32) { return v.min(), min(x, 0.5) }",
                         "return min(v[0], v[1]), min(x, 0.5)");
}

Test(parser, a_conditional_and_logic_skip_what_they_do_not_need) {
    text_expect_lowering("kernel k(c: u1, a: array(f32, 0)) { return if c { a[] } else { 0 } }",
                         "var v0: f32; if c { v0 = a[] } else { v0 = 0.0 }; return v0");
    text_expect_lowering("kernel k(c: u1, a: array(u1, 0)) { return c and a[] }",
                         "var v0: u1; if c { v0 = a[] } else { v0 = c }; return v0");
}

Test(parser, only_a_top_level_for_is_parallel) {
    text_expect_lowering(
        "kernel k(a: array(i32, 2)) { for i, j in a { for n in 1..j { a[i, j] = n } } }",
        "for i0, i1 in 0..a.shape[0], 0..a.shape[1] { serial for i2 in 1..i1 { "
        "a[i0, i1] = i2 } }");
    text_expect_lowering("kernel k(n: i32) { ordered for i in 0..n {}; serial for i in 0..n {} }",
                         "ordered for i0 in 0..n { }; serial for i1 in 0..n { }");
}

Test(parser, one_name_for_several_axes_is_a_vector) {
    text_expect_lowering("kernel k(a: array(i32, 2)) { for at in 0..2, 0..3 { a[at] = at.y } }",
                         "for i0, i1 in 0..2, 0..3 { a[i0, i1] = i1 }");
}

Test(parser, a_step_scales_the_counter) {
    text_expect_lowering(
        "kernel step(a: array(i32, 0), n: i32) { for i in 1..n step 3 { a[] = i } }",
        "for i0 in 0..i32(max(-((i64(1) - i64(n)) // i64(3)), i64(0))) { "
        "a[] = 1 + i0 * 3 }");
}

Test(parser, labels_name_the_loop_or_block_to_leave) {
    text_expect_lowering("kernel k(c: u1) { done: block { outer: while c { loop { "
                         "if c { continue outer } else if not c { break done }; break } } } }",
                         "label0: block { label1: loop { if not c { break label1 }; loop { if c { "
                         "continue label1 } else { if not c { break label0 } }; break } } }");
}

Test(parser, an_assert_runs_only_when_debugging) {
    const char *text = "kernel k(n: i32) { assert n > 0, \"too \\\"few\\\"\" }";
    text_expect_lowering(text, "if false { check(n > 0, \"too \\\"few\\\"\") }");
    ej_options options = ej_options_default();
    options.debug = true;
    text_expect_body(text_parse(text, &options), "check(n > 0, \"too \\\"few\\\"\")");
}

Test(parser, structs_flatten_to_dotted_leaves) {
    ej_module *module = text_parse("kernel k(s: Outer) { let inner = s.inner; return inner.m }\n"
                                   "struct Outer { inner: Inner, n: i32 }\n"
                                   "struct Inner {\n pos: array(vector(3, f32), 2)\n m: f64\n}",
                                   NULL);
    cr_assert_eq(module->leaves.count, 3);
    cr_expect_str_eq(module->leaves.items[0].path, "s.inner.pos");
    cr_expect_eq(module->leaves.items[0].ndim, 2);
    cr_expect_str_eq(module->leaves.items[2].path, "s.n");
    text_expect_body(module, "return s_inner_m");
}

Test(parser, a_func_is_lowered_once_for_each_binding_and_type) {
    text_expect_lowering(
        "kernel k(a: array(f32, 0), b: array(f32, 0)) { "
        "put(a, 1); put(a, 2); put(b, 3); put(a, 0.5) }\n"
        "func put(to, x) { to[] = x }",
        "func put(p0: i32) { a[] = f32(p0) }; func put_1(p0: i32) { b[] = f32(p0) }; "
        "func put_2(p0: f32) { a[] = p0 }; put(1); put(2); put_1(3); put_2(0.5)");
}

Test(parser, the_loops_of_a_func_are_parallel_only_where_it_is_called_at_the_top_level) {
    text_expect_lowering(
        "func f() { for i in 0..4 {} }\nkernel k(c: u1) { f(); if c { f() } }",
        "func f() { for i0 in 0..4 { } }; func f_1() { serial for i0 in 0..4 { } }; "
        "f(); if c { f_1() }");
}

Test(parser, annotations_cast_arguments_and_results) {
    text_expect_lowering(
        "func f(x: f64) -> (i32, f64) { return x, 0.1 }\nkernel k() { return f(0.1) }",
        "func f(p0: f64) -> (i32, f64) { return i32(p0), f64(0.1) }; "
        "let t0, t1 = f(f64(0.1)); return t0, t1");
}

Test(parser, a_func_hides_a_builtin) {
    text_expect_lowering(
        "func sqrt(x) { return x }\nkernel k() { return sqrt(4) }",
        "func sqrt_1(p0: i32) -> i32 { return p0 }; let t0 = sqrt_1(4); return t0");
}

Test(parser, a_const_is_a_literal_and_can_be_a_size) {
    text_expect_lowering("const N = 1 +\n 1\nconst H = 0.1\n"
                         "kernel k(N: f64, v: vector(N, f32)) { return N * H, v }",
                         "return N * f64(0.1), [v[0], v[1]]");
}

Test(parser, a_const_that_does_not_fold_is_still_known_in_funcs) {
    text_expect_lowering("const R = sin(1.0)\nfunc f() { return R }\nkernel k() { return f() }",
                         "func R() -> f32 { return sin(1.0) }; func f() -> f32 { let t0 = R(); "
                         "return t0 }; let t0 = u1(sin(1.0)); let t1 = f(); return t1");
}

Test(parser, a_file_can_fix_the_types_of_its_literals) {
    text_expect_lowering("literals i64, f64\nkernel k() { return 1, 0.5 }",
                         "return i64(1), f64(0.5)");
}

Test(parser, lines_continue_in_brackets_and_after_operators) {
    text_expect_lowering(
        "kernel k(\n x: f32,\n) {\n let y = x +\n max(x\n - 1,\n 2,)\n return y\n}",
        "return x + max(x - 1.0, 2.0)");
    text_expect_error("kernel k(x: f32) {\n let y = x\n - 1.5\n}", EJ_ERROR_SYNTAX, "- 1.5",
                      "nothing uses");
}

Test(parser, a_bom_crlf_tabs_and_utf8_comments_change_nothing) {
    ej_module *plain = text_parse("kernel k(x: f32) {\nreturn x\n}", NULL);
    ej_module *dressed = text_parse("\xef\xbb\xbf# \xc3\xa9t\xc3\xa9\r\nkernel k(x: f32) "
                                    "{\r\n\treturn x # \xe2\x88\x9a\r\n}\r\n",
                                    NULL);
    cr_expect(ej_hash_equal(ej_module_hash(plain), ej_module_hash(dressed)));
    ej_module_destroy(plain);
    ej_module_destroy(dressed);
}

Test(parser, an_access_keeps_its_span_for_faults) {
    ej_module *module = text_parse("kernel k(a: array(f32, 1)) {\n  return 1 + a[7] * 2\n}", NULL);
    const ej_node *load = module->kernel->body.items[0];
    cr_assert_eq(load->op, EJ_OP_LOAD);
    ej_location location = module->locations.items[load->location];
    cr_expect(location.line == 2 && location.column == 13 && location.end_column == 17);
    ej_module_destroy(module);
}

Test(parser, kernels_are_listed_and_chosen_by_name) {
    const char *source = "kernel b() {}\nfunc f() {}\nkernel a() -> i32 { return 1 }";
    ej_span text = {source, strlen(source)};
    ej_arena arena = {0};
    ej_name_list names;
    cr_assert_eq(ej_text_kernel_names(text, &arena, &names, NULL), EJ_OK);
    cr_assert_eq(names.count, 2);
    cr_expect_str_eq(names.items[0], "b");
    cr_expect_str_eq(names.items[1], "a");
    ej_arena_fini(&arena);

    ej_options options = ej_options_default();
    ej_module *module;
    ej_diag diag;
    cr_expect_eq(ej_text_parse(text, NULL, &options, &module, &diag), EJ_ERROR_NAME);
    cr_expect_eq(ej_text_parse(text, "f", &options, &module, &diag), EJ_ERROR_NAME);
    cr_expect_str_eq(diag.message, "expected the name of a kernel ('b', 'a'), found 'f'");
    cr_assert_eq(ej_text_parse(text, "a", &options, &module, NULL), EJ_OK);
    text_expect_body(module, "return 1");
}
