/* What each task needs of a CUDA grid: the size of its blocks, their shared memory, and a guess at
 * its number of iterations that the host can work out from the arguments. */
#ifndef EJ_COMPILER_GRIDS_H
#define EJ_COMPILER_GRIDS_H

#include "compiler/plan/tasks.h"

typedef struct {
    uint32_t *shared_offsets; /* by the id of shared storage */
    bool has_barriers;
} ej_grid_plan;

/* Fills each task's `grid`. If the module has barriers, shared memory starts with an i32 that no
 * array uses. */
ej_grid_plan ej_grids_plan(const ej_module *module, const ej_task_split *split, ej_indices *indices,
                           ej_arena *arena, ej_artifact *artifact);

#endif
