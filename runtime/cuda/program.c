#include "runtime/cuda/program.h"

#include <stdlib.h>
#include <string.h>

#include "base/format.h"
#include "base/stopwatch.h"
#include "runtime/cuda/state.h"
#include "runtime/fault.h"

/* The driver's numbers. */
enum {
    JIT_ERROR_LOG = 5,
    JIT_ERROR_LOG_BYTES = 6,
    INPUT_PTX = 1,
    LIMIT_STACK_BYTES = 0,
    FUNCTION_MOST_SHARED_BYTES = 8
};

enum {
    /* Iterations that differ in cost are balanced by giving the GPU many more blocks than fit on
     * it. Even ones get one wave, which sets each thread up once. */
    UNEVEN_WAVES = 64,
    UNGUESSED_WAVES = 4 /* for an uneven loop that may turn out to be short */
};

typedef struct {
    void *function;
    uint32_t most_blocks;
} loaded_task;

struct ej_program {
    ej_program *next, **back;
    ej_device *device;
    const ej_artifact *artifact;
    void *module, *owner;
    loaded_task tasks[];
};

/* ---- Loading ---- */

static ej_status link_ptx(ej_span ptx, ej_bytes *cubin, ej_diag *diag) {
    char log[1024] = "";
    int options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES};
    union {
        void *pointer;
        size_t number;
    } values[] = {{log}, {.number = sizeof log - 1}};
    void *link, *linked;
    size_t size;
    EJ_TRY(EJ_CU(cuLinkCreate_v2, EJ_COUNT_OF(options), options, (void **)values, &link));
    ej_status status =
        EJ_CU(cuLinkAddData_v2, link, INPUT_PTX, ptx.data, ptx.size, "kernel", 0, NULL, NULL);
    if (status == EJ_OK) status = EJ_CU(cuLinkComplete, link, &linked, &size);
    if (status == EJ_OK)
        ej_bytes_append(cubin, linked, size);
    else if (*log)
        ej_fail(diag, status, "the driver cannot compile the kernel: %s", log);
    int result = ej_driver.cuLinkDestroy(link);
    return status ?: ej_driver_check("cuLinkDestroy", result, diag);
}

/* Without the lock, since it takes long. */
ej_status ej_program_assemble(ej_device *device, ej_span ptx, ej_bytes *cubin, ej_diag *diag) {
    ej_device own = {.facts = device->facts, device->context, .lock = PTHREAD_MUTEX_INITIALIZER};
    return EJ_ON_DEVICE(&own, link_ptx(ptx, cubin, diag));
}

static ej_status load_task(ej_program *program, uint32_t index, const char *symbol, ej_diag *diag) {
    const ej_task *task = &program->artifact->tasks.items[index];
    const ej_device_facts *facts = &program->device->facts;
    loaded_task *loaded = &program->tasks[index];
    int shared_bytes = (int)task->grid.shared_bytes, resident;
    if (shared_bytes > facts->most_shared_bytes)
        return ej_fail(diag, EJ_ERROR_LIMIT,
                       "a loop of %s has %d bytes of shared arrays, but %s gives a block %d",
                       program->artifact->name, shared_bytes, facts->name,
                       facts->most_shared_bytes);
    EJ_TRY(EJ_CU(cuModuleGetFunction, &loaded->function, program->module, symbol));
    if (shared_bytes)
        EJ_TRY(
            EJ_CU(cuFuncSetAttribute, loaded->function, FUNCTION_MOST_SHARED_BYTES, shared_bytes));
    if (task->kind != EJ_TASK_PARALLEL) return EJ_OK;
    EJ_TRY(EJ_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &resident, loaded->function,
                 (int)(task->grid.block_dim ?: EJ_MOST_CHOSEN_THREADS), (size_t)shared_bytes));
    int waves = !task->cost_varies && !task->grid.cooperates ? 1
                : task->grid.scale                           ? UNEVEN_WAVES
                                                             : UNGUESSED_WAVES;
    loaded->most_blocks = (uint32_t)(EJ_MAX(resident, 1) * facts->multiprocessors * waves);
    return EJ_OK;
}

