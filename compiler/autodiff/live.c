/* Finds what a kernel's effects depend on. Unlike `prune`, it starts from nothing, so it also drops
 * loops and variables that only feed themselves: most of what reverse mode recomputes. */
#include "compiler/autodiff/ad.h"

typedef struct {
    ej_arena *arena;
    bool *is_live;
    ej_node **parents;
    /* Lists of the nodes that live if this one does: its writes, breaks, indices or checks. */
    ej_node **first, **next;
    ej_region work;
    const uint8_t *marks; /* by id; NULL to start from the effects */
} search;

static void reach(search *s, ej_node *node) {
    if (!node || s->is_live[node->id]) return;
    s->is_live[node->id] = true;
    EJ_PUSH(s->arena, s->work, node);
}

static const ej_node *owner_of(const ej_node *node) {
    if (ej_node_has_target(node)) return node->target;
    return ej_ad_writes(node, EJ_OP_VAR) || node->op == EJ_OP_CHECK_INDEX ? node->operands[0]
                                                                          : NULL;
}

static void link_region(search *s, const ej_region *region, ej_node *parent) {
    EJ_EACH(item, *region) {
        ej_node *node = *item;
        const ej_node *owner = owner_of(node);
        s->parents[node->id] = parent;
        if (owner) {
            s->next[node->id] = s->first[owner->id];
            s->first[owner->id] = node;
        }
        bool is_effect =
            ej_ad_writes(node, EJ_OP_ARRAY) || node->op == EJ_OP_CHECK || node->op == EJ_OP_RETURN;
        if (!s->marks && is_effect) reach(s, node);
        if (s->marks && s->marks[node->id]) {
            reach(s, parent);
            for (uint32_t i = 0; i <= ej_access_axes(node); i++) reach(s, node->operands[1 + i]);
        }
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            link_region(s, &node->regions[i], node);
    }
}

bool *ej_ad_find_deciders(ej_ad *ad, const ej_region *region, const uint8_t *marks) {
    ej_arena *arena = &ad->scratch;
    uint32_t ids = ad->module->node_ids;
    search s = {arena,
                EJ_NEW(arena, bool, ids),
                EJ_NEW(arena, ej_node *, ids),
                EJ_NEW(arena, ej_node *, ids),
                EJ_NEW(arena, ej_node *, ids),
                .marks = marks};
    link_region(&s, region, NULL);
    ej_region checks = {0}; /* they keep nothing alive, not even the region that they are in */
    while (s.work.count) {
        const ej_node *node = s.work.items[--s.work.count];
        reach(&s, s.parents[node->id]);
        for (uint32_t i = 0; i < node->operand_count; i++) reach(&s, node->operands[i]);
        for (ej_node *owned = s.first[node->id]; owned; owned = s.next[owned->id]) {
            if (owned->op == EJ_OP_CHECK_INDEX)
                EJ_PUSH(arena, checks, owned);
            else
                reach(&s, owned);
        }
    }
    EJ_EACH(check, checks) s.is_live[(*check)->id] = true;
    return s.is_live;
}

bool *ej_ad_find_live(ej_ad *ad) {
    return ej_ad_find_deciders(ad, &ad->module->kernel->body, NULL);
}

static void sweep(ej_region *region, const bool *is_live) {
    uint32_t kept = 0;
    EJ_EACH(node, *region) {
        if (!is_live[(*node)->id]) continue;
        for (uint32_t i = 0; i < ej_node_region_count(*node); i++)
            sweep(&(*node)->regions[i], is_live);
        region->items[kept++] = *node;
    }
    region->count = kept;
}

void ej_ad_sweep(ej_ad *ad) { sweep(&ad->module->kernel->body, ej_ad_find_live(ad)); }
