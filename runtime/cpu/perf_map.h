/* Names for loaded code, in the file where Linux's perf looks for them. */
#ifndef EJ_RUNTIME_PERF_MAP_H
#define EJ_RUNTIME_PERF_MAP_H

#include "base/artifact.h"

/* Takes an artifact whose image is the loaded one. */
ej_status ej_perf_map_add(const ej_artifact *artifact, ej_diag *diag);

#endif
