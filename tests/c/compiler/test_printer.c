/* The printer's layout, and what survives a round trip. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/options.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"
#include "tests/c/compiler/support.h"

/* Consumes `module`. */
static ej_module *reparse(ej_module *module, const ej_options *options) {
    ej_bytes text = {0};
    ej_text_print(module, &text);
    ej_module_destroy(module);
    module = text_parse(text.data, options);
    ej_bytes_fini(&text);
    return module;
}

static ej_module *finish(ej_builder *builder) {
    ej_module *module;
    ej_diag diag = {0};
    cr_assert_eq(ej_builder_finish(builder, &module, &diag), EJ_OK, "%s", diag.message);
    return module;
}

Test(printer, printed_text_prints_as_itself) {
    const char *text =
        "literals i32, f32\n"
        "kernel k(s_a as \"s.a\": array(f32, 1), x: f32) -> (f32, vector(2, i32)) {\n"
        "    func at(p0: i32) -> f32 {\n"
        "        return s_a[p0 - 1] * x\n"
        "    }\n"
        "    var v0: f32\n"
        "    for i1 in 1..s_a.shape[0] {\n"
        "        let t2 = at(i1)\n"
        "        if t2 > 0.0 {\n"
        "            atomic_max(v0, t2)\n"
        "        } else {\n"
        "            check(t2 == 0.0, \"\\xc3\\xa9\\x0a\", zero_division)\n"
        "        }\n"
        "    }\n"
        "    return v0, [1, 2]\n"
        "}\n";
    ej_module *module = text_parse(text, NULL);
    ej_bytes printed = {0};
    ej_text_print(module, &printed);
    cr_expect_str_eq(printed.data, text);
    ej_bytes_fini(&printed);
    ej_module_destroy(module);
}

Test(printer, a_value_is_folded_only_into_one_use_with_no_effect_between) {
    text_expect_lowering("kernel k(x: f32) { let y = x + 1; return y * y }",
                         "let t0 = x + 1.0; return t0 * t0");
    text_expect_lowering("kernel k(a: array(f32, 1)) { let y = a[0]; a[0] = 1; a[1] = y }",
                         "let t0 = a[0]; a[0] = 1.0; a[1] = t0");
    text_expect_lowering("kernel k(a: array(f32, 1)) { let y = a[0]; for i in 0..4 { a[i] = y } }",
                         "let t0 = a[0]; for i1 in 0..4 { a[i1] = t0 }");
}

Test(printer, a_long_chain_is_cut_into_lines) {
    ej_bytes text = {0};
    ej_bytes_format(&text, "kernel k(x: f32) { return x");
    for (int i = 0; i < 20000; i++) ej_bytes_format(&text, " - x");
    ej_bytes_format(&text, " }");
    ej_module *module = reparse(text_parse(text.data, NULL), NULL);
    cr_expect_eq(module->kernel->body.count, 20001);
    ej_module_destroy(module);
    ej_bytes_fini(&text);
}

Test(printer, a_component_chosen_at_run_time_implies_its_check) {
    text_expect_lowering("kernel k(i: i32) { var v = [1, 2]; v[i] = v[i] + v[i + 1] }",
                         "var v0 = [1, 2]; v0[i] = v0[i] + v0[i + 1]");
    text_expect_lowering("kernel k(a: array(matrix(2, 3, f32), 0), i: i32) { return a[][i, 1] }",
                         "check_index(i, 2); return a[].flat[i * 3 + 1]");
}

