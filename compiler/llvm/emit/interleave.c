/* Accesses whose lanes are a constant distance apart: plain vector accesses, shuffled if the
 * distance is not one. */
#include <llvm-c/Target.h>
#include <stdlib.h>

#include "compiler/llvm/emit/address.h"
#include "compiler/llvm/emit/memory.h"
#include "compiler/llvm/emit/prefetch.h"

/* Lanes that are `span` components apart, as so many pieces of memory of one vector each. LLVM
 * takes a vector of an odd length apart component by component, so none is ever made. With a
 * negative span, the last lane comes first. */
typedef struct {
    const ej_address *address;
    int span;
    uint32_t size, count; /* of each lane's `size` components, the first `count` are moved */
} spread;

/* What is at a position in that memory: a lane of one of the components that are moved, or -1. */
static int source_of(const ej_emitter *e, const spread *s, uint32_t position) {
    uint32_t lanes = e->f.lanes, part = position % s->size;
    uint32_t lane = s->span < 0 ? lanes - 1 - position / s->size : position / s->size;
    return part < s->count ? (int)(part * lanes + lane) : -1;
}

static LLVMValueRef piece_mask(ej_emitter *e, const spread *s, uint32_t piece) {
    uint32_t lanes = e->f.lanes;
    if (s->count == s->size && (!e->f.mask || s->span == 1)) return e->f.mask;
    if (s->count == s->size && s->span > 0 && e->f.mask == e->f.loop.tail_mask) {
        LLVMValueRef on =
            LLVMBuildMul(e->builder, e->f.loop.tail_lanes, ej_emit_int(e->i32, s->span), "");
        return ej_emit_first_of(
            e, LLVMBuildSub(e->builder, on, ej_emit_int(e->i32, (int64_t)piece * lanes), ""),
            lanes);
    }
    int picks[EJ_MAX_LANES];
    for (uint32_t i = 0; i < lanes; i++) {
        int source = source_of(e, s, piece * lanes + i);
        picks[i] = source < 0 ? (int)lanes : source % (int)lanes;
    }
    LLVMValueRef mask = ej_emit_pick(
        e, (LLVMValueRef[]){ej_emit_mask(e), LLVMConstNull(ej_emit_wide_type(e, e->i1))}, 2, picks);
    /* LLVM 22 can turn a masked load into a plain one if a whole register of its mask is false. */
    bool has_idle_register =
        (s->size - s->count) *
            LLVMABISizeOfType(LLVMGetModuleDataLayout(e->module), s->address->unit) >=
        e->target->vector_bytes;
    if (!e->target->llvm_unmasks_loads || !has_idle_register || LLVMIsConstant(mask)) return mask;
    LLVMValueRef words =
        ej_emit_opaque(e, LLVMBuildSExt(e->builder, mask, ej_emit_wide_type(e, e->i32), ""));
    return LLVMBuildICmp(e->builder, LLVMIntSLT, words, LLVMConstNull(LLVMTypeOf(words)), "");
}

static LLVMValueRef piece_pointer(ej_emitter *e, const spread *s, uint32_t piece) {
    int64_t lanes = e->f.lanes, first = s->span < 0 ? s->span * (lanes - 1) : 0;
    LLVMValueRef start = ej_emit_int(e->i64, first + piece * lanes);
    return LLVMBuildGEP2(e->builder, s->address->unit, s->address->base, &start, 1, "");
}

void ej_emit_interleaved(ej_emitter *e, const ej_node *access, const ej_address *address, int span,
                         LLVMValueRef *parts, uint32_t count) {
    spread s = {address, span, (uint32_t)abs(span), count};
    uint32_t lanes = e->f.lanes;
    bool stores = access->op == EJ_OP_STORE;
    LLVMValueRef pieces[EJ_MAX_SPAN] = {0};
    int picks[EJ_MAX_LANES], positions[EJ_MAX_LANES * EJ_MAX_SPAN] = {0};
    for (uint32_t piece = 0; piece < s.size; piece++) {
        for (uint32_t i = 0; i < lanes; i++)
            if ((picks[i] = source_of(e, &s, piece * lanes + i)) >= 0)
                positions[picks[i]] = (int)(piece * lanes + i);
        if (stores) pieces[piece] = ej_emit_pick(e, parts, count, picks);
    }
    LLVMBasicBlockRef stored = stores && span == (int)count
                                   ? ej_emit_store_past_caches(e, access, address, pieces, count)
                                   : NULL;
    if (span > 0) ej_emit_planned_prefetch(e, access, address, s.size);
    for (uint32_t piece = 0; piece < s.size; piece++)
        pieces[piece] =
            ej_emit_transfer(e, address, piece_pointer(e, &s, piece), piece_mask(e, &s, piece),
                             ej_emit_wide_type(e, address->unit), pieces[piece]);
    if (stored) ej_emit_rejoin(e, stored);
    for (uint32_t i = 0; !stores && i < count; i++)
        parts[i] = ej_emit_pick(e, pieces, s.size, positions + (size_t)i * lanes);
}
