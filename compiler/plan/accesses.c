/* The form of each access. For every kind of access, one function lists the forms that are legal,
 * and then says which of them is fastest. */
#include <stdlib.h>

#include "compiler/plan/planner.h"

enum {
    /* A gather costs about as much as 16 shuffles. The components of an element share their wide
     * loads, but a lone component does not. */
    MOST_LONE_SPAN = 4,
    LEAST_TILED_TRIPS = 6, /* a shorter row is quicker to gather */
    /* So many equal terms drift by 3e-6, and emptying the lanes after them costs about 3%. */
    SUMMED_TERMS = 256,
    LEAST_SUM_BLOCK = 1024, /* iterations; a loop over several axes divides at each block's start */
    MOST_PREFETCHED = 32    /* a body with more accesses has time to spare */
};

typedef struct {
    ej_planner *planner;
    const ej_target *target;
    const ej_node *node, *storage;
    const ej_leaf *leaf; /* NULL unless the storage is an array */
    int64_t step;        /* in components from one lane to the next, or EJ_VARYING */
    uint32_t run; /* of accesses from this one on, to consecutive components of its element */
} access;

static ej_values form_if(bool condition, ej_access_form form) {
    return ej_value_if(condition, form);
}

/* The first form of a list that is among `forms`. */
#define FIRST_OF(forms, ...) first_of(forms, (ej_access_form[]){__VA_ARGS__, EJ_FORM_COUNT})
static ej_access_form first_of(ej_values forms, const ej_access_form *ranked) {
    while (*ranked != EJ_FORM_COUNT && !(forms >> *ranked & 1)) ranked++;
    return *ranked;
}

static uint32_t choose(const access *a, ej_choice choice, uint32_t preferred, ej_values legal) {
    return ej_planner_choose(a->planner, a->node, choice, preferred, legal);
}

/* ---- Prefetching, and storing past the caches ---- */

static bool moves_with(const ej_planner *p, const ej_node *node, const ej_node *counter) {
    for (uint32_t axis = 0; axis < ej_access_axes(node); axis++)
        if (ej_indices_depend(ej_sharing_indices(p->sharing), ej_access_index(node, axis), counter))
            return true;
    return false;
}

/* Whether every loop round an access moves it on, so that it is likely to meet each element once.
 */
static bool is_one_pass(const ej_planner *p, const ej_node *node) {
    for (const ej_enclosing *around = p->enclosing; around; around = around->outer) {
        if (around->node->op == EJ_OP_LOOP) return false;
        for (uint32_t axis = 0; around->node->op == EJ_OP_FOR && axis < ej_for_axes(around->node);
             axis++)
            if (!moves_with(p, node, ej_for_index(around->node, axis))) return false;
    }
    return true;
}

/* Whether the access runs once for each vector of a task's iterations, whose number is known. */
static bool is_in_task_body(const ej_planner *p) {
    return p->task_has_lanes && p->enclosing->node == p->task;
}

/* Within the caches a prefetch only costs time, so a task's own accesses ask how long the task is.
 * In an inner loop, a prefetch costs less than that test. */
static void choose_prefetch(const access *a) {
    ej_planner *p = a->planner;
    uint32_t least_bytes = a->target->memory.least_prefetch_bytes;
    bool in_body = is_in_task_body(p);
    bool pays = (in_body || (p->task_is_small && is_one_pass(p, a->node))) &&
                p->prefetched++ < MOST_PREFETCHED;
    choose(a, EJ_CHOICE_PREFETCH,
           !pays     ? 0
           : in_body ? least_bytes
                     : 1,
           ej_powers_from(0, in_body ? least_bytes : 1));
}

/* Only whole cache lines pay. A loop over one axis fills them from one vector to the next. In any
 * other loop a row's ends are stored as usual, so each vector must fill its own lines. */
static void choose_uncached(const access *a, uint32_t span) {
    ej_planner *p = a->planner;
    const ej_memory_costs *memory = &a->target->memory;
    if (!a->leaf || !is_in_task_body(p)) return;
    uint32_t vector_bytes = p->lanes * ej_dtype_bytes(a->storage->type);
    uint32_t alignment =
        ej_for_axes(p->task) == 1 ? memory->uncached_alignment : memory->line_bytes;
    if (vector_bytes % memory->uncached_alignment || vector_bytes * span % alignment) return;
    bool pays = !p->plan->artifact.leaves.items[a->storage->leaf].is_read && !a->leaf->overlap &&
                is_one_pass(p, a->node);
    ej_planner_node(p, a->node)->uncached_alignment = alignment;
    choose(a, EJ_CHOICE_UNCACHED, pays ? memory->least_uncached_bytes : 0,
           ej_powers_from(0, memory->least_uncached_bytes));
}

/* ---- Loads and stores ---- */

