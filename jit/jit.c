#include "jit/jit.h"

#include <stdio.h>

#include "base/diag.h"
#include "base/options.h"
#include "base/stack.h"
#include "base/stopwatch.h"
#include "cache/claim.h"
#include "compiler/text/text.h"
#include "jit/context.h"
#include "jit/generate.h"
#include "jit/show.h"
#include "jit/stored.h"

static bool shows(const ej_context *context) {
    return context->options.show && *context->options.show;
}

static ej_hash configured(const ej_context *context, ej_hash hash) {
    return ej_hash_pair(context->configuration, hash);
}

static size_t locations_bytes(const ej_code *code) {
    return ej_code_artifact(code)->sites.count * sizeof(ej_location);
}

/* Leaves `code` NULL on failure. */
static ej_stored_artifact load_stored(ej_context *context, ej_hash id, ej_arena *arena,
                                      ej_code **code) {
    ej_stored_artifact stored = ej_store_get_artifact(context->store, id, arena);
    if (stored.data.size) ej_context_load(context, stored.data, code, NULL);
    return stored;
}

static void count(ej_context *context, ej_counter counter, ej_compiled *compiled) {
#define AS_NAME(name, ...) #name,
    compiled->counter = (const char *[]){EJ_COUNTERS(AS_NAME)}[counter];
    ej_store_count(context->store, counter);
}

