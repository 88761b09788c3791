/* The cache's part of the API. Include <emberjit/emberjit.h> rather than this file. */
#ifndef EMBERJIT_CACHE_H
#define EMBERJIT_CACHE_H

/* clang-format off */
#define EJ_COUNTERS(X) /* name, description */ \
    X(source_hits,  "kernels found by their source, with nothing parsed") \
    X(ir_hits,      "kernels lowered again, then found by their IR") \
    X(compiles,     "kernels compiled by LLVM") \
    X(store_errors, "reads and writes of the cache that failed or met damage")

#define EJ_COUNTER_AS_FIELD(name, ...) uint64_t name;
typedef struct { EJ_COUNTERS(EJ_COUNTER_AS_FIELD) } ej_counters;
/* clang-format on */

/* What this context has done. */
EJ_API ej_counters ej_context_counters(ej_context *context);

/* The cache folder, valid as long as the context; NULL if there is none. */
EJ_API const char *ej_cache_path(const ej_context *context);

typedef struct {
    ej_counters counters; /* of every process that has used the folder */
    uint64_t entries, bytes;
} ej_cache_stats;

typedef struct {
    char id[33]; /* the hash of the IR and the configuration, in hexadecimal */
    const char *kernel_name, *target;
    uint64_t bytes;
    int64_t last_used_unix_s;
} ej_cache_entry;

/* A folder that does not exist counts as empty, and is not created. ej_cache_list visits the most
 * recently used entry first; `visit` borrows it and must not call into the context. */
EJ_API ej_status ej_cache_read_stats(ej_context *context, ej_cache_stats *stats, ej_diag *diag);
EJ_API ej_status ej_cache_list(ej_context *context,
                               void (*visit)(const ej_cache_entry *entry, void *user), void *user,
                               ej_diag *diag);
EJ_API ej_status ej_cache_clear(ej_context *context, ej_diag *diag);

#endif
