/* The threads and lanes of each loop, and how many copies of its body are emitted. */
#include "compiler/plan/planner.h"

/* Sizes of a loop's body, in nodes. */
enum {
    RANDOM_PLAN_CYCLES = 1 << 14,
    /* A body this small is emitted twice, so that whole vectors need no mask. With mask registers
     * a mask costs little, and nothing beside an inner loop. */
    MOST_REPEATED_NODES = 250,
    MOST_REPEATED_NODES_WITH_MASKS = 50,
    /* One this small is emitted once more for long loops, since it would feel the test that tells
     * whether to prefetch. It is also too quick for the CPU to prefetch its inner loops unaided. */
    MOST_STREAMED_NODES = 50,
    /* One this small keeps its values in registers even with two vectors of each. */
    MOST_PAIRED_NODES = 100,
    /* One this small does so even with four, if it has one variable. */
    MOST_QUADRUPLED_NODES = 32,
    /* A larger one has many inner loops, most of them short, and each would take time to compile.
     */
    MOST_WEIGHED_NODES = 600
};

enum {
    LEAST_LANES = 4, /* the narrowest vector that SLEEF has functions for */
    MOST_BATCHED = 32,
    /* One load a thread leaves a GPU's memory idle half the time. So a small, straight body runs
     * this many iterations at once, with their loads in flight together. */
    GPU_LANES = 4,
    MOST_GPU_NODES = 80,
    MOST_GPU_LOADS = 8
};

/* ---- What a body holds ---- */

typedef struct {
    const ej_planner *planner;
    uint32_t nodes, array_loads;
    uint32_t variables;   /* their components */
    uint32_t power_bytes; /* of the widest power that is computed in line, or 0 */
    bool has_loop, has_call, has_local_array, has_doubles;
    bool has_reduction, has_other_atomic;
    bool has_wide_work;    /* gathers, calls and the like, which give the CPU enough to overlap */
    bool has_wider_access; /* than to one byte after another */
} body_survey;

static bool is_to_bytes(const ej_plan *plan, const ej_node *access) {
    const ej_node *storage = ej_access_storage(access);
    if (storage->op != EJ_OP_ARRAY || ej_access_axes(access) != 1) return false;
    const ej_leaf *leaf = &plan->module->leaves.items[storage->leaf];
    return ej_type_bytes(leaf->type) == 1 && leaf->layout != EJ_LAYOUT_STRIDED &&
           ej_lanes_stride(plan->lanes, ej_access_index(access, 0)) == 1;
}

static void note_access(body_survey *found, const ej_node *access) {
    const ej_planner *p = found->planner;
    found->array_loads += access->op == EJ_OP_LOAD && ej_access_storage(access)->op == EJ_OP_ARRAY;
    bool reduces = access->op == EJ_OP_ATOMIC && ej_sharing_is_reduction(p->sharing, access);
    found->has_reduction |= reduces;
    found->has_other_atomic |= access->op == EJ_OP_ATOMIC && !reduces;
    found->has_wider_access |= !is_to_bytes(p->plan, access);
    found->has_wide_work |= found->has_other_atomic || ej_costs_prefers_tile(p->costs, access);
    for (uint32_t i = 1; i <= ej_access_axes(access) + 1; i++)
        found->has_wide_work |= ej_lanes_stride(p->plan->lanes, access->operands[i]) == EJ_VARYING;
}

static void note_node(ej_node *node, void *user) {
    body_survey *found = user;
    const ej_planner *p = found->planner;
    found->nodes++;
    found->has_loop |= ej_node_is_loop(node);
    found->has_call |= node->op == EJ_OP_CALL;
    found->has_doubles |= node->type == EJ_F64;
    found->has_wide_work |= node->op == EJ_OP_CALL || ej_ops[node->op].group == EJ_GROUP_MATH;
    if (node->op == EJ_OP_POW && ej_plan_has_formula(p->plan->target, p->options, node->op))
        found->power_bytes = EJ_MAX(found->power_bytes, node->type == EJ_F64 ? 8 : 4);
    if (node->op == EJ_OP_VAR) {
        found->variables += node->components;
        found->has_local_array |= node->components > 1;
    }
    if (ej_op_has(node->op, EJ_ACCESS)) note_access(found, node);
}

