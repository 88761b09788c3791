/* Gathers a loop's references by memory, and asks whether they may depend on each other. */
#include "base/options.h"
#include "compiler/analysis/memories.h"

/* All the questions about one loop take a few dozen comparisons for each reference. This bounds the
 * time for a loop whose groups tell nothing: see ej_search. */
enum { LEAST_COMPARISONS = 1 << 16, COMPARISONS_PER_REFERENCE = 192 };

bool ej_task_is_ordered(const ej_node *task, const ej_options *options) {
    return task->mode == EJ_FOR_ORDERED || ej_options_order_loops(options);
}

bool ej_task_keeps_rounding(const ej_node *task, const ej_options *options) {
    return (task->mode == EJ_FOR_ORDERED && !task->has_dependence) ||
           (ej_options_order_loops(options) && !options->fast_math);
}

static void note_uses(ej_node *node, void *user) {
    ej_sharing *s = user;
    for (uint32_t i = 0; i < node->operand_count; i++) s->uses[node->operands[i]->id]++;
    if (node->op == EJ_OP_CHECK_INDEX) s->is_checked[node->operands[0]->id] = true;
}

ej_sharing *ej_sharing_create(const ej_module *module, const ej_options *options, ej_arena *arena) {
    ej_sharing *s = EJ_NEW(arena, ej_sharing, 1);
    *s = (ej_sharing){module, options, arena, ej_effects_create(module, arena)};
    s->indices = ej_indices_create(module, s->effects, arena);
    s->summaries = ej_summaries_create(module, s->effects, s->indices, arena);
    s->uses = EJ_NEW(arena, uint32_t, module->node_ids);
    s->is_checked = EJ_NEW(arena, bool, module->node_ids);
    s->facts = EJ_NEW(arena, ej_loop_facts, ej_effects_memory_count(s->effects));
    s->assumed = EJ_NEW(arena, ej_op, module->node_ids);
    EJ_EACH(func, module->funcs) ej_region_walk(&(*func)->body, note_uses, s);
    ej_sharing_note_tested_extremes(s);
    return s;
}

ej_indices *ej_sharing_indices(const ej_sharing *s) { return s->indices; }
ej_effects *ej_sharing_effects(const ej_sharing *s) { return s->effects; }
const ej_nest *ej_sharing_nest(const ej_sharing *s) { return &s->nest; }
bool ej_sharing_is_used(const ej_sharing *s, const ej_node *node) { return s->uses[node->id]; }

const ej_domain *ej_sharing_domain(const ej_sharing *s, const ej_reference *reference) {
    return s->domains[reference->guard];
}

/* ---- Gathering ---- */

static ej_loop_facts *facts_at(const ej_sharing *s, uint32_t number) {
    ej_loop_facts *found = &s->facts[number];
    if (found->stamp != s->stamp) *found = (ej_loop_facts){s->stamp};
    return found;
}

ej_memory_references *ej_sharing_memory(const ej_sharing *s, const ej_node *storage) {
    return facts_at(s, ej_effects_memory(s->effects, storage))->memory;
}

const ej_reference *ej_sharing_reference(const ej_sharing *s, const ej_node *access) {
    return facts_at(s, access->id)->reference;
}

static void find_domains(ej_sharing *s) {
    s->domains = EJ_NEW(s->arena, const ej_domain *, s->summary.guards.count);
    for (uint32_t i = 0; i < s->summary.guards.count; i++) {
        ej_guard guard = s->summary.guards.items[i];
        const ej_domain *outer = i ? s->domains[guard.outer] : NULL;
        ej_domain own = outer ? *outer : ej_domain_whole(&s->nest);
        if (outer) ej_domain_narrow(&own, &s->nest, guard.condition, guard.holds);
        s->domains[i] = outer && ej_domains_are_equal(outer, &own, s->nest.axes)
                            ? outer
                            : ej_arena_copy(s->arena, &own, sizeof own);
    }
}

static uint32_t kind_of_update(const ej_sharing *s, ej_op op, ej_dtype type) {
    bool rounds = ej_dtype_is_float(type) && (op == EJ_OP_ADD || op == EJ_OP_MUL);
    if (rounds && ej_task_keeps_rounding(s->nest.loop, s->options)) return EJ_KIND_EXCHANGE;
    uint32_t kind = EJ_KIND_UPDATE;
    for (ej_op before = 0; before < op; before++) kind <<= ej_op_has(before, EJ_UPDATES);
    return kind;
}

