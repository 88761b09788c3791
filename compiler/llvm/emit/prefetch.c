/* Loops through more memory than the caches hold. They ask ahead, since the CPU's own prefetcher
 * stops at each page and follows few streams; and they store without first reading. */
#include "compiler/llvm/emit/emit.h"

enum {
    CACHE_LINE_BYTES = 64,
    AHEAD_BYTES = 4096,
    MOST_PREFETCHED = 32, /* a body with more accesses has time to spare */
    LEAST_STREAM_BYTES = 8 << 20,
    LEAST_UNCACHED_BYTES = 64 << 20, /* the next kernel may well find less in a cache */
    UNCACHED_ALIGNMENT = 16,         /* what the narrowest such store needs, and NumPy gives */
    MOST_INDEX_DEPTH = 5
};

static LLVMValueRef has_iterations(ej_emitter *e, int64_t least) {
    return LLVMBuildICmp(e->builder, LLVMIntSGE, e->f.iterations, ej_emit_int(e->i64, least), "");
}

LLVMValueRef ej_emit_streams(ej_emitter *e, uint32_t iteration_bytes) {
    return has_iterations(e, LEAST_STREAM_BYTES / iteration_bytes);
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

static bool depends_on(const ej_node *value, const ej_node *index, uint32_t depth) {
    for (uint32_t i = 0; depth && ej_op_is_pure(value->op) && i < value->operand_count; i++)
        if (depends_on(value->operands[i], index, depth - 1)) return true;
    return value == index;
}

static bool moves_with(const ej_node *access, const ej_node *index) {
    for (uint32_t axis = 0; axis < ej_access_axes(access); axis++)
        if (depends_on(ej_access_index(access, axis), index, MOST_INDEX_DEPTH)) return true;
    return false;
}

/* Whether every loop around an access moves it on, so that it is likely to meet each element once.
 */
static bool is_one_pass(const ej_emitter *e, const ej_node *access) {
    for (const ej_construct *around = e->f.innermost; around; around = around->outer) {
        if (around->node->op == EJ_OP_LOOP) return false;
        for (uint32_t axis = 0; axis < ej_for_axes(around->node); axis++)
            if (!moves_with(access, ej_for_index(around->node, axis))) return false;
    }
    return true;
}

static bool is_in_task_body(const ej_emitter *e) {
    return e->f.iterations && e->f.innermost->node == e->f.loop;
}

/* Within the caches a prefetch only costs time. But in an inner loop, it costs less than the test.
 */
void ej_emit_prefetch_strip(ej_emitter *e, const ej_node *access, const ej_address *address,
                            uint32_t span) {
    bool in_body = is_in_task_body(e);
    if (!address->alias_tag ||
        !(in_body ? e->f.prefetches : e->f.prefetches_inside && is_one_pass(e, access)) ||
        e->f.prefetched++ >= MOST_PREFETCHED)
        return;
    uint32_t lane_bytes = span * address->alignment;
    LLVMBasicBlockRef next = in_body && e->f.prefetches == EJ_PREFETCH_IF_LONG
                                 ? ej_emit_branch_aside(e, ej_emit_streams(e, lane_bytes))
                                 : NULL;
    for (uint32_t at = 0; at < e->f.lanes * lane_bytes; at += CACHE_LINE_BYTES)
        ej_emit_prefetch(e, address->base, AHEAD_BYTES + at);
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

/* Only whole lines pay. A loop over one axis fills them from one vector to the next; in any other,
 * a row's ends are stored as usual, so a vector must fill its own. */
LLVMBasicBlockRef ej_emit_store_past_caches(ej_emitter *e, const ej_node *store,
                                            const ej_address *address, const LLVMValueRef *pieces,
                                            uint32_t count) {
    const ej_node *array = ej_access_storage(store);
    if (!is_in_task_body(e) || !e->f.prefetches || e->f.mask || e->f.may_wait ||
        array->op != EJ_OP_ARRAY || e->artifact->leaves.items[array->leaf].is_read ||
        e->ir->arrays_may_overlap || !is_one_pass(e, store))
        return NULL;
    uint32_t piece_bytes = e->f.lanes * address->alignment;
    uint32_t alignment = ej_for_axes(e->f.loop) == 1 ? UNCACHED_ALIGNMENT : CACHE_LINE_BYTES;
    if (piece_bytes % UNCACHED_ALIGNMENT || piece_bytes * count % alignment) return NULL;

    LLVMBuilderRef b = e->builder;
    LLVMValueRef is_long = has_iterations(e, LEAST_UNCACHED_BYTES / (count * address->alignment));
    LLVMBasicBlockRef usual =
        ej_emit_branch_aside(e, LLVMBuildAnd(b, is_long, is_aligned(e, address, alignment), ""));
    LLVMBasicBlockRef stored = ej_emit_label(e, "stored");
    LLVMMoveBasicBlockAfter(stored, usual);
    uint32_t register_bytes = e->target->vector_bytes;
    if (register_bytes > UNCACHED_ALIGNMENT && piece_bytes % register_bytes == 0) {
        /* Narrow stores take a shuffle each, which a loop of much arithmetic feels. */
        LLVMBasicBlockRef narrow = ej_emit_label(e, "narrow");
        ej_emit_guard(e, is_aligned(e, address, register_bytes), narrow);
        store_uncached(e, address, pieces, count, register_bytes);
        LLVMBuildBr(b, stored);
        LLVMPositionBuilderAtEnd(b, narrow);
    }
    store_uncached(e, address, pieces, count, UNCACHED_ALIGNMENT);
    LLVMBuildBr(b, stored);
    LLVMPositionBuilderAtEnd(b, usual);
    return stored;
}
