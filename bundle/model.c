#include "bundle/model.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "bundle/ort.h"
#include "runtime/buffer.h"
#include "runtime/transfer.h"

enum { LOG_FATAL_ONLY = 4, MOST_THREADS = 1024 };

typedef struct {
    ej_array on_host;
    ej_buffer *buffer; /* of a copy of a port on a GPU */
} tensor;

struct ej_model {
    ej_ort ort;
    void *environment, *options, *session, *memory_info;
    const ej_port *ports;
    uint32_t input_count, port_count;
    char **names; /* the model's; like the next two, one for each port */
    void **values;
    tensor *tensors;
    ej_arena arena;
};

static ej_status open_library(ej_ort *ort, const char *path, ej_diag *diag) {
    if (!path) path = secure_getenv("EMBERJIT_ONNXRUNTIME");
    if (!path || !*path) path = "libonnxruntime.so.1";
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user chooses the library */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const ej_ort_base *(*get_base)(void) =
        library ? (__typeof__(get_base))dlsym(library, "OrtGetApiBase") : NULL;
    if (get_base) return ej_ort_init(ort, get_base(), diag);
    ej_fail(diag, EJ_ERROR_SYSTEM,
            "it needs ONNX Runtime; install that, or set EMBERJIT_ONNXRUNTIME to the path of its "
            "library (%s)",
            dlerror());
    return EJ_ERROR_SYSTEM;
}

static ej_status check_type(const ej_ort *ort, const void *type, const char *name,
                            const ej_port *port, ej_diag *diag) {
    void *info;
    ej_array found;
    EJ_TRY(EJ_ORT(CastTypeInfoToTensorInfo, type, &info));
    if (!info) return ej_fail(diag, EJ_ERROR_ARGUMENT, "the model's `%s` is not a tensor", name);
    EJ_TRY(ej_ort_describe(ort, info, &found, diag));
    ej_array fixed = found;
    if (!found.ndim) fixed.ndim = port->array.ndim; /* a shape that is not stated looks so too */
    for (uint32_t axis = 0; axis < fixed.ndim; axis++)
        if (!found.ndim || found.shape[axis] < 0) fixed.shape[axis] = port->array.shape[axis];
    if (ej_ports_agree(&fixed, &port->array)) return EJ_OK;
    return ej_fail(diag, EJ_ERROR_ARGUMENT, "`%s` is %s, but the model's `%s` is %s", port->name,
                   ej_port_type_name(&port->array).text, name, ej_port_type_name(&found).text);
}

/* Finds a place among `names` for each of `wanted`: that of the same name if there is one, and
 * otherwise the first that is left over. Gives how many were placed in that second way. */
static uint32_t pair_up(const char *const *wanted, const char *const *names, uint32_t count,
                        uint32_t *places, ej_arena *arena) {
    bool *is_taken = EJ_NEW(arena, bool, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = 0;
        while (at < count && (is_taken[at] || strcmp(names[at], wanted[i]) != 0)) at++;
        places[i] = at;
        if (at < count) is_taken[at] = true;
    }
    uint32_t unnamed = 0;
    for (uint32_t i = 0, next = 0; i < count; i++) {
        if (places[i] < count) continue;
        while (is_taken[next]) next++;
        places[i] = next++;
        unnamed++;
    }
    return unnamed;
}

/* A port meets the name that it met in the model that was exported, wherever a model that was
 * swapped in has that name. */
static ej_status place_ports(const ej_port_description *ports, const char *const *names,
                             uint32_t count, uint32_t *places, ej_arena *arena, ej_diag *diag) {
    const char **wanted = EJ_NEW(arena, const char *, count),
               **exported = EJ_NEW(arena, const char *, count);
    for (uint32_t i = 0; i < count; i++) {
        wanted[i] = ports[i].own_name;
        exported[i] = ports[i].exported_name;
    }
    bool is_known = count && exported[0];
    if (is_known) pair_up(wanted, exported, count, places, arena);
    for (uint32_t i = 0; is_known && i < count; i++) wanted[i] = exported[places[i]];
    if (pair_up(wanted, names, count, places, arena) < 2 || !is_known) return EJ_OK;
    uint32_t lost = 0;
    while (strcmp(wanted[lost], names[places[lost]]) == 0) lost++;
    return ej_fail(diag, EJ_ERROR_ARGUMENT,
                   "the model has no `%s` for `%s`; put its new names in place of the old ones in "
                   "`model_%s`",
                   wanted[lost], ports[lost].port.name, ports->is_input ? "inputs" : "outputs");
}

