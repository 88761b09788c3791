/* Expressions, by precedence climbing. Operators and builtins are looked up in the op table. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/text/parser.h"
#include "compiler/text/syntax.h"

static ej_value parse_binding(ej_parser *p, ej_precedence loosest);

ej_value ej_parse_expression(ej_parser *p) { return parse_binding(p, EJ_BINDS_OR); }

static ej_value read_from(ej_parser *p, const ej_token *first, ej_value value) {
    return ej_build_read(ej_parse_builder(p, first), value);
}

static ej_value parse_operand(ej_parser *p, ej_precedence loosest) {
    const ej_token *first = ej_parse_peek(p);
    return read_from(p, first, parse_binding(p, loosest));
}

ej_value ej_parse_value(ej_parser *p) { return parse_operand(p, EJ_BINDS_OR); }

void ej_parse_push(ej_parser *p, ej_value value, const ej_token *first) {
    EJ_PUSH(&p->arena, p->operands, value);
    EJ_PUSH(&p->arena, p->operand_locations, ej_parse_span(p, first));
}

ej_operands ej_parse_pop(ej_parser *p, uint32_t base) {
    uint32_t count = p->operands.count - base;
    p->operands.count = p->operand_locations.count = base;
    if (!count) return (ej_operands){0};
    return (ej_operands){p->operands.items + base, p->operand_locations.items + base, count};
}

static void push_list(ej_parser *p, const char *closer) {
    while (ej_parse_item(p, closer)) {
        const ej_token *first = ej_parse_peek(p);
        ej_parse_push(p, ej_parse_value(p), first);
    }
}

static ej_operands parse_list(ej_parser *p, const char *closer) {
    uint32_t base = p->operands.count;
    push_list(p, closer);
    return ej_parse_pop(p, base);
}

/* ---- Literals ---- */

static bool is_float_literal(const ej_token *token) {
    return token->word->kind == EJ_WORD_FLOAT || ej_token_is(token, "inf") ||
           ej_token_is(token, "nan");
}

/* The number of a literal that starts here, after its sign if it has one; else NULL. The sign is
 * part of the literal so that the least integer of a type can be written. */
static const ej_token *next_literal(const ej_parser *p) {
    const ej_token *sign = ej_parse_peek(p), *number = sign + ej_token_is(sign, "-");
    if (number->word->kind != EJ_WORD_INTEGER && !is_float_literal(number)) return NULL;
    return number != sign && ej_token_is(number + 1, ej_ops[EJ_OP_POW].symbol) ? NULL : number;
}

static double literal_as_float(const ej_token *number) {
    if (number->word->kind == EJ_WORD_INTEGER) return (double)number->word->integer;
    if (number->word->kind == EJ_WORD_FLOAT) return number->word->real;
    return ej_token_is(number, "inf") ? INFINITY : NAN;
}

/* `dtype` is EJ_VOID for the default. */
static ej_value parse_literal(ej_parser *p, ej_dtype dtype) {
    const ej_token *first = ej_parse_peek(p);
    bool is_negative = ej_parse_accept(p, "-");
    const ej_token *number = ej_parse_take(p);
    ej_builder *builder = ej_parse_builder(p, first);
    if (is_float_literal(number) || ej_dtype_is_float(dtype)) {
        double real = literal_as_float(number);
        return ej_build_float(builder, dtype, is_negative ? -real : real);
    }
    uint64_t magnitude = number->word->integer;
    int64_t integer = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    ej_dtype target = dtype ? dtype : p->options.default_ip;
    bool kept_sign = !magnitude || (integer < 0) == is_negative;
    if ((kept_sign && ej_dtype_holds(target, integer)) || (target == EJ_U64 && !is_negative))
        return ej_build_int(builder, dtype, integer);
    return ej_parse_fail(p, ej_parse_span(p, first), EJ_ERROR_TYPE,
                         "expected an integer that fits %s, found %s%s%s", ej_dtype_name(target),
                         is_negative ? "-" : "", number->word->text,
                         dtype ? "" : "; give it a type, as in i64(...) or u64(...)");
}

