/* The emitter: IR to LLVM IR, for a given number of lanes. Shared by the emit_*.c files.
 *
 * With one lane it emits ordinary scalar code. With more, a uniform or linear value is one scalar
 * (lane 0's), a varying one is a vector, and `mask` says which lanes are on. Code that touches
 * memory, checks, calls or loops is only ever reached with at least one lane on.
 *
 * Code for CUDA is that of one thread. */
#ifndef EJ_COMPILER_EMIT_H
#define EJ_COMPILER_EMIT_H

#include <llvm-c/Core.h>

#include "base/target.h"
#include "compiler/plan/grids.h"
#include "compiler/plan/lane_cost.h"
#include "compiler/plan/tasks.h"

enum { EJ_MAX_LANES = 64 };
enum { EJ_GLOBAL_SPACE = 1, EJ_SHARED_SPACE = 3 }; /* NVPTX's address spaces */

#define EJ_HEADER(field) offsetof(ej_block_header, field)

/* An open block or loop. */
typedef struct ej_construct {
    struct ej_construct *outer;
    const ej_node *node;
    LLVMBasicBlockRef exit, next_iteration;
    /* If it diverges, variables for the lanes that have not left this iteration, and for those that
     * have not left the loop. They are one variable if nothing continues the loop. */
    LLVMValueRef running, looping;
    uint32_t departures; /* masked exits emitted so far that leave its region */
} ej_construct;

typedef struct {
    const ej_node *atomic;
    LLVMValueRef partial, address; /* variables; the address is null until the atomic is reached */
} ej_reduction;

typedef struct {
    const ej_func *func;
    ej_instance *instance; /* NULL with one lane */
    uint32_t lanes;
    LLVMValueRef function;
} ej_callee;

typedef EJ_VEC(uint32_t) ej_callee_numbers;

/* Adds to neighbouring components of one array that wait on the stack, to be applied together. */
typedef struct {
    const ej_node *atomic; /* the first */
    uint32_t width, count, most_count;
    LLVMValueRef offsets, values; /* variables, with a vector and `width` vectors for each add */
    LLVMValueRef constant;        /* what every one of them adds, if that is one constant */
} ej_scatter_batch;

/* What belongs to the LLVM function being emitted. */
typedef struct {
    LLVMValueRef function, block, mask; /* a mask of NULL has every lane on */
    uint32_t lanes;
    uint32_t task;           /* 1 + its index, or 0 in a func */
    const ej_node *loop;     /* of a loop task, or the inner loop that has the lanes */
    LLVMValueRef iterations; /* of all of a loop task on x64, if it has lanes */
    enum { EJ_PREFETCH_NEVER, EJ_PREFETCH_IF_LONG, EJ_PREFETCH_ALWAYS } prefetches;
    bool prefetches_inside; /* in inner loops too */
    uint32_t prefetched;    /* accesses so far */
    bool may_wait;          /* for another thread, so that accesses must stay where they are */
    ej_construct *innermost;
    LLVMBasicBlockRef fault; /* made on first use */
    LLVMValueRef fault_site, fault_index, fault_slot;
    LLVMBasicBlockRef epilogue; /* if there is one, a task that fails goes there */
    LLVMValueRef stack_floor;   /* if there is recursion: the lowest address that it may reach */
    LLVMValueRef *tallies; /* in a wide inner loop: the scalar variable of each of its tallies */
    EJ_VEC(ej_reduction) reductions;
    EJ_VEC(ej_scatter_batch) scatters;
    LLVMValueRef tail_mask,
        tail_lanes; /* the mask of a row's last vector, and its first lanes' count */
} ej_frame;

typedef struct {
    const ej_module *ir;
    const ej_options *options;
    ej_arena *arena;
    ej_artifact *artifact;
    ej_task_split split;
    ej_sharing *sharing;
    ej_lanes *analysis;
    ej_lane_costs *costs;
    const ej_target *target;
    ej_grid_plan grids; /* on CUDA */

    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder, prologue; /* the second stays in the function's entry block */
    LLVMTypeRef i1, i8, i32, i64, ptr;
    LLVMTypeRef global;       /* a pointer into an array or a cell */
    LLVMValueRef *values;     /* by node id */
    uint32_t *sites;          /* by node id: 1 + the index of a check's site */
    LLVMValueRef *alias_tags; /* by leaf, and one more for cells */
    EJ_VEC(ej_callee) callees;
    ej_callee_numbers *declared; /* by func id: its entries in `callees` */
    bool has_recursion, has_waiting_task;
    ej_frame f;
} ej_emitter;

