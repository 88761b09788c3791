/* Generating code with the LLVM module, which is opened at first use and never closed. */
#ifndef EJ_JIT_GENERATE_H
#define EJ_JIT_GENERATE_H

#include "compiler/llvm/backend.h"
#include "runtime/launch.h"

/* As ej_backend.compile. */
ej_status ej_generate(ej_module *module, const ej_options *options, const ej_backend_output *output,
                      ej_diag *diag);

ej_status ej_context_load(ej_context *context, ej_span artifact, ej_code **code, ej_diag *diag);

/* Runs the passes on `module`, generates its artifact, and loads that. */
ej_status ej_context_compile(ej_context *context, ej_module *module, ej_bytes *artifact,
                             ej_bytes *bitcode, ej_code **code, ej_diag *diag);

#endif
