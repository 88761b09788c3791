/* Allocations, copies and fills. Device addresses come from a range that the host cannot touch,
 * with gaps between them, and are never reused; the bytes behind them live on the heap. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/cuda/double.h"

static const uint64_t range_bytes = 1ULL << 40;
/* Only the start of a huge allocation is spoiled, so that its pages cost nothing until used. */
enum { GAP_BYTES = 1 << 16, SPOILED_BYTES = 64 << 20 };

static uint64_t range_start, range_used;
static EJ_VEC(allocation *) allocations; /* in order of address */

typedef struct {
    uint64_t to, from, size;
    uint32_t pattern, pattern_bytes;
    bool is_staged; /* the source was pageable, and a copy of it follows */
} transfer;

/* The address has exactly the alignment asked for, and no more. */
uint64_t memory_reserve(size_t size, size_t alignment) {
    if (!range_start)
        range_start = (uintptr_t)mmap(NULL, range_bytes, PROT_NONE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    uint64_t offset = ej_align_up(range_used, GAP_BYTES) + GAP_BYTES + alignment;
    range_used = offset + size;
    if (range_start == (uintptr_t)MAP_FAILED || range_used > range_bytes) {
        violation(0, "the double is out of address space");
        abort();
    }
    return range_start + offset;
}

/* How many allocations start at or below the address. */
static uint32_t rank(uint64_t address) {
    uint32_t low = 0, high = allocations.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (allocations.items[middle]->address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static allocation *at_or_below(uint64_t address) {
    uint32_t count = rank(address);
    return count ? allocations.items[count - 1] : NULL;
}

static allocation *holding(uint64_t address, size_t size) {
    allocation *found = at_or_below(address);
    bool fits = found && size <= found->size && address - found->address <= found->size - size;
    return fits ? found : NULL;
}

static bool is_device_address(uint64_t address) {
    return range_start && address - range_start < range_bytes;
}

static uint8_t *spoiled(size_t size) {
    return memset(ej_heap_alloc(size), GARBAGE, EJ_MIN(size, SPOILED_BYTES));
}

allocation *memory_add(allocation_kind kind, uint64_t address, size_t size) {
    allocation *added = ej_heap_alloc(sizeof *added);
    uint8_t *bytes = kind == PINNED ? (uint8_t *)address : kind == POOLED ? NULL : spoiled(size);
    *added = (allocation){address, size, bytes, kind, current_context()};
    uint32_t place = rank(address);
    EJ_PUSH(&forever, allocations, added);
    memmove(&allocations.items[place + 1], &allocations.items[place],
            (allocations.count - 1 - place) * sizeof(allocation *));
    return allocations.items[place] = added;
}

static void mark_freed(allocation *freed) {
    if (!freed->is_freed && freed->kind <= POOLED) variables.used_bytes -= freed->size;
    freed->is_freed = true;
}

void memory_remove(uint64_t address) {
    uint32_t place = rank(address) - 1;
    allocation *removed = allocations.items[place];
    mark_freed(removed);
    if (removed->kind == PINNED)
        munmap(removed->bytes, removed->size);
    else
        free(removed->bytes);
    free(removed->written);
    free(removed);
    memmove(&allocations.items[place], &allocations.items[place + 1],
            (--allocations.count - place) * sizeof(allocation *));
}

void memory_abandon(const context *owner) {
    for (uint32_t i = allocations.count; i--;)
        if (allocations.items[i]->owner == owner) memory_remove(allocations.items[i]->address);
}

void memory_list(ej_bytes *out) {
    EJ_EACH(each, allocations) {
        if ((*each)->is_freed || (*each)->kind == GLOBAL) continue;
        ej_bytes_format(out, "%s %lu\n", (*each)->kind == PINNED ? "pinned" : "allocation",
                        (*each)->size);
    }
}

allocation *memory_find(const context *user, uint64_t address, size_t size) {
    allocation *found = holding(address, size);
    return found && found->bytes && (found->owner == user || found->kind == PINNED) ? found : NULL;
}

const char *memory_describe(uint64_t address) {
    static char text[160];
    const allocation *near = holding(address, 1);
    if (!near && !is_device_address(address)) return "not device or pinned memory";
    if (!near) near = at_or_below(address + GAP_BYTES / 2);
    if (!near || address > near->address + near->size + GAP_BYTES / 2)
        return "freed, or far astray";
    snprintf(text, sizeof text, "at offset %ld of %lu bytes on device %d%s",
             (int64_t)(address - near->address), near->size, near->owner->device,
             near->bytes ? "" : ", whose stream has not reached their allocation");
    return text;
}

static CUresult allocate(allocation_kind kind, CUdeviceptr *address, size_t bytes) {
    if (bytes > (size_t)EJ_MAX(variables.memory_bytes - variables.used_bytes, 0))
        return CUDA_ERROR_OUT_OF_MEMORY;
    variables.used_bytes += bytes;
    *address = memory_add(kind, memory_reserve(bytes, 256), bytes)->address;
    return CUDA_SUCCESS;
}

static allocation *to_free(uint64_t address, allocation_kind kind, allocation_kind other_kind) {
    allocation *found = at_or_below(address);
    if (found && found->address == address && !found->is_freed &&
        (found->kind == kind || found->kind == other_kind))
        return found;
    violation(0, "%#lx is freed already, or is not for this function to free", address);
    return NULL;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(bytes > 0);
    return allocate(DEVICE, address, bytes);
}

/* Waits for the device, except for a pool's memory. */
static CUresult free_now(const allocation *freed) {
    if (!freed) return CUDA_ERROR_INVALID_VALUE;
    if (freed->kind != POOLED || !freed->bytes) TRY(context_finish(freed->owner));
    memory_remove(freed->address);
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    return address ? free_now(to_free(address, DEVICE, POOLED)) : CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER(NEEDS_CONTEXT);
    *free_bytes = EJ_MAX(variables.memory_bytes - variables.used_bytes, 0);
    *total_bytes = variables.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(bytes > 0 && flags < 8);
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    madvise(pages, bytes, MADV_DONTFORK); /* as the driver does */
    *address = memset(pages, GARBAGE, EJ_MIN(bytes, SPOILED_BYTES));
    memory_add(PINNED, (uintptr_t)pages, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    const allocation *found = holding((uintptr_t)host, 1);
    REQUIRE(flags == 0 && found && found->kind == PINNED);
    *address = (uintptr_t)host;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
    ENTER(NEEDS_CONTEXT);
    return free_now(to_free((uintptr_t)address, PINNED, PINNED));
}

/* A pool belongs to a device, and so outlives its context. */
CUresult cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties) {
    ENTER(NEEDS_INIT);
    if (!variables.memory_pools) return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(properties->allocType == 1 && properties->location.type == 1);
    REQUIRE(properties->location.id >= 0 && properties->location.id < variables.device_count);
    REQUIRE(!properties->handleTypes && !properties->win32SecurityAttributes);
    for (size_t i = 0; i < sizeof properties->reserved; i++) REQUIRE(!properties->reserved[i]);
    *handle = handle_create(POOL, NULL, &contexts[properties->location.id]);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
    ENTER(NEEDS_INIT);
    OBJECT(context, owner, POOL, handle);
    handle_destroy(handle);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, int attribute, void *value) {
    ENTER(NEEDS_INIT);
    OBJECT(context, owner, POOL, handle);
    REQUIRE(value && attribute >= 1 && attribute <= 4); /* reuse, and the release threshold */
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t kept_bytes) {
    ENTER(NEEDS_INIT);
    OBJECT(context, owner, POOL, handle);
    (void)kept_bytes;
    return CUDA_SUCCESS;
}

static void push_transfer(stream *on, work_function *run, transfer wanted) {
    size_t size = sizeof wanted + (wanted.is_staged ? wanted.size : 0);
    transfer *kept = ej_heap_alloc(size);
    *kept = wanted;
    if (wanted.is_staged) memcpy(kept + 1, (void *)wanted.from, wanted.size);
    if (wanted.size)
        stream_push_repeatable(on, (repeatable){run, kept, size});
    else
        stream_push(on, run, kept);
}

static CUresult run_allocate(context *owner, void *data) {
    (void)owner;
    allocation *reached = holding(((transfer *)data)->to, 1);
    if (reached) reached->bytes = spoiled(reached->size);
    return CUDA_SUCCESS;
}

static CUresult run_free(context *owner, void *data) {
    (void)owner;
    uint64_t address = ((transfer *)data)->to;
    const allocation *freed = holding(address, 1);
    if (!freed) return CUDA_SUCCESS; /* it went with its context */
    if (!freed->bytes) violation(0, "a stream frees %#lx before another allocates it", address);
    memory_remove(address);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool handle,
                                 CUstream on) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(context, owner, POOL, handle);
    REQUIRE(owner == current_context());
    stream *ordered;
    TRY(stream_find(on, &ordered));
    *address = 0;
    if (!bytes) return CUDA_SUCCESS;
    TRY(allocate(POOLED, address, bytes));
    push_transfer(ordered, run_allocate, (transfer){*address});
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream on) {
    ENTER(NEEDS_CONTEXT);
    if (!variables.memory_pools) return CUDA_ERROR_NOT_SUPPORTED;
    stream *ordered;
    TRY(stream_find(on, &ordered));
    if (!address) return CUDA_SUCCESS;
    allocation *freed = to_free(address, DEVICE, POOLED);
    if (!freed) return CUDA_ERROR_INVALID_VALUE;
    mark_freed(freed);
    push_transfer(ordered, run_free, (transfer){address});
    return CUDA_SUCCESS;
}

static bool is_pageable(uint64_t address) {
    return !is_device_address(address) && !holding(address, 1);
}

static CUresult check_range(uint64_t address, size_t size, bool may_be_pageable) {
    const allocation *found = holding(address, size);
    if (found ? !found->is_freed : may_be_pageable && is_pageable(address)) return CUDA_SUCCESS;
    return violation(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#lx: %s", size, address,
                     found ? "freed" : memory_describe(address));
}

static uint8_t *bytes_at(uint64_t address, size_t size) {
    const allocation *found = holding(address, size);
    if (found && found->bytes) return found->bytes + (address - found->address);
    violation(0, "a queued copy or fill of %zu bytes at %#lx: %s", size, address,
              memory_describe(address));
    return NULL;
}

static CUresult run_copy(context *owner, void *data) {
    const transfer *copy = data;
    if (owner->fault) return owner->fault;
    uint8_t *to = is_pageable(copy->to) ? (uint8_t *)copy->to : bytes_at(copy->to, copy->size);
    const uint8_t *from =
        copy->is_staged ? (const uint8_t *)(copy + 1) : bytes_at(copy->from, copy->size);
    if (!to || !from) return CUDA_ERROR_ILLEGAL_ADDRESS;
    memcpy(to, from, copy->size);
    return CUDA_SUCCESS;
}

/* A pageable source is read before the call returns. A copy to pageable memory, or within the host,
 * is finished by then. Any other copy is only queued. */
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream on) {
    ENTER(NEEDS_CONTEXT);
    stream *ordered;
    TRY(stream_find(on, &ordered));
    if (!bytes) return CUDA_SUCCESS;
    REQUIRE(to && from);
    TRY(check_range(to, bytes, true));
    TRY(check_range(from, bytes, true));
    if (to < from + bytes && from < to + bytes)
        return violation(CUDA_ERROR_INVALID_VALUE, "the source and the destination overlap");
    bool to_device = is_device_address(to), from_device = is_device_address(from);
    if (to_device != from_device)
        *(to_device ? &variables.bytes_to_device : &variables.bytes_to_host) += bytes;
    push_transfer(ordered, run_copy, (transfer){to, from, bytes, .is_staged = is_pageable(from)});
    return is_pageable(to) || (!to_device && !from_device) ? stream_finish(ordered) : CUDA_SUCCESS;
}

static CUresult run_fill(context *owner, void *data) {
    const transfer *fill = data;
    if (owner->fault) return owner->fault;
    uint8_t *to = bytes_at(fill->to, fill->size);
    if (!to) return CUDA_ERROR_ILLEGAL_ADDRESS;
    memcpy(to, &fill->pattern, fill->pattern_bytes);
    for (size_t done = fill->pattern_bytes; done < fill->size; done *= 2)
        memcpy(to + done, to, EJ_MIN(done, fill->size - done));
    return CUDA_SUCCESS;
}

static CUresult push_fill(CUdeviceptr to, uint32_t value, uint32_t width, size_t count,
                          CUstream on) {
    stream *ordered;
    TRY(stream_find(on, &ordered));
    if (!count) return CUDA_SUCCESS;
    REQUIRE(to % width == 0);
    TRY(check_range(to, count * width, false));
    push_transfer(ordered, run_fill, (transfer){to, 0, count * width, value, width});
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream on) {
    ENTER(NEEDS_CONTEXT);
    return push_fill(to, value, 1, count, on);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream on) {
    ENTER(NEEDS_CONTEXT);
    return push_fill(to, value, 2, count, on);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream on) {
    ENTER(NEEDS_CONTEXT);
    return push_fill(to, value, 4, count, on);
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address) {
    ENTER(NEEDS_INIT);
    const allocation *found = holding(address, 1);
    if (!found || found->is_freed) return CUDA_ERROR_INVALID_VALUE;
    int type = found->kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    switch (attribute) {
    case 2: /* MEMORY_TYPE */ *(int *)value = type; break;
    case 9: /* DEVICE_ORDINAL */ *(int *)value = found->owner->device; break;
    case 11: /* RANGE_START_ADDR */ *(CUdeviceptr *)value = found->address; break;
    case 12: /* RANGE_SIZE */ *(size_t *)value = found->size; break;
    default: return violation(CUDA_ERROR_INVALID_VALUE, "attribute %d is not served", attribute);
    }
    return CUDA_SUCCESS;
}
