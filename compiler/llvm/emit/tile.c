/* Accesses in which each lane walks along a row of its own.
 *
 * A square tile on the stack holds as many iterations' values as there are lanes. It is filled or
 * emptied with one plain access for each row and a transposition, which costs less than two of the
 * gathers that it replaces. Iterations keep their order, so a sum along a row rounds as written. */
#include "compiler/llvm/emit/address.h"
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/memory.h"
#include "compiler/llvm/emit/prefetch.h"

typedef struct {
    ej_address address;
    LLVMTypeRef vector;
    LLVMValueRef memory;
    LLVMValueRef slot, left; /* as i64: this iteration's vector; the iterations from this one on */
    LLVMValueRef is_short;
    LLVMValueRef held_left; /* a variable: `left` when the tile was last filled, or 0 */
} tile;

static tile open_tile(ej_emitter *e, const ej_node *access) {
    LLVMBuilderRef b = e->builder;
    const ej_node *loop = e->f.innermost->node;
    tile t = {ej_emit_address(e, access, ej_access_component(access))};
    t.vector = ej_emit_wide_type(e, t.address.unit);
    t.memory = ej_emit_variable(e, LLVMArrayType2(t.vector, e->f.lanes));
    /* Lanes that are off compute too, and stray subnormals would slow them all. */
    LLVMBuildMemSet(e->prologue, t.memory, ej_emit_int(e->i8, 0),
                    LLVMSizeOf(LLVMGetAllocatedType(t.memory)), 1);
    LLVMValueRef index = ej_emit_value(e, ej_for_index(loop, 0));
    LLVMValueRef done = LLVMBuildSub(b, index, ej_emit_value(e, ej_for_begin(loop, 0)), "");
    LLVMValueRef left = LLVMBuildSub(b, ej_emit_value(e, ej_for_end(loop, 0)), index, "");
    t.slot = LLVMBuildAnd(b, LLVMBuildZExt(b, done, e->i64, ""),
                          ej_emit_int(e->i64, e->f.lanes - 1), "");
    t.left = LLVMBuildZExt(b, left, e->i64, "");
    t.held_left = ej_emit_variable(e, e->i64);
    LLVMBuildStore(e->prologue, ej_emit_int(e->i64, 0), t.held_left);
    t.is_short =
        LLVMBuildICmp(b, LLVMIntULT, LLVMBuildAdd(b, done, left, ""),
                      ej_emit_int(LLVMTypeOf(index), ej_emit_plan(e, access)->tile_from), "");
    return t;
}

static LLVMValueRef vector_at(ej_emitter *e, const tile *t, LLVMValueRef number) {
    return LLVMBuildGEP2(e->builder, t->vector, t->memory, &number, 1, "");
}

/* A square part of a tile, with a register for each of its `side` vectors. */
typedef struct {
    uint32_t side;
    LLVMValueRef places[EJ_MAX_LANES], vectors[EJ_MAX_LANES];
} square;

/* Interleaving the first half of the vectors with the second, log2(side) times, transposes them. */
static square load_transposed(ej_emitter *e, const tile *t, uint32_t side, LLVMValueRef row,
                              LLVMValueRef column) {
    square s = {side};
    LLVMValueRef picks[2][EJ_MAX_LANES];
    for (uint32_t i = 0, half = side / 2; i < side; i++) {
        LLVMValueRef vector =
            vector_at(e, t, LLVMBuildAdd(e->builder, row, ej_emit_int(e->i32, i), ""));
        s.places[i] = LLVMBuildGEP2(e->builder, t->address.unit, vector, &column, 1, "");
        s.vectors[i] = ej_emit_get(e, s.places[i], LLVMVectorType(t->address.unit, side));
        for (uint32_t part = 0; part < 2; part++)
            picks[part][i] = ej_emit_int(e->i32, i % 2 * side + part * half + i / 2);
    }
    for (uint32_t span = 1; span < side; span *= 2) {
        square before = s;
        for (uint32_t i = 0; i < side; i++)
            s.vectors[i] = LLVMBuildShuffleVector(e->builder, before.vectors[i / 2],
                                                  before.vectors[(side + i) / 2],
                                                  LLVMConstVector(picks[i % 2], side), "");
    }
    return s;
}

