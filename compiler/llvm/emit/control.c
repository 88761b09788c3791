/* Regions, branches and loops.
 *
 * A construct that does not diverge is ordinary control flow. A divergent `if` runs both arms, each
 * under its mask. An exit from a divergent loop or block is no jump: it turns its lanes off in that
 * construct and in those between, and what follows runs with the lanes that are left, if any. */
#include "compiler/llvm/emit/control.h"
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/atomic.h"
#include "compiler/llvm/emit/function.h"
#include "compiler/llvm/emit/memory.h"
#include "compiler/llvm/emit/poll.h"
#include "compiler/llvm/emit/task.h"
#include "compiler/llvm/nvptx/nvptx.h"

static bool diverges(const ej_emitter *e, const ej_node *node) {
    return e->f.lanes > 1 && ej_lanes_diverges(e->analysis, node);
}

static LLVMValueRef get_mask(ej_emitter *e, LLVMValueRef variable) {
    return ej_emit_get(e, variable, ej_emit_wide_type(e, e->i1));
}

static void emit_exit(ej_emitter *e, const ej_node *node) {
    ej_construct *target = e->f.innermost;
    while (target && target->node != node->target) target = target->outer;
    bool continues = node->op == EJ_OP_CONTINUE;
    if (!target) {
        ej_emit_far_exit(e, node);
    } else if (!target->running) {
        LLVMBuildBr(e->builder, continues ? target->next_iteration : target->exit);
    } else {
        LLVMValueRef staying = LLVMBuildNot(e->builder, ej_emit_mask(e), "");
        for (ej_construct *left = e->f.innermost; left != target->outer; left = left->outer) {
            left->departures++;
            ej_emit_set(e, left->running,
                        LLVMBuildAnd(e->builder, get_mask(e, left->running), staying, ""));
            if (left->looping != left->running && !(left == target && continues))
                ej_emit_set(e, left->looping,
                            LLVMBuildAnd(e->builder, get_mask(e, left->looping), staying, ""));
        }
    }
}

/* Emits nodes, and goes to `emptied` as soon as exits have turned every lane off. Unless
 * `tests_at_end`, control may also fall out with no lane on. */
static void emit_region(ej_emitter *e, const ej_region *region, uint32_t first,
                        LLVMBasicBlockRef emptied, bool tests_at_end) {
    LLVMValueRef mask = e->f.mask;
    ej_construct *around = e->f.innermost;
    for (uint32_t i = first; i < region->count;) {
        uint32_t departures = around ? around->departures : 0;
        i += ej_emit_next(e, region->items + i);
        if (!around || departures == around->departures || (i == region->count && !tests_at_end))
            continue;
        e->f.mask = ej_emit_within_mask(e, get_mask(e, around->running));
        ej_emit_guard(e, ej_emit_any(e, e->f.mask), emptied);
    }
    ej_emit_flush_scatters(e);
    e->f.mask = mask;
}

/* ---- Branches ---- */

static void emit_masked_if(ej_emitter *e, const ej_node *node) {
    LLVMValueRef mask = e->f.mask, condition = ej_emit_wide(e, node->operands[0]);
    for (uint32_t arm = 0; arm < 2; arm++) {
        if (!node->regions[arm].count) continue;
        LLVMBasicBlockRef done = ej_emit_label(e, "arm.end");
        e->f.mask =
            ej_emit_within_mask(e, arm ? LLVMBuildNot(e->builder, condition, "") : condition);
        if (ej_emit_plan(e, node)->skips[arm]) ej_emit_guard(e, ej_emit_any(e, e->f.mask), done);
        emit_region(e, &node->regions[arm], 0, done, false);
        ej_emit_fall_into(e, done);
        e->f.mask = mask;
    }
}

static void emit_if(ej_emitter *e, const ej_node *node) {
    LLVMBasicBlockRef otherwise = ej_emit_label(e, "else"), done = ej_emit_label(e, "if.end");
    ej_emit_guard(e, ej_emit_value(e, node->operands[0]), otherwise);
    emit_region(e, &node->regions[0], 0, done, false);
    ej_emit_jump(e, done);
    ej_emit_move_to(e, otherwise);
    emit_region(e, &node->regions[1], 0, done, false);
    ej_emit_fall_into(e, done);
}

