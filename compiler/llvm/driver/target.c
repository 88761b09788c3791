#include "compiler/llvm/driver/target.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <string.h>

#include "base/arena.h"
#include "base/options.h"

#define TARGET_FLAG "emberjit.target"

void ej_targets_initialise(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
}

void ej_target_set(LLVMModuleRef module, const ej_options *options) {
    const ej_target *target = ej_target_of(options);
    const char *name = target->llvm_cpu ?: ej_options_target_name(options);
    LLVMSetTarget(module, target->llvm_triple);
    LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorError, TARGET_FLAG, strlen(TARGET_FLAG),
                      LLVMMDStringInContext2(LLVMGetModuleContext(module), name, strlen(name)));
}

static const char *features(const char *cpu) {
    for (ej_cpu_target level = 1; ej_cpu_row(level); level++)
        if (strcmp(cpu, ej_cpu_row(level)->llvm_cpu) == 0) return ej_cpu_row(level)->llvm_features;
    /* CUDA 12.0's PTX. LLVM gives GPUs from sm_100 on the newer one that they need. */
    return strlen(cpu) == strlen("sm_90") ? "+ptx80" : "";
}

LLVMTargetMachineRef ej_target_create_machine(LLVMModuleRef module) {
    LLVMMetadataRef flag = LLVMGetModuleFlag(module, TARGET_FLAG, strlen(TARGET_FLAG));
    LLVMTargetRef target;
    if (!flag || LLVMGetTargetFromTriple(LLVMGetTarget(module), &target, NULL)) return NULL;
    unsigned size;
    const char *name =
        LLVMGetMDString(LLVMMetadataAsValue(LLVMGetModuleContext(module), flag), &size);
    char cpu[16] = {0};
    if (name) memcpy(cpu, name, EJ_MIN(size, sizeof cpu - 1));
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(target, LLVMGetTarget(module), cpu, features(cpu),
                                LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
    return machine;
}

const char *ej_target_passes(const ej_options *options) {
    /* A GPU has no vectors, and gains from unrolling what a CPU overlaps by itself. */
    if (options->arch == EJ_ARCH_CUDA)
        return "function(sroa,early-cse,scalarize-masked-mem-intrin,scalarizer),default<O2>";
    /* The IR arrives inlined and vectorised, so most of default<O2> would find nothing to do. */
    return "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
           "loop-mssa(licm),early-cse<memssa>,adce)";
}
