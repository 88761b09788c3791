/* The artifacts here are made by hand: each task is a jump to a C function, or to an import. */
#include <criterion/criterion.h>
#include <string.h>

#include "runtime/launch.h"

enum { BLOCK_BYTES = 4096, SLOT_BYTES = 64 };

static ej_arena arena;
static ej_bytes image;
static ej_artifact artifact = {"by_hand", EJ_ARCH_X64, EJ_CPU_SSE42, true,
                               .block_bytes = BLOCK_BYTES};
static ej_code *code;
static void *block;
static ej_machine machine;
static ej_launcher launcher;
static ej_diag fault;

static void release(void) {
    ej_code_destroy(code);
    ej_bytes_fini(&image);
    ej_arena_fini(&arena);
}

TestSuite(launch, .fini = release);

static void add_task(ej_task_kind kind, uint32_t cost, bool cost_varies, ej_task_code *function) {
    EJ_PUSH(&arena, artifact.tasks,
            (ej_task){kind, (uint32_t)image.size, 14, 4, cost, cost_varies,
                      .site = artifact.sites.count});
    if (kind != EJ_TASK_SERIAL) EJ_PUSH(&arena, artifact.sites, (ej_site){EJ_OK});
    ej_bytes_append(&image, "\xff\x25\0\0\0\0", 6); /* jmp *0(%rip) */
    ej_write_u64(&image, (uintptr_t)function);
}

/* A serial task that calls `name`(block, 1, {7}, 1). */
static void add_import_task(const char *name) {
    ej_write_u64(&image, 7);
    EJ_PUSH(&arena, artifact.tasks, (ej_task){EJ_TASK_SERIAL, (uint32_t)image.size});
    /* lea -15(%rip), %rdx; mov $1, %esi; mov $1, %ecx; nop; jmp *0(%rip) */
    ej_bytes_append(&image,
                    "\x48\x8d\x15\xf1\xff\xff\xff\xbe\1\0\0\0\xb9\1\0\0\0\x90\xff\x25\0\0\0\0", 24);
    EJ_PUSH(&arena, artifact.imports, (ej_import){name, (uint32_t)image.size});
    ej_write_u64(&image, 0);
}

static void add_array(const char *path, uint32_t ndim, ej_layout layout, bool is_written) {
    EJ_PUSH(&arena, artifact.leaves,
            (ej_leaf){path, ej_scalar_type(EJ_I32), true, true, is_written, ndim, layout,
                      .offset = sizeof(ej_block_header) + SLOT_BYTES * artifact.leaves.count});
}

static ej_status load(void) {
    ej_bytes stored = {0};
    artifact.image = ej_bytes_span(&image);
    ej_artifact_write(&artifact, &stored);
    ej_code_destroy(code);
    ej_status status = ej_code_load(ej_bytes_span(&stored), &machine, &code, NULL);
    ej_bytes_fini(&stored);
    block = memset(ej_arena_alloc(&arena, BLOCK_BYTES), 0xa5, BLOCK_BYTES);
    return status;
}

static int64_t wanted_iterations;
static _Atomic int64_t iterations_run, ranges_run, long_runs;

static void set_iterations(void *header, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    (void)begin, (void)end;
    ((ej_block_header *)header)->iterations = wanted_iterations;
}

static void count_range(void *header, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    (void)header;
    iterations_run += end - begin;
    ranges_run++;
}

static void count_long_run(ej_launcher *self) {
    (void)self;
    long_runs++;
}

static bool run(int64_t iterations) {
    machine.pool = ej_pool_create(2);
    wanted_iterations = iterations;
    iterations_run = ranges_run = long_runs = 0;
    launcher = (ej_launcher){&(ej_launch_hooks){count_long_run}, block};
    bool succeeded = ej_code_launch(code, &launcher, &fault) == EJ_OK;
    ej_pool_destroy(machine.pool);
    return succeeded;
}

static void add_loop(ej_task_kind kind, bool cost_varies) {
    add_task(EJ_TASK_SERIAL, 1, false, set_iterations);
    add_task(kind, 10, cost_varies, count_range);
}

Test(launch, only_long_loops_are_announced_and_split) {
    add_loop(EJ_TASK_PARALLEL, false);
    add_loop(EJ_TASK_PARALLEL, false);
    cr_assert_eq(load(), EJ_OK);
    cr_assert(run(-3) && ranges_run == 0);
    cr_assert(run(100) && iterations_run == 200 && ranges_run == 2 && long_runs == 0);
    cr_assert(run(1000000) && iterations_run == 2000000 && ranges_run > 2 && long_runs == 1);
}

Test(launch, an_ordered_loop_is_never_split) {
    add_loop(EJ_TASK_ORDERED, false);
    cr_assert_eq(load(), EJ_OK);
    cr_assert(run(1000000) && iterations_run == 1000000 && ranges_run == 1 && long_runs == 1);
}

Test(launch, a_loop_of_unknown_cost_is_long_until_it_is_measured) {
    add_loop(EJ_TASK_PARALLEL, true);
    cr_assert_eq(load(), EJ_OK);
    cr_assert(run(2) && long_runs == 1);
    cr_assert(run((int64_t)1 << 50)); /* which takes no time at all for each iteration */
    cr_assert(run(2) && long_runs == 0 && ranges_run == 1);
}

