/* What the threads of a CUDA block do together: barriers, votes, shuffles and totals. */
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/function.h"
#include "compiler/llvm/nvptx/nvptx.h"

static LLVMValueRef nvvm(ej_emitter *e, const char *name, LLVMValueRef *arguments, uint32_t count) {
    return ej_emit_intrinsic(e, ej_arena_format(e->arena, "llvm.nvvm.%s", name), NULL, 0, arguments,
                             count);
}

LLVMValueRef ej_emit_special(ej_emitter *e, const char *name) {
    return nvvm(e, ej_arena_format(e->arena, "read.ptx.sreg.%s.x", name), NULL, 0);
}

/* With no `size_bytes`, the launch gives it a size. */
static LLVMValueRef shared_variable(ej_emitter *e, const char *name, uint32_t size_bytes) {
    LLVMValueRef memory = LLVMGetNamedGlobal(e->module, name);
    if (memory) return memory;
    LLVMTypeRef type = LLVMArrayType2(e->i8, size_bytes);
    memory = LLVMAddGlobalInAddressSpace(e->module, type, name, EJ_SHARED_SPACE);
    LLVMSetAlignment(memory, EJ_DEVICE_ALIGNMENT);
    if (!size_bytes) return memory;
    LLVMSetInitializer(memory, LLVMGetUndef(type));
    LLVMSetLinkage(memory, LLVMInternalLinkage);
    return memory;
}

LLVMValueRef ej_emit_shared_memory(ej_emitter *e, uint32_t offset) {
    return LLVMBuildGEP2(e->builder, e->i8, shared_variable(e, "shared_arrays", 0),
                         &(LLVMValueRef){ej_emit_int(e->i32, offset)}, 1, "");
}

static void barrier(ej_emitter *e, const char *name) {
    nvvm(e, name, &(LLVMValueRef){ej_emit_int(e->i32, 0)}, 1);
}

/* Not the aligned kind, which needs whole warps: a partial tile or a fault leaves lanes out. */
void ej_emit_barrier(ej_emitter *e) { barrier(e, "barrier.cta.sync.all"); }

/* A thread that ends no longer holds a barrier up, so the others get to read this. */
void ej_emit_set_block_failed(ej_emitter *e, bool has_failed) {
    if (!e->plan->grids.has_barriers || !e->f.task ||
        !e->artifact->tasks.items[e->f.task - 1].grid.cooperates)
        return;
    LLVMSetVolatile(
        LLVMBuildStore(e->builder, ej_emit_int(e->i32, has_failed), ej_emit_shared_memory(e, 0)),
        true);
}

static void leave_if_block_failed(ej_emitter *e) {
    LLVMValueRef flag = ej_emit_get(e, ej_emit_shared_memory(e, 0), e->i32);
    LLVMSetVolatile(flag, true);
    ej_emit_abandon_if(e, LLVMBuildIsNotNull(e->builder, flag, ""));
}

/* The instruction moves 32 bits. */
static LLVMValueRef shuffle(ej_emitter *e, ej_op op, LLVMValueRef mask, LLVMValueRef value,
                            ej_dtype dtype, LLVMValueRef lane) {
    const char *name = op == EJ_OP_SHUFFLE        ? "shfl.sync.idx.i32"
                       : op == EJ_OP_SHUFFLE_UP   ? "shfl.sync.up.i32"
                       : op == EJ_OP_SHUFFLE_DOWN ? "shfl.sync.down.i32"
                                                  : "shfl.sync.bfly.i32";
    LLVMBuilderRef b = e->builder;
    LLVMValueRef furthest = ej_emit_int(e->i32, op == EJ_OP_SHUFFLE_UP ? 0 : EJ_WARP_THREADS - 1);
    LLVMTypeRef whole = LLVMIntTypeInContext(e->context, ej_dtype_bits(dtype));
    LLVMValueRef bits = LLVMBuildBitCast(b, value, whole, ""), moved = LLVMConstNull(whole);
    for (uint32_t low = 0; low < ej_dtype_bits(dtype); low += 32) {
        LLVMValueRef shift = ej_emit_int(whole, low);
        LLVMValueRef part =
            LLVMBuildIntCast2(b, LLVMBuildLShr(b, bits, shift, ""), e->i32, false, "");
        part = nvvm(e, name, (LLVMValueRef[]){mask, part, lane, furthest}, 4);
        moved = LLVMBuildOr(
            b, moved, LLVMBuildShl(b, LLVMBuildIntCast2(b, part, whole, false, ""), shift, ""), "");
    }
    return LLVMBuildBitCast(b, moved, LLVMTypeOf(value), "");
}

