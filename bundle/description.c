#include "bundle/description.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "bundle/document.h"
#include "runtime/array.h"

/* ---- Types and messages ---- */

static const struct {
    const char *name, *safetensors_name;
} dtypes[EJ_DTYPE_COUNT] = {
    [EJ_U1] = {"bool", "BOOL"},    [EJ_I8] = {"int8", "I8"},      [EJ_I16] = {"int16", "I16"},
    [EJ_I32] = {"int32", "I32"},   [EJ_I64] = {"int64", "I64"},   [EJ_U8] = {"uint8", "U8"},
    [EJ_U16] = {"uint16", "U16"},  [EJ_U32] = {"uint32", "U32"},  [EJ_U64] = {"uint64", "U64"},
    [EJ_F16] = {"float16", "F16"}, [EJ_F32] = {"float32", "F32"}, [EJ_F64] = {"float64", "F64"}};

ej_dtype ej_port_dtype_named(const char *name) {
    for (int dtype = 1; dtype < EJ_DTYPE_COUNT; dtype++)
        if (strcmp(dtypes[dtype].name, name) == 0) return (ej_dtype)dtype;
    return EJ_VOID;
}

const char *ej_port_dtype_name(ej_dtype dtype) {
    return dtype && (unsigned)dtype < EJ_DTYPE_COUNT ? dtypes[dtype].name : "an unknown dtype";
}

bool ej_port_size_is_allowed(const ej_array *array) {
    double bytes = ej_dtype_bytes(array->dtype);
    for (uint32_t axis = 0; axis < array->ndim; axis++)
        bytes *= (double)EJ_MAX(array->shape[axis], 1);
    return bytes <= (double)EJ_MAX_BUFFER_BYTES;
}

bool ej_ports_agree(const ej_array *a, const ej_array *b) {
    return a->dtype == b->dtype && a->ndim == b->ndim &&
           memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape) == 0;
}

