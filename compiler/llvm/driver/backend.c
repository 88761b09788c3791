/* Runs each request on a thread of its own, with its own copy of all that it needs. LLVM cannot be
 * stopped, so a caller that is interrupted leaves the thread to finish when the CPU is idle. */
#include "compiler/llvm/backend.h"

#include <semaphore.h>
#include <stdlib.h>
#include <time.h>

#include "base/build_id.h"
#include "compiler/llvm/driver/produce.h"
#include "compiler/llvm/driver/target.h"
#include "compiler/llvm/driver/thread.h"

typedef struct {
    _Atomic int references;
    ej_backend_request request; /* which points to what follows */
    ej_module *module;
    ej_options options;
    ej_bytes bitcode, products[EJ_PRODUCT_COUNT];
    ej_diag diag;
    sem_t finished;
    ej_llvm_thread thread;
} job;

static ej_status job_init(job *j, const ej_backend_request *request, ej_diag *diag) {
    if (request->module) {
        EJ_TRY(ej_module_clone(request->module, &j->module, diag));
        j->options = *request->options;
        j->options.plan = ej_arena_format(&j->module->arena, "%s", request->options->plan ?: "");
    }
    EJ_TRY(ej_heap_require(request->bitcode.size, diag));
    ej_bytes_append(&j->bitcode, request->bitcode.data, request->bitcode.size);
    j->request = (ej_backend_request){j->module, &j->options, ej_bytes_span(&j->bitcode)};
    for (size_t i = 0; i < EJ_PRODUCT_COUNT; i++)
        if (request->products[i]) j->request.products[i] = &j->products[i];
    sem_init(&j->finished, 0, 0);
    return EJ_OK;
}

static void job_release(job *j) {
    if (--j->references) return;
    ej_module_destroy(j->module);
    ej_bytes_fini(&j->bitcode);
    for (size_t i = 0; i < EJ_PRODUCT_COUNT; i++) ej_bytes_fini(&j->products[i]);
    free(j);
}

static void run_job(void *user) {
    job *j = user;
    ej_produce(&j->request, &j->diag);
    sem_post(&j->finished);
    job_release(j);
}

static void fail_job(ej_status status, const char *reason, void *user) {
    job *j = user;
    ej_fail(&j->diag, status, "LLVM failed: %s", reason);
    sem_post(&j->finished);
}

static ej_status start(job *j, ej_diag *diag) {
    j->thread = (ej_llvm_thread){run_job, j, fail_job};
    j->references++;
    ej_status status = ej_llvm_thread_start(&j->thread, diag);
    if (status != EJ_OK) j->references--;
    return status;
}

static ej_status await(job *j, const ej_interrupt *interrupt, ej_diag *diag) {
    for (;;) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += EJ_POLL_MS * 1000000L;
        until = (struct timespec){until.tv_sec + until.tv_nsec / 1000000000,
                                  until.tv_nsec % 1000000000};
        if (sem_timedwait(&j->finished, &until) == 0) break;
        EJ_TRY(ej_interrupt_poll(interrupt, diag));
    }
    if (diag && j->diag.status != EJ_OK) *diag = j->diag;
    return j->diag.status;
}

static ej_status generate(const ej_backend_request *request, ej_diag *diag) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    EJ_TRY(ej_llvm_thread_require_room(diag));
    pthread_once(&once, ej_targets_initialise);
    job *j = ej_heap_alloc(sizeof *j);
    j->references = 1;
    ej_status status = job_init(j, request, diag) ?: start(j, diag);
    if (status == EJ_OK) {
        pthread_t thread = j->thread.handle;
        status = await(j, request->interrupt, diag);
        if (status == EJ_ERROR_INTERRUPTED)
            pthread_setschedparam(thread, SCHED_IDLE, &(struct sched_param){0});
        if (status == EJ_OK)
            pthread_join(thread, NULL);
        else
            pthread_detach(thread);
    }
    for (size_t i = 0; status == EJ_OK && i < EJ_PRODUCT_COUNT; i++) {
        if (!request->products[i]) continue;
        if (ej_bytes_reserve(request->products[i], j->products[i].size))
            ej_bytes_append(request->products[i], j->products[i].data, j->products[i].size);
        else
            status = ej_heap_fail(diag);
    }
    job_release(j);
    return status;
}

EJ_API const ej_backend ej_backend_entry = {ej_build_id, generate};
