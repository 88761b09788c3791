#include "runtime/cpu/tasks.h"

#include <stdatomic.h>

#include "base/stack.h"
#include "runtime/cpu/scatter.h"
#include "runtime/loaded.h"

/* A long task looks for an interrupt itself. This many trips of short ones are still soon over, and
 * a solver that needs fewer does not become a long run. */
enum { TRIPS_PER_POLL = 64 };

static const ej_task *stored_task(const ej_code *code, const ej_loaded_task *task) {
    return &code->artifact.tasks.items[task - code->tasks.items];
}

static uint64_t run_loop(const ej_code *code, const ej_loaded_task *task, const ej_loop *loop,
                         ej_pool *pool) {
    if (task->kind != EJ_TASK_PARALLEL || loop->cycles <= EJ_SHORT_CYCLES) pool = NULL;
    if (!task->has_scatters) return ej_pool_run(pool, loop);
    return ej_scatter_run(&code->artifact, stored_task(code, task), *loop, pool);
}

/* Out of line, so that a short launch saves few registers and builds no ej_loop. */
__attribute__((noinline)) static void run_measured(ej_code *code, ej_loaded_task *task,
                                                   int64_t iterations, float cycles, ej_run *run) {
    enum { TRIAL_SHARE = 16 };
    ej_block_header *header = run->launcher->block;
    ej_loop loop = {task->run,
                    header,
                    iterations,
                    task->lanes,
                    cycles,
                    task->cost_varies,
                    &run->watch,
                    stored_task(code, task)->has_long_shares,
                    stored_task(code, task)->cost};
    uint64_t ticks = 0;
    int64_t trial = iterations / TRIAL_SHARE / task->lanes * task->lanes;
    if (task->cost_varies && cycles <= EJ_SHORT_CYCLES && trial) {
        /* It was short last time, but other arguments can make it any length. */
        loop.iterations = trial;
        ticks = run_loop(code, task, &loop, NULL);
        loop.first = trial;
        loop.iterations = iterations - trial;
        if (ticks > EJ_SHORT_CYCLES / 4)
            loop.cycles = (float)ticks * (float)loop.iterations / (float)trial;
    }
    if (loop.cycles > EJ_SHORT_CYCLES) ej_run_begin_long(run);
    ticks += run_loop(code, task, &loop, code->machine->pool);
    ej_code_note_length(code, stored_task(code, task), iterations, ticks, run);
    if (task->cost_varies && !header->fault_site)
        atomic_store_explicit(&task->iteration_cycles, (float)ticks / (float)iterations,
                              memory_order_relaxed);
}

/* `may_repeat` is a constant in each caller, so that a plain launch pays nothing for repeats. */
__attribute__((always_inline)) static inline void run_tasks(ej_code *code, ej_run *run,
                                                            bool may_repeat) {
    ej_block_header *header = run->launcher->block;
    uint32_t trips = 0;
    for (ej_loaded_task *next = code->tasks.items, *end = next + code->tasks.count; next < end;) {
        ej_loaded_task *task = next++;
        int64_t iterations = task->kind == EJ_TASK_SERIAL ? 1 : header->iterations;
        if (iterations <= 0) continue;
        float cycles = (float)iterations * task->iteration_cycles;
        if (cycles > EJ_SHORT_CYCLES || task->cost_varies || task->has_scatters)
            run_measured(code, task, iterations, cycles, run);
        else
            task->run(header, 0, iterations, NULL);
        if (header->fault_site) return;
        if (!may_repeat || !stored_task(code, task)->repeated_tasks || header->skip_to) continue;
        if (++trips % TRIPS_PER_POLL == 0 && ej_watch_poll(&run->watch)) return;
        next -= stored_task(code, task)->repeated_tasks;
    }
}

typedef struct {
    ej_code *code;
    ej_run *run;
} general_run;

static void run_general(void *user) {
    const general_run *general = user;
    run_tasks(general->code, general->run, true);
}

void ej_tasks_run(ej_code *code, ej_run *run) {
    ((ej_block_header *)run->launcher->block)->launch.control = (uintptr_t)&run->watch;
    if (code->is_plain)
        run_tasks(code, run, false);
    else if (code->artifact.stack_bytes <= EJ_MOST_ASSUMED_STACK_BYTES)
        run_general(&(general_run){code, run});
    else if (ej_call_with_stack(run_general, &(general_run){code, run}, NULL) != EJ_OK)
        *run->watch.stop = EJ_NO_ROOM_FOR_STACK;
}
