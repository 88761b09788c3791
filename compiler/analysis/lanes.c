/* Variables start uniform and constructs convergent; a walk over the function corrects what it
 * finds to be wrong, until a walk finds nothing. */
#include "compiler/analysis/lanes.h"

#include <stdlib.h>

#include "compiler/analysis/affine.h"

enum {
    MOST_STRIDE = 1 << 16, /* so that lanes * stride stays far from overflow */
    MOST_INSTANCES = 8     /* of one func; further calls share one whose parameters all vary */
};

typedef struct {
    int32_t stride;
    uint32_t depth;     /* of a construct; of a variable's innermost one. 0 outside the function. */
    uint32_t last_seen; /* in the order of the text: a construct's end, or a variable's last load */
    bool diverges, needs_blend, is_continued;
} node_facts;

typedef EJ_VEC(ej_instance *) instance_list;

struct ej_lanes {
    const ej_module *module;
    ej_arena *arena;
    node_facts *nodes;
    instance_list *instances; /* by func id */
    bool are_neighbours;
};

/* The constructs around the node being visited, from the inside out. */
typedef struct frame {
    const struct frame *outer;
    const ej_node *construct;
    uint32_t depth, divergent_depth; /* its own; that of the innermost one that diverges */
} frame;

typedef struct {
    ej_lanes *lanes;
    const ej_node *task;
    const int32_t *param_strides;
    bool changed;
} walk;

ej_lanes *ej_lanes_create(const ej_module *module, bool are_neighbours, ej_arena *arena) {
    ej_lanes *lanes = EJ_NEW(arena, ej_lanes, 1);
    lanes->module = module;
    lanes->arena = arena;
    lanes->are_neighbours = are_neighbours;
    lanes->nodes = EJ_NEW(arena, node_facts, module->node_ids);
    lanes->instances = EJ_NEW(arena, instance_list, module->func_ids);
    return lanes;
}

int32_t ej_lanes_stride(const ej_lanes *lanes, const ej_node *node) {
    return lanes->nodes[node->id].stride;
}
bool ej_lanes_diverges(const ej_lanes *lanes, const ej_node *construct) {
    return lanes->nodes[construct->id].diverges;
}
bool ej_lanes_needs_blend(const ej_lanes *lanes, const ej_node *store) {
    return lanes->nodes[store->id].needs_blend;
}

bool ej_lanes_is_continued(const ej_lanes *lanes, const ej_node *loop) {
    return lanes->nodes[loop->id].is_continued;
}

/* How many components apart neighbours along an axis are, or 0 if only the launch tells. */
static int64_t pitch_of(const ej_leaf *leaf, uint32_t axis) {
    uint32_t after = leaf->ndim - 1 - axis;
    if (leaf->layout == EJ_LAYOUT_STRIDED) return leaf->is_planar && !after;
    return after <= (leaf->layout == EJ_LAYOUT_COLUMN) ? ej_type_components(leaf->type) : 0;
}

int64_t ej_lanes_step(const ej_lanes *lanes, const ej_node *access, uint32_t lane_count) {
    const ej_node *storage = ej_access_storage(access);
    int64_t step = ej_lanes_stride(lanes, ej_access_component(access));
    if (step == EJ_VARYING) return EJ_VARYING;
    if (storage->op != EJ_OP_ARRAY)
        return ej_lanes_stride(lanes, storage) ? step * lane_count + 1 : step;
    const ej_leaf *leaf = &lanes->module->leaves.items[storage->leaf];
    if (step && leaf->layout == EJ_LAYOUT_STRIDED) return EJ_VARYING;
    for (uint32_t axis = 0; axis < leaf->ndim; axis++) {
        int64_t stride = ej_lanes_stride(lanes, ej_access_index(access, axis));
        if (stride == EJ_VARYING || (stride && !pitch_of(leaf, axis))) return EJ_VARYING;
        step += stride * pitch_of(leaf, axis);
    }
    return step;
}

