#include "compiler/llvm/driver/unit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

#include "compiler/llvm/driver/target.h"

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

static void begin(ej_unit *unit, ej_diag *diag) {
    *unit = (ej_unit){LLVMContextCreate(), .diag = diag};
    LLVMContextSetDiagnosticHandler(unit->context, note_diagnostic, diag);
}

static ej_status find_machine(ej_unit *unit) {
    if (unit->module && (unit->machine = ej_target_create_machine(unit->module))) return EJ_OK;
    return ej_fail(unit->diag, EJ_ERROR_INTERNAL, "the bitcode is not that of a kernel");
}

ej_status ej_unit_init(ej_unit *unit, const char *name, const ej_options *options, ej_diag *diag) {
    begin(unit, diag);
    unit->module = LLVMModuleCreateWithNameInContext(name, unit->context);
    ej_target_set(unit->module, options);
    return find_machine(unit);
}

ej_status ej_unit_init_from(ej_unit *unit, ej_span bitcode, ej_diag *diag) {
    begin(unit, diag);
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange(bitcode.data, bitcode.size, "bitcode", false);
    LLVMParseBitcodeInContext2(unit->context, buffer, &unit->module);
    LLVMDisposeMemoryBuffer(buffer);
    return find_machine(unit);
}

void ej_unit_fini(ej_unit *unit) {
    LLVMDisposeModule(unit->module);
    LLVMDisposeTargetMachine(unit->machine);
    LLVMContextDispose(unit->context);
}

ej_status ej_unit_verify(const ej_unit *unit) {
    char *message = NULL;
    bool failed = LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message);
    return take_message(failed, message, unit->diag);
}

ej_status ej_unit_run_passes(const ej_unit *unit, const char *passes) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetLoopVectorization(options, false);
    LLVMPassBuilderOptionsSetLoopInterleaving(options, false);
    LLVMErrorRef error = LLVMRunPasses(unit->module, passes, unit->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error) return unit->diag->status;
    char *message = LLVMGetErrorMessage(error);
    ej_fail(unit->diag, EJ_ERROR_INTERNAL, "LLVM failed: %s", message);
    LLVMDisposeErrorMessage(message);
    return unit->diag->status;
}

void ej_unit_write_bitcode(const ej_unit *unit, ej_bytes *out) {
    take_buffer(LLVMWriteBitcodeToMemoryBuffer(unit->module), out);
}

void ej_unit_write_text(const ej_unit *unit, ej_bytes *out) {
    char *text = LLVMPrintModuleToString(unit->module);
    ej_bytes_append(out, text, strlen(text));
    LLVMDisposeMessage(text);
}

ej_status ej_unit_generate(const ej_unit *unit, LLVMCodeGenFileType kind, ej_bytes *out) {
    char *message = NULL;
    LLVMMemoryBufferRef buffer;
    bool failed =
        LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, kind, &message, &buffer);
    if (!failed) take_buffer(buffer, out);
    return take_message(failed, message, unit->diag);
}
