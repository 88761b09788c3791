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

/* A miss is a kernel that was not found by its source: it ends as an IR hit or a compile. */
#define EJ_MISS_REASONS(X) /* id, name, description */ \
    X(FIRST_USE,   first_use,   "the cache had not seen the kernel") \
    X(SOURCE,      source,      "its source was edited") \
    X(CALLEE,      callee,      "a func that it calls changed") \
    X(VALUE,       value,       "a value that it captures changed") \
    X(ARGUMENTS,   arguments,   "other argument types, array classes or template values") \
    X(OPTIONS,     options,     "other options, or another target") \
    X(BUILD,       build,       "another build of emberjit, or another Python") \
    X(REMOVED,     removed,     "its code was evicted, removed or damaged") \
    X(UNCACHEABLE, uncacheable, "it cannot be found by its source, or the cache is off")

#define EJ_MISS_AS_ENUM(id, ...) EJ_MISS_##id,
typedef enum { EJ_MISS_REASONS(EJ_MISS_AS_ENUM) EJ_MISS_REASON_COUNT } ej_miss_reason;
/* clang-format on */

/* The name in the table, as a static string. */
EJ_API const char *ej_miss_reason_name(ej_miss_reason reason);

typedef struct {
    const char *kernel_name;
    ej_miss_reason reason;
    const char *cause; /* what follows "because": "option `debug` changed from 0 to 1" */
    bool is_compiled;  /* otherwise it was found by its IR */
    int64_t time_unix_s;
} ej_cache_miss;

/* Borrows `miss`. */
typedef void ej_miss_visitor(const ej_cache_miss *miss, void *user);

/* While one of these lasts more than a second, a line on standard error names `subject` and counts
 * the seconds. If that is no terminal, the result is NULL and nothing is shown. Stopping accepts
 * NULL, and erases the line. */
typedef struct ej_progress ej_progress;
EJ_API ej_progress *ej_progress_start(const char *subject);
EJ_API void ej_progress_stop(ej_progress *progress);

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
