/* Flattens an ELF object into an artifact's image, so that loading it needs no linker. */
#ifndef EJ_COMPILER_LINK_H
#define EJ_COMPILER_LINK_H

#include "base/artifact.h"

/* Fills the artifact's image, imports and code offsets from an object that LLVM has just written.
 */
ej_status ej_link_object(ej_span object, ej_arena *arena, ej_artifact *artifact, ej_diag *diag);

#endif
