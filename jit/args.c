/* Binding arguments by path, and launching. The first launch after an array is bound chooses the
 * variant and fills its block; later ones only run, and a new value goes straight to its slot. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/diag.h"
#include "jit/context.h"
#include "jit/kernel.h"
#include "runtime/slot.h"

struct ej_args {
    ej_kernel *kernel;
    const ej_artifact *signature; /* of the common variant; all have the same paths and types */
    ej_arena arena;
    void **bound;             /* for each leaf: NULL, an ej_array, or the components of a value */
    ej_array_kind *classes;   /* for each leaf */
    ej_array_origin *origins; /* likewise */
    uint32_t *sharing;        /* likewise, for ej_overlap_find_groups */
    bool has_host_arrays;

    const ej_compiled *chosen; /* the variant that `block` is laid out for; NULL before a launch */
    char *block;
    bool is_ready, has_results;
};

ej_args *ej_args_create(ej_kernel *kernel) {
    ej_args *args = ej_heap_alloc(sizeof *args);
    args->kernel = kernel;
    args->signature = ej_code_artifact(kernel->common.compiled.code);
    args->bound = EJ_NEW(&args->arena, void *, args->signature->leaves.count);
    args->classes = EJ_NEW(&args->arena, ej_array_kind, args->signature->leaves.count);
    args->sharing = EJ_NEW(&args->arena, uint32_t, args->signature->leaves.count);
    args->origins = EJ_NEW(&args->arena, ej_array_origin, args->signature->leaves.count);
    return args;
}

void ej_args_destroy(ej_args *args) {
    if (!args) return;
    ej_arena_fini(&args->arena);
    free(args->block);
    free(args);
}

/* NULL after failing with EJ_ERROR_ARGUMENT. */
static const ej_leaf *find_leaf(const ej_args *args, const char *path, ej_diag *diag) {
    EJ_EACH(leaf, args->signature->leaves)
        if (strcmp(leaf->path, path) == 0) return leaf;
    ej_bytes paths = {0};
    EJ_EACH(leaf, args->signature->leaves)
        ej_bytes_format(&paths, "%s`%s`", paths.size ? ", " : "", leaf->path);
    ej_fail(diag, EJ_ERROR_ARGUMENT, "kernel `%s` has no parameter `%s`; it has %s",
            args->signature->name, path, paths.size ? paths.data : "none");
    ej_bytes_fini(&paths);
    return NULL;
}

static ej_status reject(const ej_leaf *leaf, const char *got, ej_diag *diag) {
    ej_bytes needs = {0};
    ej_format_leaf(&needs, leaf);
    ej_fail(diag, EJ_ERROR_ARGUMENT, "argument `%s` needs %s, but got %s", leaf->path, needs.data,
            got);
    ej_bytes_fini(&needs);
    return EJ_ERROR_ARGUMENT;
}

/* Keeps a copy of the argument, and gives the leaf's index. */
static size_t keep(ej_args *args, const ej_leaf *leaf, const void *argument, size_t size_bytes) {
    size_t index = (size_t)(leaf - args->signature->leaves.items);
    if (!args->bound[index]) args->bound[index] = ej_arena_alloc(&args->arena, size_bytes);
    memcpy(args->bound[index], argument, size_bytes);
    return index;
}

static ej_status bind_value(ej_args *args, const ej_leaf *leaf, const void *components) {
    size_t bytes = ej_type_bytes(leaf->type), index = keep(args, leaf, components, bytes);
    if (!args->is_ready) return EJ_OK;
    uint32_t offset = ej_code_artifact(args->chosen->code)->leaves.items[index].offset;
    if (offset) memcpy(args->block + offset, components, bytes);
    return EJ_OK;
}

static bool is_scalar(const ej_leaf *leaf) { return !leaf->is_array && leaf->type.rank == 0; }

