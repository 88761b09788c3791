/* Scatters: adds to an array that the task does nothing else with. They are plain adds if the
 * runtime has given this thread the array or a copy to itself, and atomics otherwise.
 *
 * Nothing in the task can tell when they happen. So those of a straight run of code wait on the
 * stack, laid out by lane, and one loop over the lanes applies them all, an element at a time. */
#include "compiler/llvm/emit/address.h"
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/atomic.h"
#include "compiler/llvm/emit/memory.h"

/* The array's number among the task's scatters, as an i64. */
static LLVMValueRef number_of(const ej_emitter *e, const ej_node *atomic) {
    const ej_task *task = &e->artifact->tasks.items[e->f.task - 1];
    return ej_emit_int(e->i64, ej_task_scatter_number(task, ej_access_storage(atomic)->leaf));
}

/* The components that a lane has for each add, of which any past the width are spare. */
static uint32_t room_of(const ej_scatter_batch *batch) {
    return batch->width == 3 ? 4 : batch->width;
}

static LLVMValueRef item(ej_emitter *e, LLVMTypeRef type, LLVMValueRef start, LLVMValueRef index) {
    return LLVMBuildGEP2(e->builder, type, start, &index, 1, "");
}

static LLVMValueRef aligned(LLVMValueRef access, const ej_node *atomic) {
    LLVMSetAlignment(access, ej_dtype_bytes(atomic->type));
    return access;
}

/* Applies add number `entry` for one lane: plainly to `target`, or else atomically to the array. */
static void apply(ej_emitter *e, const ej_scatter_batch *batch, LLVMValueRef entry,
                  LLVMValueRef lane, LLVMValueRef target) {
    LLVMBuilderRef b = e->builder;
    const ej_node *atomic = batch->atomic;
    LLVMTypeRef scalar = ej_emit_type(e, atomic->type),
                room = LLVMArrayType2(scalar, room_of(batch));
    LLVMValueRef offset =
        item(e, LLVMArrayType2(e->i32, e->f.lanes), item(e, e->i32, batch->offsets, lane), entry);
    offset = LLVMBuildZExt(b, ej_emit_get(e, offset, e->i32), e->i64, "");
    LLVMValueRef source =
        item(e, LLVMArrayType2(room, e->f.lanes), item(e, room, batch->values, lane), entry);
    if (!target) {
        LLVMValueRef array = ej_emit_fetch(
            e, e->ptr, e->artifact->leaves.items[ej_access_storage(atomic)->leaf].offset);
        for (uint32_t i = 0; i < batch->width; i++) {
            LLVMValueRef component = ej_emit_int(e->i64, i);
            ej_emit_update(e, atomic, item(e, scalar, item(e, scalar, array, offset), component),
                           ej_emit_get(e, item(e, scalar, source, component), scalar));
        }
        return;
    }
    LLVMTypeRef type = batch->width > 1 ? LLVMVectorType(scalar, batch->width) : scalar;
    LLVMValueRef pointer = item(e, scalar, target, offset), value = batch->constant;
    if (!value)
        value =
            aligned(ej_emit_get(e, source,
                                batch->width > 1 ? LLVMVectorType(scalar, room_of(batch)) : scalar),
                    atomic);
    if (batch->width < room_of(batch)) value = ej_emit_slice(e, value, NULL, 0, 1, batch->width);
    value = ej_emit_operation(e, EJ_OP_ADD, atomic->type,
                              aligned(ej_emit_get(e, pointer, type), atomic), value);
    aligned(LLVMBuildStore(b, value, pointer), atomic);
}

static void apply_atomically(ej_emitter *e, const ej_scatter_batch *batch, LLVMValueRef lane) {
    LLVMValueRef counter = ej_emit_variable(e, e->i64);
    LLVMBasicBlockRef next = ej_emit_label(e, "add");
    ej_emit_set(e, counter, ej_emit_int(e->i64, 0));
    ej_emit_fall_into(e, next);
    LLVMValueRef entry = ej_emit_get(e, counter, e->i64);
    apply(e, batch, entry, lane, NULL);
    entry = LLVMBuildAdd(e->builder, entry, ej_emit_int(e->i64, 1), "");
    ej_emit_set(e, counter, entry);
    ej_emit_guard(
        e, LLVMBuildICmp(e->builder, LLVMIntEQ, entry, ej_emit_int(e->i64, batch->count), ""),
        next);
}

static void apply_all(ej_emitter *e, LLVMValueRef targets) {
    LLVMValueRef *own = EJ_NEW(e->arena, LLVMValueRef, e->f.range.batches.count);
    for (uint32_t i = 0; targets && i < e->f.range.batches.count; i++)
        own[i] = ej_emit_get(
            e, item(e, e->ptr, targets, number_of(e, e->f.range.batches.items[i].atomic)), e->ptr);
    ej_lane_loop loop =
        e->f.lanes > 1 ? ej_emit_begin_lanes(e) : (ej_lane_loop){ej_emit_int(e->i32, 0)};
    for (uint32_t i = 0; i < e->f.range.batches.count; i++) {
        const ej_scatter_batch *batch = &e->f.range.batches.items[i];
        for (uint32_t k = 0; targets && k < batch->count; k++)
            apply(e, batch, ej_emit_int(e->i64, k), loop.lane, own[i]);
        if (!targets && batch->count) apply_atomically(e, batch, loop.lane);
    }
    if (e->f.lanes > 1) ej_emit_end_lanes(e, &loop);
}

