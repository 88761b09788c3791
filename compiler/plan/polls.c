/* Where code on a CPU looks for an interrupt.
 *
 * The runtime looks between the ranges of a task and between the trips of a repeat, which is enough
 * if each iteration is short. Any loop that may be long counts its cycles down in a register, and
 * calls the runtime when they run out. A func that has such a loop takes the count and gives it
 * back. A loop of constant length that is short in all counts nothing, and the loop round it counts
 * for it. A long run of code counts for itself, since a branch may well skip it. */
#include "compiler/plan/planner.h"

/* Under a millisecond of plain arithmetic, and well within the runtime's own period even if every
 * access misses the caches. */
enum { POLL_CYCLES = 1 << 20, MOST_UNCOUNTED_CYCLES = POLL_CYCLES / 16 };
/* A run that is skipped is still counted unless it is longer than this. */
enum { MOST_RUN_CYCLES = POLL_CYCLES / 512 };
enum { RANDOM_PLAN_POLL_CYCLES = 1 << 9 }; /* so that short tests look too */

typedef struct {
    uint64_t cycles; /* that nothing inside has counted */
    bool polls;
} work;

typedef struct {
    ej_planner *planner;
    bool plans; /* false while it only learns what each func does */
} poller;

static work region_work(const poller *w, const ej_region *region);

static work count_each_trip(const poller *w, const ej_node *loop, uint64_t cycles) {
    if (w->plans)
        ej_planner_node(w->planner, loop)->trip_cycles = (uint32_t)EJ_MIN(cycles, POLL_CYCLES);
    return (work){1, true};
}

static work count_on_entry(const poller *w, const ej_node *node, uint64_t cycles) {
    if (w->plans)
        ej_planner_node(w->planner, node)->entry_cycles = (uint32_t)EJ_MIN(cycles, POLL_CYCLES);
    return (work){1, true};
}

static work node_work(const poller *w, const ej_node *node) {
    const ej_planner *p = w->planner;
    work own = {ej_op_cycles(node->op)};
    if (node->op == EJ_OP_CALL) {
        const ej_func *callee = node->callee;
        return callee->is_recursive
                   ? (work){ej_region_size(&callee->body), true}
                   : (work){1 + p->uncounted_cycles[callee->id], p->plan->func_polls[callee->id]};
    }
    for (uint32_t i = 0; i < ej_node_region_count(node); i++) {
        work inside = region_work(w, &node->regions[i]);
        own = (work){own.cycles + inside.cycles, own.polls || inside.polls};
    }
    if (!ej_node_is_loop(node) || ej_node_is_task(node) || ej_node_is_repeat(node)) return own;
    uint64_t trips = node->op == EJ_OP_FOR ? ej_for_length_up_to(node, POLL_CYCLES) : POLL_CYCLES;
    if (trips * own.cycles > MOST_UNCOUNTED_CYCLES) return count_each_trip(w, node, own.cycles);
    return (work){trips * own.cycles, own.polls};
}

/* Whether the run that starts with this node is counted on the way into it. Calls alone can go on
 * for a long time, by recursion or by doubling at each level. */
static bool starts_run(const ej_node *node, uint64_t cycles) {
    if (node->op == EJ_OP_CALL) return node->callee->is_recursive || cycles > MOST_RUN_CYCLES;
    return cycles > MOST_RUN_CYCLES && (node->op == EJ_OP_IF || ej_node_is_loop(node)) &&
           !ej_node_is_task(node) && !ej_node_spans_tasks(node);
}

/* It goes backwards, so that work is counted before it is done, and no exit can skip its count. */
static work region_work(const poller *w, const ej_region *region) {
    work total = {0};
    for (uint32_t i = region->count; i-- > 0;) {
        const ej_node *node = region->items[i];
        work own = node_work(w, node);
        total = (work){total.cycles + own.cycles, total.polls || own.polls};
        if (starts_run(node, total.cycles)) total = count_on_entry(w, node, total.cycles);
    }
    return total;
}

void ej_plan_polling_funcs(ej_planner *p) {
    const ej_module *module = p->plan->module;
    p->plan->poll_cycles = p->chooser.random ? RANDOM_PLAN_POLL_CYCLES : POLL_CYCLES;
    p->plan->func_polls = EJ_NEW(p->arena, bool, module->func_ids);
    p->uncounted_cycles = EJ_NEW(p->arena, uint64_t, module->func_ids);
    if (p->plan->target->is_gpu) return;
    EJ_EACH(func, module->funcs) {
        work own = region_work(&(poller){p}, &(*func)->body);
        p->plan->func_polls[(*func)->id] = own.polls;
        p->uncounted_cycles[(*func)->id] = own.cycles;
    }
}

void ej_plan_polls(ej_planner *p) {
    const ej_func *func = p->plan->functions.items[p->function]->func;
    if (p->plan->func_polls[func->id]) region_work(&(poller){p, true}, &func->body);
}
