/* Gives float literals their types.
 *
 * A float is *untyped* if it is computed from float literals and integers alone, by way of any
 * operations, variables and funcs. It has the default type, unless it meets a wider float:
 *
 *     func mix(x, y, a) { return x * (1.0 - a) + y * a }
 *     mix(p, q, 0.3)    # where p and q are f64, so are `a` and `1.0 - a`
 *
 * Untyped values that are computed from each other form a set, which changes its type as a whole.
 * So a test and the value that it guards still agree. A func is copied for each choice of untyped
 * arguments, and a copy in which nothing changes is dropped again. */
#include "compiler/ir/literals.h"

#include <stdlib.h>

#include "compiler/ir/table.h"

/* A copy of a func for one choice of untyped parameters. */
typedef struct copy {
    ej_func *func, *original;
    struct copy *next; /* of the same original */
    bool is_classified, has_changed;
    bool is_reentered; /* by recursion, before it was classified; so its results count as typed */
} copy;

typedef struct {
    ej_literal_kind kind;   /* EJ_LITERAL_NONE if it is typed; a comparison has its operands' */
    bool is_assigned_typed; /* of a variable */
    ej_dtype met;           /* of a set's root: the wider float that the set meets, if any */
    uint32_t parent;        /* the id of a node in its set; 0 for the root */
} node_facts;

typedef struct {
    copy *as_copy, *first_copy;
} func_facts;

typedef struct {
    ej_module *module;
    ej_dtype default_fp;
    ej_arena scratch;
    EJ_VEC(node_facts) nodes; /* by id */
    EJ_VEC(func_facts) funcs; /* by id */
    ej_table copies;          /* by the original's id, and which of its parameters are untyped */
    EJ_VEC(ej_func *) done;   /* those that have been classified, callees first */
    bool has_changed;         /* by the walk that is under way */
} widener;

/* ---- Which values are untyped ---- */

static bool is_arithmetic(const ej_node *node) { return ej_ops[node->op].group <= EJ_GROUP_MATH; }

static bool is_in_variable(const ej_node *node) {
    return ej_op_has(node->op, EJ_ACCESS) && ej_access_storage(node)->op == EJ_OP_VAR;
}

static bool may_be_untyped(const ej_node *node, int depth) {
    if (node->op == EJ_OP_CAST) return !ej_dtype_is_float(node->operands[0]->type);
    if (!is_arithmetic(node))
        return is_in_variable(node) || node->op == EJ_OP_PARAM || node->op == EJ_OP_RESULT;
    for (uint32_t i = node->op == EJ_OP_SELECT; depth && i < node->operand_count; i++)
        if (!ej_node_is_const(node->operands[i]) && !may_be_untyped(node->operands[i], depth - 1))
            return false;
    return true;
}

bool ej_may_be_untyped(const ej_node *node) { return may_be_untyped(node, 3); }

/* Makes room for the facts of new nodes and funcs. */
static void grow(widener *w) {
    while (w->nodes.count < w->module->node_ids) EJ_PUSH(&w->scratch, w->nodes, (node_facts){0});
    while (w->funcs.count < w->module->func_ids) EJ_PUSH(&w->scratch, w->funcs, (func_facts){0});
}

static ej_literal_kind kind_of(const widener *w, const ej_node *node) {
    if (node->type != w->default_fp) return EJ_LITERAL_NONE;
    return ej_node_is_const(node) ? node->literal : w->nodes.items[node->id].kind;
}

static ej_literal_kind kind_of_arithmetic(const widener *w, const ej_node *node) {
    ej_literal_kind kind = EJ_LITERAL_WHOLE;
    for (uint32_t i = node->op == EJ_OP_SELECT; i < node->operand_count; i++) {
        ej_literal_kind operand = kind_of(w, node->operands[i]);
        if (!operand) return EJ_LITERAL_NONE;
        if (operand == EJ_LITERAL_FLOAT) kind = EJ_LITERAL_FLOAT;
    }
    return ej_keeps_literals(node->op, kind) ? kind : EJ_LITERAL_NONE;
}

static bool may_return_untyped(const widener *w, const ej_func *func) {
    const copy *made = w->funcs.items[func->id].as_copy;
    return made && !made->is_reentered;
}

/* What the callee returns as this result, or NULL if that counts as typed. */
static ej_node *returned_as(const widener *w, const ej_node *result) {
    const ej_func *callee = result->operands[0]->callee;
    return may_return_untyped(w, callee) ? ej_func_return(callee)->operands[result->number] : NULL;
}

static void classify(widener *w, ej_func *func);

