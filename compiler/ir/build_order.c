/* The order of evaluation: a place is read before the operands to its right.
 *
 * Reading every place at once would be simplest. But `x += f()` must stay one atomic update, and
 * `v[i]` must not load all of `v`. So a front end marks where the place was named, and the read is
 * put back there only if something that was built since may write the place. */
#include <stdlib.h>

#include "compiler/ir/build.h"

ej_mark ej_build_mark(const ej_builder *b) {
    const ej_region *region = b->at.region;
    return (ej_mark){region, region->count ? EJ_LAST(*region) : NULL};
}

/* ---- What may write a place ---- */

void ej_builder_expect_sharing(ej_builder *b, ej_span sharing) { b->sharing = sharing; }

/* An array's leaf as far as sharing goes. Any other storage shares nothing. */
static ej_leaf sharing_of(const ej_builder *b, const ej_node *storage) {
    ej_leaf leaf = {0};
    if (storage->op == EJ_OP_ARRAY && storage->leaf < b->sharing.size / sizeof(uint32_t))
        ej_leaf_set_sharing(&leaf, ((const uint32_t *)b->sharing.data)[storage->leaf]);
    return leaf;
}

ej_overlap ej_value_overlap(const ej_builder *b, ej_value array, ej_value other) {
    if (ej_value_kind_of(b, array) != EJ_VALUE_ARRAY ||
        ej_value_kind_of(b, other) != EJ_VALUE_ARRAY)
        return EJ_OVERLAP_NONE;
    const ej_node *storages[] = {b->values.items[array]->address[0],
                                 b->values.items[other]->address[0]};
    ej_leaf first = sharing_of(b, storages[0]), second = sharing_of(b, storages[1]);
    if (storages[0] == storages[1]) return EJ_OVERLAP_SAME;
    return second.overlap && first.group == second.group ? first.overlap : EJ_OVERLAP_NONE;
}

static bool writes_memory_of(const ej_builder *b, const ej_node *node, const ej_node *storage) {
    if (node->op != EJ_OP_STORE && node->op != EJ_OP_ATOMIC) return false;
    ej_leaf written = sharing_of(b, ej_access_storage(node)), other = sharing_of(b, storage);
    return ej_access_storage(node) == storage ||
           (written.overlap && other.overlap && written.group == other.group);
}

typedef struct {
    ej_builder *builder;
    const ej_node *storage;
    bool is_found;
} search;

static void look_for_write(ej_node *node, void *user);

static bool func_may_write(ej_builder *b, const ej_func *func, const ej_node *storage) {
    if (storage->op == EJ_OP_VAR) return false; /* a func that is given one is built in place */
    if (func->is_recursive) return true;
    uint32_t key[] = {func->id, storage->id};
    search **known = (search **)ej_table_slot(&b->arena, &b->writers, (ej_span){key, sizeof key});
    if (!*known) {
        *known = ej_arena_copy(&b->arena, &(search){b, storage}, sizeof **known);
        ej_region_walk(&func->body, look_for_write, *known);
    }
    return (*known)->is_found;
}

static void look_for_write(ej_node *node, void *user) {
    search *s = user;
    s->is_found |= writes_memory_of(s->builder, node, s->storage);
    if (node->op == EJ_OP_CALL) s->is_found |= func_may_write(s->builder, node->callee, s->storage);
}

/* If the nodes since the mark may write the place, takes them out of their region. Else empty. */
static ej_region take_writers(ej_builder *b, ej_mark mark, ej_value value) {
    const ej_entry *place = ej_entry_get(b, value);
    ej_region *region = b->at.region;
    if (!place || place->kind != EJ_VALUE_PLACE || region != mark.region) return (ej_region){0};
    uint32_t first = region->count;
    while (first && region->items[first - 1] != mark.last) first--;
    if (first == region->count) return (ej_region){0};
    ej_region since = {region->items + first, region->count - first};
    search s = {b, place->address[0]};
    ej_region_walk(&since, look_for_write, &s);
    if (!s.is_found) return (ej_region){0};
    region->count = first;
    since.items = (ej_node **)ej_arena_copy(&b->arena, (const void *)since.items,
                                            since.count * sizeof(ej_node *));
    return since;
}

ej_value ej_build_as_of(ej_builder *b, ej_mark mark, ej_value value) {
    ej_region writers = take_writers(b, mark, value);
    if (writers.count) value = ej_build_read(b, value);
    EJ_EACH(node, writers) ej_place(&b->at, *node);
    return value;
}

/* ---- Following writes at run time ---- */

/* Other iterations may update the place meanwhile, and their updates must be kept. So the old value
 * is put back only if this iteration wrote that very component, which a flag tells. */
typedef struct {
    ej_builder *builder;
    const ej_entry *place;
    ej_value *flags; /* a u1 variable for each component */
} follower;

static ej_node *and_equal(const ej_cursor *at, ej_node *condition, ej_node *a, ej_node *b) {
    ej_dtype dtype = ej_dtype_promote(a->type, b->type);
    a = ej_append_cast(at, a, dtype);
    b = ej_append_cast(at, b, dtype);
    return EJ_APPEND(at, EJ_OP_AND, EJ_U1, condition, EJ_APPEND(at, EJ_OP_EQ, EJ_U1, a, b));
}

