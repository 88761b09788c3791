/* What the emitter does in its own way for NVIDIA's GPUs. */
#ifndef EJ_COMPILER_NVPTX_H
#define EJ_COMPILER_NVPTX_H

#include "compiler/llvm/emit/value.h"

/* ---- instructions.c ---- */

/* From f32 to i32 or u32. The instruction saturates, and gives 0 for a NaN. */
LLVMValueRef ej_nvptx_truncate(ej_emitter *e, LLVMValueRef x, bool is_signed);

/* ---- grid.c ---- */

/* Starts task `index` as a CUDA kernel. */
void ej_emit_begin_kernel(ej_emitter *e, uint32_t index);

/* The body of a loop task. */
void ej_emit_grid(ej_emitter *e, const ej_task_plan *plan);

/* ---- thread.c and report.c ---- */

/* "tid", "ntid", "ctaid" or "nctaid", as an i32. */
LLVMValueRef ej_emit_special(ej_emitter *e, const char *name);
LLVMValueRef ej_emit_shared_memory(ej_emitter *e, uint32_t offset);
LLVMValueRef ej_emit_thread_op(ej_emitter *e, const ej_node *node);
void ej_emit_barrier(ej_emitter *e);

/* Sets the flag that makes a block's threads leave at their next barrier, if the task has one. */
void ej_emit_set_block_failed(ej_emitter *e, bool has_failed);

/* The block's total of a value, in its first thread. Every thread must come here. */
LLVMValueRef ej_emit_block_total(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef value,
                                 LLVMValueRef identity);

LLVMValueRef ej_emit_control(ej_emitter *e, size_t offset); /* in the ej_device_control */

/* `slot` is the offset of the slot of the array that was indexed, or of any. */
void ej_emit_device_fault(ej_emitter *e, LLVMValueRef fault_site, LLVMValueRef slot,
                          const LLVMValueRef *values, uint32_t count);
void ej_emit_device_print(ej_emitter *e, uint32_t site, const LLVMValueRef *values, uint32_t count);

#endif
