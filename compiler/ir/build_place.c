/* Places: variables, elements of arrays and components of either; reading and writing them. */
#include <string.h>

#include "compiler/ir/build.h"

static ej_node *const_i32(ej_builder *b, int64_t value) {
    return ej_const_int(b->module, EJ_I32, value);
}

/* Makes `place` name every component of its storage's element. */
static ej_value whole_place(ej_builder *b, ej_entry place) {
    place.kind = EJ_VALUE_PLACE;
    place.items = ej_entry_items(b, place.type);
    for (uint32_t i = 0; i < ej_type_components(place.type); i++) place.items[i] = const_i32(b, i);
    return ej_entry_add(b, place);
}

ej_value ej_build_empty_var(ej_builder *b, ej_type type) {
    if (ej_builder_failed(b)) return EJ_NO_VALUE;
    ej_entry place = {.type = type, .task = EJ_LAST(b->scopes).task};
    place.address = EJ_NEW(&b->arena, ej_node *, 1);
    place.address[0] = ej_append(&b->at, EJ_OP_VAR, type.dtype, NULL, 0);
    place.address[0]->components = ej_type_components(type);
    return whole_place(b, place);
}

ej_value ej_build_var(ej_builder *b, ej_value initial) {
    initial = ej_build_read(b, initial);
    const ej_entry *number = ej_entry_number(b, initial, "a variable's value");
    if (!number) return EJ_NO_VALUE;
    ej_value place = ej_build_empty_var(b, number->type);
    ej_build_assign(b, place, initial);
    return place;
}

static ej_node *append_access(ej_builder *b, ej_op op, const ej_entry *place, uint32_t item,
                              ej_node *value) {
    ej_node *address[EJ_MAX_AXES + 2];
    for (uint32_t i = 0; i <= place->axes; i++) address[i] = place->address[i];
    address[place->axes + 1] = place->items[item];
    return ej_append_access(&b->at, op, address, place->axes, value);
}

ej_value ej_build_read(ej_builder *b, ej_value value) {
    const ej_entry *place = ej_entry_get(b, value);
    if (!place) return EJ_NO_VALUE;
    if (place->kind != EJ_VALUE_PLACE) return value;
    ej_node **items = ej_entry_items(b, place->type);
    for (uint32_t i = 0; i < ej_type_components(place->type); i++)
        items[i] = append_access(b, EJ_OP_LOAD, place, i, NULL);
    return ej_flexible_read(b, place, ej_value_of_items(b, place->type, items));
}

/* Gives the value to store in `target`, converted; NULL after an error. */
static const ej_entry *prepare_write(ej_builder *b, ej_value target, ej_value value,
                                     bool is_update) {
    const ej_entry *place = ej_entry_get(b, target);
    if (place && place->kind != EJ_VALUE_PLACE)
        ej_build_fail(b, EJ_ERROR_SYNTAX,
                      "this cannot be assigned: expected a variable or an element of an array, but "
                      "got a kernel parameter or a computed value; copy it to a variable (`var` in "
                      "kernel text)");
    if (!place || ej_builder_failed(b)) return NULL;
    if (ej_value_type(b, value).rank) value = ej_build_require_shape(b, value, place->type);
    ej_flexible_note_store(b, place, ej_value_type(b, value).dtype, is_update);
    return ej_entry_get(b, ej_build_promote(b, value, place->type.dtype));
}

void ej_build_assign(ej_builder *b, ej_value target, ej_value value) {
    const ej_entry *number = prepare_write(b, target, value, false),
                   *place = ej_entry_get(b, target);
    for (uint32_t i = 0; number && i < ej_type_components(place->type); i++)
        append_access(b, EJ_OP_STORE, place, i, ej_entry_item(number, i));
}

/* Whether a place is part of a variable that no other iteration can reach. */
static bool is_private(const ej_builder *b, const ej_entry *place) {
    return place->address[0]->op == EJ_OP_VAR && place->task == EJ_LAST(b->scopes).task;
}

/* Updates one component, and gives its old value. A cas has two operands, and the rest one. */
static ej_node *append_update(ej_builder *b, ej_op op, const ej_entry *place, uint32_t item,
                              ej_node *const *operands) {
    if (is_private(b, place)) {
        ej_node *old = append_access(b, EJ_OP_LOAD, place, item, NULL);
        append_access(b, EJ_OP_STORE, place, item, ej_append_updated(&b->at, op, old, operands));
        return old;
    }
    ej_node *all[EJ_MAX_AXES + 4];
    uint32_t count = 0;
    for (uint32_t i = 0; i <= place->axes; i++) all[count++] = place->address[i];
    all[count++] = place->items[item];
    all[count++] = operands[0];
    if (op == EJ_UPDATE_CAS) all[count++] = operands[1];
    ej_node *atomic = ej_append(&b->at, EJ_OP_ATOMIC, place->type.dtype, all, count);
    atomic->update = op;
    return atomic;
}

