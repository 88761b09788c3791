/* The one hash of keys, fingerprints and checksums: XXH3-128. */
#ifndef EJ_BASE_HASH_H
#define EJ_BASE_HASH_H

#include "base/bytes.h"

typedef struct {
    uint64_t low, high;
} ej_hash;

ej_hash ej_hash_span(ej_span span);

/* Hashes `bytes` and releases them. */
ej_hash ej_hash_consume(ej_bytes *bytes);

static inline ej_hash ej_hash_pair(ej_hash first, ej_hash second) {
    ej_hash both[] = {first, second};
    return ej_hash_span((ej_span){both, sizeof both});
}

static inline bool ej_hash_equal(ej_hash a, ej_hash b) {
    return a.low == b.low && a.high == b.high;
}

#endif
