/* The module and its tasks: the serial ones, and what loops have in common on every target. */
#include "base/diag.h"
#include "compiler/llvm/emit/emit.h"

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
    for (uint32_t axis = 1; axis < ej_for_axes(loop); axis++)
        iterations = LLVMBuildMul(e->builder, iterations, ej_emit_axis_length(e, loop, axis), "");
    return iterations;
}

/* ---- Serial tasks ---- */

static void skip_rest(ej_emitter *e) {
    ej_emit_deposit(e, ej_emit_int(e->i64, 0), EJ_HEADER(iterations));
    LLVMBuildRetVoid(e->builder);
}

/* The label at the end of a block that spans tasks is the block's value, in the task that has it.
 */
void ej_emit_early_return(ej_emitter *e, const ej_node *block) {
    if (e->values[block->id]) {
        LLVMBuildBr(e->builder, LLVMValueAsBasicBlock(e->values[block->id]));
        return;
    }
    ej_emit_deposit(e, ej_emit_int(e->i32, 1 + block->id), EJ_HEADER(skip_to));
    skip_rest(e);
}

/* Starts at the end of the block that an earlier task left, or not at all if that is further on. */
static void resume_early_return(ej_emitter *e, const ej_task_plan *plan) {
    LLVMBasicBlockRef skipped = ej_emit_label(e, "skipped"), start = ej_emit_label(e, "");
    LLVMValueRef target =
        e->f.task == 1 ? ej_emit_int(e->i32, 0)
                       : ej_emit_get(e, ej_emit_block_address(e, EJ_HEADER(skip_to)), e->i32);
    ej_emit_deposit(e, ej_emit_int(e->i32, 0), EJ_HEADER(skip_to));
    LLVMValueRef choice = LLVMBuildSwitch(e->builder, target, skipped, 1);
    LLVMAddCase(choice, ej_emit_int(e->i32, 0), start);
    EJ_EACH(step, plan->steps) {
        if (!step->is_block_end) continue;
        LLVMBasicBlockRef end = ej_emit_label(e, "returned");
        e->values[step->node->id] = LLVMBasicBlockAsValue(end);
        LLVMAddCase(choice, ej_emit_int(e->i32, 1 + step->node->id), end);
    }
    ej_emit_move_to(e, skipped);
    ej_emit_deposit(e, target, EJ_HEADER(skip_to));
    skip_rest(e);
    ej_emit_move_to(e, start);
}

static void emit_serial_task(ej_emitter *e, const ej_task_plan *plan) {
    if (e->target->is_gpu && e->f.task > 1) ej_emit_abandon_if(e, ej_emit_has_failed(e, false));
    if (e->split.has_early_return) resume_early_return(e, plan);
    EJ_EACH(step, plan->steps) {
        if (step->is_block_end)
            ej_emit_fall_into(e, LLVMValueAsBasicBlock(e->values[step->node->id]));
        else
            ej_emit_next(e, &step->node, 1);
    }
    if (LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(e->builder))) return;
    if (plan->next_loop)
        ej_emit_deposit(e, ej_emit_iterations(e, plan->next_loop), EJ_HEADER(iterations));
    LLVMBuildRetVoid(e->builder);
}

/* ---- Loop tasks ---- */

void ej_emit_set_index(ej_emitter *e, uint32_t axis, LLVMValueRef position) {
    const ej_node *index = ej_for_index(e->f.loop, axis);
    LLVMValueRef begin = ej_emit_value(e, ej_for_begin(e->f.loop, axis));
    if (ej_emit_length(position)) begin = ej_emit_splat(e, begin, ej_emit_length(position));
    e->values[index->id] = LLVMBuildAdd(
        e->builder, begin, LLVMBuildTrunc(e->builder, position, LLVMTypeOf(begin), ""), "");
}

static void emit_loop_task(ej_emitter *e, const ej_task_plan *plan) {
    e->f.loop = plan->loop;
    e->f.may_wait = !ej_task_is_ordered(plan->loop, e->options) && ej_sharing_may_wait(e->sharing);
    e->has_waiting_task |= e->f.may_wait;
    if (e->target->is_gpu)
        ej_emit_grid(e, plan);
    else
        ej_emit_rows(e);
    LLVMBuildRetVoid(e->builder);
}

/* ---- The module ---- */

static void add_stack_bytes(ej_node *node, void *user) {
    if (node->op == EJ_OP_VAR && node->components > 1)
        *(uint64_t *)user += (uint64_t)node->components * ej_dtype_bytes(node->type);
}

