/* Whether lanes pay: an estimate of a task's time with them and without.
 *
 * A task whose inner loop walks along a row would gather, a row for each lane. There are two better
 * ways: leave the task scalar and widen the inner loop, or move the rows through tiles. */
#ifndef EJ_COMPILER_LANE_COST_H
#define EJ_COMPILER_LANE_COST_H

#include "compiler/analysis/lanes.h"
#include "compiler/analysis/sharing.h"

typedef struct ej_lane_costs ej_lane_costs;

/* For `lanes` lanes of 32 bits. Weighing overwrites what both analyses hold. */
ej_lane_costs *ej_lane_costs_create(const ej_module *module, ej_lanes *analysis,
                                    ej_sharing *sharing, uint32_t lanes, ej_arena *arena);

/* Weighs the `for` loops in a task, or those in a step of serial code, the step included. */
void ej_lane_costs_weigh_inner(ej_lane_costs *costs, const ej_node *root);

/* Why the task that `analysis` last saw is faster one iteration at a time, or NULL if it is not. */
const char *ej_lane_costs_loss_reason(const ej_lane_costs *costs, const ej_node *task);

/* Whether this `for` should run across lanes when the code around it does not. */
bool ej_lane_costs_widens(const ej_lane_costs *costs, const ej_node *loop);

/* Analyses such a loop as a task, with a copy of each of its tallies' variables for each lane; and
 * forgets that again. */
void ej_lane_costs_enter(const ej_lane_costs *costs, const ej_node *loop);
void ej_lane_costs_leave(const ej_lane_costs *costs, const ej_node *loop);
const ej_tallies *ej_lane_costs_tallies(const ej_lane_costs *costs, const ej_node *loop);

/* Whether, on the lanes last analysed, this load or store should go through a tile. */
bool ej_lane_costs_tiles(const ej_lane_costs *costs, const ej_node *access);

#endif
