#include "compiler/llvm/driver/thread.h"

#include <llvm-c/ErrorHandling.h>
#include <string.h>
#include <unistd.h>

/* LLVM recurses over long chains of values. The stack is not touched until it is used. */
enum { STACK_BYTES = 256 << 20 };

static _Thread_local const ej_llvm_thread *listener;

/* In place of __cxa_atexit: LLVM's statics must outlive a thread that was left running. */
int ej_skip_destructor(void) __asm__("__wrap___cxa_atexit");
int ej_skip_destructor(void) { return 0; }

static void park(const char *reason) {
    if (!listener) return;
    listener->on_fatal_error(reason, listener->user);
    for (;;) pause();
}

static void install_handler(void) { LLVMInstallFatalErrorHandler(park); }

static void *run(void *user) {
    const ej_llvm_thread *thread = user;
    listener = thread->listener;
    thread->work(thread->user);
    return NULL;
}

ej_status ej_llvm_thread_start(ej_llvm_thread *thread, ej_diag *diag) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    thread->listener = thread->on_fatal_error ? thread : listener;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&thread->handle, &attributes, run, thread);
    pthread_attr_destroy(&attributes);
    if (!error) return EJ_OK;
    return ej_fail(diag, EJ_ERROR_SYSTEM, "cannot start the compiler's thread: %s",
                   strerror(error));
}
