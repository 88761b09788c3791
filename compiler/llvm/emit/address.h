/* Where accesses go. */
#ifndef EJ_COMPILER_EMIT_ADDRESS_H
#define EJ_COMPILER_EMIT_ADDRESS_H

#include "compiler/llvm/emit/value.h"

/* Where an access goes: lane i uses `base + i * step + offsets[i]`, in units of `unit`. */
typedef struct {
    LLVMValueRef base, offsets; /* `offsets` is NULL unless `step` is 0 */
    LLVMValueRef first;         /* how far `base` is from the start of the storage */
    int64_t step;
    LLVMTypeRef unit;
    uint32_t alignment;
    LLVMValueRef alias_tag;
    bool is_constant; /* nothing writes there during the launch */
} ej_address;

ej_address ej_emit_address(ej_emitter *e, const ej_node *access, const ej_node *component);
LLVMValueRef ej_emit_lane_offsets(ej_emitter *e, const ej_address *address); /* from `base` */
LLVMValueRef ej_emit_pointers(ej_emitter *e, const ej_address *address);     /* one for each lane */

/* Of each component of a variable. A varying one keeps the lanes of each together. */
uint32_t ej_emit_copies(const ej_emitter *e, const ej_node *variable);

#endif
