/* Composite operations: logic and small linear algebra, written in terms of element-wise ones. */
#include <math.h>

#include "compiler/ir/build.h"

/* Cofactors are the quickest way to a small inverse or determinant, but their number grows as n!.
 */
enum { MOST_EXPANDED_ROWS = 4, MOST_ELIMINATED_ROWS = 12 };

static ej_value component(ej_builder *b, ej_value value, uint32_t index) {
    return ej_build_pick(b, value, ej_scalar_type(EJ_VOID), &index);
}

/* `count` components, starting at `first` and `step` apart, as a vector. */
static ej_value stride(ej_builder *b, ej_value value, uint32_t first, uint32_t step,
                       uint32_t count) {
    uint32_t components[EJ_MAX_COMPONENTS];
    for (uint32_t i = 0; i < count; i++) components[i] = first + i * step;
    return ej_build_pick(b, value, ej_vector_type(EJ_VOID, count), components);
}

static ej_value mul(ej_builder *b, ej_value x, ej_value y) {
    return ej_build_binary(b, EJ_OP_MUL, x, y);
}

static ej_value reduce(ej_builder *b, ej_op op, ej_value value) {
    ej_value result = component(b, value, 0);
    for (uint32_t i = 1; i < ej_type_components(ej_value_type(b, value)); i++)
        result = ej_build_binary(b, op, result, component(b, value, i));
    return result;
}

static ej_value dot(ej_builder *b, ej_value x, ej_value y) {
    return reduce(b, EJ_OP_ADD, mul(b, x, y));
}

static ej_value truth(ej_builder *b, ej_value value) { return ej_build_cast(b, value, EJ_U1); }

static ej_value reject(ej_builder *b, ej_op op, const char *needs, const ej_value *operands,
                       size_t count) {
    return ej_build_fail(b, EJ_ERROR_TYPE, "`%s` needs %s, but got %s%s%s", ej_ops[op].name, needs,
                         ej_type_name(ej_value_type(b, operands[0])).text, count > 1 ? " and " : "",
                         count > 1 ? ej_type_name(ej_value_type(b, operands[1])).text : "");
}

static ej_value *new_parts(ej_builder *b, ej_type shape) {
    return ej_build_require_type(b, shape, false)
               ? EJ_NEW(&b->arena, ej_value, ej_type_components(shape))
               : NULL;
}

static ej_value matmul(ej_builder *b, const ej_value *operands) {
    ej_type left = ej_value_type(b, operands[0]), right = ej_value_type(b, operands[1]);
    uint32_t rows = left.rank == 2 ? left.rows : 1, inner = ej_type_components(left) / rows;
    if (!left.rank || !right.rank || left.rank + right.rank < 3 || inner != right.rows)
        return reject(b, EJ_OP_MATMUL, "a matrix and a matrix or vector whose inner sizes agree",
                      operands, 2);
    ej_type shape = left.rank == right.rank ? ej_matrix_type(EJ_VOID, rows, right.columns)
                                            : ej_vector_type(EJ_VOID, rows * right.columns);
    ej_value *parts = new_parts(b, shape);
    for (uint32_t k = 0; parts && k < ej_type_components(shape); k++) {
        ej_value row = stride(b, operands[0], k / right.columns * inner, 1, inner);
        parts[k] = dot(b, row, stride(b, operands[1], k % right.columns, right.columns, inner));
    }
    return ej_build_compose(b, shape, parts, ej_type_components(shape));
}

static ej_value outer_product(ej_builder *b, ej_value x, ej_value y) {
    ej_type shape = ej_matrix_type(EJ_VOID, ej_value_type(b, x).rows, ej_value_type(b, y).rows);
    ej_value *rows = new_parts(b, shape);
    for (uint32_t i = 0; rows && i < shape.rows; i++) rows[i] = mul(b, component(b, x, i), y);
    return ej_build_compose(b, shape, rows, shape.rows);
}

/* x[i] * y[j] - x[j] * y[i] */
static ej_value wedge(ej_builder *b, ej_value x, ej_value y, uint32_t i, uint32_t j) {
    ej_value xi = component(b, x, i), xj = component(b, x, j);
    ej_value first = mul(b, xi, component(b, y, j));
    return ej_build_binary(b, EJ_OP_SUB, first, mul(b, xj, component(b, y, i)));
}

