/* The public calls that inspect and manage the cache. */
#include "jit/context.h"

ej_counters ej_context_counters(ej_context *context) { return ej_store_counters(context->store); }

const char *ej_cache_path(const ej_context *context) { return ej_store_folder(context->store); }

ej_status ej_cache_read_stats(ej_context *context, ej_cache_stats *stats, ej_diag *diag) {
    return ej_store_read_stats(context->store, stats, diag);
}

ej_status ej_cache_list(ej_context *context, void (*visit)(const ej_cache_entry *entry, void *user),
                        void *user, ej_diag *diag) {
    return ej_store_list(context->store, visit, user, diag);
}

ej_status ej_cache_clear(ej_context *context, ej_diag *diag) {
    return ej_store_clear(context->store, diag);
}
