/* Keeps lanes for a loop whose iterations may depend on each other, but seldom do.
 *
 * The accesses that lanes could reorder go in a `turns`, with a key for each: a number that is
 * equal whenever their elements are. At run time, if two lanes that are on have equal keys, the
 * lanes run that part of the body one after another. Otherwise they run it together. One test then
 * serves for three kinds of loop:
 *
 *     a[i] = a[i + k]                        ranges that are far enough apart
 *     if (i + j) % 2 == phase { relax }      a mask in which no two neighbours are on
 *     x[index[i]] = f(x[index[i]])           computed indices that differ
 *
 * The `turns` starts as late as it can, at the first of those accesses, and runs to the end of its
 * region. A key leaves out any subscript that is not known by then, which only makes it cautious.
 */
#include <stdlib.h>

#include "base/target.h"
#include "compiler/analysis/sharing.h"
#include "compiler/passes/passes.h"

enum {
    MOST_KEYS = 6 /* they are tested in pairs, and more would cost what lanes gain */
};

/* An odd number with mixed bits, so that a key changes with each of its subscripts. */
static const int64_t MIXER = 0x2c9277b5;

typedef struct {
    const ej_affine *form;
    uint32_t memory;
    bool is_written;
} key;

typedef struct {
    ej_module *module;
    ej_arena arena;
    ej_sharing *sharing;
    ej_algebra *algebra;
    ej_form_builder builder;
    bool *is_visible;   /* by node id */
    bool *has_conflict; /* by node id: it is one of `conflicts`, or holds one */

    /* Of one task. */
    EJ_VEC(const ej_reference *) conflicts;
    EJ_VEC(key) keys;
    ej_region pairs; /* the operands of its `turns` */
} turner;

/* ---- Keys ---- */

static uint32_t memory_of(const turner *t, const ej_reference *reference) {
    return ej_effects_memory(ej_sharing_effects(t->sharing), ej_access_storage(reference->access));
}

static int compare_memories(const void *a, const void *b, void *t) {
    const ej_reference *first = *(const ej_reference *const *)a,
                       *second = *(const ej_reference *const *)b;
    uint32_t one = memory_of(t, first), other = memory_of(t, second);
    return one != other ? (one < other ? -1 : 1) : (first > second) - (first < second);
}

static bool differs_by_lane(const turner *t, const ej_affine *form) {
    ej_nest row = *ej_sharing_nest(t->sharing);
    row.free_axes = 1u << (row.axes - 1);
    return ej_nest_form_varies(form, &row);
}

static const ej_affine *subscript_of(const turner *t, const ej_reference *reference,
                                     uint32_t axis) {
    return ej_affine_retype(t->algebra, EJ_I32, reference->subscripts[axis]);
}

/* A bit for each axis that goes into the keys of one memory's references. If they all have some
 * subscript that differs by lane, as `env` in x[k, env], that is enough, and makes one key. */
static uint32_t choose_axes(turner *t, const ej_reference *const *references, uint32_t count) {
    uint32_t known = 0, common = 0, by_lane = 0;
    for (uint32_t axis = 0; axis < ej_access_axes(references[0]->access); axis++) {
        bool is_known = true, is_common = true, is_constant = true, is_by_lane = false;
        for (uint32_t i = 0; is_known && i < count; i++) {
            const ej_affine *form = subscript_of(t, references[i], axis);
            if (!(is_known = form && ej_form_build(&t->builder, form))) break;
            is_common &= form == subscript_of(t, references[0], axis);
            is_constant &= ej_affine_is_constant(form);
            is_by_lane |= differs_by_lane(t, form);
        }
        known |= (uint32_t)(is_known && !is_constant) << axis;
        common |= (uint32_t)(is_known && is_common) << axis;
        by_lane |= (uint32_t)(is_known && is_by_lane) << axis;
    }
    return !by_lane ? 0 : common & by_lane ? common & known : known;
}

