#include "compiler/llvm/driver/thread.h"

#include <errno.h>
#include <llvm-c/ErrorHandling.h>
#include <string.h>
#include <unistd.h>

#include "base/heap.h"

/* LLVM recurses over long chains of values. The stack is not touched until it is used. */
enum { STACK_BYTES = 256 << 20 };

static _Thread_local const ej_llvm_thread *listener;

/* In place of __cxa_atexit: LLVM's statics must outlive a thread that was left running. */
int ej_skip_destructor(void) __asm__("__wrap___cxa_atexit");
int ej_skip_destructor(void) { return 0; }

/* These have no C API. This library holds its own LLVM and C++ runtime, so no other is affected. */
void ej_set_new_handler(void (*handler)(void)) __asm__("_ZSt15set_new_handlerPFvvE");
void ej_set_bad_alloc_handler(
    void (*handler)(void *user, const char *reason, bool has_report),
    void *user) __asm__("_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_");

static void park(ej_status status, const char *reason) {
    if (!listener) return;
    listener->on_fatal_error(status, reason, listener->user);
    for (;;) pause();
}

static void on_fatal_error(const char *reason) { park(EJ_ERROR_INTERNAL, reason); }
static void on_no_memory(void) { park(EJ_ERROR_MEMORY, "the process is out of memory"); }

static void on_bad_alloc(void *user, const char *reason, bool has_report) {
    (void)user, (void)reason, (void)has_report;
    ej_heap_give_up();
}

static void install_handlers(void) {
    LLVMInstallFatalErrorHandler(on_fatal_error);
    ej_heap_set_last_resort(on_no_memory);
    ej_set_new_handler(ej_heap_give_up);
    ej_set_bad_alloc_handler(on_bad_alloc, NULL);
}

/* So LLVM does not run out as it sets itself up, when a parked thread would hold its locks. */
ej_status ej_llvm_thread_require_room(ej_diag *diag) {
    enum { LEAST_HEAP_BYTES = 32 << 20 };
    if (ej_heap_require(STACK_BYTES + LEAST_HEAP_BYTES, NULL) == EJ_OK) return EJ_OK;
    return ej_fail(diag, EJ_ERROR_MEMORY,
                   "there is no memory to compile a kernel, which needs %d MiB of address space",
                   (STACK_BYTES + LEAST_HEAP_BYTES) >> 20);
}

static void *run(void *user) {
    const ej_llvm_thread *thread = user;
    listener = thread->listener;
    thread->work(thread->user);
    return NULL;
}

ej_status ej_llvm_thread_start(ej_llvm_thread *thread, ej_diag *diag) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    EJ_TRY(ej_llvm_thread_require_room(diag));
    thread->listener = thread->on_fatal_error ? thread : listener;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&thread->handle, &attributes, run, thread);
    pthread_attr_destroy(&attributes);
    if (!error) return EJ_OK;
    return ej_fail(diag, error == EAGAIN ? EJ_ERROR_MEMORY : EJ_ERROR_SYSTEM,
                   "cannot start the compiler's thread: %s", strerror(error));
}
