/* Decides how the printer shows each node: as a statement, inside another's text, or not at all. */
#ifndef EJ_COMPILER_TEXT_PRINT_SURVEY_H
#define EJ_COMPILER_TEXT_PRINT_SURVEY_H

#include "compiler/ir/ir.h"

typedef enum {
    EJ_SHOWN_STATEMENT,
    EJ_SHOWN_FOLDED,      /* an expression, in the place of its one use */
    EJ_SHOWN_INITIALISER, /* a store, in the `var` that it follows */
    EJ_SHOWN_IMPLIED      /* by the text of another node, such as an index by its `for` */
} ej_shown;

typedef struct {
    ej_shown shown;
    bool is_used; /* of a loop or block: a break or continue needs its label */
} ej_node_display;

/* By node id. */
ej_node_display *ej_print_survey(const ej_module *module, ej_arena *arena);

/* The type of a variable, or of an array's element. Shared storage counts as one vector. */
ej_type ej_storage_type(const ej_module *module, const ej_node *storage);

#endif
