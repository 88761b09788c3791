/* Functions, calls and faults. */
#ifndef EJ_COMPILER_EMIT_FUNCTION_H
#define EJ_COMPILER_EMIT_FUNCTION_H

#include "compiler/llvm/emit/value.h"

/* Returns as after a fault, unless the function has an epilogue to go to. */
void ej_emit_abandon(ej_emitter *e);
void ej_emit_abandon_if(ej_emitter *e, LLVMValueRef condition);

/* On a GPU, whether any thread has failed. Unless it `polls`, it may miss a fault of the running
 * task. */
LLVMValueRef ej_emit_has_failed(ej_emitter *e, bool polls);

void ej_emit_check(ej_emitter *e, const ej_node *node);
void ej_emit_print(ej_emitter *e, const ej_node *node);
LLVMValueRef ej_emit_func_call(ej_emitter *e, const ej_node *node);
void ej_emit_return(ej_emitter *e, const ej_node *node);

/* Starts a function whose first parameter is the argument block. */
void ej_emit_begin_function(ej_emitter *e, LLVMValueRef function, const ej_function_plan *plan,
                            uint32_t task);

/* Emits every func that has been called so far, and those that they call. */
void ej_emit_callees(ej_emitter *e);

#endif
