/* Graphs, made by capturing a stream. One is the work that the stream was given, in order. */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/double.h"

struct graph {
    EJ_VEC(repeatable) nodes;
    ej_arena arena;
};

void graph_add(graph *to, repeatable node) {
    node.data = ej_arena_copy(&to->arena, node.data, node.size);
    EJ_PUSH(&to->arena, to->nodes, node);
}

static void copy_nodes(graph *to, const graph *from) {
    ej_arena_fini(&to->arena);
    *to = (graph){0};
    EJ_EACH(node, from->nodes) graph_add(to, *node);
}

static CUresult destroy(handle_kind kind, void *handle) {
    OBJECT(graph, destroyed, kind, handle);
    handle_destroy(handle);
    ej_arena_fini(&destroyed->arena);
    free(destroyed);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream handle, int mode) {
    ENTER(NEEDS_CONTEXT);
    stream *on;
    TRY(stream_find(handle, &on));
    REQUIRE(mode >= 0 && mode <= 2 && on != current_context()->legacy && !*stream_capture(on));
    *stream_capture(on) = ej_heap_alloc(sizeof(graph));
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *made) {
    ENTER(NEEDS_CONTEXT);
    stream *on;
    TRY(stream_find(handle, &on));
    REQUIRE(*stream_capture(on));
    *made = handle_create(GRAPH, current_context(), *stream_capture(on));
    *stream_capture(on) = NULL;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph handle, unsigned long long flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags == 0);
    OBJECT(graph, recorded, GRAPH, handle);
    graph *executable = ej_heap_alloc(sizeof *executable);
    copy_nodes(executable, recorded);
    *made = handle_create(EXECUTABLE, current_context(), executable);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate_v2(CUgraphExec updated, CUgraph handle, void *report) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(report);
    OBJECT(graph, executable, EXECUTABLE, updated);
    OBJECT(graph, recorded, GRAPH, handle);
    bool is_alike = executable->nodes.count == recorded->nodes.count;
    for (uint32_t i = 0; is_alike && i < recorded->nodes.count; i++)
        is_alike = executable->nodes.items[i].run == recorded->nodes.items[i].run;
    if (!is_alike) return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    copy_nodes(executable, recorded);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream on) {
    ENTER(NEEDS_CONTEXT);
    OBJECT(graph, executable, EXECUTABLE, handle);
    stream *ordered;
    TRY(stream_find(on, &ordered));
    EJ_EACH(node, executable->nodes) {
        repeatable copy = *node;
        copy.data = memcpy(ej_heap_alloc(node->size), node->data, node->size);
        stream_push_repeatable(ordered, copy);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    ENTER(NEEDS_CONTEXT);
    return destroy(EXECUTABLE, handle);
}

CUresult cuGraphDestroy(CUgraph handle) {
    ENTER(NEEDS_CONTEXT);
    return destroy(GRAPH, handle);
}
