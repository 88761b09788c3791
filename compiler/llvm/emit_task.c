/* Tasks, each an ej_task_code.
 *
 * A loop task runs its range row by row, so that only the last axis crosses the lanes and no index
 * needs a division. A row is whole vectors, then one masked vector for what is left. */
#include "base/diag.h"
#include "compiler/llvm/emit.h"
#include "compiler/llvm/link.h"

enum {
    /* A body this small is emitted twice, so that whole vectors need no mask. */
    MOST_REPEATED_NODES = 250,
    /* A body this small keeps its values in registers even with two vectors of each. */
    MOST_PAIRED_NODES = 100,
    /* For vectors and matrices that are indexed at run time; a thread's stack is usually 8 MiB. */
    MOST_STACK_BYTES = 1 << 20
};

#define HEADER(field) offsetof(ej_block_header, field)

static LLVMValueRef bound(ej_emitter *e, const ej_node *node) {
    return LLVMBuildSExt(e->builder, ej_emit_value(e, node), e->i64, "");
}

static LLVMValueRef axis_length(ej_emitter *e, const ej_node *loop, uint32_t axis) {
    LLVMValueRef begin = bound(e, ej_for_begin(loop, axis));
    LLVMValueRef end =
        ej_emit_operation(e, EJ_OP_MAX, EJ_I64, bound(e, ej_for_end(loop, axis)), begin);
    return LLVMBuildSub(e->builder, end, begin, "");
}

/* ---- Serial tasks ---- */

static void skip_rest(ej_emitter *e) {
    ej_emit_deposit(e, ej_emit_int(e->i64, 0), HEADER(iterations));
    LLVMBuildRetVoid(e->builder);
}

/* The label at the end of a block that spans tasks is the block's value, in the task that has it.
 */
void ej_emit_early_return(ej_emitter *e, const ej_node *block) {
    if (e->values[block->id]) {
        LLVMBuildBr(e->builder, LLVMValueAsBasicBlock(e->values[block->id]));
        return;
    }
    ej_emit_deposit(e, ej_emit_int(e->i32, 1 + block->id), HEADER(skip_to));
    skip_rest(e);
}

/* Starts at the end of the block that an earlier task left, or not at all if that is further on. */
static void resume_early_return(ej_emitter *e, const ej_task_plan *plan) {
    LLVMBasicBlockRef skipped = ej_emit_label(e, "skipped"), start = ej_emit_label(e, "");
    LLVMValueRef target = ej_emit_get(e, ej_emit_block_address(e, HEADER(skip_to)), e->i32);
    ej_emit_deposit(e, ej_emit_int(e->i32, 0), HEADER(skip_to));
    LLVMValueRef choice = LLVMBuildSwitch(e->builder, target, skipped, 1);
    LLVMAddCase(choice, ej_emit_int(e->i32, 0), start);
    EJ_EACH(step, plan->steps) {
        if (!step->is_block_end) continue;
        LLVMBasicBlockRef end = ej_emit_label(e, "returned");
        e->values[step->node->id] = LLVMBasicBlockAsValue(end);
        LLVMAddCase(choice, ej_emit_int(e->i32, 1 + step->node->id), end);
    }
    ej_emit_move_to(e, skipped);
    ej_emit_deposit(e, target, HEADER(skip_to));
    skip_rest(e);
    ej_emit_move_to(e, start);
}

static void emit_serial_task(ej_emitter *e, const ej_task_plan *plan) {
    if (e->split.has_early_return) resume_early_return(e, plan);
    EJ_EACH(step, plan->steps) {
        if (step->is_block_end)
            ej_emit_fall_into(e, LLVMValueAsBasicBlock(e->values[step->node->id]));
        else
            ej_emit_next(e, &step->node, 1);
    }
    if (LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(e->builder))) return;
    if (plan->next_loop) {
        LLVMValueRef iterations = axis_length(e, plan->next_loop, 0);
        for (uint32_t axis = 1; axis < ej_for_axes(plan->next_loop); axis++)
            iterations =
                LLVMBuildMul(e->builder, iterations, axis_length(e, plan->next_loop, axis), "");
        ej_emit_deposit(e, iterations, HEADER(iterations));
    }
    LLVMBuildRetVoid(e->builder);
}

/* ---- Loop tasks ---- */

