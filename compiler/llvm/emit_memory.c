/* Variables, loads and stores. An access whose lanes are a constant distance apart is a plain
 * vector access, shuffled if the distance is not one; only the rest gather and scatter. */
#include "compiler/llvm/emit.h"

/* The most components from one lane to the next that one wide access spans. A gather costs about as
 * much as 16 shuffles, and the components of an element share their wide load. */
enum { MOST_ELEMENT_SPAN = 16, MOST_LONE_SPAN = 4 };

bool ej_emit_is_local(const ej_emitter *e, const ej_node *storage) {
    return storage->op == EJ_OP_VAR && !e->split.cells[storage->id];
}

static bool is_register(const ej_emitter *e, const ej_node *storage) {
    return ej_emit_is_local(e, storage) && storage->position == 1;
}

/* A varying array keeps the lanes of each component together. */
static uint32_t copies_of(const ej_emitter *e, const ej_node *variable) {
    return ej_emit_stride(e, variable) ? e->f.lanes : 1;
}

LLVMValueRef ej_emit_var(ej_emitter *e, const ej_node *node) {
    if (is_register(e, node)) {
        LLVMTypeRef type = ej_emit_node_type(e, node->type, ej_emit_stride(e, node));
        LLVMValueRef variable = ej_emit_variable(e, type);
        ej_emit_set(e, variable, LLVMConstNull(type));
        return variable;
    }
    uint32_t count = node->position * copies_of(e, node), size = ej_dtype_bytes(node->type);
    LLVMValueRef memory;
    if (ej_emit_is_local(e, node)) {
        memory = ej_emit_variable(e, LLVMArrayType2(ej_emit_memory_type(e, node->type), count));
        LLVMSetAlignment(memory, EJ_MIN(size * copies_of(e, node), 64));
    } else {
        memory = ej_emit_block_address(e, e->split.cells[node->id]);
    }
    LLVMBuildMemSet(e->builder, memory, ej_emit_int(e->i8, 0),
                    ej_emit_int(e->i64, (int64_t)count * size), size);
    return memory;
}

/* ---- Addresses ---- */

/* Arrays that do not overlap are given distinct types for LLVM's type-based alias analysis, which
 * takes one node each where scopes would take a list of all the others. */
static LLVMValueRef alias_tag(ej_emitter *e, const ej_node *storage) {
    uint32_t index = storage->op != EJ_OP_ARRAY  ? e->ir->leaves.count
                     : e->ir->arrays_may_overlap ? 0
                                                 : storage->leaf;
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
        if (!axis) break;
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
    address->is_constant = e->is_cuda && !leaf->is_written && !e->ir->arrays_may_overlap;
    if (leaf->layout != EJ_LAYOUT_COMPACT) sum->offset = LLVMConstNull(sum->lane_type = e->i64);
    if (leaf->layout == EJ_LAYOUT_STRIDED && !leaf->is_planar) {
        address->unit = e->i8;
        if (!e->is_cuda) address->alignment = 1;
    }
    (leaf->layout == EJ_LAYOUT_STRIDED ? add_strided : add_contiguous)(e, sum, access, leaf,
                                                                       component);
}

/* With no component, it gives the address of the element, which must be contiguous. */
ej_address ej_emit_address(ej_emitter *e, const ej_node *access, const ej_node *component) {
    const ej_node *storage = ej_access_storage(access);
    address_sum sum = {
        {.unit = ej_emit_memory_type(e, storage->type), .alignment = ej_dtype_bytes(storage->type)},
        LLVMConstNull(e->is_cuda ? e->i32 : e->i64), /* a GPU's registers have 32 bits */
        e->i32};
    ej_address *address = &sum.address;
    const ej_leaf *leaf =
        storage->op == EJ_OP_ARRAY ? &e->artifact->leaves.items[storage->leaf] : NULL;
    bool is_aligned = e->is_cuda && leaf && leaf->layout != EJ_LAYOUT_STRIDED &&
                      !e->ir->arrays_may_overlap && ej_node_is_const(component);
    if (ej_emit_is_local(e, storage)) {
        address->base = e->values[storage->id];
        address->step = copies_of(e, storage) > 1;
        add_node(e, &sum, component, ej_emit_int(e->i64, copies_of(e, storage)));
    } else if (!leaf) {
        address->base = storage->op == EJ_OP_VAR
                            ? ej_emit_block_address(e, e->split.cells[storage->id])
                            : ej_emit_shared_memory(e, e->grids.shared_offsets[storage->id]);
        add_node(e, &sum, component, ej_emit_int(e->i64, 1));
    } else {
        add_array(e, &sum, access, leaf, is_aligned ? NULL : component);
    }
    if (!ej_emit_is_local(e, storage)) address->alias_tag = alias_tag(e, storage);
    address->base = LLVMBuildGEP2(e->builder, address->unit, address->base, &sum.offset, 1, "");
    if (is_aligned) step_to_component(e, address, leaf, component);
    if (address->offsets && address->step) {
        add_lanes(e, &sum, ej_emit_ramp(e, sum.lane_type, address->step));
        address->step = 0;
    }
    return *address;
}

