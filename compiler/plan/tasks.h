/* Cuts a kernel into the tasks that a runtime launches, and lays out the argument block.
 *
 * Each parallel or ordered loop is a task. The code around the loops forms serial tasks, and the
 * one before a loop also works out its number of iterations. A value or variable that more than one
 * task uses gets a cell in the block. Parameters that nothing uses get no slot.
 *
 * The tasks are the leaves of a tree, whose inner nodes are repeats and blocks that may be left
 * early. It is kept as the list of its leaves. An exit writes its target to the header's `skip_to`,
 * and the tasks from there to the target's end do nothing. The last task of a repeat sends the
 * runtime back to the first, unless an exit is under way.
 *
 * On CUDA each task is a launch, so serial code that only reads and checks is no task: every thread
 * of the loop after it runs it instead. */
#ifndef EJ_COMPILER_TASKS_H
#define EJ_COMPILER_TASKS_H

#include "compiler/analysis/sharing.h"

/* Whether it is an inner node of the tree: a repeat, or a block that holds one or a loop task. */
bool ej_node_spans_tasks(const ej_node *node);

/* Such a node is opened up: its nodes are steps of their own, and further steps mark where its
 * exits lead. */
typedef struct {
    ej_node *node;
    bool is_block_end; /* it is such a mark */
    ej_op exit;        /* that leads to the mark: a break or a continue */
} ej_statement;

typedef struct {
    const ej_node *loop;        /* NULL for a serial task */
    EJ_VEC(ej_statement) steps; /* of a loop task: what each thread runs first */
    bool may_be_skipped;        /* by an exit in an earlier task */
    uint32_t repeated_tasks;    /* as in ej_task */
    bool counts_itself;         /* a loop task that no serial task counts the iterations of */
    const ej_node *next_loop;   /* the loop task that follows directly, if any */
    bool may_wait; /* its iterations may wait for each other, so accesses stay where they are */
    const char *reason; /* why it runs one iteration at a time, if it does */
} ej_task_plan;

typedef struct {
    EJ_VEC(ej_task_plan) plans; /* one for each task of the artifact */
    uint32_t *owners;           /* by node id: 1 + the index of the task that computes it; or 0 */
    uint32_t *cells;            /* by node id: an offset in the block, or 0 */
    bool has_exits;             /* whether any node spans tasks */
} ej_task_split;

/* Needs every func with tasks to be inlined. Fills the artifact but for its code: all but `sites`,
 * `imports`, `image`, and each task's `code_offset`, `lanes`, scatters and `grid`. Every loop is
 * parallel. */
ej_task_split ej_tasks_split(const ej_module *module, const ej_options *options,
                             ej_sharing *sharing, ej_arena *arena, ej_artifact *artifact);

/* Where in the block an argument or an extent is. */
static inline uint32_t ej_leaf_node_offset(const ej_artifact *artifact, const ej_node *node) {
    return artifact->leaves.items[node->leaf].offset +
           (node->op == EJ_OP_EXTENT ? ej_slot_extent_offset(node->axis)
                                     : node->component * ej_dtype_bytes(node->type));
}

#endif
