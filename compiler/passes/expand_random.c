/* Turns each `random` into arithmetic on a counter and a key: the counter steps, and the number is
 * a hash of the two.
 *
 * The kernel's pair comes from the launch's seed. Each iteration of a task hashes its indices into
 * a pair of its own, so the numbers do not depend on threads or lanes. A func that draws takes the
 * pair as two more parameters, and gives the counter back as one more result. */
#include "compiler/passes/passes.h"

typedef struct {
    ej_node *counter; /* a variable */
    ej_node *key;
} stream;

typedef struct {
    const bool *func_draws; /* by id */
    bool found;
} search;

static void find_draw(ej_node *node, void *user) {
    search *s = user;
    s->found |=
        node->op == EJ_OP_RANDOM || (node->op == EJ_OP_CALL && s->func_draws[node->callee->id]);
}

static bool draws(const ej_region *region, const bool *func_draws) {
    search s = {func_draws};
    ej_region_walk(region, find_draw, &s);
    return s.found;
}

static ej_node *with(const ej_cursor *at, ej_op op, ej_node *x, uint32_t constant) {
    return EJ_APPEND(at, op, EJ_U32, x, ej_const_int(at->module, EJ_U32, constant));
}

static ej_node *fold_high(const ej_cursor *at, ej_node *x, uint32_t shift) {
    return EJ_APPEND(at, EJ_OP_XOR, EJ_U32, x, with(at, EJ_OP_SHR, x, shift));
}

/* A permutation in which each bit of the input flips each of the output about half the time. The
 * constants are Chris Wellons's "lowbias32". */
static ej_node *mix(const ej_cursor *at, ej_node *x) {
    x = with(at, EJ_OP_MUL, fold_high(at, x, 16), 0x7feb352d);
    x = with(at, EJ_OP_MUL, fold_high(at, x, 15), 0x846ca68b);
    return fold_high(at, x, 16);
}

static ej_node *append_access(const ej_cursor *at, ej_node *variable, ej_node *value) {
    return ej_append_access(at, value ? EJ_OP_STORE : EJ_OP_LOAD,
                            (ej_node *[]){variable, ej_const_int(at->module, EJ_I32, 0)}, 0, value);
}

static stream begin_stream(const ej_cursor *at, ej_node *counter, ej_node *key) {
    stream s = {ej_append(at, EJ_OP_VAR, EJ_U32, NULL, 0), key};
    s.counter->components = 1;
    append_access(at, s.counter, counter);
    return s;
}

static ej_node *draw(const ej_cursor *at, stream s) {
    ej_node *counter = with(at, EJ_OP_ADD, append_access(at, s.counter, NULL),
                            0x9e3779b9); /* odd, so it visits all */
    append_access(at, s.counter, counter);
    return mix(at, EJ_APPEND(at, EJ_OP_XOR, EJ_U32, mix(at, counter), s.key));
}

static ej_node *half(const ej_cursor *at, ej_node *wide, uint32_t which) {
    return ej_append_cast(at,
                          EJ_APPEND(at, EJ_OP_SHR, wide->type, wide,
                                    ej_const_int(at->module, wide->type, which ? 32 : 0)),
                          EJ_U32);
}

static void expand(ej_region nodes, const ej_cursor *into, stream s, const bool *func_draws);

static void expand_task(ej_node *task, const ej_cursor *at, stream outer, const bool *func_draws) {
    ej_node *counter = draw(at, outer), *key = draw(at, outer);
    ej_region body = ej_region_take(&task->regions[0]);
    ej_cursor inside = ej_cursor_inside(at, task, 0);
    uint32_t axes = ej_for_axes(task);
    for (uint32_t axis = 0; axis < axes; axis++) ej_place(&inside, body.items[axis]);
    for (uint32_t axis = 0; axis < axes; axis++) {
        for (uint32_t part = 0; part < ej_dtype_bits(body.items[axis]->type) / 32; part++) {
            counter = mix(&inside, EJ_APPEND(&inside, EJ_OP_XOR, EJ_U32, counter,
                                             half(&inside, body.items[axis], part)));
            key = mix(&inside, EJ_APPEND(&inside, EJ_OP_ADD, EJ_U32, key, counter));
        }
    }
    expand((ej_region){body.items + axes, body.count - axes}, &inside,
           begin_stream(&inside, counter, key), func_draws);
}