/* `[x, y]` or `[[a, b], [c, d]]`, after its bracket. */
static ej_value parse_bracketed(ej_parser *p, const ej_token *first) {
    if (ej_parse_sees(p, "]")) return ej_parse_expected(p, "the elements of a vector");
    ej_operands items = parse_list(p, "]");
    if (ej_parse_failed(p)) return EJ_NO_VALUE;
    ej_type row = ej_parse_type_of(p, items.values[0]).type;
    for (uint32_t i = 0; i < items.count; i++) {
        ej_any_type item = ej_parse_type_of(p, items.values[i]);
        if (item.kind != EJ_VALUE_NUMBER || row.rank == 2 || !ej_type_same_shape(item.type, row))
            return ej_parse_wrong_type(p, items.locations[i], "scalars, or rows of one length",
                                       items.values[i]);
    }
    ej_type type = row.rank ? ej_matrix_type(EJ_VOID, items.count, row.rows)
                            : ej_vector_type(EJ_VOID, items.count);
    return ej_build_compose(ej_parse_builder(p, first), type, items.values, items.count);
}

/* ---- Calls ---- */

/* A cast, a typed constant, or a vector or matrix from its parts. */
static ej_value parse_construction(ej_parser *p) {
    const ej_token *first = ej_parse_peek(p);
    ej_type type = ej_parse_number_type(p);
    ej_parse_expect(p, "(");
    if (type.rank) {
        ej_operands parts = parse_list(p, ")");
        return ej_build_compose(ej_parse_builder(p, first), type, parts.values, parts.count);
    }
    const ej_token *number = next_literal(p);
    bool is_constant = number && ej_token_is(number + 1, ")") &&
                       (ej_dtype_is_float(type.dtype) || !is_float_literal(number));
    ej_value value = is_constant ? parse_literal(p, type.dtype) : ej_parse_value(p);
    ej_parse_expect(p, ")");
    return ej_build_cast(ej_parse_builder(p, first), value, type.dtype);
}

static ej_value parse_bit_cast(ej_parser *p, const ej_token *name) {
    ej_value value = ej_parse_value(p);
    ej_parse_expect(p, ",");
    ej_dtype dtype = ej_parse_dtype(p);
    ej_parse_expect(p, ")");
    return ej_build_bit_cast(ej_parse_builder(p, name), value, dtype);
}

static ej_value parse_update(ej_parser *p, const ej_token *name, ej_op op) {
    ej_value place = ej_parse_expression(p);
    ej_parse_expect(p, ",");
    ej_value value = ej_parse_value(p), desired = EJ_NO_VALUE;
    if (op == EJ_UPDATE_CAS) {
        ej_parse_expect(p, ",");
        desired = ej_parse_value(p);
    }
    ej_parse_expect(p, ")");
    ej_builder *builder = ej_parse_builder(p, name);
    return op == EJ_UPDATE_CAS        ? ej_build_cas(builder, place, value, desired)
           : op == EJ_UPDATE_EXCHANGE ? ej_build_exchange(builder, place, value)
                                      : ej_build_update(builder, op, place, value);
}

/* The operands from `base` are those that came before the parenthesis. */
static ej_value parse_builtin(ej_parser *p, const ej_token *first, const ej_token *name,
                              uint32_t base) {
    push_list(p, ")");
    ej_operands operands = ej_parse_pop(p, base);
    ej_op op;
    if (ej_syntax_find_builtin(name->word->text, operands.count, &op))
        return ej_build_op(ej_parse_builder(p, first), op, operands.values, operands.count);
    return ej_parse_fail(p, ej_token_location(name), EJ_ERROR_NAME,
                         "expected the name of a %sbuiltin, found '%s'",
                         first == name ? "func or " : "", name->word->text);
}

static ej_value parse_random(ej_parser *p, const ej_token *name) {
    ej_type type = ej_parse_number_type(p);
    ej_parse_expect(p, ")");
    ej_builder *builder = ej_parse_builder(p, name);
    if (!type.rank) return ej_build_random(builder, type.dtype);
    return ej_build_fail(builder, EJ_ERROR_TYPE, "expected a scalar type, found %s",
                         ej_type_name(type).text);
}