ej_port_text ej_port_type_name(const ej_array *array) {
    ej_bytes text = {0};
    ej_bytes_format(&text, "%s [", ej_port_dtype_name(array->dtype));
    for (uint32_t axis = 0; axis < EJ_MIN(array->ndim, EJ_COUNT_OF(array->shape)); axis++)
        ej_bytes_format(&text, "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
    ej_port_text name;
    snprintf(name.text, sizeof name.text, "%s]", text.data);
    ej_bytes_fini(&text);
    return name;
}

ej_status ej_fail_within(ej_status status, ej_diag *diag, const char *format, ...) {
    if (status == EJ_OK || !diag) return status;
    ej_diag inner = *diag, outer;
    va_list arguments;
    va_start(arguments, format);
    ej_vfail(&outer, status, format, arguments);
    va_end(arguments);
    return ej_fail(diag, status, "%s: %s", outer.message, inner.message);
}

/* ---- Files ---- */

ej_port_text ej_checksum_of(ej_span contents) {
    ej_hash hash = ej_hash_span(contents);
    ej_port_text sum;
    snprintf(sum.text, sizeof sum.text, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
    return sum;
}

ej_status ej_require_checksum(ej_span contents, const char *sum, ej_diag *diag) {
    ej_port_text found = ej_checksum_of(contents);
    if (strcasecmp(found.text, sum) == 0) return EJ_OK;
    return ej_fail(
        diag, EJ_ERROR_ARGUMENT,
        "it is damaged, or is from another export: its xxh128sum is %s, but should be %s",
        found.text, sum);
}

static ej_status cannot_read(ej_diag *diag) {
    return ej_fail(diag, EJ_ERROR_SYSTEM, "cannot read it: %s", strerror(errno));
}

static ej_status read_opened(ej_description *d, int file, uint64_t most_bytes, ej_span *contents,
                             ej_diag *diag) {
    struct stat facts;
    if (fstat(file, &facts) != 0) return cannot_read(diag);
    if (!S_ISREG(facts.st_mode)) return ej_fail(diag, EJ_ERROR_ARGUMENT, "it is not a plain file");
    size_t size = (size_t)facts.st_size;
    if (size > most_bytes)
        return ej_fail(diag, EJ_ERROR_LIMIT, "it has more than %" PRIu64 " bytes", most_bytes);
    char *data = malloc(size + 1);
    if (!data) return ej_fail(diag, EJ_ERROR_MEMORY, "there is no memory for its %zu bytes", size);
    EJ_PUSH(&d->arena, d->files, data);
    *contents = (ej_span){data, 0};
    for (ssize_t got = 1; got && contents->size < size; contents->size += (size_t)got)
        if ((got = read(file, data + contents->size, size - contents->size)) < 0)
            return cannot_read(diag);
    return EJ_OK;
}

static ej_status read_file(ej_description *d, const char *path, uint64_t most_bytes,
                           ej_span *contents, ej_diag *diag) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait for a writer */
    if (file < 0) return cannot_read(diag);
    ej_status status = read_opened(d, file, most_bytes, contents, diag);
    close(file);
    return status;
}

/* One that lies beside the YAML file. */
static ej_status read_member(ej_description *d, const ej_yaml *name, const ej_yaml *sum,
                             ej_span *contents, ej_diag *diag) {
    if (strchr(name->text, '/'))
        return EJ_YAML_FAIL(name, "`%s` must be the name of a file in the bundle's own folder",
                            name->text);
    const char *slash = strrchr(d->path, '/');
    const char *path = ej_arena_format(&d->arena, "%.*s%s", slash ? (int)(slash - d->path + 1) : 0,
                                       d->path, name->text);
    ej_status status = read_file(d, path, EJ_MAX_BUFFER_BYTES, contents, diag)
                           ?: ej_require_checksum(*contents, sum->text, diag);
    return ej_fail_within(status, diag, "%s", name->text);
}

static ej_status find_yaml(ej_description *d, const char *path, ej_diag *diag) {
    DIR *folder = opendir(path);
    if (!folder) return EJ_OK;
    uint32_t count = 0;
    const char *found = NULL;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (*entry->d_name == '.' || !suffix || strcmp(suffix, ".yaml") != 0 || count++) continue;
        found = ej_arena_format(&d->arena, "%s/%s", path, entry->d_name);
    }
    closedir(folder);
    if (count != 1)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "the folder has %u .yaml files; name the bundle's own", count);
    d->path = found;
    return EJ_OK;
}

/* ---- Stages and ports ---- */

typedef struct {
    ej_description *to;
    const ej_yaml *own, *models, *pipeline; /* the sections */
    ej_port_description **by_name;
    bool *is_fed; /* for each port */
} reading;

static ej_status read_shape(const ej_yaml *map, ej_dtype dtype, ej_array *array, ej_diag *diag) {
    const ej_yaml *list;
    EJ_TRY(ej_yaml_require(map, "shape", EJ_YAML_LIST, &list, diag));
    int64_t shape[EJ_COUNT_OF(array->shape)];
    if (list->items.count > EJ_COUNT_OF(shape))
        return EJ_YAML_FAIL(list, "a shape has at most %zu axes", EJ_COUNT_OF(shape));
    for (uint32_t axis = 0; axis < list->items.count; axis++)
        EJ_TRY(ej_yaml_count(list->items.items[axis].value, "an extent", EJ_MAX_EXTENT,
                             (uint64_t *)&shape[axis], diag));
    *array = ej_array_contiguous(NULL, dtype, list->items.count, shape);
    return ej_port_size_is_allowed(array) ? EJ_OK : EJ_YAML_FAIL(list, "a port has at most 1 TiB");
}

