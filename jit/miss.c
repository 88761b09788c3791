#include "jit/miss.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "jit/context.h"

enum { MOST_VALUE_BYTES = 100, MOST_CAUSE_BYTES = 500 };

const char *ej_miss_reason_name(ej_miss_reason reason) {
#define AS_NAME(id, name, ...) #name,
    static const char *const names[] = {EJ_MISS_REASONS(AS_NAME)};
    return names[reason];
}

void ej_miss_fini(ej_miss *miss) {
    ej_arena_fini(&miss->arena);
    *miss = (ej_miss){0};
}

/* A copy, cut between characters if it is too long. */
static const char *keep(ej_miss *miss, const char *text, size_t most_bytes) {
    size_t size = strnlen(text, most_bytes);
    while (size && ((unsigned char)text[size] & 0xc0) == 0x80) size--;
    return ej_arena_format(&miss->arena, "%.*s%s", (int)size, text, text[size] ? "..." : "");
}

__attribute__((format(printf, 2, 0))) static const char *
keep_formatted(ej_miss *miss, const char *format, va_list arguments) {
    char text[MOST_CAUSE_BYTES + 2];
    vsnprintf(text, sizeof text, format, arguments);
    return keep(miss, text, MOST_CAUSE_BYTES);
}

void ej_miss_name(ej_miss *miss, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    miss->kernel_name = keep_formatted(miss, format, arguments);
    va_end(arguments);
}

void ej_miss_note_hash(ej_miss *miss, ej_miss_reason reason, const char *subject, const char *value,
                       ej_hash hash) {
    EJ_PUSH(&miss->arena, miss->facts,
            (ej_fact){reason, keep(miss, subject, MOST_VALUE_BYTES),
                      keep(miss, value ? value : "", MOST_VALUE_BYTES), hash});
}

void ej_miss_note(ej_miss *miss, ej_miss_reason reason, const char *subject, const char *value) {
    ej_miss_note_hash(miss, reason, subject, value, ej_hash_span((ej_span){value, strlen(value)}));
}

void ej_miss_blame(ej_miss *miss, ej_miss_reason reason, const char *format, ...) {
    if (miss->cause) return;
    va_list arguments;
    va_start(arguments, format);
    miss->reason = reason;
    miss->cause = keep_formatted(miss, format, arguments);
    va_end(arguments);
}

void ej_miss_explain(ej_miss *miss, ej_context *context) {
    if (miss->is_explained) return;
    miss->is_explained = true;
    if (!ej_store_folder(context->store))
        ej_miss_blame(miss, EJ_MISS_UNCACHEABLE, "the cache is off");
    ej_miss_blame(miss, EJ_MISS_FIRST_USE, "the cache had not seen it");
}
