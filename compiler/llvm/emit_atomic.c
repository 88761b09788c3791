/* Atomics. A reduction accumulates in a register, a part for each lane, and touches memory once,
 * when the task's range is done. Any other is applied one lane at a time: as a plain add, if it
 * is a scatter and the runtime has given this thread the array or a copy to itself. */
#include <math.h>
#include <string.h>

#include "compiler/llvm/emit.h"

/* Relaxed on a GPU, where ordering takes a fence; so a task that may wait is given those. */
static LLVMAtomicOrdering ordering(const ej_emitter *e) {
    return e->is_cuda ? LLVMAtomicOrderingMonotonic : LLVMAtomicOrderingSequentiallyConsistent;
}

static unsigned scope(const ej_emitter *e) {
    const char *name = e->is_cuda ? "device" : "";
    return LLVMGetSyncScopeID(e->context, name, strlen(name));
}

static void fence(ej_emitter *e) {
    if (e->is_cuda && e->f.may_wait) ej_emit_intrinsic(e, "llvm.nvvm.membar.gl", NULL, 0, NULL, 0);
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

/* Takes and gives scalars as they are in memory. */
static LLVMValueRef update_one(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                               LLVMValueRef value) {
    bool has_instruction = ej_dtype_is_float(node->type) ? e->is_cuda && node->update == EJ_OP_ADD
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

typedef LLVMValueRef updater(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                             LLVMValueRef value);

static LLVMValueRef update_plainly(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                                   LLVMValueRef value) {
    LLVMValueRef old = ej_emit_get(e, pointer, LLVMTypeOf(value));
    ej_emit_set(e, pointer, ej_emit_operation(e, node->update, node->type, old, value));
    return old;
}

static LLVMValueRef spill(ej_emitter *e, LLVMValueRef vector) {
    LLVMValueRef memory = ej_emit_variable(e, LLVMTypeOf(vector));
    ej_emit_set(e, memory, vector);
    return memory;
}

static LLVMValueRef update_each_lane(ej_emitter *e, const ej_node *node, const ej_address *address,
                                     LLVMValueRef values, updater *update) {
    if (e->f.lanes == 1) return update(e, node, address->base, values);
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = ej_emit_memory_type(e, node->type);
    LLVMValueRef pointers = spill(e, ej_emit_pointers(e, address)), slots = spill(e, values);
    LLVMValueRef pending = spill(e, ej_emit_mask_bits(e, ej_emit_mask(e)));
    LLVMBasicBlockRef next_lane = ej_emit_label(e, "lane");
    ej_emit_fall_into(e, next_lane);
    LLVMValueRef bits = ej_emit_get(e, pending, e->i32), lane = ej_emit_lane(e, bits, false);
    LLVMValueRef pointer = ej_emit_get(e, LLVMBuildGEP2(b, e->ptr, pointers, &lane, 1, ""), e->ptr);
    LLVMValueRef slot = LLVMBuildGEP2(b, type, slots, &lane, 1, "");
    LLVMValueRef old = update(e, node, pointer, ej_emit_get(e, slot, type));
    if (update != update_plainly) ej_emit_set(e, slot, old); /* nothing uses a scatter's */
    bits = LLVMBuildAnd(b, bits, LLVMBuildSub(b, bits, ej_emit_int(e->i32, 1), ""), "");
    ej_emit_set(e, pending, bits);
    ej_emit_guard(e, LLVMBuildIsNull(b, bits, ""), next_lane);
    return ej_emit_get(e, slots, LLVMTypeOf(values));
}

/* Gives false if the atomic is not one of the task's scatters. */
static bool emit_scatter(ej_emitter *e, const ej_node *node, ej_address address,
                         LLVMValueRef values) {
    const ej_node *array = ej_access_storage(node);
    if (!e->f.loop || array->op != EJ_OP_ARRAY) return false;
    const ej_task *task = &e->artifact->tasks.items[e->f.task - 1];
    uint32_t number = 0;
    while (number < task->scatter_count && task->scatters[number] != array->leaf) number++;
    if (number == task->scatter_count) return false;

    LLVMBuilderRef b = e->builder;
    LLVMBasicBlockRef is_shared = ej_emit_label(e, "atomic"), done = ej_emit_label(e, "scattered");
    LLVMValueRef targets = LLVMGetLastParam(e->f.function), index = ej_emit_int(e->i64, number);
    ej_emit_guard(e, LLVMBuildIsNotNull(b, targets, ""), is_shared);
    LLVMValueRef original = ej_emit_fetch(e, e->ptr, e->artifact->leaves.items[array->leaf].offset);
    LLVMValueRef offset = LLVMBuildPtrDiff2(b, e->i8, address.base, original, "");
    ej_address own = address;
    own.base = LLVMBuildGEP2(
        b, e->i8, ej_emit_get(e, LLVMBuildGEP2(b, e->ptr, targets, &index, 1, ""), e->ptr), &offset,
        1, "");
    update_each_lane(e, node, &own, values, update_plainly);
    ej_emit_jump(e, done);
    ej_emit_move_to(e, is_shared);
    update_each_lane(e, node, &address, values, update_one);
    ej_emit_fall_into(e, done);
    return true;
}

/* ---- Reductions ---- */

static LLVMValueRef identity(const ej_node *node, LLVMTypeRef type) {
    ej_op op = node->update;
    if (ej_dtype_is_float(node->type))
        return ej_emit_real(type, op == EJ_OP_ADD ? -0.0 : op == EJ_OP_MUL ? 1 : NAN);
    int64_t least =
        ej_dtype_is_signed(node->type) ? INT64_MIN >> (64 - ej_dtype_bits(node->type)) : 0;
    return ej_emit_int(type, op == EJ_OP_MAX   ? least
                             : op == EJ_OP_MIN ? ~least
                             : op == EJ_OP_AND ? -1
                                               : op == EJ_OP_MUL);
}

/* A body that is emitted twice has one accumulator for both. */
static ej_reduction reduction_for(ej_emitter *e, const ej_node *node, LLVMTypeRef type) {
    EJ_EACH(known, e->f.reductions)
        if (known->atomic == node) return *known;
    ej_reduction reduction = {node, ej_emit_variable(e, type), ej_emit_variable(e, e->global)};
    LLVMBuildStore(e->prologue, identity(node, type), reduction.partial);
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
        for (uint32_t half = e->f.lanes / 2; half; half /= 2) {
            LLVMValueRef low = ej_emit_slice(e, total, NULL, 0, 1, half);
            total = ej_emit_operation(e, node->update, memory_dtype(node), low,
                                      ej_emit_slice(e, total, NULL, (int)half, 1, half));
        }
        if (e->f.lanes > 1)
            total = LLVMBuildExtractElement(e->builder, total, ej_emit_int(e->i32, 0), "");
        if (whole_block) { /* each thread has the one address, or none */
            LLVMValueRef bits = LLVMBuildPtrToInt(e->builder, pointer, e->i64, "");
            bits = ej_emit_block_total(e, EJ_OP_OR, EJ_U64, bits, LLVMConstNull(e->i64));
            pointer = LLVMBuildIntToPtr(e->builder, bits, e->global, "");
            total = ej_emit_block_total(e, node->update, memory_dtype(node), total,
                                        identity(node, LLVMTypeOf(total)));
            ej_emit_guard(e, LLVMBuildIsNull(e->builder, ej_emit_special(e, "tid"), ""), done);
        }
        ej_emit_guard(e, LLVMBuildIsNotNull(e->builder, pointer, ""), done);
        update_one(e, node, pointer, total);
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
    if (emit_scatter(e, node, address, values)) return NULL;
    LLVMValueRef old = update_each_lane(e, node, &address, values, update_one);
    return ej_emit_from_memory(e, old, node->type);
}