static bool add_key(turner *t, const ej_reference *reference, uint32_t axes) {
    const ej_affine *form = ej_affine_constant(t->algebra, EJ_I32, 0), *zero = form;
    for (uint32_t axis = 0; axes >> axis; axis++)
        if (axes >> axis & 1)
            form = ej_affine_add(t->algebra, EJ_I32, subscript_of(t, reference, axis), 1,
                                 ej_affine_add(t->algebra, EJ_I32, zero, MIXER, form));
    key wanted = {form, memory_of(t, reference), reference->access->op != EJ_OP_LOAD};
    EJ_EACH(known, t->keys) {
        if (known->form != form || known->memory != wanted.memory) continue;
        known->is_written |= wanted.is_written;
        return true;
    }
    EJ_PUSH(&t->arena, t->keys, wanted);
    return form;
}

static bool has_pair(const turner *t, const ej_node *a, const ej_node *b) {
    for (uint32_t i = 0; i < t->pairs.count; i += 2)
        if (t->pairs.items[i] == a && t->pairs.items[i + 1] == b) return true;
    return false;
}

/* Gives false if the test would fail nearly always: the keys are a few lanes apart, and no pattern
 * in the mask keeps such lanes from both being on. */
static bool add_pair(turner *t, const key *a, const key *b, bool has_pattern) {
    const ej_affine *apart = ej_affine_add(t->algebra, EJ_I32, a->form, -1, b->form);
    bool is_near = apart && ej_affine_is_constant(apart) && apart->constant &&
                   llabs(apart->constant) < EJ_MAX_LANES;
    bool are_uniform = !differs_by_lane(t, a->form) && !differs_by_lane(t, b->form);
    if ((is_near && !has_pattern && !a->form->variation.is_from_data) || (are_uniform && a == b))
        return false;
    ej_node *first = ej_form_build(&t->builder, a->form),
            *second = ej_form_build(&t->builder, b->form);
    if (has_pair(t, first, second)) return true;
    EJ_PUSH(&t->arena, t->pairs, first);
    EJ_PUSH(&t->arena, t->pairs, second);
    return first && second;
}

/* Builds the keys at the builder's cursor. Gives false if no test is worth having. */
static bool build_pairs(turner *t) {
    const ej_reference **all = t->conflicts.items;
    qsort_r((void *)all, t->conflicts.count, sizeof *all, compare_memories, t);
    bool has_pattern = true;
    EJ_EACH(each, t->conflicts)
        has_pattern &= (*each)->statement == (*each)->access &&
                       ej_sharing_domain(t->sharing, *each)->patterns >>
                           (ej_sharing_nest(t->sharing)->axes - 1);
    for (uint32_t first = 0, end = 0; first < t->conflicts.count; first = end) {
        while (end < t->conflicts.count && memory_of(t, all[end]) == memory_of(t, all[first]))
            end++;
        const ej_node *storage = ej_access_storage(all[first]->access);
        if (storage->op != EJ_OP_ARRAY ||
            t->module->leaves.items[storage->leaf].overlap == EJ_OVERLAP_ANY)
            return false;
        uint32_t axes = choose_axes(t, all + first, end - first);
        t->keys.count = 0;
        for (uint32_t i = first; i < end; i++)
            if (!axes || !add_key(t, all[i], axes) || t->keys.count > MOST_KEYS) return false;
        for (const key *a = t->keys.items; a <= &EJ_LAST(t->keys); a++)
            for (const key *b = a; b <= &EJ_LAST(t->keys); b++)
                if ((a->is_written || b->is_written) && !add_pair(t, a, b, has_pattern))
                    return false;
    }
    return t->pairs.count <= MOST_KEYS * MOST_KEYS;
}

/* ---- The place ---- */

static void show(turner *t, ej_node *node) {
    t->is_visible[node->id] = true;
    bool is_integer =
        node->type != EJ_VOID && !ej_dtype_is_float(node->type) && node->op != EJ_OP_VAR;
    if (is_integer)
        ej_form_builder_offer(&t->builder, ej_indices_form(ej_sharing_indices(t->sharing), node),
                              node);
}

static bool mark_conflicts(turner *t, const ej_region *region) {
    bool has_any = false;
    EJ_EACH(node, *region) {
        for (uint32_t i = 0; i < ej_node_region_count(*node); i++)
            t->has_conflict[(*node)->id] |= mark_conflicts(t, &(*node)->regions[i]);
        has_any |= t->has_conflict[(*node)->id];
    }
    return has_any;
}

