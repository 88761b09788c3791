/* The public calls that inspect and manage the cache. */
#include <string.h>

#include "base/diag.h"
#include "cache/manage.h"
#include "cache/pack.h"
#include "jit/context.h"
#include "jit/generate.h"
#include "jit/stored.h"

ej_counters ej_context_counters(ej_context *context) { return ej_store_counters(context->store); }

const char *ej_cache_path(const ej_context *context) { return ej_store_folder(context->store); }

const char *ej_cache_read_only_path(const ej_context *context) {
    return ej_store_read_only_folder(context->store);
}

void ej_context_on_miss(ej_context *context, ej_miss_visitor *visit, void *user) {
    context->on_miss = visit;
    context->on_miss_user = user;
}

ej_status ej_cache_read_stats(ej_context *context, ej_cache_stats *stats, ej_diag *diag) {
    return ej_store_read_stats(context->store, stats, diag);
}

ej_status ej_cache_zero_stats(ej_context *context, ej_diag *diag) {
    return ej_store_zero_stats(context->store, diag);
}

ej_status ej_cache_list(ej_context *context, const char *kernel_name, ej_entry_visitor *visit,
                        void *user, ej_diag *diag) {
    return ej_store_list(context->store, kernel_name, visit, user, diag);
}

ej_status ej_cache_list_misses(ej_context *context, const char *kernel_name, uint32_t most,
                               ej_miss_visitor *visit, void *user, ej_diag *diag) {
    return ej_store_list_misses(context->store, kernel_name, most, visit, user, diag);
}

static ej_status render(const ej_cache_entry *entry, ej_span stored, ej_emit_kind kind,
                        ej_bytes *out, ej_diag *diag) {
    if ((unsigned)kind > EJ_EMIT_PTX)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "the stages of an entry are its IR, LLVM's, and assembly or PTX");
    ej_stages stages;
    if (!ej_stages_read(stored, &stages))
        return ej_fail(diag, EJ_ERROR_NAME,
                       "the cache does not hold what entry %s was compiled from", entry->id);
    if (kind == EJ_EMIT_IR) {
        EJ_TRY(ej_heap_require(stored.size, diag));
        ej_bytes_append(out, stages.ir, strlen(stages.ir));
        return EJ_OK;
    }
    if (kind == EJ_EMIT_PTX && strncmp(entry->target, "sm_", 3) != 0)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "entry %s is for %s, so it has no PTX", entry->id,
                       entry->target);
    return ej_render_bitcode(stages.bitcode, kind, out, diag);
}

ej_status ej_cache_show(ej_context *context, const ej_cache_entry *entry, ej_emit_kind kind,
                        char **text, ej_diag *diag) {
    ej_arena arena = {0};
    ej_bytes out = {0};
    ej_span stored = ej_store_get_stages(context->store, ej_entry_id(entry), &arena);
    ej_status status = render(entry, stored, kind, &out, diag);
    if (status != EJ_OK) ej_bytes_fini(&out);
    *text = out.data;
    ej_arena_fini(&arena);
    return status;
}

ej_status ej_cache_verify(ej_context *context, ej_cache_damage *damage, ej_diag *diag) {
    return ej_store_verify(context->store, damage, diag);
}

ej_status ej_cache_prune(ej_context *context, ej_prune_rule rule, ej_entry_visitor *visit,
                         void *user, ej_diag *diag) {
    return ej_store_prune(context->store, rule, visit, user, diag);
}

ej_status ej_cache_clear(ej_context *context, ej_diag *diag) {
    return ej_store_clear(context->store, diag);
}

ej_status ej_cache_export(ej_context *context, const char *path, uint64_t *entries, ej_diag *diag) {
    return ej_pack_export(context->store, path, entries, diag);
}

ej_status ej_cache_import(ej_context *context, const char *path, uint64_t *entries, ej_diag *diag) {
    return ej_pack_import(context->store, path, entries, diag);
}
