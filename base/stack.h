/* The compiler recurses, as deep as its limits allow, and its caller's stack may be small. */
#ifndef EJ_BASE_STACK_H
#define EJ_BASE_STACK_H

#include "emberjit/emberjit.h"

/* Calls `work(user)` on this thread, with at least 6 MiB of stack: the thread's own if that much of
 * it is left, and otherwise one that is made for the call. Fails if there is no memory for that. */
__attribute__((warn_unused_result)) ej_status ej_call_with_stack(void (*work)(void *user),
                                                                 void *user, ej_diag *diag);

/* The same under ej_heap_guard, which is how the compiler's stages run. */
__attribute__((warn_unused_result)) ej_status ej_call_guarded(void (*work)(void *user), void *user,
                                                              ej_diag *diag);

#endif