static body_survey survey(const ej_planner *p, const ej_node *loop) {
    body_survey found = {p};
    ej_region_walk(&loop->regions[0], note_node, &found);
    return found;
}

void ej_plan_survey(ej_planner *p, const ej_node *root) {
    if (p->plan->target->is_gpu || !p->options->vectorize) return;
    uint32_t size = 0;
    for (uint32_t i = 0; i < ej_node_region_count(root); i++)
        size += ej_region_size(&root->regions[i]);
    bool is_worth_it =
        size <= MOST_WEIGHED_NODES && p->local_bytes * EJ_MAX_LANES <= EJ_MOST_CPU_STACK_BYTES;
    if (is_worth_it || ej_chooser_is_forced(&p->chooser))
        ej_costs_survey(p->costs, root, is_worth_it);
}

/* ---- Lanes on a CPU ---- */

/* The number of lanes that suits a loop, if it is to have any. It is one register's worth, or more
 * for a body that waits on its own results, since further registers of iterations fill the waits.
 * A reduction or a small inner loop of plain arithmetic waits, and so does a power, which is one
 * long chain. Gathers, calls and doubles give the CPU enough to overlap already. */
static uint32_t best_lanes(const ej_target *target, const ej_node *loop, body_survey found) {
    uint32_t lanes = target->vector_bytes / 4;
    if (ej_for_length_up_to(loop, 2 * lanes) < 2 * lanes) return lanes;
    bool is_short = found.nodes <= MOST_QUADRUPLED_NODES;
    if (found.power_bytes && is_short) return 4 * target->vector_bytes / found.power_bytes;
    if (!found.has_wider_access && !found.has_loop && is_short && !found.has_wide_work &&
        target->has_wide_byte_vectors)
        return target->vector_bytes;
    bool has_long_reduction = found.has_reduction && ej_for_axes(loop) == 1; /* rows may be short */
    if (found.has_wide_work || !(found.has_loop || has_long_reduction) ||
        found.nodes > MOST_PAIRED_NODES)
        return lanes;
    bool is_tiny = is_short && found.variables <= 1;
    if (found.has_doubles) return is_tiny && found.has_loop ? 2 * lanes : lanes;
    return lanes * (is_tiny ? 4 : 2);
}

/* One lane is always legal. Each further one needs its own local arrays on the stack. */
static ej_values lanes_up_to(const ej_planner *p, uint32_t most) {
    while (most * p->local_bytes > EJ_MOST_CPU_STACK_BYTES) most /= 2;
    return ej_powers_from(1, 1) | ej_powers_from(LEAST_LANES, most);
}

static void choose_bodies(ej_planner *p, const ej_node *loop, body_survey found) {
    const ej_target *target = p->plan->target;
    uint32_t most_nodes = !target->has_mask_registers ? MOST_REPEATED_NODES
                          : found.has_loop            ? 0
                                                      : MOST_REPEATED_NODES_WITH_MASKS;
    ej_planner_choose(p, loop, EJ_CHOICE_WHOLE, found.nodes <= most_nodes, ej_values_from(0, 1));
    if (loop != p->task) return;
    bool streams = found.nodes <= MOST_STREAMED_NODES && !found.has_loop && !found.has_wide_work;
    uint32_t long_from = target->memory.least_prefetch_bytes / sizeof(float);
    ej_planner_choose(p, loop, EJ_CHOICE_LONG_FROM, streams ? long_from : 0,
                      ej_powers_from(0, long_from));
}

