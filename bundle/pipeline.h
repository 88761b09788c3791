/* The inside of a pipeline, for this layer alone. */
#ifndef EJ_BUNDLE_PIPELINE_H
#define EJ_BUNDLE_PIPELINE_H

#include "bundle/model.h"
#include "bundle/steps.h"
#include "runtime/cuda/graph.h"

typedef struct {
    const char *name;
    ej_steps before; /* copies of inputs that it would overwrite */
    ej_steps steps;
    ej_model *model;
    ej_graph *graph; /* of the stages from this one to the next that needs the host */
    bool is_graph_current;
} ej_stage;

struct ej_pipeline {
    ej_machine machine;
    const char *target;
    ej_stage *stages; /* and after them one more, which delivers the feedback */
    uint32_t stage_count, port_count;
    ej_port *ports;
    ej_memory **port_memories;
    EJ_VEC(ej_memory *) memories;
    ej_random_state first_random;
    bool is_linked;  /* to where the memories are now */
    bool has_inputs; /* each is known to have a value */
    ej_arena arena;
};

/* It keeps nothing of `description`. */
ej_status ej_pipeline_create(const ej_description *description, const ej_pipeline_options *options,
                             ej_pipeline **pipeline, ej_diag *diag);

/* Gives a memory its initial bytes. */
ej_status ej_memory_restore(const ej_memory *memory, const ej_machine *machine, ej_diag *diag);

#endif
