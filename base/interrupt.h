/* How long work learns that its caller wants it to stop. */
#ifndef EJ_BASE_INTERRUPT_H
#define EJ_BASE_INTERRUPT_H

#include "base/diag.h"

enum { EJ_POLL_MS = 50 };

/* Zero-initialised, it never interrupts. */
typedef struct {
    bool (*poll)(void *user);
    void *user;
} ej_interrupt;

/* For the thread that was called, with no lock held. */
static inline ej_status ej_interrupt_poll(const ej_interrupt *interrupt, ej_diag *diag) {
    if (!interrupt || !interrupt->poll || !interrupt->poll(interrupt->user)) return EJ_OK;
    return ej_fail(diag, EJ_ERROR_INTERRUPTED, "interrupted");
}

#endif
