/* Counting cycles towards the next look for an interrupt: see compiler/plan/polls.c. */
#ifndef EJ_EMIT_POLL_H
#define EJ_EMIT_POLL_H

#include "compiler/llvm/emit/value.h"

/* Emits nothing for 0 cycles. */
void ej_emit_count_cycles(ej_emitter *e, uint32_t cycles);

#endif
