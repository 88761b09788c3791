/* Variables, loads and stores. An access whose lanes are a constant distance apart is a plain
 * vector access, shuffled if the distance is not one; only the rest gather and scatter. */
#include <stdlib.h>

#include "compiler/llvm/emit.h"

/* The most components from one lane to the next that one wide access spans. A gather costs about as
 * much as 16 shuffles, and the components of an element share their wide load. */
enum { MOST_ELEMENT_SPAN = 16, MOST_LONE_SPAN = 4 };
enum { QUAD = 4, CACHE_LINE_BYTES = 64 };

bool ej_emit_is_local(const ej_emitter *e, const ej_node *storage) {
    return storage->op == EJ_OP_VAR && !e->split.cells[storage->id];
}

static bool is_register(const ej_emitter *e, const ej_node *storage) {
    return ej_emit_is_local(e, storage) && storage->position == 1;
}

uint32_t ej_emit_copies(const ej_emitter *e, const ej_node *variable) {
    return ej_emit_stride(e, variable) ? e->f.lanes : 1;
}

LLVMValueRef ej_emit_var(ej_emitter *e, const ej_node *node) {
    if (is_register(e, node)) {
        LLVMTypeRef type = ej_emit_node_type(e, node->type, ej_emit_stride(e, node));
        LLVMValueRef variable = ej_emit_variable(e, type);
        ej_emit_set(e, variable, LLVMConstNull(type));
        return variable;
    }
    uint32_t count = node->position * ej_emit_copies(e, node), size = ej_dtype_bytes(node->type);
    LLVMValueRef memory;
    if (ej_emit_is_local(e, node)) {
        memory = ej_emit_variable(e, LLVMArrayType2(ej_emit_memory_type(e, node->type), count));
        LLVMSetAlignment(memory, EJ_MIN(size * ej_emit_copies(e, node), 64));
    } else {
        memory = ej_emit_block_address(e, e->split.cells[node->id]);
    }
    if (!node->integer)
        LLVMBuildMemSet(e->builder, memory, ej_emit_int(e->i8, 0),
                        ej_emit_int(e->i64, (int64_t)count * size), size);
    return memory;
}

/* ---- Moving data ---- */

