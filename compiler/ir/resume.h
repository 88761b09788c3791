/* Whether a kernel can be resumed from its checkpoints.
 *
 * A resumed launch skips the statements before its checkpoint, except those that declare variables.
 * So a variable has only its first value there, and one that a skipped statement would have changed
 * is lost. A front end reports each statement's nodes here, in order, and learns of any use of a
 * lost variable. */
#ifndef EJ_COMPILER_RESUME_H
#define EJ_COMPILER_RESUME_H

#include "compiler/ir/ir.h"
#include "compiler/ir/table.h"

/* Set `arena` and zero the rest to begin. Statements are numbered from 1. */
typedef struct {
    ej_arena *arena;
    uint32_t statement_count;
    uint32_t checkpoint; /* the number of the latest, whose body counts as one statement; or 0 */
    ej_table variables, funcs;
} ej_resume_check;

typedef struct {
    bool uses_lost_variable;
    bool has_effect;         /* it may write an array, or print */
    uint32_t oldest_changed; /* the first statement that declares a variable which it changes; or
                                UINT32_MAX */
} ej_resume_findings;

ej_resume_findings ej_resume_note_statement(ej_resume_check *check, const ej_region *nodes);

#endif
