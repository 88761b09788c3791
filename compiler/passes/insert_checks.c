/* Puts a check before each integer division and, unless index checks are off, before each access to
 * an array. With them off, it also removes those that the builder made for vectors and matrices.
 * Repeated checks are left for `simplify`. */
#include "compiler/passes/passes.h"

static void check_divisor(const ej_cursor *at, ej_node *divisor) {
    ej_node *zero = ej_const_int(at->module, divisor->type, 0);
    ej_node *check =
        EJ_APPEND(at, EJ_OP_CHECK, EJ_VOID, EJ_APPEND(at, EJ_OP_NE, EJ_U1, divisor, zero));
    check->status = EJ_ERROR_ZERO_DIVISION;
    check->message = "integer division or modulo by zero";
}

static void check_region(ej_module *module, ej_region *region, bool checks_indices) {
    ej_region nodes = ej_region_take(region);
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        ej_cursor at = {module, region, node->location};
        if (node->op == EJ_OP_CHECK_INDEX && !checks_indices) continue;
        if (ej_op_has(node->op, EJ_DIVIDES) && !ej_dtype_is_float(node->type))
            check_divisor(&at, node->operands[1]);
        if (ej_op_has(node->op, EJ_ACCESS) && checks_indices)
            for (uint32_t axis = 0; axis < ej_access_axes(node); axis++)
                EJ_APPEND(&at, EJ_OP_CHECK_INDEX, EJ_VOID, ej_access_index(node, axis),
                          ej_leaf_node(module, EJ_OP_EXTENT, ej_access_storage(node)->leaf, axis));
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            check_region(module, &node->regions[i], checks_indices);
        ej_place(&at, node);
    }
}

void ej_pass_insert_checks(ej_module *module, const ej_options *options) {
    EJ_EACH(func, module->funcs) check_region(module, &(*func)->body, options->check_out_of_bound);
}