static ej_value update(ej_builder *b, ej_op op, ej_value target, ej_value value) {
    const ej_entry *number = prepare_write(b, target, value, op != EJ_UPDATE_EXCHANGE),
                   *place = ej_entry_get(b, target);
    if (!number) return EJ_NO_VALUE;
    ej_dtype dtype = place->type.dtype;
    if (ej_op_has(op, EJ_INTEGERS) && ej_dtype_is_float(dtype))
        return ej_build_fail(b, EJ_ERROR_TYPE, "%s needs an integer, but got %s", ej_ops[op].name,
                             ej_dtype_name(dtype));
    if (dtype == EJ_U1) /* what counting, then testing for nonzero, would give */
        op = op == EJ_OP_ADD || op == EJ_OP_MAX   ? EJ_OP_OR
             : op == EJ_OP_MUL || op == EJ_OP_MIN ? EJ_OP_AND
             : op == EJ_OP_SUB                    ? EJ_OP_XOR
                                                  : op;
    bool negates = op == EJ_OP_SUB && !is_private(b, place);
    uint32_t count = ej_type_components(place->type);
    ej_node **items = ej_entry_items(b, place->type);
    for (uint32_t i = 0; i < count; i++) {
        items[i] = ej_entry_item(number, i);
        if (negates) items[i] = EJ_BUILD(b, EJ_OP_NEG, dtype, items[i]);
    }
    for (uint32_t i = 0; i < count; i++)
        items[i] = append_update(b, negates ? EJ_OP_ADD : op, place, i, &items[i]);
    return ej_value_of_items(b, place->type, items);
}

ej_value ej_build_update(ej_builder *b, ej_op op, ej_value target, ej_value value) {
    if ((unsigned)op >= EJ_OP_COUNT || !ej_op_has(op, EJ_UPDATES))
        return ej_build_fail(b, EJ_ERROR_TYPE, "this operation has no atomic form");
    return update(b, op, target, value);
}

ej_value ej_build_exchange(ej_builder *b, ej_value target, ej_value value) {
    return update(b, EJ_UPDATE_EXCHANGE, target, value);
}

ej_value ej_build_cas(ej_builder *b, ej_value target, ej_value expected, ej_value desired) {
    const ej_value operands[] = {target, expected, desired};
    for (size_t i = 0; i < EJ_COUNT_OF(operands); i++) {
        ej_type type = ej_value_type(b, operands[i]);
        if (type.rank || ej_dtype_is_float(type.dtype))
            return ej_build_fail(b, EJ_ERROR_TYPE, "atomic_cas needs scalar integers, but got %s%s",
                                 ej_type_name(type).text,
                                 type.rank ? "; give it one component" : "");
    }
    const ej_entry *first = prepare_write(b, target, expected, false),
                   *second = prepare_write(b, target, desired, false);
    if (!first || !second) return EJ_NO_VALUE;
    ej_node *values[] = {ej_entry_item(first, 0), ej_entry_item(second, 0)};
    return ej_value_of_node(b, append_update(b, EJ_UPDATE_CAS, ej_entry_get(b, target), 0, values));
}

/* ---- Indexing ---- */

ej_value ej_build_extent(ej_builder *b, ej_value value, uint32_t axis) {
    const ej_entry *array = ej_entry_get(b, value);
    if (!array) return EJ_NO_VALUE;
    if (array->kind != EJ_VALUE_ARRAY)
        return ej_build_fail(b, EJ_ERROR_TYPE, "only an array has extents");
    if (axis >= array->axes)
        return ej_build_fail(b, EJ_ERROR_TYPE, "there is no axis %u in an array with %u axes", axis,
                             array->axes);
    if (array->address[0]->op == EJ_OP_SHARED) return ej_build_int(b, EJ_I32, array->shape[axis]);
    uint32_t place = 0;
    while (ej_order_axis(ej_value_order(b, value), place) != axis) place++;
    return ej_value_of_node(b,
                            ej_leaf_node(b->module, EJ_OP_EXTENT, array->address[0]->leaf, place));
}

