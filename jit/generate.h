/* Generating code with the LLVM module, which is opened at first use and never closed. */
#ifndef EJ_JIT_GENERATE_H
#define EJ_JIT_GENERATE_H

#include "compiler/llvm/backend.h"
#include "runtime/launch.h"

ej_status ej_backend_ask(const ej_backend_request *request, ej_diag *diag);

/* Appends stored bitcode as LLVM's text or, for any other kind, as its target's assembly. */
ej_status ej_render_bitcode(ej_span bitcode, ej_emit_kind kind, ej_bytes *out, ej_diag *diag);

/* Runs the passes on `module` and appends its artifact, for a target that need not be this
 * computer's. For CUDA it has no cubin. */
ej_status ej_generate_artifact(ej_module *module, const ej_options *options, ej_bytes *stored,
                               ej_diag *diag);

ej_status ej_context_load(ej_context *context, ej_span artifact, ej_code **code, ej_diag *diag);

/* Runs the passes on `module`, generates its artifact, and loads that. */
ej_status ej_context_compile(ej_context *context, ej_module *module, ej_bytes *artifact,
                             ej_bytes *bitcode, ej_code **code, ej_diag *diag);

#endif