/* The indices of two arrays that overlap can be compared only if they are the same view. */
static bool is_indexed_alike(const follower *f, const ej_node *write) {
    const ej_node *storage = ej_access_storage(write);
    return storage == f->place->address[0] ||
           (sharing_of(f->builder, storage).overlap == EJ_OVERLAP_SAME &&
            ej_access_axes(write) == f->place->axes);
}

static void set_flags(const follower *f, const ej_cursor *at, const ej_node *write) {
    ej_node *yes = ej_const_int(at->module, EJ_U1, 1), *is_element = yes;
    for (uint32_t axis = 0; axis < f->place->axes; axis++)
        is_element =
            and_equal(at, is_element, ej_access_index(write, axis), f->place->address[1 + axis]);
    for (uint32_t i = 0; i < ej_type_components(f->place->type); i++) {
        ej_node *is_same =
            and_equal(at, is_element, ej_access_component(write), f->place->items[i]);
        if (ej_node_is_const(is_same) && !is_same->integer) continue;
        const ej_entry *flag = f->builder->values.items[f->flags[i]];
        ej_cursor then = ej_cursor_inside(at, EJ_APPEND(at, EJ_OP_IF, EJ_VOID, is_same), 0);
        ej_append_access(&then, EJ_OP_STORE, (ej_node *[]){flag->address[0], flag->items[0]}, 0,
                         yes);
    }
}

/* Gives a copy of the callee's body. The call becomes its return, in no region, for the results. */
static ej_region open_call(ej_module *module, ej_node *call) {
    ej_region body = {0};
    ej_node **copies = (ej_node **)ej_heap_alloc(module->node_ids * sizeof *copies);
    for (uint32_t i = 0; i < call->operand_count; i++)
        copies[call->callee->body.items[i]->id] = call->operands[i];
    ej_append_copies(&(ej_cursor){module, &body, 0}, &call->callee->body, copies);
    free((void *)copies);
    *call = *body.items[--body.count];
    return body;
}

/* The builder's values name the result, so the node stays, as a select that the passes fold. */
static void forward_result(ej_module *module, ej_node *result) {
    ej_node *value = result->operands[0]->operands[result->number],
            *operands[] = {ej_const_int(module, EJ_U1, 1), value, value};
    result->op = EJ_OP_SELECT;
    result->number = 0;
    result->operand_count = EJ_COUNT_OF(operands);
    result->operands =
        (ej_node **)ej_arena_copy(&module->arena, (const void *)operands, sizeof operands);
}

/* Places the nodes, with each func that may write the place inlined, and sets the flags. */
static void follow(const follower *f, ej_region *into, ej_region nodes) {
    ej_builder *b = f->builder;
    const ej_node *storage = f->place->address[0];
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        ej_cursor at = {b->module, into, node->location};
        if (node->op == EJ_OP_CALL && !node->callee->is_recursive &&
            func_may_write(b, node->callee, storage) && ej_build_require_room(b)) {
            follow(f, into, open_call(b->module, node));
            continue;
        }
        if (node->op == EJ_OP_RESULT && node->operands[0]->op == EJ_OP_RETURN)
            forward_result(b->module, node);
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            follow(f, &node->regions[i], ej_region_take(&node->regions[i]));
        ej_place(&at, node);
        if (writes_memory_of(b, node, storage) && is_indexed_alike(f, node))
            set_flags(f, &at, node);
    }
}

static void restore_where_written(ej_builder *b, ej_value place, ej_value old, ej_region writers) {
    follower f = {b, b->values.items[place]};
    uint32_t count = ej_type_components(f.place->type);
    f.flags = EJ_NEW(&b->arena, ej_value, count);
    for (uint32_t i = 0; i < count; i++) f.flags[i] = ej_build_empty_var(b, ej_scalar_type(EJ_U1));
    if (ej_builder_failed(b)) return;
    follow(&f, b->at.region, writers);
    for (uint32_t i = 0; i < count; i++) {
        ej_build_if(b, f.flags[i]);
        ej_build_assign(b, ej_build_pick(b, place, ej_scalar_type(EJ_VOID), &i),
                        ej_build_pick(b, old, ej_scalar_type(EJ_VOID), &i));
        ej_build_end(b);
    }
}

/* ---- Augmented assignment ---- */

/* Whether no other iteration can write the place, as far as is known here. */
static bool is_unshared(const ej_builder *b, const ej_entry *place) {
    const ej_scope *scope = &EJ_LAST(b->scopes);
    if (place->address[0]->op == EJ_OP_VAR) return place->task == scope->task;
    return !scope->task && scope->func == b->scopes.items[0].func;
}

void ej_build_augment(ej_builder *b, ej_mark mark, ej_op op, ej_value place, ej_value value) {
    if (op != EJ_OP_ADD && op != EJ_OP_SUB && op != EJ_OP_AND && op != EJ_OP_OR &&
        op != EJ_OP_XOR) {
        value = ej_build_binary(b, op, ej_build_as_of(b, mark, place), value);
        ej_build_assign(b, place, value);
        return;
    }
    ej_region writers = take_writers(b, mark, place);
    ej_value old = writers.count ? ej_build_read(b, place) : EJ_NO_VALUE;
    if (old && is_unshared(b, b->values.items[place])) {
        EJ_EACH(node, writers) ej_place(&b->at, *node);
        ej_build_assign(b, place, old);
    } else if (old) {
        restore_where_written(b, place, old, writers);
    }
    ej_build_update(b, op, place, value);
}
