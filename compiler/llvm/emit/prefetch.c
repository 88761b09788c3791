#include "compiler/llvm/emit/prefetch.h"
#include "compiler/llvm/emit/address.h"
#include "compiler/llvm/emit/memory.h"

LLVMValueRef ej_emit_has_iterations(ej_emitter *e, int64_t least) {
    return LLVMBuildICmp(e->builder, LLVMIntSGE, e->f.range.iterations, ej_emit_int(e->i64, least),
                         "");
}

void ej_emit_prefetch(ej_emitter *e, LLVMValueRef pointer, int64_t distance_bytes) {
    enum { FOR_READING = 0, INTO_EVERY_LEVEL = 3, AS_DATA = 1 };
    LLVMValueRef distance = ej_emit_int(e->i64, distance_bytes);
    LLVMValueRef arguments[] = {LLVMBuildGEP2(e->builder, e->i8, pointer, &distance, 1, ""),
                                ej_emit_int(e->i32, FOR_READING),
                                ej_emit_int(e->i32, INTO_EVERY_LEVEL),
                                ej_emit_int(e->i32, AS_DATA)};
    ej_emit_intrinsic(e, "llvm.prefetch", &e->ptr, 1, arguments, EJ_COUNT_OF(arguments));
}

void ej_emit_planned_prefetch(ej_emitter *e, const ej_node *access, const ej_address *address,
                              uint32_t span) {
    const ej_memory_costs *memory = &e->target->memory;
    uint32_t from_bytes = ej_emit_plan(e, access)->prefetch, lane_bytes = span * address->alignment;
    bool is_always = from_bytes == 1 || e->f.range.length == EJ_LENGTH_LONG;
    if (!from_bytes || (!is_always && e->f.range.length == EJ_LENGTH_SHORT)) return;
    LLVMBasicBlockRef next =
        is_always ? NULL
                  : ej_emit_branch_aside(e, ej_emit_has_iterations(e, from_bytes / lane_bytes));
    for (uint32_t at = 0; at < e->f.lanes * lane_bytes; at += memory->line_bytes)
        ej_emit_prefetch(e, address->base, memory->prefetch_bytes + at);
    if (next) ej_emit_rejoin(e, next);
}

static LLVMValueRef is_aligned(ej_emitter *e, const ej_address *address, uint32_t alignment) {
    LLVMValueRef bits = LLVMBuildPtrToInt(e->builder, address->base, e->i64, "");
    return LLVMBuildIsNull(
        e->builder, LLVMBuildAnd(e->builder, bits, ej_emit_int(e->i64, alignment - 1), ""), "");
}

static void store_uncached(ej_emitter *e, const ej_address *address, const LLVMValueRef *pieces,
                           uint32_t count, uint32_t alignment) {
    for (uint32_t i = 0; i < count; i++) {
        LLVMValueRef pointer =
            ej_emit_offset(e, address->base, (size_t)i * e->f.lanes * address->alignment);
        LLVMValueRef done = ej_emit_transfer(e, address, pointer, NULL, NULL, pieces[i]);
        LLVMSetAlignment(done, alignment);
        ej_emit_metadata(
            e, done, "nontemporal",
            LLVMMDNodeInContext(e->context, (LLVMValueRef[]){ej_emit_int(e->i32, 1)}, 1));
    }
}

LLVMBasicBlockRef ej_emit_store_past_caches(ej_emitter *e, const ej_node *store,
                                            const ej_address *address, const LLVMValueRef *pieces,
                                            uint32_t count) {
    const ej_node_plan *plan = ej_emit_plan(e, store);
    if (!plan->uncached || e->f.mask || e->f.range.length == EJ_LENGTH_SHORT) return NULL;
    LLVMBuilderRef b = e->builder;
    uint32_t piece_bytes = e->f.lanes * address->alignment, alignment = plan->uncached_alignment;
    uint32_t narrow_bytes = e->target->memory.uncached_alignment;
    LLVMValueRef is_long = ej_emit_has_iterations(e, plan->uncached / (count * address->alignment));
    LLVMBasicBlockRef usual =
        ej_emit_branch_aside(e, LLVMBuildAnd(b, is_long, is_aligned(e, address, alignment), ""));
    LLVMBasicBlockRef stored = ej_emit_label(e, "stored");
    LLVMMoveBasicBlockAfter(stored, usual);
    uint32_t register_bytes = e->target->vector_bytes;
    if (register_bytes > narrow_bytes && piece_bytes % register_bytes == 0) {
        /* Narrow stores take a shuffle each, which a loop of much arithmetic feels. */
        LLVMBasicBlockRef narrow = ej_emit_label(e, "narrow");
        ej_emit_guard(e, is_aligned(e, address, register_bytes), narrow);
        store_uncached(e, address, pieces, count, register_bytes);
        LLVMBuildBr(b, stored);
        LLVMPositionBuilderAtEnd(b, narrow);
    }
    store_uncached(e, address, pieces, count, narrow_bytes);
    LLVMBuildBr(b, stored);
    LLVMPositionBuilderAtEnd(b, usual);
    return stored;
}
