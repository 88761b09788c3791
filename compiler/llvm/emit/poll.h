/* Counting cycles towards the next look for an interrupt: see compiler/plan/polls.c. */
#ifndef EJ_EMIT_POLL_H
#define EJ_EMIT_POLL_H

#include "compiler/llvm/emit/value.h"

/* Counts one trip of a loop, or one call, if the plan says that it counts any. */
void ej_emit_count_cycles(ej_emitter *e, const ej_node *node);

#endif
