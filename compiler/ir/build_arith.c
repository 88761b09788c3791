/* The rules of element-wise operations: broadcasting, promotion and casts. */
#include "compiler/ir/build.h"

static const char *spelling(ej_op op) {
    return ej_ops[op].symbol[0] ? ej_ops[op].symbol : ej_ops[op].name;
}

ej_value ej_build_unary(ej_builder *b, ej_op op, ej_value operand) {
    return ej_build_op(b, op, &operand, 1);
}

ej_value ej_build_binary(ej_builder *b, ej_op op, ej_value left, ej_value right) {
    return ej_build_op(b, op, (ej_value[]){left, right}, 2);
}

static ej_value convert_each(ej_builder *b, const ej_entry *number, ej_dtype dtype,
                             ej_node *(*convert)(ej_builder *, ej_node *, ej_dtype)) {
    if (!number || !ej_build_require_type(b, ej_scalar_type(dtype), true)) return EJ_NO_VALUE;
    ej_node **items = ej_entry_items(b, number->type);
    for (uint32_t i = 0; i < ej_type_components(number->type); i++)
        items[i] = convert(b, number->items[i], dtype);
    return ej_value_of_items(b, number->type, items);
}

ej_value ej_build_cast(ej_builder *b, ej_value value, ej_dtype dtype) {
    return convert_each(b, ej_entry_number(b, value, "this value"), dtype, ej_build_settle);
}

ej_value ej_build_promote(ej_builder *b, ej_value value, ej_dtype dtype) {
    const ej_entry *number = ej_entry_number(b, value, "this value");
    return ej_flexible_mark(b, convert_each(b, number, dtype, ej_build_adapt),
                            number ? number->flexible : NULL);
}

ej_value ej_build_bit_cast(ej_builder *b, ej_value value, ej_dtype dtype) {
    const ej_entry *number = ej_entry_number(b, value, "the operand of bit_cast");
    if (!number || !ej_build_require_type(b, ej_scalar_type(dtype), true)) return EJ_NO_VALUE;
    ej_dtype from = number->type.dtype;
    if (ej_dtype_bits(from) != ej_dtype_bits(dtype))
        return ej_build_fail(b, EJ_ERROR_TYPE,
                             "bit_cast needs types of one size, but got %s and %s",
                             ej_dtype_name(from), ej_dtype_name(dtype));
    ej_node **items = ej_entry_items(b, number->type);
    for (uint32_t i = 0; i < ej_type_components(number->type); i++)
        items[i] =
            EJ_APPEND(&b->at, EJ_OP_BIT_CAST, dtype, ej_build_settle(b, number->items[i], from));
    return ej_value_of_items(b, number->type, items);
}

ej_value ej_build_require_shape(ej_builder *b, ej_value value, ej_type type) {
    value = ej_build_read(b, value);
    const ej_entry *number = ej_entry_number(b, value, "this value");
    if (!number || !ej_build_require_type(b, type, false)) return EJ_NO_VALUE;
    if (ej_type_same_shape(number->type, type)) return value;
    return ej_build_fail(b, EJ_ERROR_TYPE, "expected %s, but got %s", ej_type_name(type).text,
                         ej_type_name(number->type).text);
}

ej_value ej_build_convert(ej_builder *b, ej_value value, ej_type type) {
    value = ej_build_require_shape(b, value, type);
    return type.dtype ? ej_build_cast(b, value, type.dtype) : value;
}

