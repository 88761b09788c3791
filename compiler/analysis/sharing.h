/* What the iterations of a loop share: which of them depend on each other, which atomics are
 * reductions, and so how many lanes may stand in for iterations. It expects simplified IR. */
#ifndef EJ_COMPILER_SHARING_H
#define EJ_COMPILER_SHARING_H

#include "compiler/analysis/lanes.h"
#include "compiler/analysis/search.h"

typedef struct ej_sharing ej_sharing;

/* Serves the nodes that exist now, for as long as their loop does not change. */
ej_sharing *ej_sharing_create(const ej_module *module, const ej_options *options, ej_arena *arena);
ej_indices *ej_sharing_indices(const ej_sharing *sharing);
ej_effects *ej_sharing_effects(const ej_sharing *sharing);

/* Whether a task must give the result of ascending order. */
bool ej_task_is_ordered(const ej_node *task, const ej_options *options);

/* Whether even its float sums and products must, so that they cannot be regrouped. */
bool ej_task_keeps_rounding(const ej_node *task, const ej_options *options);

/* Whether any node uses this one's value. */
bool ej_sharing_is_used(const ej_sharing *sharing, const ej_node *node);

/* For a store of `x op e` to x, where op has an atomic form and nothing else uses the load of x or
 * the result: that load. Otherwise NULL. */
const ej_node *ej_sharing_updated_load(const ej_sharing *sharing, const ej_node *store);

/* The parts of `if e > x { x = e }`, or of `if e > x { atomic_max(x, e) }`, or of their like for a
 * minimum. They are all zeros for any other node. */
typedef struct {
    const ej_node *load, *write;
    ej_op op;
} ej_extreme;

ej_extreme ej_sharing_tested_extreme(const ej_sharing *sharing, const ej_node *branch);

/* From now on, takes each such load and store for the atomic that they could be. */
void ej_sharing_assume_updates(ej_sharing *sharing);

/* ---- The rest answer for the `for` of the kernel that was analysed last ---- */

const ej_summary *ej_sharing_analyse(ej_sharing *sharing, const ej_node *loop);
const ej_nest *ej_sharing_nest(const ej_sharing *sharing);
const ej_domain *ej_sharing_domain(const ej_sharing *sharing, const ej_reference *reference);

/* Whether no other iteration reaches what this one does. */
bool ej_sharing_is_private(ej_sharing *sharing, const ej_reference *reference);

/* A bit for each axis on which two iterations may differ, if they reach its element and one writes
 * there. */
uint32_t ej_sharing_shared_axes(ej_sharing *sharing, const ej_reference *reference);

/* Whether it is an update, and so is all that it may meet, with the same op. */
bool ej_sharing_commutes(ej_sharing *sharing, const ej_reference *reference);

/* Whether it is certain, and not just possible, that other iterations reach its element. */
bool ej_sharing_is_contested(ej_sharing *sharing, const ej_reference *reference);

/* Whether an atomic directly in the loop has one address and commutes, so that it may be
 * accumulated apart and applied when the iterations end. */
bool ej_sharing_is_reduction(ej_sharing *sharing, const ej_node *atomic);

/* Whether nothing but updates that add reach this memory, and some of those are not private. */
bool ej_sharing_is_only_added_to(ej_sharing *sharing, const ej_node *storage);

/* Whether the result may depend on the order of two iterations that differ on one of these axes.
 * With a `reference`, it asks only about the pairs that have that one. */
bool ej_sharing_may_depend(ej_sharing *sharing, uint32_t axes, const ej_reference *reference);

/* A bit for each axis along which it certainly does. That is so of a chain, such as
 * `h[i] = h[i - 1] + 1`, and of an element that many iterations read and assign. */
uint32_t ej_sharing_certain_axes(ej_sharing *sharing);

/* Whether a `while` in it reads what other iterations write. */
bool ej_sharing_may_wait(ej_sharing *sharing);

/* Whether so many lanes along the last axis could change the result. Lanes run each access for all
 * their iterations before the next access. That is harmless to `a[i] = a[i + 1]`, whose loads come
 * first either way, and not to `a[i] = a[i - 1]`. Accesses that take turns do not count. With a
 * `reference`, it asks only about the pairs that have that one. */
bool ej_sharing_lanes_conflict(ej_sharing *sharing, uint32_t lanes, const ej_reference *reference);

/* Whether its iterations are independent, but for the variables that it appends. */
bool ej_sharing_is_independent(ej_sharing *sharing, ej_reduction_variables *variables);

/* For a load or store directly in the loop: whether it takes the next element of one row in every
 * iteration, all of them known to exist, so that it may be read ahead or written late. */
bool ej_sharing_walks_row(ej_sharing *sharing, const ej_node *access);

/* Fills in the task's scatters: see ej_task_code. */
void ej_sharing_find_scatters(ej_sharing *sharing, ej_task *task);

#endif
