/* Loop tasks on a CPU, each an ej_task_code, and the inner loops that take the lanes in scalar
 * code.
 *
 * A task runs its range row by row, so that only the last axis crosses the lanes and no index needs
 * a division. A row is whole vectors, then one masked vector for what is left. */
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/atomic.h"
#include "compiler/llvm/emit/control.h"
#include "compiler/llvm/emit/poll.h"
#include "compiler/llvm/emit/prefetch.h"
#include "compiler/llvm/emit/task.h"

/* ---- The reduction variables of a `for` in scalar code ---- */

static void clear_parts(ej_emitter *e, const ej_reduction_variable *own) {
    LLVMValueRef parts = e->values[own->variable->id];
    ej_emit_set(e, parts,
                ej_emit_identity(own->op, own->variable->type, LLVMGetAllocatedType(parts)));
}

/* Moves what the lanes have gathered into the scalar variables: after each vector for the sums that
 * keep their order, and after the last for the rest. */
static void collect_parts(ej_emitter *e, bool ordered) {
    const ej_reduction_variables *all = &ej_emit_plan(e, e->f.loop.node)->variables;
    for (uint32_t i = 0; i < all->count; i++) {
        const ej_reduction_variable *own = &all->items[i];
        if (own->is_ordered != ordered) continue;
        ej_dtype dtype = own->variable->type;
        LLVMTypeRef scalar = ej_emit_type(e, dtype), vector = ej_emit_wide_type(e, scalar);
        LLVMValueRef total = ej_emit_get(e, e->f.loop.variables[i], scalar);
        LLVMValueRef parts = ej_emit_get(e, e->values[own->variable->id], vector);
        total = ordered ? ej_emit_intrinsic(e, "llvm.vector.reduce.fadd", &vector, 1,
                                            (LLVMValueRef[]){total, parts}, 2)
                        : ej_emit_operation(e, own->op, dtype, total,
                                            ej_emit_across(e, own->op, dtype, parts));
        ej_emit_set(e, e->f.loop.variables[i], total);
        clear_parts(e, own);
    }
}

/* ---- Rows ---- */

/* Runs vectors from `position` for as long as `end` leaves them whole or, if `masked`, not empty.
 */
static void emit_vectors(ej_emitter *e, LLVMValueRef position, LLVMValueRef end, bool masked,
                         bool repeats) {
    LLVMBuilderRef b = e->builder;
    LLVMBasicBlockRef body = ej_emit_label(e, masked ? "masked" : "whole"),
                      done = ej_emit_label(e, "");
    LLVMValueRef lanes = ej_emit_int(e->i64, e->f.lanes);
    LLVMValueRef last = LLVMBuildSub(b, end, masked ? ej_emit_int(e->i64, 1) : lanes, "");
    ej_emit_guard(e, LLVMBuildICmp(b, LLVMIntSLE, ej_emit_get(e, position, e->i64), last, ""),
                  done);
    ej_emit_fall_into(e, body);
    LLVMValueRef here = ej_emit_get(e, position, e->i64);
    ej_emit_set_index(e, ej_for_axes(e->f.loop.node) - 1, here);
    if (masked) {
        LLVMValueRef left =
            ej_emit_operation(e, EJ_OP_MIN, EJ_I64, LLVMBuildSub(b, end, here, ""), lanes);
        e->f.loop.tail_lanes = LLVMBuildTrunc(b, left, e->i32, "");
        e->f.mask = e->f.loop.tail_mask = ej_emit_first_of(e, e->f.loop.tail_lanes, e->f.lanes);
    }
    ej_emit_block(e, e->f.loop.node);
    collect_parts(e, true);
    e->f.mask = NULL;
    if (repeats) {
        ej_emit_count_cycles(e, ej_emit_plan(e, e->f.loop.node)->trip_cycles);
        LLVMValueRef next = LLVMBuildNSWAdd(b, here, lanes, "");
        ej_emit_set(e, position, next);
        LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLE, next, last, ""), body, done);
    }
    ej_emit_fall_into(e, done);
}

static void emit_row(ej_emitter *e, LLVMValueRef begin, LLVMValueRef end) {
    LLVMValueRef position = ej_emit_variable(e, e->i64);
    ej_emit_set(e, position, begin);
    const ej_node_plan *plan = ej_emit_plan(e, e->f.loop.node);
    bool has_whole = e->f.lanes == 1 || plan->whole;
    if (plan->long_from) {
        LLVMBasicBlockRef done = ej_emit_label(e, "streamed");
        ej_emit_guard(e, ej_emit_has_iterations(e, plan->long_from), done);
        e->f.range.length = EJ_LENGTH_LONG;
        emit_vectors(e, position, end, false, true);
        e->f.range.length = EJ_LENGTH_SHORT;
        ej_emit_fall_into(e, done);
    }
    if (has_whole) emit_vectors(e, position, end, false, true);
    if (e->f.lanes > 1) emit_vectors(e, position, end, true, !has_whole);
}

