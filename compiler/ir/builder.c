/* The builder's life cycle, its values, and the kernel's parameters and constants. */
#include <stdlib.h>
#include <string.h>

#include "base/diag.h"
#include "base/options.h"
#include "compiler/ir/build.h"

ej_builder *ej_builder_create(const ej_options *options, const char *kernel_name) {
    ej_builder *b = ej_heap_alloc(sizeof *b);
    b->options = options ? *options : ej_options_default();
    b->module = ej_module_create();
    b->at = (ej_cursor){b->module, &b->dropped, 0};
    EJ_PUSH(&b->arena, b->values, EJ_NEW(&b->arena, ej_entry, 1)); /* EJ_NO_VALUE */
    ej_build_func_begin(b, kernel_name);
    ej_options_resolve(&b->options, &b->error);
    return b;
}

void ej_builder_destroy(ej_builder *b) {
    if (!b) return;
    ej_module_destroy(b->module);
    ej_arena_fini(&b->arena);
    free(b);
}

bool ej_builder_failed(const ej_builder *b) { return b->error.status != EJ_OK; }

ej_status ej_builder_status(const ej_builder *b, ej_diag *diag) {
    if (diag && ej_builder_failed(b)) *diag = b->error;
    return b->error.status;
}

ej_value ej_build_fail(ej_builder *b, ej_status status, const char *format, ...) {
    if (ej_builder_failed(b)) return EJ_NO_VALUE;
    va_list arguments;
    va_start(arguments, format);
    ej_vfail(&b->error, status, format, arguments);
    va_end(arguments);
    b->error.location = b->location;
    return EJ_NO_VALUE;
}

void ej_build_at(ej_builder *b, ej_location location) {
    b->location = location;
    EJ_PUSH(&b->module->arena, b->module->locations, location);
    b->at.location = b->module->locations.count - 1;
    b->components++;
    if (b->inference && !ej_builder_failed(b)) b->inference->progress++;
}

/* ---- Values ---- */

/* It checks the heap, since its caller may be Python, which cannot run under a guard. */
bool ej_build_require_room(ej_builder *b) {
    if (!ej_builder_failed(b) && (ej_arena_require_growth(&b->arena, NULL) != EJ_OK ||
                                  ej_arena_require_growth(&b->module->arena, NULL) != EJ_OK))
        ej_build_fail(b, EJ_ERROR_MEMORY, "there is no memory to build this kernel");
    if (EJ_MAX(b->module->node_ids, b->inlined_nodes) > EJ_MAX_NODES ||
        b->components > 8 * (size_t)EJ_MAX_NODES)
        ej_build_fail(b, EJ_ERROR_LIMIT,
                      "the kernel is past the limit of %d operations; unroll less of it",
                      EJ_MAX_NODES);
    return !ej_builder_failed(b);
}

const ej_entry *ej_entry_get(ej_builder *b, ej_value value) {
    if (value == EJ_NO_VALUE || value >= b->values.count)
        ej_build_fail(b, EJ_ERROR_TYPE, "expected a value, but got none");
    return ej_build_require_room(b) ? b->values.items[value] : NULL;
}

const ej_entry *ej_entry_number(ej_builder *b, ej_value value, const char *role) {
    const ej_entry *entry = ej_entry_get(b, ej_build_read(b, value));
    if (!entry || entry->kind == EJ_VALUE_NUMBER) return entry;
    ej_build_fail(b, EJ_ERROR_TYPE, "%s must be a number, vector or matrix, but it is %s", role,
                  entry->kind == EJ_VALUE_ARRAY ? "an array; index it" : "a struct or tuple");
    return NULL;
}

ej_value ej_entry_add(ej_builder *b, ej_entry entry) {
    if (ej_builder_failed(b)) return EJ_NO_VALUE;
    EJ_PUSH(&b->arena, b->values, ej_arena_copy(&b->arena, &entry, sizeof entry));
    b->components += 2;
    return b->values.count - 1;
}

ej_node **ej_entry_items(ej_builder *b, ej_type type) {
    b->components += ej_type_components(type);
    return EJ_NEW(&b->arena, ej_node *, ej_type_components(type));
}