/* The number of components in the element, if neighbouring lanes take neighbouring elements and the
 * accesses from this one on can move those whole; else 0. */
static uint32_t whole_element(const access *a) {
    const ej_node *component = ej_access_component(a->node);
    if (!a->leaf || !a->leaf->ndim || a->leaf->layout == EJ_LAYOUT_STRIDED ||
        !ej_node_is_const(component))
        return 0;
    uint32_t size = ej_type_components(a->leaf->type), run = EJ_MIN(a->run, size);
    bool fits = a->node->op == EJ_OP_LOAD ? (uint64_t)component->integer <= size - run
                                          : !component->integer && run == size;
    return fits && size > 1 && size <= EJ_MAX_SPAN && a->step == size ? size : 0;
}

/* The forms that emit one access alone. */
static ej_values lone_forms(const access *a) {
    const ej_planner *p = a->planner;
    bool loads = a->node->op == EJ_OP_LOAD;
    if (loads ? !ej_lanes_stride(p->plan->lanes, a->node) : !a->step)
        return form_if(true, EJ_FORM_SCALAR);
    int64_t span = llabs(a->step);
    bool is_row_major = a->leaf && a->leaf->layout != EJ_LAYOUT_STRIDED && !a->target->is_gpu;
    return form_if(true, EJ_FORM_GATHERED) | form_if(span == 1, EJ_FORM_CONTIGUOUS) |
           form_if(span > 1 && span <= EJ_MAX_SPAN, EJ_FORM_STRIDED) |
           form_if(loads && is_row_major && ej_dtype_bytes(a->storage->type) < 4, EJ_FORM_WORDS);
}

static ej_values group_forms(const access *a) {
    const ej_planner *p = a->planner;
    bool has_quads = a->node->op == EJ_OP_LOAD && a->run > 1 && a->leaf && !a->target->is_gpu &&
                     a->leaf->layout != EJ_LAYOUT_STRIDED && ej_dtype_bytes(a->node->type) >= 4 &&
                     ej_lanes_stride(p->plan->lanes, a->node);
    return form_if(whole_element(a), EJ_FORM_INTERLEAVED) | form_if(has_quads, EJ_FORM_QUADS) |
           form_if(a->step && ej_costs_can_tile(p->costs, a->node), EJ_FORM_TRANSPOSED);
}

static ej_access_form fastest(const access *a, ej_values legal) {
    bool masks = ej_target_masks(a->target, a->storage->type);
    ej_values slow =
        form_if(!masks || llabs(a->step) > MOST_LONE_SPAN, EJ_FORM_STRIDED) |
        form_if(!ej_costs_prefers_tile(a->planner->costs, a->node), EJ_FORM_TRANSPOSED) |
        form_if(!a->target->has_gathers, EJ_FORM_WORDS) |
        form_if(!a->target->has_gathers, EJ_FORM_QUADS);
    return FIRST_OF(legal & ~slow, EJ_FORM_SCALAR, EJ_FORM_INTERLEAVED, EJ_FORM_QUADS,
                    EJ_FORM_TRANSPOSED, EJ_FORM_CONTIGUOUS, EJ_FORM_STRIDED, EJ_FORM_WORDS,
                    EJ_FORM_GATHERED);
}

static uint32_t plan_interleaved(const access *a) {
    uint32_t size = whole_element(a), run = EJ_MIN(a->run, size);
    ej_values lone = lone_forms(a);
    bool masks = ej_target_masks(a->target, a->storage->type);
    choose(a, EJ_CHOICE_MASKED_FORM, masks ? EJ_FORM_INTERLEAVED : fastest(a, lone),
           lone | form_if(true, EJ_FORM_INTERLEAVED));
    return choose(a, EJ_CHOICE_GROUP, run,
                  ej_values_from(a->node->op == EJ_OP_LOAD ? 1 : run, run));
}

static uint32_t plan_transfer(const access *a) {
    ej_node_plan *own = ej_planner_node(a->planner, a->node);
    ej_values legal = lone_forms(a) | group_forms(a);
    ej_access_form form = own->masked_form = choose(a, EJ_CHOICE_FORM, fastest(a, legal), legal);
    uint32_t group = 1, quad = EJ_MIN(a->run, EJ_QUAD);
    if (form == EJ_FORM_INTERLEAVED) group = plan_interleaved(a);
    if (form == EJ_FORM_QUADS) group = choose(a, EJ_CHOICE_GROUP, quad, ej_values_from(2, quad));
    if (form == EJ_FORM_TRANSPOSED)
        choose(a, EJ_CHOICE_TILE_FROM, LEAST_TILED_TRIPS, ej_values_from(0, LEAST_TILED_TRIPS));

    bool has_no_gaps = form == EJ_FORM_CONTIGUOUS || form == EJ_FORM_INTERLEAVED;
    bool goes_up = (has_no_gaps || form == EJ_FORM_STRIDED) && a->step > 0;
    if (!goes_up || a->target->is_gpu || ej_plan_is_local(a->planner->plan, a->storage))
        return group;
    choose_prefetch(a);
    if (has_no_gaps && a->node->op == EJ_OP_STORE) choose_uncached(a, group);
    return group;
}

