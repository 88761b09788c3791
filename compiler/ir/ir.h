/* The IR: typed, structured and scalar.
 *
 * A module is one kernel and the funcs it calls. A function is a region: a list of nodes, of which
 * `if`, `block`, `loop` and `for` hold further regions. A node is also the value that it computes,
 * visible to what follows it in its region, at any depth. Values leave a region through variables.
 * Vectors and matrices are gone by this point: an access names one component.
 *
 * Everything lives in the module's arena and never moves. Nodes have dense ids, so an analysis is
 * an array. This table gives the operands of each op, and the fields of ej_node that it uses:
 */
/* clang-format off */
/*   op           operands                                      fields
 *   const                                                      integer or real
 *   argument                                                   leaf, component
 *   array                                                      leaf
 *   extent                                                     leaf, axis
 *   shared                                                     shared_number, components
 *   var                                                        components, skips_zeroing
 *   load         storage, an index per axis, the component     marker
 *   store        the same, then the value
 *   atomic       the same, then the value                      update
 *                (a cas has the expected value before that)
 *   print        i64 and f64 values                            message, status
 *   check        a u1, then i64 and f64 values                 message, status
 *   check_index  an index, then an extent or an i32 const
 *   if           a u1
 *   turns        pairs of i32 keys: see passes/take_turns.c
 *   loop                                                       is_repeat
 *   for          the begin and the end of each axis            mode, block_dim and the flags
 *   index                                                      target, axis
 *   break                                                      target
 *   continue                                                   target
 *   hint         a float, then what ej_hint says               hint, component
 *   param                                                      number
 *   call         the arguments                                 callee
 *   result       the call                                      number
 *   return       the results
 *   arithmetic   see ops.h                                     is_unfused
 */
/* clang-format on */
/* Storage is an array, a shared array or a variable, and has the type of its components. An index
 * is an i32 or an i64, and a component is an i32. An `if` runs `regions[0]` when its operand is 1.
 *
 * The bounds of a `for` are all i32 or all i64, and its region starts with an index for each axis.
 * Only a task (see ej_node_is_task) may have several axes. A func's region starts with its params,
 * and every function's region ends with its one return.
 *
 * Operands of arithmetic have the node's type, except that comparisons give u1 and the first
 * operand of select is u1. Integer division is total (a zero divisor gives some value), so that all
 * arithmetic is pure; the fault is a separate check. */
#ifndef EJ_COMPILER_IR_H
#define EJ_COMPILER_IR_H

#include "base/arena.h"
#include "base/artifact.h"
#include "base/hash.h"

typedef enum {
    EJ_GROUP_ARITHMETIC,
    EJ_GROUP_MATH,
    EJ_GROUP_COMPOSITE,
    EJ_GROUP_THREAD,
    EJ_GROUP_STRUCTURE
} ej_op_group;

typedef struct {
    const char *name, *symbol, *description;
    uint32_t least_operands, most_operands, flags;
    ej_op_group group;
} ej_op_info;

enum { EJ_OP_COUNT = EJ_OP_RETURN + 1 };
extern const ej_op_info ej_ops[EJ_OP_COUNT];

/* For switches that list every op: `EJ_MATH_OPS(EJ_OP_AS_CASE) return ...;` */
#define EJ_OP_AS_CASE(id, ...) case EJ_OP_##id:

static inline bool ej_op_has(ej_op op, uint32_t flags) { return (ej_ops[op].flags & flags) != 0; }

/* Whether a node of this op depends on its operands alone. */
static inline bool ej_op_is_pure(ej_op op) {
    return ej_ops[op].group <= EJ_GROUP_MATH || op == EJ_OP_CAST || op == EJ_OP_BIT_CAST;
}

/* A rough cost, for one value or one vector of them. */
uint32_t ej_op_cycles(ej_op op);

/* An atomic applies an op that is marked EJ_UPDATES, or else it swaps a new value in: an exchange
 * always, and a cas (compare and swap) if it finds the value that it expects. The order of two
 * swaps always matters, so they are never regrouped. */
#define EJ_UPDATE_EXCHANGE EJ_OP_STORE
#define EJ_UPDATE_CAS EJ_OP_SELECT
static inline bool ej_update_swaps(ej_op op) {
    return op == EJ_UPDATE_EXCHANGE || op == EJ_UPDATE_CAS;
}
static inline bool ej_op_is_update(ej_op op) {
    return ej_op_has(op, EJ_UPDATES) || ej_update_swaps(op);
}

/* An atomic is called as the prefix followed by its update name. */
#define EJ_ATOMIC_PREFIX "atomic_"
const char *ej_op_update_name(ej_op op);