/* Fills `module` and, but for its code, `artifact`. */
ej_status ej_emit_module(const ej_module *ir, const ej_options *options, ej_arena *arena,
                         LLVMModuleRef module, ej_artifact *artifact, ej_diag *diag);

/* ---- emit_value.c ---- */

LLVMTypeRef ej_emit_type(const ej_emitter *e, ej_dtype dtype);
LLVMTypeRef ej_emit_wide_type(const ej_emitter *e, LLVMTypeRef scalar); /* a vector, with lanes */
LLVMTypeRef ej_emit_type_like(LLVMValueRef shape, LLVMTypeRef scalar);
LLVMTypeRef ej_emit_node_type(const ej_emitter *e, ej_dtype dtype, int32_t stride);
uint32_t ej_emit_length(LLVMValueRef value); /* 0 for a scalar */

/* Constants of a scalar or vector type. */
LLVMValueRef ej_emit_int(LLVMTypeRef type, int64_t value);
LLVMValueRef ej_emit_real(LLVMTypeRef type, double value);
LLVMValueRef ej_emit_ramp(const ej_emitter *e, LLVMTypeRef scalar, int64_t step);

int32_t ej_emit_stride(const ej_emitter *e, const ej_node *node);

/* A node's value as it is kept, and as a vector (with one lane, the same). */
LLVMValueRef ej_emit_value(ej_emitter *e, const ej_node *node);
LLVMValueRef ej_emit_wide(ej_emitter *e, const ej_node *node);
LLVMValueRef ej_emit_as(ej_emitter *e, const ej_node *node, int32_t stride);
LLVMValueRef ej_emit_splat(ej_emitter *e, LLVMValueRef scalar, uint32_t length);

/* Components `first`, `first + step`, ... of the concatenation of two vectors; `b` may be NULL. */
LLVMValueRef ej_emit_slice(ej_emitter *e, LLVMValueRef a, LLVMValueRef b, int first, int step,
                           uint32_t count);

/* A vector whose lane i is component picks[i] of the vectors one after another; for -1, any. */
LLVMValueRef ej_emit_pick(ej_emitter *e, const LLVMValueRef *vectors, uint32_t count,
                          const int *picks);

/* Joins vectors of one length, overwriting `parts`. The result may have spare components. */
LLVMValueRef ej_emit_concatenate(ej_emitter *e, LLVMValueRef *parts, uint32_t count);

/* The same value, of which LLVM can tell nothing. It takes floats, and vectors of whole words. */
LLVMValueRef ej_emit_opaque(ej_emitter *e, LLVMValueRef value);

LLVMValueRef ej_emit_mask(const ej_emitter *e);                                 /* never NULL */
LLVMValueRef ej_emit_first_of(ej_emitter *e, LLVMValueRef on, uint32_t length); /* `on` is an i32 */
LLVMValueRef ej_emit_within_mask(ej_emitter *e, LLVMValueRef lanes);
LLVMValueRef ej_emit_mask_bits(ej_emitter *e, LLVMValueRef mask); /* as an i32, or an i64 */
LLVMValueRef ej_emit_any(ej_emitter *e, LLVMValueRef mask);

/* As an i32, the number of the first or last lane that is on, of mask bits that are not all zero.
 */
LLVMValueRef ej_emit_lane(ej_emitter *e, LLVMValueRef bits, bool last);

/* A variable in a register, once LLVM is done. */
LLVMValueRef ej_emit_variable(ej_emitter *e, LLVMTypeRef type);
LLVMValueRef ej_emit_get(ej_emitter *e, LLVMValueRef variable, LLVMTypeRef type);
void ej_emit_set(ej_emitter *e, LLVMValueRef variable, LLVMValueRef value);
LLVMValueRef ej_emit_spill(ej_emitter *e, LLVMValueRef value); /* a new variable that holds it */

/* `pointer`, plus a number of bytes. */
LLVMValueRef ej_emit_offset(ej_emitter *e, LLVMValueRef pointer, size_t offset);

/* The argument block. What is fetched must not change while the function runs. */
LLVMValueRef ej_emit_block_address(ej_emitter *e, size_t offset);
LLVMValueRef ej_emit_fetch(ej_emitter *e, LLVMTypeRef type, size_t offset);
void ej_emit_deposit(ej_emitter *e, LLVMValueRef value, size_t offset);

/* In memory, u1 is a byte. */
LLVMTypeRef ej_emit_memory_type(const ej_emitter *e, ej_dtype dtype);
LLVMValueRef ej_emit_to_memory(ej_emitter *e, LLVMValueRef value);
LLVMValueRef ej_emit_from_memory(ej_emitter *e, LLVMValueRef value, ej_dtype dtype);

