#ifndef EJ_COMPILER_INLINE_H
#define EJ_COMPILER_INLINE_H

#include "compiler/ir/ir.h"

/* Inlines every func that is not recursive, whatever its size. */
void ej_inline_all(ej_module *module);

#endif
