/* What the emitter does in its own way for x86. */
#ifndef EJ_COMPILER_X86_H
#define EJ_COMPILER_X86_H

#include "compiler/llvm/emit/address.h"

/* The high halves of the products of 32 unsigned numbers of 16 bits. */
LLVMValueRef ej_x86_multiply_high(ej_emitter *e, LLVMValueRef a, LLVMValueRef b);

/* To 14 bits, for a vector of f32 that fills a register of any size. */
LLVMValueRef ej_x86_estimate_rsqrt(ej_emitter *e, LLVMValueRef x);

/* For 4 or more f32: each rounded toward zero to an i32, or the least i32 if it does not fit. */
LLVMValueRef ej_x86_truncate(ej_emitter *e, LLVMValueRef x);

/* The forms `words` and `quads`. */
LLVMValueRef ej_emit_gather_from_words(ej_emitter *e, const ej_address *address);
void ej_emit_gather_quads(ej_emitter *e, const ej_node *node, uint32_t count,
                          LLVMValueRef *components);

#endif
