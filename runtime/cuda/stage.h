/* Launching on a device with arrays that are on the host: they are copied in, and back if written.
 */
#ifndef EJ_RUNTIME_STAGE_H
#define EJ_RUNTIME_STAGE_H

#include "runtime/launch.h"

/* As ej_program_launch, and it waits. There is an origin for each leaf. */
ej_status ej_stage_launch(const ej_machine *machine, ej_program *program,
                          const ej_artifact *artifact, void *block, const ej_array_origin *origins,
                          ej_diag *diag);

#endif
