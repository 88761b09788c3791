/* Putting a kernel's fault into words. */
#ifndef EJ_RUNTIME_FAULT_H
#define EJ_RUNTIME_FAULT_H

#include "base/artifact.h"

/* Gives the status of the site at `index`, and no location. `extents` are those of the array that
 * it indexes. */
ej_status ej_fault_describe(const ej_artifact *artifact, uint32_t index, const uint64_t *values,
                            const int32_t *extents, ej_diag *diag);

#endif
