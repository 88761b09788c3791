/* On x64, loading is map, copy, fill the imports, protect. Running is a walk over the tasks, each
 * of which is predicted to be short or long: from its static cost, or if that varies, from its last
 * run. */
#include "runtime/launch.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/diag.h"
#include "base/options.h"
#include "base/stack.h"
#include "runtime/cpu/imports.h"
#include "runtime/cpu/perf_map.h"
#include "runtime/fault.h"
#include "runtime/overlap.h"
#include "runtime/scatter.h"

enum { MOST_ASSUMED_STACK_BYTES = 16 << 10 }; /* that any caller has to spare */

typedef struct {
    ej_task_code *run;
    ej_task_kind kind;
    uint32_t lanes;
    bool cost_varies, has_scatters;
    _Atomic float iteration_cycles;
} loaded_task;

struct ej_code {
    const ej_machine *machine;
    EJ_VEC(loaded_task) tasks;
    ej_overlap_plan overlap;
    ej_artifact artifact;
    char *mapping; /* NULL if the image is empty, or for CUDA */
    ej_program *program;
    ej_arena arena;
};

static ej_status cannot_map(ej_diag *diag) {
    return ej_fail(diag, EJ_ERROR_SYSTEM, "cannot map memory for code: %s", strerror(errno));
}

static ej_status map_image(ej_code *code, ej_diag *diag) {
    ej_span *image = &code->artifact.image;
    if (!image->size) return EJ_OK;
    char *mapping = mmap(NULL, image->size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (mapping == MAP_FAILED) return cannot_map(diag);
    image->data = code->mapping = memcpy(mapping, image->data, image->size);
    EJ_EACH(import, code->artifact.imports) {
        ej_imported_function *function = ej_import_find(import->name);
        if (!function)
            return ej_fail(diag, EJ_ERROR_INTERNAL, "the code calls %s, which the runtime lacks",
                           import->name);
        memcpy(mapping + import->offset, (const void *)&function, sizeof function);
    }
    return mprotect(mapping, image->size, PROT_READ | PROT_EXEC) == 0 ? EJ_OK : cannot_map(diag);
}

static ej_status load(ej_span stored, ej_code *code, ej_diag *diag) {
    ej_device *device = code->machine->device;
    ej_artifact *artifact = &code->artifact;
    if (!ej_artifact_read(stored, &code->arena, artifact))
        return ej_fail(diag, EJ_ERROR_INTERNAL, "the compiled kernel is malformed");
    if ((artifact->arch == EJ_ARCH_CUDA) != (device != NULL))
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "the code is for %s",
                       ej_option_choice(EJ_OPTION_ARCH, artifact->arch));
    ej_overlap_plan_init(&code->overlap, artifact, &code->arena);
    if (device) {
        ej_status status = ej_program_load(device, artifact, &code->program, diag);
        artifact->image = artifact->cubin = (ej_span){0};
        return status;
    }
    if (artifact->target > ej_cpu_best_target())
        return ej_fail(diag, EJ_ERROR_SYSTEM, "the code needs %s, which this CPU lacks",
                       ej_cpu_target_name(artifact->target));
    EJ_TRY(map_image(code, diag));
    if (code->machine->has_perf_map) EJ_TRY(ej_perf_map_add(artifact, diag));
    EJ_EACH(task, artifact->tasks) {
        uint32_t lanes = task->kind == EJ_TASK_SERIAL ? 1 : task->lanes;
        EJ_PUSH(&code->arena, code->tasks,
                (loaded_task){(ej_task_code *)(code->mapping + task->code_offset), task->kind,
                              lanes, task->cost_varies, task->scatter_count > 0,
                              task->cost_varies ? INFINITY : (float)task->cost / (float)lanes});
    }
    return EJ_OK;
}

ej_status ej_code_load(ej_span stored, const ej_machine *machine, ej_code **code, ej_diag *diag) {
    *code = ej_heap_alloc(sizeof **code);
    (*code)->machine = machine;
    ej_status status = load(stored, *code, diag);
    if (status != EJ_OK) {
        ej_code_destroy(*code);
        *code = NULL;
    }
    return status;
}

