/* The inside of loaded code, for the runtime alone. */
#ifndef EJ_RUNTIME_LOADED_H
#define EJ_RUNTIME_LOADED_H

#include "runtime/cpu/processor.h"
#include "runtime/launch.h"
#include "runtime/overlap.h"
#include "runtime/updaters.h"

/* What a launch on a CPU needs of a task, kept together. */
typedef struct {
    ej_task_code *run;
    ej_task_kind kind;
    uint32_t lanes;
    bool cost_varies, has_scatters;
    _Atomic float iteration_cycles; /* from its static cost or, if that varies, its last run */
} ej_loaded_task;

struct ej_code {
    ej_machine *machine;
    EJ_VEC(ej_loaded_task) tasks; /* on a CPU */
    ej_overlap_plan overlap;
    ej_artifact artifact;
    char *mapping;       /* NULL if the image is empty, or for CUDA */
    ej_program *program; /* for CUDA */
    bool updates_arrays;
    bool is_plain; /* on a CPU: it has no repeat, and any thread has the stack for it */
    _Atomic uint64_t warned_tasks;
    ej_arena arena;
};

/* What the runtime keeps while it runs one launch. */
typedef struct {
    ej_watch watch; /* first, so that its hook finds the rest */
    ej_launcher *launcher;
    uint32_t held_back; /* 1 + the site to warn of, or 0 */
    bool takes_turn;    /* with other threads' launches; only then is `updater` set */
    bool is_sole;       /* it is between ej_sole_thread_enter and ej_sole_thread_leave */
    ej_updater updater;
} ej_run;

/* Tells the launcher that what follows may take long, unless it has been told. */
void ej_run_begin_long(ej_run *run);

/* Notes a task's iterations, and its time if that is known, in case they call for a warning. A
 * launch gives at most one, so a second task's comes with the next. */
static inline void ej_code_note_length(ej_code *code, const ej_task *task, int64_t iterations,
                                       uint64_t ticks, ej_run *run) {
    enum { MOST_UNWARNED_ITERATIONS = 100000, MOST_UNWARNED_TICKS = 100 * EJ_TICKS_PER_MS };
    bool is_long = iterations > MOST_UNWARNED_ITERATIONS ||
                   (iterations > EJ_LEAST_SHARE && ticks > MOST_UNWARNED_TICKS);
    uint64_t bit = (uint64_t)1 << ((task - code->artifact.tasks.items) % 64);
    if (task->is_held_back && is_long && !run->held_back &&
        !(atomic_fetch_or(&code->warned_tasks, bit) & bit))
        run->held_back = 1 + task->site;
}

#endif
