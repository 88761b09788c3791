/* Matching arrays to leaves, putting them in their slots, reading them back and describing them. */
#ifndef EJ_RUNTIME_SLOT_H
#define EJ_RUNTIME_SLOT_H

#include "runtime/array.h"

static inline int32_t ej_slot_extent(const char *slot, uint32_t axis) {
    return *(const int32_t *)(slot + ej_slot_extent_offset(axis));
}

/* The length of an axis of a vector or matrix. */
static inline uint32_t ej_element_extent(ej_type type, uint32_t axis) {
    return axis == 0 ? type.rows : type.columns;
}

/* Whether `array` has the leaf's dtype, number of axes and element shape, no extent past the limit,
 * and is writable if the leaf is written, and aligned if it is on a device. It does not look at the
 * layout. */
bool ej_leaf_accepts(const ej_leaf *leaf, const ej_array *array);

/* Says why not, naming the leaf's path, what it got and what it needs. Gives EJ_ERROR_ARGUMENT. */
ej_status ej_leaf_reject(const ej_leaf *leaf, const ej_array *array, ej_diag *diag);

/* Fills the slot of a used leaf with an array that it accepts and whose layout it covers. */
void ej_block_set_array(void *block, const ej_leaf *leaf, const ej_array *array);

/* What the slot of a used array holds, as if it were on the host. */
ej_array ej_block_get_array(const void *block, const ej_leaf *leaf);

/* Appends a shape as Python prints it: "(4,)" or "(4, 3)". */
void ej_format_shape(ej_bytes *out, const int64_t *shape, uint32_t ndim);

/* Appends what a leaf is: "f32", or "a 2-d array of vector(3, f32)". */
void ej_format_leaf(ej_bytes *out, const ej_leaf *leaf);

#endif
