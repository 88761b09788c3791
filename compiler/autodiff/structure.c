/* Gives a kernel the form that can be run backwards. An exit becomes flags: one skips the rest of
 * each block or iteration that it leaves, and one ends each loop, at the end of its iteration. */
#include "base/options.h"
#include "compiler/analysis/sharing.h"
#include "compiler/autodiff/ad.h"

enum { STAYS = INT32_MAX }; /* as the depth of the outermost scope that some code leaves */

typedef struct scope {
    struct scope *outer;
    const ej_node *node;
    uint32_t depth;
    const ej_region *top_level; /* the region in which a loop can still be a task */
    ej_node *is_left, *is_ended;
    bool may_end;
} scope;

/* ---- Tasks whose iterations depend on each other ---- */

enum { INSIDE = 1, LOADED = 2, ADDED_TO = 4, REPLACED = 8 };

typedef struct {
    ej_arena *arena;
    bool *is_used;
    uint8_t *uses; /* by a variable's id, in this task */
    ej_region touched;
} variable_uses;

static void note_operands(ej_node *node, void *is_used) {
    for (uint32_t i = 0; i < node->operand_count; i++) ((bool *)is_used)[node->operands[i]->id] = 1;
}

static bool is_plain_update(const ej_node *node) {
    return node->op == EJ_OP_ATOMIC && ej_access_storage(node)->op == EJ_OP_VAR &&
           (ej_update_swaps(node->update) ||
            (node->update != EJ_OP_ADD && ej_dtype_is_float(node->type)));
}

static void note_variable(ej_node *node, void *user) {
    variable_uses *v = user;
    if (node->op == EJ_OP_VAR) v->uses[node->id] = INSIDE;
    if (!ej_ad_is_access(node, EJ_OP_VAR)) return;
    uint8_t *uses = &v->uses[ej_access_storage(node)->id];
    if (!*uses) EJ_PUSH(v->arena, v->touched, ej_access_storage(node));
    if (node->op == EJ_OP_LOAD || v->is_used[node->id]) *uses |= LOADED;
    if (node->op == EJ_OP_ATOMIC) *uses |= ADDED_TO;
    if (node->op == EJ_OP_STORE || is_plain_update(node)) *uses |= REPLACED;
}

static bool depends_through_variables(variable_uses *v, const ej_node *task) {
    v->touched.count = 0;
    ej_region_walk(&task->regions[0], note_variable, v);
    bool depends = false;
    EJ_EACH(variable, v->touched) {
        uint8_t *uses = &v->uses[(*variable)->id];
        depends |= *uses & REPLACED || *uses == (LOADED | ADDED_TO);
        *uses = 0;
    }
    return depends;
}

/* By leaf: whether the task writes there a value that has a derivative. */
static bool *find_active_writes(ej_ad *ad, const ej_summary *summary) {
    bool *found = EJ_NEW(&ad->scratch, bool, ad->module->leaves.count);
    EJ_EACH(reference, summary->references) {
        const ej_node *access = reference->access;
        if (ej_ad_writes(access, EJ_OP_ARRAY) && ad->is_active[ej_access_value(access)->id])
            found[ej_ad_memory(ad, access)] = true;
    }
    return found;
}

/* A gradient must undo the iterations in the reverse of their order wherever that order counts:
 * where one may read what another writes, and where several may assign one element, of which only
 * the last gets its gradient. Gives a bit for each axis along which that is so. */
static uint32_t axes_that_depend(ej_ad *ad, ej_sharing *sharing, const ej_node *task) {
    const ej_summary *summary = ej_sharing_analyse(sharing, task);
    if (ej_ad_is_cut(ad->request->mode) && summary->has_thread_op) return 0;
    if (ej_options_order_loops(ad->options) &&
        (summary->obstacle || ej_sharing_may_depend(sharing, UINT32_MAX, NULL)))
        return UINT32_MAX;
    uint32_t axes = task->allows_races ? 0 : ej_sharing_certain_axes(sharing);
    const bool *has_active_write = find_active_writes(ad, summary);
    EJ_EACH(reference, summary->references) {
        const ej_node *access = reference->access;
        if (!ej_ad_derivative_array(ad, access)) continue;
        bool reads = access->op == EJ_OP_LOAD || ej_sharing_is_used(sharing, access);
        bool competes = access->op == EJ_OP_STORE && has_active_write[ej_ad_memory(ad, access)];
        if (reads || competes) axes |= ej_sharing_shared_axes(sharing, reference);
    }
    /* The other axes go outside, which must not change the order of any pair that matters. */
    return axes && (summary->prints || ej_sharing_may_depend(sharing, ~axes, NULL)) ? UINT32_MAX
                                                                                    : axes;
}

typedef EJ_VEC(struct ordering {
    ej_node *task;
    uint32_t axes;
}) ordering_list;

static void judge_tasks(ej_ad *ad, const ej_region *region, variable_uses *v, ej_sharing *sharing,
                        ordering_list *orderings) {
    EJ_EACH(item, *region) {
        ej_node *node = *item;
        if (ej_node_keeps_top_level(node))
            judge_tasks(ad, &node->regions[0], v, sharing, orderings);
        if (node->op != EJ_OP_FOR || node->mode != EJ_FOR_PARALLEL) continue;
        uint32_t axes =
            depends_through_variables(v, node) ? UINT32_MAX : axes_that_depend(ad, sharing, node);
        if (axes) EJ_PUSH(&ad->scratch, *orderings, (struct ordering){node, axes});
    }
}