/* Why a task cannot have lanes, or else NULL and the most that it can have. */
static const char *find_obstacle(ej_planner *p, const ej_summary *summary, uint32_t *most) {
    *most = 1;
    if (!p->options->vectorize) return "vectorize is off";
    if (ej_sharing_may_wait(p->sharing))
        return "a `while` in it may wait on memory that other iterations write";
    if (summary->obstacle) return summary->obstacle;
    for (uint32_t lanes = EJ_MAX_LANES; lanes >= LEAST_LANES && *most == 1; lanes /= 2)
        if (!ej_sharing_lanes_conflict(p->sharing, lanes, NULL)) *most = lanes;
    return *most > 1 ? NULL : "neighbouring iterations may depend on each other";
}

static void choose_cpu_lanes(ej_planner *p, ej_task_plan *task, const ej_summary *summary) {
    const ej_node *loop = task->loop;
    uint32_t most;
    const char *obstacle = find_obstacle(p, summary, &most);
    ej_values legal = lanes_up_to(p, most);
    if (!obstacle) {
        ej_lanes_analyse_task(p->plan->lanes, loop);
        obstacle = ej_costs_loss_reason(p->costs, loop, ej_task_is_ordered(loop, p->options));
    }
    body_survey found = survey(p, loop);
    uint32_t best = EJ_MIN(best_lanes(p->plan->target, loop, found), most);
    if (!obstacle && !(legal & ej_powers_from(best, best)))
        obstacle = "its vectors and matrices that are indexed at run time are too large";
    p->lanes = ej_planner_choose(p, loop, EJ_CHOICE_LANES, obstacle ? 1 : best, legal);
    p->task_is_small = found.nodes <= MOST_STREAMED_NODES;
    if (p->lanes > 1) {
        choose_bodies(p, loop, found);
        return;
    }
    task->reason = obstacle ?: "its plan is forced";
    ej_lanes_forget(p->plan->lanes, loop);
}

void ej_plan_inner_loop(ej_planner *p, const ej_node *loop) {
    const ej_reduction_variables *variables = ej_costs_if_independent(p->costs, loop);
    bool is_legal = variables && p->lanes == 1 && !p->may_wait;
    for (uint32_t i = 0; is_legal && i < variables->count; i++)
        is_legal = ej_plan_is_local(p->plan, variables->items[i].variable);
    if (!is_legal) {
        ej_planner_enter(p, loop);
        return;
    }
    ej_lanes_enter(p->plan->lanes, loop, variables);
    body_survey found = survey(p, loop);
    uint32_t best =
        ej_costs_prefers_lanes(p->costs, loop) ? best_lanes(p->plan->target, loop, found) : 1;
    p->lanes = ej_planner_choose(p, loop, EJ_CHOICE_LANES, best, lanes_up_to(p, EJ_MAX_LANES));
    bool has_lanes = p->lanes > 1;
    if (has_lanes) {
        ej_planner_node(p, loop)->variables = *variables;
        choose_bodies(p, loop, found);
        ej_planner_enter(p, loop);
    }
    ej_lanes_leave(p->plan->lanes, loop, variables);
    p->lanes = 1;
    if (!has_lanes) ej_planner_enter(p, loop);
}

/* ---- Tasks ---- */

static void choose_threads(ej_planner *p, const ej_task_plan *task, ej_threads most) {
    /* Threads that wait for each other must all be there. */
    bool needs_all = task->may_wait || p->launched->grid.cooperates || task->loop->block_dim;
    ej_values legal = ej_values_from(needs_all ? most : EJ_THREADS_ONE, most);
    if (p->plan->target->is_gpu) legal &= ~ej_value_if(true, EJ_THREADS_LONG_SHARES);
    ej_threads threads = ej_planner_choose(p, task->loop, EJ_CHOICE_THREADS, most, legal);
    p->launched->has_long_shares = threads == EJ_THREADS_LONG_SHARES;
    p->launched->is_held_back = task->loop->has_dependence;
    p->launched->kind = threads == EJ_THREADS_ONE ? EJ_TASK_ORDERED : EJ_TASK_PARALLEL;
}

