/* Giving float literals their types, which is the builder's last step. */
#ifndef EJ_COMPILER_LITERALS_H
#define EJ_COMPILER_LITERALS_H

#include "compiler/ir/ir.h"

static inline bool ej_node_is_literal(const ej_node *node) {
    return ej_node_is_const(node) && node->literal;
}

static inline bool ej_dtype_is_wider_float(ej_dtype dtype, ej_dtype than) {
    return ej_dtype_is_float(dtype) && ej_dtype_is_float(than) &&
           ej_dtype_bits(dtype) > ej_dtype_bits(than);
}

/* Whether an operation on untyped operands gives an untyped result. `kind` is the greatest among
 * them. One that makes a float from integers alone, as `1 / n` does, gives the default type. */
static inline bool ej_keeps_literals(ej_op op, ej_literal_kind kind) {
    return kind == EJ_LITERAL_FLOAT || !ej_op_has(op, EJ_TO_FLOAT);
}

/* False if a glance at a float's operands shows that it has a type of its own. */
bool ej_may_be_untyped(const ej_node *node);

/* Computes in a wider type the untyped values that meet one. False if the funcs that this copies
 * would take the module past EJ_MAX_NODES. */
bool ej_widen_literals(ej_module *module, ej_dtype default_fp);

/* Rounds the literals that are left, and removes the casts that change no type. */
void ej_round_literals(ej_module *module);

#endif
