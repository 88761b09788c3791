#include "jit/show.h"

#include <string.h>

#include "base/diag.h"
#include "base/stack.h"
#include "base/stopwatch.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/plan.h"
#include "compiler/text/text.h"
#include "jit/generate.h"

#define OWN_STAGES "lowered, passes, ir, plan, loops, llvm, asm, ptx, times"
#define SEPARATORS ", "

/* ---- Lists of stages ---- */

/* Takes the next name off a list. It is empty at the end. */
static ej_span take_name(const char **list) {
    *list += strspn(*list, SEPARATORS);
    ej_span name = {*list, strcspn(*list, SEPARATORS)};
    *list += name.size;
    return name;
}

static bool has(const char *list, ej_span wanted) {
    for (ej_span name; (name = take_name(&list)).size;)
        if (name.size == wanted.size && memcmp(name.data, wanted.data, name.size) == 0) return true;
    return false;
}

bool ej_stages_have(const char *stages, const char *name) {
    return has(stages, (ej_span){name, strlen(name)});
}

ej_status ej_stages_check(const char *stages, ej_diag *diag) {
    ej_bytes passes = {0};
    for (size_t place = 0; ej_pass_name(place); place++)
        if (!place || !ej_stages_have(passes.data, ej_pass_name(place)))
            ej_bytes_format(&passes, "%s%s", place ? ", " : "", ej_pass_name(place));
    ej_span name = take_name(&stages);
    while (name.size && (has(OWN_STAGES, name) || has(passes.data, name)))
        name = take_name(&stages);
    ej_status status = EJ_OK;
    if (name.size)
        status = ej_fail(diag, EJ_ERROR_ARGUMENT,
                         "there is no stage '%.*s'; there are " OWN_STAGES ", and the passes %s",
                         (int)EJ_MIN(name.size, 80), (const char *)name.data, passes.data);
    ej_bytes_fini(&passes);
    return status;
}

/* ---- Showing ---- */

typedef struct {
    ej_module *module;
    const ej_options *options;
    const char *stages;
    double began_ms;
    ej_bytes *out;
    ej_diag *diag;
    ej_status status;
    ej_arena arena;
    ej_bytes times, artifact;
} showing;

/* Gives whether a stage is wanted. If others are too, it then starts that one with a heading. */
static bool begin(const showing *s, const char *stage) {
    if (!ej_stages_have(s->stages, stage)) return false;
    if (strcmp(s->stages, stage) != 0)
        ej_bytes_format(s->out, "# %s: %s\n", s->module->kernel->name, stage);
    return true;
}

static ej_status show_passes(showing *s) {
    ej_stopwatch watch = {&s->times, s->began_ms};
    ej_stopwatch_lap(&watch, "lower");
    if (begin(s, "lowered")) ej_text_print(s->module, s->out);
    for (size_t place = 0; ej_pass_name(place); place++) {
        const char *name = ej_pass_name(place);
        watch = ej_stopwatch_start(&s->times);
        EJ_TRY(ej_pass_run(place, s->module, s->options, s->diag));
        ej_stopwatch_lap(&watch, name);
        if (!ej_stages_have(s->stages, name) && !ej_stages_have(s->stages, "passes")) continue;
        ej_bytes_format(s->out, "# %s: after %s\n", s->module->kernel->name, name);
        ej_text_print(s->module, s->out);
    }
    if (begin(s, "ir")) ej_text_print(s->module, s->out);
    return EJ_OK;
}

static void print_loops(const ej_plan *plan, ej_bytes *out) {
    ej_bytes_format(out, "kernel %s\n", plan->artifact.name);
    for (uint32_t i = 0; i < plan->split.plans.count; i++) {
        const ej_task_plan *task = &plan->split.plans.items[i];
        if (!task->loop) continue;
        ej_bytes_format(out,
                        "  line %u: ", plan->module->locations.items[task->loop->location].line);
        ej_task_describe(&plan->artifact, &plan->artifact.tasks.items[i], task->reason, out);
        ej_bytes_format(out, "\n");
    }
}

static ej_status show_plan(showing *s) {
    if (!ej_stages_have(s->stages, "plan") && !ej_stages_have(s->stages, "loops")) return EJ_OK;
    ej_plan plan;
    EJ_TRY(ej_plan_create(s->module, s->options, &s->arena, &plan, s->diag));
    if (begin(s, "plan")) ej_plan_print(&plan, s->out);
    if (begin(s, "loops")) print_loops(&plan, s->out);
    return EJ_OK;
}

static ej_status show_product(const showing *s, ej_product product) {
    ej_backend_request request = {s->module, s->options};
    request.products[product] = s->out;
    return ej_backend_ask(&request, s->diag);
}

static ej_status show_all(showing *s) {
    EJ_TRY(show_passes(s));
    EJ_TRY(show_plan(s));
    if (begin(s, "llvm")) EJ_TRY(show_product(s, EJ_PRODUCT_LLVM_TEXT));
    if (begin(s, "asm") || begin(s, "ptx")) EJ_TRY(show_product(s, EJ_PRODUCT_ASSEMBLY));
    if (!ej_stages_have(s->stages, "times")) return EJ_OK;
    ej_backend_request request = {
        s->module, s->options,
        .products = {[EJ_PRODUCT_ARTIFACT] = &s->artifact, [EJ_PRODUCT_TIMES] = &s->times}};
    EJ_TRY(ej_backend_ask(&request, s->diag));
    ej_bytes_format(s->out, "# %s: times\n%s", s->module->kernel->name, s->times.data);
    return EJ_OK;
}

static void show_deep(void *user) { ((showing *)user)->status = show_all(user); }

ej_status ej_show_module(ej_module *module, const ej_options *options, const char *stages,
                         double began_ms, ej_bytes *out, ej_diag *diag) {
    showing s = {module, options, stages, began_ms, out, diag};
    ej_status status = ej_call_guarded(show_deep, &s, diag);
    ej_arena_fini(&s.arena);
    ej_bytes_fini(&s.times);
    ej_bytes_fini(&s.artifact);
    return status ?: s.status;
}
