/* Each test damages a valid module in one way, which the verifier must name. */
#include <string.h>

#include "tests/c/compiler/support.h"

static ej_module *module;

static void parse_sample(void) {
    module = text_parse("func f(x: f32) { return x }\n"
                        "kernel k(a: array(f32, 1), c: u1) {\n"
                        "    for i in 0..4 { if c { continue }; a[i] = f(a[i]) * 3 }\n"
                        "}",
                        NULL);
}

static void destroy_sample(void) { ej_module_destroy(module); }

TestSuite(verifier, .init = parse_sample, .fini = destroy_sample);

typedef struct {
    ej_op op;
    ej_node *found;
} search;

static void visit(ej_node *node, void *user) {
    search *wanted = user;
    if (node->op == wanted->op) wanted->found = node;
}

static ej_node *find(ej_op op) {
    search wanted = {op};
    ej_region_walk(&module->kernel->body, visit, &wanted);
    cr_assert_not_null(wanted.found);
    return wanted.found;
}

static void expect_fault(const char *message) {
    ej_diag diag = {0};
    cr_expect_eq(ej_module_verify(module, &diag), EJ_ERROR_INTERNAL);
    cr_expect_not_null(strstr(diag.message, message), "%s", diag.message);
}

Test(verifier, a_clone_is_valid_and_hashes_alike) {
    ej_module *clone;
    cr_assert_eq(ej_module_clone(module, &clone, NULL), EJ_OK);
    cr_expect_eq(ej_module_verify(clone, NULL), EJ_OK);
    cr_expect(ej_hash_equal(ej_module_hash(clone), ej_module_hash(module)));
    find(EJ_OP_MUL)->operands[1] = ej_const_float(module, EJ_F32, 4);
    cr_expect_not(ej_hash_equal(ej_module_hash(clone), ej_module_hash(module)));
    ej_module_destroy(clone);
}

Test(verifier, operands_must_be_as_many_as_the_table_says) {
    find(EJ_OP_MUL)->operand_count = 1;
    expect_fault("invalid `mul` in k: it has the wrong number of operands");
}

Test(verifier, operands_must_have_one_type) {
    find(EJ_OP_MUL)->operands[1] = ej_const_int(module, EJ_I32, 3);
    expect_fault("differ in type");
}

Test(verifier, a_value_must_come_before_its_use) {
    find(EJ_OP_CALL)->operands[0] = find(EJ_OP_MUL);
    expect_fault("invalid `call`");
}

Test(verifier, an_index_must_be_an_integer) {
    find(EJ_OP_STORE)->operands[1] = find(EJ_OP_LOAD);
    expect_fault("an index is not i32 or i64");
}

Test(verifier, a_condition_must_be_u1) {
    find(EJ_OP_IF)->operands[0] = find(EJ_OP_INDEX);
    expect_fault("not u1");
}

Test(verifier, a_break_cannot_leave_a_task) {
    find(EJ_OP_CONTINUE)->op = EJ_OP_BREAK;
    expect_fault("it leaves a task");
}

Test(verifier, a_node_has_one_place) {
    ej_place(&(ej_cursor){module, &find(EJ_OP_FOR)->regions[0]}, find(EJ_OP_STORE));
    expect_fault("in two places");
}

Test(verifier, a_result_must_exist) {
    find(EJ_OP_RESULT)->number = 1;
    expect_fault("no such result");
}

Test(verifier, a_function_must_end_in_a_return) {
    module->kernel->body.count--;
    expect_fault("does not end in a return");
}
