#include "jit/context.h"

#include <stdlib.h>

#include "base/build_id.h"
#include "base/diag.h"
#include "base/options.h"

ej_status ej_options_adopt(const ej_options *given, ej_options *options, ej_diag *diag) {
    *options = given ? *given : ej_options_default();
    return ej_options_resolve(options, diag);
}

ej_status ej_context_create(const ej_options *given, ej_context **context, ej_diag *diag) {
    *context = NULL;
    ej_options options;
    EJ_TRY(ej_options_adopt(given, &options, diag));
    ej_machine machine;
    EJ_TRY(ej_machine_init(&machine, &options, diag));

    ej_bytes configuration = {0};
    ej_write_string(&configuration, ej_build_id);
    ej_options_write_key(&options, &configuration);
    ej_store *store = ej_store_create(&options);
    options.offline_cache_file_path = ej_store_folder(store); /* the given ones were borrowed */
    options.offline_cache_read_only_path = ej_store_read_only_folder(store);
    *context = ej_heap_alloc(sizeof **context);
    **context =
        (ej_context){options, ej_hash_consume(&configuration), store, machine.pool, machine};
    return EJ_OK;
}

void ej_context_destroy(ej_context *context) {
    if (!context) return;
    ej_machine_fini(&context->machine);
    ej_store_destroy(context->store);
    free(context);
}

const ej_options *ej_context_options(const ej_context *context) { return &context->options; }

uint64_t ej_context_next_seed(ej_context *context) {
    uint64_t state[] = {(uint64_t)context->options.random_seed, context->seeds_given++};
    return ej_hash_span((ej_span){state, sizeof state}).low;
}

ej_pool *ej_context_pool(ej_context *context) { return context->machine.pool; }
