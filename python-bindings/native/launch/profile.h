/* Timing launches for `ti.profiler`. */
#ifndef EJ_PYTHON_PROFILE_H
#define EJ_PYTHON_PROFILE_H

#include "python-bindings/native/launch/variant.h"

/* Called with (name, seconds, loops) after each launch; NULL unless `kernel_profiler` is on.
 * `loops` is None, or at a variant's first launch a list of (place, description). */
extern PyObject *ej_profiler;

double ej_profile_clock_s(void);

/* `results` are those of the variant's reads. */
bool ej_profile_note(ej_variant *variant, PyObject *const *results, double start_s);
bool ej_profile_note_eager(const ej_artifact *artifact, double start_s);

/* The module's `profile_with(callable or None)`. */
PyObject *ej_profile_with(PyObject *module, PyObject *profiler);

#endif
