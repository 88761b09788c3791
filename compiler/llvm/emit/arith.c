/* Arithmetic and casts. Lanes that are off compute too, on whatever they hold, so nothing here may
 * trap or give LLVM's poison for any operand. */
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/x86/x86.h"

static LLVMValueRef overloaded(ej_emitter *e, const char *name, LLVMValueRef a, LLVMValueRef b) {
    LLVMTypeRef type = LLVMTypeOf(a);
    return ej_emit_intrinsic(e, name, &type, 1, (LLVMValueRef[]){a, b}, b ? 2 : 1);
}

LLVMValueRef ej_emit_convert(ej_emitter *e, LLVMValueRef value, ej_dtype from, ej_dtype to) {
    if (from == to) return value;
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = ej_emit_type_like(value, ej_emit_type(e, to));
    bool from_float = ej_dtype_is_float(from), to_float = ej_dtype_is_float(to);
    if ((from == EJ_F16 && to != EJ_F32) || (to == EJ_F16 && !from_float))
        return ej_emit_convert(e, ej_emit_convert(e, value, from, EJ_F32), EJ_F32, to);
    if (to == EJ_U1)
        return from_float
                   ? LLVMBuildFCmp(b, LLVMRealUNE, value, LLVMConstNull(LLVMTypeOf(value)), "")
                   : LLVMBuildIsNotNull(b, value, "");
    if (from_float && to_float) return LLVMBuildFPCast(b, value, type, "");
    if (to_float)
        return LLVMBuildCast(b, ej_dtype_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, value, type,
                             "");
    if (!from_float) return LLVMBuildIntCast2(b, value, type, ej_dtype_is_signed(from), "");
    if (ej_dtype_bits(to) < 32)
        return ej_emit_convert(e, ej_emit_convert(e, value, from, EJ_I32), EJ_I32, to);
    return LLVMBuildFreeze(
        b, LLVMBuildCast(b, ej_dtype_is_signed(to) ? LLVMFPToSI : LLVMFPToUI, value, type, ""), "");
}

static LLVMValueRef cast(ej_emitter *e, LLVMValueRef value, ej_dtype from, ej_dtype to) {
    if (ej_dtype_is_float(from) && !ej_dtype_is_float(to) && to != EJ_U1)
        return ej_emit_saturating_cast(e, value, from, to);
    value = ej_emit_convert(e, value, from, to);
    /* LLVM 22 moves a select past a cast between floats, and loses the sign of a zero in it
     * (llvm-project issue 157254). */
    bool is_at_risk = ej_dtype_is_float(from) && ej_dtype_is_float(to) && to != EJ_F16;
    return is_at_risk && e->target->llvm_loses_sign_of_zero ? ej_emit_opaque(e, value) : value;
}

static LLVMValueRef divide_as_integers(ej_emitter *e, ej_dtype dtype, LLVMValueRef a,
                                       LLVMValueRef b) {
    return LLVMBuildBinOp(e->builder, ej_dtype_is_signed(dtype) ? LLVMSDiv : LLVMUDiv, a, b, "");
}

/* A quotient of up to 32 bits, by a reciprocal, which leaves the loop if the divisor is the same
 * throughout. It is a few ulp too large: enough to reach a whole quotient, and never the next. */
static LLVMValueRef divide_by_reciprocal(ej_emitter *e, ej_dtype dtype, LLVMValueRef a,
                                         LLVMValueRef b) {
    ej_dtype real = ej_dtype_bits(dtype) <= 16 ? EJ_F32 : EJ_F64;
    b = ej_emit_convert(e, b, dtype, real);
    LLVMValueRef one = ej_emit_real(LLVMTypeOf(b), 1 + (real == EJ_F32 ? 0x1p-21 : 0x1p-50));
    LLVMValueRef reciprocal = LLVMBuildFDiv(e->builder, one, b, "");
    return ej_emit_convert(
        e, LLVMBuildFMul(e->builder, ej_emit_convert(e, a, dtype, real), reciprocal, ""), real,
        dtype);
}

/* For 64 bytes: the high half of (a + 1) floor(65535 / b), which is exact while
 * (a + 1) b is at most 2^16. */
