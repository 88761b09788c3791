/* A plan says how a kernel runs: where it is cut into tasks, each loop's threads and lanes, and the
 * form of each access. It is plain data. The emitter follows it, and decides nothing itself.
 *
 * For `for i in x { y[i] += a * x[i] }`, the plan gives the loop any number of threads and 16
 * lanes, and makes the two loads and the store contiguous. docs/plans.md describes its text. */
#ifndef EJ_COMPILER_PLAN_H
#define EJ_COMPILER_PLAN_H

#include "base/target.h"
#include "compiler/analysis/lanes.h"
#include "compiler/plan/grids.h"
#include "compiler/plan/tasks.h"

/* What the emitter can serve. */
enum {
    EJ_MAX_SPAN = 16, /* components from one lane to the next, in a strided or interleaved access */
    EJ_QUAD = 4       /* components in one of a lane's small loads or adds */
};

/* clang-format off */
#define EJ_ACCESS_FORMS(X) \
    /* Loads and stores. */ \
    X(SCALAR,      "scalar")      /* one place for all lanes; of a store, the last lane wins */ \
    X(CONTIGUOUS,  "contiguous")  /* the lanes take neighbours, upwards or downwards */ \
    X(STRIDED,     "strided")     /* they are a few components apart: plain accesses, shuffled */ \
    X(INTERLEAVED, "interleaved") /* they take neighbouring vectors or matrices, moved whole */ \
    X(TRANSPOSED,  "transposed")  /* each walks along a row, through a tile on the stack */ \
    X(GATHERED,    "gathered")    /* a gather or a scatter */ \
    X(WORDS,       "words")       /* a gather of the words that hold narrow values */ \
    X(QUADS,       "quads")       /* a small load for each lane, of up to four components */ \
    /* Atomics. */ \
    X(ATOMIC,      "atomic")      /* an atomic instruction for each lane, in order */ \
    X(FOLDED,      "folded")      /* one for all lanes, which have the same place */ \
    X(REDUCED,     "reduced")     /* into a register, which is applied when the range ends */ \
    X(BATCHED,     "batched")     /* into the thread's private copy, a lane at a time */ \
    X(MERGED,      "merged")      /* into that copy, with one add for all lanes */

#define EJ_FORM_AS_ENUM(id, name) EJ_FORM_##id,
typedef enum { EJ_ACCESS_FORMS(EJ_FORM_AS_ENUM) EJ_FORM_COUNT } ej_access_form;
/* clang-format on */

typedef enum { EJ_THREADS_ONE, EJ_THREADS_LONG_SHARES, EJ_THREADS_ANY } ej_threads;

/* How a reduction of narrow floats keeps its precision. */
typedef enum {
    EJ_SUM_PLAIN,
    EJ_SUM_IN_BLOCKS, /* its lanes are emptied into an f64 after each of the task's `sum_block` */
    EJ_SUM_WIDE       /* its lanes are f64 */
} ej_sum;

/* The plan of one loop, `if`, access or call. All zeros is plain scalar code. Each choice is a
 * uint32_t, so that compiler/plan/choices.h can read, write and print any of them. */