Test(printer, every_operation_survives) {
    for (int op = 0; op < EJ_OP_COUNT; op++) {
        if (ej_ops[op].group > EJ_GROUP_MATH) continue;
        bool takes_integers = ej_op_has((ej_op)op, EJ_INTEGERS | EJ_DIVIDES) || op == EJ_OP_SELECT;
        ej_type type = ej_scalar_type(takes_integers ? EJ_U16 : EJ_F64);
        ej_builder *b = ej_builder_create(NULL, "k");
        ej_value operands[] = {ej_build_param(b, "x", type), ej_build_param(b, "y", type),
                               ej_build_param(b, "z", type)};
        ej_build_return(
            b, &(ej_value){ej_build_op(b, (ej_op)op, operands, ej_ops[op].most_operands)}, 1);
        ej_module *module = reparse(finish(b), NULL);
        const ej_node *node = ej_func_return(module->kernel)->operands[0];
        if (op == EJ_OP_POPCNT || op == EJ_OP_CLZ) node = node->operands[0]; /* cast to i32 */
        cr_expect_eq(node->op, (ej_op)op, "%s", ej_ops[op].name);
        cr_expect_eq(node->operands[node->operand_count - 1]->leaf, node->operand_count - 1);
        ej_module_destroy(module);
    }
}

Test(printer, constants_keep_every_bit_under_any_default_types) {
    const double reals[] = {
        0.1,     1.0 / 3,      -0.0,     INFINITY, -INFINITY,         NAN,
        -NAN,    1e21,         16777217, 65504,    FLT_MAX,           FLT_MIN,
        DBL_MAX, DBL_TRUE_MIN, -1.5e-7,  1e7,      1.0 + DBL_EPSILON, nan("0x7000000000001")};
    const int64_t integers[] = {0, 1, -1, INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX};
    ej_options wide = ej_options_default();
    wide.default_fp = EJ_F64;
    wide.default_ip = EJ_I64;
    for (ej_dtype dtype = EJ_U1; dtype <= EJ_F64; dtype++) {
        bool is_float = ej_dtype_is_float(dtype);
        for (size_t i = 0; i < (is_float ? EJ_COUNT_OF(reals) : EJ_COUNT_OF(integers)); i++) {
            ej_builder *b = ej_builder_create(NULL, "k");
            ej_value value =
                is_float ? ej_build_float(b, dtype, reals[i])
                         : ej_build_int(b, dtype, ej_dtype_wrap(dtype, (uint64_t)integers[i]));
            ej_build_return(b, &value, 1);
            ej_module *module = finish(b);
            ej_node before = *ej_func_return(module->kernel)->operands[0];
            module = reparse(module, &wide);
            const ej_node *after = ej_func_return(module->kernel)->operands[0];
            int64_t bits = after->integer;
            if (after->op == EJ_OP_BIT_CAST) {
                double real = ej_load_float(&after->operands[0]->integer, dtype);
                memcpy(&bits, &real, sizeof bits);
            }
            cr_expect(after->type == dtype && bits == before.integer, "%s, case %zu",
                      ej_dtype_name(dtype), i);
            ej_module_destroy(module);
        }
    }
}

Test(printer, a_constant_under_a_cast_stays_rounded) {
    ej_module *module =
        text_parse("func f(x: f32) { return f64(x) }\nkernel k() { return f(0.1) }", NULL);
    ej_pass_inline(module, &(ej_options){0});
    ej_pass_prune(module, &(ej_options){0});
    text_expect_body(module, "return f64(f32(0.1))");
}

Test(printer, any_path_survives_and_no_name_collides) {
    static const char *const paths[] = {"a.b", "a_b", "a_b_2",    "t0",  "v0",       "for", "_",
                                        "",    "0",   "x[\"k\"]", "min", "\xc3\xa9", "loop"};
    ej_builder *b = ej_builder_create(NULL, "<lambda>");
    ej_value values[EJ_COUNT_OF(paths)];
    for (size_t i = 0; i < EJ_COUNT_OF(paths); i++)
        values[i] = ej_build_param(b, paths[i], ej_scalar_type(EJ_I32));
    ej_build_var(b, values[0]);
    ej_build_return(b, values, EJ_COUNT_OF(values));
    ej_module *module = reparse(finish(b), NULL);
    cr_assert_eq(module->leaves.count, EJ_COUNT_OF(paths));
    for (uint32_t i = 0; i < EJ_COUNT_OF(paths); i++) {
        cr_expect_str_eq(module->leaves.items[i].path, paths[i]);
        cr_expect_eq(ej_func_return(module->kernel)->operands[i]->leaf, i);
    }
    ej_module_destroy(module);
}

