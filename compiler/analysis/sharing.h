/* What the iterations of a task share: which storage each has to itself, which atomics are
 * reductions, and so whether lanes may stand in for iterations. It expects simplified IR. */
#ifndef EJ_COMPILER_SHARING_H
#define EJ_COMPILER_SHARING_H

#include "compiler/analysis/lanes.h"

typedef struct ej_sharing ej_sharing;

/* Serves the nodes that exist now, one task at a time. A `for` may stand for a task. */
ej_sharing *ej_sharing_create(const ej_module *module, const ej_options *options, ej_arena *arena);
void ej_sharing_analyse(ej_sharing *sharing, const ej_node *task);

/* Whether the task must give the result of ascending order. */
bool ej_task_is_ordered(const ej_node *task, const ej_options *options);

/* Whether the task, or a func that it calls, may write this storage from outside it. */
bool ej_sharing_is_written(const ej_sharing *sharing, const ej_node *storage);

/* Whether no other iteration can reach what this access does. */
bool ej_sharing_is_private(const ej_sharing *sharing, const ej_node *access);

/* Whether this atomic may be accumulated apart and applied when the iterations end. */
bool ej_sharing_is_reduction(const ej_sharing *sharing, const ej_node *atomic);

/* Fills in the task's scatters: see ej_task_code. */
void ej_sharing_find_scatters(const ej_sharing *sharing, ej_task *task);

bool ej_sharing_depends_on(const ej_sharing *sharing, const ej_node *value, const ej_node *counter);

/* Whether lanes would give the result of ascending order, but for the variables put in `tallies`.
 */
bool ej_sharing_is_independent(const ej_sharing *sharing, ej_reduction_variables *tallies);

/* For a load or store directly in a `for`: whether it takes the next element of one row in every
 * iteration, all of them known to exist, so that it may be read ahead or written late. */
bool ej_sharing_is_steady(const ej_sharing *sharing, const ej_node *access);

/* For a store to a place that all iterations share: the load of that place whose value it only
 * combines with another, by an op that has an atomic form. Otherwise, or if the place is read for
 * any other purpose, NULL. */
const ej_node *ej_sharing_updated_load(const ej_sharing *sharing, const ej_node *store);

/* Whether iterations read one location and give it new values, with no lock that they could hold.
 */
bool ej_sharing_loses_updates(const ej_sharing *sharing);

/* Whether a `while` in it reads what other iterations write. */
bool ej_sharing_may_wait(const ej_sharing *sharing);

/* Why the task must run one iteration at a time, or NULL if it need not. */
const char *ej_sharing_scalar_reason(const ej_sharing *sharing);

#endif
