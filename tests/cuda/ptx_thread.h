/* One thread of a running kernel: what ptx_thread.c steps and ptx_grid.c schedules. */
#ifndef EJ_TESTS_CUDA_PTX_THREAD_H
#define EJ_TESTS_CUDA_PTX_THREAD_H

#include "tests/cuda/ptx.h"

typedef struct {
    const ptx_launch *launch;
    uint8_t **shared; /* the bytes of each variable, made when first touched */
    uint32_t index[3];
} ptx_block;

typedef struct {
    const ptx_block *block;
    uint32_t index;
    const ptx_function *function;
    const ptx_instruction *at; /* the next to run, or the one that it waits in */
    uint64_t *registers, carry;
    /* Frames, each the caller's state, registers and local memory. Kept from thread to thread. */
    uint8_t *stack;
    uint32_t stack_bytes, frame, top, device_stack_bytes;
} ptx_thread;

typedef enum { THREAD_PAUSED, THREAD_WAITS, THREAD_ENDED, THREAD_FAILED } ptx_outcome;

static inline uint64_t ptx_value(const ptx_thread *thread, ptx_operand operand) {
    return thread->registers[operand.reg] + operand.add;
}

void ptx_thread_start(ptx_thread *thread, const ptx_block *block, uint32_t index);

/* Runs until it has spent `turns` on branches and on writes that others can see. It stops at an
 * instruction that needs other threads, for the caller to carry out. */
ptx_outcome ptx_thread_run(ptx_thread *thread, int turns, CUresult *error);

/* A violation that says where the thread is. */
CUresult ptx_thread_violation(const ptx_thread *thread, CUresult error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
