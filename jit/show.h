/* Showing the stages of compiling a kernel. ej_emit_stages, in emberjit.h, lists them. */
#ifndef EJ_JIT_SHOW_H
#define EJ_JIT_SHOW_H

#include "compiler/ir/ir.h"

/* Fails unless each name in the list is that of a stage. */
ej_status ej_stages_check(const char *stages, ej_diag *diag);

bool ej_stages_have(const char *stages, const char *name);

/* Runs the passes on `module`, and appends the stages in the order that it goes through them. The
 * front end began to lower it at `began_ms`, by ej_clock_ms. */
ej_status ej_show_module(ej_module *module, const ej_options *options, const char *stages,
                         double began_ms, ej_bytes *out, ej_diag *diag);

#endif
