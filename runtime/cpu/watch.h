/* How a launch on the CPU learns that it should stop. The pool asks between ranges, and a kernel's
 * own loops ask through ej_block_poll. */
#ifndef EJ_RUNTIME_WATCH_H
#define EJ_RUNTIME_WATCH_H

#include "base/artifact.h"
#include "base/interrupt.h"

/* As a block's `fault_site`. */
#define EJ_INTERRUPTED UINT32_MAX
#define EJ_NO_ROOM_TO_PRINT (UINT32_MAX - 1)
#define EJ_NO_ROOM_FOR_STACK (UINT32_MAX - 2)

typedef struct ej_watch {
    _Atomic uint32_t *stop; /* nonzero once any thread has failed, or the launch is interrupted */
    const ej_interrupt *interrupt;
    /* Called on the launching thread before `interrupt` is asked, which may run anything. */
    void (*prepare)(struct ej_watch *self);
    const void *thread;  /* the launching one: see ej_this_thread */
    uint64_t next_ticks; /* when `interrupt` is next due; 0 until the first poll */
} ej_watch;

static inline const void *ej_this_thread(void) { return __builtin_thread_pointer(); }

/* Gives whether to stop. Any thread may call it, often. The launching one asks `interrupt` about
 * every EJ_POLL_MS. */
bool ej_watch_poll(ej_watch *watch);

/* For the watch of a running launch, which is kept in its block as `launch.control`. */
bool ej_watch_poll_block(const ej_block_header *header);

#endif