ej_status ej_args_set_int(ej_args *args, const char *path, int64_t value, ej_diag *diag) {
    const ej_leaf *leaf = find_leaf(args, path, diag);
    if (!leaf) return EJ_ERROR_ARGUMENT;
    if (!is_scalar(leaf)) return reject(leaf, "an integer", diag);
    ej_dtype dtype = leaf->type.dtype;
    uint64_t component;
    if (ej_dtype_is_float(dtype))
        ej_store_float(&component, dtype, (double)value);
    else if (ej_dtype_holds(dtype, value))
        ej_store_int(&component, dtype, value);
    else
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "argument `%s` needs %s, but got %" PRId64 ", which does not fit", path,
                       ej_dtype_name(dtype), value);
    return bind_value(args, leaf, &component);
}

ej_status ej_args_set_float(ej_args *args, const char *path, double value, ej_diag *diag) {
    const ej_leaf *leaf = find_leaf(args, path, diag);
    if (!leaf) return EJ_ERROR_ARGUMENT;
    if (!is_scalar(leaf) || !ej_dtype_is_float(leaf->type.dtype))
        return reject(leaf, "a float", diag);
    uint64_t component;
    ej_store_float(&component, leaf->type.dtype, value);
    return bind_value(args, leaf, &component);
}

static ej_type_text name_of_given(ej_type type) {
    return ej_type_is_valid(type) ? ej_type_name(type) : (ej_type_text){"a malformed type"};
}

ej_status ej_args_set_value(ej_args *args, const char *path, ej_type type, const void *components,
                            ej_diag *diag) {
    const ej_leaf *leaf = find_leaf(args, path, diag);
    if (!leaf) return EJ_ERROR_ARGUMENT;
    if (leaf->is_array || !ej_type_equal(type, leaf->type))
        return reject(leaf, name_of_given(type).text, diag);
    return bind_value(args, leaf, components);
}

ej_status ej_args_set_array(ej_args *args, const char *path, const ej_array *array, ej_diag *diag) {
    const ej_leaf *leaf = find_leaf(args, path, diag);
    if (!leaf) return EJ_ERROR_ARGUMENT;
    if (!ej_leaf_accepts(leaf, array)) return ej_leaf_reject(leaf, array, diag);
    EJ_TRY(ej_machine_require_reach(&args->kernel->context->machine, array, diag));
    args->origins[keep(args, leaf, array, sizeof *array)].is_on_host =
        leaf->offset && !array->on_device;
    args->is_ready = false;
    return EJ_OK;
}

/* Sets `classes`, as if no arrays overlapped, and tells whether the common variant covers them. An
 * unused array counts as strided, which costs nothing and keeps it from making variants of its own.
 */
static bool classify(ej_args *args) {
    bool are_compact = true;
    args->has_host_arrays = false;
    for (uint32_t i = 0; i < args->signature->leaves.count; i++) {
        const ej_leaf *leaf = &args->signature->leaves.items[i];
        if (!leaf->is_array) continue;
        bool is_used = leaf->offset && args->bound[i];
        args->classes[i] = (ej_array_kind){is_used ? ej_array_class(args->bound[i], leaf->type.rank)
                                                   : EJ_LAYOUT_STRIDED};
        args->has_host_arrays |= is_used && args->origins[i].is_on_host;
        are_compact &= !is_used || args->classes[i].layout == EJ_LAYOUT_COMPACT;
    }
    return are_compact;
}

static ej_status fill_block(ej_args *args, const ej_compiled *variant, ej_diag *diag) {
    const ej_artifact *artifact = ej_code_artifact(variant->code);
    if (variant != args->chosen) args->block = ej_heap_resize(args->block, artifact->block_bytes);
    args->chosen = variant;
    for (uint32_t i = 0; i < artifact->leaves.count; i++) {
        const ej_leaf *leaf = &artifact->leaves.items[i];
        const void *argument = args->bound[i];
        if (!leaf->offset) continue;
        if (!argument) return reject(leaf, "nothing", diag);
        if (!leaf->is_array)
            memcpy(args->block + leaf->offset, argument, ej_type_bytes(leaf->type));
        else if (ej_leaf_accepts(leaf, argument))
            ej_block_set_array(args->block, leaf, argument);
        else
            return ej_leaf_reject(leaf, argument, diag);
    }
    return EJ_OK;
}

