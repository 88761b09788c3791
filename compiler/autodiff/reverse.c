/* Reverse mode, with no tape: it recomputes.
 *
 * The reverse of a region is a copy of it that writes no array, followed by its nodes' adjoints
 * from last to first. The adjoint of a branch or loop restores the variables that it began with and
 * holds the reverses of its regions. All that no adjoint uses is then swept away, which leaves a
 * loop that only accumulates with no state at all.
 *
 * Any other loop keeps checkpoints of its state in a local array of a fixed size. The state before
 * iteration j has the slot of j's lowest nonzero digit in base 16. Going backwards, each time that
 * digit is not the last, the iterations that it spans are run again. So n iterations cost n log16 n
 * steps, and any n fits. */
#include "base/diag.h"
#include "compiler/autodiff/ad.h"
#include "compiler/passes/passes.h"

enum { DIGIT_BITS = 4, MOST_SLOTS_OF_SHORT_LOOP = 128 };

typedef struct {
    ej_node *variable; /* of the primal */
    ej_node **values;  /* of its components, before the branch or loop */
    bool is_written;
    ej_node *slots;
} snapshot;

/* A region whose adjoints are being appended. A branch or loop joins it only when it is complete,
 * so what is appended from further in comes before that. */
typedef struct {
    ej_cursor at;
    bool is_in_task;
} frame;

typedef struct {
    const frame *home;
    ej_node *adjoint;          /* the sum so far of what its own region gives a value */
    ej_node *adjoint_variable; /* for what inner regions give it; or that of a variable */
    EJ_VEC(snapshot) snapshots;
    ej_node *trips;       /* a variable that has counted a loop's iterations */
    uint32_t stamp, seen; /* of a variable: the search that last met it, and 1 + its snapshot */
} node_state;

typedef struct {
    ej_node *copy, *origin;
    bool is_counted; /* of all the copies, the one that runs once for each time the origin did */
} repeat;

typedef struct {
    ej_ad *ad;
    ej_node **copies; /* by id: the latest */
    node_state *states;
    EJ_VEC(repeat) repeats; /* of nodes that take a value from outside the kernel */
    node_state *searched;
    uint32_t stamp;
} reverser;

static ej_node *copy_of(const reverser *r, ej_node *node) {
    return ej_node_is_floating(node) ? node : r->copies[node->id];
}

static bool is_too_large(const reverser *r) { return r->ad->module->node_ids > 2 * EJ_MAX_NODES; }

static ej_node *duplicate(const reverser *r, const ej_node *node) {
    return ej_ad_duplicate(r->ad->module, node, r->copies);
}

/* ---- Recomputing ---- */

static void note_variable(ej_node *node, void *user) {
    reverser *r = user;
    if (node->op == EJ_OP_VAR) {
        r->states[node->id].stamp = r->stamp;
        r->states[node->id].seen = 0;
    }
    if (!ej_ad_is_access(node, EJ_OP_VAR)) return;
    node_state *variable = &r->states[ej_access_storage(node)->id];
    if (variable->stamp != r->stamp) {
        EJ_PUSH(&r->ad->scratch, r->searched->snapshots, (snapshot){ej_access_storage(node)});
        variable->stamp = r->stamp;
        variable->seen = r->searched->snapshots.count;
    }
    if (variable->seen && node->op != EJ_OP_LOAD)
        r->searched->snapshots.items[variable->seen - 1].is_written = true;
}

static void take_snapshots(reverser *r, const ej_cursor *at, const ej_node *node) {
    r->searched = &r->states[node->id];
    r->stamp++;
    for (uint32_t i = 0; i < ej_node_region_count(node); i++)
        ej_region_walk(&node->regions[i], note_variable, r);
    EJ_EACH(taken, r->searched->snapshots) {
        ej_node *variable = copy_of(r, taken->variable);
        taken->values = EJ_NEW(&r->ad->scratch, ej_node *, variable->components);
        for (uint32_t i = 0; i < variable->components; i++)
            taken->values[i] =
                EJ_APPEND(at, EJ_OP_LOAD, variable->type, variable, ej_ad_i32(at, i));
    }
}

static void restore_snapshots(reverser *r, const ej_cursor *at, const ej_node *node) {
    EJ_EACH(taken, r->states[node->id].snapshots) {
        ej_node *fresh = ej_ad_variable(at, taken->variable->type, taken->variable->components);
        for (uint32_t i = 0; i < fresh->components; i++)
            EJ_APPEND(at, EJ_OP_STORE, EJ_VOID, fresh, ej_ad_i32(at, i), taken->values[i]);
        r->copies[taken->variable->id] = fresh;
    }
}

