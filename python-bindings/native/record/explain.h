/* Putting into words why a kernel missed the cache. None of this runs on a hit. */
#ifndef EJ_PYTHON_EXPLAIN_H
#define EJ_PYTHON_EXPLAIN_H

#include "python-bindings/native/launch/variant.h"

/* Completes a new record from the list of its results: what each read gave, in words, and any
 * reason why it cannot be stored. */
bool ej_explain_record(ej_record *record, PyObject *results);

/* Blames the first thing in an earlier record that does not hold for this call, if anything. */
bool ej_explain_change(ej_record *record, const ej_call *call, const ej_options *options,
                       ej_miss *miss);

/* Names the kernel, and notes what went into its source key. */
bool ej_explain_key(const ej_call *call, const ej_options *options, ej_miss *miss);

#endif
