/* libemberjit_onnx.so: the operator emberjit::Stage, for any program that uses ONNX Runtime.
 *
 * A node's attribute `stage` holds a stage's file, and `xxh128sum` its checksum. Its inputs and
 * outputs are the stage's ports. Each node is a pipeline of one stage, which runs on the CPU. */
#include <pthread.h>
#include <stdlib.h>

#include "bundle/ort.h"
#include "bundle/pipeline.h"

enum { ORT_FAIL = 1, VARIADIC = 2 };

typedef struct {
    const ej_ort *ort;
    ej_pipeline *pipeline;
    uint32_t input_count;
    pthread_mutex_t lock; /* a session may be run from many threads */
} node;

/* An OrtCustomOp, as of EJ_ORT_API_VERSION. */
typedef struct {
    uint32_t version;
    void *create_without_status;
    const char *(*name)(const void *), *(*provider)(const void *);
    int (*input_type)(const void *, size_t);
    size_t (*input_count)(const void *);
    int (*output_type)(const void *, size_t);
    size_t (*output_count)(const void *);
    void *compute_without_status;
    void (*destroy)(void *);
    int (*input_kind)(const void *, size_t), (*output_kind)(const void *, size_t);
    int (*input_memory)(const void *, size_t);
    int (*least_inputs)(const void *), (*are_inputs_alike)(const void *);
    int (*least_outputs)(const void *), (*are_outputs_alike)(const void *);
    void *(*create)(const void *, const void *api, const void *info, void **kernel);
    void *(*compute)(void *kernel, void *context);
} custom_op;

/* Two copies of ONNX Runtime can share a process, so each gets an operator that calls it. */
typedef struct registration {
    custom_op op;
    ej_ort ort;
    const ej_ort_base *base;
    void *domain;
    struct registration *next;
} registration;

static ej_status view_of(const ej_ort *ort, void *value, ej_array *array, ej_diag *diag) {
    void *info;
    EJ_TRY(EJ_ORT(GetTensorTypeAndShape, value, &info));
    ej_status status = ej_ort_describe(ort, info, array, diag);
    ort->ReleaseTensorTypeAndShapeInfo(info);
    return status ?: EJ_ORT(GetTensorMutableData, value, &array->data);
}

static ej_status load(node *self, const void *info, void *attribute, ej_diag *diag) {
    const ej_ort *ort = self->ort;
    char sum[64];
    ej_array bytes;
    EJ_TRY(EJ_ORT(KernelInfoGetAttribute_string, info, "xxh128sum", sum, &(size_t){sizeof sum}));
    EJ_TRY(view_of(ort, attribute, &bytes, diag));
    ej_span stored = {bytes.data, ej_array_bytes(&bytes)};
    EJ_TRY(ej_require_checksum(stored, sum, diag));
    ej_description d = {0};
    ej_status status =
        ej_describe_lone_stage(stored, &d, diag)
            ?: ej_pipeline_create(&d, &(ej_pipeline_options){"x64"}, &self->pipeline, diag);
    EJ_EACH(stage, d.stages) self->input_count = stage->input_count;
    ej_description_fini(&d);
    return status;
}

static void *answer(const ej_ort *ort, ej_status status, ej_diag *diag) {
    if (ej_fail_within(status, diag, "emberjit::Stage") == EJ_OK) return NULL;
    return ort->CreateStatus(ORT_FAIL, diag->message);
}

static void destroy(void *kernel) {
    if (kernel) ej_pipeline_destroy(((node *)kernel)->pipeline);
    free(kernel);
}

static void *create(const void *op, const void *api, const void *info, void **kernel) {
    (void)api;
    const ej_ort *ort = &((const registration *)op)->ort;
    ej_diag *diag = &(ej_diag){0};
    node *self = ej_heap_alloc(sizeof *self);
    *self = (node){ort, .lock = PTHREAD_MUTEX_INITIALIZER};
    void *allocator, *attribute = NULL;
    ej_status status = EJ_ORT(GetAllocatorWithDefaultOptions, &allocator)
        ?: EJ_ORT(KernelInfoGetAttribute_tensor, info, "stage", allocator, &attribute)
        ?: load(self, info, attribute, diag);
    ort->ReleaseValue(attribute);
    *kernel = status == EJ_OK ? self : NULL;
    if (status != EJ_OK) destroy(self);
    return answer(ort, status, diag);
}

