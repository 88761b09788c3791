/* The language's rules, which the builder owns, and misuse of its functions. */
#include <string.h>

#include "compiler/ir/builder.h"
#include "tests/c/compiler/support.h"

static void expect_type(const char *left, const char *expression, const char *right,
                        const char *result) {
    ej_bytes text = {0};
    ej_bytes_format(&text, "kernel k(a: %s, b: %s) { return %s }", left, right, expression);
    ej_module *module = text_parse(text.data, NULL);
    ej_type_text found = ej_type_name(module->results.items[0]);
    cr_expect_str_eq(found.text, result, "%s gives %s", text.data, found.text);
    ej_module_destroy(module);
    ej_bytes_fini(&text);
}

Test(builder, a_float_then_the_wider_then_the_unsigned_type_wins) {
    expect_type("i64", "a + b", "f16", "f16");
    expect_type("u8", "a + b", "i16", "i16");
    expect_type("i32", "a + b", "u32", "u32");
    expect_type("i8", "a * b", "i8", "i8");
    expect_type("u1", "a + b", "u1", "i32");
    expect_type("f32", "if a > 0 { a } else { b }", "f64", "f64");
}

Test(builder, some_operators_have_types_of_their_own) {
    expect_type("i64", "a / b", "i64", "f32");
    expect_type("u8", "a << b", "i64", "u8");
    expect_type("f16", "a ** b", "i64", "f16");
    expect_type("i32", "a ** b", "f64", "f64");
    expect_type("f64", "a < b", "i8", "u1");
    expect_type("i64", "sqrt(a)", "i8", "f32");
}

Test(builder, literals_have_the_default_types) {
    expect_type("u8", "a + 1", "u8", "i32");
    expect_type("f16", "a * 0.5", "u8", "f32");
    ej_options options = ej_options_default();
    options.default_fp = EJ_F64;
    options.default_ip = EJ_I64;
    text_expect_body(text_parse("kernel k(n: i32) { return n + 3000000000, n / 2 }", &options),
                     "return i64(n) + i64(3000000000), f64(n) / f64(2.0)");
}

Test(builder, a_float_literal_keeps_its_precision_until_its_type_is_stated) {
    text_expect_lowering("kernel k(x: f64) { return x * 0.1, [0.1, x], x * f32(0.1) }",
                         "return x * f64(0.1), [f64(0.1), x], x * f64(0.10000000149011612)");
    text_expect_lowering("kernel k(x: f64) { var h = 0.1; return x * h }",
                         "var v0 = f64(0.1); return x * v0");
    text_expect_lowering("kernel k(x: f64) { var h: f32 = 0.1; return x * h }",
                         "var v0 = 0.1; return x * f64(f32(v0))");
    text_expect_lowering("kernel k(x: f64) { return x * (1.0 / 4 + 0.1) }", "return x * f64(0.35)");
}

Test(builder, a_literal_that_meets_both_floats_is_rounded_for_the_narrow_one) {
    text_expect_lowering("kernel k(x: f64, y: f32) { let h = sqrt(0.1); return x * h, y * h }",
                         "let t0 = sqrt(f64(0.1)); return x * t0, y * f32(t0)");
}

Test(builder, a_func_is_copied_only_for_literals_that_meet_a_wider_float) {
    ej_module *module = text_parse("func half(h) { return h / 2 }\n"
                                   "kernel k(x: f64, y: f32) { return x * half(y), x * half(0.1) }",
                                   NULL);
    cr_expect_eq(module->funcs.count, 3);
    text_expect_round_trip(module);
    ej_module_destroy(module);
    module = text_parse("func half(h) { return h / 2 }\n"
                        "kernel k(x: f64, y: f32) { return x * half(y), y * half(0.1) }",
                        NULL);
    cr_expect_eq(module->funcs.count, 2);
    ej_module_destroy(module);
}

Test(builder, a_variable_that_starts_as_a_literal_takes_the_widest_type_stored_in_it) {
    text_expect_lowering("kernel k(n: i64) { var s = 1; s += n; return s }",
                         "var v0 = i64(1); v0 = v0 + n; return v0");
    text_expect_lowering("kernel k(x: f32) { var s = 1; s += x; return s }",
                         "var v0 = 1.0; v0 = v0 + x; return v0");
    text_expect_lowering("kernel k(n: i64) { var s: i32 = 1; s += n; return s }",
                         "var v0 = 1; v0 = v0 + i32(n); return v0");
}

