/* Where accesses go. What is the same for every lane stays scalar, and a constant distance from one
 * lane to the next is kept as a number. */
#include "compiler/llvm/emit/address.h"
#include "compiler/llvm/nvptx/nvptx.h"

/* Arrays that do not overlap are given distinct types for LLVM's type-based alias analysis, which
 * takes one node each where scopes would take a list of all the others. */
static LLVMValueRef alias_tag(ej_emitter *e, const ej_node *storage) {
    uint32_t index = storage->op != EJ_OP_ARRAY
                         ? e->ir->leaves.count
                         : ej_leaf_memory(e->ir->leaves.items, storage->leaf);
    if (!e->alias_tags[index]) {
        LLVMValueRef zero = ej_emit_int(e->i64, 0),
                     root = LLVMMDStringInContext(e->context, "arrays", 6);
        const char *name = ej_arena_format(e->arena, "%8u", index);
        LLVMValueRef type =
            LLVMMDNodeInContext(e->context,
                                (LLVMValueRef[]){LLVMMDStringInContext(e->context, name, 8),
                                                 LLVMMDNodeInContext(e->context, &root, 1), zero},
                                3);
        e->alias_tags[index] =
            LLVMMDNodeInContext(e->context, (LLVMValueRef[]){type, type, zero}, 3);
    }
    return e->alias_tags[index];
}

typedef struct {
    ej_address address;
    LLVMValueRef offset;   /* the part that all lanes share */
    LLVMTypeRef lane_type; /* of the part that they do not */
} address_sum;

static void add_lanes(ej_emitter *e, address_sum *sum, LLVMValueRef offsets) {
    LLVMValueRef *total = &sum->address.offsets;
    *total = *total ? LLVMBuildAdd(e->builder, *total, offsets, "") : offsets;
}

/* Adds `index * scale`. `index` is a scalar with a stride, or a vector; `scale` is an i64. */
static void add_term(ej_emitter *e, address_sum *sum, LLVMValueRef index, int32_t stride,
                     LLVMValueRef scale) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef lanes = NULL;
    if (stride == EJ_VARYING) {
        lanes = LLVMBuildIntCast2(b, index, ej_emit_wide_type(e, sum->lane_type), true, "");
    } else {
        LLVMTypeRef type = LLVMTypeOf(sum->offset);
        LLVMValueRef term = LLVMBuildMul(b, LLVMBuildIntCast2(b, index, type, true, ""),
                                         LLVMBuildTrunc(b, scale, type, ""), "");
        sum->offset = LLVMBuildAdd(b, sum->offset, term, "");
        if (LLVMIsConstant(scale))
            sum->address.step += stride * LLVMConstIntGetSExtValue(scale);
        else if (stride)
            lanes = ej_emit_ramp(e, sum->lane_type, stride);
    }
    if (!lanes) return;
    scale = ej_emit_splat(e, LLVMBuildTrunc(b, scale, sum->lane_type, ""), e->f.lanes);
    add_lanes(e, sum, LLVMBuildMul(b, lanes, scale, ""));
}

static void add_node(ej_emitter *e, address_sum *sum, const ej_node *index, LLVMValueRef scale) {
    if (index) add_term(e, sum, ej_emit_value(e, index), ej_emit_stride(e, index), scale);
}

static void add_contiguous(ej_emitter *e, address_sum *sum, const ej_node *access,
                           const ej_leaf *leaf, const ej_node *component) {
    add_node(e, sum, component, ej_emit_int(e->i64, 1));
    LLVMValueRef scale = ej_emit_int(e->i64, ej_type_components(leaf->type));
    for (uint32_t axis = leaf->ndim; axis-- > 0;) {
        add_node(e, sum, ej_access_index(access, axis), scale);
        if (!axis || (leaf->layout == EJ_LAYOUT_COLUMN && axis + 1 == leaf->ndim)) continue;
        LLVMValueRef extent = ej_emit_fetch(e, e->i32, leaf->offset + ej_slot_extent_offset(axis));
        scale = LLVMBuildMul(e->builder, scale, LLVMBuildZExt(e->builder, extent, e->i64, ""), "");
    }
}

static void add_strided(ej_emitter *e, address_sum *sum, const ej_node *access, const ej_leaf *leaf,
                        const ej_node *component) {
    for (uint32_t axis = 0; axis < leaf->ndim + leaf->type.rank; axis++) {
        LLVMValueRef scale =
            ej_emit_fetch(e, e->i64, leaf->offset + ej_slot_stride_offset(leaf, axis));
        if (leaf->is_planar) /* counted in components */
            scale =
                axis + 1 == leaf->ndim
                    ? ej_emit_int(e->i64, 1)
                    : LLVMBuildExactSDiv(e->builder, scale,
                                         ej_emit_int(e->i64, ej_dtype_bytes(leaf->type.dtype)), "");
        if (axis < leaf->ndim) {
            add_node(e, sum, ej_access_index(access, axis), scale);
            continue;
        }
        int32_t stride = ej_emit_stride(e, component) ? EJ_VARYING : 0;
        LLVMValueRef flat = ej_emit_as(e, component, stride);
        LLVMValueRef index =
            LLVMBuildBinOp(e->builder, axis == leaf->ndim ? LLVMUDiv : LLVMURem, flat,
                           ej_emit_int(LLVMTypeOf(flat), leaf->type.columns), "");
        add_term(e, sum, index, stride, scale);
    }
}

