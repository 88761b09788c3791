#include "runtime/array.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/diag.h"

enum {
    ALIGNMENT_BYTES = 64,
    PAGE_BYTES = 4096,
    LEAST_MAPPED_BYTES = 1 << 20,
    MOST_PADDING_BYTES = 1 << 24,
    /* Arrays at one offset in their pages compete for the same cache sets, and their loads seem to
     * depend on each other's stores. An odd number of cache lines visits every offset. */
    STAGGER_BYTES = 9 * ALIGNMENT_BYTES,
    FILL_PATTERN_BYTES = 16384, /* stays in the first-level cache */
    MOVED_BYTES_PER_CYCLE = 16
};

/* It starts the memory that it describes. */
struct ej_buffer {
    _Atomic size_t references;
    size_t mapped_bytes; /* 0 if it is on the heap */
};

ej_array ej_array_contiguous(void *data, ej_dtype dtype, uint32_t ndim, const int64_t *shape) {
    ej_array array = {data, dtype, ndim};
    /* No kernel accepts such a view, and binding it says why. */
    if ((unsigned)dtype >= EJ_DTYPE_COUNT || ndim > EJ_COUNT_OF(array.shape)) return array;
    uint64_t stride = ej_dtype_bytes(dtype);
    for (uint32_t axis = ndim; axis-- > 0;) {
        array.shape[axis] = shape[axis];
        array.strides_bytes[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
    return array;
}

ej_layout ej_array_layout(const ej_array *array) {
    uint64_t item_bytes = ej_dtype_bytes(array->dtype), bytes = item_bytes;
    bool is_row_major = ((uintptr_t)array->data & (item_bytes - 1)) == 0;
    for (uint32_t axis = array->ndim; axis-- > 0;) {
        uint64_t extent = (uint64_t)array->shape[axis];
        if (extent == 0) return EJ_LAYOUT_COMPACT;
        is_row_major &= extent == 1 || (uint64_t)array->strides_bytes[axis] == bytes;
        bytes *= extent;
    }
    if (!is_row_major) return EJ_LAYOUT_STRIDED;
    return bytes < item_bytes << 31 ? EJ_LAYOUT_COMPACT : EJ_LAYOUT_LARGE;
}

size_t ej_array_bytes(const ej_array *array) {
    size_t bytes = ej_dtype_bytes(array->dtype);
    for (uint32_t axis = 0; axis < array->ndim; axis++) bytes *= (size_t)array->shape[axis];
    return bytes;
}

/* Room for one step along every axis at once, and a vector beyond. */
static size_t padding_bytes(const ej_array *array) {
    size_t bytes = ALIGNMENT_BYTES;
    for (uint32_t axis = 0; axis < array->ndim; axis++)
        bytes += EJ_MIN((size_t)array->strides_bytes[axis], MOST_PADDING_BYTES);
    return ej_align_up(bytes, ALIGNMENT_BYTES);
}

/* Gives `bytes` of zeros at `*data`, with `padding` on both sides; or NULL. */
static ej_buffer *buffer_create(size_t bytes, size_t padding, void **data) {
    static _Atomic size_t mappings;
    size_t total = sizeof(ej_buffer) + ALIGNMENT_BYTES + padding + bytes + padding, lead = padding;
    ej_buffer *buffer;
    if (total < LEAST_MAPPED_BYTES) {
        buffer = calloc(1, total);
        if (!buffer) return NULL;
    } else {
        total += 2 * (size_t)PAGE_BYTES;
        lead = ej_align_up(padding, PAGE_BYTES) + mappings++ * STAGGER_BYTES % PAGE_BYTES;
        buffer = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (buffer == MAP_FAILED) return NULL;
        buffer->mapped_bytes = total; /* before the advice, so as not to touch a huge page */
        madvise(buffer, total, MADV_HUGEPAGE);
    }
    atomic_init(&buffer->references, 1);
    char *start = (char *)(buffer + 1) + lead;
    *data = start + -(uintptr_t)start % ALIGNMENT_BYTES;
    return buffer;
}

ej_status ej_array_allocate(ej_dtype dtype, uint32_t ndim, const int64_t *shape, ej_array *array,
                            ej_buffer **buffer, ej_diag *diag) {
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
    *array = ej_array_contiguous(NULL, dtype, ndim, shape);
    *buffer = bytes < 0x1p62
                  ? buffer_create(ej_array_bytes(array), padding_bytes(array), &array->data)
                  : NULL;
    if (*buffer) return EJ_OK;
    return ej_fail(diag, EJ_ERROR_SYSTEM, "there is no memory for an array of %.0f bytes", bytes);
}

void ej_buffer_retain(ej_buffer *buffer) { buffer->references++; }

void ej_buffer_release(ej_buffer *buffer) {
    if (!buffer || --buffer->references) return;
    if (buffer->mapped_bytes)
        munmap(buffer, buffer->mapped_bytes);
    else
        free(buffer);
}

/* A fill or a copy, as a loop over units of `from.size` bytes. */
typedef struct {
    char *to;
    ej_span from;
} transfer;

static void run_transfer(ej_task_code *run, const ej_array *to, ej_span from, ej_pool *pool) {
    size_t bytes = ej_array_bytes(to);
    if (!bytes) return;
    ej_pool_run(pool, &(ej_loop){.run = run,
                                 .block = &(transfer){to->data, from},
                                 .iterations = (int64_t)(bytes / from.size),
                                 .lanes = ALIGNMENT_BYTES,
                                 .cycles = (float)bytes / MOVED_BYTES_PER_CYCLE});
}

static void fill_range(void *block, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    const transfer *fill = block;
    const char *element = fill->from.data;
    char *to = fill->to + (size_t)begin * fill->from.size;
    size_t bytes = (size_t)(end - begin) * fill->from.size, pattern_bytes = fill->from.size;
    bool is_one_byte_repeated = memcmp(element, element + 1, pattern_bytes - 1) == 0;
    if (is_one_byte_repeated) {
        memset(to, *element, bytes);
        return;
    }
    memcpy(to, element, pattern_bytes);
    for (size_t done = pattern_bytes; done < bytes; done += pattern_bytes) {
        if (done <= FILL_PATTERN_BYTES) pattern_bytes = done;
        memcpy(to + done, to, EJ_MIN(pattern_bytes, bytes - done));
    }
}

static void copy_range(void *block, int64_t begin, int64_t end, void *const *targets) {
    (void)targets;
    const transfer *copy = block;
    memcpy(copy->to + begin, (const char *)copy->from.data + begin, (size_t)(end - begin));
}

void ej_array_fill(const ej_array *array, ej_span element, ej_pool *pool) {
    run_transfer(fill_range, array, element, pool);
}

void ej_array_copy(const ej_array *to, const ej_array *from, ej_pool *pool) {
    if (to->data != from->data) run_transfer(copy_range, to, (ej_span){from->data, 1}, pool);
}
