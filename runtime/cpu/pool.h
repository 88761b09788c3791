/* The thread pool. */
#ifndef EJ_RUNTIME_POOL_H
#define EJ_RUNTIME_POOL_H

#include "runtime/cpu/watch.h"

typedef struct ej_pool ej_pool;

/* `thread_count` includes the caller; 0 means every CPU that this process may use. Threads start
 * at the first loop that needs them, and again after `fork`. */
ej_pool *ej_pool_create(int64_t thread_count);
void ej_pool_destroy(ej_pool *pool);

/* Work of a few microseconds: handing it to other threads, or releasing a lock around it, costs
 * about as much as it saves. */
enum { EJ_SHORT_CYCLES = 12000 };

typedef struct {
    ej_task_code *run;
    void *block;
    int64_t iterations;   /* at least 1 */
    uint32_t lanes;       /* ranges are multiples of this, unless that starves an uneven loop */
    float cycles;         /* a guess at the whole loop; may be infinite */
    bool is_uneven;       /* iterations differ in cost */
    ej_watch *watch;      /* if given, no range begins once it says to stop */
    bool has_long_shares; /* see EJ_LEAST_SHARE */
    uint32_t
        cost; /* cycles of `lanes` iterations that take every branch, or 0 if it is not known */
    void *const *targets; /* NULL, or each thread's in turn; the caller is the first */
    uint32_t targets_per_thread;
    int64_t first; /* the number of the first iteration */
} ej_loop;

/* Runs the loop to its end, and gives the clock ticks that all threads together spent in it. The
 * caller runs it alone if it is short, if another thread has the pool, or if `pool` is NULL. */
uint64_t ej_pool_run(ej_pool *pool, const ej_loop *loop);

uint32_t ej_pool_size(const ej_pool *pool);

/* Memory that the pool keeps between launches. It is all zeros when taken, and must be when
 * returned. */
typedef struct {
    size_t size_bytes;
    _Alignas(64) char zeros[];
} ej_scratch;

/* NULL if memory is short. */
ej_scratch *ej_pool_take_scratch(ej_pool *pool, size_t size_bytes);
void ej_pool_return_scratch(ej_pool *pool, ej_scratch *scratch);

#endif
