/* The spellings that the parser and the printer must agree on, beyond those of the op table. */
#ifndef EJ_COMPILER_TEXT_SYNTAX_H
#define EJ_COMPILER_TEXT_SYNTAX_H

#include "compiler/ir/ir.h"

/* How tightly an operator binds, loosest first. */
typedef enum {
    EJ_BINDS_OR,
    EJ_BINDS_AND,
    EJ_BINDS_NOT,
    EJ_BINDS_COMPARISON,
    EJ_BINDS_BIT_OR,
    EJ_BINDS_BIT_XOR,
    EJ_BINDS_BIT_AND,
    EJ_BINDS_SHIFT,
    EJ_BINDS_SUM,
    EJ_BINDS_PRODUCT,
    EJ_BINDS_PREFIX,
    EJ_BINDS_POWER,
    EJ_BINDS_ATOM
} ej_precedence;

/* For an op that has a symbol. */
ej_precedence ej_syntax_precedence(ej_op op);

/* The loosest operator that the last operand of `op` can hold without parentheses. */
ej_precedence ej_syntax_right_precedence(ej_op op);

/* The op of `operands` operands whose symbol is the `size` bytes at `text`. */
bool ej_syntax_find_operator(const char *text, size_t size, uint32_t operands, ej_op *op);

/* The builtin that `name` calls with `operands` operands, or else any builtin of that name. */
bool ej_syntax_find_builtin(const char *name, uint32_t operands, ej_op *op);

bool ej_syntax_find_update(const char *name, ej_op *op);

/* The last argument of a `check` that fails with EJ_ERROR_ZERO_DIVISION. */
#define EJ_BLOCK_DIM_WORD "block_dim"
#define EJ_ALLOW_RACES_WORD "allow_races"
#define EJ_ZERO_DIVISION_WORD "zero_division"
#define EJ_REPEAT_WORD "repeat"

/* The word before `for`; "" for a parallel loop. */
const char *ej_syntax_for_mode(ej_for_mode mode);

bool ej_syntax_is_keyword(const char *word);

static inline bool ej_syntax_is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool ej_syntax_is_name_byte(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || ej_syntax_is_digit(c);
}

/* strtod, in the C locale. */
double ej_syntax_read_float(const char *text, char **end);

/* Appends a short float literal that gives the finite `value` once it is rounded to `dtype`. */
void ej_syntax_write_float(ej_bytes *out, ej_dtype dtype, double value);

#endif