static copy *make_copy(widener *w, ej_func *original) {
    copy *made = EJ_NEW(&w->scratch, copy, 1);
    ej_func *func = ej_func_create(w->module, original->name);
    func->param_count = original->param_count;
    func->has_tasks = original->has_tasks;
    func->is_recursive = original->is_recursive;
    ej_node **copies = (ej_node **)ej_heap_alloc(w->module->node_ids * sizeof *copies);
    ej_append_copies(&(ej_cursor){w->module, &func->body, 0}, &original->body, copies);
    free((void *)copies);
    grow(w);
    *made = (copy){func, original, w->funcs.items[original->id].first_copy};
    return w->funcs.items[original->id].first_copy = w->funcs.items[func->id].as_copy = made;
}

/* Points a call at the copy that suits its arguments. */
static void choose_copy(widener *w, ej_node *call) {
    if (w->module->node_ids > EJ_MAX_NODES) return;
    const copy *earlier = w->funcs.items[call->callee->id].as_copy;
    ej_func *original = earlier ? earlier->original : call->callee;
    ej_bytes key = {0};
    ej_write_u32(&key, original->id);
    for (uint32_t i = 0; i < call->operand_count; i++)
        ej_write_u32(&key, kind_of(w, call->operands[i]));
    copy **slot = (copy **)ej_table_slot(&w->scratch, &w->copies, ej_bytes_span(&key));
    ej_bytes_fini(&key);
    if (!*slot) {
        ej_func *func = (*slot = make_copy(w, original))->func;
        for (uint32_t i = 0; i < call->operand_count; i++)
            w->nodes.items[func->body.items[i]->id].kind = kind_of(w, call->operands[i]);
        classify(w, func);
        (*slot)->is_classified = true;
    } else if (!(*slot)->is_classified) {
        (*slot)->is_reentered = (*slot)->has_changed = true;
    }
    call->callee = (*slot)->func;
}

static void classify_node(ej_node *node, void *user) {
    widener *w = user;
    if (node->op == EJ_OP_CALL) choose_copy(w, node);
    node_facts *facts = &w->nodes.items[node->id];
    if (is_arithmetic(node)) {
        facts->kind = kind_of_arithmetic(w, node);
    } else if (node->type != w->default_fp && node->op != EJ_OP_STORE) {
        return;
    } else if (node->op == EJ_OP_CAST) {
        if (!ej_dtype_is_float(node->operands[0]->type)) facts->kind = EJ_LITERAL_WHOLE;
    } else if (node->op == EJ_OP_RESULT) {
        facts->kind = returned_as(w, node) ? kind_of(w, returned_as(w, node)) : EJ_LITERAL_NONE;
    } else if (node->op == EJ_OP_VAR) {
        facts->kind = facts->is_assigned_typed ? EJ_LITERAL_NONE : EJ_LITERAL_FLOAT;
    } else if (is_in_variable(node)) {
        node_facts *variable = &w->nodes.items[ej_access_storage(node)->id];
        if (variable->kind && node->op != EJ_OP_LOAD && !kind_of(w, ej_access_value(node))) {
            *variable = (node_facts){.is_assigned_typed = true};
            w->has_changed = true;
        }
        facts->kind = variable->kind;
    }
}

/* A variable counts as untyped until a typed value is stored in it, which may be after a load. */
static void classify(widener *w, ej_func *func) {
    bool caller_has_changed = w->has_changed;
    do {
        w->has_changed = false;
        ej_region_walk(&func->body, classify_node, w);
    } while (w->has_changed);
    w->has_changed = caller_has_changed;
    EJ_PUSH(&w->scratch, w->done, func);
}

/* ---- Sets ---- */

/* Node 0 is the module's constant 1, which is in no set. */
static node_facts *root_of(const widener *w, const ej_node *node) {
    node_facts *facts = &w->nodes.items[node->id];
    while (facts->parent) {
        node_facts *parent = &w->nodes.items[facts->parent];
        if (parent->parent) facts->parent = parent->parent;
        facts = parent;
    }
    return facts;
}

static void meet(node_facts *root, ej_dtype dtype) {
    if (dtype && (!root->met || ej_dtype_is_wider_float(dtype, root->met))) root->met = dtype;
}

static void join(widener *w, const ej_node *a, const ej_node *b) {
    node_facts *root = root_of(w, a), *other = root_of(w, b);
    if (root == other) return;
    other->parent = (uint32_t)(root - w->nodes.items);
    meet(root, other->met);
}

/* The untyped node whose type an operand must have, or NULL if there is none. */
static const ej_node *receiver_of(const widener *w, const ej_node *node, uint32_t operand) {
    if (node->op == EJ_OP_CALL) {
        node = node->callee->body.items[operand];
    } else if (is_arithmetic(node) ? node->op == EJ_OP_SELECT && !operand
                                   : !is_in_variable(node) || node->op == EJ_OP_LOAD ||
                                         operand + 1 < node->operand_count) {
        return NULL;
    }
    return w->nodes.items[node->id].kind ? node : NULL;
}

