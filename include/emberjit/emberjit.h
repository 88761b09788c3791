/* emberjit: a JIT compiler for data-parallel kernels.
 *
 * Create a context, get a kernel (from kernel text, or through the builder), bind its arguments by
 * name, and launch it. Machine code is cached on disk, so a second run compiles nothing.
 *
 * Unless a declaration says otherwise: pointers are borrowed for the length of the call; a function
 * that returns ej_status fills `diag` (which may be NULL) when it fails; a `_destroy` function
 * accepts NULL; contexts and kernels may be used from many threads at once, and every other handle
 * from one thread at a time. */
#ifndef EMBERJIT_H
#define EMBERJIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ops.h"

#ifdef __cplusplus
extern "C" {
#endif

#define EJ_API __attribute__((visibility("default")))

/* ---- Version ---------------------------------------------------------------------------- */

#define EJ_VERSION "0.1.0"

/* The version of the library in use, as a static string. */
EJ_API const char *ej_version(void);

/* ---- Errors ----------------------------------------------------------------------------- */

typedef enum {
    EJ_OK,
    EJ_ERROR_SYNTAX,        /* a kernel breaks a rule of the language */
    EJ_ERROR_NAME,          /* a name is not defined */
    EJ_ERROR_TYPE,          /* an operand has the wrong type or shape */
    EJ_ERROR_LIMIT,         /* the input is past one of the limits below */
    EJ_ERROR_ARGUMENT,      /* an option or a launch argument is wrong or missing */
    EJ_ERROR_INDEX,         /* a running kernel used an index out of bounds */
    EJ_ERROR_ZERO_DIVISION, /* a running kernel divided an integer by zero */
    EJ_ERROR_ASSERTION,     /* any other check in a running kernel failed */
    EJ_ERROR_SYSTEM,        /* a file, the CPU or the GPU could not give what was needed */
    EJ_ERROR_INTERNAL,      /* a fault in emberjit or LLVM */
    EJ_ERROR_MEMORY,        /* the host or the device is out of memory */
    EJ_ERROR_INTERRUPTED    /* see ej_context_set_interrupt */
} ej_status;

/* A span of one line. Lines count from 1 (0: unknown); columns count bytes from 0. `source` is a
 * number of the front end's choosing, to tell its files or functions apart. */
typedef struct {
    uint32_t source, line, column, end_column;
} ej_location;

typedef struct {
    ej_status status;
    ej_location location;
    char message[2048]; /* for kernel text, with the file, the line and a caret */
} ej_diag;

/* ---- Types and limits ------------------------------------------------------------------- */

/* clang-format off */
#define EJ_DTYPES(X) /* id, name, bits, kind */ \
    X(U1, "u1", 1, 'u') \
    X(I8, "i8", 8, 'i') X(I16, "i16", 16, 'i') X(I32, "i32", 32, 'i') X(I64, "i64", 64, 'i') \
    X(U8, "u8", 8, 'u') X(U16, "u16", 16, 'u') X(U32, "u32", 32, 'u') X(U64, "u64", 64, 'u') \
    X(F16, "f16", 16, 'f') X(F32, "f32", 32, 'f') X(F64, "f64", 64, 'f')

#define EJ_DTYPE_AS_ENUM(id, ...) EJ_##id,
typedef enum { EJ_VOID, EJ_DTYPES(EJ_DTYPE_AS_ENUM) } ej_dtype; /* in memory, u1 takes a byte */
/* clang-format on */

/* A scalar (rank 0), a vector of `rows` (rank 1) or a row-major matrix (rank 2). */
typedef struct {
    ej_dtype dtype;
    uint32_t rank, rows, columns;
} ej_type;

static inline ej_type ej_scalar_type(ej_dtype dtype) {
    ej_type type = {dtype, 0, 1, 1};
    return type;
}
static inline ej_type ej_vector_type(ej_dtype dtype, uint32_t length) {
    ej_type type = {dtype, 1, length, 1};
    return type;
}
static inline ej_type ej_matrix_type(ej_dtype dtype, uint32_t rows, uint32_t columns) {
    ej_type type = {dtype, 2, rows, columns};
    return type;
}

enum {
    EJ_MAX_AXES = 12,             /* of an array (its element's aside) or a loop, as in gstaichi */
    EJ_MAX_EXTENT = 0x7fffffff,   /* of one axis: kernels see extents as i32 */
    EJ_MAX_COMPONENTS = 4096,     /* of a vector or matrix: each is a scalar to the compiler */
    EJ_MAX_NESTING = 256,         /* of regions and calls: passes recurse over both */
    EJ_MAX_NODES = 4000000,       /* operations in a kernel: about 400 MB in the compiler */
    EJ_MAX_BLOCK_DIM = 1024,      /* threads in a CUDA block */
    EJ_MAX_SHARED_BYTES = 1 << 18 /* of a shared array: more than any GPU gives a block */
};

/* A view of memory that the caller owns. The axes of a vector or matrix element come last. */
typedef struct {
    void *data;
    ej_dtype dtype;
    uint32_t ndim;
    bool read_only;
    bool on_device; /* `data` is an address on the context's GPU, aligned for `dtype` */
    int64_t shape[EJ_MAX_AXES + 2];
    int64_t strides_bytes[EJ_MAX_AXES + 2];
} ej_array;

/* A writable, row-major view of `data`. */
EJ_API ej_array ej_array_contiguous(void *data, ej_dtype dtype, uint32_t ndim,
                                    const int64_t *shape);

/* ---- Context ---------------------------------------------------------------------------- */

typedef enum { EJ_ARCH_X64, EJ_ARCH_CUDA } ej_arch;
typedef enum { EJ_CPU_NATIVE, EJ_CPU_SSE42, EJ_CPU_AVX2, EJ_CPU_AVX512 } ej_cpu_target;

typedef struct {
    ej_dtype default_fp, default_ip; /* the types of literals: f32 and i32 */
    bool fast_math;                  /* allow fused multiply-add and approximate functions: on */
    bool check_out_of_bound;         /* check every index: on */
    bool debug;                      /* check asserts, and indices regardless: off */
    bool short_circuit_operators;    /* `and` and `or` skip their right operand: on */
    bool vectorize;                  /* run one iteration per vector lane: on */
    bool verify_passes;              /* verify the IR after every pass: off */
    ej_cpu_target cpu_target;        /* native: the best that this CPU runs */
    int64_t cpu_max_num_threads;     /* 0: every CPU of this process; 1 also orders all loops */
    int64_t random_seed;             /* 0 */
    bool offline_cache;              /* use the cache on disk: on */
    const char *offline_cache_file_path;     /* NULL: EMBERJIT_CACHE_DIR, else the XDG cache home */
    int64_t offline_cache_max_size_of_files; /* in bytes: 1 GiB */
    const char *offline_cache_read_only_path; /* behind it; NULL: EMBERJIT_READ_ONLY_CACHE_DIR */
    ej_arch arch;                             /* where kernels run: x64 */
    int64_t cuda_device;                      /* its number among those that the driver shows: 0 */
    int64_t cuda_target;      /* 90 for sm_90. 0: the device's, or with no device 75, the oldest */
    int64_t cuda_stack_limit; /* bytes of a GPU thread's stack that recursion may use; 0: 8 KiB */
    bool perf_map;            /* name loaded code in /tmp/perf-PID.map, where perf looks: off */
    const char *show;         /* stages to print for each kernel, as for ej_emit_stages: NULL */
    const char *plan;         /* the text of plans that kernels must follow: NULL */
    int64_t plan_seed;        /* for tests; unless it is 0, each kernel gets a random legal plan */
} ej_options;

EJ_API ej_options ej_options_default(void);

/* Sets the option `name` from text ("1", "f64", "avx2"). A path or a text is borrowed, not copied.
 */
EJ_API ej_status ej_options_set(ej_options *options, const char *name, const char *value,
                                ej_diag *diag);

/* Holds the options, the cache connection, the thread pool and, for CUDA, the device. On x64 it
 * keeps working after `fork`. */
typedef struct ej_context ej_context;

/* Copies `options`; NULL means the defaults. A cache that cannot be used is no failure. For CUDA
 * it opens the driver, and uses the device's primary context. */
EJ_API ej_status ej_context_create(const ej_options *options, ej_context **context, ej_diag *diag);

/* Destroy the context's kernels first. */
EJ_API void ej_context_destroy(ej_context *context);

typedef struct {
    const char *target;      /* that code is generated for: "avx2", "sm_90" */
    uint32_t cpu_threads;    /* that a loop on x64 can use, the caller included */
    const char *device_name; /* NULL on x64, where the rest is 0 */
    uint32_t capability;     /* 90 for compute capability 9.0 */
    uint32_t multiprocessors;
} ej_context_facts;

/* What the context's kernels run on. The strings last as long as the context. */
EJ_API ej_context_facts ej_context_describe(const ej_context *context);

/* A thread that compiles, or runs a long loop on x64, asks `is_interrupted` about 20 times a
 * second, and fails with EJ_ERROR_INTERRUPTED once that gives true. Set it before other threads use
 * the context. */
EJ_API void ej_context_set_interrupt(ej_context *context, bool (*is_interrupted)(void *user),
                                     void *user);

/* Takes what the option `show` prints, which otherwise goes to stdout. It is called on the thread
 * that compiles. Set it before other threads use the context. */
EJ_API void ej_context_set_printer(ej_context *context, void (*print)(const char *text, void *user),
                                   void *user);

/* ---- Arrays ----------------------------------------------------------------------------- */

/* Owns the memory of an array. It may outlive its context. */
typedef struct ej_buffer ej_buffer;

/* Allocates a zeroed, row-major array where the context's kernels run. Release `buffer` (NULL is
 * accepted) when no more launches will use it. */
EJ_API ej_status ej_array_create(ej_context *context, ej_dtype dtype, uint32_t ndim,
                                 const int64_t *shape, ej_array *array, ej_buffer **buffer,
                                 ej_diag *diag);
EJ_API void ej_buffer_release(ej_buffer *buffer);

/* Copies between arrays of one dtype and shape, with any strides, on either side. A copy to the
 * host waits for the device, and fails as ej_sync does. */
EJ_API ej_status ej_array_copy(ej_context *context, const ej_array *to, const ej_array *from,
                               ej_diag *diag);

/* ---- Building --------------------------------------------------------------------------- */

/* Builds one kernel and its funcs, and applies the language's rules: promotion, broadcasting and
 * casts. It remembers its first error and ignores later calls (which then give EJ_NO_VALUE), so
 * check once, at the end. */
typedef struct ej_builder ej_builder;

/* A number, vector or matrix; a place that holds one (reading it when used as an operand); an
 * array; or a struct or tuple of values. It lasts until the region that made it ends. Kernel
 * parameters and constants can be used anywhere, in funcs too. */
typedef uint32_t ej_value;
#define EJ_NO_VALUE 0u

EJ_API ej_builder *ej_builder_create(const ej_options *options, const char *kernel_name);
EJ_API void ej_builder_destroy(ej_builder *builder);

/* The first error so far, or EJ_OK. */
EJ_API ej_status ej_builder_status(const ej_builder *builder, ej_diag *diag);

/* Sets the location that errors and faults in what follows will report. */
EJ_API void ej_build_at(ej_builder *builder, ej_location location);

/* Kernel parameters. Those declared between struct_begin and struct_end are that struct's members,
 * and are bound by dotted path: "state.links.pos". Unused ones cost nothing at launch. */
EJ_API ej_value ej_build_param(ej_builder *builder, const char *name, ej_type type);
EJ_API ej_value ej_build_array_param(ej_builder *builder, const char *name, ej_type element,
                                     uint32_t ndim);
EJ_API void ej_build_struct_begin(ej_builder *builder, const char *name);
EJ_API ej_value ej_build_struct_end(ej_builder *builder);
EJ_API ej_value ej_build_member(ej_builder *builder, ej_value value, const char *name);

/* Constants. With EJ_VOID they are literals, of the default type: an integer must fit it, and a
 * float keeps its precision if it meets an f64. For u64, `value` gives the bits. */
EJ_API ej_value ej_build_int(ej_builder *builder, ej_dtype dtype, int64_t value);
EJ_API ej_value ej_build_float(ej_builder *builder, ej_dtype dtype, double value);

/* Any arithmetic, math, composite or thread operation of ops.h. */
EJ_API ej_value ej_build_op(ej_builder *builder, ej_op op, const ej_value *operands, size_t count);
EJ_API ej_value ej_build_unary(ej_builder *builder, ej_op op, ej_value operand);
EJ_API ej_value ej_build_binary(ej_builder *builder, ej_op op, ej_value left, ej_value right);
EJ_API ej_value ej_build_cast(ej_builder *builder, ej_value value, ej_dtype dtype);
EJ_API ej_value ej_build_bit_cast(ej_builder *builder, ej_value value, ej_dtype dtype);

/* Requires the shape of `type`, and casts to its dtype unless that is EJ_VOID. */
EJ_API ej_value ej_build_convert(ej_builder *builder, ej_value value, ej_type type);

/* A value of `type` from the components of `parts` in order, or from one scalar repeated. With a
 * dtype of EJ_VOID, the parts' types are promoted. */
EJ_API ej_value ej_build_compose(ej_builder *builder, ej_type type, const ej_value *parts,
                                 size_t count);

/* The length of an array's axis, as i32. */
EJ_API ej_value ej_build_extent(ej_builder *builder, ej_value array, uint32_t axis);

/* An element of an array, vector or matrix; a place if `base` is an array or a place. A vector
 * among `indices` stands for its components. */
EJ_API ej_value ej_build_index(ej_builder *builder, ej_value base, const ej_value *indices,
                               size_t count);

/* An array that the threads of a CUDA block share, and that starts with any values. Equal numbers
 * give the same memory. */
EJ_API ej_value ej_build_shared_array(ej_builder *builder, uint32_t number, ej_type element,
                                      uint32_t ndim, const int64_t *shape);

/* A new local variable, as a place, with the type and value of `initial`. */
EJ_API ej_value ej_build_var(ej_builder *builder, ej_value initial);

/* What a place holds now; any other value unchanged. */
EJ_API ej_value ej_build_read(ej_builder *builder, ej_value value);

/* Stores `value`, cast to the place's type. A scalar fills a vector or matrix. */
EJ_API void ej_build_assign(ej_builder *builder, ej_value place, ej_value value);

/* Atomically replaces the place's value with `op(old, value)`, and gives `old`. For operations
 * marked EJ_UPDATES. This is `+=`, and a reduction when a parallel loop shares the place. */
EJ_API ej_value ej_build_update(ej_builder *builder, ej_op op, ej_value place, ej_value value);

/* Atomically stores `value`, cast to the place's type, and gives the old value. Each component of a
 * vector or matrix is exchanged by itself. */
EJ_API ej_value ej_build_exchange(ej_builder *builder, ej_value place, ej_value value);

/* Atomically stores `desired` if the place holds `expected`, and gives the old value either way.
 * All three are scalar integers, and the last two are cast to the place's type. */
EJ_API ej_value ej_build_cas(ej_builder *builder, ej_value place, ej_value expected,
                             ej_value desired);

/* Makes the launch fail with `status` (EJ_ERROR_ASSERTION or EJ_ERROR_ZERO_DIVISION) and `message`
 * if `condition` is zero. */
EJ_API void ej_build_check(ej_builder *builder, ej_value condition, ej_status status,
                           const char *message);

/* Prints scalars by a format of printf's with no length modifiers: "x = %.3f\n". With no values,
 * `format` is plain text. The output appears on stdout when the launch ends. */
EJ_API void ej_build_print(ej_builder *builder, const char *format, const ej_value *values,
                           size_t count);

/* A float in [0, 1), or any value of an integer type. The numbers depend on `random_seed` and on
 * the launches before this one, but not on the threads or the vector width. */
EJ_API ej_value ej_build_random(ej_builder *builder, ej_dtype dtype);

/* Names an open loop or block. EJ_INNERMOST_LOOP is the nearest loop. */
typedef uint32_t ej_label;
#define EJ_INNERMOST_LOOP 0u

typedef struct {
    ej_value begin, end, step; /* `begin` and `step` may be EJ_NO_VALUE, for 0 and 1 */
} ej_range;

typedef enum {
    EJ_FOR_SERIAL,  /* one iteration after another */
    EJ_FOR_ORDERED, /* with the result of ascending order, on vector lanes where that is the same */
    EJ_FOR_PARALLEL /* on lanes and threads, where that is safe; serial unless at the top level */
} ej_for_mode;

/* These open a region, which ej_build_end closes. ej_build_for gives one counter per range in
 * `indices`, the last varying fastest. */
EJ_API void ej_build_if(ej_builder *builder, ej_value condition);
EJ_API ej_label ej_build_loop(ej_builder *builder);
EJ_API ej_label ej_build_block(ej_builder *builder);
EJ_API ej_label ej_build_for(ej_builder *builder, ej_for_mode mode, const ej_range *ranges,
                             size_t count, ej_value *indices);
EJ_API void ej_build_else(ej_builder *builder);

/* ej_build_loop, except that at the top level its region is the top level too. A `for` directly in
 * it can therefore be parallel, and each such loop ends before the next begins. On CUDA, the launch
 * waits for the device at the end of each trip. */
EJ_API ej_label ej_build_repeat(ej_builder *builder);

/* Directly inside a parallel loop: on CUDA, its blocks have exactly this many threads, and
 * iteration i runs on thread i % block_dim. Elsewhere it does nothing. */
EJ_API void ej_build_block_dim(ej_builder *builder, int64_t block_dim);

/* Directly inside a parallel loop: says that its iterations are meant to race. Otherwise an axis
 * along which they certainly depend on each other runs in order. */
EJ_API void ej_build_allow_races(ej_builder *builder);

/* Ends an arm of an `if` with a value. When both arms do, ej_build_end gives the chosen one. */
EJ_API void ej_build_yield(ej_builder *builder, ej_value value);
EJ_API ej_value ej_build_end(ej_builder *builder);

EJ_API void ej_build_break(ej_builder *builder, ej_label label);
EJ_API void ej_build_continue(ej_builder *builder, ej_label label);

/* Leaves the func or kernel. Every return in it must give values of the same shapes; their types
 * are promoted. */
EJ_API void ej_build_return(ej_builder *builder, const ej_value *values, size_t count);

/* A func can be begun at any point, and called anywhere after its end. Declare its parameters
 * first. Its loops can be parallel if it is begun at the top level, and it must then be called
 * there. */
typedef uint32_t ej_function;
EJ_API void ej_build_func_begin(ej_builder *builder, const char *name);
EJ_API ej_value ej_build_func_param(ej_builder *builder, ej_type type);
EJ_API ej_function ej_build_func_end(ej_builder *builder);

/* Gives the results as a tuple; ej_build_item takes one of them. */
EJ_API ej_value ej_build_call(ej_builder *builder, ej_function function, const ej_value *arguments,
                              size_t count);
EJ_API ej_value ej_build_item(ej_builder *builder, ej_value tuple, uint32_t index);

/* ---- Compiling -------------------------------------------------------------------------- */

typedef struct ej_kernel ej_kernel;

/* Each gives a kernel from the cache, or compiles and stores it. `kernel_name` may be NULL if the
 * text has one kernel. `file_name` is used in messages alone. */
EJ_API ej_status ej_kernel_from_text(ej_context *context, const char *file_name, const char *text,
                                     size_t size_bytes, const char *kernel_name, ej_kernel **kernel,
                                     ej_diag *diag);
EJ_API ej_status ej_kernel_from_file(ej_context *context, const char *path, const char *kernel_name,
                                     ej_kernel **kernel, ej_diag *diag);

/* Consumes `builder`, even on failure, and reports its first error. */
EJ_API ej_status ej_kernel_from_builder(ej_context *context, ej_builder *builder,
                                        ej_kernel **kernel, ej_diag *diag);

typedef enum {
    /* For each array PATH, it takes an array "PATH.grad" too. It moves the gradients of what the
     * kernel wrote to those of what it read, and writes nothing else. It gives no results, and the
     * values that the kernel read must be unchanged. */
    EJ_DERIVATIVE_REVERSE,
    /* It runs the kernel, and carries the derivatives in arrays "PATH.dual" along. */
    EJ_DERIVATIVE_FORWARD
} ej_derivative;

/* Gives a new kernel. `paths` name the arrays of floats that have derivatives; the rest are
 * constants. It fails, with the line, where it finds that the derivative could not be right. */
EJ_API ej_status ej_kernel_differentiate(const ej_kernel *kernel, ej_derivative kind,
                                         const char *const *paths, size_t count,
                                         ej_kernel **derivative, ej_diag *diag);

EJ_API void ej_kernel_destroy(ej_kernel *kernel);

typedef enum {
    EJ_EMIT_IR,   /* kernel text, after emberjit's passes */
    EJ_EMIT_LLVM, /* LLVM IR, after LLVM's passes */
    EJ_EMIT_ASM,
    EJ_EMIT_PTX,  /* the assembly for CUDA, whatever `arch` is */
    EJ_EMIT_LOOPS /* a line for each top-level loop: how it runs, and why if not on lanes */
} ej_emit_kind;

/* One stage of compiling a kernel of a file (every kernel, if `kernel_name` is NULL), as a string
 * for the caller to `free`. It uses no cache, and the target need not be this CPU. */
EJ_API ej_status ej_emit_file(const ej_options *options, const char *path, const char *kernel_name,
                              ej_emit_kind kind, char **text, ej_diag *diag);

/* The same for any stages, whose names are separated by commas:
 *
 *   lowered   kernel text, before any pass
 *   a pass    such as `inline`: kernel text after each run of it. `passes` stands for all of them.
 *   ir        kernel text, after the last pass
 *   plan      each loop's threads and lanes, and the form of each access
 *   loops, llvm, asm, ptx   as for ej_emit_kind
 *   times     the milliseconds that each phase of compiling takes */
EJ_API ej_status ej_emit_stages(const ej_options *options, const char *path,
                                const char *kernel_name, const char *stages, char **text,
                                ej_diag *diag);

/* ---- Launching -------------------------------------------------------------------------- */

/* The arguments and results of one kernel. Bind once and launch many times; give each thread its
 * own. Destroy it before its kernel. */
typedef struct ej_args ej_args;

EJ_API ej_args *ej_args_create(ej_kernel *kernel);
EJ_API void ej_args_destroy(ej_args *args);

/* Bind the parameter at `path` ("dt", "state.links.pos"). An integer must fit its parameter, and
 * may be given for a float. ej_args_set_value copies components that have the parameter's own
 * type. The memory of an array must stay valid for as long as it is launched with; it may be
 * strided, and may overlap others. */
EJ_API ej_status ej_args_set_int(ej_args *args, const char *path, int64_t value, ej_diag *diag);
EJ_API ej_status ej_args_set_float(ej_args *args, const char *path, double value, ej_diag *diag);
EJ_API ej_status ej_args_set_value(ej_args *args, const char *path, ej_type type,
                                   const void *components, ej_diag *diag);
EJ_API ej_status ej_args_set_array(ej_args *args, const char *path, const ej_array *array,
                                   ej_diag *diag);

/* Runs the kernel to its end. The first launch with strided or overlapping arrays compiles code
 * for them. After a fault, arrays may be partly written; no memory outside them is.
 *
 * On CUDA it only queues the kernel, unless that has results, prints, takes a host array (those
 * are copied in, and back if written) or runs with `debug`; then it also does as ej_sync does. */
EJ_API ej_status ej_launch(ej_args *args, ej_diag *diag);

/* Waits for queued kernels, and reports the first that has failed since the last report. The
 * context stays usable. */
EJ_API ej_status ej_sync(ej_context *context, ej_diag *diag);

/* Queues the context's later work on a CUstream, after its earlier work. NULL is the default
 * stream. The stream must live until the next call, or until the context and its buffers end. */
EJ_API ej_status ej_context_set_stream(ej_context *context, void *stream, ej_diag *diag);

/* Copies the components of the last launch's result `index`, which must have the type `type`. */
EJ_API ej_status ej_args_result(const ej_args *args, uint32_t index, ej_type type, void *components,
                                ej_diag *diag);

/* ---- Cache ------------------------------------------------------------------------------ */

#include "cache.h"

#ifdef __cplusplus
}
#endif

#endif
