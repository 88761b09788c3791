/* Joins the compiler, the cache and the runtime for any front end: look up, validate, compile,
 * store, load. Every function may be called from many threads at once.
 *
 * A front end hashes what it knows of a kernel before lowering it (source, argument types, array
 * classes) into a source key, and asks ej_jit_find. On a miss it lowers the kernel, describes the
 * miss (see jit/miss.h), and calls ej_jit_fill with its record of everything else that lowering
 * read. The record is opaque here: it is stored in the manifest and handed back for validation. */
#ifndef EJ_JIT_H
#define EJ_JIT_H

#include "compiler/ir/ir.h"
#include "jit/compiled.h"
#include "jit/miss.h"

/* Offers the record of each manifest under `source_key` to `is_valid`, newest first and with no
 * lock held, and loads the code of the first that it accepts; NULL accepts any. If that code is
 * gone, the search goes on. The build and the options are added to the key here. */
bool ej_jit_find(ej_context *context, ej_hash source_key,
                 bool (*is_valid)(ej_span record, void *user), void *user, ej_compiled *compiled);

/* Loads the code for `module` from the cache, or compiles and stores it. Consumes the module. With
 * a `source_key`, it also stores a manifest that holds `record`. It explains `miss`, unless that
 * has been done, and keeps the explanation if it succeeds. */
ej_status ej_jit_fill(ej_context *context, ej_module *module, const ej_hash *source_key,
                      ej_span record, ej_miss *miss, ej_compiled *compiled, ej_diag *diag);

#endif