Test(printer, a_kernel_survives_after_each_pass) {
    static void (*const passes[])(ej_module *, const ej_options *) = {
        ej_pass_inline,         ej_pass_split_locals,  ej_pass_simplify,     ej_pass_prune,
        ej_pass_demote_atomics, ej_pass_insert_checks, ej_pass_hoist_checks, ej_pass_simplify};
    ej_options options = ej_options_default();
    cr_assert_eq(ej_options_resolve(&options, NULL), EJ_OK);
    ej_module *module =
        text_parse("struct S { m: array(matrix(2, 2, f64), 2), hist: array(u8, 1), n: i64 }\n"
                   "func pick(v, i) { if i < 0 { return 0.0 }; return v[i] }\n"
                   "func clear(a) { for i in a { a[i] = 0 } }\n"
                   "kernel k(s: S, d: i32) -> (f64, matrix(2, 2, f32)) {\n"
                   "    var total = f64(0); var last: matrix(2, 2, f32)\n"
                   "    if d == 0 { return total, last }\n"
                   "    clear(s.hist)\n"
                   "    for i, j in s.m {\n"
                   "        var m = s.m[i, j].inverse() @ s.m[j, i]\n"
                   "        m[i % 2, j // d] **= d\n"
                   "        s.m[i, j][d, 0] -= pick(m.flat, j) + pick(m.flat, 9)\n"
                   "        rows: for a, b in 0..i, s.n..0 step -2 { if a > b or d { break rows }; "
                   "total += b }\n"
                   "        s.hist[atomic_xor(s.hist[0], 3)] += 1\n"
                   "    }\n"
                   "    return total, last\n"
                   "}",
                   &options);
    text_expect_round_trip(module);
    for (size_t i = 0; i < EJ_COUNT_OF(passes); i++) {
        passes[i](module, &options);
        text_expect_round_trip(module);
    }
    ej_module_destroy(module);
}

/* Runs the kernel of `text` on 0, 1, 2... and gives its result. */
static int32_t run(ej_context *context, const char *text, int32_t *data, int64_t count) {
    for (int32_t i = 0; i < count; i++) data[i] = i;
    ej_array array = ej_array_contiguous(data, EJ_I32, 1, &count);
    ej_kernel *kernel;
    ej_diag diag = {0};
    cr_assert_eq(ej_kernel_from_text(context, "test.ej", text, strlen(text), NULL, &kernel, &diag),
                 EJ_OK, "%s", diag.message);
    ej_args *args = ej_args_create(kernel);
    cr_assert_eq(ej_args_set_array(args, "s.a", &array, NULL), EJ_OK);
    cr_assert_eq(ej_launch(args, &diag), EJ_OK, "%s", diag.message);
    int32_t result;
    cr_assert_eq(ej_args_result(args, 0, ej_scalar_type(EJ_I32), &result, NULL), EJ_OK);
    ej_args_destroy(args);
    ej_kernel_destroy(kernel);
    return result;
}

