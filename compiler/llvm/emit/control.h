/* Regions, branches and loops. */
#ifndef EJ_COMPILER_EMIT_CONTROL_H
#define EJ_COMPILER_EMIT_CONTROL_H

#include "compiler/llvm/emit/value.h"

/* Gives a node its value, and passes that on if later tasks use it. */
void ej_emit_define(ej_emitter *e, const ej_node *node, LLVMValueRef value);

/* Emits the first of `nodes` and any that the plan groups with it, and gives how many it emitted.
 */
uint32_t ej_emit_next(ej_emitter *e, ej_node *const *nodes);
void ej_emit_nodes(ej_emitter *e, const ej_region *nodes);

/* A block, or one vector of the iterations of a task whose indices have their values. */
void ej_emit_block(ej_emitter *e, const ej_node *node);

/* ---- keys.c ---- */

/* Whether, for some pair of the keys of a `turns`, one lane that is on has the first equal to
 * another lane's second. It may say so when they do not. */
LLVMValueRef ej_emit_keys_meet(ej_emitter *e, const ej_node *turns);

#endif
