/* Creating, walking, copying and hashing IR. */
#include "compiler/ir/ir.h"

#include <stdlib.h>
#include <string.h>

#include "base/stack.h"

#define ROW(group, id, name, symbol, least, most, flags, description) \
    [EJ_OP_##id] = {name, symbol, description, least, most, flags, group},
#define ARITHMETIC_ROW(...) ROW(EJ_GROUP_ARITHMETIC, __VA_ARGS__)
#define MATH_ROW(...) ROW(EJ_GROUP_MATH, __VA_ARGS__)
#define COMPOSITE_ROW(...) ROW(EJ_GROUP_COMPOSITE, __VA_ARGS__)
#define THREAD_ROW(...) ROW(EJ_GROUP_THREAD, __VA_ARGS__)
#define STRUCTURE_ROW(...) ROW(EJ_GROUP_STRUCTURE, __VA_ARGS__)

/* clang-format off */
const ej_op_info ej_ops[EJ_OP_COUNT] = {
    EJ_ARITHMETIC_OPS(ARITHMETIC_ROW)
    EJ_MATH_OPS(MATH_ROW)
    EJ_COMPOSITE_OPS(COMPOSITE_ROW)
    EJ_THREAD_OPS(THREAD_ROW)
    EJ_STRUCTURE_OPS(STRUCTURE_ROW)
};
/* clang-format on */

uint32_t ej_op_cycles(ej_op op) {
    if (op == EJ_OP_ATOMIC || op == EJ_OP_PRINT) return 100;
    if (ej_ops[op].group == EJ_GROUP_MATH) return 30;
    return ej_op_has(op, EJ_DIVIDES | EJ_TO_FLOAT) ? 8 : 1;
}

const char *ej_op_update_name(ej_op op) {
    if (ej_update_swaps(op)) return op == EJ_UPDATE_CAS ? "cas" : "exchange";
    const char *name = ej_ops[op].name, *separator = strchr(name, '_');
    return separator ? separator + 1 : name; /* "bit_and" gives "and" */
}

uint32_t ej_for_length_up_to(const ej_node *loop, uint32_t most) {
    uint32_t last = ej_for_axes(loop) - 1;
    const ej_node *begin = ej_for_begin(loop, last), *end = ej_for_end(loop, last);
    if (!ej_node_is_const(begin) || !ej_node_is_const(end)) return most;
    return (uint32_t)EJ_MIN((uint64_t)end->integer - (uint64_t)begin->integer, most);
}

static void continue_inner(ej_node *node, void *loops) {
    ej_node **task_and_inner = loops;
    if (node->op == EJ_OP_CONTINUE && node->target == task_and_inner[0])
        node->target = task_and_inner[1];
}

void ej_for_nest_axes(ej_module *module, ej_node *task, uint32_t axes) {
    ej_region body = ej_region_take(&task->regions[0]);
    ej_node **bounds = task->operands, *loop = task;
    uint32_t count = ej_for_axes(task);
    task->operands = EJ_NEW(&module->arena, ej_node *, task->operand_count);
    task->operand_count = 0;
    for (uint32_t nested = 0; nested < 2; nested++) {
        for (uint32_t axis = 0; axis < count; axis++) {
            if ((axes >> axis & 1) != nested) continue;
            ej_cursor at = {module, &loop->regions[0], task->location};
            if (nested) {
                loop = ej_append(&at, EJ_OP_FOR, EJ_VOID, &bounds[2 * (size_t)axis], 2);
                loop->mode = EJ_FOR_SERIAL;
                at.region = &loop->regions[0];
            } else {
                for (size_t end = 0; end < 2; end++)
                    task->operands[task->operand_count++] = bounds[2 * (size_t)axis + end];
            }
            body.items[axis]->target = loop;
            body.items[axis]->axis = at.region->count;
            ej_place(&at, body.items[axis]);
        }
    }
    ej_cursor inside = {module, &loop->regions[0]};
    for (uint32_t i = count; i < body.count; i++) ej_place(&inside, body.items[i]);
    ej_region_walk(inside.region, continue_inner, (ej_node *[]){task, loop});
}

uint32_t ej_access_run_length(ej_node *const *nodes, uint32_t count) {
    const ej_node *first = ej_access_component(nodes[0]);
    uint32_t length = 1;
    for (; length < count && ej_node_is_const(first); length++) {
        const ej_node *node = nodes[length];
        if (node->op != nodes[0]->op || !ej_access_same_element(nodes[0], node)) break;
        const ej_node *component = ej_access_component(node);
        if (!ej_node_is_const(component) || component->integer != first->integer + length) break;
    }
    return length;
}

ej_module *ej_module_create(void) {
    ej_module *module = ej_heap_alloc(sizeof *module);
    EJ_PUSH(&module->arena, module->locations, (ej_location){0});
    module->one = ej_const_int(module, EJ_I32, 1);
    return module;
}

void ej_module_destroy(ej_module *module) {
    if (!module) return;
    ej_arena_fini(&module->arena);
    free(module);
}

ej_func *ej_func_create(ej_module *module, const char *name) {
    ej_func *func = EJ_NEW(&module->arena, ej_func, 1);
    func->name = ej_arena_format(&module->arena, "%s", name);
    func->id = module->func_ids++;
    return func;
}

ej_node *ej_node_create(ej_module *module, ej_op op, ej_dtype type, ej_node *const *operands,
                        uint32_t operand_count) {
    ej_node *node = EJ_NEW(&module->arena, ej_node, 1);
    node->op = op;
    node->type = type;
    node->id = module->node_ids++;
    node->operand_count = operand_count;
    node->operands = (ej_node **)ej_arena_copy(&module->arena, (const void *)operands,
                                               operand_count * sizeof(ej_node *));
    node->regions = EJ_NEW(&module->arena, ej_region, ej_node_region_count(node));
    return node;
}

/* ---- Sets of equal nodes ---- */

static bool are_equal(const ej_node *a, const ej_node *b) {
    if (a->op != b->op || a->type != b->type || a->detail != b->detail ||
        a->payload != b->payload || a->operand_count != b->operand_count)
        return false;
    for (uint32_t i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i]) return false;
    return true;
}