ej_value ej_build_compose(ej_builder *b, ej_type type, const ej_value *parts, size_t count) {
    if (!ej_build_require_type(b, type, false)) return EJ_NO_VALUE;
    size_t wanted = ej_type_components(type), found = 0;
    ej_node **items = ej_entry_items(b, type);
    ej_dtype promoted = EJ_U1;
    ej_flexible *flexible = type.dtype ? NULL : &b->literals;
    for (size_t i = 0; i < count; i++) {
        const ej_entry *part = ej_entry_number(b, parts[i], "a component");
        if (!part) return EJ_NO_VALUE;
        promoted = ej_dtype_promote(promoted, part->type.dtype);
        flexible = ej_flexible_combine(b, flexible, part->flexible);
        for (uint32_t k = 0; k < ej_type_components(part->type); k++, found++)
            if (found < wanted) items[found] = part->items[k];
    }
    if (found != wanted && found != 1)
        return ej_build_fail(b, EJ_ERROR_TYPE, "%s needs %zu components, but got %zu",
                             ej_type_name(type).text, wanted, found);
    for (size_t i = 0; i < wanted; i++) {
        if (i >= found)
            items[i] = items[0];
        else if (type.dtype)
            items[i] = ej_build_settle(b, items[i], type.dtype);
        else
            items[i] = ej_build_adapt(b, items[i], promoted);
    }
    return ej_flexible_mark(b, ej_value_of_items(b, type, items), flexible);
}

/* ---- Powers ---- */

static ej_node *power_by_constant(ej_builder *b, ej_node *base, uint64_t exponent) {
    ej_node *result = ej_build_whole(b, base->type, 1);
    for (; exponent; exponent >>= 1) {
        if (exponent & 1) result = EJ_BUILD(b, EJ_OP_MUL, base->type, result, base);
        if (exponent > 1) base = EJ_BUILD(b, EJ_OP_MUL, base->type, base, base);
    }
    return result;
}

/* Treats the exponent as unsigned. */
static ej_value power_by_loop(ej_builder *b, ej_node *base, ej_value exponent) {
    ej_value one = ej_build_int(b, ej_value_type(b, exponent).dtype, 1);
    ej_value result = ej_build_var(b, ej_value_of_node(b, ej_build_whole(b, base->type, 1)));
    ej_value square = ej_build_var(b, ej_value_of_node(b, base)), left = ej_build_var(b, exponent);
    ej_build_loop(b);
    ej_build_while(b, left);
    ej_build_if(b, ej_build_binary(b, EJ_OP_AND, left, one));
    ej_build_assign(b, result, ej_build_binary(b, EJ_OP_MUL, result, square));
    ej_build_end(b);
    ej_build_assign(b, square, ej_build_binary(b, EJ_OP_MUL, square, square));
    ej_build_assign(b, left, ej_build_binary(b, EJ_OP_SHR, left, one));
    ej_build_end(b);
    return ej_build_read(b, result);
}

static ej_node *integer_power(ej_builder *b, ej_node *base, ej_node *exponent) {
    ej_node *zero = ej_const_int(b->module, exponent->type, 0);
    ej_node *is_natural = EJ_BUILD(b, EJ_OP_GE, EJ_U1, exponent, zero), *result;
    if (ej_node_is_const(exponent)) {
        uint64_t bits = (uint64_t)exponent->integer;
        result = power_by_constant(b, base, is_natural->integer ? bits : -bits);
    } else {
        ej_value size = ej_build_unary(b, EJ_OP_ABS, ej_value_of_node(b, exponent));
        const ej_entry *looped = ej_entry_get(b, power_by_loop(b, base, size));
        result = looped ? looped->items[0] : base;
    }
    if (!ej_dtype_is_float(base->type)) {
        ej_build_check(b, ej_value_of_node(b, is_natural), EJ_ERROR_ASSERTION,
                       "an integer cannot be raised to a negative power");
        return result;
    }
    if (ej_node_is_const(is_natural) && is_natural->integer) return result;
    ej_node *one = ej_build_whole(b, base->type, 1);
    ej_node *reciprocal = EJ_BUILD(b, EJ_OP_DIV, base->type, one, result);
    return EJ_BUILD(b, EJ_OP_SELECT, base->type, is_natural, result, reciprocal);
}

static ej_node *float_power(ej_builder *b, ej_node *base, ej_node *exponent) {
    if (ej_node_is_const(exponent)) {
        double real = exponent->real;
        if (real == 1 || real == 2 || (b->options.fast_math && (real == 3 || real == 4)))
            return power_by_constant(b, base, (uint64_t)real);
        if (real == 0.5 && b->options.fast_math) return EJ_BUILD(b, EJ_OP_SQRT, base->type, base);
    }
    return EJ_BUILD(b, EJ_OP_POW, base->type, base, exponent);
}

