/* The compiler recurses, as deep as its limits allow, and its caller's stack may be small. */
#ifndef EJ_BASE_STACK_H
#define EJ_BASE_STACK_H

/* Calls `work(user)` on this thread, with at least 6 MiB of stack: the thread's own if that much of
 * it is left, and otherwise one that is made for the call. */
void ej_call_with_stack(void (*work)(void *user), void *user);

#endif
