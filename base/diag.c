#include "base/diag.h"

#include <stdio.h>
#include <string.h>

#include "base/arena.h"

enum { QUOTED_CONTEXT_BYTES = 120 }; /* on each side of the span's start */

ej_status ej_vfail(ej_diag *diag, ej_status status, const char *format, va_list arguments) {
    if (!diag) return status;
    diag->status = status;
    diag->location = (ej_location){0};
    vsnprintf(diag->message, sizeof diag->message, format, arguments);
    return status;
}

ej_status ej_fail(ej_diag *diag, ej_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ej_vfail(diag, status, format, arguments);
    va_end(arguments);
    return status;
}

static bool continues_character(char byte) { return ((unsigned char)byte & 0xc0) == 0x80; }

static ej_span find_line(ej_span text, uint32_t number) {
    const char *line = text.size ? text.data : "", *end = line + text.size;
    for (;; number--) {
        const char *stop = memchr(line, '\n', (size_t)(end - line));
        if (number > 1 && stop) {
            line = stop + 1;
            continue;
        }
        size_t size = number > 1 ? 0 : (size_t)((stop ? stop : end) - line);
        return (ej_span){line, size && line[size - 1] == '\r' ? size - 1 : size};
    }
}

void ej_quote_source(ej_bytes *out, ej_span text, ej_location location) {
    ej_span found = find_line(text, location.line);
    const char *line = found.data;
    size_t column = EJ_MIN(location.column, found.size);
    size_t first = column > QUOTED_CONTEXT_BYTES ? column - QUOTED_CONTEXT_BYTES : 0;
    size_t last = EJ_MIN(found.size, column + QUOTED_CONTEXT_BYTES);
    while (first < column && continues_character(line[first])) first++;
    while (last < found.size && last > column && continues_character(line[last])) last--;

    ej_bytes_format(out, "    ");
    for (size_t i = first; i < last; i++) {
        bool is_control = (unsigned char)line[i] < ' ' && line[i] != '\t';
        ej_bytes_append(out, is_control ? " " : line + i, 1);
    }
    ej_bytes_format(out, "\n    ");
    for (size_t i = first; i < column; i++)
        if (!continues_character(line[i])) ej_bytes_append(out, line[i] == '\t' ? "\t" : " ", 1);
    ej_bytes_format(out, "^");
    for (size_t i = column + 1; i < EJ_MIN(location.end_column, last); i++)
        if (!continues_character(line[i])) ej_bytes_append(out, "^", 1);
}

void ej_diag_quote(ej_diag *diag, const char *file_name, ej_span text) {
    if (!diag || !diag->location.line) return;
    ej_location location = diag->location;
    if (location.line == 1 && location.column >= 3 && text.size >= 3 &&
        memcmp(text.data, "\xef\xbb\xbf", 3) == 0) {
        text =
            (ej_span){(const char *)text.data + 3, text.size - 3}; /* editors do not show a BOM */
        location.column -= 3;
        location.end_column -= 3;
    }
    ej_bytes message = {0};
    ej_bytes_format(&message, "%s:%u:%u: %s\n", file_name, location.line, location.column + 1,
                    diag->message);
    ej_quote_source(&message, text, location);
    snprintf(diag->message, sizeof diag->message, "%s", message.data);
    ej_bytes_fini(&message);
}
