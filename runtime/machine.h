/* What kernels run on: the CPU's threads and, for CUDA, a device. */
#ifndef EJ_RUNTIME_MACHINE_H
#define EJ_RUNTIME_MACHINE_H

#include "runtime/cpu/pool.h"
#include "runtime/cuda/device.h"

/* Decides the random numbers: `position` counts the launches so far that have taken a seed. */
typedef struct {
    int64_t seed;
    _Atomic uint64_t position;
} ej_random_state;

typedef struct {
    ej_pool *pool;
    ej_device *device; /* NULL on x64 */
    ej_interrupt interrupt;
    ej_random_state random;
    bool has_perf_map;
    bool always_waits; /* for each kernel on the device, so that a fault is raised at its launch */
} ej_machine;

/* Takes resolved options, and makes their target the device's. Fails if this computer cannot run
 * what they ask for. */
ej_status ej_machine_init(ej_machine *machine, ej_options *options, ej_diag *diag);
void ej_machine_fini(ej_machine *machine);

/* Fails if the array is on a device that is not the machine's. */
ej_status ej_machine_require_reach(const ej_machine *machine, const ej_array *array, ej_diag *diag);

#endif
