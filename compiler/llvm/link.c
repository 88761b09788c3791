/* The image is the object's code and constants, then a stub for each import: a jump through the
 * slot that follows it. Every reference is then relative, and within the image. LLVM's own object
 * reader is no use here, because it does not give addends. */
#include "compiler/llvm/link.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "base/diag.h"

static const unsigned char stub[16] = {0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc}; /* jmp *2(%rip) */
enum { SLOT_OFFSET = 8 };

typedef struct {
    const char *file;
    const Elf64_Shdr *sections;
    size_t *section_offsets, *symbol_offsets;
    ej_bytes image;
} linker;

static bool is_loaded(const Elf64_Shdr *section) {
    return section->sh_flags & SHF_ALLOC && section->sh_type == SHT_PROGBITS;
}

static size_t place(linker *l, const void *data, size_t size, size_t alignment) {
    ej_bytes_extend(&l->image, ej_align_up(l->image.size, EJ_MAX(alignment, 1)) - l->image.size);
    ej_bytes_append(&l->image, data, size);
    return l->image.size - size;
}

static void resolve_symbols(linker *l, const Elf64_Shdr *table, ej_arena *arena,
                            ej_artifact *artifact) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)(l->file + table->sh_offset);
    size_t count = table->sh_size / sizeof *symbols;
    l->symbol_offsets = EJ_NEW(arena, size_t, count);
    for (size_t i = 1; i < count; i++) {
        const char *name = l->file + l->sections[table->sh_link].sh_offset + symbols[i].st_name;
        size_t *offset = &l->symbol_offsets[i];
        if (symbols[i].st_shndx == SHN_UNDEF) {
            *offset = place(l, stub, sizeof stub, sizeof stub);
            EJ_PUSH(
                arena, artifact->imports,
                (ej_import){ej_arena_format(arena, "%s", name), (uint32_t)*offset + SLOT_OFFSET});
        } else if (symbols[i].st_shndx < SHN_LORESERVE) {
            *offset = l->section_offsets[symbols[i].st_shndx] + symbols[i].st_value;
            /* Tasks alone are global, and their symbols end in their numbers. */
            if (symbols[i].st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC))
                artifact->tasks.items[strtoul(strrchr(name, '_') + 1, NULL, 10)].code_offset =
                    (uint32_t)*offset;
        }
    }
}

static ej_status relocate(linker *l, const Elf64_Shdr *table, ej_diag *diag) {
    const Elf64_Rela *entries = (const Elf64_Rela *)(l->file + table->sh_offset);
    for (size_t i = 0; i < table->sh_size / sizeof *entries; i++) {
        unsigned type = ELF64_R_TYPE(entries[i].r_info);
        if ((type != R_X86_64_PC32 && type != R_X86_64_PLT32) || !l->symbol_offsets ||
            !l->image.data)
            return ej_fail(diag, EJ_ERROR_INTERNAL, "LLVM emitted a relocation of type %u", type);
        size_t at = l->section_offsets[table->sh_info] + entries[i].r_offset;
        int64_t target =
            (int64_t)l->symbol_offsets[ELF64_R_SYM(entries[i].r_info)] + entries[i].r_addend;
        ej_store_int(l->image.data + at, EJ_I32, target - (int64_t)at);
    }
    return EJ_OK;
}

ej_status ej_link_object(ej_span object, ej_arena *arena, ej_artifact *artifact, ej_diag *diag) {
    const char *file = ej_arena_copy(arena, object.data, object.size); /* aligned for its tables */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file;
    linker l = {file, (const Elf64_Shdr *)(file + header->e_shoff),
                EJ_NEW(arena, size_t, header->e_shnum)};
    ej_status status = EJ_OK;
    for (size_t i = 0; i < header->e_shnum; i++) {
        const Elf64_Shdr *section = &l.sections[i];
        if (section->sh_flags & SHF_WRITE && section->sh_size)
            status = ej_fail(diag, EJ_ERROR_INTERNAL, "LLVM emitted writable data");
        else if (is_loaded(section))
            l.section_offsets[i] =
                place(&l, file + section->sh_offset, section->sh_size, section->sh_addralign);
    }
    for (size_t i = 0; i < header->e_shnum; i++)
        if (l.sections[i].sh_type == SHT_SYMTAB)
            resolve_symbols(&l, &l.sections[i], arena, artifact);
    for (size_t i = 0; status == EJ_OK && i < header->e_shnum; i++)
        if (l.sections[i].sh_type == SHT_RELA && is_loaded(&l.sections[l.sections[i].sh_info]))
            status = relocate(&l, &l.sections[i], diag);
    artifact->image = (ej_span){ej_arena_copy(arena, l.image.data, l.image.size), l.image.size};
    ej_bytes_fini(&l.image);
    return status;
}
