/* Recording is on a stream of the graph's own, since the default stream cannot be captured. */
#include "runtime/cuda/graph.h"

#include <stdlib.h>

#include "base/arena.h"
#include "runtime/cuda/state.h"

/* The driver's numbers. */
enum { CAPTURE_THREAD_LOCAL = 1 };

typedef struct {
    int result;
    void *node, *from_node;
} update_report;

struct ej_graph {
    ej_device *device;
    void *stream, *executable;
    void *displaced_stream; /* the device's, while recording */
};

ej_graph *ej_graph_create(ej_device *device) {
    ej_graph *graph = ej_heap_alloc(sizeof *graph);
    graph->device = device;
    return graph;
}

static ej_status release(ej_graph *graph, ej_diag *diag) {
    if (graph->executable) EJ_TRY(EJ_CU(cuGraphExecDestroy, graph->executable));
    return graph->stream ? EJ_CU(cuStreamDestroy_v2, graph->stream) : EJ_OK;
}

void ej_graph_destroy(ej_graph *graph) {
    if (!graph) return;
    ej_diag *diag = NULL; /* it fails only once the CUDA context is lost, and the graph with it */
    (void)EJ_ON_DEVICE(graph->device, release(graph, diag));
    free(graph);
}

static ej_status begin(ej_graph *graph, ej_diag *diag) {
    if (!graph->stream) EJ_TRY(EJ_CU(cuStreamCreate, &graph->stream, EJ_CU_STREAM_NON_BLOCKING));
    EJ_TRY(EJ_CU(cuStreamBeginCapture_v2, graph->stream, CAPTURE_THREAD_LOCAL));
    graph->displaced_stream = graph->device->stream;
    graph->device->stream = graph->stream;
    return EJ_OK;
}

ej_status ej_graph_begin(ej_graph *graph, ej_diag *diag) {
    return EJ_ON_DEVICE(graph->device, begin(graph, diag));
}

/* Updating is the cheaper, but the driver may refuse it. */
static ej_status adopt(ej_graph *graph, void *recorded, ej_diag *diag) {
    void *old = graph->executable, *made;
    if (old && ej_driver.cuGraphExecUpdate_v2(old, recorded, &(update_report){0}) == 0)
        return EJ_OK;
    EJ_TRY(EJ_CU(cuGraphInstantiateWithFlags, &made, recorded, 0));
    graph->executable = made;
    return old ? EJ_CU(cuGraphExecDestroy, old) : EJ_OK;
}

static ej_status end(ej_graph *graph, ej_status status, ej_diag *diag) {
    void *recorded;
    int result = ej_driver.cuStreamEndCapture(graph->stream, &recorded);
    if (result) return status ?: ej_driver_fail("cuStreamEndCapture", result, diag);
    if (status == EJ_OK) status = adopt(graph, recorded, diag);
    result = ej_driver.cuGraphDestroy(recorded);
    return status ?: ej_driver_check("cuGraphDestroy", result, diag);
}

ej_status ej_graph_end(ej_graph *graph, ej_status status, ej_diag *diag) {
    graph->device->stream = graph->displaced_stream;
    return EJ_ON_DEVICE(graph->device, end(graph, status, diag));
}

ej_status ej_graph_launch(ej_graph *graph, ej_diag *diag) {
    return EJ_ON_DEVICE(graph->device,
                        EJ_CU(cuGraphLaunch, graph->executable, graph->device->stream));
}