static uint32_t kind_of(const ej_sharing *s, const ej_node *access) {
    ej_dtype type = ej_access_storage(access)->type;
    if (s->assumed[access->id]) return kind_of_update(s, s->assumed[access->id] - 1, type);
    if (access->op != EJ_OP_ATOMIC) return access->op == EJ_OP_LOAD ? EJ_KIND_LOAD : EJ_KIND_STORE;
    if (s->uses[access->id] || ej_update_swaps(access->update)) return EJ_KIND_EXCHANGE;
    return kind_of_update(s, access->update, type);
}

/* What stands for the value of a store that always writes the same one; else NULL. */
static const void *flag_of(const ej_sharing *s, const ej_reference *store) {
    if (store->value) return ej_nest_form_varies(store->value, &s->nest) ? NULL : store->value;
    const ej_node *value = ej_access_value(store->access);
    bool is_own = store->statement == store->access;
    bool is_invariant =
        ej_node_is_floating(value) ||
        (is_own && !ej_nest_varies(&s->nest, ej_indices_variation(s->indices, value)));
    return is_invariant ? value : NULL;
}

/* The length of a loop that moves with the outer one, or a bound on it, if that is invariant. */
static const ej_affine *fixed_length(const ej_sharing *s, const ej_affine *begin,
                                     const ej_affine *end) {
    const ej_affine *length =
        ej_affine_add(ej_indices_algebra(s->indices), begin->type, end, -1, begin);
    if (length && !ej_nest_form_varies(length, &s->nest)) return length;
    if (end->op != EJ_OP_MIN || end->node) return NULL;
    return fixed_length(s, begin, end->operands[0]) ?: fixed_length(s, begin, end->operands[1]);
}

/* An inner counter from `i * w` to `min(i * w + w, n)` becomes `i * w` plus one from 0 to w.
 *
 * Sibling loops with equal bounds then give their counters one name, so that `a[i * w + j]` is the
 * same subscript in each, and a group of them has it too. Two counters of one reference differ in
 * depth. A callee's have lost theirs, so they keep their names. */
static const ej_affine *normalise_counter(ej_affine *like, void *user) {
    ej_sharing *s = user;
    ej_algebra *algebra = ej_indices_algebra(s->indices);
    uint32_t level = like->variation.level;
    if (like->op != EJ_OP_INDEX || level <= 2 * s->nest.depth)
        return ej_affine_symbol(algebra, like);
    const ej_affine *begin = like->operands[0], *zero = ej_affine_constant(algebra, like->type, 0);
    const ej_affine *bounds[] = {zero, ej_nest_form_varies(begin, &s->nest)
                                           ? fixed_length(s, begin, like->operands[1])
                                           : NULL};
    if (bounds[1]) like->operands = bounds;
    const ej_affine *counter = ej_affine_symbol(algebra, like);
    if (level != EJ_LEVEL_OF_CALLEE) {
        const ej_affine *kind = ej_affine_symbol(
            algebra, &(ej_affine){like->type, .op = EJ_OP_FOR, .operands = like->operands, 2,
                                  .scope = s->stamp, .variation = like->variation});
        while (s->first_counters.count <= kind->id) EJ_PUSH(s->arena, s->first_counters, NULL);
        const ej_affine **first = &s->first_counters.items[kind->id];
        counter = *first = *first ?: counter;
    }
    return bounds[1] ? ej_affine_add(algebra, like->type, begin, 1, counter) : counter;
}

static ej_subscript subscript_of(const ej_sharing *s, const ej_reference *reference,
                                 uint32_t number) {
    ej_algebra *algebra = ej_indices_algebra(s->indices);
    const ej_affine *form = reference->subscripts[number];
    if (form && form->variation.level > 2 * s->nest.depth + 1) {
        const ej_affine *own =
            ej_affine_retype(algebra, reference->access->operands[1 + number]->type, form);
        form = ej_affine_retype(algebra, EJ_I64, ej_affine_rewrite(algebra, own)) ?: form;
    }
    return (ej_subscript){form, form};
}

static ej_group leaf_of(const ej_sharing *s, const ej_reference *reference) {
    uint32_t rank = ej_reference_rank(reference), kind = kind_of(s, reference->access);
    ej_subscript *subscripts = EJ_NEW(s->arena, ej_subscript, rank);
    for (uint32_t i = 0; i < rank; i++) subscripts[i] = subscript_of(s, reference, i);
    return (ej_group){.footprint = {subscripts, rank, ej_sharing_domain(s, reference)},
                      .kinds = kind,
                      .flag = kind == EJ_KIND_STORE ? flag_of(s, reference) : NULL,
                      .first = reference->first,
                      .last = reference->last,
                      .marks = ej_reference_marks(s, reference),
                      .is_in_turns = reference->is_in_turns,
                      .reference = reference};
}

