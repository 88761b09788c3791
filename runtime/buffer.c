#include "runtime/buffer.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/diag.h"

enum {
    ALIGNMENT_BYTES = 64,
    DEVICE_LINE_BYTES = 256,
    PAGE_BYTES = 4096,
    HUGE_PAGE_BYTES = 2 << 20,
    LEAST_MAPPED_BYTES = 1 << 20,
    /* Between these, a buffer that was not zeroed is kept for the next. malloc does that below. */
    LEAST_SPARE_BYTES = 1 << 25,
    MOST_SPARE_BYTES = (1 << 28) + (1 << 20),
    MOST_PADDING_BYTES = 1 << 24,
    /* Arrays at one offset in their pages compete for the same cache sets, and their loads seem to
     * depend on each other's stores. An odd number of cache lines visits every offset. */
    STAGGER_BYTES = 9 * ALIGNMENT_BYTES
};

/* On the host, it starts the memory that it describes. */
struct ej_buffer {
    _Atomic size_t references;
    size_t mapped_bytes; /* 0 if it is on the heap */
    ej_device *device;
    char *device_memory;
    _Atomic bool was_exported;
    bool can_be_spare;
};

/* Mappings that were released, and that the system may reclaim meanwhile. */
static ej_buffer *_Atomic spares[3];

static void unmap(ej_buffer *buffer) {
    if (buffer) munmap(buffer, buffer->mapped_bytes);
}

/* Only its huge pages are offered: the small ones at its ends cost more than all of those. */
static void keep_spare(ej_buffer *buffer) {
    size_t lead = HUGE_PAGE_BYTES - (uintptr_t)buffer % HUGE_PAGE_BYTES;
    madvise((char *)buffer + lead, (buffer->mapped_bytes - lead) & -(size_t)HUGE_PAGE_BYTES,
            MADV_FREE);
    for (size_t i = 0; buffer && i < EJ_COUNT_OF(spares); i++)
        buffer = atomic_exchange(&spares[i], buffer);
    unmap(buffer); /* the oldest */
}

/* One that is of about this size, or NULL. */
static ej_buffer *take_spare(size_t bytes) {
    for (size_t i = 0; i < EJ_COUNT_OF(spares); i++) {
        ej_buffer *spare = atomic_exchange(&spares[i], NULL);
        if (spare && spare->mapped_bytes >= bytes && spare->mapped_bytes - bytes <= bytes / 8)
            return spare;
        if (spare) unmap(atomic_exchange(&spares[i], spare));
    }
    return NULL;
}

void ej_buffers_drop_spares(void) {
    for (size_t i = 0; i < EJ_COUNT_OF(spares); i++) unmap(atomic_exchange(&spares[i], NULL));
}

/* Room for one step along every axis at once, and a vector beyond. */
static size_t padding_bytes(const ej_array *array) {
    size_t bytes = ALIGNMENT_BYTES;
    for (uint32_t axis = 0; axis < array->ndim; axis++)
        bytes += EJ_MIN((size_t)array->strides_bytes[axis], MOST_PADDING_BYTES);
    return ej_align_up(bytes, ALIGNMENT_BYTES);
}

/* Gives `bytes` at `*data`, with `padding` on both sides; or NULL. Large zeroed memory is mapped,
 * so that only the pages in use cost anything. Other memory is, if possible, some that was released
 * lately, which costs no page faults. */
static ej_buffer *buffer_create(size_t bytes, size_t padding, bool is_zeroed, void **data) {
    static _Atomic size_t mappings;
    size_t total = sizeof(ej_buffer) + ALIGNMENT_BYTES + padding + bytes + padding, lead = padding;
    bool is_large = total >= LEAST_MAPPED_BYTES;
    if (is_large) {
        total += 2 * (size_t)PAGE_BYTES;
        lead = ej_align_up(padding, PAGE_BYTES) + mappings++ * STAGGER_BYTES % PAGE_BYTES;
    }
    bool can_be_spare = !is_zeroed && total >= LEAST_SPARE_BYTES && total <= MOST_SPARE_BYTES;
    ej_buffer *buffer = can_be_spare ? take_spare(total) : NULL;
    if (buffer) {
        buffer->was_exported = false;
    } else if (can_be_spare || (is_large && is_zeroed)) {
        buffer = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (buffer == MAP_FAILED) return NULL;
        buffer->mapped_bytes = total; /* before the advice, so as not to touch a huge page */
    } else {
        buffer = is_zeroed ? calloc(1, total) : malloc(total);
        if (!buffer) return NULL;
        *buffer = (ej_buffer){0};
    }
    if (is_large) madvise((char *)buffer - (uintptr_t)buffer % PAGE_BYTES, total, MADV_HUGEPAGE);
    buffer->can_be_spare = can_be_spare;
    atomic_init(&buffer->references, 1);
    char *start = (char *)(buffer + 1) + lead;
    *data = start + -(uintptr_t)start % ALIGNMENT_BYTES;
    return buffer;
}