/* What differentiation is told of a load. The last two mark where `stop_grad` begins and ends for
 * an array. Nothing uses the values of those loads, so any other kernel drops them. */
typedef enum {
    EJ_LOAD_IS_PLAIN,
    EJ_LOAD_IS_CONSTANT,
    EJ_LOAD_BEGINS_STOP,
    EJ_LOAD_ENDS_STOP
} ej_load_marker;

/* What differentiation is told of a float, which is one component of a scalar, vector or matrix.
 * Only a kernel that is about to be differentiated has hints. Their further operands are these. */
typedef enum {
    /* A value of the same shape, whose derivative is added to this one's. */
    EJ_HINT_ADDS,
    /* A u1, then floats. Unless the u1 holds, it is a fault for a derivative to pass between those
     * floats and this one. The two kinds differ in their message. */
    EJ_HINT_NEEDS_SIMPLE_ROOTS,
    EJ_HINT_NEEDS_DISTINCT_VALUES,
    /* All of A, s, V and U, where A = U diag(s) V^T. A symmetric A has no U but V. The float is
     * part of s, V or U, and how it was computed does not count. See autodiff/spectral.c. */
    EJ_HINT_VALUES,
    EJ_HINT_RIGHT_VECTORS,
    EJ_HINT_LEFT_VECTORS
} ej_hint;

/* While a kernel is being built, a constant of the default float type may have no type of its own
 * yet, and is not rounded: see literals.c. A whole one was converted from an integer. */
typedef enum { EJ_LITERAL_NONE, EJ_LITERAL_WHOLE, EJ_LITERAL_FLOAT } ej_literal_kind;

typedef struct ej_node ej_node;
typedef struct ej_func ej_func;
typedef EJ_VEC(ej_node *) ej_region;

struct ej_node {
    ej_op op;
    ej_dtype type; /* EJ_VOID if it gives no value */
    uint32_t id;
    uint32_t location; /* an index into the module's locations */
    uint32_t operand_count;
    union {
        uint32_t detail;       /* whichever of these it has, for code that copies or hashes nodes */
        uint32_t component;    /* of a value parameter, or of what a hint is about */
        uint32_t axis;         /* of an array or a loop */
        uint32_t components;   /* how many the storage has */
        uint32_t number;       /* among a func's parameters or results */
        uint32_t block_dim;    /* the threads of a CUDA block; 0 leaves it to the runtime */
        uint32_t is_repeat;    /* of a loop: see ej_node_is_repeat */
        uint32_t is_unfused;   /* a multiply and an add must round apart */
        ej_status status;      /* what a check fails with; a print that has one is a warning */
        ej_load_marker marker; /* for differentiation */
        ej_literal_kind literal;
    };
    ej_node **operands;
    ej_region *regions; /* ej_node_region_count of them */
    union {
        int64_t payload; /* whichever of these it has, likewise */
        int64_t integer; /* extended to 64 bits as its type says */
        double real;     /* already rounded to its type */
        uint32_t leaf;
        uint32_t shared_number;
        bool skips_zeroing; /* only a variable with several components may */
        ej_op update;       /* see ej_op_is_update; never sub */
        struct {
            ej_for_mode mode;
            bool allows_races;   /* the program says that the dependences of this task are meant */
            bool has_dependence; /* which has made it ordered, though it was written parallel */
        };
        const char *message; /* a format: see base/format.h */
        ej_node *target;     /* an enclosing block, loop or for */
        ej_func *callee;
        ej_hint hint;
    };
};

struct ej_func {
    const char *name; /* not unique: a func has one ej_func per specialisation */
    uint32_t id;
    uint32_t param_count;
    bool is_recursive; /* it may be called before its end, and so from earlier in `funcs` */
    bool has_tasks;    /* or repeats; its own, or a callee's */
    uint64_t
        inlined_nodes; /* for the builder's limit: its size once callees with tasks are in it */
    ej_region body;
};

/* Nodes by content: op, type, operands and the rest. Zero-initialise to begin. */
typedef struct {
    ej_node **slots;
    uint32_t count, capacity;
} ej_node_set;

/* The slot that holds a node equal to `node`, or else an empty one, which the caller must fill. */
ej_node **ej_node_set_slot(ej_node_set *set, ej_arena *arena, const ej_node *node);

typedef struct {
    ej_arena arena;
    ej_func *kernel;
    EJ_VEC(ej_func *) funcs;       /* callees first, unless they are recursive; the kernel last */
    uint32_t func_ids, node_ids;   /* bounds on the ids given so far */
    EJ_VEC(ej_leaf) leaves;        /* usage and offsets are left for the back end to fill */
    EJ_VEC(ej_type) results;       /* the kernel returns their components in order */
    EJ_VEC(ej_location) locations; /* the first is "unknown" */
    ej_node *one;                  /* the i32 */
    ej_node_set floating;          /* so that equal floating nodes are identical */
} ej_module;

