/* The passes that need to know about kernels; general optimisation is left to LLVM. Each rewrites
 * the module in place and cannot fail. Options must have been through ej_options_resolve. */
#ifndef EJ_COMPILER_PASSES_H
#define EJ_COMPILER_PASSES_H

#include "compiler/ir/ir.h"

void ej_pass_expand_random(ej_module *module, const ej_options *options);
void ej_pass_split_locals(ej_module *module, const ej_options *options);
void ej_pass_simplify(ej_module *module, const ej_options *options);
void ej_pass_prune(ej_module *module, const ej_options *options);
void ej_pass_inline(ej_module *module, const ej_options *options);
void ej_pass_drop_axes(ej_module *module, const ej_options *options);
void ej_pass_promote_updates(ej_module *module, const ej_options *options);
void ej_pass_order_loops(ej_module *module, const ej_options *options);
void ej_pass_take_turns(ej_module *module, const ej_options *options);
void ej_pass_demote_atomics(ej_module *module, const ej_options *options);
void ej_pass_group_stores(ej_module *module, const ej_options *options);
void ej_pass_shadow_counters(ej_module *module, const ej_options *options);
void ej_pass_insert_checks(ej_module *module, const ej_options *options);
void ej_pass_hoist_checks(ej_module *module, const ej_options *options);

/* The name of the pass at a place in their order, or NULL past the last. Some run more than once.
 */
const char *ej_pass_name(size_t place);

/* Runs the pass at a place. Fails only when `verify_passes` finds a fault of ours. */
ej_status ej_pass_run(size_t place, ej_module *module, const ej_options *options, ej_diag *diag);

/* Runs them all, in order. */
ej_status ej_passes_run(ej_module *module, const ej_options *options, ej_diag *diag);

#endif