static void store_at(ej_emitter *e, const square *from, const square *to) {
    for (uint32_t i = 0; i < from->side; i++) ej_emit_set(e, to->places[i], from->vectors[i]);
}

/* A tile that is wider than a register is done in a loop, which swaps each square on or below the
 * diagonal with its mirror image. In one piece, it would take LLVM seconds. */
static void transpose(ej_emitter *e, const tile *t) {
    LLVMBuilderRef b = e->builder;
    uint32_t side = EJ_MIN(e->f.lanes, e->target->vector_bytes / sizeof(float));
    LLVMValueRef zero = ej_emit_int(e->i32, 0), step = ej_emit_int(e->i32, side);
    if (side == e->f.lanes) {
        square whole = load_transposed(e, t, side, zero, zero);
        store_at(e, &whole, &whole);
        return;
    }
    LLVMValueRef rows = ej_emit_spill(e, zero), columns = ej_emit_spill(e, zero);
    LLVMBasicBlockRef next = ej_emit_label(e, "square");
    ej_emit_fall_into(e, next);
    LLVMValueRef row = ej_emit_get(e, rows, e->i32), column = ej_emit_get(e, columns, e->i32);
    square own = load_transposed(e, t, side, row, column),
           mirror = load_transposed(e, t, side, column, row);
    store_at(e, &own, &mirror);
    store_at(e, &mirror, &own);
    LLVMValueRef ends_row = LLVMBuildICmp(b, LLVMIntEQ, row, column, "");
    row = LLVMBuildSelect(b, ends_row, LLVMBuildAdd(b, row, step, ""), row, "");
    ej_emit_set(e, rows, row);
    ej_emit_set(e, columns,
                LLVMBuildSelect(b, ends_row, zero, LLVMBuildAdd(b, column, step, ""), ""));
    ej_emit_guard(e, LLVMBuildICmp(b, LLVMIntEQ, row, ej_emit_int(e->i32, e->f.lanes), ""), next);
}

/* Moves the first `count` elements of each row that is on, from the tile's first iteration. */
static void move_rows(ej_emitter *e, const tile *t, LLVMValueRef count, bool stores) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef wanted = ej_emit_first_of(e, LLVMBuildTrunc(b, count, e->i32, ""), e->f.lanes);
    LLVMValueRef back = LLVMBuildNeg(b, t->slot, "");
    LLVMValueRef base = LLVMBuildGEP2(b, t->address.unit, t->address.base, &back, 1, "");
    LLVMValueRef offsets = ej_emit_spill(e, ej_emit_lane_offsets(e, &t->address));
    LLVMTypeRef offset_type = LLVMGetElementType(LLVMGetAllocatedType(offsets));
    ej_lane_loop loop = ej_emit_begin_lanes(e);
    LLVMValueRef offset =
        ej_emit_get(e, LLVMBuildGEP2(b, offset_type, offsets, &loop.lane, 1, ""), offset_type);
    LLVMValueRef own = vector_at(e, t, loop.lane);
    LLVMValueRef start = LLVMBuildGEP2(b, t->address.unit, base, &offset, 1, "");
    ej_emit_prefetch(e, start, e->target->memory.row_prefetch_bytes);
    LLVMValueRef row = ej_emit_transfer(e, &t->address, start, wanted, t->vector,
                                        stores ? ej_emit_get(e, own, t->vector) : NULL);
    if (!stores) ej_emit_set(e, own, row);
    ej_emit_end_lanes(e, &loop);
}

