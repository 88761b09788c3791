#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

ej_hash ej_hash_span(ej_span span) {
    XXH128_hash_t hash = XXH3_128bits(span.data, span.size);
    return (ej_hash){hash.low64, hash.high64};
}

ej_hash ej_hash_consume(ej_bytes *bytes) {
    ej_hash hash = ej_hash_span(ej_bytes_span(bytes));
    ej_bytes_fini(bytes);
    return hash;
}
