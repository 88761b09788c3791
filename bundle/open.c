/* Making a pipeline from a description: choosing a target, loading each stage, and deciding which
 * ports and buffers are one memory.
 *
 * An output is its stage's buffer, and a connected input is the output that feeds it. A stage reads
 * an input where it is, unless it writes that buffer or gives it as an output; then the input is
 * copied in first. Feedback is copied when the tick ends, unless a stage feeds a buffer to itself.
 */
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "bundle/pipeline.h"
#include "runtime/buffer.h"
#include "runtime/transfer.h"

/* ---- The target ---- */

/* From 1, by how new it is; 0 if this machine cannot run it. */
static long rank_of(const char *target, const ej_device *device) {
    if (device) {
        long number = strncmp(target, "sm_", 3) == 0 ? strtol(target + 3, NULL, 10) : 0;
        return number <= ej_device_describe(device)->capability ? number : 0;
    }
    for (ej_cpu_target level = ej_cpu_best_target(); level; level--)
        if (strcmp(target, ej_cpu_target_name(level)) == 0) return level;
    return 0;
}

static bool is_wanted(const char *target, const char *wanted) {
    const char *arch = strncmp(target, "sm_", 3) == 0 ? "cuda" : "x64";
    return !wanted || strcmp(wanted, arch) == 0 || strcmp(wanted, target) == 0;
}

static const char *best_of(const ej_stage_file *file, const char *wanted, const ej_device *device) {
    const char *best = NULL;
    EJ_EACH(program, file->programs) {
        if (is_wanted(program->target, wanted) &&
            rank_of(program->target, device) > (best ? rank_of(best, device) : 0))
            best = program->target;
    }
    return best;
}

static ej_status refuse_targets(const ej_stage_file *file, const char *wanted,
                                const ej_device *device, ej_diag *diag) {
    ej_bytes text = {0};
    EJ_EACH(program, file->programs)
        ej_bytes_format(&text, "%s%s", text.size ? ", " : "it has code for ", program->target);
    if (wanted) ej_bytes_format(&text, "; the target asked for is %s", wanted);
    ej_bytes_format(&text, "; the best that this CPU runs is %s",
                    ej_cpu_target_name(ej_cpu_best_target()));
    if (device)
        ej_bytes_format(&text, ", and the GPU is sm_%d", ej_device_describe(device)->capability);
    ej_fail(diag, EJ_ERROR_ARGUMENT, "%s", text.data);
    ej_bytes_fini(&text);
    return EJ_ERROR_ARGUMENT;
}

/* `file` is that of any stage of kernels. */
static ej_status choose_target(ej_pipeline *p, const ej_stage_file *file,
                               const ej_pipeline_options *options, ej_diag *diag) {
    const char *wanted = options->target, *on_cpu = best_of(file, wanted, NULL), *on_gpu = NULL;
    bool may_use_gpu = false;
    EJ_EACH(program, file->programs)
        may_use_gpu |= is_wanted(program->target, "cuda") && is_wanted(program->target, wanted);
    ej_device *device = NULL;
    ej_status status = may_use_gpu ? ej_device_create(options->cuda_device, &device, diag) : EJ_OK;
    if (device) on_gpu = best_of(file, wanted, device);
    if (!on_gpu) {
        if (status == EJ_OK && !on_cpu) status = refuse_targets(file, wanted, device, diag);
        ej_device_release(device);
        if (!on_cpu) return status;
    }
    p->target = ej_arena_format(&p->arena, "%s", on_gpu ?: on_cpu);
    if (!on_gpu) return EJ_OK;
    p->machine.device = device;
    return ej_device_set_stream(device, options->cuda_stream, diag);
}

/* ---- Memory ---- */

static ej_memory *add_memory(ej_pipeline *p, size_t size_bytes, ej_span initial) {
    ej_memory *memory = EJ_NEW(&p->arena, ej_memory, 1);
    *memory = (ej_memory){.size_bytes = size_bytes, .initial = initial};
    EJ_PUSH(&p->arena, p->memories, memory);
    return memory;
}

