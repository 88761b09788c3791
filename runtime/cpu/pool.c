/* A loop is cut into chunks, and each thread is dealt a contiguous share of them, so that it meets
 * the same memory in every launch. A thread takes its own from the front, then steals from the back
 * of the others'. The loop is done when its chunks are: nobody waits for a worker that is asleep or
 * has no core, which is what keeps launches fast when processes share the cores.
 *
 * A worker may therefore arrive at any time, and reads the loop only while it holds a chunk that it
 * has not reported, since the loop cannot end before then. */
#include "runtime/cpu/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cpus.h"
#include "runtime/cpu/processor.h"

enum {
    MOST_THREADS = 1024,
    CACHE_LINE_BYTES = 64,
    SPIN_TICKS =
        EJ_TICKS_PER_MS / 20, /* which spans the gap between launches from an interpreter */
    /* A call of the task may end by flushing a reduction, so a share is cut only into pieces that
     * dwarf that, and into many only where uneven work must be balanced. */
    LEAST_CHUNK_CYCLES = 30000,
    EVEN_CHUNKS_PER_SHARE = 8,
    UNEVEN_CHUNKS_PER_SHARE = 64,
    /* After this long, a thread looks up from a chunk to see whether it should stop. Its first
     * slice is shorter, since a loop that misses the caches takes many times its cost. */
    SLICE_TICKS = 10 * EJ_TICKS_PER_MS,
    FIRST_SLICE_CYCLES = SLICE_TICKS / 8
};

/* A word that threads wait on, and how many of them are asleep. */
typedef struct {
    _Atomic uint32_t value, sleepers;
} event;

typedef struct crew crew;

typedef struct {
    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t share; /* unclaimed chunks: end << 32 | first */
    crew *crew;
    pthread_t thread;
} member;

/* The threads of one process. The first member is whichever thread called. */
struct crew {
    _Alignas(CACHE_LINE_BYTES) event posted; /* counts loops */
    _Atomic bool is_dismissed;
    uint32_t size, spin_ticks;
    ej_loop loop;
    int64_t chunk_iterations;
    uint32_t float_mode; /* the caller's */

    _Alignas(CACHE_LINE_BYTES) event unfinished; /* counts chunks */
    _Atomic uint64_t ticks;

    _Alignas(CACHE_LINE_BYTES) _Atomic bool is_busy;
    uint32_t started, fork_depth;
    crew *inherited; /* from before a fork: its threads are gone, and it may be in any state */
    void *allocation;
    member members[];
};

struct ej_pool {
    uint32_t thread_count;
    crew *_Atomic crew;
    ej_scratch *_Atomic scratch; /* NULL while it is taken */
};

static uint32_t fork_depth; /* written only in a new child, which has one thread */

static void count_fork(void) { fork_depth++; }
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

/* Gives the event's value, once that is not `seen`, or after a sleep of `patience` if that is
 * given. */
static uint32_t await_change(const crew *team, event *awaited, uint32_t seen,
                             const struct timespec *patience) {
    uint32_t value;
    for (uint64_t start = ej_ticks(); (value = awaited->value) == seen;) {
        if (ej_ticks() - start < team->spin_ticks) {
            ej_pause();
            continue;
        }
        awaited->sleepers++;
        syscall(SYS_futex, &awaited->value, FUTEX_WAIT_PRIVATE, seen, patience);
        awaited->sleepers--;
        if (patience) return awaited->value;
    }
    return value;
}

static void wake(event *changed, uint32_t most_threads) {
    if (changed->sleepers) syscall(SYS_futex, &changed->value, FUTEX_WAKE_PRIVATE, most_threads);
}

static bool claim(member *from, bool is_own, uint32_t *chunk) {
    for (uint64_t share = from->share;;) {
        uint32_t first = (uint32_t)share, end = (uint32_t)(share >> 32);
        if (first == end) return false;
        *chunk = is_own ? first : end - 1;
        uint64_t rest = is_own ? share + 1 : share - ((uint64_t)1 << 32);
        if (atomic_compare_exchange_weak(&from->share, &share, rest)) return true;
    }
}

static bool should_stop(const ej_loop *loop) { return loop->watch && *loop->watch->stop; }

/* Runs iterations [begin, end), and gives the ticks that they took. `slice` is how many the thread
 * runs at once, and is 0 until it has begun. */
