/* Costs are in cycles of a wide, out-of-order core, by throughput. They need only tell loops that
 * mostly gather and diverge from those that mostly compute. */
#include "compiler/plan/cost.h"

#include <stdlib.h>

static const float SCALAR_STEP = 0.3f, VECTOR_STEP = 0.5f;
static const float GATHERED_LANE = 1.3f, ELEMENT_LANE = 0.35f, SCATTERED_LANE = 2,
                   TILED_LANE = 0.35f;
static const float MISPREDICTION = 12;
static const float INNER_TRIPS = 8;    /* a guess, for a loop of unknown length */
static const float BUSY_SHARE = 0.55f; /* of the lanes, in a loop that they leave one by one */
static const float ORDERED_LANE = 1;   /* of a sum that keeps its order */
static const float LEAST_INNER_GAIN = 2;

enum {
    LEAST_WEIGHED_TRIPS = 8,
    MOST_SHUFFLED_STRIDE = 4 /* which is quicker to shuffle than to transpose */
};

typedef struct ej_lane_cost {
    float scalar, vector; /* for one iteration, and for a vector of them */
    bool is_of_columns;   /* lanes run along an axis that has one element */
    bool widens;          /* the scalar cost counts on a wide inner loop */
    bool takes_turns;     /* its lanes are likely to, for most vectors */
} cost;

typedef struct {
    const ej_node *row_loop; /* of an access: the loop in which it walks along a row, if any */

    /* Of a `for`. */
    bool is_weighed, is_independent;
    float gain; /* how many times faster it gets with lanes, if that is worth having */
    ej_reduction_variables variables;
} note;

typedef struct ej_costs {
    const ej_module *module;
    const ej_target *target;
    ej_lanes *analysis;
    ej_sharing *sharing;
    float lanes; /* of 32 bits, in a register */
    ej_arena *arena;
    note *notes;         /* by node id */
    const ej_node *task; /* that is being weighed; only a task has a `turns` */
    bool is_ordered;
} estimator;

ej_costs *ej_costs_create(const ej_module *module, const ej_target *target, ej_lanes *analysis,
                          ej_sharing *sharing, ej_arena *arena) {
    estimator s = {module,
                   target,
                   analysis,
                   sharing,
                   (float)target->vector_bytes / 4,
                   arena,
                   EJ_NEW(arena, note, module->node_ids)};
    return ej_arena_copy(arena, &s, sizeof s);
}

const ej_reduction_variables *ej_costs_if_independent(const ej_costs *s, const ej_node *loop) {
    return s->notes[loop->id].is_independent ? &s->notes[loop->id].variables : NULL;
}

bool ej_costs_prefers_lanes(const ej_costs *s, const ej_node *loop) {
    return s->notes[loop->id].gain > 0;
}

bool ej_costs_can_tile(const ej_costs *s, const ej_node *access) {
    const ej_node *loop = s->notes[access->id].row_loop;
    return loop && !ej_lanes_diverges(s->analysis, loop) &&
           !ej_lanes_stride(s->analysis, ej_for_index(loop, 0));
}

bool ej_costs_prefers_tile(const ej_costs *s, const ej_node *access) {
    return ej_costs_can_tile(s, access) && s->notes[s->notes[access->id].row_loop->id].is_weighed &&
           ej_target_masks(s->target, ej_access_storage(access)->type) &&
           llabs(ej_lanes_step(s->analysis, access, 1)) > MOST_SHUFFLED_STRIDE;
}

static void add(cost *total, cost part, float scalar_times, float vector_times) {
    total->scalar += part.scalar * scalar_times;
    total->vector += part.vector * vector_times;
    total->is_of_columns |= part.is_of_columns;
    total->widens |= part.widens;
    total->takes_turns |= part.takes_turns;
}

