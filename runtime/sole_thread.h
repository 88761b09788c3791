/* Most programs launch from one thread alone, and two locks would triple the time of a short
 * launch. So the first thread to ask may keep the others out with a plain flag. A second thread
 * ends that for good, and pays for both: it has the system put a memory barrier into the first. */
#ifndef EJ_RUNTIME_SOLE_THREAD_H
#define EJ_RUNTIME_SOLE_THREAD_H

#include <stdatomic.h>

#include "runtime/cpu/watch.h"

extern const void *_Atomic ej_sole_thread;
extern _Atomic bool ej_sole_thread_is_inside;

static inline void ej_sole_thread_leave(void) {
    atomic_store_explicit(&ej_sole_thread_is_inside, false, memory_order_release);
}

/* Makes this thread the sole one if it is the first. Otherwise it waits until there is none. */
void ej_sole_thread_settle(void);

/* Gives true if no other thread will get past this until ej_sole_thread_leave, which must come
 * soon. Gives false if the caller needs a lock, as all threads then do. */
static inline bool ej_sole_thread_enter(void) {
    if (ej_sole_thread == ej_this_thread()) {
        atomic_store_explicit(&ej_sole_thread_is_inside, true, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        if (ej_sole_thread == ej_this_thread()) return true;
        ej_sole_thread_leave();
    }
    ej_sole_thread_settle();
    return false;
}

#endif
