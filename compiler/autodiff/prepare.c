/* What both modes begin with: one simplified function, and which of its values carry derivatives.
 */
#include "base/diag.h"
#include "compiler/autodiff/ad.h"
#include "compiler/passes/inline.h"
#include "compiler/passes/passes.h"

enum { MOST_REMEMBERED = 256 }; /* accesses, among which a load looks for its value */

ej_status ej_ad_refuse(const ej_ad *ad, const ej_node *node, ej_status status, const char *format,
                       ...) {
    va_list arguments;
    va_start(arguments, format);
    ej_vfail(ad->diag, status, format, arguments);
    va_end(arguments);
    if (ad->diag) ad->diag->location = ad->module->locations.items[node->location];
    return status;
}

ej_node *ej_ad_derivative_array(const ej_ad *ad, const ej_node *access) {
    if (!ej_ad_is_access(access, EJ_OP_ARRAY) || access->marker == EJ_LOAD_IS_CONSTANT) return NULL;
    uint32_t found = ad->request->derivatives[ej_access_storage(access)->leaf];
    return found ? ej_leaf_node(ad->module, EJ_OP_ARRAY, found - 1, 0) : NULL;
}

const ej_node *ej_ad_first_assignment(const ej_ad *ad, const ej_region *region) {
    EJ_EACH(node, *region) {
        if (ej_ad_assigns(*node) && ej_ad_derivative_array(ad, *node)) return *node;
        for (uint32_t i = 0; i < ej_node_region_count(*node); i++) {
            const ej_node *found = ej_ad_first_assignment(ad, &(*node)->regions[i]);
            if (found) return found;
        }
    }
    return NULL;
}

/* ---- stop_grad ---- */

static bool is_marker(const ej_node *node, ej_load_marker marker) {
    return node->op == EJ_OP_LOAD && node->marker == marker;
}

static int32_t change_of_stops(const ej_node *node) {
    return is_marker(node, EJ_LOAD_BEGINS_STOP) - is_marker(node, EJ_LOAD_ENDS_STOP);
}

/* `stops` counts, for each leaf, those in force. */
static void apply_stops(const ej_region *region, int32_t *stops) {
    EJ_EACH(item, *region) {
        ej_node *node = *item;
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            apply_stops(&node->regions[i], stops);
        if (node->op != EJ_OP_LOAD || !ej_ad_is_access(node, EJ_OP_ARRAY)) continue;
        int32_t *count = &stops[ej_access_storage(node)->leaf];
        *count += change_of_stops(node);
        if (*count && node->marker == EJ_LOAD_IS_PLAIN) node->marker = EJ_LOAD_IS_CONSTANT;
    }
    EJ_EACH(node, *region)
        if (change_of_stops(*node)) stops[ej_access_storage(*node)->leaf] -= change_of_stops(*node);
}

/* ---- Repeated loads: each would be another update of a gradient in memory ---- */

/* It takes any two arrays to overlap. A kernel and its gradient write different ones, so they may
 * be classed differently, and yet must agree on their loads. */
static ej_node *value_in_memory(const ej_ad *ad, const ej_region *earlier, const ej_node *load) {
    const ej_node *component = ej_access_component(load);
    for (uint32_t back = 1; back <= EJ_MIN(earlier->count, MOST_REMEMBERED); back++) {
        ej_node *other = earlier->items[earlier->count - back];
        const ej_node *its = ej_access_component(other);
        if (ej_access_storage(other) != ej_access_storage(load)) {
            if (other->op != EJ_OP_LOAD) return NULL;
            continue;
        }
        bool is_same = ej_access_same_element(other, load) && its == component;
        if (other->op == EJ_OP_LOAD) {
            if (is_same && other->marker == load->marker) return other;
            continue;
        }
        /* An array with no derivative must still stop one. */
        bool passes = !ej_dtype_is_float(load->type) || ej_ad_derivative_array(ad, load);
        if (is_same && other->op == EJ_OP_STORE && passes) return ej_access_value(other);
        if (its == component || !ej_node_is_const(its) || !ej_node_is_const(component) ||
            !ej_access_same_element(other, load))
            return NULL;
    }
    return NULL;
}

/* Gives whether the region writes an array. */
static bool merge_loads(ej_ad *ad, const ej_region *region) {
    ej_region earlier = {0};
    bool writes = false;
    EJ_EACH(item, *region) {
        ej_node *node = *item;
        for (uint32_t i = 0; i < ej_node_region_count(node); i++) {
            if (!merge_loads(ad, &node->regions[i])) continue;
            writes = true;
            earlier.count = 0;
        }
        if (!ej_ad_is_access(node, EJ_OP_ARRAY)) continue;
        writes |= node->op != EJ_OP_LOAD;
        ej_node *known = node->op == EJ_OP_LOAD ? value_in_memory(ad, &earlier, node) : NULL;
        if (!known) {
            EJ_PUSH(&ad->scratch, earlier, node);
            continue;
        }
        node->op = EJ_OP_CAST; /* which changes nothing, and keeps its uses */
        node->operands[0] = known;
        node->operand_count = 1;
        node->marker = EJ_LOAD_IS_PLAIN;
    }
    return writes;
}

/* ---- Inlining everything ---- */

typedef struct {
    uint64_t *sizes, size; /* by func id, once its callees are in it */
    const ej_node *recursion;
} sizing;

static void add_size(ej_node *node, void *user) {
    sizing *s = user;
    bool calls = node->op == EJ_OP_CALL;
    if (calls && node->callee->is_recursive) s->recursion = node;
    s->size = EJ_MIN(s->size + (calls ? s->sizes[node->callee->id] : 1), EJ_MAX_NODES);
}

