#include <criterion/criterion.h>
#include <string.h>

#include "base/artifact.h"

enum { HEADER = sizeof(ej_block_header) };

static ej_arena arena;
static ej_artifact sample;
static ej_bytes stored;

static void make_sample(void) {
    static const char image[32] = "code";
    sample = (ej_artifact){"step",
                           EJ_ARCH_X64,
                           EJ_CPU_AVX2,
                           true,
                           .block_bytes = HEADER + 56,
                           .image = {image, sizeof image}};
    EJ_PUSH(&arena, sample.leaves,
            (ej_leaf){"state.pos", ej_vector_type(EJ_F32, 3), .is_array = true, .is_written = true,
                      .ndim = 2, .layout = EJ_LAYOUT_STRIDED, .offset = HEADER});
    EJ_PUSH(&arena, sample.leaves, (ej_leaf){"unused", ej_scalar_type(EJ_I8)});
    EJ_PUSH(&arena, sample.results, (ej_result){ej_scalar_type(EJ_F64), HEADER + 48});
    EJ_PUSH(&arena, sample.tasks, (ej_task){EJ_TASK_PARALLEL, 16, 8, 8, 100, true});
    EJ_PUSH(&arena, sample.sites, (ej_site){EJ_ERROR_INDEX, 3, .leaf = 0, .axis = 1});
    EJ_PUSH(&arena, sample.sites, (ej_site){EJ_ERROR_ASSERTION, 4, "too fast"});
    EJ_PUSH(&arena, sample.imports, (ej_import){"memset", 24});
}

static void release(void) {
    ej_arena_fini(&arena);
    ej_bytes_fini(&stored);
}

TestSuite(artifact, .init = make_sample, .fini = release);

static bool reads_back(ej_artifact *read) {
    stored.size = 0;
    ej_artifact_write(&sample, &stored);
    return ej_artifact_read(ej_bytes_span(&stored), &arena, read);
}

Test(artifact, survives_a_round_trip) {
    ej_artifact read;
    cr_assert(reads_back(&read));
    cr_assert_str_eq(read.leaves.items[0].path, "state.pos");
    cr_assert_str_eq(read.sites.items[1].message, "too fast");
    cr_assert_eq(read.tasks.items[0].cost, 100);

    ej_bytes again = {0};
    ej_artifact_write(&read, &again);
    cr_assert(again.size == stored.size && memcmp(again.data, stored.data, stored.size) == 0);
    ej_bytes_fini(&again);
}

Test(artifact, is_refused_at_any_other_length) {
    ej_artifact read;
    cr_assert(reads_back(&read));
    for (size_t size = 0; size <= stored.size + 1; size++)
        cr_assert_eq(ej_artifact_read((ej_span){stored.data, size}, &arena, &read),
                     size == stored.size);
}

Test(artifact, is_refused_when_it_points_outside_itself) {
    const struct {
        uint32_t *field, value;
    } damages[] = {
        {&sample.block_bytes, HEADER + 48},
        {&sample.leaves.items[0].offset, 8},
        {&sample.leaves.items[0].offset, HEADER + 24},
        {&sample.leaves.items[0].offset, UINT32_MAX - 7},
        {&sample.results.items[0].offset, HEADER + 52},
        {&sample.tasks.items[0].code_offset, 32},
        {&sample.tasks.items[0].code_bytes, 17},
        {&sample.tasks.items[0].lanes, 0},
        {&sample.tasks.items[0].site, 2},
        {&sample.imports.items[0].offset, 25},
        {&sample.sites.items[0].axis, 2},
        {(uint32_t *)&sample.sites.items[0].leaf, 1},
        {(uint32_t *)&sample.sites.items[0].leaf, 2},
    };
    for (size_t i = 0; i < EJ_COUNT_OF(damages); i++) {
        ej_artifact read;
        uint32_t sound = *damages[i].field;
        *damages[i].field = damages[i].value;
        cr_assert_not(reads_back(&read), "damage %zu", i);
        *damages[i].field = sound;
    }
}

Test(artifact, a_repeat_ends_in_a_serial_task_and_begins_at_a_task) {
    ej_artifact read;
    EJ_PUSH(&arena, sample.tasks, (ej_task){EJ_TASK_SERIAL, .repeated_tasks = 2});
    cr_assert(reads_back(&read) && read.repeats && read.tasks.items[1].repeated_tasks == 2);
    sample.tasks.items[1].repeated_tasks = 3;
    cr_assert_not(reads_back(&read));
    sample.tasks.items[1].repeated_tasks = 0;
    sample.tasks.items[0].repeated_tasks = 1;
    cr_assert_not(reads_back(&read));
}
