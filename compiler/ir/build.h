/* The builder's state, shared by the files that implement it and by no one else.
 *
 * A value is a list of scalar nodes with a shape. A place is storage, indices and a list of
 * component numbers, so indexing and swizzling it cost nothing until it is read or written. */
#ifndef EJ_COMPILER_BUILD_H
#define EJ_COMPILER_BUILD_H

#include "compiler/ir/builder.h"

typedef struct {
    const char *name; /* NULL in a tuple */
    ej_value value;
} ej_member;

typedef EJ_VEC(ej_member) ej_members;

/* Where a value that is made from literals comes from: a variable, an argument or a parameter whose
 * type can still widen. See build_flexible.c. */
typedef struct ej_flexible {
    ej_variable_key key;
    struct ej_flexible *parameter; /* the one that it is, or that it started from; else NULL */
    uint32_t number;               /* of a parameter */
    bool has_met_float;            /* as an operand */
    ej_dtype wanted;               /* the wider type that it has been given, if any */
    ej_location store;             /* where it was given that */
} ej_flexible;

typedef struct {
    ej_value_kind kind;
    ej_type type;
    ej_node **items;   /* a number's components; a place's component numbers */
    ej_node **address; /* of a place or array: the storage, then a place's indices */
    uint32_t axes;
    const int64_t *shape; /* of a shared array; else NULL */
    const ej_node *task;  /* of a place in a variable: the task that declared it, if any */
    ej_members members;
    ej_flexible *flexible; /* NULL if its type is fixed */
} ej_entry;

/* Values that leave a region, kept until all of their siblings' types are known. */
typedef struct {
    ej_cursor at;
    ej_members values;
} ej_yield;

typedef enum { EJ_SCOPE_PLAIN, EJ_SCOPE_INLINE, EJ_SCOPE_FUNC } ej_scope_kind;

typedef struct {
    ej_scope_kind kind;
    ej_node *node; /* joins `outer` when the scope ends; a block for the body of a function */
    ej_cursor outer;
    ej_variable_key outer_body;
    bool outer_is_reachable, then_is_reachable, in_else, at_top_level;
    ej_label label;
    ej_func *func;
    ej_function declared; /* of a func, if it has been */
    ej_node *task;        /* the enclosing one, if any */
    ej_members params;
    uint32_t deepest; /* the most scopes open at once in it, as if its callees were inlined */
    EJ_VEC(ej_yield) yields;
    EJ_VEC(ej_node *) breaks;
} ej_scope;

typedef struct {
    ej_func *func;
    ej_members params, results; /* for their types */
    bool is_open;               /* it has been declared, but not ended */
    uint32_t depth;             /* of its regions, with those of its callees inside them */
} ej_signature;

typedef struct {
    const char *name, *path;
    ej_members members;
} ej_open_struct;

struct ej_builder {
    ej_options options;
    ej_module *module;
    ej_arena arena; /* for what the module does not keep */
    ej_diag error;
    ej_location location;
    ej_cursor at;
    bool is_reachable;
    ej_region dropped; /* takes unreachable code */
    ej_label labels;
    size_t components;      /* in all values so far, which the size limit covers too */
    uint64_t inlined_nodes; /* likewise, in all funcs with tasks */
    EJ_VEC(ej_entry *) values;
    EJ_VEC(ej_scope) scopes;
    EJ_VEC(ej_signature) signatures;
    EJ_VEC(ej_open_struct) structs;

    bool has_literals, widens_literals; /* whether the two steps of literals.h have work to do */
    ej_inference *inference;            /* NULL if every variable keeps its first type */
    ej_flexible literals;               /* of values that come from no variable */
    ej_variable_key body;               /* for the next variable in the innermost function */
    ej_span sharing;                    /* see ej_builder_expect_sharing */
    ej_table writers;                   /* whether a func may write an array */
};

/* Records an error if the kernel has grown past its limit. False after any error. */
bool ej_build_require_room(ej_builder *builder);

/* NULL, with an error recorded, unless the handle is valid and the builder has not failed. */
const ej_entry *ej_entry_get(ej_builder *builder, ej_value value);

/* Likewise, and reads a place, and requires a number. `role` names it in the error. */
const ej_entry *ej_entry_number(ej_builder *builder, ej_value value, const char *role);

ej_value ej_entry_add(ej_builder *builder, ej_entry entry);
ej_node **ej_entry_items(ej_builder *builder, ej_type type);

/* A number with the shape of `shape` and the dtype of `items`. */
ej_value ej_value_of_items(ej_builder *builder, ej_type shape, ej_node **items);
ej_value ej_value_of_node(ej_builder *builder, ej_node *node);
ej_value ej_value_of_members(ej_builder *builder, ej_members members);

