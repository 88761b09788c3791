/* Drives LLVM: emit, optimise, generate code, link. */
#ifndef EJ_COMPILER_PRODUCE_H
#define EJ_COMPILER_PRODUCE_H

#include "compiler/llvm/backend.h"

/* Serves a request on this thread, which a fatal error in LLVM does not return to. `diag` must
 * start clear. */
void ej_produce(const ej_backend_request *request, ej_diag *diag);

#endif