static void emit_task(ej_emitter *e, uint32_t index, uint64_t stack_bytes) {
    const ej_task_plan *plan = &e->split.plans.items[index];
    ej_task *task = &e->artifact->tasks.items[index];
    ej_lane_choice choice = {1};
    if (!e->target->is_gpu && e->options->vectorize &&
        stack_bytes * EJ_MAX_LANES <= EJ_MOST_CPU_STACK_BYTES) {
        if (plan->loop) ej_lane_costs_weigh_inner(e->costs, plan->loop);
        EJ_EACH(step, plan->steps)
            if (!step->is_block_end) ej_lane_costs_weigh_inner(e->costs, step->node);
    }
    if (plan->loop) {
        ej_sharing_analyse(e->sharing, plan->loop);
        choice = e->target->is_gpu ? ej_emit_grid_lanes(e, plan->loop, task)
                                   : ej_emit_row_lanes(e, plan->loop, stack_bytes);
        task->site = e->artifact->sites.count;
        EJ_PUSH(e->arena, e->artifact->sites,
                (ej_site){EJ_OK, plan->loop->location, choice.reason, .leaf = -1});
    }
    task->lanes = choice.lanes;
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context),
                                        (LLVMTypeRef[]){e->ptr, e->i64, e->i64, e->ptr},
                                        e->target->is_gpu ? 1 : 4, false);
    const char *name = ej_task_symbol(e->artifact, index, e->arena);
    ej_emit_begin_function(e, LLVMAddFunction(e->module, name, type), task->lanes, index + 1);
    if (e->target->is_gpu) ej_emit_begin_kernel(e, index);
    (plan->loop ? emit_loop_task : emit_serial_task)(e, plan);
}

ej_status ej_emit_module(const ej_module *ir, const ej_options *options, ej_arena *arena,
                         LLVMModuleRef module, ej_artifact *artifact, ej_diag *diag) {
    enum { SPILLED_BYTES = 4096 }; /* a generous guess at the registers that two frames keep */
    bool is_cuda = options->arch == EJ_ARCH_CUDA;
    uint32_t most_bytes = is_cuda ? EJ_MOST_GPU_STACK_BYTES : EJ_MOST_CPU_STACK_BYTES;
    uint64_t stack_bytes = 0;
    EJ_EACH(func, ir->funcs) ej_region_walk(&(*func)->body, add_stack_bytes, &stack_bytes);
    if (stack_bytes > most_bytes)
        return ej_fail(diag, EJ_ERROR_LIMIT,
                       "the vectors and matrices that %s indexes at run time take %llu bytes, past "
                       "the limit of %u; keep them in an array",
                       ir->kernel->name, (unsigned long long)stack_bytes, most_bytes);

    LLVMContextRef context = LLVMGetModuleContext(module);
    ej_emitter e = {.ir = ir,
                    .options = options,
                    .arena = arena,
                    .artifact = artifact,
                    .split = ej_tasks_split(ir, options, arena, artifact),
                    .sharing = ej_sharing_create(ir, options, arena),
                    .analysis = ej_lanes_create(ir, !is_cuda, arena),
                    .target = ej_target_of(options),
                    .context = context,
                    .module = module,
                    .builder = LLVMCreateBuilderInContext(context),
                    .prologue = LLVMCreateBuilderInContext(context),
                    .i1 = LLVMInt1TypeInContext(context),
                    .i8 = LLVMInt8TypeInContext(context),
                    .i32 = LLVMInt32TypeInContext(context),
                    .i64 = LLVMInt64TypeInContext(context),
                    .ptr = LLVMPointerTypeInContext(context, 0),
                    .global = LLVMPointerTypeInContext(context, is_cuda ? EJ_GLOBAL_SPACE : 0),
                    .values = EJ_NEW(arena, LLVMValueRef, ir->node_ids),
                    .sites = EJ_NEW(arena, uint32_t, ir->node_ids),
                    .alias_tags = EJ_NEW(arena, LLVMValueRef, ir->leaves.count + 1),
                    .declared = EJ_NEW(arena, ej_callee_numbers, ir->func_ids)};
    e.costs = ej_lane_costs_create(ir, e.analysis, e.sharing, e.target->vector_bytes / 4, arena);
    EJ_EACH(func, ir->funcs) e.has_recursion |= (*func)->is_recursive;
    if (is_cuda) e.grids = ej_grids_plan(ir, &e.split, arena, artifact);
    if (e.has_recursion) /* the check comes before a call, so one more frame must fit */
        artifact->stack_bytes =
            (uint32_t)(ej_emit_recursion_bytes(&e) + SPILLED_BYTES + 2 * stack_bytes);
    else if (!is_cuda)
        artifact->stack_bytes = (uint32_t)EJ_MIN(stack_bytes * EJ_MAX_LANES, most_bytes);
    for (uint32_t i = 0; i < artifact->tasks.count; i++) emit_task(&e, i, stack_bytes);
    ej_emit_callees(&e);
    LLVMDisposeBuilder(e.builder);
    LLVMDisposeBuilder(e.prologue);
    return EJ_OK;
}