/* Of the last `count` ports. */
static ej_status read_exported_names(ej_description *d, const ej_yaml *model, const char *key,
                                     uint32_t count, ej_diag *diag) {
    const ej_yaml *list;
    EJ_TRY(ej_yaml_optional(model, key, EJ_YAML_LIST, &list, diag));
    if (list->items.count && list->items.count != count)
        return EJ_YAML_FAIL(list, "the stage has %u ports there, but `%s` has %u", count, key,
                            list->items.count);
    ej_port_description *port = d->ports.items + d->ports.count - count;
    EJ_EACH(item, list->items) (port++)->exported_name = item->value->text;
    return EJ_OK;
}

static ej_status read_ports(ej_description *d, const ej_yaml *model, const char *stage,
                            bool are_inputs, uint32_t *count, ej_diag *diag) {
    const ej_yaml *list, *name, *dtype;
    EJ_TRY(ej_yaml_optional(model, are_inputs ? "inputs" : "outputs", EJ_YAML_LIST, &list, diag));
    *count = list->items.count;
    if (d->ports.count + *count > EJ_MAX_PORTS)
        return EJ_YAML_FAIL(list, "a bundle has at most %d ports", EJ_MAX_PORTS);
    EJ_EACH(item, list->items) {
        EJ_TRY(ej_yaml_require(item->value, "name", EJ_YAML_TEXT, &name, diag));
        EJ_TRY(ej_yaml_require(item->value, "dtype", EJ_YAML_TEXT, &dtype, diag));
        if (strnlen(name->text, EJ_MAX_NAME_BYTES + 1) > EJ_MAX_NAME_BYTES)
            return EJ_YAML_FAIL(name, "a name has at most %d bytes", EJ_MAX_NAME_BYTES);
        ej_port_description port = {{ej_arena_format(&d->arena, "%s/%s", stage, name->text),
                                     are_inputs ? EJ_PORT_INPUT : EJ_PORT_INNER, d->stages.count},
                                    name->text,
                                    are_inputs};
        ej_dtype known = ej_port_dtype_named(dtype->text);
        if (!known) return EJ_YAML_FAIL(dtype, "no port can have the dtype `%s`", dtype->text);
        EJ_TRY(read_shape(item->value, known, &port.port.array, diag));
        EJ_PUSH(&d->arena, d->ports, port);
    }
    const char *key = are_inputs ? "model_inputs" : "model_outputs";
    return *count ? read_exported_names(d, model, key, *count, diag) : EJ_OK;
}

static ej_status read_stage(reading *r, const ej_yaml *name, ej_diag *diag) {
    ej_description *d = r->to;
    const ej_yaml *model, *parameters, *backend, *file, *sum;
    if (strchr(name->text, '/') || strlen(name->text) > EJ_MAX_NAME_BYTES)
        return EJ_YAML_FAIL(name, "a stage's name has no `/`, and at most %d bytes",
                            EJ_MAX_NAME_BYTES);
    EJ_EACH(earlier, d->stages) {
        if (strcmp(earlier->name, name->text) == 0)
            return EJ_YAML_FAIL(name, "`order` has `%s` twice", name->text);
    }
    EJ_TRY(ej_yaml_require(r->models, name->text, EJ_YAML_MAP, &model, diag));
    EJ_TRY(ej_yaml_require(model, "parameters", EJ_YAML_MAP, &parameters, diag));
    EJ_TRY(ej_yaml_require(parameters, "backend", EJ_YAML_TEXT, &backend, diag));
    ej_stage_description stage = {name->text, .is_onnx = strcmp(backend->text, "onnx") == 0,
                                  .first_port = d->ports.count};
    if (!stage.is_onnx && strcmp(backend->text, "emberjit") != 0)
        return EJ_YAML_FAIL(backend, "the backend must be emberjit or onnx, but is `%s`",
                            backend->text);
    EJ_TRY(read_ports(d, model, stage.name, true, &stage.input_count, diag));
    EJ_TRY(read_ports(d, model, stage.name, false, &stage.output_count, diag));
    EJ_TRY(ej_yaml_require(parameters, "model_path", EJ_YAML_TEXT, &file, diag));
    EJ_TRY(ej_yaml_require(parameters, "xxh128sum", EJ_YAML_TEXT, &sum, diag));
    stage.file_name = file->text;
    EJ_TRY(read_member(d, file, sum, &stage.file, diag));
    EJ_PUSH(&d->arena, d->stages, stage);
    return EJ_OK;
}