LLVMValueRef ej_emit_pointers(ej_emitter *e, const ej_address *address) {
    LLVMValueRef offsets = address->offsets;
    if (!offsets) {
        bool fits =
            address->step > INT32_MIN / EJ_MAX_LANES && address->step < INT32_MAX / EJ_MAX_LANES;
        offsets = ej_emit_ramp(e, fits ? e->i32 : e->i64, address->step);
    }
    return LLVMBuildGEP2(e->builder, address->unit, address->base, &offsets, 1, "");
}

/* ---- Moving data ---- */

/* Loads a value of `type`, or else stores `value`, at one pointer or at a vector of them. */
static LLVMValueRef transfer(ej_emitter *e, const ej_address *address, LLVMValueRef pointer,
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
    return done;
}

/* Where masked accesses are not instructions, LLVM emits a branch for each component. */
static bool has_masked_access(const ej_emitter *e, ej_dtype dtype) {
    ej_cpu_target target = e->options->cpu_target;
    return target == EJ_CPU_AVX512 || (target == EJ_CPU_AVX2 && ej_dtype_bytes(dtype) >= 4);
}

/* Lays out `count` vectors, one after another in `parts`, as lanes that are `span` apart. What lies
 * between them is zero. With a negative span, the last lane comes first. */
static LLVMValueRef spread(ej_emitter *e, LLVMValueRef parts, uint32_t count, int span) {
    uint32_t lanes = e->f.lanes, size = (uint32_t)(span < 0 ? -span : span);
    LLVMValueRef picks[EJ_MAX_LANES * MOST_ELEMENT_SPAN];
    for (uint32_t i = 0; i < lanes * size; i++) {
        uint32_t lane = span < 0 ? lanes - 1 - i / size : i / size, part = i % size;
        picks[i] = ej_emit_int(e->i32, part < count ? part * lanes + lane : ej_emit_length(parts));
    }
    return LLVMBuildShuffleVector(e->builder, parts, LLVMConstNull(LLVMTypeOf(parts)),
                                  LLVMConstVector(picks, lanes * size), "");
}

/* Loads, or stores `parts`: `count` neighbouring components for each lane, in one wide access. */
static LLVMValueRef transfer_wide(ej_emitter *e, const ej_address *address, LLVMValueRef *parts,
                                  uint32_t count) {
    int span = (int)address->step;
    uint32_t size = (uint32_t)(span < 0 ? -span : span);
    LLVMValueRef pointer = address->base, mask = NULL, value = NULL;
    if (span < 0) {
        LLVMValueRef back = ej_emit_int(e->i64, (int64_t)span * (e->f.lanes - 1));
        pointer = LLVMBuildGEP2(e->builder, address->unit, pointer, &back, 1, "");
    }
    if (e->f.mask || count < size) {
        LLVMValueRef masks[MOST_ELEMENT_SPAN];
        for (uint32_t i = 0; i < count; i++) masks[i] = ej_emit_mask(e);
        mask = span == 1 ? masks[0] : spread(e, ej_emit_concatenate(e, masks, count), count, span);
    }
    if (parts)
        value = span == 1 ? parts[0] : spread(e, ej_emit_concatenate(e, parts, count), count, span);
    return transfer(e, address, pointer, mask, LLVMVectorType(address->unit, e->f.lanes * size),
                    value);
}

