/* The emitter's vocabulary: types, constants, values across lanes, masks, variables and calls. */
#include <string.h>

#include "compiler/llvm/emit/value.h"

/* ---- Types and constants ---- */

LLVMTypeRef ej_emit_type(const ej_emitter *e, ej_dtype dtype) {
    if (dtype == EJ_F16) return LLVMHalfTypeInContext(e->context);
    if (dtype == EJ_F32) return LLVMFloatTypeInContext(e->context);
    if (dtype == EJ_F64) return LLVMDoubleTypeInContext(e->context);
    return LLVMIntTypeInContext(e->context, ej_dtype_bits(dtype));
}

LLVMTypeRef ej_emit_wide_type(const ej_emitter *e, LLVMTypeRef scalar) {
    return e->f.lanes > 1 ? LLVMVectorType(scalar, e->f.lanes) : scalar;
}

LLVMTypeRef ej_emit_node_type(const ej_emitter *e, ej_dtype dtype, int32_t stride) {
    LLVMTypeRef scalar = ej_emit_type(e, dtype);
    return stride == EJ_VARYING ? ej_emit_wide_type(e, scalar) : scalar;
}

static uint32_t type_length(LLVMTypeRef type) {
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetVectorSize(type) : 0;
}

static LLVMTypeRef scalar_of(LLVMTypeRef type) {
    return type_length(type) ? LLVMGetElementType(type) : type;
}

uint32_t ej_emit_length(LLVMValueRef value) { return type_length(LLVMTypeOf(value)); }

LLVMTypeRef ej_emit_type_like(LLVMValueRef shape, LLVMTypeRef scalar) {
    uint32_t length = ej_emit_length(shape);
    return length ? LLVMVectorType(scalar, length) : scalar;
}

static LLVMValueRef repeat(LLVMTypeRef type, LLVMValueRef constant) {
    LLVMValueRef items[EJ_MAX_LANES];
    for (uint32_t i = 0; i < type_length(type); i++) items[i] = constant;
    return type_length(type) ? LLVMConstVector(items, type_length(type)) : constant;
}

LLVMValueRef ej_emit_int(LLVMTypeRef type, int64_t value) {
    uint64_t bits = (uint64_t)value & (UINT64_MAX >> (64 - LLVMGetIntTypeWidth(scalar_of(type))));
    return repeat(type, LLVMConstInt(scalar_of(type), bits, false));
}

LLVMValueRef ej_emit_real(LLVMTypeRef type, double value) {
    return repeat(type, LLVMConstReal(scalar_of(type), value));
}

LLVMValueRef ej_emit_ramp(const ej_emitter *e, LLVMTypeRef scalar, int64_t step) {
    LLVMValueRef items[EJ_MAX_LANES];
    for (uint32_t i = 0; i < e->f.lanes; i++) items[i] = ej_emit_int(scalar, step * i);
    return LLVMConstVector(items, e->f.lanes);
}

/* ---- The argument block ---- */

LLVMValueRef ej_emit_offset(ej_emitter *e, LLVMValueRef pointer, size_t offset) {
    LLVMValueRef index = ej_emit_int(e->i64, (int64_t)offset);
    return LLVMBuildInBoundsGEP2(e->builder, e->i8, pointer, &index, 1, "");
}

LLVMValueRef ej_emit_block_address(ej_emitter *e, size_t offset) {
    if (!e->target->is_gpu) return ej_emit_offset(e, e->f.block, offset);
    if (offset - EJ_HEADER(launch) < ej_parameter_bytes(e->artifact))
        return ej_emit_offset(e, e->f.block, offset - EJ_HEADER(launch));
    return ej_emit_offset(e, ej_emit_fetch(e, e->global, EJ_HEADER(launch.state)), offset);
}

LLVMValueRef ej_emit_fetch(ej_emitter *e, LLVMTypeRef type, size_t offset) {
    LLVMValueRef load = LLVMBuildLoad2(e->builder, type, ej_emit_block_address(e, offset), "");
    ej_emit_metadata(e, load, "invariant.load", LLVMMDNodeInContext(e->context, NULL, 0));
    return load;
}

void ej_emit_deposit(ej_emitter *e, LLVMValueRef value, size_t offset) {
    LLVMBuildStore(e->builder, ej_emit_to_memory(e, value), ej_emit_block_address(e, offset));
}

LLVMTypeRef ej_emit_memory_type(const ej_emitter *e, ej_dtype dtype) {
    return dtype == EJ_U1 ? e->i8 : ej_emit_type(e, dtype);
}

LLVMValueRef ej_emit_to_memory(ej_emitter *e, LLVMValueRef value) {
    if (scalar_of(LLVMTypeOf(value)) != e->i1) return value;
    return LLVMBuildZExt(e->builder, value, ej_emit_type_like(value, e->i8), "");
}

