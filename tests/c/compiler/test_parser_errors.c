/* Each mistake has a status, a span, and a message that says what was expected. */
#include <string.h>

#include "compiler/text/lexer.h"
#include "tests/c/compiler/support.h"

/* `statements` are those of a kernel that has one parameter of each kind. */
static void expect_in_body(const char *statements, ej_status status, const char *span,
                           const char *message) {
    ej_bytes text = {0};
    ej_bytes_format(&text,
                    "struct S { m: f32 }\nstruct T { m: f32 }\nfunc two() { return 1, 2 }\n"
                    "func take(s: T, a: array(f64, 1)) {}\nfunc any(x) {}\n"
                    "kernel k(n: i32, v: vector(2, f32), a: array(f32, 1), s: S, t: T) {\n%s\n}",
                    statements);
    text_expect_error(text.data, status, span, message);
    ej_bytes_fini(&text);
}

Test(parser_errors, malformed_tokens_are_named) {
    expect_in_body("let x = 12ab", EJ_ERROR_SYNTAX, "12ab", "expected a number");
    expect_in_body("let x = 1e999", EJ_ERROR_SYNTAX, "1e999", "fits in 64 bits");
    expect_in_body("let x = 18446744073709551616", EJ_ERROR_SYNTAX, "18446744073709551616",
                   "64 bits");
    expect_in_body("let x = $", EJ_ERROR_SYNTAX, "$", "found '$'");
    expect_in_body("let \xc3\xa9 = 1", EJ_ERROR_SYNTAX, "\xc3", "expected ASCII outside comments");
    expect_in_body("let x = \x1b", EJ_ERROR_SYNTAX, "\x1b", "the byte 0x1b");
    expect_in_body("# a comment\ra[0] = 1", EJ_ERROR_SYNTAX, "\r", "found CR alone");
    text_expect_error("\xff\xfek", EJ_ERROR_SYNTAX, "\xff", "UTF-16");
    expect_in_body("assert n, \"open", EJ_ERROR_SYNTAX, "\"", "close this string");
    expect_in_body("assert n, \"\\q\"", EJ_ERROR_SYNTAX, "\"\\q\"", "found '\\q'");
}

Test(parser_errors, what_needs_a_gpu_says_so) {
    expect_in_body("block_sync()", EJ_ERROR_SYNTAX, "block_sync()", "arch=cuda");
    expect_in_body("let b = shared(0, f32, 4)", EJ_ERROR_SYNTAX, "shared(0, f32, 4)", "arch=cuda");
    expect_in_body("for i in a block_dim 2048 {}", EJ_ERROR_TYPE, "2048", "the threads of a block");
}

Test(parser_errors, an_unpaired_bracket_points_to_its_partner) {
    expect_in_body("let x = (1]", EJ_ERROR_SYNTAX, "]", "expected ')' for the '(' of line 7");
    text_expect_error("kernel k() { if 1 { }", EJ_ERROR_SYNTAX, "{", "found the end of the file");
    text_expect_error("kernel k() { } }", EJ_ERROR_SYNTAX, "}", "no bracket is open");
}

Test(parser_errors, a_wrong_token_is_shown_with_what_was_expected) {
    expect_in_body("let in = 1", EJ_ERROR_SYNTAX, "in", "expected a name, found the keyword 'in'");
    expect_in_body("let x = 1 2", EJ_ERROR_SYNTAX, "2", "expected the end of the statement");
    expect_in_body("let x = * 2", EJ_ERROR_SYNTAX, "*", "expected an expression, found '*'");
    expect_in_body("let x = min(1 2)", EJ_ERROR_SYNTAX, "2", "expected ',' or ')'");
    expect_in_body("let x = 0 < n < 4", EJ_ERROR_SYNTAX, "<", "'and' or 'or'");
    expect_in_body("for i in n {}", EJ_ERROR_SYNTAX, "{", "expected '..'");
    expect_in_body("here: return", EJ_ERROR_SYNTAX, "return", "a loop or a block");
    expect_in_body("n == 1", EJ_ERROR_SYNTAX, "n == 1", "an assignment or a call");
    expect_in_body("any(1); func f() {}", EJ_ERROR_SYNTAX, "func", "first in one");
    text_expect_error("def k(): pass", EJ_ERROR_SYNTAX, "def", "expected 'kernel'");
    text_expect_error("# nothing\n", EJ_ERROR_SYNTAX, "", "expected a kernel");
}

Test(parser_errors, unknown_names_are_reported) {
    expect_in_body("if n { let x = 1 }; return x", EJ_ERROR_NAME, "x", "'x' is not defined");
    expect_in_body("return sqroot(2)", EJ_ERROR_NAME, "sqroot", "a func or builtin");
    expect_in_body("return load(a)", EJ_ERROR_NAME, "load", "a func or builtin");
    expect_in_body("return s.mass", EJ_ERROR_NAME, "mass", "a member of struct S");
    expect_in_body("return v.xz", EJ_ERROR_NAME, "xz", "one of xy, rg and st");
    expect_in_body("loop { break outer }", EJ_ERROR_NAME, "outer", "the label of an enclosing");
    text_expect_error("kernel k(x: float) {}", EJ_ERROR_NAME, "float", "expected a type");
}

