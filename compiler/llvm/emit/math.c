/* Math functions, from libdevice on CUDA and from SLEEF on x64, but for those of
 * formula.c. A scalar goes through SLEEF's 128-bit function, so that a value gives the
 * same result in a vector loop and outside it. */
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/x86/x86.h"

/* Within 1 ulp, or 3.5 ulp under fast_math where SLEEF has a faster form. */
static const char *accuracy(const ej_emitter *e, ej_op op) {
    if (op == EJ_OP_RAW_MOD) return "";
    return e->options->fast_math && op != EJ_OP_EXP && op != EJ_OP_POW ? "u35" : "u10";
}

static const char *library_name(ej_op op) { return op == EJ_OP_RAW_MOD ? "fmod" : ej_ops[op].name; }

static LLVMValueRef call_libdevice(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a,
                                   LLVMValueRef b) {
    if (!ej_emit_length(a)) {
        const char *name =
            ej_arena_format(e->arena, "__nv_%s%s", library_name(op), dtype == EJ_F32 ? "f" : "");
        return ej_emit_call(e, name, LLVMTypeOf(a), (LLVMValueRef[]){a, b}, b ? 2 : 1);
    }
    for (uint32_t i = 0; i < ej_emit_length(a); i++) {
        LLVMValueRef lane = ej_emit_int(e->i32, i),
                     x = LLVMBuildExtractElement(e->builder, a, lane, "");
        x = call_libdevice(e, op, dtype, x,
                           b ? LLVMBuildExtractElement(e->builder, b, lane, "") : NULL);
        a = LLVMBuildInsertElement(e->builder, a, x, lane, "");
    }
    return a;
}

/* For vectors that fill a register. */
static LLVMValueRef call_sleef(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a,
                               LLVMValueRef b) {
    uint32_t length = ej_emit_length(a), bytes = length * ej_dtype_bytes(dtype);
    const char *isa = e->target->sleef_suffixes[__builtin_ctz(bytes / 16)];
    const char *name = ej_arena_format(e->arena, "Sleef_%s%c%u_%s%s", library_name(op),
                                       dtype == EJ_F32 ? 'f' : 'd', length, accuracy(e, op), isa);
    LLVMValueRef call = ej_emit_call(e, name, LLVMTypeOf(a), (LLVMValueRef[]){a, b}, b ? 2 : 1);
    const char *const promises[] = {"memory", "nounwind", "willreturn"}; /* memory 0 is "none" */
    for (size_t i = 0; i < EJ_COUNT_OF(promises); i++)
        LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                                 ej_emit_attribute(e, promises[i], 0));
    return call;
}

/* The target's estimate, which is right for zeros, infinities and subnormals, and one Newton step.
 * The step would turn the first two into NaN, so there the estimate stands. */
static LLVMValueRef estimate_rsqrt(ej_emitter *e, LLVMValueRef x) {
    LLVMTypeRef type = LLVMTypeOf(x);
    LLVMValueRef y = ej_x86_estimate_rsqrt(e, x);
    LLVMValueRef root = ej_emit_operation(e, EJ_OP_MUL, EJ_F32, x, y);
    LLVMValueRef error = ej_emit_operation(e, EJ_OP_SUB, EJ_F32, ej_emit_real(type, 1),
                                           ej_emit_operation(e, EJ_OP_MUL, EJ_F32, root, y));
    LLVMValueRef half = ej_emit_operation(e, EJ_OP_MUL, EJ_F32, y, ej_emit_real(type, 0.5));
    LLVMValueRef refined = ej_emit_operation(e, EJ_OP_ADD, EJ_F32, y,
                                             ej_emit_operation(e, EJ_OP_MUL, EJ_F32, half, error));
    return LLVMBuildSelect(e->builder, LLVMBuildFCmp(e->builder, LLVMRealORD, root, root, ""),
                           refined, y, "");
}

static LLVMValueRef in_registers(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a,
                                 LLVMValueRef b) {
    uint32_t length = ej_emit_length(a);
    if (length * ej_dtype_bytes(dtype) <= e->target->vector_bytes)
        return op == EJ_OP_RSQRT ? estimate_rsqrt(e, a) : call_sleef(e, op, dtype, a, b);
    LLVMValueRef halves[2];
    for (uint32_t i = 0; i < 2; i++) {
        int first = (int)(i * length / 2);
        LLVMValueRef part = ej_emit_slice(e, a, NULL, first, 1, length / 2);
        halves[i] = in_registers(e, op, dtype, part,
                                 b ? ej_emit_slice(e, b, NULL, first, 1, length / 2) : NULL);
    }
    return ej_emit_concatenate(e, halves, 2);
}