LLVMValueRef ej_emit_from_memory(ej_emitter *e, LLVMValueRef value, ej_dtype dtype) {
    return dtype == EJ_U1 ? LLVMBuildIsNotNull(e->builder, value, "") : value;
}

/* ---- Values ---- */

int32_t ej_emit_stride(const ej_emitter *e, const ej_node *node) {
    return e->f.lanes > 1 ? ej_lanes_stride(e->analysis, node) : 0;
}

LLVMValueRef ej_emit_value(ej_emitter *e, const ej_node *node) {
    node = ej_known_extent(e->ir, node);
    if (ej_node_is_const(node)) {
        LLVMTypeRef type = ej_emit_type(e, node->type);
        return ej_dtype_is_float(node->type) ? ej_emit_real(type, node->real)
                                             : ej_emit_int(type, node->integer);
    }
    uint32_t offset = e->plan->split.cells[node->id];
    if (node->op == EJ_OP_SEED)
        offset = EJ_HEADER(launch.seed);
    else if (ej_node_is_floating(node))
        offset = ej_leaf_node_offset(e->artifact, node);
    else if (e->plan->split.owners[node->id] == e->f.task)
        return e->values[node->id];
    return ej_emit_from_memory(e, ej_emit_fetch(e, ej_emit_memory_type(e, node->type), offset),
                               node->type);
}

LLVMValueRef ej_emit_slice(ej_emitter *e, LLVMValueRef a, LLVMValueRef b, int first, int step,
                           uint32_t count) {
    LLVMValueRef *picks = EJ_NEW(e->arena, LLVMValueRef, count);
    for (uint32_t i = 0; i < count; i++) picks[i] = ej_emit_int(e->i32, first + step * (int64_t)i);
    return LLVMBuildShuffleVector(e->builder, a, b ? b : LLVMGetPoison(LLVMTypeOf(a)),
                                  LLVMConstVector(picks, count), "");
}

/* Each shuffle brings in what one more vector has, and the first what two have. */
LLVMValueRef ej_emit_pick(ej_emitter *e, const LLVMValueRef *vectors, uint32_t count,
                          const int *picks) {
    int lanes = (int)e->f.lanes, places[EJ_MAX_LANES];
    LLVMValueRef result = NULL, choices[EJ_MAX_LANES];
    for (int i = 0; i < lanes; i++) places[i] = -1;
    for (int k = 0; k < (int)count; k++) {
        bool is_used = false;
        for (int i = 0; i < lanes; i++) {
            if (picks[i] < 0 || picks[i] / lanes != k) continue;
            places[i] = picks[i] % lanes + (result ? lanes : 0);
            is_used = true;
        }
        bool is_first = is_used && !result;
        if (is_first) result = vectors[k];
        if (!result || (k + 1 < (int)count && (!is_used || is_first))) continue;
        for (int i = 0; i < lanes; i++) {
            choices[i] = places[i] < 0 ? LLVMGetPoison(e->i32) : ej_emit_int(e->i32, places[i]);
            if (places[i] >= 0) places[i] = i;
        }
        result = LLVMBuildShuffleVector(e->builder, result, vectors[k],
                                        LLVMConstVector(choices, (unsigned)lanes), "");
    }
    return result ?: vectors[0];
}

LLVMValueRef ej_emit_concatenate(ej_emitter *e, LLVMValueRef *parts, uint32_t count) {
    for (; count > 1; count = (count + 1) / 2)
        for (uint32_t i = 0; i < count; i += 2)
            parts[i / 2] = ej_emit_slice(e, parts[i], i + 1 < count ? parts[i + 1] : NULL, 0, 1,
                                         2 * ej_emit_length(parts[i]));
    return parts[0];
}

LLVMValueRef ej_emit_splat(ej_emitter *e, LLVMValueRef scalar, uint32_t length) {
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), length));
    LLVMValueRef first =
        LLVMBuildInsertElement(e->builder, empty, scalar, ej_emit_int(e->i32, 0), "");
    return LLVMBuildShuffleVector(e->builder, first, empty,
                                  LLVMConstNull(LLVMVectorType(e->i32, length)), "");
}

LLVMValueRef ej_emit_wide(ej_emitter *e, const ej_node *node) {
    LLVMValueRef value = ej_emit_value(e, node);
    int32_t stride = ej_emit_stride(e, node);
    if (e->f.lanes == 1 || stride == EJ_VARYING) return value;
    LLVMValueRef same = ej_emit_splat(e, value, e->f.lanes);
    return stride ? LLVMBuildAdd(e->builder, same, ej_emit_ramp(e, LLVMTypeOf(value), stride), "")
                  : same;
}

LLVMValueRef ej_emit_as(ej_emitter *e, const ej_node *node, int32_t stride) {
    return stride == EJ_VARYING ? ej_emit_wide(e, node) : ej_emit_value(e, node);
}

