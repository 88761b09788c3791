/* Buffers, and operations on array views. */
#ifndef EJ_RUNTIME_ARRAY_H
#define EJ_RUNTIME_ARRAY_H

#include "base/artifact.h"
#include "runtime/cpu/pool.h"

/* Reference-counted memory that never moves. Retain and release are thread-safe. */
typedef struct ej_buffer ej_buffer;

/* Allocates a zeroed, row-major array, aligned to 64 bytes and padded on both sides so that an
 * unchecked read just past an edge survives. The caller owns one reference to `buffer`. Fails
 * cleanly on extents that are negative or past the limit, and when memory is short. */
ej_status ej_array_allocate(ej_dtype dtype, uint32_t ndim, const int64_t *shape, ej_array *array,
                            ej_buffer **buffer, ej_diag *diag);
void ej_buffer_retain(ej_buffer *buffer);
void ej_buffer_release(ej_buffer *buffer);

/* The narrowest layout that describes `array`. Strides of axes with one element do not count, and
 * an empty array is compact. */
ej_layout ej_array_layout(const ej_array *array);

size_t ej_array_bytes(const ej_array *array);

/* For row-major arrays; large ones use the pool. Filling repeats `element` over the whole array,
 * and copying needs arrays of one size that are disjoint or the same. */
void ej_array_fill(const ej_array *array, ej_span element, ej_pool *pool);
void ej_array_copy(const ej_array *to, const ej_array *from, ej_pool *pool);

#endif
