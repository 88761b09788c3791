/* The cost model for lanes on a CPU: an estimate of a loop's time with them and without. It only
 * ranks plans, so a poor estimate costs time and never changes a result.
 *
 * A task whose inner loop walks along a row would gather, a row for each lane. There are two better
 * ways: leave the task scalar and give the inner loop the lanes, or move the rows through tiles. */
#ifndef EJ_COMPILER_COST_H
#define EJ_COMPILER_COST_H

#include "base/target.h"
#include "compiler/analysis/sharing.h"

typedef struct ej_costs ej_costs;

ej_costs *ej_costs_create(const ej_module *module, const ej_target *target, ej_lanes *analysis,
                          ej_sharing *sharing, ej_arena *arena);

/* Finds out what the `for` loops in a task or a statement allow and, if it `weighs`, what they
 * would gain. It runs both analyses on each of those loops. */
void ej_costs_survey(ej_costs *costs, const ej_node *root, bool weighs);

/* Why the task that `analysis` last saw is faster one iteration at a time, or NULL if it is not. */
const char *ej_costs_loss_reason(ej_costs *costs, const ej_node *task, bool is_ordered);

/* The variables that a surveyed `for` reduces into, if its iterations are otherwise independent, so
 * that it may have lanes when the code round it has none. Otherwise NULL. */
const ej_reduction_variables *ej_costs_if_independent(const ej_costs *costs, const ej_node *loop);
bool ej_costs_prefers_lanes(const ej_costs *costs, const ej_node *loop);

/* Whether, on the lanes last analysed, a load or store may go through a tile, and should. */
bool ej_costs_can_tile(const ej_costs *costs, const ej_node *access);
bool ej_costs_prefers_tile(const ej_costs *costs, const ej_node *access);

#endif
