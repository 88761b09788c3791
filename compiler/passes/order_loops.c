/* Honours the dependences that are certain in a parallel loop, by running their axes in order.
 *
 * In `for i, j { h[i, j] = h[i, j - 1] + 1 }`, j becomes a serial loop inside a parallel loop over
 * i. If every axis has such a dependence, the loop becomes an ordered one. It expects updates to
 * have been promoted, since atomics need no order. */
#include "compiler/analysis/sharing.h"
#include "compiler/passes/passes.h"

typedef struct {
    ej_module *module;
    const ej_options *options;
    ej_arena arena;
    ej_sharing *sharing;
    EJ_VEC(struct ordering {
        ej_node *task;
        uint32_t axes; /* a bit for each that must run in order */
    })
    orderings;
} orderer;

/* Threads that work together on a GPU see to their own order. */
static bool cooperates(const ej_summary *summary) {
    EJ_EACH(reference, summary->references)
        if (ej_access_storage(reference->access)->op == EJ_OP_SHARED) return true;
    return summary->has_thread_op;
}

static void judge(ej_node *task, void *user) {
    orderer *o = user;
    if (!ej_node_is_task(task) || ej_task_is_ordered(task, o->options) || task->allows_races)
        return;
    const ej_summary *summary = ej_sharing_analyse(o->sharing, task);
    uint32_t ordered = cooperates(summary) ? 0 : ej_sharing_certain_axes(o->sharing);
    if (!ordered) return;
    /* The parallel axes go outside. If that changes the order of the iterations, it must not matter
     * even to a dependence that is only possible, or to what is printed. */
    uint32_t all = (1u << ej_for_axes(task)) - 1, parallel = all & ~ordered;
    bool reorders = parallel & (parallel + 1);
    if (reorders && (summary->prints || ej_sharing_may_depend(o->sharing, parallel, NULL)))
        ordered = all;
    EJ_PUSH(&o->arena, o->orderings, (struct ordering){task, ordered});
}

void ej_pass_order_loops(ej_module *module, const ej_options *options) {
    orderer o = {module, options};
    o.sharing = ej_sharing_create(module, options, &o.arena);
    ej_region_walk(&module->kernel->body, judge, &o);
    EJ_EACH(found, o.orderings) {
        ej_node *task = found->task;
        task->block_dim = 0;
        if (found->axes == (1u << ej_for_axes(task)) - 1) {
            task->mode = EJ_FOR_ORDERED;
            task->has_dependence = true;
        } else {
            ej_for_nest_axes(module, task, found->axes);
        }
    }
    ej_arena_fini(&o.arena);
}
