/* An LLVM context serves one thread. So each further thread reads its own copy of the module from
 * bitcode, and keeps the bodies of its share of the functions. */
#include "compiler/llvm/driver/objects.h"

#include <llvm-c/Core.h>
#include <stdlib.h>

#include "base/cpus.h"
#include "compiler/llvm/driver/link.h"
#include "compiler/llvm/driver/thread.h"

enum {
    MOST_PARTS = 8,               /* each holds a whole module for a while */
    LEAST_PART_INSTRUCTIONS = 300 /* about 4 ms of work, which pays for a thread and a copy */
};

typedef struct {
    uint32_t number, instructions; /* of a function, in the module's order */
} function_size;

typedef struct {
    uint32_t number, instructions;
    const uint8_t *owners; /* by function: the number of its part */
    ej_span bitcode;
    ej_bytes object;
    ej_diag diag;
    ej_llvm_thread thread;
} part;

static uint32_t count_instructions(LLVMValueRef function) {
    uint32_t count = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef each = LLVMGetFirstInstruction(block); each;
             each = LLVMGetNextInstruction(each))
            count++;
    return count;
}

static int largest_first(const void *a, const void *b) {
    const function_size *first = a, *second = b;
    return first->instructions != second->instructions
               ? (first->instructions < second->instructions ? 1 : -1)
               : (int)first->number - (int)second->number;
}

/* Deals each function to the part that has least so far. Gives how many parts are worth having. */
static uint32_t deal(LLVMModuleRef module, part *parts, ej_arena *arena) {
    EJ_VEC(function_size) sizes = {0};
    uint32_t total = 0;
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function)) {
        EJ_PUSH(arena, sizes, (function_size){sizes.count, count_instructions(function)});
        total += EJ_LAST(sizes).instructions;
    }
    if (!sizes.count) return 1;
    qsort(sizes.items, sizes.count, sizeof *sizes.items, largest_first);
    uint32_t count = 1 + (total - sizes.items[0].instructions) / LEAST_PART_INSTRUCTIONS;
    uint32_t cpus = count > 1 ? (uint32_t)ej_usable_cpus() : 1;
    count = EJ_MIN(EJ_MIN(count, MOST_PARTS), cpus);
    uint8_t *owners = EJ_NEW(arena, uint8_t, sizes.count);
    EJ_EACH(size, sizes) {
        part *least = parts;
        for (uint32_t i = 1; i < count; i++)
            if (parts[i].instructions < least->instructions) least = &parts[i];
        least->instructions += size->instructions;
        owners[size->number] = (uint8_t)(least - parts);
    }
    for (uint32_t i = 0; i < count; i++) parts[i] = (part){i, parts[i].instructions, owners};
    while (count > 1 && !parts[count - 1].instructions) count--;
    return count;
}

static ej_status generate_share(const ej_unit *unit, part *own) {
    const uint8_t *owner = own->owners;
    for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function;
         function = LLVMGetNextFunction(function), owner++)
        if (!LLVMIsDeclaration(function))
            LLVMSetLinkage(function, *owner == own->number ? LLVMExternalLinkage
                                                           : LLVMAvailableExternallyLinkage);
    EJ_TRY(ej_unit_run_passes(unit, "elim-avail-extern"));
    return ej_unit_generate(unit, LLVMObjectFile, &own->object);
}

static void generate_copy(void *user) {
    part *own = user;
    ej_unit unit;
    if (ej_unit_init_from(&unit, own->bitcode, &own->diag) == EJ_OK) generate_share(&unit, own);
    ej_unit_fini(&unit);
}

static ej_status generate_together(const ej_unit *unit, ej_span bitcode, part *parts,
                                   uint32_t count) {
    for (uint32_t i = 1; i < count; i++) parts[i].bitcode = bitcode;
    uint32_t started = 1;
    for (; started < count; started++) {
        parts[started].thread = (ej_llvm_thread){generate_copy, &parts[started]};
        if (ej_llvm_thread_start(&parts[started].thread, NULL) != EJ_OK) break;
    }
    generate_share(unit, parts);
    for (uint32_t i = 1; i < count; i++) {
        if (i < started)
            pthread_join(parts[i].thread.handle, NULL);
        else /* no thread could be started for it */
            generate_copy(&parts[i]);
        if (parts[i].diag.status != EJ_OK) *unit->diag = parts[i].diag;
    }
    return unit->diag->status;
}

ej_status ej_objects_generate(const ej_unit *unit, ej_bytes *bitcode, ej_arena *arena,
                              ej_artifact *artifact) {
    part parts[MOST_PARTS] = {0};
    uint32_t count = deal(unit->module, parts, arena);
    if (count > 1 && !bitcode->size) ej_unit_write_bitcode(unit, bitcode);
    ej_status status = count > 1 ? generate_together(unit, ej_bytes_span(bitcode), parts, count)
                                 : ej_unit_generate(unit, LLVMObjectFile, &parts[0].object);
    ej_span objects[MOST_PARTS];
    for (uint32_t i = 0; i < count; i++) objects[i] = ej_bytes_span(&parts[i].object);
    if (status == EJ_OK) status = ej_link_objects(objects, count, arena, artifact, unit->diag);
    for (uint32_t i = 0; i < count; i++) ej_bytes_fini(&parts[i].object);
    return status;
}
