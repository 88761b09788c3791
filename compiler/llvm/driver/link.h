/* Flattens ELF objects into an artifact's image, so that loading it needs no linker. */
#ifndef EJ_COMPILER_LINK_H
#define EJ_COMPILER_LINK_H

#include "base/artifact.h"

/* What the symbols of funcs start with. */
#define EJ_FUNC_PREFIX "func."

/* Fills the artifact's image, imports and code offsets from objects that LLVM has just written. */
ej_status ej_link_objects(const ej_span *objects, uint32_t count, ej_arena *arena,
                          ej_artifact *artifact, ej_diag *diag);

#endif