static ej_status make_room(ej_device *device, const ej_artifact *artifact, ej_diag *diag) {
    if (artifact->block_bytes > device->state_bytes) {
        char *larger, *old = device->state;
        EJ_TRY(ej_device_reserve(device, 2 * (size_t)artifact->block_bytes, &larger, diag));
        device->state = larger;
        device->state_bytes = 2 * (size_t)artifact->block_bytes;
        if (old) EJ_TRY(EJ_CU(cuMemFreeAsync, old, device->stream));
    }
    if (artifact->prints) {
        if (!device->output)
            EJ_TRY(ej_device_reserve(device, EJ_DEVICE_OUTPUT_BYTES, &device->output, diag));
        EJ_TRY(EJ_CU(cuMemcpyAsync, device->control + offsetof(ej_device_control, output),
                     (void *)&device->output, sizeof device->output, device->stream));
    }
    size_t stack_bytes = SIZE_MAX;
    if (artifact->stack_bytes) EJ_TRY(EJ_CU(cuCtxGetLimit, &stack_bytes, LIMIT_STACK_BYTES));
    if (stack_bytes >= artifact->stack_bytes) return EJ_OK;
    ej_status status = EJ_CU(cuCtxSetLimit, LIMIT_STACK_BYTES, artifact->stack_bytes);
    if (status != EJ_ERROR_MEMORY) return status;
    return ej_fail(diag, status,
                   "%s is out of memory for a stack of %u bytes for each of its threads; lower "
                   "cuda_stack_limit",
                   device->facts.name, artifact->stack_bytes);
}

static ej_status load(ej_program *program, ej_diag *diag) {
    const ej_artifact *artifact = program->artifact;
    ej_device *device = program->device;
    if ((program->next = device->programs)) program->next->back = &program->next;
    *(program->back = &device->programs) = program;

    ej_arena arena = {0}; /* a copy of the cubin is aligned, as an ELF file must be */
    void *module, *cubin = ej_arena_copy(&arena, artifact->cubin.data, artifact->cubin.size);
    ej_status status = EJ_OK;
    if (!artifact->cubin.size || ej_driver.cuModuleLoadData(&module, cubin) != 0)
        status = EJ_CU(cuModuleLoadData, &module, artifact->image.data);
    if (status == EJ_OK) program->module = module;
    for (uint32_t i = 0; status == EJ_OK && i < artifact->tasks.count; i++)
        status = load_task(program, i, ej_task_symbol(artifact, i, &arena), diag);
    ej_arena_fini(&arena);
    return status ?: make_room(device, artifact, diag);
}

ej_status ej_program_load(ej_device *device, const ej_artifact *artifact, ej_program **program,
                          ej_diag *diag) {
    *program = ej_heap_alloc(sizeof **program + artifact->tasks.count * sizeof(loaded_task));
    (*program)->device = ej_device_retain(device);
    (*program)->artifact = artifact;
    ej_status status = EJ_ON_DEVICE(device, load(*program, diag));
    if (status == EJ_OK) return EJ_OK;
    ej_program_destroy(*program);
    *program = NULL;
    return status;
}

void ej_program_set_owner(ej_program *program, void *owner) { program->owner = owner; }

/* ---- Faults ---- */

static ej_status describe_report(const ej_program *program, ej_diag *diag) {
    const ej_fault_report *report = program->device->report;
    return ej_fault_describe(program->artifact, report->fault_site - 1, report->values,
                             report->extents, diag);
}

bool ej_device_has_fault(const ej_device *device, uint64_t *launches_since) {
    if (ej_driver_is_inherited || !__atomic_load_n(&device->report->fault_site, __ATOMIC_ACQUIRE))
        return false;
    *launches_since = device->launches - device->report->launch_number;
    return true;
}