Test(builder, augmented_assignment_reads_its_target_before_its_value) {
    text_expect_lowering("kernel k(a: array(i32, 0)) { a[] *= atomic_add(a[], 1) }",
                         "let t0 = a[]; let t1 = atomic_add(a[], 1); a[] = t0 * t1");
}

Test(builder, scalars_broadcast_and_other_shapes_must_match) {
    text_expect_lowering("kernel k(v: vector(2, f32)) { return 2 - v }",
                         "return [2.0 - v[0], 2.0 - v[1]]");
    text_expect_lowering("kernel k(a: array(vector(2, f32), 0)) { a[] = 1 }",
                         "a[][0] = 1.0; a[][1] = 1.0");
    text_expect_error("kernel k(v: vector(2, f32), m: matrix(2, 1, f32)) { return v + m }",
                      EJ_ERROR_TYPE, "v + m", "vector(2, f32) and matrix(2, 1, f32)");
}

Test(builder, linear_algebra_gives_the_textbook_answers) {
    text_expect_lowering("kernel k() { let m = [[1, 2], [3, 4]]; "
                         "return m @ [1, 0], [1, 0] @ m, m @ m, m.transpose(), m.trace() }",
                         "return [1, 3], [1, 2], [[7, 10], [15, 22]], [[1, 3], [2, 4]], 5");
    text_expect_lowering("kernel k() { return [[2, 0, 1], [1, 3, 2], [1, 1, 4]].determinant(), "
                         "[[1.0, 2], [3, 4]].inverse() }",
                         "return 18, [[-2.0, 1.0], [1.5, -0.5]]");
    text_expect_lowering(
        "kernel k() { return [1, 2, 3].cross([4, 5, 6]), [1, 2].outer_product([3, 4]) }",
        "return [-3, 6, -3], [[3, 4], [6, 8]]");
}

Test(builder, operands_of_the_wrong_kind_are_refused) {
    text_expect_error("kernel k(n: i32) { return sin(n) }", EJ_ERROR_TYPE, "sin(n)",
                      "needs a float");
    text_expect_error("kernel k(x: f32) { return not x }", EJ_ERROR_TYPE, "not x", "an integer");
    text_expect_error("kernel k(x: f32) { return bit_cast(x, i64) }", EJ_ERROR_TYPE,
                      "bit_cast(x, i64)", "one size");
    text_expect_error("kernel k(a: array(f32, 1)) { return a[0.5] }", EJ_ERROR_TYPE, "a[0.5]",
                      "must be an integer");
    text_expect_error("kernel k(a: array(f32, 1)) { return a + 1 }", EJ_ERROR_TYPE, "a + 1",
                      "index it");
    text_expect_error("kernel k() { return [1, 2][-1] }", EJ_ERROR_SYNTAX, "[1, 2][-1]",
                      "out of bounds");
}

Test(builder, an_update_is_atomic_only_where_it_can_be_shared) {
    text_expect_lowering(
        "kernel k() { var s = 1; for i in 0..9 { var own = 1; own += i; s -= i; s *= 2 } }",
        "var v0 = 1; for i1 in 0..9 { var v2 = 1; v2 = v2 + i1; atomic_add(v0, -i1); "
        "v0 = v0 * 2 }");
}

Test(builder, an_i64_bound_gives_an_i64_loop) {
    text_expect_lowering("kernel k(n: i64) { for i in 0..n {} }", "for i0 in i64(0)..n { }");
}

Test(builder, a_serial_loop_over_two_axes_is_a_nest_that_a_break_leaves_whole) {
    text_expect_lowering(
        "kernel k() { serial for i, j in 0..2, 0..3 { if i { break }; continue } }",
        "label0: serial for i1 in 0..2 { serial for i2 in 0..3 { if u1(i1) { "
        "break label0 }; continue } }");
}

Test(builder, early_returns_meet_at_the_end) {
    text_expect_lowering("kernel k(c: u1) { if c { return 1 }; return 0.5; return 2 }",
                         "var v0: f32; label1: block { if c { v0 = 1.0; break label1 }; v0 = 0.5; "
                         "break label1 }; return v0");
}

/* ---- Misuse ---- */

static ej_builder *b;
static ej_value one;

static void begin(void) {
    b = ej_builder_create(NULL, "k");
    one = ej_build_int(b, EJ_VOID, 1);
}

/* Finishes the builder, expecting an error. */
static void expect_refusal(const char *message) {
    ej_module *module;
    ej_diag diag = {0};
    cr_expect_neq(ej_builder_finish(b, &module, &diag), EJ_OK, "%s", message);
    cr_expect_null(module);
    cr_expect_not_null(strstr(diag.message, message), "'%s' is not in: %s", message, diag.message);
}

