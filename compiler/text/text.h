/* Kernel text: the language of .ej files, which is also what the printer prints. */
#ifndef EJ_COMPILER_TEXT_H
#define EJ_COMPILER_TEXT_H

#include "compiler/ir/ir.h"

typedef EJ_VEC(const char *) ej_name_list;

/* In both, a failure has a location but no quotation yet: see ej_diag_quote. */

/* The names of the kernels in `text`, in order. */
ej_status ej_text_kernel_names(ej_span text, ej_arena *arena, ej_name_list *names, ej_diag *diag);

/* Lowers one kernel, which need not be named if it is the only one. The caller owns the module. */
ej_status ej_text_parse(ej_span text, const char *kernel_name, const ej_options *options,
                        ej_module **module, ej_diag *diag);

/* Appends text that parses to a module of the same meaning, at any stage of the passes. Recursion
 * is printed too, but kernel text has none, so that does not parse. */
void ej_text_print(const ej_module *module, ej_bytes *out);

#endif