static ej_status prepare(ej_args *args, ej_diag *diag) {
    const ej_compiled *variant = &args->kernel->common.compiled;
    if (!classify(args))
        EJ_TRY(ej_kernel_find_variant(args->kernel, args->classes, &variant, diag));
    EJ_TRY(fill_block(args, variant, diag));
    if (!ej_code_suits_overlap(variant->code, args->block)) {
        ej_overlap_find_groups(ej_code_artifact(variant->code), args->block, args->sharing);
        for (uint32_t i = 0; i < args->signature->leaves.count; i++)
            args->classes[i].sharing = args->sharing[i];
        EJ_TRY(ej_kernel_find_variant(args->kernel, args->classes, &variant, diag));
        EJ_TRY(fill_block(args, variant, diag));
    }
    args->is_ready = true;
    return EJ_OK;
}

typedef struct {
    ej_launcher launcher;
    const ej_args *args;
} args_launcher;

/* Writes a line that has the text, and the source of a site. */
static void write_at(const ej_launcher *launcher, uint32_t site, ej_span text, FILE *file) {
    const ej_args *args = ((const args_launcher *)launcher)->args;
    ej_diag warning;
    ej_fail(&warning, EJ_ERROR_ASSERTION, "%.*s", (int)text.size, (const char *)text.data);
    warning.location = args->chosen->site_locations[site];
    ej_kernel_quote(args->kernel, warning.status, &warning);
    fprintf(file, "%s\n", warning.message);
}

static void write_output(ej_launcher *launcher, ej_span text, uint32_t site) {
    if (site == EJ_NO_SITE)
        fwrite(text.data, 1, text.size, stdout);
    else
        write_at(launcher, site, text, stdout);
}

static void warn_of_order(ej_launcher *launcher, uint32_t site) {
    static const char text[] =
        "warning: " EJ_ORDER_WARNING "; make it `ordered` if that is meant, or add `allow_races`";
    write_at(launcher, site, (ej_span){text, strlen(text)}, stderr);
}

ej_status ej_launch(ej_args *args, ej_diag *diag) {
    static const ej_launch_hooks hooks = {.write = write_output, .warn_of_order = warn_of_order};
    args->has_results = false;
    if (!args->is_ready) EJ_TRY(prepare(args, diag));
    args_launcher own = {{&hooks, args->block, args->has_host_arrays ? args->origins : NULL}, args};
    ej_status status = ej_compiled_launch(args->chosen, &own.launcher, diag);
    if (status != EJ_OK)
        return own.launcher.site == EJ_NO_SITE ? status
                                               : ej_kernel_quote(args->kernel, status, diag);
    if (own.launcher.is_report_due) EJ_TRY(ej_kernels_take_fault(args->kernel->context, diag));
    args->has_results = true;
    return EJ_OK;
}

ej_status ej_sync(ej_context *context, ej_diag *diag) {
    if (!context->machine.device) return EJ_OK;
    EJ_TRY(ej_device_wait(context->machine.device, diag));
    return ej_kernels_take_fault(context, diag);
}

ej_status ej_args_result(const ej_args *args, uint32_t index, ej_type type, void *components,
                         ej_diag *diag) {
    const char *name = args->signature->name;
    if (!args->has_results)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "kernel `%s` has no results until a launch succeeds", name);
    const ej_artifact *artifact = ej_code_artifact(args->chosen->code);
    if (index >= artifact->results.count)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "kernel `%s` has no result %u; they count from 0, and it has %u", name,
                       index, artifact->results.count);
    const ej_result *result = &artifact->results.items[index];
    if (!ej_type_equal(type, result->type))
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "result %u of kernel `%s` is %s, not %s", index,
                       name, ej_type_name(result->type).text, name_of_given(type).text);
    memcpy(components, args->block + result->offset, ej_type_bytes(type));
    return EJ_OK;
}
