/* Atomics, in each form that a plan can give them. */
#ifndef EJ_COMPILER_EMIT_ATOMIC_H
#define EJ_COMPILER_EMIT_ATOMIC_H

#include "compiler/llvm/emit/address.h"

/* Emits a group of atomics, and gives how many that was. */
uint32_t ej_emit_atomics(ej_emitter *e, ej_node *const *nodes);

/* An atomic instruction for each lane. Gives the old values. */
LLVMValueRef ej_emit_each_update(ej_emitter *e, const ej_node *node);

/* One atomic other than a cas, on scalars as they are in memory. */
LLVMValueRef ej_emit_update(ej_emitter *e, const ej_node *node, LLVMValueRef pointer,
                            LLVMValueRef value);

/* ---- reduction.c ---- */

/* Folds an atomic's values into its register. */
void ej_emit_accumulate(ej_emitter *e, const ej_node *node);

/* The total of an atomic's values over the lanes that are on. */
LLVMValueRef ej_emit_folded(ej_emitter *e, const ej_node *node);

/* Empties the lanes of each sum in blocks into its f64. */
void ej_emit_end_sum_block(ej_emitter *e);

/* The value that an op leaves others unchanged by; and the op's total of a value's lanes. */
LLVMValueRef ej_emit_identity(ej_op op, ej_dtype dtype, LLVMTypeRef type);
LLVMValueRef ej_emit_across(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef value);

/* If `whole_block`, every thread of the CUDA block comes here, and one applies their total. */
void ej_emit_flush_reductions(ej_emitter *e, bool whole_block);

/* ---- scatter.c: adds to the thread's private copy of an array ---- */

void ej_emit_batched(ej_emitter *e, ej_node *const *nodes, uint32_t width);
void ej_emit_merged(ej_emitter *e, const ej_node *atomic);

/* Applies the scatters so far. Call it before control or the mask changes. */
void ej_emit_flush_scatters(ej_emitter *e);

#endif
