/* A func is emitted once for all tasks, so a shared array that more than one task reaches has a
 * place that is common to them. The rest come after those, and tasks reuse that room. */
#include "compiler/plan/grids.h"

enum {
    COOPERATING_THREADS = 128, /* gstaichi's default, which programs with shared arrays count on */
};

typedef struct {
    ej_arena *arena;
    ej_grid_plan plan;
    ej_task *tasks;
    uint32_t task;     /* 1 + the index of the one being walked */
    uint32_t *visitor; /* by func id: the last task that reached it */
    uint32_t *user;    /* by the id of shared storage: its task, or UINT32_MAX if it has several */
    EJ_VEC(const ej_node *) arrays;
} planner;

static void visit(ej_node *node, void *user) {
    planner *p = user;
    ej_grid_needs *grid = &p->tasks[p->task - 1].grid;
    grid->cooperates |= ej_ops[node->op].group == EJ_GROUP_THREAD;
    p->plan.has_barriers |= ej_op_has(node->op, EJ_BARRIER);
    if (node->op == EJ_OP_CALL && p->visitor[node->callee->id] != p->task) {
        p->visitor[node->callee->id] = p->task;
        ej_region_walk(&node->callee->body, visit, p);
    }
    if (!ej_op_has(node->op, EJ_ACCESS) || ej_access_storage(node)->op != EJ_OP_SHARED) return;
    uint32_t *owner = &p->user[ej_access_storage(node)->id];
    if (!*owner) EJ_PUSH(p->arena, p->arrays, ej_access_storage(node));
    *owner = !*owner || *owner == p->task ? p->task : UINT32_MAX;
    grid->cooperates = true;
}

static void place(planner *p, const ej_node *array, uint32_t *used_bytes) {
    p->plan.shared_offsets[array->id] = *used_bytes;
    size_t bytes =
        ej_align_up((size_t)array->components * ej_dtype_bytes(array->type), EJ_DEVICE_ALIGNMENT);
    *used_bytes = (uint32_t)EJ_MIN(*used_bytes + bytes, INT32_MAX);
}

/* Multiplies the guess by roughly a bound: a constant, or about a product of arguments and extents.
 * False if it is neither. */
static bool multiply(const ej_artifact *artifact, ej_grid_needs *grid, const ej_affine *bound) {
    const ej_term *term = bound->terms;
    if (bound->term_count > 1 || (bound->term_count && term->factor < 0)) return false;
    int64_t factor = bound->term_count ? term->factor : bound->constant;
    grid->scale = (uint32_t)EJ_MIN(grid->scale * EJ_MIN(EJ_MAX(factor, 1), INT32_MAX), INT32_MAX);
    if (!bound->term_count) return true;
    if (bound->constant / EJ_WARP_THREADS > factor) return false;
    const ej_affine *symbol = term->symbol;
    if (symbol->op == EJ_OP_CAST || symbol->op == EJ_OP_MIN)
        return multiply(artifact, grid, symbol->operands[0]);
    if (symbol->op == EJ_OP_MUL) {
        for (uint32_t i = 0; i < symbol->operand_count; i++)
            if (!multiply(artifact, grid, symbol->operands[i])) return false;
        return true;
    }
    if (!symbol->node || !ej_node_is_of_leaf(symbol->node) || symbol->type != EJ_I32 ||
        grid->factor_count == EJ_MAX_AXES)
        return false;
    grid->factors[grid->factor_count++] = ej_leaf_node_offset(artifact, symbol->node);
    return true;
}

static void guess_iterations(const ej_artifact *artifact, ej_indices *indices, const ej_node *loop,
                             ej_grid_needs *grid) {
    grid->scale = 1;
    for (uint32_t axis = 0; axis < ej_for_axes(loop); axis++) {
        const ej_node *begin = ej_for_begin(loop, axis);
        bool may_be_negative = !ej_node_is_const(begin) || begin->integer < -EJ_WARP_THREADS;
        if (may_be_negative ||
            !multiply(artifact, grid, ej_indices_form(indices, ej_for_end(loop, axis))))
            grid->scale = 0;
    }
}

ej_grid_plan ej_grids_plan(const ej_module *module, const ej_task_split *split, ej_indices *indices,
                           ej_arena *arena, ej_artifact *artifact) {
    planner p = {arena,
                 {EJ_NEW(arena, uint32_t, module->node_ids)},
                 artifact->tasks.items,
                 .visitor = EJ_NEW(arena, uint32_t, module->func_ids),
                 .user = EJ_NEW(arena, uint32_t, module->node_ids)};
    EJ_EACH(plan, split->plans) {
        ej_grid_needs *grid = &p.tasks[p.task++].grid;
        EJ_EACH(step, plan->steps)
            if (!step->is_block_end) ej_region_walk(&(ej_region){&step->node, 1}, visit, &p);
        if (!plan->loop) continue;
        ej_region_walk(&plan->loop->regions[0], visit, &p);
        guess_iterations(artifact, indices, plan->loop, grid);
        grid->block_dim = plan->loop->block_dim ?: grid->cooperates ? COOPERATING_THREADS : 0;
    }
    uint32_t common_bytes = p.plan.has_barriers ? EJ_DEVICE_ALIGNMENT : 0;
    EJ_EACH(array, p.arrays)
        if (p.user[(*array)->id] == UINT32_MAX) place(&p, *array, &common_bytes);
    EJ_EACH(task, artifact->tasks)
        task->grid.shared_bytes = task->grid.cooperates ? common_bytes : 0;
    EJ_EACH(array, p.arrays)
        if (p.user[(*array)->id] != UINT32_MAX)
            place(&p, *array, &p.tasks[p.user[(*array)->id] - 1].grid.shared_bytes);
    return p.plan;
}