static int by_name(const void *a, const void *b) {
    const ej_port_description *first = *(ej_port_description *const *)a,
                              *second = *(ej_port_description *const *)b;
    return first->is_input - second->is_input ?: strcmp(first->port.name, second->port.name);
}

static ej_status read_stages(reading *r, ej_diag *diag) {
    ej_description *d = r->to;
    const ej_yaml *order;
    EJ_TRY(ej_yaml_require(r->own, "order", EJ_YAML_LIST, &order, diag));
    if (order->items.count > EJ_MAX_STAGES)
        return EJ_YAML_FAIL(order, "a bundle has at most %d stages", EJ_MAX_STAGES);
    if (order->items.count != r->models->items.count)
        return EJ_YAML_FAIL(order, "`order` has %u stages, but `models` has %u", order->items.count,
                            r->models->items.count);
    EJ_EACH(item, order->items) EJ_TRY(read_stage(r, item->value, diag));

    r->is_fed = EJ_NEW(&d->arena, bool, d->ports.count);
    r->by_name = EJ_NEW(&d->arena, ej_port_description *, d->ports.count);
    for (uint32_t i = 0; i < d->ports.count; i++) r->by_name[i] = &d->ports.items[i];
    qsort((void *)r->by_name, d->ports.count, sizeof *r->by_name, by_name);
    for (uint32_t i = 1; i < d->ports.count; i++)
        if (by_name((void *)&r->by_name[i - 1], (void *)&r->by_name[i]) == 0)
            return ej_fail(diag, EJ_ERROR_ARGUMENT, "two ports have the name `%s`",
                           r->by_name[i]->port.name);
    return EJ_OK;
}

/* ---- Edges ---- */

/* `stage` is NULL if `name` is a whole one. An input is found once, by whatever feeds it. */
static ej_status find_port(reading *r, const ej_yaml *stage, const ej_yaml *name, bool is_input,
                           ej_port_description **port, ej_diag *diag) {
    char whole[2 * EJ_MAX_NAME_BYTES + 3];
    snprintf(whole, sizeof whole, "%s%s%s", stage ? stage->text : "", stage ? "/" : "", name->text);
    ej_port_description *wanted = &(ej_port_description){{whole}, .is_input = is_input};
    ej_port_description **found = (ej_port_description **)bsearch(
        (void *)&wanted, (void *)r->by_name, r->to->ports.count, sizeof *r->by_name, by_name);
    if (!found)
        return EJ_YAML_FAIL(name, "there is no %s `%s`", is_input ? "input" : "output", whole);
    *port = *found;
    bool *is_fed = &r->is_fed[*port - r->to->ports.items];
    if (*is_fed) return EJ_YAML_FAIL(name, "the input `%s` is fed twice", whole);
    *is_fed = is_input;
    return EJ_OK;
}

static ej_status read_flow(reading *r, const char *key, ej_port_role role, ej_diag *diag) {
    const ej_yaml *flow, *targets;
    ej_port_description *from, *to;
    EJ_TRY(ej_yaml_optional(r->pipeline, key, EJ_YAML_MAP, &flow, diag));
    EJ_EACH(edge, flow->items) {
        EJ_TRY(find_port(r, NULL, edge->key, false, &from, diag));
        EJ_TRY(ej_yaml_optional(flow, edge->key->text, EJ_YAML_LIST, &targets, diag));
        EJ_EACH(target, targets->items) {
            EJ_TRY(find_port(r, NULL, target->value, true, &to, diag));
            if (!ej_ports_agree(&from->port.array, &to->port.array))
                return EJ_YAML_FAIL(target->value, "`%s` is %s, but `%s` needs %s", from->port.name,
                                    ej_port_type_name(&from->port.array).text, to->port.name,
                                    ej_port_type_name(&to->port.array).text);
            if (role == EJ_PORT_CONNECTED && from->port.stage >= to->port.stage)
                return EJ_YAML_FAIL(target->value, "`%s` is needed before `%s` is computed",
                                    to->port.name, from->port.name);
            to->port.role = role;
            to->source = (uint32_t)(from - r->to->ports.items);
        }
    }
    return EJ_OK;
}

