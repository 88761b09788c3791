/* Turns an atomic into a load and a store where nothing can come between them: outside parallel
 * loops, in ordered ones, and where only this iteration reaches the element. Reductions stay, for
 * the back end to accumulate in registers. An atomic in a func stays if any call needs it to. */
#include "compiler/analysis/sharing.h"
#include "compiler/passes/passes.h"

/* Whether `next` updates a later component of the same element, without using any atomic. */
static bool continues_element(const ej_node *node, const ej_node *next) {
    if (!ej_access_same_element(node, next) || ej_access_value(next)->op == EJ_OP_ATOMIC)
        return false;
    const ej_node *component = ej_access_component(node), *later = ej_access_component(next);
    return ej_node_is_const(component) && ej_node_is_const(later) &&
           later->integer > component->integer;
}

/* Each atomic becomes the load, which keeps its uses. All the loads come before all the stores, so
 * that the back end can move a vector element at once. */
static void demote(ej_cursor at, ej_node **atomics, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) ej_place(&at, atomics[i]);
    for (uint32_t i = 0; i < count; i++) {
        ej_node *node = atomics[i];
        node->operands[node->operand_count - 1] = ej_append_atomic_result(&at, node);
    }
    for (uint32_t i = 0; i < count; i++) {
        ej_node *node = atomics[i];
        ej_append_access(&at, EJ_OP_STORE, node->operands, ej_access_axes(node),
                         ej_access_value(node));
        ej_atomic_make_load(node);
    }
}

static bool is_demoted(const ej_node *node, const bool *stays) {
    return node->op == EJ_OP_ATOMIC && !stays[node->id];
}

static void note_plain_update(ej_module *module, const ej_node *atomic) {
    const ej_node *storage = ej_access_storage(atomic);
    if (storage->op == EJ_OP_ARRAY) module->leaves.items[storage->leaf].updates = EJ_UPDATES_PLAIN;
}

static void rewrite(ej_module *module, ej_region *region, const bool *stays) {
    ej_region nodes = ej_region_take(region);
    for (uint32_t i = 0, run; i < nodes.count; i += run) {
        ej_node **first = &nodes.items[i];
        ej_cursor at = {module, region, (*first)->location};
        run = 1;
        if (is_demoted(*first, stays)) {
            note_plain_update(module, *first);
            while (i + run < nodes.count && is_demoted(first[run], stays) &&
                   continues_element(first[run - 1], first[run]))
                run++;
            demote(at, first, run);
            continue;
        }
        for (uint32_t k = 0; k < ej_node_region_count(*first); k++)
            rewrite(module, &(*first)->regions[k], stays);
        ej_place(&at, *first);
    }
}

typedef struct {
    const ej_options *options;
    ej_sharing *sharing;
    bool *stays; /* by an atomic's id */
} demoter;

static bool must_stay(const demoter *d, const ej_node *task, const ej_reference *atomic) {
    if (ej_task_is_ordered(task, d->options))
        return !ej_sharing_is_private(d->sharing, atomic) &&
               ej_sharing_is_reduction(d->sharing, atomic->access);
    /* Private adds stay beside shared ones, so that the array can be one of the task's scatters. */
    return !ej_sharing_is_private(d->sharing, atomic) ||
           ej_sharing_is_only_added_to(d->sharing, ej_access_storage(atomic->access));
}

static void judge(ej_node *task, void *user) {
    const demoter *d = user;
    if (!ej_node_is_task(task)) return;
    const ej_summary *summary = ej_sharing_analyse(d->sharing, task);
    EJ_EACH(reference, summary->references)
        if (reference->access->op == EJ_OP_ATOMIC && must_stay(d, task, reference))
            d->stays[reference->access->id] = true;
}

void ej_pass_demote_atomics(ej_module *module, const ej_options *options) {
    ej_arena scratch = {0};
    demoter d = {options, ej_sharing_create(module, options, &scratch),
                 EJ_NEW(&scratch, bool, module->node_ids)};
    ej_region_walk(&module->kernel->body, judge, &d);
    EJ_EACH(func, module->funcs) rewrite(module, &(*func)->body, d.stays);
    ej_arena_fini(&scratch);
}