static uint64_t run_range(const ej_loop *loop, int64_t begin, int64_t end, void *const *targets,
                          int64_t *slice) {
    uint64_t start = ej_ticks(), now = start;
    if (!*slice) {
        float measured = loop->cycles / (float)loop->iterations * (float)loop->lanes;
        float groups = FIRST_SLICE_CYCLES / EJ_MAX(measured, (float)loop->cost);
        *slice = (groups < 0x1p40f ? (int64_t)groups + 1 : (int64_t)1 << 40) * loop->lanes;
    }
    while (begin < end && !should_stop(loop)) {
        int64_t count = EJ_MIN(*slice, end - begin);
        loop->run(loop->block, loop->first + begin, loop->first + begin + count, targets);
        begin += count;
        uint64_t before = now;
        now = ej_ticks();
        /* Quick iterations may have skipped work that later ones do, so the cost limits a slice
         * too. */
        if (count == *slice && now - before < SLICE_TICKS / 4 &&
            (float)*slice * (float)loop->cost < (float)SLICE_TICKS * (float)loop->lanes)
            *slice *= 4;
        if (now - before > 4 * (uint64_t)SLICE_TICKS)
            *slice = (count / loop->lanes / 4 + 1) * loop->lanes;
        if (loop->watch && (now - before > EJ_SHORT_CYCLES || loop->cycles > EJ_SHORT_CYCLES))
            ej_watch_poll(loop->watch);
    }
    ej_fence_uncached_stores();
    return now - start;
}

/* Runs chunks of one share until it has none, and reports them. */
static void drain(crew *team, uint32_t own, member *from) {
    bool is_own = from == &team->members[own];
    uint32_t chunk, finished = 0;
    if (!claim(from, is_own, &chunk)) return;
    const ej_loop *loop = &team->loop;
    if (ej_float_mode() != team->float_mode) ej_set_float_mode(team->float_mode);
    void *const *targets = loop->targets ? loop->targets + own * loop->targets_per_thread : NULL;
    uint64_t ticks = 0;
    int64_t slice = 0;
    do {
        int64_t begin = chunk * team->chunk_iterations;
        int64_t count = EJ_MIN(team->chunk_iterations, loop->iterations - begin);
        ticks += run_range(loop, begin, begin + count, targets, &slice);
        finished++;
    } while (claim(from, is_own, &chunk));
    team->ticks += ticks;
    if (atomic_fetch_sub(&team->unfinished.value, finished) == finished) wake(&team->unfinished, 1);
}

static void work(crew *team, uint32_t own) {
    for (uint32_t i = 0; i < team->size; i++)
        drain(team, own, &team->members[(own + i) % team->size]);
}

static void *serve(void *argument) {
    member *self = argument;
    crew *team = self->crew;
    for (uint32_t seen = team->posted.value; !team->is_dismissed;) {
        work(team, (uint32_t)(self - team->members));
        seen = await_change(team, &team->posted, seen, NULL);
    }
    return NULL;
}

/* Workers take no signal but those that their own code raises. If one cannot be started, the others
 * steal its share. */