/* Spreads `values` into exactly `wanted` index nodes. */
static bool gather_indices(ej_builder *b, const ej_value *values, size_t count, ej_node **indices,
                           uint32_t wanted, const char *base) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        const ej_entry *index = ej_entry_number(b, values[i], "an index");
        if (!index) return false;
        if (ej_dtype_is_float(index->type.dtype) || index->type.rank > 1) {
            ej_build_fail(b, EJ_ERROR_TYPE, "an index must be an integer, but got %s",
                          ej_type_name(index->type).text);
            return false;
        }
        ej_dtype dtype = ej_dtype_bits(index->type.dtype) == 64 ? EJ_I64 : EJ_I32;
        for (uint32_t k = 0; k < index->type.rows; k++, found++)
            if (found < wanted) indices[found] = ej_build_settle(b, index->items[k], dtype);
    }
    if (found == wanted) return true;
    ej_build_fail(b, EJ_ERROR_SYNTAX, "%s needs %u %s, but got %zu", base, wanted,
                  wanted == 1 ? "index" : "indices", found);
    return false;
}

void ej_build_check_index(ej_builder *b, ej_value index, ej_value extent) {
    ej_node *indices[1];
    const ej_entry *bound = ej_entry_number(b, extent, "an extent");
    if (!bound || !gather_indices(b, &index, 1, indices, 1, "a check")) return;
    ej_node *limit = bound->items[0];
    if (!ej_type_equal(bound->type, ej_scalar_type(EJ_I32)) ||
        (limit->op != EJ_OP_EXTENT && !(ej_node_is_const(limit) && limit->integer >= 0)))
        ej_build_fail(b, EJ_ERROR_TYPE, "expected an array's extent or a constant i32, 0 or more");
    else
        EJ_APPEND(&b->at, EJ_OP_CHECK_INDEX, EJ_VOID, indices[0], limit);
}

/* Takes a row-major position one axis further, and checks an index that may be out of bounds. */
static ej_node *step_into(ej_builder *b, ej_node *flat, ej_node *index, int64_t extent) {
    if (!ej_node_is_const(index) || (uint64_t)index->integer >= (uint64_t)extent)
        EJ_APPEND(&b->at, EJ_OP_CHECK_INDEX, EJ_VOID, index, const_i32(b, extent));
    flat = EJ_APPEND(&b->at, EJ_OP_MUL, EJ_I32, flat, const_i32(b, extent));
    return EJ_APPEND(&b->at, EJ_OP_ADD, EJ_I32, flat, ej_append_cast(&b->at, index, EJ_I32));
}

/* Shared storage has no axes, so the element's position goes into its component numbers. */
static ej_value shared_element(ej_builder *b, const ej_entry *array, const ej_value *values,
                               size_t count) {
    ej_node *flat = const_i32(b, 0), *indices[EJ_MAX_AXES] = {0};
    if (!gather_indices(b, values, count, indices, array->axes, "the shared array"))
        return EJ_NO_VALUE;
    for (uint32_t axis = 0; axis < array->axes; axis++)
        flat = step_into(b, flat, indices[axis], array->shape[axis]);
    ej_entry place = {EJ_VALUE_PLACE, array->type, ej_entry_items(b, array->type), array->address};
    uint32_t components = ej_type_components(place.type);
    for (uint32_t i = 0; i < components; i++)
        place.items[i] = step_into(b, flat, const_i32(b, i), components);
    return ej_entry_add(b, place);
}

/* Gives the position of the indexed component among those of `type`; NULL after an error. */
static ej_node *flat_position(ej_builder *b, ej_type type, const ej_value *values, size_t count) {
    ej_node *flat = const_i32(b, 0), *indices[2] = {flat, flat};
    if (!gather_indices(b, values, count, indices, type.rank, ej_type_name(type).text)) return NULL;
    for (uint32_t axis = 0; axis < EJ_MIN(type.rank, 2); axis++) {
        ej_node *index = indices[axis], *extent = const_i32(b, axis ? type.columns : type.rows);
        if (ej_node_is_const(index) && (index->integer < 0 || index->integer >= extent->integer)) {
            ej_build_fail(
                b, EJ_ERROR_SYNTAX, "index %lld is out of bounds for %s: expected 0 to %lld",
                (long long)index->integer, ej_type_name(type).text, (long long)extent->integer - 1);
            return NULL;
        }
        flat = step_into(b, flat, index, extent->integer);
    }
    return flat;
}

/* The component number that a place has at a position known only at run time. */
static ej_node *component_at(ej_builder *b, const ej_entry *place, ej_node *position) {
    uint32_t count = ej_type_components(place->type), in_order = 0;
    while (in_order < count && place->items[in_order] == const_i32(b, in_order)) in_order++;
    if (count > 1 && in_order == count) return position;
    ej_node *component = place->items[0];
    for (uint32_t i = 1; i < count; i++) {
        ej_node *is_this = EJ_APPEND(&b->at, EJ_OP_EQ, EJ_U1, position, const_i32(b, i));
        component = EJ_APPEND(&b->at, EJ_OP_SELECT, EJ_I32, is_this, place->items[i], component);
    }
    return component;
}