LLVMValueRef ej_emit_transfer(ej_emitter *e, const ej_address *address, LLVMValueRef pointer,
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

void ej_emit_prefetch(ej_emitter *e, LLVMValueRef pointer, int64_t distance_bytes) {
    enum { FOR_READING = 0, INTO_EVERY_LEVEL = 3, AS_DATA = 1 };
    LLVMValueRef distance = ej_emit_int(e->i64, distance_bytes);
    LLVMValueRef arguments[] = {LLVMBuildGEP2(e->builder, e->i8, pointer, &distance, 1, ""),
                                ej_emit_int(e->i32, FOR_READING),
                                ej_emit_int(e->i32, INTO_EVERY_LEVEL),
                                ej_emit_int(e->i32, AS_DATA)};
    ej_emit_intrinsic(e, "llvm.prefetch", &e->ptr, 1, arguments, EJ_COUNT_OF(arguments));
}

/* Where masked accesses are not instructions, LLVM emits a branch for each component. */
static bool has_masked_access(const ej_emitter *e, ej_dtype dtype) {
    ej_cpu_target target = e->options->cpu_target;
    return target == EJ_CPU_AVX512 || (target == EJ_CPU_AVX2 && ej_dtype_bytes(dtype) >= 4);
}

/* Lanes that are `span` components apart, as so many pieces of memory of one vector each. LLVM
 * takes a vector of an odd length apart component by component, so none is ever made. With a
 * negative span, the last lane comes first. */
typedef struct {
    const ej_address *address;
    int span;
    uint32_t size, count; /* of each lane's `size` components, the first `count` are moved */
} strip;

/* What is at a position of the strip: a lane of one of the components that are moved, or -1. */
static int source_of(const ej_emitter *e, const strip *s, uint32_t position) {
    uint32_t lanes = e->f.lanes, part = position % s->size;
    uint32_t lane = s->span < 0 ? lanes - 1 - position / s->size : position / s->size;
    return part < s->count ? (int)(part * lanes + lane) : -1;
}

static LLVMValueRef piece_mask(ej_emitter *e, const strip *s, uint32_t piece) {
    uint32_t lanes = e->f.lanes;
    if (s->count == s->size && (!e->f.mask || s->span == 1)) return e->f.mask;
    if (s->count == s->size && s->span > 0 && e->f.mask == e->f.tail_mask) {
        LLVMValueRef on =
            LLVMBuildMul(e->builder, e->f.tail_lanes, ej_emit_int(e->i32, s->span), "");
        return ej_emit_first_of(
            e, LLVMBuildSub(e->builder, on, ej_emit_int(e->i32, (int64_t)piece * lanes), ""),
            lanes);
    }
    int picks[EJ_MAX_LANES];
    for (uint32_t i = 0; i < lanes; i++) {
        int source = source_of(e, s, piece * lanes + i);
        picks[i] = source < 0 ? (int)lanes : source % (int)lanes;
    }
    return ej_emit_pick(
        e, (LLVMValueRef[]){ej_emit_mask(e), LLVMConstNull(ej_emit_wide_type(e, e->i1))}, 2, picks);
}

LLVMValueRef ej_emit_streams(ej_emitter *e, uint32_t iteration_bytes) {
    enum { LEAST_STREAM_BYTES = 8 << 20 };
    return LLVMBuildICmp(e->builder, LLVMIntSGE, e->f.iterations,
                         ej_emit_int(e->i64, LEAST_STREAM_BYTES / iteration_bytes), "");
}

/* A loop through memory asks ahead, since the CPU's own prefetcher stops at each page and follows
 * few streams. Within the caches that would only cost time. */
static void prefetch_strip(ej_emitter *e, const strip *s) {
    enum { AHEAD_BYTES = 2048, MOST_PREFETCHED = 32 }; /* a body with more has time to spare */
    if (!e->f.prefetches || !s->address->alias_tag || s->span < 0 ||
        e->f.innermost->node != e->f.loop)
        return;
    if (e->f.prefetched++ >= MOST_PREFETCHED) return;
    uint32_t lane_bytes = s->size * s->address->alignment;
    LLVMBasicBlockRef next = e->f.prefetches == EJ_PREFETCH_IF_LONG
                                 ? ej_emit_branch_aside(e, ej_emit_streams(e, lane_bytes))
                                 : NULL;
    for (uint32_t at = 0; at < e->f.lanes * lane_bytes; at += CACHE_LINE_BYTES)
        ej_emit_prefetch(e, s->address->base, AHEAD_BYTES + at);
    if (!next) return;
    LLVMBuildBr(e->builder, next);
    LLVMPositionBuilderAtEnd(e->builder, next);
}

/* Loads `parts`, or stores them. */
static void transfer_strip(ej_emitter *e, strip s, LLVMValueRef *parts, bool stores) {
    uint32_t lanes = e->f.lanes;
    s.size = (uint32_t)abs(s.span);
    prefetch_strip(e, &s);
    LLVMValueRef pieces[MOST_ELEMENT_SPAN];
    int picks[EJ_MAX_LANES], positions[EJ_MAX_LANES * MOST_ELEMENT_SPAN] = {0};
    for (uint32_t piece = 0; piece < s.size; piece++) {
        for (uint32_t i = 0; i < lanes; i++)
            if ((picks[i] = source_of(e, &s, piece * lanes + i)) >= 0)
                positions[picks[i]] = (int)(piece * lanes + i);
        LLVMValueRef start = ej_emit_int(
            e->i64, (int64_t)piece * lanes + (s.span < 0 ? (int64_t)s.span * (lanes - 1) : 0));
        LLVMValueRef pointer =
            LLVMBuildGEP2(e->builder, s.address->unit, s.address->base, &start, 1, "");
        pieces[piece] = ej_emit_transfer(e, s.address, pointer, piece_mask(e, &s, piece),
                                         ej_emit_wide_type(e, s.address->unit),
                                         stores ? ej_emit_pick(e, parts, s.count, picks) : NULL);
    }
    for (uint32_t i = 0; !stores && i < s.count; i++)
        parts[i] = ej_emit_pick(e, pieces, s.size, positions + (size_t)i * lanes);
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
    uint32_t across = leaf->ndim - 1 - (leaf->layout == EJ_LAYOUT_COLUMN);
    for (uint32_t axis = 0; axis < leaf->ndim; axis++)
        if (ej_emit_stride(e, ej_access_index(access, axis)) != (axis == across)) return 0;
    return count;
}

/* There is no gather of less than 32 bits. So each lane takes the aligned word that holds its
 * value, which cannot cross into another page. */
static LLVMValueRef gather_from_words(ej_emitter *e, const ej_address *address) {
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

/* Whether an access is to a row-major array, on a CPU that has masked loads and gathers. */
static bool can_gather_in_pieces(const ej_emitter *e, const ej_node *access) {
    const ej_node *storage = ej_access_storage(access);
    return !e->is_cuda && has_masked_access(e, EJ_I32) && storage->op == EJ_OP_ARRAY &&
           e->artifact->leaves.items[storage->leaf].layout != EJ_LAYOUT_STRIDED;
}

static bool is_tiled(const ej_emitter *e, const ej_node *access) {
    return e->f.lanes > 1 && ej_lane_costs_tiles(e->costs, access);
}

static LLVMValueRef load_memory(ej_emitter *e, const ej_node *node) {
    if (is_tiled(e, node)) return ej_emit_tiled_load(e, node);
    ej_address address = ej_emit_address(e, node, ej_access_component(node));
    LLVMTypeRef type = ej_emit_memory_type(e, node->type);
    LLVMValueRef value;
    if (is_near(e, &address, node->type)) {
        transfer_strip(e, (strip){&address, (int)address.step, .count = 1}, &value, false);
        return value;
    }
    if (!ej_emit_stride(e, node))
        return ej_emit_transfer(e, &address, address.base, NULL, type, NULL);
    if (ej_dtype_bytes(node->type) < 4 && can_gather_in_pieces(e, node))
        return gather_from_words(e, &address);
    return ej_emit_transfer(e, &address, ej_emit_pointers(e, &address), ej_emit_mask(e),
                            ej_emit_wide_type(e, type), NULL);
}

static LLVMValueRef load(ej_emitter *e, const ej_node *node) {
    const ej_node *storage = ej_access_storage(node);
    if (!is_register(e, storage)) return ej_emit_from_memory(e, load_memory(e, node), node->type);
    return ej_emit_get(e, e->values[storage->id],
                       ej_emit_node_type(e, node->type, ej_emit_stride(e, node)));
}

/* Takes vectors in which each group of four is from one lane, and gives each component's vector. */
static void transpose(ej_emitter *e, LLVMValueRef *rows) {
    LLVMValueRef picks[EJ_MAX_LANES], mixed[QUAD];
    for (uint32_t round = 0; round < 2; round++) { /* as unpcklps and unpckhps, then by pairs */
        for (uint32_t i = 0; i < QUAD; i++) {
            for (uint32_t k = 0; k < e->f.lanes; k++) {
                uint32_t side = round ? k / 2 % 2 : k % 2, within = round ? k % 2 : k / 2 % 2;
                picks[k] =
                    ej_emit_int(e->i32, side * e->f.lanes + k / QUAD * QUAD + i % 2 * 2 + within);
            }
            uint32_t first = round ? i / 2 : i / 2 * 2;
            mixed[i] = LLVMBuildShuffleVector(e->builder, rows[first], rows[first + 1 + round],
                                              LLVMConstVector(picks, e->f.lanes), "");
        }
        for (uint32_t i = 0; i < QUAD; i++) rows[i] = mixed[i];
    }
}

/* Loads up to four neighbouring components with one small load for each lane, which takes a
 * fraction of the time of a gather for each component. */
static void gather_quads(ej_emitter *e, const ej_node *node, uint32_t count,
                         LLVMValueRef *components) {
    LLVMBuilderRef b = e->builder;
    ej_address address = ej_emit_address(e, node, ej_access_component(node));
    LLVMValueRef offsets = ej_emit_lane_offsets(e, &address), parts[EJ_MAX_LANES / QUAD],
                 wanted[QUAD];
    LLVMTypeRef offset_type = LLVMGetElementType(LLVMTypeOf(offsets));
    if (e->f.mask) { /* lanes that are off read the array's start, which exists since one is on */
        LLVMValueRef start = LLVMBuildNeg(b, LLVMBuildTrunc(b, address.first, offset_type, ""), "");
        offsets = LLVMBuildSelect(b, e->f.mask, offsets, ej_emit_splat(e, start, e->f.lanes), "");
    }
    LLVMValueRef spilled = ej_emit_variable(e, LLVMTypeOf(offsets));
    LLVMSetVolatile(LLVMBuildStore(b, offsets, spilled),
                    true); /* loads beat extracting each lane */
    for (uint32_t i = 0; i < QUAD; i++) wanted[i] = ej_emit_int(e->i1, i < count);
    for (uint32_t row = 0; row < QUAD; row++) {
        for (uint32_t group = 0; group < e->f.lanes / QUAD; group++) {
            LLVMValueRef lane = ej_emit_int(e->i32, group * QUAD + row);
            LLVMValueRef offset =
                ej_emit_get(e, LLVMBuildGEP2(b, offset_type, spilled, &lane, 1, ""), offset_type);
            LLVMSetVolatile(offset, true);
            LLVMValueRef pointer = LLVMBuildGEP2(b, address.unit, address.base, &offset, 1, "");
            parts[group] = ej_emit_transfer(
                e, &address, pointer, count == 3 ? LLVMConstVector(wanted, QUAD) : NULL,
                LLVMVectorType(address.unit, count == 2 ? 2 : QUAD), NULL);
            if (count == 2) parts[group] = ej_emit_slice(e, parts[group], NULL, 0, 1, QUAD);
        }
        components[row] = ej_emit_concatenate(e, parts, e->f.lanes / QUAD);
    }
    transpose(e, components);
}

static bool goes_on_with(const ej_node *first, const ej_node *node, uint32_t distance) {
    return node->op == first->op && ej_access_same_element(first, node) &&
           ej_node_is_const(ej_access_component(node)) &&
           ej_access_component(node)->integer == ej_access_component(first)->integer + distance;
}

uint32_t ej_emit_run_length(ej_node *const *nodes, uint32_t count) {
    uint32_t length = 1;
    while (length < count && ej_node_is_const(ej_access_component(nodes[0])) &&
           goes_on_with(nodes[0], nodes[length], length))
        length++;
    return length;
}

static bool is_worth_quads(const ej_emitter *e, const ej_node *node) {
    return ej_emit_stride(e, node) && ej_dtype_bytes(node->type) >= 4 &&
           can_gather_in_pieces(e, node);
}

uint32_t ej_emit_loads(ej_emitter *e, ej_node *const *nodes, uint32_t count) {
    uint32_t size = whole_element(e, nodes[0]);
    uint32_t run = size || is_worth_quads(e, nodes[0])
                       ? ej_emit_run_length(nodes, EJ_MIN(count, size ?: QUAD))
                       : 1;
    LLVMValueRef values[MOST_ELEMENT_SPAN];
    uint64_t first = (uint64_t)ej_access_component(nodes[0])->integer;
    if (size && first + run <= size) { /* all of it, so that each run shares the loads */
        ej_address address = ej_emit_address(e, nodes[0], NULL);
        transfer_strip(e, (strip){&address, (int)size, .count = size}, values, false);
        for (uint32_t i = 0; i < run; i++)
            values[i] = ej_emit_from_memory(e, values[first + i], nodes[0]->type);
    } else if (!size && run > 1) {
        gather_quads(e, nodes[0], run, values);
    } else {
        values[0] = load(e, nodes[0]);
        run = 1;
    }
    for (uint32_t i = 0; i < run; i++) ej_emit_define(e, nodes[i], values[i]);
    return run;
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
        ej_emit_transfer(e, &address, address.base, NULL, NULL, value);
    } else if (is_near(e, &address, stored->type)) {
        transfer_strip(e, (strip){&address, (int)address.step, .count = 1}, &value, true);
    } else {
        ej_emit_transfer(e, &address, ej_emit_pointers(e, &address), ej_emit_mask(e), NULL, value);
    }
}

uint32_t ej_emit_stores(ej_emitter *e, ej_node *const *nodes, uint32_t count) {
    uint32_t wanted = whole_element(e, nodes[0]),
             found = ej_emit_run_length(nodes, EJ_MIN(wanted, count));
    if (!wanted || found < wanted || ej_access_component(nodes[0])->integer) {
        if (is_register(e, ej_access_storage(nodes[0])))
            store_register(e, nodes[0]);
        else if (is_tiled(e, nodes[0]))
            ej_emit_tiled_store(e, nodes[0]);
        else
            store_memory(e, nodes[0]);
        return 1;
    }
    LLVMValueRef parts[MOST_ELEMENT_SPAN];
    for (uint32_t i = 0; i < found; i++)
        parts[i] = ej_emit_to_memory(e, ej_emit_wide(e, ej_access_value(nodes[i])));
    ej_address address = ej_emit_address(e, nodes[0], NULL);
    transfer_strip(e, (strip){&address, (int)found, .count = found}, parts, true);
    return found;
}
