/* Arithmetic (arith.c), casts to integers (saturate.c), math functions (math.c), and those of them
 * that are in line (formula.c). */
#ifndef EJ_COMPILER_EMIT_ARITH_H
#define EJ_COMPILER_EMIT_ARITH_H

#include "compiler/llvm/emit/value.h"

LLVMValueRef ej_emit_pure(ej_emitter *e, const ej_node *node);

/* The first gives any value for a float that the integer type cannot hold. The second is the
 * language's cast from a float to an integer other than u1. */
LLVMValueRef ej_emit_convert(ej_emitter *e, LLVMValueRef value, ej_dtype from, ej_dtype to);
LLVMValueRef ej_emit_saturating_cast(ej_emitter *e, LLVMValueRef x, ej_dtype from, ej_dtype to);

/* An arithmetic or math op on scalars, or on vectors of any one length. `dtype` is the operands'.
 */
LLVMValueRef ej_emit_operation(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a,
                               LLVMValueRef b);

/* For f32 and f64: the math ops, raw_mod and rsqrt. */
LLVMValueRef ej_emit_math(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef a, LLVMValueRef b);

/* `is_wrong` tells the lanes that a formula does not serve. For pow, those are where x is not
 * positive, where x or the result is near an end of the range, and where y is too large for
 * its accuracy; for fmod, where the quotient is huge or an operand is not finite. */
LLVMValueRef ej_emit_tanh(ej_emitter *e, ej_dtype dtype, LLVMValueRef x);
LLVMValueRef ej_emit_pow(ej_emitter *e, ej_dtype dtype, LLVMValueRef x, LLVMValueRef y,
                         LLVMValueRef *is_wrong);
LLVMValueRef ej_emit_fmod(ej_emitter *e, ej_dtype dtype, LLVMValueRef x, LLVMValueRef y,
                          LLVMValueRef *is_wrong);

#endif