/* Runs its region once for all the lanes that are on or, if their keys meet, once for each. */
static void emit_turns(ej_emitter *e, const ej_node *node) {
    LLVMBuilderRef b = e->builder;
    LLVMBasicBlockRef done = ej_emit_label(e, "turn.end");
    if (e->f.lanes == 1) {
        emit_region(e, &node->regions[0], 0, done, false);
        ej_emit_fall_into(e, done);
        return;
    }
    LLVMValueRef mask = e->f.mask, waiting = ej_emit_mask_bits(e, ej_emit_mask(e));
    LLVMTypeRef bits = LLVMTypeOf(waiting);
    LLVMValueRef now = ej_emit_spill(e, ej_emit_mask(e)),
                 later = ej_emit_spill(e, LLVMConstNull(bits));
    LLVMBasicBlockRef body = ej_emit_branch_aside(e, ej_emit_keys_meet(e, node)),
                      next = ej_emit_label(e, "turn");
    ej_emit_set(e, later, waiting);
    ej_emit_fall_into(e, next);
    waiting = ej_emit_get(e, later, bits);
    LLVMValueRef lane = ej_emit_splat(e, ej_emit_lane(e, waiting, false), e->f.lanes);
    ej_emit_set(e, now, LLVMBuildICmp(b, LLVMIntEQ, ej_emit_ramp(e, e->i32, 1), lane, ""));
    ej_emit_set(e, later,
                LLVMBuildAnd(b, waiting, LLVMBuildSub(b, waiting, ej_emit_int(bits, 1), ""), ""));
    ej_emit_rejoin(e, body);

    e->f.mask = get_mask(e, now);
    emit_region(e, &node->regions[0], 0, done, false);
    e->f.mask = mask;
    ej_emit_fall_into(e, done);
    LLVMBasicBlockRef after =
        ej_emit_branch_aside(e, LLVMBuildIsNotNull(b, ej_emit_get(e, later, bits), ""));
    LLVMBuildBr(b, next);
    LLVMPositionBuilderAtEnd(b, after);
}

/* ---- Blocks and loops ---- */

static ej_construct open_construct(ej_emitter *e, const ej_node *node) {
    ej_construct construct = {e->f.innermost, node, ej_emit_label(e, "exit")};
    if (diverges(e, node)) {
        LLVMTypeRef type = ej_emit_wide_type(e, e->i1);
        construct.running = construct.looping = ej_emit_variable(e, type);
        ej_emit_set(e, construct.looping, ej_emit_mask(e));
        if (node != e->f.loop.node && ej_lanes_is_continued(e->analysis, node))
            construct.running = ej_emit_variable(e, type);
    }
    return construct;
}

void ej_emit_block(ej_emitter *e, const ej_node *node) {
    ej_construct block = open_construct(e, node);
    block.next_iteration = block.exit;
    e->f.innermost = &block;
    emit_region(e, &node->regions[0], ej_for_axes(node), block.exit, false);
    e->f.innermost = block.outer;
    ej_emit_fall_into(e, block.exit);
}

/* Leaves the loop unless some lane has an iteration to run at `index`. */
static void test_counter(ej_emitter *e, const ej_construct *loop, LLVMValueRef index) {
    const ej_node *counter = ej_for_index(loop->node, 0), *end = ej_for_end(loop->node, 0);
    e->values[counter->id] = index;
    int32_t stride = ej_emit_stride(e, counter) || ej_emit_stride(e, end) ? EJ_VARYING : 0;
    LLVMValueRef wide_index = ej_emit_as(e, counter, stride);
    LLVMValueRef goes_on =
        LLVMBuildICmp(e->builder, LLVMIntSLT, wide_index, ej_emit_as(e, end, stride), "");
    if (stride) {
        goes_on = LLVMBuildAnd(e->builder, get_mask(e, loop->looping), goes_on, "");
        ej_emit_set(e, loop->looping, goes_on);
        goes_on = ej_emit_any(e, goes_on);
    }
    ej_emit_guard(e, goes_on, loop->exit);
}

