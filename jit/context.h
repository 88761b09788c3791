/* The inside of a context, for this layer alone. */
#ifndef EJ_JIT_CONTEXT_H
#define EJ_JIT_CONTEXT_H

#include "cache/store.h"
#include "jit/jit.h"
#include "runtime/machine.h"

struct ej_context {
    ej_options options;
    ej_hash configuration; /* of the build and the options that change code */
    ej_store *store;
    ej_machine machine;
    ej_miss_visitor *on_miss;
    void *on_miss_user;
    void (*print)(const char *text, void *user); /* NULL for stdout */
    void *print_user;
    ej_arena arena; /* for the texts of the options */
};

/* A resolved copy of `given`, or of the defaults if that is NULL. */
ej_status ej_options_adopt(const ej_options *given, ej_options *options, ej_diag *diag);

#endif
