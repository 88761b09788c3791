/* Variables, loads and stores, in each form that a plan can give them. */
#ifndef EJ_COMPILER_EMIT_MEMORY_H
#define EJ_COMPILER_EMIT_MEMORY_H

#include "compiler/llvm/emit/address.h"

LLVMValueRef ej_emit_var(ej_emitter *e, const ej_node *node);

/* Loads a value of `type`, or else stores `value`, at one pointer or at a vector of them. */
LLVMValueRef ej_emit_transfer(ej_emitter *e, const ej_address *address, LLVMValueRef pointer,
                              LLVMValueRef mask, LLVMTypeRef type, LLVMValueRef value);

/* Each emits a group of accesses, and gives how many that was. */
uint32_t ej_emit_loads(ej_emitter *e, ej_node *const *nodes);
uint32_t ej_emit_stores(ej_emitter *e, ej_node *const *nodes);

/* ---- interleave.c: the contiguous, strided and interleaved forms ---- */

/* Loads or stores, as `access` does, the first `count` of each lane's `span` components. */
void ej_emit_interleaved(ej_emitter *e, const ej_node *access, const ej_address *address, int span,
                         LLVMValueRef *parts, uint32_t count);

/* ---- tile.c: the transposed form ---- */

LLVMValueRef ej_emit_tiled_load(ej_emitter *e, const ej_node *node);
void ej_emit_tiled_store(ej_emitter *e, const ej_node *node);

#endif
