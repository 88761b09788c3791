/* A reverse kernel loads again what the kernel loaded. This finds writes that come after such a
 * load and have the same indices.
 *
 * Where the load is sure to have run, that is an error at compile time. Where it is under a branch
 * of its own, the branches decide: the reverse kernel first takes them as the kernel did, and
 * faults if one iteration meets both. A ledger sees all this and more, so it leaves only the
 * certain, and what is in a `while`. */
#include "base/diag.h"
#include "compiler/autodiff/ad.h"

enum { MOST_DEPTH = 6 };       /* to which two indices are compared */
enum { MOST_COMPARED = 4096 }; /* of the loads before a write */

#define OVERWRITES \
    "this overwrites a value of `%s` that the gradient needs; write to another array or element"

typedef struct {
    const ej_node *load;
    uint32_t depth;    /* in branches */
    bool is_uncertain; /* a branch around it has ended */
    bool is_of_ended_loop;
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
} search;

static bool are_equal(const ej_node *a, const ej_node *b, int depth) {
    if (a == b) return true;
    if (!depth || a->op != b->op || a->type != b->type || a->operand_count != b->operand_count)
        return false;
    if (a->op == EJ_OP_INDEX) { /* two tasks over one range reach the same elements */
        const ej_node *one = a->target, *other = b->target;
        const ej_node *ends[] = {ej_for_end(one, a->axis), ej_for_end(other, b->axis)};
        return one != other && ej_node_is_task(one) && ej_node_is_task(other) &&
               are_equal(ej_for_begin(one, a->axis), ej_for_begin(other, b->axis), depth - 1) &&
               (are_equal(ends[0], ends[1], depth - 1) ||
                (ends[0]->op == EJ_OP_EXTENT && ends[1]->op == EJ_OP_EXTENT));
    }
    if (!ej_op_is_pure(a->op) && !(a->op == EJ_OP_LOAD && ej_ad_is_access(a, EJ_OP_ARRAY)))
        return false;
    for (uint32_t i = 0; i < a->operand_count; i++)
        if (!are_equal(a->operands[i], b->operands[i], depth - 1)) return false;
    return true;
}

static ej_status check_write(search *s, const ej_node *write, uint32_t depth) {
    bool has_ledger = ej_ad_is_checked(s->ad->request->mode);
    for (uint32_t back = 1; back <= EJ_MIN(s->loads.count, MOST_COMPARED); back++) {
        const earlier_load *earlier = &s->loads.items[s->loads.count - back];
        const ej_node *load = earlier->load;
        /* Without its writes a `while` may never end, and so never reach the ledger's check. */
        bool may_miss = earlier->is_uncertain || (has_ledger && depth > earlier->depth);
        bool can_wait =
            has_ledger && (s->loads.count - back < s->first_in_while || earlier->is_of_ended_loop);
        bool meets = !(can_wait && may_miss) && ej_access_storage(load) == ej_access_storage(write);
        for (uint32_t k = 1; meets && k <= ej_access_axes(write) + 1; k++)
            meets = are_equal(load->operands[k], write->operands[k], MOST_DEPTH);
        if (!meets) continue;
        if (!may_miss)
            return ej_ad_refuse(s->ad, write, EJ_ERROR_ASSERTION, OVERWRITES,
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
        if (s->is_needed[node->id]) EJ_PUSH(&s->ad->scratch, s->loads, (earlier_load){node, depth});
        if (ej_ad_writes(node, EJ_OP_ARRAY)) EJ_TRY(check_write(s, node, depth));
        if (ej_node_is_loop(node)) {
            uint32_t outer_first = s->first_in_while;
            if (node->op == EJ_OP_LOOP) s->first_in_while = EJ_MIN(outer_first, before);
            EJ_TRY(search_region(s, &node->regions[0], depth));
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
                    (earlier_load){earlier->load, depth, true, earlier->is_of_ended_loop});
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
            ej_ad_check(&at, EJ_APPEND(&at, EJ_OP_NOT, EJ_U1, ej_ad_get(&at, *flag)),
                        ej_arena_format(&at.module->arena, OVERWRITES, ej_ad_path(s->ad, node)));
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

ej_status ej_ad_refuse_overwrites(ej_ad *ad, ej_region *primal, const bool *is_needed) {
    ej_module *module = ad->module;
    search s = {ad, is_needed, .rivals = EJ_NEW(&ad->scratch, ej_region, ad->primal_ids),
                EJ_NEW(&ad->scratch, ej_node *, ad->primal_ids), .first_in_while = UINT32_MAX};
    EJ_TRY(search_region(&s, primal, 0));
    if (!s.has_rivals) return EJ_OK;
    rehearse_iteration(&s, primal, 0);
    EJ_EACH(node, module->kernel->body) ej_place(&(ej_cursor){module, primal, 0}, *node);
    module->kernel->body = *primal;
    return EJ_OK;
}
