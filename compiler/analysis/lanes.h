/* How values differ between the lanes of a vector loop, and where control flow does.
 *
 * A value's stride is what it gains from one lane to the next: 0 for a uniform value, a constant
 * for a linear one, or EJ_VARYING. A variable is uniform or varying. A construct diverges when some
 * lanes may be in it while others that entered are not, and so it needs a mask. */
#ifndef EJ_COMPILER_LANES_H
#define EJ_COMPILER_LANES_H

#include "compiler/ir/ir.h"

#define EJ_VARYING INT32_MIN

/* A func, as called with arguments of certain strides. */
typedef struct {
    const ej_func *func;
    int32_t *param_strides, *result_strides;
    struct ej_lane_cost *cost; /* NULL until it has been estimated */
} ej_instance;

enum { EJ_MAX_LANES = 64 }; /* a mask fits in 64 bits */

typedef struct ej_lanes ej_lanes;

/* Unless lanes `are_neighbours`, they run any iterations of a task, and each of its indices varies.
 */
ej_lanes *ej_lanes_create(const ej_module *module, bool are_neighbours, ej_arena *arena);

/* The queries below answer for the task or the instance that was analysed last. A task's last axis
 * runs across the lanes. A `for` in scalar code may stand for a task, if no loop around it is still
 * remembered. */
void ej_lanes_analyse_task(ej_lanes *lanes, const ej_node *task);
void ej_lanes_analyse_instance(ej_lanes *lanes, ej_instance *instance);
void ej_lanes_forget(ej_lanes *lanes, const ej_node *task);

/* A variable from outside a `for`, which the loop only folds values into. */
typedef struct {
    const ej_node *variable;
    ej_op op;
    bool is_ordered; /* a float sum, which takes at most one term from each iteration */
} ej_reduction_variable;
typedef EJ_VEC(ej_reduction_variable) ej_reduction_variables;

/* Analyses a `for` in scalar code as a task, in which each lane has its own copy of the variables;
 * and forgets that again. */
void ej_lanes_enter(ej_lanes *lanes, const ej_node *loop, const ej_reduction_variables *variables);
void ej_lanes_leave(ej_lanes *lanes, const ej_node *loop, const ej_reduction_variables *variables);

/* How many components further on each lane's access is than that of the lane before, or EJ_VARYING.
 * A variable that varies keeps the `lane_count` copies of each component together. */
int64_t ej_lanes_step(const ej_lanes *lanes, const ej_node *access, uint32_t lane_count);

int32_t ej_lanes_stride(const ej_lanes *lanes, const ej_node *node);
bool ej_lanes_diverges(const ej_lanes *lanes, const ej_node *construct);
bool ej_lanes_is_continued(const ej_lanes *lanes, const ej_node *loop);

/* Whether a store to a variable must keep the old value in lanes that are off. */
bool ej_lanes_needs_blend(const ej_lanes *lanes, const ej_node *store);

/* The instance that a call uses. Its parameters may be varying where the arguments are not. */
ej_instance *ej_lanes_instance(ej_lanes *lanes, const ej_node *call);

#endif