static void start_workers(crew *team) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    for (team->started = 1; team->started < team->size; team->started++) {
        member *worker = &team->members[team->started];
        worker->crew = team;
        if (pthread_create(&worker->thread, NULL, serve, worker) != 0) break;
        pthread_setname_np(worker->thread, "emberjit");
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static crew *crew_create(uint32_t size, crew *inherited) {
    char *allocation = ej_heap_alloc(sizeof(crew) + size * sizeof(member) + CACHE_LINE_BYTES);
    crew *team = (crew *)(allocation + -(uintptr_t)allocation % CACHE_LINE_BYTES);
    team->allocation = allocation;
    team->size = size;
    /* With more threads than CPUs, one that spins keeps another from its work. */
    team->spin_ticks = size <= (uint32_t)ej_usable_cpus() ? SPIN_TICKS : 0;
    team->fork_depth = fork_depth;
    team->inherited = inherited;
    return team;
}

/* This process's crew, for the caller alone until it clears `is_busy`; or NULL if it is taken. */
static crew *hire(ej_pool *pool) {
    crew *team = pool->crew;
    if (!team || team->fork_depth != fork_depth) {
        crew *fresh = crew_create(pool->thread_count, team);
        if (atomic_compare_exchange_strong(&pool->crew, &team, fresh))
            team = fresh;
        else
            free(fresh->allocation);
    }
    if (atomic_exchange(&team->is_busy, true)) return NULL;
    if (!team->started) start_workers(team);
    return team;
}

/* How many times `unit` fits in `cycles`, from 1 to `most`. */
static int64_t pieces(float cycles, float unit, uint32_t most) {
    return cycles >= unit * (float)most ? most : EJ_MAX((int64_t)(cycles / unit), 1);
}

static int64_t choose_chunk_iterations(const ej_loop *loop, uint32_t thread_count) {
    int64_t threads = pieces(loop->cycles, EJ_SHORT_CYCLES / 2.0f, thread_count);
    if (threads == 1) return loop->iterations;
    int64_t groups = ej_divide_up(loop->iterations, loop->lanes);
    if (loop->is_uneven && groups < threads) return ej_divide_up(loop->iterations, threads);
    int64_t per_share = pieces(loop->cycles / (float)threads, LEAST_CHUNK_CYCLES,
                               loop->is_uneven ? UNEVEN_CHUNKS_PER_SHARE : EVEN_CHUNKS_PER_SHARE);
    return ej_divide_up(groups, threads * per_share) * loop->lanes;
}

uint64_t ej_pool_run(ej_pool *pool, const ej_loop *loop) {
    int64_t chunk_iterations = choose_chunk_iterations(loop, pool ? pool->thread_count : 1);
    if (loop->has_long_shares) chunk_iterations = EJ_MAX(chunk_iterations, EJ_LEAST_SHARE);
    crew *team = pool && chunk_iterations < loop->iterations ? hire(pool) : NULL;
    if (!team) return run_range(loop, 0, loop->iterations, loop->targets, &(int64_t){0});

    uint32_t chunks = (uint32_t)ej_divide_up(loop->iterations, chunk_iterations);
    team->loop = *loop;
    team->chunk_iterations = chunk_iterations;
    team->float_mode = ej_float_mode();
    atomic_store_explicit(&team->ticks, 0, memory_order_relaxed);
    atomic_store_explicit(&team->unfinished.value, chunks, memory_order_relaxed);
    uint32_t shares = EJ_MIN(chunks, team->size);
    for (uint64_t i = 0; i < shares; i++) {
        uint64_t first = i * chunks / shares, end = (i + 1) * chunks / shares;
        atomic_store_explicit(&team->members[i].share, end << 32 | first, memory_order_release);
    }
    team->posted.value++;
    wake(&team->posted, shares - 1);

    work(team, 0);
    for (uint32_t left = team->unfinished.value; left;) {
        left = await_change(team, &team->unfinished, left,
                            &(struct timespec){.tv_nsec = EJ_POLL_MS * 1000000L});
        if (left && loop->watch) ej_watch_poll(loop->watch);
    }
    uint64_t ticks = team->ticks;
    atomic_store_explicit(&team->is_busy, false, memory_order_release);
    return ticks;
}

ej_pool *ej_pool_create(int64_t thread_count) {
    if (!thread_count) thread_count = ej_usable_cpus();
    ej_pool *pool = ej_heap_alloc(sizeof *pool);
    pool->thread_count = (uint32_t)EJ_MIN(thread_count, MOST_THREADS);
    return pool;
}

uint32_t ej_pool_size(const ej_pool *pool) { return pool->thread_count; }

static void release_scratch(ej_scratch *scratch) {
    if (scratch) munmap(scratch, sizeof *scratch + scratch->size_bytes);
}

ej_scratch *ej_pool_take_scratch(ej_pool *pool, size_t size_bytes) {
    ej_scratch *scratch = atomic_exchange(&pool->scratch, NULL);
    if (scratch && scratch->size_bytes >= size_bytes) return scratch;
    release_scratch(scratch);
    scratch = mmap(NULL, sizeof *scratch + size_bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (scratch == MAP_FAILED) return NULL;
    scratch->size_bytes = size_bytes;
    return scratch;
}

void ej_pool_return_scratch(ej_pool *pool, ej_scratch *scratch) {
    release_scratch(atomic_exchange(&pool->scratch, scratch));
}

void ej_pool_destroy(ej_pool *pool) {
    if (!pool) return;
    release_scratch(pool->scratch);
    crew *team = pool->crew;
    if (team && team->fork_depth == fork_depth) {
        team->is_dismissed = true;
        team->posted.value++;
        wake(&team->posted, INT_MAX);
        for (uint32_t i = 1; i < team->started; i++) pthread_join(team->members[i].thread, NULL);
    }
    while (team) {
        crew *older = team->inherited;
        free(team->allocation);
        team = older;
    }
    free(pool);
}
