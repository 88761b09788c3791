/* Loaded code with its source locations, and what a front end needs to launch it. */
#ifndef EJ_JIT_COMPILED_H
#define EJ_JIT_COMPILED_H

#include "runtime/launch.h"

typedef struct {
    ej_code *code;
    ej_location *site_locations; /* one for each of the artifact's sites */
    const char *counter;         /* the name of the one that counted it, such as "ir_hits" */
} ej_compiled;

void ej_compiled_fini(ej_compiled *compiled);

/* Changes the option `show`, which no key depends on, to stages that are known to be valid. */
void ej_context_set_show(ej_context *context, const char *stages);

/* Fails if the option `show` or `plan` is malformed, as making a context would. */
ej_status ej_options_check_texts(const ej_options *options, ej_diag *diag);

/* Resolved, and valid as long as the context. */
const ej_options *ej_context_options(const ej_context *context);
const ej_machine *ej_context_machine(const ej_context *context);

/* As ej_code_launch, and a fault's description has its location. */
static inline ej_status ej_compiled_launch(const ej_compiled *compiled, ej_launcher *launcher,
                                           ej_diag *diag) {
    ej_status status = ej_code_launch(compiled->code, launcher, diag);
    if (status != EJ_OK && diag && launcher->site != EJ_NO_SITE)
        diag->location = compiled->site_locations[launcher->site];
    return status;
}

#endif
