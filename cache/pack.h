/* Packs: a cache's entries in one file, to carry to another machine. */
#ifndef EJ_CACHE_PACK_H
#define EJ_CACHE_PACK_H

#include <stdio.h>

#include "cache/store.h"

/* As ej_cache_export and ej_cache_import. */
ej_status ej_pack_export(ej_store *store, const char *path, uint64_t *entries, ej_diag *diag);
ej_status ej_pack_import(ej_store *store, const char *path, uint64_t *entries, ej_diag *diag);

/* A place in a pack, for writing or reading. Zero-initialise, and set the first two. */
typedef struct {
    FILE *file;
    const char *path; /* for messages */
    ej_hash checksum; /* of the last record */
    bool is_out_of_memory;
} ej_pack;

/* A pack is a header, records, and an empty record. A failure shows in `ferror`. */
void ej_pack_write_header(ej_pack *pack);
void ej_pack_write_record(ej_pack *pack, ej_span record);

/* Reads to the end of the pack, and fails unless all of it is sound and of this build. */
ej_status ej_pack_check(ej_pack *pack, uint64_t *entries, ej_diag *diag);

#endif
