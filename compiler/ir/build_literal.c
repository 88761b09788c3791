/* Float literals, and the conversions that keep or end their freedom.
 *
 * A literal has the default float type, but is not rounded to it until the kernel is finished. By
 * then literals.c can tell whether it, or something computed from it, meets a wider float. */
#include "compiler/ir/build.h"
#include "compiler/ir/literals.h"

static ej_node *literal(ej_builder *b, ej_literal_kind kind, double value) {
    if (b->options.default_fp == EJ_F64) return ej_const_float(b->module, EJ_F64, value);
    b->has_literals = true;
    return ej_literal_node(b->module, b->options.default_fp, kind, value);
}

ej_node *ej_build_literal(ej_builder *b, double value) {
    return literal(b, EJ_LITERAL_FLOAT, value);
}

ej_node *ej_build_whole(ej_builder *b, ej_dtype dtype, int64_t value) {
    return ej_build_adapt(b, ej_const_int(b->module, EJ_I64, value), dtype);
}

static bool is_untyped_here(const ej_builder *b, const ej_node *node) {
    return node->type == b->options.default_fp && node->type != EJ_F64 && ej_may_be_untyped(node);
}

ej_node *ej_build_adapt(ej_builder *b, ej_node *node, ej_dtype dtype) {
    if (node->type == dtype) return node;
    if (ej_node_is_const(node)) {
        bool is_whole = !ej_dtype_is_float(node->type) && dtype == b->options.default_fp &&
                        node->type != EJ_U64 && ej_dtype_holds(EJ_I32, node->integer);
        if (is_whole) return literal(b, EJ_LITERAL_WHOLE, (double)node->integer);
    } else if (ej_dtype_is_wider_float(dtype, node->type)) {
        if (is_untyped_here(b, node)) b->has_literals = b->widens_literals = true;
    }
    return ej_append_cast(&b->at, node, dtype);
}

ej_node *ej_build_settle(ej_builder *b, ej_node *node, ej_dtype dtype) {
    node = ej_build_adapt(b, node, dtype);
    if (ej_node_is_literal(node)) return ej_const_float(b->module, dtype, node->real);
    if (!is_untyped_here(b, node)) return node;
    /* A cast to the same type, which ej_append would fold away, marks where the type was stated. */
    ej_node *stated = ej_node_create(b->module, EJ_OP_CAST, dtype, &node, 1);
    stated->location = b->at.location;
    ej_place(&b->at, stated);
    b->has_literals = true;
    return stated;
}

ej_node *ej_build_append(ej_builder *b, ej_op op, ej_dtype type, ej_node **operands,
                         uint32_t count) {
    bool are_constants = true, has_typed = false;
    ej_literal_kind kind = EJ_LITERAL_NONE;
    for (uint32_t i = 0; i < count; i++) {
        are_constants &= ej_node_is_const(operands[i]);
        if (ej_node_is_literal(operands[i]))
            kind = EJ_MAX(kind, operands[i]->literal);
        else
            has_typed |= ej_dtype_is_float(operands[i]->type);
    }
    if (!are_constants || !kind || op == EJ_OP_SELECT)
        return ej_append(&b->at, op, type, operands, count);
    if (has_typed || !ej_keeps_literals(op, kind)) {
        for (uint32_t i = 0; i < count; i++)
            operands[i] = ej_build_settle(b, operands[i], operands[i]->type);
    } else if (ej_dtype_is_float(type)) { /* in f64, as Python computes with literals */
        const ej_node *folded = ej_fold(b->module, op, EJ_F64, operands);
        if (folded) return literal(b, kind, folded->real);
    }
    return ej_append(&b->at, op, type, operands, count);
}
