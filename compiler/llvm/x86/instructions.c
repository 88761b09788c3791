/* Instructions that LLVM does not find by itself. Each needs a capability of the target's row. */
#include "compiler/llvm/x86/x86.h"

LLVMValueRef ej_x86_multiply_high(ej_emitter *e, LLVMValueRef a, LLVMValueRef b) {
    return ej_emit_intrinsic(e, "llvm.x86.avx512.pmulhu.w.512", NULL, 0, (LLVMValueRef[]){a, b}, 2);
}

LLVMValueRef ej_x86_estimate_rsqrt(ej_emitter *e, LLVMValueRef x) {
    uint32_t length = ej_emit_length(x);
    const char *name = ej_arena_format(e->arena, "llvm.x86.avx512.rsqrt14.ps.%u", 32 * length);
    LLVMValueRef every_lane = ej_emit_int(ej_emit_type(e, length > 8 ? EJ_U16 : EJ_U8), -1);
    return ej_emit_intrinsic(e, name, NULL, 0, (LLVMValueRef[]){x, x, every_lane}, 3);
}

LLVMValueRef ej_x86_truncate(ej_emitter *e, LLVMValueRef x) {
    uint32_t length = ej_emit_length(x);
    if (4 * length > e->target->vector_bytes) {
        LLVMValueRef halves[2];
        for (uint32_t i = 0; i < 2; i++)
            halves[i] =
                ej_x86_truncate(e, ej_emit_slice(e, x, NULL, (int)(i * length / 2), 1, length / 2));
        return ej_emit_concatenate(e, halves, 2);
    }
    if (length < 16) {
        const char *name = length == 4 ? "llvm.x86.sse2.cvttps2dq" : "llvm.x86.avx.cvtt.ps2dq.256";
        return ej_emit_intrinsic(e, name, NULL, 0, &x, 1);
    }
    enum { CURRENT_ROUNDING = 4 };
    LLVMValueRef operands[] = {x, LLVMConstNull(ej_emit_type_like(x, e->i32)),
                               ej_emit_int(ej_emit_type(e, EJ_U16), -1),
                               ej_emit_int(e->i32, CURRENT_ROUNDING)};
    return ej_emit_intrinsic(e, "llvm.x86.avx512.mask.cvttps2dq.512", NULL, 0, operands, 4);
}
