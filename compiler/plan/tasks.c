#include "compiler/plan/tasks.h"

/* Long runs of serial code are cut too, since LLVM's time grows faster than a function's size. */
enum { MOST_SERIAL_NODES = 2000 };
enum {
    MOST_REPEATED_NODES = 1000
}; /* that each thread of a GPU runs in less than a launch takes */

typedef struct {
    uint64_t cycles;
    bool varies;
} cost;

/* The exits that have been met so far, of a node that spans tasks. */
typedef struct {
    bool is_open, is_left, is_continued;
} span_exits;

typedef struct {
    const ej_module *module;
    ej_arena *arena;
    ej_artifact *artifact;
    ej_task_split split;
    ej_task_plan serial; /* being filled */
    uint32_t serial_nodes;
    span_exits *spans;      /* by node id */
    uint32_t pending_marks; /* marks that lie ahead, and that an exit leads to */
    cost *func_costs;
    ej_effects *effects; /* on CUDA alone */
} splitter;

/* ---- Cutting ---- */

static void end_task(splitter *s, const ej_node *next_loop) {
    s->serial.next_loop = next_loop;
    EJ_PUSH(s->arena, s->split.plans, s->serial);
    s->serial = (ej_task_plan){.may_be_skipped = s->pending_marks > 0};
    s->serial_nodes = 0;
}

bool ej_node_spans_tasks(const ej_node *node) {
    if (node->op == EJ_OP_BLOCK)
        EJ_EACH(child, node->regions[0])
            if (ej_node_is_task(*child) || ej_node_spans_tasks(*child)) return true;
    return ej_node_is_repeat(node);
}

static bool can_repeat(const splitter *s, const ej_node *node, const ej_node *loop) {
    if (node->op == EJ_OP_LOAD) return !ej_effects_write(s->effects, loop, ej_access_storage(node));
    if (node->op != EJ_OP_IF)
        return ej_op_is_pure(node->op) || node->op == EJ_OP_CHECK || node->op == EJ_OP_CHECK_INDEX;
    for (uint32_t arm = 0; arm < 2; arm++)
        EJ_EACH(child, node->regions[arm])
            if (!can_repeat(s, *child, loop)) return false;
    return true;
}

static void add_loop_task(splitter *s, const ej_node *loop) {
    bool takes_steps =
        s->effects && !s->serial.may_be_skipped && s->serial_nodes <= MOST_REPEATED_NODES;
    EJ_EACH(step, s->serial.steps) takes_steps = takes_steps && can_repeat(s, step->node, loop);
    if (!takes_steps) end_task(s, loop);
    s->serial.loop = loop;
    s->serial.counts_itself = takes_steps;
    end_task(s, NULL);
}

static bool *has_exit(const splitter *s, const ej_node *target, ej_op exit) {
    span_exits *exits = &s->spans[target->id];
    return exit == EJ_OP_BREAK ? &exits->is_left : &exits->is_continued;
}

static void note_exit(ej_node *node, void *user) {
    splitter *s = user;
    if (!ej_op_has(node->op, EJ_EXITS) || !s->spans[node->target->id].is_open) return;
    bool *is_known = has_exit(s, node->target, node->op);
    s->pending_marks += !*is_known;
    *is_known = true;
}

static void add_mark(splitter *s, ej_node *node, ej_op exit) {
    if (!*has_exit(s, node, exit)) return;
    EJ_PUSH(s->arena, s->serial.steps, (ej_statement){node, true, exit});
    s->pending_marks--;
}

static void cut(splitter *s, const ej_region *region);

/* A repeat shares no task with the code around it, and its last task is always a serial one. */
static void cut_span(splitter *s, ej_node *node) {
    s->split.has_exits = s->spans[node->id].is_open = true;
    if (ej_node_is_repeat(node) && s->serial.steps.count) end_task(s, NULL);
    uint32_t first = s->split.plans.count;
    cut(s, &node->regions[0]);
    if (ej_node_is_repeat(node)) {
        add_mark(s, node, EJ_OP_CONTINUE);
        s->serial.repeated_tasks = s->split.plans.count + 1 - first;
        end_task(s, NULL);
    }
    add_mark(s, node, EJ_OP_BREAK);
}

static void cut(splitter *s, const ej_region *region) {
    EJ_EACH(item, *region) {
        ej_node *node = *item;
        if (ej_node_is_task(node)) {
            add_loop_task(s, node);
        } else if (ej_node_spans_tasks(node)) {
            cut_span(s, node);
        } else if (node->op != EJ_OP_RETURN || node->operand_count) {
            if (s->serial_nodes > MOST_SERIAL_NODES && node->op != EJ_OP_RESULT &&
                !ej_op_has(node->op, EJ_EXITS))
                end_task(s, NULL);
            s->serial_nodes += ej_region_size(&(ej_region){item, 1});
            if (s->split.has_exits) ej_region_walk(&(ej_region){item, 1}, note_exit, s);
            EJ_PUSH(s->arena, s->serial.steps, (ej_statement){node});
        }
    }
}

/* ---- The block ---- */

static uint32_t reserve(splitter *s, uint32_t size_bytes) {
    uint32_t offset = s->artifact->block_bytes;
    s->artifact->block_bytes += (uint32_t)ej_align_up(size_bytes, 8);
    return offset;
}

