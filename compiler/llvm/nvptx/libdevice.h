/* NVIDIA's math functions, as bitcode that the build copies into this module. */
#ifndef EJ_COMPILER_LIBDEVICE_H
#define EJ_COMPILER_LIBDEVICE_H

#include <llvm-c/Core.h>

/* Gives the module its own copy of each function that it calls. A failure goes to the context's
 * diagnostic handler. */
void ej_link_libdevice(LLVMModuleRef module);

#endif
