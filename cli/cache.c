/* `emberjit cache`: the commands and how they print. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "cli/cli.h"

/* Escapes as JSON does, which also keeps a name from sending commands to a terminal. */
static void print_escaped(const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0; /* in UTF-8 */
        if (is_c1_control) at++;
        if (is_c1_control || *at < ' ' || *at == 0x7f)
            printf("\\u%04x", *at);
        else
            printf(*at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    }
}

static void print_json_text(const char *name, const char *text) {
    printf("\"%s\": %s", name, text ? "\"" : "null");
    if (!text) return;
    print_escaped(text);
    putchar('"');
}

static void print_figure(bool as_json, const char *name, uint64_t value, const char *description) {
    if (as_json)
        printf("\"%s\": %" PRIu64 ", ", name, value);
    else
        printf("%-12s %12" PRIu64 "  %s\n", name, value, description);
}

ej_status ej_command_stats(ej_context *context, bool as_json, ej_diag *diag) {
    ej_cache_stats stats;
    ej_status status = ej_cache_read_stats(context, &stats, diag);
    if (status != EJ_OK) return status;

    if (as_json) putchar('{');
#define PRINT_COUNTER(name, description) \
    print_figure(as_json, #name, stats.counters.name, description);
    EJ_COUNTERS(PRINT_COUNTER)
    print_figure(as_json, "entries", stats.entries, "compiled kernels in the cache");
    print_figure(as_json, "bytes", stats.bytes, "of their machine code and LLVM bitcode");
    const char *path = ej_cache_path(context);
    if (as_json) {
        print_json_text("path", path);
    } else {
        printf("%-12s ", "path");
        print_escaped(path ? path : "(none)");
    }
    puts(as_json ? "}" : "");
    return EJ_OK;
}

#define ROW_FORMAT(bytes) "%-32s  %-16s  %-6s  %9" bytes "  "

static void print_row(const ej_cache_entry *entry, void *printed) {
    if ((*(size_t *)printed)++ == 0)
        printf(ROW_FORMAT("s") "kernel\n", "id", "last used", "target", "bytes");
    time_t seconds = entry->last_used_unix_s;
    struct tm local;
    char date[32] = "";
    if (localtime_r(&seconds, &local)) strftime(date, sizeof date, "%F %R", &local);
    printf(ROW_FORMAT(PRIu64), entry->id, date, entry->target, entry->bytes);
    print_escaped(entry->kernel_name);
    putchar('\n');
}

static void print_object(const ej_cache_entry *entry, void *printed) {
    printf("%s{\"id\": \"%s\", ", (*(size_t *)printed)++ ? ",\n " : "[", entry->id);
    print_json_text("kernel_name", entry->kernel_name);
    printf(", \"target\": \"%s\", \"bytes\": %" PRIu64 ", \"last_used_unix_s\": %" PRId64 "}",
           entry->target, entry->bytes, entry->last_used_unix_s);
}

ej_status ej_command_list(ej_context *context, bool as_json, ej_diag *diag) {
    size_t printed = 0;
    ej_status status = ej_cache_list(context, as_json ? print_object : print_row, &printed, diag);
    if (status == EJ_OK && as_json) puts(printed ? "]" : "[]");
    return status;
}

ej_status ej_command_clear(ej_context *context, bool as_json, ej_diag *diag) {
    (void)as_json; /* it prints nothing */
    return ej_cache_clear(context, diag);
}
