/* What LLVM is told of each target, and the passes that it runs for it. */
#ifndef EJ_COMPILER_TARGET_H
#define EJ_COMPILER_TARGET_H

#include <llvm-c/TargetMachine.h>

#include "emberjit/emberjit.h"

void ej_targets_initialise(void);

/* Notes the options' target in the module, so that its bitcode names it too. */
void ej_target_set(LLVMModuleRef module, const ej_options *options);

/* For the target that the module notes, whose data layout the module is given; or NULL. */
LLVMTargetMachineRef ej_target_create_machine(LLVMModuleRef module);

const char *ej_target_passes(const ej_options *options);

#endif