LLVMBasicBlockRef ej_emit_label(ej_emitter *e, const char *name);
void ej_emit_move_to(ej_emitter *e, LLVMBasicBlockRef label);

/* Goes on here if `condition` holds, else at `otherwise`. */
void ej_emit_guard(ej_emitter *e, LLVMValueRef condition, LLVMBasicBlockRef otherwise);

/* Goes to a new basic block at the function's end if `condition` holds, which should be rare, and
 * leaves the builder there. Gives the block where the usual path goes on, for the second. */
LLVMBasicBlockRef ej_emit_branch_aside(ej_emitter *e, LLVMValueRef condition);
void ej_emit_rejoin(ej_emitter *e, LLVMBasicBlockRef next);

/* Ends the current basic block, unless an exit has. The second then goes on at `label`. */
void ej_emit_jump(ej_emitter *e, LLVMBasicBlockRef label);
void ej_emit_fall_into(ej_emitter *e, LLVMBasicBlockRef label);

LLVMAttributeRef ej_emit_attribute(const ej_emitter *e, const char *name, uint64_t value);
void ej_emit_text_attribute(const ej_emitter *e, LLVMAttributeIndex index, const char *name,
                            const char *value); /* of the function being emitted */
void ej_emit_metadata(const ej_emitter *e, LLVMValueRef instruction, const char *kind,
                      LLVMValueRef node);

/* Calls a function by name, declaring it from the types of its arguments. LLVM's intrinsics are
 * named with the types that they are overloaded on, which ej_emit_intrinsic adds. */
LLVMValueRef ej_emit_call(ej_emitter *e, const char *name, LLVMTypeRef result,
                          LLVMValueRef *arguments, uint32_t count);
LLVMValueRef ej_emit_intrinsic(ej_emitter *e, const char *name, LLVMTypeRef *overloads,
                               uint32_t overload_count, LLVMValueRef *arguments, uint32_t count);

/* ---- emit_arith.c, emit_math.c and emit_formula.c ---- */

LLVMValueRef ej_emit_pure(ej_emitter *e, const ej_node *node);

/* An arithmetic or math op on scalars, or on vectors of any one length. `dtype` is the operands'.
 */
LLVMValueRef ej_emit_operation(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a,
                               LLVMValueRef b);

/* For f32 and f64: the math ops, raw_mod and rsqrt. */
LLVMValueRef ej_emit_math(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a, LLVMValueRef b);

/* Whether, on x64, an op is emitted by one of the next three. */
bool ej_emit_has_formula(const ej_emitter *e, ej_op op);

/* `is_wrong` tells the lanes that a formula does not serve. For pow, those are where x is not
 * positive, where x or the result is near an end of the range, and where y is too large for
 * its accuracy; for fmod, where the quotient is huge or an operand is not finite. */
LLVMValueRef ej_emit_tanh(ej_emitter *e, ej_dtype dtype, LLVMValueRef x);
LLVMValueRef ej_emit_pow(ej_emitter *e, ej_dtype dtype, LLVMValueRef x, LLVMValueRef y,
                         LLVMValueRef *is_wrong);
LLVMValueRef ej_emit_fmod(ej_emitter *e, ej_dtype dtype, LLVMValueRef x, LLVMValueRef y,
                          LLVMValueRef *is_wrong);

/* ---- emit_address.c; emit_memory.c, with emit_strip.c, emit_gather.c and emit_tile.c;
 * emit_atomic.c and emit_scatter.c ---- */

/* Where an access goes: lane i uses `base + i * step + offsets[i]`, in units of `unit`. */
typedef struct {
    LLVMValueRef base, offsets; /* `offsets` is NULL unless `step` is 0 */
    LLVMValueRef first;         /* how far `base` is from the start of the storage */
    int64_t step;
    LLVMTypeRef unit;
    uint32_t alignment;
    LLVMValueRef alias_tag;
    bool is_constant; /* nothing writes there during the launch */
} ej_address;

ej_address ej_emit_address(ej_emitter *e, const ej_node *access, const ej_node *component);
LLVMValueRef ej_emit_lane_offsets(ej_emitter *e, const ej_address *address); /* from `base` */
LLVMValueRef ej_emit_pointers(ej_emitter *e, const ej_address *address);     /* one for each lane */

/* Whether the storage is a variable that this function has to itself. */
bool ej_emit_is_local(const ej_emitter *e, const ej_node *storage);

/* Of each component of a variable. A varying one keeps the lanes of each together. */
uint32_t ej_emit_copies(const ej_emitter *e, const ej_node *variable);

