#include "compiler/analysis/effects.h"

typedef EJ_VEC(uint32_t) memory_list;

/* The memories that one node writes. */
typedef struct {
    const ej_node *node;
    uint32_t stamp, *stamps; /* by memory: those that it writes have its stamp */
} written_set;

struct ej_effects {
    const ej_module *module;
    ej_arena *arena;
    uint32_t node_ids;
    memory_list *by_func;  /* by func id: what it writes, other than its own variables */
    bool *is_ever_written; /* by memory */
    written_set sets[2];   /* the one that was used last is first */
    uint32_t stamp;
};

uint32_t ej_effects_memory(const ej_effects *effects, const ej_node *storage) {
    if (storage->op != EJ_OP_ARRAY) return storage->id;
    return effects->node_ids + ej_leaf_memory(effects->module->leaves.items, storage->leaf);
}

uint32_t ej_effects_memory_count(const ej_effects *effects) {
    return effects->node_ids + effects->module->leaves.count;
}

typedef struct {
    ej_effects *effects;
    written_set *set;
    memory_list *shared; /* if given, it gets each memory that is not a variable, once */
} collector;

static void add(const collector *c, uint32_t memory, bool is_variable) {
    if (c->set->stamps[memory] == c->set->stamp) return;
    c->set->stamps[memory] = c->set->stamp;
    c->effects->is_ever_written[memory] = true;
    if (c->shared && !is_variable) EJ_PUSH(c->effects->arena, *c->shared, memory);
}

static void collect(ej_node *node, void *user) {
    const collector *c = user;
    if (node->op == EJ_OP_VAR) add(c, node->id, true);
    if (node->op == EJ_OP_STORE || node->op == EJ_OP_ATOMIC) {
        const ej_node *storage = ej_access_storage(node);
        add(c, ej_effects_memory(c->effects, storage), storage->op == EJ_OP_VAR);
    }
    if (node->op == EJ_OP_CALL)
        EJ_EACH(memory, c->effects->by_func[node->callee->id]) add(c, *memory, false);
}

ej_effects *ej_effects_create(const ej_module *module, ej_arena *arena) {
    ej_effects *effects = EJ_NEW(arena, ej_effects, 1);
    *effects =
        (ej_effects){module, arena, module->node_ids, EJ_NEW(arena, memory_list, module->func_ids)};
    uint32_t count = ej_effects_memory_count(effects);
    effects->is_ever_written = EJ_NEW(arena, bool, count);
    for (size_t i = 0; i < EJ_COUNT_OF(effects->sets); i++)
        effects->sets[i].stamps = EJ_NEW(arena, uint32_t, count);

    /* Callees come first, so one round is enough unless there is recursion. */
    for (bool goes_on = true; goes_on;) {
        bool has_grown = false, has_recursion = false;
        EJ_EACH(func, module->funcs) {
            memory_list found = {0};
            effects->sets[0].stamp = ++effects->stamp;
            ej_region_walk(&(*func)->body, collect, &(collector){effects, effects->sets, &found});
            has_grown |= found.count > effects->by_func[(*func)->id].count;
            has_recursion |= (*func)->is_recursive;
            effects->by_func[(*func)->id] = found;
        }
        goes_on = has_grown && has_recursion;
    }
    return effects;
}

bool ej_effects_ever_write(const ej_effects *effects, const ej_node *storage) {
    return effects->is_ever_written[ej_effects_memory(effects, storage)];
}

bool ej_effects_write(ej_effects *effects, const ej_node *node, const ej_node *storage) {
    written_set *set = effects->sets;
    if (set->node != node) {
        written_set other = set[1];
        set[1] = set[0];
        set[0] = other;
    }
    if (set->node != node) {
        set->node = node;
        set->stamp = ++effects->stamp;
        ej_region_walk(&(ej_region){(ej_node **)&node, 1}, collect, &(collector){effects, set});
    }
    return set->stamps[ej_effects_memory(effects, storage)] == set->stamp;
}
