/* Launching on a device with arrays that are on the host: they are copied in, and back if written.
 */
#ifndef EJ_RUNTIME_STAGE_H
#define EJ_RUNTIME_STAGE_H

#include "runtime/cuda/program.h"
#include "runtime/machine.h"

/* As ej_program_launch, and it waits. `is_on_host` has a flag for each leaf. */
ej_status ej_stage_launch(const ej_machine *machine, ej_program *program,
                          const ej_artifact *artifact, void *block, const bool *is_on_host,
                          ej_diag *diag);

#endif
