/* Turns an atomic into a load and a store where nothing can come between them: outside parallel
 * loops, in ordered ones, and where only this iteration reaches the element. Reductions stay, for
 * the back end to accumulate in registers. */
#include "base/options.h"
#include "compiler/analysis/sharing.h"
#include "compiler/passes/passes.h"

typedef struct {
    const ej_options *options;
    ej_sharing *sharing;
    const ej_node *task; /* the enclosing one, if any */
    bool is_alone;       /* whether code outside a task runs on one thread and one lane */
} demoter;

static bool can_demote(const demoter *d, const ej_node *node) {
    if (node->op != EJ_OP_ATOMIC) return false;
    if (!d->task) return d->is_alone;
    if (ej_sharing_is_private(d->sharing, node)) return true;
    return ej_task_is_ordered(d->task, d->options) && !ej_sharing_is_reduction(d->sharing, node);
}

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
        node->operands[node->operand_count - 1] =
            EJ_APPEND(&at, node->update, node->type, node, ej_access_value(node));
    }
    for (uint32_t i = 0; i < count; i++) {
        ej_node *node = atomics[i];
        ej_append(&at, EJ_OP_STORE, EJ_VOID, node->operands, node->operand_count);
        node->op = EJ_OP_LOAD;
        node->payload = 0;
        node->operand_count--;
    }
}

typedef struct {
    const demoter *demoter;
    bool *is_demoted;
} verdicts;

static void judge(ej_node *node, void *user) {
    const verdicts *v = user;
    v->is_demoted[node->id] = can_demote(v->demoter, node);
}

static void rewrite(ej_module *module, ej_region *region, const bool *is_demoted) {
    ej_region nodes = ej_region_take(region);
    for (uint32_t i = 0, run; i < nodes.count; i += run) {
        ej_node **first = &nodes.items[i];
        ej_cursor at = {module, region, (*first)->location};
        run = 1;
        if (is_demoted[(*first)->id]) {
            while (i + run < nodes.count && is_demoted[first[run]->id] &&
                   continues_element(first[run - 1], first[run]))
                run++;
            demote(at, first, run);
            continue;
        }
        for (uint32_t k = 0; k < ej_node_region_count(*first); k++)
            rewrite(module, &(*first)->regions[k], is_demoted);
        ej_place(&at, *first);
    }
}

/* Judges a whole task before any of it changes, since the analysis looks at its nodes. */
static void judge_region(demoter *d, const ej_region *region, verdicts *v) {
    EJ_EACH(item, *region) {
        ej_node *node = *item;
        judge(node, v);
        if (ej_node_is_task(node)) {
            d->task = node;
            ej_sharing_analyse(d->sharing, node);
            ej_region_walk(&node->regions[0], judge, v);
            d->task = NULL;
            continue;
        }
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            judge_region(d, &node->regions[i], v);
    }
}

void ej_pass_demote_atomics(ej_module *module, const ej_options *options) {
    ej_arena scratch = {0};
    demoter d = {options, ej_sharing_create(module, options, &scratch)};
    verdicts v = {&d, EJ_NEW(&scratch, bool, module->node_ids)};
    EJ_EACH(func, module->funcs) {
        d.is_alone = *func == module->kernel || ej_options_order_loops(options);
        judge_region(&d, &(*func)->body, &v);
    }
    EJ_EACH(func, module->funcs) rewrite(module, &(*func)->body, v.is_demoted);
    ej_arena_fini(&scratch);
}