static ej_node **probe(const ej_node_set *set, const ej_node *node) {
    const uint64_t multiplier = 0x9e3779b97f4a7c15u;
    uint64_t hash = (uint64_t)node->payload ^ (uint64_t)node->payload >> 32;
    hash = (hash * multiplier + node->op + (node->type << 8) + ((uint64_t)node->detail << 16));
    for (uint32_t i = 0; i < node->operand_count; i++)
        hash = hash * multiplier + node->operands[i]->id;
    for (uint32_t i = (uint32_t)((hash * multiplier) >> 32);; i++) {
        ej_node **slot = &set->slots[i & (set->capacity - 1)];
        if (!*slot || are_equal(*slot, node)) return slot;
    }
}

ej_node **ej_node_set_slot(ej_node_set *set, ej_arena *arena, const ej_node *node) {
    if (2 * set->count >= set->capacity) {
        ej_node_set old = *set;
        set->capacity = EJ_MAX(64, 2 * old.capacity);
        set->slots = EJ_NEW(arena, ej_node *, set->capacity);
        for (uint32_t i = 0; i < old.capacity; i++)
            if (old.slots[i]) *probe(set, old.slots[i]) = old.slots[i];
    }
    ej_node **slot = probe(set, node);
    set->count += !*slot;
    return slot;
}

static ej_node *intern(ej_module *module, const ej_node *wanted) {
    ej_node **slot = ej_node_set_slot(&module->floating, &module->arena, wanted);
    if (!*slot) {
        *slot = ej_node_create(module, wanted->op, wanted->type, NULL, 0);
        (*slot)->detail = wanted->detail;
        (*slot)->payload = wanted->payload;
    }
    return *slot;
}

