/* What the files of this folder share. */
#ifndef EJ_COMPILER_AD_H
#define EJ_COMPILER_AD_H

#include "compiler/analysis/indices.h"
#include "compiler/autodiff/autodiff.h"

typedef struct {
    ej_module *module;
    const ej_ad_request *request;
    const ej_options *options;
    ej_diag *diag;
    ej_arena scratch;
    uint32_t primal_ids; /* a bound on those of the kernel, once it is structured */
    bool *is_active;     /* by id: a value or variable through which a derivative passes */
} ej_ad;

/* Fails at a node's location. */
ej_status ej_ad_refuse(const ej_ad *ad, const ej_node *node, ej_status status, const char *format,
                       ...) __attribute__((format(printf, 4, 5)));

/* The array that holds the derivative of what this access reaches, or NULL. */
ej_node *ej_ad_derivative_array(const ej_ad *ad, const ej_node *access);

static inline const char *ej_ad_path(const ej_ad *ad, const ej_node *access) {
    return ad->module->leaves.items[ej_access_storage(access)->leaf].path;
}

/* A leaf that names the memory of an access to an array. */
static inline uint32_t ej_ad_memory(const ej_ad *ad, const ej_node *access) {
    return ej_leaf_memory(ad->module->leaves.items, ej_access_storage(access)->leaf);
}

static inline bool ej_ad_is_access(const ej_node *node, ej_op storage) {
    return ej_op_has(node->op, EJ_ACCESS) && ej_access_storage(node)->op == storage;
}

static inline bool ej_ad_writes(const ej_node *node, ej_op storage) {
    return ej_ad_is_access(node, storage) && node->op != EJ_OP_LOAD;
}

/* Whether it replaces an element of an array, as opposed to reading it or adding to it. */
static inline bool ej_ad_assigns(const ej_node *node) {
    return ej_ad_writes(node, EJ_OP_ARRAY) &&
           (node->op == EJ_OP_STORE || node->update != EJ_OP_ADD);
}

static inline ej_node *ej_ad_i32(const ej_cursor *at, int64_t value) {
    return ej_const_int(at->module, EJ_I32, value);
}

static inline ej_node *ej_ad_variable(const ej_cursor *at, ej_dtype type, uint32_t components) {
    ej_node *variable = ej_append(at, EJ_OP_VAR, type, NULL, 0);
    variable->components = components;
    return variable;
}

/* A scalar variable's value, and a store to it. */
static inline ej_node *ej_ad_get(const ej_cursor *at, ej_node *variable) {
    return EJ_APPEND(at, EJ_OP_LOAD, variable->type, variable, ej_ad_i32(at, 0));
}
static inline void ej_ad_set(const ej_cursor *at, ej_node *variable, ej_node *value) {
    EJ_APPEND(at, EJ_OP_STORE, EJ_VOID, variable, ej_ad_i32(at, 0), value);
}

/* `a op b`, in the type of `a`. */
static inline ej_node *ej_ad_binary(const ej_cursor *at, ej_op op, ej_node *a, ej_node *b) {
    return EJ_APPEND(at, op, ej_op_has(op, EJ_COMPARES) ? EJ_U1 : a->type, a, b);
}
static inline ej_node *ej_ad_with(const ej_cursor *at, ej_op op, ej_node *a, int64_t constant) {
    return ej_ad_binary(at, op, a, ej_const_number(at->module, a->type, constant));
}

/* The same f32 or f64, with no derivative. */
static inline ej_node *ej_ad_constant(const ej_cursor *at, ej_node *value) {
    ej_node *bits = EJ_APPEND(at, EJ_OP_BIT_CAST, value->type == EJ_F64 ? EJ_I64 : EJ_I32, value);
    return EJ_APPEND(at, EJ_OP_BIT_CAST, value->type, bits);
}

/* Where NULL stands for zero. */
static inline ej_node *ej_ad_sum(const ej_cursor *at, ej_node *a, ej_node *b) {
    return a && b ? ej_ad_binary(at, EJ_OP_ADD, a, b) : a ?: b;
}

/* An access of another storage at the same address. An atomic adds. */
static inline ej_node *ej_ad_access(const ej_cursor *at, ej_op op, ej_node *storage,
                                    const ej_node *like, ej_node *value) {
    ej_node *access = ej_append_access(at, op, like->operands, ej_access_axes(like), value);
    access->operands[0] = storage;
    if (op == EJ_OP_ATOMIC) access->update = EJ_OP_ADD;
    return access;
}

