/* What the parts of the double share. One lock guards all of it. */
#ifndef EJ_TESTS_CUDA_DOUBLE_H
#define EJ_TESTS_CUDA_DOUBLE_H

#include "base/arena.h"
#include "base/bytes.h"
#include "tests/cuda/api.h"

#define TRY(call)                  \
    do {                           \
        CUresult tried_ = (call);  \
        if (tried_) return tried_; \
    } while (0)

/* Fills fresh memory. It is a NaN as f16, and huge or negative as any other type. */
enum { GARBAGE = 0xfd };

enum { MAX_BLOCK_THREADS = 1024, SM_THREADS = 2048, SM_BLOCKS = 32 };
enum { BLOCK_SHARED_BYTES = 48 << 10 }; /* unless a kernel opts in to more */

/* control.c */

#define VARIABLES(X)             \
    X(driver_version, 13000)     \
    X(device_count, 1)           \
    X(compute_capability, 90)    \
    X(sm_count, 2)               \
    X(memory_bytes, 8LL << 30)   \
    X(shared_bytes, 227 << 10)   \
    X(memory_pools, 1)           \
    X(refuse_cubins, 0)          \
    X(seed, 1)                   \
    X(watchdog_turns, 500000000) \
    X(used_bytes, 0)             \
    X(bytes_to_device, 0)        \
    X(bytes_to_host, 0)          \
    X(ptx_compilations, 0)       \
    X(global_atomics, 0)         \
    X(queued, 0)                 \
    X(last_grid, 0)              \
    X(last_block, 0)
#define AS_FIELD(name, initial) int64_t name;
extern struct variables {
    VARIABLES(AS_FIELD)
} variables;

extern ej_arena forever;
extern bool is_initialised, is_forked;

/* Begins every entry point: takes the lock until it returns, counts the call, and returns if a
 * failure is injected or what the call needs is missing. */
typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } need;
#define ENTER(needs)                                                            \
    __attribute__((cleanup(leave))) CUresult entered_ = enter(__func__, needs); \
    if (entered_) return entered_
CUresult enter(const char *function, need needs);
void leave(const CUresult *entered);

/* Records a misuse, prints it, and gives `error`. */
CUresult violation(CUresult error, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define REQUIRE(condition) \
    if (!(condition)) return violation(CUDA_ERROR_INVALID_VALUE, "needs %s", #condition)

typedef struct stream stream;
typedef struct {
    int device, retained;
    CUresult fault; /* sticky */
    size_t stack_bytes;
    stream *legacy;
} context;

/* Handles are never reused, so a stale one is always told from a live one. */
typedef enum { STREAM, EVENT, POOL, LINK, MODULE, FUNCTION, GRAPH, EXECUTABLE } handle_kind;
void *handle_create(handle_kind kind, context *owner, void *object);
void *handle_object(handle_kind kind, void *handle); /* NULL, and a violation, unless it is live */
void handle_destroy(void *handle);
void handles_abandon(const context *owner);
#define OBJECT(type, name, kind, handle)      \
    type *name = handle_object(kind, handle); \
    if (!name) return CUDA_ERROR_INVALID_HANDLE

/* device.c */

enum { MAX_DEVICES = 8 };
extern context contexts[MAX_DEVICES];
context *current_context(void);

/* memory.c */

typedef enum { DEVICE, POOLED, PINNED, GLOBAL } allocation_kind;
typedef struct {
    uint64_t address, size;
    uint8_t *bytes; /* NULL until a stream reaches its allocation */
    allocation_kind kind;
    context *owner;
    bool is_freed;     /* by the host; a stream may not have reached that yet */
    uint32_t *written; /* a bit for each byte that the launch `written_by` wrote */
    uint64_t written_by;
} allocation;

uint64_t memory_reserve(size_t size, size_t alignment);
allocation *memory_add(allocation_kind kind, uint64_t address, size_t size);
void memory_remove(uint64_t address);
void memory_abandon(const context *owner);
void memory_list(ej_bytes *out);

/* The allocation that work in `user` may touch at these bytes, or NULL. */
allocation *memory_find(const context *user, uint64_t address, size_t size);
/* Says where an address lies, for a message. */
const char *memory_describe(uint64_t address);

/* stream.c */

/* `run` gets the data, which is on the heap and is freed afterwards. An error from it is sticky. */
typedef CUresult work_function(context *owner, void *data);
stream *stream_create(context *owner, bool is_blocking);
CUresult stream_find(CUstream handle, stream **found);
void stream_push(stream *on, work_function *run, void *data);
CUresult stream_finish(stream *on);
CUresult context_finish(context *owner);

/* Work that a graph can hold. `queued`, unless it is NULL, goes up each time that it is queued. */
typedef struct {
    work_function *run;
    void *data;
    size_t size;
    int *queued;
} repeatable;
void stream_push_repeatable(stream *on, repeatable node);

typedef struct graph graph;
graph **stream_capture(stream *on); /* which is NULL unless it is being captured */

/* graph.c */

void graph_add(graph *to, repeatable node); /* copies its data */

#endif