static LLVMValueRef divide_bytes(ej_emitter *e, LLVMValueRef a, LLVMValueRef b) {
    LLVMValueRef halves[2];
    for (int i = 0; i < 2; i++) {
        LLVMValueRef x = ej_emit_convert(e, ej_emit_slice(e, a, NULL, 32 * i, 1, 32), EJ_U8,
                                         EJ_U16),
                     y = ej_emit_convert(e, ej_emit_slice(e, b, NULL, 32 * i, 1, 32), EJ_U8,
                                         EJ_U16);
        LLVMValueRef factors[] = {
            LLVMBuildAdd(e->builder, x, ej_emit_int(LLVMTypeOf(x), 1), ""),
            divide_by_reciprocal(e, EJ_U16, LLVMConstAllOnes(LLVMTypeOf(x)), y)};
        halves[i] = ej_x86_multiply_high(e, factors[0], factors[1]);
    }
    return ej_emit_convert(e, ej_emit_concatenate(e, halves, 2), EJ_U16, EJ_U8);
}

/* No CPU divides vectors of integers, so they go through floats. Most of those with 64 bits are
 * small enough for that too. */
static LLVMValueRef divide_vectors(ej_emitter *e, ej_dtype dtype, LLVMValueRef a, LLVMValueRef b) {
    if (dtype == EJ_U8 && ej_emit_length(a) == 64 && e->target->has_wide_byte_vectors)
        return divide_bytes(e, a, b);
    if (ej_dtype_bits(dtype) <= 32) return divide_by_reciprocal(e, dtype, a, b);
    if (!e->target->converts_i64_vectors) return divide_as_integers(e, dtype, a, b);
    LLVMValueRef exact_if_small = LLVMBuildFDiv(e->builder, ej_emit_convert(e, a, dtype, EJ_F64),
                                                ej_emit_convert(e, b, dtype, EJ_F64), "");
    LLVMValueRef result = ej_emit_spill(e, ej_emit_convert(e, exact_if_small, EJ_F64, dtype));
    LLVMValueRef size = ej_emit_operation(e, EJ_OP_ABS, dtype, a, NULL);
    size = LLVMBuildOr(e->builder, size, ej_emit_operation(e, EJ_OP_ABS, dtype, b, NULL), "");
    LLVMValueRef is_large = LLVMBuildICmp(e->builder, LLVMIntUGE, size,
                                          ej_emit_int(LLVMTypeOf(a), (int64_t)1 << 52), "");
    LLVMBasicBlockRef next = ej_emit_branch_aside(e, ej_emit_any(e, is_large));
    ej_emit_set(e, result, divide_as_integers(e, dtype, a, b));
    ej_emit_rejoin(e, next);
    return ej_emit_get(e, result, LLVMTypeOf(a));
}

/* Rounded toward zero. */
static LLVMValueRef quotient(ej_emitter *e, ej_dtype dtype, LLVMValueRef a, LLVMValueRef divisor) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = LLVMTypeOf(a);
    LLVMValueRef negates = ej_dtype_is_signed(dtype)
                               ? LLVMBuildICmp(b, LLVMIntEQ, divisor, LLVMConstAllOnes(type), "")
                               : LLVMConstNull(ej_emit_type_like(a, e->i1));
    LLVMValueRef traps = LLVMBuildOr(b, LLVMBuildIsNull(b, divisor, ""), negates, "");
    LLVMValueRef safe = LLVMBuildSelect(b, traps, ej_emit_int(type, 1), divisor, "");
    bool is_wide = ej_emit_length(a) && !e->target->is_gpu && !LLVMIsConstant(safe);
    LLVMValueRef result = (is_wide ? divide_vectors : divide_as_integers)(e, dtype, a, safe);
    return LLVMBuildSelect(b, negates, LLVMBuildNeg(b, a, ""), result, "");
}

static LLVMValueRef divide(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a,
                           LLVMValueRef divisor) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef whole = quotient(e, dtype, a, divisor), zero = LLVMConstNull(LLVMTypeOf(a));
    LLVMValueRef rest = LLVMBuildSub(b, a, LLVMBuildMul(b, whole, divisor, ""), "");
    bool gives_rest = op == EJ_OP_MOD || op == EJ_OP_RAW_MOD;
    if (op == EJ_OP_RAW_DIV || op == EJ_OP_RAW_MOD || !ej_dtype_is_signed(dtype))
        return gives_rest ? rest : whole;
    LLVMValueRef signs_differ =
        LLVMBuildICmp(b, LLVMIntSLT, LLVMBuildXor(b, rest, divisor, ""), zero, "");
    LLVMValueRef rounded_up = LLVMBuildAnd(b, signs_differ, LLVMBuildIsNotNull(b, rest, ""), "");
    if (gives_rest)
        return LLVMBuildSelect(b, rounded_up, LLVMBuildAdd(b, rest, divisor, ""), rest, "");
    return LLVMBuildAdd(b, whole, LLVMBuildSExt(b, rounded_up, LLVMTypeOf(a), ""), "");
}