static cost access_cost(const estimator *s, const ej_node *node) {
    const ej_node *storage = ej_access_storage(node);
    uint32_t axes = ej_access_axes(node);
    const ej_leaf *leaf =
        storage->op == EJ_OP_ARRAY ? &s->module->leaves.items[storage->leaf] : NULL;
    int32_t last = axes ? ej_lanes_stride(s->analysis, ej_access_index(node, axes - 1)) : 0;
    bool has_components = leaf && ej_type_components(leaf->type) > 1;
    bool is_spread = last == EJ_VARYING || ej_lanes_stride(s->analysis, ej_access_component(node));
    for (uint32_t axis = 0; axis + 1 < axes; axis++)
        is_spread |= ej_lanes_stride(s->analysis, ej_access_index(node, axis)) &&
                     !(leaf && leaf->layout == EJ_LAYOUT_COLUMN && axis + 2 == axes);

    cost own = {leaf || storage->components > 1 ? 1.5f * SCALAR_STEP : 0};
    own.is_of_columns = leaf && leaf->layout == EJ_LAYOUT_COLUMN && last && last != EJ_VARYING;
    if (node->op == EJ_OP_ATOMIC) own.scalar *= 3;
    if (!is_spread)
        own.vector = own.scalar * (has_components ? 4 : 2);
    else if (ej_costs_prefers_tile(s, node))
        own.vector = s->lanes * TILED_LANE;
    else if (node->op == EJ_OP_ATOMIC)
        own.vector = own.scalar * s->lanes;
    else
        own.vector = s->lanes * (node->op == EJ_OP_STORE ? SCATTERED_LANE
                                 : has_components        ? ELEMENT_LANE
                                                         : GATHERED_LANE);
    return own;
}

static cost region_cost(const estimator *s, const ej_region *region);

static cost call_cost(const estimator *s, const ej_node *call) {
    ej_instance *instance = ej_lanes_instance(s->analysis, call);
    if (!instance->cost) {
        ej_lanes_analyse_instance(s->analysis, instance);
        cost body = region_cost(s, &instance->func->body);
        instance->cost = ej_arena_copy(s->arena, &body, sizeof body);
    }
    return *instance->cost;
}

/* Keys that are not linear are compared with each rotation of each other. */
static bool is_simple_pair(const estimator *s, ej_node *const *keys) {
    int32_t stride = ej_lanes_stride(s->analysis, keys[0]),
            other = ej_lanes_stride(s->analysis, keys[1]);
    return !stride || !other || (stride == other && stride != EJ_VARYING);
}

static float test_cost(const estimator *s, const ej_node *turns) {
    float steps = 0;
    for (ej_node *const *keys = turns->operands; keys < turns->operands + turns->operand_count;
         keys += 2)
        steps += is_simple_pair(s, keys) ? 2 : keys[0] == keys[1] ? s->lanes : 2 * s->lanes;
    return steps * VECTOR_STEP;
}

/* Lanes that take turns are far slower than scalar code, so this errs towards yes. A loop that must
 * keep its order may well need it. Several computed keys are most often the ends of a mesh's edges,
 * which neighbouring iterations share. One is most often from a list of distinct elements. */
static bool expects_keys_to_meet(const estimator *s, const ej_node *turns) {
    bool is_computed = false;
    for (uint32_t i = 0; i < turns->operand_count; i += 2)
        is_computed |= !is_simple_pair(s, turns->operands + i);
    return s->task->mode == EJ_FOR_ORDERED ||
           (is_computed && (s->is_ordered || turns->operand_count > 2));
}

static cost construct_cost(const estimator *s, const ej_node *node) {
    bool diverges = ej_lanes_diverges(s->analysis, node);
    cost own = {SCALAR_STEP, diverges ? 4 * VECTOR_STEP : SCALAR_STEP};
    own.widens = ej_costs_prefers_lanes(s, node);
    float scalar_times = 1, vector_times = 1;
    if (node->op == EJ_OP_TURNS) {
        own.vector += test_cost(s, node);
        own.takes_turns = expects_keys_to_meet(s, node);
    }
    if (node->op == EJ_OP_IF) { /* lanes take both arms, and one iteration may be mispredicted */
        scalar_times = 0.5f;
        vector_times = diverges ? 0.9f : 0.5f;
        if (diverges) own.scalar += MISPREDICTION / 8;
    } else if (ej_node_is_loop(node)) {
        scalar_times = INNER_TRIPS / EJ_MAX(s->notes[node->id].gain, 1);
        vector_times = diverges ? INNER_TRIPS / BUSY_SHARE : INNER_TRIPS;
        if (diverges) own.scalar += MISPREDICTION / 2;
    }
    for (uint32_t i = 0; i < ej_node_region_count(node); i++)
        add(&own, region_cost(s, &node->regions[i]), scalar_times, vector_times);
    return own;
}

