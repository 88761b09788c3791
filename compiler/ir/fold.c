/* Constant folding, and the identities that hold for every value: none assumes that a float is
 * finite, or reorders arithmetic. Folding must give what the generated code would. */
#include <math.h>

#include "compiler/ir/ir.h"

static bool is_int(const ej_node *node, int64_t value) {
    return ej_node_is_const(node) && node->integer == ej_dtype_wrap(node->type, (uint64_t)value);
}

/* Rounds toward zero, to the nearest integer that the type holds. A NaN gives 0. */
static int64_t saturate(double real, ej_dtype to) {
    bool is_signed = ej_dtype_is_signed(to);
    int bits = (int)ej_dtype_bits(to) - is_signed;
    uint64_t greatest = UINT64_MAX >> (64 - bits);
    if (real >= ldexp(1, bits)) return (int64_t)greatest;
    if (real >= 0) return (int64_t)(uint64_t)real;
    if (isnan(real) || !is_signed) return 0;
    return real > -ldexp(1, bits) ? (int64_t)real : (int64_t)~greatest;
}

static ej_node *fold_cast(ej_module *module, ej_dtype to, ej_node *value) {
    ej_dtype from = value->type;
    if (from == to) return value;
    if (!ej_node_is_const(value)) return NULL;
    if (!ej_dtype_is_float(from)) {
        if (!ej_dtype_is_float(to))
            return ej_const_int(module, to, to == EJ_U1 ? value->integer != 0 : value->integer);
        /* Exact in a long double, so that it is rounded once. */
        long double exact =
            from == EJ_U64 ? (long double)(uint64_t)value->integer : (long double)value->integer;
        return ej_const_float(module, to, to == EJ_F32 ? (double)(float)exact : (double)exact);
    }
    double real = value->real;
    if (ej_dtype_is_float(to)) return ej_const_float(module, to, real);
    if (to == EJ_U1) return ej_const_int(module, to, real != 0);
    return ej_const_int(module, to, saturate(real, to));
}

static ej_node *fold_comparison(ej_module *module, ej_op op, const ej_node *a, const ej_node *b) {
    bool less, equal, greater;
    if (ej_dtype_is_float(a->type)) {
        less = a->real < b->real;
        equal = a->real == b->real;
        greater = a->real > b->real;
    } else {
        less = a->type == EJ_U64 ? (uint64_t)a->integer < (uint64_t)b->integer
                                 : a->integer < b->integer;
        equal = a->integer == b->integer, greater = !less && !equal;
    }
    bool holds = op == EJ_OP_NE ? !equal
                                : (less && (op == EJ_OP_LT || op == EJ_OP_LE)) ||
                                      (greater && (op == EJ_OP_GT || op == EJ_OP_GE)) ||
                                      (equal && op != EJ_OP_LT && op != EJ_OP_GT);
    return ej_const_int(module, EJ_U1, holds);
}

/* These are exact, or rounded correctly, in a double, so rounding again to the type is right. */
static ej_node *fold_floats(ej_module *module, ej_op op, ej_dtype type, double a, double b) {
    switch (op) {
    case EJ_OP_ADD: return ej_const_float(module, type, a + b);
    case EJ_OP_SUB: return ej_const_float(module, type, a - b);
    case EJ_OP_MUL: return ej_const_float(module, type, a * b);
    case EJ_OP_DIV: return ej_const_float(module, type, a / b);
    case EJ_OP_NEG: return ej_const_float(module, type, -a);
    default: return NULL;
    }
}

static ej_node *fold_integers(ej_module *module, ej_op op, ej_dtype type, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b, result;
    if (ej_op_has(op, EJ_DIVIDES) && (a < 0 || b <= 0)) return NULL;
    switch (op) {
    case EJ_OP_ADD: result = x + y; break;
    case EJ_OP_SUB: result = x - y; break;
    case EJ_OP_MUL: result = x * y; break;
    case EJ_OP_FLOORDIV: result = x / y; break;
    case EJ_OP_MOD: result = x % y; break;
    case EJ_OP_AND: result = x & y; break;
    case EJ_OP_OR: result = x | y; break;
    case EJ_OP_XOR: result = x ^ y; break;
    case EJ_OP_SHL: result = x << (y % ej_dtype_bits(type)); break;
    case EJ_OP_NEG: result = -x; break;
    case EJ_OP_NOT: result = ~x; break;
    default: return NULL;
    }
    return ej_const_int(module, type, (int64_t)result);
}

/* What `a op b` gives, where only `b` is a constant. */
static ej_node *fold_identity(ej_op op, ej_node *a, ej_node *b) {
    if (!ej_node_is_const(b)) return NULL;
    if (ej_dtype_is_float(a->type))
        return (op == EJ_OP_MUL || op == EJ_OP_DIV) && b->real == 1 ? a : NULL;
    switch (op) {
    case EJ_OP_ADD:
    case EJ_OP_SUB:
    case EJ_OP_XOR:
    case EJ_OP_SHL:
    case EJ_OP_SAR:
    case EJ_OP_SHR: return is_int(b, 0) ? a : NULL;
    case EJ_OP_MUL: return is_int(b, 1) ? a : is_int(b, 0) ? b : NULL;
    case EJ_OP_AND: return is_int(b, -1) ? a : is_int(b, 0) ? b : NULL;
    case EJ_OP_OR: return is_int(b, 0) ? a : is_int(b, -1) ? b : NULL;
    case EJ_OP_FLOORDIV: return is_int(b, 1) ? a : NULL;
    default: return NULL;
    }
}

ej_node *ej_fold(ej_module *module, ej_op op, ej_dtype type, ej_node *const *operands) {
    ej_node *a = operands[0];
    if (op == EJ_OP_CAST) return fold_cast(module, type, a);
    if (op == EJ_OP_BIT_CAST) return a->type == type ? a : NULL;
    if (op == EJ_OP_SELECT) {
        if (ej_node_is_const(a)) return operands[a->integer ? 1 : 2];
        return operands[1] == operands[2] ? operands[1] : NULL;
    }
    if (op == EJ_OP_NOT && a->op == EJ_OP_NOT) return a->operands[0];
    ej_node *b = operands[ej_ops[op].most_operands - 1];
    if (!ej_node_is_const(a)) return fold_identity(op, a, b);
    if (!ej_node_is_const(b)) return ej_op_has(op, EJ_COMMUTES) ? fold_identity(op, b, a) : NULL;
    if (ej_op_has(op, EJ_COMPARES)) return fold_comparison(module, op, a, b);
    return ej_dtype_is_float(type) ? fold_floats(module, op, type, a->real, b->real)
                                   : fold_integers(module, op, type, a->integer, b->integer);
}
