/* What an index is: a constant plus multiples of symbols, with a range.
 *
 * A symbol is a value that is not such a sum: a loop's counter, a parameter, a load, a product of
 * symbols, or another op on sums. `2 * (i + 1) + j * n` is the constant 2, plus 2 times the symbol
 * i, plus the symbol j * n. `(i + 1) % n` is one symbol.
 *
 * Equal forms are the same object, so `i << 1` and `i + i` compare equal as pointers. A form is
 * exact modulo 2 to the bits of its type, as the arithmetic that it stands for wraps.
 *
 * This file has the algebra. compiler/analysis/indices.h gives the form of each node. */
#ifndef EJ_COMPILER_AFFINE_H
#define EJ_COMPILER_AFFINE_H

#include "compiler/ir/ir.h"

typedef struct ej_affine ej_affine;

typedef struct {
    const ej_affine *symbol;
    int64_t factor;
} ej_term;

/* The values from `least` to `most`. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct {
    int64_t least, most;
} ej_interval;

/* What makes a value change, with respect to the loops of its function. */
typedef struct {
    /* 2 d for the counter of a loop that is d deep, and 2 d + 1 for any other value that is new in
     * each of that loop's iterations. A value has the greatest level of what it is made of. */
    uint32_t level;
    uint64_t counters; /* that it may depend on: see ej_counter_bit */
    bool is_from_data; /* it depends on something other than counters and parameters */
} ej_variation;

#define EJ_LEVEL_OF_CALLEE UINT32_MAX /* for a callee's own values, as its caller sees them */

/* An outermost loop has a bit for each axis, and any other loop one for its depth. */
static inline uint64_t ej_counter_bit(uint32_t depth, uint32_t axis) {
    return (uint64_t)1 << (depth == 1 ? axis : EJ_MIN(EJ_MAX_AXES + depth - 2, 63));
}

static inline ej_variation ej_variation_join(ej_variation a, ej_variation b) {
    return (ej_variation){EJ_MAX(a.level, b.level), a.counters | b.counters,
                          a.is_from_data || b.is_from_data};
}

struct ej_affine {
    ej_dtype type;
    int64_t constant;
    const ej_term *terms; /* in the order of their symbols' ids. A symbol is its own one term. */
    uint32_t term_count;

    /* What kind of symbol it is, by the op that gives it:
     *
     *   add    none: it is a sum or a constant
     *   mul    the product of `operands`, which are symbols; only a sum gives it a type
     *   index  the counter `node`, whose operands are its begin and its end
     *   load   of the storage, indices and component in `operands`. With no `node`, nothing writes
     *          there while its loop runs, so any load of that place has the same value.
     *   var    the value of `node`, which equals its operand if it has one
     *   other  a floating `node` or a parameter; with no `node`, that op on `operands` */
    ej_op op;
    const ej_node *node;
    const ej_affine *const *operands;
    uint32_t operand_count;
    uint32_t scope; /* tells apart the loads that have no node, by their outermost loops */

    ej_interval range;
    bool may_wrap; /* as a sum of whole numbers, it might not fit its type */
    ej_variation variation;
    uint32_t id, height;
};

/* Owns the forms. */
typedef struct ej_algebra ej_algebra;
ej_algebra *ej_algebra_create(ej_arena *arena);

/* Limits on one form, which keep each operation's time constant and recursion shallow. A value past
 * them becomes a symbol of its own, which is still exact, and still knows what it varies with. */
enum { EJ_MAX_TERMS = 24, EJ_MAX_FACTORS = 8, EJ_MAX_HEIGHT = 200 };

/* Sums have the type i32 or i64. Those below give NULL past EJ_MAX_TERMS, or for a NULL operand. */
const ej_affine *ej_affine_constant(ej_algebra *algebra, ej_dtype type, int64_t value);
const ej_affine *ej_affine_sum(ej_algebra *algebra, ej_dtype type, int64_t constant,
                               const ej_term *terms, uint32_t count);

/* a + factor * b, and a * b. */
const ej_affine *ej_affine_add(ej_algebra *algebra, ej_dtype type, const ej_affine *a,
                               int64_t factor, const ej_affine *b);
const ej_affine *ej_affine_multiply(ej_algebra *algebra, ej_dtype type, const ej_affine *a,
                                    const ej_affine *b);

/* The same constant and terms, in another type. */
const ej_affine *ej_affine_retype(ej_algebra *algebra, ej_dtype type, const ej_affine *form);

/* Any pure op on integers: a sum where it is linear, and otherwise a symbol. Never NULL. */
const ej_affine *ej_affine_apply(ej_algebra *algebra, ej_op op, ej_dtype type,
                                 const ej_affine *const *operands, uint32_t count);

/* A symbol with the op, type, node, operands and scope of `like`. It varies as that says, and as
 * its operands do. */
const ej_affine *ej_affine_symbol(ej_algebra *algebra, const ej_affine *like);

/* Whether an op on integers of 32 bits or more is `factors[0] * first + factors[1] * last` of its
 * operands. `constant` points to the last operand's value, if that is known. */
bool ej_op_is_linear(ej_op op, ej_dtype type, ej_dtype operand_type, const int64_t *constant,
                     int64_t factors[2]);

/* Replaces each symbol that has a node, and each load. `like` is a copy of it whose operands have
 * been rewritten already. It may give NULL, which makes the whole form NULL. */
typedef const ej_affine *ej_symbol_rewriter(ej_affine *like, void *user);

/* Rewrites forms, and remembers the results until the next rewrite is begun. */
void ej_algebra_begin_rewrite(ej_algebra *algebra, ej_symbol_rewriter *rewriter, void *user);
const ej_affine *ej_affine_rewrite(ej_algebra *algebra, const ej_affine *form);

/* Whether it is a product of symbols, which are its operands. */
static inline bool ej_affine_is_product(const ej_affine *form) { return form->type == EJ_VOID; }
static inline bool ej_affine_is_constant(const ej_affine *form) { return !form->term_count; }
static inline bool ej_affine_is_symbol(const ej_affine *form) {
    return form->term_count == 1 && form->terms->symbol == form;
}

/* Whether two forms differ by a constant alone. */
bool ej_affine_same_terms(const ej_affine *a, const ej_affine *b);

/* For a positive divisor. */
static inline int64_t ej_divide_down(int64_t a, int64_t b) { return a / b - (a % b < 0); }

ej_interval ej_interval_add(ej_interval a, ej_interval b);
ej_interval ej_interval_multiply(ej_interval a, ej_interval b);

#endif
