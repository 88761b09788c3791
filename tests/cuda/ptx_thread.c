/* Runs one thread: control flow, calls, and checked access to memory. */
#include "tests/cuda/ptx_thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Precedes the registers of a frame. */
typedef struct {
    const ptx_function *function;
    const ptx_instruction *call;
    uint32_t frame, top;
} caller;

/* A store spends several turns, so that threads often change between a load and its store. */
enum { FRAME_ALIGNMENT = 32, WRITE_TURNS = 8, STACK_TOP = 0xfffdc0 };

CUresult ptx_thread_violation(const ptx_thread *thread, CUresult error, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return violation(error, "%s, PTX line %u, block %u, thread %u: %s", thread->function->name,
                     thread->at->line, thread->block->index[0], thread->index, text);
}

static uint32_t locals_of(const ptx_thread *thread) {
    return thread->registers[REG_FRAME] - LOCAL_START;
}

static void find_registers(ptx_thread *thread) {
    thread->registers = (uint64_t *)(thread->stack + thread->frame + sizeof(caller));
}

/* A guess at what a call takes of a device's stack, which the driver cannot size for recursion. */
static uint32_t stack_cost(const ptx_function *function) { return function->local_bytes + 32; }

static void push_frame(ptx_thread *thread, const ptx_function *function) {
    caller from = {thread->function, thread->at, thread->frame, thread->top};
    thread->frame = ej_align_up(thread->top, 8);
    uint32_t locals =
        ej_align_up(thread->frame + sizeof from + 8 * (size_t)function->registers, FRAME_ALIGNMENT);
    thread->top = locals + function->frame_bytes;
    if (thread->top > thread->stack_bytes) {
        uint32_t size = thread->top + thread->stack_bytes;
        thread->stack = ej_heap_resize(thread->stack, size);
        memset(thread->stack + thread->stack_bytes, GARBAGE, size - thread->stack_bytes);
        thread->stack_bytes = size;
    }
    memcpy(thread->stack + thread->frame, &from, sizeof from);
    memset(thread->stack + locals, GARBAGE, function->frame_bytes);
    find_registers(thread);
    thread->registers[REG_ZERO] = 0;
    thread->registers[REG_FRAME] = LOCAL_START + locals;
    thread->function = function;
    thread->at = function->code.items;
    thread->device_stack_bytes += stack_cost(function);
}

void ptx_thread_start(ptx_thread *thread, const ptx_block *block, uint32_t index) {
    *thread =
        (ptx_thread){block, index, .stack = thread->stack, .stack_bytes = thread->stack_bytes};
    push_frame(thread, block->launch->entry);
}

static CUresult call(ptx_thread *thread) {
    const ptx_instruction *at = thread->at;
    const ptx_function *callee = (const ptx_function *)at->operands[at->callee].add;
    if (at->count - 1 != callee->parameters.count)
        return ptx_thread_violation(thread, CUDA_ERROR_ILLEGAL_INSTRUCTION, "wrong arguments");
    if (callee->is_recursive &&
        thread->device_stack_bytes + stack_cost(callee) > thread->block->launch->owner->stack_bytes)
        return ptx_thread_violation(thread, CUDA_ERROR_ILLEGAL_ADDRESS, "the stack overflows");
    uint32_t from = locals_of(thread);
    push_frame(thread, callee);
    for (uint32_t i = at->callee + 1; i < at->count; i++) {
        ptx_extent to = callee->parameters.items[i - 1];
        memcpy(thread->stack + locals_of(thread) + to.offset,
               thread->stack + from + at->operands[i].add, to.size);
    }
    return CUDA_SUCCESS;
}

static void return_to_caller(ptx_thread *thread) {
    caller to;
    memcpy(&to, thread->stack + thread->frame, sizeof to);
    const ptx_function *callee = thread->function;
    uint32_t from = locals_of(thread);
    thread->function = to.function;
    thread->at = to.call + 1;
    thread->frame = to.frame;
    thread->top = to.top;
    thread->device_stack_bytes -= stack_cost(callee);
    find_registers(thread);
    for (uint32_t i = 0; i < to.call->callee; i++) {
        ptx_extent result = callee->parameters.items[i];
        memcpy(thread->stack + locals_of(thread) + to.call->operands[i].add,
               thread->stack + from + result.offset, result.size);
    }
}

static uint8_t *within(uint8_t *bytes, uint64_t size, uint64_t offset, uint32_t width) {
    return offset < size && offset + width <= size ? bytes + offset : NULL;
}

static uint8_t *shared_bytes(const ptx_block *block, uint32_t address, uint32_t width) {
    const ptx_launch *launch = block->launch;
    uint32_t index = (address >> SHARED_SHIFT) - 1;
    if (index >= launch->module->shared.count) return NULL;
    ptx_extent variable = launch->module->shared.items[index];
    uint32_t size = variable.size ? variable.size : launch->dynamic_shared_bytes;
    /* Every variable without a size is the same memory, which has the last place. */
    uint8_t **bytes = &block->shared[variable.size ? index : launch->module->shared.count];
    if (!*bytes) *bytes = memset(ej_heap_alloc(size), GARBAGE, size);
    return within(*bytes, size, address % (1 << SHARED_SHIFT) - variable.offset, width);
}