static void choose_copies(ej_planner *p, const ej_node *loop) {
    ej_task with_copies = *p->launched;
    ej_sharing_find_scatters(p->sharing, &with_copies);
    if (!with_copies.scatter_count ||
        !ej_planner_choose(p, loop, EJ_CHOICE_COPIES, true, ej_values_from(0, 1)))
        return;
    *p->launched = with_copies;
    for (uint32_t i = 0; i < with_copies.scatter_count; i++)
        p->plan->artifact.leaves.items[with_copies.scatters[i]].updates = EJ_UPDATES_PLAIN;
    ej_planner_choose(p, loop, EJ_CHOICE_BATCH, MOST_BATCHED, ej_powers_from(1, MOST_BATCHED));
}

/* Whether anything could tell in which order the iterations ran. */
static bool order_may_show(ej_planner *p, const ej_summary *summary) {
    return summary->prints || ej_sharing_may_depend(p->sharing, UINT32_MAX, NULL);
}

static void plan_for_cpu(ej_planner *p, ej_task_plan *task, const ej_summary *summary) {
    choose_threads(p, task,
                   ej_task_is_ordered(task->loop, p->options) ? EJ_THREADS_ONE
                   : !task->loop->allows_races && order_may_show(p, summary)
                       ? EJ_THREADS_LONG_SHARES
                       : EJ_THREADS_ANY);
    /* A random plan is for testing, so even a short loop is to be shared among the threads. */
    if (p->chooser.random) p->launched->cost = EJ_MAX(p->launched->cost, RANDOM_PLAN_CYCLES);
    choose_cpu_lanes(p, task, summary);
    choose_copies(p, task->loop);
}

/* On a GPU, even an ordered loop is parallel if its iterations are independent. */
static void plan_for_gpu(ej_planner *p, ej_task_plan *task, const ej_summary *summary) {
    const char *obstacle = order_may_show(p, summary) && !summary->obstacle
                               ? "its iterations may depend on each other"
                               : summary->obstacle;
    bool is_free = !obstacle && !p->launched->grid.cooperates;
    bool is_ordered = ej_task_is_ordered(task->loop, p->options) && !is_free;
    choose_threads(p, task, is_ordered ? EJ_THREADS_ONE : EJ_THREADS_ANY);
    if (is_ordered && !task->loop->has_dependence) task->reason = obstacle;
    body_survey found = survey(p, task->loop);
    bool is_straight =
        !found.has_loop && !found.has_call && !found.has_local_array && !found.has_other_atomic;
    bool is_legal = is_free && is_straight && p->options->vectorize;
    bool pays =
        found.array_loads && found.array_loads <= MOST_GPU_LOADS && found.nodes <= MOST_GPU_NODES;
    p->lanes = ej_planner_choose(p, task->loop, EJ_CHOICE_LANES, is_legal && pays ? GPU_LANES : 1,
                                 ej_powers_from(1, is_legal ? GPU_LANES : 1));
    if (p->lanes > 1) ej_lanes_analyse_task(p->plan->lanes, task->loop);
}

void ej_plan_task_loop(ej_planner *p, ej_task_plan *task) {
    ej_plan_survey(p, task->loop);
    const ej_summary *summary = ej_sharing_analyse(p->sharing, task->loop);
    p->keeps_rounding = ej_task_keeps_rounding(task->loop, p->options);
    p->task = task->loop;
    p->may_wait = task->may_wait =
        !ej_task_is_ordered(task->loop, p->options) && ej_sharing_may_wait(p->sharing);
    (p->plan->target->is_gpu ? plan_for_gpu : plan_for_cpu)(p, task, summary);
    p->launched->lanes = p->lanes;
    p->task_has_lanes = p->lanes > 1;
    ej_planner_enter(p, task->loop);
    p->task = NULL;
    p->lanes = 1;
    p->task_has_lanes = p->task_is_small = p->may_wait = false;
}