ej_node *ej_const_int(ej_module *module, ej_dtype type, int64_t value) {
    value = ej_dtype_wrap(type, (uint64_t)value);
    return intern(module, &(ej_node){.op = EJ_OP_CONST, .type = type, .integer = value});
}

ej_node *ej_const_float(ej_module *module, ej_dtype type, double value) {
    value = ej_dtype_round(type, value);
    return intern(module, &(ej_node){.op = EJ_OP_CONST, .type = type, .real = value});
}

ej_node *ej_const_number(ej_module *module, ej_dtype type, int64_t value) {
    return ej_dtype_is_float(type) ? ej_const_float(module, type, (double)value)
                                   : ej_const_int(module, type, value);
}

ej_node *ej_literal_node(ej_module *module, ej_dtype type, ej_literal_kind kind, double value) {
    return intern(module,
                  &(ej_node){.op = EJ_OP_CONST, .type = type, .literal = kind, .real = value});
}

ej_node *ej_seed_node(ej_module *module) {
    return intern(module, &(ej_node){.op = EJ_OP_SEED, .type = EJ_U64});
}

ej_node *ej_shared_node(ej_module *module, ej_dtype type, uint32_t number, uint32_t components) {
    return intern(
        module,
        &(ej_node){.op = EJ_OP_SHARED, .type = type, .components = components, .payload = number});
}

ej_node *ej_leaf_node(ej_module *module, ej_op op, uint32_t leaf, uint32_t component_or_axis) {
    ej_dtype type = op == EJ_OP_EXTENT ? EJ_I32 : module->leaves.items[leaf].type.dtype;
    return intern(module,
                  &(ej_node){.op = op, .type = type, .detail = component_or_axis, .payload = leaf});
}

ej_node *ej_known_extent(const ej_module *module, const ej_node *node) {
    const ej_leaf *leaf = node->op == EJ_OP_EXTENT ? &module->leaves.items[node->leaf] : NULL;
    bool is_one = leaf && leaf->layout == EJ_LAYOUT_COLUMN && node->axis + 1 == leaf->ndim;
    return is_one ? module->one : (ej_node *)node;
}

/* ---- Regions ---- */

void ej_place(const ej_cursor *at, ej_node *node) {
    EJ_PUSH(&at->module->arena, *at->region, node);
}

ej_node *ej_append(const ej_cursor *at, ej_op op, ej_dtype type, ej_node *const *operands,
                   uint32_t operand_count) {
    ej_node *node = ej_op_is_pure(op) ? ej_fold(at->module, op, type, operands) : NULL;
    if (node) return node;
    node = ej_node_create(at->module, op, type, operands, operand_count);
    node->location = at->location;
    ej_place(at, node);
    return node;
}

ej_node *ej_append_cast(const ej_cursor *at, ej_node *value, ej_dtype type) {
    return EJ_APPEND(at, EJ_OP_CAST, type, value);
}

ej_node *ej_append_access(const ej_cursor *at, ej_op op, ej_node *const *address, uint32_t axes,
                          ej_node *value) {
    ej_node *operands[EJ_MAX_AXES + 3];
    for (uint32_t i = 0; i < axes + 2; i++) operands[i] = address[i];
    operands[axes + 2] = value;
    ej_dtype type = op == EJ_OP_STORE ? EJ_VOID : address[0]->type;
    return ej_append(at, op, type, operands, axes + (value ? 3 : 2));
}

ej_node *ej_append_updated(const ej_cursor *at, ej_op update, ej_node *old,
                           ej_node *const *operands) {
    if (update == EJ_UPDATE_EXCHANGE) return operands[0];
    if (update != EJ_UPDATE_CAS) return EJ_APPEND(at, update, old->type, old, operands[0]);
    ej_node *is_expected = EJ_APPEND(at, EJ_OP_EQ, EJ_U1, old, operands[0]);
    return EJ_APPEND(at, EJ_OP_SELECT, old->type, is_expected, operands[1], old);
}