LLVMValueRef ej_emit_opaque(ej_emitter *e, LLVMValueRef value) {
    LLVMTypeRef given = LLVMTypeOf(value), type = given;
    uint32_t length = ej_emit_length(value);
    if (length && LLVMGetTypeKind(LLVMGetElementType(type)) == LLVMIntegerTypeKind)
        type = LLVMVectorType(ej_emit_type(e, EJ_F32),
                              length * LLVMGetIntTypeWidth(LLVMGetElementType(type)) / 32);
    value = LLVMBuildBitCast(e->builder, value, type, "");
    value = ej_emit_intrinsic(e, "llvm.arithmetic.fence", &type, 1, &value, 1);
    return LLVMBuildBitCast(e->builder, value, given, "");
}

/* ---- Masks ---- */

LLVMValueRef ej_emit_mask(const ej_emitter *e) {
    return e->f.mask ? e->f.mask : LLVMConstAllOnes(ej_emit_wide_type(e, e->i1));
}

LLVMValueRef ej_emit_first_of(ej_emitter *e, LLVMValueRef on, uint32_t length) {
    LLVMValueRef *numbers = EJ_NEW(e->arena, LLVMValueRef, length);
    for (uint32_t i = 0; i < length; i++) numbers[i] = ej_emit_int(e->i32, i);
    return LLVMBuildICmp(e->builder, LLVMIntSLT, LLVMConstVector(numbers, length),
                         ej_emit_splat(e, on, length), "");
}

LLVMValueRef ej_emit_within_mask(ej_emitter *e, LLVMValueRef lanes) {
    return e->f.mask ? LLVMBuildAnd(e->builder, e->f.mask, lanes, "") : lanes;
}

static LLVMValueRef packed(ej_emitter *e, LLVMValueRef mask) {
    return LLVMBuildBitCast(e->builder, mask, LLVMIntTypeInContext(e->context, e->f.lanes), "");
}

LLVMValueRef ej_emit_mask_bits(ej_emitter *e, LLVMValueRef mask) {
    return LLVMBuildZExt(e->builder, packed(e, mask), e->f.lanes > 32 ? e->i64 : e->i32, "");
}

LLVMValueRef ej_emit_any(ej_emitter *e, LLVMValueRef mask) {
    return LLVMBuildIsNotNull(e->builder, packed(e, mask), "");
}

LLVMValueRef ej_emit_lane(ej_emitter *e, LLVMValueRef bits, bool last) {
    LLVMValueRef arguments[] = {bits, ej_emit_int(e->i1, 1)};
    LLVMTypeRef type = LLVMTypeOf(bits);
    LLVMValueRef zeros = LLVMBuildTrunc(
        e->builder, ej_emit_intrinsic(e, last ? "llvm.ctlz" : "llvm.cttz", &type, 1, arguments, 2),
        e->i32, "");
    if (!last) return zeros;
    return LLVMBuildSub(e->builder, ej_emit_int(e->i32, LLVMGetIntTypeWidth(type) - 1), zeros, "");
}

ej_lane_loop ej_emit_begin_lanes(ej_emitter *e) {
    LLVMValueRef bits = ej_emit_mask_bits(e, ej_emit_mask(e));
    ej_lane_loop loop = {.pending = ej_emit_spill(e, bits), ej_emit_label(e, "lane")};
    ej_emit_fall_into(e, loop.start);
    loop.lane = ej_emit_lane(e, ej_emit_get(e, loop.pending, LLVMTypeOf(bits)), false);
    return loop;
}

void ej_emit_end_lanes(ej_emitter *e, const ej_lane_loop *loop) {
    LLVMTypeRef type = LLVMGetAllocatedType(loop->pending);
    LLVMValueRef bits = ej_emit_get(e, loop->pending, type);
    bits = LLVMBuildAnd(e->builder, bits, LLVMBuildSub(e->builder, bits, ej_emit_int(type, 1), ""),
                        "");
    ej_emit_set(e, loop->pending, bits);
    ej_emit_guard(e, LLVMBuildIsNull(e->builder, bits, ""), loop->start);
}

/* ---- Variables ---- */

/* Without mask registers, LLVM carries a vector of i1 between basic blocks packed into narrow
 * lanes, and unpacks it at every use. As i32 lanes, it is what comparisons give and blends take. */
static LLVMTypeRef kept_type(const ej_emitter *e, LLVMTypeRef type) {
    bool widens = type_length(type) && scalar_of(type) == e->i1 && !e->target->has_mask_registers;
    return widens ? LLVMVectorType(e->i32, type_length(type)) : type;
}

LLVMValueRef ej_emit_variable(ej_emitter *e, LLVMTypeRef type) {
    return LLVMBuildAlloca(e->prologue, kept_type(e, type), "");
}