/* The test stands before the loop and at its end, so that LLVM can hoist from the body at once. */
static void emit_loop(ej_emitter *e, const ej_node *node) {
    LLVMValueRef mask = e->f.mask, counter = NULL, index = NULL;
    ej_construct loop = open_construct(e, node);
    LLVMBasicBlockRef body = ej_emit_label(e, "loop");
    loop.next_iteration = ej_emit_label(e, "next");
    if (node->op == EJ_OP_FOR) {
        index = ej_emit_value(e, ej_for_begin(node, 0));
        counter = ej_emit_variable(e, LLVMTypeOf(index));
        ej_emit_set(e, counter, index);
        test_counter(e, &loop, index);
    }
    ej_emit_fall_into(e, body);
    if (counter)
        index = e->values[ej_for_index(node, 0)->id] = ej_emit_get(e, counter, LLVMTypeOf(index));
    bool lanes_resume = loop.running != loop.looping;
    if (loop.running) e->f.mask = get_mask(e, loop.looping);
    if (lanes_resume) ej_emit_set(e, loop.running, e->f.mask);

    e->f.innermost = &loop;
    emit_region(e, &node->regions[0], counter != NULL,
                lanes_resume ? loop.next_iteration : loop.exit, !lanes_resume);
    e->f.innermost = loop.outer;
    e->f.mask = mask;

    ej_emit_fall_into(e, loop.next_iteration);
    if (lanes_resume) ej_emit_guard(e, ej_emit_any(e, get_mask(e, loop.looping)), loop.exit);
    /* What it waits for may never come. A CPU learns of a fault when it looks for an interrupt. */
    if (e->f.may_wait && !counter && e->target->is_gpu)
        ej_emit_abandon_if(e, ej_emit_has_failed(e, true));
    ej_emit_count_cycles(e, ej_emit_plan(e, node)->trip_cycles);
    if (counter) {
        LLVMValueRef one = ej_emit_int(LLVMTypeOf(index), 1);
        index = loop.running ? LLVMBuildAdd(e->builder, index, one, "")
                             : LLVMBuildNSWAdd(e->builder, index, one, "");
        ej_emit_set(e, counter, index);
        test_counter(e, &loop, index);
    }
    ej_emit_jump(e, body);
    ej_emit_move_to(e, loop.exit);
}

void ej_emit_define(ej_emitter *e, const ej_node *node, LLVMValueRef value) {
    e->values[node->id] = value;
    if (e->plan->split.cells[node->id] && !e->f.loop.node)
        ej_emit_deposit(e, value, e->plan->split.cells[node->id]);
}

uint32_t ej_emit_next(ej_emitter *e, ej_node *const *nodes) {
    const ej_node *node = nodes[0];
    LLVMValueRef value = NULL;
    if (ej_node_region_count(node) || ej_op_has(node->op, EJ_EXITS)) ej_emit_flush_scatters(e);
    ej_emit_count_cycles(e, ej_emit_plan(e, node)->entry_cycles);
    switch (node->op) {
        EJ_ARITHMETIC_OPS(EJ_OP_AS_CASE)
        EJ_MATH_OPS(EJ_OP_AS_CASE)
    case EJ_OP_CAST:
    case EJ_OP_BIT_CAST: value = ej_emit_pure(e, node); break;
    case EJ_OP_VAR: e->values[node->id] = ej_emit_var(e, node); return 1;
    case EJ_OP_LOAD: return ej_emit_loads(e, nodes);
    case EJ_OP_STORE: return ej_emit_stores(e, nodes);
    case EJ_OP_ATOMIC:
        return ej_emit_atomics(e, nodes);
        EJ_THREAD_OPS(EJ_OP_AS_CASE)
        value = ej_emit_thread_op(e, node);
        break;
    case EJ_OP_PRINT: ej_emit_print(e, node); break;
    case EJ_OP_CHECK:
    case EJ_OP_CHECK_INDEX: ej_emit_check(e, node); break;
    case EJ_OP_IF: (diverges(e, node) ? emit_masked_if : emit_if)(e, node); break;
    case EJ_OP_BLOCK: ej_emit_block(e, node); break;
    case EJ_OP_TURNS: emit_turns(e, node); break;
    case EJ_OP_LOOP: emit_loop(e, node); break;
    case EJ_OP_FOR:
        (ej_emit_plan(e, node)->lanes > 1 ? ej_emit_wide_loop : emit_loop)(e, node);
        break;
    case EJ_OP_BREAK:
    case EJ_OP_CONTINUE: emit_exit(e, node); break;
    case EJ_OP_CALL: value = ej_emit_func_call(e, node); break;
    case EJ_OP_RESULT:
        value = LLVMBuildExtractValue(e->builder, e->values[node->operands[0]->id],
                                      1 + node->number, "");
        break;
    case EJ_OP_RETURN: ej_emit_return(e, node); break;
    case EJ_OP_PARAM: value = LLVMGetParam(e->f.function, 1 + node->number); break;
    case EJ_OP_INDEX: /* its loop gives it a value; the rest are in no region by now */
    case EJ_OP_HINT:
    case EJ_OP_RANDOM:
    case EJ_OP_SEED:
    case EJ_OP_SHARED:
    case EJ_OP_CONST:
    case EJ_OP_ARGUMENT:
    case EJ_OP_ARRAY:
    case EJ_OP_EXTENT: EJ_COMPOSITE_OPS(EJ_OP_AS_CASE) return 1;
    }
    ej_emit_define(e, node, value);
    return 1;
}

void ej_emit_nodes(ej_emitter *e, const ej_region *nodes) { emit_region(e, nodes, 0, NULL, false); }