/* Component `index` of a number, where a scalar stands for every component. */
static inline ej_node *ej_entry_item(const ej_entry *number, uint32_t index) {
    return number->items[number->type.rank ? index : 0];
}

/* The u1 node that says whether an integer scalar is nonzero; NULL after an error. */
ej_node *ej_build_condition(ej_builder *builder, ej_value condition);

/* Records an error unless the type is within the limits and, if `needs_dtype`, complete. */
bool ej_build_require_type(ej_builder *builder, ej_type type, bool needs_dtype);

/* Reads a number, and records an error unless it has the shape of `type`. */
ej_value ej_build_require_shape(ej_builder *builder, ej_value value, ej_type type);

/* For a square matrix, by elimination. The result is a float, and at least an f32. */
ej_value ej_build_large_inverse(ej_builder *builder, ej_value matrix);
ej_value ej_build_large_determinant(ej_builder *builder, ej_value matrix);

/* An operation of the composite group, on operands that are numbers. */
ej_value ej_build_composite(ej_builder *builder, ej_op op, const ej_value *operands, size_t count);

/* An operation of the thread group. */
ej_value ej_build_thread_op(ej_builder *builder, ej_op op, const ej_entry *const *numbers);

/* A zeroed variable, as a place. */
ej_value ej_build_empty_var(ej_builder *builder, ej_type type);

/* Records an error if `depth` more scopes would be too many. */
bool ej_scope_require_depth(ej_builder *builder, uint32_t depth);

/* Opens a scope around `node`, and moves the cursor into it. NULL after an error. */
ej_scope *ej_scope_open(ej_builder *builder, ej_scope_kind kind, ej_node *node);

/* Removes the innermost scope and moves the cursor out of it, but does not place its node. */
ej_scope ej_scope_close(ej_builder *builder);

void ej_build_set_reachable(ej_builder *builder, bool is_reachable);

/* Records an error unless control may pass from here out of `scope`, and marks what follows as
 * unreachable. */
void ej_scope_leave(ej_builder *builder, ej_scope *scope, const char *statement);

/* Reads values, which must be numbers. */
ej_members ej_build_read_all(ej_builder *builder, const ej_value *values, size_t count,
                             const char *role);

/* Declares variables for the scope's yields, stores each yield in them and gives them as a tuple.
 */
ej_value ej_scope_merge_yields(ej_builder *builder, const ej_scope *scope, const char *what);

/* Ends the innermost scope, which is the body of a function, and gives its results. */
ej_value ej_build_body_end(ej_builder *builder);

/* ---- Float literals (build_literal.c) ---- */

ej_node *ej_build_literal(ej_builder *builder, double value);

/* A constant of any type. If that is the default float, it leaves an untyped operand untyped. */
ej_node *ej_build_whole(ej_builder *builder, ej_dtype dtype, int64_t value);

/* Both convert a node. The first is for a conversion that the program does not spell out, and
 * leaves an untyped float untyped. After the second, it has `dtype` whatever it meets. */
ej_node *ej_build_adapt(ej_builder *builder, ej_node *node, ej_dtype dtype);
ej_node *ej_build_settle(ej_builder *builder, ej_node *node, ej_dtype dtype);

/* ej_append, for arithmetic whose operands may be literals. It may overwrite `operands`. */
ej_node *ej_build_append(ej_builder *builder, ej_op op, ej_dtype type, ej_node **operands,
                         uint32_t count);
#define EJ_BUILD(builder, op, type, ...)                           \
    ej_build_append(builder, op, type, (ej_node *[]){__VA_ARGS__}, \
                    sizeof((ej_node *[]){__VA_ARGS__}) / sizeof(ej_node *))

/* ---- Flexible variables (build_flexible.c) ---- */

/* Says where a value that has just been made comes from, and gives it back. */
ej_value ej_flexible_mark(ej_builder *builder, ej_value fresh, ej_flexible *flexible);

/* Where a value comes from that is computed from two others. Begin with the builder's `literals`.
 */
ej_flexible *ej_flexible_combine(const ej_builder *builder, ej_flexible *first,
                                 ej_flexible *second);

ej_flexible *ej_flexible_parameter(ej_builder *builder, uint32_t number);

/* `value`, which has just been read from `place`. */
ej_value ej_flexible_read(ej_builder *builder, const ej_entry *place, ej_value value);

/* Each is told of what may make a variable wider. */
void ej_flexible_note_operands(const ej_entry *const *operands, size_t count);
void ej_flexible_note_store(ej_builder *builder, const ej_entry *place, ej_dtype stored,
                            bool is_update);
void ej_flexible_note_call(ej_builder *builder, const ej_entry *parameter,
                           const ej_entry *argument);

#endif
