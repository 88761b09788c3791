/* The emitter's vocabulary: types, constants, values across lanes, masks, variables and calls. */
#ifndef EJ_COMPILER_EMIT_VALUE_H
#define EJ_COMPILER_EMIT_VALUE_H

#include "compiler/llvm/emit/emitter.h"

LLVMTypeRef ej_emit_type(const ej_emitter *e, ej_dtype dtype);
LLVMTypeRef ej_emit_wide_type(const ej_emitter *e, LLVMTypeRef scalar); /* a vector, with lanes */
LLVMTypeRef ej_emit_type_like(LLVMValueRef shape, LLVMTypeRef scalar);
LLVMTypeRef ej_emit_node_type(const ej_emitter *e, ej_dtype dtype, int32_t stride);
uint32_t ej_emit_length(LLVMValueRef value); /* 0 for a scalar */

/* Constants of a scalar or vector type. */
LLVMValueRef ej_emit_int(LLVMTypeRef type, int64_t value);
LLVMValueRef ej_emit_real(LLVMTypeRef type, double value);
LLVMValueRef ej_emit_ramp(const ej_emitter *e, LLVMTypeRef scalar, int64_t step);

int32_t ej_emit_stride(const ej_emitter *e, const ej_node *node);

/* A node's value as it is kept, and as a vector (with one lane, the same). */
LLVMValueRef ej_emit_value(ej_emitter *e, const ej_node *node);
LLVMValueRef ej_emit_wide(ej_emitter *e, const ej_node *node);
LLVMValueRef ej_emit_as(ej_emitter *e, const ej_node *node, int32_t stride);
LLVMValueRef ej_emit_splat(ej_emitter *e, LLVMValueRef scalar, uint32_t length);

/* Components `first`, `first + step`, ... of the concatenation of two vectors; `b` may be NULL. */
LLVMValueRef ej_emit_slice(ej_emitter *e, LLVMValueRef a, LLVMValueRef b, int first, int step,
                           uint32_t count);

/* A vector whose lane i is component picks[i] of the vectors one after another; for -1, any. */
LLVMValueRef ej_emit_pick(ej_emitter *e, const LLVMValueRef *vectors, uint32_t count,
                          const int *picks);

/* Joins vectors of one length, overwriting `parts`. The result may have spare components. */
LLVMValueRef ej_emit_concatenate(ej_emitter *e, LLVMValueRef *parts, uint32_t count);

/* The same value, of which LLVM can tell nothing. It takes floats, and vectors of whole words. */
LLVMValueRef ej_emit_opaque(ej_emitter *e, LLVMValueRef value);

LLVMValueRef ej_emit_mask(const ej_emitter *e);                                 /* never NULL */
LLVMValueRef ej_emit_first_of(ej_emitter *e, LLVMValueRef on, uint32_t length); /* `on` is an i32 */
LLVMValueRef ej_emit_within_mask(ej_emitter *e, LLVMValueRef lanes);
LLVMValueRef ej_emit_mask_bits(ej_emitter *e, LLVMValueRef mask); /* as an i32, or an i64 */
LLVMValueRef ej_emit_any(ej_emitter *e, LLVMValueRef mask);

/* As an i32, the number of the first or last lane that is on, of mask bits that are not all zero.
 */
LLVMValueRef ej_emit_lane(ej_emitter *e, LLVMValueRef bits, bool last);

/* Runs what is emitted between the two for each lane that is on. */
typedef struct {
    LLVMValueRef lane, pending;
    LLVMBasicBlockRef start;
} ej_lane_loop;
ej_lane_loop ej_emit_begin_lanes(ej_emitter *e);
void ej_emit_end_lanes(ej_emitter *e, const ej_lane_loop *loop);

/* A variable in a register, once LLVM is done. */
LLVMValueRef ej_emit_variable(ej_emitter *e, LLVMTypeRef type);
LLVMValueRef ej_emit_get(ej_emitter *e, LLVMValueRef variable, LLVMTypeRef type);
void ej_emit_set(ej_emitter *e, LLVMValueRef variable, LLVMValueRef value);
LLVMValueRef ej_emit_spill(ej_emitter *e, LLVMValueRef value); /* a new variable that holds it */

/* `pointer`, plus a number of bytes. */
LLVMValueRef ej_emit_offset(ej_emitter *e, LLVMValueRef pointer, size_t offset);

/* The argument block. What is fetched must not change while the function runs. */
LLVMValueRef ej_emit_block_address(ej_emitter *e, size_t offset);
LLVMValueRef ej_emit_fetch(ej_emitter *e, LLVMTypeRef type, size_t offset);
void ej_emit_deposit(ej_emitter *e, LLVMValueRef value, size_t offset);

/* In memory, u1 is a byte. */
LLVMTypeRef ej_emit_memory_type(const ej_emitter *e, ej_dtype dtype);
LLVMValueRef ej_emit_to_memory(ej_emitter *e, LLVMValueRef value);
LLVMValueRef ej_emit_from_memory(ej_emitter *e, LLVMValueRef value, ej_dtype dtype);

LLVMBasicBlockRef ej_emit_label(ej_emitter *e, const char *name);
void ej_emit_move_to(ej_emitter *e, LLVMBasicBlockRef label);

/* Goes on here if `condition` holds, else at `otherwise`. */
void ej_emit_guard(ej_emitter *e, LLVMValueRef condition, LLVMBasicBlockRef otherwise);

/* Goes to a new basic block at the function's end if `condition` holds, which should be rare, and
 * leaves the builder there. Gives the block where the usual path goes on, for the second. */
LLVMBasicBlockRef ej_emit_branch_aside(ej_emitter *e, LLVMValueRef condition);
void ej_emit_rejoin(ej_emitter *e, LLVMBasicBlockRef next);

/* Ends the current basic block, unless an exit has. The second then goes on at `label`. */
void ej_emit_jump(ej_emitter *e, LLVMBasicBlockRef label);
void ej_emit_fall_into(ej_emitter *e, LLVMBasicBlockRef label);

LLVMAttributeRef ej_emit_attribute(const ej_emitter *e, const char *name, uint64_t value);
void ej_emit_text_attribute(const ej_emitter *e, LLVMAttributeIndex index, const char *name,
                            const char *value); /* of the function being emitted */
void ej_emit_metadata(const ej_emitter *e, LLVMValueRef instruction, const char *kind,
                      LLVMValueRef node);

/* Calls a function by name, declaring it from the types of its arguments. LLVM's intrinsics are
 * named with the types that they are overloaded on, which ej_emit_intrinsic adds. */
LLVMValueRef ej_emit_call(ej_emitter *e, const char *name, LLVMTypeRef result,
                          LLVMValueRef *arguments, uint32_t count);
LLVMValueRef ej_emit_intrinsic(ej_emitter *e, const char *name, LLVMTypeRef *overloads,
                               uint32_t overload_count, LLVMValueRef *arguments, uint32_t count);

#endif
