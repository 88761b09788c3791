/* Keeps atomics atomic between launches that run at once on different threads.
 *
 * Within a launch, the compiler turns many atomics into plain loads and stores. So launches that
 * update the same memory take turns, if either does so plainly. The rest run side by side. */
#ifndef EJ_RUNTIME_UPDATERS_H
#define EJ_RUNTIME_UPDATERS_H

#include <stdatomic.h>

#include "base/artifact.h"

/* A launch that updates arrays, for as long as it runs. */
typedef struct ej_updater {
    const ej_artifact *artifact;
    /* NULL for a launch on a GPU, which copies arrays of the host there and back and changes their
     * slots meanwhile. It is in the way of every other. */
    const void *block;
    const void *thread;
    bool has_entered, has_turn;
    struct ej_updater *_Atomic next;
    struct ej_updater *_Atomic *link; /* that points to it */
} ej_updater;

extern ej_updater *_Atomic ej_updaters;

/* Whether any launch of this process has entered and not left. */
static inline bool ej_updaters_exist(void) {
    return atomic_load_explicit(&ej_updaters, memory_order_acquire);
}

/* Enters, and gives whether it is this launch's turn: no launch of another thread is in the way. */
bool ej_updater_enter(ej_updater *self);

/* Waits for its turn, for at most about EJ_POLL_MS, and gives whether that has come. */
bool ej_updater_await_turn(ej_updater *self);

void ej_updater_leave(ej_updater *self);

#endif
