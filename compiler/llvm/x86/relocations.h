/* What the linker must know of x86-64. */
#ifndef EJ_COMPILER_X86_RELOCATIONS_H
#define EJ_COMPILER_X86_RELOCATIONS_H

#include <elf.h>

#include "base/types.h"

/* Stands for an imported function: `jmp *2(%rip)`, and then the slot that the loader fills. */
static const unsigned char ej_x86_stub[16] = {0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc};
enum { EJ_X86_STUB_SLOT = 8 };

/* Patches the reference at `place`, whose target is `distance` bytes on. False for a type of
 * relocation that position-independent code should not need. */
static inline bool ej_x86_relocate(unsigned type, char *place, int64_t distance) {
    if (type != R_X86_64_PC32 && type != R_X86_64_PLT32) return false;
    ej_store_int(place, EJ_I32, distance);
    return true;
}

#endif
