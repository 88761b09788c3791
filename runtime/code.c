/* On x64, loading is map, copy, fill the imports, protect. */
#include "runtime/code.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/diag.h"
#include "base/options.h"
#include "runtime/cpu/imports.h"
#include "runtime/cpu/perf_map.h"
#include "runtime/cpu/tasks.h"
#include "runtime/loaded.h"

static ej_status cannot_map(ej_diag *diag) {
    return ej_fail(diag, errno == ENOMEM ? EJ_ERROR_MEMORY : EJ_ERROR_SYSTEM,
                   "cannot map memory for code: %s", strerror(errno));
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
    EJ_EACH(leaf, artifact->leaves) code->updates_arrays |= leaf->updates != EJ_UPDATES_NONE;
    ej_overlap_plan_init(&code->overlap, artifact, &code->arena);
    if (device) {
        ej_status status = ej_program_load(device, artifact, &code->program, diag);
        artifact->image = artifact->cubin = (ej_span){0};
        return status;
    }
    if (!ej_cpu_row(artifact->target)->runs_here())
        return ej_fail(diag, EJ_ERROR_SYSTEM, "the code needs %s, which this CPU lacks",
                       ej_cpu_target_name(artifact->target));
    EJ_TRY(map_image(code, diag));
    code->is_plain = !artifact->repeats && artifact->stack_bytes <= EJ_MOST_ASSUMED_STACK_BYTES;
    if (code->machine->has_perf_map) EJ_TRY(ej_perf_map_add(artifact, diag));
    EJ_EACH(task, artifact->tasks) {
        uint32_t lanes = task->kind == EJ_TASK_SERIAL ? 1 : task->lanes;
        EJ_PUSH(&code->arena, code->tasks,
                (ej_loaded_task){(ej_task_code *)(code->mapping + task->code_offset), task->kind,
                                 lanes, task->cost_varies, task->scatter_count > 0,
                                 task->cost_varies ? INFINITY : (float)task->cost / (float)lanes});
    }
    return EJ_OK;
}

ej_status ej_code_load(ej_span stored, ej_machine *machine, ej_code **code, ej_diag *diag) {
    *code = NULL;
    EJ_TRY(ej_heap_require(2 * stored.size, diag));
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

bool ej_code_suits_overlap(ej_code *code, const void *block) {
    return ej_overlap_is_as_assumed(&code->overlap, block);
}
