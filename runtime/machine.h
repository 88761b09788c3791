/* What kernels run on: the CPU's threads and, for CUDA, a device. */
#ifndef EJ_RUNTIME_MACHINE_H
#define EJ_RUNTIME_MACHINE_H

#include "runtime/cpu/pool.h"

typedef struct ej_device ej_device;

typedef struct {
    ej_pool *pool;
    ej_device *device; /* NULL on x64 */
} ej_machine;

/* Takes resolved options, and makes their target the device's. Fails if this computer cannot run
 * what they ask for. */
ej_status ej_machine_init(ej_machine *machine, ej_options *options, ej_diag *diag);
void ej_machine_fini(ej_machine *machine);

#endif
