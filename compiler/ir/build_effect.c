/* Checks, prints and random numbers. */
#include <string.h>

#include "base/format.h"
#include "compiler/ir/build.h"

static const char *next_conversion(const char *text) {
    while ((text = strchr(text, '%')) && text[1] == '%') text += 2;
    return text;
}

/* Appends the node for a format: `first`, if any, then the values as 64-bit numbers. */
static ej_node *append_formatted(ej_builder *b, ej_op op, ej_node *first, const char *format,
                                 const ej_value *values, size_t count) {
    ej_region operands = {0};
    if (first) EJ_PUSH(&b->arena, operands, first);
    const char *rest = format;
    for (size_t i = 0; i < count; i++) {
        rest = next_conversion(rest);
        size_t size = rest ? ej_conversion_size(rest) : 0;
        const ej_entry *number = ej_entry_number(b, values[i], "a formatted value");
        if (!size)
            ej_build_fail(b, EJ_ERROR_SYNTAX,
                          "expected a conversion such as %%d or %%.3f for each of %zu values",
                          count);
        if (!size || !number) return NULL;
        ej_dtype dtype = number->type.dtype;
        if (number->type.rank ||
            ej_conversion_takes_float(rest[size - 1]) != ej_dtype_is_float(dtype))
            ej_build_fail(b, EJ_ERROR_TYPE, "the format %.*s does not suit %s", (int)size, rest,
                          ej_type_name(number->type).text);
        rest += size;
        ej_node *node = ej_build_settle(b, number->items[0], dtype);
        bool is_unsigned = strchr("ouxX", rest[-1]) && ej_dtype_is_signed(dtype);
        if (is_unsigned) node = ej_append_cast(&b->at, node, (ej_dtype)(dtype - EJ_I8 + EJ_U8));
        EJ_PUSH(&b->arena, operands,
                ej_append_cast(&b->at, node, ej_dtype_is_float(dtype) ? EJ_F64 : EJ_I64));
    }
    if (count && next_conversion(rest))
        ej_build_fail(b, EJ_ERROR_SYNTAX, "the format has more conversions than its %zu values",
                      count);
    if (ej_builder_failed(b)) return NULL;
    ej_node *node = ej_append(&b->at, op, EJ_VOID, operands.items, operands.count);
    node->message = ej_arena_format(&b->module->arena, "%s", format);
    return node;
}

void ej_build_print(ej_builder *b, const char *format, const ej_value *values, size_t count) {
    append_formatted(b, EJ_OP_PRINT, NULL, format, values, count);
}

void ej_build_check_values(ej_builder *b, ej_value condition, ej_status status, const char *format,
                           const ej_value *values, size_t count) {
    ej_node *holds = ej_build_condition(b, condition);
    if (status != EJ_ERROR_ASSERTION && status != EJ_ERROR_ZERO_DIVISION)
        ej_build_fail(b, EJ_ERROR_TYPE, "a check reports an assertion or a division by zero");
    if (count > EJ_MAX_FAULT_VALUES)
        ej_build_fail(b, EJ_ERROR_LIMIT, "a message can show at most %d values",
                      EJ_MAX_FAULT_VALUES);
    if (!holds || (ej_node_is_const(holds) && holds->integer)) return;
    ej_node *check = append_formatted(b, EJ_OP_CHECK, holds, format, values, count);
    if (check) check->status = status;
}

void ej_build_check(ej_builder *b, ej_value condition, ej_status status, const char *message) {
    ej_build_check_values(b, condition, status, message, NULL, 0);
}

static ej_value has_wrapped(ej_builder *b, ej_op op, ej_value x, ej_value y, ej_value result) {
    ej_dtype dtype = ej_value_type(b, result).dtype;
    ej_value zero = ej_build_int(b, dtype, 0);
    if (op == EJ_OP_SHL) {
        ej_value is_too_far = ej_build_binary(b, EJ_OP_GE, ej_build_cast(b, y, EJ_U64),
                                              ej_build_int(b, EJ_U64, ej_dtype_bits(dtype)));
        return ej_build_binary(
            b, EJ_OP_OR, is_too_far,
            ej_build_binary(b, EJ_OP_NE, ej_build_binary(b, EJ_OP_SAR, result, y), x));
    }
    x = ej_build_cast(b, x, dtype);
    y = ej_build_cast(b, y, dtype);
    if (op != EJ_OP_MUL) { /* the result must lie on the side of x that the sign of y says */
        ej_value has_fallen = ej_build_binary(b, op == EJ_OP_ADD ? EJ_OP_LT : EJ_OP_GT, result, x);
        return ej_build_binary(b, EJ_OP_NE, has_fallen, ej_build_binary(b, EJ_OP_LT, y, zero));
    }
    ej_value wrapped = ej_build_int(b, EJ_U1, 0), factors[] = {x, y};
    for (int i = 0; i < 2; i++) { /* both ways, since the least integer divided by -1 wraps too */
        ej_value divisor = ej_build_op(
            b, EJ_OP_SELECT, (ej_value[]){factors[i], factors[i], ej_build_int(b, dtype, 1)}, 3);
        ej_value differs = ej_build_binary(
            b, EJ_OP_NE, ej_build_binary(b, EJ_OP_RAW_DIV, result, divisor), factors[!i]);
        wrapped = ej_build_binary(b, EJ_OP_OR, wrapped,
                                  ej_build_binary(b, EJ_OP_LOGICAL_AND, factors[i], differs));
    }
    return wrapped;
}

