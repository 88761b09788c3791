/* Buffers: reference-counted memory, on the host or a device, that never moves. Retaining and
 * releasing are thread-safe. */
#ifndef EJ_RUNTIME_BUFFER_H
#define EJ_RUNTIME_BUFFER_H

#include "runtime/array.h"
#include "runtime/cuda/device.h"

/* Allocates a zeroed, row-major array, on `device` unless that is NULL. It is aligned to at least
 * 64 bytes, and padded on both sides so that an unchecked read just past an edge survives. The
 * caller owns one reference to `buffer`. Fails cleanly on extents that are negative or past the
 * limit, and when memory is short. */
ej_status ej_array_allocate(ej_device *device, ej_dtype dtype, uint32_t ndim, const int64_t *shape,
                            ej_array *array, ej_buffer **buffer, ej_diag *diag);

/* Likewise, for an array that is about to be written whole, and so starts with any values. */
ej_status ej_array_reserve(ej_device *device, ej_dtype dtype, uint32_t ndim, const int64_t *shape,
                           ej_array *array, ej_buffer **buffer, ej_diag *diag);

/* The last three such arrays of 32 to 256 MiB to be released are kept for reuse, until this. */
void ej_buffers_drop_spares(void);

void ej_buffer_retain(ej_buffer *buffer);

/* NULL if it is on the host. */
ej_device *ej_buffer_device(const ej_buffer *buffer);

/* Says that another library has it, and may use it on any stream until it is released. */
void ej_buffer_note_export(ej_buffer *buffer);

/* Whether another library has had it, and someone still shares it with its first owner. */
bool ej_buffer_may_be_viewed(const ej_buffer *buffer);

#endif