LLVMValueRef ej_emit_var(ej_emitter *e, const ej_node *node);

/* Loads a value of `type`, or else stores `value`, at one pointer or at a vector of them. */
LLVMValueRef ej_emit_transfer(ej_emitter *e, const ej_address *address, LLVMValueRef pointer,
                              LLVMValueRef mask, LLVMTypeRef type, LLVMValueRef value);

/* The most components from one lane to the next that a strip spans. A gather costs about as much as
 * 16 shuffles, and the components of an element share their wide load. */
enum { EJ_MOST_SPAN = 16 };

/* Loads or stores, as `access` does, the first `count` of each lane's `span` components. */
void ej_emit_strip(ej_emitter *e, const ej_node *access, const ej_address *address, int span,
                   LLVMValueRef *parts, uint32_t count);

/* The high halves of the products of 32 unsigned numbers of 16 bits. */
LLVMValueRef ej_x86_multiply_high(ej_emitter *e, LLVMValueRef a, LLVMValueRef b);

/* To 14 bits, for a vector of f32 that fills a register of any size. */
LLVMValueRef ej_x86_estimate_rsqrt(ej_emitter *e, LLVMValueRef x);

enum { EJ_QUAD = 4 };
LLVMValueRef ej_emit_gather_from_words(ej_emitter *e, const ej_address *address);
void ej_emit_gather_quads(ej_emitter *e, const ej_node *node, uint32_t count,
                          LLVMValueRef *components);

/* For an access of which ej_lane_costs_tiles holds. */
LLVMValueRef ej_emit_tiled_load(ej_emitter *e, const ej_node *node);
void ej_emit_tiled_store(ej_emitter *e, const ej_node *node);

/* How many of `count` accesses, from the first, reach one component after another of one element.
 */
uint32_t ej_emit_run_length(ej_node *const *nodes, uint32_t count);

/* Each emits the first of `count` nodes and any after it that go on with the same element, and
 * gives how many it emitted. The last gives 0 unless the first is an add to one of the task's
 * scatters. */
uint32_t ej_emit_loads(ej_emitter *e, ej_node *const *nodes, uint32_t count);
uint32_t ej_emit_stores(ej_emitter *e, ej_node *const *nodes, uint32_t count);
uint32_t ej_emit_scatters(ej_emitter *e, ej_node *const *nodes, uint32_t count);

/* Applies the scatters so far. Call it before control or the mask changes. */
void ej_emit_flush_scatters(ej_emitter *e);

LLVMValueRef ej_emit_atomic(ej_emitter *e, const ej_node *node);

/* One atomic, on scalars as they are in memory. */
LLVMValueRef ej_emit_update(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                            LLVMValueRef value);

/* Runs what is emitted between the two for each lane that is on. */
typedef struct {
    LLVMValueRef lane, pending;
    LLVMBasicBlockRef start;
} ej_lane_loop;
ej_lane_loop ej_emit_begin_lanes(ej_emitter *e);
void ej_emit_end_lanes(ej_emitter *e, const ej_lane_loop *loop);

/* The value that an op leaves others unchanged by; and the op's total of a value's lanes. */
LLVMValueRef ej_emit_identity(ej_op op, ej_dtype dtype, LLVMTypeRef type);
LLVMValueRef ej_emit_across(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef value);

/* If `whole_block`, every thread of the CUDA block comes here, and one applies their total. */
void ej_emit_flush_reductions(ej_emitter *e, bool whole_block);

/* ---- emit_stream.c ---- */

/* Whether the task has so many iterations that an array of them would not stay in the caches. */
LLVMValueRef ej_emit_streams(ej_emitter *e, uint32_t iteration_bytes);

/* Asks for the cache line that is so far past `pointer`, which need not exist. */
void ej_emit_prefetch(ej_emitter *e, LLVMValueRef pointer, int64_t distance_bytes);

/* Prefetches for a strip that goes upwards, if that is likely to pay. */
void ej_emit_prefetch_strip(ej_emitter *e, const ej_node *access, const ej_address *address,
                            uint32_t span);

/* Stores the vectors of a strip with no gaps past the caches, when the array is far too large for
 * them. Gives the block to rejoin after the usual store, or NULL if that is always the better. */
LLVMBasicBlockRef ej_emit_store_past_caches(ej_emitter *e, const ej_node *store,
                                            const ej_address *address, const LLVMValueRef *pieces,
                                            uint32_t count);

/* ---- emit_control.c and emit_function.c ---- */

