/* Tests at run time whether a kernel writes an element after it has loaded a value there that its
 * gradient needs. The test is exact, and allocates nothing.
 *
 * It goes through the kernel's indices and branches with no effects. The first time, it finds the
 * box of indices that the loads cover, and the box of the writes. Those are usually apart, which
 * ends the test. Otherwise it goes through them again in order, sets a bit for each component that
 * is loaded, and faults if a write finds its bit set. The bits are numbered row by row through a
 * box round both. A local array holds one window of them, so there is a pass for each window with a
 * write.
 *
 * Accesses that can only meet within one iteration of a parallel loop are tested there, in
 * parallel. */
#include "base/target.h"
#include "compiler/autodiff/ad.h"

/* The bits of a window. Every lane has its own in an iteration, and a GPU reserves the kernel's for
 * every thread. */
enum { ITERATION_BITS = 1 << 11, GPU_KERNEL_BITS = 1 << 15, KERNEL_BITS = 1 << 18 };
enum { LOADS, WRITES };

/* What is kept for one memory. */
typedef struct {
    const ej_leaf *leaf;                                   /* NULL if it is not tested */
    ej_node *least[2][EJ_MAX_AXES], *most[2][EJ_MAX_AXES]; /* variables, for LOADS and WRITES */
    ej_node *strides[EJ_MAX_AXES];                         /* in bits */
    ej_node *corner; /* the sum of the box's least indices times those */
    /* Variables. The first is the bit where this window starts, or INT64_MAX if none is left. The
     * second is how far past its end the nearest write is, as a u64. */
    ej_node *start, *beyond, *bits;
} tracker;

typedef enum { FINDS_ITERATIONS, FINDS_BOXES, FINDS_BITS } pass_kind;

typedef struct {
    ej_ad *ad;
    const uint8_t *conflicts;
    ej_node **copies;
    uint8_t tested; /* the kind of conflict */
    uint32_t window_bits;
    tracker *trackers; /* by memory */
    ej_cursor declarations;
    pass_kind pass;
    uint32_t first_id; /* of the nodes that this pass has made */
} rehearsal;

static ej_node *variable_with(const ej_cursor *at, ej_node *value) {
    ej_node *variable = ej_ad_variable(at, value->type, 1);
    ej_ad_set(at, variable, value);
    return variable;
}

static ej_node *i64(const ej_cursor *at, int64_t value) {
    return ej_const_int(at->module, EJ_I64, value);
}

static ej_node *both(const ej_cursor *at, ej_node *a, ej_node *b) {
    return ej_ad_binary(at, EJ_OP_AND, a, b);
}

static ej_node *pick(const ej_cursor *at, ej_node *condition, ej_node *yes, int64_t no) {
    return EJ_APPEND(at, EJ_OP_SELECT, yes->type, condition, yes,
                     ej_const_int(at->module, yes->type, no));
}

/* ---- One access. Its operands are those of the copy. ---- */

/* Declares the boxes at their first use. */
static tracker *tracker_of(const rehearsal *r, uint32_t memory) {
    tracker *t = &r->trackers[memory];
    if (t->leaf) return t;
    const ej_cursor *at = &r->declarations;
    t->leaf = &at->module->leaves.items[memory];
    for (int side = LOADS; side <= WRITES; side++)
        for (uint32_t axis = 0; axis < t->leaf->ndim; axis++) {
            t->least[side][axis] = variable_with(at, ej_ad_i32(at, INT32_MAX));
            t->most[side][axis] = variable_with(at, ej_ad_i32(at, -1));
        }
    return t;
}

static void update(const ej_cursor *at, ej_op op, ej_node *variable, ej_node *value) {
    ej_ad_set(at, variable, ej_ad_binary(at, op, ej_ad_get(at, variable), value));
}

static void widen_box(const ej_cursor *at, const tracker *t, const ej_node *access) {
    int side = access->op == EJ_OP_LOAD ? LOADS : WRITES;
    for (uint32_t axis = 0; axis < t->leaf->ndim; axis++) {
        ej_node *index = ej_append_cast(at, ej_access_index(access, axis), EJ_I32);
        update(at, EJ_OP_MIN, t->least[side][axis], index);
        update(at, EJ_OP_MAX, t->most[side][axis], index);
    }
}

/* Rounded up so that no word has parts of two elements, unless it has all of each. */
static uint32_t bits_of_element(const ej_leaf *leaf) {
    uint32_t components = ej_type_components(leaf->type), bits = 1;
    while (bits < components && bits < 32) bits *= 2;
    return (uint32_t)ej_align_up(components, bits);
}