/* Only the local memory of a live frame, not the registers between. */
static uint8_t *local_bytes(const ptx_thread *thread, uint32_t offset, uint32_t width) {
    for (caller each = {thread->function, NULL, thread->frame, thread->top}; each.function;
         memcpy(&each, thread->stack + each.frame, sizeof each)) {
        if (offset >= each.top - each.function->frame_bytes)
            return within(thread->stack, each.top, offset, width);
    }
    return NULL;
}

/* A load with .nc goes through a cache that writes do not reach, so this launch must not have
 * written its bytes. */
static void check_coherence(const ptx_thread *thread, allocation *in, uint64_t address,
                            uint32_t width) {
    uint64_t launch = thread->block->launch->serial, word = address / 32 - in->address / 32;
    uint32_t bits = ((1ULL << width) - 1) << address % 32;
    if (thread->at->op != OP_ld) {
        if (in->written_by != launch) {
            free(in->written);
            in->written = ej_heap_alloc((in->size / 32 + 2) * sizeof *in->written);
            in->written_by = launch;
        }
        in->written[word] |= bits;
    } else if (thread->at->modifiers & M(nc) && in->written_by == launch &&
               in->written[word] & bits) {
        ptx_thread_violation(thread, 0, "ld.global.nc of bytes that this launch wrote: %s",
                             memory_describe(address));
        in->written_by = 0;
    }
}

static uint8_t *locate(const ptx_thread *thread, ptx_space space, uint64_t address,
                       uint32_t width) {
    const ptx_launch *launch = thread->block->launch;
    if (space == SPACE_GLOBAL) {
        allocation *found = memory_find(launch->owner, address, width);
        if (found && launch->module->has_cached_loads)
            check_coherence(thread, found, address, width);
        return found ? found->bytes + (address - found->address) : NULL;
    }
    if (space == SPACE_SHARED) return shared_bytes(thread->block, address, width);
    if (space == SPACE_LOCAL || (uint32_t)address < PARAM_START)
        return local_bytes(thread, address - LOCAL_START, width);
    if (thread->at->op != OP_ld) return NULL;
    return within(launch->parameters, launch->entry->parameter_bytes,
                  (uint32_t)address - PARAM_START, width);
}

static uint64_t read_bytes(const uint8_t *bytes, uint32_t width) {
    uint64_t value = 0;
    if (width == 4)
        memcpy(&value, bytes, 4);
    else if (width == 8)
        memcpy(&value, bytes, 8);
    else
        memcpy(&value, bytes, width);
    return value;
}

static CUresult access_memory(ptx_thread *thread) {
    static const char *const names[] = {"", "global", "shared", "local", "parameter"};
    const ptx_instruction *at = thread->at;
    const ptx_operand *operands = at->operands;
    uint32_t place = at->op == OP_ld || at->op == OP_atom ? at->outs : 0;
    bool is_atomic = at->op == OP_atom || at->op == OP_red;
    uint32_t width = at->type.bits / 8 * at->type.lanes, count = is_atomic ? 1 : at->count - 1;
    uint64_t address = ptx_value(thread, operands[place]);
    ptx_space space = at->space ? at->space : ptx_space_of(address);
    if (!at->space) address -= ptx_window(space);
    uint8_t *bytes = locate(thread, space, address, width * count);
    if (!bytes || address & (width * count - 1))
        return ptx_thread_violation(
            thread, bytes ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_ILLEGAL_ADDRESS,
            "%s %s %s of %u bytes at %#lx: %s", bytes ? "misaligned" : "illegal", names[space],
            at->op == OP_ld ? "read" : "write", width * count, address,
            space == SPACE_GLOBAL ? memory_describe(address)
            : bytes               ? "in range"
                                  : "out of range");
    if (is_atomic) {
        if (space > SPACE_SHARED)
            return ptx_thread_violation(thread, CUDA_ERROR_INVALID_ADDRESS_SPACE,
                                        "an atomic on %s memory", names[space]);
        variables.global_atomics += space == SPACE_GLOBAL;
        bool flushes = space == SPACE_GLOBAL && at->type.is_float && at->type.bits == 32;
        uint64_t old = read_bytes(bytes, width);
        uint64_t updated = ptx_update(at, old, ptx_value(thread, operands[place + 1]),
                                      ptx_value(thread, operands[place + 2]), flushes);
        memcpy(bytes, &updated, width);
        if (at->op == OP_atom) thread->registers[operands[0].reg] = old;
        return CUDA_SUCCESS;
    }
    for (uint32_t i = 0; i < count; i++, bytes += width) {
        if (at->op == OP_ld) {
            thread->registers[operands[i].reg] = ptx_extend(&at->type, read_bytes(bytes, width));
        } else {
            uint64_t value = ptx_value(thread, operands[i + 1]);
            memcpy(bytes, &value, width);
        }
    }
    return CUDA_SUCCESS;
}

