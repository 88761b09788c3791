/* Artifacts: read, written back, and loaded. The code is never run. */
#include "jit/generate.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static ej_context *context;
    if (!context) fuzz_require(ej_context_create(NULL, &context, NULL) == EJ_OK, "no context");
    ej_span input = {data, size};
    ej_arena arena = {0};
    ej_artifact artifact = {0};
    if (ej_artifact_read(input, &arena, &artifact)) {
        ej_bytes written = {0};
        ej_artifact_write(&artifact, &written);
        fuzz_require(ej_artifact_read(ej_bytes_span(&written), &arena, &artifact),
                     "it is not read back");
        ej_bytes_fini(&written);
    }
    ej_arena_fini(&arena);
    ej_code *code;
    if (ej_context_load(context, input, &code, NULL) == EJ_OK) ej_code_destroy(code);
    return 0;
}
