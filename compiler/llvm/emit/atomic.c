#include "compiler/llvm/emit/atomic.h"

#include <string.h>

#include "compiler/llvm/emit/address.h"
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/control.h"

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
static LLVMValueRef update_by_retrying(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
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
    if (update == EJ_UPDATE_EXCHANGE) return LLVMAtomicRMWBinOpXchg;
    if (update == EJ_OP_ADD)
        return ej_dtype_is_float(dtype) ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd;
    if (update == EJ_OP_MIN) return is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    if (update == EJ_OP_MAX) return is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    if (update == EJ_OP_AND) return LLVMAtomicRMWBinOpAnd;
    return update == EJ_OP_OR ? LLVMAtomicRMWBinOpOr : LLVMAtomicRMWBinOpXor;
}

LLVMValueRef ej_emit_update(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                            LLVMValueRef value) {
    bool has_instruction =
        ej_dtype_is_float(node->type)
            ? node->update == EJ_UPDATE_EXCHANGE || (e->target->is_gpu && node->update == EJ_OP_ADD)
            : node->update != EJ_OP_MUL;
    fence(e);
    LLVMValueRef old =
        has_instruction
            ? LLVMBuildAtomicRMWSyncScope(e->builder, instruction_for(node->update, node->type),
                                          pointer, value, ordering(e), scope(e))
            : update_by_retrying(e, node, pointer, value);
    fence(e);
    return old;
}

/* Only a cas has an `expected` value. */
static LLVMValueRef update_one_lane(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                                    LLVMValueRef expected, LLVMValueRef value) {
    if (!expected) return ej_emit_update(e, node, pointer, value);
    fence(e);
    LLVMValueRef outcome = LLVMBuildAtomicCmpXchgSyncScope(e->builder, pointer, expected, value,
                                                           ordering(e), ordering(e), scope(e));
    fence(e);
    return LLVMBuildExtractValue(e->builder, outcome, 0, "");
}

static LLVMValueRef update_each_lane(ej_emitter *e, const ej_node *node, const ej_address *address,
                                     LLVMValueRef expected, LLVMValueRef values) {
    if (e->f.lanes == 1) return update_one_lane(e, node, address->base, expected, values);
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = ej_emit_memory_type(e, node->type);
    LLVMValueRef pointers = ej_emit_spill(e, ej_emit_pointers(e, address)),
                 slots = ej_emit_spill(e, values);
    if (expected) expected = ej_emit_spill(e, expected);
    ej_lane_loop loop = ej_emit_begin_lanes(e);
    LLVMValueRef pointer =
        ej_emit_get(e, LLVMBuildGEP2(b, e->ptr, pointers, &loop.lane, 1, ""), e->ptr);
    if (expected)
        expected = ej_emit_get(e, LLVMBuildGEP2(b, type, expected, &loop.lane, 1, ""), type);
    LLVMValueRef slot = LLVMBuildGEP2(b, type, slots, &loop.lane, 1, "");
    ej_emit_set(e, slot, update_one_lane(e, node, pointer, expected, ej_emit_get(e, slot, type)));
    ej_emit_end_lanes(e, &loop);
    return ej_emit_get(e, slots, LLVMTypeOf(values));
}

LLVMValueRef ej_emit_each_update(ej_emitter *e, const ej_node *node) {
    ej_address address = ej_emit_address(e, node, ej_access_component(node));
    LLVMValueRef expected = ej_access_is_cas(node)
                                ? ej_emit_to_memory(e, ej_emit_wide(e, ej_cas_expected(node)))
                                : NULL;
    LLVMValueRef values = ej_emit_to_memory(e, ej_emit_wide(e, ej_access_value(node)));
    return ej_emit_from_memory(e, update_each_lane(e, node, &address, expected, values),
                               node->type);
}

static void update_once(ej_emitter *e, const ej_node *node) {
    LLVMValueRef pointer = ej_emit_address(e, node, ej_access_component(node)).base;
    ej_emit_update(e, node, pointer, ej_emit_folded(e, node));
}

uint32_t ej_emit_atomics(ej_emitter *e, ej_node *const *nodes) {
    const ej_node_plan *plan = ej_emit_plan(e, nodes[0]);
    if (plan->form == EJ_FORM_REDUCED)
        ej_emit_accumulate(e, nodes[0]);
    else if (plan->form == EJ_FORM_BATCHED)
        ej_emit_batched(e, nodes, plan->group);
    else if (plan->form == EJ_FORM_FOLDED)
        update_once(e, nodes[0]);
    else if (plan->form == EJ_FORM_MERGED)
        ej_emit_merged(e, nodes[0]);
    else
        ej_emit_define(e, nodes[0], ej_emit_each_update(e, nodes[0]));
    return plan->group;
}