ej_status ej_ad_prepare(ej_ad *ad) {
    ej_module *module = ad->module;
    sizing s = {EJ_NEW(&ad->scratch, uint64_t, module->func_ids)};
    EJ_EACH(func, module->funcs) {
        s.size = 0;
        ej_region_walk(&(*func)->body, add_size, &s);
        s.sizes[(*func)->id] = s.size;
    }
    if (s.recursion && !ej_ad_is_cut(ad->request->mode))
        return ej_ad_refuse(ad, s.recursion, EJ_ERROR_SYNTAX,
                            "a func that recurses at run time cannot be differentiated");
    if (s.size == EJ_MAX_NODES)
        return ej_fail(ad->diag, EJ_ERROR_LIMIT,
                       "with its funcs inlined for differentiation, the kernel is past the limit "
                       "of %d operations",
                       EJ_MAX_NODES);
    ej_inline_all(module);
    apply_stops(&module->kernel->body, EJ_NEW(&ad->scratch, int32_t, module->leaves.count));
    for (int round = 0; round < 3; round++) { /* each makes more indices constant, or equal */
        if (round) merge_loads(ad, &module->kernel->body);
        ej_pass_split_locals(module, ad->options);
        ej_pass_simplify(module, ad->options);
        ej_pass_prune(module, ad->options);
    }
    return EJ_OK;
}

/* ---- Activity ---- */

/* Two searches of one graph, whose edges lead from a value to those that are made of it. */
typedef struct {
    ej_ad *ad;
    bool *varies, *matters, changed;
    bool *is_derivative; /* by leaf */
    ej_status status;
} activity;

static void mark(activity *a, bool *marks, const ej_node *node, bool is_marked) {
    a->changed |= is_marked && !marks[node->id];
    marks[node->id] |= is_marked;
}

static void flow(activity *a, const ej_node *from, const ej_node *to) {
    mark(a, a->varies, to, a->varies[from->id]);
    mark(a, a->matters, from, a->matters[to->id]);
}

static void follow_node(activity *a, const ej_node *node) {
    if (!ej_op_has(node->op, EJ_ACCESS)) {
        for (uint32_t i = 0; i < node->operand_count; i++)
            if (ej_ad_has_rule(node, i)) flow(a, node->operands[i], node);
        return;
    }
    const ej_node *storage = ej_access_storage(node);
    bool is_end = ej_ad_derivative_array(a->ad, node);
    if (!is_end && (storage->op == EJ_OP_ARRAY || !ej_dtype_is_float(storage->type))) return;
    mark(a, a->varies, storage, is_end);
    mark(a, a->matters, storage, is_end);
    if (node->op != EJ_OP_STORE) flow(a, storage, node);
    if (node->op != EJ_OP_LOAD) flow(a, ej_access_value(node), storage);
}

static void follow(activity *a, const ej_region *region, bool is_backward) {
    for (uint32_t i = 0; i < region->count; i++) {
        const ej_node *node = region->items[is_backward ? region->count - 1 - i : i];
        follow_node(a, node);
        for (uint32_t k = 0; k < ej_node_region_count(node); k++)
            follow(a, &node->regions[k], is_backward);
    }
}

static void require_derivative(ej_node *node, void *user) {
    activity *a = user;
    const ej_ad *ad = a->ad;
    if (a->status != EJ_OK) return;
    if (ej_op_has(node->op, EJ_SHUFFLES | EJ_BARRIER) || ej_ad_is_access(node, EJ_OP_SHARED))
        a->status = ej_ad_refuse(ad, node, EJ_ERROR_SYNTAX,
                                 "shared arrays, shuffles and barriers cannot be differentiated");
    else if (ej_ad_is_access(node, EJ_OP_ARRAY) && node->op == EJ_OP_LOAD &&
             a->is_derivative[ej_access_storage(node)->leaf])
        a->status = ej_ad_refuse(ad, node, EJ_ERROR_ASSERTION,
                                 "a kernel that reads the derivative `%s` cannot be differentiated",
                                 ej_ad_path(ad, node));
    else if (node->op == EJ_OP_ATOMIC && node->update != EJ_OP_ADD &&
             ad->is_active[ej_access_storage(node)->id])
        a->status = ej_ad_refuse(ad, node, EJ_ERROR_SYNTAX,
                                 "an atomic `%s` in an array cannot be differentiated; use a "
                                 "variable, or a plain assignment",
                                 ej_op_update_name(node->update));
}

void ej_ad_mark_active(ej_ad *ad) {
    const ej_module *module = ad->module;
    uint32_t ids = module->node_ids + module->leaves.count; /* with arrays not yet mentioned */
    activity a = {ad, EJ_NEW(&ad->scratch, bool, ids), EJ_NEW(&ad->scratch, bool, ids),
                  !ej_ad_is_cut(ad->request->mode)};
    while (a.changed) {
        a.changed = false;
        follow(&a, &module->kernel->body, false);
        follow(&a, &module->kernel->body, true);
    }
    ad->is_active = a.varies;
    for (uint32_t id = 0; id < ids; id++) ad->is_active[id] &= a.matters[id];
}

ej_status ej_ad_find_active(ej_ad *ad) {
    const ej_module *module = ad->module;
    ej_ad_mark_active(ad);
    if (ej_ad_is_cut(ad->request->mode)) return EJ_OK;
    activity a = {ad, .is_derivative = EJ_NEW(&ad->scratch, bool, module->leaves.count + 1) + 1};
    for (uint32_t leaf = 0; leaf < module->leaves.count; leaf++)
        a.is_derivative[(int64_t)ad->request->derivatives[leaf] - 1] = true;
    ej_region_walk(&module->kernel->body, require_derivative, &a);
    return a.status;
}