/* A serial loop that is in no region yet, with a cursor after its index. */
static inline ej_node *ej_ad_begin_loop(const ej_cursor *at, ej_node *begin, ej_node *end,
                                        ej_cursor *inside) {
    ej_node *loop = ej_node_create(at->module, EJ_OP_FOR, EJ_VOID, (ej_node *[]){begin, end}, 2);
    loop->mode = EJ_FOR_SERIAL;
    loop->location = at->location;
    *inside = ej_cursor_inside(at, loop, 0);
    ej_append(inside, EJ_OP_INDEX, begin->type, NULL, 0)->target = loop;
    return loop;
}

/* A copy with empty regions, which is in no region yet. `copies` has those of its operands, by id.
 */
static inline ej_node *ej_ad_duplicate(ej_module *module, const ej_node *node,
                                       ej_node *const *copies) {
    ej_node *copy =
        ej_node_create(module, node->op, node->type, node->operands, node->operand_count);
    for (uint32_t i = 0; i < node->operand_count; i++)
        if (!ej_node_is_floating(node->operands[i]))
            copy->operands[i] = copies[node->operands[i]->id];
    copy->location = node->location;
    copy->detail = node->detail;
    copy->payload = node->payload;
    if (ej_node_has_target(node)) copy->target = copies[node->target->id];
    return copy;
}

/* Whether a node's value comes from outside the kernel's arithmetic. */
static inline bool ej_ad_is_input(const ej_node *node) {
    return ej_ad_is_access(node, EJ_OP_ARRAY) || ej_ad_is_access(node, EJ_OP_SHARED) ||
           node->op == EJ_OP_RANDOM || node->op == EJ_OP_CALL ||
           ej_ops[node->op].group == EJ_GROUP_THREAD;
}

/* Of those, only a load of an array can be had again. */
static inline bool ej_ad_is_repeatable(const ej_node *input) {
    return input->op == EJ_OP_LOAD && ej_ad_is_access(input, EJ_OP_ARRAY);
}

/* Whether `next` does the same to a later component of the same element of an array. The back end
 * moves such a run at once, so nothing should come between. */
static inline bool ej_ad_continues_run(const ej_node *node, const ej_node *next) {
    return ej_ad_is_access(node, EJ_OP_ARRAY) && next->op == node->op &&
           ej_access_same_element(node, next) && ej_node_is_const(ej_access_component(node)) &&
           ej_node_is_const(ej_access_component(next)) &&
           ej_access_component(next)->integer > ej_access_component(node)->integer &&
           (next->op != EJ_OP_ATOMIC || ej_access_value(next)->op != EJ_OP_ATOMIC);
}

static inline uint32_t ej_ad_end_of_run(const ej_region *region, uint32_t first) {
    uint32_t end = first + 1;
    while (end < region->count && ej_ad_continues_run(region->items[end - 1], region->items[end]))
        end++;
    return end;
}

/* Gives whether the node stays in a run of the kernel that changes nothing. An atomic on an array
 * becomes a load, which stands in for its result. */
static inline bool ej_ad_drop_effect(ej_node *node) {
    if (ej_ad_writes(node, EJ_OP_ARRAY) && node->op == EJ_OP_ATOMIC) ej_atomic_make_load(node);
    return node->op != EJ_OP_PRINT && node->op != EJ_OP_CHECK && node->op != EJ_OP_RETURN &&
           !ej_ad_writes(node, EJ_OP_ARRAY);
}

/* Faults with a message of the module's arena, unless the condition holds. */
static inline void ej_ad_check(const ej_cursor *at, ej_node *condition, char *message) {
    for (char *c = message; *c; c++) /* it is a format, and a path may hold a dict's key */
        if (*c == '%') *c = '?';
    ej_node *check = EJ_APPEND(at, EJ_OP_CHECK, EJ_VOID, condition);
    check->message = message;
    check->status = EJ_ERROR_ASSERTION;
}

/* ---- rules.c ---- */

/* Whether the node's value has a derivative with respect to that operand. */
bool ej_ad_has_rule(const ej_node *node, uint32_t operand);

