#include "compiler/analysis/references.h"

/* A func that calls another twice, which calls a third twice, and so on, doubles its references at
 * each level. Past this many, a summary has each access once, as one that may reach anything. */
enum { MOST_SUMMARISED = 1 << 16 };

#define NO_EXIT UINT32_MAX

struct ej_summaries {
    const ej_module *module;
    ej_effects *effects;
    ej_indices *indices;
    ej_algebra *algebra;
    ej_arena *arena;
    ej_summary **by_func, **abridged; /* by func id; NULL until they are needed */
    /* By node id. For a block or a loop, how deep it is in the walk; 0 if that is outside it. For a
     * variable, whether it is inside the loop or the func that is being walked. */
    uint32_t *marks;
    uint32_t *stamps, stamp; /* by node id, for finding repeats */
};

typedef struct {
    ej_summaries *all;
    ej_summary summary;
    const ej_node *loop;   /* NULL in a func */
    uint64_t from_callees; /* how many references and guards calls have brought */
} walker;

/* Where the walk is. */
typedef struct {
    uint32_t guard, depth;
    bool is_in_while, is_in_turns;
} place;

ej_summaries *ej_summaries_create(const ej_module *module, ej_effects *effects, ej_indices *indices,
                                  ej_arena *arena) {
    ej_summaries all = {module,
                        effects,
                        indices,
                        ej_indices_algebra(indices),
                        arena,
                        EJ_NEW(arena, ej_summary *, module->func_ids),
                        EJ_NEW(arena, ej_summary *, module->func_ids),
                        EJ_NEW(arena, uint32_t, module->node_ids),
                        EJ_NEW(arena, uint32_t, module->node_ids)};
    return ej_arena_copy(arena, &all, sizeof all);
}

static uint32_t add_guard(walker *w, uint32_t outer, const ej_affine *condition, bool holds) {
    EJ_PUSH(w->all->arena, w->summary.guards, (ej_guard){outer, condition, holds});
    return w->summary.guards.count - 1;
}

static const ej_affine *form_of(const walker *w, const ej_node *node) {
    return ej_indices_form(w->all->indices, node);
}

static bool is_wanted(const walker *w, const ej_node *storage) {
    if (w->all->marks[storage->id]) return false;
    return w->loop ? ej_effects_write(w->all->effects, w->loop, storage)
                   : ej_effects_ever_write(w->all->effects, storage);
}

static void add_access(walker *w, const ej_node *access, place at) {
    uint64_t position = ++w->summary.length;
    if (!is_wanted(w, ej_access_storage(access))) return;
    ej_reference own = {access,
                        access,
                        .guard = at.guard,
                        .first = position,
                        .last = position,
                        .is_in_while = at.is_in_while,
                        .is_in_turns = at.is_in_turns};
    own.subscripts = EJ_NEW(w->all->arena, const ej_affine *, ej_reference_rank(&own));
    for (uint32_t i = 0; i < ej_reference_rank(&own); i++)
        own.subscripts[i] =
            ej_affine_retype(w->all->algebra, EJ_I64, form_of(w, access->operands[1 + i]));
    if (access->op == EJ_OP_STORE) own.value = form_of(w, ej_access_value(access));
    EJ_PUSH(w->all->arena, w->summary.references, own);
}

/* ---- Calls ---- */

static const ej_summary *summary_of(ej_summaries *all, const ej_func *func);
static const ej_summary *abridged_summary_of(ej_summaries *all, const ej_func *func);

/* An index is rewritten in its own type, and widened again afterwards. */
static const ej_affine **rewrite_subscripts(const walker *w, const ej_reference *inner) {
    ej_algebra *algebra = w->all->algebra;
    const ej_affine **subscripts =
        EJ_NEW(w->all->arena, const ej_affine *, ej_reference_rank(inner));
    for (uint32_t i = 0; i < ej_reference_rank(inner); i++) {
        const ej_affine *own =
            ej_affine_retype(algebra, inner->access->operands[1 + i]->type, inner->subscripts[i]);
        subscripts[i] = ej_affine_retype(algebra, EJ_I64, ej_affine_rewrite(algebra, own));
    }
    return subscripts;
}

