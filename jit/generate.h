/* Generating code with the LLVM module, which is opened at first use and never closed. */
#ifndef EJ_JIT_GENERATE_H
#define EJ_JIT_GENERATE_H

#include "compiler/llvm/backend.h"

/* As ej_backend.compile. */
ej_status ej_generate(ej_module *module, const ej_options *options, const ej_backend_output *output,
                      ej_diag *diag);

#endif
