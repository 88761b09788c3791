/* The statements that shape a kernel's tree of tasks: do_while and parallel blocks (graph.c), and
 * checkpoints (checkpoint.c). */
#ifndef EJ_PYTHON_LOWER_GRAPH_H
#define EJ_PYTHON_LOWER_GRAPH_H

#include "python-bindings/native/lower/lowering.h"

/* What a call in a statement's head names. The package has a Python function for each construct. */
typedef enum {
    EJ_HEAD_FAILED, /* an exception is set */
    EJ_HEAD_OTHER,
    EJ_HEAD_STATIC,
    EJ_HEAD_DO_WHILE,
    EJ_HEAD_PARALLEL_CONTEXT,
    EJ_HEAD_PARALLEL,
    EJ_HEAD_CHECKPOINT,
    EJ_HEAD_STREAM_PARALLEL
} ej_head;

/* Of an `if`, `for`, `while` or `with`. Any other statement gives EJ_HEAD_OTHER. */
ej_head ej_head_of(ej_lowering *lw, PyObject *statement);

bool ej_lower_do_while(ej_lowering *lw, PyObject *node);
bool ej_lower_with(ej_lowering *lw, PyObject *node);

/* A statement of a frame whose rule is not EJ_RULE_NONE. */
bool ej_lower_under_rule(ej_lowering *lw, PyObject *node);

/* Evaluates the flag of a do_while or a checkpoint, and reads it. */
PyObject *ej_lower_flag(ej_lowering *lw, PyObject *node);
ej_value ej_read_flag(ej_lowering *lw, PyObject *flag);

/* ---- checkpoint.c ---- */

/* The body of a kernel that has checkpoints. Its last parameter is the label to resume from, or
 * EJ_NO_CHECKPOINT. Its results are the label at which it yielded, or likewise, and the read that
 * gave that label if it is an enum's member, or 0. */
bool ej_lower_resumable(ej_lowering *lw, ej_function_object *kernel, PyObject *const *parameters);

/* A statement under EJ_RULE_RESUMABLE that holds no checkpoint. */
bool ej_lower_skippable(ej_lowering *lw, PyObject *node);

bool ej_lower_checkpoint(ej_lowering *lw, PyObject *node, PyObject *call);

/* Go around the body of a do_while under EJ_RULE_RESUMABLE. Pass on what the first gives. */
typedef struct {
    uint32_t first_statement, oldest_changed;
} ej_trip;

ej_trip ej_resumable_trip_begin(ej_lowering *lw);
bool ej_resumable_trip_end(ej_lowering *lw, ej_trip trip);

#endif
