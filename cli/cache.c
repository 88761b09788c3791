/* `emberjit cache`: the commands and what they print. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

enum { SHOWN_MISSES = 32, LEAST_ID_DIGITS = 4 };

static const char *entries_word(uint64_t count) { return count == 1 ? "entry" : "entries"; }

/* ---- stats ------------------------------------------------------------------------------ */

static double share_of_lookups(const ej_cache_stats *stats, uint64_t count) {
    const ej_counters *counters = &stats->counters;
    uint64_t all = counters->source_hits + counters->ir_hits + counters->compiles;
    return all ? (double)count / (double)all : 0;
}

static double hit_rate(const ej_cache_stats *stats) {
    return share_of_lookups(stats, stats->counters.source_hits + stats->counters.ir_hits);
}

static void print_stats_json(const ej_cache_stats *stats, const ej_request *request,
                             const ej_context *context) {
#define PRINT_COUNTER_JSON(name, ...) ej_json_count(#name, stats->counters.name);
    EJ_COUNTERS(PRINT_COUNTER_JSON)
    ej_json_real("hit_rate", hit_rate(stats));
    ej_json_real("saved_s", (double)stats->saved_us / 1e6);
    ej_json_name("misses");
    for (ej_miss_reason reason = 0; reason < EJ_MISS_REASON_COUNT; reason++)
        ej_json_count(ej_miss_reason_name(reason), stats->misses[reason]);
    ej_json_end();
    ej_json_count("entries", stats->entries);
    ej_json_count("bytes", stats->bytes);
    ej_json_count("file_bytes", stats->file_bytes);
    ej_json_count("limit_bytes", (uint64_t)request->options.offline_cache_max_size_of_files);
    ej_json_text("path", ej_cache_path(context));
    ej_json_text("read_only_path", ej_cache_read_only_path(context));
    ej_json_end();
}

static void print_count(const char *name, uint64_t value, const char *description) {
    printf("%-14s %10" PRIu64 "  %s\n", name, value, description);
}

static void print_path(const char *name, const char *path) {
    printf("%-14s ", name);
    ej_print_escaped(path ? path : "(none)");
    putchar('\n');
}

