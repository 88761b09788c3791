#include "tests/c/cache/fixture.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

ej_options store_options;
ej_store *store;
ej_arena store_arena;

void store_reopen(void) {
    ej_store_destroy(store);
    store = ej_store_create(&store_options);
}

void store_set_up(void) {
    store_options = ej_scratch_create();
    store_reopen();
}

void store_tear_down(void) {
    ej_store_destroy(store);
    ej_arena_fini(&store_arena);
    ej_scratch_destroy();
}

void store_put(uint8_t number, uint64_t key) {
    uint8_t data[ARTIFACT_BYTES];
    char name[8];
    memset(data, number, sizeof data);
    snprintf(name, sizeof name, "%u", number);
    ej_stored_manifest manifest = {{key}, {data, 1}};
    ej_store_put(store, &(ej_store_item){{number},
                                         {{data, sizeof data}, .compile_us = 1000},
                                         {data, STAGES_BYTES},
                                         name,
                                         "avx2",
                                         &manifest,
                                         1});
}

bool store_has(uint8_t number) {
    ej_span found = ej_store_get_artifact(store, (ej_hash){number}, &store_arena).data;
    return found.size == ARTIFACT_BYTES && ((const uint8_t *)found.data)[found.size - 1] == number;
}

ej_span_list store_manifests(uint64_t key) {
    return ej_store_get_manifests(store, EJ_LAYER_OWN, (ej_hash){key}, &store_arena);
}

ej_cache_stats store_stats(void) {
    ej_cache_stats read;
    cr_assert_eq(ej_store_read_stats(store, &read, NULL), EJ_OK);
    return read;
}

void store_append_name(const ej_cache_entry *entry, void *bytes) {
    ej_bytes_format(bytes, "%s ", entry->kernel_name);
}

static const char *keep(ej_bytes *text) {
    const char *kept = ej_arena_format(&store_arena, "%s", text->size ? text->data : "");
    ej_bytes_fini(text);
    return kept;
}

const char *store_names(void) {
    ej_bytes names = {0};
    cr_assert_eq(ej_store_list(store, NULL, store_append_name, &names, NULL), EJ_OK);
    return keep(&names);
}

const char *store_database_path(void) {
    ej_bytes path = {0};
    cr_assert(ej_folder_file(ej_store_writable(store), EJ_DATABASE_EXTENSION, &path));
    return keep(&path);
}

off_t store_database_bytes(void) {
    struct stat status;
    cr_assert_eq(stat(store_database_path(), &status), 0);
    return status.st_size;
}

sqlite3 *store_meddle(const char *sql) {
    sqlite3 *other;
    cr_assert_eq(sqlite3_open(store_database_path(), &other), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(other, sql, NULL, NULL, NULL), SQLITE_OK);
    return other;
}
