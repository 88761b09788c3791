/* The text of a plan, then a zero byte, then kernel text. The planner must follow the plan or
 * refuse it. What it then prints must be taken back, and give the same choices. */
#include "compiler/plan/plan.h"

#include <string.h>

#include "base/diag.h"
#include "base/options.h"
#include "compiler/passes/passes.h"
#include "compiler/text/text.h"
#include "tests/fuzz/fuzz.h"

/* Sets the option `plan` to the whole of the plan that the options give. */
static ej_status complete_plan(const ej_module *module, ej_options *options, ej_arena *arena,
                               ej_diag *diag) {
    ej_plan plan;
    EJ_TRY(ej_plan_create(module, options, arena, &plan, diag));
    ej_bytes text = {0};
    ej_plan_print(&plan, &text);
    options->plan = ej_arena_format(arena, "%s", text.data);
    ej_bytes_fini(&text);
    return EJ_OK;
}

static ej_status follow(ej_module *module, ej_options *options, ej_arena *arena, ej_diag *diag) {
    EJ_TRY(ej_passes_run(module, options, diag));
    EJ_TRY(complete_plan(module, options, arena, diag));
    options->plan_seed = 0;
    fuzz_require(complete_plan(module, options, arena, diag) == EJ_OK, diag->message);
    const char *first = options->plan;
    options->plan_seed = 1; /* which has nothing left to choose */
    fuzz_require(complete_plan(module, options, arena, diag) == EJ_OK, diag->message);
    fuzz_require(strcmp(first, options->plan) == 0, options->plan);
    return EJ_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *zero = size ? memchr(data, 0, size) : NULL;
    if (!zero) return -1;
    ej_options options = ej_options_default();
    options.arch = size % 4 == 3 ? EJ_ARCH_CUDA : EJ_ARCH_X64;
    ej_diag diag = {0};
    fuzz_require(ej_options_resolve(&options, &diag) == EJ_OK, diag.message);
    options.cpu_target = (ej_cpu_target[]){EJ_CPU_SSE42, EJ_CPU_AVX2, EJ_CPU_AVX512}[size % 3];
    options.plan = (const char *)data;
    options.plan_seed = size % 5 ? 0 : (int64_t)size;

    ej_arena arena = {0};
    ej_module *module;
    ej_span text = {zero + 1, size - (size_t)(zero + 1 - data)};
    ej_status status = ej_text_parse(text, NULL, &options, &module, &diag);
    if (status == EJ_OK) {
        status = follow(module, &options, &arena, &diag);
        ej_module_destroy(module);
    }
    fuzz_require(status != EJ_ERROR_INTERNAL, diag.message);
    ej_arena_fini(&arena);
    return 0;
}
