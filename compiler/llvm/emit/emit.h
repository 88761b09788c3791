/* The emitter, as the driver sees it. */
#ifndef EJ_COMPILER_EMIT_H
#define EJ_COMPILER_EMIT_H

#include <llvm-c/Core.h>

#include "compiler/plan/plan.h"

/* Fills `module`, and gives the plan's artifact with its sites. That lacks only its code. */
ej_artifact ej_emit_module(const ej_plan *plan, const ej_options *options, ej_arena *arena,
                           LLVMModuleRef module);

#endif
