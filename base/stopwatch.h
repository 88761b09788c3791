/* Times the phases of compiling, as a line of text for each. */
#ifndef EJ_BASE_STOPWATCH_H
#define EJ_BASE_STOPWATCH_H

#include <time.h>

#include "base/bytes.h"

typedef struct {
    ej_bytes *out; /* NULL turns it off */
    double last_ms;
} ej_stopwatch;

static inline double ej_clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static inline ej_stopwatch ej_stopwatch_start(ej_bytes *out) {
    return (ej_stopwatch){out, out ? ej_clock_ms() : 0};
}

/* Notes the time since the start or the last lap, as that of `phase`. */
static inline void ej_stopwatch_lap(ej_stopwatch *watch, const char *phase) {
    if (!watch->out) return;
    ej_bytes_format(watch->out, "%10.3f ms  %s\n", ej_clock_ms() - watch->last_ms, phase);
    watch->last_ms = ej_clock_ms();
}

#endif
