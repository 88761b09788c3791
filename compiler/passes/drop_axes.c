/* Removes each axis of a task that is known to have one index, so that the axis before it crosses
 * the lanes. A task with no other axis becomes serial code. It expects funcs with tasks to be
 * inlined, and leaves copies for `simplify`. */
#include "compiler/passes/passes.h"

static bool has_one_index(const ej_node *loop, uint32_t axis) {
    const ej_node *begin = ej_for_begin(loop, axis), *end = ej_for_end(loop, axis);
    return ej_node_is_const(begin) && ej_node_is_const(end) && begin->integer < end->integer &&
           begin->integer == end->integer - 1;
}

static void continue_by_break(ej_node *node, void *block) {
    if (node->op == EJ_OP_CONTINUE && node->target == block) node->op = EJ_OP_BREAK;
}

static void drop(ej_module *module, ej_node *loop) {
    uint32_t axes = ej_for_axes(loop), kept = 0, dropped_count = 0;
    ej_node **body = loop->regions[0].items, *dropped[EJ_MAX_AXES];
    for (uint32_t axis = 0; axis < axes; axis++) {
        ej_node *index = body[axis], *bounds[] = {ej_for_begin(loop, axis), ej_for_end(loop, axis)};
        if (has_one_index(loop,
                          axis)) { /* it becomes a cast that changes nothing, and keeps its uses */
            ej_node *begin = ej_node_create(module, EJ_OP_CAST, index->type, bounds, 1);
            begin->id = index->id;
            *index = *begin;
            dropped[dropped_count++] = index;
            continue;
        }
        loop->operands[2 * (size_t)kept] = bounds[0];
        loop->operands[2 * (size_t)kept + 1] = bounds[1];
        index->axis = kept;
        body[kept++] = index;
    }
    for (uint32_t i = 0; i < dropped_count; i++) body[kept + i] = dropped[i];
    loop->operand_count = 2 * kept;
    if (kept) return;
    loop->op = EJ_OP_BLOCK;
    loop->payload = 0;
    ej_region_walk(&loop->regions[0], continue_by_break, loop);
}

static void drop_in(ej_module *module, const ej_region *region) {
    EJ_EACH(item, *region) {
        if (ej_node_keeps_top_level(*item)) drop_in(module, &(*item)->regions[0]);
        if (ej_node_is_task(*item) && !(*item)->block_dim) drop(module, *item);
    }
}

void ej_pass_drop_axes(ej_module *module, const ej_options *options) {
    (void)options;
    drop_in(module, &module->kernel->body);
}
