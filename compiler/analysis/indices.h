/* The affine form of every integer in a module, and the way back from a form to IR. */
#ifndef EJ_COMPILER_INDICES_H
#define EJ_COMPILER_INDICES_H

#include "compiler/analysis/affine.h"
#include "compiler/analysis/effects.h"

typedef struct ej_indices ej_indices;

/* With `effects`, the forms see through memory and calls where they can: a load of what its loop
 * never writes is as invariant as its address, and a call's result is the callee's form of it.
 * Without, every invariant symbol is a node that is visible before its loop. */
ej_indices *ej_indices_create(const ej_module *module, ej_effects *effects, ej_arena *arena);
ej_algebra *ej_indices_algebra(const ej_indices *indices);

/* The form of an integer node. It also takes pure nodes that were made after the analysis. */
const ej_affine *ej_indices_form(ej_indices *indices, const ej_node *node);

/* Whether two nodes of any type are sure to have the same value, where both are visible. */
bool ej_indices_are_equal(ej_indices *indices, const ej_node *a, const ej_node *b);

/* Of a node of any type. */
ej_variation ej_indices_variation(ej_indices *indices, const ej_node *node);

/* How deep a `for` is among the loops of its function, from 1. */
uint32_t ej_indices_depth(ej_indices *indices, const ej_node *loop);

/* Whether a node may depend on the counter of a `for` round it. */
bool ej_indices_depend(ej_indices *indices, const ej_node *node, const ej_node *counter);

/* Begins a rewrite that takes the callee's forms to the caller's: see ej_affine_rewrite. */
void ej_indices_begin_call(ej_indices *indices, const ej_node *call);

/* If a term is a symbol that `varies`, times others that do not, gives that symbol and sets the
 * rest, as an i64, in `factor`. If none varies it gives NULL. If several do, they are the symbol.
 */
typedef bool ej_varies(const ej_affine *form, const void *user);
const ej_affine *ej_term_split(ej_algebra *algebra, ej_term term, ej_varies *varies,
                               const void *user, const ej_affine **factor);

/* Turns forms back into nodes, at a cursor. Set its first two members, and zero the rest. */
typedef struct {
    ej_arena *arena;
    const bool *is_visible; /* at the cursor, by node id; NULL if every symbol's node is */
    ej_cursor at;
    uint32_t stamp;
    EJ_VEC(struct ej_built_form) known; /* by the forms' ids */
} ej_form_builder;

/* Forgets all nodes so far, for a new cursor. */
void ej_form_builder_move(ej_form_builder *builder, ej_cursor at);

/* Says that a node, which is visible at the cursor, has this form. */
void ej_form_builder_offer(ej_form_builder *builder, const ej_affine *form, ej_node *node);

/* A node with the form's value, or NULL if that needs a symbol which is not visible. */
ej_node *ej_form_build(ej_form_builder *builder, const ej_affine *form);

#endif