Test(launch, a_fault_is_described_and_no_task_follows_it) {
    add_array("state.pos", 2, EJ_LAYOUT_COMPACT, false);
    EJ_PUSH(&arena, artifact.sites, (ej_site){EJ_ERROR_INDEX, .leaf = 0, .axis = 1});
    add_import_task("ej_block_fault");
    add_loop(EJ_TASK_PARALLEL, false);
    cr_assert_eq(load(), EJ_OK);
    ej_array array = ej_array_contiguous(NULL, EJ_I32, 2, (int64_t[]){3, 4});
    ej_block_set_array(block, &artifact.leaves.items[0], &array);

    cr_assert(!run(10) && ranges_run == 0);
    cr_assert_eq(launcher.site, 0);
    cr_assert_eq(fault.status, EJ_ERROR_INDEX);
    cr_assert_str_eq(fault.message,
                     "index 7 is out of bounds for axis 1 of `state.pos`, whose shape is (3, 4) "
                     "(check_out_of_bound=False turns index checks off)");
}

Test(launch, only_listed_functions_can_be_imported) {
    add_import_task("Sleef_fmodf8_avx2");
    cr_assert_eq(load(), EJ_OK);
    add_import_task("puts");
    cr_assert_eq(load(), EJ_ERROR_INTERNAL);
    cr_assert_null(code);
}

static int32_t memory[4096];

static uint32_t random_below(uint32_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33) % bound;
}

/* Code for the groups that are found in a block must suit that block. */
static void check_groups_suit(void) {
    uint32_t sharing[64];
    ej_code *disjoint = code;
    void *filled = block;
    ej_overlap_find_groups(&artifact, block, sharing);
    for (uint32_t i = 0; i < artifact.leaves.count; i++)
        ej_leaf_set_sharing(&artifact.leaves.items[i], sharing[i]);
    artifact.assumes_disjoint = false;
    code = NULL;
    cr_assert_eq(load(), EJ_OK);
    cr_assert(ej_code_suits_overlap(code, filled));
    ej_code_destroy(code);
    code = disjoint;
    EJ_EACH(leaf, artifact.leaves) ej_leaf_set_sharing(leaf, 0);
    artifact.assumes_disjoint = true;
}

Test(launch, overlap_of_contiguous_arrays_is_exact_for_few_and_for_many) {
    int outcomes[2] = {0};
    for (uint32_t count = 1; count <= 40; count++) {
        add_array("a", 1, EJ_LAYOUT_COMPACT, count % 3 == 2);
        cr_assert_eq(load(), EJ_OK);
        for (int trial = 0; trial < 100; trial++) {
            uint8_t users[EJ_COUNT_OF(memory)] = {0}, writers[EJ_COUNT_OF(memory)] = {0};
            bool overlaps = false;
            EJ_EACH(leaf, artifact.leaves) {
                int64_t first = random_below(2 * count * count), length = random_below(5);
                ej_array array = ej_array_contiguous(memory + first, EJ_I32, 1, &length);
                ej_block_set_array(block, leaf, &array);
                for (int64_t i = first; i < first + length; i++) {
                    writers[i] |= leaf->is_written;
                    overlaps |= users[i]++ && writers[i];
                }
            }
            cr_assert_eq(ej_code_suits_overlap(code, block), !overlaps);
            if (overlaps && trial % 4 == 0) check_groups_suit();
            outcomes[overlaps]++;
        }
    }
    cr_assert(outcomes[false] > 500 && outcomes[true] > 500);
}

/* Whether a written 4 x 3 view at memory[100] may overlap itself, or memory[96..99]. */
static bool view_overlaps(int64_t row_stride_bytes, int64_t column_stride_bytes) {
    ej_array view = {
        memory + 100, EJ_I32, 2, false, false, {4, 3}, {row_stride_bytes, column_stride_bytes}};
    ej_array before = ej_array_contiguous(memory + 96, EJ_I32, 1, (int64_t[]){4});
    ej_block_set_array(block, &artifact.leaves.items[0], &view);
    ej_block_set_array(block, &artifact.leaves.items[1], &before);
    return !ej_code_suits_overlap(code, block);
}

Test(launch, a_strided_array_can_overlap_itself_or_reach_backwards) {
    add_array("view", 2, EJ_LAYOUT_STRIDED, true);
    add_array("before", 1, EJ_LAYOUT_COMPACT, false);
    cr_assert_eq(load(), EJ_OK);
    cr_assert_not(view_overlaps(24, 8));
    cr_assert_not(view_overlaps(4, 16));
    cr_assert(view_overlaps(0, 4));
    cr_assert(view_overlaps(4, 4));
    cr_assert(view_overlaps(8, 4));
    cr_assert(view_overlaps(24, 2));
    cr_assert(view_overlaps(12, -4));

    artifact.assumes_disjoint = false;
    EJ_EACH(leaf, artifact.leaves) leaf->overlap = EJ_OVERLAP_ANY;
    cr_assert_eq(load(), EJ_OK);
    cr_assert_not(view_overlaps(0, -4));
    cr_assert(view_overlaps(0, 0)); /* which is not as assumed, since the two are apart */
}
