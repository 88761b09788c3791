/* A store in a scratch folder, with entries that are made up. */
#ifndef EJ_TESTS_CACHE_FIXTURE_H
#define EJ_TESTS_CACHE_FIXTURE_H

#include <criterion/criterion.h>
#include <sqlite3.h>

#include "cache/manage.h"
#include "tests/c/cache/scratch.h"

enum { ARTIFACT_BYTES = 20000, STAGES_BYTES = 100 };

extern ej_options store_options;
extern ej_store *store;
extern ej_arena store_arena;

void store_set_up(void);
void store_tear_down(void);

/* As a new process would, with `store_options`. */
void store_reopen(void);

/* Entry `number` is filled with that byte, and has a manifest of that one byte under `key`. */
void store_put(uint8_t number, uint64_t key);
bool store_has(uint8_t number);
ej_span_list store_manifests(uint64_t key);
ej_cache_stats store_stats(void);

/* The names of the entries, each followed by a space. */
const char *store_names(void);
void store_append_name(const ej_cache_entry *entry, void *bytes);

const char *store_database_path(void);
off_t store_database_bytes(void);

/* Runs `sql` on another connection, which the caller closes. */
sqlite3 *store_meddle(const char *sql);

#endif