static bool may_end_early(const ej_node *loop) {
    const ej_node *last = EJ_LAST(loop->regions[0]);
    return loop->op == EJ_OP_LOOP || (last->op == EJ_OP_IF && last->regions[0].count &&
                                      EJ_LAST(last->regions[0])->op == EJ_OP_BREAK);
}

static ej_dtype counter_type(const ej_node *loop) {
    return loop->op == EJ_OP_FOR ? loop->operands[0]->type : EJ_I32;
}

static void count_trip(const ej_cursor *at, ej_node *trips) {
    ej_ad_set(at, trips, ej_ad_with(at, EJ_OP_ADD, ej_ad_get(at, trips), 1));
}

/* `will_reverse` says that the adjoints of the region's own nodes follow. Where a loop has no copy,
 * one of its iterations is being repeated, with its index given and no need to break. */
static void recompute(reverser *r, const ej_region *region, ej_cursor at, bool will_reverse) {
    EJ_EACH(item, *region) {
        ej_node *node = *item;
        at.location = node->location;
        if (ej_node_has_target(node) && !r->copies[node->target->id]) continue;
        ej_node *copy = r->copies[node->id] = duplicate(r, node);
        if (!ej_ad_drop_effect(copy)) continue;
        if (will_reverse && ej_node_region_count(node)) take_snapshots(r, &at, node);
        if (ej_ad_is_input(node))
            EJ_PUSH(&r->ad->scratch, r->repeats, (repeat){copy, node, will_reverse});
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            recompute(r, &node->regions[i], ej_cursor_inside(&at, copy, i), false);
        if (will_reverse && ej_node_is_loop(node) && may_end_early(node)) {
            ej_node *trips = r->states[node->id].trips = ej_ad_variable(&at, counter_type(node), 1);
            ej_cursor inside = ej_cursor_inside(&at, copy, 0);
            ej_node *last = inside.region->items[--inside.region->count];
            count_trip(&inside, trips);
            ej_place(&inside, last);
        }
        ej_place(&at, copy);
    }
}

/* ---- Adjoints of values ---- */

static ej_node *adjoint_variable(reverser *r, const ej_node *node) {
    node_state *state = &r->states[node->id];
    if (!state->adjoint_variable)
        state->adjoint_variable = ej_ad_variable(&state->home->at, node->type,
                                                 node->op == EJ_OP_VAR ? node->components : 1);
    return state->adjoint_variable;
}

static void add_to_variable(reverser *r, const frame *in, const ej_node *owner, ej_node *component,
                            ej_node *amount) {
    const ej_cursor *at = &in->at;
    ej_node *variable = adjoint_variable(r, owner);
    if (in->is_in_task && !r->states[owner->id].home->is_in_task) {
        EJ_APPEND(at, EJ_OP_ATOMIC, amount->type, variable, component, amount)->update = EJ_OP_ADD;
        return;
    }
    ej_node *old = EJ_APPEND(at, EJ_OP_LOAD, amount->type, variable, component);
    EJ_APPEND(at, EJ_OP_STORE, EJ_VOID, variable, component, ej_ad_sum(at, old, amount));
}

static void give(reverser *r, const frame *in, const ej_node *value, ej_node *amount) {
    if (!amount || !r->ad->is_active[value->id]) return;
    node_state *state = &r->states[value->id];
    amount = ej_append_cast(&in->at, amount, value->type);
    if (state->home == in)
        state->adjoint = ej_ad_sum(&in->at, state->adjoint, amount);
    else
        add_to_variable(r, in, value, ej_ad_i32(&in->at, 0), amount);
}

/* Completes the adjoint of a value, once all of its uses are behind. NULL is zero. */
static ej_node *settle(reverser *r, const ej_cursor *at, const ej_node *value) {
    node_state *state = &r->states[value->id];
    if (state->adjoint_variable)
        state->adjoint = ej_ad_sum(at, state->adjoint, ej_ad_get(at, state->adjoint_variable));
    return state->adjoint;
}

static void reverse_variable_access(reverser *r, const frame *in, const ej_node *node) {
    const ej_node *variable = ej_access_storage(node);
    if (!r->ad->is_active[variable->id]) return;
    const ej_cursor *at = &in->at;
    ej_node *component = copy_of(r, ej_access_component(node)), *own = settle(r, at, node);
    if (node->op != EJ_OP_LOAD) {
        ej_node *adjoint = adjoint_variable(r, variable);
        ej_node *held = EJ_APPEND(at, EJ_OP_LOAD, variable->type, adjoint, component);
        if (node->op == EJ_OP_STORE)
            EJ_APPEND(at, EJ_OP_STORE, EJ_VOID, adjoint, component,
                      ej_const_float(at->module, variable->type, 0));
        give(r, in, ej_access_value(node), held);
    }
    if (own) add_to_variable(r, in, variable, component, own);
}

