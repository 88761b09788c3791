/* emberjit's C API on CUDA, as a program with streams and memory of its own uses it. */
#include <criterion/criterion.h>
#include <string.h>

#include "emberjit/emberjit.h"
#include "tests/cuda/api.h"

#define EXPECT_OK(call) cr_assert_eq(call, EJ_OK, "%s", diag.message)

static const char text[] = "kernel add(a: array(i32, 1), count: i32, amount: i32) {\n"
                           "    for i in 0..count {\n"
                           "        a[i] += amount\n"
                           "    }\n"
                           "}\n";

static ej_context *context;
static ej_kernel *kernel;
static ej_args *args;
static ej_buffer *buffer;
static ej_array on_device, on_host;
static int32_t values[4];
static ej_diag diag;

static void begin(void) {
    ej_options options = ej_options_default();
    options.arch = EJ_ARCH_CUDA;
    options.offline_cache = false;
    EXPECT_OK(ej_context_create(&options, &context, &diag));
    EXPECT_OK(ej_kernel_from_text(context, "add.ej", text, strlen(text), NULL, &kernel, &diag));
    args = ej_args_create(kernel);
    memcpy(values, (int32_t[]){1, 2, 3, 4}, sizeof values);
    on_host = ej_array_contiguous(values, EJ_I32, 1, (int64_t[]){4});
    EXPECT_OK(ej_array_create(context, EJ_I32, 1, on_host.shape, &on_device, &buffer, &diag));
    EXPECT_OK(ej_array_copy(context, &on_device, &on_host, &diag));
}

TestSuite(c_api, .init = begin);

/* The buffer outlives its context. The primary context is kept on purpose. */
static void expect_clean_end(const char *live) {
    ej_args_destroy(args);
    ej_kernel_destroy(kernel);
    ej_context_destroy(context);
    ej_buffer_release(buffer);
    cr_assert_str_eq(cuda_double_live(), live);
    cr_assert_str_empty(cuda_double_take_violations());
}

static ej_status add(const ej_array *array, int64_t count, int64_t amount) {
    EXPECT_OK(ej_args_set_array(args, "a", array, &diag));
    EXPECT_OK(ej_args_set_int(args, "count", count, &diag));
    EXPECT_OK(ej_args_set_int(args, "amount", amount, &diag));
    return ej_launch(args, &diag);
}

#define EXPECT_VALUES(...) cr_assert_arr_eq(values, ((int32_t[]){__VA_ARGS__}), sizeof values)

Test(c_api, a_launch_is_queued_until_a_copy_waits_for_it) {
    EXPECT_OK(add(&on_device, 4, 10));
    cr_assert_gt(*cuda_double_variable("queued"), 0);
    ej_array reversed = on_host;
    reversed.data = &values[3];
    reversed.strides_bytes[0] = -4;
    EXPECT_OK(ej_array_copy(context, &reversed, &on_device, &diag));
    EXPECT_VALUES(14, 13, 12, 11);
    expect_clean_end("context 1\n");
}

Test(c_api, a_host_array_is_written_by_the_time_the_launch_returns) {
    EXPECT_OK(add(&on_host, 3, 10));
    EXPECT_VALUES(11, 12, 13, 4);
    cr_assert_eq(add(&on_host, 5, 0), EJ_ERROR_INDEX);
    expect_clean_end("context 1\n");
}

Test(c_api, a_fault_is_reported_once_at_the_next_sync_with_its_line) {
    EXPECT_OK(add(&on_device, 5, 0));
    cr_assert_eq(ej_sync(context, &diag), EJ_ERROR_INDEX);
    cr_assert_eq(diag.location.line, 3);
    cr_assert(strstr(diag.message, "add.ej:3") && strstr(diag.message, "index 4"), "%s",
              diag.message);
    EXPECT_OK(ej_sync(context, &diag));
    EXPECT_OK(add(&on_device, 4, 1));
    EXPECT_OK(ej_array_copy(context, &on_host, &on_device, &diag));
    EXPECT_VALUES(2, 3, 4, 5);
    expect_clean_end("context 1\n");
}

Test(c_api, a_fault_outlives_its_kernel) {
    EXPECT_OK(add(&on_device, 5, 0));
    ej_args_destroy(args);
    ej_kernel_destroy(kernel);
    args = NULL;
    kernel = NULL;
    cr_assert_eq(ej_array_copy(context, &on_host, &on_device, &diag), EJ_ERROR_INDEX);
    cr_assert(strstr(diag.message, "in kernel add"), "%s", diag.message);
    expect_clean_end("context 1\n");
}

Test(c_api, work_keeps_its_order_on_the_callers_stream_and_memory) {
    CUcontext primary;
    CUstream stream;
    CUdeviceptr memory;
    cr_assert(!cuDevicePrimaryCtxRetain(&primary, 0) && !cuCtxSetCurrent(primary));
    cr_assert(!cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) && !cuMemAlloc_v2(&memory, 16));
    ej_array own = on_device;
    own.data = (void *)memory;

    EXPECT_OK(add(&on_device, 4, 10));
    EXPECT_OK(ej_context_set_stream(context, stream, &diag));
    cr_assert(!cuMemcpyAsync(memory, (uintptr_t)on_device.data, 16, stream));
    EXPECT_OK(add(&own, 4, 100));
    cr_assert(!cuMemcpyAsync((uintptr_t)values, memory, 16, stream));
    EXPECT_VALUES(111, 112, 113, 114);

    EXPECT_OK(ej_context_set_stream(context, NULL, &diag));
    cr_assert(!cuStreamDestroy_v2(stream) && !cuMemFree_v2(memory));
    expect_clean_end("context 2\n");
}

Test(c_api, host_memory_said_to_be_on_the_device_is_refused) {
    on_host.on_device = true;
    cr_assert_eq(ej_args_set_array(args, "a", &on_host, &diag), EJ_ERROR_ARGUMENT);
    cr_assert(strstr(diag.message, "not CUDA's"), "%s", diag.message);
    expect_clean_end("context 1\n");
}
