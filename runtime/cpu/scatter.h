/* Scatter-adds without atomics: each thread but the first adds into a zeroed copy of the array, and
 * the copies are added to it when the loop ends. */
#ifndef EJ_RUNTIME_SCATTER_H
#define EJ_RUNTIME_SCATTER_H

#include "runtime/cpu/pool.h"

/* Runs the loop of a task that has scatters: on copies where that pays, else with atomics. With no
 * pool, it runs on this thread and needs neither. Gives what ej_pool_run does. */
uint64_t ej_scatter_run(const ej_artifact *artifact, const ej_task *task, ej_loop loop,
                        ej_pool *pool);

#endif
