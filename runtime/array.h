/* The layout of an array, and what can be told from it. */
#ifndef EJ_RUNTIME_ARRAY_H
#define EJ_RUNTIME_ARRAY_H

#include "base/artifact.h"

/* Gives an array that has its dtype and ndim this shape, in row-major order. */
void ej_array_lay_out(ej_array *array, const int64_t *shape);

/* The narrowest layout but a column that describes `array`. Strides of axes with one element do not
 * count, and an empty array is compact. */
ej_layout ej_array_layout(const ej_array *array);

/* Likewise, for elements of this rank; so it may also be a column. */
ej_layout ej_array_class(const ej_array *array, uint32_t element_rank);

size_t ej_array_bytes(const ej_array *array);

typedef struct {
    char *begin, *end; /* both NULL if the array is empty */
} ej_byte_range;

/* From its lowest byte to its highest. */
ej_byte_range ej_array_range(const ej_array *array);

/* Whether every component is aligned for its dtype. */
bool ej_array_is_aligned(const ej_array *array);

/* It may say so of an interleaving that shares no byte. */
bool ej_array_may_overlap_itself(const ej_array *array);

/* Whether two arrays that have elements are sure to share no byte, because each keeps to its own
 * part of every row, as two columns of a table do. */
bool ej_arrays_interleave(const ej_array *a, const ej_array *b);

#endif