static void add_call(walker *w, const ej_node *call, place at) {
    const ej_summary *callee = summary_of(w->all, call->callee);
    if (w->from_callees > MOST_SUMMARISED) callee = abridged_summary_of(w->all, call->callee);
    ej_summary *own = &w->summary;
    if (!own->obstacle) own->obstacle = callee->obstacle;
    if (call->callee->is_recursive) own->obstacle = "it calls a recursive func";
    own->has_atomic |= callee->has_atomic;
    own->prints |= callee->prints;
    own->has_thread_op |= callee->has_thread_op;
    ej_indices_begin_call(w->all->indices, call);
    uint32_t guards_before = own->guards.count - 1; /* the callee's first is `at.guard` */
    for (uint32_t i = 1; callee->references.count && i < callee->guards.count; i++) {
        ej_guard guard = callee->guards.items[i];
        add_guard(w, guard.outer ? guards_before + guard.outer : at.guard,
                  ej_affine_rewrite(w->all->algebra, guard.condition), guard.holds);
    }
    EJ_EACH(inner, callee->references) {
        if (!is_wanted(w, ej_access_storage(inner->access))) continue;
        EJ_PUSH(w->all->arena, own->references,
                (ej_reference){inner->access, call, rewrite_subscripts(w, inner),
                               ej_affine_rewrite(w->all->algebra, inner->value),
                               inner->guard ? guards_before + inner->guard : at.guard,
                               own->length + inner->first, own->length + inner->last,
                               at.is_in_while || inner->is_in_while, at.is_in_turns,
                               inner->is_abridged});
    }
    own->length += callee->length;
    w->from_callees +=
        callee->references.count ? callee->references.count + callee->guards.count : 0;
}

/* Keeps one reference for each access, and forgets when it runs, and each subscript that is not
 * constant for the launch. */
static void abridge(ej_summaries *all, ej_summary *summary, bool is_too_long) {
    ej_summary whole = *summary;
    *summary = (ej_summary){.length = 2,
                            .obstacle = whole.obstacle,
                            .has_atomic = whole.has_atomic,
                            .has_thread_op = whole.has_thread_op,
                            .prints = whole.prints};
    for (int i = 0; i < 2; i++) EJ_PUSH(all->arena, summary->guards, (ej_guard){0});
    all->stamp++;
    EJ_EACH(each, whole.references) {
        if (all->stamps[each->access->id] == all->stamp) continue;
        all->stamps[each->access->id] = all->stamp;
        const ej_affine **subscripts =
            EJ_NEW(all->arena, const ej_affine *, ej_reference_rank(each));
        for (uint32_t i = 0; i < ej_reference_rank(each); i++) {
            const ej_affine *own = ej_indices_form(all->indices, each->access->operands[1 + i]);
            if (!own->variation.level) subscripts[i] = ej_affine_retype(all->algebra, EJ_I64, own);
        }
        EJ_PUSH(all->arena, summary->references,
                (ej_reference){each->access, each->statement, subscripts, .guard = 1, .first = 1,
                               .last = 2, .is_in_while = each->is_in_while,
                               .is_abridged = is_too_long});
    }
}

/* ---- The walk ---- */

static void note_op(ej_summary *summary, ej_op op) {
    bool is_thread_op = ej_ops[op].group == EJ_GROUP_THREAD;
    if (op == EJ_OP_PRINT) summary->obstacle = "it prints";
    if (is_thread_op) summary->obstacle = "it has thread operations";
    summary->prints |= op == EJ_OP_PRINT;
    summary->has_thread_op |= is_thread_op;
    summary->has_atomic |= op == EJ_OP_ATOMIC;
    summary->may_stop |= op == EJ_OP_CHECK || op == EJ_OP_CALL;
}

static uint32_t walk(walker *w, const ej_region *region, place at);

static bool ends_in_exit(const ej_region *region) {
    return region->count && ej_op_has(EJ_LAST(*region)->op, EJ_EXITS);
}

/* Like `walk`. After `if c { continue }`, what follows is guarded by `not c`. */
static uint32_t walk_if(walker *w, const ej_node *node, place *at) {
    const ej_affine *condition = form_of(w, node->operands[0]);
    uint32_t exits[2] = {NO_EXIT, NO_EXIT};
    for (uint32_t arm = 0; arm < 2; arm++) {
        if (!node->regions[arm].count) continue;
        place inside = *at;
        inside.guard = add_guard(w, at->guard, condition, !arm);
        exits[arm] = walk(w, &node->regions[arm], inside);
    }
    for (uint32_t arm = 0; arm < 2; arm++)
        if (exits[arm] != NO_EXIT)
            at->guard =
                add_guard(w, at->guard, ends_in_exit(&node->regions[arm]) ? condition : NULL, arm);
    return EJ_MIN(exits[0], exits[1]);
}

