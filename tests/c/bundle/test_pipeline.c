/* The C API of pipelines, on the CPU. */
#include "base/options.h"
#include "runtime/dlpack.h"
#include "tests/c/bundle/steady.h"

static ej_pipeline *steady;
static uint32_t x_port, y_port;
static float x[8] = {1, 2, 3, 4, 5, 6, 7, 8}, y[9];

static void begin(void) {
    steady = open_for(STEADY, "x64");
    x_port = input(steady, "filter/x");
    y_port = output(steady, "filter/y");
    put(steady, "count/index", &(int32_t){0});
}

static void end(void) { ej_pipeline_destroy(steady); }

TestSuite(pipeline, .init = begin, .fini = end);

static ej_status bind_to(uint32_t port, void *data) {
    ej_array array = like(steady, port, data);
    return ej_pipeline_bind(steady, port, &array, &diag);
}

Test(pipeline, takes_the_best_level_and_tells_its_ports) {
    cr_assert_str_eq(ej_pipeline_target(steady), ej_cpu_target_name(ej_cpu_best_target()));
    cr_assert_eq(ej_pipeline_port(steady, x_port)->role, EJ_PORT_INPUT);
    cr_assert_eq(ej_pipeline_port(steady, input(steady, "filter/echo"))->role, EJ_PORT_FEEDBACK);
    cr_assert_eq(ej_pipeline_port(steady, input(steady, "count/y"))->role, EJ_PORT_CONNECTED);
    cr_assert_eq(ej_pipeline_port(steady, output(steady, "count/one"))->role, EJ_PORT_OUTPUT);
    cr_assert_null(ej_pipeline_port(steady, ej_pipeline_port_count(steady)));
    uint32_t port;
    FAILS(ej_pipeline_find_input(steady, "x", &port, &diag), EJ_ERROR_ARGUMENT,
          "there is no input `x`; the pipeline has `filter/x`, `count/index`");
    FAILS(ej_pipeline_run_stage(steady, 2, &diag), EJ_ERROR_ARGUMENT, "there is no stage 2");
}

Test(pipeline, a_tick_needs_each_input_unless_zeros_are_asked_for) {
    steady_state state = steady_start();
    FAILS(ej_pipeline_run(steady, &diag), EJ_ERROR_ARGUMENT, "no value yet: `filter/x`");
    FAILS(ej_pipeline_run_stage(steady, 0, &diag), EJ_ERROR_ARGUMENT, "`filter/x`");
    OK(ej_pipeline_run_stage(steady, 1, &diag));
    OK(bind_to(x_port, x));
    put(steady, "filter/x", x);
    OK(ej_pipeline_run(steady, &diag));
    expect_steady(steady, &state, x, 0);

    OK(ej_pipeline_bind(steady, x_port, NULL, &diag));
    FAILS(ej_pipeline_run(steady, &diag), EJ_ERROR_ARGUMENT, "`filter/x`");
    ej_pipeline_zero_missing_inputs(steady);
    OK(ej_pipeline_run(steady, &diag));
    expect_steady(steady, &state, (float[8]){0}, 0);
}

Test(pipeline, an_input_may_be_written_in_the_pipelines_own_memory) {
    steady_state state = steady_start();
    const ej_array *own = &ej_pipeline_port(steady, x_port)->array;
    OK(ej_pipeline_bind(steady, x_port, own, &diag));
    memcpy(own->data, x, sizeof x);
    OK(ej_pipeline_run(steady, &diag));
    expect_steady(steady, &state, x, 0);
}

Test(pipeline, a_reset_undoes_ticks_writes_and_faults) {
    run_steady(steady, 3);
    put(steady, "filter/echo", x);
    expect_index_fault(steady);
    OK(ej_pipeline_reset(steady, &diag));
    run_steady(steady, 3);
}

Test(pipeline, a_reset_starts_the_random_numbers_again) {
    ej_pipeline *lively = open_for(LIVELY, "x64");
    run_lively(lively);
    OK(ej_pipeline_reset(lively, &diag));
    run_lively(lively);
    ej_pipeline_destroy(lively);
}

