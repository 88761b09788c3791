/* Variables, loads and stores. An access whose lanes are a constant distance apart is a strip; only
 * the rest gather and scatter. */
#include "compiler/llvm/emit/emit.h"

enum { MOST_LONE_SPAN = 4 }; /* of a strip from which one component is wanted */

bool ej_emit_is_local(const ej_emitter *e, const ej_node *storage) {
    return storage->op == EJ_OP_VAR && !e->split.cells[storage->id];
}

static bool is_register(const ej_emitter *e, const ej_node *storage) {
    return ej_emit_is_local(e, storage) && storage->components == 1;
}

uint32_t ej_emit_copies(const ej_emitter *e, const ej_node *variable) {
    return ej_emit_stride(e, variable) ? e->f.lanes : 1;
}

LLVMValueRef ej_emit_var(ej_emitter *e, const ej_node *node) {
    if (is_register(e, node)) {
        LLVMTypeRef type = ej_emit_node_type(e, node->type, ej_emit_stride(e, node));
        LLVMValueRef variable = ej_emit_variable(e, type);
        ej_emit_set(e, variable, LLVMConstNull(type));
        return variable;
    }
    uint32_t count = node->components * ej_emit_copies(e, node), size = ej_dtype_bytes(node->type);
    LLVMValueRef memory;
    if (ej_emit_is_local(e, node)) {
        memory = ej_emit_variable(e, LLVMArrayType2(ej_emit_memory_type(e, node->type), count));
        LLVMSetAlignment(memory, EJ_MIN(size * ej_emit_copies(e, node), 64));
    } else {
        memory = ej_emit_block_address(e, e->split.cells[node->id]);
    }
    if (!node->skips_zeroing)
        LLVMBuildMemSet(e->builder, memory, ej_emit_int(e->i8, 0),
                        ej_emit_int(e->i64, (int64_t)count * size), size);
    return memory;
}

/* ---- Moving data ---- */

/* For some targets, LLVM 22 joins a truncation to its masked store. If the mask turns out to have
 * one lane, it then stores that lane at its old width (llvm-project issue 179489). */
static bool may_be_stored_wide(const ej_emitter *e, LLVMValueRef value) {
    LLVMTypeRef lane = LLVMGetElementType(LLVMTypeOf(value));
    return e->target->llvm_widens_masked_stores && LLVMGetTypeKind(lane) == LLVMIntegerTypeKind &&
           LLVMGetIntTypeWidth(lane) < 64;
}

LLVMValueRef ej_emit_transfer(ej_emitter *e, const ej_address *address, LLVMValueRef pointer,
                              LLVMValueRef mask, LLVMTypeRef type, LLVMValueRef value) {
    LLVMValueRef done;
    if (!mask) {
        done = value ? LLVMBuildStore(e->builder, value, pointer)
                     : LLVMBuildLoad2(e->builder, type, pointer, "");
        LLVMSetAlignment(done, address->alignment);
        if (address->is_constant)
            ej_emit_metadata(e, done, "invariant.load", LLVMMDNodeInContext(e->context, NULL, 0));
        else
            LLVMSetVolatile(done, e->f.may_wait && address->alias_tag);
    } else {
        bool is_spread = ej_emit_length(pointer);
        if (value && !is_spread && may_be_stored_wide(e, value)) value = ej_emit_opaque(e, value);
        LLVMTypeRef overloads[] = {value ? LLVMTypeOf(value) : type, LLVMTypeOf(pointer)};
        if (value)
            done = ej_emit_intrinsic(e, is_spread ? "llvm.masked.scatter" : "llvm.masked.store",
                                     overloads, 2, (LLVMValueRef[]){value, pointer, mask}, 3);
        else
            done = ej_emit_intrinsic(e, is_spread ? "llvm.masked.gather" : "llvm.masked.load",
                                     overloads, 2,
                                     (LLVMValueRef[]){pointer, mask, LLVMConstNull(type)}, 3);
        LLVMAddCallSiteAttribute(done, value ? 2 : 1,
                                 ej_emit_attribute(e, "align", address->alignment));
    }
    if (address->alias_tag) ej_emit_metadata(e, done, "tbaa", address->alias_tag);
    /* LLVM 22 folds a select into a masked load by moving the load down to it, even past a store
     * (llvm-project pull request 216730). It does not look through this. */
    bool may_be_overtaken = mask && !value && !address->is_constant && !ej_emit_length(pointer);
    return may_be_overtaken ? LLVMBuildFreeze(e->builder, done, "") : done;
}

