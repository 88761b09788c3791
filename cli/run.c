/* `emberjit run`: replays a bundle, with inputs and outputs in .npy files. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/npy.h"

typedef struct {
    const char *path;  /* NULL if it has no file */
    ej_array values;   /* one tick's, on the host */
    char *rows;        /* the memory of those, and of other ticks' */
    int64_t row_bytes; /* 0 if every tick has the same */
} port_file;

typedef struct {
    const ej_request *request;
    ej_pipeline *pipeline;
    uint32_t port_count;
    port_file *files; /* for each port */
    int64_t ticks;    /* 0 until something decides it */
} replay;

static bool is_input(const ej_port *port) {
    return port->role != EJ_PORT_OUTPUT && port->role != EJ_PORT_INNER;
}

/* ---- Printing ---- */

static void describe(const replay *r) {
    static const char *const roles[] = {"input", "output", "feedback", "connected", "inner"};
    printf("target     %s\n", ej_pipeline_target(r->pipeline));
    for (uint32_t i = 0; i < r->port_count; i++) {
        const ej_port *port = ej_pipeline_port(r->pipeline, i);
        printf("%-11s", roles[port->role]);
        ej_print_escaped(port->name);
        printf("  %s [", ej_port_dtype_name(port->array.dtype));
        for (uint32_t axis = 0; axis < port->array.ndim; axis++)
            printf("%s%" PRId64, axis ? ", " : "", port->array.shape[axis]);
        puts("]");
    }
}

