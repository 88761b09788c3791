/* Loading is map, copy, fill the imports, protect. Running is a walk over the tasks, each of which
 * is predicted to be short or long: from its static cost, or if that varies, from its last run. */
#include "runtime/launch.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/diag.h"
#include "base/format.h"
#include "base/options.h"
#include "runtime/cpu/imports.h"
#include "runtime/overlap.h"
#include "runtime/scatter.h"
#include "runtime/slot.h"

typedef struct {
    ej_task_code *run;
    ej_task_kind kind;
    uint32_t lanes;
    bool cost_varies, has_scatters;
    _Atomic float iteration_cycles;
} loaded_task;

struct ej_code {
    EJ_VEC(loaded_task) tasks;
    ej_overlap_plan overlap;
    ej_artifact artifact;
    char *mapping; /* NULL if the image is empty */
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
    ej_artifact *artifact = &code->artifact;
    if (!ej_artifact_read(stored, &code->arena, artifact))
        return ej_fail(diag, EJ_ERROR_INTERNAL, "the compiled kernel is malformed");
    if (artifact->target > ej_cpu_best_target())
        return ej_fail(diag, EJ_ERROR_SYSTEM, "the code needs %s, which this CPU lacks",
                       ej_cpu_target_name(artifact->target));
    EJ_TRY(map_image(code, diag));
    EJ_EACH(task, artifact->tasks) {
        uint32_t lanes = task->kind == EJ_TASK_SERIAL ? 1 : task->lanes;
        EJ_PUSH(&code->arena, code->tasks,
                (loaded_task){(ej_task_code *)(code->mapping + task->code_offset), task->kind,
                              lanes, task->cost_varies, task->scatter_count > 0,
                              task->cost_varies ? INFINITY : (float)task->cost / (float)lanes});
    }
    ej_overlap_plan_init(&code->overlap, artifact, &code->arena);
    return EJ_OK;
}

ej_status ej_code_load(ej_span stored, ej_code **code, ej_diag *diag) {
    *code = ej_heap_alloc(sizeof **code);
    ej_status status = load(stored, *code, diag);
    if (status != EJ_OK) {
        ej_code_destroy(*code);
        *code = NULL;
    }
    return status;
}

void ej_code_destroy(ej_code *code) {
    if (!code) return;
    if (code->mapping) munmap(code->mapping, code->artifact.image.size);
    ej_arena_fini(&code->arena);
    free(code);
}

const ej_artifact *ej_code_artifact(const ej_code *code) { return &code->artifact; }

bool ej_code_needs_overlap(ej_code *code, const void *block) {
    return ej_overlap_found(&code->overlap, block);
}

/* Out of line, so that a short launch saves few registers and builds no ej_loop. */
__attribute__((noinline)) static void run_measured(const ej_code *code, loaded_task *task,
                                                   ej_block_header *header, int64_t iterations,
                                                   float cycles, ej_pool *pool) {
    ej_loop loop = {task->run,          header, iterations, task->lanes, cycles, task->cost_varies,
                    &header->fault_site};
    if (task->kind != EJ_TASK_PARALLEL || cycles <= EJ_SHORT_CYCLES) pool = NULL;
    const ej_task *described = &code->artifact.tasks.items[task - code->tasks.items];
    uint64_t ticks = task->has_scatters ? ej_scatter_run(&code->artifact, described, loop, pool)
                                        : ej_pool_run(pool, &loop);
    if (task->cost_varies && !header->fault_site)
        atomic_store_explicit(&task->iteration_cycles, (float)ticks / (float)iterations,
                              memory_order_relaxed);
}

bool ej_code_run(ej_code *code, void *block, ej_pool *pool, ej_long_run *long_run) {
    ej_block_header *header = memset(block, 0, offsetof(ej_block_header, seed));
    EJ_EACH(task, code->tasks) {
        int64_t iterations = task->kind == EJ_TASK_SERIAL ? 1 : header->iterations;
        if (iterations <= 0) continue;
        float cycles = (float)iterations * task->iteration_cycles;
        bool is_long = cycles > EJ_SHORT_CYCLES;
        if (is_long && long_run) {
            long_run->begin(long_run);
            long_run = NULL;
        }
        if (is_long || task->cost_varies || task->has_scatters)
            run_measured(code, task, header, iterations, cycles, pool);
        else
            task->run(block, 0, iterations, NULL);
        if (header->fault_site) return false;
    }
    return true;
}

static void describe_bad_index(const ej_code *code, const ej_site *site, const char *block,
                               ej_diag *diag) {
    ej_bytes bounds = {0};
    if (site->leaf < 0) {
        ej_bytes_format(&bounds, "a vector or matrix axis of length %u", site->extent);
    } else {
        const ej_leaf *leaf = &code->artifact.leaves.items[site->leaf];
        int64_t shape[EJ_MAX_AXES] = {0};
        for (uint32_t axis = 0; axis < leaf->ndim; axis++)
            shape[axis] = ej_slot_extent(block + leaf->offset, axis);
        ej_bytes_format(&bounds, "axis %u of `%s`, whose shape is ", site->axis, leaf->path);
        ej_format_shape(&bounds, shape, leaf->ndim);
    }
    ej_fail(diag, EJ_ERROR_INDEX,
            "index %" PRId64
            " is out of bounds for %s (check_out_of_bound=False turns index checks off)",
            (int64_t)((const ej_block_header *)block)->fault_values[0], bounds.data);
    ej_bytes_fini(&bounds);
}

uint32_t ej_code_describe_fault(const ej_code *code, const void *block, ej_diag *diag) {
    uint32_t index = ((const ej_block_header *)block)->fault_site - 1;
    const ej_site *site = &code->artifact.sites.items[index];
    if (site->status == EJ_ERROR_INDEX) {
        describe_bad_index(code, site, block, diag);
        return index;
    }
    ej_bytes message = {0};
    ej_format_values(&message, site->message, ((const ej_block_header *)block)->fault_values,
                     site->value_count);
    ej_fail(diag, site->status, "%s", message.data);
    ej_bytes_fini(&message);
    return index;
}
