#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

void ej_bytes_fini(ej_bytes *bytes) {
    free(bytes->data);
    *bytes = (ej_bytes){0};
}

static bool make_room(ej_bytes *bytes, size_t size, void *(*resize)(void *, size_t)) {
    if (bytes->data && bytes->size + size < bytes->capacity) return true;
    size_t capacity = EJ_MAX(2 * bytes->capacity, bytes->size + size + 256);
    char *data = resize(bytes->data, capacity);
    if (!data) return false;
    data[bytes->size] = '\0';
    *bytes = (ej_bytes){data, bytes->size, capacity};
    return true;
}

bool ej_bytes_reserve(ej_bytes *bytes, size_t size) { return make_room(bytes, size, realloc); }

void *ej_bytes_extend(ej_bytes *bytes, size_t size) {
    make_room(bytes, size, ej_heap_resize);
    void *added = memset(bytes->data + bytes->size, 0, size + 1);
    bytes->size += size;
    return added;
}

void ej_bytes_append(ej_bytes *bytes, const void *data, size_t size) {
    void *added = ej_bytes_extend(bytes, size);
    if (size) memcpy(added, data, size);
}

void ej_bytes_format(ej_bytes *bytes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(ej_bytes_extend(bytes, size), size + 1, format, arguments);
    va_end(arguments);
}

void ej_write_u32(ej_bytes *bytes, uint32_t value) { ej_bytes_append(bytes, &value, sizeof value); }
void ej_write_u64(ej_bytes *bytes, uint64_t value) { ej_bytes_append(bytes, &value, sizeof value); }

void ej_write_blob(ej_bytes *bytes, ej_span blob) {
    ej_write_u32(bytes, (uint32_t)blob.size);
    ej_bytes_append(bytes, blob.data, blob.size);
}

void ej_write_string(ej_bytes *bytes, const char *text) {
    ej_write_blob(bytes, (ej_span){text, strlen(text) + 1});
}

static ej_span take(ej_reader *reader, size_t size) {
    reader->failed |= size > reader->rest.size;
    if (reader->failed || !size) return (ej_span){0};
    const char *data = reader->rest.data;
    reader->rest = (ej_span){data + size, reader->rest.size - size};
    return (ej_span){data, size};
}

void ej_read_into(ej_reader *reader, void *out, size_t size) {
    ej_span taken = take(reader, size);
    if (taken.data)
        memcpy(out, taken.data, size);
    else
        memset(out, 0, size);
}

uint32_t ej_read_u32(ej_reader *reader) {
    uint32_t value;
    ej_read_into(reader, &value, sizeof value);
    return value;
}

uint32_t ej_read_at_most(ej_reader *reader, uint64_t most) {
    uint32_t value = ej_read_u32(reader);
    reader->failed |= value > most;
    return reader->failed ? 0 : value;
}

ej_span ej_read_blob(ej_reader *reader) { return take(reader, ej_read_u32(reader)); }

const char *ej_read_string(ej_reader *reader) {
    ej_span blob = ej_read_blob(reader);
    if (blob.size && ((const char *)blob.data)[blob.size - 1] == '\0') return blob.data;
    reader->failed = true;
    return "";
}