static ej_status read_ends(reading *r, const char *key, ej_port_role role, ej_diag *diag) {
    const ej_yaml *ends, *names;
    ej_port_description *port;
    EJ_TRY(ej_yaml_optional(r->pipeline, key, EJ_YAML_MAP, &ends, diag));
    EJ_EACH(stage, ends->items) {
        EJ_TRY(ej_yaml_optional(ends, stage->key->text, EJ_YAML_LIST, &names, diag));
        EJ_EACH(name, names->items) {
            EJ_TRY(find_port(r, stage->key, name->value, role == EJ_PORT_INPUT, &port, diag));
            port->port.role = role;
        }
    }
    return EJ_OK;
}

/* ---- Initial values ---- */

static ej_status find_tensor(const ej_yaml *header, ej_span data, ej_port_description *port,
                             ej_diag *diag) {
    const ej_yaml *entry, *dtype, *offsets;
    const ej_array *wanted = &port->port.array;
    ej_array found;
    uint64_t begin, end;
    EJ_TRY(ej_yaml_require(header, port->port.name, EJ_YAML_MAP, &entry, diag));
    EJ_TRY(ej_yaml_require(entry, "dtype", EJ_YAML_TEXT, &dtype, diag));
    EJ_TRY(ej_yaml_require(entry, "data_offsets", EJ_YAML_LIST, &offsets, diag));
    EJ_TRY(read_shape(entry, wanted->dtype, &found, diag));
    if (offsets->items.count != 2) return EJ_YAML_FAIL(offsets, "`data_offsets` needs two numbers");
    EJ_TRY(ej_yaml_count(offsets->items.items[1].value, "an offset", data.size, &end, diag));
    EJ_TRY(ej_yaml_count(offsets->items.items[0].value, "an offset", end, &begin, diag));
    port->initial = (ej_span){(const char *)data.data + begin, end - begin};
    if (strcmp(dtype->text, dtypes[wanted->dtype].safetensors_name) == 0 &&
        ej_ports_agree(wanted, &found) && port->initial.size == ej_array_bytes(wanted))
        return EJ_OK;
    return ej_fail(diag, EJ_ERROR_ARGUMENT, "its `%s` is not %s", port->port.name,
                   ej_port_type_name(wanted).text);
}

/* A safetensors file is a u64, a header of that many bytes of JSON, and the data. */
static ej_status read_tensors(ej_description *d, ej_span file, ej_diag *diag) {
    ej_reader reader = {file};
    uint64_t size;
    ej_read_into(&reader, &size, sizeof size);
    if (reader.failed || size > EJ_MIN(reader.rest.size, EJ_MAX_DOCUMENT_BYTES))
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "it is not a safetensors file");
    const ej_yaml *header;
    EJ_TRY(ej_yaml_parse((ej_span){reader.rest.data, size}, &d->arena, &header, diag));
    ej_span data = {(const char *)reader.rest.data + size, reader.rest.size - size};
    EJ_EACH(port, d->ports) {
        if (port->port.role == EJ_PORT_FEEDBACK) EJ_TRY(find_tensor(header, data, port, diag));
    }
    return EJ_OK;
}