ej_status ej_memory_restore(const ej_memory *memory, const ej_machine *machine, ej_diag *diag) {
    ej_array to = ej_bytes_on(machine, memory->data, memory->size_bytes),
             from = ej_bytes_on(&(ej_machine){0}, (char *)memory->initial.data, memory->size_bytes);
    return memory->initial.size ? ej_transfer_copy(machine, &to, &from, diag)
                                : ej_transfer_fill(machine, &to, (ej_span){"", 1}, diag);
}

/* As rows, so that it gets the padding that the recorded arrays had. */
static ej_status allocate(ej_pipeline *p, ej_memory *memory, ej_diag *diag) {
    enum { LEAST_ROW_BYTES = 1024 };
    size_t row = EJ_MAX(memory->reach_bytes, LEAST_ROW_BYTES);
    ej_array rows;
    EJ_TRY(ej_array_allocate(p->machine.device, EJ_U8, 2,
                             (int64_t[]){(int64_t)(memory->size_bytes / row + 1), (int64_t)row},
                             &rows, &memory->buffer, diag));
    memory->data = memory->own = rows.data;
    ej_span *initial = &memory->initial;
    if (!initial->size) return EJ_OK;
    EJ_TRY(ej_memory_restore(memory, &p->machine, diag));
    if (!memory->can_change) return EJ_OK;
    if (!(memory->kept_initial = malloc(initial->size)))
        return ej_fail(diag, EJ_ERROR_MEMORY, "there is no memory for %zu bytes of initial values",
                       initial->size);
    initial->data = memcpy(memory->kept_initial, initial->data, initial->size);
    return EJ_OK;
}

/* A GPU repeats a byte or a word by itself. Any other element would be uploaded at each tick, which
 * a graph cannot hold; so the fill becomes a copy of memory that is filled once. */
static ej_status replace_fills(ej_pipeline *p, ej_steps *steps, ej_diag *diag) {
    EJ_EACH(step, steps->list) {
        size_t width = step->element.size;
        if (step->kind != EJ_BUNDLE_FILL || width == 1 ||
            (width == 4 && step->to.offset_bytes % 4 == 0))
            continue;
        ej_use *filled = EJ_NEW(&p->arena, ej_use, 1);
        filled->memory = add_memory(p, step->size_bytes, (ej_span){0});
        EJ_TRY(allocate(p, filled->memory, diag));
        EJ_TRY(ej_device_fill(p->machine.device, filled->memory->data, step->size_bytes,
                              step->element, diag));
        step->kind = EJ_BUNDLE_COPY;
        step->from = (ej_buffer_position){filled};
    }
    return EJ_OK;
}

/* ---- Stages ---- */

/* The memory that a port has whatever its stage does with it. */
static ej_memory *memory_for(ej_pipeline *p, const ej_port_description *port) {
    return port->port.role == EJ_PORT_CONNECTED
               ? p->port_memories[port->source]
               : add_memory(p, ej_array_bytes(&port->port.array), port->initial);
}

static ej_status check_ports(const ej_stage_description *stage, const ej_port_description *ports,
                             const ej_stage_file *file, ej_diag *diag) {
    if (file->input_count != stage->input_count ||
        file->ports.count != stage->input_count + stage->output_count)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "it has %u inputs and %u outputs, but is described with %u and %u",
                       file->input_count, file->ports.count - file->input_count, stage->input_count,
                       stage->output_count);
    EJ_EACH(stored, file->ports) {
        const ej_port_description *port = ports++;
        if (strcmp(stored->name, port->own_name) != 0 ||
            !ej_ports_agree(&stored->array, &port->port.array))
            return ej_fail(diag, EJ_ERROR_ARGUMENT,
                           "its port `%s` of %s is described as `%s` of %s", stored->name,
                           ej_port_type_name(&stored->array).text, port->own_name,
                           ej_port_type_name(&port->port.array).text);
    }
    return EJ_OK;
}

