/* Printing names, JSON, times and sizes. */
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <wchar.h>

#include "cli/cli.h"

/* What a terminal acts on, what breaks a line, and what reorders the text around it. */
static bool is_control(wchar_t c) {
    return c < ' ' || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

/* Decodes as `main` has set the locale to. */
static void print_text(FILE *stream, const char *text, const char *plain) {
    for (size_t left = strlen(text), size; left; text += size, left -= size) {
        wchar_t c;
        size = mbrtowc(&c, text, left, &(mbstate_t){0});
        bool is_malformed = size > left || c > 0x10ffff;
        if (is_malformed) size = 1;
        if (!is_malformed && (strchr(plain, *text) || !(is_control(c) || c == '"' || c == '\\')))
            fwrite_unlocked(text, 1, size, stream);
        else if (is_malformed || is_control(c))
            fprintf(stream, "\\u%04x", is_malformed ? 0xdc00U + (unsigned char)*text : (unsigned)c);
        else
            fprintf(stream, "\\%c", *text);
    }
}

void ej_print_escaped(const char *text) { print_text(stdout, text, ""); }
void ej_print_lines(FILE *stream, const char *text) { print_text(stream, text, "\n\t\"\\"); }

static bool is_in_object; /* and after a member of it */
static int depth;         /* of the objects and lists that are open */

void ej_json_name(const char *name) {
    printf("%s\"%s\": ", is_in_object ? ", " : "{", name);
    depth += !is_in_object;
    is_in_object = false; /* The value may be an object. */
}

static void end_value(void) { is_in_object = true; }

void ej_json_text(const char *name, const char *text) {
    ej_json_name(name);
    fputs(text ? "\"" : "null", stdout);
    if (text) ej_print_escaped(text);
    if (text) putchar('"');
    end_value();
}

void ej_json_count(const char *name, uint64_t value) {
    ej_json_name(name);
    printf("%" PRIu64, value);
    end_value();
}

void ej_json_real(const char *name, double value) {
    ej_json_name(name);
    printf("%.6f", value);
    end_value();
}

void ej_json_flag(const char *name, bool value) {
    ej_json_name(name);
    fputs(value ? "true" : "false", stdout);
    end_value();
}

void ej_json_end(void) {
    fputs(--depth ? "}" : "}\n", stdout);
    end_value();
}

void ej_json_item(size_t *printed) {
    depth += !*printed;
    fputs((*printed)++ ? ",\n " : "[", stdout);
    is_in_object = false;
}

void ej_json_end_list(size_t printed) {
    fputs(printed ? "]" : "[]", stdout);
    depth -= printed != 0;
    if (!depth) putchar('\n');
    end_value();
}

ej_short_text ej_format_time(int64_t unix_s) {
    ej_short_text shown = {""};
    struct tm local;
    if (localtime_r(&(time_t){unix_s}, &local))
        strftime(shown.text, sizeof shown.text, "%F %T", &local);
    return shown;
}

ej_short_text ej_format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = 0;
    for (uint64_t left = bytes; left >= 1024; left /= 1024) unit++;
    ej_short_text shown;
    snprintf(shown.text, sizeof shown.text, "%.*f %s", unit > 0,
             (double)bytes / (double)((uint64_t)1 << 10 * unit), units[unit]);
    return shown;
}