/* The load in `a[i] = a[j]`, which changes nothing where i is j; or NULL. The load must be tested
 * itself, so that any write between the two is a fault. */
static const ej_node *source_of(const rehearsal *r, const ej_node *store) {
    const ej_node *load = store->op == EJ_OP_STORE ? ej_access_value(store) : NULL;
    bool is_copy = load && load->op == EJ_OP_LOAD && r->conflicts[load->id] & r->tested &&
                   ej_access_storage(load) == ej_access_storage(store) &&
                   ej_access_component(load) == ej_access_component(store);
    return is_copy ? load : NULL;
}

/* Whether the copy of an access is to the element that a load of the kernel's reads. */
static ej_node *is_at(const rehearsal *r, const ej_cursor *at, const ej_node *access,
                      const ej_node *load) {
    ej_node *is_same = ej_const_int(at->module, EJ_U1, 1);
    for (uint32_t axis = 0; axis < ej_access_axes(access); axis++) {
        ej_node *own = ej_append_cast(at, ej_access_index(access, axis), EJ_I64),
                *other = ej_append_cast(at, ej_access_index(r->copies[load->id], axis), EJ_I64);
        is_same = both(at, is_same, ej_ad_binary(at, EJ_OP_EQ, own, other));
    }
    return is_same;
}

/* `mask` has a bit for each component of the run that starts with this access. If the run copies
 * one element to another, `source` is its first load. */
static void use_bits(const rehearsal *r, const ej_cursor *at, const tracker *t,
                     const ej_node *access, uint32_t mask, const ej_node *source) {
    ej_node *bit = ej_append_cast(at, ej_access_component(access), EJ_I64);
    for (uint32_t axis = 0; axis < t->leaf->ndim; axis++) {
        ej_node *index = ej_append_cast(at, ej_access_index(access, axis), EJ_I64);
        bit = ej_ad_sum(at, bit, ej_ad_binary(at, EJ_OP_MUL, index, t->strides[axis]));
    }
    bit = ej_ad_binary(at, EJ_OP_SUB, bit, ej_ad_sum(at, t->corner, ej_ad_get(at, t->start)));
    bit = ej_append_cast(at, bit, EJ_U64); /* so one before the window is far beyond it */
    ej_node *is_here = ej_ad_with(at, EJ_OP_LT, bit, r->window_bits);
    ej_node *number = pick(at, is_here, ej_append_cast(at, bit, EJ_I32), 0);
    ej_node *own = ej_ad_binary(at, EJ_OP_SHL, pick(at, is_here, ej_ad_i32(at, mask), 0), number);
    ej_node *word = ej_ad_with(at, EJ_OP_SHR, number, 5),
            *held = EJ_APPEND(at, EJ_OP_LOAD, EJ_I32, t->bits, word);
    if (access->op == EJ_OP_LOAD) {
        EJ_APPEND(at, EJ_OP_STORE, EJ_VOID, t->bits, word, ej_ad_binary(at, EJ_OP_OR, held, own));
        return;
    }
    ej_node *is_harmless = ej_ad_with(at, EJ_OP_EQ, both(at, held, own), 0);
    if (source) is_harmless = ej_ad_binary(at, EJ_OP_OR, is_harmless, is_at(r, at, access, source));
    ej_ad_check(at, is_harmless,
                ej_arena_format(&at->module->arena, EJ_AD_OVERWRITES, ej_ad_path(r->ad, access)));
    update(at, EJ_OP_MIN, t->beyond, ej_ad_with(at, EJ_OP_SUB, bit, r->window_bits));
}

/* Tracks the accesses from `first` on that are tested and share a word of bits. Gives their end. */
static uint32_t track_run(rehearsal *r, const ej_cursor *at, ej_region nodes, uint32_t first) {
    const ej_node *node = nodes.items[first], *copy = r->copies[node->id];
    const ej_node *source = source_of(r, node);
    uint32_t end = first + 1, mask = 1;
    for (; end < nodes.count && r->conflicts[nodes.items[end]->id] & r->tested &&
           ej_ad_continues_run(nodes.items[end - 1], nodes.items[end]);
         end++) {
        int64_t from = ej_access_component(node)->integer,
                to = ej_access_component(nodes.items[end])->integer;
        const ej_node *next = source_of(r, nodes.items[end]);
        if (from / 32 != to / 32 || (source && !(next && ej_access_same_element(source, next))))
            break;
        mask |= 1u << (to - from);
    }
    const tracker *t = tracker_of(r, ej_ad_memory(r->ad, node));
    if (r->pass == FINDS_BITS)
        use_bits(r, at, t, copy, mask, source);
    else
        widen_box(at, t, copy);
    return end;
}

