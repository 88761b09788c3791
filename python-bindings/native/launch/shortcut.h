/* A shortcut lets a variant that keeps being launched skip most of its record.
 *
 * A step that only looks something up in a dict gives the same object for as long as the dict's
 * version and its owner's class stay the same. One *guard* on those stands for all such steps from
 * one parent, and the slots of the ndarrays that they gave are copied whole. So nothing relies on a
 * dataclass being frozen, which `object.__setattr__` can defeat. The other steps stay *live*. */
#ifndef EJ_PYTHON_SHORTCUT_H
#define EJ_PYTHON_SHORTCUT_H

#include "python-bindings/native/launch/variant.h"

/* Launches before a shortcut is planned, so that a kernel that runs once does not pay for one. */
enum { EJ_LAUNCHES_BEFORE_SHORTCUT = 8 };

void ej_shortcut_destroy(ej_shortcut *shortcut);

/* As ej_variant_launch. It plans, takes and drops the variant's shortcut. */
ej_outcome ej_shortcut_launch(ej_variant *variant, ej_call *call);

static inline ej_outcome ej_variant_launch_quickly(ej_variant *variant, ej_call *call) {
    if (call->is_held) return ej_variant_launch(variant, call); /* it keeps every result */
    return !--variant->launches_to_plan || variant->shortcut ? ej_shortcut_launch(variant, call)
                                                             : ej_variant_launch(variant, call);
}

/* Fills the block of a launch that has `call->shortcut`, and gives EJ_RAN if the code may run.
 * On the CPU, results that are ndarrays are then borrowed, until Python code next runs. */
ej_outcome ej_shortcut_fill(ej_shortcut *self, void *block);

#endif
