/* Loop tasks on x64, each an ej_task_code, and the inner loops that take the lanes in scalar code.
 *
 * A task runs its range row by row, so that only the last axis crosses the lanes and no index needs
 * a division. A row is whole vectors, then one masked vector for what is left. */
#include "compiler/llvm/emit/emit.h"

enum {
    /* A body this small is emitted twice, so that whole vectors need no mask. Masks cost little
     * with AVX-512, and nothing beside an inner loop. */
    MOST_REPEATED_NODES = 250,
    MOST_REPEATED_AVX512_NODES = 50,
    /* And one this small once more, for long loops, since it would feel the test for prefetching.
     */
    MOST_STREAMED_NODES = 50,
    /* A body this small keeps its values in registers even with two vectors of each. */
    MOST_PAIRED_NODES = 100,
    /* And one this small, with one variable, even with four. */
    MOST_QUADRUPLED_NODES = 32
};

typedef struct {
    const ej_emitter *e;
    bool has_loop, has_wide_work, has_doubles, has_reduction;
    bool has_wider_access;                  /* than to one byte after another */
    uint32_t nodes, variables, power_bytes; /* the last, of the widest power that is in line */
} body_survey;

static bool is_to_bytes(const ej_emitter *e, const ej_node *access) {
    const ej_node *storage = ej_access_storage(access);
    if (storage->op != EJ_OP_ARRAY || ej_access_axes(access) != 1) return false;
    const ej_leaf *leaf = &e->artifact->leaves.items[storage->leaf];
    return ej_type_bytes(leaf->type) == 1 && leaf->layout != EJ_LAYOUT_STRIDED &&
           ej_lanes_stride(e->analysis, ej_access_index(access, 0)) == 1;
}

static void note_node(ej_node *node, void *user) {
    body_survey *found = user;
    found->nodes++;
    found->has_loop |= ej_node_is_loop(node);
    if (node->op == EJ_OP_POW && ej_emit_has_formula(found->e, node->op))
        found->power_bytes = EJ_MAX(found->power_bytes, node->type == EJ_F64 ? 8 : 4);
    found->variables += node->op == EJ_OP_VAR ? node->components : 0;
    bool reduces = node->op == EJ_OP_ATOMIC && ej_sharing_is_reduction(found->e->sharing, node);
    found->has_reduction |= reduces;
    found->has_wide_work |= node->op == EJ_OP_CALL || (node->op == EJ_OP_ATOMIC && !reduces) ||
                            ej_ops[node->op].group == EJ_GROUP_MATH;
    found->has_doubles |= node->type == EJ_F64;
    found->has_wider_access |= ej_op_has(node->op, EJ_ACCESS) && !is_to_bytes(found->e, node);
    for (uint32_t axis = 0; ej_op_has(node->op, EJ_ACCESS) && axis <= ej_access_axes(node); axis++)
        found->has_wide_work |=
            ej_lanes_stride(found->e->analysis, node->operands[1 + axis]) == EJ_VARYING ||
            ej_lane_costs_tiles(found->e->costs, node);
}

static body_survey survey(const ej_emitter *e, const ej_node *loop) {
    body_survey found = {e};
    ej_region_walk(&loop->regions[0], note_node, &found);
    return found;
}

/* A reduction or a small inner loop of plain arithmetic waits on its own results, and a second
 * vector of iterations fills those waits. Gathers, calls and doubles give the CPU enough to overlap
 * already. A power is one long chain, and a tiny loop may read a row each time: both get four
 * registers.
 */
static uint32_t lanes_for(const ej_emitter *e, const ej_node *loop) {
    body_survey found = survey(e, loop);
    uint32_t lanes = e->target->vector_bytes / 4;
    if (ej_for_length_up_to(loop, 2 * lanes) < 2 * lanes) return lanes;
    bool is_short = found.nodes <= MOST_QUADRUPLED_NODES;
    if (found.power_bytes && is_short) return 16 * lanes / found.power_bytes;
    if (!found.has_wider_access && !found.has_loop && is_short && !found.has_wide_work &&
        e->target->has_wide_byte_vectors)
        return 4 * lanes; /* which fill a register */
    bool waits =
        found.has_loop || (found.has_reduction && ej_for_axes(loop) == 1); /* rows may be short */
    if (found.has_wide_work || !waits || found.nodes > MOST_PAIRED_NODES) return lanes;
    bool is_tiny = is_short && found.variables <= 1;
    if (found.has_doubles) return is_tiny && found.has_loop ? 2 * lanes : lanes;
    return lanes * (is_tiny ? 4 : 2);
}

ej_lane_choice ej_emit_row_lanes(ej_emitter *e, const ej_node *loop, uint64_t stack_bytes) {
    const char *reason =
        e->options->vectorize ? ej_sharing_scalar_reason(e->sharing) : "vectorize is off";
    if (reason) return (ej_lane_choice){1, reason};
    ej_lanes_analyse_task(e->analysis, loop);
    reason = ej_lane_costs_loss_reason(e->costs, loop);
    uint32_t lanes = lanes_for(e, loop);
    if (!reason && stack_bytes * lanes <= EJ_MOST_CPU_STACK_BYTES) return (ej_lane_choice){lanes};
    ej_lanes_forget(e->analysis, loop);
    return (ej_lane_choice){
        1, reason ?: "its vectors and matrices that are indexed at run time are too large"};
}

static void clear_tally(ej_emitter *e, const ej_tally *tally) {
    LLVMValueRef parts = e->values[tally->variable->id];
    ej_emit_set(e, parts,
                ej_emit_identity(tally->op, tally->variable->type, LLVMGetAllocatedType(parts)));
}

/* Moves what the lanes have gathered into the scalar variables: after each vector for the sums that
 * keep their order, and after the last for the rest. */
