/* Reading an array back from its slot in an argument block, and describing it. */
#ifndef EJ_RUNTIME_SLOT_H
#define EJ_RUNTIME_SLOT_H

#include "base/artifact.h"

static inline int32_t ej_slot_extent(const char *slot, uint32_t axis) {
    return *(const int32_t *)(slot + ej_slot_extent_offset(axis));
}

/* The length of an axis of a vector or matrix. */
static inline uint32_t ej_element_extent(ej_type type, uint32_t axis) {
    return axis == 0 ? type.rows : type.columns;
}

/* Appends a shape as Python prints it: "(4,)" or "(4, 3)". */
void ej_format_shape(ej_bytes *out, const int64_t *shape, uint32_t ndim);

/* Appends what a leaf is: "f32", or "a 2-d array of vector(3, f32)". */
void ej_format_leaf(ej_bytes *out, const ej_leaf *leaf);

#endif
