/* Manifests, and the two other things that the jit layer stores: stages and a miss's facts. */
#include "jit/stored.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ej_span input = {data, size};
    ej_bytes written = {0};
    ej_manifest manifest;
    if (ej_manifest_read(input, &manifest)) {
        ej_manifest_write(&manifest, &written);
        fuzz_require_same(input, &written);
    }
    /* These two have strings, which end at their first NUL. */
    ej_stages stages;
    if (ej_stages_read(input, &stages)) ej_stages_write(&stages, &written);
    fuzz_require(written.size <= size, "the stages are larger than their input");
    ej_bytes_fini(&written);

    ej_arena arena = {0};
    ej_fact_list facts;
    if (ej_facts_read(input, &arena, &facts)) ej_facts_write(&facts, &written);
    fuzz_require(written.size <= size, "the facts are larger than their input");
    ej_bytes_fini(&written);
    ej_arena_fini(&arena);
    return 0;
}
