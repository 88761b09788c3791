/* Tasks on CUDA, each a kernel.
 *
 * A loop is cut into tiles, which the blocks take in turn. A tile has an iteration for each lane of
 * each thread, and a thread's lanes are a block apart, so that every access is coalesced. */
#include "compiler/llvm/emit/atomic.h"
#include "compiler/llvm/emit/control.h"
#include "compiler/llvm/emit/function.h"
#include "compiler/llvm/emit/task.h"
#include "compiler/llvm/nvptx/nvptx.h"

void ej_emit_begin_kernel(ej_emitter *e, uint32_t index) {
    const ej_task *task = &e->artifact->tasks.items[index];
    LLVMSetFunctionCallConv(e->f.function, LLVMPTXKernelCallConv);
    LLVMAddAttributeAtIndex(
        e->f.function, 1,
        LLVMCreateTypeAttribute(e->context, LLVMGetEnumAttributeKindForName("byval", 5),
                                LLVMArrayType2(e->i8, ej_parameter_bytes(e->artifact))));
    ej_emit_text_attribute(e, 1, "nvvm.grid_constant", "");
    uint32_t threads = task->kind != EJ_TASK_PARALLEL ? 1 : task->grid.block_dim ?: EJ_MOST_CHOSEN_THREADS;
    ej_emit_text_attribute(e, LLVMAttributeFunctionIndex, "nvvm.maxntid",
                           ej_arena_format(e->arena, "%u", threads));
    ej_emit_set_block_failed(e, false);
    if (task->grid.cooperates && e->plan->grids.has_barriers) ej_emit_barrier(e);
}

/* Iterations are counted without a sign, and in 32 bits if those are sure to be enough. */
static LLVMTypeRef counter_type(const ej_emitter *e) {
    return ej_for_axes(e->f.loop.node) == 1 && ej_for_index(e->f.loop.node, 0)->type == EJ_I32
               ? e->i32
               : e->i64;
}

static LLVMValueRef special(ej_emitter *e, const char *name) {
    return LLVMBuildZExt(e->builder, ej_emit_special(e, name), counter_type(e), "");
}

static LLVMValueRef in_each_lane(ej_emitter *e, LLVMValueRef scalar) {
    return e->f.lanes > 1 ? ej_emit_splat(e, scalar, e->f.lanes) : scalar;
}

/* Takes iterations apart into their positions on each axis, dividing as `scalar`. */
static void divide(ej_emitter *e, LLVMValueRef iterations, LLVMTypeRef scalar,
                   const LLVMValueRef *positions) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef rest = LLVMBuildTrunc(b, iterations, ej_emit_wide_type(e, scalar), "");
    for (uint32_t axis = ej_for_axes(e->f.loop.node); axis-- > 0;) {
        LLVMValueRef position = rest;
        if (axis) {
            LLVMValueRef length = in_each_lane(
                e, LLVMBuildTrunc(b, ej_emit_axis_length(e, e->f.loop.node, axis), scalar, ""));
            rest = LLVMBuildUDiv(b, rest, length, "");
            position = LLVMBuildSub(b, position, LLVMBuildMul(b, rest, length, ""), "");
        }
        ej_emit_set(e, positions[axis], LLVMBuildZExt(b, position, LLVMTypeOf(iterations), ""));
    }
}

/* A 64-bit division is a long subroutine on a GPU, so only a loop that needs it pays for it. */
static void set_indices(ej_emitter *e, LLVMValueRef iterations, LLVMValueRef count) {
    uint32_t axes = ej_for_axes(e->f.loop.node);
    if (axes == 1) {
        ej_emit_set_index(e, 0, iterations);
        return;
    }
    LLVMValueRef positions[EJ_MAX_AXES] = {0};
    for (uint32_t axis = 0; axis < axes; axis++)
        positions[axis] = ej_emit_variable(e, LLVMTypeOf(iterations));
    LLVMBasicBlockRef is_long = ej_emit_label(e, "long"), done = ej_emit_label(e, "divided");
    ej_emit_guard(e,
                  LLVMBuildICmp(e->builder, LLVMIntULE, count, ej_emit_int(e->i64, INT32_MAX), ""),
                  is_long);
    divide(e, iterations, e->i32, positions);
    ej_emit_jump(e, done);
    ej_emit_move_to(e, is_long);
    divide(e, iterations, e->i64, positions);
    ej_emit_fall_into(e, done);
    for (uint32_t axis = 0; axis < axes; axis++)
        ej_emit_set_index(e, axis, ej_emit_get(e, positions[axis], LLVMTypeOf(iterations)));
}

