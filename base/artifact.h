/* An artifact is a compiled kernel: machine code that holds no address of any process, and what a
 * launch must know about it. This is the whole contract between the compiler and the runtime.
 *
 * Code gets everything through one argument block, aligned to 8 bytes, whose layout the artifact
 * gives: an ej_block_header, a slot for each leaf that is used, the results, and cells in which
 * tasks pass values on. A launch prepares the header and fills the slots; the rest may hold
 * anything.
 *
 * The slot of a value leaf holds its components, packed. The slot of an array leaf holds the data
 * pointer, `ndim` i32 extents and then, for the strided layout alone and aligned to 8, an i64
 * stride in bytes for each axis of the array and of its element.
 *
 * base/device_abi.h says how this differs on CUDA. */
#ifndef EJ_BASE_ARTIFACT_H
#define EJ_BASE_ARTIFACT_H

#include "base/arena.h"
#include "base/bytes.h"
#include "base/device_abi.h"
#include "base/types.h"

/* Exported bundles hold artifacts, and every later release must run them. This number stands for
 * all that they depend on: this file, base/device_abi.h, the stored form, the imports and
 * the seeds of runtime/launch.c. To change any of those, raise it, and keep loading and running the
 * earlier ones. tests/c/bundle/test_compatibility.c fails if they drift. */
enum { EJ_OLDEST_KERNEL_ABI = 1, EJ_KERNEL_ABI = 2 };

typedef struct {
    _Atomic uint32_t fault_site; /* 0, or 1 + the index of the site that failed first */
    uint32_t skip_to;   /* nonzero while an exit passes over tasks; the value is the code's own */
    int64_t iterations; /* of the next loop task; set by the serial task before it */
    ej_bytes output;    /* what has been printed; whoever launched releases it */
    _Atomic bool is_printing;
    /* A launch zeroes the fields above, and no others. */
    /* The index that was out of bounds, or a message's values. */
    uint64_t fault_values[EJ_MAX_FAULT_VALUES];
    ej_launch_facts launch;
} ej_block_header;

typedef enum {
    EJ_LAYOUT_COMPACT, /* row-major, aligned, and under 2^31 components: offsets fit in i32 */
    EJ_LAYOUT_COLUMN,  /* compact, with two axes or more, of which the last has one element */
    EJ_LAYOUT_LARGE,   /* row-major and aligned */
    EJ_LAYOUT_STRIDED  /* anything */
} ej_layout;

static inline const char *ej_layout_name(ej_layout layout) {
    return (const char *[]){"compact", "with a last axis of 1", "large", "strided"}[layout];
}

/* The order of an array's axes in memory: four bits for each, from the slowest to the fastest. It
 * is 0 if they lie in the order of its indices. So a matrix that is stored by columns has 0x01. */
typedef uint64_t ej_axis_order;

/* Which of the program's axes is at this place in memory. */
static inline uint32_t ej_order_axis(ej_axis_order order, uint32_t place) {
    return order ? (uint32_t)(order >> 4 * place & 15) : place;
}

/* How an array's memory relates to the others of its group: see ej_leaf. */
typedef enum {
    EJ_OVERLAP_NONE, /* it is in no group */
    EJ_OVERLAP_SAME, /* they are all the same view, so equal indices name the same element */
    EJ_OVERLAP_ANY   /* they may overlap each other, and themselves, in any way */
} ej_overlap;

/* How a kernel does the atomics that its program has on an array. */
typedef enum {
    EJ_UPDATES_NONE,
    EJ_UPDATES_ATOMIC,
    EJ_UPDATES_PLAIN /* some as plain loads and stores, so no other launch may update it meanwhile
                      */
} ej_updates;

/* One parameter, after structs are flattened. */
typedef struct {
    const char *path; /* "state.links.pos" */
    ej_type type;     /* of the value, or of the array's element */
    bool is_array, is_read, is_written;
    uint32_t ndim;
    ej_layout layout;
    bool is_planar;  /* for the compiler alone: strided, but aligned, and contiguous along the last
                        axis */
    uint32_t offset; /* of its slot; 0 if the code does not use it */
    /* For the compiler alone. The IR and the slot have the axes in the order of memory, so to them
     * an array with another order is an ordinary one. */
    ej_axis_order order;
    /* Arrays that share memory with a written one are a group, which is named by its first leaf.
     * The code assumes that a written array shares none with any outside its group. */
    ej_overlap overlap;
    uint32_t group;
    ej_updates updates;
} ej_leaf;

