/* The entry point of the code generator. It lives, with LLVM, in a shared module of its own, which
 * is opened at the first cache miss and exports this one symbol. */
#ifndef EJ_COMPILER_BACKEND_H
#define EJ_COMPILER_BACKEND_H

#include "base/interrupt.h"
#include "compiler/ir/ir.h"

#define EJ_BACKEND_FILE "libemberjit_llvm.so" /* beside the library that opens it */
#define EJ_BACKEND_SYMBOL "ej_backend_entry"

typedef enum {
    EJ_PRODUCT_ARTIFACT,
    EJ_PRODUCT_BITCODE,
    EJ_PRODUCT_LLVM_TEXT,
    EJ_PRODUCT_ASSEMBLY,
    EJ_PRODUCT_TIMES, /* of making the others: see base/stopwatch.h */
    EJ_PRODUCT_COUNT
} ej_product;

typedef struct {
    /* A module that has been through ej_passes_run, and resolved options; or else the bitcode of an
     * earlier request, which gives the two kinds of text alone. */
    const ej_module *module;
    const ej_options *options;
    ej_span bitcode;
    ej_bytes
        *products[EJ_PRODUCT_COUNT]; /* appended to: an artifact with or without bitcode, or text */
    const ej_interrupt *interrupt;   /* may be NULL */
} ej_backend_request;

typedef struct {
    const char *build_id; /* must equal the caller's, since the IR is not a stable ABI */

    /* Many threads may call it at once. A fatal error inside LLVM becomes EJ_ERROR_INTERNAL. */
    ej_status (*generate)(const ej_backend_request *request, ej_diag *diag);
} ej_backend;

#endif
