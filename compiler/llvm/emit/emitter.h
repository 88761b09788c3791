/* The emitter's state. It turns IR into LLVM IR as a plan says, and makes no choice of its own.
 *
 * With one lane it emits ordinary scalar code. With more, a uniform or linear value is one scalar
 * (lane 0's), a varying one is a vector, and `mask` says which lanes are on. Code that touches
 * memory, checks, calls or loops is only ever reached with at least one lane on.
 *
 * Code for a GPU is that of one thread. */
#ifndef EJ_COMPILER_EMITTER_H
#define EJ_COMPILER_EMITTER_H

#include <llvm-c/Core.h>

#include "compiler/plan/plan.h"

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
    /* Variables. The address is null until the atomic is reached. Only a sum in blocks has `wide`.
     */
    LLVMValueRef partial, address, wide;
} ej_reduction;

/* Adds to neighbouring components of one array that wait on the stack, to be applied together. */
typedef struct {
    const ej_node *atomic; /* the first */
    uint32_t width, count, most_count;
    LLVMValueRef offsets, values; /* variables, with a vector and `width` vectors for each add */
    LLVMValueRef constant;        /* what every one of them adds, if that is one constant */
} ej_scatter_batch;

/* The loop whose iterations the lanes run: a task's, or a `for` in scalar code. */
typedef struct {
    const ej_node *node;
    LLVMValueRef *variables; /* the scalar variable of each of its reduction variables */
    /* The mask of a row's last vector, and how many lanes that has on. */
    LLVMValueRef tail_mask, tail_lanes;
} ej_lane_owner;

/* What only a loop task has. */
typedef struct {
    const ej_node_plan *plan;
    LLVMValueRef iterations; /* of all its ranges together, on a CPU and if it has lanes */
    /* What the copy of the body that is being emitted knows of that number. */
    enum { EJ_LENGTH_UNKNOWN, EJ_LENGTH_LONG, EJ_LENGTH_SHORT } length;
    EJ_VEC(ej_reduction) reductions;
    EJ_VEC(ej_scatter_batch) batches;
} ej_task_state;

/* The code that a function's faults share, which is made on first use. */
typedef struct {
    LLVMBasicBlockRef label;
    LLVMValueRef site, index, slot; /* phis */
} ej_fault_path;

/* What belongs to the LLVM function being emitted. */
typedef struct {
    const ej_function_plan *plan;
    LLVMValueRef function, block, mask; /* a mask of NULL has every lane on */
    uint32_t lanes;
    uint32_t task; /* 1 + its index, or 0 in a func */
    bool may_wait; /* for another thread, so that accesses must stay where they are */
    ej_construct *innermost;
    ej_lane_owner loop;
    ej_task_state range;
    ej_fault_path fault;
    LLVMBasicBlockRef epilogue; /* if there is one, a task that fails goes there */
    LLVMValueRef countdown;     /* a variable: the cycles until it next looks for an interrupt */
    LLVMValueRef stack_floor;   /* if there is recursion: the lowest address that it may reach */
} ej_frame;

typedef struct {
    const ej_plan *plan;
    const ej_module *ir;
    const ej_target *target;
    const ej_options *options;
    ej_arena *arena;
    ej_artifact *artifact;
    ej_lanes *analysis;

    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder, prologue; /* the second stays in the function's entry block */
    LLVMTypeRef i1, i8, i32, i64, ptr;
    LLVMTypeRef global;       /* a pointer into an array or a cell */
    LLVMValueRef *values;     /* by node id */
    uint32_t *sites;          /* by node id: 1 + the index of a check's site */
    LLVMValueRef *alias_tags; /* by leaf, and one more for cells */
    uint32_t *reductions;     /* by an atomic's id: 1 + its number among its task's */
    LLVMValueRef *callees;    /* by their numbers in the plan; NULL until they are called */
    EJ_VEC(uint32_t) called;  /* those numbers, in the order of their first calls */
    ej_frame f;
} ej_emitter;

static inline const ej_node_plan *ej_emit_plan(const ej_emitter *e, const ej_node *node) {
    return ej_plan_of(e->plan, e->f.plan, node);
}

#endif
