/* The run-time test of a `turns`: see compiler/passes/take_turns.c. */
#include <stdlib.h>

#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/control.h"

/* Keys that both gain `stride` from lane to lane meet at one distance, which their difference
 * tells. Two lanes are that far apart if the mask overlaps itself when it is shifted so far. */
static LLVMValueRef meet_at_distance(ej_emitter *e, ej_node *const *keys, int32_t stride) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef gap = LLVMBuildSub(b, ej_emit_value(e, keys[0]), ej_emit_value(e, keys[1]), "");
    gap = ej_emit_operation(e, EJ_OP_ABS, EJ_I32, gap, NULL);
    LLVMValueRef step = ej_emit_int(e->i32, abs(stride)),
                 distance = LLVMBuildUDiv(b, gap, step, "");
    LLVMValueRef is_whole = LLVMBuildIsNull(b, LLVMBuildURem(b, gap, step, ""), "");
    LLVMValueRef is_near =
        LLVMBuildICmp(b, LLVMIntULT, LLVMBuildSub(b, distance, ej_emit_int(e->i32, 1), ""),
                      ej_emit_int(e->i32, e->f.lanes - 1), "");
    LLVMValueRef on = ej_emit_mask_bits(e, ej_emit_mask(e));
    LLVMValueRef shifted =
        ej_emit_operation(e, EJ_OP_SHR, LLVMTypeOf(on) == e->i32 ? EJ_U32 : EJ_U64, on,
                          LLVMBuildZExt(b, distance, LLVMTypeOf(on), ""));
    LLVMValueRef are_on = LLVMBuildIsNotNull(b, LLVMBuildAnd(b, on, shifted, ""), "");
    return LLVMBuildAnd(b, LLVMBuildAnd(b, is_whole, is_near, ""), are_on, "");
}

/* A lane that is off gets a key of its own, which is unlikely to equal any other. */
static LLVMValueRef keys_of_lanes(ej_emitter *e, const ej_node *key) {
    LLVMValueRef keys = ej_emit_wide(e, key);
    if (!e->f.mask) return keys;
    LLVMValueRef spare = LLVMBuildAdd(e->builder, ej_emit_int(LLVMTypeOf(keys), INT32_MIN),
                                      ej_emit_ramp(e, e->i32, 1), "");
    return LLVMBuildSelect(e->builder, e->f.mask, keys, spare, "");
}

/* Compares the first key with each rotation of the second. A key against itself needs only half. */
static LLVMValueRef meet_anywhere(ej_emitter *e, ej_node *const *keys) {
    LLVMValueRef first = keys_of_lanes(e, keys[0]), second = keys_of_lanes(e, keys[1]);
    LLVMValueRef equal = LLVMConstNull(ej_emit_wide_type(e, e->i1));
    uint32_t rotations = keys[0] == keys[1] ? e->f.lanes / 2 : e->f.lanes - 1;
    for (uint32_t by = 1; by <= rotations; by++) {
        LLVMValueRef rotated = ej_emit_slice(e, second, second, (int)by, 1, e->f.lanes);
        equal = LLVMBuildOr(e->builder, LLVMBuildICmp(e->builder, LLVMIntEQ, first, rotated, ""),
                            equal, "");
    }
    return ej_emit_any(e, equal);
}

static LLVMValueRef pair_meets(ej_emitter *e, ej_node *const *keys) {
    int32_t stride = ej_emit_stride(e, keys[0]), other = ej_emit_stride(e, keys[1]);
    if (stride && other)
        return stride == other && stride != EJ_VARYING ? meet_at_distance(e, keys, stride)
                                                       : meet_anywhere(e, keys);
    LLVMValueRef equal = LLVMBuildICmp(e->builder, LLVMIntEQ, ej_emit_wide(e, keys[0]),
                                       ej_emit_wide(e, keys[1]), "");
    return ej_emit_any(e, ej_emit_within_mask(e, equal));
}

LLVMValueRef ej_emit_keys_meet(ej_emitter *e, const ej_node *turns) {
    LLVMValueRef any = ej_emit_int(e->i1, 0);
    for (uint32_t i = 0; i < turns->operand_count; i += 2)
        any = LLVMBuildOr(e->builder, pair_meets(e, turns->operands + i), any, "");
    return any;
}
