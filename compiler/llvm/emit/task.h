/* What the loops of every target have in common (task.c), and a CPU's loops (rows.c). */
#ifndef EJ_COMPILER_EMIT_TASK_H
#define EJ_COMPILER_EMIT_TASK_H

#include "compiler/llvm/emit/value.h"

/* As i64, and never negative. */
LLVMValueRef ej_emit_axis_length(ej_emitter *e, const ej_node *loop, uint32_t axis);
LLVMValueRef ej_emit_iterations(ej_emitter *e, const ej_node *loop);

/* Gives an index of the task's loop its value, from how far it is past the axis's begin. */
void ej_emit_set_index(ej_emitter *e, uint32_t axis, LLVMValueRef position);

/* A break or continue whose target spans tasks. */
void ej_emit_far_exit(ej_emitter *e, const ej_node *exit);

/* The body of a loop task on a CPU. */
void ej_emit_rows(ej_emitter *e);

/* A `for` in scalar code, to which the plan gives lanes. */
void ej_emit_wide_loop(ej_emitter *e, const ej_node *loop);

#endif