/* `seed` times that derivative, in the type of `seed`, or NULL for zero. It serves both modes. */
ej_node *ej_ad_apply_rule(const ej_cursor *at, const ej_node *node, uint32_t operand,
                          ej_node *seed);

/* The same with no guard for a seed of zero, so that the result has its own true derivative. */
ej_node *ej_ad_apply_bare_rule(const ej_cursor *at, const ej_node *node, uint32_t operand,
                               ej_node *seed);

static inline bool ej_ad_is_factor(const ej_node *node) {
    return node->op == EJ_OP_HINT && node->hint >= EJ_HINT_VALUES;
}

/* The number of rows in a factor's matrix. Its hint has its own value and n others, and two
 * matrices, or three for an SVD. No two of those sums are equal. */
static inline uint32_t ej_ad_factor_rows(const ej_node *factor) {
    uint32_t n = 2, count = factor->operand_count;
    while (count > 1 + n + 2 * n * n && count != 1 + n + 3 * n * n) n++;
    return n;
}

/* Leaves the value of each hint, once the rules have been applied. */
void ej_ad_drop_hints(const ej_region *region);

/* ---- spectral.c ---- */

/* Gives the factors of each decomposition their derivatives. */
void ej_ad_link_factors(ej_ad *ad);

/* ---- prepare.c ---- */

/* Leaves one simplified function. Only a cut may still call funcs, which recurse. */
ej_status ej_ad_prepare(ej_ad *ad);

/* Fills `is_active`. The second also refuses what has no derivative. */
void ej_ad_mark_active(ej_ad *ad);
ej_status ej_ad_find_active(ej_ad *ad);

/* The first node in a region that assigns an array with a derivative, or NULL. */
const ej_node *ej_ad_first_assignment(const ej_ad *ad, const ej_region *region);

/* ---- structure.c ---- */

/* Leaves no block and no continue, and a break only under the last node of its own loop. The axes
 * of a task along which its iterations may depend on each other run in order. */
void ej_ad_structure(ej_ad *ad);

/* Makes any `for` a nest of serial ones. */
void ej_ad_make_serial(ej_module *module, ej_node *loop);

/* ---- flows.c ---- */

void ej_ad_write_flows(ej_ad *ad, ej_bytes *out);

/* ---- live.c ---- */

/* By id: whether the kernel's effects depend on the node. */
bool *ej_ad_find_live(ej_ad *ad);
void ej_ad_sweep(ej_ad *ad);

/* By id: whether the node helps to decide if, or where, an access that is marked runs. */
bool *ej_ad_find_deciders(ej_ad *ad, const ej_region *region, const uint8_t *marks);

/* ---- overwrite.c, conflicts.c and rehearsal.c ---- */

#define EJ_AD_OVERWRITES \
    "this overwrites a value of `%s` that the gradient needs; write to another array or element"

/* `is_needed` tells, by id, the loads that a gradient repeats. It may use up both that and `primal`
 * to put checks ahead of a reverse kernel. */
ej_status ej_ad_refuse_overwrites(ej_ad *ad, ej_region *primal, bool *is_needed);

/* The forms of a module whose kernel has this body. */
ej_indices *ej_ad_indices_of(ej_ad *ad, const ej_region *body);

/* Where a load and a later write may meet: only within an iteration of a parallel loop, or
 * anywhere. */
enum { EJ_CONFLICT_IN_ITERATION = 1, EJ_CONFLICT_IN_KERNEL = 2 };

/* Adds those to `conflicts`, at the ids of both accesses. */
ej_status ej_ad_find_conflicts(ej_ad *ad, const ej_region *primal, const bool *is_needed,
                               uint8_t *conflicts);

/* Appends code that faults if they do meet. It leaves dead code for a sweep. */
void ej_ad_rehearse(ej_ad *ad, const ej_region *primal, const uint8_t *conflicts, ej_region *into);

/* ---- ledger.c ---- */

/* Makes the kernel keep the ledger, and sweeps a reverse one. `origins` gives, by id, the load of
 * `primal` that a node is the counted repeat of; or it is NULL, and the kernel is `primal`. */
void ej_ad_keep_ledger(ej_ad *ad, const ej_region *primal, const bool *is_needed,
                       ej_node *const *origins);

/* ---- forward.c and reverse.c ---- */

void ej_ad_forward(ej_ad *ad);
ej_status ej_ad_reverse(ej_ad *ad);

#endif