static void finish_tallies(ej_emitter *e, bool ordered) {
    const ej_tallies *tallies = ej_lane_costs_tallies(e->costs, e->f.loop);
    for (uint32_t i = 0; i < tallies->count; i++) {
        const ej_tally *tally = &tallies->items[i];
        if (tally->is_ordered != ordered) continue;
        ej_dtype dtype = tally->variable->type;
        LLVMTypeRef scalar = ej_emit_type(e, dtype), vector = ej_emit_wide_type(e, scalar);
        LLVMValueRef total = ej_emit_get(e, e->f.tallies[i], scalar);
        LLVMValueRef parts = ej_emit_get(e, e->values[tally->variable->id], vector);
        total = ordered ? ej_emit_intrinsic(e, "llvm.vector.reduce.fadd", &vector, 1,
                                            (LLVMValueRef[]){total, parts}, 2)
                        : ej_emit_operation(e, tally->op, dtype, total,
                                            ej_emit_across(e, tally->op, dtype, parts));
        ej_emit_set(e, e->f.tallies[i], total);
        clear_tally(e, tally);
    }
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
    ej_emit_set_index(e, ej_for_axes(e->f.loop) - 1, here);
    if (masked) {
        LLVMValueRef left =
            ej_emit_operation(e, EJ_OP_MIN, EJ_I64, LLVMBuildSub(b, end, here, ""), lanes);
        e->f.tail_lanes = LLVMBuildTrunc(b, left, e->i32, "");
        e->f.mask = e->f.tail_mask = ej_emit_first_of(e, e->f.tail_lanes, e->f.lanes);
    }
    ej_emit_block(e, e->f.loop);
    finish_tallies(e, true);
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
    body_survey found = survey(e, e->f.loop);
    uint32_t most_nodes = !e->target->has_mask_registers ? MOST_REPEATED_NODES
                          : found.has_loop               ? 0
                                                         : MOST_REPEATED_AVX512_NODES;
    bool has_whole = e->f.lanes == 1 || found.nodes <= most_nodes;
    e->f.prefetches = e->f.iterations ? EJ_PREFETCH_IF_LONG : EJ_PREFETCH_NEVER;
    if (e->f.iterations && found.nodes <= MOST_STREAMED_NODES && !found.has_loop &&
        !found.has_wide_work) {
        LLVMBasicBlockRef done = ej_emit_label(e, "streamed");
        ej_emit_guard(e, ej_emit_streams(e, sizeof(float)), done);
        e->f.prefetches = EJ_PREFETCH_ALWAYS;
        emit_vectors(e, position, end, false, true);
        e->f.prefetches = EJ_PREFETCH_NEVER;
        ej_emit_fall_into(e, done);
    }
    if (has_whole) emit_vectors(e, position, end, false, true);
    if (e->f.lanes > 1) emit_vectors(e, position, end, true, !has_whole);
}

static void emit_box(ej_emitter *e, LLVMValueRef begin, LLVMValueRef end) {
    LLVMBuilderRef b = e->builder;
    uint32_t last = ej_for_axes(e->f.loop) - 1;
    LLVMValueRef positions[EJ_MAX_AXES] = {0}, lengths[EJ_MAX_AXES] = {0},
                 left = ej_emit_variable(e, e->i64);
    ej_emit_set(e, left, LLVMBuildSub(b, end, begin, ""));
    for (uint32_t axis = last + 1; axis-- > 0;) {
        lengths[axis] = ej_emit_axis_length(e, e->f.loop, axis);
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

void ej_emit_rows(ej_emitter *e) {
    ej_task *task = &e->artifact->tasks.items[e->f.task - 1];
    if (ej_sharing_loses_updates(e->sharing)) task->kind = EJ_TASK_ORDERED;
    ej_sharing_find_scatters(e->sharing, task);
    e->f.prefetches_inside = survey(e, e->f.loop).nodes <= MOST_STREAMED_NODES;
    if (e->f.lanes > 1) e->f.iterations = ej_emit_iterations(e, e->f.loop);
    (ej_for_axes(e->f.loop) == 1 ? emit_row : emit_box)(e, LLVMGetParam(e->f.function, 1),
                                                        LLVMGetParam(e->f.function, 2));
    ej_emit_flush_reductions(e, false);
}

bool ej_emit_wide_loop(ej_emitter *e, const ej_node *loop) {
    if (e->f.lanes > 1 || e->f.may_wait || !ej_lane_costs_widens(e->costs, loop)) return false;
    const ej_tallies *tallies = ej_lane_costs_tallies(e->costs, loop);
    EJ_EACH(tally, *tallies)
        if (!ej_emit_is_local(e, tally->variable)) return false;
    const ej_node *task = e->f.loop;
    LLVMValueRef length = ej_emit_axis_length(e, loop, 0);
    ej_lane_costs_enter(e->costs, loop);
    e->f.loop = loop;
    e->f.lanes = lanes_for(e, loop);
    e->f.tallies = EJ_NEW(e->arena, LLVMValueRef, tallies->count);
    for (uint32_t i = 0; i < tallies->count; i++) {
        const ej_node *variable = tallies->items[i].variable;
        e->f.tallies[i] = e->values[variable->id];
        e->values[variable->id] =
            ej_emit_variable(e, ej_emit_node_type(e, variable->type, EJ_VARYING));
        clear_tally(e, &tallies->items[i]);
    }
    emit_row(e, ej_emit_int(e->i64, 0), length);
    finish_tallies(e, false);
    for (uint32_t i = 0; i < tallies->count; i++)
        e->values[tallies->items[i].variable->id] = e->f.tallies[i];
    e->f.lanes = 1;
    e->f.loop = task;
    ej_lane_costs_leave(e->costs, loop);
    return true;
}
