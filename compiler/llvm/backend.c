/* Drives LLVM: emit, optimise, generate code, link.
 *
 * LLVM ends the process when a fatal error's handler returns. So each compilation runs on a thread
 * of its own, and the handler reports the error and parks that thread for good, with all it holds.
 */
#include "compiler/llvm/backend.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/build_id.h"
#include "base/diag.h"
#include "compiler/llvm/emit.h"
#include "compiler/llvm/link.h"

#define TRIPLE "x86_64-unknown-linux-gnu"

/* The IR arrives inlined and vectorised, so most of default<O2> would find nothing to do. */
#define PASSES                                                                                     \
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm)," \
    "early-cse<memssa>,adce)"

enum {
    STACK_BYTES = 256 << 20
}; /* LLVM recurses over long chains of values; it is not touched until used */

typedef struct {
    ej_module *ir;
    const ej_options *options;
    const ej_backend_output *output;
    ej_diag diag;
    bool is_parked;
    sem_t finished;
} job;

static _Thread_local job *current_job;

static void park(const char *reason) {
    job *failed = current_job;
    if (!failed) return;
    ej_fail(&failed->diag, EJ_ERROR_INTERNAL, "LLVM failed: %s", reason);
    failed->is_parked = true;
    sem_post(&failed->finished);
    for (;;) pause();
}

static void note_diagnostic(LLVMDiagnosticInfoRef info, void *user) {
    if (LLVMGetDiagInfoSeverity(info) != LLVMDSError) return;
    char *text = LLVMGetDiagInfoDescription(info);
    ej_fail(user, EJ_ERROR_INTERNAL, "LLVM failed: %s", text);
    LLVMDisposeMessage(text);
}

static void initialise(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInstallFatalErrorHandler(park);
}

static LLVMTargetMachineRef create_machine(ej_cpu_target target) {
    static const char *const cpus[] = {
        [EJ_CPU_SSE42] = "x86-64-v2", [EJ_CPU_AVX2] = "x86-64-v3", [EJ_CPU_AVX512] = "x86-64-v4"};
    return LLVMCreateTargetMachine(LLVMGetTargetFromName("x86-64"), TRIPLE, cpus[target],
                                   target == EJ_CPU_SSE42 ? "" : "+fast-gather",
                                   LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
}

/* Takes LLVM's `message`, which is an error if `failed`. */
static ej_status take_message(bool failed, char *message, ej_diag *diag) {
    if (failed) ej_fail(diag, EJ_ERROR_INTERNAL, "LLVM failed: %s", message);
    LLVMDisposeMessage(message);
    return diag->status;
}

static void take_buffer(LLVMMemoryBufferRef buffer, ej_bytes *out) {
    ej_bytes_append(out, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
}

static ej_status optimise(LLVMModuleRef module, LLVMTargetMachineRef machine, ej_diag *diag) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module, PASSES, machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error) return EJ_OK;
    char *message = LLVMGetErrorMessage(error);
    ej_fail(diag, EJ_ERROR_INTERNAL, "LLVM failed: %s", message);
    LLVMDisposeErrorMessage(message);
    return diag->status;
}

/* Changes the module, which is then fit only to be disposed of. */
static ej_status generate(LLVMModuleRef module, LLVMTargetMachineRef machine,
                          LLVMCodeGenFileType kind, ej_bytes *out, ej_diag *diag) {
    char *message = NULL;
    LLVMMemoryBufferRef buffer;
    bool failed = LLVMTargetMachineEmitToMemoryBuffer(machine, module, kind, &message, &buffer);
    if (!failed) take_buffer(buffer, out);
    return take_message(failed, message, diag);
}

static ej_status produce(job *j, LLVMModuleRef module, LLVMTargetMachineRef machine,
                         ej_arena *arena) {
    const ej_backend_output *output = j->output;
    ej_diag *diag = &j->diag;
    ej_artifact artifact;
    EJ_TRY(ej_emit_module(j->ir, j->options, arena, module, &artifact, diag));
    if (j->options->verify_passes) {
        char *message = NULL;
        bool failed = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
        EJ_TRY(take_message(failed, message, diag));
    }
    EJ_TRY(optimise(module, machine, diag));
    if (output->bitcode) take_buffer(LLVMWriteBitcodeToMemoryBuffer(module), output->bitcode);
    if (output->llvm_text) {
        char *text = LLVMPrintModuleToString(module);
        ej_bytes_append(output->llvm_text, text, strlen(text));
        LLVMDisposeMessage(text);
    }
    if (output->assembly) {
        LLVMModuleRef copy = LLVMCloneModule(module);
        generate(copy, machine, LLVMAssemblyFile, output->assembly, diag);
        LLVMDisposeModule(copy);
    }
    if (!output->artifact) return diag->status;
    ej_bytes object = {0};
    if (generate(module, machine, LLVMObjectFile, &object, diag) == EJ_OK &&
        ej_link_object(ej_bytes_span(&object), arena, &artifact, diag) == EJ_OK)
        ej_artifact_write(&artifact, output->artifact);
    ej_bytes_fini(&object);
    return diag->status;
}

static void *run_job(void *user) {
    job *j = current_job = user;
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, note_diagnostic, &j->diag);
    LLVMContextSetDiscardValueNames(context, !j->output->llvm_text && !j->output->assembly);
    LLVMTargetMachineRef machine = create_machine(j->options->cpu_target);
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext(j->ir->kernel->name, context);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetTarget(module, TRIPLE);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);

    ej_arena arena = {0};
    produce(j, module, machine, &arena);
    ej_arena_fini(&arena);
    LLVMDisposeModule(module);
    LLVMDisposeTargetMachine(machine);
    LLVMContextDispose(context);
    sem_post(&j->finished);
    return NULL;
}

static ej_status compile(ej_module *module, const ej_options *options,
                         const ej_backend_output *output, ej_diag *diag) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise);
    job j = {module, options, output};
    sem_init(&j.finished, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, run_job, &j);
    pthread_attr_destroy(&attributes);
    if (error)
        return ej_fail(diag, EJ_ERROR_SYSTEM, "cannot start the compiler's thread: %s",
                       strerror(error));
    while (sem_wait(&j.finished) != 0) {
    } /* a signal interrupts it */
    if (j.is_parked)
        pthread_detach(thread);
    else
        pthread_join(thread, NULL);
    if (diag && j.diag.status != EJ_OK) *diag = j.diag;
    return j.diag.status;
}

EJ_API const ej_backend ej_backend_entry = {ej_build_id, compile};
