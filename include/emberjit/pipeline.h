/* Running an exported pipeline, with no Python, compiler or cache. Link emberjit::runtime.
 *
 * Open a bundle, bind your memory to its ports, and run it once for each tick. A bundle holds
 * machine code: its checksums catch damage, but open only what you would run as a program.
 *
 * The conventions are those of emberjit.h. A pipeline is for one thread at a time. */
#ifndef EMBERJIT_PIPELINE_H
#define EMBERJIT_PIPELINE_H

#include "emberjit.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Opening ---------------------------------------------------------------------------- */

typedef struct ej_pipeline ej_pipeline;

/* Zeros are the defaults. */
typedef struct {
    /* "cuda", "x64", or a CPU level such as "avx2". NULL: CUDA if the bundle has code for it and
     * there is a device, else the best CPU level that it has and this CPU runs. */
    const char *target;
    int64_t cpu_max_num_threads; /* 0: every CPU of this process */
    int64_t cuda_device;
    void *cuda_stream; /* the CUstream that ticks are queued on; NULL is the default stream */
    /* ONNX Runtime's library, which is opened only for a bundle with an ONNX stage.
     * NULL: EMBERJIT_ONNXRUNTIME, else libonnxruntime.so.1 where the system looks for it. */
    const char *onnxruntime_path;
} ej_pipeline_options;

/* `path` is a bundle's YAML file, or a folder with one such file. `options` may be NULL. A damaged
 * or foreign bundle gives EJ_ERROR_ARGUMENT. No file is needed once it returns. */
EJ_API ej_status ej_pipeline_open(const char *path, const ej_pipeline_options *options,
                                  ej_pipeline **pipeline, ej_diag *diag);
EJ_API void ej_pipeline_destroy(ej_pipeline *pipeline);

/* The code that was chosen, such as "avx2" or "sm_75". Strings last as long as the pipeline. */
EJ_API const char *ej_pipeline_target(const ej_pipeline *pipeline);

/* ---- Ports ------------------------------------------------------------------------------ */

typedef enum {
    EJ_PORT_INPUT,     /* of the pipeline */
    EJ_PORT_OUTPUT,    /* of the pipeline */
    EJ_PORT_FEEDBACK,  /* a stage's input that an output of the tick before feeds */
    EJ_PORT_CONNECTED, /* a stage's input that an earlier stage feeds; it is that output's memory */
    EJ_PORT_INNER      /* any other output of a stage */
} ej_port_role;

typedef struct {
    const char *name; /* "stage/port" */
    ej_port_role role;
    uint32_t stage;
    ej_array array; /* where its values are now, row-major: the pipeline's memory, or yours */
} ej_port;

/* The name that bundles and NumPy have for it, such as "float32". */
EJ_API const char *ej_port_dtype_name(ej_dtype dtype);

/* Ports are numbered from 0, stage by stage: its inputs and then its outputs. ej_pipeline_port
 * gives NULL past the last, and otherwise what lasts as long as the pipeline. */
EJ_API uint32_t ej_pipeline_port_count(const ej_pipeline *pipeline);
EJ_API const ej_port *ej_pipeline_port(const ej_pipeline *pipeline, uint32_t port);

/* A stage may have an input and an output of one name. */
EJ_API ej_status ej_pipeline_find_input(const ej_pipeline *pipeline, const char *name,
                                        uint32_t *port, ej_diag *diag);
EJ_API ej_status ej_pipeline_find_output(const ej_pipeline *pipeline, const char *name,
                                         uint32_t *port, ej_diag *diag);

/* Makes ticks read an input of the pipeline from your memory, or write a stage's output to it, with
 * no copy. It must have the port's dtype and shape, be row-major, be where the kernels run, and
 * stay valid until it is replaced; NULL goes back to the pipeline's own. An output takes its
 * present values along, and may share memory with no other port. Of ports that were recorded as one
 * array, one can be bound. A tick never writes an input. */
EJ_API ej_status ej_pipeline_bind(ej_pipeline *pipeline, uint32_t port, const ej_array *array,
                                  ej_diag *diag);

/* Likewise, for a pointer to DLPack's DLTensor. */
EJ_API ej_status ej_pipeline_bind_dlpack(ej_pipeline *pipeline, uint32_t port, const void *tensor,
                                         ej_diag *diag);

/* Copy into or out of any port. The array has its dtype and shape, any strides, and is on the host
 * or the pipeline's GPU. */
EJ_API ej_status ej_pipeline_write(ej_pipeline *pipeline, uint32_t port, const ej_array *from,
                                   ej_diag *diag);
EJ_API ej_status ej_pipeline_read(ej_pipeline *pipeline, uint32_t port, const ej_array *to,
                                  ej_diag *diag);

/* Gives zeros to each input of the pipeline that has not been written or bound, so that a tick can
 * run without it. */
EJ_API void ej_pipeline_zero_missing_inputs(ej_pipeline *pipeline);

/* ---- Running ---------------------------------------------------------------------------- */

/* One tick: runs every stage in order, delivers the feedback, and waits for all of it. An input
 * keeps its value from tick to tick. If one has not been written or bound, nothing runs, and the
 * status is EJ_ERROR_ARGUMENT. After a kernel's fault, state may be partly advanced. */
EJ_API ej_status ej_pipeline_run(ej_pipeline *pipeline, ej_diag *diag);

/* Runs one stage on what its inputs hold, and delivers no feedback. Of the pipeline's inputs, it
 * needs only its own. */
EJ_API ej_status ej_pipeline_run_stage(ej_pipeline *pipeline, uint32_t stage, ej_diag *diag);

/* Puts state, outputs and random numbers back to where they began. Bindings and inputs stay. */
EJ_API ej_status ej_pipeline_reset(ej_pipeline *pipeline, ej_diag *diag);

/* Draws the random numbers of a context with this `random_seed`, in which `position` launches have
 * drawn some already. */
EJ_API void ej_pipeline_seed(ej_pipeline *pipeline, int64_t random_seed, uint64_t position);

#ifdef __cplusplus
}
#endif

#endif
