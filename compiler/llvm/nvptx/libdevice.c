#include "compiler/llvm/nvptx/libdevice.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <stdbool.h>
#include <string.h>

__asm__(".section .rodata\n"
        ".balign 8\n"
        "libdevice_begin: .incbin \"" EJ_LIBDEVICE_FILE "\"\n"
        "libdevice_end:\n"
        ".previous");
extern const char libdevice_begin[] __attribute__((visibility("hidden")));
extern const char libdevice_end[] __attribute__((visibility("hidden")));

static bool is_of_libdevice(LLVMValueRef function) {
    return strncmp(LLVMGetValueName2(function, &(size_t){0}), "__nv_", 5) == 0;
}

#define EACH_FUNCTION(function, module)                                    \
    for (LLVMValueRef function = LLVMGetFirstFunction(module); (function); \
         (function) = LLVMGetNextFunction(function))

void ej_link_libdevice(LLVMModuleRef module) {
    bool is_needed = false;
    EACH_FUNCTION(function, module) { is_needed |= is_of_libdevice(function); }
    if (!is_needed) return;

    /* The library consumes the buffer, and linking consumes the library. */
    LLVMMemoryBufferRef bitcode = LLVMCreateMemoryBufferWithMemoryRange(
        libdevice_begin, (uintptr_t)libdevice_end - (uintptr_t)libdevice_begin, "libdevice", false);
    LLVMModuleRef library;
    if (LLVMGetBitcodeModuleInContext2(LLVMGetModuleContext(module), bitcode, &library)) return;
    LLVMSetTarget(library, LLVMGetTarget(module));
    LLVMSetDataLayout(library, LLVMGetDataLayoutStr(module));
    EACH_FUNCTION(function, library) { /* so that only those called are read */
        if (!LLVMIsDeclaration(function) && is_of_libdevice(function))
            LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
    }
    if (LLVMLinkModules2(module, library)) return;
    EACH_FUNCTION(function, module) {
        if (!LLVMIsDeclaration(function) && is_of_libdevice(function))
            LLVMSetLinkage(function, LLVMInternalLinkage);
    }
}