Test(parser_errors, a_func_cannot_see_its_callers_names) {
    text_expect_error("func f() { return n }\nkernel k(n: i32) { f() }", EJ_ERROR_NAME, "n",
                      "not defined");
    text_expect_error("kernel k() { func f() { return x }\n let x = 1; f() }", EJ_ERROR_NAME, "x",
                      "not defined");
    text_expect_error("func f() { break l }\nkernel k() { l: loop { f() } }", EJ_ERROR_NAME, "l",
                      "label");
    text_expect_error("func f() { g() }\nkernel k(n: i32) { func g() {}\n f() }", EJ_ERROR_NAME,
                      "g()", "known here");
    text_expect_error("const C = f()\nfunc f() { return 1 }\nkernel k() {}", EJ_ERROR_NAME, "f()",
                      "a const can call none");
}

Test(parser_errors, a_name_is_declared_once) {
    expect_in_body("let x = 1; var x = 2", EJ_ERROR_NAME, "x", "expected a new name");
    text_expect_error("func f() {}\nfunc f() {}", EJ_ERROR_NAME, "f", "line 1 declares");
    text_expect_error("struct S { m: f32, m: f32 }\nkernel k(s: S) {}", EJ_ERROR_NAME, "m",
                      "expected a new name");
}

Test(parser_errors, an_integer_literal_must_fit_its_type) {
    expect_in_body("return 2147483648", EJ_ERROR_TYPE, "2147483648", "give it a type");
    expect_in_body("return u8(-1)", EJ_ERROR_TYPE, "-1", "fits u8");
    expect_in_body("return i64(9223372036854775808)", EJ_ERROR_TYPE, "9223372036854775808", "i64");
    expect_in_body("return 18446744073709551615", EJ_ERROR_TYPE, "18446744073709551615", "i32");
}

Test(parser_errors, sizes_are_small_constants) {
    expect_in_body("var x: vector(n, f32)", EJ_ERROR_TYPE, "n", "an integer constant as a size");
    expect_in_body("var x: matrix(64, 65, f32)", EJ_ERROR_TYPE, "65", "from 1 to 64");
    expect_in_body("return [[1, 2], [3]]", EJ_ERROR_TYPE, "[3]", "rows of one length");
    text_expect_error("kernel k(a: array(f32, 13)) {}", EJ_ERROR_TYPE, "13", "from 0 to 12");
}

Test(parser_errors, only_places_are_assigned) {
    expect_in_body("n = 1", EJ_ERROR_SYNTAX, "n", "expected a var or an array element");
    expect_in_body("let x = v; x.y += 1", EJ_ERROR_SYNTAX, "x.y", "a fixed value (f32)");
}

Test(parser_errors, counts_must_agree) {
    expect_in_body("let x = two()", EJ_ERROR_TYPE, "two()", "expected 1 value, found 2");
    expect_in_body("let x, y, z = v", EJ_ERROR_TYPE, "v", "expected 3 values, found 2");
    expect_in_body("any(1, 2)", EJ_ERROR_TYPE, "any(1, 2)",
                   "expected 1 argument for 'any', found 2");
    expect_in_body("any(two())", EJ_ERROR_TYPE, "two()", "expected one value");
    expect_in_body("for i, j in a {}", EJ_ERROR_SYNTAX, "i, j", "each of 1 axis, found 2");
}

Test(parser_errors, a_wrong_argument_is_shown_at_the_call) {
    expect_in_body("take(s, a)", EJ_ERROR_TYPE, "s", "expected struct T for 's', found struct S");
    expect_in_body("take(t, a)", EJ_ERROR_TYPE, "a", "array(f64, 1) for 'a', found array(f32, 1)");
}

Test(parser_errors, declared_results_must_be_returned) {
    text_expect_error("kernel k(c: u1) -> f32 { if c { return 1 }\n}", EJ_ERROR_SYNTAX, "}",
                      "on every path");
    text_expect_error("kernel k() -> f32 { return }", EJ_ERROR_TYPE, "return", "found none");
    text_expect_error("kernel k() -> f32 { return [1, 2] }", EJ_ERROR_TYPE, "[1, 2]",
                      "expected f32");
}

Test(parser_errors, the_builders_errors_get_the_span_of_their_construct) {
    expect_in_body("return 1 + (v & 1) * 2", EJ_ERROR_TYPE, "v & 1", "needs an integer");
    expect_in_body("if v.x { }", EJ_ERROR_TYPE, "v.x", "a condition");
    expect_in_body("a[1, 2] = 0", EJ_ERROR_SYNTAX, "a[1, 2]", "needs 1 index");
    expect_in_body("for i in a { break }", EJ_ERROR_SYNTAX, "break", "parallel loop");
}