ej_value ej_value_of_items(ej_builder *b, ej_type shape, ej_node **items) {
    if (ej_builder_failed(b)) return EJ_NO_VALUE;
    shape.dtype = items[0]->type;
    return ej_entry_add(b, (ej_entry){.kind = EJ_VALUE_NUMBER, .type = shape, .items = items});
}

ej_value ej_value_of_node(ej_builder *b, ej_node *node) {
    ej_node **items = ej_entry_items(b, ej_scalar_type(EJ_VOID));
    items[0] = node;
    return ej_value_of_items(b, ej_scalar_type(EJ_VOID), items);
}

ej_value ej_value_of_members(ej_builder *b, ej_members members) {
    return ej_entry_add(b, (ej_entry){.kind = EJ_VALUE_GROUP, .members = members});
}

static const ej_entry *peek(const ej_builder *b, ej_value value) {
    return b->values.items[value < b->values.count ? value : EJ_NO_VALUE];
}

ej_value_kind ej_value_kind_of(const ej_builder *b, ej_value value) { return peek(b, value)->kind; }
ej_type ej_value_type(const ej_builder *b, ej_value value) { return peek(b, value)->type; }

uint32_t ej_value_count(const ej_builder *b, ej_value value) {
    const ej_entry *entry = peek(b, value);
    return entry->kind == EJ_VALUE_ARRAY ? entry->axes : entry->members.count;
}

bool ej_value_as_int(const ej_builder *b, ej_value value, int64_t *integer) {
    const ej_entry *entry = peek(b, value);
    if (entry->kind != EJ_VALUE_NUMBER || entry->type.rank || !ej_node_is_const(entry->items[0]) ||
        ej_dtype_is_float(entry->type.dtype))
        return false;
    *integer = entry->items[0]->integer;
    return true;
}

ej_value ej_build_item(ej_builder *b, ej_value tuple, uint32_t index) {
    const ej_entry *entry = ej_entry_get(b, tuple);
    if (!entry) return EJ_NO_VALUE;
    if (index < entry->members.count) return entry->members.items[index].value;
    return ej_build_fail(b, EJ_ERROR_TYPE, "expected at least %u values, but got %u", index + 1,
                         entry->members.count);
}

ej_value ej_build_member(ej_builder *b, ej_value value, const char *name) {
    const ej_entry *entry = ej_entry_get(b, value);
    if (!entry) return EJ_NO_VALUE;
    EJ_EACH(member, entry->members)
        if (member->name && strcmp(member->name, name) == 0) return member->value;
    return ej_build_fail(b, EJ_ERROR_NAME, "there is no member '%s'", name);
}

bool ej_build_require_type(ej_builder *b, ej_type type, bool needs_dtype) {
    if ((uint64_t)type.rows * type.columns > EJ_MAX_COMPONENTS)
        ej_build_fail(b, EJ_ERROR_LIMIT, "a vector or matrix can have at most %d components",
                      EJ_MAX_COMPONENTS);
    else if (!ej_type_is_valid(type) || (needs_dtype && !type.dtype))
        ej_build_fail(b, EJ_ERROR_TYPE,
                      "expected a scalar, vector or matrix type with a dtype and "
                      "at least one component");
    return !ej_builder_failed(b);
}

/* ---- Parameters ---- */

static const char *path_of(ej_builder *b, const char *name) {
    if (!b->structs.count) return ej_arena_format(&b->module->arena, "%s", name);
    return ej_arena_format(&b->module->arena, "%s.%s", EJ_LAST(b->structs).path, name);
}

static ej_value join_struct(ej_builder *b, const char *name, ej_value value) {
    if (b->structs.count)
        EJ_PUSH(&b->arena, EJ_LAST(b->structs).members,
                (ej_member){ej_arena_format(&b->arena, "%s", name), value});
    return value;
}

static uint32_t add_leaf(ej_builder *b, const char *name, ej_leaf leaf) {
    leaf.path = path_of(b, name);
    EJ_PUSH(&b->module->arena, b->module->leaves, leaf);
    return b->module->leaves.count - 1;
}

ej_value ej_build_param(ej_builder *b, const char *name, ej_type type) {
    if (!ej_build_require_type(b, type, true)) return EJ_NO_VALUE;
    uint32_t leaf = add_leaf(b, name, (ej_leaf){.type = type});
    ej_node **items = ej_entry_items(b, type);
    for (uint32_t i = 0; i < ej_type_components(type); i++)
        items[i] = ej_leaf_node(b->module, EJ_OP_ARGUMENT, leaf, i);
    ej_value value = ej_value_of_items(b, type, items);
    return ej_entry_get(b, value) ? join_struct(b, name, value) : EJ_NO_VALUE;
}

