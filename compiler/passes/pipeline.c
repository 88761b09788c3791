/* The order of the passes. */
#include "base/diag.h"
#include "compiler/passes/passes.h"

#define PASS(name) {#name, ej_pass_##name}

static const struct {
    const char *name;
    void (*run)(ej_module *module, const ej_options *options);
} pipeline[] = {
    PASS(expand_random),
    /* Shrink each func first, so that the inliner sees its real size. */
    PASS(split_locals),
    PASS(simplify),
    PASS(prune),
    PASS(inline),
    /* Arguments that were constants may now make indices and branches constant. */
    PASS(simplify),
    PASS(split_locals),
    PASS(prune),
    PASS(simplify),
    PASS(drop_axes),
    PASS(simplify),
    PASS(promote_updates),
    PASS(prune),
    PASS(order_loops),
    PASS(demote_atomics),
    PASS(insert_checks),
    PASS(simplify),
    PASS(hoist_checks),
    PASS(shadow_counters),
    PASS(simplify),
    PASS(prune),
    PASS(group_stores),
    /* Last, since the planner takes its word for what lanes may do. */
    PASS(take_turns),
};

const char *ej_pass_name(size_t place) {
    return place < EJ_COUNT_OF(pipeline) ? pipeline[place].name : NULL;
}

ej_status ej_pass_run(size_t place, ej_module *module, const ej_options *options, ej_diag *diag) {
    pipeline[place].run(module, options);
    ej_diag found;
    if (!options->verify_passes || ej_module_verify(module, &found) == EJ_OK) return EJ_OK;
    return ej_fail(diag, found.status, "after %s: %s", pipeline[place].name, found.message);
}

ej_status ej_passes_run(ej_module *module, const ej_options *options, ej_diag *diag) {
    for (size_t place = 0; ej_pass_name(place); place++)
        EJ_TRY(ej_pass_run(place, module, options, diag));
    return EJ_OK;
}
