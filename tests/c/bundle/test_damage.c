/* Bundles whose checksums are right and whose contents are not. Their code is never run. */
#include "bundle/document.h"
#include "bundle/pipeline.h"
#include "tests/c/bundle/steady.h"

static ej_description kept;

static void begin(void) { OK(ej_description_read(STEADY, &kept, &diag)); }
static void end(void) { ej_description_fini(&kept); }

TestSuite(damage, .init = begin, .fini = end);

static ej_status load(void) {
    ej_pipeline *pipeline;
    ej_status status =
        ej_pipeline_create(&kept, &(ej_pipeline_options){"sse4.2"}, &pipeline, &diag);
    ej_pipeline_destroy(pipeline);
    return status;
}

Test(damage, a_stage_that_is_cut_short_is_refused) {
    ej_span *file = &kept.stages.items[0].file;
    while (file->size) {
        file->size -= file->size > 512 ? 61 : 1;
        cr_assert_eq(load(), EJ_ERROR_ARGUMENT);
    }
}

Test(damage, a_later_format_or_abi_is_named) {
    char *bytes = (char *)kept.stages.items[0].file.data;
    bytes[12] = 9;
    FAILS(load(), EJ_ERROR_ARGUMENT, "of stage format 1 and kernel ABI 9");
    bytes[8] = 3;
    FAILS(load(), EJ_ERROR_ARGUMENT, "of stage format 3");
    bytes[0] = 'X';
    FAILS(load(), EJ_ERROR_ARGUMENT, "not a stage that emberjit exported");
}

static void expect_inside(ej_buffer_position place, ej_byte_range range) {
    const ej_memory *memory = place.use->memory;
    cr_assert(!range.end ||
              (range.begin >= memory->data && range.end <= memory->data + memory->size_bytes));
}

static void expect_steps_inside(const ej_steps *steps) {
    ej_steps_link(steps);
    EJ_EACH(step, steps->list) {
        if (step->kind != EJ_BUNDLE_LAUNCH) {
            cr_assert_leq(step->to.offset_bytes + step->size_bytes,
                          step->to.use->memory->size_bytes);
            continue;
        }
        const ej_argument *argument = step->arrays.items;
        EJ_EACH(leaf, ej_code_artifact(step->code)->leaves) {
            if (!leaf->is_array || !leaf->offset) continue;
            ej_array view = ej_block_get_array(step->block, leaf);
            expect_inside(argument++->place, ej_array_range(&view));
        }
    }
}

Test(damage, no_changed_step_reaches_outside_its_buffers) {
    enum { STEP_BYTES = 400 }; /* the steps end a program */
    ej_stage_file file = {0};
    OK(ej_stage_file_read(kept.stages.items[1].file, &kept.arena, &file, &diag));
    ej_stored_program *program = &file.programs.items[0];
    ej_pipeline_options options = {program->target};
    unsigned char *last = (unsigned char *)program->body.data + program->body.size - 1;
    int refused = 0, accepted = 0;
    for (unsigned char *at = last; at > last - STEP_BYTES; at--) {
        for (int bit = 1; bit < 256; bit *= 8) {
            *at ^= bit;
            ej_pipeline *pipeline;
            refused += ej_pipeline_create(&kept, &options, &pipeline, &diag) != EJ_OK;
            accepted += pipeline != NULL;
            if (pipeline) expect_steps_inside(&pipeline->stages[1].steps);
            ej_pipeline_destroy(pipeline);
            *at ^= bit;
        }
    }
    cr_assert(refused > accepted && accepted > 0);
}

static ej_status parse(const char *text, const ej_yaml **root) {
    return ej_yaml_parse((ej_span){text, strlen(text)}, &kept.arena, root, &diag);
}

Test(damage, yaml_that_is_ambiguous_or_endless_is_refused) {
    const ej_yaml *root;
    OK(parse("a: &x [1]\nb: *x\n---\n", &root));
    cr_assert_eq(ej_yaml_find(root, "a"), ej_yaml_find(root, "b"));
    FAILS(parse("a: 1\nb: 2\na: 3", &root), EJ_ERROR_ARGUMENT, "the key `a` is there twice");
    FAILS(parse("a: &x [*x]", &root), EJ_ERROR_ARGUMENT, "there is no anchor `x`");
    FAILS(parse("a: 1\n---\na: 2", &root), EJ_ERROR_ARGUMENT, "line 3: a second document");
    FAILS(parse("a: \"x\\0y\"", &root), EJ_ERROR_ARGUMENT, "holds a NUL");
    FAILS(parse("a: 1\nb: \xff", &root), EJ_ERROR_ARGUMENT, "line 2: this is not YAML");
    FAILS(parse("# nothing", &root), EJ_ERROR_ARGUMENT, "it is empty");
    char *deep = memset(ej_arena_alloc(&kept.arena, 1000001), '[', 1000000);
    FAILS(parse(deep, &root), EJ_ERROR_ARGUMENT, "deeper than 64");
}
