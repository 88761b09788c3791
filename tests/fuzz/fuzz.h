/* What a libFuzzer target defines, and how it reports a broken promise. */
#ifndef EJ_TESTS_FUZZ_H
#define EJ_TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void fuzz_require(bool holds, const char *message) {
    if (holds) return;
    fprintf(stderr, "%s\n", message);
    abort();
}

/* What a reader accepts must be written back as it was. Releases `written`. */
static inline void fuzz_require_same(ej_span input, ej_bytes *written) {
    fuzz_require(ej_hash_equal(ej_hash_span(input), ej_hash_consume(written)),
                 "it is not written back as it was read");
}

#endif
