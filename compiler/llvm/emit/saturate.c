/* Casts from floats to integers. They round toward zero and saturate: a number past either end of
 * the integer type gives that end, and a NaN gives 0.
 *
 * LLVM has an intrinsic for this, but for a vector it converts one lane after another. */
#include <math.h>

#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/nvptx/nvptx.h"
#include "compiler/llvm/x86/x86.h"

static LLVMValueRef compare(ej_emitter *e, LLVMRealPredicate how, LLVMValueRef x, double bound) {
    return LLVMBuildFCmp(e->builder, how, x, ej_emit_real(LLVMTypeOf(x), bound), "");
}

/* `x` where the comparison holds, and the bound elsewhere, which includes a NaN. On a CPU this is
 * one instruction, a minimum or a maximum. */
static LLVMValueRef keep_if(ej_emitter *e, LLVMRealPredicate how, LLVMValueRef x, double bound) {
    return LLVMBuildSelect(e->builder, compare(e, how, x, bound), x,
                           ej_emit_real(LLVMTypeOf(x), bound), "");
}

static LLVMValueRef zero_where_nan(ej_emitter *e, LLVMValueRef x, LLVMValueRef value) {
    return LLVMBuildSelect(e->builder, compare(e, LLVMRealORD, x, 0), value,
                           LLVMConstNull(LLVMTypeOf(value)), "");
}

/* The commonest cast. x86 gives the least integer for whatever does not fit, and flipping its bits
 * gives the greatest. */
static LLVMValueRef from_x86_truncation(ej_emitter *e, LLVMValueRef x) {
    LLVMValueRef whole = ej_x86_truncate(e, x), is_above = compare(e, LLVMRealOGE, x, 0x1p31);
    LLVMTypeRef type = LLVMTypeOf(whole);
    if (e->target->has_mask_registers)
        return LLVMBuildSelect(e->builder, is_above, ej_emit_int(type, INT32_MAX),
                               zero_where_nan(e, x, whole), "");
    whole = LLVMBuildXor(e->builder, whole, LLVMBuildSExt(e->builder, is_above, type, ""), "");
    return zero_where_nan(e, x, whole);
}

LLVMValueRef ej_emit_saturating_cast(ej_emitter *e, LLVMValueRef x, ej_dtype from, ej_dtype to) {
    if (from == EJ_F16)
        return ej_emit_saturating_cast(e, ej_emit_convert(e, x, from, EJ_F32), EJ_F32, to);
    bool is_signed = ej_dtype_is_signed(to);
    if (from == EJ_F32 && ej_dtype_bits(to) == 32 && e->target->is_gpu)
        return ej_nvptx_truncate(e, x, is_signed);
    if (from == EJ_F32 && to == EJ_I32 && ej_emit_length(x) >= 4) return from_x86_truncation(e, x);

    int bits = (int)ej_dtype_bits(to) - is_signed;
    double past_greatest = ldexp(1, bits);
    LLVMValueRef raised = is_signed
                              ? keep_if(e, LLVMRealOGT, zero_where_nan(e, x, x), -past_greatest)
                              : keep_if(e, LLVMRealOGT, x, 0);
    if (ej_dtype_round(from, past_greatest - 1) < past_greatest) /* the float holds the greatest */
        return ej_emit_convert(e, keep_if(e, LLVMRealOLT, raised, past_greatest - 1), from, to);
    LLVMValueRef whole = ej_emit_convert(e, raised, from, to);
    return LLVMBuildSelect(e->builder, compare(e, LLVMRealOGE, x, past_greatest),
                           ej_emit_int(LLVMTypeOf(whole), (int64_t)(UINT64_MAX >> (64 - bits))),
                           whole, "");
}