/* The lock keeps any kernel that could write the report next from being queued meanwhile. */
static ej_status free_report(ej_device *device, ej_diag *diag) {
    device->report->fault_site = 0;
    return EJ_CU(cuMemsetD32Async, device->control + offsetof(ej_device_control, is_report_taken),
                 0, 1, device->stream);
}

static ej_status take_fault(ej_device *device, ej_fault_locator *locate, void *user,
                            ej_diag *diag) {
    ej_fault_report *report = device->report;
    if (!report->fault_site) return EJ_OK; /* another thread has taken it */
    const ej_program *program = device->programs;
    while (program && (uintptr_t)program != report->code) program = program->next;
    ej_diag found = device->orphaned_fault;
    if (program) describe_report(program, &found);
    if (program && program->owner) locate(program->owner, report->fault_site - 1, &found, user);
    EJ_TRY(free_report(device, diag));
    if (diag) *diag = found;
    return found.status;
}

ej_status ej_device_take_fault(ej_device *device, ej_fault_locator *locate, void *user,
                               ej_diag *diag) {
    if (!ej_device_has_fault(device, &(uint64_t){0})) return EJ_OK;
    return EJ_ON_DEVICE(device, take_fault(device, locate, user, diag));
}

static ej_status unload(ej_program *program, ej_diag *diag) {
    ej_device *device = program->device;
    if (!program->module) return EJ_OK;
    EJ_TRY(EJ_CU(cuStreamSynchronize, device->stream));
    if (device->report->fault_site && device->report->code == (uintptr_t)program) {
        ej_diag found;
        describe_report(program, &found);
        ej_fail(&device->orphaned_fault, found.status, "in kernel %s: %s", program->artifact->name,
                found.message);
        device->report->code = 0;
    }
    return EJ_CU(cuModuleUnload, program->module);
}

void ej_program_destroy(ej_program *program) {
    if (!program) return;
    ej_device *device = program->device;
    ej_diag *diag = NULL; /* it fails only once the CUDA context is lost, and the module with it */
    (void)EJ_ON_DEVICE(device, unload(program, diag));
    if (program->back && !ej_driver_is_inherited) {
        pthread_mutex_lock(&device->lock);
        if ((*program->back = program->next)) program->next->back = program->back;
        pthread_mutex_unlock(&device->lock);
    }
    ej_device_release(device);
    free(program);
}

/* ---- Launching ---- */

int64_t ej_grid_guess(const ej_grid_needs *grid, const void *block) {
    int64_t guess = grid->scale;
    for (uint32_t i = 0; i < grid->factor_count; i++) {
        int32_t factor = *(const int32_t *)((const char *)block + grid->factors[i]);
        guess = EJ_MIN(guess * EJ_MAX(factor, 1), INT32_MAX);
    }
    return guess;
}

static ej_status launch_task(const ej_program *program, uint32_t index, char *block,
                             ej_diag *diag) {
    const ej_task *task = &program->artifact->tasks.items[index];
    const ej_grid_needs *grid = &task->grid;
    uint32_t threads = 1, blocks = 1;
    if (task->kind == EJ_TASK_PARALLEL) {
        threads = grid->block_dim ?: EJ_MOST_CHOSEN_THREADS;
        blocks = program->tasks[index].most_blocks;
    }
    if (task->kind == EJ_TASK_PARALLEL && grid->scale) {
        int64_t spread = 4 * (int64_t)program->device->facts.multiprocessors;
        int64_t guess = (ej_grid_guess(grid, block) - 1) / task->lanes + 1;
        /* A short loop gets smaller blocks, so that it reaches every multiprocessor evenly. */
        while (!grid->block_dim && threads > EJ_WARP_THREADS && guess < spread * threads)
            threads /= 2;
        blocks = (uint32_t)EJ_MIN((guess - 1) / threads + 1, blocks);
    }
    void *parameter = &((ej_block_header *)block)->launch;
    return EJ_CU(cuLaunchKernel, program->tasks[index].function, blocks, 1, 1, threads, 1, 1,
                 grid->shared_bytes, program->device->stream, &parameter, NULL);
}

