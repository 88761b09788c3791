/* Streams and events. Work is queued, and runs only when something that the host waits for depends
 * on it, so that an order which nobody asked for does not happen by luck. */
#include <stdlib.h>
#include <time.h>

#include "tests/cuda/double.h"

/* As on a device, a full queue makes the host wait. */
enum { MAX_QUEUED = 1024 };

typedef struct work {
    struct work *next;
    work_function *run;
    void *data;
} work;

struct stream {
    context *owner;
    bool is_blocking; /* it and the legacy stream wait for each other */
    work *first, *last;
    uint64_t pushed, finished, polled; /* counts of work */
    uint64_t pushed_at;
    graph *capture;
};

/* The moment when a stream has finished so much work. */
typedef struct {
    stream *on;
    uint64_t count;
} point;

typedef struct {
    context *owner;
    bool is_timed;
    point recorded;
    double milliseconds;
    int users; /* the handle, and each queued record */
} event;

static EJ_VEC(stream *) streams;

stream *stream_create(context *owner, bool is_blocking) {
    stream *made = EJ_NEW(&forever, stream, 1);
    *made = (stream){owner, is_blocking};
    EJ_PUSH(&forever, streams, made);
    return made;
}

CUresult stream_find(CUstream handle, stream **found) {
    static _Thread_local stream *per_thread[MAX_DEVICES];
    context *current = current_context();
    if (handle == CU_STREAM_PER_THREAD) {
        stream **own = &per_thread[current->device];
        *found = *own = *own ? *own : stream_create(current, true);
    } else {
        *found =
            handle && handle != CU_STREAM_LEGACY ? handle_object(STREAM, handle) : current->legacy;
    }
    if (!*found) return CUDA_ERROR_INVALID_HANDLE;
    if ((*found)->owner == current) return CUDA_SUCCESS;
    return violation(CUDA_ERROR_INVALID_HANDLE, "the stream is another context's");
}

static CUresult reach(point goal) {
    stream *on = goal.on;
    if (!on) return CUDA_SUCCESS;
    while (on->finished < goal.count && on->first) {
        work *next = on->first;
        on->first = next->next;
        CUresult error = next->run(on->owner, next->data);
        if (!on->owner->fault) on->owner->fault = error;
        on->finished++;
        variables.queued--;
        free(next->data);
        free(next);
    }
    return on->owner->fault;
}

/* Work is never done when first asked about, and always when asked again, so that polling ends. */
static CUresult poll_point(point goal) {
    if (!goal.on || goal.count <= EJ_MAX(goal.on->finished, goal.on->polled)) return reach(goal);
    goal.on->polled = goal.count;
    return CUDA_ERROR_NOT_READY;
}

static void append(stream *on, work_function *run, void *data) {
    static uint64_t now;
    work *added = ej_heap_alloc(sizeof *added);
    *added = (work){NULL, run, data};
    *(on->first ? &on->last->next : &on->first) = added;
    on->last = added;
    on->pushed++;
    on->pushed_at = ++now;
    variables.queued++;
}

static CUresult run_wait(context *owner, void *data) {
    (void)owner;
    reach(*(point *)data);
    return CUDA_SUCCESS;
}

static void wait_for(stream *on, point goal) {
    if (!goal.on || goal.on->finished >= goal.count) return;
    point *kept = ej_heap_alloc(sizeof *kept);
    *kept = goal;
    append(on, run_wait, kept);
}

static point end_of(stream *on) { return (point){on, on->pushed}; }

static void join_legacy(stream *on) {
    if (on->is_blocking) wait_for(on, end_of(on->owner->legacy));
    if (on != on->owner->legacy) return;
    EJ_EACH(other, streams) {
        if ((*other)->is_blocking && (*other)->owner == on->owner) wait_for(on, end_of(*other));
    }
}

void stream_push(stream *on, work_function *run, void *data) {
    if (on->capture) violation(0, "only launches, fills and copies can be captured");
    join_legacy(on);
    append(on, run, data);
    if (on->pushed > MAX_QUEUED) reach((point){on, on->pushed - MAX_QUEUED});
}

void stream_push_repeatable(stream *on, repeatable node) {
    if (on->capture) {
        graph_add(on->capture, node);
        free(node.data);
        return;
    }
    if (node.queued) ++*node.queued;
    stream_push(on, node.run, node.data);
}

graph **stream_capture(stream *on) { return &on->capture; }

CUresult stream_finish(stream *on) {
    if (on->capture)
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
    if (on == on->owner->legacy) join_legacy(on);
    return reach(end_of(on));
}

/* The stream that was used last goes first, which is the order least likely to be meant. */
CUresult context_finish(context *owner) {
    for (;;) {
        stream *latest = NULL;
        EJ_EACH(each, streams) {
            if ((*each)->owner != owner || !(*each)->first) continue;
            if (!latest || (*each)->pushed_at > latest->pushed_at) latest = *each;
        }
        if (!latest) return owner->fault;
        reach(end_of(latest));
    }
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags <= CU_STREAM_NON_BLOCKING);
    *handle = handle_create(STREAM, current_context(), stream_create(current_context(), !flags));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(stream, destroyed, STREAM, handle);
    handle_destroy(handle);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    stream *on;
    TRY(stream_find(handle, &on));
    return stream_finish(on);
}

CUresult cuStreamQuery(CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    stream *on;
    TRY(stream_find(handle, &on));
    return poll_point(end_of(on));
}

CUresult cuStreamWaitEvent(CUstream on, CUevent handle, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags == 0);
    OBJECT(event, awaited, EVENT, handle);
    stream *waiter;
    TRY(stream_find(on, &waiter));
    wait_for(waiter, awaited->recorded);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags < 4);
    event *made = ej_heap_alloc(sizeof *made);
    *made = (event){current_context(), !(flags & CU_EVENT_DISABLE_TIMING), .users = 1};
    *handle = handle_create(EVENT, made->owner, made);
    return CUDA_SUCCESS;
}

static void release_event(event *released) {
    if (!--released->users) free(released);
}

static CUresult run_record(context *owner, void *data) {
    (void)owner;
    event *reached = *(event **)data;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    reached->milliseconds = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    release_event(reached);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream on) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(event, marker, EVENT, handle);
    stream *marked;
    TRY(stream_find(on, &marked));
    if (marker->owner != marked->owner)
        return violation(CUDA_ERROR_INVALID_HANDLE, "the event is another context's");
    event **kept = ej_heap_alloc(sizeof(event *));
    *kept = marker;
    marker->users++;
    marker->recorded.on = marked;
    stream_push(marked, run_record, kept);
    marker->recorded.count = marked->pushed;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(event, awaited, EVENT, handle);
    return reach(awaited->recorded);
}

CUresult cuEventQuery(CUevent handle) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(event, asked, EVENT, handle);
    return poll_point(asked->recorded);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(event, first, EVENT, start);
    OBJECT(event, second, EVENT, end);
    if (!first->is_timed || !second->is_timed || !first->recorded.on || !second->recorded.on)
        return violation(CUDA_ERROR_INVALID_HANDLE, "an event is not timed, or not recorded");
    TRY(poll_point(first->recorded));
    TRY(poll_point(second->recorded));
    *milliseconds = (float)(second->milliseconds - first->milliseconds);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(event, destroyed, EVENT, handle);
    handle_destroy(handle);
    release_event(destroyed);
    return CUDA_SUCCESS;
}
