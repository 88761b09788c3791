/* The module and its tasks: the serial ones, and what loops have in common on every target. */
#include "compiler/llvm/emit/task.h"
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/control.h"
#include "compiler/llvm/emit/emit.h"
#include "compiler/llvm/emit/function.h"
#include "compiler/llvm/nvptx/nvptx.h"

static LLVMValueRef bound(ej_emitter *e, const ej_node *node) {
    return LLVMBuildSExt(e->builder, ej_emit_value(e, node), e->i64, "");
}

LLVMValueRef ej_emit_axis_length(ej_emitter *e, const ej_node *loop, uint32_t axis) {
    LLVMValueRef begin = bound(e, ej_for_begin(loop, axis));
    LLVMValueRef end =
        ej_emit_operation(e, EJ_OP_MAX, EJ_I64, bound(e, ej_for_end(loop, axis)), begin);
    return LLVMBuildSub(e->builder, end, begin, "");
}

LLVMValueRef ej_emit_iterations(ej_emitter *e, const ej_node *loop) {
    LLVMValueRef iterations = ej_emit_axis_length(e, loop, 0);
    for (uint32_t axis = 1; axis < ej_for_axes(loop); axis++) {
        /* No loop of 2^62 iterations ends, but one whose count had wrapped would end at once. */
        LLVMValueRef factors[] = {iterations, ej_emit_axis_length(e, loop, axis),
                                  ej_emit_int(e->i32, 0)};
        iterations = ej_emit_intrinsic(e, "llvm.umul.fix.sat", &e->i64, 1, factors, 3);
        iterations = ej_emit_operation(e, EJ_OP_MIN, EJ_U64, iterations,
                                       ej_emit_int(e->i64, (int64_t)1 << 62));
    }
    return iterations;
}

/* ---- Serial tasks ---- */

static void skip_rest(ej_emitter *e) {
    ej_emit_deposit(e, ej_emit_int(e->i64, 0), EJ_HEADER(iterations));
    LLVMBuildRetVoid(e->builder);
}

/* What `skip_to` holds on the way to where an exit leads. */
static LLVMValueRef skip_code(const ej_emitter *e, const ej_node *target, ej_op exit) {
    return ej_emit_int(e->i32, 2 * (int64_t)target->id + 1 + (exit == EJ_OP_CONTINUE));
}

/* The label of a mark is its node's value, in the task that has the mark. The mark after a repeat
 * is never in a task that has a break to it. */
void ej_emit_far_exit(ej_emitter *e, const ej_node *exit) {
    const ej_node *target = exit->target;
    if (e->values[target->id] && !(ej_node_is_repeat(target) && exit->op == EJ_OP_BREAK)) {
        LLVMBuildBr(e->builder, LLVMValueAsBasicBlock(e->values[target->id]));
        return;
    }
    ej_emit_deposit(e, skip_code(e, target, exit->op), EJ_HEADER(skip_to));
    skip_rest(e);
}

/* Starts at the mark that an earlier task's exit leads to, or not at all if that is further on. On
 * a GPU, `skip_to` holds anything until a task of this launch has written it. */
static void follow_far_exit(ej_emitter *e, const ej_task_plan *plan) {
    LLVMBasicBlockRef skipped = ej_emit_label(e, "skipped"), start = ej_emit_label(e, "");
    LLVMValueRef target = plan->may_be_skipped
                              ? ej_emit_get(e, ej_emit_block_address(e, EJ_HEADER(skip_to)), e->i32)
                              : ej_emit_int(e->i32, 0);
    ej_emit_deposit(e, ej_emit_int(e->i32, 0), EJ_HEADER(skip_to));
    LLVMValueRef choice = LLVMBuildSwitch(e->builder, target, skipped, 1);
    LLVMAddCase(choice, ej_emit_int(e->i32, 0), start);
    EJ_EACH(step, plan->steps) {
        if (!step->is_block_end) continue;
        LLVMBasicBlockRef end = ej_emit_label(e, "left");
        e->values[step->node->id] = LLVMBasicBlockAsValue(end);
        LLVMAddCase(choice, skip_code(e, step->node, step->exit), end);
    }
    ej_emit_move_to(e, skipped);
    ej_emit_deposit(e, target, EJ_HEADER(skip_to));
    skip_rest(e);
    ej_emit_move_to(e, start);
}