/* Each step is taken for the whole run, so that it stays one. */
static void reverse_array_run(reverser *r, const frame *in, ej_node *const *run, uint32_t count) {
    const ej_cursor *at = &in->at;
    ej_node *gradient = NULL, **held = EJ_NEW(&r->ad->scratch, ej_node *, count);
    for (uint32_t i = 0; !gradient && i < count; i++)
        gradient = ej_ad_derivative_array(r->ad, run[i]);
    if (!gradient) return;
    ej_node **addresses = EJ_NEW(&r->ad->scratch, ej_node *, count);
    for (uint32_t i = 0; i < count; i++) {
        addresses[i] = duplicate(r, run[i]);
        settle(r, at, run[i]);
    }
    for (uint32_t i = 0; run[0]->op != EJ_OP_LOAD && i < count; i++)
        held[i] = ej_ad_access(at, EJ_OP_LOAD, gradient, addresses[i], NULL);
    for (uint32_t i = 0; i < count; i++) {
        ej_node *own = r->states[run[i]->id].adjoint;
        if (ej_ad_assigns(run[i]))
            ej_ad_access(at, EJ_OP_STORE, gradient, addresses[i],
                         ej_const_float(at->module, gradient->type, 0));
        else if (own)
            ej_ad_access(at, EJ_OP_ATOMIC, gradient, addresses[i], own);
    }
    for (uint32_t i = 0; i < count && held[i]; i++) give(r, in, ej_access_value(run[i]), held[i]);
}

static void reverse_arithmetic(reverser *r, const frame *in, const ej_node *node) {
    ej_node *seed = settle(r, &in->at, node);
    for (uint32_t i = 0; seed && i < node->operand_count; i++)
        if (r->ad->is_active[node->operands[i]->id] && ej_ad_has_rule(node, i))
            give(r, in, node->operands[i], ej_ad_apply_rule(&in->at, r->copies[node->id], i, seed));
}

/* ---- Loops ---- */

static void reverse_region(reverser *r, const ej_region *region, ej_cursor at, bool is_in_task);

/* The number of zero bits in the digits that a positive `count` ends in. */
static ej_node *zero_digit_bits(const ej_cursor *at, ej_node *count) {
    ej_node *below = ej_ad_with(at, EJ_OP_SUB, count, 1);
    below = ej_ad_binary(at, EJ_OP_AND, below, EJ_APPEND(at, EJ_OP_NOT, count->type, count));
    return ej_ad_with(at, EJ_OP_AND, EJ_APPEND(at, EJ_OP_POPCNT, count->type, below),
                      ej_dtype_bits(count->type) - DIGIT_BITS);
}

static ej_node *slot_of(const ej_cursor *at, ej_node *iteration, bool is_short) {
    if (is_short) return ej_append_cast(at, iteration, EJ_I32);
    ej_node *bits = zero_digit_bits(at, iteration); /* 0 gives some level's unused first slot */
    ej_node *digit = ej_ad_with(at, EJ_OP_AND, ej_ad_binary(at, EJ_OP_SHR, iteration, bits),
                                (1 << DIGIT_BITS) - 1);
    ej_node *first = ej_ad_with(at, EJ_OP_MUL, bits, (1 << DIGIT_BITS) / DIGIT_BITS);
    return ej_append_cast(at, ej_ad_binary(at, EJ_OP_ADD, first, digit), EJ_I32);
}

/* Stores the state in a slot, or loads it from there. */
static void move_state(reverser *r, const ej_cursor *at, const ej_node *loop, ej_node *slot,
                       ej_op way) {
    EJ_EACH(state, r->states[loop->id].snapshots) {
        ej_node *variable = copy_of(r, state->variable);
        for (uint32_t i = 0; state->is_written && i < variable->components; i++) {
            ej_node *first = ej_ad_with(at, EJ_OP_MUL, slot, variable->components);
            ej_node *ends[2][2] = {{variable, ej_ad_i32(at, i)},
                                   {state->slots, ej_ad_with(at, EJ_OP_ADD, first, i)}};
            ej_node *value = ej_append_access(at, EJ_OP_LOAD, ends[way == EJ_OP_LOAD], 0, NULL);
            ej_append_access(at, EJ_OP_STORE, ends[way == EJ_OP_STORE], 0, value);
        }
    }
}

