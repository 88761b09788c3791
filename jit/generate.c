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
#include "base/stack.h"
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

ej_status ej_backend_ask(const ej_backend_request *request, ej_diag *diag) {
    const ej_backend *backend = opened_backend;
    if (!backend) {                         /* Threads that race here get the same module. */
        enum { LOADING_BYTES = 128 << 20 }; /* LLVM's constructors cannot report a failure */
        EJ_TRY(ej_heap_require(LOADING_BYTES, diag));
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
    ej_status status = backend->generate(request, diag);
    if (status == EJ_ERROR_MEMORY) ej_heap_fail(NULL); /* the module has a reserve of its own */
    return status;
}

typedef struct {
    ej_module *module;
    const ej_options *options;
    ej_diag *diag;
    ej_status status;
} rewriting;

static void run_passes(void *user) {
    rewriting *r = user;
    r->status = ej_passes_run(r->module, r->options, r->diag);
}

/* The wait for the back end polls for an interrupt, which may run anything, so it has no guard. */
static ej_status generate(ej_module *module, const ej_backend_request *request, ej_diag *diag) {
    rewriting r = {module, request->options, diag};
    EJ_TRY(ej_call_guarded(run_passes, &r, diag));
    EJ_TRY(r.status);
    return ej_backend_ask(request, diag);
}

static ej_status read_artifact(const ej_bytes *stored, ej_arena *arena, ej_artifact *artifact,
                               ej_diag *diag) {
    if (ej_artifact_read(ej_bytes_span(stored), arena, artifact)) return EJ_OK;
    return ej_fail(diag, EJ_ERROR_INTERNAL, "the compiled kernel is malformed");
}

ej_status ej_generate_artifact(ej_module *module, const ej_options *options, ej_bytes *stored,
                               ej_diag *diag) {
    ej_backend_request request = {module, options, .products = {[EJ_PRODUCT_ARTIFACT] = stored}};
    return generate(module, &request, diag);
}

ej_status ej_render_bitcode(ej_span bitcode, ej_emit_kind kind, ej_bytes *out, ej_diag *diag) {
    if (kind == EJ_EMIT_LOOPS)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "the lines of loops are in their source; use `compile`, or "
                       "ti.profiler.print_loop_report()");
    ej_backend_request request = {.bitcode = bitcode};
    request.products[kind == EJ_EMIT_LLVM ? EJ_PRODUCT_LLVM_TEXT : EJ_PRODUCT_ASSEMBLY] = out;
    return ej_backend_ask(&request, diag);
}

ej_status ej_context_load(ej_context *context, ej_span artifact, ej_code **code, ej_diag *diag) {
    return ej_code_load(artifact, &context->machine, code, diag);
}

/* Rewrites a stored artifact with its cubin, so that loading it compiles nothing. */
static ej_status add_cubin(ej_device *device, ej_bytes *stored, ej_diag *diag) {
    EJ_TRY(ej_heap_require(4 * stored->size, diag));
    ej_arena arena = {0};
    ej_artifact artifact;
    ej_bytes cubin = {0}, whole = {0};
    ej_status status = read_artifact(stored, &arena, &artifact, diag)
                           ?: ej_program_assemble(device, artifact.image, &cubin, diag);
    artifact.cubin = ej_bytes_span(&cubin);
    if (status == EJ_OK) status = ej_heap_require(3 * (stored->size + cubin.size), diag);
    if (status == EJ_OK) ej_artifact_write(&artifact, &whole);
    ej_bytes_fini(stored);
    *stored = whole;
    ej_bytes_fini(&cubin);
    ej_arena_fini(&arena);
    return status;
}

ej_status ej_context_compile(ej_context *context, ej_module *module, ej_bytes *artifact,
                             ej_bytes *bitcode, ej_code **code, ej_diag *diag) {
    ej_backend_request request = {module, &context->options,
                                  .products = {[EJ_PRODUCT_ARTIFACT] = artifact},
                                  &context->machine.interrupt};
    if (ej_store_folder(context->store)) request.products[EJ_PRODUCT_BITCODE] = bitcode;
    EJ_TRY(generate(module, &request, diag));
    if (context->machine.device) EJ_TRY(add_cubin(context->machine.device, artifact, diag));
    return ej_context_load(context, ej_bytes_span(artifact), code, diag);
}
