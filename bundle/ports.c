/* Finding a pipeline's ports, binding the caller's memory to them, and copying in and out. */
#include <string.h>

#include "bundle/pipeline.h"
#include "runtime/dlpack.h"
#include "runtime/transfer.h"

const char *ej_pipeline_target(const ej_pipeline *p) { return p->target; }
uint32_t ej_pipeline_port_count(const ej_pipeline *p) { return p->port_count; }

const ej_port *ej_pipeline_port(const ej_pipeline *p, uint32_t port) {
    return port < p->port_count ? &p->ports[port] : NULL;
}

static bool is_output(const ej_port *port) {
    return port->role == EJ_PORT_OUTPUT || port->role == EJ_PORT_INNER;
}

static ej_status find(const ej_pipeline *p, const char *name, ej_port_role role, uint32_t *port,
                      ej_diag *diag) {
    for (*port = 0; *port < p->port_count; ++*port)
        if (is_output(&p->ports[*port]) == (role == EJ_PORT_OUTPUT) &&
            strcmp(p->ports[*port].name, name) == 0)
            return EJ_OK;
    ej_bytes known = {0};
    for (const ej_port *each = p->ports; each < p->ports + p->port_count; each++)
        if (each->role == role)
            ej_bytes_format(&known, "%s`%s`", known.size ? ", " : "", each->name);
    ej_fail(diag, EJ_ERROR_ARGUMENT, "there is no %s `%s`; the pipeline has %s",
            role == EJ_PORT_OUTPUT ? "output" : "input", name, known.data ?: "none");
    ej_bytes_fini(&known);
    return EJ_ERROR_ARGUMENT;
}

ej_status ej_pipeline_find_input(const ej_pipeline *p, const char *name, uint32_t *port,
                                 ej_diag *diag) {
    return find(p, name, EJ_PORT_INPUT, port, diag);
}

ej_status ej_pipeline_find_output(const ej_pipeline *p, const char *name, uint32_t *port,
                                  ej_diag *diag) {
    return find(p, name, EJ_PORT_OUTPUT, port, diag);
}

#define REFUSE(port, format, ...) \
    ej_fail(diag, EJ_ERROR_ARGUMENT, "`%s` " format, (port)->name, ##__VA_ARGS__)

/* `array` may be NULL. */
static ej_status check(const ej_pipeline *p, uint32_t index, const ej_array *array, bool is_written,
                       ej_diag *diag) {
    if (index >= p->port_count)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "there is no port %u: the pipeline has %u", index,
                       p->port_count);
    const ej_port *port = &p->ports[index];
    if (!array) return EJ_OK;
    if (!ej_ports_agree(&port->array, array))
        return REFUSE(port, "needs %s, but got %s", ej_port_type_name(&port->array).text,
                      ej_port_type_name(array).text);
    if (!array->data && ej_array_bytes(array)) return REFUSE(port, "got an array with no memory");
    if (is_written && array->read_only) return REFUSE(port, "cannot write to a read-only array");
    return ej_fail_within(ej_machine_require_reach(&p->machine, array, diag), diag, "`%s`",
                          port->name);
}

/* It waits, so that the caller may then use or free its memory on any stream. */
static ej_status copy(const ej_pipeline *p, const ej_array *to, const ej_array *from,
                      ej_diag *diag) {
    EJ_TRY(ej_transfer_copy(&p->machine, to, from, diag));
    return to->on_device && from->on_device ? ej_device_wait(p->machine.device, diag) : EJ_OK;
}

static bool overlaps(const ej_memory *memory, const char *data, size_t size_bytes) {
    return (uintptr_t)data < (uintptr_t)memory->data + memory->size_bytes &&
           (uintptr_t)memory->data < (uintptr_t)data + size_bytes;
}