static uint64_t special(const ptx_thread *thread, uint32_t which) {
    static uint64_t ticks;
    const ptx_launch *launch = thread->block->launch;
    uint32_t axis = which % 3, index = thread->index, lane_bit = 1U << index % 32;
    switch ((ptx_special)(which / 3)) {
    case SPECIAL_tid:
        for (uint32_t i = 0; i < axis; i++) index /= launch->block[i];
        return index % launch->block[axis];
    case SPECIAL_ntid: return launch->block[axis];
    case SPECIAL_ctaid: return thread->block->index[axis];
    case SPECIAL_nctaid: return launch->grid[axis];
    case SPECIAL_laneid: return index % 32;
    case SPECIAL_warpid: return index / 32;
    case SPECIAL_smid: return thread->block->index[0] % variables.sm_count;
    case SPECIAL_lanemask_eq: return lane_bit;
    case SPECIAL_lanemask_lt: return lane_bit - 1;
    case SPECIAL_lanemask_le: return 2 * lane_bit - 1;
    case SPECIAL_lanemask_gt: return ~(2 * lane_bit - 1);
    case SPECIAL_lanemask_ge: return ~(lane_bit - 1);
    case SPECIAL_dynamic_smem_size: return launch->dynamic_shared_bytes;
    default: return ticks += 100;
    }
}

static void move_parts(ptx_thread *thread, const ptx_instruction *at) {
    uint32_t parts = at->count - 1, bits = at->type.bits / parts;
    uint64_t whole = at->op == OP_unpack ? ptx_value(thread, at->operands[parts]) : 0;
    for (uint32_t i = 0; i < parts; i++) {
        if (at->op == OP_unpack)
            thread->registers[at->operands[i].reg] = whole >> i * bits;
        else
            whole |= (ptx_value(thread, at->operands[i + 1]) & ((1ULL << bits) - 1)) << i * bits;
    }
    if (at->op == OP_pack) thread->registers[at->operands[0].reg] = whole;
}

static CUresult branch_by_index(ptx_thread *thread) {
    const ptx_instruction *code = thread->function->code.items;
    const ptx_instruction *list = &code[thread->at->operands[1].add];
    uint32_t index = ptx_value(thread, thread->at->operands[0]);
    if (index >= list->count)
        return ptx_thread_violation(thread, CUDA_ERROR_ILLEGAL_INSTRUCTION, "brx.idx %u", index);
    thread->at = &code[list->operands[index].add];
    return CUDA_SUCCESS;
}

/* Runs up to the first instruction that does more than compute, and whose guard holds. */
static const ptx_instruction *compute(ptx_thread *thread) {
    uint64_t *registers = thread->registers, in[5] = {[4] = thread->carry};
    const ptx_instruction *at = thread->at;
    for (;; at++) {
        if (!((registers[at->guard.reg] + at->guard.add) & 1)) continue;
        if (!at->compute) break;
        const ptx_operand *from = at->operands + at->outs;
        in[0] = registers[from[0].reg] + from[0].add;
        in[1] = registers[from[1].reg] + from[1].add;
        in[2] = registers[from[2].reg] + from[2].add;
        if (at->count > 4) in[3] = registers[from[3].reg] + from[3].add;
        uint64_t result = registers[at->operands[0].reg] = at->compute(at, in);
        if (at->outs > 1) registers[at->operands[1].reg] = result >> 1;
    }
    thread->carry = in[4];
    return thread->at = at;
}

ptx_outcome ptx_thread_run(ptx_thread *thread, int turns, CUresult *error) {
    while (!*error) {
        const ptx_instruction *at = compute(thread);
        switch (at->op) {
        case OP_st:
        case OP_atom:
        case OP_red:
            if (at->space <= SPACE_SHARED && (turns -= WRITE_TURNS) < 0) return THREAD_PAUSED;
            __attribute__((fallthrough));
        case OP_ld: *error = access_memory(thread); break;
        case OP_bra:
            thread->at = &thread->function->code.items[at->operands[0].add];
            if (thread->at <= at && --turns < 0) return THREAD_PAUSED;
            continue;
        case OP_brx:
            *error = branch_by_index(thread);
            if (!*error && --turns < 0) return THREAD_PAUSED;
            continue;
        case OP_call: *error = call(thread); continue;
        case OP_ret:
            if (thread->function->is_entry) return THREAD_ENDED;
            return_to_caller(thread);
            continue;
        case OP_exit: return THREAD_ENDED;
        case OP_trap:
            *error = ptx_thread_violation(thread, CUDA_ERROR_LAUNCH_FAILED, "trap");
            break;
        case OP_special:
            thread->registers[at->operands[0].reg] = special(thread, at->operands[1].add);
            break;
        case OP_stacksave:
            thread->registers[at->operands[0].reg] = STACK_TOP - thread->device_stack_bytes;
            break;
        case OP_pack:
        case OP_unpack: move_parts(thread, at); break;
        case OP_membar:
        case OP_fence:
        case OP_nanosleep: break;
        default: return THREAD_WAITS;
        }
        thread->at++;
    }
    return THREAD_FAILED;
}
