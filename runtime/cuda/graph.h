/* Work on a device that is recorded once and then queued in one call: a CUDA graph. */
#ifndef EJ_RUNTIME_GRAPH_H
#define EJ_RUNTIME_GRAPH_H

#include "runtime/cuda/device.h"

typedef struct ej_graph ej_graph;

/* It borrows `device`. Destroy it only when its launches have finished. */
ej_graph *ej_graph_create(ej_device *device);
void ej_graph_destroy(ej_graph *graph);

/* Between the two, the device's launches, fills and copies are recorded and do not run. Nothing may
 * wait or allocate, and no other thread may use the device. The second gives `status`, that of the
 * work between them, or else its own failure. A later recording replaces the earlier. */
ej_status ej_graph_begin(ej_graph *graph, ej_diag *diag);
ej_status ej_graph_end(ej_graph *graph, ej_status status, ej_diag *diag);

/* Queues what was recorded. */
ej_status ej_graph_launch(ej_graph *graph, ej_diag *diag);

#endif
