#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/claim.h"
#include "tests/c/cache/fixture.h"

TestSuite(claim, .init = store_set_up, .fini = store_tear_down, .timeout = 60);

static const ej_hash first = {(uint64_t)1 << 63}, second = {UINT64_MAX};

static bool try_claim(ej_claim *claim, ej_hash id) {
    return ej_claim_try(claim, ej_store_writable(store), id);
}

/* A process that holds `first`, and keeps a CPU busy. */
static pid_t start_holder(void) {
    pid_t child = fork();
    if (!child) {
        alarm(60);
        try_claim(&(ej_claim){0}, first);
        raise(SIGSTOP);
        for (;;) getppid();
    }
    cr_assert_eq(waitpid(child, NULL, WUNTRACED), child);
    kill(child, SIGCONT);
    return child;
}

static void kill_holder(pid_t holder) {
    kill(holder, SIGKILL);
    ej_scratch_wait(holder);
}

Test(claim, excludes_others_from_its_own_id_alone) {
    ej_claim held = {0}, waiting = {0}, other = {0};
    cr_assert(try_claim(&held, first) && try_claim(&other, second));
    cr_assert_not(try_claim(&waiting, first));
    ej_claim_fini(&held);
    cr_assert(try_claim(&waiting, first));
    ej_claim_fini(&waiting);
    ej_claim_fini(&other);
}

Test(claim, is_released_although_a_forked_child_lives_on) {
    ej_claim held = {0};
    cr_assert(try_claim(&held, first));
    pid_t child = fork();
    if (!child) _exit((int)sleep(60));
    ej_claim_fini(&held);
    bool is_free = try_claim(&held, first);
    kill_holder(child);
    cr_assert(is_free);
    ej_claim_fini(&held);
}

Test(claim, outlasts_a_long_compile_and_passes_on_when_that_is_killed) {
    pid_t holder = start_holder();
    ej_claim waiting = {0};
    bool has_ended = false;
    for (int64_t end_us = ej_store_now_us() + 2500000; !has_ended && ej_store_now_us() < end_us;)
        has_ended = try_claim(&waiting, first);
    kill_holder(holder);
    cr_assert(!has_ended && try_claim(&waiting, first));
    ej_claim_fini(&waiting);
}

Test(claim, is_not_waited_for_while_its_holder_is_stopped) {
    pid_t holder = start_holder();
    kill(holder, SIGSTOP);
    ej_claim waiting = {0};
    int tries = 1;
    while (!try_claim(&waiting, first)) tries++;
    kill_holder(holder);
    cr_assert_gt(tries, 1);
    ej_claim_fini(&waiting);
}
