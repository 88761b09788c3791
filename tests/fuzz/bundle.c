/* Bundles. An input that starts as a stage does is loaded as the only one of a pipeline; any other
 * is the YAML file of a copy of a kept bundle. No code is run. */
#include <limits.h>
#include <string.h>

#include "bundle/pipeline.h"
#include "tests/fuzz/fuzz.h"

/* A stage may rightly ask for more memory than the fuzzer allows. */
static bool is_small(const ej_description *described) {
    ej_arena arena = {0};
    ej_stage_file file = {0};
    uint64_t bytes = 0;
    ej_stage_file_read(described->stages.items[0].file, &arena, &file, NULL);
    EJ_EACH(buffer, file.buffers) bytes += buffer->size_bytes;
    ej_arena_fini(&arena);
    return bytes < 1 << 26;
}

static void try_stage(ej_span input) {
    ej_description described = {0};
    ej_pipeline *pipeline = NULL;
    if (ej_describe_lone_stage(input, &described, NULL) == EJ_OK && is_small(&described) &&
        ej_pipeline_create(&described, &(ej_pipeline_options){"x64"}, &pipeline, NULL) == EJ_OK) {
        ej_steps_link(&pipeline->stages[0].steps);
        ej_pipeline_reset(pipeline, NULL);
    }
    ej_pipeline_destroy(pipeline);
    ej_description_fini(&described);
}

static void try_description(ej_span input) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/fuzzed.yaml", getenv("EMBERJIT_FUZZ_BUNDLE"));
    FILE *file = fopen(path, "wb");
    fuzz_require(file && fwrite(input.data, 1, input.size, file) == input.size && !fclose(file),
                 "EMBERJIT_FUZZ_BUNDLE must name a copy of a bundle's folder");
    ej_pipeline *pipeline;
    ej_diag diag = {0};
    ej_status status = ej_pipeline_open(path, &(ej_pipeline_options){"x64"}, &pipeline, &diag);
    fuzz_require(status == EJ_OK || (diag.status == status && !pipeline), "it fails with no words");
    ej_pipeline_destroy(pipeline);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool is_stage = size >= 8 && memcmp(data, "EJSTAGE", 8) == 0;
    (is_stage ? try_stage : try_description)((ej_span){data, size});
    return 0;
}