ej_module *ej_module_create(void);
void ej_module_destroy(ej_module *module);

/* Leaves `copy` NULL if memory runs out. */
ej_status ej_module_clone(const ej_module *module, ej_module **copy, ej_diag *diag);

/* Covers all that decides the artifact: it includes location indices, but not their lines. */
ej_hash ej_module_hash(const ej_module *module);

/* The same, for a caller that is not under ej_call_guarded. */
ej_status ej_module_hash_guarded(const ej_module *module, ej_hash *hash, ej_diag *diag);

/* Checks the rules above, and that each value is visible where it is used. */
ej_status ej_module_verify(const ej_module *module, ej_diag *diag);

/* A function that is not yet in `funcs`. */
ej_func *ej_func_create(ej_module *module, const char *name);

/* A node that is in no region yet. The operands are copied. */
ej_node *ej_node_create(ej_module *module, ej_op op, ej_dtype type, ej_node *const *operands,
                        uint32_t operand_count);

/* Floating nodes. Constants are wrapped or rounded to their type. */
ej_node *ej_const_int(ej_module *module, ej_dtype type, int64_t value);
ej_node *ej_const_float(ej_module *module, ej_dtype type, double value);
ej_node *ej_const_number(ej_module *module, ej_dtype type, int64_t value); /* of any type */
ej_node *ej_literal_node(ej_module *module, ej_dtype type, ej_literal_kind kind, double value);
ej_node *ej_seed_node(ej_module *module);
ej_node *ej_shared_node(ej_module *module, ej_dtype type, uint32_t number, uint32_t components);
ej_node *ej_leaf_node(ej_module *module, ej_op op, uint32_t leaf, uint32_t component_or_axis);

/* The constant that an extent is, if its array's layout says; else the node. */
ej_node *ej_known_extent(const ej_module *module, const ej_node *node);

/* Where new nodes go: the end of a region. */
typedef struct {
    ej_module *module;
    ej_region *region;
    uint32_t location;
} ej_cursor;

ej_cursor ej_cursor_inside(const ej_cursor *at, ej_node *node, uint32_t region);
void ej_place(const ej_cursor *at, ej_node *node);

/* Appends a node, unless it folds (see ej_fold). */
ej_node *ej_append(const ej_cursor *at, ej_op op, ej_dtype type, ej_node *const *operands,
                   uint32_t operand_count);
#define EJ_APPEND(at, op, type, ...)                    \
    ej_append(at, op, type, (ej_node *[]){__VA_ARGS__}, \
              sizeof((ej_node *[]){__VA_ARGS__}) / sizeof(ej_node *))

ej_node *ej_append_cast(const ej_cursor *at, ej_node *value, ej_dtype type);

/* `address` is the storage, `axes` indices and the component. `value` is NULL for a load. */
ej_node *ej_append_access(const ej_cursor *at, ej_op op, ej_node *const *address, uint32_t axes,
                          ej_node *value);

/* Appends a load that only carries a marker. */
void ej_append_marker(const ej_cursor *at, ej_node *array, ej_load_marker marker);

/* Empties a region and gives what it held, for a pass that puts the nodes back one by one. */
ej_region ej_region_take(ej_region *region);

/* Appends copies of the nodes of `from`, which may belong to another module. `copies` maps ids to
 * copies: nodes that it has at the start are replaced and not copied, and the rest are added. */
void ej_append_copies(const ej_cursor *at, const ej_region *from, ej_node **copies);

/* What a pure node gives, if that is a constant or one of its operands; else NULL. */
ej_node *ej_fold(ej_module *module, ej_op op, ej_dtype type, ej_node *const *operands);

static inline uint32_t ej_node_region_count(const ej_node *node) {
    if (node->op == EJ_OP_IF) return 2;
    return node->op == EJ_OP_BLOCK || node->op == EJ_OP_TURNS || node->op == EJ_OP_LOOP ||
           node->op == EJ_OP_FOR;
}

/* Calls `visit` on every node of a region at any depth, each before those inside it. */
void ej_region_walk(const ej_region *region, void (*visit)(ej_node *node, void *user), void *user);

/* The number of nodes, at any depth. */
uint32_t ej_region_size(const ej_region *region);