/* False if there is no memory for the text. */
static bool format_output(const ej_artifact *artifact, const uint64_t *words, size_t count,
                          ej_bytes *out) {
    for (size_t i = 0; i < count && words[i] < artifact->sites.count;) {
        const ej_site *site = &artifact->sites.items[words[i]];
        if (site->value_count >= count - i) break;
        if (!ej_bytes_reserve(out, ej_format_most_bytes(site->message, site->value_count + 1)))
            return false;
        if (site->status == EJ_OK)
            ej_format_values(out, site->message, words + i + 1, site->value_count);
        else
            ej_bytes_format(out, "%c%u%c", EJ_SITE_MARK, (unsigned)words[i], EJ_SITE_MARK);
        i += 1 + site->value_count;
    }
    return true;
}

static ej_status collect_output(const ej_program *program, ej_bytes *out, ej_diag *diag) {
    ej_device *device = program->device;
    char *counter = device->control + offsetof(ej_device_control, output_bytes);
    uint64_t printed_bytes;
    EJ_TRY(ej_device_download(device, &printed_bytes, counter, sizeof printed_bytes, diag));
    if (!printed_bytes) return EJ_OK;
    EJ_TRY(EJ_CU(cuMemsetD8Async, counter, 0, sizeof printed_bytes, device->stream));
    size_t kept_bytes = EJ_MIN(printed_bytes, EJ_DEVICE_OUTPUT_BYTES);
    EJ_TRY(ej_heap_require(kept_bytes, diag));
    uint64_t *words = ej_heap_alloc(kept_bytes);
    ej_status status = ej_device_download(device, words, device->output, kept_bytes, diag);
    if (status == EJ_OK &&
        !format_output(program->artifact, words, kept_bytes / sizeof *words, out))
        status = ej_heap_fail(diag);
    free(words);
    if (status != EJ_OK || kept_bytes == printed_bytes) return status;
    return ej_fail(
        diag, EJ_ERROR_LIMIT,
        "%s has printed more than the %d values that a launch on a GPU can; it ran to its end",
        program->artifact->name, EJ_DEVICE_OUTPUT_BYTES / 8);
}

static ej_status collect(const ej_program *program, char *block, ej_diag *diag) {
    const ej_artifact *artifact = program->artifact;
    ej_device *device = program->device;
    ej_block_header *header = (ej_block_header *)block;
    if (artifact->results.count) {
        size_t end =
            EJ_LAST(artifact->results).offset + ej_type_bytes(EJ_LAST(artifact->results).type);
        EJ_TRY(EJ_CU(cuMemcpyAsync, block + artifact->slots_end,
                     device->state + artifact->slots_end, end - artifact->slots_end,
                     device->stream));
    }
    EJ_TRY(EJ_CU(cuStreamSynchronize, device->stream));
    if (device->report->fault_site && device->report->launch_number == header->launch.number) {
        header->fault_site = device->report->fault_site;
        memcpy(header->fault_values, device->report->values, sizeof header->fault_values);
        EJ_TRY(free_report(device, diag));
    }
    return artifact->prints ? collect_output(program, &header->output, diag) : EJ_OK;
}

/* Numbers a launch, and gives the device the slots that the parameter has no room for. */
static inline ej_status begin_launch(ej_program *program, char *block, ej_diag *diag) {
    const ej_artifact *artifact = program->artifact;
    ej_device *device = program->device;
    ej_block_header *header = (ej_block_header *)block;
    header->launch =
        (ej_launch_facts){header->launch.seed, (uintptr_t)device->state, (uintptr_t)device->control,
                          ++device->launches, (uintptr_t)program};
    if (ej_slots_are_passed(artifact)) return EJ_OK;
    return EJ_CU(cuMemcpyAsync, device->state + sizeof *header, header + 1,
                 artifact->slots_end - sizeof *header, device->stream);
}

static ej_status launch(ej_program *program, char *block, bool waits, ej_diag *diag) {
    EJ_TRY(begin_launch(program, block, diag));
    for (uint32_t i = 0; i < program->artifact->tasks.count; i++)
        EJ_TRY(launch_task(program, i, block, diag));
    return waits ? collect(program, block, diag) : EJ_OK;
}

