/* A stage's work as a list of launches, fills and copies, whose argument blocks are filled ahead of
 * time. */
#ifndef EJ_BUNDLE_STEPS_H
#define EJ_BUNDLE_STEPS_H

#include "bundle/stage_file.h"
#include "runtime/launch.h"

/* The bytes of a port, of a stage's buffer, or of both. */
typedef struct {
    char *data; /* now: `own`, or the caller's */
    size_t size_bytes;
    size_t reach_bytes; /* of one step along every axis, which the padding covers */
    ej_span initial;    /* empty for zeros */
    bool can_change;    /* and is no input of the pipeline, so that a reset restores it */
    char *own;
    bool is_given;   /* `own` is an input's, and the caller has put a value there */
    uint32_t binder; /* the port through which `data` is the caller's, if it is */
    ej_buffer *buffer;
    void *kept_initial; /* on the heap, once the files are gone */
} ej_memory;

/* One of a stage's buffers. Whose memory it is can be decided only once the steps are read. */
typedef struct {
    ej_memory *memory;
    size_t reach_bytes;
    bool is_written;
} ej_use;

typedef struct {
    const ej_use *use;
    size_t offset_bytes;
} ej_buffer_position;

typedef struct {
    ej_code *code;
    const char *stage_name;
    EJ_VEC(const char *) places; /* in the source, of its sites */
} ej_step_code;

typedef struct {
    ej_buffer_position place;
    uint32_t slot_offset, value_bytes; /* a size only for a value */
} ej_argument;

typedef enum { EJ_BUNDLE_LAUNCH, EJ_BUNDLE_FILL, EJ_BUNDLE_COPY } ej_bundle_step_kind;

typedef struct {
    ej_bundle_step_kind kind;
    ej_code *code;
    char *block;
    EJ_VEC(ej_argument) values; /* that are read before each launch */
    EJ_VEC(ej_argument) arrays;
    const ej_step_code *origin;
    ej_buffer_position to, from;
    size_t size_bytes;
    ej_span element; /* of a fill */
} ej_bundle_step;

/* Zero-initialise to begin. */
typedef struct {
    EJ_VEC(ej_bundle_step) list;
    EJ_VEC(ej_step_code *) codes;
    bool uses_seed;
    bool needs_host; /* between launches, which keeps it out of a CUDA graph */
} ej_steps;

/* Loads a program's code, and checks that its steps stay within the file's buffers. `uses` has a
 * zeroed item for each of those. Release `steps` after a failure too. */
ej_status ej_steps_load(ej_steps *steps, const char *stage_name, const ej_stage_file *file,
                        ej_span program, ej_use *uses, ej_machine *machine, ej_arena *arena,
                        ej_diag *diag);
void ej_steps_fini(ej_steps *steps);

/* Adds a copy of all of one memory to another. */
void ej_steps_add_copy(ej_steps *steps, ej_memory *to, ej_memory *from, ej_arena *arena);

/* Puts the memories' present addresses in the argument blocks. */
void ej_steps_link(const ej_steps *steps);

/* On CUDA it may only queue them; ej_steps_take_fault reports on those once they have finished. */
ej_status ej_steps_run(const ej_steps *steps, const ej_machine *machine, ej_diag *diag);
ej_status ej_steps_take_fault(ej_device *device, ej_diag *diag);

/* A view of bytes that are where the machine's kernels run. */
ej_array ej_bytes_on(const ej_machine *machine, char *data, size_t size_bytes);

#endif