static ej_status match_ports(ej_model *model, const ej_port_description *described, bool are_inputs,
                             ej_diag *diag) {
    const ej_ort *ort = &model->ort;
    uint32_t first = are_inputs ? 0 : model->input_count,
             count = are_inputs ? model->input_count : model->port_count - first;
    size_t found_count;
    void *allocator, *type;
    EJ_TRY(are_inputs ? EJ_ORT(SessionGetInputCount, model->session, &found_count)
                      : EJ_ORT(SessionGetOutputCount, model->session, &found_count));
    if (found_count != count)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "the stage has %u %s, but the model has %zu", count,
                       are_inputs ? "inputs" : "outputs", found_count);
    EJ_TRY(EJ_ORT(GetAllocatorWithDefaultOptions, &allocator));
    char **names = EJ_NEW(&model->arena, char *, count), *name;
    for (uint32_t i = 0; i < count; i++) {
        EJ_TRY(are_inputs ? EJ_ORT(SessionGetInputName, model->session, i, allocator, &name)
                          : EJ_ORT(SessionGetOutputName, model->session, i, allocator, &name));
        names[i] = ej_arena_format(&model->arena, "%s", name);
        EJ_TRY(EJ_ORT(AllocatorFree, allocator, name));
    }
    const ej_port *ports = model->ports + first;
    uint32_t *places = EJ_NEW(&model->arena, uint32_t, count);
    EJ_TRY(place_ports(described + first, (const char *const *)names, count, places, &model->arena,
                       diag));
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = places[i];
        model->names[first + i] = names[index];
        EJ_TRY(are_inputs ? EJ_ORT(SessionGetInputTypeInfo, model->session, index, &type)
                          : EJ_ORT(SessionGetOutputTypeInfo, model->session, index, &type));
        ej_status status = check_type(ort, type, names[index], &ports[i], diag);
        ort->ReleaseTypeInfo(type);
        EJ_TRY(status);
    }
    return EJ_OK;
}

ej_status ej_model_create(const ej_stage_description *stage, const ej_port_description *described,
                          const ej_port *ports, const ej_pipeline_options *options,
                          ej_model **created, ej_diag *diag) {
    ej_model *model = *created = ej_heap_alloc(sizeof *model);
    const ej_ort *ort = &model->ort;
    model->ports = ports;
    model->input_count = stage->input_count;
    model->port_count = stage->input_count + stage->output_count;
    model->names = EJ_NEW(&model->arena, char *, model->port_count);
    model->values = EJ_NEW(&model->arena, void *, model->port_count);
    model->tensors = EJ_NEW(&model->arena, tensor, model->port_count);
    EJ_TRY(open_library(&model->ort, options->onnxruntime_path, diag));
    EJ_TRY(EJ_ORT(CreateEnv, LOG_FATAL_ONLY, "emberjit", &model->environment));
    EJ_TRY(EJ_ORT(DisableTelemetryEvents, model->environment));
    EJ_TRY(EJ_ORT(CreateCpuMemoryInfo, 0, 0, &model->memory_info));
    EJ_TRY(EJ_ORT(CreateSessionOptions, &model->options));
    EJ_TRY(EJ_ORT(SetIntraOpNumThreads, model->options,
                  (int)EJ_MIN(options->cpu_max_num_threads, MOST_THREADS)));
    EJ_TRY(EJ_ORT(CreateSessionFromArray, model->environment, stage->file.data, stage->file.size,
                  model->options, &model->session));
    return match_ports(model, described, true, diag) ?: match_ports(model, described, false, diag);
}

void ej_model_destroy(ej_model *model) {
    if (!model) return;
    const ej_ort *ort = &model->ort;
    for (uint32_t i = 0; i < model->port_count; i++) {
        if (model->values[i]) ort->ReleaseValue(model->values[i]);
        ej_buffer_release(model->tensors[i].buffer);
    }
    if (model->session) ort->ReleaseSession(model->session);
    if (model->options) ort->ReleaseSessionOptions(model->options);
    if (model->memory_info) ort->ReleaseMemoryInfo(model->memory_info);
    if (model->environment) ort->ReleaseEnv(model->environment);
    ej_arena_fini(&model->arena);
    free(model);
}

/* Gives a port a value, unless the one that it has is still good. */
static ej_status wrap(ej_model *model, uint32_t port, ej_diag *diag) {
    const ej_ort *ort = &model->ort;
    const ej_array *array = &model->ports[port].array;
    tensor *own = &model->tensors[port];
    void **value = &model->values[port];
    if (*value && (array->on_device || own->on_host.data == array->data)) return EJ_OK;
    if (*value) ort->ReleaseValue(*value);
    *value = NULL;
    if (!array->on_device)
        own->on_host = *array;
    else if (!own->buffer)
        EJ_TRY(ej_array_allocate(NULL, array->dtype, array->ndim, array->shape, &own->on_host,
                                 &own->buffer, diag));
    return EJ_ORT(CreateTensorWithDataAsOrtValue, model->memory_info, own->on_host.data,
                  ej_array_bytes(array), array->shape, array->ndim,
                  ej_ort_element_type(array->dtype), value);
}

ej_status ej_model_run(ej_model *model, const ej_machine *machine, ej_diag *diag) {
    const ej_ort *ort = &model->ort;
    uint32_t inputs = model->input_count;
    for (uint32_t i = 0; i < model->port_count; i++) EJ_TRY(wrap(model, i, diag));
    for (uint32_t i = 0; machine->device && i < inputs; i++)
        EJ_TRY(ej_transfer_copy(machine, &model->tensors[i].on_host, &model->ports[i].array, diag));
    EJ_TRY(EJ_ORT(Run, model->session, NULL, model->names, model->values, inputs,
                  model->names + inputs, model->port_count - inputs, model->values + inputs));
    for (uint32_t i = inputs; machine->device && i < model->port_count; i++)
        EJ_TRY(ej_transfer_copy(machine, &model->ports[i].array, &model->tensors[i].on_host, diag));
    return EJ_OK;
}