static ej_value parse_shared(ej_parser *p, const ej_token *name) {
    uint32_t number = ej_parse_count(p, 0, INT32_MAX, "the number of a shared array");
    ej_parse_expect(p, ",");
    ej_type element = ej_parse_number_type(p);
    int64_t shape[EJ_MAX_AXES];
    uint32_t ndim = 0;
    while (ndim < EJ_MAX_AXES && ej_parse_accept(p, ","))
        shape[ndim++] = ej_parse_count(p, 1, EJ_MAX_SHARED_BYTES, "an extent");
    ej_parse_expect(p, ")");
    if (ej_parse_failed(p)) return EJ_NO_VALUE;
    return ej_build_shared_array(ej_parse_builder(p, name), number, element, ndim, shape);
}

static ej_value parse_call(ej_parser *p) {
    const ej_declaration *func = ej_parse_meaning(p, p->next)->func;
    if (!func && ej_parse_sees_number_type(p)) return parse_construction(p);
    const ej_token *name = ej_parse_take(p);
    ej_parse_take(p);
    ej_op op;
    if (func) return ej_parse_call(p, name, parse_list(p, ")"));
    if (ej_token_is(name, ej_ops[EJ_OP_BIT_CAST].name)) return parse_bit_cast(p, name);
    if (ej_token_is(name, ej_ops[EJ_OP_RANDOM].name)) return parse_random(p, name);
    if (ej_token_is(name, ej_ops[EJ_OP_SHARED].name)) return parse_shared(p, name);
    if (ej_token_is(name, ej_ops[EJ_OP_SEED].name) && ej_parse_accept(p, ")"))
        return ej_build_seed(p->builder);
    if (ej_syntax_find_update(name->word->text, &op)) return parse_update(p, name, op);
    return parse_builtin(p, name, name, p->operands.count);
}

/* ---- Atoms and their suffixes ---- */

static void parse_arm(ej_parser *p, bool has_braces) {
    if (has_braces) ej_parse_expect(p, "{");
    ej_build_yield(p->builder, parse_operand(p, has_braces ? EJ_BINDS_OR : EJ_BINDS_ATOM));
    if (has_braces) ej_parse_expect(p, "}");
}

static ej_value parse_conditional(ej_parser *p, const ej_token *first) {
    ej_build_if(p->builder, ej_parse_value(p));
    parse_arm(p, true);
    ej_parse_expect(p, "else");
    ej_build_else(p->builder);
    parse_arm(p, !ej_parse_sees(p, "if"));
    return ej_build_end(ej_parse_builder(p, first));
}

static ej_value parse_atom(ej_parser *p) {
    const ej_token *first = ej_parse_peek(p);
    if (next_literal(p)) return parse_literal(p, EJ_VOID);
    if (ej_parse_sees_name_before(p, "(") && !first[1].starts_line) return parse_call(p);
    if (first->word->kind == EJ_WORD_NAME) return ej_parse_look_up(p, ej_parse_take(p));
    if (ej_parse_accept(p, "true") || ej_parse_accept(p, "false"))
        return ej_build_int(p->builder, EJ_U1, ej_token_is(first, "true"));
    if (ej_parse_accept(p, "[")) return parse_bracketed(p, first);
    if (ej_parse_accept(p, "if")) return parse_conditional(p, first);
    if (!ej_parse_accept(p, "(")) return ej_parse_expected(p, "an expression");
    ej_value value = ej_parse_expression(p);
    ej_parse_expect(p, ")");
    return value;
}

static ej_value parse_extent(ej_parser *p, const ej_token *first, ej_value array) {
    ej_parse_expect(p, "shape");
    ej_parse_expect(p, "[");
    uint32_t axis = ej_parse_count(p, 0, EJ_MAX_AXES - 1, "an axis");
    ej_parse_expect(p, "]");
    return ej_build_extent(ej_parse_builder(p, first), array, axis);
}

static ej_value build_swizzle(ej_parser *p, const ej_token *first, ej_value vector,
                              const ej_token *name) {
    ej_value swizzled = ej_build_swizzle(ej_parse_builder(p, first), vector, name->word->text);
    if (swizzled) return swizzled;
    int length = (int)EJ_MIN(ej_value_type(p->builder, vector).rows, 4);
    return ej_parse_fail(p, ej_token_location(name), EJ_ERROR_NAME,
                         "expected up to four letters from one of %.*s, %.*s and %.*s, found '%s'",
                         length, "xyzw", length, "rgba", length, "stpq", name->word->text);
}

