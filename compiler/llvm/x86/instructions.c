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