static ej_status create_on_device(ej_device *device, bool is_zeroed, ej_array *array,
                                  ej_buffer **buffer, ej_diag *diag) {
    size_t padding = ej_align_up(padding_bytes(array), DEVICE_LINE_BYTES);
    char *memory;
    EJ_TRY(
        ej_device_allocate(device, ej_array_bytes(array) + 2 * padding, is_zeroed, &memory, diag));
    *buffer = ej_heap_alloc(sizeof **buffer);
    **buffer = (ej_buffer){1, 0, ej_device_retain(device), memory};
    array->data = memory + padding;
    array->on_device = true;
    return EJ_OK;
}

static ej_status allocate(ej_device *device, ej_dtype dtype, uint32_t ndim, const int64_t *shape,
                          bool is_zeroed, ej_array *array, ej_buffer **buffer, ej_diag *diag) {
    *buffer = NULL;
    if (!dtype || (unsigned)dtype >= EJ_DTYPE_COUNT)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "an array needs a dtype, but got %d", (int)dtype);
    if (ndim > EJ_COUNT_OF(array->shape))
        return ej_fail(diag, EJ_ERROR_LIMIT, "an array has at most %d axes", EJ_MAX_AXES);
    double bytes = ej_dtype_bytes(dtype); /* which cannot overflow */
    for (uint32_t axis = 0; axis < ndim; axis++) {
        if ((uint64_t)shape[axis] > EJ_MAX_EXTENT)
            return ej_fail(diag, EJ_ERROR_ARGUMENT,
                           "axis %u needs an extent from 0 to %d, but got %" PRId64, axis,
                           EJ_MAX_EXTENT, shape[axis]);
        bytes *= (double)shape[axis];
    }
    array->dtype = dtype; /* in place, since most of it is axes that are not used */
    array->ndim = ndim;
    array->read_only = array->on_device = false;
    ej_array_lay_out(array, shape);
    if (bytes < 0x1p62 && device) return create_on_device(device, is_zeroed, array, buffer, diag);
    if (bytes < 0x1p62)
        *buffer =
            buffer_create(ej_array_bytes(array), padding_bytes(array), is_zeroed, &array->data);
    if (*buffer) return EJ_OK;
    return ej_fail(diag, EJ_ERROR_MEMORY, "there is no memory for an array of %.0f bytes", bytes);
}

ej_status ej_array_allocate(ej_device *device, ej_dtype dtype, uint32_t ndim, const int64_t *shape,
                            ej_array *array, ej_buffer **buffer, ej_diag *diag) {
    return allocate(device, dtype, ndim, shape, true, array, buffer, diag);
}

ej_status ej_array_reserve(ej_device *device, ej_dtype dtype, uint32_t ndim, const int64_t *shape,
                           ej_array *array, ej_buffer **buffer, ej_diag *diag) {
    return allocate(device, dtype, ndim, shape, false, array, buffer, diag);
}

void ej_buffer_retain(ej_buffer *buffer) { buffer->references++; }

ej_device *ej_buffer_device(const ej_buffer *buffer) { return buffer->device; }
void ej_buffer_note_export(ej_buffer *buffer) {
    atomic_store_explicit(&buffer->was_exported, true, memory_order_relaxed);
}

bool ej_buffer_may_be_viewed(const ej_buffer *buffer) {
    return buffer->was_exported && buffer->references > 1;
}

void ej_buffer_release(ej_buffer *buffer) {
    if (!buffer) return;
    /* The last user needs no locked instruction, which is much of a small array's cost. */
    if (buffer->references != 1 && atomic_fetch_sub(&buffer->references, 1) != 1) return;
    if (buffer->device) {
        ej_device_free(buffer->device, buffer->device_memory, buffer->was_exported);
        ej_device_release(buffer->device);
    }
    if (buffer->can_be_spare)
        keep_spare(buffer);
    else if (buffer->mapped_bytes)
        unmap(buffer);
    else
        free(buffer);
}