static void enter_iteration(reverser *r, const ej_cursor *at, const ej_node *loop,
                            ej_node *iteration) {
    r->copies[loop->id] = NULL;
    if (loop->op == EJ_OP_FOR)
        r->copies[ej_for_index(loop, 0)->id] =
            ej_ad_binary(at, EJ_OP_ADD, iteration, copy_of(r, ej_for_begin(loop, 0)));
}

/* The number of iterations, if that is known to be at most a few; else 0. */
static uint32_t short_length(const ej_node *loop) {
    if (loop->op != EJ_OP_FOR || !ej_node_is_const(loop->operands[0]) ||
        !ej_node_is_const(loop->operands[1]))
        return 0;
    uint64_t length = (uint64_t)loop->operands[1]->integer - (uint64_t)loop->operands[0]->integer;
    return length <= MOST_SLOTS_OF_SHORT_LOOP ? (uint32_t)EJ_MAX(length, 2) : 0;
}

/* Brings the state to where it was after `done` - 1 iterations. */
static void rewind_state(reverser *r, const ej_cursor *at, const ej_node *loop, ej_node *done,
                         ej_node *is_last) {
    bool is_short = short_length(loop);
    ej_node *span = ej_const_int(at->module, done->type, 1);
    if (!is_short) span = ej_ad_binary(at, EJ_OP_SHL, span, zero_digit_bits(at, done));
    span = EJ_APPEND(at, EJ_OP_SELECT, done->type, is_last, done, span);
    ej_node *start = ej_ad_binary(at, EJ_OP_SUB, done, span);
    move_state(r, at, loop, slot_of(at, start, is_short), EJ_OP_LOAD);
    ej_cursor inside;
    ej_node *again = ej_ad_begin_loop(at, start, ej_ad_with(at, EJ_OP_SUB, done, 1), &inside);
    enter_iteration(r, &inside, loop, ej_for_index(again, 0));
    recompute(r, &loop->regions[0], inside, false);
    ej_node *next = ej_ad_with(&inside, EJ_OP_ADD, ej_for_index(again, 0), 1);
    move_state(r, &inside, loop, slot_of(&inside, next, is_short), EJ_OP_STORE);
    ej_place(at, again);
}

static void reverse_loop(reverser *r, const frame *in, const ej_node *loop) {
    const ej_cursor *at = &in->at;
    const node_state *own = &r->states[loop->id];
    ej_node *zero = ej_const_int(at->module, counter_type(loop), 0);
    ej_node *trips = own->trips ? ej_ad_get(at, own->trips)
                                : ej_ad_binary(at, EJ_OP_SUB, copy_of(r, ej_for_end(loop, 0)),
                                               copy_of(r, ej_for_begin(loop, 0)));
    uint32_t slots = short_length(loop) ?: ej_dtype_bits(zero->type) / DIGIT_BITS << DIGIT_BITS;
    EJ_EACH(state, own->snapshots) {
        if (!state->is_written) continue;
        state->slots =
            ej_ad_variable(at, state->variable->type, slots * state->variable->components);
        state->slots->skips_zeroing = true;
    }
    move_state(r, at, loop, slot_of(at, zero, short_length(loop)), EJ_OP_STORE);

    ej_cursor inside;
    ej_node *backwards = ej_ad_begin_loop(at, zero, trips, &inside),
            *step = ej_for_index(backwards, 0);
    ej_node *done = ej_ad_binary(&inside, EJ_OP_SUB, trips, step);
    rewind_state(r, &inside, loop, done, ej_ad_binary(&inside, EJ_OP_EQ, step, zero));
    enter_iteration(r, &inside, loop, ej_ad_with(&inside, EJ_OP_SUB, done, 1));
    reverse_region(r, &loop->regions[0], inside, in->is_in_task);
    ej_place(at, backwards);
}

/* ---- Regions ---- */

static void reverse_control(reverser *r, const frame *in, const ej_node *node) {
    bool is_parallel = node->op == EJ_OP_FOR && node->mode == EJ_FOR_PARALLEL;
    restore_snapshots(r, &in->at, node);
    if (node->op != EJ_OP_IF && !is_parallel) {
        reverse_loop(r, in, node);
        return;
    }
    ej_node *copy = r->copies[node->id] = duplicate(r, node);
    for (uint32_t i = 0; i < ej_node_region_count(node); i++) {
        if (i) restore_snapshots(r, &in->at, node);
        reverse_region(r, &node->regions[i], ej_cursor_inside(&in->at, copy, i),
                       in->is_in_task || is_parallel);
    }
    ej_place(&in->at, copy);
}

