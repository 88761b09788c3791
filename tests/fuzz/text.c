/* Kernel text: what parses must pass the verifier after each pass, and print as text that parses.
 */
#include "compiler/text/text.h"

#include "base/diag.h"
#include "base/options.h"
#include "compiler/passes/passes.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_KERNELS = 3 };

static void print_and_parse(const ej_module *module, const ej_options *options) {
    ej_bytes text = {0};
    ej_text_print(module, &text);
    ej_module *again;
    ej_diag diag;
    ej_status status = ej_text_parse(ej_bytes_span(&text), NULL, options, &again, &diag);
    if (status == EJ_OK) ej_module_destroy(again);
    if (status != EJ_OK) ej_diag_quote(&diag, "printed", ej_bytes_span(&text));
    fuzz_require(status == EJ_OK || status == EJ_ERROR_LIMIT, diag.message);
    ej_bytes_fini(&text);
}

static ej_status compile(ej_span text, const char *name, ej_diag *diag) {
    ej_options options = ej_options_default();
    options.arch = text.size % 2 ? EJ_ARCH_CUDA : EJ_ARCH_X64;
    options.verify_passes = options.debug = true;
    EJ_TRY(ej_options_resolve(&options, diag));
    ej_module *module;
    EJ_TRY(ej_text_parse(text, name, &options, &module, diag));
    ej_module_hash(module);
    ej_status status = ej_passes_run(module, &options, diag);
    if (status == EJ_OK) print_and_parse(module, &options);
    ej_module_destroy(module);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ej_span text = {data, size};
    ej_arena arena = {0};
    ej_name_list names = {0};
    ej_diag diag = {0};
    ej_status status = ej_text_kernel_names(text, &arena, &names, &diag);
    for (uint32_t i = 0; status == EJ_OK && i < EJ_MIN(names.count, MOST_KERNELS); i++)
        status = compile(text, names.items[i], &diag);
    if (status != EJ_OK) ej_diag_quote(&diag, "input", text);
    fuzz_require(status != EJ_ERROR_INTERNAL, diag.message);
    ej_arena_fini(&arena);
    return 0;
}
