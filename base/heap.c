#include "base/heap.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/diag.h"

/* The reserve is never touched, so it takes address space and no RAM. */
enum { RESERVE_BYTES = 8 << 20, COVERED_BYTES = RESERVE_BYTES / 4, LEAST_RESERVE_BYTES = 4 << 10 };

/* No request above this is passed on, since a sanitizer ends the process for one. */
#define MOST_BYTES ((size_t)1 << 39)

/* ---- The reserve ---- */

static size_t *_Atomic reserve; /* a block that begins with its size; or NULL */
static _Atomic bool is_reserve_full;

static bool hold_reserve(size_t size_bytes) {
    size_t *block = malloc(size_bytes);
    if (!block) return false;
    *block = size_bytes;
    free(atomic_exchange(&reserve, block));
    is_reserve_full = size_bytes == RESERVE_BYTES;
    return true;
}

/* Gives the size that it had. */
static size_t release_reserve(void) {
    size_t *block = atomic_exchange(&reserve, NULL), size_bytes = block ? *block : 0;
    is_reserve_full = false;
    free(block);
    return size_bytes;
}

/* It maps if it can, since freeing a large block changes how malloc serves later ones. */
static bool has_room(size_t size_bytes) {
    void *probe = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (probe != MAP_FAILED) return munmap(probe, size_bytes) == 0;
    void *volatile block = size_bytes <= MOST_BYTES ? malloc(size_bytes) : NULL;
    bool was_given = block;
    free(block);
    return was_given;
}

ej_status ej_heap_fail(ej_diag *diag) {
    /* Half is kept, for the small allocations of whatever still runs. */
    size_t size_bytes = release_reserve();
    if (size_bytes) hold_reserve(size_bytes > RESERVE_BYTES / 2 ? RESERVE_BYTES / 2 : size_bytes);
    return ej_fail(diag, EJ_ERROR_MEMORY, "the process is out of memory");
}

ej_status ej_heap_require(size_t size_bytes, ej_diag *diag) {
    bool has_reserve = is_reserve_full || hold_reserve(RESERVE_BYTES);
    return has_reserve && (size_bytes <= COVERED_BYTES || has_room(size_bytes))
               ? EJ_OK
               : ej_heap_fail(diag);
}

/* ---- Guards ---- */

typedef struct guard {
    struct guard *outer;
    jmp_buf way_out;
    uintptr_t frame; /* the work's frames lie below it */
    ej_chunk *watched;
} guard;

static _Thread_local guard *current;

void ej_chunks_watch(ej_chunk *first, const void *owner) {
    guard *g = current;
    uintptr_t at = (uintptr_t)owner;
    if (!g || at >= g->frame || at < (uintptr_t)__builtin_frame_address(0)) return;
    first->other = g->watched;
    first->back = &g->watched;
    if (g->watched) g->watched->back = &first->other;
    g->watched = first;
}

static void stop_watching(ej_chunk *first) {
    *first->back = first->other;
    if (first->other) first->other->back = first->back;
    first->back = NULL;
}

void ej_chunks_release(ej_chunk *first) {
    if (first && first->back) stop_watching(first);
    for (ej_chunk *next; first; first = next) {
        next = first->next;
        free(first);
    }
}

/* Out of line, so that `g` is no local of the function that calls setjmp. */
__attribute__((noinline)) static bool run_guarded(guard *g, void (*work)(void *user), void *user) {
    g->frame = (uintptr_t)__builtin_frame_address(0);
    if (_setjmp(g->way_out)) return false;
    work(user);
    return true;
}

ej_status ej_heap_guard(void (*work)(void *user), void *user, ej_diag *diag) {
    guard g = {current};
    current = &g;
    bool is_done = run_guarded(&g, work, user);
    current = g.outer;
    for (ej_chunk *list = g.watched, *other; list; list = other) {
        other = list->other;
        list->back = NULL;
        if (!is_done) ej_chunks_release(list);
    }
    return is_done ? EJ_OK : ej_heap_fail(diag);
}

/* ---- Allocating ---- */

static void (*_Atomic last_resort)(void);

void ej_heap_set_last_resort(void (*handler)(void)) { last_resort = handler; }

void ej_heap_give_up(void) {
    static const char message[] = "emberjit: out of memory, where the work cannot be abandoned\n";
    void (*handler)(void) = last_resort;
    if (handler) handler();
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

static void *attempt(void *memory, size_t size_bytes, bool is_zeroed) {
    if (size_bytes > MOST_BYTES) return NULL;
    return is_zeroed ? calloc(1, size_bytes ?: 1) : realloc(memory, size_bytes ?: 1);
}

/* What is left of the reserve is taken back, or the rest of the program would use it up. */
__attribute__((cold)) static void *recover(void *memory, size_t size_bytes, bool is_zeroed) {
    if (current) _longjmp(current->way_out, 1);
    size_t left_bytes = release_reserve();
    void *given = attempt(memory, size_bytes, is_zeroed);
    if (!given) ej_heap_give_up();
    do left_bytes -= left_bytes / 4;
    while (left_bytes >= LEAST_RESERVE_BYTES && !hold_reserve(left_bytes));
    return given;
}

void *ej_heap_alloc(size_t size_bytes) {
    return attempt(NULL, size_bytes, true) ?: recover(NULL, size_bytes, true);
}

void *ej_heap_resize(void *memory, size_t size_bytes) {
    return attempt(memory, size_bytes, false) ?: recover(memory, size_bytes, false);
}
