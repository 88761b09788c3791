/* Loaded code with its source locations, and what a front end needs to launch it. */
#ifndef EJ_JIT_COMPILED_H
#define EJ_JIT_COMPILED_H

#include "runtime/launch.h"

typedef struct {
    ej_code *code;
    ej_location *site_locations; /* one for each of the artifact's sites */
    const char *counter;         /* the name of the one that counted it, such as "ir_hits" */
} ej_compiled;

void ej_compiled_fini(ej_compiled *compiled);

/* Resolved, and valid as long as the context. */
const ej_options *ej_context_options(const ej_context *context);
const ej_machine *ej_context_machine(const ej_context *context);
ej_pool *ej_context_pool(ej_context *context);

/* The next of the sequence that `random_seed` decides, for a launch whose code uses a seed. */
uint64_t ej_context_next_seed(ej_context *context);
uint64_t ej_context_seeds_given(const ej_context *context);

/* Hands over what a launch printed, in pieces, and releases it. A piece that is a warning comes
 * with its location. */
typedef void ej_output_writer(ej_span text, const ej_location *location, void *user);
void ej_compiled_flush(const ej_compiled *compiled, ej_block_header *header,
                       ej_output_writer *write, void *user);

/* Describes the fault in a block, with its location. */
ej_status ej_compiled_fault(const ej_compiled *compiled, const void *block, ej_diag *diag);

/* A launch on CUDA. */
typedef struct {
    void *block;
    const bool *is_on_host; /* for each leaf; NULL if no array is */
    bool must_wait;         /* whatever the kernel is */
    ej_long_run *long_run;  /* may be NULL */
    /* Set by the launch: whether ej_device_take_fault is due. It is after waiting, and once a fault
     * has gone unreported for many launches, since a program may never wait through us. */
    bool is_report_due;
} ej_device_launch;

/* Prepares the block's header and queues the kernel. It waits if the host gets anything back or
 * lends an array, and the block then has any fault of its own. */
ej_status ej_compiled_enqueue(ej_context *context, const ej_compiled *compiled,
                              ej_device_launch *launch, ej_diag *diag);

#endif
