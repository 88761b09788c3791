/* A reverse kernel loads again what the kernel loaded. This finds writes that come after such a
 * load and have the same indices.
 *
 * Where the load is sure to have run, that is an error at compile time. Where it is under a branch
 * of its own, the branches decide: the reverse kernel first takes them as the kernel did, and
 * faults if one iteration meets both. A ledger sees all this and more, so it leaves only the
 * certain, and what is in a `while`.
 *
 * With no ledger, writes at any other indices must be found too. conflicts.c rules out what it can,
 * and rehearsal.c tests the rest at run time. */
#include "base/diag.h"
#include "compiler/autodiff/ad.h"

typedef struct {
    const ej_node *load;
    uint32_t depth;    /* in branches */
    bool is_uncertain; /* a branch around it has ended */
    bool is_of_ended_loop;
    const ej_node *task; /* that it is in, if any */
} earlier_load;

typedef EJ_VEC(earlier_load) load_list;

typedef struct {
    ej_ad *ad;
    const bool *is_needed;
    load_list loads;
    ej_region *rivals; /* by a write's id: the uncertain loads that it would spoil */
    ej_node **flags;   /* by such a load's id: a variable that says that it ran */
    bool has_rivals;
    uint32_t first_in_while; /* of `loads`, in the outermost open `while`; else UINT32_MAX */
    const ej_node *task;     /* that the search is in, if any */

    ej_indices *indices;
    ej_algebra *algebra;
    /* By an access's id: its place for a comparison within one task, and for one across two. */
    const ej_affine **places[2];
    bool is_across_tasks;   /* which of those is being worked out */
    EJ_VEC(bool) is_loaded; /* by a place's id: whether a load that is needed has it */
} search;

/* ---- Places ---- */

/* Loads of one place count as equal, as they do for the gradient that repeats them. So do the
 * counters of two tasks over one range, if the places are `across_tasks`; and then all extents too,
 * since tasks over two arrays usually have the same range. */
static const ej_affine *generalise(ej_affine *like, void *user) {
    const search *s = user;
    const ej_affine *bounds[2];
    if (like->op == EJ_OP_INDEX && s->is_across_tasks && ej_node_is_task(like->node->target)) {
        bounds[0] = like->operands[0];
        bounds[1] = like->operands[1]->op == EJ_OP_EXTENT ? bounds[0] : like->operands[1];
        like = &(ej_affine){like->type, .op = EJ_OP_FOR, .operands = bounds, 2};
        return ej_affine_symbol(s->algebra, like);
    }
    if (like->op == EJ_OP_LOAD && like->operands[0]->op == EJ_OP_ARRAY) {
        like->node = NULL;
        like->scope = 0;
        like->variation = (ej_variation){0};
    }
    return ej_affine_symbol(s->algebra, like);
}

/* One form for the storage, indices and component of an access, so that places compare as pointers.
 */
static const ej_affine *place_of(const search *s, const ej_node *access) {
    const ej_affine *parts[EJ_MAX_AXES + 2];
    uint32_t count = ej_access_axes(access) + 2;
    const ej_node *storage = ej_access_storage(access);
    if (s->ad->module->leaves.items[storage->leaf].overlap == EJ_OVERLAP_SAME)
        storage = ej_leaf_node(s->ad->module, EJ_OP_ARRAY, ej_ad_memory(s->ad, access), 0);
    for (uint32_t i = 0; i < count; i++) {
        const ej_affine *form = ej_indices_form(s->indices, i ? access->operands[i] : storage);
        parts[i] = ej_affine_rewrite(s->algebra, form) ?: form;
    }
    return ej_affine_symbol(s->algebra,
                            &(ej_affine){EJ_I32, .op = EJ_OP_LOAD, .operands = parts, count});
}

static void note_place(ej_node *node, void *user) {
    search *s = user;
    if (!ej_ad_is_access(node, EJ_OP_ARRAY)) return;
    const ej_affine *place = s->places[s->is_across_tasks][node->id] = place_of(s, node);
    while (s->is_loaded.count <= place->id) EJ_PUSH(&s->ad->scratch, s->is_loaded, false);
    s->is_loaded.items[place->id] |= s->is_needed[node->id];
}