static ej_value cross(ej_builder *b, ej_value x, ej_value y) {
    if (ej_value_type(b, x).rows == 2) return wedge(b, x, y, 0, 1);
    ej_value parts[3];
    for (uint32_t k = 0; k < 3; k++) parts[k] = wedge(b, x, y, (k + 1) % 3, (k + 2) % 3);
    return ej_build_compose(b, ej_vector_type(EJ_VOID, 3), parts, 3);
}

static ej_value transpose(ej_builder *b, ej_value matrix) {
    ej_type type = ej_value_type(b, matrix);
    uint32_t components[EJ_MAX_COMPONENTS];
    for (uint32_t k = 0; k < ej_type_components(type); k++)
        components[k] = k % type.rows * type.columns + k / type.rows;
    return ej_build_pick(b, matrix, ej_matrix_type(EJ_VOID, type.columns, type.rows), components);
}

/* The determinant of the rows and columns in two bit sets, expanded along the first row. Minors
 * that repeat are merged later, with all other repeated arithmetic. */
static ej_value minor(ej_builder *b, ej_value matrix, unsigned rows, unsigned columns) {
    ej_type type = ej_value_type(b, matrix);
    if (!rows) return ej_value_of_node(b, ej_build_whole(b, type.dtype, 1));
    uint32_t row = (uint32_t)__builtin_ctz(rows), terms = 0;
    ej_value sum = EJ_NO_VALUE;
    for (uint32_t column = 0; column < type.rows; column++) {
        if (!(columns >> column & 1)) continue;
        ej_value rest = minor(b, matrix, rows & (rows - 1), columns & ~(1u << column));
        ej_value term = mul(b, component(b, matrix, row * type.rows + column), rest);
        sum = terms ? ej_build_binary(b, terms % 2 ? EJ_OP_SUB : EJ_OP_ADD, sum, term) : term;
        terms++;
    }
    return sum;
}

static ej_value reciprocal(ej_builder *b, ej_value value) {
    return ej_build_binary(b, EJ_OP_DIV, ej_build_int(b, EJ_VOID, 1), value);
}

/* A reciprocal has at least the default float type, so that of a small f16 does not overflow. This
 * takes what was computed from it back to the type of the operand, if that is a float. */
static ej_value in_type_of(ej_builder *b, ej_value operand, ej_value result) {
    ej_dtype dtype = ej_value_type(b, operand).dtype;
    bool is_wider = ej_dtype_is_float(dtype) && ej_value_type(b, result).dtype != dtype;
    return is_wider ? ej_build_cast(b, result, dtype) : result;
}

static ej_value determinant(ej_builder *b, ej_value matrix) {
    ej_type type = ej_value_type(b, matrix);
    uint32_t all = (1u << type.rows) - 1;
    if (type.rows <= MOST_EXPANDED_ROWS) return minor(b, matrix, all, all);
    if (!ej_dtype_is_float(type.dtype)) /* elimination would not give a whole number exactly */
        return reject(b, EJ_OP_DETERMINANT, "floats in a matrix larger than 4x4", &matrix, 1);
    return in_type_of(b, matrix, ej_build_large_determinant(b, matrix));
}

static ej_value inverse(ej_builder *b, ej_value matrix) {
    uint32_t n = ej_value_type(b, matrix).rows, all = (1u << n) - 1;
    if (n > MOST_EXPANDED_ROWS) return ej_build_large_inverse(b, matrix);
    ej_value scale = reciprocal(b, minor(b, matrix, all, all)), parts[16];
    ej_value negated = ej_build_unary(b, EJ_OP_NEG, scale);
    for (uint32_t k = 0; k < n * n; k++) {
        uint32_t row = k / n, column = k % n;
        ej_value rest = minor(b, matrix, all & ~(1u << column), all & ~(1u << row));
        parts[k] = mul(b, rest, (row + column) % 2 ? negated : scale);
    }
    return ej_build_compose(b, ej_matrix_type(EJ_VOID, n, n), parts, (size_t)n * n);
}

/* Subtracting 1 flips the lowest set bit and all below it. */
static ej_value first_set(ej_builder *b, ej_value x) {
    ej_value one = ej_build_int(b, ej_value_type(b, x).dtype, 1);
    ej_value flipped = ej_build_binary(b, EJ_OP_XOR, x, ej_build_binary(b, EJ_OP_SUB, x, one));
    ej_value choices[] = {x, ej_build_unary(b, EJ_OP_POPCNT, flipped), ej_build_int(b, EJ_I32, 0)};
    return ej_build_op(b, EJ_OP_SELECT, choices, 3);
}

