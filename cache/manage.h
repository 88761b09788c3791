/* Inspecting and tidying the writable folder. Each is as the ej_cache_ call of the same name. */
#ifndef EJ_CACHE_MANAGE_H
#define EJ_CACHE_MANAGE_H

#include "cache/store.h"

ej_status ej_store_read_stats(ej_store *store, ej_cache_stats *stats, ej_diag *diag);
ej_status ej_store_zero_stats(ej_store *store, ej_diag *diag);
ej_status ej_store_list(ej_store *store, const char *kernel_name, ej_entry_visitor *visit,
                        void *user, ej_diag *diag);
ej_status ej_store_list_misses(ej_store *store, const char *kernel_name, uint32_t most,
                               ej_miss_visitor *visit, void *user, ej_diag *diag);
ej_status ej_store_verify(ej_store *store, ej_cache_damage *damage, ej_diag *diag);
ej_status ej_store_prune(ej_store *store, ej_prune_rule rule, ej_entry_visitor *visit, void *user,
                         ej_diag *diag);
ej_status ej_store_clear(ej_store *store, ej_diag *diag);

ej_hash ej_entry_id(const ej_cache_entry *entry);

/* Visits each sound entry of this build, the least recently used first, with no lock held. Stops
 * when `visit` gives false. */
ej_status ej_store_each_item(ej_store *store, bool (*visit)(const ej_store_item *item, void *user),
                             void *user, ej_diag *diag);

/* Stores all the items or none, and evicts nothing. */
ej_status ej_store_add_items(ej_store *store, const ej_store_item *items, uint32_t count,
                             ej_diag *diag);

#endif