ej_indices *ej_ad_indices_of(ej_ad *ad, const ej_region *body) {
    ej_module *view = ej_arena_copy(&ad->scratch, ad->module, sizeof *view);
    view->kernel = ej_arena_copy(&ad->scratch, view->kernel, sizeof *view->kernel);
    view->kernel->body = *body;
    view->funcs.items = &view->kernel;
    view->funcs.count = 1;
    return ej_indices_create(view, ej_effects_create(view, &ad->scratch), &ad->scratch);
}

static void find_places(search *s, const ej_region *primal) {
    ej_arena *arena = &s->ad->scratch;
    s->indices = ej_ad_indices_of(s->ad, primal);
    s->algebra = ej_indices_algebra(s->indices);
    for (int across = 0; across < 2; across++) {
        s->is_across_tasks = across;
        s->places[across] = EJ_NEW(arena, const ej_affine *, s->ad->module->node_ids);
        ej_algebra_begin_rewrite(s->algebra, generalise, s);
        ej_region_walk(primal, note_place, s);
    }
}

/* ---- The search ---- */

static ej_status check_write(search *s, const ej_node *write, uint32_t depth) {
    bool has_ledger = ej_ad_is_checked(s->ad->request->mode);
    if (!s->is_loaded.items[s->places[true][write->id]->id]) return EJ_OK;
    for (uint32_t back = 1; back <= s->loads.count; back++) {
        const earlier_load *earlier = &s->loads.items[s->loads.count - back];
        const ej_node *load = earlier->load;
        const ej_affine **places = s->places[earlier->task != s->task];
        if (places[load->id] != places[write->id]) continue;
        /* Without its writes a `while` may never end, and so never reach the ledger's check. */
        bool may_miss = earlier->is_uncertain || (has_ledger && depth > earlier->depth);
        bool can_wait =
            has_ledger && (s->loads.count - back < s->first_in_while || earlier->is_of_ended_loop);
        if (can_wait && may_miss) continue;
        if (!may_miss)
            return ej_ad_refuse(s->ad, write, EJ_ERROR_ASSERTION, EJ_AD_OVERWRITES,
                                ej_ad_path(s->ad, write));
        ej_node **flag = &s->flags[load->id];
        if (!*flag) *flag = ej_node_create(s->ad->module, EJ_OP_VAR, EJ_U1, NULL, 0);
        (*flag)->components = 1;
        EJ_PUSH(&s->ad->scratch, s->rivals[write->id], *flag);
        s->has_rivals = true;
    }
    return EJ_OK;
}

static ej_status search_region(search *s, const ej_region *region, uint32_t depth) {
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        uint32_t before = s->loads.count;
        if (s->is_needed[node->id])
            EJ_PUSH(&s->ad->scratch, s->loads, (earlier_load){node, depth, .task = s->task});
        if (ej_ad_writes(node, EJ_OP_ARRAY)) EJ_TRY(check_write(s, node, depth));
        if (ej_node_is_loop(node)) {
            uint32_t outer_first = s->first_in_while;
            if (node->op == EJ_OP_LOOP) s->first_in_while = EJ_MIN(outer_first, before);
            if (ej_node_is_task(node)) s->task = node;
            EJ_TRY(search_region(s, &node->regions[0], depth));
            if (ej_node_is_task(node)) s->task = NULL;
            s->first_in_while = outer_first;
            uint32_t kept = before; /* a flag lasts for one iteration */
            for (uint32_t i = before; i < s->loads.count; i++) {
                s->loads.items[i].is_of_ended_loop = true;
                if (!s->loads.items[i].is_uncertain) s->loads.items[kept++] = s->loads.items[i];
            }
            s->loads.count = kept;
        }
        if (node->op != EJ_OP_IF) continue;
        load_list in_arms = {0}; /* neither arm comes after the other */
        for (uint32_t arm = 0; arm < 2; arm++) {
            EJ_TRY(search_region(s, &node->regions[arm], depth + 1));
            while (s->loads.count > before)
                EJ_PUSH(&s->ad->scratch, in_arms, s->loads.items[--s->loads.count]);
        }
        EJ_EACH(earlier, in_arms)
            EJ_PUSH(&s->ad->scratch, s->loads,
                    (earlier_load){earlier->load, depth, true, earlier->is_of_ended_loop,
                                   earlier->task});
    }
    return EJ_OK;
}

/* ---- The kernel again, with no effect but its faults ---- */