/* If the row is short, moves this iteration's vector alone and goes to `done`. */
static void bypass_if_short(ej_emitter *e, const tile *t, bool stores, LLVMBasicBlockRef done) {
    LLVMBasicBlockRef is_long = ej_emit_label(e, "");
    ej_emit_guard(e, t->is_short, is_long);
    LLVMValueRef own = vector_at(e, t, t->slot);
    LLVMValueRef value =
        ej_emit_transfer(e, &t->address, ej_emit_pointers(e, &t->address), ej_emit_mask(e),
                         t->vector, stores ? ej_emit_get(e, own, t->vector) : NULL);
    if (!stores) ej_emit_set(e, own, value);
    ej_emit_set(e, t->held_left, ej_emit_int(e->i64, 0));
    ej_emit_jump(e, done);
    ej_emit_move_to(e, is_long);
}

/* Goes to `filled` if the tile holds these very rows already, as it does when a loop around this
 * one reads short rows again and again. */
static void bypass_if_held(ej_emitter *e, const ej_node *node, const tile *t,
                           LLVMBasicBlockRef filled) {
    const ej_leaf *leaf = &e->artifact->leaves.items[ej_access_storage(node)->leaf];
    if (leaf->is_written || leaf->overlap) return;
    for (uint32_t axis = 0; axis < ej_access_axes(node); axis++)
        if (ej_emit_stride(e, ej_access_index(node, axis)) == EJ_VARYING) return;
    LLVMValueRef facts[] = {t->address.first, t->left, ej_emit_mask_bits(e, ej_emit_mask(e))};
    LLVMValueRef differs = ej_emit_int(e->i1, 0);
    for (size_t i = 0; i < EJ_COUNT_OF(facts); i++) {
        LLVMTypeRef type = LLVMTypeOf(facts[i]);
        LLVMValueRef held = facts[i] == t->left ? t->held_left : ej_emit_variable(e, type);
        LLVMBuildStore(e->prologue, LLVMConstNull(type), held);
        differs = LLVMBuildOr(
            e->builder, differs,
            LLVMBuildICmp(e->builder, LLVMIntNE, ej_emit_get(e, held, type), facts[i], ""), "");
        ej_emit_set(e, held, facts[i]);
    }
    ej_emit_guard(e, differs, filled);
}

LLVMValueRef ej_emit_tiled_load(ej_emitter *e, const ej_node *node) {
    tile t = open_tile(e, node);
    LLVMBasicBlockRef filled = ej_emit_label(e, "filled");
    bypass_if_short(e, &t, false, filled);
    ej_emit_guard(e, LLVMBuildIsNull(e->builder, t.slot, ""), filled);
    bypass_if_held(e, node, &t, filled);
    move_rows(e, &t,
              ej_emit_operation(e, EJ_OP_MIN, EJ_U64, t.left, ej_emit_int(e->i64, e->f.lanes)),
              false);
    transpose(e, &t);
    ej_emit_fall_into(e, filled);
    return ej_emit_get(e, vector_at(e, &t, t.slot), t.vector);
}

void ej_emit_tiled_store(ej_emitter *e, const ej_node *node) {
    LLVMBuilderRef b = e->builder;
    tile t = open_tile(e, node);
    ej_emit_set(e, vector_at(e, &t, t.slot), ej_emit_wide(e, ej_access_value(node)));
    LLVMValueRef one = ej_emit_int(e->i64, 1), count = LLVMBuildAdd(b, t.slot, one, "");
    LLVMValueRef is_full = LLVMBuildICmp(b, LLVMIntEQ, count, ej_emit_int(e->i64, e->f.lanes), "");
    LLVMBasicBlockRef done = ej_emit_label(e, "emptied");
    bypass_if_short(e, &t, true, done);
    ej_emit_guard(e, LLVMBuildOr(b, is_full, LLVMBuildICmp(b, LLVMIntEQ, t.left, one, ""), ""),
                  done);
    transpose(e, &t);
    move_rows(e, &t, count, true);
    ej_emit_fall_into(e, done);
}