/* One huge operand sends a whole vector down a slow path, so lanes that are off get a plain one. */
static LLVMValueRef tame(ej_emitter *e, LLVMValueRef operand) {
    if (!operand || !e->f.mask) return operand;
    return LLVMBuildSelect(e->builder, e->f.mask, operand, ej_emit_real(LLVMTypeOf(operand), 1),
                           "");
}

static LLVMValueRef at_any_width(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a,
                                 LLVMValueRef b) {
    if (ej_emit_length(a)) return in_registers(e, op, dtype, a, b);
    uint32_t length = 16 / ej_dtype_bytes(dtype);
    a = ej_emit_splat(e, a, length);
    LLVMValueRef result = in_registers(e, op, dtype, a, b ? ej_emit_splat(e, b, length) : NULL);
    return LLVMBuildExtractElement(e->builder, result, ej_emit_int(e->i32, 0), "");
}

/* SLEEF's fmod fails where the quotient would overflow, so large multiples of `b` go first. One
 * that is infinite takes nothing away. */
static LLVMValueRef from_sleef(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a,
                               LLVMValueRef b) {
    if (op == EJ_OP_RAW_MOD) {
        LLVMValueRef step = ej_emit_real(LLVMTypeOf(b), dtype == EJ_F32 ? 0x1p100 : 0x1p750);
        LLVMValueRef large = LLVMBuildFMul(e->builder, b, step, "");
        a = at_any_width(e, op, dtype, a, LLVMBuildFMul(e->builder, large, step, ""));
        a = at_any_width(e, op, dtype, a, large);
    }
    return at_any_width(e, op, dtype, a, b);
}

static LLVMValueRef in_any_lane(ej_emitter *e, LLVMValueRef condition) {
    return ej_emit_length(condition) ? ej_emit_any(e, condition) : condition;
}

/* Mends the lanes that have 0^y = 0, which is common, and gives those that are still wrong. */
static LLVMValueRef mend_zero_powers(ej_emitter *e, ej_dtype dtype, LLVMValueRef x, LLVMValueRef y,
                                     LLVMValueRef *power, LLVMValueRef is_wrong) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef bits = ej_emit_type_like(x, dtype == EJ_F32 ? e->i32 : e->i64);
    LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(x));
    LLVMValueRef is_zero = LLVMBuildAnd(b, LLVMBuildIsNull(b, LLVMBuildBitCast(b, x, bits, ""), ""),
                                        ej_emit_operation(e, EJ_OP_GT, dtype, y, zero), "");
    *power = LLVMBuildSelect(b, is_zero, zero, *power, "");
    return LLVMBuildXor(b, is_wrong, is_zero, "");
}

/* SLEEF takes the lanes that the formula does not serve. */
static LLVMValueRef by_formula(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef x,
                               LLVMValueRef y) {
    if (op == EJ_OP_TANH) return ej_emit_tanh(e, dtype, x);
    LLVMValueRef is_wrong,
        value = (op == EJ_OP_POW ? ej_emit_pow : ej_emit_fmod)(e, dtype, x, y, &is_wrong);
    LLVMValueRef result = ej_emit_spill(e, value);
    LLVMBasicBlockRef next = ej_emit_branch_aside(e, in_any_lane(e, is_wrong));
    if (op == EJ_OP_POW) {
        is_wrong = mend_zero_powers(e, dtype, x, y, &value, is_wrong);
        ej_emit_set(e, result, value);
        ej_emit_guard(e, in_any_lane(e, is_wrong), next);
    }
    LLVMValueRef right = from_sleef(e, op, dtype, x, y);
    ej_emit_set(e, result, LLVMBuildSelect(e->builder, is_wrong, right, value, ""));
    ej_emit_rejoin(e, next);
    return ej_emit_get(e, result, LLVMTypeOf(x));
}

LLVMValueRef ej_emit_math(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a, LLVMValueRef b) {
    if (e->target->is_gpu && (op != EJ_OP_RSQRT || e->options->fast_math))
        return call_libdevice(e, op, dtype, a, b);
    if (op == EJ_OP_RSQRT) {
        if (e->options->fast_math && e->target->has_rsqrt_estimate && dtype == EJ_F32)
            return at_any_width(e, op, dtype, a, NULL);
        return LLVMBuildFDiv(e->builder, ej_emit_real(LLVMTypeOf(a), 1),
                             ej_emit_operation(e, EJ_OP_SQRT, dtype, a, NULL), "");
    }
    if (ej_emit_length(a)) {
        a = tame(e, a);
        b = tame(e, b);
    }
    return (ej_plan_has_formula(e->target, e->options, op) ? by_formula : from_sleef)(e, op, dtype,
                                                                                      a, b);
}