static double half_to_double(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static void print_number(ej_dtype dtype, const void *at) {
    size_t bytes = ej_npy_bytes(&(ej_array){.dtype = dtype}), spare_bits = 64 - 8 * bytes;
    union {
        uint64_t bits;
        float f32;
        double f64;
    } number = {0};
    memcpy(&number, at, bytes);
    if (dtype == EJ_F64)
        printf("%.17g", number.f64);
    else if (ej_npy_kind(dtype) == 'f')
        printf("%.9g", dtype == EJ_F32 ? number.f32 : half_to_double((uint16_t)number.bits));
    else if (ej_npy_kind(dtype) == 'i')
        printf("%" PRId64, (int64_t)(number.bits << spare_bits) >> spare_bits);
    else
        printf("%" PRIu64, number.bits);
}

static void print_values(const ej_array *array, uint32_t axis, const char *at) {
    if (axis == array->ndim) {
        print_number(array->dtype, at);
        return;
    }
    putchar('[');
    for (int64_t i = 0; i < array->shape[axis]; i++) {
        if (i) fputs(", ", stdout);
        print_values(array, axis + 1, at + i * array->strides_bytes[axis]);
    }
    putchar(']');
}

/* ---- Files ---- */

/* Of NAME=FILE. Either may hold `=` itself, so the name is the shortest that is a port's. */
static bool take_file(replay *r, const ej_port_flag *flag, uint32_t *port, ej_diag *diag) {
    char *name = strdup(flag->text);
    if (!name) return ej_cli_fail(diag, "out of memory");
    const char *path = NULL;
    for (char *sign = strchr(name, '='); sign && !path; sign = strchr(sign + 1, '=')) {
        *sign = '\0';
        if ((flag->is_input ? ej_pipeline_find_input
                            : ej_pipeline_find_output)(r->pipeline, name, port, diag) == EJ_OK)
            path = flag->text + (sign + 1 - name);
        *sign = '=';
    }
    free(name);
    if (!path) return false;
    const ej_port *found = ej_pipeline_port(r->pipeline, *port);
    if (r->files[*port].path) return ej_cli_fail(diag, "`%s` is given twice", found->name);
    if (flag->is_input && found->role != EJ_PORT_INPUT)
        return ej_cli_fail(diag, "`%s` is fed by a stage, and cannot be given", found->name);
    for (uint32_t i = 0; !flag->is_input && i < r->port_count; i++)
        if (r->files[i].path && !is_input(ej_pipeline_port(r->pipeline, i)) &&
            strcmp(r->files[i].path, path) == 0)
            return ej_cli_fail(diag, "two outputs would go to %s", path);
    r->files[*port].path = path;
    return true;
}

static bool load_input(replay *r, uint32_t port, ej_diag *diag) {
    port_file *file = &r->files[port];
    ej_array *values = &file->values;
    bool is_read = ej_npy_read(file->path, values, diag);
    file->rows = values->data;
    if (!is_read || values->ndim != ej_pipeline_port(r->pipeline, port)->array.ndim + 1)
        return is_read;
    int64_t count = values->shape[0];
    if (!count || (r->ticks && (r->request->ticks ? count < r->ticks : count != r->ticks)))
        return ej_cli_fail(diag, "%s has %" PRId64 " rows, and %" PRId64 " are needed", file->path,
                           count, r->ticks ?: 1);
    if (!r->ticks) r->ticks = count;
    file->row_bytes = values->strides_bytes[0];
    values->ndim--;
    memmove(values->shape, values->shape + 1, values->ndim * sizeof *values->shape);
    memmove(values->strides_bytes, values->strides_bytes + 1, values->ndim * sizeof *values->shape);
    return true;
}

/* One with a file keeps every tick's values, and any other the last tick's. */
static bool make_room(replay *r, uint32_t index, ej_diag *diag) {
    const ej_port *port = ej_pipeline_port(r->pipeline, index);
    port_file *file = &r->files[index];
    size_t bytes = ej_npy_bytes(&port->array);
    file->values =
        ej_array_contiguous(NULL, port->array.dtype, port->array.ndim, port->array.shape);
    file->row_bytes = file->path ? (int64_t)bytes : 0;
    file->rows = calloc(file->path ? (size_t)r->ticks : 1, bytes ?: 1);
    return file->rows || ej_cli_fail(diag, "there is no memory for the values of `%s`", port->name);
}

static bool prepare(replay *r, ej_diag *diag) {
    for (size_t i = 0; i < r->request->port_flag_count; i++) {
        const ej_port_flag *flag = &r->request->port_flags[i];
        uint32_t port = 0;
        if (!take_file(r, flag, &port, diag) || (flag->is_input && !load_input(r, port, diag)))
            return false;
    }
    if (!r->ticks) r->ticks = 1;
    if (r->request->zeroes_inputs) ej_pipeline_zero_missing_inputs(r->pipeline);
    for (uint32_t i = 0; i < r->port_count; i++) {
        const ej_port *port = ej_pipeline_port(r->pipeline, i);
        if (port->role == EJ_PORT_INPUT && !r->files[i].path && !r->request->zeroes_inputs)
            return ej_cli_fail(diag,
                               "the input `%s` has no value; give it one with --input, or add "
                               "--zeros to run without it",
                               port->name);
        bool is_kept = port->role == EJ_PORT_OUTPUT || (!is_input(port) && r->files[i].path);
        if (is_kept && !make_room(r, i, diag)) return false;
    }
    return true;
}

/* ---- Running ---- */

static bool move_values(replay *r, int64_t tick, bool are_inputs, ej_diag *diag) {
    for (uint32_t i = 0; i < r->port_count; i++) {
        port_file *file = &r->files[i];
        if (!file->rows || is_input(ej_pipeline_port(r->pipeline, i)) != are_inputs ||
            (!file->row_bytes && tick != (are_inputs ? 0 : r->ticks - 1)))
            continue;
        file->values.data = file->rows + tick * file->row_bytes;
        if ((are_inputs ? ej_pipeline_write : ej_pipeline_read)(r->pipeline, i, &file->values,
                                                                diag) != EJ_OK)
            return false;
    }
    return true;
}

static bool run_ticks(replay *r, ej_diag *diag) {
    for (int64_t tick = 0; tick < r->ticks; tick++) {
        if (!move_values(r, tick, true, diag)) return false;
        ej_diag fault;
        if (ej_pipeline_run(r->pipeline, &fault) != EJ_OK)
            return ej_cli_fail(diag, "tick %" PRId64 ": %s", tick, fault.message);
        if (!move_values(r, tick, false, diag)) return false;
    }
    for (uint32_t i = 0; i < r->port_count; i++) {
        const ej_port *port = ej_pipeline_port(r->pipeline, i);
        const port_file *file = &r->files[i];
        if (is_input(port) || !file->rows) continue;
        if (file->path) {
            if (!ej_npy_write(file->path, &file->values, r->ticks, file->rows, diag)) return false;
            continue;
        }
        ej_print_escaped(port->name);
        fputs(": ", stdout);
        print_values(&file->values, 0, file->rows);
        putchar('\n');
    }
    return true;
}

bool ej_command_run(const ej_request *request, ej_context *context, ej_diag *diag) {
    (void)context;
    replay r = {request, .ticks = request->ticks};
    ej_pipeline_options options = {request->target, request->options.cpu_max_num_threads,
                                   request->options.cuda_device};
    if (ej_pipeline_open(request->operand, &options, &r.pipeline, diag) != EJ_OK) return false;
    r.port_count = ej_pipeline_port_count(r.pipeline);
    r.files = calloc(r.port_count + 1, sizeof *r.files);
    if (request->describes) describe(&r);
    bool succeeds = r.files ? request->describes || (prepare(&r, diag) && run_ticks(&r, diag))
                            : ej_cli_fail(diag, "out of memory");
    for (uint32_t i = 0; r.files && i < r.port_count; i++) free(r.files[i].rows);
    free(r.files);
    ej_pipeline_destroy(r.pipeline);
    return succeeds;
}
