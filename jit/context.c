#include "jit/context.h"

#include <stdlib.h>

#include "base/build_id.h"
#include "base/diag.h"
#include "base/options.h"
#include "compiler/plan/text.h"
#include "jit/show.h"

ej_status ej_options_check_texts(const ej_options *options, ej_diag *diag) {
    if (options->show) EJ_TRY(ej_stages_check(options->show, diag));
    ej_arena scratch = {0};
    ej_status status =
        options->plan ? ej_plan_parse(options->plan, NULL, &scratch, NULL, diag) : EJ_OK;
    ej_arena_fini(&scratch);
    return status;
}

ej_status ej_options_adopt(const ej_options *given, ej_options *options, ej_diag *diag) {
    *options = given ? *given : ej_options_default();
    EJ_TRY(ej_options_check_texts(options, diag));
    return ej_options_resolve(options, diag);
}

ej_status ej_context_create(const ej_options *given, ej_context **context, ej_diag *diag) {
    *context = NULL;
    EJ_TRY(ej_heap_require(0, diag));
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
    ej_arena arena = {0};
    if (options.show) options.show = ej_arena_format(&arena, "%s", options.show);
    if (options.plan) options.plan = ej_arena_format(&arena, "%s", options.plan);
    *context = ej_heap_alloc(sizeof **context);
    **context =
        (ej_context){options, ej_hash_consume(&configuration), store, machine, .arena = arena};
    return EJ_OK;
}

void ej_context_set_show(ej_context *context, const char *stages) {
    context->options.show = ej_arena_format(&context->arena, "%s", stages);
}

void ej_context_destroy(ej_context *context) {
    if (!context) return;
    ej_machine_fini(&context->machine);
    ej_store_destroy(context->store);
    ej_arena_fini(&context->arena);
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

void ej_context_set_printer(ej_context *context, void (*print)(const char *text, void *user),
                            void *user) {
    context->print = print;
    context->print_user = user;
}

ej_status ej_context_set_stream(ej_context *context, void *stream, ej_diag *diag) {
    if (!context->machine.device)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "only a context for CUDA has a stream");
    return ej_device_set_stream(context->machine.device, stream, diag);
}
