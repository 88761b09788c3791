/* The double must give a device's answers, and must catch what it says it catches. */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "tests/cuda/api.h"

#define OK(call) cr_assert_eq(call, CUDA_SUCCESS, "%s", cuda_double_take_violations())
#define CAUGHT(call, error, words)                             \
    do {                                                       \
        cr_assert_eq(call, CUDA_ERROR_##error, "%s", words);   \
        const char *seen = cuda_double_take_violations();      \
        cr_assert(strstr(seen, words), "%s: %s", words, seen); \
        cuda_double_recover();                                 \
    } while (0)

static CUdeviceptr buffer;
static uint64_t out[64];

static void begin(void) {
    cr_redirect_stderr();
    CUcontext primary;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    OK(cuCtxSetCurrent(primary));
    OK(cuMemAlloc_v2(&buffer, sizeof out));
}

static void end(void) { cr_assert_str_empty(cuda_double_take_violations()); }

TestSuite(driver, .init = begin, .fini = end);
TestSuite(ptx, .init = begin, .fini = end);

/* In `body`, %o is the buffer and %t the thread. It ends by storing %d | %r in out[t]. */
static char *kernel_text(const char *outside, const char *body) {
    static ej_bytes text;
    text.size = 0;
    ej_bytes_format(&text,
                    ".version 7.8\n.target sm_90\n.address_size 64\n%s\n"
                    ".entry k(.param .u64 o) .maxntid 64 {\n"
                    ".reg .b64 %%o, %%d, %%a; .reg .b32 %%t, %%r, %%s; .reg .b16 %%h;\n"
                    ".reg .pred %%p; ld.param.u64 %%o, [o]; mov.u32 %%t, %%tid.x;\n"
                    "mov.b64 %%d, 0; mov.b32 %%r, 0;\n%s\n"
                    "cvt.u64.u32 %%a, %%r; or.b64 %%d, %%d, %%a;\n"
                    "mad.wide.u32 %%a, %%t, 8, %%o; st.u64 [%%a], %%d; ret; }",
                    outside, body);
    return text.data;
}

static CUresult fetch(CUstream on) { return cuMemcpyAsync((uintptr_t)out, buffer, sizeof out, on); }

static CUresult run(const char *outside, const char *body, unsigned blocks, unsigned threads) {
    CUmodule module;
    CUfunction kernel;
    CUresult error = cuModuleLoadData(&module, kernel_text(outside, body));
    if (error) return error;
    OK(cuModuleGetFunction(&kernel, module, "k"));
    OK(cuMemsetD8Async(buffer, 0, sizeof out, NULL));
    error = cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, NULL, (void *[]){&buffer}, NULL);
    return error ? error : fetch(NULL);
}

