/* How many threads can run at once. */
#ifndef EJ_BASE_CPUS_H
#define EJ_BASE_CPUS_H

#include <sched.h>

static inline int ej_usable_cpus(void) {
    cpu_set_t cpus[8]; /* the kernel refuses a set smaller than its own, which has 8,192 at most */
    return sched_getaffinity(0, sizeof cpus, cpus) == 0 ? CPU_COUNT_S(sizeof cpus, cpus) : 1;
}

#endif