static void note_leaves(ej_node *node, void *user) {
    ej_leaf *leaves = ((ej_artifact *)user)->leaves.items;
    ((ej_artifact *)user)->prints |= node->op == EJ_OP_PRINT;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const ej_node *operand = node->operands[i];
        ((ej_artifact *)user)->uses_seed |= operand->op == EJ_OP_SEED;
        if (!ej_node_is_of_leaf(operand)) continue;
        ej_leaf *leaf = &leaves[operand->leaf];
        leaf->offset = 1; /* used; the real offset comes once all are known */
        leaf->is_read |= operand->op == EJ_OP_ARRAY && node->op != EJ_OP_STORE;
        leaf->is_written |= operand->op == EJ_OP_ARRAY && node->op != EJ_OP_LOAD;
        if (operand->op == EJ_OP_ARRAY && node->op == EJ_OP_ATOMIC && !leaf->updates)
            leaf->updates = EJ_UPDATES_ATOMIC;
    }
}

static void lay_out_parameters(splitter *s) {
    ej_artifact *artifact = s->artifact;
    reserve(s, sizeof(ej_block_header));
    EJ_EACH(leaf, s->module->leaves) EJ_PUSH(s->arena, artifact->leaves, *leaf);
    EJ_EACH(func, s->module->funcs) ej_region_walk(&(*func)->body, note_leaves, artifact);
    EJ_EACH(leaf, artifact->leaves)
        if (leaf->offset) leaf->offset = reserve(s, ej_slot_bytes(leaf));
    /* A fault on the device copies as many extents as any array has. */
    if (artifact->arch == EJ_ARCH_CUDA) reserve(s, EJ_MAX_AXES * sizeof(int32_t));
    artifact->slots_end = artifact->block_bytes;
    EJ_EACH(type, s->module->results)
        EJ_PUSH(s->arena, artifact->results, (ej_result){*type, reserve(s, ej_type_bytes(*type))});
}

static void note_uses(splitter *s, const ej_node *node, uint32_t task) {
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const ej_node *operand = node->operands[i];
        uint32_t *cell = &s->split.cells[operand->id];
        if (ej_node_is_floating(operand) || s->split.owners[operand->id] == task || *cell) continue;
        *cell = reserve(s, ej_dtype_bytes(operand->type) *
                               (operand->op == EJ_OP_VAR ? operand->components : 1));
    }
}

static void claim(splitter *s, const ej_node *node, uint32_t task) {
    note_uses(s, node, task);
    s->split.owners[node->id] = task;
    for (uint32_t i = 0; i < ej_node_region_count(node); i++)
        EJ_EACH(child, node->regions[i]) claim(s, *child, task);
}

/* ---- Costs ---- */

static void add_cost(cost *total, cost part, uint64_t times) {
    total->cycles = EJ_MIN(total->cycles + part.cycles * EJ_MIN(times, INT32_MAX), INT32_MAX);
    total->varies |= part.varies;
}

static cost region_cost(const splitter *s, const ej_region *region);

static cost node_cost(const splitter *s, const ej_node *node) {
    if (node->op == EJ_OP_CALL)
        return node->callee->is_recursive ? (cost){1, true} : s->func_costs[node->callee->id];
    cost total = {ej_op_cycles(node->op), ej_node_is_loop(node)};
    uint64_t times = 1;
    if (node->op == EJ_OP_FOR && ej_node_is_const(node->operands[0]) &&
        ej_node_is_const(node->operands[1])) {
        times = (uint64_t)node->operands[1]->integer - (uint64_t)node->operands[0]->integer;
        total.varies = false;
    }
    for (uint32_t i = 0; i < ej_node_region_count(node); i++)
        add_cost(&total, region_cost(s, &node->regions[i]), times);
    return total;
}

static cost region_cost(const splitter *s, const ej_region *region) {
    cost total = {1};
    EJ_EACH(node, *region) add_cost(&total, node_cost(s, *node), 1);
    return total;
}

ej_task_split ej_tasks_split(const ej_module *module, const ej_options *options,
                             ej_sharing *sharing, ej_arena *arena, ej_artifact *artifact) {
    *artifact = (ej_artifact){module->kernel->name, options->arch, options->cpu_target,
                              .assumes_disjoint = true};
    EJ_EACH(leaf, module->leaves) artifact->assumes_disjoint &= !leaf->overlap;
    splitter s = {module, arena, artifact, .func_costs = EJ_NEW(arena, cost, module->func_ids)};
    s.spans = EJ_NEW(arena, span_exits, module->node_ids);
    s.split.owners = EJ_NEW(arena, uint32_t, module->node_ids);
    s.split.cells = EJ_NEW(arena, uint32_t, module->node_ids);
    if (options->arch == EJ_ARCH_CUDA) s.effects = ej_sharing_effects(sharing);
    lay_out_parameters(&s);
    EJ_EACH(func, module->funcs) s.func_costs[(*func)->id] = region_cost(&s, &(*func)->body);
    cut(&s, &module->kernel->body);
    if (s.serial_nodes || !s.split.plans.count) end_task(&s, NULL);

    EJ_EACH(plan, s.split.plans) {
        uint32_t number = artifact->tasks.count + 1;
        ej_task task = {EJ_TASK_SERIAL, .repeated_tasks = plan->repeated_tasks};
        cost total = {1};
        EJ_EACH(step, plan->steps) {
            if (step->is_block_end) continue;
            claim(&s, step->node, number);
            add_cost(&total, node_cost(&s, step->node), 1);
        }
        if (plan->loop) {
            task.kind = EJ_TASK_PARALLEL;
            claim(&s, plan->loop, number);
            total = region_cost(&s, &plan->loop->regions[0]);
        }
        if (plan->next_loop) note_uses(&s, plan->next_loop, number);
        task.cost = (uint32_t)total.cycles;
        task.cost_varies = total.varies;
        EJ_PUSH(arena, artifact->tasks, task);
    }
    return s.split;
}