static void add_operand(ej_module *module, ej_node *node, ej_node *operand) {
    ej_node **operands = EJ_NEW(&module->arena, ej_node *, node->operand_count + 1);
    for (uint32_t i = 0; i < node->operand_count; i++) operands[i] = node->operands[i];
    operands[node->operand_count++] = operand;
    node->operands = operands;
}

static void expand(ej_region nodes, const ej_cursor *into, stream s, const bool *func_draws) {
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        ej_cursor at = {into->module, into->region, node->location};
        bool calls_drawer = node->op == EJ_OP_CALL && func_draws[node->callee->id];
        if (node->op ==
            EJ_OP_RANDOM) { /* it becomes a cast that changes nothing, and keeps its uses */
            add_operand(at.module, node, draw(&at, s));
            node->op = EJ_OP_CAST;
        } else if (calls_drawer) {
            add_operand(at.module, node, append_access(&at, s.counter, NULL));
            add_operand(at.module, node, s.key);
        } else if (!ej_node_is_task(node)) {
            for (uint32_t i = 0; i < ej_node_region_count(node); i++) {
                ej_cursor inside = ej_cursor_inside(&at, node, i);
                expand(ej_region_take(inside.region), &inside, s, func_draws);
            }
        } else if (draws(&node->regions[0], func_draws)) {
            expand_task(node, &at, s, func_draws);
        }
        ej_place(&at, node);
        if (!calls_drawer) continue;
        ej_node *counter = EJ_APPEND(&at, EJ_OP_RESULT, EJ_U32, node);
        counter->number = ej_func_return(node->callee)->operand_count - 1;
        append_access(&at, s.counter, counter);
    }
}

/* The func's return stays in place throughout, since its own calls of itself look at it. */
static void expand_func(ej_module *module, ej_func *func, const bool *func_draws) {
    ej_region body = {0};
    ej_cursor at = {module, &body, 0};
    uint32_t params = func->param_count;
    for (uint32_t i = 0; i < params; i++) ej_place(&at, func->body.items[i]);
    ej_node *pair[2];
    for (uint32_t i = 0; i < 2; i++) {
        if (func == module->kernel) {
            pair[i] = half(&at, ej_seed_node(module), i);
            continue;
        }
        pair[i] = ej_append(&at, EJ_OP_PARAM, EJ_U32, NULL, 0);
        pair[i]->number = func->param_count++;
    }
    stream s = begin_stream(&at, pair[0], pair[1]);
    expand((ej_region){func->body.items + params, func->body.count - params - 1}, &at, s,
           func_draws);
    ej_node *results = ej_func_return(func);
    if (func != module->kernel)
        results->operands[results->operand_count - 1] = append_access(&at, s.counter, NULL);
    ej_place(&at, results);
    func->body = body;
}

void ej_pass_expand_random(ej_module *module, const ej_options *options) {
    (void)options;
    ej_arena scratch = {0};
    bool *func_draws = EJ_NEW(&scratch, bool, module->func_ids);
    for (bool changed = true; changed;) { /* more than once only for recursion */
        changed = false;
        EJ_EACH(func, module->funcs) {
            if (func_draws[(*func)->id] || !draws(&(*func)->body, func_draws)) continue;
            changed = func_draws[(*func)->id] = true;
            if (*func != module->kernel) add_operand(module, ej_func_return(*func), NULL);
        }
    }
    EJ_EACH(func, module->funcs)
        if (func_draws[(*func)->id]) expand_func(module, *func, func_draws);
    ej_arena_fini(&scratch);
}
