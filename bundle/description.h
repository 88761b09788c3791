/* A bundle as its files describe it, checked but not loaded. docs/bundle-format.md has the format.
 */
#ifndef EJ_BUNDLE_DESCRIPTION_H
#define EJ_BUNDLE_DESCRIPTION_H

#include "base/arena.h"
#include "base/diag.h"
#include "emberjit/pipeline.h"

enum { EJ_BUNDLE_FORMAT = 1, EJ_MAX_STAGES = 4096, EJ_MAX_PORTS = 65536, EJ_MAX_NAME_BYTES = 255 };
#define EJ_MAX_BUFFER_BYTES ((uint64_t)1 << 40)

typedef struct {
    ej_port port;         /* with no data */
    const char *own_name; /* without its stage's */
    bool is_input;
    /* Of an ONNX stage: what the model that was exported had at this position, or NULL. */
    const char *exported_name;
    uint32_t source; /* the output that feeds it, if its role says that one does */
    ej_span initial; /* of feedback */
} ej_port_description;

typedef struct {
    const char *name, *file_name;
    bool is_onnx;
    ej_span file;
    uint32_t first_port, input_count, output_count;
} ej_stage_description;

/* Zero-initialise to begin. */
typedef struct {
    const char *path;                    /* of the YAML file */
    EJ_VEC(ej_stage_description) stages; /* in the order they run */
    EJ_VEC(ej_port_description) ports;
    int64_t random_seed;
    uint64_t random_position;
    EJ_VEC(void *) files; /* on the heap */
    ej_arena arena;
} ej_description;

/* Reads every file, and checks it against its checksum. Release it after a failure too. */
ej_status ej_description_read(const char *path, ej_description *description, ej_diag *diag);
void ej_description_fini(ej_description *description);

/* By NumPy's names, such as "float32". EJ_VOID if it is none of ours. */
ej_dtype ej_port_dtype_named(const char *name);

/* Whether it has at most EJ_MAX_BUFFER_BYTES, even without its empty axes. */
bool ej_port_size_is_allowed(const ej_array *array);

/* Whether they have one dtype and shape. */
bool ej_ports_agree(const ej_array *a, const ej_array *b);

typedef struct {
    char text[320];
} ej_port_text;

/* "float32 [7, 3]" */
ej_port_text ej_port_type_name(const ej_array *array);

/* What the command xxh128sum prints for it. */
ej_port_text ej_checksum_of(ej_span contents);

/* Fails unless `sum` is that. */
ej_status ej_require_checksum(ej_span contents, const char *sum, ej_diag *diag);

/* After a failure, puts the words and a colon before its message. Gives `status`. */
ej_status ej_fail_within(ej_status status, ej_diag *diag, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