void ej_emit_flush_scatters(ej_emitter *e) {
    bool is_any = false;
    EJ_EACH(batch, e->f.range.batches) is_any |= batch->count > 0;
    if (!is_any) return;
    LLVMBasicBlockRef is_shared = ej_emit_label(e, "atomic"), done = ej_emit_label(e, "scattered");
    LLVMValueRef targets = LLVMGetLastParam(e->f.function);
    ej_emit_guard(e, LLVMBuildIsNotNull(e->builder, targets, ""), is_shared);
    apply_all(e, targets);
    ej_emit_jump(e, done);
    ej_emit_move_to(e, is_shared);
    apply_all(e, NULL);
    ej_emit_fall_into(e, done);
    EJ_EACH(batch, e->f.range.batches) batch->count = 0;
}

/* The batch for a run of adds, with room for one more. */
static ej_scatter_batch *batch_for(ej_emitter *e, const ej_node *atomic, uint32_t width) {
    ej_scatter_batch *found = NULL;
    EJ_EACH(batch, e->f.range.batches)
        if (ej_access_storage(batch->atomic) == ej_access_storage(atomic) && batch->width == width)
            found = batch;
    if (!found) {
        EJ_PUSH(e->arena, e->f.range.batches, (ej_scatter_batch){atomic, width});
        found = &EJ_LAST(e->f.range.batches);
        found->offsets = ej_emit_variable(e, LLVMVectorType(e->i32, e->f.lanes));
        found->values = ej_emit_variable(
            e, LLVMVectorType(ej_emit_type(e, atomic->type), room_of(found) * e->f.lanes));
    }
    if (found->count == e->f.range.plan->batch) ej_emit_flush_scatters(e);
    if (found->count ==
        found->most_count) { /* the variables grow, by the counts of their allocas */
        LLVMValueRef count = ej_emit_int(e->i32, ++found->most_count);
        LLVMSetOperand(found->offsets, 0, count);
        LLVMSetOperand(found->values, 0, count);
    }
    return found;
}

static LLVMValueRef as_vector(ej_emitter *e, LLVMValueRef value) {
    return ej_emit_length(value) ? value : ej_emit_splat(e, value, e->f.lanes);
}

static LLVMValueRef interleave(ej_emitter *e, const LLVMValueRef *parts, uint32_t width,
                               uint32_t room) {
    LLVMValueRef pieces[EJ_QUAD];
    int picks[EJ_MAX_LANES];
    for (uint32_t piece = 0, at = 0; piece < room; piece++) {
        for (uint32_t i = 0; i < e->f.lanes; i++, at++)
            picks[i] = at % room < width ? (int)(at % room * e->f.lanes + at / room) : -1;
        pieces[piece] = ej_emit_pick(e, parts, width, picks);
    }
    return ej_emit_concatenate(e, pieces, room);
}

/* Where the lanes add to neighbouring numbers, or all to one, a plain add serves them together. */
void ej_emit_merged(ej_emitter *e, const ej_node *atomic) {
    const ej_address *address =
        (ej_address[]){ej_emit_address(e, atomic, ej_access_component(atomic))};
    LLVMBasicBlockRef is_shared = ej_emit_label(e, "atomic"), done = ej_emit_label(e, "added");
    LLVMValueRef targets = LLVMGetLastParam(e->f.function), mask = address->step ? e->f.mask : NULL;
    ej_emit_guard(e, LLVMBuildIsNotNull(e->builder, targets, ""), is_shared);
    LLVMValueRef value =
        address->step ? ej_emit_wide(e, ej_access_value(atomic)) : ej_emit_folded(e, atomic);
    LLVMValueRef number = number_of(e, atomic);
    LLVMValueRef target = ej_emit_get(e, item(e, e->ptr, targets, number), e->ptr);
    LLVMValueRef pointer = item(e, address->unit, target, address->first);
    LLVMValueRef old = ej_emit_transfer(e, address, pointer, mask, LLVMTypeOf(value), NULL);
    ej_emit_transfer(e, address, pointer, mask, NULL,
                     ej_emit_operation(e, EJ_OP_ADD, atomic->type, old, value));
    ej_emit_jump(e, done);
    ej_emit_move_to(e, is_shared);
    ej_emit_each_update(e, atomic);
    ej_emit_fall_into(e, done);
}

void ej_emit_batched(ej_emitter *e, ej_node *const *nodes, uint32_t width) {
    ej_address address = ej_emit_address(e, nodes[0], ej_access_component(nodes[0]));
    ej_scatter_batch *batch = batch_for(e, nodes[0], width);
    LLVMValueRef offsets = as_vector(e, LLVMBuildTrunc(e->builder, address.first, e->i32, ""));
    offsets = LLVMBuildAdd(
        e->builder, offsets,
        LLVMBuildTrunc(e->builder, ej_emit_lane_offsets(e, &address), LLVMTypeOf(offsets), ""), "");

    LLVMValueRef parts[EJ_QUAD];
    for (uint32_t i = 0; i < width; i++)
        parts[i] = as_vector(e, ej_emit_wide(e, ej_access_value(nodes[i])));
    LLVMValueRef values = interleave(e, parts, width, room_of(batch));
    const ej_node *added = ej_access_value(nodes[0]);
    LLVMValueRef constant = width == 1 && ej_node_is_const(added) ? ej_emit_value(e, added) : NULL;
    batch->constant = !batch->count || batch->constant == constant ? constant : NULL;

    LLVMValueRef entry = ej_emit_int(e->i64, batch->count++);
    ej_emit_set(e, item(e, LLVMTypeOf(offsets), batch->offsets, entry), offsets);
    ej_emit_set(e, item(e, LLVMTypeOf(values), batch->values, entry), values);
}
