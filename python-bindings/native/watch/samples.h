/* Samples: a few elements of each array that a launch only reads, kept in case `kernel.grad` is
 * later called for that launch. emberjit.ad._bare says how they show an overwrite. */
#ifndef EJ_PYTHON_SAMPLES_H
#define EJ_PYTHON_SAMPLES_H

#include "python-bindings/native/launch/variant.h"

/* Until some array has a gradient, none are taken. */
extern bool ej_gradients_exist;

/* Adds those of a launch that is about to run to the variant's. Once these fill their share of
 * memory, they are all dropped and the variant takes no more. */
void ej_samples_take(ej_variant *variant, PyObject *const *results, const char *block);

/* Takes them from the variant, as a list of each launch's key and samples. */
PyObject *ej_samples_hand_over(ej_variant *variant);

/* What tells a launch from another of the same variant: its arrays' addresses and its values. */
uint64_t ej_samples_key(const ej_variant *variant, const char *block);

/* Gives the present samples, after which it writes `replacement` over them, unless that is None. */
PyObject *ej_samples_exchange(const ej_variant *variant, PyObject *const *results,
                              PyObject *replacement);

bool ej_samples_init(PyObject *module);

#endif