/* Gives the memory if it is new. */
static ej_memory_references *add_leaf(ej_sharing *s, uint32_t number, ej_group *leaf) {
    ej_loop_facts *facts = facts_at(s, number);
    bool is_new = !facts->memory;
    if (is_new) facts->memory = EJ_NEW(s->arena, ej_memory_references, 1);
    if (is_new) facts->memory->earliest = leaf->reference;
    facts->memory->latest = leaf->reference;
    EJ_PUSH(s->arena, facts->memory->leaves, leaf);
    return is_new ? facts->memory : NULL;
}

static void add_reference(ej_sharing *s, const ej_reference *reference, ej_group *leaf) {
    const ej_node *storage = ej_access_storage(reference->access);
    *leaf = leaf_of(s, reference);
    if (reference->statement == reference->access)
        facts_at(s, reference->access->id)->reference = reference;
    ej_memory_references *memory = add_leaf(s, ej_effects_memory(s->effects, storage), leaf),
                         *array = memory;
    if (storage->op == EJ_OP_ARRAY &&
        s->module->leaves.items[storage->leaf].overlap == EJ_OVERLAP_ANY) {
        array = add_leaf(s, storage->id, ej_arena_copy(s->arena, leaf, sizeof *leaf));
        leaf->footprint.rank = 0; /* any element of one may be any element of another */
    }
    if (memory) EJ_PUSH(s->arena, s->memories, memory);
    if (array) EJ_PUSH(s->arena, s->arrays, array);
}

static void build_tree(const ej_sharing *s, ej_memory_references *memory) {
    if (memory->root) return;
    ej_groups_sort(memory->leaves.items, memory->leaves.count, &s->nest);
    memory->root = ej_groups_join(memory->leaves.items, memory->leaves.count, &s->nest,
                                  s->domains[0], s->arena);
}

const ej_summary *ej_sharing_analyse(ej_sharing *s, const ej_node *loop) {
    s->stamp++;
    s->nest = ej_nest_of(s->indices, loop);
    s->summary = ej_summarise_loop(s->summaries, loop);
    s->memories.count = s->arrays.count = 0;
    find_domains(s);
    s->comparisons =
        LEAST_COMPARISONS + COMPARISONS_PER_REFERENCE * (uint64_t)s->summary.references.count;
    ej_algebra_begin_rewrite(ej_indices_algebra(s->indices), normalise_counter, s);
    s->leaves = EJ_NEW(s->arena, ej_group, s->summary.references.count);
    for (uint32_t i = 0; i < s->summary.references.count; i++)
        add_reference(s, &s->summary.references.items[i], &s->leaves[i]);
    EJ_EACH(memory, s->memories) build_tree(s, *memory);
    EJ_EACH(array, s->arrays) build_tree(s, *array);
    return &s->summary;
}

/* ---- Possible dependences ---- */

ej_search ej_sharing_search(const ej_sharing *s, uint32_t axes) {
    return (ej_search){&s->nest, (uint64_t *)&s->comparisons, ej_distance_any(), .axes = axes};
}

static bool has_write(const ej_search *search, const ej_group *a, const ej_group *b) {
    (void)search;
    return (a->kinds | b->kinds) != EJ_KIND_LOAD;
}

static bool meets_other_iteration(const ej_sharing *s, const ej_group *a, const ej_group *b) {
    ej_search search = ej_sharing_search(s, s->nest.free_axes);
    search.wants_commuting = true;
    search.is_candidate = has_write;
    return ej_search_finds(&search, a, b);
}

bool ej_memory_is_private(const ej_sharing *s, ej_memory_references *memory) {
    if (memory->privacy == EJ_UNASKED)
        memory->privacy =
            meets_other_iteration(s, memory->root, memory->root) ? EJ_SHARED : EJ_PRIVATE;
    return memory->privacy == EJ_PRIVATE;
}

static ej_memory_references *memory_of(const ej_sharing *s, const ej_reference *reference) {
    return ej_sharing_memory(s, ej_access_storage(reference->access));
}

bool ej_sharing_is_private(ej_sharing *s, const ej_reference *reference) {
    ej_memory_references *memory = memory_of(s, reference);
    return ej_memory_is_private(s, memory) ||
           !meets_other_iteration(s, ej_sharing_leaf(s, reference), memory->root);
}