/* A leaf's overlap and group as one number, for keys. It is 0 if the leaf is in no group. */
static inline uint32_t ej_leaf_sharing(const ej_leaf *leaf) {
    return leaf->group << 2 | leaf->overlap;
}
static inline void ej_leaf_set_sharing(ej_leaf *leaf, uint32_t sharing) {
    leaf->overlap = (ej_overlap)(sharing & 3);
    leaf->group = sharing >> 2;
}

/* The leaf that stands for all those which share this one's memory. */
static inline uint32_t ej_leaf_memory(const ej_leaf *leaves, uint32_t leaf) {
    return leaves[leaf].overlap ? leaves[leaf].group : leaf;
}

static inline uint32_t ej_slot_extent_offset(uint32_t axis) { return 8 + 4 * axis; }
static inline uint32_t ej_slot_stride_offset(const ej_leaf *leaf, uint32_t axis) {
    return (uint32_t)ej_align_up(ej_slot_extent_offset(leaf->ndim), 8) + 8 * axis;
}
static inline uint32_t ej_slot_bytes(const ej_leaf *leaf) {
    if (!leaf->is_array) return (uint32_t)ej_align_up(ej_type_bytes(leaf->type), 8);
    bool is_strided = leaf->layout == EJ_LAYOUT_STRIDED;
    return ej_slot_stride_offset(leaf, is_strided ? leaf->ndim + leaf->type.rank : 0);
}

/* Whether a copy of it is one run of 32-bit or 64-bit numbers. */
static inline bool ej_leaf_can_scatter(const ej_leaf *leaf) {
    return leaf->layout <= EJ_LAYOUT_COLUMN && ej_dtype_bits(leaf->type.dtype) >= 32;
}

typedef struct {
    ej_type type;
    uint32_t offset; /* of its components, packed */
} ej_result;

/* Tasks run in order, each to its end, and none after a fault. A serial task ignores `begin` and
 * `end`. A loop task runs iterations [begin, end) of `iterations`, and needs begin < end.
 *
 * A serial task with `repeated_tasks` ends a repeat of that many tasks, itself included. If it
 * leaves the header's `skip_to` zero, the first of them runs next. Repeats may nest.
 *
 * A task's scatters are contiguous arrays that it only adds to, at places that iterations share. If
 * `targets` is NULL, it adds atomically. Otherwise it adds to targets[i], which no other thread may
 * touch meanwhile, in place of scatter i. Where a scatter has rows, the task adds to no others, and
 * may do anything with those. */
typedef void ej_task_code(void *block, int64_t begin, int64_t end, void *const *targets);

enum { EJ_MAX_SCATTERS = 8 };

/* Indices of an array's first axis, as in `a[t + 1, ...]`. A `count` of 0 stands for all of them.
 */
typedef struct {
    uint32_t argument; /* 1 + an i32 leaf that is added to `first`, or 0 */
    int32_t first;
    uint32_t count;
} ej_rows;

typedef enum {
    EJ_TASK_SERIAL,
    EJ_TASK_ORDERED, /* a loop for one thread, in ascending order */
    EJ_TASK_PARALLEL /* a loop whose ranges may run at the same time */
} ej_task_kind;

/* Where iterations may depend on each other, a CPU's thread takes at least this many in a row, as
 * in Taichi. So a loop of at most this length runs in order. */
enum { EJ_LEAST_SHARE = 512 };

typedef struct {
    ej_task_kind kind;
    uint32_t code_offset, code_bytes; /* in the image */
    uint32_t lanes;                   /* ranges that are multiples of this waste none */
    uint32_t cost;        /* rough cycles for the task, or for `lanes` iterations of a loop */
    bool cost_varies;     /* it holds a loop of unknown length, so `cost` is only a lower bound */
    bool has_long_shares; /* see EJ_LEAST_SHARE */
    bool is_held_back;    /* a dependence made it ordered, which a long run of it warns of */
    uint32_t scatter_count, scatters[EJ_MAX_SCATTERS]; /* leaves, of 32 or 64 bits */
    ej_rows scatter_rows[EJ_MAX_SCATTERS];
    uint32_t scatter_updates; /* roughly how many adds to them an iteration makes */
    uint32_t
        site; /* of a loop: its place, and as the message any reason that it is not spread wider */
    ej_grid_needs grid; /* on CUDA */
    uint32_t repeated_tasks;
} ej_task;

