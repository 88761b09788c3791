/* The inverse and the determinant of a matrix that is too large for cofactors.
 *
 * The matrix goes into a variable, and loops run over its rows, so the code grows with n and not
 * with its cube. Only the choice of a pivot depends on the data. */
#include "compiler/ir/build.h"

typedef struct {
    ej_builder *b;
    uint32_t n;
    ej_dtype dtype;
    ej_value matrix; /* the variable */
} elimination;

static ej_value integer(const elimination *e, int64_t value) {
    return ej_build_int(e->b, EJ_I32, value);
}

static ej_value whole(const elimination *e, int64_t value) {
    return ej_value_of_node(e->b, ej_build_whole(e->b, e->dtype, value));
}

static ej_value binary(const elimination *e, ej_op op, ej_value x, ej_value y) {
    return ej_build_binary(e->b, op, x, y);
}

static ej_value choose(const elimination *e, ej_value condition, ej_value yes, ej_value no) {
    return ej_build_op(e->b, EJ_OP_SELECT, (ej_value[]){condition, yes, no}, 3);
}

static ej_value at(const elimination *e, ej_value row, ej_value column) {
    return ej_build_index(e->b, e->matrix, (ej_value[]){row, column}, 2);
}

static ej_value get(const elimination *e, ej_value row, ej_value column) {
    return ej_build_read(e->b, at(e, row, column));
}

/* Opens a loop from 0 to n, and gives its counter. With constant bounds, a gradient needs only n
 * checkpoints of it. */
static ej_value begin_loop(const elimination *e) {
    ej_value counter = EJ_NO_VALUE;
    ej_build_for(e->b, EJ_FOR_SERIAL, &(ej_range){.end = integer(e, e->n)}, 1, &counter);
    return counter;
}

/* The same, for only those counters for which `counter op k` holds. */
static ej_value begin_some(const elimination *e, ej_op op, ej_value k) {
    ej_value counter = begin_loop(e);
    ej_build_if(e->b, binary(e, op, counter, k));
    return counter;
}

static void end_some(const elimination *e) {
    ej_build_end(e->b);
    ej_build_end(e->b);
}

typedef struct {
    ej_value size, row, column; /* variables */
} pivot;

static void consider(const elimination *e, pivot best, ej_value row, ej_value column) {
    ej_value size = ej_build_unary(e->b, EJ_OP_ABS, at(e, row, column));
    ej_value is_larger = binary(e, EJ_OP_GT, size, best.size);
    ej_build_assign(e->b, best.size, choose(e, is_larger, size, best.size));
    ej_build_assign(e->b, best.row, choose(e, is_larger, row, best.row));
    ej_build_assign(e->b, best.column, choose(e, is_larger, column, best.column));
}

/* Finds the largest element from row k on: in column k, or else in any column from k on. */
static pivot find_pivot(const elimination *e, ej_value k, bool in_any_column) {
    pivot best = {ej_build_var(e->b, whole(e, 0))};
    best.row = ej_build_var(e->b, k);
    best.column = ej_build_var(e->b, k);
    ej_value row = begin_some(e, EJ_OP_GE, k);
    consider(e, best, row, in_any_column ? begin_some(e, EJ_OP_GE, k) : k);
    if (in_any_column) end_some(e);
    end_some(e);
    return best;
}

static void swap(const elimination *e, ej_value first, ej_value second, bool are_columns) {
    for (uint32_t i = 0; i < e->n; i++) {
        ej_value along = integer(e, i);
        ej_value one = are_columns ? at(e, along, first) : at(e, first, along);
        ej_value other = are_columns ? at(e, along, second) : at(e, second, along);
        ej_value kept = ej_build_read(e->b, one);
        ej_build_assign(e->b, one, other);
        ej_build_assign(e->b, other, kept);
    }
}

/* Takes a multiple of row k from a row. */
static void subtract_row(const elimination *e, ej_value row, ej_value factor, ej_value k) {
    for (uint32_t i = 0; i < e->n; i++) {
        ej_value part = binary(e, EJ_OP_MUL, factor, at(e, k, integer(e, i)));
        ej_value place = at(e, row, integer(e, i));
        ej_build_assign(e->b, place, binary(e, EJ_OP_SUB, place, part));
    }
}

/* Integers are inverted as the default float, and an f16 is worked on as an f32. */
static elimination begin(ej_builder *b, ej_value matrix) {
    ej_type type = ej_value_type(b, matrix);
    ej_dtype dtype = ej_dtype_is_float(type.dtype) ? type.dtype : b->options.default_fp;
    if (dtype == EJ_F16) dtype = EJ_F32;
    return (elimination){b, type.rows, dtype, ej_build_var(b, ej_build_promote(b, matrix, dtype))};
}

/* Gauss-Jordan elimination with partial pivoting. Column k of the inverse takes the place of column
 * k of the matrix as that is eliminated, and the swaps of rows are undone as swaps of columns. */
ej_value ej_build_large_inverse(ej_builder *b, ej_value matrix) {
    const elimination own = begin(b, matrix), *e = &own;
    ej_value pivot_rows = ej_build_empty_var(b, ej_vector_type(EJ_I32, e->n));
    ej_value k = begin_loop(e), pivot_row = find_pivot(e, k, false).row;
    ej_build_assign(b, ej_build_index(b, pivot_rows, &k, 1), pivot_row);
    swap(e, k, pivot_row, false);
    ej_value divisor = get(e, k, k);
    ej_build_assign(b, at(e, k, k), whole(e, 1));
    for (uint32_t i = 0; i < e->n; i++) {
        ej_value place = at(e, k, integer(e, i));
        ej_build_assign(b, place, binary(e, EJ_OP_DIV, place, divisor));
    }
    ej_value row = begin_some(e, EJ_OP_NE, k), factor = get(e, row, k);
    ej_build_assign(b, at(e, row, k), whole(e, 0));
    subtract_row(e, row, factor, k);
    end_some(e);
    ej_build_end(b);

    k = binary(e, EJ_OP_SUB, integer(e, e->n - 1), begin_loop(e));
    swap(e, k, ej_build_read(b, ej_build_index(b, pivot_rows, &k, 1)), true);
    ej_build_end(b);
    return ej_build_read(b, e->matrix);
}

/* The product of the pivots of Gaussian elimination. Pivoting is complete, so a pivot is zero only
 * if all that is left is. That keeps the derivative right at a singular matrix too. */
ej_value ej_build_large_determinant(ej_builder *b, ej_value matrix) {
    const elimination own = begin(b, matrix), *e = &own;
    ej_value product = ej_build_var(b, whole(e, 1)), k = begin_loop(e);
    pivot best = find_pivot(e, k, true);
    swap(e, k, best.row, false);
    swap(e, k, best.column, true);
    ej_value moves_row = binary(e, EJ_OP_NE, best.row, k), largest = get(e, k, k);
    ej_value flips = binary(e, EJ_OP_XOR, moves_row, binary(e, EJ_OP_NE, best.column, k));
    ej_value term = choose(e, flips, ej_build_unary(b, EJ_OP_NEG, largest), largest);
    ej_build_assign(b, product, binary(e, EJ_OP_MUL, product, term));
    ej_value zero = whole(e, 0), one = whole(e, 1);
    ej_value divisor = choose(e, binary(e, EJ_OP_EQ, largest, zero), one, largest);
    ej_value row = begin_some(e, EJ_OP_GT, k);
    subtract_row(e, row, binary(e, EJ_OP_DIV, at(e, row, k), divisor), k);
    end_some(e);
    ej_build_end(b);
    return ej_build_read(b, product);
}