static ej_status read_initial_values(reading *r, ej_diag *diag) {
    const ej_yaml *name, *sum;
    ej_span file = {0};
    EJ_TRY(ej_yaml_require(r->pipeline, "initial_values", EJ_YAML_TEXT, &name, diag));
    EJ_TRY(ej_yaml_require(r->own, "initial_values_xxh128sum", EJ_YAML_TEXT, &sum, diag));
    EJ_TRY(read_member(r->to, name, sum, &file, diag));
    return ej_fail_within(read_tensors(r->to, file, diag), diag, "%s", name->text);
}

/* ---- The whole ---- */

static ej_status read_number(const ej_yaml *map, const char *key, uint64_t *number, ej_diag *diag) {
    const ej_yaml *node;
    EJ_TRY(ej_yaml_require(map, key, EJ_YAML_TEXT, &node, diag));
    return ej_yaml_count(node, key, UINT64_MAX, number, diag);
}

static ej_status read_bundle(ej_description *d, ej_diag *diag) {
    ej_span text = {0};
    const ej_yaml *root;
    uint64_t format;
    EJ_TRY(read_file(d, d->path, EJ_MAX_DOCUMENT_BYTES, &text, diag));
    EJ_TRY(ej_yaml_parse(text, &d->arena, &root, diag));
    reading r = {d, ej_yaml_find(root, "emberjit")};
    if (!r.own)
        return ej_fail(
            diag, EJ_ERROR_ARGUMENT,
            "this is not a whole bundle that emberjit exported: it has no `emberjit` key");
    EJ_TRY(read_number(r.own, "format", &format, diag));
    if (format != EJ_BUNDLE_FORMAT)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "it is of bundle format %" PRIu64 ", and emberjit " EJ_VERSION
                       " reads format %d; use a newer emberjit",
                       format, EJ_BUNDLE_FORMAT);
    const ej_yaml *dry_run = ej_yaml_find(r.own, "dry_run");
    if (dry_run)
        return EJ_YAML_FAIL(dry_run, "it is from a dry run, and has no code; export it again");
    EJ_TRY(read_number(r.own, "random_seed", (uint64_t *)&d->random_seed, diag));
    EJ_TRY(read_number(r.own, "random_position", &d->random_position, diag));
    EJ_TRY(ej_yaml_require(root, "models", EJ_YAML_MAP, &r.models, diag));
    EJ_TRY(ej_yaml_require(root, "pipeline", EJ_YAML_MAP, &r.pipeline, diag));
    EJ_TRY(read_stages(&r, diag));
    EJ_TRY(read_flow(&r, "data_flow", EJ_PORT_CONNECTED, diag));
    EJ_TRY(read_flow(&r, "feedback_flow", EJ_PORT_FEEDBACK, diag));
    EJ_TRY(read_ends(&r, "inputs", EJ_PORT_INPUT, diag));
    EJ_TRY(read_ends(&r, "outputs", EJ_PORT_OUTPUT, diag));
    bool has_feedback = false;
    EJ_EACH(port, d->ports) {
        has_feedback |= port->port.role == EJ_PORT_FEEDBACK;
        if (port->is_input && !r.is_fed[port - d->ports.items])
            return EJ_YAML_FAIL(r.pipeline, "nothing feeds the input `%s`", port->port.name);
    }
    return has_feedback ? read_initial_values(&r, diag) : EJ_OK;
}

typedef struct {
    ej_description *description;
    ej_diag *diag;
    ej_status status;
} request;

static void serve(void *user) {
    request *r = user;
    r->status = read_bundle(r->description, r->diag);
}

ej_status ej_description_read(const char *path, ej_description *d, ej_diag *diag) {
    d->path = path;
    EJ_TRY(ej_heap_require(0, diag));
    request r = {d, diag};
    return find_yaml(d, path, diag) ?: ej_heap_guard(serve, &r, diag) ?: r.status;
}

void ej_description_fini(ej_description *d) {
    EJ_EACH(file, d->files) free(*file);
    ej_arena_fini(&d->arena);
}