LLVMValueRef ej_emit_thread_op(ej_emitter *e, const ej_node *node) {
    static const struct {
        const char *name;
        bool tests; /* its last operand is an i1 */
    } intrinsics[EJ_OP_COUNT] = {
        [EJ_OP_THREAD_INDEX] = {"read.ptx.sreg.tid.x"},
        [EJ_OP_BLOCK_SYNC] = {"barrier.cta.sync.all"},
        [EJ_OP_BLOCK_ALL] = {"barrier.cta.red.and.all", true},
        [EJ_OP_BLOCK_ANY] = {"barrier.cta.red.or.all", true},
        [EJ_OP_BLOCK_COUNT] = {"barrier.cta.red.popc.all", true},
        [EJ_OP_BLOCK_FENCE] = {"membar.cta"},
        [EJ_OP_GRID_FENCE] = {"membar.gl"},
        [EJ_OP_WARP_SYNC] = {"bar.warp.sync"},
        [EJ_OP_WARP_ACTIVE] = {"activemask"},
        [EJ_OP_WARP_ALL] = {"vote.all.sync", true},
        [EJ_OP_WARP_ANY] = {"vote.any.sync", true},
        [EJ_OP_WARP_UNIQUE] = {"vote.uni.sync", true},
        [EJ_OP_WARP_BALLOT] = {"vote.ballot.sync", true},
        [EJ_OP_WARP_MATCH_ANY] = {"match.any.sync.i32"},
        [EJ_OP_WARP_MATCH_ALL] = {"match.all.sync.i32p"},
    };
    LLVMBuilderRef b = e->builder;
    LLVMValueRef in[3] = {ej_emit_int(e->i32, 0)}; /* a barrier's number comes first */
    uint32_t count = ej_op_has(node->op, EJ_BARRIER);
    for (uint32_t i = 0; i < node->operand_count; i++)
        in[count++] = ej_emit_value(e, node->operands[i]);
    if (ej_op_has(node->op, EJ_SHUFFLES))
        return shuffle(e, node->op, in[0], in[1], node->type, in[2]);
    if (node->op == EJ_OP_GLOBAL_THREAD_INDEX)
        return LLVMBuildAdd(
            b, LLVMBuildMul(b, ej_emit_special(e, "ctaid"), ej_emit_special(e, "ntid"), ""),
            ej_emit_special(e, "tid"), "");

    if (intrinsics[node->op].tests) in[count - 1] = LLVMBuildIsNotNull(b, in[count - 1], "");
    LLVMValueRef result = nvvm(e, intrinsics[node->op].name, in, count);
    if (ej_op_has(node->op, EJ_BARRIER)) leave_if_block_failed(e);
    if (node->op == EJ_OP_WARP_MATCH_ALL) return LLVMBuildExtractValue(b, result, 0, "");
    return node->type ? LLVMBuildZExt(b, result, e->i32, "") : NULL;
}

static LLVMValueRef warp_total(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef value) {
    for (int distance = EJ_WARP_THREADS / 2; distance; distance /= 2)
        value = ej_emit_operation(e, op, dtype, value,
                                  shuffle(e, EJ_OP_SHUFFLE_XOR, LLVMConstAllOnes(e->i32), value,
                                          dtype, ej_emit_int(e->i32, distance)));
    return value;
}

LLVMValueRef ej_emit_block_total(ej_emitter *e, ej_op op, ej_dtype dtype, LLVMValueRef value,
                                 LLVMValueRef identity) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = LLVMTypeOf(value);
    LLVMValueRef totals = shared_variable(e, "warp_totals", EJ_MAX_BLOCK_DIM / EJ_WARP_THREADS * 8);
    LLVMValueRef thread = ej_emit_special(e, "tid"), width = ej_emit_int(e->i32, EJ_WARP_THREADS);
    LLVMValueRef warp = LLVMBuildUDiv(b, thread, width, ""),
                 lane = LLVMBuildURem(b, thread, width, "");
    LLVMBasicBlockRef stored = ej_emit_label(e, "");
    value = warp_total(e, op, dtype, value);
    ej_emit_guard(e, LLVMBuildIsNull(b, lane, ""), stored);
    ej_emit_set(e, LLVMBuildGEP2(b, type, totals, &warp, 1, ""), value);
    ej_emit_fall_into(e, stored);
    barrier(e, "barrier.cta.sync.aligned.all");
    LLVMValueRef is_warp = LLVMBuildICmp(
        b, LLVMIntULT, lane, LLVMBuildUDiv(b, ej_emit_special(e, "ntid"), width, ""), "");
    value = LLVMBuildSelect(b, is_warp,
                            ej_emit_get(e, LLVMBuildGEP2(b, type, totals, &lane, 1, ""), type),
                            identity, "");
    barrier(e, "barrier.cta.sync.aligned.all"); /* the next total uses the same memory */
    return warp_total(e, op, dtype, value);
}