static void set_index(ej_emitter *e, uint32_t axis, LLVMValueRef position) {
    const ej_node *index = ej_for_index(e->f.loop, axis);
    LLVMValueRef value =
        LLVMBuildAdd(e->builder, bound(e, ej_for_begin(e->f.loop, axis)), position, "");
    e->values[index->id] = LLVMBuildTrunc(e->builder, value, ej_emit_type(e, index->type), "");
}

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
    set_index(e, ej_for_axes(e->f.loop) - 1, here);
    if (masked) {
        LLVMValueRef left =
            ej_emit_operation(e, EJ_OP_MIN, EJ_I64, LLVMBuildSub(b, end, here, ""), lanes);
        left = ej_emit_splat(e, LLVMBuildTrunc(b, left, e->i32, ""), e->f.lanes);
        e->f.mask = LLVMBuildICmp(b, LLVMIntSLT, ej_emit_ramp(e, e->i32, 1), left, "");
    }
    ej_emit_block(e, e->f.loop);
    e->f.mask = NULL;
    if (repeats) {
        LLVMValueRef next = LLVMBuildNSWAdd(b, here, lanes, "");
        ej_emit_set(e, position, next);
        LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLE, next, last, ""), body, done);
    }
    ej_emit_fall_into(e, done);
}

static void emit_row(ej_emitter *e, LLVMValueRef begin, LLVMValueRef end) {
    LLVMValueRef position = ej_emit_variable(e, e->i64);
    ej_emit_set(e, position, begin);
    bool has_whole =
        e->f.lanes == 1 || ej_region_size(&e->f.loop->regions[0]) <= MOST_REPEATED_NODES;
    if (has_whole) emit_vectors(e, position, end, false, true);
    if (e->f.lanes > 1) emit_vectors(e, position, end, true, !has_whole);
}

