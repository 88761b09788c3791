/* Costs are in cycles of a wide, out-of-order core, by throughput. They need only tell loops that
 * mostly gather and diverge from those that mostly compute. */
#include "compiler/passes/lane_cost.h"

static const float SCALAR_STEP = 0.3f, VECTOR_STEP = 0.5f;
static const float GATHERED_LANE = 1.3f, ELEMENT_LANE = 0.35f, SCATTERED_LANE = 2;
static const float MISPREDICTION = 12;
static const float INNER_TRIPS = 8;    /* a guess, for a loop of unknown length */
static const float BUSY_SHARE = 0.55f; /* of the lanes, in a loop that they leave one by one */

typedef struct ej_lane_cost {
    float scalar, vector; /* for one iteration, and for a vector of them */
    bool is_of_columns;   /* lanes run along an axis that has one element */
} cost;

typedef struct {
    const ej_module *module;
    ej_lanes *analysis;
    float lanes;
    ej_arena *arena;
} estimator;

static void add(cost *total, cost part, float scalar_times, float vector_times) {
    total->scalar += part.scalar * scalar_times;
    total->vector += part.vector * vector_times;
    total->is_of_columns |= part.is_of_columns;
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

    cost own = {leaf || storage->position > 1 ? 1.5f * SCALAR_STEP : 0};
    own.is_of_columns = leaf && leaf->layout == EJ_LAYOUT_COLUMN && last && last != EJ_VARYING;
    if (node->op == EJ_OP_ATOMIC) own.scalar *= 3;
    if (!is_spread)
        own.vector = own.scalar * (has_components ? 4 : 2);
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

static cost construct_cost(const estimator *s, const ej_node *node) {
    bool diverges = ej_lanes_diverges(s->analysis, node);
    cost own = {SCALAR_STEP, diverges ? 4 * VECTOR_STEP : SCALAR_STEP};
    float scalar_times = 1, vector_times = 1;
    if (node->op == EJ_OP_IF) { /* lanes take both arms, and one iteration may be mispredicted */
        scalar_times = 0.5f;
        vector_times = diverges ? 0.9f : 0.5f;
        if (diverges) own.scalar += MISPREDICTION / 8;
    } else if (ej_node_is_loop(node)) {
        scalar_times = INNER_TRIPS;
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

const char *ej_lanes_loss_reason(const ej_module *module, ej_lanes *analysis, const ej_node *task,
                                 uint32_t lanes, ej_arena *arena) {
    cost body = region_cost(&(estimator){module, analysis, (float)lanes, arena}, &task->regions[0]);
    if (body.is_of_columns) return "it runs along an axis that has one element";
    uint32_t last = ej_for_axes(task) - 1;
    const ej_node *begin = ej_for_begin(task, last), *end = ej_for_end(task, last);
    bool is_short = ej_node_is_const(begin) && ej_node_is_const(end) &&
                    (uint64_t)end->integer - (uint64_t)begin->integer < lanes;
    float busy = is_short ? (float)(end->integer - begin->integer) : (float)lanes;
    if (body.vector <= body.scalar * busy) return NULL;
    return is_short ? "its last axis is too short to fill the lanes"
                    : "lanes would mostly gather, scatter or wait for each other";
}
