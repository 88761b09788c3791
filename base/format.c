#include "base/format.h"

#include <string.h>

#include "base/types.h"

enum { MOST_FLAGS = 5, MOST_DIGITS = 3 };

bool ej_conversion_takes_float(char letter) { return strchr("aAeEfFgG", letter); }

size_t ej_conversion_size(const char *text) {
    size_t flags = strspn(text + 1, "-+ #0"), width = strspn(text + 1 + flags, "0123456789");
    size_t size = 1 + flags + width, precision = 0;
    if (text[size] == '.') size += 1 + (precision = strspn(text + size + 1, "0123456789"));
    bool is_valid = flags <= MOST_FLAGS && width <= MOST_DIGITS && precision <= MOST_DIGITS &&
                    text[size] &&
                    (ej_conversion_takes_float(text[size]) || strchr("diouxX", text[size]));
    return is_valid ? size + 1 : 0;
}

static void format_value(ej_bytes *out, const char *conversion, size_t size,
                         const uint64_t *value) {
    char letter = conversion[size - 1], full[32] = {0};
    memcpy(full, conversion, size);
    if (ej_conversion_takes_float(letter)) {
        ej_bytes_format(out, full, ej_load_float(value, EJ_F64));
    } else {
        memcpy(full + size - 1, (char[]){'l', 'l', letter}, 3);
        ej_bytes_format(out, full, (long long)*value);
    }
}

void ej_format_values(ej_bytes *out, const char *format, const uint64_t *values, size_t count) {
    const uint64_t *end = count ? values + count : values;
    for (const char *next; count && (next = strchr(format, '%'));) {
        size_t size = values == end ? 0 : ej_conversion_size(next);
        ej_bytes_append(out, format, (size_t)(next - format) + !size);
        if (size) format_value(out, next, size, values++);
        format = next + (size ? size : 1 + (next[1] == '%'));
    }
    ej_bytes_append(out, format, strlen(format));
}

size_t ej_format_most_bytes(const char *format, size_t count) {
    enum { MOST_VALUE_BYTES = 1400 }; /* the 309 digits of a double, and 999 decimals */
    return strlen(format) + count * MOST_VALUE_BYTES;
}
