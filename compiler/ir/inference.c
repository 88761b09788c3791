/* What one build of a kernel tells the next about its flexible variables. */
#include "compiler/ir/inference.h"

#include <string.h>

#include "base/types.h"

/* A build finds the types along a chain of assignments, but only one step back round a loop, and
 * the integers that only one store makes floats. */
enum { MAX_BUILDS = 100 };

static ej_dtype **slot_of(ej_inference *inference, ej_variable_key variable) {
    return (ej_dtype **)ej_table_slot(&inference->arena, &inference->types,
                                      (ej_span){&variable, sizeof variable});
}

ej_dtype ej_inference_type_of(ej_inference *inference, ej_variable_key variable) {
    const ej_dtype *found = inference->accepted.count ? *slot_of(inference, variable) : NULL;
    return found ? *found : EJ_VOID;
}

static void enter(ej_inference *inference, const ej_widening *widening) {
    ej_dtype **slot = slot_of(inference, widening->variable);
    ej_dtype dtype = *slot ? ej_dtype_promote(**slot, widening->dtype) : widening->dtype;
    *slot = ej_arena_copy(&inference->arena, &dtype, sizeof dtype);
}

static void accept(ej_inference *inference, ej_widening widening) {
    EJ_PUSH(&inference->arena, inference->accepted, widening);
    enter(inference, &widening);
}

static bool is_same_place(ej_location a, ej_location b) { return memcmp(&a, &b, sizeof a) == 0; }

bool ej_inference_widen(ej_inference *inference, ej_dtype from, ej_widening widening) {
    if (ej_dtype_is_float(from) == ej_dtype_is_float(widening.dtype)) {
        if (inference->builds >= MAX_BUILDS) return false;
        accept(inference, widening);
        inference->has_widened = true;
        return true;
    }
    EJ_EACH(store, inference->truncating)
        if (is_same_place(*store, widening.store)) return true;
    if (inference->builds >= MAX_BUILDS) return false;
    if (!inference->to_float.count ||
        is_same_place(inference->to_float.items[0].store, widening.store))
        EJ_PUSH(&inference->arena, inference->to_float, widening);
    return true;
}

static void begin_trial(ej_inference *inference, uint32_t progress) {
    inference->trial.is_open = true;
    inference->trial.first = inference->accepted.count;
    inference->trial.progress = progress;
    EJ_EACH(widening, inference->to_float) accept(inference, *widening);
}

/* Forgets the trial's types and all that followed from them. */
static void undo_trial(ej_inference *inference) {
    EJ_PUSH(&inference->arena, inference->truncating,
            inference->accepted.items[inference->trial.first].store);
    inference->trial.is_open = false;
    inference->accepted.count = inference->trial.first;
    inference->types = (ej_table){0};
    EJ_EACH(widening, inference->accepted) enter(inference, widening);
}

bool ej_inference_repeats(ej_inference *inference, bool has_failed) {
    uint32_t progress = has_failed ? inference->progress : UINT32_MAX;
    bool repeats = true;
    if (inference->trial.is_open && progress < inference->trial.progress &&
        inference->builds < MAX_BUILDS)
        undo_trial(inference);
    else if (!inference->has_widened && inference->to_float.count)
        begin_trial(inference, progress);
    else
        repeats = inference->has_widened;
    inference->builds++;
    inference->has_widened = false;
    inference->to_float.count = inference->progress = 0;
    return repeats;
}

void ej_inference_fini(ej_inference *inference) { ej_arena_fini(&inference->arena); }