/* Gives a node its value, and passes that on if later tasks use it. */
void ej_emit_define(ej_emitter *e, const ej_node *node, LLVMValueRef value);

/* Emits the first of `count` nodes and any that go with it, and gives how many it emitted. */
uint32_t ej_emit_next(ej_emitter *e, ej_node *const *nodes, uint32_t count);
void ej_emit_nodes(ej_emitter *e, const ej_region *nodes);

/* A block, or one vector of the iterations of a task whose indices have their values. */
void ej_emit_block(ej_emitter *e, const ej_node *node);

/* Leaves a block that spans tasks. */
void ej_emit_early_return(ej_emitter *e, const ej_node *block);

/* Returns as after a fault, unless the function has an epilogue to go to. */
void ej_emit_abandon(ej_emitter *e);
void ej_emit_abandon_if(ej_emitter *e, LLVMValueRef condition);

/* Whether any thread has failed. Unless it `polls`, it may miss a fault of the running task. */
LLVMValueRef ej_emit_has_failed(ej_emitter *e, bool polls);

void ej_emit_check(ej_emitter *e, const ej_node *node);
void ej_emit_print(ej_emitter *e, const ej_node *node);
LLVMValueRef ej_emit_func_call(ej_emitter *e, const ej_node *node);
void ej_emit_return(ej_emitter *e, const ej_node *node);

/* The stack that recursion may use. */
int64_t ej_emit_recursion_bytes(const ej_emitter *e);

/* Starts a function whose first parameter is the argument block. */
void ej_emit_begin_function(ej_emitter *e, LLVMValueRef function, uint32_t lanes, uint32_t task);

/* Emits every func that has been called so far, and those that they call. */
void ej_emit_callees(ej_emitter *e);

/* ---- emit_task.c, with emit_rows.c for x64 and emit_grid.c for CUDA ---- */

/* For the vectors and matrices that are indexed at run time. */
enum { EJ_MOST_CPU_STACK_BYTES = 1 << 20, EJ_MOST_GPU_STACK_BYTES = 1 << 17 };

/* As i64, and never negative. */
LLVMValueRef ej_emit_axis_length(ej_emitter *e, const ej_node *loop, uint32_t axis);
LLVMValueRef ej_emit_iterations(ej_emitter *e, const ej_node *loop);

/* Gives an index of the task's loop its value, from how far it is past the axis's begin. */
void ej_emit_set_index(ej_emitter *e, uint32_t axis, LLVMValueRef position);

typedef struct {
    uint32_t lanes;
    const char *reason; /* why there is one lane on x64, or one thread on CUDA */
} ej_lane_choice;

/* Each chooses the lanes for the loop that `sharing` has analysed, or emits it. */
ej_lane_choice ej_emit_row_lanes(ej_emitter *e, const ej_node *loop, uint64_t stack_bytes);
void ej_emit_rows(ej_emitter *e);
ej_lane_choice ej_emit_grid_lanes(ej_emitter *e, const ej_node *loop, ej_task *task);
void ej_emit_grid(ej_emitter *e, const ej_task_plan *plan);

/* Runs a `for` of scalar code across lanes, if that pays. Gives whether it did. */
bool ej_emit_wide_loop(ej_emitter *e, const ej_node *loop);

/* Starts task `index` as a CUDA kernel. */
void ej_emit_begin_kernel(ej_emitter *e, uint32_t index);

/* ---- emit_thread.c and emit_report.c, for CUDA ---- */

/* "tid", "ntid", "ctaid" or "nctaid", as an i32. */
LLVMValueRef ej_emit_special(ej_emitter *e, const char *name);
LLVMValueRef ej_emit_shared_memory(ej_emitter *e, uint32_t offset);
LLVMValueRef ej_emit_thread_op(ej_emitter *e, const ej_node *node);
void ej_emit_barrier(ej_emitter *e);

/* Sets the flag that makes a block's threads leave at their next barrier, if the task has one. */
void ej_emit_set_block_failed(ej_emitter *e, bool has_failed);

/* The block's total of a value, in its first thread. Every thread must come here. */
LLVMValueRef ej_emit_block_total(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef value,
                                 LLVMValueRef identity);

LLVMValueRef ej_emit_control(ej_emitter *e, size_t offset); /* in the ej_device_control */

/* `slot` is the offset of the slot of the array that was indexed, or of any. */
void ej_emit_device_fault(ej_emitter *e, LLVMValueRef fault_site, LLVMValueRef slot,
                          const LLVMValueRef *values, uint32_t count);
void ej_emit_device_print(ej_emitter *e, uint32_t site, const LLVMValueRef *values, uint32_t count);

#endif
