/* Inlines, callees first, every func that brings tasks, and funcs that are small or called once for
 * as long as the caller has room. The rest stay calls, so that LLVM never sees one huge function.
 * Funcs that are no longer called are left for `prune`. */
#include "compiler/passes/inline.h"

#include "compiler/passes/passes.h"

enum {
    TINY_NODES = 12,   /* no larger than a call, so always worth it */
    SMALL_NODES = 300, /* a call spills every vector register, which costs about this much work */
    ROOM_NODES = 4000  /* for a func, or a task; LLVM's time grows faster than size beyond it */
};

typedef struct {
    uint32_t calls, nodes;
} func_facts;

typedef struct {
    ej_module *module;
    ej_arena scratch;
    func_facts *facts, *caller;
    EJ_VEC(ej_node *) copies; /* by id; for the caller's nodes, what replaces them */
    uint32_t used_room;
    bool takes_all;
} inliner;

static void count_call(ej_node *node, void *user) {
    if (node->op == EJ_OP_CALL) ((inliner *)user)->facts[node->callee->id].calls++;
}

static void forget_copy(ej_node *node, void *user) {
    ((inliner *)user)->copies.items[node->id] = NULL;
}

static bool should_inline(const inliner *in, const ej_func *callee) {
    const func_facts *facts = &in->facts[callee->id];
    if (callee->has_tasks || callee->is_recursive) return callee->has_tasks;
    if (in->takes_all || facts->nodes <= TINY_NODES) return true;
    return (facts->nodes <= SMALL_NODES || facts->calls == 1) &&
           in->used_room + facts->nodes <= ROOM_NODES;
}

/* Gives the copy of the callee's return, which is in no region. */
static ej_node *inline_call(inliner *in, const ej_cursor *at, const ej_node *call) {
    const ej_region *body = &call->callee->body;
    for (uint32_t i = 0; i < call->operand_count; i++)
        in->copies.items[body->items[i]->id] = call->operands[i];
    ej_append_copies(at, body, in->copies.items);
    ej_region_walk(body, forget_copy, in);
    return at->region->items[--at->region->count];
}

static void grow(inliner *in, uint32_t nodes) {
    in->used_room += nodes;
    in->caller->nodes += nodes;
}

static void inline_region(inliner *in, ej_region *region) {
    ej_node **replaced = in->copies.items;
    ej_region nodes = ej_region_take(region);
    ej_cursor at = {in->module, region, 0};
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        if (node->op == EJ_OP_RESULT && replaced[node->operands[0]->id]) {
            replaced[node->id] = replaced[node->operands[0]->id]->operands[node->number];
            continue;
        }
        for (uint32_t i = 0; i < node->operand_count; i++)
            if (replaced[node->operands[i]->id])
                node->operands[i] = replaced[node->operands[i]->id];
        if (node->op == EJ_OP_CALL && should_inline(in, node->callee)) {
            const func_facts *callee = &in->facts[node->callee->id];
            replaced[node->id] = inline_call(in, &at, node);
            grow(in, callee->nodes);
            if (node->callee->has_tasks) in->used_room = 0;
            continue;
        }
        if (ej_node_is_task(node)) in->used_room = 0;
        grow(in, node->op != EJ_OP_PARAM);
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            inline_region(in, &node->regions[i]);
        ej_place(&at, node);
    }
}

static void inline_funcs(ej_module *module, bool takes_all) {
    inliner in = {.module = module, .takes_all = takes_all};
    in.facts = EJ_NEW(&in.scratch, func_facts, module->func_ids);
    EJ_EACH(func, module->funcs) ej_region_walk(&(*func)->body, count_call, &in);
    EJ_EACH(func, module->funcs) {
        while (in.copies.count < module->node_ids) EJ_PUSH(&in.scratch, in.copies, NULL);
        in.caller = &in.facts[(*func)->id];
        in.used_room = 0;
        inline_region(&in, &(*func)->body);
    }
    ej_arena_fini(&in.scratch);
}

void ej_pass_inline(ej_module *module, const ej_options *options) {
    (void)options;
    inline_funcs(module, false);
}

void ej_inline_all(ej_module *module) { inline_funcs(module, true); }
