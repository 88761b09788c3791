/* LLVM's steps, with its errors as ours. A `diag` here starts clear, and keeps a failure. */
#ifndef EJ_COMPILER_UNIT_H
#define EJ_COMPILER_UNIT_H

#include <llvm-c/TargetMachine.h>

#include "base/diag.h"

/* A module, with all that LLVM needs to work on it. */
typedef struct {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMTargetMachineRef machine;
    ej_diag *diag;
} ej_unit;

/* Each starts one, with an empty module or with bitcode. Call ej_unit_fini even after a failure. */
ej_status ej_unit_init(ej_unit *unit, const char *name, const ej_options *options, ej_diag *diag);
ej_status ej_unit_init_from(ej_unit *unit, ej_span bitcode, ej_diag *diag);
void ej_unit_fini(ej_unit *unit);

ej_status ej_unit_verify(const ej_unit *unit);
ej_status ej_unit_run_passes(const ej_unit *unit, const char *passes);
void ej_unit_write_bitcode(const ej_unit *unit, ej_bytes *out);
void ej_unit_write_text(const ej_unit *unit, ej_bytes *out);

/* Changes the module, which is then fit only to be disposed of. */
ej_status ej_unit_generate(const ej_unit *unit, LLVMCodeGenFileType kind, ej_bytes *out);

#endif
