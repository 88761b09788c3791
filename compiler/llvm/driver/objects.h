/* Generating x64 code, on several threads if there is enough of it. */
#ifndef EJ_COMPILER_OBJECTS_H
#define EJ_COMPILER_OBJECTS_H

#include "base/artifact.h"
#include "compiler/llvm/driver/unit.h"

/* Gives the artifact its image, imports and code offsets. `bitcode` is the unit's, or else empty
 * and is written if it is needed. The unit is then fit only to be disposed of. */
ej_status ej_objects_generate(const ej_unit *unit, ej_bytes *bitcode, ej_arena *arena,
                              ej_artifact *artifact);

#endif
