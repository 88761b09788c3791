/* The entry point of the code generator. It lives, with LLVM, in a shared module of its own, which
 * is opened at the first cache miss and exports this one symbol. */
#ifndef EJ_COMPILER_BACKEND_H
#define EJ_COMPILER_BACKEND_H

#include "compiler/ir/ir.h"

#define EJ_BACKEND_FILE "libemberjit_llvm.so" /* beside the library that opens it */
#define EJ_BACKEND_SYMBOL "ej_backend_entry"

/* The products wanted; leave the others NULL. Each is appended to. */
typedef struct {
    ej_bytes *artifact, *bitcode, *llvm_text, *assembly;
} ej_backend_output;

typedef struct {
    const char
        *build_id; /* must equal the caller's ej_build_id, since the IR is not a stable ABI */

    /* Takes a module that has been through ej_passes_run, and resolved options. Many threads may
     * call it at once. A fatal error inside LLVM becomes EJ_ERROR_INTERNAL. */
    ej_status (*compile)(ej_module *module, const ej_options *options,
                         const ej_backend_output *output, ej_diag *diag);
} ej_backend;

#endif
