/* Atomics. A reduction accumulates in a register, a part for each lane, and touches memory once,
 * when the task's range is done. Any other, but for a scatter, is applied one lane at a time. */
#include <math.h>
#include <string.h>

#include "compiler/llvm/emit/emit.h"

/* Relaxed on a GPU, where ordering takes a fence; so a task that may wait is given those. */
static LLVMAtomicOrdering ordering(const ej_emitter *e) {
    return e->target->is_gpu ? LLVMAtomicOrderingMonotonic
                             : LLVMAtomicOrderingSequentiallyConsistent;
}

static unsigned scope(const ej_emitter *e) {
    const char *name = e->target->is_gpu ? "device" : "";
    return LLVMGetSyncScopeID(e->context, name, strlen(name));
}

static void fence(ej_emitter *e) {
    if (e->target->is_gpu && e->f.may_wait)
        ej_emit_intrinsic(e, "llvm.nvvm.membar.gl", NULL, 0, NULL, 0);
}

/* For what has no instruction. */
static LLVMValueRef update_by_exchange(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                                       LLVMValueRef value) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef bits = LLVMIntTypeInContext(e->context, ej_dtype_bits(node->type));
    LLVMValueRef expected = ej_emit_variable(e, bits), first = LLVMBuildLoad2(b, bits, pointer, "");
    LLVMSetOrdering(first, LLVMAtomicOrderingMonotonic);
    LLVMSetAtomicSyncScopeID(first, scope(e));
    ej_emit_set(e, expected, first);
    LLVMBasicBlockRef retry = ej_emit_label(e, "retry"), done = ej_emit_label(e, "");
    ej_emit_fall_into(e, retry);
    LLVMValueRef guess = ej_emit_get(e, expected, bits),
                 old = LLVMBuildBitCast(b, guess, LLVMTypeOf(value), "");
    LLVMValueRef updated =
        LLVMBuildBitCast(b, ej_emit_operation(e, node->update, node->type, old, value), bits, "");
    if (node->update == EJ_OP_MIN || node->update == EJ_OP_MAX) /* which seldom change anything */
        ej_emit_guard(e, LLVMBuildICmp(b, LLVMIntNE, updated, guess, ""), done);
    LLVMValueRef outcome = LLVMBuildAtomicCmpXchgSyncScope(b, pointer, guess, updated, ordering(e),
                                                           ordering(e), scope(e));
    ej_emit_set(e, expected, LLVMBuildExtractValue(b, outcome, 0, ""));
    ej_emit_guard(e, LLVMBuildExtractValue(b, outcome, 1, ""), retry);
    ej_emit_fall_into(e, done);
    return old;
}

static LLVMAtomicRMWBinOp instruction_for(ej_op update, ej_dtype dtype) {
    bool is_signed = ej_dtype_is_signed(dtype);
    if (update == EJ_OP_ADD)
        return ej_dtype_is_float(dtype) ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd;
    if (update == EJ_OP_MIN) return is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    if (update == EJ_OP_MAX) return is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    if (update == EJ_OP_AND) return LLVMAtomicRMWBinOpAnd;
    return update == EJ_OP_OR ? LLVMAtomicRMWBinOpOr : LLVMAtomicRMWBinOpXor;
}

LLVMValueRef ej_emit_update(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                            LLVMValueRef value) {
    bool has_instruction = ej_dtype_is_float(node->type)
                               ? e->target->is_gpu && node->update == EJ_OP_ADD
                               : node->update != EJ_OP_MUL;
    fence(e);
    LLVMValueRef old =
        has_instruction
            ? LLVMBuildAtomicRMWSyncScope(e->builder, instruction_for(node->update, node->type),
                                          pointer, value, ordering(e), scope(e))
            : update_by_exchange(e, node, pointer, value);
    fence(e);
    return old;
}

