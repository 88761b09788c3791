/* Pipelines on CUDA: their graphs, their faults, and memory of the caller's. */
#include "tests/c/bundle/steady.h"
#include "tests/cuda/api.h"

static void expect_clean_end(ej_pipeline *pipeline) {
    ej_pipeline_destroy(pipeline);
    cr_assert_str_eq(cuda_double_live(), "context 1\n");
    cr_assert_str_empty(cuda_double_take_violations());
}

Test(pipeline, a_tick_is_one_graph_and_allocates_nothing) {
    ej_pipeline *steady = open_for(STEADY, NULL);
    cr_assert_str_eq(ej_pipeline_target(steady), "sm_75");
    run_steady(steady, 1);
    OK(ej_pipeline_reset(steady, &diag));
    int64_t launches = cuda_double_calls("cuLaunchKernel"),
            allocations = cuda_double_calls("cuMemAllocFromPoolAsync");
    run_steady(steady, 10);
    cr_assert_eq(cuda_double_calls("cuGraphLaunch"), 11);
    cr_assert_eq(cuda_double_calls("cuStreamBeginCapture_v2"), 1);
    cr_assert_eq(cuda_double_calls("cuLaunchKernel"), launches);
    cr_assert_eq(cuda_double_calls("cuMemAllocFromPoolAsync"), allocations);
    expect_clean_end(steady);
}

Test(pipeline, random_numbers_move_on_and_match_the_cpus) {
    ej_pipeline *lively = open_for(LIVELY, "cuda");
    run_lively(lively);
    cr_assert_eq(cuda_double_calls("cuGraphInstantiateWithFlags"), 1);
    OK(ej_pipeline_reset(lively, &diag));
    cuda_double_fail("cuGraphExecUpdate_v2", 1, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    run_lively(lively);
    cr_assert_eq(cuda_double_calls("cuGraphInstantiateWithFlags"), 2);
    expect_clean_end(lively);
}

Test(pipeline, a_fault_is_reported_and_later_ticks_are_whole) {
    ej_pipeline *steady = open_for(STEADY, "cuda");
    ej_pipeline_zero_missing_inputs(steady);
    for (int round = 0; round < 2; round++) {
        expect_index_fault(steady);
        OK(ej_pipeline_reset(steady, &diag));
        run_steady(steady, 3);
    }
    expect_clean_end(steady);
}

Test(pipeline, binds_device_memory_and_runs_on_the_callers_stream) {
    CUcontext context;
    CUstream stream;
    CUdeviceptr memory;
    cr_assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context) &&
              !cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) && !cuMemAlloc_v2(&memory, 64));
    ej_pipeline *steady;
    OK(ej_pipeline_open(STEADY, &(ej_pipeline_options){.cuda_stream = stream}, &steady, &diag));
    steady_state state = steady_start();
    float x[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    uint32_t port = input(steady, "filter/x");
    ej_array array = like(steady, port, x);
    FAILS(ej_pipeline_bind(steady, port, &array, &diag), EJ_ERROR_ARGUMENT, "is on the host");
    array.on_device = true;
    put(steady, "count/index", &(int32_t){0});
    for (int half = 0; half < 2; half++) {
        array.data = (void *)(memory + 32 * half);
        x[0] = (float)half;
        OK(ej_pipeline_bind(steady, port, &array, &diag));
        cr_assert(!cuMemcpyAsync((CUdeviceptr)array.data, (CUdeviceptr)x, sizeof x, stream));
        OK(ej_pipeline_run(steady, &diag));
        expect_steady(steady, &state, x, 0);
    }
    ej_pipeline_destroy(steady);
    cr_assert(!cuMemFree_v2(memory) && !cuStreamDestroy_v2(stream) &&
              !cuDevicePrimaryCtxRelease_v2(0));
    expect_clean_end(NULL);
}

Test(pipeline, a_failure_while_recording_leaves_it_usable) {
    ej_pipeline *steady = open_for(STEADY, "cuda");
    ej_pipeline_zero_missing_inputs(steady);
    const char *steps[] = {"cuStreamBeginCapture_v2", "cuLaunchKernel",
                           "cuGraphInstantiateWithFlags", "cuGraphLaunch"};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        cuda_double_fail(steps[i], 1, CUDA_ERROR_UNKNOWN);
        FAILS(ej_pipeline_run(steady, &diag), EJ_ERROR_SYSTEM, steps[i]);
    }
    run_steady(steady, 2);
    expect_clean_end(steady);
}

Test(pipeline, with_no_device_the_cpu_serves_unless_cuda_is_asked_for) {
    *cuda_double_variable("device_count") = 0;
    ej_pipeline *steady;
    FAILS(ej_pipeline_open(STEADY, &(ej_pipeline_options){"cuda"}, &steady, &diag), EJ_ERROR_SYSTEM,
          "there is no CUDA device");
    steady = open_for(STEADY, NULL);
    cr_assert_not(ej_pipeline_port(steady, 0)->array.on_device);
    run_steady(steady, 2);
    ej_pipeline_destroy(steady);
}