static inline bool ej_node_is_const(const ej_node *node) { return node->op == EJ_OP_CONST; }
static inline bool ej_node_is_floating(const ej_node *node) {
    return ej_op_has(node->op, EJ_FLOATING);
}
static inline bool ej_node_is_of_leaf(const ej_node *node) {
    return node->op == EJ_OP_ARGUMENT || node->op == EJ_OP_ARRAY || node->op == EJ_OP_EXTENT;
}
static inline bool ej_node_has_message(const ej_node *node) {
    return node->op == EJ_OP_CHECK || node->op == EJ_OP_PRINT;
}
static inline bool ej_node_has_target(const ej_node *node) {
    return node->op == EJ_OP_INDEX || ej_op_has(node->op, EJ_EXITS);
}
static inline bool ej_node_is_loop(const ej_node *node) {
    return node->op == EJ_OP_LOOP || node->op == EJ_OP_FOR;
}

/* A loop that the runtime goes round, so that the loops directly in it can be tasks. */
static inline bool ej_node_is_repeat(const ej_node *node) {
    return node->op == EJ_OP_LOOP && node->is_repeat;
}

/* Whether its region is at the top level, if the node itself is. */
static inline bool ej_node_keeps_top_level(const ej_node *node) {
    return node->op == EJ_OP_BLOCK || ej_node_is_repeat(node);
}

/* A parallel or ordered loop. Nothing but blocks and repeats encloses one. */
static inline bool ej_node_is_task(const ej_node *node) {
    return node->op == EJ_OP_FOR && node->mode != EJ_FOR_SERIAL;
}

static inline uint32_t ej_for_axes(const ej_node *loop) { return loop->operand_count / 2; }
static inline ej_node *ej_for_begin(const ej_node *loop, uint32_t axis) {
    return loop->operands[2 * (size_t)axis];
}
static inline ej_node *ej_for_end(const ej_node *loop, uint32_t axis) {
    return loop->operands[2 * (size_t)axis + 1];
}
static inline ej_node *ej_for_index(const ej_node *loop, uint32_t axis) {
    return loop->regions[0].items[axis];
}

/* The length of a loop's last axis, or `most` if that is less or the length is not known. */
uint32_t ej_for_length_up_to(const ej_node *loop, uint32_t most);

/* Takes some axes from a task, a bit for each, and makes them a nest of serial loops round its
 * body. It must keep at least one. */
void ej_for_nest_axes(ej_module *module, ej_node *task, uint32_t axes);

/* The parts of a load, store or atomic. */
static inline ej_node *ej_access_storage(const ej_node *access) { return access->operands[0]; }
static inline bool ej_access_is_cas(const ej_node *access) {
    return access->op == EJ_OP_ATOMIC && access->update == EJ_UPDATE_CAS;
}
static inline uint32_t ej_access_axes(const ej_node *access) {
    return access->operand_count - (access->op == EJ_OP_LOAD ? 2 : 3) - ej_access_is_cas(access);
}
static inline ej_node *ej_access_index(const ej_node *access, uint32_t axis) {
    return access->operands[1 + axis];
}
static inline ej_node *ej_access_component(const ej_node *access) {
    return access->operands[1 + ej_access_axes(access)];
}
static inline ej_node *ej_access_value(const ej_node *access) {
    return access->operands[access->operand_count - 1];
}
static inline ej_node *ej_cas_expected(const ej_node *cas) {
    return cas->operands[cas->operand_count - 2];
}

/* Appends the arithmetic of an update, and gives the value that it leaves in place of `old`.
 * `operands` are those that follow the component. */
ej_node *ej_append_updated(const ej_cursor *at, ej_op update, ej_node *old,
                           ej_node *const *operands);

/* The same for an atomic, which stands for the old value. */
static inline ej_node *ej_append_atomic_result(const ej_cursor *at, ej_node *atomic) {
    return ej_append_updated(at, atomic->update, atomic,
                             atomic->operands + ej_access_axes(atomic) + 2);
}

/* Turns an atomic into a load of its place, which keeps its uses. */
static inline void ej_atomic_make_load(ej_node *atomic) {
    atomic->operand_count = ej_access_axes(atomic) + 2;
    atomic->op = EJ_OP_LOAD;
    atomic->payload = 0;
}

static inline bool ej_access_same_element(const ej_node *a, const ej_node *b) {
    for (uint32_t i = 0; i <= ej_access_axes(a); i++)
        if (a->operands[i] != b->operands[i]) return false;
    return true;
}

/* How many of `count` nodes, from the first, do the same to one component after another of one
 * element. The back end can move such a run at once. */
uint32_t ej_access_run_length(ej_node *const *nodes, uint32_t count);

static inline ej_node *ej_func_return(const ej_func *func) { return EJ_LAST(func->body); }

#endif
