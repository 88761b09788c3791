/* Threads for LLVM to run on.
 *
 * LLVM ends the process when a fatal error's handler returns. So the handler tells the thread's
 * listener, and then parks the thread for good, with all it holds. Running out of memory is such an
 * error, since LLVM cannot be unwound. */
#ifndef EJ_COMPILER_THREAD_H
#define EJ_COMPILER_THREAD_H

#include <pthread.h>

#include "base/diag.h"

typedef struct ej_llvm_thread {
    void (*work)(void *user);
    void *user;
    /* If NULL, it is that of the thread which starts this one, and so is its `user`. */
    void (*on_fatal_error)(ej_status status, const char *reason, void *user);
    const struct ej_llvm_thread *listener;
    pthread_t handle;
} ej_llvm_thread;

/* Fails unless there is room to start a thread, and for a small kernel's work on it. */
ej_status ej_llvm_thread_require_room(ej_diag *diag);

/* `thread` must last until its work returns. Join or detach its handle. */
ej_status ej_llvm_thread_start(ej_llvm_thread *thread, ej_diag *diag);

#endif
