/* In `if not found[0] and is_hit(i) { found[0] = 1 }`, many iterations read and assign one element,
 * yet every order of them gives the same result. That holds if all the stores write one value, and
 * what is loaded decides nothing but whether such a store runs. So this follows the loaded values
 * forward through the loop's body, and marks all that they affect. */
#include "compiler/analysis/memories.h"

typedef struct {
    const ej_sharing *sharing;
    const ej_memory_references *flag;
    bool *is_affected; /* by node id; of a variable, its contents */
    bool has_left;     /* an exit that the flag decides may have skipped what follows */
    bool has_spread;   /* to a variable that an earlier trip of a loop has read */
    bool escapes;
} follower;

static bool is_to_flag(const follower *f, const ej_node *node) {
    return ej_op_has(node->op, EJ_ACCESS) &&
           ej_sharing_memory(f->sharing, ej_access_storage(node)) == f->flag;
}

static bool calls_with_flag(const follower *f, const ej_node *call) {
    EJ_EACH(leaf, f->flag->leaves)
        if ((*leaf)->reference->statement == call && (*leaf)->kinds == EJ_KIND_LOAD) return true;
    return false;
}

/* Whether a node writes what outlasts the iteration, other than the flag. */
static bool has_other_effect(const follower *f, const ej_node *node) {
    const ej_sharing *s = f->sharing;
    if (node->op == EJ_OP_PRINT) return true;
    if (node->op == EJ_OP_STORE || node->op == EJ_OP_ATOMIC)
        return !is_to_flag(f, node) && ej_sharing_reference(s, node);
    if (node->op != EJ_OP_CALL) return false;
    EJ_EACH(memory, s->memories)
        if (*memory != f->flag &&
            ej_effects_write(s->effects, node, ej_access_storage((*memory)->latest->access)))
            return true;
    return s->summary.prints;
}

static void follow(follower *f, const ej_region *region, bool is_decided) {
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        if (node->op == EJ_OP_VAR) continue;
        bool is_affected = is_decided || f->has_left ||
                           (node->op == EJ_OP_LOAD && is_to_flag(f, node)) ||
                           (node->op == EJ_OP_CALL && calls_with_flag(f, node));
        for (uint32_t i = 0; i < node->operand_count; i++)
            is_affected |= f->is_affected[node->operands[i]->id];
        f->is_affected[node->id] = is_affected;
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            follow(f, &node->regions[i], is_affected);
        if (!is_affected) continue;
        f->has_left |= ej_op_has(node->op, EJ_EXITS);
        f->escapes |= has_other_effect(f, node);
        if (!ej_op_has(node->op, EJ_ACCESS) || node->op == EJ_OP_LOAD || is_to_flag(f, node))
            continue;
        bool *contents = &f->is_affected[ej_access_storage(node)->id];
        f->has_spread |= !*contents;
        *contents = true;
    }
}

bool ej_memory_is_flag(const ej_sharing *s, const ej_memory_references *memory) {
    enum { MOST_ROUNDS = 8 }; /* after which it is taken to escape */
    const void *value = NULL;
    EJ_EACH(leaf, memory->leaves) {
        if ((*leaf)->kinds == EJ_KIND_LOAD) continue;
        if (!(*leaf)->flag || (value && value != (*leaf)->flag)) return false;
        value = (*leaf)->flag;
    }
    if (!(memory->root->kinds & EJ_KIND_LOAD)) return true;
    ej_arena scratch = {0};
    follower f = {s, memory, EJ_NEW(&scratch, bool, s->module->node_ids), .has_spread = true};
    for (int round = 0; f.has_spread && !f.escapes && round < MOST_ROUNDS; round++) {
        f.has_spread = f.has_left = false;
        follow(&f, &s->nest.loop->regions[0], false);
    }
    ej_arena_fini(&scratch);
    return !f.escapes && !f.has_spread;
}
