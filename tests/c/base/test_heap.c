#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/stack.h"

#define TOO_MUCH ((size_t)1 << 60)

typedef struct {
    ej_arena arena;
    ej_bytes bytes;
    ej_status inner;
    int steps;
} progress;

static void exhaust_arena(void *user) {
    progress *p = user;
    ej_arena_alloc(&p->arena, 100);
    p->steps++;
    ej_arena_alloc(&p->arena, TOO_MUCH);
    p->steps++;
}

static void exhaust_bytes(void *user) { ej_bytes_extend(&((progress *)user)->bytes, TOO_MUCH); }

static void nest(void *user) {
    progress *p = user;
    p->inner = ej_call_guarded(exhaust_arena, p, NULL);
    exhaust_bytes(p);
    p->steps = -1;
}

Test(heap, a_guard_abandons_work_that_finds_no_memory) {
    progress p = {0};
    ej_diag diag;
    cr_assert_eq(ej_call_guarded(exhaust_arena, &p, &diag), EJ_ERROR_MEMORY);
    cr_assert_not_null(strstr(diag.message, "out of memory"));
    cr_assert_eq(p.steps, 1);
    cr_assert_str_eq(ej_arena_format(&p.arena, "%s", "still usable"), "still usable");
    ej_arena_fini(&p.arena);
}

Test(heap, the_innermost_guard_takes_a_failure) {
    progress p = {0};
    ej_bytes_format(&p.bytes, "kept");
    cr_assert_eq(ej_heap_guard(nest, &p, NULL), EJ_ERROR_MEMORY);
    cr_assert_eq(p.inner, EJ_ERROR_MEMORY);
    cr_assert_eq(p.steps, 1);
    cr_assert_str_eq(p.bytes.data, "kept");
    ej_bytes_fini(&p.bytes);
    ej_arena_fini(&p.arena);
}

Test(heap, room_can_be_asked_for_again_after_a_refusal) {
    cr_assert_eq(ej_heap_require(TOO_MUCH, NULL), EJ_ERROR_MEMORY);
    cr_assert_eq(ej_heap_require(16 << 20, NULL), EJ_OK);
}