Test(printer, printed_text_computes_what_its_source_does) {
    enum { COUNT = 37 };
    const char *source = "struct S { a: array(i32, 1) }\n"
                         "func halvings(n) { var m = n; var count = 0\n"
                         "    loop { if m < 2 { return count }; m //= 2; count += 1 } }\n"
                         "kernel k(s: S) -> i32 {\n"
                         "    var total = 0\n"
                         "    for i in s.a {\n"
                         "        var v = [s.a[i], 100, 1000]\n"
                         "        v[i % 3] -= halvings(i)\n"
                         "        s.a[i] = v.sum() - (i - 7) % 5\n"
                         "        if i > 3 and i % 2 { total += i }\n"
                         "    }\n"
                         "    return total\n"
                         "}";
    ej_options options = ej_options_default();
    options.offline_cache = false;
    ej_context *context;
    cr_assert_eq(ej_context_create(&options, &context, NULL), EJ_OK);
    cr_assert_eq(ej_options_resolve(&options, NULL), EJ_OK);
    ej_module *module = text_parse(source, &options);
    ej_bytes before = {0}, after = {0};
    ej_text_print(module, &before);
    cr_assert_eq(ej_passes_run(module, &options, NULL), EJ_OK);
    ej_text_print(module, &after);
    ej_module_destroy(module);

    const char *texts[] = {source, before.data, after.data};
    for (size_t stage = 0; stage < EJ_COUNT_OF(texts); stage++) {
        int32_t data[COUNT];
        cr_expect_eq(run(context, texts[stage], data, COUNT), 320); /* 5 + 7 + ... + 35 */
        for (int i = 0; i < COUNT; i++)
            cr_expect_eq(data[i], i + 1100 - ilogb(EJ_MAX(i, 1)) - (i + 3) % 5,
                         "stage %zu, index %d", stage, i);
    }
    ej_bytes_fini(&before);
    ej_bytes_fini(&after);
    ej_context_destroy(context);
}

static void expect_text(const ej_module *module, const char *expected) {
    ej_bytes text = {0};
    ej_text_print(module, &text);
    cr_expect_str_eq(text.data, expected, "%s", text.data);
    ej_bytes_fini(&text);
}

Test(printer, threads_shared_arrays_and_blocks_survive_a_round_trip) {
    ej_options options = ej_options_default();
    options.arch = EJ_ARCH_CUDA;
    ej_module *module =
        text_parse("const N = 32\n"
                   "func get(from, i) { return from[i] }\n"
                   "kernel k(a: array(f32, 1)) {\n"
                   "    for i in a block_dim 2 * N {\n"
                   "        let t, tile = thread_idx(), shared(0, f32, N, 2)\n"
                   "        tile[t, 1] = a[i]\n"
                   "        block_sync()\n"
                   "        let one = shared(1, i32)\n"
                   "        one[] += warp_active()\n"
                   "        a[i] = shuffle_down(-1, tile[0, 1], 1) + get(shared(2, f32, 4), t)\n"
                   "    }\n"
                   "}\n",
                   &options);
    const char *expected = "literals i32, f32\n"
                           "kernel k(a: array(f32, 1)) {\n"
                           "    func get(p0: i32) -> f32 {\n"
                           "        return shared(2, f32, 4)[p0]\n"
                           "    }\n"
                           "    for i0 in 0..a.shape[0] block_dim 64 {\n"
                           "        let t1 = thread_idx()\n"
                           "        check_index(t1, 32)\n"
                           "        shared(0, f32, 64)[t1 * 2 + 1] = a[i0]\n"
                           "        block_sync()\n"
                           "        let t2 = warp_active()\n"
                           "        atomic_add(shared(1, i32, 1)[0], t2)\n"
                           "        let t3 = shuffle_down(-1, shared(0, f32, 64)[1], 1)\n"
                           "        let t4 = get(t1)\n"
                           "        a[i0] = t3 + t4\n"
                           "    }\n"
                           "}\n";
    expect_text(module, expected);
    module = reparse(module, &options);
    expect_text(module, expected);
    ej_module_destroy(module);
}

Test(printer, a_repeat_keeps_its_loops_parallel_only_at_the_top_level) {
    text_expect_lowering(
        "kernel k(a: array(f32, 1)) { repeat { for i in 0..4 { a[i] = 1 }; break } }",
        "repeat { for i0 in 0..4 { a[i0] = 1.0 }; break }");
    text_expect_lowering("kernel k(a: array(f32, 1), c: u1) { if c { repeat { for i in 0..4 { a[i] "
                         "= 1 }; break } } }",
                         "if c { loop { serial for i0 in 0..4 { a[i0] = 1.0 }; break } }");
}