static ej_instance *find_instance(ej_lanes *lanes, const ej_node *call, bool all_vary) {
    instance_list *list = &lanes->instances[call->callee->id];
    EJ_EACH(known, *list) {
        uint32_t same = 0;
        while (same < call->operand_count &&
               (*known)->param_strides[same] ==
                   (all_vary ? EJ_VARYING : ej_lanes_stride(lanes, call->operands[same])))
            same++;
        if (same == call->operand_count) return *known;
    }
    if (list->count >= MOST_INSTANCES && !all_vary) return find_instance(lanes, call, true);

    ej_instance *instance = EJ_NEW(lanes->arena, ej_instance, 1);
    instance->func = call->callee;
    instance->param_strides = EJ_NEW(lanes->arena, int32_t, call->operand_count);
    instance->result_strides =
        EJ_NEW(lanes->arena, int32_t, ej_func_return(call->callee)->operand_count);
    for (uint32_t i = 0; i < call->operand_count; i++)
        instance->param_strides[i] =
            all_vary ? EJ_VARYING : ej_lanes_stride(lanes, call->operands[i]);
    EJ_PUSH(lanes->arena, *list, instance);
    ej_lanes_analyse_instance(lanes, instance);
    return instance;
}

ej_instance *ej_lanes_instance(ej_lanes *lanes, const ej_node *call) {
    return find_instance(lanes, call, false);
}

static bool all_uniform(const ej_lanes *lanes, const ej_node *node) {
    for (uint32_t i = 0; i < node->operand_count; i++)
        if (ej_lanes_stride(lanes, node->operands[i])) return false;
    return true;
}

/* A task's counter never wraps, so it stays linear when it is widened too. */
static int32_t stride_of_pure(const ej_lanes *lanes, const ej_node *node) {
    if (all_uniform(lanes, node)) return 0;
    const ej_node *first = node->operands[0], *last = node->operands[node->operand_count - 1];
    int64_t strides[] = {ej_lanes_stride(lanes, first), ej_lanes_stride(lanes, last)}, factors[2];
    if (strides[0] == EJ_VARYING || strides[1] == EJ_VARYING) return EJ_VARYING;
    bool widens_counter =
        node->op == EJ_OP_CAST && first->op == EJ_OP_INDEX && ej_node_is_task(first->target);
    if (!ej_op_is_linear(node->op, node->type, widens_counter ? EJ_I64 : first->type,
                         ej_node_is_const(last) ? &last->integer : NULL, factors) ||
        factors[0] <= -MOST_STRIDE || factors[0] >= MOST_STRIDE)
        return EJ_VARYING;
    int64_t stride = factors[0] * strides[0] + factors[1] * strides[1];
    return llabs(stride) < MOST_STRIDE ? (int32_t)stride : EJ_VARYING;
}

static void mark_divergent(walk *w, const ej_node *construct) {
    w->changed |= !w->lanes->nodes[construct->id].diverges;
    w->lanes->nodes[construct->id].diverges = true;
}

/* Once some lanes take an exit while others stay, every loop and block that it leaves diverges. */
static void visit_exit(walk *w, const ej_node *exit, const frame *inside) {
    if (inside->divergent_depth < w->lanes->nodes[exit->target->id].depth) return;
    for (; inside && inside->construct; inside = inside->outer) {
        if (inside->construct->op != EJ_OP_IF) mark_divergent(w, inside->construct);
        if (inside->construct == exit->target) return;
    }
}

/* Whether a lane that is off here may still read the variable. One that has left a loop or block
 * for good cannot, if nothing loads the variable after that construct or comes round to it again.
 */
static bool has_readers_off(const ej_lanes *lanes, const node_facts *variable,
                            const frame *inside) {
    bool has_left = false;
    for (; inside->outer && inside->depth > variable->depth; inside = inside->outer) {
        const node_facts *construct = &lanes->nodes[inside->construct->id];
        if (has_left && ej_node_is_loop(inside->construct)) return true;
        if (!construct->diverges) continue;
        if (inside->construct->op == EJ_OP_IF || inside->construct->op == EJ_OP_TURNS ||
            construct->is_continued || variable->last_seen > construct->last_seen)
            return true;
        has_left = true;
    }
    return false;
}

static void visit_store(walk *w, const ej_node *store, const frame *inside) {
    node_facts *variable = &w->lanes->nodes[ej_access_storage(store)->id];
    if (!variable->depth) { /* an array, or a variable from outside, which outlives every mask */
        w->lanes->nodes[store->id].needs_blend = variable->stride;
        return;
    }
    bool is_partial = has_readers_off(w->lanes, variable, inside);
    w->lanes->nodes[store->id].needs_blend = is_partial;
    if (variable->stride || (!is_partial && all_uniform(w->lanes, store))) return;
    variable->stride = EJ_VARYING;
    w->changed = true;
}