/* Makes a constant component a step of its own from an aligned element, from which LLVM can tell
 * that neighbouring components make one wide access. */
static void step_to_component(ej_emitter *e, ej_address *address, const ej_leaf *leaf,
                              const ej_node *component) {
    size_t offset = (size_t)component->integer * address->alignment;
    size_t multiples = offset | ej_type_bytes(leaf->type) | EJ_DEVICE_ALIGNMENT;
    address->base = ej_emit_offset(e, address->base, offset);
    address->alignment = (uint32_t)(multiples & -multiples);
}

static void add_array(ej_emitter *e, address_sum *sum, const ej_node *access, const ej_leaf *leaf,
                      const ej_node *component) {
    ej_address *address = &sum->address;
    address->base = ej_emit_fetch(e, e->global, leaf->offset);
    address->is_constant = e->target->is_gpu && !leaf->is_written && !leaf->overlap;
    if (leaf->layout > EJ_LAYOUT_COLUMN) sum->offset = LLVMConstNull(sum->lane_type = e->i64);
    if (leaf->layout == EJ_LAYOUT_STRIDED && !leaf->is_planar) {
        address->unit = e->i8;
        if (!e->target->is_gpu) address->alignment = 1;
    }
    (leaf->layout == EJ_LAYOUT_STRIDED ? add_strided : add_contiguous)(e, sum, access, leaf,
                                                                       component);
}

/* With no component, it gives the address of the element, which must be contiguous. */
ej_address ej_emit_address(ej_emitter *e, const ej_node *access, const ej_node *component) {
    const ej_node *storage = ej_access_storage(access);
    address_sum sum = {
        {.unit = ej_emit_memory_type(e, storage->type), .alignment = ej_dtype_bytes(storage->type)},
        LLVMConstNull(e->target->is_gpu ? e->i32 : e->i64), /* a GPU's registers have 32 bits */
        e->i32};
    ej_address *address = &sum.address;
    const ej_leaf *leaf =
        storage->op == EJ_OP_ARRAY ? &e->artifact->leaves.items[storage->leaf] : NULL;
    bool is_aligned = e->target->is_gpu && leaf && leaf->layout != EJ_LAYOUT_STRIDED &&
                      e->artifact->assumes_disjoint && ej_node_is_const(component);
    if (ej_plan_is_local(e->plan, storage)) {
        address->base = e->values[storage->id];
        address->step = ej_emit_copies(e, storage) > 1;
        add_node(e, &sum, component, ej_emit_int(e->i64, ej_emit_copies(e, storage)));
    } else if (!leaf) {
        address->base = storage->op == EJ_OP_VAR
                            ? ej_emit_block_address(e, e->plan->split.cells[storage->id])
                            : ej_emit_shared_memory(e, e->plan->grids.shared_offsets[storage->id]);
        add_node(e, &sum, component, ej_emit_int(e->i64, 1));
    } else {
        add_array(e, &sum, access, leaf, is_aligned ? NULL : component);
    }
    if (!ej_plan_is_local(e->plan, storage)) address->alias_tag = alias_tag(e, storage);
    address->base = LLVMBuildGEP2(e->builder, address->unit, address->base, &sum.offset, 1, "");
    address->first = sum.offset;
    if (is_aligned) step_to_component(e, address, leaf, component);
    if (address->offsets && address->step) {
        add_lanes(e, &sum, ej_emit_ramp(e, sum.lane_type, address->step));
        address->step = 0;
    }
    return *address;
}

LLVMValueRef ej_emit_lane_offsets(ej_emitter *e, const ej_address *address) {
    if (address->offsets) return address->offsets;
    bool fits =
        address->step > INT32_MIN / EJ_MAX_LANES && address->step < INT32_MAX / EJ_MAX_LANES;
    return ej_emit_ramp(e, fits ? e->i32 : e->i64, address->step);
}

LLVMValueRef ej_emit_pointers(ej_emitter *e, const ej_address *address) {
    LLVMValueRef offsets = ej_emit_lane_offsets(e, address);
    return LLVMBuildGEP2(e->builder, address->unit, address->base, &offsets, 1, "");
}

uint32_t ej_emit_copies(const ej_emitter *e, const ej_node *variable) {
    return ej_emit_stride(e, variable) ? e->f.lanes : 1;
}
