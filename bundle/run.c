/* Ticks. On a GPU, each run of stages that does not need the host is one CUDA graph, which is
 * recorded again only when an address, or a seed, has to change. */
#include "bundle/pipeline.h"

static void forget_graphs(ej_pipeline *p) {
    for (uint32_t i = 0; i <= p->stage_count; i++) p->stages[i].is_graph_current = false;
}

static void link_steps(ej_pipeline *p) {
    if (p->is_linked) return;
    for (uint32_t i = 0; i < p->stage_count; i++) ej_steps_link(&p->stages[i].steps);
    forget_graphs(p);
    p->is_linked = true;
}

static ej_status run_stages(ej_pipeline *p, const ej_stage *stage, const ej_stage *end,
                            ej_diag *diag) {
    for (; stage < end; stage++) {
        if (stage->model)
            EJ_TRY(ej_fail_within(ej_model_run(stage->model, &p->machine, diag), diag, "stage `%s`",
                                  stage->name));
        EJ_TRY(ej_steps_run(&stage->before, &p->machine, diag));
        EJ_TRY(ej_steps_run(&stage->steps, &p->machine, diag));
    }
    return EJ_OK;
}

static bool needs_host(const ej_stage *stage) { return stage->model || stage->steps.needs_host; }

static ej_status run_as_graph(ej_pipeline *p, ej_stage *first, const ej_stage *end, ej_diag *diag) {
    if (first->is_graph_current) return ej_graph_launch(first->graph, diag);
    bool has_work = false, uses_seed = false;
    for (const ej_stage *stage = first; stage < end; stage++) {
        has_work |= stage->before.list.count || stage->steps.list.count;
        uses_seed |= stage->steps.uses_seed;
    }
    if (!has_work) return EJ_OK;
    if (!first->graph) first->graph = ej_graph_create(p->machine.device);
    EJ_TRY(ej_graph_begin(first->graph, diag));
    EJ_TRY(ej_graph_end(first->graph, run_stages(p, first, end, diag), diag));
    first->is_graph_current = !uses_seed;
    return ej_graph_launch(first->graph, diag);
}

static ej_status queue_tick(ej_pipeline *p, ej_diag *diag) {
    const ej_stage *last = p->stages + p->stage_count;
    for (ej_stage *first = p->stages, *end; first <= last; first = end) {
        end = first + 1;
        while (!needs_host(first) && end <= last && !needs_host(end)) end++;
        EJ_TRY(needs_host(first) ? run_stages(p, first, end, diag)
                                 : run_as_graph(p, first, end, diag));
    }
    return EJ_OK;
}

/* Waits for what was queued. A kernel's fault comes before `status`, which it may have caused. */
static ej_status finish(ej_pipeline *p, ej_status status, ej_diag *diag) {
    ej_device *device = p->machine.device;
    if (!device) return status;
    status = ej_device_wait(device, diag) ?: ej_steps_take_fault(device, diag) ?: status;
    if (status != EJ_OK) forget_graphs(p); /* the device skips a launch whose number has failed */
    return status;
}

/* Fails if an input of the pipeline, in the stages from `first` up to `end`, has no value. */
static ej_status require_inputs(const ej_pipeline *p, uint32_t first, uint32_t end, ej_diag *diag) {
    ej_bytes missing = {0};
    for (uint32_t i = 0; i < p->port_count; i++) {
        const ej_port *port = &p->ports[i];
        const ej_memory *memory = p->port_memories[i];
        if (port->role == EJ_PORT_INPUT && first <= port->stage && port->stage < end &&
            memory->data == memory->own && !memory->is_given)
            ej_bytes_format(&missing, "%s`%s`", missing.size ? ", " : "", port->name);
    }
    if (!missing.size) return EJ_OK;
    ej_fail(diag, EJ_ERROR_ARGUMENT, "these inputs have no value yet: %s", missing.data);
    ej_bytes_fini(&missing);
    return EJ_ERROR_ARGUMENT;
}

ej_status ej_pipeline_run(ej_pipeline *p, ej_diag *diag) {
    if (!p->has_inputs) EJ_TRY(require_inputs(p, 0, p->stage_count, diag));
    p->has_inputs = true;
    link_steps(p);
    if (p->machine.device) return finish(p, queue_tick(p, diag), diag);
    return run_stages(p, p->stages, p->stages + p->stage_count + 1, diag);
}

ej_status ej_pipeline_run_stage(ej_pipeline *p, uint32_t stage, ej_diag *diag) {
    if (stage >= p->stage_count)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "there is no stage %u: the pipeline has %u", stage,
                       p->stage_count);
    if (!p->has_inputs) EJ_TRY(require_inputs(p, stage, stage + 1, diag));
    link_steps(p);
    return finish(p, run_stages(p, p->stages + stage, p->stages + stage + 1, diag), diag);
}

ej_status ej_pipeline_reset(ej_pipeline *p, ej_diag *diag) {
    p->machine.random = p->first_random;
    EJ_EACH(memory, p->memories) {
        if ((*memory)->can_change) EJ_TRY(ej_memory_restore(*memory, &p->machine, diag));
    }
    return finish(p, EJ_OK, diag);
}

void ej_pipeline_seed(ej_pipeline *p, int64_t random_seed, uint64_t position) {
    p->machine.random = (ej_random_state){random_seed, position};
}