static ej_status check_binding(const ej_pipeline *p, uint32_t index, const ej_array *array,
                               ej_diag *diag) {
    const ej_port *port = &p->ports[index];
    const ej_memory *memory = p->port_memories[index];
    if (array->on_device != port->array.on_device)
        return REFUSE(port, "is on the GPU, but the array is on the host; copy with "
                            "ej_pipeline_write and ej_pipeline_read, or open for the target x64");
    if (ej_array_layout(array) == EJ_LAYOUT_STRIDED)
        return REFUSE(port, "needs an array that is row-major, and aligned to %u bytes",
                      array->on_device ? EJ_DEVICE_ALIGNMENT : ej_dtype_bytes(array->dtype));
    for (uint32_t i = 0; i < p->port_count; i++) {
        const ej_port *other = &p->ports[i];
        bool are_inputs = port->role == EJ_PORT_INPUT && other->role == EJ_PORT_INPUT;
        if (!are_inputs && p->port_memories[i] != memory &&
            overlaps(p->port_memories[i], array->data, memory->size_bytes))
            return REFUSE(port, "cannot share memory with `%s`", other->name);
    }
    return EJ_OK;
}

ej_status ej_pipeline_bind(ej_pipeline *p, uint32_t index, const ej_array *array, ej_diag *diag) {
    EJ_TRY(check(p, index, array, index < p->port_count && is_output(&p->ports[index]), diag));
    ej_port *port = &p->ports[index];
    ej_memory *memory = p->port_memories[index];
    if (port->role != EJ_PORT_INPUT && !is_output(port))
        return REFUSE(port, "is fed by an output; bind that, or copy with ej_pipeline_write");
    if (memory->data != memory->own && memory->binder != index) {
        if (!array || array->data == memory->data) return EJ_OK;
        return REFUSE(port, "is the same array as `%s`, which is bound already",
                      p->ports[memory->binder].name);
    }
    if (array) EJ_TRY(check_binding(p, index, array, diag));
    ej_array moved = port->array;
    moved.data = array && memory->size_bytes ? array->data : memory->own;
    if (is_output(port)) EJ_TRY(copy(p, &moved, &port->array, diag));
    port->array.read_only = array && array->read_only;
    memory->is_given |= array && moved.data == memory->own;
    if (moved.data == memory->data) return EJ_OK;
    memory->data = moved.data;
    memory->binder = index;
    for (uint32_t i = 0; i < p->port_count; i++) p->ports[i].array.data = p->port_memories[i]->data;
    p->is_linked = p->has_inputs = false;
    return EJ_OK;
}

ej_status ej_pipeline_bind_dlpack(ej_pipeline *p, uint32_t index, const void *tensor,
                                  ej_diag *diag) {
    if (!tensor) return ej_pipeline_bind(p, index, NULL, diag);
    EJ_TRY(check(p, index, NULL, false, diag));
    const ej_dl_tensor *given = tensor;
    ej_array array;
    if (!ej_dl_read(given, &array))
        return REFUSE(&p->ports[index], "needs %s, but got a dtype or a shape that no port has",
                      ej_port_type_name(&p->ports[index].array).text);
    int32_t kind = given->device_type;
    if (kind != EJ_DL_CPU && kind != EJ_DL_CUDA && kind != EJ_DL_CUDA_HOST)
        return REFUSE(&p->ports[index], "cannot use memory of DLPack's device type %d", kind);
    array.on_device = kind == EJ_DL_CUDA;
    return ej_pipeline_bind(p, index, &array, diag);
}

ej_status ej_pipeline_write(ej_pipeline *p, uint32_t index, const ej_array *from, ej_diag *diag) {
    EJ_TRY(check(p, index, from, false, diag));
    const ej_port *port = &p->ports[index];
    if (port->array.read_only) return REFUSE(port, "is bound to a read-only array");
    EJ_TRY(copy(p, &port->array, from, diag));
    ej_memory *memory = p->port_memories[index];
    memory->is_given |= memory->data == memory->own;
    return EJ_OK;
}

void ej_pipeline_zero_missing_inputs(ej_pipeline *p) {
    /* An input's own memory starts as zeros. */
    for (uint32_t i = 0; i < p->port_count; i++) p->port_memories[i]->is_given = true;
}

ej_status ej_pipeline_read(ej_pipeline *p, uint32_t index, const ej_array *to, ej_diag *diag) {
    EJ_TRY(check(p, index, to, true, diag));
    return copy(p, to, &p->ports[index].array, diag);
}