static void rehearse_iteration(const search *s, ej_region *region, uint32_t axes);

static void rehearse(const search *s, ej_region nodes, ej_region *into, const ej_cursor *start) {
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        ej_cursor at = {s->ad->module, into, node->location};
        EJ_EACH(flag, s->rivals[node->id])
            ej_ad_check(
                &at, EJ_APPEND(&at, EJ_OP_NOT, EJ_U1, ej_ad_get(&at, *flag)),
                ej_arena_format(&at.module->arena, EJ_AD_OVERWRITES, ej_ad_path(s->ad, node)));
        if (!ej_ad_drop_effect(node)) continue;
        if (ej_node_is_loop(node)) rehearse_iteration(s, &node->regions[0], ej_for_axes(node));
        for (uint32_t arm = 0; node->op == EJ_OP_IF && arm < 2; arm++)
            rehearse(s, ej_region_take(&node->regions[arm]), &node->regions[arm], start);
        ej_place(&at, node);
        if (!s->flags[node->id]) continue;
        ej_place(start, s->flags[node->id]);
        ej_ad_set(&at, s->flags[node->id], ej_const_int(at.module, EJ_U1, 1));
    }
}

static void rehearse_iteration(const search *s, ej_region *region, uint32_t axes) {
    ej_region nodes = ej_region_take(region), rest = {0};
    ej_cursor start = {s->ad->module, region, 0};
    for (uint32_t i = 0; i < axes; i++) ej_place(&start, nodes.items[i]);
    rehearse(s, (ej_region){nodes.items + axes, nodes.count - axes}, &rest, &start);
    EJ_EACH(node, rest) ej_place(&start, *node);
}

/* ---- Writes at other indices ---- */

typedef struct {
    ej_ad *ad;
    const bool *decides;
    bool *is_needed, has_grown;
    ej_status status;
} reliance;

static void rely_on(ej_node *node, void *user) {
    reliance *r = user;
    if (r->status || !r->decides[node->id] || !ej_ad_is_input(node) || r->is_needed[node->id])
        return;
    r->is_needed[node->id] = r->has_grown = true;
    if (!ej_ad_is_repeatable(node))
        r->status = ej_ad_refuse(r->ad, node, EJ_ERROR_ASSERTION,
                                 "this decides where the kernel writes an array that its gradient "
                                 "needs, and cannot be had again to rule out an overwrite; do that "
                                 "write in another kernel, or use a tape");
}

/* A rehearsal needs the loads that decide its own indices and branches to be unchanged as well. */
static ej_status rehearse_conflicts(ej_ad *ad, const ej_region *primal, bool *is_needed,
                                    ej_region *into) {
    uint8_t *conflicts = EJ_NEW(&ad->scratch, uint8_t, ad->primal_ids);
    for (reliance r = {ad, NULL, is_needed, true}; r.has_grown;) {
        EJ_TRY(ej_ad_find_conflicts(ad, primal, is_needed, conflicts));
        r.decides = ej_ad_find_deciders(ad, primal, conflicts);
        r.has_grown = false;
        ej_region_walk(primal, rely_on, &r);
        EJ_TRY(r.status);
    }
    ej_ad_rehearse(ad, primal, conflicts, into);
    return EJ_OK;
}

static void put_first(ej_module *module, ej_region nodes) {
    EJ_EACH(node, module->kernel->body) ej_place(&(ej_cursor){module, &nodes, 0}, *node);
    module->kernel->body = nodes;
}

ej_status ej_ad_refuse_overwrites(ej_ad *ad, ej_region *primal, bool *is_needed) {
    ej_region tests = {0};
    if (!ej_ad_is_checked(ad->request->mode))
        EJ_TRY(rehearse_conflicts(ad, primal, is_needed, &tests));
    put_first(ad->module, tests);
    search s = {ad, is_needed, .rivals = EJ_NEW(&ad->scratch, ej_region, ad->primal_ids),
                EJ_NEW(&ad->scratch, ej_node *, ad->primal_ids), .first_in_while = UINT32_MAX};
    find_places(&s, primal);
    EJ_TRY(search_region(&s, primal, 0));
    if (!s.has_rivals || ad->request->mode == EJ_AD_CHECKED_PRIMAL) return EJ_OK;
    rehearse_iteration(&s, primal, 0);
    put_first(ad->module, *primal);
    return EJ_OK;
}