/* A matrix as the vector of its elements, row by row. */
static ej_value build_flat(ej_parser *p, ej_value matrix) {
    uint32_t count = ej_type_components(ej_value_type(p->builder, matrix));
    uint32_t *components = ej_heap_alloc(count * sizeof *components);
    for (uint32_t i = 0; i < count; i++) components[i] = i;
    ej_value flat = ej_build_pick(p->builder, matrix, ej_vector_type(EJ_VOID, count), components);
    free(components);
    return flat;
}

/* What follows a dot. */
static ej_value parse_member(ej_parser *p, const ej_token *first, ej_value base) {
    ej_any_type type = ej_parse_type_of(p, base);
    if (type.kind == EJ_VALUE_ARRAY) return parse_extent(p, first, base);
    const ej_token *name = ej_parse_word(p, EJ_WORD_NAME, "the name of a member");
    if (type.structure) return ej_parse_find_member(p, base, name);
    if (ej_parse_continues(p, "(")) {
        ej_parse_push(p, ej_build_read(p->builder, base), first);
        return parse_builtin(p, first, name, p->operands.count - 1);
    }
    if (type.type.rank == 1) return build_swizzle(p, first, base, name);
    if (type.type.rank == 2 && ej_token_is(name, "flat")) return build_flat(p, base);
    return ej_parse_wrong_type(p, ej_parse_span(p, first), "a struct or a vector before '.'", base);
}

static ej_value parse_suffixed(ej_parser *p) {
    const ej_token *first = ej_parse_peek(p);
    for (ej_value value = parse_atom(p);;) {
        if (ej_parse_continues(p, ".")) {
            value = parse_member(p, first, value);
        } else if (ej_parse_continues(p, "[")) {
            ej_operands indices = parse_list(p, "]");
            value =
                ej_build_index(ej_parse_builder(p, first), value, indices.values, indices.count);
        } else {
            return value;
        }
    }
}

/* ---- Operators ---- */

static bool sees_operator(const ej_parser *p, uint32_t operands, ej_precedence loosest, ej_op *op) {
    const ej_token *token = ej_parse_peek(p);
    if (token->word->kind == EJ_WORD_NAME || (operands == 2 && token->starts_line)) return false;
    return ej_syntax_find_operator(token->word->text, token->word->size, operands, op) &&
           ej_syntax_precedence(*op) >= loosest;
}

static ej_value parse_prefixed(ej_parser *p, ej_precedence loosest) {
    ej_op op;
    if (next_literal(p) || !sees_operator(p, 1, loosest, &op)) return parse_suffixed(p);
    const ej_token *first = ej_parse_take(p);
    ej_value operand = parse_operand(p, ej_syntax_right_precedence(op));
    return ej_build_unary(ej_parse_builder(p, first), op, operand);
}

static ej_value parse_infix(ej_parser *p, const ej_token *first, ej_op op, ej_value left) {
    bool is_logic = op == EJ_OP_LOGICAL_AND || op == EJ_OP_LOGICAL_OR;
    left = read_from(p, first, left);
    if (is_logic) left = ej_build_logic_begin(p->builder, op, left);
    ej_parse_take(p);
    ej_value right = parse_operand(p, ej_syntax_right_precedence(op));
    ej_op next;
    if (ej_op_has(op, EJ_COMPARES) && sees_operator(p, 2, EJ_BINDS_COMPARISON, &next))
        return ej_parse_expected(p, "'and' or 'or' between two comparisons");
    ej_builder *builder = ej_parse_builder(p, first);
    return is_logic ? ej_build_logic_end(builder, op, left, right)
                    : ej_build_watched(builder, op, left, right);
}

/* An expression whose operators bind at least as tightly as `loosest`. All recursion, that of calls
 * included, comes through here. */
static ej_value parse_binding(ej_parser *p, ej_precedence loosest) {
    if (!ej_parse_descend(p)) return EJ_NO_VALUE;
    const ej_token *first = ej_parse_peek(p);
    ej_value value = parse_prefixed(p, loosest);
    for (ej_op op; sees_operator(p, 2, loosest, &op);) value = parse_infix(p, first, op, value);
    p->depth--;
    return value;
}
