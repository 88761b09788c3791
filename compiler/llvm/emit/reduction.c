/* Reductions. Each accumulates in a register, a part for each lane, and touches memory once, when
 * the task's range is done. */
#include <math.h>

#include "compiler/llvm/emit/address.h"
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/atomic.h"
#include "compiler/llvm/nvptx/nvptx.h"

LLVMValueRef ej_emit_identity(ej_op op, ej_dtype dtype, LLVMTypeRef type) {
    if (ej_dtype_is_float(dtype))
        return ej_emit_real(type, op == EJ_OP_ADD ? -0.0 : op == EJ_OP_MUL ? 1 : NAN);
    int64_t least = ej_dtype_is_signed(dtype) ? INT64_MIN >> (64 - ej_dtype_bits(dtype)) : 0;
    return ej_emit_int(type, op == EJ_OP_MAX   ? least
                             : op == EJ_OP_MIN ? ~least
                             : op == EJ_OP_AND ? -1
                                               : op == EJ_OP_MUL);
}

LLVMValueRef ej_emit_across(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef value) {
    if (!ej_emit_length(value)) return value;
    for (uint32_t half = ej_emit_length(value) / 2; half; half /= 2) {
        LLVMValueRef low = ej_emit_slice(e, value, NULL, 0, 1, half);
        value =
            ej_emit_operation(e, op, dtype, low, ej_emit_slice(e, value, NULL, (int)half, 1, half));
    }
    return LLVMBuildExtractElement(e->builder, value, ej_emit_int(e->i32, 0), "");
}

/* A body that is emitted twice has one accumulator for both. */
static ej_reduction reduction_for(ej_emitter *e, const ej_node *node, LLVMTypeRef type) {
    EJ_EACH(known, e->f.range.reductions)
        if (known->atomic == node) return *known;
    ej_reduction reduction = {node, ej_emit_variable(e, type), ej_emit_variable(e, e->global)};
    LLVMBuildStore(e->prologue, ej_emit_identity(node->update, node->type, type),
                   reduction.partial);
    LLVMBuildStore(e->prologue, LLVMConstNull(e->global), reduction.address);
    EJ_PUSH(e->arena, e->f.range.reductions, reduction);
    return reduction;
}

static ej_dtype memory_dtype(const ej_node *node) {
    return node->type == EJ_U1 ? EJ_U8 : node->type;
}

void ej_emit_accumulate(ej_emitter *e, const ej_node *node) {
    LLVMValueRef pointer = ej_emit_address(e, node, ej_access_component(node)).base;
    LLVMValueRef values = ej_emit_to_memory(e, ej_emit_wide(e, ej_access_value(node)));
    LLVMTypeRef type = LLVMTypeOf(values);
    ej_reduction reduction = reduction_for(e, node, type);
    LLVMValueRef before = ej_emit_get(e, reduction.partial, type);
    LLVMValueRef after = ej_emit_operation(e, node->update, memory_dtype(node), before, values);
    ej_emit_set(e, reduction.partial,
                e->f.mask ? LLVMBuildSelect(e->builder, e->f.mask, after, before, "") : after);
    ej_emit_set(e, reduction.address, pointer);
}

void ej_emit_flush_reductions(ej_emitter *e, bool whole_block) {
    EJ_EACH(reduction, e->f.range.reductions) {
        const ej_node *node = reduction->atomic;
        LLVMBasicBlockRef done = ej_emit_label(e, "flushed");
        LLVMValueRef pointer = ej_emit_get(e, reduction->address, e->global);
        LLVMValueRef total = ej_emit_get(e, reduction->partial,
                                         ej_emit_wide_type(e, ej_emit_memory_type(e, node->type)));
        total = ej_emit_across(e, node->update, memory_dtype(node), total);
        if (whole_block) { /* each thread has the one address, or none */
            LLVMValueRef bits = LLVMBuildPtrToInt(e->builder, pointer, e->i64, "");
            bits = ej_emit_block_total(e, EJ_OP_OR, EJ_U64, bits, LLVMConstNull(e->i64));
            pointer = LLVMBuildIntToPtr(e->builder, bits, e->global, "");
            total =
                ej_emit_block_total(e, node->update, memory_dtype(node), total,
                                    ej_emit_identity(node->update, node->type, LLVMTypeOf(total)));
            ej_emit_guard(e, LLVMBuildIsNull(e->builder, ej_emit_special(e, "tid"), ""), done);
        }
        ej_emit_guard(e, LLVMBuildIsNotNull(e->builder, pointer, ""), done);
        ej_emit_update(e, node, pointer, total);
        ej_emit_fall_into(e, done);
    }
}