static cost node_cost(const estimator *s, const ej_node *node) {
    if (ej_op_has(node->op, EJ_ACCESS)) return access_cost(s, node);
    if (ej_node_region_count(node)) return construct_cost(s, node);
    if (node->op == EJ_OP_CALL) return call_cost(s, node);
    float steps = (float)ej_op_cycles(node->op);
    if (ej_op_is_pure(node->op) && ej_lanes_stride(s->analysis, node) != EJ_VARYING)
        return (cost){steps * SCALAR_STEP, steps * SCALAR_STEP};
    return (cost){steps * SCALAR_STEP,
                  steps * VECTOR_STEP * (ej_dtype_bits(node->type) == 64 ? 2.0f : 1.0f)};
}

static cost region_cost(const estimator *s, const ej_region *region) {
    cost total = {0};
    EJ_EACH(node, *region) add(&total, node_cost(s, *node), 1, 1);
    return total;
}

const char *ej_costs_loss_reason(ej_costs *s, const ej_node *task, bool is_ordered) {
    s->task = task;
    s->is_ordered = is_ordered;
    cost body = region_cost(s, &task->regions[0]);
    if (body.is_of_columns) return "it runs along an axis that has one element";
    if (body.takes_turns) return "neighbouring iterations may depend on each other";
    float busy = (float)ej_for_length_up_to(task, (uint32_t)s->lanes);
    if (body.vector <= body.scalar * busy) return NULL;
    return body.widens       ? "a loop in it runs across the lanes instead"
           : busy < s->lanes ? "its last axis is too short to fill the lanes"
                             : "lanes would mostly gather, scatter or wait for each other";
}

static bool fits_tile(const estimator *s, const ej_node *node) {
    if (node->op != EJ_OP_LOAD && node->op != EJ_OP_STORE) return false;
    const ej_node *storage = ej_access_storage(node);
    if (storage->op != EJ_OP_ARRAY) return false;
    const ej_leaf *leaf = &s->module->leaves.items[storage->leaf];
    return leaf->layout != EJ_LAYOUT_COLUMN && leaf->layout != EJ_LAYOUT_STRIDED &&
           ej_type_components(leaf->type) == 1 && ej_dtype_bytes(leaf->type.dtype) >= 4;
}

static void weigh(estimator *s, const ej_node *loop, note *own) {
    ej_lanes_enter(s->analysis, loop, &own->variables);
    cost body = region_cost(s, &loop->regions[0]);
    ej_lanes_leave(s->analysis, loop, &own->variables);
    EJ_EACH(each, own->variables)
        body.vector += each->is_ordered ? s->lanes * ORDERED_LANE : VECTOR_STEP;
    /* Its lanes may be far from full, which is not known yet. */
    float busy = (float)ej_for_length_up_to(loop, (uint32_t)s->lanes);
    float gain = EJ_MIN(body.scalar * busy / body.vector, s->lanes / 2);
    if (!body.is_of_columns && gain >= LEAST_INNER_GAIN) own->gain = gain;
}

/* From the inside out, so that a loop is weighed against the best that those in it can do. */
void ej_costs_survey(ej_costs *s, const ej_node *root, bool weighs) {
    for (uint32_t i = 0; i < ej_node_region_count(root); i++)
        EJ_EACH(child, root->regions[i]) ej_costs_survey(s, *child, weighs);
    if (root->op != EJ_OP_FOR || ej_node_is_task(root)) return;
    note *own = &s->notes[root->id];
    ej_sharing_analyse(s->sharing, root);
    EJ_EACH(child, root->regions[0])
        if (fits_tile(s, *child) && ej_sharing_walks_row(s->sharing, *child))
            s->notes[(*child)->id].row_loop = root;
    own->is_independent = ej_sharing_is_independent(s->sharing, &own->variables);
    own->is_weighed =
        weighs && ej_for_length_up_to(root, LEAST_WEIGHED_TRIPS) == LEAST_WEIGHED_TRIPS;
    if (own->is_independent && own->is_weighed) weigh(s, root, own);
}
