/* A store's own database, for the other files of this folder. */
#ifndef EJ_CACHE_OWN_H
#define EJ_CACHE_OWN_H

#include "cache/database.h"
#include "cache/store.h"

/* As ej_database_use, under the store's lock, after saving what the store has yet to save. */
ej_status ej_store_use(ej_store *store, ej_database_access access, ej_database_work *work,
                       void *user, ej_diag *diag);

/* How many damaged databases it has removed. */
uint64_t ej_store_damaged_files(ej_store *store);

#endif
