/* The walk over a module's tasks and funcs, and the choices for branches and calls. */
#include "base/diag.h"
#include "compiler/plan/planner.h"

enum {
    /* An arm of so few cycles runs even with no lane on, since testing the mask could cost a
     * misprediction. */
    MOST_UNSKIPPED_CYCLES = 24,
    CPU_RECURSION_BYTES = 4 << 20, /* half of a thread's usual stack */
    SPILLED_BYTES = 4096           /* a generous guess at the registers that two frames keep */
};

ej_node_plan *ej_planner_node(ej_planner *p, const ej_node *node) {
    ej_node_plan **own = &p->plan->functions.items[p->function]->nodes[p->plan->numbers[node->id]];
    if (!*own) *own = EJ_NEW(p->arena, ej_node_plan, 1);
    return *own;
}

uint32_t ej_planner_choose(ej_planner *p, const ej_node *node, ej_choice choice, uint32_t preferred,
                           ej_values legal) {
    ej_subject subject = {node, p->function, p->plan->numbers[node->id], ej_planner_node(p, node)};
    return ej_chooser_choose(&p->chooser, subject, choice, preferred, legal);
}

/* ---- Functions ---- */

typedef struct {
    uint32_t *numbers, count;
} numbering;

static void number_node(ej_node *node, void *user) {
    numbering *so_far = user;
    if (ej_op_has_plan(node->op)) so_far->numbers[node->id] = so_far->count++;
}

static uint32_t add_function(ej_planner *p, const ej_func *func, ej_instance *instance) {
    numbering nodes = {p->plan->numbers};
    ej_region_walk(&func->body, number_node, &nodes);
    ej_function_plan function = {func, instance, p->lanes,
                                 .nodes = EJ_NEW(p->arena, ej_node_plan *, nodes.count)};
    EJ_PUSH(p->arena, p->plan->functions, ej_arena_copy(p->arena, &function, sizeof function));
    return p->plan->functions.count - 1;
}

/* A func is planned once for each number of lanes and each pattern of strides in its arguments. */
static uint32_t find_callee(ej_planner *p, const ej_node *call) {
    ej_instance *instance = p->lanes > 1 ? ej_lanes_instance(p->plan->lanes, call) : NULL;
    ej_function_numbers *known = &p->callees[call->callee->id];
    EJ_EACH(number, *known) {
        const ej_function_plan *function = p->plan->functions.items[*number];
        if (function->instance == instance && function->lanes == p->lanes) return *number;
    }
    EJ_PUSH(p->arena, *known, add_function(p, call->callee, instance));
    return EJ_LAST(*known);
}

/* ---- Branches ---- */

/* Whether a region does no harm with no lane on. It adds the region's cycles to `cycles`. */
static bool is_harmless(const ej_planner *p, const ej_region *region, uint64_t *cycles) {
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        bool may_run =
            ej_op_is_pure(node->op) || node->op == EJ_OP_IF || ej_op_has(node->op, EJ_EXITS);
        if (node->op == EJ_OP_VAR) may_run = node->components == 1;
        if (node->op == EJ_OP_LOAD || node->op == EJ_OP_STORE)
            may_run = ej_plan_is_local(p->plan, ej_access_storage(node)) &&
                      ej_node_is_const(ej_access_component(node));
        if (!may_run) return false;
        *cycles += ej_op_cycles(node->op);
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            if (!is_harmless(p, &node->regions[i], cycles)) return false;
    }
    return true;
}

static void plan_masked_if(ej_planner *p, const ej_node *node) {
    for (uint32_t arm = 0; arm < 2; arm++) {
        if (!node->regions[arm].count) continue;
        uint64_t cycles = 0;
        bool may_run = is_harmless(p, &node->regions[arm], &cycles);
        ej_planner_choose(p, node, arm ? EJ_CHOICE_SKIP_ELSE : EJ_CHOICE_SKIP_THEN,
                          !may_run || cycles > MOST_UNSKIPPED_CYCLES, ej_values_from(!may_run, 1));
    }
}

/* ---- The walk ---- */

static uint32_t plan_next(ej_planner *p, ej_node *const *nodes, uint32_t count) {
    const ej_node *node = nodes[0];
    if (ej_op_has(node->op, EJ_ACCESS)) return ej_plan_accesses(p, nodes, count);
    if (node->op == EJ_OP_CALL) ej_planner_node(p, node)->callee = find_callee(p, node);
    if (node->op == EJ_OP_IF && p->lanes > 1 && ej_lanes_diverges(p->plan->lanes, node))
        plan_masked_if(p, node);
    if (node->op == EJ_OP_FOR)
        ej_plan_inner_loop(p, node);
    else
        ej_planner_enter(p, node);
    return 1;
}