/* ---- Element-wise operations ---- */

static ej_dtype operand_type(const ej_builder *b, ej_op op, ej_dtype dtype) {
    if (ej_op_has(op, EJ_TO_FLOAT) && !ej_dtype_is_float(dtype)) return b->options.default_fp;
    return ej_op_has(op, EJ_COUNTS) && dtype == EJ_U1 ? b->options.default_ip : dtype;
}

static ej_node *negated_if(ej_builder *b, ej_node *condition, ej_node *x) {
    ej_node *negated = EJ_BUILD(b, EJ_OP_NEG, x->type, x);
    return EJ_BUILD(b, EJ_OP_SELECT, x->type, condition, negated, x);
}

/* The exact remainder, brought to the divisor's side of zero. It is worked out for a positive
 * divisor, where adding 0.0 turns -0.0 into 0.0, so a zero gets the divisor's sign too. */
static ej_node *float_remainder(ej_builder *b, ej_node *dividend, ej_node *divisor) {
    ej_dtype type = divisor->type;
    ej_node *zero = ej_build_whole(b, type, 0),
            *is_negative = EJ_BUILD(b, EJ_OP_LT, EJ_U1, divisor, zero);
    ej_node *rest = negated_if(b, is_negative, EJ_BUILD(b, EJ_OP_RAW_MOD, type, dividend, divisor));
    ej_node *is_past = EJ_BUILD(b, EJ_OP_LT, EJ_U1, rest, zero),
            *size = negated_if(b, is_negative, divisor);
    rest = EJ_BUILD(b, EJ_OP_ADD, type, rest, EJ_BUILD(b, EJ_OP_SELECT, type, is_past, size, zero));
    return negated_if(b, is_negative, rest);
}

/* A quotient that was rounded up to a whole number, as 1 / 0.1 is, leaves most of a divisor over.
 */
static ej_node *float_floor_quotient(ej_builder *b, ej_node *dividend, ej_node *divisor) {
    ej_dtype type = divisor->type;
    ej_node *quotient = EJ_BUILD(b, EJ_OP_DIV, type, dividend, divisor),
            *floor = EJ_BUILD(b, EJ_OP_FLOOR, type, quotient),
            *rest = float_remainder(b, dividend, divisor);
    ej_node *is_most = EJ_BUILD(
        b, EJ_OP_GT, EJ_U1, EJ_BUILD(b, EJ_OP_ABS, type, EJ_BUILD(b, EJ_OP_ADD, type, rest, rest)),
        EJ_BUILD(b, EJ_OP_ABS, type, divisor));
    is_most = EJ_BUILD(b, EJ_OP_OR, EJ_U1, is_most, EJ_BUILD(b, EJ_OP_EQ, EJ_U1, rest, divisor));
    ej_node *was_rounded_up =
        EJ_BUILD(b, EJ_OP_AND, EJ_U1, is_most, EJ_BUILD(b, EJ_OP_EQ, EJ_U1, floor, quotient));
    return EJ_BUILD(b, EJ_OP_SUB, type, floor, ej_build_adapt(b, was_rounded_up, type));
}

