/* Loops through more memory than the caches hold. They ask ahead, since the CPU's own prefetcher
 * stops at each page and follows few streams; and they store without first reading. */
#ifndef EJ_COMPILER_EMIT_PREFETCH_H
#define EJ_COMPILER_EMIT_PREFETCH_H

#include "compiler/llvm/emit/address.h"

/* Whether the task has at least so many iterations. */
LLVMValueRef ej_emit_has_iterations(ej_emitter *e, int64_t least);

/* Asks for the cache line that is so far past `pointer`, which need not exist. */
void ej_emit_prefetch(ej_emitter *e, LLVMValueRef pointer, int64_t distance_bytes);

/* Prefetches as the plan says, for lanes that are `span` components apart and go upwards. */
void ej_emit_planned_prefetch(ej_emitter *e, const ej_node *access, const ej_address *address,
                              uint32_t span);

/* Stores vectors that have no gaps between them past the caches, where the plan says so. Gives the
 * block to rejoin after the usual store, or NULL if there is only that one. */
LLVMBasicBlockRef ej_emit_store_past_caches(ej_emitter *e, const ej_node *store,
                                            const ej_address *address, const LLVMValueRef *pieces,
                                            uint32_t count);

#endif