/* A leaf's number among the task's scatters, or their count if it is none of them. */
static inline uint32_t ej_task_scatter_number(const ej_task *task, uint32_t leaf) {
    uint32_t number = 0;
    while (number < task->scatter_count && task->scatters[number] != leaf) number++;
    return number;
}

/* In printed output, a site's index between two of these stands for that site's warning. No UTF-8
 * text holds this byte. */
#define EJ_SITE_MARK '\xff'

/* A place where the code can fail or warn, where a loop task is, or on CUDA where it prints. */
typedef struct {
    ej_status status;  /* EJ_OK for a loop or a print */
    uint32_t location; /* an index into the location table of the module that was compiled */
    /* A format (see base/format.h). For EJ_ERROR_INDEX it is empty, or else has the program's axis
     * for each of the slot's, as letters from 'i' on. */
    const char *message;
    uint32_t value_count; /* of the message */
    int32_t leaf;         /* the array that was indexed, or -1 for a vector or matrix */
    uint32_t axis;        /* of the array */
    uint32_t extent;      /* of the vector or matrix */
} ej_site;

/* The loader stores the named function's address at `offset` in the image. Code imports SLEEF's
 * functions, those that LLVM calls of its own accord, and
 *     void ej_block_fault(void *block, uint32_t fault_site, const uint64_t *values, size_t count)
 *     void ej_block_print(void *block, const char *format, const uint64_t *values, size_t count)
 *     bool ej_block_poll(void *block)
 * A loop calls the last now and then, and returns at once if it gives true. That one keeps
 * every register but its result. */
typedef struct {
    const char *name;
    uint32_t offset;
} ej_import;

typedef struct {
    const char *name;
    ej_arch arch;
    ej_cpu_target target;
    bool assumes_disjoint; /* no leaf is in a group */
    bool uses_seed, prints;
    bool repeats; /* whether any task ends a repeat; known once it has been read */
    uint32_t block_bytes;
    uint32_t slots_end;     /* the offset at which results and cells begin */
    uint32_t stack_bytes;   /* that a thread needs. On CUDA, 0 unless there is recursion. */
    EJ_VEC(ej_leaf) leaves; /* all of them, in the order they were declared */
    EJ_VEC(ej_result) results;
    EJ_VEC(ej_task) tasks;
    EJ_VEC(ej_site) sites;
    EJ_VEC(ej_import) imports;
    ej_span image; /* code and constants, to be placed at the start of a page; or PTX and a NUL */
    ej_span cubin; /* the PTX, compiled for one kind of device; may be empty */
} ej_artifact;

/* The name of a task's function, which profilers show. */
const char *ej_task_symbol(const ej_artifact *artifact, uint32_t task, ej_arena *arena);

/* Appends how a loop task runs, as "in parallel, on 16 lanes". `reason` is its site's message. */
void ej_task_describe(const ej_artifact *artifact, const ej_task *task, const char *reason,
                      ej_bytes *out);

/* On CUDA, whether the slots are in the kernel's parameter rather than in the state. */
static inline bool ej_slots_are_passed(const ej_artifact *artifact) {
    return artifact->slots_end - offsetof(ej_block_header, launch) <= EJ_MAX_PARAMETER_BYTES;
}
static inline uint32_t ej_parameter_bytes(const ej_artifact *artifact) {
    return (
        uint32_t)((ej_slots_are_passed(artifact) ? artifact->slots_end : sizeof(ej_block_header)) -
                  offsetof(ej_block_header, launch));
}

void ej_artifact_write(const ej_artifact *artifact, ej_bytes *out);

/* False if `stored` is not an artifact of this format, or points outside its block or image. Lists
 * and strings are copied to `arena`; the image and the cubin point into `stored`. */
bool ej_artifact_read(ej_span stored, ej_arena *arena, ej_artifact *artifact);

#endif