static void emit_box(ej_emitter *e, LLVMValueRef begin, LLVMValueRef end) {
    LLVMBuilderRef b = e->builder;
    uint32_t last = ej_for_axes(e->f.loop.node) - 1;
    LLVMValueRef positions[EJ_MAX_AXES] = {0}, lengths[EJ_MAX_AXES] = {0},
                 left = ej_emit_variable(e, e->i64);
    ej_emit_set(e, left, LLVMBuildSub(b, end, begin, ""));
    for (uint32_t axis = last + 1; axis-- > 0;) {
        lengths[axis] = ej_emit_axis_length(e, e->f.loop.node, axis);
        positions[axis] = ej_emit_variable(e, e->i64);
        ej_emit_set(e, positions[axis], axis ? LLVMBuildURem(b, begin, lengths[axis], "") : begin);
        if (axis) begin = LLVMBuildUDiv(b, begin, lengths[axis], "");
    }
    LLVMBasicBlockRef row = ej_emit_label(e, "row");
    ej_emit_fall_into(e, row);
    for (uint32_t axis = 0; axis < last; axis++)
        ej_emit_set_index(e, axis, ej_emit_get(e, positions[axis], e->i64));
    LLVMValueRef first = ej_emit_get(e, positions[last], e->i64),
                 wanted = ej_emit_get(e, left, e->i64);
    LLVMValueRef run =
        ej_emit_operation(e, EJ_OP_MIN, EJ_I64, wanted, LLVMBuildSub(b, lengths[last], first, ""));
    emit_row(e, first, LLVMBuildAdd(b, first, run, ""));

    LLVMValueRef zero = ej_emit_int(e->i64, 0), carry = ej_emit_int(e->i1, 1);
    ej_emit_set(e, positions[last], zero);
    for (uint32_t axis = last; axis-- > 0;) {
        LLVMValueRef next = LLVMBuildAdd(b, ej_emit_get(e, positions[axis], e->i64),
                                         LLVMBuildZExt(b, carry, e->i64, ""), "");
        carry = LLVMBuildICmp(b, LLVMIntEQ, next, lengths[axis], "");
        ej_emit_set(e, positions[axis], axis ? LLVMBuildSelect(b, carry, zero, next, "") : next);
    }
    ej_emit_set(e, left, LLVMBuildSub(b, wanted, run, ""));
    ej_emit_guard(e, LLVMBuildICmp(b, LLVMIntEQ, wanted, run, ""), row);
}

static void emit_range(ej_emitter *e, LLVMValueRef begin, LLVMValueRef end) {
    (ej_for_axes(e->f.loop.node) == 1 ? emit_row : emit_box)(e, begin, end);
}

static void emit_sum_blocks(ej_emitter *e, LLVMValueRef begin, LLVMValueRef end) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef position = ej_emit_spill(e, begin);
    LLVMBasicBlockRef next = ej_emit_label(e, "sum.block");
    ej_emit_fall_into(e, next);
    LLVMValueRef first = ej_emit_get(e, position, e->i64),
                 size = ej_emit_int(e->i64, e->f.range.plan->sum_block);
    size = ej_emit_operation(e, EJ_OP_MIN, EJ_I64, LLVMBuildSub(b, end, first, ""), size);
    LLVMValueRef last = LLVMBuildAdd(b, first, size, "");
    emit_range(e, first, last);
    ej_emit_end_sum_block(e);
    ej_emit_set(e, position, last);
    ej_emit_guard(e, LLVMBuildICmp(b, LLVMIntEQ, last, end, ""), next);
}

void ej_emit_rows(ej_emitter *e) {
    if (e->f.lanes > 1) e->f.range.iterations = ej_emit_iterations(e, e->f.loop.node);
    (e->f.range.plan->sum_block ? emit_sum_blocks : emit_range)(e, LLVMGetParam(e->f.function, 1),
                                                                LLVMGetParam(e->f.function, 2));
    ej_emit_flush_reductions(e, false);
}

void ej_emit_wide_loop(ej_emitter *e, const ej_node *loop) {
    const ej_node_plan *plan = ej_emit_plan(e, loop);
    const ej_reduction_variables *all = &plan->variables;
    ej_lane_owner outer = e->f.loop;
    LLVMValueRef length = ej_emit_axis_length(e, loop, 0);
    ej_lanes_enter(e->analysis, loop, all);
    e->f.loop = (ej_lane_owner){loop, EJ_NEW(e->arena, LLVMValueRef, all->count)};
    e->f.lanes = plan->lanes;
    for (uint32_t i = 0; i < all->count; i++) {
        const ej_node *variable = all->items[i].variable;
        e->f.loop.variables[i] = e->values[variable->id];
        e->values[variable->id] =
            ej_emit_variable(e, ej_emit_node_type(e, variable->type, EJ_VARYING));
        clear_parts(e, &all->items[i]);
    }
    emit_row(e, ej_emit_int(e->i64, 0), length);
    collect_parts(e, false);
    for (uint32_t i = 0; i < all->count; i++)
        e->values[all->items[i].variable->id] = e->f.loop.variables[i];
    e->f.lanes = 1;
    e->f.loop = outer;
    ej_lanes_leave(e->analysis, loop, all);
}