static ej_value plus_epsilon(ej_builder *b, ej_value value, const ej_value *operands,
                             size_t count) {
    return count > 1 ? ej_build_binary(b, EJ_OP_ADD, value, operands[1]) : value;
}

ej_value ej_build_composite(ej_builder *b, ej_op op, const ej_value *operands, size_t count) {
    ej_value x = operands[0], y = operands[count - 1];
    ej_type type = ej_value_type(b, x), other = ej_value_type(b, y);
    bool are_vectors = type.rank == 1 && other.rank == 1;
    bool is_square = type.rank == 2 && type.rows == type.columns;
    switch (op) {
    case EJ_OP_LOGICAL_NOT: return ej_build_unary(b, EJ_OP_NOT, truth(b, x));
    case EJ_OP_LOGICAL_AND:
    case EJ_OP_LOGICAL_OR:
        x = truth(b, x);
        return ej_build_binary(b, op == EJ_OP_LOGICAL_AND ? EJ_OP_AND : EJ_OP_OR, x, truth(b, y));
    case EJ_OP_ISNAN: return ej_build_binary(b, EJ_OP_NE, x, x);
    case EJ_OP_ISINF:
        x = ej_build_unary(b, EJ_OP_ABS, x);
        return ej_build_binary(b, EJ_OP_EQ, x, ej_build_float(b, EJ_VOID, INFINITY));
    case EJ_OP_FFS: return first_set(b, x);
    case EJ_OP_FROBENIUS:
        if (type.rank && ej_type_same_shape(type, other)) return dot(b, x, y);
        return reject(b, op, "two matrices or vectors of one shape", operands, count);
    case EJ_OP_MATMUL:
        return are_vectors && type.rows == other.rows ? dot(b, x, y) : matmul(b, operands);
    case EJ_OP_DOT:
        if (are_vectors && type.rows == other.rows) return dot(b, x, y);
        return reject(b, op, "vectors of one length", operands, count);
    case EJ_OP_CROSS:
        if (are_vectors && type.rows == other.rows && (type.rows == 2 || type.rows == 3))
            return cross(b, x, y);
        return reject(b, op, "two vectors of length 2, or of length 3", operands, count);
    case EJ_OP_OUTER:
        return are_vectors ? outer_product(b, x, y) : reject(b, op, "vectors", operands, count);
    case EJ_OP_NORM_SQR: return dot(b, x, x);
    case EJ_OP_NORM:
    case EJ_OP_NORM_INV:
        return ej_build_unary(b, op == EJ_OP_NORM ? EJ_OP_SQRT : EJ_OP_RSQRT,
                              plus_epsilon(b, dot(b, x, x), operands, count));
    case EJ_OP_NORMALIZED:
        if (type.rank != 1) return reject(b, op, "a vector", operands, 1);
        y = plus_epsilon(b, ej_build_unary(b, EJ_OP_NORM, x), operands, count);
        return in_type_of(b, x, mul(b, x, reciprocal(b, y)));
    case EJ_OP_TRANSPOSE:
        return type.rank == 2 ? transpose(b, x) : reject(b, op, "a matrix", operands, count);
    case EJ_OP_TRACE:
        if (!is_square) return reject(b, op, "a square matrix", operands, count);
        return reduce(b, EJ_OP_ADD, stride(b, x, 0, type.rows + 1, type.rows));
    case EJ_OP_DETERMINANT:
    case EJ_OP_INVERSE:
        if (!is_square || type.rows > MOST_ELIMINATED_ROWS)
            return reject(b, op, "a square matrix of at most 12x12", operands, count);
        return op == EJ_OP_INVERSE ? in_type_of(b, x, inverse(b, x)) : determinant(b, x);
    case EJ_OP_SUM: return reduce(b, EJ_OP_ADD, x);
    case EJ_OP_LEAST: return reduce(b, EJ_OP_MIN, x);
    case EJ_OP_GREATEST: return reduce(b, EJ_OP_MAX, x);
    case EJ_OP_ANY: return reduce(b, EJ_OP_OR, truth(b, x));
    case EJ_OP_ALL:
        return reduce(b, EJ_OP_AND, truth(b, x));
        EJ_ARITHMETIC_OPS(EJ_OP_AS_CASE)
        EJ_MATH_OPS(EJ_OP_AS_CASE)
        EJ_THREAD_OPS(EJ_OP_AS_CASE)
        EJ_STRUCTURE_OPS(EJ_OP_AS_CASE)
        break;
    }
    return ej_build_fail(b, EJ_ERROR_INTERNAL, "`%s` is not a composite", ej_ops[op].name);
}