static ej_status run(node *self, void *context, ej_diag *diag) {
    const ej_ort *ort = self->ort;
    ej_pipeline *p = self->pipeline;
    size_t inputs, outputs;
    void *value;
    ej_array array;
    EJ_TRY(EJ_ORT(KernelContext_GetInputCount, context, &inputs));
    EJ_TRY(EJ_ORT(KernelContext_GetOutputCount, context, &outputs));
    if (inputs != self->input_count || inputs + outputs != p->port_count)
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "the node has %zu inputs and %zu outputs, but its stage has %u and %u",
                       inputs, outputs, self->input_count, p->port_count - self->input_count);
    for (uint32_t i = 0; i < inputs; i++) {
        EJ_TRY(EJ_ORT(KernelContext_GetInput, context, i, &value));
        if (!value) return ej_fail(diag, EJ_ERROR_ARGUMENT, "the node lacks input %u", i);
        EJ_TRY(view_of(ort, value, &array, diag));
        EJ_TRY(ej_pipeline_bind(p, i, &array, diag));
    }
    EJ_TRY(ej_pipeline_run(p, diag));
    for (uint32_t i = 0; i < outputs; i++) {
        const ej_array *port = &p->ports[inputs + i].array;
        EJ_TRY(EJ_ORT(KernelContext_GetOutput, context, i, port->shape, port->ndim, &value));
        if (!value) continue;
        EJ_TRY(view_of(ort, value, &array, diag));
        EJ_TRY(ej_pipeline_read(p, self->input_count + i, &array, diag));
    }
    return EJ_OK;
}

static void *compute(void *kernel, void *context) {
    node *self = kernel;
    ej_diag diag;
    pthread_mutex_lock(&self->lock);
    ej_status status = run(self, context, &diag);
    pthread_mutex_unlock(&self->lock);
    return answer(self->ort, status, &diag);
}

#define UNUSED __attribute__((unused))
static const char *name(UNUSED const void *op) { return "Stage"; }
static const char *cpu_provider(UNUSED const void *op) { return NULL; }
static size_t one(UNUSED const void *op) { return 1; }
static int zero(UNUSED const void *op) { return 0; }
static int any(UNUSED const void *op, UNUSED size_t index) { return 0; }
static int variadic(UNUSED const void *op, UNUSED size_t index) { return VARIADIC; }

static const custom_op stage_op = {
    EJ_ORT_API_VERSION,       .name = name,          .provider = cpu_provider,
    .input_type = any,        .input_count = one,    .output_type = any,
    .output_count = one,      .destroy = destroy,    .input_kind = variadic,
    .output_kind = variadic,  .input_memory = any,   .least_inputs = zero,
    .are_inputs_alike = zero, .least_outputs = zero, .are_outputs_alike = zero,
    .create = create,         .compute = compute};

static ej_status register_with(registration *own, void *options, ej_diag *diag) {
    const ej_ort *ort = &own->ort;
    if (!own->domain) {
        EJ_TRY(EJ_ORT(CreateCustomOpDomain, "emberjit", &own->domain));
        EJ_TRY(EJ_ORT(CustomOpDomain_Add, own->domain, &own->op));
    }
    return EJ_ORT(AddCustomOpDomain, options, own->domain);
}

EJ_API void *RegisterCustomOps(void *options, const ej_ort_base *base) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static registration *registrations; /* sessions may use them until the process ends */
    ej_diag diag;
    ej_ort ort;
    if (ej_ort_init(&ort, base, &diag) != EJ_OK) /* every version begins with CreateStatus */
        return ((__typeof__(ort.CreateStatus))base->GetApi(1)[0])(ORT_FAIL, diag.message);
    pthread_mutex_lock(&lock);
    registration *own = registrations;
    while (own && own->base != base) own = own->next;
    if (!own) {
        own = ej_heap_alloc(sizeof *own);
        *own = (registration){stage_op, ort, base, .next = registrations};
        registrations = own;
    }
    ej_status status = register_with(own, options, &diag);
    pthread_mutex_unlock(&lock);
    return answer(&ort, status, &diag);
}