Test(parser_errors, recursion_is_refused) {
    text_expect_error("func f(x) { g(x) }\nfunc g(x) { f(x + 0.5) }\nkernel k() { f(1) }",
                      EJ_ERROR_SYNTAX, "f(x + 0.5)", "expected no recursion");
    text_expect_error("struct A { b: B }\nstruct B { a: A }\nkernel k(a: A) {}", EJ_ERROR_TYPE, "A",
                      "inside itself");
}

/* ---- Limits ---- */

static void expect_limit(ej_bytes *text, const char *message) {
    ej_options options = ej_options_default();
    ej_module *module;
    ej_diag diag = {0};
    cr_expect_eq(ej_text_parse(ej_bytes_span(text), NULL, &options, &module, &diag),
                 EJ_ERROR_LIMIT);
    cr_expect_not_null(strstr(diag.message, message), "%s", diag.message);
    ej_module_destroy(module);
    ej_bytes_fini(text);
}

Test(parser_errors, deep_nesting_is_a_limit_and_not_a_crash) {
    static const char *const shapes[][4] = {
        {"return ", "(", "n", ")"},
        {"return ", "[", "n", "]"},
        {"return ", "- ", "n", ""},
        {"return ", "n ** ", "n", ""},
        {"return ", "abs(", "n", ")"},
        {"return ", "vector(", "1", ", i32)(1)"},
        {"return ", "if n { 1 } else ", "{ 0 }", ""},
        {"", "if n { } else ", "{ }", ""},
        {"", "loop { ", "", "}"},
    };
    for (size_t i = 0; i < EJ_COUNT_OF(shapes); i++) {
        ej_bytes text = {0};
        ej_bytes_format(&text, "kernel k(n: i32) { %s", shapes[i][0]);
        for (int depth = 0; depth < 30000; depth++) ej_bytes_format(&text, "%s", shapes[i][1]);
        ej_bytes_format(&text, "%s", shapes[i][2]);
        for (int depth = 0; depth < 30000; depth++) ej_bytes_format(&text, "%s", shapes[i][3]);
        ej_bytes_format(&text, " }");
        expect_limit(&text, "256");
    }
}

Test(parser_errors, long_chains_of_funcs_and_structs_are_limits) {
    ej_bytes funcs = {0}, structs = {0};
    for (int i = 0; i < 1000; i++) {
        ej_bytes_format(&funcs, "func f%d() { f%d() }\n", i, i + 1);
        ej_bytes_format(&structs, "struct S%d { m: S%d }\n", i, i + 1);
    }
    ej_bytes_format(&funcs, "kernel k() { f0() }");
    ej_bytes_format(&structs, "kernel k(s: S0) {}");
    expect_limit(&funcs, "256");
    expect_limit(&structs, "256");
}

Test(parser_errors, structs_cannot_expand_without_bound) {
    ej_bytes text = {0};
    for (int i = 0; i < 60; i++)
        ej_bytes_format(&text, "struct S%d { a: S%d, b: S%d }\n", i, i + 1, i + 1);
    ej_bytes_format(&text, "struct S60 {}\nkernel k(s: S0) {}");
    expect_limit(&text, "at most 65536 parameters");
    ej_bytes_format(&text, "kernel k(x%01024d: i32) {}", 0);
    expect_limit(&text, "at most 1024 bytes");
}

Test(parser_errors, the_size_of_a_file_is_limited) {
    ej_bytes text = {0};
    ej_bytes_extend(&text, EJ_MAX_TEXT_BYTES + 1);
    expect_limit(&text, "bytes of kernel text");
}

Test(parser_errors, text_with_any_one_byte_cut_out_parses_or_fails_with_a_location) {
    static const char whole[] =
        "const N: i32 = 2\nstruct S { a: array(vector(N, f32), 1), m: f32 }\n"
        "func f(s: S, i) -> (f32, i32) { return s.a[i].norm() * -1.5e0, i // 2 }\n"
        "kernel k(s as \"t\": S) -> f32 { var t: f32\n l: ordered for i in 0..s.a.shape[0] step 2 "
        "{\n"
        "let x, _ = f(s, i); assert x < 1 or i, \"m\"\n if not i { continue l } else { t += x }\n"
        "s.a[i].yx = [t, if i { 1 } else { f64(2) }] }\n return t }";
    ej_module_destroy(text_parse(whole, NULL));
    ej_options options = ej_options_default();
    for (int cut = 0; whole[cut]; cut++) {
        ej_bytes text = {0};
        ej_bytes_format(&text, "%.*s%s", cut, whole, whole + cut + 1);
        ej_module *module;
        ej_diag diag = {0};
        ej_status status = ej_text_parse(ej_bytes_span(&text), NULL, &options, &module, &diag);
        cr_expect(status == EJ_OK || (status != EJ_ERROR_INTERNAL && diag.location.line), "%s\n%s",
                  diag.message, text.data);
        ej_module_destroy(module);
        ej_bytes_fini(&text);
    }
}

Test(parser_errors, a_parallel_loop_cannot_continue_a_repeat) {
    expect_in_body("again: repeat { for i in a { continue again } }", EJ_ERROR_SYNTAX, "continue",
                   "cannot leave a parallel loop");
}
