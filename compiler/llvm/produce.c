#include "compiler/llvm/produce.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

#include "compiler/llvm/emit.h"
#include "compiler/llvm/libdevice.h"
#include "compiler/llvm/link.h"
#include "compiler/llvm/target.h"

static void note_diagnostic(LLVMDiagnosticInfoRef info, void *user) {
    if (LLVMGetDiagInfoSeverity(info) != LLVMDSError) return;
    char *text = LLVMGetDiagInfoDescription(info);
    ej_fail(user, EJ_ERROR_INTERNAL, "LLVM failed: %s", text);
    LLVMDisposeMessage(text);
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

static ej_status optimise(LLVMModuleRef module, LLVMTargetMachineRef machine, const char *passes,
                          ej_diag *diag) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetLoopVectorization(options, false);
    LLVMPassBuilderOptionsSetLoopInterleaving(options, false);
    LLVMErrorRef error = LLVMRunPasses(module, passes, machine, options);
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

static ej_status render(LLVMModuleRef module, LLVMTargetMachineRef machine,
                        ej_bytes *const *products, ej_diag *diag) {
    if (products[EJ_PRODUCT_LLVM_TEXT]) {
        char *text = LLVMPrintModuleToString(module);
        ej_bytes_append(products[EJ_PRODUCT_LLVM_TEXT], text, strlen(text));
        LLVMDisposeMessage(text);
    }
    if (products[EJ_PRODUCT_ASSEMBLY]) {
        LLVMModuleRef copy = LLVMCloneModule(module);
        generate(copy, machine, LLVMAssemblyFile, products[EJ_PRODUCT_ASSEMBLY], diag);
        LLVMDisposeModule(copy);
    }
    return diag->status;
}

static ej_status compile(const ej_backend_request *request, LLVMModuleRef module,
                         LLVMTargetMachineRef machine, ej_arena *arena, ej_diag *diag) {
    ej_bytes *const *products = request->products;
    ej_artifact artifact;
    EJ_TRY(ej_emit_module(request->module, request->options, arena, module, &artifact, diag));
    if (request->options->verify_passes) {
        char *message = NULL;
        bool failed = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
        EJ_TRY(take_message(failed, message, diag));
    }
    bool is_cuda = artifact.arch == EJ_ARCH_CUDA;
    if (is_cuda) ej_link_libdevice(module);
    EJ_TRY(diag->status);
    EJ_TRY(optimise(module, machine, ej_target_passes(request->options), diag));
    if (products[EJ_PRODUCT_BITCODE])
        take_buffer(LLVMWriteBitcodeToMemoryBuffer(module), products[EJ_PRODUCT_BITCODE]);
    EJ_TRY(render(module, machine, products, diag));
    if (!products[EJ_PRODUCT_ARTIFACT]) return EJ_OK;

    ej_bytes code = {0};
    generate(module, machine, is_cuda ? LLVMAssemblyFile : LLVMObjectFile, &code, diag);
    if (is_cuda)
        artifact.image = (ej_span){code.data, code.size + 1};
    else if (diag->status == EJ_OK)
        ej_link_object(ej_bytes_span(&code), arena, &artifact, diag);
    if (diag->status == EJ_OK) ej_artifact_write(&artifact, products[EJ_PRODUCT_ARTIFACT]);
    ej_bytes_fini(&code);
    return diag->status;
}

/* NULL if the request's bitcode is malformed. */
static LLVMModuleRef create_module(const ej_backend_request *request, LLVMContextRef context) {
    LLVMModuleRef module = NULL;
    if (request->module) {
        module = LLVMModuleCreateWithNameInContext(request->module->kernel->name, context);
        ej_target_set(module, request->options);
        return module;
    }
    LLVMMemoryBufferRef bitcode = LLVMCreateMemoryBufferWithMemoryRange(
        request->bitcode.data, request->bitcode.size, "cache", false);
    LLVMParseBitcodeInContext2(context, bitcode, &module);
    LLVMDisposeMemoryBuffer(bitcode);
    return module;
}

void ej_produce(const ej_backend_request *request, ej_diag *diag) {
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, note_diagnostic, diag);
    LLVMContextSetDiscardValueNames(context, request->products[EJ_PRODUCT_ARTIFACT] != NULL);
    LLVMModuleRef module = create_module(request, context);
    LLVMTargetMachineRef machine = module ? ej_target_create_machine(module) : NULL;
    ej_arena arena = {0};
    if (!machine)
        ej_fail(diag, EJ_ERROR_INTERNAL, "the bitcode is not that of a kernel");
    else if (request->module)
        compile(request, module, machine, &arena, diag);
    else
        render(module, machine, request->products, diag);
    ej_arena_fini(&arena);
    LLVMDisposeModule(module);
    LLVMDisposeTargetMachine(machine);
    LLVMContextDispose(context);
}