/* ---- Repeats ---- */

/* Waits for the last task of a repeat, and tells whether another trip is due. */
static ej_status goes_round(ej_device *device, const ej_block_header *header, bool *is_due,
                            ej_diag *diag) {
    uint32_t skip_to;
    uint64_t failed_launch = 0;
    EJ_TRY(ej_device_download(device, &skip_to, device->state + offsetof(ej_block_header, skip_to),
                              sizeof skip_to, diag));
    if (device->report->fault_site) /* which may be that of an earlier launch */
        EJ_TRY(ej_device_download(device, &failed_launch,
                                  device->control + offsetof(ej_device_control, failed_launch),
                                  sizeof failed_launch, diag));
    *is_due = !skip_to && failed_launch != header->launch.number;
    return EJ_OK;
}

/* Other launches use the state while this one pauses, so its cells wait in the host's block. */
static ej_status save_state(const ej_program *program, char *block, ej_diag *diag) {
    const ej_artifact *artifact = program->artifact;
    size_t cells = artifact->slots_end;
    if (cells < artifact->block_bytes)
        EJ_TRY(ej_device_download(program->device, block + cells, program->device->state + cells,
                                  artifact->block_bytes - cells, diag));
    return artifact->prints ? collect_output(program, &((ej_block_header *)block)->output, diag)
                            : EJ_OK;
}

static ej_status restore_state(const ej_program *program, const char *block, ej_diag *diag) {
    ej_device *device = program->device;
    size_t cells = program->artifact->slots_end,
           size_bytes = program->artifact->block_bytes - cells;
    if (size_bytes)
        EJ_TRY(
            EJ_CU(cuMemcpyAsync, device->state + cells, block + cells, size_bytes, device->stream));
    return EJ_CU(cuMemsetD32Async, device->state + offsetof(ej_block_header, skip_to), 0, 1,
                 device->stream);
}

typedef struct {
    uint32_t task; /* the next to run */
    bool is_paused;
} progress;

/* Runs until the end, or pauses between two trips once it is time to look for an interrupt. */
static ej_status launch_stretch(ej_program *program, char *block, progress *at, ej_diag *diag) {
    const ej_artifact *artifact = program->artifact;
    double pause_ms = ej_clock_ms() + EJ_POLL_MS;
    EJ_TRY(begin_launch(program, block, diag));
    if (at->is_paused) EJ_TRY(restore_state(program, block, diag));
    at->is_paused = false;
    while (at->task < artifact->tasks.count) {
        uint32_t repeated_tasks = artifact->tasks.items[at->task].repeated_tasks;
        bool is_due = false;
        EJ_TRY(launch_task(program, at->task++, block, diag));
        if (repeated_tasks)
            EJ_TRY(goes_round(program->device, (ej_block_header *)block, &is_due, diag));
        if (!is_due) continue;
        at->task -= repeated_tasks;
        at->is_paused = ej_clock_ms() >= pause_ms;
        if (at->is_paused) return save_state(program, block, diag);
    }
    return collect(program, block, diag);
}

/* The interrupt may run anything, another launch included, so it is asked without the lock. */
__attribute__((noinline)) static ej_status
launch_repeating(ej_program *program, char *block, const ej_interrupt *interrupt, ej_diag *diag) {
    progress at = {0};
    for (;;) {
        EJ_TRY(EJ_ON_DEVICE(program->device, launch_stretch(program, block, &at, diag)));
        if (!at.is_paused) return EJ_OK;
        EJ_TRY(ej_interrupt_poll(interrupt, diag));
    }
}

ej_status ej_program_launch(ej_program *program, void *block, bool waits,
                            const ej_interrupt *interrupt, ej_diag *diag) {
    if (program->artifact->repeats) return launch_repeating(program, block, interrupt, diag);
    return EJ_ON_DEVICE(program->device, launch(program, block, waits, diag));
}
