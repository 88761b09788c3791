/* Splits kernel text into tokens, all at once, so that the parser can go over them again. */
#ifndef EJ_COMPILER_TEXT_LEXER_H
#define EJ_COMPILER_TEXT_LEXER_H

#include "base/arena.h"
#include "base/diag.h"

enum { EJ_MAX_TEXT_BYTES = 16 << 20 }; /* its tokens can take 24 times as much */

typedef enum {
    EJ_WORD_END,
    EJ_WORD_NAME,
    EJ_WORD_KEYWORD,
    EJ_WORD_SYMBOL,
    EJ_WORD_INTEGER,
    EJ_WORD_FLOAT,
    EJ_WORD_STRING
} ej_word_kind;

/* A spelling. Tokens that are spelled alike share one, so a name's meaning is found by its id. */
typedef struct {
    const char *text;
    uint32_t size, id;
    ej_word_kind kind;
    union {
        uint64_t integer;
        double real;
        const char *string; /* with no quotes or escapes */
    };
} ej_word;

typedef struct {
    const ej_word *word;
    uint32_t line, column;
    uint32_t to_closer; /* of an opening bracket: how many tokens on its partner is */
    bool starts_line;   /* never directly inside (...) or [...] */
} ej_token;

typedef struct {
    ej_token *tokens; /* on the heap; the last is EJ_WORD_END, and brackets are balanced */
    uint32_t word_count;
} ej_token_list;

/* Words go in `arena`. The caller frees `list->tokens`, which is NULL after a failure. */
ej_status ej_text_lex(ej_span text, ej_arena *arena, ej_token_list *list, ej_diag *diag);

static inline ej_location ej_token_location(const ej_token *token) {
    return (ej_location){0, token->line, token->column, token->column + token->word->size};
}

#endif
