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
    static const char *const cpus[] = {
        [EJ_CPU_SSE42] = "x86-64-v2", [EJ_CPU_AVX2] = "x86-64-v3", [EJ_CPU_AVX512] = "x86-64-v4"};
    bool is_cuda = options->arch == EJ_ARCH_CUDA;
    const char *name = is_cuda ? ej_options_target_name(options) : cpus[options->cpu_target];
    LLVMSetTarget(module, is_cuda ? "nvptx64-nvidia-cuda" : "x86_64-unknown-linux-gnu");
    LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorError, TARGET_FLAG, strlen(TARGET_FLAG),
                      LLVMMDStringInContext2(LLVMGetModuleContext(module), name, strlen(name)));
}

static const char *features(const char *cpu) {
    /* CUDA 12.0's PTX. LLVM gives GPUs from sm_100 on the newer one that they need. */
    if (strncmp(cpu, "sm_", 3) == 0) return strlen(cpu) == strlen("sm_90") ? "+ptx80" : "";
    return strcmp(cpu, "x86-64-v2") == 0 ? "" : "+fast-gather";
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