/* ---- One pass ---- */

static void copy_nodes(rehearsal *r, ej_region nodes, ej_cursor at);
static void test_nodes(rehearsal r, ej_region nodes, const ej_cursor *at);

/* Starts new trackers, whose boxes are those of these nodes. */
static void find_boxes(rehearsal *r, ej_region nodes, const ej_cursor *at) {
    ej_region copied = {0};
    r->trackers = EJ_NEW(&r->ad->scratch, tracker, at->module->leaves.count);
    r->declarations = *at;
    r->pass = FINDS_BOXES;
    copy_nodes(r, nodes, (ej_cursor){at->module, &copied});
    EJ_EACH(node, copied) ej_place(at, *node);
}

static void reduce(const ej_cursor *at, ej_op op, ej_node *total, ej_node *part) {
    EJ_APPEND(at, EJ_OP_ATOMIC, EJ_I32, total, ej_ad_i32(at, 0), ej_ad_get(at, part))->update = op;
}

/* An iteration of a task has boxes of its own, since each reduction costs the compiler much. */
static void add_boxes_of_iteration(const rehearsal *r, ej_region nodes, const ej_cursor *at) {
    rehearsal own = *r;
    find_boxes(&own, nodes, at);
    for (uint32_t memory = 0; memory < at->module->leaves.count; memory++) {
        const tracker *part = &own.trackers[memory];
        for (int side = LOADS; part->leaf && side <= WRITES; side++) {
            const tracker *total = tracker_of(r, memory);
            for (uint32_t axis = 0; axis < part->leaf->ndim; axis++) {
                reduce(at, EJ_OP_MIN, total->least[side][axis], part->least[side][axis]);
                reduce(at, EJ_OP_MAX, total->most[side][axis], part->most[side][axis]);
            }
        }
    }
}

static void copy_nodes(rehearsal *r, ej_region nodes, ej_cursor at) {
    for (uint32_t i = 0, tracked = 0; i < nodes.count; i++) {
        const ej_node *node = nodes.items[i];
        ej_node *copy = r->copies[node->id] = ej_ad_duplicate(at.module, node, r->copies);
        at.location = node->location;
        if (r->pass != FINDS_ITERATIONS && r->conflicts[node->id] & r->tested && i >= tracked)
            tracked = track_run(r, &at, nodes, i);
        /* An iteration may add to a variable from outside it, and must do so only once. */
        bool adds_again = r->pass == FINDS_BITS && ej_ad_writes(copy, EJ_OP_VAR) &&
                          ej_access_storage(copy)->id < r->first_id;
        if (adds_again || !ej_ad_drop_effect(copy)) continue;
        uint32_t axes = node->op == EJ_OP_FOR ? ej_for_axes(node) : 0;
        for (uint32_t k = 0; k < ej_node_region_count(node); k++) {
            ej_region inner = node->regions[k], rest = {inner.items + axes, inner.count - axes};
            ej_cursor inside = ej_cursor_inside(&at, copy, k);
            copy_nodes(r, (ej_region){inner.items, axes}, inside);
            if (r->pass == FINDS_ITERATIONS && axes && node->mode == EJ_FOR_PARALLEL)
                test_nodes(*r, rest, &inside);
            else if (r->pass == FINDS_BOXES && ej_node_is_task(node))
                add_boxes_of_iteration(r, rest, &inside);
            else
                copy_nodes(r, rest, inside);
        }
        if (r->pass == FINDS_BITS && ej_node_is_task(copy)) ej_ad_make_serial(at.module, copy);
        ej_place(&at, copy);
    }
}

/* ---- The whole test ---- */