void ej_append_marker(const ej_cursor *at, ej_node *array, ej_load_marker marker) {
    ej_node *address[EJ_MAX_AXES + 2] = {array};
    uint32_t axes = at->module->leaves.items[array->leaf].ndim;
    for (uint32_t i = 1; i < axes + 2; i++) address[i] = ej_const_int(at->module, EJ_I32, 0);
    ej_append_access(at, EJ_OP_LOAD, address, axes, NULL)->marker = marker;
}

ej_cursor ej_cursor_inside(const ej_cursor *at, ej_node *node, uint32_t region) {
    return (ej_cursor){at->module, &node->regions[region], at->location};
}

ej_region ej_region_take(ej_region *region) {
    ej_region taken = *region;
    *region = (ej_region){0};
    return taken;
}

void ej_region_walk(const ej_region *region, void (*visit)(ej_node *node, void *user), void *user) {
    EJ_EACH(node, *region) {
        visit(*node, user);
        for (uint32_t i = 0; i < ej_node_region_count(*node); i++)
            ej_region_walk(&(*node)->regions[i], visit, user);
    }
}

static void count_node(ej_node *node, void *user) {
    (void)node;
    ++*(uint32_t *)user;
}

uint32_t ej_region_size(const ej_region *region) {
    uint32_t size = 0;
    ej_region_walk(region, count_node, &size);
    return size;
}

void ej_append_copies(const ej_cursor *at, const ej_region *from, ej_node **copies) {
    ej_module *module = at->module;
    EJ_EACH(item, *from) {
        const ej_node *node = *item;
        if (copies[node->id]) continue;
        ej_node *copy =
            ej_node_create(module, node->op, node->type, node->operands, node->operand_count);
        copies[node->id] = copy;
        copy->location = node->location;
        copy->detail = node->detail;
        copy->payload = node->payload;
        if (ej_node_has_target(node)) copy->target = copies[node->target->id];
        for (uint32_t i = 0; i < node->operand_count; i++) {
            ej_node *operand = node->operands[i];
            copy->operands[i] =
                ej_node_is_floating(operand) ? intern(module, operand) : copies[operand->id];
        }
        ej_place(at, copy);
        for (uint32_t i = 0; i < ej_node_region_count(node); i++) {
            ej_cursor inside = ej_cursor_inside(at, copy, i);
            ej_append_copies(&inside, &node->regions[i], copies);
        }
    }
}

/* ---- Whole modules ---- */

typedef struct {
    ej_module *module;
    ej_func **funcs; /* by the original's id */
} adoption;

/* Makes a copied node independent of the module that it came from. */
static void adopt(ej_node *node, void *user) {
    adoption *by = user;
    if (node->op == EJ_OP_CALL) node->callee = by->funcs[node->callee->id];
    if (ej_node_has_message(node))
        node->message = ej_arena_format(&by->module->arena, "%s", node->message);
}

typedef struct {
    const ej_module *module;
    ej_module *clone;
} cloning;

static void fill_clone(void *user) {
    const ej_module *module = ((cloning *)user)->module;
    ej_module *clone = ((cloning *)user)->clone;
    ej_arena *arena = &clone->arena, scratch = {0};
    clone->locations.count = 0;
    EJ_EACH(location, module->locations) EJ_PUSH(arena, clone->locations, *location);
    EJ_EACH(result, module->results) EJ_PUSH(arena, clone->results, *result);
    EJ_EACH(leaf, module->leaves) {
        EJ_PUSH(arena, clone->leaves, *leaf);
        EJ_LAST(clone->leaves).path = ej_arena_format(arena, "%s", leaf->path);
    }
    ej_node **copies = EJ_NEW(&scratch, ej_node *, module->node_ids);
    adoption by = {clone, EJ_NEW(&scratch, ej_func *, module->func_ids)};
    EJ_EACH(original, module->funcs)
        by.funcs[(*original)->id] = ej_func_create(clone, (*original)->name);
    EJ_EACH(original, module->funcs) {
        ej_func *func = by.funcs[(*original)->id];
        func->is_recursive = (*original)->is_recursive;
        func->param_count = (*original)->param_count;
        func->has_tasks = (*original)->has_tasks;
        ej_append_copies(&(ej_cursor){clone, &func->body, 0}, &(*original)->body, copies);
        ej_region_walk(&func->body, adopt, &by);
        EJ_PUSH(arena, clone->funcs, func);
        clone->kernel = func;
    }
    ej_arena_fini(&scratch);
}