static void place_buffers(ej_pipeline *p, const ej_description *d, uint32_t index,
                          const ej_stage_file *file, ej_use *uses) {
    uint32_t first = d->stages.items[index].first_port;
    const ej_stored_port *stored = file->ports.items;
    ej_memory **memories = p->port_memories + first;
    for (uint32_t i = 0; i < file->buffers.count; i++)
        if (uses[i].is_written || !file->buffers.items[i].is_input)
            uses[i].memory =
                add_memory(p, file->buffers.items[i].size_bytes, file->buffers.items[i].initial);
    for (uint32_t i = file->input_count; i < file->ports.count; i++) {
        ej_use *use = &uses[stored[i].buffer];
        if (!use->memory)
            use->memory = add_memory(p, ej_array_bytes(&stored[i].array), (ej_span){0});
        memories[i] = use->memory;
    }
    for (uint32_t i = 0; i < file->input_count; i++) {
        const ej_port_description *port = &d->ports.items[first + i];
        ej_use *use = &uses[stored[i].buffer];
        if (port->port.role == EJ_PORT_FEEDBACK && use->memory &&
            p->port_memories[port->source] == use->memory) {
            memories[i] = use->memory;
            use->memory->initial = port->initial;
            continue;
        }
        memories[i] = memory_for(p, port);
        if (use->memory)
            ej_steps_add_copy(&p->stages[index].before, use->memory, memories[i], &p->arena);
        else
            use->memory = memories[i];
    }
    for (ej_use *use = uses; use < uses + file->buffers.count; use++) {
        use->memory->can_change |= use->is_written;
        use->memory->reach_bytes = EJ_MAX(use->memory->reach_bytes, use->reach_bytes);
    }
}

static ej_status load_stage(ej_pipeline *p, const ej_description *d, uint32_t index,
                            const ej_stage_file *file, const ej_pipeline_options *options,
                            ej_diag *diag) {
    const ej_stage_description *described = &d->stages.items[index];
    uint32_t first = described->first_port;
    ej_stage *stage = &p->stages[index];
    stage->name = ej_arena_format(&p->arena, "%s", described->name);
    if (described->is_onnx) {
        for (uint32_t i = first; i < first + described->input_count + described->output_count; i++)
            p->port_memories[i] = memory_for(p, &d->ports.items[i]);
        return ej_model_create(described, d->ports.items + first, p->ports + first, options,
                               &stage->model, diag);
    }
    EJ_TRY(check_ports(described, file->ports.count ? &d->ports.items[first] : NULL, file, diag));
    const ej_stored_program *chosen = NULL;
    EJ_EACH(program, file->programs) {
        if (strcmp(program->target, p->target) == 0) chosen = program;
    }
    if (!chosen)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "it has no code for %s, as other stages have",
                       p->target);
    ej_use *uses = EJ_NEW(&p->arena, ej_use, file->buffers.count);
    EJ_TRY(ej_steps_load(&stage->steps, stage->name, file, chosen->body, uses, &p->machine,
                         &p->arena, diag));
    place_buffers(p, d, index, file, uses);
    return p->machine.device ? replace_fills(p, &stage->steps, diag) : EJ_OK;
}

/* ---- The whole ---- */