ej_value ej_build_index(ej_builder *b, ej_value base, const ej_value *indices, size_t count) {
    const ej_entry *entry = ej_entry_get(b, base);
    if (!entry) return EJ_NO_VALUE;
    if (entry->kind == EJ_VALUE_ARRAY) {
        if (entry->address[0]->op == EJ_OP_SHARED) return shared_element(b, entry, indices, count);
        ej_entry place = *entry;
        place.address = EJ_NEW(&b->arena, ej_node *, 1 + entry->axes);
        place.address[0] = entry->address[0];
        const ej_leaf *leaf = &b->module->leaves.items[place.address[0]->leaf];
        ej_node *given[EJ_MAX_AXES] = {0};
        if (!gather_indices(b, indices, count, given, entry->axes, leaf->path)) return EJ_NO_VALUE;
        for (uint32_t axis = 0; axis < entry->axes; axis++)
            place.address[1 + axis] = given[ej_order_axis(leaf->order, axis)];
        return whole_place(b, place);
    }
    if (entry->kind == EJ_VALUE_GROUP || !entry->type.rank)
        return ej_build_fail(b, EJ_ERROR_TYPE,
                             "only an array, vector or matrix can be indexed, but got %s",
                             entry->type.dtype ? ej_dtype_name(entry->type.dtype) : "a struct");
    ej_node *position = flat_position(b, entry->type, indices, count);
    if (!position) return EJ_NO_VALUE;
    if (ej_node_is_const(position))
        return ej_build_pick(b, base, ej_scalar_type(EJ_VOID),
                             &(uint32_t){(uint32_t)position->integer});

    const ej_entry *whole =
        entry->kind == EJ_VALUE_PLACE ? entry : ej_entry_get(b, ej_build_var(b, base));
    if (!whole) return EJ_NO_VALUE;
    ej_entry place = *whole;
    place.type = ej_scalar_type(whole->type.dtype);
    place.items = ej_entry_items(b, place.type);
    place.items[0] = component_at(b, whole, position);
    ej_value element = ej_entry_add(b, place);
    return whole == entry ? element : ej_build_read(b, element);
}

ej_value ej_build_pick(ej_builder *b, ej_value base, ej_type shape, const uint32_t *components) {
    const ej_entry *entry = ej_entry_get(b, base);
    if (!entry || !ej_build_require_type(b, shape, false)) return EJ_NO_VALUE;
    if (!entry->items) return ej_build_fail(b, EJ_ERROR_TYPE, "expected a vector or matrix");
    ej_entry picked = *entry;
    picked.type = shape;
    picked.type.dtype = entry->type.dtype;
    picked.items = ej_entry_items(b, shape);
    for (uint32_t i = 0; i < ej_type_components(shape); i++) {
        if (components[i] >= ej_type_components(entry->type))
            return ej_build_fail(b, EJ_ERROR_SYNTAX, "%s has no component %u",
                                 ej_type_name(entry->type).text, components[i]);
        picked.items[i] = entry->items[components[i]];
    }
    return ej_entry_add(b, picked);
}

ej_value ej_build_gather(ej_builder *b, const ej_value *scalars, uint32_t count) {
    ej_type type = ej_vector_type(EJ_VOID, count);
    const ej_entry *first =
        ej_build_require_type(b, type, false) ? ej_entry_get(b, scalars[0]) : NULL;
    if (!first) return EJ_NO_VALUE;
    ej_entry place = *first;
    place.type = ej_vector_type(first->type.dtype, count);
    place.items = ej_entry_items(b, type);
    for (uint32_t i = 0; i < count; i++) {
        const ej_entry *scalar = ej_entry_get(b, scalars[i]);
        if (!scalar || scalar->kind != EJ_VALUE_PLACE || scalar->address != first->address)
            return ej_build_compose(b, type, scalars, count);
        place.items[i] = scalar->items[0];
    }
    return ej_entry_add(b, place);
}

ej_value ej_build_swizzle(ej_builder *b, ej_value vector, const char *letters) {
    static const char *const alphabets[] = {"xyzw", "rgba", "stpq"};
    ej_type type = ej_value_type(b, vector);
    uint32_t components[4];
    size_t count = strlen(letters);
    if (type.rank != 1 || !count || count > EJ_COUNT_OF(components)) return EJ_NO_VALUE;
    for (size_t i = 0; i < EJ_COUNT_OF(alphabets); i++) {
        uint32_t known = 0;
        for (const char *found;
             known < count && (found = memchr(alphabets[i], letters[known], EJ_MIN(type.rows, 4)));)
            components[known++] = (uint32_t)(found - alphabets[i]);
        if (known == count)
            return ej_build_pick(
                b, vector, count == 1 ? ej_scalar_type(EJ_VOID) : ej_vector_type(EJ_VOID, known),
                components);
    }
    return EJ_NO_VALUE;
}
