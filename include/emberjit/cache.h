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
    X(UNCACHEABLE, uncacheable, "it cannot be found by its source, or there is no cache")

#define EJ_MISS_AS_ENUM(id, ...) EJ_MISS_##id,
typedef enum { EJ_MISS_REASONS(EJ_MISS_AS_ENUM) EJ_MISS_REASON_COUNT } ej_miss_reason;
/* clang-format on */

/* The name in the table, as a static string. */
EJ_API const char *ej_miss_reason_name(ej_miss_reason reason);

/* What this context has done. */
EJ_API ej_counters ej_context_counters(ej_context *context);

/* Its folders, valid as long as the context; NULL for none. */
EJ_API const char *ej_cache_path(const ej_context *context);
EJ_API const char *ej_cache_read_only_path(const ej_context *context);

/* ---- Misses ---- */

typedef struct {
    const char *kernel_name;
    ej_miss_reason reason;
    const char *cause; /* what follows "because": "option `debug` changed from 0 to 1" */
    bool is_compiled;  /* otherwise it was found by its IR */
    int64_t time_unix_s;
} ej_cache_miss;

/* Borrows `miss`. */
typedef void ej_miss_visitor(const ej_cache_miss *miss, void *user);

/* Tells `visit` (or nobody, if NULL) of each miss, on the thread that has it and before any
 * compile. It must not call into the context. Set it before other threads use the context. */
EJ_API void ej_context_on_miss(ej_context *context, ej_miss_visitor *visit, void *user);

/* While one of these lasts more than a second, a line on standard error names `subject` and counts
 * the seconds. If that is no terminal, the result is NULL and nothing is shown. Stopping accepts
 * NULL, and erases the line. */
typedef struct ej_progress ej_progress;
EJ_API ej_progress *ej_progress_start(const char *subject);
EJ_API void ej_progress_stop(ej_progress *progress);

/* ---- The writable folder ----
 *
 * A folder that does not exist counts as empty, and only an import creates it. Visitors are called
 * with no lock held. A kernel's name matches in full ("solver.step") or after any dot ("step"). */

typedef struct {
    ej_counters counters; /* of every process that has used the folder, as are the next two */
    uint64_t misses[EJ_MISS_REASON_COUNT];
    uint64_t saved_us; /* what compiling took, summed over the hits */
    uint64_t entries, bytes;
    uint64_t file_bytes; /* of the database, which is what the size limit bounds */
} ej_cache_stats;

EJ_API ej_status ej_cache_read_stats(ej_context *context, ej_cache_stats *stats, ej_diag *diag);
EJ_API ej_status ej_cache_zero_stats(ej_context *context, ej_diag *diag);

typedef struct {
    char id[33]; /* the hash of the IR and the configuration, in hexadecimal */
    const char *kernel_name, *target;
    bool is_of_this_build; /* no other can hit */
    uint64_t bytes, compile_us;
    int64_t last_used_unix_s;
} ej_cache_entry;

/* Borrows `entry`. */
typedef void ej_entry_visitor(const ej_cache_entry *entry, void *user);

/* Visits the entries of a kernel, or all if `kernel_name` is NULL, the most recently used first. */
EJ_API ej_status ej_cache_list(ej_context *context, const char *kernel_name,
                               ej_entry_visitor *visit, void *user, ej_diag *diag);

/* Visits the last `most` misses of a kernel, or of any if `kernel_name` is NULL, newest first. */
EJ_API ej_status ej_cache_list_misses(ej_context *context, const char *kernel_name, uint32_t most,
                                      ej_miss_visitor *visit, void *user, ej_diag *diag);

/* One stage of an entry that a listing gave, as a string for the caller to `free`. */
EJ_API ej_status ej_cache_show(ej_context *context, const ej_cache_entry *entry, ej_emit_kind kind,
                               char **text, ej_diag *diag);

typedef struct {
    uint64_t entries; /* that were checked */
    uint64_t damaged_entries, damaged_manifests;
    bool is_database_damaged;
} ej_cache_damage;

/* Checks the database and every checksum, and removes what is damaged, which is no failure. */
EJ_API ej_status ej_cache_verify(ej_context *context, ej_cache_damage *damage, ej_diag *diag);

typedef struct {
    uint64_t most_bytes;  /* of the entries that stay, which are the most recently used */
    int64_t since_unix_s; /* entries last used before this go */
    bool is_dry_run;      /* remove nothing */
} ej_prune_rule;

/* Visits the entries that break the rule, once they are removed. */
EJ_API ej_status ej_cache_prune(ej_context *context, ej_prune_rule rule, ej_entry_visitor *visit,
                                void *user, ej_diag *diag);

/* Removes every entry and the record of misses. The counters stay. */
EJ_API ej_status ej_cache_clear(ej_context *context, ej_diag *diag);

/* A pack is one file that holds this build's entries and their manifests. Exporting replaces a file
 * only if that is a pack, and only once the new one is whole. Importing checks the whole pack
 * first, refuses one that is damaged or from another build, and evicts nothing. A pack holds
 * machine code: import only those that you trust. */
EJ_API ej_status ej_cache_export(ej_context *context, const char *path, uint64_t *entries,
                                 ej_diag *diag);
EJ_API ej_status ej_cache_import(ej_context *context, const char *path, uint64_t *entries,
                                 ej_diag *diag);

#endif