static void plan_region(ej_planner *p, const ej_region *region) {
    for (uint32_t i = 0; i < region->count;)
        i += plan_next(p, region->items + i, region->count - i);
}

void ej_planner_enter(ej_planner *p, const ej_node *construct) {
    ej_enclosing around = {p->enclosing, construct};
    if (construct->op != EJ_OP_IF && construct->op != EJ_OP_TURNS) p->enclosing = &around;
    for (uint32_t i = 0; i < ej_node_region_count(construct); i++)
        plan_region(p, &construct->regions[i]);
    p->enclosing = around.outer;
}

static void plan_task(ej_planner *p, ej_task_plan *task) {
    p->launched = &p->plan->artifact.tasks.items[task - p->plan->split.plans.items];
    p->launched->lanes = 1;
    p->prefetched = 0;
    EJ_EACH(step, task->steps) {
        if (step->is_block_end) continue;
        ej_plan_survey(p, step->node);
        plan_next(p, &step->node, 1);
    }
    if (task->loop) ej_plan_task_loop(p, task);
}

static void plan_func(ej_planner *p, ej_function_plan *function, bool has_waiting_task) {
    p->lanes = function->lanes;
    function->may_wait = has_waiting_task && !function->instance;
    if (function->instance) ej_lanes_analyse_instance(p->plan->lanes, function->instance);
    plan_region(p, &function->func->body);
    ej_plan_polls(p);
}

/* ---- The stack ---- */

static void add_local_bytes(ej_node *node, void *total) {
    if (node->op == EJ_OP_VAR && node->components > 1)
        *(uint64_t *)total += (uint64_t)node->components * ej_dtype_bytes(node->type);
}

static ej_status plan_stack(ej_planner *p, ej_diag *diag) {
    ej_plan *plan = p->plan;
    bool is_gpu = plan->target->is_gpu;
    uint32_t most_bytes = is_gpu ? EJ_MOST_GPU_STACK_BYTES : EJ_MOST_CPU_STACK_BYTES;
    EJ_EACH(func, plan->module->funcs) {
        ej_region_walk(&(*func)->body, add_local_bytes, &p->local_bytes);
        if ((*func)->is_recursive)
            plan->recursion_bytes = is_gpu ? p->options->cuda_stack_limit : CPU_RECURSION_BYTES;
    }
    if (p->local_bytes > most_bytes)
        return ej_fail(diag, EJ_ERROR_LIMIT,
                       "the vectors and matrices that %s indexes at run time take %llu bytes, past "
                       "the limit of %u; keep them in an array",
                       plan->module->kernel->name, (unsigned long long)p->local_bytes, most_bytes);
    if (plan->recursion_bytes) /* the check comes before a call, so one more frame must fit */
        plan->artifact.stack_bytes = plan->recursion_bytes + SPILLED_BYTES + 2 * p->local_bytes;
    else if (!is_gpu)
        plan->artifact.stack_bytes = EJ_MIN(p->local_bytes * EJ_MAX_LANES, most_bytes);
    return EJ_OK;
}

ej_status ej_plan_create(const ej_module *module, const ej_options *options, ej_arena *arena,
                         ej_plan *plan, ej_diag *diag) {
    *plan = (ej_plan){module, ej_target_of(options),
                      .numbers = EJ_NEW(arena, uint32_t, module->node_ids)};
    plan->lanes = ej_lanes_create(module, !plan->target->is_gpu, arena);
    ej_planner p = {plan,
                    options,
                    arena,
                    .lanes = 1,
                    .sharing = ej_sharing_create(module, options, arena),
                    .callees = EJ_NEW(arena, ej_function_numbers, module->func_ids)};
    EJ_TRY(ej_chooser_init(&p.chooser, module, options, arena, diag));
    p.costs = ej_costs_create(module, plan->target, plan->lanes, p.sharing, arena);
    plan->split = ej_tasks_split(module, options, p.sharing, arena, &plan->artifact);
    EJ_TRY(plan_stack(&p, diag));
    if (plan->target->is_gpu)
        plan->grids = ej_grids_plan(module, &plan->split, ej_sharing_indices(p.sharing), arena,
                                    &plan->artifact);

    add_function(&p, module->kernel, NULL);
    ej_plan_polling_funcs(&p);
    bool has_waiting_task = false, keeps_rounding = false;
    EJ_EACH(task, plan->split.plans) {
        plan_task(&p, task);
        has_waiting_task |= task->may_wait;
        keeps_rounding |= task->loop && ej_task_keeps_rounding(task->loop, options);
    }
    ej_plan_polls(&p);
    p.keeps_rounding = keeps_rounding;
    for (p.function = 1; p.function < plan->functions.count; p.function++)
        plan_func(&p, plan->functions.items[p.function], has_waiting_task);
    return ej_chooser_finish(&p.chooser, diag);
}