static bool is_near(const ej_emitter *e, const ej_address *address, ej_dtype dtype) {
    int64_t span = address->step < 0 ? -address->step : address->step;
    return span == 1 || (span && span <= MOST_LONE_SPAN && has_masked_access(e, dtype));
}

/* The number of components in the element, if neighbouring lanes take neighbouring elements and
 * those are worth moving whole; else 0. */
static uint32_t whole_element(const ej_emitter *e, const ej_node *access) {
    const ej_node *storage = ej_access_storage(access);
    if (storage->op != EJ_OP_ARRAY || !ej_node_is_const(ej_access_component(access))) return 0;
    const ej_leaf *leaf = &e->artifact->leaves.items[storage->leaf];
    uint32_t count = ej_type_components(leaf->type);
    if (count < 2 || count > MOST_ELEMENT_SPAN || !leaf->ndim ||
        leaf->layout == EJ_LAYOUT_STRIDED || (e->f.mask && !has_masked_access(e, storage->type)))
        return 0;
    for (uint32_t axis = 0; axis < leaf->ndim; axis++)
        if (ej_emit_stride(e, ej_access_index(access, axis)) != (axis + 1 == leaf->ndim)) return 0;
    return count;
}

static LLVMValueRef load_memory(ej_emitter *e, const ej_node *node) {
    const ej_node *component = ej_access_component(node);
    uint32_t lanes = e->f.lanes, count = whole_element(e, node);
    ej_address address = ej_emit_address(e, node, count ? NULL : component);
    LLVMTypeRef type = ej_emit_memory_type(e, node->type);
    if (count)
        return ej_emit_slice(e, transfer_wide(e, &address, NULL, count), NULL,
                             (int)component->integer, (int)count, lanes);
    if (is_near(e, &address, node->type)) {
        int span = (int)address.step;
        LLVMValueRef wide = transfer_wide(e, &address, NULL, 1);
        return span == 1 ? wide
                         : ej_emit_slice(e, wide, NULL, span < 0 ? -span * (int)(lanes - 1) : 0,
                                         span, lanes);
    }
    if (!ej_emit_stride(e, node)) return transfer(e, &address, address.base, NULL, type, NULL);
    return transfer(e, &address, ej_emit_pointers(e, &address), ej_emit_mask(e),
                    ej_emit_wide_type(e, type), NULL);
}

LLVMValueRef ej_emit_load(ej_emitter *e, const ej_node *node) {
    const ej_node *storage = ej_access_storage(node);
    if (!is_register(e, storage)) return ej_emit_from_memory(e, load_memory(e, node), node->type);
    return ej_emit_get(e, e->values[storage->id],
                       ej_emit_node_type(e, node->type, ej_emit_stride(e, node)));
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
        transfer(e, &address, address.base, NULL, NULL, value);
    } else if (is_near(e, &address, stored->type)) {
        transfer_wide(e, &address, &value, 1);
    } else {
        transfer(e, &address, ej_emit_pointers(e, &address), ej_emit_mask(e), NULL, value);
    }
}

static bool stores_component(const ej_node *node, const ej_node *first, uint32_t component) {
    return node->op == EJ_OP_STORE && ej_access_same_element(first, node) &&
           ej_node_is_const(ej_access_component(node)) &&
           ej_access_component(node)->integer == component;
}

uint32_t ej_emit_stores(ej_emitter *e, ej_node *const *nodes, uint32_t count) {
    uint32_t wanted = whole_element(e, nodes[0]), found = 0;
    while (found < EJ_MIN(wanted, count) && stores_component(nodes[found], nodes[0], found))
        found++;
    if (!wanted || found < wanted) {
        if (is_register(e, ej_access_storage(nodes[0])))
            store_register(e, nodes[0]);
        else
            store_memory(e, nodes[0]);
        return 1;
    }
    LLVMValueRef parts[MOST_ELEMENT_SPAN];
    for (uint32_t i = 0; i < found; i++)
        parts[i] = ej_emit_to_memory(e, ej_emit_wide(e, ej_access_value(nodes[i])));
    ej_address address = ej_emit_address(e, nodes[0], NULL);
    transfer_wide(e, &address, parts, found);
    return found;
}