#define EXPECT_REFUSED(message, ...) (begin(), (__VA_ARGS__), expect_refusal(message))

Test(builder, bad_handles_are_errors) {
    EXPECT_REFUSED("expected a value", ej_build_unary(b, EJ_OP_NEG, EJ_NO_VALUE));
    EXPECT_REFUSED("expected a value", ej_build_assign(b, 12345, one));
    EXPECT_REFUSED("expected a func", ej_build_call(b, 7, NULL, 0));
    EXPECT_REFUSED("inside the loop", ej_build_break(b, 99));
    EXPECT_REFUSED("no member", ej_build_member(b, one, "x"));
    EXPECT_REFUSED("at least 1", ej_build_item(b, one, 0));
    EXPECT_REFUSED("only an array", ej_build_extent(b, one, 0));
    EXPECT_REFUSED("cannot be assigned", ej_build_assign(b, one, one));
}

Test(builder, bad_ops_and_types_are_errors) {
    EXPECT_REFUSED("expected an arithmetic", ej_build_unary(b, EJ_OP_LOAD, one));
    EXPECT_REFUSED("takes 2 operands", ej_build_unary(b, EJ_OP_ADD, one));
    EXPECT_REFUSED("no atomic form", ej_build_update(b, EJ_OP_DIV, ej_build_var(b, one), one));
    EXPECT_REFUSED("cannot be assigned", ej_build_exchange(b, one, one));
    EXPECT_REFUSED("needs scalar integers",
                   ej_build_cas(b, ej_build_var(b, one), ej_build_float(b, EJ_F32, 1), one));
    EXPECT_REFUSED("with a dtype", ej_build_cast(b, one, EJ_VOID));
    EXPECT_REFUSED("at least one component", ej_build_param(b, "v", ej_vector_type(EJ_F32, 0)));
    EXPECT_REFUSED("at most 4096", ej_build_param(b, "m", ej_matrix_type(EJ_F32, 65536, 65536)));
    EXPECT_REFUSED("at most 12 axes", ej_build_array_param(b, "a", ej_scalar_type(EJ_F32), 13));
    EXPECT_REFUSED("1 to 12 axes", ej_build_for(b, EJ_FOR_SERIAL, NULL, 0, NULL));
    EXPECT_REFUSED("does not fit", ej_build_int(b, EJ_U8, 256));
}

Test(builder, unbalanced_regions_are_errors) {
    EXPECT_REFUSED("no branch, loop or block", ej_build_end(b));
    EXPECT_REFUSED("inside an `if`", ej_build_else(b));
    EXPECT_REFUSED("no struct to end", ej_build_struct_end(b));
    EXPECT_REFUSED("inside a func", ej_build_func_end(b));
    EXPECT_REFUSED("not ended", ej_build_loop(b));
    EXPECT_REFUSED("not ended", ej_build_struct_begin(b, "s"));
    EXPECT_REFUSED("already has", ej_build_if(b, one), ej_build_else(b), ej_build_else(b));
    EXPECT_REFUSED("yield once", ej_build_if(b, one), ej_build_yield(b, one), ej_build_end(b));
    EXPECT_REFUSED("inside the loop", ej_build_continue(b, ej_build_block(b)));
}

Test(builder, a_value_cannot_outlive_its_region_or_enter_a_func) {
    begin();
    ej_build_block(b);
    ej_value inner = ej_build_var(b, one);
    ej_build_end(b);
    ej_build_assign(b, inner, one);
    expect_refusal("outside the region");

    begin();
    ej_value outer = ej_build_var(b, one);
    ej_build_func_begin(b, "f");
    ej_build_return(b, &outer, 1);
    ej_build_func_end(b);
    expect_refusal("outside the region");
}

Test(builder, the_first_error_stays_with_its_location) {
    begin();
    ej_build_at(b, (ej_location){.line = 3});
    ej_build_else(b);
    ej_build_at(b, (ej_location){.line = 4});
    cr_expect_eq(ej_build_binary(b, EJ_OP_ADD, one, one), EJ_NO_VALUE);
    ej_build_end(b);
    ej_diag diag;
    cr_expect_eq(ej_builder_status(b, &diag), EJ_ERROR_SYNTAX);
    cr_expect_eq(diag.location.line, 3);
    expect_refusal("inside an `if`");
}
