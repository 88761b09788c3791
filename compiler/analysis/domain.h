/* Which of a loop's iterations reach a place in its body, as far as its branches tell.
 *
 * Under `if i > 0`, the domain of `for i in 0..n` is 1 to n - 1. Under `if x[i] > 0` it is still 0
 * to n - 1, but it is guarded: any of those iterations may stay out. */
#ifndef EJ_COMPILER_DOMAIN_H
#define EJ_COMPILER_DOMAIN_H

#include "compiler/analysis/indices.h"

/* A loop, and the axes along which iterations are being compared. */
typedef struct {
    ej_indices *indices;
    const ej_node *loop;
    uint32_t axes, depth;
    uint32_t free_axes; /* a bit for each. On the others, the iterations have equal counters. */
} ej_nest;

ej_nest ej_nest_of(ej_indices *indices, const ej_node *loop);

/* Whether a value may differ between those iterations, or within one of them. */
bool ej_nest_varies(const ej_nest *nest, ej_variation variation);
ej_varies ej_nest_form_varies; /* the same, with the nest as `user` */

/* The axis whose counter a symbol is, or -1. */
int ej_nest_axis_of(const ej_nest *nest, const ej_affine *symbol);

/* Both are inclusive, of type i64, and invariant. Either is NULL if it is too long a sum. */
typedef struct {
    const ej_affine *least, *most;
} ej_bounds;

ej_bounds ej_counter_bounds(ej_algebra *algebra, const ej_affine *counter);

typedef struct {
    ej_bounds bounds[EJ_MAX_AXES];
    bool is_guarded; /* by a test that the bounds do not express */
    /* A bit for each axis on whose counter such a test is plain arithmetic, as `(i + j) % 2 ==
     * phase` is. */
    uint32_t patterns;
} ej_domain;

ej_domain ej_domain_whole(const ej_nest *nest);

/* Keeps the iterations for which a condition `holds`, or does not. NULL is any condition at all. */
void ej_domain_narrow(ej_domain *domain, const ej_nest *nest, const ej_affine *condition,
                      bool holds);

bool ej_domains_are_equal(const ej_domain *a, const ej_domain *b, uint32_t axes);

/* Whether at most one value of an axis's counter is in the domain. */
bool ej_domain_pins(const ej_domain *domain, uint32_t axis);

#endif