static void connect(ej_node *node, void *user) {
    widener *w = user;
    if (w->nodes.items[node->id].kind && is_in_variable(node))
        join(w, ej_access_storage(node), node);
    if (w->nodes.items[node->id].kind && node->op == EJ_OP_RESULT)
        join(w, returned_as(w, node), node);
    if (node->op == EJ_OP_CAST && kind_of(w, node->operands[0]) &&
        ej_dtype_is_wider_float(node->type, w->default_fp))
        meet(root_of(w, node->operands[0]), node->type);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const ej_node *receiver = receiver_of(w, node, i);
        if (receiver && !ej_node_is_const(node->operands[i])) join(w, receiver, node->operands[i]);
    }
}

/* ---- Changing types ---- */

static ej_dtype type_of_set(const widener *w, const ej_node *node) {
    return root_of(w, node)->met ?: w->default_fp;
}

static void retype_operand(widener *w, const ej_func *func, const ej_cursor *at, ej_node *node,
                           uint32_t position) {
    ej_node *operand = node->operands[position];
    bool is_untyped =
        ej_node_is_const(operand) ? operand->literal : w->nodes.items[operand->id].kind;
    if (!is_untyped || !ej_dtype_is_float(operand->type) || operand->op == EJ_OP_VAR ||
        node->op == EJ_OP_CAST)
        return;
    bool goes_to_caller = node->op == EJ_OP_RETURN && may_return_untyped(w, func);
    const ej_node *receiver = goes_to_caller ? operand : receiver_of(w, node, position);
    node->operands[position] =
        ej_append_cast(at, operand, receiver ? type_of_set(w, receiver) : w->default_fp);
    w->has_changed |= node->operands[position] != operand;
}

static void retype(widener *w, const ej_func *func, ej_region *region) {
    ej_region nodes = ej_region_take(region);
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        ej_cursor at = {w->module, region, node->location};
        for (uint32_t i = 0; i < node->operand_count; i++) retype_operand(w, func, &at, node, i);
        if (kind_of(w, node) && root_of(w, node)->met) {
            node->type = type_of_set(w, node);
            w->has_changed = true;
        }
        const copy *callee =
            node->op == EJ_OP_CALL ? w->funcs.items[node->callee->id].as_copy : NULL;
        if (callee && !callee->has_changed) node->callee = callee->original;
        if (callee) w->has_changed |= callee->has_changed;
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            retype(w, func, &node->regions[i]);
        ej_place(&at, node);
    }
}

/* Puts each copy that has changed after its original, so callees still come first. */
static void list_copies(widener *w) {
    ej_module *module = w->module;
    __typeof__(module->funcs) originals = module->funcs;
    module->funcs = (__typeof__(originals)){0};
    EJ_EACH(original, originals) {
        EJ_PUSH(&module->arena, module->funcs, *original);
        for (const copy *made = w->funcs.items[(*original)->id].first_copy; made; made = made->next)
            if (made->has_changed) EJ_PUSH(&module->arena, module->funcs, made->func);
    }
}

bool ej_widen_literals(ej_module *module, ej_dtype default_fp) {
    widener w = {module, default_fp};
    grow(&w);
    classify(&w, module->kernel);
    bool has_room = module->node_ids <= EJ_MAX_NODES;
    if (has_room) {
        EJ_EACH(func, w.done) ej_region_walk(&(*func)->body, connect, &w);
        EJ_EACH(func, w.done) {
            w.has_changed = false;
            retype(&w, *func, &(*func)->body);
            copy *made = w.funcs.items[(*func)->id].as_copy;
            if (made) made->has_changed |= w.has_changed;
        }
        list_copies(&w);
    }
    ej_arena_fini(&w.scratch);
    return has_room;
}

/* ---- Rounding ---- */

static bool changes_nothing(const ej_node *node) {
    return node->op == EJ_OP_CAST && node->operands[0]->type == node->type;
}

static void round_region(ej_module *module, ej_region *region) {
    uint32_t kept = 0;
    EJ_EACH(item, *region) {
        ej_node *node = *item;
        for (uint32_t i = 0; i < node->operand_count; i++) {
            const ej_node *operand = node->operands[i];
            if (changes_nothing(operand))
                node->operands[i] = operand->operands[0];
            else if (ej_node_is_literal(operand))
                node->operands[i] = ej_const_float(module, operand->type, operand->real);
        }
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            round_region(module, &node->regions[i]);
        if (!changes_nothing(node)) region->items[kept++] = node;
    }
    region->count = kept;
}

void ej_round_literals(ej_module *module) {
    EJ_EACH(func, module->funcs) round_region(module, &(*func)->body);
}