bool ej_jit_find(ej_context *context, ej_hash source_key,
                 bool (*is_valid)(ej_span record, void *user), void *user, ej_compiled *compiled) {
    *compiled = (ej_compiled){0};
    ej_miss_start_clock();
    if (shows(context)) return false; /* so that there is a module to show */
    ej_arena arena = {0};
    ej_hash key = configured(context, source_key);
    ej_manifest found;
    for (ej_layer layer = 0; !compiled->code && layer < EJ_LAYER_COUNT; layer++) {
        ej_span_list manifests = ej_store_get_manifests(context->store, layer, key, &arena);
        for (uint32_t i = 0; !compiled->code && i < manifests.count; i++)
            if (ej_manifest_read(manifests.items[i], &found) &&
                (!is_valid || is_valid(found.record, user)))
                load_stored(context, found.id, &arena, &compiled->code);
    }
    if (compiled->code) {
        size_t bytes = locations_bytes(compiled->code);
        compiled->site_locations = ej_heap_alloc(bytes);
        ej_read_into(&(ej_reader){found.locations}, compiled->site_locations, bytes);
        count(context, EJ_COUNTER_source_hits, compiled);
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

/* Printing recurses as deep as the module nests. */
typedef struct {
    const ej_module *module;
    ej_bytes text, bitcode, *stages;
} walk;

static void write_stages(void *user) {
    walk *w = user;
    ej_text_print(w->module, &w->text);
    ej_stages_write(&(ej_stages){w->text.data, ej_bytes_span(&w->bitcode)}, w->stages);
}

/* Compiles a copy, so that what is shown does not depend on what the cache has. */
static ej_status show(const ej_context *context, const ej_module *module, ej_diag *diag) {
    double began_ms = ej_clock_ms() - 1e-3 * (double)ej_miss_elapsed_us();
    ej_module *copy;
    EJ_TRY(ej_module_clone(module, &copy, diag));
    ej_bytes text = {0};
    ej_status status =
        ej_show_module(copy, &context->options, context->options.show, began_ms, &text, diag);
    if (text.size && context->print)
        context->print(text.data, context->print_user);
    else if (text.size)
        fputs(text.data, stdout);
    ej_bytes_fini(&text);
    ej_module_destroy(copy);
    return status;
}

/* An entry on its way to the store, and all that it points to. */
typedef struct {
    ej_store_item item;
    ej_claim claim;
    ej_arena arena;
    ej_bytes artifact, stages, manifest, facts;
} filling;

/* Loads the code if it is stored, or will be by whoever is compiling it now. Otherwise it leaves
 * `code` NULL, and makes others wait for us. */
static ej_status load_or_claim(ej_context *context, filling *fill, ej_code **code, ej_diag *diag) {
    ej_store_item *item = &fill->item;
    item->artifact = load_stored(context, item->id, &fill->arena, code);
    if (*code) return EJ_OK;
    while (!ej_claim_try(&fill->claim, ej_store_writable(context->store), item->id))
        EJ_TRY(ej_interrupt_poll(&context->machine.interrupt, diag));
    item->artifact = load_stored(context, item->id, &fill->arena, code);
    if (*code) ej_claim_fini(&fill->claim);
    return EJ_OK;
}

static ej_status compile(ej_context *context, ej_module *module, filling *fill, ej_code **code,
                         ej_diag *diag) {
    walk ir = {module, .stages = &fill->stages};
    int64_t began_us = ej_store_now_us();
    ej_status status =
        ej_context_compile(context, module, &fill->artifact, &ir.bitcode, code, diag);
    fill->item.artifact = (ej_stored_artifact){ej_bytes_span(&fill->artifact),
                                               EJ_MAX(ej_store_now_us() - began_us, 0)};
    if (status == EJ_OK && ej_store_folder(context->store) &&
        ej_call_guarded(write_stages, &ir, NULL) == EJ_OK) /* an entry can do without them */
        fill->item.stages = ej_bytes_span(&fill->stages);
    ej_bytes_fini(&ir.bitcode);
    ej_bytes_fini(&ir.text);
    return status;
}

ej_status ej_jit_fill(ej_context *context, ej_module *module, const ej_hash *source_key,
                      ej_span record, ej_miss *miss, ej_compiled *compiled, ej_diag *diag) {
    *compiled = (ej_compiled){0};
    ej_miss_explain(miss, context);
    ej_hash lowered = {0};
    ej_status status = ej_module_hash_guarded(module, &lowered, diag);
    filling fill = {{configured(context, lowered), .kernel_name = miss->kernel_name,
                     .target = ej_options_target_name(&context->options)}};
    if (status == EJ_OK && shows(context)) status = show(context, module, diag);
    if (status == EJ_OK) status = load_or_claim(context, &fill, &compiled->code, diag);
    if (status != EJ_OK) goto done;
    ej_cache_miss told = {miss->kernel_name, miss->reason, miss->cause, !compiled->code,
                          ej_store_now_us() / 1000000};
    if (context->on_miss) context->on_miss(&told, context->on_miss_user);
    if (told.is_compiled) status = compile(context, module, &fill, &compiled->code, diag);
    if (status != EJ_OK) goto done;
    compiled->site_locations = locate_sites(compiled->code, module);

    ej_stored_manifest manifest;
    if (source_key &&
        ej_heap_require(2 * (record.size + locations_bytes(compiled->code)), NULL) != EJ_OK)
        source_key = NULL; /* the kernel runs, and is lowered again in the next process */
    if (source_key) {
        ej_span locations = {compiled->site_locations, locations_bytes(compiled->code)};
        ej_manifest_write(&(ej_manifest){fill.item.id, locations, record}, &fill.manifest);
        manifest =
            (ej_stored_manifest){configured(context, *source_key), ej_bytes_span(&fill.manifest)};
        fill.item.manifests = &manifest;
        fill.item.manifest_count = 1;
    }
    ej_facts_write(&miss->facts, &fill.facts);
    count(context, told.is_compiled ? EJ_COUNTER_compiles : EJ_COUNTER_ir_hits, compiled);
    ej_store_note_miss(context->store,
                       &(ej_stored_miss){told, ej_store_now_us(), ej_bytes_span(&fill.facts)});
    if (source_key || told.is_compiled) ej_store_put(context->store, &fill.item);
done:
    ej_claim_fini(&fill.claim);
    ej_arena_fini(&fill.arena);
    ej_bytes_fini(&fill.artifact);
    ej_bytes_fini(&fill.stages);
    ej_bytes_fini(&fill.manifest);
    ej_bytes_fini(&fill.facts);
    ej_module_destroy(module);
    return status;
}
