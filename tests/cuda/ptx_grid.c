/* Runs a launch: a few blocks at a time in a scrambled order, whose threads take turns of random
 * length. Instructions that join threads are carried out here, once all have arrived or exited. */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/ptx_thread.h"

#define HAS(name) (at->modifiers & M(name))
#define EACH_LANE(lane, mask)                 \
    for (uint32_t lane##_left = (mask), lane; \
         lane##_left && (lane = __builtin_ctz(lane##_left), 1); lane##_left &= lane##_left - 1)

/* After so many rounds with no end in sight, threads are taken to be waiting for someone else: an
 * activemask goes ahead without the rest of its warp, and one more block is let in. */
enum { PATIENCE_ROUNDS = 64, MOST_TURNS = 32, FIRST_BLOCKS = 2 };

typedef struct {
    ptx_thread *lanes;
    uint32_t live, waiting; /* masks of lanes */
    uint32_t rounds_waited;
} warp;

typedef struct {
    ptx_block common;
    ptx_thread *threads;
    warp warps[MAX_BLOCK_THREADS / 32];
    uint32_t live;
} block;

typedef struct {
    const ptx_launch *launch;
    uint32_t threads, warps;
    uint64_t random;
    int64_t idle_turns; /* since a thread last ended */
    bool has_warned;
    CUresult error;
} grid;

static uint32_t draw(grid *g) {
    g->random = g->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return g->random >> 33;
}

/* For what a device may let pass. Once for each launch. */
static void warn(grid *g, const ptx_thread *thread, const char *text) {
    if (!g->has_warned) ptx_thread_violation(thread, 0, "%s", text);
    g->has_warned = true;
}

static uint64_t input(const ptx_thread *thread, uint32_t index) {
    return ptx_value(thread, thread->at->operands[thread->at->outs + index]);
}

static bool is_block_barrier(const ptx_instruction *at) {
    return (at->op == OP_bar || at->op == OP_barrier) && !HAS(warp);
}

static uint32_t member_mask(const ptx_thread *thread) {
    return ptx_value(thread, thread->at->operands[thread->at->count - 1]);
}

static void resume(warp *w, uint32_t lane, uint64_t result, bool second_result) {
    ptx_thread *thread = &w->lanes[lane];
    const ptx_instruction *at = thread->at++;
    bool is_barrier = at->op == OP_bar || at->op == OP_barrier;
    if (!is_barrier || HAS(red)) thread->registers[at->operands[0].reg] = result;
    if (at->outs > 1) thread->registers[at->operands[1].reg] = second_result;
    w->waiting &= ~(1U << lane);
}

static bool shuffle_source(const ptx_thread *thread, int lane, int *source) {
    const ptx_instruction *at = thread->at;
    int b = input(thread, 1) & 31, clamp = input(thread, 2) & 31;
    int segment = input(thread, 2) >> 8 & 31, bound = (lane & segment) | (clamp & ~segment);
    *source = HAS(up) ? lane - b : HAS(down) ? lane + b : lane ^ b;
    if (HAS(idx)) *source = (lane & segment) | (b & ~segment);
    return HAS(up) ? *source >= bound : *source <= bound;
}

static void exchange(warp *w, uint32_t group) {
    const ptx_instruction *at = w->lanes[__builtin_ctz(group)].at;
    uint64_t values[32], total = 0;
    uint32_t votes = 0;
    memset(values, GARBAGE, sizeof values); /* what a shuffle gets from a lane outside its mask */
    EACH_LANE(lane, group) {
        uint64_t value = values[lane] = input(&w->lanes[lane], 0);
        votes |= (value & 1) << lane;
        if (at->op == OP_redux)
            total = lane_left == group ? value : ptx_update(at, total, value, 0, 0);
    }
    EACH_LANE(lane, group) {
        uint64_t result = at->op == OP_redux ? total : group;
        bool holds = false;
        if (at->op == OP_shfl) {
            int source;
            holds = shuffle_source(&w->lanes[lane], lane, &source);
            result = values[holds ? source : (int)lane];
        } else if (at->op == OP_vote) {
            result = (!HAS(any) && votes == group) || (HAS(any) && votes) || (HAS(uni) && !votes);
            if (HAS(ballot)) result = votes;
        } else if (at->op == OP_match) {
            EACH_LANE(other, group) {
                if ((values[other] ^ values[lane]) & at->type.mask) result &= ~(1ULL << other);
            }
            holds = result == group;
            if (HAS(all) && !holds) result = 0;
        }
        resume(w, lane, result, holds);
    }
}

/* Carries out each instruction whose mask is complete. */
static void release_masks(grid *g, warp *w) {
    EACH_LANE(lane, w->waiting) {
        const ptx_thread *thread = &w->lanes[lane];
        const ptx_instruction *at = thread->at;
        if (!(w->waiting >> lane & 1) || is_block_barrier(at) || at->op == OP_activemask) continue;
        uint32_t mask = member_mask(thread), group = mask & w->live;
        if (!(mask >> lane & 1)) {
            g->error = ptx_thread_violation(thread, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                            "the mask %#x leaves out this thread", mask);
            return;
        }
        if (group & ~w->waiting) continue;
        bool agree = true;
        EACH_LANE(other, group) {
            const ptx_thread *its = &w->lanes[other];
            agree &= its->at->op == at->op && its->at->modifiers == at->modifiers &&
                     member_mask(its) == mask;
        }
        if (agree) exchange(w, group);
    }
}

/* An activemask sees the lanes that gather at it once the warp is still. The earliest goes first,
 * as its lanes may be on their way to a later one. */
static void release_activemask(warp *w) {
    if (w->waiting != w->live && ++w->rounds_waited < PATIENCE_ROUNDS) return;
    w->rounds_waited = 0;
    const ptx_instruction *earliest = NULL;
    uint32_t group = 0;
    EACH_LANE(lane, w->waiting) {
        const ptx_instruction *at = w->lanes[lane].at;
        if (at->op != OP_activemask) continue;
        if (!earliest || at->line < earliest->line) earliest = at, group = 0;
        if (at == earliest) group |= 1U << lane;
    }
    EACH_LANE(lane, group) resume(w, lane, group, false);
}

/* For a block in which every live thread waits, and no warp can go on. */
static void release_barrier(grid *g, block *b) {
    const ptx_thread *first = NULL;
    uint32_t votes = 0;
    uint64_t name = 0;
    for (warp *w = b->warps; w < b->warps + g->warps; w++) {
        EACH_LANE(lane, w->live) {
            const ptx_thread *thread = &w->lanes[lane];
            const ptx_instruction *at = thread->at;
            uint32_t reduces = HAS(red) != 0;
            uint32_t its_name = ptx_value(thread, at->operands[reduces]);
            if (!first) first = thread, name = its_name;
            if (!is_block_barrier(at) || its_name != name ||
                at->modifiers != first->at->modifiers) {
                g->error = ptx_thread_violation(thread, CUDA_ERROR_LAUNCH_TIMEOUT,
                                                "deadlock: it waits for threads that never come");
                return;
            }
            if (at->count > 1 + 2 * reduces &&
                (uint32_t)ptx_value(thread, at->operands[reduces + 1]) != 32 * g->warps)
                warn(g, thread, "the double has no barriers for part of a block");
            if ((at->op == OP_bar || HAS(aligned)) && at != first->at)
                warn(g, thread, "threads meet in different aligned barriers");
            if (reduces) votes += ptx_value(thread, at->operands[at->count - 1]) & 1;
        }
    }
    if (!first) return;
    const ptx_instruction *at = first->at;
    uint64_t result = HAS(popc) ? votes : HAS(and) ? votes == b->live : votes > 0;
    for (warp *w = b->warps; w < b->warps + g->warps; w++) {
        EACH_LANE(lane, w->live) resume(w, lane, result, false);
    }
}

static void run_warp(grid *g, block *b, warp *w) {
    uint32_t ready = w->live & ~w->waiting, shift = draw(g) % 32;
    EACH_LANE(turn, ready >> shift | ready << (-shift & 31)) {
        uint32_t lane = (turn + shift) % 32, turns = draw(g) % MOST_TURNS;
        g->idle_turns += turns + 1;
        switch (ptx_thread_run(&w->lanes[lane], turns, &g->error)) {
        case THREAD_FAILED: return;
        case THREAD_WAITS: w->waiting |= 1U << lane; break;
        case THREAD_ENDED:
            w->live &= ~(1U << lane);
            b->live--;
            g->idle_turns = 0;
            break;
        case THREAD_PAUSED: break;
        }
        if (g->idle_turns < variables.watchdog_turns) continue;
        g->error = ptx_thread_violation(&w->lanes[lane], CUDA_ERROR_LAUNCH_TIMEOUT,
                                        "no thread has ended for too long");
        return;
    }
}

/* Each warp runs for a random number of rounds, so that one can get well ahead of another. */
static void run_block(grid *g, block *b) {
    bool can_go_on = false;
    uint32_t start = draw(g);
    for (uint32_t i = 0; i < g->warps && !g->error; i++) {
        warp *w = &b->warps[(start + i) % g->warps];
        for (uint32_t rounds = 1 + draw(g) % 8; rounds && w->live != w->waiting; rounds--) {
            run_warp(g, b, w);
            if (g->error) return;
            release_masks(g, w);
            if (w->waiting) release_activemask(w);
        }
        can_go_on |= w->live != w->waiting;
    }
    if (!can_go_on && !g->error) release_barrier(g, b);
}

static void drop_shared(const grid *g, block *b) {
    for (uint32_t i = 0; i <= g->launch->module->shared.count; i++) {
        free(b->common.shared[i]);
        b->common.shared[i] = NULL;
    }
}

static void start_block(const grid *g, block *b, uint64_t index) {
    const ptx_launch *launch = g->launch;
    if (!b->threads) {
        b->threads = ej_heap_alloc(g->threads * sizeof *b->threads);
        b->common.launch = launch;
        b->common.shared = ej_heap_alloc((launch->module->shared.count + 1) * sizeof(uint8_t *));
    }
    drop_shared(g, b);
    for (int axis = 0; axis < 3; index /= launch->grid[axis++])
        b->common.index[axis] = index % launch->grid[axis];
    for (uint32_t i = 0; i < g->threads; i++) ptx_thread_start(&b->threads[i], &b->common, i);
    for (uint32_t i = 0; i < g->warps; i++) {
        uint32_t lanes = EJ_MIN(g->threads - 32 * i, 32);
        b->warps[i] = (warp){&b->threads[32 * i], ~0U >> (32 - lanes)};
    }
    b->live = g->threads;
}

CUresult ptx_run(const ptx_launch *launch) {
    grid g = {launch, launch->block[0] * launch->block[1] * launch->block[2]};
    g.warps = (g.threads + 31) / 32;
    g.random = variables.seed * 0x9e3779b97f4a7c15ULL + launch->serial;
    uint64_t count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    /* A prime step visits every block once. */
    uint64_t step = 0xfffffffb % count, next = draw(&g) % count, started = 0;
    uint32_t most = EJ_MIN(launch->resident_blocks, count), places = EJ_MIN(FIRST_BLOCKS, most);
    block *blocks = ej_heap_alloc(most * sizeof *blocks);
    for (uint32_t busy = 1, rounds = 1; (busy || started < count) && !g.error; rounds++) {
        busy = 0;
        for (block *b = blocks; b < blocks + places && !g.error; b++) {
            if (!b->live && started < count) {
                start_block(&g, b, next = (next + step) % count);
                started++;
                rounds = 0;
            }
            if (b->live) run_block(&g, b);
            busy += b->live;
        }
        if (rounds > PATIENCE_ROUNDS && places < most) places++;
    }
    for (block *b = blocks; b < blocks + most && b->threads; b++) {
        drop_shared(&g, b);
        for (uint32_t i = 0; i < g.threads; i++) free(b->threads[i].stack);
        free(b->threads);
        free(b->common.shared);
    }
    free(blocks);
    return g.error;
}