static ej_node *apply(ej_builder *b, ej_op op, ej_node **operands, uint32_t count) {
    uint32_t first = op == EJ_OP_SELECT && count > 1;
    ej_dtype type = operand_type(b, op, operands[first]->type);
    ej_dtype last = operand_type(b, op, operands[count - 1]->type);
    if (op == EJ_OP_POW && !ej_dtype_is_float(last))
        return integer_power(b, ej_build_adapt(b, operands[0], type),
                             ej_build_adapt(b, operands[1], last));
    if (!ej_op_has(op, EJ_KEEPS_LEFT)) type = ej_dtype_promote(type, last);
    for (uint32_t i = 0; i < count; i++)
        operands[i] = ej_build_adapt(b, operands[i], i < first ? EJ_U1 : type);
    if (ej_dtype_is_float(type)) {
        if (op == EJ_OP_POW) return float_power(b, operands[0], operands[count - 1]);
        if (op == EJ_OP_RAW_DIV) op = EJ_OP_DIV;
        if (op == EJ_OP_MOD) return float_remainder(b, operands[0], operands[count - 1]);
        if (op == EJ_OP_FLOORDIV) return float_floor_quotient(b, operands[0], operands[count - 1]);
    }
    ej_node *result =
        ej_build_append(b, op, ej_op_has(op, EJ_COMPARES) ? EJ_U1 : type, operands, count);
    /* In the IR these two keep their operand's type. */
    return op == EJ_OP_POPCNT || op == EJ_OP_CLZ ? ej_build_adapt(b, result, EJ_I32) : result;
}

/* Whether the operands are the kinds of number that `op` takes. */
static bool check_kinds(ej_builder *b, ej_op op, const ej_entry **operands, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool is_float = ej_dtype_is_float(operands[i]->type.dtype);

        bool needs_integer = ej_op_has(op, EJ_INTEGERS) || (op == EJ_OP_SELECT && i == 0);
        if (is_float ? !needs_integer : !ej_op_has(op, EJ_FLOATS)) continue;

        return ej_build_fail(b, EJ_ERROR_TYPE, "`%s` needs %s%s, but got %s", spelling(op),
                             is_float ? "an integer" : "a float",
                             op == EJ_OP_SELECT ? " as its condition" : "",
                             ej_type_name(operands[i]->type).text);
    }
    return true;
}

ej_value ej_build_op(ej_builder *b, ej_op op, const ej_value *operands, size_t count) {
    if ((unsigned)op >= EJ_OP_COUNT || ej_ops[op].group == EJ_GROUP_STRUCTURE)
        return ej_build_fail(b, EJ_ERROR_TYPE,
                             "expected an arithmetic, math, composite or thread operation");
    const ej_op_info *info = &ej_ops[op];
    if (count < info->least_operands || count > info->most_operands)
        return ej_build_fail(
            b, EJ_ERROR_TYPE, "`%s` takes %u operands, but got %zu", spelling(op),
            count < info->least_operands ? info->least_operands : info->most_operands, count);
    ej_value values[3] = {0};
    const ej_entry *numbers[3];
    for (size_t i = 0; i < count; i++) {
        values[i] = ej_build_read(b, operands[i]);
        if (!(numbers[i] = ej_entry_number(b, values[i], "an operand"))) return EJ_NO_VALUE;
    }
    if (info->group == EJ_GROUP_THREAD) return ej_build_thread_op(b, op, numbers);
    if (!count || !check_kinds(b, op, numbers, count)) return EJ_NO_VALUE;
    if (info->group == EJ_GROUP_COMPOSITE) return ej_build_composite(b, op, values, count);
    ej_flexible *flexible = &b->literals;
    for (size_t i = op == EJ_OP_SELECT; i < count; i++)
        flexible = ej_flexible_combine(b, flexible, numbers[i]->flexible);
    ej_flexible_note_operands(numbers, count);

    ej_type shape = numbers[0]->type;
    for (size_t i = 1; i < count; i++) {
        if (!shape.rank)
            shape = numbers[i]->type;
        else if (numbers[i]->type.rank && !ej_type_same_shape(shape, numbers[i]->type))
            return ej_build_fail(
                b, EJ_ERROR_TYPE, "`%s` needs operands of one shape, but got %s and %s",
                spelling(op), ej_type_name(shape).text, ej_type_name(numbers[i]->type).text);
    }
    ej_node **items = ej_entry_items(b, shape);
    for (uint32_t k = 0; k < ej_type_components(shape); k++) {
        ej_node *scalars[3] = {0};
        for (size_t i = 0; i < count; i++) scalars[i] = ej_entry_item(numbers[i], k);
        items[k] = apply(b, op, scalars, (uint32_t)count);
    }
    return ej_flexible_mark(b, ej_value_of_items(b, shape, items), flexible);
}
