/* The file of a stage of kernels: its buffers, its ports, and a program for each target. The layout
 * is in docs/bundle-format.md, and emberjit/pipeline/_stage_file.py writes it. */
#ifndef EJ_BUNDLE_STAGE_FILE_H
#define EJ_BUNDLE_STAGE_FILE_H

#include "bundle/description.h"

enum { EJ_STAGE_FORMAT = 1, EJ_MAX_STAGE_BUFFERS = 1 << 18 };

typedef struct {
    uint64_t size_bytes;
    ej_span initial; /* empty for zeros */
    bool is_input;
} ej_stored_buffer;

typedef struct {
    const char *name;
    ej_array array; /* with no data */
    uint32_t buffer;
} ej_stored_port;

typedef struct {
    const char *target;
    ej_span body; /* see bundle/steps.c */
} ej_stored_program;

typedef struct {
    EJ_VEC(ej_stored_buffer) buffers;
    EJ_VEC(ej_stored_port) ports; /* the inputs first */
    uint32_t input_count;
    EJ_VEC(ej_stored_program) programs;
} ej_stage_file;

/* Takes zeroed storage. Lists go to `arena`; the rest points into `stored`. */
ej_status ej_stage_file_read(ej_span stored, ej_arena *arena, ej_stage_file *file, ej_diag *diag);

/* Describes a pipeline of this stage alone, with the same ports. It points into `stored`. */
ej_status ej_describe_lone_stage(ej_span stored, ej_description *d, ej_diag *diag);

/* A u64 that must not exceed `most`. */
uint64_t ej_read_size(ej_reader *reader, uint64_t most);

/* A u32 that must be below `count`. */
uint32_t ej_read_index(ej_reader *reader, uint32_t count);

/* A row-major array with no data, of a size that is allowed. */
ej_array ej_read_shape(ej_reader *reader, ej_dtype dtype);

ej_status ej_stage_is_malformed(ej_diag *diag);

#endif
