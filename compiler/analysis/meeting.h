/* The one question of dependence: can two accesses meet, and how many iterations apart?
 *
 * In `for i, j`, a[i, j] and a[i, j - 1] meet at the distance (0, 1). a[2 * i] and a[2 * i + 1]
 * never do. a[i * 64 + j] meets itself only at the distance (0, 0) if j is below 64, and so each
 * iteration has that element to itself. a[i] and a[i + k] may meet at any distance, which a
 * run-time test of k can narrow: see compiler/passes/take_turns.c.
 *
 * Indices are compared as whole numbers. So two iterations are not seen to meet if one of them gets
 * there by overflowing the index's type. */
#ifndef EJ_COMPILER_MEETING_H
#define EJ_COMPILER_MEETING_H

#include "compiler/analysis/domain.h"

/* An index that goes up by more in each step overflows within a vector of iterations, so nothing is
 * concluded from it. */
enum { EJ_MOST_FACTOR = INT32_MAX / 64 };

/* Every form whose constant and factors are between those of `low` and `high`, and whose constant
 * is a multiple of `step` past that of `low`. Both are NULL for any value at all. */
typedef struct {
    const ej_affine *low, *high;
    int64_t step;
} ej_subscript;

/* The elements that one access reaches, or a bound on those of several. */
typedef struct {
    const ej_subscript *subscripts;
    uint32_t rank; /* 0 if it may be anywhere */
    const ej_domain *domain;
} ej_footprint;

/* A footprint that covers both. `whole` is the loop's whole domain. */
ej_footprint ej_footprint_join(const ej_nest *nest, ej_footprint a, ej_footprint b,
                               const ej_domain *whole, ej_arena *arena);

/* On each axis, the second access's counter less the first's. */
typedef struct {
    ej_interval axes[EJ_MAX_AXES];
} ej_distance;

ej_distance ej_distance_any(void);

/* A bit for each axis on which it may be other than zero. */
uint32_t ej_distance_axes(const ej_distance *distance, uint32_t axes);

/* Whether two footprints may meet at a distance within `distance`, which it narrows to what remains
 * possible. It never says no wrongly. */
bool ej_may_meet(const ej_nest *nest, ej_footprint a, ej_footprint b, ej_distance *distance);

#endif