/* Whether a pair that the search wants has this reference or, with none, is anywhere. */
static bool finds(const ej_sharing *s, ej_search *search, const ej_reference *reference) {
    if (reference) {
        ej_memory_references *memory = memory_of(s, reference);
        return !ej_memory_is_private(s, memory) &&
               ej_search_finds(search, ej_sharing_leaf(s, reference), memory->root);
    }
    EJ_EACH(memory, s->memories)
        if (!ej_memory_is_private(s, *memory) &&
            ej_search_finds(search, (*memory)->root, (*memory)->root))
            return true;
    return false;
}

bool ej_sharing_may_depend(ej_sharing *s, uint32_t axes, const ej_reference *reference) {
    ej_search search = ej_sharing_search(s, axes & s->nest.free_axes);
    return search.axes && finds(s, &search, reference);
}

uint32_t ej_sharing_shared_axes(ej_sharing *s, const ej_reference *reference) {
    uint32_t axes = 0;
    for (uint32_t axis = 0; axis < s->nest.axes; axis++) {
        ej_search search = ej_sharing_search(s, 1u << axis);
        search.wants_commuting = true;
        search.is_candidate = has_write;
        axes |= (uint32_t)finds(s, &search, reference) << axis;
    }
    return axes;
}

bool ej_sharing_may_wait(ej_sharing *s) {
    EJ_EACH(reference, s->summary.references)
        if (reference->is_in_while &&
            ej_sharing_leaf(s, reference)->kinds & (EJ_KIND_LOAD | EJ_KIND_EXCHANGE) &&
            ej_sharing_may_depend(s, UINT32_MAX, reference))
            return true;
    return false;
}

/* ---- Lanes ---- */

/* One access that runs once takes its lanes in order by itself. */
static bool may_be_reordered(const ej_search *search, const ej_group *a, const ej_group *b) {
    (void)search;
    return !(a->is_in_turns && b->is_in_turns) && !(a == b && a->reference && a->first == a->last);
}

/* Lanes keep the order of two accesses if the one that comes first in the body is also that of the
 * earlier iteration. */
static bool is_reordered(const ej_search *search, const ej_group *a, const ej_group *b,
                         const ej_distance *distance) {
    ej_interval lanes = distance->axes[search->nest->axes - 1];
    return !(a->last < b->first && lanes.least >= 0) && !(b->last < a->first && lanes.most <= 0);
}

bool ej_sharing_lanes_conflict(ej_sharing *s, uint32_t lanes, const ej_reference *reference) {
    uint32_t last = s->nest.axes - 1;
    ej_search search = {&s->nest, &s->comparisons, .is_candidate = may_be_reordered,
                        .is_wanted = is_reordered, .axes = 1u << last};
    search.within.axes[last] = (ej_interval){1 - (int64_t)lanes, lanes - 1};
    return finds(s, &search, reference);
}

/* Whether a form is the loop's counter, plus what is invariant. */
static bool follows_counter(const ej_sharing *s, const ej_affine *index) {
    const ej_affine *counter = ej_indices_form(s->indices, ej_for_index(s->nest.loop, 0));
    const ej_affine *rest =
        ej_affine_add(ej_indices_algebra(s->indices), EJ_I64, index, -1, counter);
    return rest && !ej_nest_form_varies(rest, &s->nest);
}

bool ej_sharing_walks_row(ej_sharing *s, const ej_node *access) {
    uint32_t axes = ej_access_axes(access);
    const ej_node *array = ej_access_storage(access);
    if (!axes || s->summary.skips || s->summary.may_stop || s->summary.has_atomic ||
        s->module->leaves.items[array->leaf].overlap)
        return false;
    const ej_node *last = ej_access_index(access, axes - 1);
    if (s->is_checked[last->id] || !follows_counter(s, ej_indices_form(s->indices, last)))
        return false;
    for (uint32_t axis = 0; axis + 1 < axes; axis++)
        if (ej_nest_varies(&s->nest,
                           ej_indices_variation(s->indices, ej_access_index(access, axis))))
            return false;
    ej_memory_references *memory = ej_sharing_memory(s, array);
    if (!memory) return true;
    /* A late store must be the last access to its array in the iteration. */
    EJ_EACH(leaf, memory->leaves)
        if ((*leaf)->kinds != EJ_KIND_LOAD && (*leaf)->reference != memory->latest) return false;
    return ej_memory_is_private(s, memory);
}