/* The number of the first node that has a conflict, and whether there are others. */
static uint32_t find_conflict(const turner *t, const ej_region *region, bool *has_others) {
    uint32_t first = region->count;
    for (uint32_t i = region->count; i-- > 0;) {
        if (!t->has_conflict[region->items[i]->id]) continue;
        *has_others = first != region->count;
        first = i;
    }
    return first;
}

/* The one region of a branch or a block that has conflicts, or NULL. */
static ej_region *region_with_conflicts(const turner *t, ej_node *node) {
    ej_region *found = NULL;
    for (uint32_t i = 0; !ej_node_is_loop(node) && i < ej_node_region_count(node); i++) {
        if (find_conflict(t, &node->regions[i], &(bool){false}) == node->regions[i].count) continue;
        if (found) return NULL;
        found = &node->regions[i];
    }
    return found;
}

static void wrap_rest(turner *t, ej_region *region, uint32_t first) {
    ej_region keys = {0}, nodes = *region;
    t->builder.at = (ej_cursor){t->module, &keys, nodes.items[first]->location};
    t->pairs.count = 0;
    if (!build_pairs(t)) return;
    ej_node *turns =
        ej_append(&t->builder.at, EJ_OP_TURNS, EJ_VOID, t->pairs.items, t->pairs.count);
    ej_cursor inside = ej_cursor_inside(&t->builder.at, turns, 0), at = {t->module, region};
    for (uint32_t i = first; i < nodes.count; i++) ej_place(&inside, nodes.items[i]);
    region->count = first;
    EJ_EACH(node, keys) ej_place(&at, *node);
}

static void place_in(turner *t, ej_region *region) {
    bool has_others = false;
    uint32_t first = find_conflict(t, region, &has_others);
    for (uint32_t i = 0; i < first; i++) show(t, region->items[i]);
    ej_region *inner = has_others ? NULL : region_with_conflicts(t, region->items[first]);
    if (inner)
        place_in(t, inner);
    else
        wrap_rest(t, region, first);
    for (uint32_t i = 0; i < first; i++) t->is_visible[region->items[i]->id] = false;
}

static void serve_task(turner *t, ej_node *task) {
    const ej_summary *summary = ej_sharing_analyse(t->sharing, task);
    if (summary->obstacle || !ej_sharing_lanes_conflict(t->sharing, EJ_MAX_LANES, NULL) ||
        ej_sharing_may_wait(t->sharing))
        return;
    t->conflicts.count = 0;
    EJ_EACH(reference, summary->references) {
        if (!ej_sharing_lanes_conflict(t->sharing, EJ_MAX_LANES, reference)) continue;
        EJ_PUSH(&t->arena, t->conflicts, reference);
        t->has_conflict[reference->statement->id] = true;
    }
    if (!mark_conflicts(t, &task->regions[0])) return;
    ej_form_builder_move(&t->builder, (ej_cursor){t->module});
    place_in(t, &task->regions[0]);
}

static void serve_region(turner *t, const ej_region *region) {
    EJ_EACH(node, *region) {
        if (ej_node_is_task(*node)) serve_task(t, *node);
        if (ej_node_keeps_top_level(*node)) serve_region(t, &(*node)->regions[0]);
        t->is_visible[(*node)->id] = true;
    }
    EJ_EACH(node, *region) t->is_visible[(*node)->id] = false;
}

void ej_pass_take_turns(ej_module *module, const ej_options *options) {
    if (ej_target_of(options)->is_gpu || !options->vectorize) return;
    turner t = {module};
    t.sharing = ej_sharing_create(module, options, &t.arena);
    t.algebra = ej_indices_algebra(ej_sharing_indices(t.sharing));
    t.is_visible = EJ_NEW(&t.arena, bool, module->node_ids);
    t.has_conflict = EJ_NEW(&t.arena, bool, module->node_ids);
    t.builder = (ej_form_builder){&t.arena, t.is_visible};
    serve_region(&t, &module->kernel->body);
    ej_arena_fini(&t.arena);
}
