/* What the planner's files share: plan.c walks the module, loops.c plans each loop, and accesses.c
 * each access. */
#ifndef EJ_COMPILER_PLANNER_H
#define EJ_COMPILER_PLANNER_H

#include "compiler/plan/choices.h"
#include "compiler/plan/cost.h"

/* The blocks and loops round the node being planned, from the inside out. */
typedef struct ej_enclosing {
    const struct ej_enclosing *outer;
    const ej_node *node;
} ej_enclosing;

typedef EJ_VEC(uint32_t) ej_function_numbers;

typedef struct {
    ej_plan *plan;
    const ej_options *options;
    ej_arena *arena;
    ej_chooser chooser;
    ej_sharing *sharing;
    ej_costs *costs;
    ej_function_numbers *callees; /* by func id: its plans so far */
    uint64_t *uncounted_cycles;   /* by func id: see polls.c */
    uint64_t local_bytes; /* of all the variables that have several components, in one lane */

    /* Where the walk is. */
    uint32_t function; /* its number in the plan */
    uint32_t lanes;
    const ej_node *task; /* the loop of the task, if it is in one */
    ej_task *launched;   /* what the runtime is told of that task */
    bool task_has_lanes, task_is_small, may_wait;
    bool keeps_rounding; /* of the task; in a func, of any task */
    const ej_enclosing *enclosing;
    uint32_t prefetched; /* accesses of this task so far */
} ej_planner;

/* The plan of a node of the current function, which is made at first use. */
ej_node_plan *ej_planner_node(ej_planner *p, const ej_node *node);

/* See ej_chooser_choose. */
uint32_t ej_planner_choose(ej_planner *p, const ej_node *node, ej_choice choice, uint32_t preferred,
                           ej_values legal);

/* Plans what is inside a construct. */
void ej_planner_enter(ej_planner *p, const ej_node *construct);

/* ---- loops.c ---- */

/* For the vectors and matrices that are indexed at run time. */
enum { EJ_MOST_CPU_STACK_BYTES = 1 << 20, EJ_MOST_GPU_STACK_BYTES = 1 << 17 };

/* Finds out which `for` loops in a task, or in a statement of serial code, may have lanes. */
void ej_plan_survey(ej_planner *p, const ej_node *root);

void ej_plan_task_loop(ej_planner *p, ej_task_plan *task);
void ej_plan_inner_loop(ej_planner *p, const ej_node *loop);

/* ---- polls.c ---- */

/* Plans where the current function looks for an interrupt. The first must come before. */
void ej_plan_polling_funcs(ej_planner *p);
void ej_plan_polls(ej_planner *p);

/* ---- accesses.c ---- */

/* Plans the first of `count` nodes, and any that go with it. Gives how many it planned. */
uint32_t ej_plan_accesses(ej_planner *p, ej_node *const *nodes, uint32_t count);

#endif
