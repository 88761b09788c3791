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
    if (machine.device) /* which a cubin is for */
        ej_write_u32(&configuration, (uint32_t)ej_device_describe(machine.device)->capability);
    ej_store *store = ej_store_create(&options);
    options.offline_cache_file_path = ej_store_folder(store); /* the given ones were borrowed */
    options.offline_cache_read_only_path = ej_store_read_only_folder(store);
    *context = ej_heap_alloc(sizeof **context);
    **context = (ej_context){options, ej_hash_consume(&configuration), store, machine};
    return EJ_OK;
}

void ej_context_destroy(ej_context *context) {
    if (!context) return;
    ej_machine_fini(&context->machine);
    ej_store_destroy(context->store);
    free(context);
}

ej_context_facts ej_context_describe(const ej_context *context) {
    ej_context_facts facts = {ej_options_target_name(&context->options),
                              ej_pool_size(context->machine.pool)};
    if (!context->machine.device) return facts;
    const ej_device_facts *device = ej_device_describe(context->machine.device);
    facts.device_name = device->name;
    facts.capability = (uint32_t)device->capability;
    facts.multiprocessors = (uint32_t)device->multiprocessors;
    return facts;
}

const ej_options *ej_context_options(const ej_context *context) { return &context->options; }

const ej_machine *ej_context_machine(const ej_context *context) { return &context->machine; }

void ej_context_set_interrupt(ej_context *context, bool (*is_interrupted)(void *user), void *user) {
    context->machine.interrupt = (ej_interrupt){is_interrupted, user};
}

ej_status ej_context_set_stream(ej_context *context, void *stream, ej_diag *diag) {
    if (!context->machine.device)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "only a context for CUDA has a stream");
    return ej_device_set_stream(context->machine.device, stream, diag);
}
