/* The inside of loaded code, for the runtime alone. */
#ifndef EJ_RUNTIME_LOADED_H
#define EJ_RUNTIME_LOADED_H

#include "runtime/code.h"
#include "runtime/overlap.h"

/* What a launch on a CPU needs of a task, kept together. */
typedef struct {
    ej_task_code *run;
    ej_task_kind kind;
    uint32_t lanes;
    bool cost_varies, has_scatters;
    _Atomic float iteration_cycles; /* from its static cost or, if that varies, its last run */
} ej_loaded_task;

struct ej_code {
    ej_machine *machine;
    EJ_VEC(ej_loaded_task) tasks; /* on a CPU */
    ej_overlap_plan overlap;
    ej_artifact artifact;
    char *mapping;       /* NULL if the image is empty, or for CUDA */
    ej_program *program; /* for CUDA */
    ej_arena arena;
};

#endif