static bool is_near(const ej_emitter *e, const ej_address *address, ej_dtype dtype) {
    int64_t span = address->step < 0 ? -address->step : address->step;
    return span == 1 || (span && span <= MOST_LONE_SPAN && ej_target_masks(e->target, dtype));
}

/* The number of components in the element, if neighbouring lanes take neighbouring elements and
 * those are worth moving whole; else 0. */
static uint32_t whole_element(const ej_emitter *e, const ej_node *access) {
    const ej_node *storage = ej_access_storage(access);
    if (storage->op != EJ_OP_ARRAY || !ej_node_is_const(ej_access_component(access))) return 0;
    const ej_leaf *leaf = &e->artifact->leaves.items[storage->leaf];
    uint32_t count = ej_type_components(leaf->type);
    if (count < 2 || count > EJ_MOST_SPAN || !leaf->ndim || leaf->layout == EJ_LAYOUT_STRIDED ||
        (e->f.mask && !ej_target_masks(e->target, storage->type)))
        return 0;
    uint32_t across = leaf->ndim - 1 - (leaf->layout == EJ_LAYOUT_COLUMN);
    for (uint32_t axis = 0; axis < leaf->ndim; axis++)
        if (ej_emit_stride(e, ej_access_index(access, axis)) != (axis == across)) return 0;
    return count;
}

/* Whether an access is to a row-major array, on a CPU that has masked loads and gathers. */
static bool can_gather_in_pieces(const ej_emitter *e, const ej_node *access) {
    const ej_node *storage = ej_access_storage(access);
    return e->target->has_gathers && storage->op == EJ_OP_ARRAY &&
           e->artifact->leaves.items[storage->leaf].layout != EJ_LAYOUT_STRIDED;
}

static bool is_tiled(const ej_emitter *e, const ej_node *access) {
    return e->f.lanes > 1 && ej_lane_costs_tiles(e->costs, access);
}

static LLVMValueRef load_memory(ej_emitter *e, const ej_node *node) {
    if (is_tiled(e, node)) return ej_emit_tiled_load(e, node);
    ej_address address = ej_emit_address(e, node, ej_access_component(node));
    LLVMTypeRef type = ej_emit_memory_type(e, node->type);
    LLVMValueRef value;
    if (is_near(e, &address, node->type)) {
        ej_emit_strip(e, node, &address, (int)address.step, &value, 1);
        return value;
    }
    if (!ej_emit_stride(e, node))
        return ej_emit_transfer(e, &address, address.base, NULL, type, NULL);
    if (ej_dtype_bytes(node->type) < 4 && can_gather_in_pieces(e, node))
        return ej_emit_gather_from_words(e, &address);
    return ej_emit_transfer(e, &address, ej_emit_pointers(e, &address), ej_emit_mask(e),
                            ej_emit_wide_type(e, type), NULL);
}

static LLVMValueRef load(ej_emitter *e, const ej_node *node) {
    const ej_node *storage = ej_access_storage(node);
    if (!is_register(e, storage)) return ej_emit_from_memory(e, load_memory(e, node), node->type);
    return ej_emit_get(e, e->values[storage->id],
                       ej_emit_node_type(e, node->type, ej_emit_stride(e, node)));
}

static bool goes_on_with(const ej_node *first, const ej_node *node, uint32_t distance) {
    return node->op == first->op && ej_access_same_element(first, node) &&
           ej_node_is_const(ej_access_component(node)) &&
           ej_access_component(node)->integer == ej_access_component(first)->integer + distance;
}

uint32_t ej_emit_run_length(ej_node *const *nodes, uint32_t count) {
    uint32_t length = 1;
    while (length < count && ej_node_is_const(ej_access_component(nodes[0])) &&
           goes_on_with(nodes[0], nodes[length], length))
        length++;
    return length;
}

