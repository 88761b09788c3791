/* Follows the results of one SVD or eigendecomposition through a kernel, for spectral.c.
 *
 * The vectors are followed until the kernel has combined them, as the sums of V diag(d) V^T do, or
 * until they leave the iteration. That place is a cut. A cut anywhere gives the right derivative
 * while the values are apart. One after the combination gives it when they are equal too, and an
 * early one costs less. */
#ifndef EJ_COMPILER_FACTORS_H
#define EJ_COMPILER_FACTORS_H

#include "compiler/autodiff/ad.h"

/* How a value, or what a variable holds, depends on the decomposition. */
typedef struct {
    bool has_values, has_vectors;
    /* A bit for each column of the vectors that it has at all, that some term has once, and that
     * some term has twice. */
    uint8_t columns, single, paired;
    bool has_product; /* of two things that depend on the vectors */
    bool is_sum;
    /* How many loops are round the place where a column was chosen at run time, or 0. A sum over
     * columns is not finished until that loop is. */
    uint8_t loops;
    bool is_from_memory; /* it has values that came back from an array, and so cannot be followed */
} ej_factor_use;

typedef struct {
    ej_factor_use use;  /* of a variable: at the point that the search has reached */
    ej_factor_use ever; /* of a variable */
    bool is_factor;     /* of this decomposition */
    bool is_combined;
    uint32_t cut_operands;   /* a bit for each */
    const ej_node *cut_by;   /* one of the nodes that have it as such an operand */
    const ej_region *region; /* of a variable that is declared in the scope */
} ej_factor_facts;

typedef struct {
    ej_node first;          /* a copy of the first of its hints */
    ej_factor_facts *nodes; /* by id */
    bool uses_values, uses_vectors;
} ej_factors;

/* `scope` is the body of the innermost loop round the hint `first`, or else the kernel's. Hints on
 * the same matrix are made part of the one decomposition. It needs `is_active`. */
ej_factors ej_factors_follow(const ej_ad *ad, const ej_region *scope, const ej_node *first,
                             ej_arena *arena);

/* Sums in a variable the terms that are added to one element in memory. `region` has the first
 * hint. Gives whether it changed anything, which outdates `factors`. It is in term_sums.c. */
bool ej_factors_sum_terms(ej_ad *ad, const ej_factors *factors, ej_region *region);

/* Whether the search goes on from an operand to a node that is not an access, if there is no cut.
 */
bool ej_factors_pass(const ej_node *node, uint32_t operand);

/* The operands of a hint on a factor. */
static inline bool ej_factor_is_of_svd(const ej_node *factor) {
    uint32_t rows = ej_ad_factor_rows(factor);
    return factor->operand_count == 1 + rows + 3 * rows * rows;
}
static inline ej_node *ej_factor_matrix(const ej_node *factor, uint32_t row, uint32_t column) {
    return factor->operands[1 + row * ej_ad_factor_rows(factor) + column];
}
static inline ej_node *ej_factor_value(const ej_node *factor, uint32_t number) {
    uint32_t rows = ej_ad_factor_rows(factor);
    return factor->operands[1 + rows * rows + number];
}
static inline ej_node *ej_factor_vector(const ej_node *factor, ej_hint side, uint32_t row,
                                        uint32_t column) {
    uint32_t rows = ej_ad_factor_rows(factor);
    uint32_t before = side == EJ_HINT_LEFT_VECTORS && ej_factor_is_of_svd(factor) ? 2 : 1;
    return factor->operands[1 + rows + (before * rows + row) * rows + column];
}

#endif