ej_status ej_module_clone(const ej_module *module, ej_module **copy, ej_diag *diag) {
    ej_module *clone = ej_module_create();
    ej_status status = ej_call_guarded(fill_clone, &(cloning){module, clone}, diag);
    if (status != EJ_OK) ej_module_destroy(clone);
    *copy = status == EJ_OK ? clone : NULL;
    return status;
}

/* Nodes and funcs are numbered in the order they are met, so that the hash ignores their ids. */
typedef struct {
    ej_bytes bytes;
    uint32_t *node_numbers, *func_numbers, node_count;
} hasher;

static void hash_node(ej_node *node, void *user) {
    hasher *h = user;
    h->node_numbers[node->id] = ++h->node_count;
    uint32_t head[] = {node->op, node->type, node->location, node->detail, node->operand_count};
    ej_bytes_append(&h->bytes, head, sizeof head);
    if (ej_node_has_target(node))
        ej_write_u32(&h->bytes, h->node_numbers[node->target->id]);
    else if (node->op == EJ_OP_CALL)
        ej_write_u32(&h->bytes, h->func_numbers[node->callee->id]);
    else if (ej_node_has_message(node))
        ej_write_string(&h->bytes, node->message);
    else
        ej_write_u64(&h->bytes, (uint64_t)node->payload);
    for (uint32_t i = 0; i < ej_node_region_count(node); i++)
        ej_write_u32(&h->bytes, node->regions[i].count);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        uint32_t number = h->node_numbers[node->operands[i]->id];
        ej_write_u32(&h->bytes, number);
        if (!number) hash_node(node->operands[i], h); /* a floating node's first use */
    }
}

ej_hash ej_module_hash(const ej_module *module) {
    ej_arena scratch = {0};
    hasher h = {.node_numbers = EJ_NEW(&scratch, uint32_t, module->node_ids),
                .func_numbers = EJ_NEW(&scratch, uint32_t, module->func_ids)};
    uint32_t head[] = {module->leaves.count, module->results.count};
    ej_bytes_append(&h.bytes, head, sizeof head);
    EJ_EACH(leaf, module->leaves) {
        ej_write_string(&h.bytes, leaf->path);
        ej_write_type(&h.bytes, leaf->type);
        uint32_t kind[] = {leaf->is_array, leaf->ndim, leaf->layout, leaf->is_planar,
                           ej_leaf_sharing(leaf)};
        ej_bytes_append(&h.bytes, kind, sizeof kind);
        if (leaf->order) ej_write_u64(&h.bytes, leaf->order);
    }
    EJ_EACH(result, module->results) ej_write_type(&h.bytes, *result);
    for (uint32_t i = 0; i < module->funcs.count; i++)
        h.func_numbers[module->funcs.items[i]->id] = i;
    for (uint32_t i = 0; i < module->funcs.count; i++) {
        const ej_func *func = module->funcs.items[i];
        ej_write_string(&h.bytes, func->name);
        ej_write_u32(&h.bytes, func->body.count);
        ej_region_walk(&func->body, hash_node, &h);
    }
    ej_arena_fini(&scratch);
    return ej_hash_consume(&h.bytes);
}

typedef struct {
    const ej_module *module;
    ej_hash *hash;
} hashing;

static void take_hash(void *user) {
    const hashing *h = user;
    *h->hash = ej_module_hash(h->module);
}

ej_status ej_module_hash_guarded(const ej_module *module, ej_hash *hash, ej_diag *diag) {
    return ej_call_guarded(take_hash, &(hashing){module, hash}, diag);
}
