/* A kernel's variants, by source key.
 *
 * A key has an object's class and not its attributes, so a thousand bodies that differ in
 * `self.stiffness` have a thousand variants under one key. The table therefore also tells calls
 * apart by their *subject*: the addresses of the objects that were passed as templates or
 * dataclasses. A subject only says which variant to try first and which to drop. Whether a variant
 * suits a call is still for its record to say, so it does no harm if an address is used again. */
#ifndef EJ_PYTHON_VARIANT_TABLE_H
#define EJ_PYTHON_VARIANT_TABLE_H

#include "python-bindings/native/launch/variant.h"

/* Zero-initialise to begin. */
typedef struct {
    PyObject *lists;     /* source key -> list of variants, newest first */
    PyObject *last_used; /* source key and subject -> variant */
} ej_variant_table;

void ej_variant_table_clear(ej_variant_table *table);
int ej_variant_table_traverse(const ej_variant_table *table, visitproc visit, void *arg);

/* The part of a table that one call may use. It stays valid if the table is cleared. */
typedef struct {
    ej_hash source_key;
    uint64_t subject;
    PyObject *variants; /* the list under the source key */
    PyObject *last_used, *last_used_key;
} ej_candidates;

/* Gives false with an exception set. Release the candidates either way. */
bool ej_candidates_find(ej_variant_table *table, const ej_call *call, PyObject *session,
                        ej_candidates *candidates);
void ej_candidates_release(ej_candidates *candidates);

/* The variant that the call's subject used last, or NULL. Borrowed. */
ej_variant *ej_candidates_last_used(const ej_candidates *candidates);
void ej_candidates_note_use(const ej_candidates *candidates, ej_variant *variant);

/* How many of the variants were made for the call's subject. */
Py_ssize_t ej_candidates_count_own(const ej_candidates *candidates);

/* Adds a variant that was made for the call, and drops an old one if there are too many. */
bool ej_candidates_add(const ej_candidates *candidates, ej_variant *variant);

#endif