/* ---- Atomics ---- */

static bool rounds(const ej_node *atomic) {
    return ej_dtype_is_float(atomic->type) &&
           (atomic->update == EJ_OP_ADD || atomic->update == EJ_OP_MUL);
}

static bool can_fold(const access *a) {
    const ej_planner *p = a->planner;
    return p->lanes > 1 && !a->step && !a->target->is_gpu && !ej_update_swaps(a->node->update) &&
           !ej_sharing_is_used(p->sharing, a->node) && !(rounds(a->node) && p->keeps_rounding);
}

/* A float stops growing once it is 2^24 times its terms, and drifts long before. So a lane of a CPU
 * adds only so many terms before its sum moves to an f64. Where it cannot count them, or the type
 * is f16, it adds in f64 from the start. A thread of a GPU has few terms anyway. */
static void plan_sum(const access *a) {
    ej_planner *p = a->planner;
    ej_dtype type = a->node->type;
    if (a->node->update != EJ_OP_ADD || (type != EJ_F32 && type != EJ_F16) || a->target->is_gpu)
        return;
    bool is_uncounted = type == EJ_F16;
    for (const ej_enclosing *around = p->enclosing; around->node != p->task; around = around->outer)
        is_uncounted |= ej_node_is_loop(around->node);
    ej_planner_node(p, a->node)->sum = is_uncounted ? EJ_SUM_WIDE : EJ_SUM_IN_BLOCKS;
    if (is_uncounted || ej_planner_node(p, p->task)->sum_block) return;
    uint32_t iterations = EJ_MAX(SUMMED_TERMS * p->lanes, LEAST_SUM_BLOCK);
    ej_planner_choose(p, p->task, EJ_CHOICE_SUM_BLOCK, iterations,
                      ej_powers_from(p->lanes, iterations));
}

static uint32_t plan_atomic(const access *a) {
    ej_planner *p = a->planner;
    ej_values legal;
    if (p->task && a->leaf &&
        ej_task_scatter_number(p->launched, a->storage->leaf) < p->launched->scatter_count) {
        bool are_together = p->lanes > 1 && (a->step == 0 || a->step == 1);
        legal = form_if(true, EJ_FORM_BATCHED) | form_if(are_together, EJ_FORM_MERGED);
    } else {
        legal = form_if(true, EJ_FORM_ATOMIC) |
                form_if(p->task && !a->step && ej_sharing_is_reduction(p->sharing, a->node),
                        EJ_FORM_REDUCED) |
                form_if(can_fold(a), EJ_FORM_FOLDED);
    }
    ej_access_form form = ej_planner_node(p, a->node)->masked_form =
        choose(a, EJ_CHOICE_FORM,
               FIRST_OF(legal, EJ_FORM_REDUCED, EJ_FORM_MERGED, EJ_FORM_BATCHED, EJ_FORM_FOLDED,
                        EJ_FORM_ATOMIC),
               legal);
    if (form == EJ_FORM_REDUCED) plan_sum(a);
    uint32_t quad = EJ_MIN(a->run, EJ_QUAD);
    return form == EJ_FORM_BATCHED ? choose(a, EJ_CHOICE_GROUP, quad, ej_values_from(1, quad)) : 1;
}

uint32_t ej_plan_accesses(ej_planner *p, ej_node *const *nodes, uint32_t count) {
    const ej_node *node = nodes[0], *storage = ej_access_storage(node);
    bool is_atomic = node->op == EJ_OP_ATOMIC;
    if (!is_atomic && (p->lanes == 1 || ej_plan_is_register(p->plan, storage))) return 1;
    const ej_module *module = p->plan->module;
    access a = {p,
                p->plan->target,
                node,
                storage,
                storage->op == EJ_OP_ARRAY ? &module->leaves.items[storage->leaf] : NULL,
                p->lanes > 1 ? ej_lanes_step(p->plan->lanes, node, p->lanes) : 0,
                ej_access_run_length(nodes, EJ_MIN(count, EJ_MAX_SPAN))};
    uint32_t group = is_atomic ? plan_atomic(&a) : plan_transfer(&a);
    ej_node_plan *first = ej_planner_node(p, node);
    first->group = group;
    /* The rest of a group are emitted one by one where its masked form is a lone one. */
    for (uint32_t i = 1; i < group; i++)
        *ej_planner_node(p, nodes[i]) = (ej_node_plan){.masked_form = first->masked_form};
    return group;
}
