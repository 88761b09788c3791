/* Where code on a CPU looks for an interrupt.
 *
 * The runtime looks between the ranges of a task and between the trips of a repeat, which is enough
 * if each iteration is short. Any loop that may be long counts its cycles down in a register, and
 * calls the runtime when they run out. A func that has such a loop takes the count and gives it
 * back. A loop of constant length that is short in all counts nothing, and the loop round it counts
 * for it. */
#include "compiler/plan/planner.h"

/* Under a millisecond of plain arithmetic, and well within the runtime's own period even if every
 * access misses the caches. */
enum { POLL_CYCLES = 1 << 20, MOST_UNCOUNTED_CYCLES = POLL_CYCLES / 16 };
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

static work counted(const poller *w, const ej_node *node, uint64_t cycles) {
    if (w->plans)
        ej_planner_node(w->planner, node)->poll_cycles = (uint32_t)EJ_MIN(cycles, POLL_CYCLES);
    return (work){1, true};
}

static work node_work(const poller *w, const ej_node *node) {
    const ej_planner *p = w->planner;
    work own = {ej_op_cycles(node->op)};
    if (node->op == EJ_OP_CALL) {
        own = (work){1 + p->uncounted_cycles[node->callee->id],
                     p->plan->func_polls[node->callee->id]};
        /* Calls alone can make a long run, by recursion or by doubling at each level. */
        if (node->callee->is_recursive)
            return counted(w, node, ej_region_size(&node->callee->body));
        return own.cycles > MOST_UNCOUNTED_CYCLES ? counted(w, node, own.cycles) : own;
    }
    for (uint32_t i = 0; i < ej_node_region_count(node); i++) {
        work inside = region_work(w, &node->regions[i]);
        own = (work){own.cycles + inside.cycles, own.polls || inside.polls};
    }
    if (!ej_node_is_loop(node) || ej_node_is_task(node) || ej_node_is_repeat(node)) return own;
    uint64_t trips = node->op == EJ_OP_FOR ? ej_for_length_up_to(node, POLL_CYCLES) : POLL_CYCLES;
    if (trips * own.cycles > MOST_UNCOUNTED_CYCLES) return counted(w, node, own.cycles);
    return (work){trips * own.cycles, own.polls};
}

static work region_work(const poller *w, const ej_region *region) {
    work total = {0};
    EJ_EACH(node, *region) {
        work own = node_work(w, *node);
        total = (work){total.cycles + own.cycles, total.polls || own.polls};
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