static void print_stats_table(const ej_cache_stats *stats, const ej_request *request,
                              const ej_context *context) {
    printf("%-14s %9.1f%%  of kernels needed no compile\n", "hit rate", 100 * hit_rate(stats));
    printf("%-14s %8.2f s  of compiling\n", "time saved", (double)stats->saved_us / 1e6);
#define PRINT_COUNTER(name, description) print_count(#name, stats->counters.name, description);
    EJ_COUNTERS(PRINT_COUNTER)
    putchar('\n');
    print_count("misses", stats->counters.ir_hits + stats->counters.compiles,
                "kernels not found by their source");
#define PRINT_MISSES(id, name, description) \
    if (stats->misses[EJ_MISS_##id])        \
        print_count("  " #name, stats->misses[EJ_MISS_##id], description);
    EJ_MISS_REASONS(PRINT_MISSES)
    putchar('\n');
    print_count("entries", stats->entries, "compiled kernels");
    printf("%-14s %10s  of their code and its stages\n", "size", ej_format_size(stats->bytes).text);
    printf("%-14s %10s  of a limit of %s\n", "on disk", ej_format_size(stats->file_bytes).text,
           ej_format_size((uint64_t)request->options.offline_cache_max_size_of_files).text);
    print_path("path", ej_cache_path(context));
    if (ej_cache_read_only_path(context))
        print_path("read-only path", ej_cache_read_only_path(context));
}

bool ej_command_stats(const ej_request *request, ej_context *context, ej_diag *diag) {
    ej_cache_stats stats;
    if (ej_cache_read_stats(context, &stats, diag) != EJ_OK) return false;
    if (request->zeroes && ej_cache_zero_stats(context, diag) != EJ_OK) return false;
    (request->as_json ? print_stats_json : print_stats_table)(&stats, request, context);
    return true;
}

/* ---- list and prune --------------------------------------------------------------------- */

typedef struct {
    const ej_request *request;
    size_t count;
    uint64_t bytes;
} listing;

static void print_entry_members(const ej_cache_entry *entry) {
    ej_json_text("id", entry->id);
    ej_json_text("kernel_name", entry->kernel_name);
    ej_json_text("target", entry->target);
    ej_json_flag("is_of_this_build", entry->is_of_this_build);
    ej_json_count("bytes", entry->bytes);
    ej_json_real("compile_s", (double)entry->compile_us / 1e6);
    ej_json_count("last_used_unix_s", (uint64_t)entry->last_used_unix_s);
}

#define ROW_FORMAT(bytes) "%-32s  %-19s  %9" bytes "  "

static void print_entry(const ej_cache_entry *entry, void *user) {
    enum { TARGET_COLUMNS = 6 };
    listing *list = user;
    list->bytes += entry->bytes;
    if (list->request->as_json) {
        ej_json_item(&list->count);
        print_entry_members(entry);
        ej_json_end();
        return;
    }
    if (list->count++ == 0) printf(ROW_FORMAT("s") "target  kernel\n", "id", "last used", "bytes");
    printf(ROW_FORMAT(PRIu64), entry->id, ej_format_time(entry->last_used_unix_s).text,
           entry->bytes);
    ej_print_escaped(entry->target);
    printf("%*s  ", TARGET_COLUMNS - (int)strnlen(entry->target, TARGET_COLUMNS), "");
    ej_print_escaped(entry->kernel_name);
    puts(entry->is_of_this_build ? "" : " (another build)");
}

bool ej_command_list(const ej_request *request, ej_context *context, ej_diag *diag) {
    listing list = {request};
    if (ej_cache_list(context, request->operand, print_entry, &list, diag) != EJ_OK) return false;
    if (request->as_json) ej_json_end_list(list.count);
    return true;
}

static void count_entry(const ej_cache_entry *entry, void *user) {
    listing *list = user;
    list->count++;
    list->bytes += entry->bytes;
}

static void print_removal(const ej_request *request, uint64_t entries, uint64_t bytes) {
    if (!request->as_json) {
        printf("%s %" PRIu64 " %s, %s\n", request->rule.is_dry_run ? "would remove" : "removed",
               entries, entries_word(entries), ej_format_size(bytes).text);
        return;
    }
    ej_json_flag("is_dry_run", request->rule.is_dry_run);
    ej_json_count("entries", entries);
    ej_json_count("bytes", bytes);
    ej_json_end();
}

static void print_doomed(const ej_cache_entry *entry, void *user) {
    const listing *list = user;
    if (list->request->as_json && !list->count) ej_json_name("would_remove");
    print_entry(entry, user);
}

bool ej_command_prune(const ej_request *request, ej_context *context, ej_diag *diag) {
    listing list = {request};
    bool is_dry_run = request->rule.is_dry_run;
    if (ej_cache_prune(context, request->rule, is_dry_run ? print_doomed : count_entry, &list,
                       diag) != EJ_OK)
        return false;
    if (request->as_json && is_dry_run) {
        if (!list.count) ej_json_name("would_remove");
        ej_json_end_list(list.count);
    }
    print_removal(request, list.count, list.bytes);
    return true;
}

bool ej_command_clear(const ej_request *request, ej_context *context, ej_diag *diag) {
    ej_cache_stats before;
    if (ej_cache_read_stats(context, &before, diag) != EJ_OK ||
        ej_cache_clear(context, diag) != EJ_OK)
        return false;
    print_removal(request, before.entries, before.bytes);
    return true;
}

/* ---- show ------------------------------------------------------------------------------- */

typedef struct {
    const char *id_start; /* empty for any */
    size_t count;
    ej_cache_entry first; /* with copies of its texts */
} choice;

static void choose(const ej_cache_entry *entry, void *user) {
    choice *chosen = user;
    if (strncmp(entry->id, chosen->id_start, strlen(chosen->id_start)) != 0 || chosen->count++)
        return;
    chosen->first = *entry;
    chosen->first.kernel_name = strdup(entry->kernel_name);
    chosen->first.target = strdup(entry->target);
}

/* A name comes first, since `add` and `face` are also hexadecimal. */
static bool find_entry(ej_context *context, const char *wanted, choice *chosen, ej_diag *diag) {
    if (ej_cache_list(context, wanted, choose, chosen, diag) != EJ_OK) return false;
    if (chosen->count) return true;
    chosen->id_start = wanted;
    if (strlen(wanted) >= LEAST_ID_DIGITS &&
        ej_cache_list(context, NULL, choose, chosen, diag) != EJ_OK)
        return false;
    if (chosen->count > 1)
        return ej_cli_fail(diag, "%zu ids start with '%s'; give more digits", chosen->count,
                           wanted);
    return chosen->count ||
           ej_cli_fail(diag, "the cache has no kernel or id '%s'; try 'emberjit cache list'",
                       wanted);
}

bool ej_command_show(const ej_request *request, ej_context *context, ej_diag *diag) {
    choice chosen = {""};
    char *text = NULL;
    bool is_found = find_entry(context, request->operand, &chosen, diag) &&
                    ej_cache_show(context, &chosen.first, request->stage, &text, diag) == EJ_OK;
    if (is_found && request->as_json) {
        print_entry_members(&chosen.first);
        ej_json_text("text", text);
        ej_json_end();
    } else if (is_found) {
        ej_print_lines(stdout, text);
    }
    free(text);
    free((void *)chosen.first.kernel_name);
    free((void *)chosen.first.target);
    return is_found;
}

/* ---- why -------------------------------------------------------------------------------- */

static void print_miss(const ej_cache_miss *miss, void *user) {
    listing *list = user;
    if (list->request->as_json) {
        ej_json_item(&list->count);
        ej_json_text("kernel_name", miss->kernel_name);
        ej_json_text("reason", ej_miss_reason_name(miss->reason));
        ej_json_text("cause", miss->cause);
        ej_json_flag("is_compiled", miss->is_compiled);
        ej_json_count("time_unix_s", (uint64_t)miss->time_unix_s);
        ej_json_end();
        return;
    }
    list->count++;
    printf("%s  ", ej_format_time(miss->time_unix_s).text);
    ej_print_escaped(miss->kernel_name);
    const char *compiled = miss->reason == EJ_MISS_FIRST_USE ? "compiled" : "recompiled";
    printf(" was %s because ", miss->is_compiled ? compiled : "lowered, but not compiled,");
    ej_print_escaped(miss->cause);
    putchar('\n');
}

bool ej_command_why(const ej_request *request, ej_context *context, ej_diag *diag) {
    listing list = {request};
    if (ej_cache_list_misses(context, request->operand, SHOWN_MISSES, print_miss, &list, diag) !=
        EJ_OK)
        return false;
    if (request->operand && !list.count)
        return ej_cli_fail(diag, "the cache knows of no miss of a kernel '%s'", request->operand);
    if (request->as_json) ej_json_end_list(list.count);
    return true;
}

/* ---- verify, export and import ---------------------------------------------------------- */

bool ej_command_verify(const ej_request *request, ej_context *context, ej_diag *diag) {
    ej_cache_damage damage;
    if (ej_cache_verify(context, &damage, diag) != EJ_OK) return false;
    if (request->as_json) {
        ej_json_count("entries", damage.entries);
        ej_json_count("damaged_entries", damage.damaged_entries);
        ej_json_count("damaged_manifests", damage.damaged_manifests);
        ej_json_flag("is_database_damaged", damage.is_database_damaged);
        ej_json_end();
    } else {
        printf("checked %" PRIu64 " %s\n", damage.entries, entries_word(damage.entries));
    }
    if (damage.is_database_damaged)
        return ej_cli_fail(diag, "the database was damaged, and has been removed");
    return !(damage.damaged_entries || damage.damaged_manifests) ||
           ej_cli_fail(diag, "removed what was damaged: entries: %" PRIu64 ", manifests: %" PRIu64,
                       damage.damaged_entries, damage.damaged_manifests);
}

static bool move_pack(const ej_request *request, ej_context *context,
                      __typeof__(ej_cache_export) *move, const char *verb, ej_diag *diag) {
    uint64_t entries;
    if (move(context, request->operand, &entries, diag) != EJ_OK) return false;
    if (request->as_json) {
        ej_json_count("entries", entries);
        ej_json_end();
    } else {
        printf("%s %" PRIu64 " %s\n", verb, entries, entries_word(entries));
    }
    return true;
}

bool ej_command_export(const ej_request *request, ej_context *context, ej_diag *diag) {
    return move_pack(request, context, ej_cache_export, "exported", diag);
}

bool ej_command_import(const ej_request *request, ej_context *context, ej_diag *diag) {
    return move_pack(request, context, ej_cache_import, "imported", diag);
}
