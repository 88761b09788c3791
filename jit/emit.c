/* Showing the stages of compiling a file of kernel text. */
#include "base/diag.h"
#include "compiler/text/text.h"
#include "jit/context.h"
#include "jit/generate.h"
#include "jit/kernel.h"

static ej_status emit_kernel(ej_span source, const char *name, const ej_options *options,
                             ej_emit_kind kind, ej_bytes *out, ej_diag *diag) {
    ej_module *module;
    EJ_TRY(ej_text_parse(source, name, options, &module, diag));
    if (out->size) ej_bytes_format(out, "\n");
    ej_status status = ej_render_module(module, options, kind, out, diag);
    ej_module_destroy(module);
    return status;
}

ej_status ej_emit_file(const ej_options *given, const char *path, const char *kernel_name,
                       ej_emit_kind kind, char **text, ej_diag *diag) {
    *text = NULL;
    ej_options options;
    EJ_TRY(ej_options_adopt(given, &options, diag));
    if ((unsigned)kind > EJ_EMIT_LOOPS)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "%d is not an ej_emit_kind", (int)kind);
    if (kind == EJ_EMIT_PTX) options.arch = EJ_ARCH_CUDA;
    ej_bytes source = {0}, out = {0};
    ej_arena arena = {0};
    ej_name_list names = {0};
    ej_status status = ej_read_text_file(path, &source, diag);
    if (status == EJ_OK && !kernel_name)
        status = ej_text_kernel_names(ej_bytes_span(&source), &arena, &names, diag);
    /* Of a file with no kernels, the parser says so. */
    if (!names.count) EJ_PUSH(&arena, names, kernel_name);
    for (uint32_t i = 0; status == EJ_OK && i < names.count; i++)
        status = emit_kernel(ej_bytes_span(&source), names.items[i], &options, kind, &out, diag);

    if (status != EJ_OK) {
        ej_diag_quote(diag, path, ej_bytes_span(&source));
        ej_bytes_fini(&out);
    }
    *text = out.data;
    ej_bytes_fini(&source);
    ej_arena_fini(&arena);
    return status;
}
