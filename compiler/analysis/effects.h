/* Which memory a func or a loop may write, through any depth of calls. */
#ifndef EJ_COMPILER_EFFECTS_H
#define EJ_COMPILER_EFFECTS_H

#include "compiler/ir/ir.h"

typedef struct ej_effects ej_effects;

ej_effects *ej_effects_create(const ej_module *module, ej_arena *arena);

/* A number below ej_effects_memory_count, for the memory that some storage names. Arrays that
 * overlap have the same one. */
uint32_t ej_effects_memory(const ej_effects *effects, const ej_node *storage);
uint32_t ej_effects_memory_count(const ej_effects *effects);

/* Whether anything in the module may write the storage. */
bool ej_effects_ever_write(const ej_effects *effects, const ej_node *storage);

/* Whether a node, or anything in it, may write the storage. To declare a variable is to write it.
 * The answers for the last two nodes are kept, so many questions about those are cheap. */
bool ej_effects_write(ej_effects *effects, const ej_node *node, const ej_node *storage);

#endif
