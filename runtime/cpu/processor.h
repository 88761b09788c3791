/* All that the runtime does in a way of its own for one family of CPUs. */
#ifndef EJ_RUNTIME_PROCESSOR_H
#define EJ_RUNTIME_PROCESSOR_H

#include <stdint.h>
#include <x86intrin.h>

/* A clock that is quick to read. It ticks about once in a cycle, which the runtime counts on when
 * it compares a task's measured time with its cost. */
enum { EJ_TICKS_PER_MS = 3000000 };
static inline uint64_t ej_ticks(void) { return __rdtsc(); }

/* For each turn of a spin. */
static inline void ej_pause(void) { _mm_pause(); }

/* Orders stores that went past the caches, as nothing else does. */
static inline void ej_fence_uncached_stores(void) { _mm_sfence(); }

/* A thread's rounding mode, and whether it flushes subnormals. */
static inline uint32_t ej_float_mode(void) { return _mm_getcsr(); }
static inline void ej_set_float_mode(uint32_t mode) { _mm_setcsr(mode); }

#endif
