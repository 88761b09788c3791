#include "jit/generate.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/build_id.h"
#include "base/diag.h"
#include "compiler/passes/passes.h"
#include "jit/context.h"

static char backend_path[PATH_MAX + sizeof EJ_BACKEND_FILE] = EJ_BACKEND_FILE;
static const ej_backend *_Atomic opened_backend;

/* At load time, because the loader's name for this library may be relative to a working directory
 * that changes later. Its name for an executable is empty. */
__attribute__((constructor)) static void locate_backend(void) {
    Dl_info symbol;
    struct link_map *holder;
    char path[PATH_MAX];
    if (dladdr1(backend_path, &symbol, (void **)&holder, RTLD_DL_LINKMAP) &&
        realpath(*holder->l_name ? holder->l_name : "/proc/self/exe", path))
        snprintf(backend_path, sizeof backend_path, "%s/" EJ_BACKEND_FILE, dirname(path));
}

ej_status ej_generate(ej_module *module, const ej_options *options, const ej_backend_output *output,
                      ej_diag *diag) {
    const ej_backend *backend = opened_backend;
    if (!backend) { /* Threads that race here get the same module. */
        void *library = dlopen(backend_path, RTLD_NOW | RTLD_LOCAL);
        backend = library ? dlsym(library, EJ_BACKEND_SYMBOL) : NULL;
        if (!backend)
            return ej_fail(diag, EJ_ERROR_SYSTEM, "cannot open the code generator: %s", dlerror());
        if (strcmp(backend->build_id, ej_build_id) != 0)
            return ej_fail(diag, EJ_ERROR_SYSTEM,
                           "%s is from another build of emberjit than the one running",
                           backend_path);
        opened_backend = backend;
    }
    return backend->compile(module, options, output, diag);
}

ej_status ej_context_load(ej_context *context, ej_span artifact, ej_code **code, ej_diag *diag) {
    (void)context;
    return ej_code_load(artifact, code, diag);
}

ej_status ej_context_compile(ej_context *context, ej_module *module, ej_bytes *artifact,
                             ej_bytes *bitcode, ej_code **code, ej_diag *diag) {
    ej_backend_output output = {artifact, ej_store_folder(context->store) ? bitcode : NULL};
    EJ_TRY(ej_passes_run(module, &context->options, diag));
    EJ_TRY(ej_generate(module, &context->options, &output, diag));
    return ej_context_load(context, ej_bytes_span(artifact), code, diag);
}