static ej_status load(ej_pipeline *p, const ej_description *d, const ej_pipeline_options *options,
                      ej_arena *scratch, ej_diag *diag) {
    ej_stage_file *files = EJ_NEW(scratch, ej_stage_file, p->stage_count);
    for (uint32_t i = 0; i < p->stage_count; i++) {
        const ej_stage_description *stage = &d->stages.items[i];
        if (stage->is_onnx) continue;
        EJ_TRY(ej_fail_within(ej_stage_file_read(stage->file, scratch, &files[i], diag), diag, "%s",
                              stage->file_name));
        if (!p->target) EJ_TRY(choose_target(p, &files[i], options, diag));
    }
    if (!p->target) p->target = "x64";
    for (uint32_t i = 0; i < p->port_count; i++) {
        p->ports[i] = d->ports.items[i].port;
        p->ports[i].name = ej_arena_format(&p->arena, "%s", p->ports[i].name);
        p->ports[i].array.on_device = p->machine.device != NULL;
    }
    for (uint32_t i = 0; i < p->stage_count; i++)
        EJ_TRY(ej_fail_within(load_stage(p, d, i, &files[i], options, diag), diag, "%s",
                              d->stages.items[i].file_name));
    for (uint32_t i = 0; i < p->port_count; i++) {
        ej_memory *memory = p->port_memories[i],
                  *source = p->port_memories[d->ports.items[i].source];
        memory->can_change = p->ports[i].role != EJ_PORT_INPUT;
        if (p->ports[i].role == EJ_PORT_FEEDBACK && source != memory)
            ej_steps_add_copy(&p->stages[p->stage_count].steps, memory, source, &p->arena);
    }
    EJ_EACH(memory, p->memories) {
        if (!(*memory)->buffer) EJ_TRY(allocate(p, *memory, diag));
    }
    for (uint32_t i = 0; i < p->port_count; i++) p->ports[i].array.data = p->port_memories[i]->data;
    return p->machine.device ? ej_device_wait(p->machine.device, diag) : EJ_OK;
}

ej_status ej_pipeline_create(const ej_description *d, const ej_pipeline_options *options,
                             ej_pipeline **pipeline, ej_diag *diag) {
    *pipeline = NULL;
    if (options->cpu_max_num_threads < 0 || options->cuda_device < 0)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "cpu_max_num_threads and cuda_device cannot be negative");
    EJ_TRY(ej_heap_require(d->arena.total_bytes, diag)); /* for what it keeps of each port */
    ej_pipeline *p = ej_heap_alloc(sizeof *p);
    p->machine.pool = ej_pool_create(options->cpu_max_num_threads);
    p->stage_count = d->stages.count;
    p->port_count = d->ports.count;
    p->stages = EJ_NEW(&p->arena, ej_stage, p->stage_count + 1);
    p->ports = EJ_NEW(&p->arena, ej_port, p->port_count);
    p->port_memories = EJ_NEW(&p->arena, ej_memory *, p->port_count);
    ej_pipeline_seed(p, d->random_seed, d->random_position);
    p->first_random = p->machine.random;
    ej_arena scratch = {0};
    ej_status status = load(p, d, options, &scratch, diag);
    ej_arena_fini(&scratch);
    if (status == EJ_OK)
        *pipeline = p;
    else
        ej_pipeline_destroy(p);
    return status;
}

ej_status ej_pipeline_open(const char *path, const ej_pipeline_options *options,
                           ej_pipeline **pipeline, ej_diag *diag) {
    *pipeline = NULL;
    ej_description description = {0};
    ej_status status = ej_description_read(path, &description, diag)
                           ?: ej_pipeline_create(&description, options ?: &(ej_pipeline_options){0},
                                                 pipeline, diag);
    ej_fail_within(status, diag, "%s", description.path);
    ej_description_fini(&description);
    return status;
}

void ej_pipeline_destroy(ej_pipeline *p) {
    if (!p) return;
    for (ej_stage *stage = p->stages; stage <= p->stages + p->stage_count; stage++)
        ej_graph_destroy(stage->graph); /* before any code that it launches */
    for (ej_stage *stage = p->stages; stage < p->stages + p->stage_count; stage++) {
        ej_steps_fini(&stage->steps);
        ej_model_destroy(stage->model);
    }
    EJ_EACH(memory, p->memories) {
        ej_buffer_release((*memory)->buffer);
        free((*memory)->kept_initial);
    }
    ej_machine_fini(&p->machine);
    ej_arena_fini(&p->arena);
    free(p);
}