static bool is_worth_quads(const ej_emitter *e, const ej_node *node) {
    return ej_emit_stride(e, node) && ej_dtype_bytes(node->type) >= 4 &&
           can_gather_in_pieces(e, node);
}

uint32_t ej_emit_loads(ej_emitter *e, ej_node *const *nodes, uint32_t count) {
    uint32_t size = whole_element(e, nodes[0]);
    uint32_t run = size || is_worth_quads(e, nodes[0])
                       ? ej_emit_run_length(nodes, EJ_MIN(count, size ?: EJ_QUAD))
                       : 1;
    LLVMValueRef values[EJ_MOST_SPAN];
    uint64_t first = (uint64_t)ej_access_component(nodes[0])->integer;
    if (size && first + run <= size) { /* all of it, so that each run shares the loads */
        ej_address address = ej_emit_address(e, nodes[0], NULL);
        ej_emit_strip(e, nodes[0], &address, (int)size, values, size);
        for (uint32_t i = 0; i < run; i++)
            values[i] = ej_emit_from_memory(e, values[first + i], nodes[0]->type);
    } else if (!size && run > 1) {
        ej_emit_gather_quads(e, nodes[0], run, values);
    } else {
        values[0] = load(e, nodes[0]);
        run = 1;
    }
    for (uint32_t i = 0; i < run; i++) ej_emit_define(e, nodes[i], values[i]);
    return run;
}

static void store_register(ej_emitter *e, const ej_node *node) {
    const ej_node *storage = ej_access_storage(node);
    LLVMValueRef variable = e->values[storage->id];
    LLVMValueRef value = ej_emit_as(e, ej_access_value(node), ej_emit_stride(e, storage));
    if (e->f.mask && ej_lanes_needs_blend(e->analysis, node))
        value = LLVMBuildSelect(e->builder, e->f.mask, value,
                                ej_emit_get(e, variable, LLVMTypeOf(value)), "");
    ej_emit_set(e, variable, value);
}

static void store_memory(ej_emitter *e, const ej_node *node) {
    const ej_node *stored = ej_access_value(node);
    ej_address address = ej_emit_address(e, node, ej_access_component(node));
    bool is_shared = !address.step && !address.offsets;
    LLVMValueRef value = is_shared && !ej_emit_stride(e, stored) ? ej_emit_value(e, stored)
                                                                 : ej_emit_wide(e, stored);
    value = ej_emit_to_memory(e, value);
    if (is_shared) { /* the last iteration wins, as it would in order */
        if (ej_emit_length(value))
            value = LLVMBuildExtractElement(
                e->builder, value, ej_emit_lane(e, ej_emit_mask_bits(e, ej_emit_mask(e)), true),
                "");
        ej_emit_transfer(e, &address, address.base, NULL, NULL, value);
    } else if (is_near(e, &address, stored->type)) {
        ej_emit_strip(e, node, &address, (int)address.step, &value, 1);
    } else {
        ej_emit_transfer(e, &address, ej_emit_pointers(e, &address), ej_emit_mask(e), NULL, value);
    }
}

uint32_t ej_emit_stores(ej_emitter *e, ej_node *const *nodes, uint32_t count) {
    uint32_t wanted = whole_element(e, nodes[0]),
             found = ej_emit_run_length(nodes, EJ_MIN(wanted, count));
    if (!wanted || found < wanted || ej_access_component(nodes[0])->integer) {
        if (is_register(e, ej_access_storage(nodes[0])))
            store_register(e, nodes[0]);
        else if (is_tiled(e, nodes[0]))
            ej_emit_tiled_store(e, nodes[0]);
        else
            store_memory(e, nodes[0]);
        return 1;
    }
    LLVMValueRef parts[EJ_MOST_SPAN];
    for (uint32_t i = 0; i < found; i++)
        parts[i] = ej_emit_to_memory(e, ej_emit_wide(e, ej_access_value(nodes[i])));
    ej_address address = ej_emit_address(e, nodes[0], NULL);
    ej_emit_strip(e, nodes[0], &address, (int)found, parts, found);
    return found;
}