static int32_t visit(walk *w, const ej_node *node, const frame *inside) {
    ej_lanes *lanes = w->lanes;
    if (ej_op_is_pure(node->op)) return stride_of_pure(lanes, node);
    if (ej_op_has(node->op, EJ_EXITS)) visit_exit(w, node, inside);
    switch (node->op) {
    case EJ_OP_VAR: return ej_lanes_stride(lanes, node);
    case EJ_OP_LOAD: return all_uniform(lanes, node) ? 0 : EJ_VARYING;
    case EJ_OP_STORE: visit_store(w, node, inside); return 0;
    case EJ_OP_ATOMIC: return EJ_VARYING;
    case EJ_OP_TURNS: mark_divergent(w, node); return 0;
    case EJ_OP_IF:
    case EJ_OP_FOR:
        if (!all_uniform(lanes, node)) mark_divergent(w, node);
        return 0;
    case EJ_OP_INDEX:
        if (node->target != w->task) return ej_lanes_stride(lanes, ej_for_begin(node->target, 0));
        return lanes->are_neighbours ? node->axis + 1 == ej_for_axes(node->target) : EJ_VARYING;
    case EJ_OP_PARAM: return w->param_strides[node->number];
    case EJ_OP_RESULT:
        return ej_lanes_instance(lanes, node->operands[0])->result_strides[node->number];
    default: return 0;
    }
}

static void visit_region(walk *w, const ej_region *region, const frame *inside) {
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        node_facts *facts = &w->lanes->nodes[node->id];
        facts->stride = visit(w, node, inside);
        facts->depth = inside->depth + (node->op != EJ_OP_VAR);
        frame within = {inside, node, facts->depth,
                        facts->diverges ? facts->depth : inside->divergent_depth};
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            visit_region(w, &node->regions[i], &within);
    }
}

static void reset(ej_lanes *lanes, const ej_region *region, uint32_t *clock) {
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        lanes->nodes[node->id] = (node_facts){0};
        if (node->op == EJ_OP_LOAD) lanes->nodes[ej_access_storage(node)->id].last_seen = ++*clock;
        if (node->op == EJ_OP_CONTINUE) lanes->nodes[node->target->id].is_continued = true;
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            reset(lanes, &node->regions[i], clock);
        lanes->nodes[node->id].last_seen = *clock;
    }
}

static void analyse(ej_lanes *lanes, const ej_region *region, const ej_node *task,
                    const int32_t *param_strides) {
    reset(lanes, region, &(uint32_t){0});
    for (walk w = {lanes, task, param_strides, true}; w.changed;) {
        w.changed = false;
        frame root = {NULL, task, 1, task && ej_lanes_diverges(lanes, task)};
        visit_region(&w, region, &root);
    }
}

void ej_lanes_analyse_task(ej_lanes *lanes, const ej_node *task) {
    lanes->nodes[task->id] = (node_facts){.depth = 1};
    analyse(lanes, &task->regions[0], task, &(int32_t){0}); /* it has no parameters */
}

void ej_lanes_forget(ej_lanes *lanes, const ej_node *task) {
    reset(lanes, &task->regions[0], &(uint32_t){0});
    lanes->nodes[task->id] = (node_facts){0};
}

void ej_lanes_enter(ej_lanes *lanes, const ej_node *loop, const ej_reduction_variables *variables) {
    EJ_EACH(each, *variables) lanes->nodes[each->variable->id].stride = EJ_VARYING;
    ej_lanes_analyse_task(lanes, loop);
}

void ej_lanes_leave(ej_lanes *lanes, const ej_node *loop, const ej_reduction_variables *variables) {
    EJ_EACH(each, *variables) lanes->nodes[each->variable->id].stride = 0;
    ej_lanes_forget(lanes, loop);
}

void ej_lanes_analyse_instance(ej_lanes *lanes, ej_instance *instance) {
    analyse(lanes, &instance->func->body, NULL, instance->param_strides);
    const ej_node *results = ej_func_return(instance->func);
    for (uint32_t i = 0; i < results->operand_count; i++)
        instance->result_strides[i] = ej_lanes_stride(lanes, results->operands[i]);
}
