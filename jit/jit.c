/* A manifest is stored as the id of its artifact (an ej_hash), a blob of the ej_location of each of
 * that artifact's sites, and a blob of the front end's record. Lines are kept here and not in the
 * artifact, so that moving a kernel within its file compiles nothing. */
#include "jit/jit.h"

#include "base/options.h"
#include "jit/context.h"
#include "jit/generate.h"

typedef struct {
    ej_hash id;
    ej_span locations, record;
} manifest;

static void write_manifest(const manifest *written, ej_bytes *out) {
    ej_bytes_append(out, &written->id, sizeof written->id);
    ej_write_blob(out, written->locations);
    ej_write_blob(out, written->record);
}

static bool read_manifest(ej_span stored, manifest *read) {
    ej_reader reader = {stored};
    ej_read_into(&reader, &read->id, sizeof read->id);
    read->locations = ej_read_blob(&reader);
    read->record = ej_read_blob(&reader);
    return !reader.failed;
}

static ej_hash configured(const ej_context *context, ej_hash hash) {
    return ej_hash_pair(context->configuration, hash);
}

static size_t locations_bytes(const ej_code *code) {
    return ej_code_artifact(code)->sites.count * sizeof(ej_location);
}

static bool load_stored(ej_context *context, ej_hash id, ej_code **code) {
    ej_arena arena = {0};
    ej_span stored = ej_store_get_artifact(context->store, id, &arena);
    bool is_loaded = stored.size && ej_context_load(context, stored, code, NULL) == EJ_OK;
    ej_arena_fini(&arena);
    return is_loaded;
}

bool ej_jit_find(ej_context *context, ej_hash source_key,
                 bool (*is_valid)(ej_span record, void *user), void *user, ej_compiled *compiled) {
    *compiled = (ej_compiled){0};
    ej_arena arena = {0};
    ej_span_list manifests =
        ej_store_get_manifests(context->store, configured(context, source_key), &arena);
    EJ_EACH(stored, manifests) {
        manifest found;
        if (!read_manifest(*stored, &found) || (is_valid && !is_valid(found.record, user)) ||
            !load_stored(context, found.id, &compiled->code))
            continue;
        size_t bytes = locations_bytes(compiled->code);
        compiled->site_locations = ej_heap_alloc(bytes);
        ej_read_into(&(ej_reader){found.locations}, compiled->site_locations, bytes);
        ej_store_count(context->store, EJ_COUNTER_source_hits);
        break;
    }
    ej_arena_fini(&arena);
    return compiled->code != NULL;
}

static ej_location *locate_sites(const ej_code *code, const ej_module *module) {
    const ej_artifact *artifact = ej_code_artifact(code);
    ej_location *locations = ej_heap_alloc(locations_bytes(code));
    for (uint32_t i = 0; i < artifact->sites.count; i++) {
        uint32_t index = artifact->sites.items[i].location;
        if (index < module->locations.count) locations[i] = module->locations.items[index];
    }
    return locations;
}

ej_status ej_jit_fill(ej_context *context, ej_module *module, const ej_hash *source_key,
                      ej_span record, ej_miss *miss, ej_compiled *compiled, ej_diag *diag) {
    ej_miss_explain(miss, context);
    *compiled = (ej_compiled){0};
    ej_bytes artifact = {0}, bitcode = {0}, stored_manifest = {0};
    ej_hash id = configured(context, ej_module_hash(module));
    bool is_hit = load_stored(context, id, &compiled->code);
    ej_status status =
        is_hit ? EJ_OK
               : ej_context_compile(context, module, &artifact, &bitcode, &compiled->code, diag);
    if (status != EJ_OK) goto done;
    ej_store_count(context->store, is_hit ? EJ_COUNTER_ir_hits : EJ_COUNTER_compiles);
    compiled->site_locations = locate_sites(compiled->code, module);

    ej_store_item item = {id, ej_bytes_span(&artifact), ej_bytes_span(&bitcode),
                          ej_code_artifact(compiled->code)->name,
                          ej_options_target_name(&context->options)};
    if (source_key) {
        ej_span locations = {compiled->site_locations, locations_bytes(compiled->code)};
        write_manifest(&(manifest){id, locations, record}, &stored_manifest);
        item.key = configured(context, *source_key);
        item.manifest = ej_bytes_span(&stored_manifest);
    }
    if (source_key || !is_hit) ej_store_put(context->store, &item);
done:
    ej_bytes_fini(&artifact);
    ej_bytes_fini(&bitcode);
    ej_bytes_fini(&stored_manifest);
    ej_module_destroy(module);
    return status;
}

ej_status ej_jit_compile(ej_context *context, ej_module *module, const ej_hash *source_key,
                         ej_span record, ej_compiled *compiled, ej_diag *diag) {
    ej_miss miss = {0};
    ej_miss_name(&miss, "%s", module->kernel->name);
    ej_status status = ej_jit_fill(context, module, source_key, record, &miss, compiled, diag);
    ej_miss_fini(&miss);
    return status;
}
