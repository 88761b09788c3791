/* Running a kernel's tasks on the CPU. */
#ifndef EJ_RUNTIME_TASKS_H
#define EJ_RUNTIME_TASKS_H

#include "runtime/loaded.h"

enum { EJ_MOST_ASSUMED_STACK_BYTES = 16 << 10 }; /* that any caller has to spare */

/* Runs them in order, going round each repeat, until one leaves a fault in the block's header. A
 * task that is predicted to be short runs on the calling thread, and a long loop on the pool. */
void ej_tasks_run(ej_code *code, ej_run *run);

#endif
