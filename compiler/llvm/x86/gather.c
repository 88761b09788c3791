/* Gathers that x64 lacks, or does faster in pieces. */
#include "compiler/llvm/emit/address.h"
#include "compiler/llvm/emit/memory.h"
#include "compiler/llvm/x86/x86.h"

/* There is no gather of less than 32 bits. So each lane takes the aligned word that holds its
 * value, which cannot cross into another page. */
LLVMValueRef ej_emit_gather_from_words(ej_emitter *e, const ej_address *address) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef offsets = ej_emit_lane_offsets(e, address);
    LLVMTypeRef type = LLVMTypeOf(offsets), words = ej_emit_wide_type(e, e->i32);
    int64_t size = address->alignment;
    LLVMValueRef within = ej_emit_int(type, 4 / size - 1), to_words = ej_emit_int(type, 3 - size);
    LLVMValueRef skew = LLVMBuildAnd(b, LLVMBuildPtrToInt(b, address->base, e->i64, ""),
                                     ej_emit_int(e->i64, 3), "");
    LLVMValueRef back = LLVMBuildNeg(b, skew, "");
    LLVMValueRef base = LLVMBuildGEP2(b, e->i8, address->base, &back, 1, "");
    skew = LLVMBuildTrunc(b, LLVMBuildUDiv(b, skew, ej_emit_int(e->i64, size), ""),
                          LLVMGetElementType(type), "");
    LLVMValueRef rest = LLVMBuildAdd(b, LLVMBuildAnd(b, offsets, within, ""),
                                     ej_emit_splat(e, skew, e->f.lanes), "");
    offsets = LLVMBuildAdd(b, LLVMBuildAShr(b, offsets, to_words, ""),
                           LLVMBuildLShr(b, rest, to_words, ""), "");
    LLVMValueRef loaded = ej_emit_transfer(
        e, address, LLVMBuildGEP2(b, e->i32, base, &offsets, 1, ""), ej_emit_mask(e), words, NULL);
    LLVMValueRef shift =
        LLVMBuildMul(b, LLVMBuildAnd(b, rest, within, ""), ej_emit_int(type, 8 * size), "");
    loaded = LLVMBuildLShr(b, loaded, LLVMBuildTrunc(b, shift, words, ""), "");
    LLVMTypeRef bits = ej_emit_wide_type(e, LLVMIntTypeInContext(e->context, 8 * (unsigned)size));
    return LLVMBuildBitCast(b, LLVMBuildTrunc(b, loaded, bits, ""),
                            ej_emit_wide_type(e, address->unit), "");
}

/* Takes vectors in which each group of four is from one lane, and gives each component's vector. */
static void transpose(ej_emitter *e, LLVMValueRef *rows) {
    LLVMValueRef picks[EJ_MAX_LANES], mixed[EJ_QUAD];
    for (uint32_t round = 0; round < 2; round++) { /* as unpcklps and unpckhps, then by pairs */
        for (uint32_t i = 0; i < EJ_QUAD; i++) {
            for (uint32_t k = 0; k < e->f.lanes; k++) {
                uint32_t side = round ? k / 2 % 2 : k % 2, within = round ? k % 2 : k / 2 % 2;
                picks[k] = ej_emit_int(e->i32, side * e->f.lanes + k / EJ_QUAD * EJ_QUAD +
                                                   i % 2 * 2 + within);
            }
            uint32_t first = round ? i / 2 : i / 2 * 2;
            mixed[i] = LLVMBuildShuffleVector(e->builder, rows[first], rows[first + 1 + round],
                                              LLVMConstVector(picks, e->f.lanes), "");
        }
        for (uint32_t i = 0; i < EJ_QUAD; i++) rows[i] = mixed[i];
    }
}

/* Loads up to four neighbouring components with one small load for each lane, which takes a
 * fraction of the time of a gather for each component. */
void ej_emit_gather_quads(ej_emitter *e, const ej_node *node, uint32_t count,
                          LLVMValueRef *components) {
    LLVMBuilderRef b = e->builder;
    ej_address address = ej_emit_address(e, node, ej_access_component(node));
    LLVMValueRef offsets = ej_emit_lane_offsets(e, &address), parts[EJ_MAX_LANES / EJ_QUAD],
                 wanted[EJ_QUAD];
    LLVMTypeRef offset_type = LLVMGetElementType(LLVMTypeOf(offsets));
    if (e->f.mask) { /* lanes that are off read the array's start, which exists since one is on */
        LLVMValueRef start = LLVMBuildNeg(b, LLVMBuildTrunc(b, address.first, offset_type, ""), "");
        offsets = LLVMBuildSelect(b, e->f.mask, offsets, ej_emit_splat(e, start, e->f.lanes), "");
    }
    LLVMValueRef spilled = ej_emit_variable(e, LLVMTypeOf(offsets));
    LLVMSetVolatile(LLVMBuildStore(b, offsets, spilled),
                    true); /* loads beat extracting each lane */
    for (uint32_t i = 0; i < EJ_QUAD; i++) wanted[i] = ej_emit_int(e->i1, i < count);
    for (uint32_t row = 0; row < EJ_QUAD; row++) {
        for (uint32_t group = 0; group < e->f.lanes / EJ_QUAD; group++) {
            LLVMValueRef lane = ej_emit_int(e->i32, group * EJ_QUAD + row);
            LLVMValueRef offset =
                ej_emit_get(e, LLVMBuildGEP2(b, offset_type, spilled, &lane, 1, ""), offset_type);
            LLVMSetVolatile(offset, true);
            LLVMValueRef pointer = LLVMBuildGEP2(b, address.unit, address.base, &offset, 1, "");
            parts[group] = ej_emit_transfer(
                e, &address, pointer, count == 3 ? LLVMConstVector(wanted, EJ_QUAD) : NULL,
                LLVMVectorType(address.unit, count == 2 ? 2 : EJ_QUAD), NULL);
            if (count == 2) parts[group] = ej_emit_slice(e, parts[group], NULL, 0, 1, EJ_QUAD);
        }
        components[row] = ej_emit_concatenate(e, parts, e->f.lanes / EJ_QUAD);
    }
    transpose(e, components);
}