static void reverse_region(reverser *r, const ej_region *region, ej_cursor at, bool is_in_task) {
    if (is_too_large(r)) return;
    frame own = {at, is_in_task};
    recompute(r, region, at, true);
    EJ_EACH(node, *region) r->states[(*node)->id].home = &own;
    for (uint32_t end = region->count, first; end; end = first) {
        first = end - 1;
        while (first && ej_ad_continues_run(region->items[first - 1], region->items[first]))
            first--;
        const ej_node *node = region->items[first];
        own.at.location = node->location;
        if (ej_node_region_count(node))
            reverse_control(r, &own, node);
        else if (ej_ad_is_access(node, EJ_OP_ARRAY))
            reverse_array_run(r, &own, &region->items[first], end - first);
        else if (ej_ad_is_access(node, EJ_OP_VAR))
            reverse_variable_access(r, &own, node);
        else if (node->op != EJ_OP_VAR)
            reverse_arithmetic(r, &own, node);
    }
}

static ej_status refuse_repeat(const ej_ad *ad, const ej_node *node) {
    if (node->op == EJ_OP_ATOMIC && ej_ad_is_access(node, EJ_OP_ARRAY))
        return ej_ad_refuse(ad, node, EJ_ERROR_ASSERTION,
                            "the gradient needs the value of `%s` that this atomic overwrites",
                            ej_ad_path(ad, node));
    return ej_ad_refuse(ad, node, EJ_ERROR_ASSERTION,
                        "the gradient needs the result of `%s`, which cannot be had again; store "
                        "it in an array, in another kernel",
                        node->op == EJ_OP_CALL ? node->callee->name : ej_ops[node->op].name);
}

ej_status ej_ad_reverse(ej_ad *ad) {
    ej_module *module = ad->module;
    ej_arena *arena = &ad->scratch;
    EJ_EACH(func, module->funcs) {
        const ej_node *hidden =
            *func == module->kernel ? NULL : ej_ad_first_assignment(ad, &(*func)->body);
        if (hidden)
            return ej_ad_refuse(ad, hidden, EJ_ERROR_SYNTAX,
                                "the gradient cannot find the elements of `%s` that a func which "
                                "recurses at run time assigns; assign them in its caller",
                                ej_ad_path(ad, hidden));
    }
    ej_region *body = &module->kernel->body, primal = ej_region_take(body);
    bool *is_needed = EJ_NEW(arena, bool, module->node_ids);
    reverser r = {ad, EJ_NEW(arena, ej_node *, module->node_ids),
                  EJ_NEW(arena, node_state, module->node_ids)};
    ej_cursor at = {module, body, 0};
    reverse_region(&r, &primal, at, false);
    if (is_too_large(&r))
        return ej_fail(ad->diag, EJ_ERROR_LIMIT, "the gradient is past the limit of %d operations",
                       2 * EJ_MAX_NODES);
    ej_append(&at, EJ_OP_RETURN, EJ_VOID, NULL, 0);
    ej_ad_drop_hints(body);
    ej_ad_drop_hints(&primal);
    ej_pass_split_locals(module, ad->options);
    ej_pass_simplify(module, ad->options);

    const bool *is_live = ej_ad_find_live(ad);
    ej_node **origins = EJ_NEW(arena, ej_node *, module->node_ids);
    EJ_EACH(each, r.repeats) {
        if (each->is_counted) origins[each->copy->id] = each->origin;
        if (!is_live[each->copy->id]) continue;
        if (!ej_ad_is_repeatable(each->origin)) return refuse_repeat(ad, each->origin);
        is_needed[each->origin->id] = true;
    }
    ej_ad_mode mode = ad->request->mode;
    if (mode != EJ_AD_CHECKED_PRIMAL) module->results.count = 0;
    if (mode >= EJ_AD_CHECKED_REVERSE) ej_ad_keep_ledger(ad, &primal, is_needed, origins);
    EJ_TRY(ej_ad_refuse_overwrites(ad, &primal, is_needed)); /* which may use up `primal` */
    if (mode == EJ_AD_CHECKED_PRIMAL) {
        *body = primal;
        ej_ad_keep_ledger(ad, &primal, is_needed, NULL);
    } else {
        ej_ad_sweep(ad);
    }
    return EJ_OK;
}
