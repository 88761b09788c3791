/* The heap, and what happens when it runs out.
 *
 * An allocation never gives NULL, so no caller tests one. A shortage becomes EJ_ERROR_MEMORY in one
 * of two ways.
 *
 * Work that only computes, such as the passes, runs under a guard. A failed allocation abandons the
 * work and returns from the guard.
 *
 * Work that cannot be abandoned, because it holds a lock or runs Python, calls ej_heap_require
 * before each large allocation and now and then between small ones. A small one that fails is
 * served from a reserve, and the next ej_heap_require fails unless it can fill the reserve again.
 *
 * Only if the reserve runs out between two of those calls does the process end, with a message. */
#ifndef EJ_BASE_HEAP_H
#define EJ_BASE_HEAP_H

#include <stddef.h>

#include "emberjit/emberjit.h"

/* calloc and realloc that never give NULL. Release with `free`. */
void *ej_heap_alloc(size_t size_bytes);
void *ej_heap_resize(void *memory, size_t size_bytes);

/* Fails unless there is room for `size_bytes` now, beside the reserve. It is quick for up to 2 MiB,
 * which the reserve covers. */
ej_status ej_heap_require(size_t size_bytes, ej_diag *diag);

/* Calls `work(user)`, and fails if the heap ran out in it. Then the arenas in its own frames have
 * been released, and anything else that only those frames pointed to is lost. What outlives it is
 * half built, and fit only to be released. So it must take no lock and call no user's code. */
ej_status ej_heap_guard(void (*work)(void *user), void *user, ej_diag *diag);

/* Gives EJ_ERROR_MEMORY. It also frees half the reserve, so that the caller has room to handle
 * that. */
ej_status ej_heap_fail(ej_diag *diag);

/* Names a function to call before the process is ended for lack of memory. It need not return. */
void ej_heap_set_last_resort(void (*handler)(void));
_Noreturn void ej_heap_give_up(void);

/* ---- For arenas ---- */

/* The start of a block from ej_heap_alloc, in a list of blocks that are released together. */
typedef struct ej_chunk {
    struct ej_chunk *next;
    /* Of a first chunk: its place among the lists that a guard would release. */
    struct ej_chunk *other, **back;
} ej_chunk;

/* Has the present guard release a new list, if `owner` lies in one of the frames under it. */
void ej_chunks_watch(ej_chunk *first, const void *owner);
void ej_chunks_release(ej_chunk *first);

#endif