typedef struct {
    uint32_t chosen; /* a bit for each ej_choice that has been made */

    /* Of a task, or of a `for` in scalar code. */
    uint32_t lanes;
    uint32_t whole; /* whether a second copy of the body runs whole vectors, with no mask */
    ej_reduction_variables variables; /* of a `for` in scalar code that has lanes */

    /* Of a task alone. */
    uint32_t threads;   /* an ej_threads */
    uint32_t long_from; /* from so many iterations, a further copy of the body prefetches; or 0 */
    uint32_t copies;    /* whether its scatters get a private copy for each thread */
    uint32_t batch;     /* how many adds to one of those may wait on the stack */
    uint32_t sum_block; /* iterations: see ej_sum */

    /* On a CPU, the cycles that count towards the next look for an interrupt: on the way into a
     * call or a construct, and after each trip of a loop. Most nodes count none. */
    uint32_t entry_cycles, trip_cycles;

    /* Of an access. A group is consecutive accesses to consecutive components of one element. */
    uint32_t form;        /* an ej_access_form */
    uint32_t masked_form; /* the one that it has where some lanes may be off */
    uint32_t group;       /* how many accesses it emits, from this one on */
    uint32_t prefetch;    /* from so many bytes in the whole loop; 0 is never, and 1 always */
    uint32_t uncached;    /* likewise, for storing past the caches */
    uint32_t uncached_alignment;
    ej_sum sum;
    uint32_t tile_from; /* a transposed access gathers a row of fewer elements than this */

    /* Of an `if` that diverges: whether each arm is skipped when no lane takes it. */
    uint32_t skips[2];

    /* Of a call: its callee, among the plan's functions. */
    uint32_t callee;
} ej_node_plan;

/* The kernel, or a func as it is called with certain lanes. */
typedef struct {
    const ej_func *func;
    ej_instance *instance; /* NULL for the kernel, and with one lane */
    uint32_t lanes;
    bool may_wait;        /* as for a task */
    ej_node_plan **nodes; /* by ej_plan's `numbers`; NULL stands for all zeros */
} ej_function_plan;

typedef struct {
    const ej_module *module;
    const ej_target *target;
    ej_artifact artifact; /* all of it but its code, imports and sites */
    ej_task_split split;
    ej_grid_plan grids;                   /* on a GPU */
    EJ_VEC(ej_function_plan *) functions; /* the kernel is the first */
    uint32_t *numbers;    /* by node id: its number in its function, if its op can have a plan */
    ej_lanes *lanes;      /* which has the instances; the emitter runs it again for each loop */
    uint32_t poll_cycles; /* between two looks for an interrupt */
    bool *func_polls;     /* by func id: whether it counts cycles, or a callee does */
    uint32_t recursion_bytes; /* of stack that recursion may use; 0 if there is none */
} ej_plan;

/* Plans a module that has been through the passes. The cost model makes each choice, unless the
 * options force a plan. It fails if that plan is not legal, or the kernel needs too much stack. */
ej_status ej_plan_create(const ej_module *module, const ej_options *options, ej_arena *arena,
                         ej_plan *plan, ej_diag *diag);

/* Appends the text of a plan, which the option `plan` takes back. */
void ej_plan_print(const ej_plan *plan, ej_bytes *out);

static inline bool ej_op_has_plan(ej_op op) {
    return ej_op_has(op, EJ_ACCESS) || op == EJ_OP_FOR || op == EJ_OP_LOOP || op == EJ_OP_IF ||
           op == EJ_OP_CALL;
}

static inline const ej_node_plan *ej_plan_of(const ej_plan *plan, const ej_function_plan *function,
                                             const ej_node *node) {
    static const ej_node_plan plain = {0};
    if (!ej_op_has_plan(node->op)) return &plain;
    return function->nodes[plan->numbers[node->id]] ?: &plain;
}

/* Whether a CPU computes this op in line, and calls SLEEF only for unusual operands. */
static inline bool ej_plan_has_formula(const ej_target *target, const ej_options *options,
                                       ej_op op) {
    bool approximates = options->fast_math && (op == EJ_OP_TANH || op == EJ_OP_POW);
    return (approximates || op == EJ_OP_RAW_MOD) && target->has_fma;
}

/* Whether the storage is a variable that one function has to itself. */
static inline bool ej_plan_is_local(const ej_plan *plan, const ej_node *storage) {
    return storage->op == EJ_OP_VAR && !plan->split.cells[storage->id];
}

/* Such a variable with one component is kept in a register, and its accesses have no form. */
static inline bool ej_plan_is_register(const ej_plan *plan, const ej_node *storage) {
    return ej_plan_is_local(plan, storage) && storage->components == 1;
}

#endif
