#include "compiler/llvm/emit/memory.h"
#include "compiler/llvm/emit/address.h"
#include "compiler/llvm/emit/control.h"
#include "compiler/llvm/x86/x86.h"

LLVMValueRef ej_emit_var(ej_emitter *e, const ej_node *node) {
    if (ej_plan_is_register(e->plan, node)) {
        LLVMTypeRef type = ej_emit_node_type(e, node->type, ej_emit_stride(e, node));
        LLVMValueRef variable = ej_emit_variable(e, type);
        ej_emit_set(e, variable, LLVMConstNull(type));
        return variable;
    }
    uint32_t count = node->components * ej_emit_copies(e, node), size = ej_dtype_bytes(node->type);
    LLVMValueRef memory;
    if (ej_plan_is_local(e->plan, node)) {
        memory = ej_emit_variable(e, LLVMArrayType2(ej_emit_memory_type(e, node->type), count));
        LLVMSetAlignment(memory, EJ_MIN(size * ej_emit_copies(e, node), 64));
    } else {
        memory = ej_emit_block_address(e, e->plan->split.cells[node->id]);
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

/* Lanes may be off wherever there is a mask. */
static ej_access_form form_of(const ej_emitter *e, const ej_node *access) {
    const ej_node_plan *plan = ej_emit_plan(e, access);
    return e->f.mask ? plan->masked_form : plan->form;
}

/* ---- Loads ---- */

static LLVMValueRef load_memory(ej_emitter *e, const ej_node *node, ej_access_form form) {
    if (form == EJ_FORM_TRANSPOSED) return ej_emit_tiled_load(e, node);
    ej_address address = ej_emit_address(e, node, ej_access_component(node));
    LLVMTypeRef type = ej_emit_memory_type(e, node->type);
    if (form == EJ_FORM_SCALAR)
        return ej_emit_transfer(e, &address, address.base, NULL, type, NULL);
    if (form == EJ_FORM_WORDS) return ej_emit_gather_from_words(e, &address);
    if (form == EJ_FORM_GATHERED)
        return ej_emit_transfer(e, &address, ej_emit_pointers(e, &address), ej_emit_mask(e),
                                ej_emit_wide_type(e, type), NULL);
    LLVMValueRef value;
    ej_emit_interleaved(e, node, &address, (int)address.step, &value, 1);
    return value;
}

static LLVMValueRef load_one(ej_emitter *e, const ej_node *node, ej_access_form form) {
    const ej_node *storage = ej_access_storage(node);
    if (!ej_plan_is_register(e->plan, storage))
        return ej_emit_from_memory(e, load_memory(e, node, form), node->type);
    return ej_emit_get(e, e->values[storage->id],
                       ej_emit_node_type(e, node->type, ej_emit_stride(e, node)));
}

/* It loads the whole element, so that LLVM can share the loads among the groups that want parts. */
static void load_interleaved(ej_emitter *e, const ej_node *node, uint32_t count,
                             LLVMValueRef *values) {
    ej_address address = ej_emit_address(e, node, NULL);
    ej_emit_interleaved(e, node, &address, (int)address.step, values, (uint32_t)address.step);
    for (uint32_t i = 0; i < count; i++)
        values[i] =
            ej_emit_from_memory(e, values[ej_access_component(node)->integer + i], node->type);
}

uint32_t ej_emit_loads(ej_emitter *e, ej_node *const *nodes) {
    ej_access_form form = form_of(e, nodes[0]);
    bool is_group = form == EJ_FORM_INTERLEAVED || form == EJ_FORM_QUADS;
    uint32_t count = is_group ? ej_emit_plan(e, nodes[0])->group : 1;
    LLVMValueRef values[EJ_MAX_SPAN];
    if (form == EJ_FORM_INTERLEAVED)
        load_interleaved(e, nodes[0], count, values);
    else if (form == EJ_FORM_QUADS)
        ej_emit_gather_quads(e, nodes[0], count, values);
    else
        values[0] = load_one(e, nodes[0], form);
    for (uint32_t i = 0; i < count; i++) ej_emit_define(e, nodes[i], values[i]);
    return count;
}

/* ---- Stores ---- */

static void store_register(ej_emitter *e, const ej_node *node) {
    const ej_node *storage = ej_access_storage(node);
    LLVMValueRef variable = e->values[storage->id];
    LLVMValueRef value = ej_emit_as(e, ej_access_value(node), ej_emit_stride(e, storage));
    if (e->f.mask && ej_lanes_needs_blend(e->analysis, node))
        value = LLVMBuildSelect(e->builder, e->f.mask, value,
                                ej_emit_get(e, variable, LLVMTypeOf(value)), "");
    ej_emit_set(e, variable, value);
}

static void store_memory(ej_emitter *e, const ej_node *node, ej_access_form form) {
    const ej_node *stored = ej_access_value(node);
    ej_address address = ej_emit_address(e, node, ej_access_component(node));
    bool is_shared = form == EJ_FORM_SCALAR;
    LLVMValueRef value = is_shared && !ej_emit_stride(e, stored) ? ej_emit_value(e, stored)
                                                                 : ej_emit_wide(e, stored);
    value = ej_emit_to_memory(e, value);
    if (is_shared) { /* the last iteration wins, as it would in order */
        if (ej_emit_length(value))
            value = LLVMBuildExtractElement(
                e->builder, value, ej_emit_lane(e, ej_emit_mask_bits(e, ej_emit_mask(e)), true),
                "");
        ej_emit_transfer(e, &address, address.base, NULL, NULL, value);
    } else if (form != EJ_FORM_GATHERED) {
        ej_emit_interleaved(e, node, &address, (int)address.step, &value, 1);
    } else {
        ej_emit_transfer(e, &address, ej_emit_pointers(e, &address), ej_emit_mask(e), NULL, value);
    }
}

static uint32_t store_interleaved(ej_emitter *e, ej_node *const *nodes) {
    uint32_t count = ej_emit_plan(e, nodes[0])->group;
    LLVMValueRef parts[EJ_MAX_SPAN];
    for (uint32_t i = 0; i < count; i++)
        parts[i] = ej_emit_to_memory(e, ej_emit_wide(e, ej_access_value(nodes[i])));
    ej_address address = ej_emit_address(e, nodes[0], NULL);
    ej_emit_interleaved(e, nodes[0], &address, (int)count, parts, count);
    return count;
}

uint32_t ej_emit_stores(ej_emitter *e, ej_node *const *nodes) {
    ej_access_form form = form_of(e, nodes[0]);
    if (form == EJ_FORM_INTERLEAVED) return store_interleaved(e, nodes);
    if (ej_plan_is_register(e->plan, ej_access_storage(nodes[0])))
        store_register(e, nodes[0]);
    else if (form == EJ_FORM_TRANSPOSED)
        ej_emit_tiled_store(e, nodes[0]);
    else
        store_memory(e, nodes[0], form);
    return 1;
}
