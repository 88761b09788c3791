/* Showing the stages of compiling a file of kernel text. */
#include "base/diag.h"
#include "base/stopwatch.h"
#include "compiler/text/text.h"
#include "jit/context.h"
#include "jit/kernel.h"
#include "jit/show.h"

static ej_status emit_kernel(ej_span source, const char *name, const ej_options *options,
                             const char *stages, ej_bytes *out, ej_diag *diag) {
    double began_ms = ej_clock_ms();
    ej_module *module;
    EJ_TRY(ej_text_parse(source, name, options, &module, diag));
    if (out->size) ej_bytes_format(out, "\n");
    ej_status status = ej_show_module(module, options, stages, began_ms, out, diag);
    ej_module_destroy(module);
    return status;
}

ej_status ej_emit_stages(const ej_options *given, const char *path, const char *kernel_name,
                         const char *stages, char **text, ej_diag *diag) {
    *text = NULL;
    ej_options options;
    EJ_TRY(ej_options_adopt(given, &options, diag));
    EJ_TRY(ej_stages_check(stages, diag));
    if (ej_stages_have(stages, "ptx")) options.arch = EJ_ARCH_CUDA;
    ej_bytes source = {0}, out = {0};
    ej_arena arena = {0};
    ej_name_list names = {0};
    ej_status status = ej_read_text_file(path, &source, diag);
    if (status == EJ_OK && !kernel_name)
        status = ej_text_kernel_names(ej_bytes_span(&source), &arena, &names, diag);
    /* Of a file with no kernels, the parser says so. */
    if (!names.count) EJ_PUSH(&arena, names, kernel_name);
    for (uint32_t i = 0; status == EJ_OK && i < names.count; i++)
        status = emit_kernel(ej_bytes_span(&source), names.items[i], &options, stages, &out, diag);

    if (status != EJ_OK) {
        ej_diag_quote(diag, path, ej_bytes_span(&source));
        ej_bytes_fini(&out);
    }
    if (status == EJ_OK) ej_bytes_extend(&out, 0); /* so that it is a string, even if empty */
    *text = out.data;
    ej_bytes_fini(&source);
    ej_arena_fini(&arena);
    return status;
}

ej_status ej_emit_file(const ej_options *options, const char *path, const char *kernel_name,
                       ej_emit_kind kind, char **text, ej_diag *diag) {
    static const char *const stages[] = {[EJ_EMIT_IR] = "ir",
                                         [EJ_EMIT_LLVM] = "llvm",
                                         [EJ_EMIT_ASM] = "asm",
                                         [EJ_EMIT_PTX] = "ptx",
                                         [EJ_EMIT_LOOPS] = "loops"};
    *text = NULL;
    if ((unsigned)kind >= EJ_COUNT_OF(stages))
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "%d is not an ej_emit_kind", (int)kind);
    return ej_emit_stages(options, path, kernel_name, stages[kind], text, diag);
}