LLVMValueRef ej_emit_get(ej_emitter *e, LLVMValueRef variable, LLVMTypeRef type) {
    LLVMTypeRef kept = kept_type(e, type);
    LLVMValueRef value = LLVMBuildLoad2(e->builder, kept, variable, "");
    return kept == type ? value
                        : LLVMBuildICmp(e->builder, LLVMIntSLT, value, LLVMConstNull(kept), "");
}

void ej_emit_set(ej_emitter *e, LLVMValueRef variable, LLVMValueRef value) {
    LLVMTypeRef kept = kept_type(e, LLVMTypeOf(value));
    if (kept != LLVMTypeOf(value)) value = LLVMBuildSExt(e->builder, value, kept, "");
    LLVMBuildStore(e->builder, value, variable);
}

/* ---- Basic blocks ---- */

LLVMValueRef ej_emit_spill(ej_emitter *e, LLVMValueRef value) {
    LLVMValueRef variable = ej_emit_variable(e, LLVMTypeOf(value));
    ej_emit_set(e, variable, value);
    return variable;
}

LLVMBasicBlockRef ej_emit_label(ej_emitter *e, const char *name) {
    return LLVMAppendBasicBlockInContext(e->context, e->f.function, name);
}

void ej_emit_move_to(ej_emitter *e, LLVMBasicBlockRef label) {
    LLVMMoveBasicBlockAfter(label, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, label);
}

void ej_emit_guard(ej_emitter *e, LLVMValueRef condition, LLVMBasicBlockRef otherwise) {
    LLVMBasicBlockRef next = ej_emit_label(e, "");
    LLVMBuildCondBr(e->builder, condition, next, otherwise);
    ej_emit_move_to(e, next);
}

LLVMBasicBlockRef ej_emit_branch_aside(ej_emitter *e, LLVMValueRef condition) {
    LLVMBasicBlockRef next = ej_emit_label(e, ""), aside = ej_emit_label(e, "aside");
    LLVMMoveBasicBlockAfter(next, LLVMGetInsertBlock(e->builder));
    LLVMValueRef weights[] = {LLVMMDStringInContext(e->context, "branch_weights", 14),
                              ej_emit_int(e->i32, 1), ej_emit_int(e->i32, 1 << 20)};
    ej_emit_metadata(e, LLVMBuildCondBr(e->builder, condition, aside, next), "prof",
                     LLVMMDNodeInContext(e->context, weights, 3));
    LLVMPositionBuilderAtEnd(e->builder, aside);
    return next;
}

void ej_emit_rejoin(ej_emitter *e, LLVMBasicBlockRef next) {
    LLVMBuildBr(e->builder, next);
    LLVMPositionBuilderAtEnd(e->builder, next);
}

void ej_emit_jump(ej_emitter *e, LLVMBasicBlockRef label) {
    if (!LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(e->builder)))
        LLVMBuildBr(e->builder, label);
}

void ej_emit_fall_into(ej_emitter *e, LLVMBasicBlockRef label) {
    ej_emit_jump(e, label);
    ej_emit_move_to(e, label);
}

/* ---- Calls ---- */

LLVMAttributeRef ej_emit_attribute(const ej_emitter *e, const char *name, uint64_t value) {
    return LLVMCreateEnumAttribute(e->context, LLVMGetEnumAttributeKindForName(name, strlen(name)),
                                   value);
}

void ej_emit_text_attribute(const ej_emitter *e, LLVMAttributeIndex index, const char *name,
                            const char *value) {
    LLVMAddAttributeAtIndex(e->f.function, index,
                            LLVMCreateStringAttribute(e->context, name, (unsigned)strlen(name),
                                                      value, (unsigned)strlen(value)));
}

void ej_emit_metadata(const ej_emitter *e, LLVMValueRef instruction, const char *kind,
                      LLVMValueRef node) {
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(e->context, kind, (unsigned)strlen(kind)),
                    node);
}

LLVMValueRef ej_emit_call(ej_emitter *e, const char *name, LLVMTypeRef result,
                          LLVMValueRef *arguments, uint32_t count) {
    LLVMValueRef function = LLVMGetNamedFunction(e->module, name);
    if (!function) {
        LLVMTypeRef *types = EJ_NEW(e->arena, LLVMTypeRef, count);
        for (uint32_t i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
        function = LLVMAddFunction(e->module, name, LLVMFunctionType(result, types, count, false));
    }
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, arguments, count,
                          "");
}

LLVMValueRef ej_emit_intrinsic(ej_emitter *e, const char *name, LLVMTypeRef *overloads,
                               uint32_t overload_count, LLVMValueRef *arguments, uint32_t count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(e->module, id, overloads, overload_count);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, arguments, count,
                          "");
}
