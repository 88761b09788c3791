/* Gives a `while` in a parallel loop its own copy of each variable that it counts with.
 *
 * Lanes leave such a loop with different counts, but those still in it have the same. The copy,
 * which nothing reads afterwards, can therefore be one scalar, and the loop's test need not wait
 * for its mask. The variable itself is only written. */
#include "compiler/passes/passes.h"

enum { MOST_NODES = 200 }; /* a longer body has other work to overlap */

typedef struct {
    ej_node *variable, *copy;
    uint32_t writes;
} counter;

static void count_writes(ej_node *node, void *user) {
    counter *found = user;
    found->writes += (node->op == EJ_OP_STORE || node->op == EJ_OP_ATOMIC) &&
                     ej_access_storage(node) == found->variable;
    if (node == found->variable) found->writes += 2; /* it is the loop's own already */
}

static void use_copy(ej_node *node, void *user) {
    const counter *found = user;
    if (ej_op_has(node->op, EJ_ACCESS) && node->operands[0] == found->variable)
        node->operands[0] = found->copy;
}

static bool steps_by_constant(const ej_node *node) {
    if (node->op != EJ_OP_STORE) return false;
    const ej_node *value = ej_access_value(node);
    return (value->op == EJ_OP_ADD || value->op == EJ_OP_SUB) && !ej_dtype_is_float(value->type) &&
           value->operands[0]->op == EJ_OP_LOAD && ej_node_is_const(value->operands[1]) &&
           ej_access_storage(value->operands[0]) == ej_access_storage(node);
}

typedef struct {
    ej_module *module;
    bool *is_private; /* by id: a variable that each iteration of a task has to itself */
    uint32_t known_ids;
} shadower;

static void shadow_in(const shadower *s, ej_node *loop, const ej_cursor *ahead) {
    ej_region body = ej_region_take(&loop->regions[0]);
    EJ_EACH(item, body) {
        ej_cursor at = {s->module, &loop->regions[0], (*item)->location};
        ej_node *store = *item;
        ej_place(&at, store);
        if (!steps_by_constant(store)) continue;
        counter found = {store->operands[0]};
        if (found.variable->id >= s->known_ids || !s->is_private[found.variable->id]) continue;
        ej_region_walk(&body, count_writes, &found);
        if (found.writes != 1) continue;
        ej_dtype type = found.variable->type;
        ej_node *component = ej_const_int(s->module, EJ_I32, 0);
        found.copy = ej_append(ahead, EJ_OP_VAR, type, NULL, 0);
        found.copy->components = 1;
        ej_node *first = EJ_APPEND(ahead, EJ_OP_LOAD, type, found.variable, component);
        EJ_APPEND(ahead, EJ_OP_STORE, EJ_VOID, found.copy, component, first);
        ej_region_walk(&body, use_copy, &found);
        EJ_APPEND(&at, EJ_OP_STORE, EJ_VOID, found.variable, component, ej_access_value(store));
    }
}

static void visit(const shadower *s, ej_region *region, bool in_iteration) {
    ej_region nodes = ej_region_take(region);
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        ej_cursor at = {s->module, region, node->location};
        s->is_private[node->id] = in_iteration && node->op == EJ_OP_VAR && node->components == 1;
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            visit(s, &node->regions[i], in_iteration || ej_node_is_task(node));
        if (node->op == EJ_OP_LOOP && ej_region_size(&node->regions[0]) <= MOST_NODES)
            shadow_in(s, node, &at);
        ej_place(&at, node);
    }
}

void ej_pass_shadow_counters(ej_module *module, const ej_options *options) {
    if (options->arch == EJ_ARCH_CUDA) return;
    ej_arena scratch = {0};
    shadower s = {module, EJ_NEW(&scratch, bool, module->node_ids), module->node_ids};
    EJ_EACH(func, module->funcs) visit(&s, &(*func)->body, *func != module->kernel);
    ej_arena_fini(&scratch);
}
