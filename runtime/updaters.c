/* The launches that have entered are a list, under a lock that is held only to walk it. The lock is
 * a flag, because a launch that enters takes it twice. */
#include "runtime/updaters.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/cpu/watch.h"
#include "runtime/slot.h"

ej_updater *_Atomic ej_updaters;

static _Atomic bool is_locked;
static uint32_t departures, sleepers; /* a waiting launch sleeps until the first changes */

static void lock(void) {
    while (atomic_exchange_explicit(&is_locked, true, memory_order_acquire)) sched_yield();
}

static void unlock(void) { atomic_store_explicit(&is_locked, false, memory_order_release); }

static void set_link(ej_updater *_Atomic *link, ej_updater *to) {
    atomic_store_explicit(link, to, memory_order_release);
    if (to) to->link = link;
}

/* A child has only the thread that forked, so the launches of any other are gone. */
static void forget_other_threads(void) {
    ej_updater *_Atomic *link = &ej_updaters;
    for (ej_updater *each = ej_updaters; each; each = each->next) {
        if (each->thread != ej_this_thread()) continue;
        set_link(link, each);
        link = &each->next;
    }
    set_link(link, NULL);
    sleepers = 0;
    unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock, unlock, forget_other_threads);
}

static ej_byte_range range_of(const ej_updater *updater, const ej_leaf *leaf) {
    ej_array array = ej_block_get_array(updater->block, leaf);
    return ej_array_range(&array);
}

static bool are_in_conflict(const ej_updater *a, const ej_updater *b) {
    if (!a->block || !b->block) return true;
    EJ_EACH(own, a->artifact->leaves) {
        if (!own->updates || !own->offset) continue;
        ej_byte_range range = range_of(a, own);
        EJ_EACH(other, b->artifact->leaves) {
            if (!other->updates || !other->offset ||
                (own->updates != EJ_UPDATES_PLAIN && other->updates != EJ_UPDATES_PLAIN))
                continue;
            ej_byte_range theirs = range_of(b, other);
            if (range.begin < theirs.end && theirs.begin < range.end) return true;
        }
    }
    return false;
}

/* A signal's handler may launch while its thread is in another launch, which cannot go on first. */
static bool claim_turn(ej_updater *self) {
    for (const ej_updater *other = ej_updaters; other; other = other->next)
        if (other->has_turn && other->thread != self->thread && are_in_conflict(self, other))
            return false;
    self->has_turn = true;
    return true;
}

bool ej_updater_enter(ej_updater *self) {
    self->thread = ej_this_thread();
    self->has_entered = true;
    lock();
    set_link(&self->next, ej_updaters);
    set_link(&ej_updaters, self);
    bool has_turn = claim_turn(self);
    unlock();
    return has_turn;
}

bool ej_updater_await_turn(ej_updater *self) {
    lock();
    bool has_turn = claim_turn(self);
    if (!has_turn) {
        uint32_t seen = departures;
        sleepers++;
        unlock();
        syscall(SYS_futex, &departures, FUTEX_WAIT_PRIVATE, seen,
                &(struct timespec){.tv_nsec = EJ_POLL_MS * 1000000L});
        lock();
        sleepers--;
    }
    unlock();
    return has_turn;
}

void ej_updater_leave(ej_updater *self) {
    lock();
    set_link(self->link, atomic_load_explicit(&self->next, memory_order_relaxed));
    departures++;
    bool wakes = sleepers;
    unlock();
    if (wakes) syscall(SYS_futex, &departures, FUTEX_WAKE_PRIVATE, INT_MAX);
}
