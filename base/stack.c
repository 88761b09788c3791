#include "base/stack.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/heap.h"

/* A main thread has 8 MiB by default, so that most calls stay where they are. */
enum { NEEDED_BYTES = 6 << 20, MADE_BYTES = 16 << 20, GUARD_BYTES = 64 << 10 };

typedef struct {
    uintptr_t low;
    size_t size_bytes;
} extent;

/* The stack in use. It is kept because finding the main thread's reads a file. */
static _Thread_local extent in_use;

typedef struct {
    void (*work)(void *user);
    void *user;
} job;

/* makecontext passes only integers. */
static _Thread_local job starting;

static void start(void) { starting.work(starting.user); }

/* 0 on a stack of someone else's making, such as a coroutine's. */
static size_t bytes_left(void) {
    pthread_attr_t attributes;
    if (!in_use.size_bytes && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *low;
        pthread_attr_getstack(&attributes, &low, &in_use.size_bytes);
        pthread_attr_destroy(&attributes);
        in_use.low = (uintptr_t)low;
    }
    size_t left = (uintptr_t)__builtin_frame_address(0) - in_use.low;
    return left < in_use.size_bytes ? left : 0;
}

ej_status ej_call_with_stack(void (*work)(void *user), void *user, ej_diag *diag) {
    if (bytes_left() >= NEEDED_BYTES) {
        work(user);
        return EJ_OK;
    }
    void *made = mmap(NULL, MADE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (made == MAP_FAILED) return ej_heap_fail(diag);
    mprotect(made, GUARD_BYTES, PROT_NONE);
    ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = made, .ss_size = MADE_BYTES};
    callee.uc_link = &caller;
    makecontext(&callee, start, 0);
    extent outer = in_use;
    in_use = (extent){(uintptr_t)made, MADE_BYTES};
    starting = (job){work, user};
    swapcontext(&caller, &callee);
    starting = (job){0};
    in_use = outer;
    munmap(made, MADE_BYTES);
    return EJ_OK;
}

typedef struct {
    job job;
    ej_diag *diag;
    ej_status status;
} guarded_job;

static void start_guarded(void *user) {
    guarded_job *g = user;
    g->status = ej_heap_guard(g->job.work, g->job.user, g->diag);
}

ej_status ej_call_guarded(void (*work)(void *user), void *user, ej_diag *diag) {
    guarded_job g = {{work, user}, diag};
    return ej_call_with_stack(start_guarded, &g, diag) ?: g.status;
}