static void order_tasks(ej_ad *ad) {
    ej_module *module = ad->module;
    variable_uses v = {&ad->scratch, EJ_NEW(&ad->scratch, bool, module->node_ids),
                       EJ_NEW(&ad->scratch, uint8_t, module->node_ids)};
    ej_region_walk(&module->kernel->body, note_operands, v.is_used);
    ordering_list orderings = {0};
    ej_ad_mark_active(ad);
    judge_tasks(ad, &module->kernel->body, &v, ej_sharing_create(module, ad->options, &ad->scratch),
                &orderings);
    EJ_EACH(found, orderings) {
        uint32_t all = (1u << ej_for_axes(found->task)) - 1;
        if ((found->axes & all) == all)
            found->task->mode = EJ_FOR_ORDERED;
        else
            ej_for_nest_axes(module, found->task, found->axes);
    }
}

/* ---- Exits ---- */

static uint32_t flatten(ej_region nodes, ej_cursor at, scope *in);

static void keep_first_axis(ej_module *module, ej_node *loop) {
    if (ej_for_axes(loop) > 1) ej_for_nest_axes(module, loop, (1u << ej_for_axes(loop)) - 2);
}

void ej_ad_make_serial(ej_module *module, ej_node *loop) {
    loop->mode = EJ_FOR_SERIAL;
    loop->block_dim = 0;
    keep_first_axis(module, loop);
}

static ej_cursor append_if(const ej_cursor *at, ej_node *condition) {
    return ej_cursor_inside(at, EJ_APPEND(at, EJ_OP_IF, EJ_VOID, condition), 0);
}

static uint32_t flatten_exit(const ej_node *exit, const ej_cursor *at, scope *in) {
    ej_node *yes = ej_const_int(at->module, EJ_U1, 1);
    for (; in; in = in->outer) {
        bool is_target = in->node == exit->target;
        ej_ad_set(at, in->is_left, yes);
        if (in->is_ended && (!is_target || exit->op == EJ_OP_BREAK)) {
            ej_ad_set(at, in->is_ended, yes);
            in->may_end = true;
        }
        if (is_target) return in->depth;
    }
    return STAYS;
}

static uint32_t flatten_scope(ej_node *node, const ej_cursor *at, scope *outer) {
    scope own = {outer, node, outer ? outer->depth + 1 : 0,
                 outer ? outer->top_level : &at->module->kernel->body};
    /* After an early return, a task or a repeat is under a branch. */
    bool is_at_top_level = at->region == own.top_level;
    if (node->op == EJ_OP_LOOP) node->is_repeat &= is_at_top_level;
    if (ej_node_is_repeat(node)) own.top_level = &node->regions[0];
    ej_region body = ej_region_take(&node->regions[0]);
    bool loops = ej_node_is_loop(node);
    ej_cursor inside = loops ? ej_cursor_inside(at, node, 0) : *at;
    for (uint32_t axis = 0; axis < ej_for_axes(node); axis++, body.count--)
        ej_place(&inside, *body.items++);
    own.is_left = ej_ad_variable(&inside, EJ_U1, 1);
    if (loops) own.is_ended = ej_ad_variable(&inside, EJ_U1, 1);
    uint32_t reach = flatten(body, inside, &own);
    if (own.may_end) {
        ej_cursor ending = append_if(&inside, ej_ad_get(&inside, own.is_ended));
        ej_append(&ending, EJ_OP_BREAK, EJ_VOID, NULL, 0)->target = node;
    }
    if (node->op == EJ_OP_FOR) {
        if (!is_at_top_level || node->mode == EJ_FOR_SERIAL)
            ej_ad_make_serial(at->module, node);
        else if (node->mode == EJ_FOR_ORDERED)
            keep_first_axis(at->module, node);
    }
    if (loops) ej_place(at, node);
    return reach < own.depth ? reach : STAYS;
}

static uint32_t flatten_node(ej_node *node, const ej_cursor *at, scope *in) {
    if (ej_op_has(node->op, EJ_EXITS)) return flatten_exit(node, at, in);
    if (ej_node_region_count(node) == 1) return flatten_scope(node, at, in);
    uint32_t reach = STAYS;
    for (uint32_t arm = 0; arm < ej_node_region_count(node); arm++) {
        uint32_t left =
            flatten(ej_region_take(&node->regions[arm]), ej_cursor_inside(at, node, arm), in);
        reach = EJ_MIN(reach, left);
    }
    ej_place(at, node);
    if (is_plain_update(node)) { /* it becomes the load, which keeps its uses */
        ej_ad_access(at, EJ_OP_STORE, ej_access_storage(node), node,
                     ej_append_atomic_result(at, node));
        ej_atomic_make_load(node);
    }
    return reach;
}

static uint32_t flatten(ej_region nodes, ej_cursor at, scope *in) {
    uint32_t reach = STAYS;
    EJ_EACH(node, nodes) {
        at.location = (*node)->location;
        uint32_t left = flatten_node(*node, &at, in);
        reach = EJ_MIN(reach, left);
        if (left != STAYS && in && *node != EJ_LAST(nodes))
            at = append_if(&at, EJ_APPEND(&at, EJ_OP_NOT, EJ_U1, ej_ad_get(&at, in->is_left)));
    }
    return reach;
}

void ej_ad_structure(ej_ad *ad) {
    ej_region *body = &ad->module->kernel->body;
    order_tasks(ad);
    flatten(ej_region_take(body), (ej_cursor){ad->module, body, 0}, NULL);
}
