/* Finds the loads that a gradient repeats, and the writes that may come after them at the same
 * element.
 *
 * A write comes after a load if it is in a later iteration of a loop round both, or in the same
 * iteration of all such loops and later in the text. Each of those is a question of dependence. The
 * kernel is put in a loop of one iteration, so that any two accesses have a loop in common. */
#include "base/diag.h"
#include "compiler/analysis/meeting.h"
#include "compiler/autodiff/ad.h"

/* Past this many questions the rest may conflict, which costs time at run time and never a result.
 */
enum { MOST_QUESTIONS = 1 << 18 };

/* A region, and those round it. */
typedef struct frame {
    const struct frame *outer;
    const ej_node *owner;
    uint32_t depth;
} frame;

typedef struct {
    const ej_node *node;
    const frame *in;
    uint32_t order; /* in the text */
    ej_subscript *subscripts;
} access;

typedef EJ_VEC(access) access_list;

typedef struct {
    ej_ad *ad;
    const bool *is_needed;
    ej_indices *indices;
    access_list *loads, *writes; /* by memory */
    uint32_t order, questions;
    uint8_t *conflicts;
} search;

static void gather(search *s, const ej_region *region, const ej_node *owner, const frame *outer) {
    frame *in = EJ_NEW(&s->ad->scratch, frame, 1);
    *in = (frame){outer, owner, outer ? outer->depth + 1 : 0};
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            gather(s, &node->regions[i], node, in);
        if (!ej_ad_is_access(node, EJ_OP_ARRAY) ||
            (node->op == EJ_OP_LOAD && !s->is_needed[node->id]))
            continue;
        access_list *list = node->op == EJ_OP_LOAD ? s->loads : s->writes;
        EJ_PUSH(&s->ad->scratch, list[ej_ad_memory(s->ad, node)], (access){node, in, s->order++});
    }
}

static ej_footprint footprint_of(search *s, access *own, const ej_domain *domain) {
    uint32_t rank = ej_access_axes(own->node) + 1;
    if (!own->subscripts) {
        own->subscripts = EJ_NEW(&s->ad->scratch, ej_subscript, rank);
        for (uint32_t i = 0; i < rank; i++)
            own->subscripts[i].low = own->subscripts[i].high =
                ej_affine_retype(ej_indices_algebra(s->indices), EJ_I64,
                                 ej_indices_form(s->indices, own->node->operands[1 + i]));
    }
    return (ej_footprint){own->subscripts, rank, domain};
}

/* Whether they may meet with the write in a later iteration of this `for`, or else in the same. */
static bool may_meet(search *s, access *load, access *write, const ej_node *loop, bool is_later) {
    if (s->questions++ > MOST_QUESTIONS) return true;
    ej_nest nest = ej_nest_of(s->indices, loop);
    ej_domain whole = ej_domain_whole(&nest);
    for (uint32_t ahead = 0; ahead < (is_later ? nest.axes : 1); ahead++) {
        ej_distance distance = {0};
        for (uint32_t axis = ahead; is_later && axis < nest.axes; axis++)
            distance.axes[axis] = (ej_interval){axis == ahead ? 1 : INT64_MIN, INT64_MAX};
        if (ej_may_meet(&nest, footprint_of(s, load, &whole), footprint_of(s, write, &whole),
                        &distance))
            return true;
    }
    return false;
}

static bool is_parallel(const ej_node *node) {
    return node->op == EJ_OP_FOR && node->mode == EJ_FOR_PARALLEL;
}

static uint8_t conflict_of(search *s, access *load, access *write) {
    const frame *a = load->in, *b = write->in;
    bool follows = write->order > load->order; /* within one iteration of the next `for` outwards */
    while (a != b) {
        follows &= a->owner != b->owner; /* the two arms of a branch */
        uint32_t depth = EJ_MAX(a->depth, b->depth);
        if (a->depth == depth) a = a->outer;
        if (b->depth == depth) b = b->outer;
    }
    bool is_found = false;
    for (; a; a = a->outer) {
        follows |= a->owner->op == EJ_OP_LOOP;
        if (a->owner->op != EJ_OP_FOR) continue;
        is_found = is_found || (follows && may_meet(s, load, write, a->owner, false));
        follows = false;
        bool is_carried = a->outer && (!is_found || is_parallel(a->owner)) &&
                          may_meet(s, load, write, a->owner, true);
        if (is_parallel(a->owner) && is_found && !is_carried) return EJ_CONFLICT_IN_ITERATION;
        is_found |= is_carried;
    }
    return is_found ? EJ_CONFLICT_IN_KERNEL : 0;
}

static ej_status judge_pair(search *s, access *load, access *write) {
    const ej_node *first = ej_access_component(load->node),
                  *second = ej_access_component(write->node);
    const ej_node *array = ej_access_storage(load->node);
    if (array != ej_access_storage(write->node) &&
        s->ad->module->leaves.items[array->leaf].overlap == EJ_OVERLAP_ANY)
        return ej_ad_refuse(
            s->ad, write->node, EJ_ERROR_ASSERTION,
            "this may overwrite values that the gradient needs, since `%s` overlaps "
            "`%s`; pass one array with offsets in its indices, or use a tape",
            ej_ad_path(s->ad, write->node), ej_ad_path(s->ad, load->node));
    if (ej_node_is_const(first) && ej_node_is_const(second) && first != second) return EJ_OK;
    uint8_t found = conflict_of(s, load, write);
    s->conflicts[load->node->id] |= found;
    s->conflicts[write->node->id] |= found;
    return EJ_OK;
}

ej_status ej_ad_find_conflicts(ej_ad *ad, const ej_region *primal, const bool *is_needed,
                               uint8_t *conflicts) {
    ej_module *module = ad->module;
    ej_region outside = {0};
    ej_cursor at = {module, &outside}, inside;
    ej_node *once = ej_ad_begin_loop(&at, ej_ad_i32(&at, 0), ej_ad_i32(&at, 1), &inside);
    EJ_EACH(node, *primal) ej_place(&inside, *node);
    ej_place(&at, once);

    search s = {ad,
                is_needed,
                NULL,
                EJ_NEW(&ad->scratch, access_list, module->leaves.count),
                EJ_NEW(&ad->scratch, access_list, module->leaves.count),
                .conflicts = conflicts};
    gather(&s, primal, once, NULL);
    for (uint32_t memory = 0; memory < module->leaves.count; memory++)
        EJ_EACH(load, s.loads[memory])
            EJ_EACH(write, s.writes[memory]) {
                if (!s.indices) s.indices = ej_ad_indices_of(ad, &outside);
                EJ_TRY(judge_pair(&s, load, write));
            }
    return EJ_OK;
}