ej_lane_loop ej_emit_begin_lanes(ej_emitter *e) {
    LLVMValueRef bits = ej_emit_mask_bits(e, ej_emit_mask(e));
    ej_lane_loop loop = {.pending = ej_emit_spill(e, bits), ej_emit_label(e, "lane")};
    ej_emit_fall_into(e, loop.start);
    loop.lane = ej_emit_lane(e, ej_emit_get(e, loop.pending, LLVMTypeOf(bits)), false);
    return loop;
}

void ej_emit_end_lanes(ej_emitter *e, const ej_lane_loop *loop) {
    LLVMTypeRef type = LLVMGetAllocatedType(loop->pending);
    LLVMValueRef bits = ej_emit_get(e, loop->pending, type);
    bits = LLVMBuildAnd(e->builder, bits, LLVMBuildSub(e->builder, bits, ej_emit_int(type, 1), ""),
                        "");
    ej_emit_set(e, loop->pending, bits);
    ej_emit_guard(e, LLVMBuildIsNull(e->builder, bits, ""), loop->start);
}

static LLVMValueRef update_each_lane(ej_emitter *e, const ej_node *node, const ej_address *address,
                                     LLVMValueRef values) {
    if (e->f.lanes == 1) return ej_emit_update(e, node, address->base, values);
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = ej_emit_memory_type(e, node->type);
    LLVMValueRef pointers = ej_emit_spill(e, ej_emit_pointers(e, address)),
                 slots = ej_emit_spill(e, values);
    ej_lane_loop loop = ej_emit_begin_lanes(e);
    LLVMValueRef pointer =
        ej_emit_get(e, LLVMBuildGEP2(b, e->ptr, pointers, &loop.lane, 1, ""), e->ptr);
    LLVMValueRef slot = LLVMBuildGEP2(b, type, slots, &loop.lane, 1, "");
    ej_emit_set(e, slot, ej_emit_update(e, node, pointer, ej_emit_get(e, slot, type)));
    ej_emit_end_lanes(e, &loop);
    return ej_emit_get(e, slots, LLVMTypeOf(values));
}

/* ---- Reductions ---- */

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
    EJ_EACH(known, e->f.reductions)
        if (known->atomic == node) return *known;
    ej_reduction reduction = {node, ej_emit_variable(e, type), ej_emit_variable(e, e->global)};
    LLVMBuildStore(e->prologue, ej_emit_identity(node->update, node->type, type),
                   reduction.partial);
    LLVMBuildStore(e->prologue, LLVMConstNull(e->global), reduction.address);
    EJ_PUSH(e->arena, e->f.reductions, reduction);
    return reduction;
}

static ej_dtype memory_dtype(const ej_node *node) {
    return node->type == EJ_U1 ? EJ_U8 : node->type;
}

static void accumulate(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                       LLVMValueRef values) {
    LLVMTypeRef type = LLVMTypeOf(values);
    ej_reduction reduction = reduction_for(e, node, type);
    LLVMValueRef before = ej_emit_get(e, reduction.partial, type);
    LLVMValueRef after = ej_emit_operation(e, node->update, memory_dtype(node), before, values);
    ej_emit_set(e, reduction.partial,
                e->f.mask ? LLVMBuildSelect(e->builder, e->f.mask, after, before, "") : after);
    ej_emit_set(e, reduction.address, pointer);
}

void ej_emit_flush_reductions(ej_emitter *e, bool whole_block) {
    EJ_EACH(reduction, e->f.reductions) {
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

LLVMValueRef ej_emit_atomic(ej_emitter *e, const ej_node *node) {
    ej_address address = ej_emit_address(e, node, ej_access_component(node));
    LLVMValueRef values = ej_emit_to_memory(e, ej_emit_wide(e, ej_access_value(node)));
    if (e->f.loop && ej_sharing_is_reduction(e->sharing, node)) {
        accumulate(e, node, address.base, values);
        return NULL; /* nothing uses it */
    }
    LLVMValueRef old = update_each_lane(e, node, &address, values);
    return ej_emit_from_memory(e, old, node->type);
}