Test(ptx, instructions_give_the_answers_of_the_isa) {
    static const struct {
        const char *body;
        uint64_t answer;
    } cases[] = {
        {"mul.hi.s32 %r, -2, 3;", 0xffffffff},
        {"mul.hi.u64 %d, -1, -1;", ~1ULL},
        {"mul.wide.s32 %d, -2, 3;", -6},
        {"div.s32 %r, -7, 2;", 0xfffffffd},
        {"rem.s64 %d, -7, 2;", -1},
        {"shr.s32 %r, -8, 40;", 0xffffffff},
        {"shl.b32 %r, 1, 32;", 0},
        {"shf.r.wrap.b32 %r, 2, 1, 33;", 0x80000001},
        {"bfe.s32 %r, 0xf0, 4, 4;", 0xffffffff},
        {"bfi.b32 %r, 0, 0xfff, 4, 4;", 0xf0f},
        {"prmt.b32 %r, 0x8011, 0x22, 0x9140;", 0xff802211},
        {"min.relu.s32 %r, -5, 3; max.relu.s32 %s, -5, 3; add.s32 %r, %r, %s;", 3},
        {"mov.b16 %h, 0x3c00; add.f32.f16 %r, %h, 0f3F800000;", 0x40000000},
        {"bfind.s32 %r, -5;", 2},
        {"add.cc.u32 %s, -1, 1; addc.u32 %r, 5, 0;", 6},
        {"sub.cc.u32 %s, 0, 1; subc.u32 %r, 5, 0;", 4},
        {"mov.b64 %d, {1, 2}; mov.b64 {_, %r}, %d;", 0x200000003},
        {"cvt.rzi.s32.f32 %r, 0f7F800000;", 0x7fffffff},
        {"cvt.rzi.u32.f32 %r, 0fBFC00000;", 0},
        {"cvt.rzi.s32.f32 %r, 0f7FC00000;", 0},
        {"cvt.rzi.s32.f64 %r, 0d7FF8000000000000;", 0x80000000},
        {"cvt.rni.s32.f32 %r, 2.5;", 2},
        {"cvt.rz.f32.u32 %r, 0xffffffff;", 0x4f7fffff},
        {"cvt.rn.f16.f32 %h, 65520.0; cvt.u32.u16 %r, %h;", 0x7c00},
        {"add.rp.f32 %r, 0f3F800000, 0f00000001;", 0x3f800001},
        {"add.ftz.f32 %r, 0f00000001, 0f00000001;", 0},
        {"min.f32 %r, 0f7FC00000, 0f3F800000;", 0x3f800000},
        {"mov.b32 %s, 0x3c004000; add.f16x2 %r, %s, %s;", 0x40004400},
        {"setp.ltu.f32 %p, 0f7FC00000, 0f00000000; selp.b32 %r, 1, 2, %p;", 1},
        {"st.u8 [%o+8], 0x80; ld.s8 %d, [%o+8];", -128},
        {"st.v2.u32 [%o+8], {1, 2}; atom.inc.u32 %s, [%o+12], 2; ld.u64 %d, [%o+8];", 1},
        {"T: .branchtargets A, B; mov.b32 %s, 1; brx.idx %s, T; A: trap; B: mov.b32 %r, 7;", 7},
    };
    for (size_t i = 0; i < EJ_COUNT_OF(cases); i++) {
        OK(run("", cases[i].body, 1, 1));
        cr_expect_eq(out[0], cases[i].answer, "%s gave %#lx", cases[i].body, out[0]);
    }
}

#define CALL_SUM                                                                \
    "{ .param .b32 a; .param .b32 b; st.param.b32 [a], %r; call (b), sum, (a);" \
    "ld.param.b32 %r, [b]; }"

Test(ptx, recursion_works_within_the_stack_limit) {
    const char *sum =
        ".func (.param .b32 y) sum(.param .b32 x) { .reg .b32 %n, %r; .reg .pred %p;"
        "ld.param.b32 %n, [x]; mov.b32 %r, 0; setp.eq.u32 %p, %n, 0; @%p bra END;"
        "sub.u32 %r, %n, 1;" CALL_SUM "END: add.u32 %r, %r, %n; st.param.b32 [y], %r; ret; }";
    CAUGHT(run(sum, "mov.b32 %r, 100;" CALL_SUM, 1, 1), ILLEGAL_ADDRESS, "stack overflows");
    OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 8192));
    OK(run(sum, "mov.b32 %r, 100;" CALL_SUM, 1, 1));
    cr_assert_eq(out[0], 5050);
}

Test(ptx, threads_meet_in_barriers_shuffles_and_votes) {
    OK(run(".shared .align 4 .b8 s[256];",
           "mov.u32 %s, s; mad.lo.u32 %s, %t, 4, %s; st.shared.u32 [%s], %t; bar.sync 0;"
           "mov.u32 %s, s; xor.b32 %r, %t, 63; mad.lo.u32 %s, %r, 4, %s; ld.shared.u32 %r, [%s];"
           "shfl.sync.down.b32 %r|%p, %r, 1, 31, -1; vote.sync.ballot.b32 %s, !%p, -1;"
           "mov.b64 %d, {0, %s};",
           1, 64));
    for (uint64_t t = 0; t < 64; t++) cr_assert_eq(out[t], 1ULL << 63 | (62 - t + (t % 32 == 31)));
}

