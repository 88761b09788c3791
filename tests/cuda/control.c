/* The gate that every call passes, the table of handles, and the controls for tests. */
#include <ctype.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/double.h"

#define AS_INITIAL(name, initial) initial,
#define AS_NAME(name, initial) {#name, &variables.name},
struct variables variables = {VARIABLES(AS_INITIAL)};
static const struct {
    const char *name;
    int64_t *value;
} variable_names[] = {VARIABLES(AS_NAME)};

typedef struct {
    const char *name;
    int64_t calls, failing_call;
    CUresult error;
} tally;

typedef struct {
    handle_kind kind;
    context *owner;
    void *object; /* NULL once destroyed */
} slot;

static const char *const kind_names[] = {"stream", "event",    "pool",  "link",
                                         "module", "function", "graph", "executable graph"};
static const uintptr_t first_handle = 0x0dd000000000;

ej_arena forever;
bool is_initialised, is_forked;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *current_call;
static EJ_VEC(tally) tallies;
static EJ_VEC(slot) slots;
static ej_bytes violations, answer;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

static void after_fork(void) {
    is_forked = is_initialised;
    drop_lock();
}

__attribute__((constructor)) static void read_environment(void) {
    pthread_atfork(take_lock, drop_lock, after_fork);
    for (size_t i = 0; i < EJ_COUNT_OF(variable_names); i++) {
        char *name = ej_arena_format(&forever, "CUDA_DOUBLE_%s", variable_names[i].name);
        for (char *c = name; *c; c++) *c = toupper(*c);
        const char *text = getenv(name);
        if (text) *variable_names[i].value = strtoll(text, NULL, 0);
    }
    const char *failure = getenv("CUDA_DOUBLE_FAIL");
    char *rest = failure ? strchr(failure, ':') : NULL;
    if (!rest) return;
    const char *function = ej_arena_format(&forever, "%.*s", (int)(rest - failure), failure);
    int64_t nth = strtoll(rest + 1, &rest, 10);
    cuda_double_fail(function, nth, *rest ? strtol(rest + 1, NULL, 10) : CUDA_ERROR_UNKNOWN);
}

static tally *tally_of(const char *function) {
    EJ_EACH(known, tallies) {
        if (strcmp(known->name, function) == 0) return known;
    }
    EJ_PUSH(&forever, tallies, (tally){ej_arena_format(&forever, "%s", function)});
    return &EJ_LAST(tallies);
}

CUresult enter(const char *function, need needs) {
    take_lock();
    current_call = function;
    tally *counted = tally_of(function);
    if (++counted->calls == counted->failing_call) return counted->error;
    if (needs == NEEDS_NOTHING) return CUDA_SUCCESS;
    if (is_forked) return CUDA_ERROR_NOT_INITIALIZED;
    if (!is_initialised) return violation(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    if (needs == NEEDS_INIT) return CUDA_SUCCESS;
    const context *current = current_context();
    if (!current) return violation(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context");
    if (!current->retained)
        return violation(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context was released");
    return current->fault;
}

void leave(const CUresult *entered) {
    (void)entered;
    drop_lock();
}

CUresult violation(CUresult error, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "cuda double: %s: %s\n", current_call, text);
    ej_bytes_format(&violations, "%s: %s\n", current_call, text);
    return error;
}

void *handle_create(handle_kind kind, context *owner, void *object) {
    EJ_PUSH(&forever, slots, (slot){kind, owner, object});
    return (void *)(first_handle + 16 * (uintptr_t)(slots.count - 1));
}

static slot *slot_of(void *handle) {
    uintptr_t offset = (uintptr_t)handle - first_handle;
    return offset % 16 == 0 && offset / 16 < slots.count ? &slots.items[offset / 16] : NULL;
}

void *handle_object(handle_kind kind, void *handle) {
    const slot *found = slot_of(handle);
    bool is_known = found && found->kind == kind;
    if (is_known && found->object) return found->object;
    violation(0, "%p is %s %s", handle, is_known ? "a destroyed" : "no", kind_names[kind]);
    return NULL;
}

void handle_destroy(void *handle) { slot_of(handle)->object = NULL; }

void handles_abandon(const context *owner) {
    EJ_EACH(each, slots) {
        if (each->owner == owner) each->object = NULL;
    }
}

int64_t *cuda_double_variable(const char *name) {
    for (size_t i = 0; i < EJ_COUNT_OF(variable_names); i++)
        if (strcmp(variable_names[i].name, name) == 0) return variable_names[i].value;
    return NULL;
}

void cuda_double_fail(const char *function, int64_t nth, CUresult error) {
    take_lock();
    tally *counted = tally_of(function);
    counted->failing_call = counted->calls + nth;
    counted->error = error;
    drop_lock();
}

int64_t cuda_double_calls(const char *function) {
    take_lock();
    int64_t calls = tally_of(function)->calls;
    drop_lock();
    return calls;
}

static const char *answer_and_unlock(ej_bytes *text) {
    ej_bytes_fini(&answer);
    answer = *text;
    *text = (ej_bytes){0};
    drop_lock();
    return answer.data ? answer.data : "";
}

const char *cuda_double_live(void) {
    take_lock();
    ej_bytes text = {0};
    for (int i = 0; i < MAX_DEVICES; i++)
        if (contexts[i].retained) ej_bytes_format(&text, "context %d\n", contexts[i].retained);
    EJ_EACH(each, slots) {
        if (each->object) ej_bytes_format(&text, "%s 0\n", kind_names[each->kind]);
    }
    memory_list(&text);
    return answer_and_unlock(&text);
}

const char *cuda_double_take_violations(void) {
    take_lock();
    return answer_and_unlock(&violations);
}

void cuda_double_recover(void) {
    take_lock();
    current_call = __func__;
    EJ_EACH(each, tallies) each->failing_call = 0;
    for (int i = 0; i < MAX_DEVICES && !is_forked; i++) {
        context_finish(&contexts[i]);
        contexts[i].fault = CUDA_SUCCESS;
    }
    drop_lock();
}
