/* An artifact on a device: compiling its PTX, loading it, launching it, and its faults. */
#ifndef EJ_RUNTIME_PROGRAM_H
#define EJ_RUNTIME_PROGRAM_H

#include "base/artifact.h"
#include "base/interrupt.h"
#include "runtime/cuda/device.h"

typedef struct ej_program ej_program;

/* Appends the cubin that the driver compiles from PTX, which ends in a NUL. */
ej_status ej_program_assemble(ej_device *device, ej_span ptx, ej_bytes *cubin, ej_diag *diag);

/* Loads the cubin, or the PTX if the driver refuses that. It borrows `artifact` for as long as it
 * lasts, but not its image or its cubin. */
ej_status ej_program_load(ej_device *device, const ej_artifact *artifact, ej_program **program,
                          ej_diag *diag);

/* Waits for its launches. */
void ej_program_destroy(ej_program *program);

/* What ej_device_take_fault gives for a fault of this program. */
void ej_program_set_owner(ej_program *program, void *owner);

/* Queues the tasks. If it `waits` for them, the block then has their results, output and fault, as
 * on x64. A program that repeats must wait, and asks `interrupt` between trips. */
ej_status ej_program_launch(ej_program *program, void *block, bool waits,
                            const ej_interrupt *interrupt, ej_diag *diag);

/* Whether a kernel that has finished failed; if so, how many launches have been queued since. */
bool ej_device_has_fault(const ej_device *device, uint64_t *launches_since);

/* Given a fault's owner and site, with the device locked so that the owner still exists. */
typedef void ej_fault_locator(void *owner, uint32_t site, ej_diag *diag, void *user);

/* Gives the status of the first fault since the last call, if a finished kernel had one. Once its
 * program is gone, it is not located. */
ej_status ej_device_take_fault(ej_device *device, ej_fault_locator *locate, void *user,
                               ej_diag *diag);

/* Roughly how many iterations a task has with these arguments, or 0 if there is no telling. */
int64_t ej_grid_guess(const ej_grid_needs *grid, const void *block);

#endif
