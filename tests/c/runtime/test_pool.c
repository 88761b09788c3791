#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include "runtime/cpu/pool.h"

enum { THREADS = 4, LANES = 16, MOST_ITERATIONS = 5003 };

static ej_pool *pool;

static void create_pool(void) { pool = ej_pool_create(THREADS); }
static void destroy_pool(void) { ej_pool_destroy(pool); }

TestSuite(pool, .init = create_pool, .fini = destroy_pool, .timeout = 120);

typedef struct {
    uint8_t visits[MOST_ITERATIONS];
    _Atomic uint32_t ranges, split_vectors;
} coverage;

static void cover(void *block, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    coverage *seen = block;
    seen->ranges++;
    seen->split_vectors += begin % LANES != 0;
    for (int64_t i = begin; i < end; i++) seen->visits[i]++;
}

static bool covers_once(coverage *seen, int64_t iterations, float cycles, bool is_uneven) {
    *seen = (coverage){0};
    ej_pool_run(pool, &(ej_loop){cover, seen, iterations, LANES, cycles, is_uneven});
    for (int64_t i = 0; i < MOST_ITERATIONS; i++)
        if (seen->visits[i] != (i < iterations)) return false;
    return true;
}

Test(pool, runs_each_iteration_once_in_whole_vectors) {
    coverage seen;
    for (int64_t iterations = 1; iterations <= MOST_ITERATIONS; iterations += 41) {
        cr_assert(covers_once(&seen, iterations, 1e9f, false));
        cr_assert_eq(seen.split_vectors, 0);
    }
    cr_assert_geq(seen.ranges, THREADS);
}

Test(pool, splits_a_vector_to_feed_every_thread_with_uneven_work) {
    coverage seen;
    cr_assert(covers_once(&seen, LANES, INFINITY, true));
    cr_assert_eq(seen.ranges, THREADS);
}

Test(pool, leaves_a_short_loop_whole) {
    coverage seen;
    cr_assert(covers_once(&seen, MOST_ITERATIONS, EJ_SHORT_CYCLES - 1, false));
    cr_assert_eq(seen.ranges, 1);
}

static void *launch_often(void *failures) {
    coverage seen;
    for (int i = 0; i < 2000; i++)
        *(int *)failures += !covers_once(&seen, 1 + i * 37 % MOST_ITERATIONS, 1e7f, i % 2);
    return NULL;
}

Test(pool, serves_many_callers_at_once) {
    pthread_t callers[3];
    int failures[3] = {0};
    for (int i = 0; i < 3; i++) pthread_create(&callers[i], NULL, launch_often, &failures[i]);
    for (int i = 0; i < 3; i++) pthread_join(callers[i], NULL);
    cr_assert_eq(failures[0] + failures[1] + failures[2], 0);
}

/* No range ends until all have begun, so each has a thread of its own. */
typedef struct {
    _Atomic uint32_t arrived, blocking_interrupts, stop;
    uint32_t float_modes[THREADS];
} meeting;

static void meet(void *block, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    (void)end;
    meeting *place = block;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    place->blocking_interrupts += sigismember(&blocked, SIGINT);
    place->float_modes[begin] = _mm_getcsr();
    place->arrived++;
    while (place->arrived < THREADS) sched_yield();
}

static meeting hold_meeting(void) {
    meeting place = {0};
    ej_pool_run(pool, &(ej_loop){meet, &place, THREADS, 1, 1e9f});
    return place;
}

Test(pool, keeps_signals_from_its_workers) {
    cr_assert_eq(hold_meeting().blocking_interrupts, THREADS - 1);
}

Test(pool, gives_workers_the_callers_rounding_mode) {
    hold_meeting();
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    meeting place = hold_meeting();
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(place.float_modes[i] & _MM_ROUND_MASK, _MM_ROUND_UP);
}

Test(pool, wakes_workers_that_have_gone_to_sleep) {
    hold_meeting();
    usleep(20000);
    cr_assert_eq(hold_meeting().arrived, THREADS);
}

static void stop_at_once(void *block, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    (void)begin, (void)end;
    meeting *place = block;
    place->stop = 1;
    place->arrived++;
}

Test(pool, begins_no_range_after_a_stop) {
    meeting place = {0};
    ej_pool_run(pool,
                &(ej_loop){stop_at_once, &place, 1 << 20, 1, 1e9f, true, &(ej_watch){&place.stop}});
    cr_assert(place.arrived >= 1 && place.arrived <= THREADS);
}

Test(pool, has_all_its_threads_on_both_sides_of_a_fork) {
    hold_meeting();
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        bool has_met = hold_meeting().arrived == THREADS;
        destroy_pool();
        _exit(!has_met);
    }
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    cr_assert_eq(hold_meeting().arrived, THREADS);
}