Test(ptx, threads_that_exited_are_not_waited_for) {
    OK(run("", "setp.ge.u32 %p, %t, 5; @%p exit; bar.sync 0; redux.sync.add.u32 %r, %t, -1;", 1,
           64));
    cr_assert_eq(out[0], 10);
}

Test(ptx, blocks_can_wait_for_each_other_and_a_race_loses_updates) {
    OK(run("",
           "ld.u32 %s, [%o+400]; add.u32 %s, %s, 1; st.u32 [%o+400], %s; red.add.u32 [%o+408], 1;"
           "L: ld.volatile.u32 %s, [%o+408]; setp.lt.u32 %p, %s, 256; @%p bra L;",
           8, 32));
    cr_assert_lt(out[50], 256);
    cr_assert_eq(out[51], 256);
}

Test(ptx, faults_are_named) {
    CAUGHT(run("", "ld.u8 %r, [%o+512];", 1, 1), ILLEGAL_ADDRESS, "offset 512 of 512");
    CAUGHT(run("", "ld.v2.u32 {%r, %s}, [%o+4];", 1, 1), MISALIGNED_ADDRESS, "misaligned");
    CAUGHT(run(".shared .b32 a; .shared .b32 b;", "st.shared.b32 [a+4], 0;", 1, 1), ILLEGAL_ADDRESS,
           "shared write");
    CAUGHT(run("", ".local .b32 a; ld.local.b32 %r, [a+-4];", 1, 1), ILLEGAL_ADDRESS, "local read");
    CAUGHT(run("", ".local .b32 a; cvta.local.u64 %a, a; red.add.u32 [%a], 1;", 1, 1),
           INVALID_ADDRESS_SPACE, "atomic on local");
    CAUGHT(run("", "setp.eq.u32 %p, %t, 0; @%p bar.sync 0; bar.warp.sync -1;", 1, 2),
           LAUNCH_TIMEOUT, "deadlock");
    CAUGHT(run("", "sad.u32 %r, 1, 2, 3;", 1, 1), INVALID_PTX, "sad.u32");
    CAUGHT(run("", "prmt.b32.ecl %r, 1, 2, 3;", 1, 1), INVALID_PTX, "prmt.b32.ecl");
    CAUGHT(run("", "", 1, 65), INVALID_VALUE, "blocks of 64");
    CAUGHT(run(".entry big(.param .b8 p[4097]) { ret; }", "", 1, 1), INVALID_PTX, "over 4096");
    *cuda_double_variable("watchdog_turns") = 1000;
    CAUGHT(run("", "L: bra L;", 1, 1), LAUNCH_TIMEOUT, "too long");
}

Test(ptx, a_cached_load_must_not_follow_a_write) {
    OK(run("", "st.u32 [%o+8], 1; ld.global.nc.u32 %r, [%o+12];", 1, 1));
    cr_assert_str_empty(cuda_double_take_violations());
    OK(run("", "st.u8 [%o+15], 1; ld.global.nc.u32 %r, [%o+12];", 1, 1));
    cr_assert(strstr(cuda_double_take_violations(), "this launch wrote"));
}

Test(driver, a_fault_is_sticky) {
    cr_assert_eq(run("", "trap;", 1, 1), CUDA_ERROR_LAUNCH_FAILED);
    CAUGHT(cuMemFree_v2(buffer), LAUNCH_FAILED, "trap");
}

Test(driver, the_host_cannot_read_device_memory, .signal = SIGSEGV) {
    signal(SIGSEGV, SIG_DFL); /* a sanitizer would report it instead */
    out[0] = *(volatile uint64_t *)buffer;
}