void ej_code_destroy(ej_code *code) {
    if (!code) return;
    ej_program_destroy(code->program);
    if (code->mapping) munmap(code->mapping, code->artifact.image.size);
    ej_arena_fini(&code->arena);
    free(code);
}

const ej_artifact *ej_code_artifact(const ej_code *code) { return &code->artifact; }

const ej_machine *ej_code_machine(const ej_code *code) { return code->machine; }
ej_program *ej_code_program(const ej_code *code) { return code->program; }

bool ej_code_needs_overlap(ej_code *code, const void *block) {
    return ej_overlap_found(&code->overlap, block);
}

static uint64_t run_loop(const ej_code *code, const loaded_task *task, const ej_loop *loop,
                         ej_pool *pool) {
    if (task->kind != EJ_TASK_PARALLEL || loop->cycles <= EJ_SHORT_CYCLES) pool = NULL;
    if (!task->has_scatters) return ej_pool_run(pool, loop);
    return ej_scatter_run(&code->artifact, &code->artifact.tasks.items[task - code->tasks.items],
                          *loop, pool);
}

/* Out of line, so that a short launch saves few registers and builds no ej_loop. */
__attribute__((noinline)) static void run_measured(const ej_code *code, loaded_task *task,
                                                   ej_block_header *header, int64_t iterations,
                                                   float cycles, ej_long_run **long_run) {
    enum { TRIAL_SHARE = 16 };
    ej_loop loop = {task->run,          header, iterations, task->lanes, cycles, task->cost_varies,
                    &header->fault_site};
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
    if (loop.cycles > EJ_SHORT_CYCLES && *long_run) {
        (*long_run)->begin(*long_run);
        *long_run = NULL;
    }
    if (!*long_run)
        loop.interrupt = &code->machine->interrupt; /* the caller is ready for anything */
    ticks += run_loop(code, task, &loop, code->machine->pool);
    if (task->cost_varies && !header->fault_site)
        atomic_store_explicit(&task->iteration_cycles, (float)ticks / (float)iterations,
                              memory_order_relaxed);
}

static inline void run_tasks(ej_code *code, ej_block_header *header, ej_long_run *long_run) {
    EJ_EACH(task, code->tasks) {
        int64_t iterations = task->kind == EJ_TASK_SERIAL ? 1 : header->iterations;
        if (iterations <= 0) continue;
        float cycles = (float)iterations * task->iteration_cycles;
        if (cycles > EJ_SHORT_CYCLES || task->cost_varies || task->has_scatters)
            run_measured(code, task, header, iterations, cycles, &long_run);
        else
            task->run(header, 0, iterations, NULL);
        if (header->fault_site) return;
    }
}

typedef struct {
    ej_code *code;
    ej_block_header *header;
    ej_long_run *long_run;
} deep_run;

static void run_deep(void *user) {
    const deep_run *run = user;
    run_tasks(run->code, run->header, run->long_run);
}

bool ej_code_run(ej_code *code, void *block, ej_long_run *long_run) {
    ej_block_header *header = memset(block, 0, offsetof(ej_block_header, fault_values));
    if (code->artifact.stack_bytes > MOST_ASSUMED_STACK_BYTES)
        ej_call_with_stack(run_deep, &(deep_run){code, header, long_run});
    else
        run_tasks(code, header, long_run);
    return !header->fault_site;
}

uint32_t ej_code_describe_fault(const ej_code *code, const void *block, ej_diag *diag) {
    const ej_block_header *header = block;
    if (header->fault_site == EJ_LOOP_INTERRUPTED) {
        ej_fail(diag, EJ_ERROR_INTERRUPTED, "interrupted");
        return 0;
    }
    const ej_site *site = &code->artifact.sites.items[header->fault_site - 1];
    size_t slot = site->status == EJ_ERROR_INDEX && site->leaf >= 0
                      ? code->artifact.leaves.items[site->leaf].offset
                      : 0;
    ej_fault_describe(&code->artifact, header->fault_site - 1, header->fault_values,
                      (const int32_t *)((const char *)block + slot + ej_slot_extent_offset(0)),
                      diag);
    return header->fault_site - 1;
}
