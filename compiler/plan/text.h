/* Reading the text of plans. ej_plan_print writes it, and docs/plans.md describes it. */
#ifndef EJ_COMPILER_PLAN_TEXT_H
#define EJ_COMPILER_PLAN_TEXT_H

#include "compiler/plan/choices.h"

/* Checks the syntax of the whole text, and appends the choices that it makes for one kernel. With
 * no `kernel_name`, it only checks. */
ej_status ej_plan_parse(const char *text, const char *kernel_name, ej_arena *arena,
                        ej_forced_choices *forced, ej_diag *diag);

bool ej_plan_word_is(ej_span word, const char *text);
bool ej_plan_parse_number(ej_span word, uint32_t *number);

#endif