Test(driver, streams_are_ordered_only_where_asked) {
    CUstream apart, blocking;
    CUevent filled;
    OK(cuStreamCreate(&apart, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&blocking, 0));
    OK(cuEventCreate(&filled, 0));
    OK(cuMemsetD32Async(buffer, 7, 2, apart));
    OK(cuEventRecord(filled, apart));
    OK(fetch(NULL));
    cr_assert_eq(out[0], 0xfdfdfdfdfdfdfdfd);
    cr_assert_eq(cuEventQuery(filled), CUDA_ERROR_NOT_READY);
    OK(cuStreamWaitEvent(blocking, filled, 0));
    OK(fetch(NULL));
    cr_assert_eq(out[0], 0x700000007);
}

Test(driver, a_pageable_source_is_read_at_once_and_a_pinned_one_late) {
    uint64_t pageable = 1, *pinned;
    OK(cuMemHostAlloc((void **)&pinned, 8, 0));
    *pinned = 1;
    OK(cuMemcpyAsync(buffer, (uintptr_t)&pageable, 8, NULL));
    OK(cuMemcpyAsync(buffer + 8, (uintptr_t)pinned, 8, NULL));
    *(volatile uint64_t *)&pageable = *pinned = 2;
    OK(fetch(NULL));
    cr_assert(out[0] == 1 && out[1] == 2);
}

Test(driver, pooled_memory_lives_in_stream_order) {
    CUmemoryPool pool;
    CUstream apart;
    OK(cuMemPoolCreate(&pool, &(CUmemPoolProps){1, .location.type = 1}));
    OK(cuStreamCreate(&apart, CU_STREAM_NON_BLOCKING));
    OK(cuMemAllocFromPoolAsync(&buffer, sizeof out, pool, NULL));
    CAUGHT(fetch(apart), ILLEGAL_ADDRESS, "has not reached");
    OK(cuMemsetD8Async(buffer, 0, 1, apart));
    OK(cuMemFreeAsync(buffer, NULL));
    CAUGHT(cuCtxSynchronize(), ILLEGAL_ADDRESS, "freed");
    CAUGHT(cuMemFreeAsync(buffer, NULL), INVALID_VALUE, "freed already");
}

Test(driver, a_cubin_loads_where_it_fits_and_its_functions_die_with_it) {
    CUlinkState linker;
    CUmodule module;
    CUfunction kernel;
    char *text = kernel_text("", "");
    void *cubin;
    size_t size;
    OK(cuLinkCreate_v2(0, NULL, NULL, &linker));
    OK(cuLinkAddData_v2(linker, CU_JIT_INPUT_PTX, text, strlen(text) + 1, "k", 0, NULL, NULL));
    OK(cuLinkComplete(linker, &cubin, &size));
    OK(cuModuleLoadData(&module, cubin));
    *cuda_double_variable("compute_capability") = 100;
    cr_assert_eq(cuModuleLoadData(&(CUmodule){0}, cubin), CUDA_ERROR_NO_BINARY_FOR_GPU);
    OK(cuLinkDestroy(linker));
    OK(cuModuleGetFunction(&kernel, module, "k"));
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, out, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, NULL};
    CAUGHT(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra), INVALID_VALUE,
           "8 bytes");
    OK(cuModuleUnload(module));
    CAUGHT(cuFuncGetAttribute(&(int){0}, 0, kernel), INVALID_HANDLE, "destroyed function");
    cr_assert_str_eq(cuda_double_live(), "context 1\nallocation 512\n");
}

Test(driver, calls_need_a_context_and_the_process_that_initialised) {
    int status;
    if (!fork()) _exit(cuCtxSynchronize());
    wait(&status);
    cr_assert_eq(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
    OK(cuCtxPopCurrent_v2(NULL));
    CAUGHT(cuCtxSynchronize(), INVALID_CONTEXT, "no context");
}

Test(driver, the_chosen_call_fails) {
    cuda_double_fail("cuCtxSynchronize", 2, CUDA_ERROR_UNKNOWN);
    OK(cuCtxSynchronize());
    cr_assert_eq(cuCtxSynchronize(), CUDA_ERROR_UNKNOWN);
    OK(cuCtxSynchronize());
    cr_assert_eq(cuda_double_calls("cuCtxSynchronize"), 3);
}