/* Runs this thread's part of a tile, of which `first` is its first iteration. */
static void emit_tile(ej_emitter *e, LLVMValueRef first, LLVMValueRef count, bool masked) {
    LLVMBuilderRef b = e->builder;
    if (e->f.lanes > 1) {
        LLVMValueRef steps = LLVMBuildMul(b, ej_emit_ramp(e, counter_type(e), 1),
                                          in_each_lane(e, special(e, "ntid")), "");
        if (masked)
            e->f.mask = LLVMBuildICmp(b, LLVMIntULT, steps,
                                      in_each_lane(e, LLVMBuildSub(b, count, first, "")), "");
        first = LLVMBuildAdd(b, in_each_lane(e, first), steps, "");
    }
    set_indices(e, first, count);
    ej_emit_block(e, e->f.loop.node);
    e->f.mask = NULL;
}

/* What is left is compared with each step before that is taken, so that nothing wraps. */
static void emit_tiles(ej_emitter *e, const ej_task *task, LLVMValueRef count) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = counter_type(e);
    count = LLVMBuildTrunc(b, count, type, "");
    LLVMValueRef threads = special(e, "ntid"), position = ej_emit_variable(e, type);
    LLVMValueRef tile = LLVMBuildMul(b, threads, ej_emit_int(type, e->f.lanes), "");
    LLVMValueRef stride = LLVMBuildMul(b, special(e, "nctaid"), tile, "");
    LLVMValueRef first =
        LLVMBuildAdd(b, LLVMBuildMul(b, special(e, "ctaid"), tile, ""), special(e, "tid"), "");
    LLVMBasicBlockRef next = ej_emit_label(e, "tile"),
                      partial = e->f.lanes > 1 ? ej_emit_label(e, "partial") : NULL;
    ej_emit_set(e, position, first);
    ej_emit_guard(e, LLVMBuildICmp(b, LLVMIntULT, first, count, ""), e->f.epilogue);

    ej_emit_fall_into(e, next);
    first = ej_emit_get(e, position, type);
    LLVMValueRef left = LLVMBuildSub(b, count, first, "");
    if (partial)
        ej_emit_guard(e, LLVMBuildICmp(b, LLVMIntUGT, left, LLVMBuildSub(b, tile, threads, ""), ""),
                      partial);
    emit_tile(e, first, count, false);
    ej_emit_guard(e, LLVMBuildICmp(b, LLVMIntUGT, left, stride, ""), e->f.epilogue);
    ej_emit_set(e, position, LLVMBuildAdd(b, first, stride, ""));
    /* Each tile has the shared arrays to itself, as if it had a block of its own. */
    if (task->grid.shared_bytes) ej_emit_barrier(e);
    ej_emit_jump(e, next);
    if (!partial) return;
    ej_emit_move_to(e, partial);
    emit_tile(e, first, count, true);
}

/* Every thread runs the steps, and the first passes on what later tasks need of them. */
static void emit_steps(ej_emitter *e, const ej_task_plan *plan) {
    EJ_EACH(step, plan->steps) ej_emit_next(e, &step->node);
    LLVMBasicBlockRef done = ej_emit_label(e, "");
    LLVMValueRef thread = LLVMBuildOr(e->builder, special(e, "ctaid"), special(e, "tid"), "");
    ej_emit_guard(e, LLVMBuildIsNull(e->builder, thread, ""), done);
    EJ_EACH(step, plan->steps)
        if (e->plan->split.cells[step->node->id])
            ej_emit_deposit(e, e->values[step->node->id], e->plan->split.cells[step->node->id]);
    ej_emit_fall_into(e, done);
}

void ej_emit_grid(ej_emitter *e, const ej_task_plan *plan) {
    const ej_task *task = &e->artifact->tasks.items[e->f.task - 1];
    e->f.epilogue = ej_emit_label(e, "epilogue");
    if (e->f.task > 1) ej_emit_abandon_if(e, ej_emit_has_failed(e, false));
    emit_steps(e, plan);
    emit_tiles(e, task,
               plan->counts_itself ? ej_emit_iterations(e, plan->loop)
                                   : ej_emit_fetch(e, e->i64, EJ_HEADER(iterations)));
    ej_emit_fall_into(e, e->f.epilogue);
    /* Threads that a partial tile leaves out would meet the others at the wrong barrier. */
    ej_emit_flush_reductions(e, task->kind == EJ_TASK_PARALLEL && !task->grid.cooperates &&
                                    task->grid.block_dim % EJ_WARP_THREADS == 0);
}