static LLVMValueRef compare(ej_emitter *e, ej_dtype dtype, LLVMRealPredicate for_floats,
                            LLVMIntPredicate for_signed, LLVMIntPredicate for_unsigned,
                            LLVMValueRef a, LLVMValueRef b) {
    if (ej_dtype_is_float(dtype)) return LLVMBuildFCmp(e->builder, for_floats, a, b, "");
    return LLVMBuildICmp(e->builder, ej_dtype_is_signed(dtype) ? for_signed : for_unsigned, a, b,
                         "");
}

static LLVMValueRef shift(ej_emitter *e, LLVMOpcode opcode, ej_dtype dtype, LLVMValueRef a,
                          LLVMValueRef count) {
    count =
        LLVMBuildAnd(e->builder, count, ej_emit_int(LLVMTypeOf(a), ej_dtype_bits(dtype) - 1), "");
    return LLVMBuildBinOp(e->builder, opcode, a, count, "");
}

/* For some targets, LLVM 22 gives the NaN for one lane if it knows that the other operand is none,
 * and that is no constant. */
static LLVMValueRef choose(ej_emitter *e, const char *name, LLVMValueRef a, LLVMValueRef b) {
    if (!e->target->llvm_keeps_nan_in_min || LLVMIsConstant(a) || LLVMIsConstant(b))
        return overloaded(e, name, a, b);
    return overloaded(e, name, ej_emit_opaque(e, a), ej_emit_opaque(e, b));
}

static LLVMValueRef fusable(ej_emitter *e, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b) {
    LLVMValueRef result = LLVMBuildBinOp(e->builder, opcode, a, b, "");
    if (e->options->fast_math && LLVMIsAInstruction(result) && LLVMCanValueUseFastMathFlags(result))
        LLVMSetFastMathFlags(result, LLVMFastMathAllowContract);
    return result;
}

