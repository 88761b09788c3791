#include "bundle/stage_file.h"

#include <string.h>

#include "runtime/array.h"

uint64_t ej_read_size(ej_reader *reader, uint64_t most) {
    uint64_t value;
    ej_read_into(reader, &value, sizeof value);
    reader->failed |= value > most;
    return reader->failed ? 0 : value;
}

uint32_t ej_read_index(ej_reader *reader, uint32_t count) {
    reader->failed |= !count;
    return ej_read_at_most(reader, count - 1);
}

ej_array ej_read_shape(ej_reader *reader, ej_dtype dtype) {
    int64_t shape[EJ_MAX_AXES + 2];
    uint32_t ndim = ej_read_at_most(reader, EJ_COUNT_OF(shape));
    for (uint32_t axis = 0; axis < ndim; axis++)
        shape[axis] = ej_read_at_most(reader, EJ_MAX_EXTENT);
    ej_array array = ej_array_contiguous(NULL, dtype, ndim, shape);
    reader->failed |= !ej_port_size_is_allowed(&array);
    return array;
}

ej_status ej_stage_is_malformed(ej_diag *diag) {
    return ej_fail(diag, EJ_ERROR_ARGUMENT, "the stage is malformed");
}

static void read_buffer(ej_reader *reader, ej_arena *arena, ej_stage_file *file) {
    ej_stored_buffer buffer = {ej_read_size(reader, EJ_MAX_BUFFER_BYTES)};
    bool has_initial = ej_read_at_most(reader, 1);
    reader->failed |= has_initial && buffer.size_bytes > reader->rest.size;
    if (has_initial && !reader->failed) {
        buffer.initial = (ej_span){reader->rest.data, buffer.size_bytes};
        reader->rest = (ej_span){(const char *)reader->rest.data + buffer.size_bytes,
                                 reader->rest.size - buffer.size_bytes};
    }
    EJ_PUSH(arena, file->buffers, buffer);
}

static void read_port(ej_reader *reader, ej_arena *arena, ej_stage_file *file, bool is_input) {
    ej_stored_port port = {ej_read_string(reader)};
    ej_dtype dtype = ej_port_dtype_named(ej_read_string(reader));
    port.array = ej_read_shape(reader, dtype);
    port.buffer = ej_read_index(reader, file->buffers.count);
    if (reader->failed || !file->buffers.items) return;
    ej_stored_buffer *buffer = &file->buffers.items[port.buffer];
    reader->failed = !dtype || buffer->size_bytes != ej_array_bytes(&port.array) ||
                     (is_input && buffer->is_input);
    buffer->is_input |= is_input;
    EJ_PUSH(arena, file->ports, port);
}

ej_status ej_stage_file_read(ej_span stored, ej_arena *arena, ej_stage_file *file, ej_diag *diag) {
    enum { MOST_PROGRAMS = 64 };
    ej_reader reader = {stored};
    char magic[8];
    ej_read_into(&reader, magic, sizeof magic);
    if (memcmp(magic, "EJSTAGE", sizeof magic) != 0)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "it is not a stage that emberjit exported");
    uint32_t format = ej_read_u32(&reader), abi = ej_read_u32(&reader);
    if (format != EJ_STAGE_FORMAT || abi < EJ_OLDEST_KERNEL_ABI || abi > EJ_KERNEL_ABI)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "it is of stage format %u and kernel ABI %u, and emberjit " EJ_VERSION
                       " reads format %d and ABIs up to %d; use a newer emberjit",
                       format, abi, EJ_STAGE_FORMAT, EJ_KERNEL_ABI);

    for (uint32_t left = ej_read_at_most(&reader, EJ_MAX_STAGE_BUFFERS); left && !reader.failed;
         left--) {
        EJ_TRY(ej_arena_require_growth(arena, diag));
        read_buffer(&reader, arena, file);
    }
    file->input_count = ej_read_at_most(&reader, EJ_MAX_PORTS);
    uint32_t port_count = file->input_count + ej_read_at_most(&reader, EJ_MAX_PORTS);
    for (uint32_t i = 0; i < port_count && !reader.failed; i++) {
        EJ_TRY(ej_arena_require_growth(arena, diag));
        read_port(&reader, arena, file, i < file->input_count);
    }
    for (uint32_t left = ej_read_at_most(&reader, MOST_PROGRAMS); left; left--) {
        const char *target = ej_read_string(&reader);
        EJ_PUSH(arena, file->programs, (ej_stored_program){target, ej_read_blob(&reader)});
    }
    return reader.failed || reader.rest.size || !file->programs.count ? ej_stage_is_malformed(diag)
                                                                      : EJ_OK;
}

ej_status ej_describe_lone_stage(ej_span stored, ej_description *d, ej_diag *diag) {
    ej_stage_file file = {0};
    EJ_TRY(ej_stage_file_read(stored, &d->arena, &file, diag));
    EJ_PUSH(&d->arena, d->stages,
            (ej_stage_description){"Stage", "its stage", false, stored, 0, file.input_count,
                                   file.ports.count - file.input_count});
    EJ_EACH(port, file.ports) {
        bool is_input = d->ports.count < file.input_count;
        EJ_PUSH(&d->arena, d->ports,
                (ej_port_description){
                    {port->name, is_input ? EJ_PORT_INPUT : EJ_PORT_OUTPUT, 0, port->array},
                    port->name,
                    is_input});
    }
    return EJ_OK;
}