ej_value ej_build_array_param(ej_builder *b, const char *name, ej_type element, uint32_t ndim) {
    if (!ej_build_require_type(b, element, true)) return EJ_NO_VALUE;
    if (ndim > EJ_MAX_AXES)
        return ej_build_fail(b, EJ_ERROR_LIMIT,
                             "an array can have at most %d axes, but '%s' has %u", EJ_MAX_AXES,
                             name, ndim);
    uint32_t leaf = add_leaf(b, name, (ej_leaf){.type = element, .is_array = true, .ndim = ndim});
    ej_entry array = {.kind = EJ_VALUE_ARRAY, .type = element, .axes = ndim};
    array.address = EJ_NEW(&b->arena, ej_node *, 1);
    array.address[0] = ej_leaf_node(b->module, EJ_OP_ARRAY, leaf, 0);
    return join_struct(b, name, ej_entry_add(b, array));
}

void ej_build_layout(ej_builder *b, ej_value array, const ej_leaf *model) {
    const ej_entry *entry = ej_entry_get(b, array);
    if (!entry) return;
    ej_leaf *leaf = &b->module->leaves.items[entry->address[0]->leaf];
    leaf->layout = model->layout;
    leaf->is_planar = model->is_planar;
    leaf->order = model->order;
}

ej_axis_order ej_value_order(const ej_builder *b, ej_value array) {
    if (ej_value_kind_of(b, array) != EJ_VALUE_ARRAY) return 0;
    const ej_node *storage = b->values.items[array]->address[0];
    return storage->op == EJ_OP_ARRAY ? b->module->leaves.items[storage->leaf].order : 0;
}

void ej_build_struct_begin(ej_builder *b, const char *name) {
    if (b->structs.count >= EJ_MAX_NESTING)
        ej_build_fail(b, EJ_ERROR_LIMIT, "structs can nest at most %d deep", EJ_MAX_NESTING);
    if (ej_builder_failed(b)) return;
    EJ_PUSH(&b->arena, b->structs,
            (ej_open_struct){ej_arena_format(&b->arena, "%s", name), path_of(b, name)});
}

ej_value ej_build_struct_end(ej_builder *b) {
    if (!b->structs.count) ej_build_fail(b, EJ_ERROR_SYNTAX, "there is no struct to end");
    if (ej_builder_failed(b)) return EJ_NO_VALUE;
    ej_open_struct ended = b->structs.items[--b->structs.count];
    return join_struct(b, ended.name, ej_value_of_members(b, ended.members));
}

/* ---- Constants ---- */

ej_value ej_build_int(ej_builder *b, ej_dtype dtype, int64_t value) {
    if (!ej_build_require_type(b, ej_scalar_type(dtype), false)) return EJ_NO_VALUE;
    ej_dtype type = dtype ? dtype : b->options.default_ip;
    if (type != EJ_U64 && !ej_dtype_is_float(type) && !ej_dtype_holds(type, value))
        return ej_build_fail(b, EJ_ERROR_TYPE, "the integer %lld does not fit %s%s",
                             (long long)value, ej_dtype_name(type),
                             dtype ? ""
                                   : ", the default integer type; give it a type that it fits");
    return ej_flexible_mark(b, ej_value_of_node(b, ej_const_number(b->module, type, value)),
                            dtype ? NULL : &b->literals);
}

ej_value ej_build_float(ej_builder *b, ej_dtype dtype, double value) {
    if (!ej_build_require_type(b, ej_scalar_type(dtype), false)) return EJ_NO_VALUE;
    if (dtype && !ej_dtype_is_float(dtype))
        return ej_build_fail(b, EJ_ERROR_TYPE, "expected an integer for %s, but got the float %g",
                             ej_dtype_name(dtype), value);
    if (dtype) return ej_value_of_node(b, ej_const_float(b->module, dtype, value));
    return ej_flexible_mark(b, ej_value_of_node(b, ej_build_literal(b, value)), &b->literals);
}
