/* Whether lanes pay: an estimate of a task's time with them and without. */
#ifndef EJ_COMPILER_LANE_COST_H
#define EJ_COMPILER_LANE_COST_H

#include "compiler/passes/lanes.h"

/* Why the task that `analysis` last saw is faster one iteration at a time than on `lanes` lanes of
 * 32 bits, or NULL if it is not. */
const char *ej_lanes_loss_reason(const ej_module *module, ej_lanes *analysis, const ej_node *task,
                                 uint32_t lanes, ej_arena *arena);

#endif