static void emit_serial_task(ej_emitter *e, const ej_task_plan *plan) {
    if (e->target->is_gpu && e->f.task > 1) ej_emit_abandon_if(e, ej_emit_has_failed(e, false));
    if (e->plan->split.has_exits) follow_far_exit(e, plan);
    EJ_EACH(step, plan->steps) {
        if (step->is_block_end)
            ej_emit_fall_into(e, LLVMValueAsBasicBlock(e->values[step->node->id]));
        else
            ej_emit_next(e, &step->node);
    }
    if (LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(e->builder))) return;
    if (plan->next_loop)
        ej_emit_deposit(e, ej_emit_iterations(e, plan->next_loop), EJ_HEADER(iterations));
    LLVMBuildRetVoid(e->builder);
}

/* ---- Loop tasks ---- */

void ej_emit_set_index(ej_emitter *e, uint32_t axis, LLVMValueRef position) {
    const ej_node *index = ej_for_index(e->f.loop.node, axis);
    LLVMValueRef begin = ej_emit_value(e, ej_for_begin(e->f.loop.node, axis));
    if (ej_emit_length(position)) begin = ej_emit_splat(e, begin, ej_emit_length(position));
    e->values[index->id] = LLVMBuildAdd(
        e->builder, begin, LLVMBuildTrunc(e->builder, position, LLVMTypeOf(begin), ""), "");
}

static void emit_loop_task(ej_emitter *e, const ej_task_plan *plan) {
    e->f.loop.node = plan->loop;
    e->f.range.plan = ej_emit_plan(e, plan->loop);
    e->f.may_wait = plan->may_wait;
    e->f.lanes = e->f.range.plan->lanes;
    if (e->f.lanes > 1) ej_lanes_analyse_task(e->analysis, plan->loop);
    if (e->target->is_gpu)
        ej_emit_grid(e, plan);
    else
        ej_emit_rows(e);
    LLVMBuildRetVoid(e->builder);
}

/* ---- The module ---- */

static void emit_task(ej_emitter *e, uint32_t index) {
    const ej_task_plan *plan = &e->plan->split.plans.items[index];
    if (plan->loop) {
        e->artifact->tasks.items[index].site = e->artifact->sites.count;
        EJ_PUSH(e->arena, e->artifact->sites,
                (ej_site){EJ_OK, plan->loop->location, plan->reason, .leaf = -1});
    }
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context),
                                        (LLVMTypeRef[]){e->ptr, e->i64, e->i64, e->ptr},
                                        e->target->is_gpu ? 1 : 4, false);
    const char *name = ej_task_symbol(e->artifact, index, e->arena);
    ej_emit_begin_function(e, LLVMAddFunction(e->module, name, type), e->plan->functions.items[0],
                           index + 1);
    if (e->target->is_gpu) ej_emit_begin_kernel(e, index);
    (plan->loop ? emit_loop_task : emit_serial_task)(e, plan);
}

ej_artifact ej_emit_module(const ej_plan *plan, const ej_options *options, ej_arena *arena,
                           LLVMModuleRef module) {
    const ej_module *ir = plan->module;
    ej_artifact artifact = plan->artifact;
    artifact.tasks.items =
        ej_arena_copy(arena, artifact.tasks.items, artifact.tasks.count * sizeof(ej_task));
    LLVMContextRef context = LLVMGetModuleContext(module);
    ej_emitter e = {
        .plan = plan,
        .ir = ir,
        .target = plan->target,
        .options = options,
        .arena = arena,
        .artifact = &artifact,
        .analysis = plan->lanes,
        .context = context,
        .module = module,
        .builder = LLVMCreateBuilderInContext(context),
        .prologue = LLVMCreateBuilderInContext(context),
        .i1 = LLVMInt1TypeInContext(context),
        .i8 = LLVMInt8TypeInContext(context),
        .i32 = LLVMInt32TypeInContext(context),
        .i64 = LLVMInt64TypeInContext(context),
        .ptr = LLVMPointerTypeInContext(context, 0),
        .global = LLVMPointerTypeInContext(context, plan->target->is_gpu ? EJ_GLOBAL_SPACE : 0),
        .values = EJ_NEW(arena, LLVMValueRef, ir->node_ids),
        .sites = EJ_NEW(arena, uint32_t, ir->node_ids),
        .alias_tags = EJ_NEW(arena, LLVMValueRef, ir->leaves.count + 1),
        .reductions = EJ_NEW(arena, uint32_t, ir->node_ids),
        .callees = EJ_NEW(arena, LLVMValueRef, plan->functions.count)};
    for (uint32_t i = 0; i < artifact.tasks.count; i++) emit_task(&e, i);
    ej_emit_callees(&e);
    LLVMDisposeBuilder(e.builder);
    LLVMDisposeBuilder(e.prologue);
    return artifact;
}
