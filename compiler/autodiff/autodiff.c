/* The order of differentiation's steps. */
#include <string.h>

#include "base/diag.h"
#include "compiler/autodiff/ad.h"

/* A gradient must take the branches and indices that the kernel took. Whether a multiply and an add
 * are fused depends on what else uses them, so those that lead to one are kept apart in both. */
typedef struct {
    bool *decides, changed;
} slice;

static void include(slice *s, const ej_node *node) {
    s->changed |= !s->decides[node->id];
    s->decides[node->id] = true;
}

static void keep_decisions_exact(slice *s, const ej_region *region) {
    for (uint32_t i = region->count; i-- > 0;) {
        ej_node *node = region->items[i];
        uint32_t regions = ej_node_region_count(node);
        for (uint32_t k = 0; k < regions; k++) keep_decisions_exact(s, &node->regions[k]);
        bool decides = s->decides[node->id];
        if (decides && ej_op_is_pure(node->op) && ej_dtype_is_float(node->type))
            node->is_unfused = true;
        decides |= regions || (ej_ad_writes(node, EJ_OP_VAR) && s->decides[node->operands[0]->id]);
        uint32_t indices = ej_op_has(node->op, EJ_ACCESS) ? ej_access_axes(node) + 1 : 0;
        for (uint32_t k = 0; k < (node->op == EJ_OP_HINT ? 1 : node->operand_count); k++)
            if (decides || (k && k <= indices)) include(s, node->operands[k]);
    }
}

/* Whether the kernel, or a func of it, assigns an array that has a derivative. */
static bool has_assignment(const ej_ad *ad) {
    EJ_EACH(func, ad->module->funcs)
        if (ej_ad_first_assignment(ad, &(*func)->body)) return true;
    return false;
}

static void make_empty(ej_module *module) {
    module->results.count = module->kernel->body.count = 0;
    ej_append(&(ej_cursor){module, &module->kernel->body}, EJ_OP_RETURN, EJ_VOID, NULL, 0);
}

/* A launch tells only which arrays overlap one that is written, and a gradient writes none but the
 * derivatives. So two arrays are taken to overlap as their derivatives do. */
static void infer_overlap(ej_ad *ad) {
    ej_leaf *leaves = ad->module->leaves.items;
    uint32_t count = ad->module->leaves.count;
    uint32_t *owners = EJ_NEW(&ad->scratch, uint32_t, count); /* by memory: 1 + the first */
    for (uint32_t leaf = 0; leaf < count; leaf++) {
        uint32_t derivative = ad->request->derivatives[leaf];
        if (!derivative || leaves[leaf].overlap) continue;
        uint32_t *owner = &owners[ej_leaf_memory(leaves, derivative - 1)];
        if (!*owner) {
            *owner = leaf + 1;
            continue;
        }
        ej_leaf *first = &leaves[*owner - 1];
        first->group = leaves[leaf].group = *owner - 1;
        first->overlap = leaves[leaf].overlap = leaves[derivative - 1].overlap ?: EJ_OVERLAP_SAME;
    }
}

/* ---- Repeats ---- */

typedef struct {
    const ej_ad *ad;
    const ej_node *repeat;
    bool writes_derivative; /* that is, an array which has one */
} repeat_search;

static void look_for_repeat(ej_node *node, void *user) {
    repeat_search *s = user;
    if (ej_node_is_repeat(node) && !s->repeat) s->repeat = node;
    s->writes_derivative |= ej_ad_writes(node, EJ_OP_ARRAY) && ej_ad_derivative_array(s->ad, node);
}

/* Each trip overwrites the arrays that the one before left, and reverse mode keeps no copy of them.
 * So a kernel that repeats has a reverse only if there is nothing for that to do. */
static ej_status reverse_repeat(ej_ad *ad, const repeat_search *found) {
    if (found->writes_derivative)
        return ej_ad_refuse(ad, found->repeat, EJ_ERROR_SYNTAX,
                            "a kernel with do_while cannot be differentiated in reverse mode; "
                            "launch each trip from a loop in Python, or give the kernel a gradient "
                            "with ti.ad.grad_replaced");
    if (ad->request->mode == EJ_AD_CHECKED_PRIMAL)
        ej_ad_drop_hints(&ad->module->kernel->body);
    else
        make_empty(ad->module);
    return EJ_OK;
}

/* ---- The steps ---- */

static ej_status differentiate(ej_ad *ad) {
    ej_ad_mode mode = ad->request->mode;
    if (ej_ad_is_cut(mode) && !has_assignment(ad)) {
        if (mode == EJ_AD_CUT_REVERSE) make_empty(ad->module);
        return EJ_OK;
    }
    EJ_TRY(ej_ad_prepare(ad));
    repeat_search found = {ad};
    ej_region_walk(&ad->module->kernel->body, look_for_repeat, &found);
    ej_ad_structure(ad);
    ej_ad_link_factors(ad);
    EJ_TRY(ej_ad_find_active(ad));
    if (ad->request->flows) ej_ad_write_flows(ad, ad->request->flows);
    ad->primal_ids = ad->module->node_ids;
    if (ej_ad_is_forward(mode)) {
        ej_ad_forward(ad);
        return EJ_OK;
    }
    if (found.repeat) return reverse_repeat(ad, &found);
    for (slice s = {EJ_NEW(&ad->scratch, bool, ad->module->node_ids), true}; s.changed;) {
        s.changed = false;
        keep_decisions_exact(&s, &ad->module->kernel->body);
    }
    return ej_ad_reverse(ad);
}

ej_status ej_module_differentiate(ej_module *module, const ej_ad_request *request,
                                  const ej_options *options, ej_diag *diag) {
    ej_ad ad = {module, request, options, diag};
    size_t size_bytes = module->leaves.count * sizeof(ej_leaf);
    const ej_leaf *given = ej_arena_copy(&ad.scratch, module->leaves.items, size_bytes);
    infer_overlap(&ad);
    ej_status status = differentiate(&ad);
    if (size_bytes) memcpy(module->leaves.items, given, size_bytes);
    ej_arena_fini(&ad.scratch);
    if (!ej_ad_is_forward(request->mode) && request->mode != EJ_AD_CHECKED_PRIMAL)
        module->kernel->name = ej_arena_format(&module->arena, "%s_grad", module->kernel->name);
    return status ?: ej_module_verify(module, diag);
}
