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

static ej_dtype memory_dtype(const ej_node *node) {
    return node->type == EJ_U1 ? EJ_U8 : node->type;
}

/* The type in which each lane accumulates. */
static ej_dtype partial_dtype(const ej_emitter *e, const ej_node *node) {
    return ej_emit_plan(e, node)->sum == EJ_SUM_WIDE ? EJ_F64 : memory_dtype(node);
}

static LLVMValueRef variable_from(ej_emitter *e, LLVMValueRef first) {
    LLVMValueRef variable = ej_emit_variable(e, LLVMTypeOf(first));
    LLVMBuildStore(e->prologue, first, variable);
    return variable;
}

/* A body that is emitted twice has one accumulator for both. */
static ej_reduction reduction_for(ej_emitter *e, const ej_node *node, LLVMTypeRef type) {
    uint32_t *number = &e->reductions[node->id];
    if (*number) return e->f.range.reductions.items[*number - 1];
    ej_reduction reduction = {
        node, variable_from(e, ej_emit_identity(node->update, partial_dtype(e, node), type))};
    reduction.address = variable_from(e, LLVMConstNull(e->global));
    if (ej_emit_plan(e, node)->sum == EJ_SUM_IN_BLOCKS)
        reduction.wide =
            variable_from(e, ej_emit_identity(EJ_OP_ADD, EJ_F64, ej_emit_type(e, EJ_F64)));
    EJ_PUSH(e->arena, e->f.range.reductions, reduction);
    *number = e->f.range.reductions.count;
    return reduction;
}

void ej_emit_accumulate(ej_emitter *e, const ej_node *node) {
    LLVMValueRef pointer = ej_emit_address(e, node, ej_access_component(node)).base;
    LLVMValueRef values = ej_emit_to_memory(e, ej_emit_wide(e, ej_access_value(node)));
    ej_dtype dtype = partial_dtype(e, node);
    values = ej_emit_convert(e, values, memory_dtype(node), dtype);
    LLVMTypeRef type = LLVMTypeOf(values);
    ej_reduction reduction = reduction_for(e, node, type);
    LLVMValueRef before = ej_emit_get(e, reduction.partial, type);
    LLVMValueRef after = ej_emit_operation(e, node->update, dtype, before, values);
    ej_emit_set(e, reduction.partial,
                e->f.mask ? LLVMBuildSelect(e->builder, e->f.mask, after, before, "") : after);
    ej_emit_set(e, reduction.address, pointer);
}

LLVMValueRef ej_emit_folded(ej_emitter *e, const ej_node *node) {
    LLVMValueRef values = ej_emit_to_memory(e, ej_emit_wide(e, ej_access_value(node)));
    LLVMValueRef none = ej_emit_identity(node->update, node->type, LLVMTypeOf(values));
    if (e->f.mask) values = LLVMBuildSelect(e->builder, e->f.mask, values, none, "");
    return ej_emit_across(e, node->update, memory_dtype(node), values);
}

static LLVMValueRef total_of_lanes(ej_emitter *e, const ej_reduction *reduction) {
    LLVMValueRef parts =
        ej_emit_get(e, reduction->partial, LLVMGetAllocatedType(reduction->partial));
    return ej_emit_across(e, reduction->atomic->update, partial_dtype(e, reduction->atomic), parts);
}

void ej_emit_end_sum_block(ej_emitter *e) {
    EJ_EACH(sum, e->f.range.reductions) {
        if (!sum->wide) continue;
        ej_dtype dtype = sum->atomic->type;
        LLVMValueRef block = ej_emit_convert(e, total_of_lanes(e, sum), dtype, EJ_F64);
        LLVMValueRef before = ej_emit_get(e, sum->wide, LLVMTypeOf(block));
        ej_emit_set(e, sum->wide, ej_emit_operation(e, EJ_OP_ADD, EJ_F64, before, block));
        ej_emit_set(e, sum->partial,
                    ej_emit_identity(EJ_OP_ADD, dtype, LLVMGetAllocatedType(sum->partial)));
    }
}

void ej_emit_flush_reductions(ej_emitter *e, bool whole_block) {
    EJ_EACH(reduction, e->f.range.reductions) {
        const ej_node *node = reduction->atomic;
        LLVMBasicBlockRef done = ej_emit_label(e, "flushed");
        LLVMValueRef pointer = ej_emit_get(e, reduction->address, e->global);
        LLVMValueRef total = reduction->wide
                                 ? ej_emit_get(e, reduction->wide, ej_emit_type(e, EJ_F64))
                                 : total_of_lanes(e, reduction);
        total = ej_emit_convert(e, total, reduction->wide ? EJ_F64 : partial_dtype(e, node),
                                memory_dtype(node));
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