LLVMValueRef ej_emit_operation(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a,
                               LLVMValueRef b) {
    if (dtype == EJ_F16) { /* computed as f32, and rounded after each operation */
        a = ej_emit_convert(e, a, dtype, EJ_F32);
        LLVMValueRef result =
            ej_emit_operation(e, op, EJ_F32, a, b ? ej_emit_convert(e, b, dtype, EJ_F32) : NULL);
        return ej_op_has(op, EJ_COMPARES) ? result : ej_emit_convert(e, result, EJ_F32, dtype);
    }
    bool is_float = ej_dtype_is_float(dtype), is_signed = ej_dtype_is_signed(dtype);
    LLVMValueRef defined_for_all = ej_emit_int(e->i1, 0);
    switch (op) {
    case EJ_OP_ADD: return fusable(e, is_float ? LLVMFAdd : LLVMAdd, a, b);
    case EJ_OP_SUB: return fusable(e, is_float ? LLVMFSub : LLVMSub, a, b);
    case EJ_OP_MUL: return fusable(e, is_float ? LLVMFMul : LLVMMul, a, b);
    case EJ_OP_DIV: return LLVMBuildFDiv(e->builder, a, b, "");
    case EJ_OP_FLOORDIV:
    case EJ_OP_MOD:
    case EJ_OP_RAW_DIV: return divide(e, op, dtype, a, b);
    case EJ_OP_RAW_MOD:
        return is_float ? ej_emit_math(e, op, dtype, a, b) : divide(e, op, dtype, a, b);
    case EJ_OP_MIN:
        return is_float ? choose(e, "llvm.minimumnum", a, b)
                        : overloaded(e, is_signed ? "llvm.smin" : "llvm.umin", a, b);
    case EJ_OP_MAX:
        return is_float ? choose(e, "llvm.maximumnum", a, b)
                        : overloaded(e, is_signed ? "llvm.smax" : "llvm.umax", a, b);
    case EJ_OP_AND: return LLVMBuildAnd(e->builder, a, b, "");
    case EJ_OP_OR: return LLVMBuildOr(e->builder, a, b, "");
    case EJ_OP_XOR: return LLVMBuildXor(e->builder, a, b, "");
    case EJ_OP_SHL: return shift(e, LLVMShl, dtype, a, b);
    case EJ_OP_SAR: return shift(e, is_signed ? LLVMAShr : LLVMLShr, dtype, a, b);
    case EJ_OP_SHR: return shift(e, LLVMLShr, dtype, a, b);
    case EJ_OP_EQ: return compare(e, dtype, LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ, a, b);
    case EJ_OP_NE: return compare(e, dtype, LLVMRealUNE, LLVMIntNE, LLVMIntNE, a, b);
    case EJ_OP_LT: return compare(e, dtype, LLVMRealOLT, LLVMIntSLT, LLVMIntULT, a, b);
    case EJ_OP_LE: return compare(e, dtype, LLVMRealOLE, LLVMIntSLE, LLVMIntULE, a, b);
    case EJ_OP_GT: return compare(e, dtype, LLVMRealOGT, LLVMIntSGT, LLVMIntUGT, a, b);
    case EJ_OP_GE: return compare(e, dtype, LLVMRealOGE, LLVMIntSGE, LLVMIntUGE, a, b);
    case EJ_OP_NEG:
        return is_float ? LLVMBuildFNeg(e->builder, a, "") : LLVMBuildNeg(e->builder, a, "");
    case EJ_OP_NOT: return LLVMBuildNot(e->builder, a, "");
    case EJ_OP_ABS:
        if (is_float) return overloaded(e, "llvm.fabs", a, NULL);
        return is_signed ? overloaded(e, "llvm.abs", a, defined_for_all) : a;
    case EJ_OP_POPCNT: return overloaded(e, "llvm.ctpop", a, NULL);
    case EJ_OP_CLZ: return overloaded(e, "llvm.ctlz", a, defined_for_all);
    case EJ_OP_SQRT: return overloaded(e, "llvm.sqrt", a, NULL);
    case EJ_OP_FLOOR: return overloaded(e, "llvm.floor", a, NULL);
    case EJ_OP_CEIL: return overloaded(e, "llvm.ceil", a, NULL);
    case EJ_OP_ROUND: return overloaded(e, "llvm.round", a, NULL);
    case EJ_OP_RSQRT: EJ_MATH_OPS(EJ_OP_AS_CASE) return ej_emit_math(e, op, dtype, a, b);
    case EJ_OP_SELECT:
        EJ_COMPOSITE_OPS(EJ_OP_AS_CASE)
        EJ_THREAD_OPS(EJ_OP_AS_CASE)
        EJ_STRUCTURE_OPS(EJ_OP_AS_CASE)
        break;
    }
    return NULL;
}

static bool is_power_of_two(const ej_node *node) {
    return ej_node_is_const(node) && node->integer > 0 && !(node->integer & (node->integer - 1));
}

LLVMValueRef ej_emit_pure(ej_emitter *e, const ej_node *node) {
    int32_t stride = ej_emit_stride(e, node);
    LLVMValueRef in[3] = {0};
    for (uint32_t i = 0; i < node->operand_count; i++) {
        bool is_shared_condition =
            node->op == EJ_OP_SELECT && !i && !ej_emit_stride(e, node->operands[0]);
        in[i] = ej_emit_as(e, node->operands[i], is_shared_condition ? 0 : stride);
    }
    ej_dtype dtype = node->operands[0]->type;
    if (node->op == EJ_OP_SELECT) return LLVMBuildSelect(e->builder, in[0], in[1], in[2], "");
    if (node->op == EJ_OP_CAST) return cast(e, in[0], dtype, node->type);
    if (node->op == EJ_OP_BIT_CAST)
        return LLVMBuildBitCast(e->builder, in[0], ej_emit_node_type(e, node->type, stride), "");
    if ((node->op == EJ_OP_FLOORDIV || node->op == EJ_OP_MOD) &&
        is_power_of_two(node->operands[1])) {
        int64_t divisor = node->operands[1]->integer;
        bool is_mod = node->op == EJ_OP_MOD;
        return ej_emit_operation(
            e, is_mod ? EJ_OP_AND : EJ_OP_SAR, dtype, in[0],
            ej_emit_int(LLVMTypeOf(in[0]),
                        is_mod ? divisor - 1 : __builtin_ctzll((uint64_t)divisor)));
    }
    LLVMValueRef result = ej_emit_operation(e, node->op, dtype, in[0], in[1]);
    if (node->is_unfused && LLVMIsAInstruction(result) && LLVMCanValueUseFastMathFlags(result))
        LLVMSetFastMathFlags(result, LLVMFastMathNone);
    return result;
}