Test(pipeline, ticks_work_in_bound_memory_as_bindings_come_and_go) {
    steady_state state = steady_start();
    float other[8] = {0};
    OK(bind_to(y_port, y));
    for (int tick = 0; tick < 4; tick++) {
        float *given = tick % 2 ? other : x;
        OK(bind_to(x_port, given));
        given[tick] = 9;
        OK(ej_pipeline_run(steady, &diag));
        expect_steady(steady, &state, given, 0);
        cr_assert_lt(fabs(y[tick] - state.echo[tick]), 1e-5);
    }
    cr_assert_eq(ej_pipeline_port(steady, input(steady, "count/y"))->array.data, y);
    OK(ej_pipeline_bind(steady, y_port, NULL, &diag));
    y[0] = 42;
    OK(ej_pipeline_run(steady, &diag));
    expect_steady(steady, &state, other, 0);
    cr_assert_eq(y[0], 42);
}

Test(pipeline, a_dltensor_is_bound_at_its_offset) {
    steady_state state = steady_start();
    float padded[10] = {9, 9, 1, 2, 3, 4, 5, 6, 7, 8};
    ej_dl_tensor tensor = {padded, EJ_DL_CPU, 0, 1, {2, 32, 1}, (int64_t[]){8}, NULL, 8};
    OK(ej_pipeline_bind_dlpack(steady, x_port, &tensor, &diag));
    OK(ej_pipeline_run(steady, &diag));
    expect_steady(steady, &state, x, 0);

    tensor.device_type = EJ_DL_CUDA;
    FAILS(ej_pipeline_bind_dlpack(steady, x_port, &tensor, &diag), EJ_ERROR_ARGUMENT, "on a GPU");
    tensor.device_type = 8;
    FAILS(ej_pipeline_bind_dlpack(steady, x_port, &tensor, &diag), EJ_ERROR_ARGUMENT, "type 8");
    tensor.dtype.lanes = 4;
    FAILS(ej_pipeline_bind_dlpack(steady, x_port, &tensor, &diag), EJ_ERROR_ARGUMENT, "a dtype");
}

Test(pipeline, a_refused_binding_changes_nothing) {
#define REFUSED(port, words) \
    FAILS(ej_pipeline_bind(steady, port, &array, &diag), EJ_ERROR_ARGUMENT, words)
    OK(bind_to(x_port, x));
    ej_array array = ej_array_contiguous(y, EJ_I32, 2, (int64_t[]){2, 4});
    REFUSED(x_port, "`filter/x` needs float32 [8], but got int32 [2, 4]");
    REFUSED(1000, "there is no port 1000");
    array = like(steady, x_port, x);
    REFUSED(y_port, "`filter/y` cannot share memory with `filter/x`");
    REFUSED(input(steady, "count/y"), "is fed by an output");
    array.strides_bytes[0] = 0;
    REFUSED(x_port, "row-major");
    array = like(steady, y_port, (char *)y + 1);
    REFUSED(y_port, "aligned to 4 bytes");
    array.data = NULL;
    REFUSED(y_port, "no memory");
    array.data = y;
    array.read_only = true;
    REFUSED(y_port, "read-only");

    steady_state state = steady_start();
    OK(ej_pipeline_run(steady, &diag));
    expect_steady(steady, &state, (float[]){1, 2, 3, 4, 5, 6, 7, 8}, 0);
    OK(ej_pipeline_bind(steady, x_port, &array, &diag));
    FAILS(ej_pipeline_write(steady, x_port, &array, &diag), EJ_ERROR_ARGUMENT, "read-only");
}

#ifdef __SANITIZE_ADDRESS__
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));
static _Thread_local size_t heap_calls;

static void note_free(const volatile void *memory) { heap_calls += memory != NULL; }
static void note_allocation(const volatile void *memory, size_t size) {
    (void)size;
    note_free(memory);
}

Test(pipeline, a_tick_allocates_nothing) {
    __sanitizer_install_malloc_and_free_hooks(note_allocation, note_free);
    ej_pipeline *lively = open_for(LIVELY, "x64");
    ej_pipeline_zero_missing_inputs(lively);
    size_t before = heap_calls;
    ej_status status = EJ_OK;
    for (int tick = 0; status == EJ_OK && tick < 100; tick++)
        status = bind_to(x_port, tick % 2 ? x : y) ?: ej_pipeline_run(steady, &diag)
                     ?: ej_pipeline_run(lively, &diag);
    size_t after = heap_calls;
    OK(status);
    cr_assert(before > 0 && after == before);
    ej_pipeline_destroy(lively);
}
#endif