static void emit_rows(ej_emitter *e, LLVMValueRef begin, LLVMValueRef end) {
    LLVMBuilderRef b = e->builder;
    uint32_t last = ej_for_axes(e->f.loop) - 1;
    LLVMValueRef positions[EJ_MAX_AXES] = {0}, lengths[EJ_MAX_AXES] = {0},
                 left = ej_emit_variable(e, e->i64);
    ej_emit_set(e, left, LLVMBuildSub(b, end, begin, ""));
    for (uint32_t axis = last + 1; axis-- > 0;) {
        lengths[axis] = axis_length(e, e->f.loop, axis);
        positions[axis] = ej_emit_variable(e, e->i64);
        ej_emit_set(e, positions[axis], axis ? LLVMBuildURem(b, begin, lengths[axis], "") : begin);
        if (axis) begin = LLVMBuildUDiv(b, begin, lengths[axis], "");
    }
    LLVMBasicBlockRef row = ej_emit_label(e, "row");
    ej_emit_fall_into(e, row);
    for (uint32_t axis = 0; axis < last; axis++)
        set_index(e, axis, ej_emit_get(e, positions[axis], e->i64));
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

static void emit_loop_task(ej_emitter *e, const ej_node *loop) {
    e->f.loop = loop;
    e->f.may_wait = !ej_task_is_ordered(loop, e->options) && ej_sharing_may_wait(e->sharing);
    ej_sharing_find_scatters(e->sharing, &e->artifact->tasks.items[e->f.task - 1]);
    e->has_waiting_task |= e->f.may_wait;

    (ej_for_axes(loop) == 1 ? emit_row : emit_rows)(e, LLVMGetParam(e->f.function, 1),
                                                    LLVMGetParam(e->f.function, 2));
    ej_emit_flush_reductions(e);
    LLVMBuildRetVoid(e->builder);
}

/* ---- The module ---- */

static void add_stack_bytes(ej_node *node, void *user) {
    if (node->op == EJ_OP_VAR && node->position > 1)
        *(uint64_t *)user += (uint64_t)node->position * ej_dtype_bytes(node->type);
}

typedef struct {
    const ej_lanes *analysis;
    bool has_loop, has_wide_work;
} body_survey;

static void survey(ej_node *node, void *user) {
    body_survey *found = user;
    found->has_loop |= ej_node_is_loop(node);
    found->has_wide_work |= node->op == EJ_OP_CALL || node->op == EJ_OP_ATOMIC ||
                            node->type == EJ_F64 || ej_ops[node->op].group == EJ_GROUP_MATH;
    for (uint32_t axis = 0; ej_op_has(node->op, EJ_ACCESS) && axis <= ej_access_axes(node); axis++)
        found->has_wide_work |=
            ej_lanes_stride(found->analysis, node->operands[1 + axis]) == EJ_VARYING;
}

/* A small inner loop of plain arithmetic waits on its own results, and a second vector of
 * iterations fills those waits. Gathers, calls and doubles give the CPU enough to overlap already.
 */
static uint32_t choose_lanes(ej_emitter *e, const ej_node *loop, uint64_t stack_bytes) {
    ej_sharing_analyse(e->sharing, loop);
    if (!e->options->vectorize || ej_sharing_scalar_reason(e->sharing)) return 1;
    ej_lanes_analyse_task(e->analysis, loop);
    body_survey found = {e->analysis};
    ej_region_walk(&loop->regions[0], survey, &found);
    bool is_paired = found.has_loop && !found.has_wide_work &&
                     ej_region_size(&loop->regions[0]) <= MOST_PAIRED_NODES;
    uint32_t lanes = ej_target_vector_bytes(e->options->cpu_target) / (is_paired ? 2 : 4);
    return stack_bytes * lanes > MOST_STACK_BYTES ? 1 : lanes;
}

ej_status ej_emit_module(const ej_module *ir, const ej_options *options, ej_arena *arena,
                         LLVMModuleRef module, ej_artifact *artifact, ej_diag *diag) {
    uint64_t stack_bytes = 0;
    EJ_EACH(func, ir->funcs) ej_region_walk(&(*func)->body, add_stack_bytes, &stack_bytes);
    if (stack_bytes > MOST_STACK_BYTES)
        return ej_fail(diag, EJ_ERROR_LIMIT,
                       "the vectors and matrices that %s indexes at run time take %llu bytes, past "
                       "the limit of %d; keep them in an array",
                       ir->kernel->name, (unsigned long long)stack_bytes, MOST_STACK_BYTES);

    LLVMContextRef context = LLVMGetModuleContext(module);
    ej_emitter e = {.ir = ir,
                    .options = options,
                    .arena = arena,
                    .artifact = artifact,
                    .split = ej_tasks_split(ir, options, arena, artifact),
                    .sharing = ej_sharing_create(ir, options, arena),
                    .analysis = ej_lanes_create(ir, arena),
                    .context = context,
                    .module = module,
                    .builder = LLVMCreateBuilderInContext(context),
                    .prologue = LLVMCreateBuilderInContext(context),
                    .i1 = LLVMInt1TypeInContext(context),
                    .i8 = LLVMInt8TypeInContext(context),
                    .i32 = LLVMInt32TypeInContext(context),
                    .i64 = LLVMInt64TypeInContext(context),
                    .ptr = LLVMPointerTypeInContext(context, 0),
                    .values = EJ_NEW(arena, LLVMValueRef, ir->node_ids),
                    .sites = EJ_NEW(arena, uint32_t, ir->node_ids),
                    .alias_tags = EJ_NEW(arena, LLVMValueRef, ir->leaves.count + 1),
                    .declared = EJ_NEW(arena, ej_callee_numbers, ir->func_ids)};
    EJ_EACH(func, ir->funcs) e.has_recursion |= (*func)->is_recursive;
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(context),
                                        (LLVMTypeRef[]){e.ptr, e.i64, e.i64, e.ptr}, 4, false);
    for (uint32_t i = 0; i < artifact->tasks.count; i++) {
        const ej_task_plan *plan = &e.split.plans.items[i];
        uint32_t lanes = artifact->tasks.items[i].lanes =
            plan->loop ? choose_lanes(&e, plan->loop, stack_bytes) : 1;
        ej_emit_begin_function(
            &e, LLVMAddFunction(module, ej_arena_format(arena, EJ_TASK_PREFIX "%u", i), type),
            lanes, i + 1);
        if (plan->loop)
            emit_loop_task(&e, plan->loop);
        else
            emit_serial_task(&e, plan);
    }
    ej_emit_callees(&e);
    LLVMDisposeBuilder(e.builder);
    LLVMDisposeBuilder(e.prologue);
    return EJ_OK;
}
