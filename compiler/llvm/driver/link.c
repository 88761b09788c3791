/* The image is the objects' code and constants, then a stub for each import: a jump through the
 * slot that follows it. Every reference is then relative, and within the image. LLVM's own object
 * reader is no use here, because it does not give addends. */
#include "compiler/llvm/driver/link.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "base/diag.h"
#include "compiler/llvm/x86/relocations.h"

typedef struct {
    const char *file;
    const Elf64_Shdr *sections;
    size_t section_count, *section_offsets;
    const Elf64_Sym *symbols;
    size_t symbol_count, *symbol_offsets;
    const char *names;
} object;

typedef struct {
    const char *name;
    size_t offset;
} definition;

typedef struct {
    ej_arena *arena;
    ej_artifact *artifact;
    ej_bytes image;
    EJ_VEC(definition) definitions; /* of global symbols, and of imports' stubs */
} linker;

static bool is_loaded(const Elf64_Shdr *section) {
    return section->sh_flags & SHF_ALLOC && section->sh_type == SHT_PROGBITS;
}

static size_t place(linker *l, const void *data, size_t size, size_t alignment) {
    ej_bytes_extend(&l->image, ej_align_up(l->image.size, EJ_MAX(alignment, 1)) - l->image.size);
    ej_bytes_append(&l->image, data, size);
    return l->image.size - size;
}

static void define_symbols(linker *l, object *o, const Elf64_Shdr *table) {
    o->symbols = (const Elf64_Sym *)(o->file + table->sh_offset);
    o->symbol_count = table->sh_size / sizeof *o->symbols;
    o->symbol_offsets = EJ_NEW(l->arena, size_t, o->symbol_count);
    o->names = o->file + o->sections[table->sh_link].sh_offset;
    for (size_t i = 1; i < o->symbol_count; i++) {
        const Elf64_Sym *symbol = &o->symbols[i];
        if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE) continue;
        size_t offset = o->symbol_offsets[i] =
            o->section_offsets[symbol->st_shndx] + symbol->st_value;
        const char *name = o->names + symbol->st_name;
        if (ELF64_ST_BIND(symbol->st_info) != STB_GLOBAL) continue;
        if (strncmp(name, EJ_FUNC_PREFIX, strlen(EJ_FUNC_PREFIX)) == 0) {
            EJ_PUSH(l->arena, l->definitions, (definition){name, offset});
            continue;
        }
        /* The rest are tasks, whose symbols end in their numbers. */
        ej_task *task = &l->artifact->tasks.items[strtoul(strrchr(name, '_') + 1, NULL, 10)];
        task->code_offset = (uint32_t)offset;
        task->code_bytes = (uint32_t)symbol->st_size;
    }
}

static ej_status load(linker *l, ej_span given, object *o, ej_diag *diag) {
    o->file = ej_arena_copy(l->arena, given.data, given.size); /* aligned for its tables */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)o->file;
    o->sections = (const Elf64_Shdr *)(o->file + header->e_shoff);
    o->section_offsets = EJ_NEW(l->arena, size_t, o->section_count = header->e_shnum);
    for (size_t i = 0; i < o->section_count; i++) {
        const Elf64_Shdr *section = &o->sections[i];
        if (section->sh_flags & SHF_WRITE && section->sh_size)
            return ej_fail(diag, EJ_ERROR_INTERNAL, "LLVM emitted writable data");
        if (is_loaded(section))
            o->section_offsets[i] =
                place(l, o->file + section->sh_offset, section->sh_size, section->sh_addralign);
    }
    for (size_t i = 0; i < o->section_count; i++)
        if (o->sections[i].sh_type == SHT_SYMTAB) define_symbols(l, o, &o->sections[i]);
    return EJ_OK;
}

/* What no object defines is imported. */
static size_t resolve(linker *l, const char *name) {
    EJ_EACH(known, l->definitions)
        if (strcmp(known->name, name) == 0) return known->offset;
    size_t offset = place(l, ej_x86_stub, sizeof ej_x86_stub, sizeof ej_x86_stub);
    EJ_PUSH(l->arena, l->artifact->imports, (ej_import){name, (uint32_t)offset + EJ_X86_STUB_SLOT});
    EJ_PUSH(l->arena, l->definitions, (definition){name, offset});
    return offset;
}

static ej_status relocate(linker *l, const object *o, const Elf64_Shdr *table, ej_diag *diag) {
    const Elf64_Rela *entries = (const Elf64_Rela *)(o->file + table->sh_offset);
    for (size_t i = 0; i < table->sh_size / sizeof *entries; i++) {
        unsigned type = ELF64_R_TYPE(entries[i].r_info);
        size_t at = o->section_offsets[table->sh_info] + entries[i].r_offset;
        size_t symbol = ELF64_R_SYM(entries[i].r_info);
        if (!o->symbol_offsets || !l->image.data ||
            !ej_x86_relocate(type, l->image.data + at,
                             (int64_t)o->symbol_offsets[symbol] + entries[i].r_addend -
                                 (int64_t)at))
            return ej_fail(diag, EJ_ERROR_INTERNAL, "LLVM emitted a relocation of type %u", type);
    }
    return EJ_OK;
}

static ej_status link_all(linker *l, const ej_span *given, uint32_t count, ej_diag *diag) {
    object *objects = EJ_NEW(l->arena, object, count);
    for (uint32_t i = 0; i < count; i++) EJ_TRY(load(l, given[i], &objects[i], diag));
    for (const object *o = objects; o < objects + count; o++) {
        for (size_t i = 1; i < o->symbol_count; i++)
            if (o->symbols[i].st_shndx == SHN_UNDEF)
                o->symbol_offsets[i] = resolve(l, o->names + o->symbols[i].st_name);
        for (size_t i = 0; i < o->section_count; i++)
            if (o->sections[i].sh_type == SHT_RELA &&
                is_loaded(&o->sections[o->sections[i].sh_info]))
                EJ_TRY(relocate(l, o, &o->sections[i], diag));
    }
    return EJ_OK;
}

ej_status ej_link_objects(const ej_span *objects, uint32_t count, ej_arena *arena,
                          ej_artifact *artifact, ej_diag *diag) {
    linker l = {arena, artifact};
    ej_status status = link_all(&l, objects, count, diag);
    artifact->image = (ej_span){ej_arena_copy(arena, l.image.data, l.image.size), l.image.size};
    ej_bytes_fini(&l.image);
    return status;
}