ej_value ej_build_watched(ej_builder *b, ej_op op, ej_value left, ej_value right) {
    static const char *const warnings[EJ_OP_COUNT] = {[EJ_OP_ADD] = "Addition overflow detected",
                                                      [EJ_OP_SUB] = "Subtraction overflow detected",
                                                      [EJ_OP_MUL] =
                                                          "Multiplication overflow detected",
                                                      [EJ_OP_SHL] = "Shift left overflow detected"};
    ej_value result = ej_build_binary(b, op, left, right);
    if (!b->options.debug || !warnings[op] || ej_dtype_is_float(ej_value_type(b, result).dtype))
        return result;
    ej_build_if(b, ej_build_unary(b, EJ_OP_ANY, has_wrapped(b, op, left, right, result)));
    ej_node *warning = append_formatted(b, EJ_OP_PRINT, NULL, warnings[op], NULL, 0);
    if (warning) warning->status = EJ_ERROR_ASSERTION;
    ej_build_end(b);
    return result;
}

ej_value ej_build_seed(ej_builder *b) { return ej_value_of_node(b, ej_seed_node(b->module)); }

ej_value ej_build_random(ej_builder *b, ej_dtype dtype) {
    if (!ej_build_require_type(b, ej_scalar_type(dtype), true)) return EJ_NO_VALUE;
    uint32_t size = EJ_MAX(ej_dtype_bits(dtype), 32);
    ej_value bits = ej_value_of_node(b, ej_append(&b->at, EJ_OP_RANDOM, EJ_U32, NULL, 0));
    if (size == 64) {
        ej_value high = ej_build_binary(b, EJ_OP_SHL, ej_build_cast(b, bits, EJ_U64),
                                        ej_build_int(b, EJ_I32, 32));
        bits = ej_build_binary(b, EJ_OP_OR, high, ej_build_random(b, EJ_U32));
    }
    if (dtype != EJ_U1 && !ej_dtype_is_float(dtype)) return ej_build_cast(b, bits, dtype);
    /* As many bits as the type holds exactly, so that it never rounds up to 1. */
    uint32_t kept = dtype == EJ_U1 ? 1 : dtype == EJ_F16 ? 11 : dtype == EJ_F32 ? 24 : 53;
    bits = ej_build_binary(b, EJ_OP_SHR, bits, ej_build_int(b, EJ_I32, size - kept));
    ej_value whole = ej_build_cast(b, ej_build_cast(b, bits, size == 64 ? EJ_I64 : EJ_I32), dtype);
    return dtype == EJ_U1
               ? whole
               : ej_build_binary(b, EJ_OP_MUL, whole,
                                 ej_build_float(b, dtype, 1 / (double)((uint64_t)1 << kept)));
}

void ej_build_stop_gradient(ej_builder *b, ej_value array) {
    const ej_entry *entry = ej_entry_get(b, array);
    if (entry && entry->kind == EJ_VALUE_ARRAY && entry->address[0]->op == EJ_OP_ARRAY)
        ej_append_marker(&b->at, entry->address[0], EJ_LOAD_BEGINS_STOP);
    else
        ej_build_fail(b, EJ_ERROR_TYPE, "stop_grad needs a field or an ndarray");
}

ej_value ej_build_hint(ej_builder *b, ej_hint hint, ej_value value, const ej_value *others,
                       size_t count) {
    ej_region operands = {0};
    EJ_PUSH(&b->arena, operands, NULL);
    for (size_t i = 0; i < count; i++) {
        const ej_entry *other = ej_entry_number(b, others[i], "an operand of a hint");
        for (uint32_t k = 0; other && k < ej_type_components(other->type); k++)
            EJ_PUSH(&b->arena, operands, ej_build_settle(b, other->items[k], other->type.dtype));
    }
    const ej_entry *number = ej_entry_number(b, value, "the subject of a hint");
    if (!number) return EJ_NO_VALUE;
    ej_node **items = ej_entry_items(b, number->type);
    for (uint32_t i = 0; i < ej_type_components(number->type); i++) {
        operands.items[0] = ej_build_settle(b, number->items[i], number->type.dtype);
        items[i] =
            ej_append(&b->at, EJ_OP_HINT, number->type.dtype, operands.items, operands.count);
        items[i]->hint = hint;
        items[i]->component = i;
    }
    return ej_value_of_items(b, number->type, items);
}