static void compare_boxes(const ej_cursor *at, tracker *t) {
    ej_node *meets = ej_const_int(at->module, EJ_U1, 1),
            *stride = i64(at, bits_of_element(t->leaf));
    t->corner = i64(at, 0);
    for (uint32_t axis = t->leaf->ndim; axis-- > 0;) {
        ej_node *least[2], *most[2];
        for (int side = LOADS; side <= WRITES; side++) {
            least[side] = ej_append_cast(at, ej_ad_get(at, t->least[side][axis]), EJ_I64);
            most[side] = ej_append_cast(at, ej_ad_get(at, t->most[side][axis]), EJ_I64);
        }
        for (int side = LOADS; side <= WRITES; side++)
            meets = both(at, meets, ej_ad_binary(at, EJ_OP_LE, least[side], most[!side]));
        ej_node *low = ej_ad_binary(at, EJ_OP_MIN, least[LOADS], least[WRITES]),
                *high = ej_ad_binary(at, EJ_OP_MAX, most[LOADS], most[WRITES]);
        t->strides[axis] = stride;
        t->corner = ej_ad_sum(at, t->corner, ej_ad_binary(at, EJ_OP_MUL, low, stride));
        ej_node *length = ej_ad_with(at, EJ_OP_ADD, ej_ad_binary(at, EJ_OP_SUB, high, low), 1);
        stride = ej_ad_binary(at, EJ_OP_MUL, stride, length);
    }
    t->start = variable_with(at, pick(at, meets, i64(at, 0), INT64_MAX));
}

static void move_window(const rehearsal *r, const ej_cursor *at, const tracker *t) {
    ej_node *start = ej_ad_get(at, t->start),
            *beyond = ej_append_cast(at, ej_ad_get(at, t->beyond), EJ_I64);
    ej_node *goes_on =
        both(at, ej_ad_with(at, EJ_OP_NE, start, INT64_MAX), ej_ad_with(at, EJ_OP_GE, beyond, 0));
    ej_node *step =
        ej_ad_with(at, EJ_OP_ADD, ej_ad_with(at, EJ_OP_AND, beyond, -32), r->window_bits);
    ej_ad_set(at, t->start, pick(at, goes_on, ej_ad_sum(at, start, step), INT64_MAX));
}

static void test_windows(rehearsal *r, ej_region nodes, const ej_cursor *at) {
    EJ_VEC(tracker *) used = {0};
    for (uint32_t memory = 0; memory < at->module->leaves.count; memory++)
        if (r->trackers[memory].leaf) EJ_PUSH(&r->ad->scratch, used, &r->trackers[memory]);
    if (!used.count) return;
    EJ_EACH(t, used) compare_boxes(at, *t);
    ej_node *loop = ej_append(at, EJ_OP_LOOP, EJ_VOID, NULL, 0),
            *is_done = ej_const_int(at->module, EJ_U1, 1);
    ej_cursor inside = ej_cursor_inside(at, loop, 0);
    EJ_EACH(t, used)
        is_done = both(&inside, is_done,
                       ej_ad_with(&inside, EJ_OP_EQ, ej_ad_get(&inside, (*t)->start), INT64_MAX));
    ej_cursor ending = ej_cursor_inside(&inside, EJ_APPEND(&inside, EJ_OP_IF, EJ_VOID, is_done), 0);
    ej_append(&ending, EJ_OP_BREAK, EJ_VOID, NULL, 0)->target = loop;
    EJ_EACH(t, used) {
        (*t)->bits = ej_ad_variable(&inside, EJ_I32, r->window_bits / 32);
        (*t)->beyond = variable_with(&inside, ej_const_int(at->module, EJ_U64, -1));
    }
    r->pass = FINDS_BITS;
    r->first_id = at->module->node_ids;
    copy_nodes(r, nodes, inside);
    EJ_EACH(t, used) move_window(r, &inside, *t);
}

static void test_nodes(rehearsal r, ej_region nodes, const ej_cursor *at) {
    find_boxes(&r, nodes, at);
    test_windows(&r, nodes, at);
}

void ej_ad_rehearse(ej_ad *ad, const ej_region *primal, const uint8_t *conflicts, ej_region *into) {
    uint8_t kinds = 0;
    for (uint32_t id = 0; id < ad->primal_ids; id++) kinds |= conflicts[id];
    ej_cursor at = {ad->module, into};
    rehearsal r = {ad,
                   conflicts,
                   EJ_NEW(&ad->scratch, ej_node *, ad->primal_ids),
                   EJ_CONFLICT_IN_ITERATION,
                   ITERATION_BITS,
                   .pass = FINDS_ITERATIONS};
    if (kinds & r.tested) copy_nodes(&r, *primal, at);
    r.tested = EJ_CONFLICT_IN_KERNEL;
    r.window_bits = ej_target_of(ad->options)->is_gpu ? GPU_KERNEL_BITS : KERNEL_BITS;
    if (kinds & r.tested) test_nodes(r, *primal, &at);
}
