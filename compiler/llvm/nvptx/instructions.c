/* Instructions that LLVM does not find by itself. */
#include "compiler/llvm/nvptx/nvptx.h"

LLVMValueRef ej_nvptx_truncate(ej_emitter *e, LLVMValueRef x, bool is_signed) {
    if (!ej_emit_length(x))
        return ej_emit_intrinsic(e, is_signed ? "llvm.nvvm.f2i.rz" : "llvm.nvvm.f2ui.rz", NULL, 0,
                                 &x, 1);
    LLVMValueRef result = LLVMGetPoison(ej_emit_type_like(x, e->i32));
    for (uint32_t i = 0; i < ej_emit_length(x); i++) {
        LLVMValueRef lane = ej_emit_int(e->i32, i);
        LLVMValueRef whole =
            ej_nvptx_truncate(e, LLVMBuildExtractElement(e->builder, x, lane, ""), is_signed);
        result = LLVMBuildInsertElement(e->builder, result, whole, lane, "");
    }
    return result;
}
