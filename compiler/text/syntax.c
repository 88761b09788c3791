#include "compiler/text/syntax.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ej_precedence ej_syntax_precedence(ej_op op) {
    switch (op) {
    case EJ_OP_LOGICAL_OR: return EJ_BINDS_OR;
    case EJ_OP_LOGICAL_AND: return EJ_BINDS_AND;
    case EJ_OP_LOGICAL_NOT: return EJ_BINDS_NOT;
    case EJ_OP_OR: return EJ_BINDS_BIT_OR;
    case EJ_OP_XOR: return EJ_BINDS_BIT_XOR;
    case EJ_OP_AND: return EJ_BINDS_BIT_AND;
    case EJ_OP_SHL:
    case EJ_OP_SAR: return EJ_BINDS_SHIFT;
    case EJ_OP_ADD:
    case EJ_OP_SUB: return EJ_BINDS_SUM;
    case EJ_OP_POW: return EJ_BINDS_POWER;
    default:
        if (ej_op_has(op, EJ_COMPARES)) return EJ_BINDS_COMPARISON;
        return ej_ops[op].most_operands == 1 ? EJ_BINDS_PREFIX : EJ_BINDS_PRODUCT;
    }
}

ej_precedence ej_syntax_right_precedence(ej_op op) {
    if (op == EJ_OP_POW) return EJ_BINDS_PREFIX;
    return (ej_precedence)(ej_syntax_precedence(op) + (ej_ops[op].most_operands == 2));
}

bool ej_syntax_find_operator(const char *text, size_t size, uint32_t operands, ej_op *op) {
    for (int i = 0; size && i < EJ_OP_COUNT; i++) {
        const char *symbol = ej_ops[i].symbol;
        if (symbol[0] != text[0] || ej_ops[i].most_operands != operands) continue;
        if (strlen(symbol) != size || memcmp(symbol, text, size) != 0) continue;
        *op = (ej_op)i;
        return true;
    }
    return false;
}

bool ej_syntax_find_builtin(const char *name, uint32_t operands, ej_op *op) {
    bool found = false;
    for (int i = 0; i < EJ_OP_COUNT; i++) {
        const ej_op_info *info = &ej_ops[i];
        if (info->group == EJ_GROUP_STRUCTURE || strcmp(info->name, name) != 0) continue;
        if (!found || (info->least_operands <= operands && operands <= info->most_operands))
            *op = (ej_op)i;
        found = true;
    }
    return found;
}

bool ej_syntax_find_update(const char *name, ej_op *op) {
    size_t prefix = strlen(EJ_ATOMIC_PREFIX);
    if (strncmp(name, EJ_ATOMIC_PREFIX, prefix) != 0) return false;
    for (int i = 0; i < EJ_OP_COUNT; i++) {
        *op = (ej_op)i;
        if (ej_op_is_update(*op) && strcmp(name + prefix, ej_op_update_name(*op)) == 0) return true;
    }
    return false;
}

const char *ej_syntax_for_mode(ej_for_mode mode) {
    static const char *const words[] = {
        [EJ_FOR_SERIAL] = "serial", [EJ_FOR_ORDERED] = "ordered", [EJ_FOR_PARALLEL] = ""};
    return words[mode];
}

bool ej_syntax_is_keyword(const char *word) {
    static const char *const keywords[] = {
        "and", "assert", "break", "continue", "else", "false",  "for",  "func", "if",   "in",
        "inf", "let",    "nan",   "not",      "or",   "return", "true", "var",  "while"};
    for (size_t i = 0; i < EJ_COUNT_OF(keywords); i++)
        if (strcmp(word, keywords[i]) == 0) return true;
    return false;
}

double ej_syntax_read_float(const char *text, char **end) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    double value = strtod_l(text, end, plain);
    freelocale(plain);
    return value;
}

void ej_syntax_write_float(ej_bytes *out, ej_dtype dtype, double value) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), previous = uselocale(plain);
    char text[32];
    /* "%g" drops trailing zeros, so fewer digits than the type always keeps need not be tried. */
    bool is_precise = dtype != EJ_F16 && fabs(value) >= FLT_MIN;
    for (int digits = is_precise ? FLT_DIG : 1; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (ej_dtype_round(dtype, strtod(text, NULL)) == value) break;
    }
    bool is_small_and_whole = fabs(value) < 1e7 && value == trunc(value);
    if (is_small_and_whole || !strpbrk(text, ".e")) snprintf(text, sizeof text, "%.1f", value);
    uselocale(previous);
    freelocale(plain);
    ej_bytes_format(out, "%s", text);
}
