/* Byte strings: a growing one to write text or records into, and a reader for the records.
 *
 * Numbers are stored little-endian at their own width, a blob as its u32 size and its bytes, and a
 * string as a blob that ends in NUL. */
#ifndef EJ_BASE_BYTES_H
#define EJ_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const void *data;
    size_t size;
} ej_span;

/* Zero-initialise to begin. After any write, `data` is on the heap and ends in an uncounted NUL. */
typedef struct {
    char *data;
    size_t size, capacity;
} ej_bytes;

void ej_bytes_fini(ej_bytes *bytes);
static inline ej_span ej_bytes_span(const ej_bytes *bytes) {
    return (ej_span){bytes->data, bytes->size};
}

/* Makes room, so that appending `size` bytes allocates nothing. False if the heap has none. */
bool ej_bytes_reserve(ej_bytes *bytes, size_t size);

/* Appends `size` zeros and gives their address, valid until the next write. */
void *ej_bytes_extend(ej_bytes *bytes, size_t size);
void ej_bytes_append(ej_bytes *bytes, const void *data, size_t size);
void ej_bytes_format(ej_bytes *bytes, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void ej_write_u32(ej_bytes *bytes, uint32_t value);
void ej_write_u64(ej_bytes *bytes, uint64_t value);
void ej_write_blob(ej_bytes *bytes, ej_span blob);
void ej_write_string(ej_bytes *bytes, const char *text);

/* A read past the end sets `failed` and gives zeros, so callers check once. Blobs and strings point
 * into the input. */
typedef struct {
    ej_span rest;
    bool failed;
} ej_reader;

void ej_read_into(ej_reader *reader, void *out, size_t size);
uint32_t ej_read_u32(ej_reader *reader);
ej_span ej_read_blob(ej_reader *reader);
const char *ej_read_string(ej_reader *reader);

/* A u32 that must not exceed `most`. */
uint32_t ej_read_at_most(ej_reader *reader, uint64_t most);

/* The length of a list whose items take at least four bytes each, and so must fit what is left. */
static inline uint32_t ej_read_count(ej_reader *reader) {
    return ej_read_at_most(reader, reader->rest.size / 4);
}

#endif
