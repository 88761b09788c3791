#include "runtime/cpu/watch.h"

#include "runtime/cpu/processor.h"

bool ej_watch_poll(ej_watch *watch) {
    const uint64_t period = (uint64_t)EJ_POLL_MS * EJ_TICKS_PER_MS;
    if (*watch->stop || watch->thread != ej_this_thread()) return *watch->stop;
    if (!watch->next_ticks) {
        if (watch->prepare) watch->prepare(watch);
        watch->next_ticks = ej_ticks() + period;
    }
    if (ej_ticks() < watch->next_ticks) return false;
    if (ej_interrupt_poll(watch->interrupt, NULL) != EJ_OK) *watch->stop = EJ_INTERRUPTED;
    watch->next_ticks = ej_ticks() + period;
    return *watch->stop;
}

/* Only assembly calls it, which the compiler cannot see. */
__attribute__((used)) bool ej_watch_poll_block(const ej_block_header *header) {
    return ej_watch_poll((ej_watch *)(uintptr_t)header->launch.control);
}