/* Like `walk`, for a block or a loop. */
static uint32_t walk_construct(walker *w, const ej_node *node, place *at) {
    ej_summary *own = &w->summary;
    place inside = *at;
    w->all->marks[node->id] = ++inside.depth;
    inside.is_in_while |= node->op == EJ_OP_LOOP;
    inside.is_in_turns |= node->op == EJ_OP_TURNS;
    if (node->op == EJ_OP_FOR) {
        const ej_affine *bounds[] = {form_of(w, ej_for_begin(node, 0)),
                                     form_of(w, ej_for_end(node, 0))};
        inside.guard = add_guard(
            w, at->guard, ej_affine_apply(w->all->algebra, EJ_OP_LT, EJ_U1, bounds, 2), true);
    }
    uint32_t before = own->references.count;
    uint64_t begin = ++own->length;
    uint32_t exit = walk(w, &node->regions[0], inside);
    uint64_t end = ++own->length;
    for (uint32_t i = before; ej_node_is_loop(node) && i < own->references.count; i++) {
        own->references.items[i].first = begin;
        own->references.items[i].last = end;
    }
    w->all->marks[node->id] = 0;
    if (exit >= inside.depth) return NO_EXIT;
    at->guard = add_guard(w, at->guard, NULL, true);
    return exit;
}

/* Gives the depth of the outermost construct that an exit in the region goes to, or NO_EXIT. */
static uint32_t walk(walker *w, const ej_region *region, place at) {
    ej_summary *own = &w->summary;
    uint32_t outermost = NO_EXIT;
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        uint32_t exit = NO_EXIT;
        if (node->op == EJ_OP_VAR) w->all->marks[node->id] = true;
        if (ej_op_has(node->op, EJ_ACCESS)) add_access(w, node, at);
        if (node->op == EJ_OP_CALL) add_call(w, node, at);
        note_op(own, node->op);
        if (ej_op_has(node->op, EJ_EXITS)) {
            exit = w->all->marks[node->target->id];
            own->leaves |= !exit && (node->op == EJ_OP_BREAK || node->target != w->loop);
        }
        if (ej_node_region_count(node))
            exit = (node->op == EJ_OP_IF ? walk_if : walk_construct)(w, node, &at);
        outermost = EJ_MIN(outermost, exit);
    }
    EJ_EACH(node, *region) w->all->marks[(*node)->id] = 0;
    return outermost;
}

static ej_summary summarise(ej_summaries *all, const ej_region *body, const ej_node *loop) {
    walker w = {all, .loop = loop};
    add_guard(&w, 0, NULL, true);
    w.summary.skips = walk(&w, body, (place){0}) != NO_EXIT;
    if (!loop && w.from_callees > MOST_SUMMARISED) abridge(all, &w.summary, true);
    return w.summary;
}

/* ---- Funcs ---- */

typedef struct {
    walker walker;
    bool *is_reached; /* by func id */
} reach;

static void add_reached(ej_node *node, void *user) {
    reach *r = user;
    note_op(&r->walker.summary, node->op);
    if (ej_op_has(node->op, EJ_ACCESS) && ej_access_storage(node)->op != EJ_OP_VAR)
        add_access(&r->walker, node, (place){.is_in_while = true});
    if (node->op != EJ_OP_CALL || r->is_reached[node->callee->id]) return;
    r->is_reached[node->callee->id] = true;
    ej_region_walk(&node->callee->body, add_reached, r);
}

/* A recursive func may make any of its accesses at any time, with any parameters. */
static ej_summary summarise_recursive(ej_summaries *all, const ej_func *func) {
    reach r = {{all}, EJ_NEW(all->arena, bool, all->module->func_ids)};
    add_guard(&r.walker, 0, NULL, true);
    r.is_reached[func->id] = true;
    ej_region_walk(&func->body, add_reached, &r);
    abridge(all, &r.walker.summary, false);
    return r.walker.summary;
}

static const ej_summary *summary_of(ej_summaries *all, const ej_func *func) {
    if (all->by_func[func->id]) return all->by_func[func->id];
    ej_summary found =
        func->is_recursive ? summarise_recursive(all, func) : summarise(all, &func->body, NULL);
    if (!found.references.count) found.length = 0;
    return all->by_func[func->id] = ej_arena_copy(all->arena, &found, sizeof found);
}

static const ej_summary *abridged_summary_of(ej_summaries *all, const ej_func *func) {
    if (all->abridged[func->id]) return all->abridged[func->id];
    ej_summary found = *summary_of(all, func);
    abridge(all, &found, true);
    return all->abridged[func->id] = ej_arena_copy(all->arena, &found, sizeof found);
}

ej_summary ej_summarise_loop(ej_summaries *all, const ej_node *loop) {
    return summarise(all, &loop->regions[0], loop);
}
