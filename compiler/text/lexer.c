/* The lexer finds where each token ends, interns its spelling, and pairs up brackets. A spelling is
 * checked and given its value the first time that it is seen. */
#include "compiler/text/lexer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/table.h"
#include "compiler/text/syntax.h"

typedef struct {
    ej_arena *arena;
    ej_diag *diag;
    const char *at, *end, *line_start;
    uint32_t line;
    bool starts_line;
    ej_table words;
    ej_bytes tokens;
    EJ_VEC(uint32_t) open; /* the brackets that are not closed yet */
} lexer;

static const char openers[] = "([{", closers[] = ")]}";

static bool is_one_of(char c, const char *set) { return c && strchr(set, c); }

static char peek(const lexer *lx, size_t offset) {
    return offset < (size_t)(lx->end - lx->at) ? lx->at[offset] : '\0';
}

static ej_token *token_at(const lexer *lx, uint32_t index) {
    return (ej_token *)lx->tokens.data + index;
}

static ej_location next_bytes(const lexer *lx, size_t size) {
    uint32_t column = (uint32_t)(lx->at - lx->line_start);
    return (ej_location){0, lx->line, column, column + (uint32_t)size};
}

static ej_status fail(lexer *lx, ej_location location, const char *message) {
    ej_fail(lx->diag, EJ_ERROR_SYNTAX, "%s", message);
    if (lx->diag) lx->diag->location = location;
    return EJ_ERROR_SYNTAX;
}

#define FAIL(lx, location, ...) fail(lx, location, ej_arena_format((lx)->arena, __VA_ARGS__))

static void skip_blanks(lexer *lx) {
    for (bool in_comment = false; lx->at < lx->end; lx->at++) {
        if (*lx->at == '\n') {
            in_comment = false;
            lx->starts_line = true;
            lx->line++;
            lx->line_start = lx->at + 1;
        } else if (*lx->at == '\r' && !is_one_of(peek(lx, 1), "\r\n") && lx->at + 1 < lx->end) {
            return; /* An editor would end the line here, and with it a comment. */
        } else if (*lx->at == '#') {
            in_comment = true;
        } else if (!in_comment && !is_one_of(*lx->at, " \t\r\f")) {
            return;
        }
    }
}

/* ---- The size of the next token ---- */

static size_t name_end(const lexer *lx, size_t size) {
    while (ej_syntax_is_name_byte(peek(lx, size))) size++;
    return size;
}

/* Takes in any letters that follow, so that "12ab" is one malformed number. */
static size_t number_size(const lexer *lx) {
    size_t size = name_end(lx, 0);
    if (peek(lx, 1) == 'x') return size;
    if (peek(lx, size) == '.' && peek(lx, size + 1) != '.') size = name_end(lx, size + 1);
    if (is_one_of(peek(lx, size - 1), "eE") && is_one_of(peek(lx, size), "+-"))
        size = name_end(lx, size + 1);
    return size;
}

/* 0 if the string does not end on its line. */
static size_t string_size(const lexer *lx) {
    bool is_escaped = false;
    for (size_t size = 1; peek(lx, size) && peek(lx, size) != '\n'; size++) {
        if (peek(lx, size) == '"' && !is_escaped) return size + 1;
        is_escaped = !is_escaped && peek(lx, size) == '\\';
    }
    return 0;
}

/* 0 if no symbol starts here. */
static size_t symbol_size(const lexer *lx) {
    char first = peek(lx, 0), second = peek(lx, 1);
    if ((first == '.' && second == '.') || (first == '-' && second == '>')) return 2;
    if (is_one_of(first, "()[]{},;:.")) return 1;
    ej_op op;
    for (size_t size = second ? 2 : 1; size > 0; size--)
        if (ej_syntax_find_operator(lx->at, size, 2, &op))
            return size + (peek(lx, size) == '=' && !ej_op_has(op, EJ_COMPARES));
    return first == '=' || ej_syntax_find_operator(lx->at, 1, 1, &op);
}

/* ---- The value of a new word ---- */

static ej_status read_number(lexer *lx, ej_word *word) {
    bool is_hex = word->text[1] == 'x', is_too_large;
    char *end;
    if (is_hex || !strpbrk(word->text, ".eE")) {
        errno = 0;
        word->integer = strtoull(word->text, &end, is_hex ? 16 : 10);
        is_too_large = errno == ERANGE;
    } else {
        word->kind = EJ_WORD_FLOAT;
        word->real = ej_syntax_read_float(word->text, &end);
        is_too_large = isinf(word->real);
    }
    ej_location location = next_bytes(lx, word->size);
    if (*end)
        return FAIL(lx, location, "expected a number such as 12, 0xff or 1.5e-3, found '%.40s'",
                    word->text);
    if (is_too_large)
        return FAIL(lx, location, "expected a number that fits in 64 bits, found '%.40s'",
                    word->text);
    return EJ_OK;
}

/* The byte that the escape after a backslash stands for, or 0. Leaves `*from` on its last byte. */
static char read_escape(const char **from) {
    const char *escape = *from;
    if (is_one_of(*escape, "\"\\")) return *escape;
    if (*escape == 'n') return '\n';
    if (*escape != 'x' || strspn(escape + 1, "0123456789abcdefABCDEF") < 2) return '\0';
    *from += 2;
    return (char)strtol((char[]){escape[1], escape[2], '\0'}, NULL, 16);
}

static ej_status read_string(lexer *lx, ej_word *word) {
    char *to = ej_arena_alloc(lx->arena, word->size);
    word->string = to;
    for (const char *from = word->text + 1; *from != '"'; from++, to++) {
        *to = *from;
        if (*from != '\\') continue;
        const char *escape = from++;
        *to = read_escape(&from);
        if (!*to)
            return FAIL(lx, next_bytes(lx, word->size),
                        "expected one of the escapes \\\", \\\\, \\n and \\x01 to \\xff, found "
                        "'%.2s'",
                        escape);
    }
    return EJ_OK;
}

static ej_status intern(lexer *lx, ej_word_kind kind, size_t size, const ej_word **interned) {
    void **slot = ej_table_slot(lx->arena, &lx->words, (ej_span){lx->at, size});
    *interned = *slot;
    if (*interned) return EJ_OK;
    ej_word *word = EJ_NEW(lx->arena, ej_word, 1);
    *word = (ej_word){ej_arena_format(lx->arena, "%.*s", (int)size, lx->at), (uint32_t)size,
                      lx->words.count - 1, kind};
    *interned = *slot = word;
    if (kind == EJ_WORD_NAME && ej_syntax_is_keyword(word->text)) word->kind = EJ_WORD_KEYWORD;
    if (kind == EJ_WORD_INTEGER) return read_number(lx, word);
    return kind == EJ_WORD_STRING ? read_string(lx, word) : EJ_OK;
}

/* ---- Tokens ---- */

static ej_status fail_on_character(lexer *lx) {
    unsigned char byte = (unsigned char)*lx->at;
    bool is_first = lx->line == 1 && lx->at == lx->line_start;
    if (byte == '\r')
        return fail(lx, next_bytes(lx, 1), "expected lines that end in LF or CRLF, found CR alone");
    if (is_first && byte >= 0xfe)
        return fail(lx, next_bytes(lx, 1), "expected UTF-8, found the byte order mark of UTF-16");
    if (byte >= 0x80)
        return fail(lx, next_bytes(lx, 1),
                    "expected ASCII outside comments and strings, found another character, such as "
                    "a no-break space or a curly quote");
    const char *found = byte > ' ' && byte < 0x7f
                            ? ej_arena_format(lx->arena, "'%c'", byte)
                            : ej_arena_format(lx->arena, "the byte 0x%02x", byte);
    return FAIL(lx, next_bytes(lx, 1), "expected a name, a number or an operator, found %s", found);
}

static ej_status read_word(lexer *lx, const ej_word **word) {
    if (lx->at == lx->end) return intern(lx, EJ_WORD_END, 0, word);
    char first = *lx->at;
    if (ej_syntax_is_digit(first)) return intern(lx, EJ_WORD_INTEGER, number_size(lx), word);
    if (ej_syntax_is_name_byte(first)) return intern(lx, EJ_WORD_NAME, name_end(lx, 0), word);
    if (first == '"') {
        size_t size = string_size(lx);
        if (size) return intern(lx, EJ_WORD_STRING, size, word);
        return FAIL(lx, next_bytes(lx, 1),
                    "expected '\"' to close this string, found the end of the line");
    }
    size_t size = symbol_size(lx);
    return size ? intern(lx, EJ_WORD_SYMBOL, size, word) : fail_on_character(lx);
}

static char closer_of(const ej_token *opener) {
    return closers[strchr(openers, opener->word->text[0]) - openers];
}

static ej_status pair_bracket(lexer *lx, uint32_t index) {
    const ej_token *token = token_at(lx, index);
    char bracket = token->word->text[0];
    if (is_one_of(bracket, openers)) EJ_PUSH(lx->arena, lx->open, index);
    if (!is_one_of(bracket, closers)) return EJ_OK;
    if (!lx->open.count)
        return FAIL(lx, ej_token_location(token), "found '%c', but no bracket is open", bracket);
    uint32_t first = lx->open.items[--lx->open.count];
    ej_token *opener = token_at(lx, first);
    opener->to_closer = index - first;
    if (bracket == closer_of(opener)) return EJ_OK;
    return FAIL(lx, ej_token_location(token), "expected '%c' for the '%s' of line %u, found '%c'",
                closer_of(opener), opener->word->text, opener->line, bracket);
}

static ej_status read_tokens(lexer *lx) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (lx->end - lx->at >= 3 && memcmp(lx->at, byte_order_mark, 3) == 0) lx->at += 3;
    for (uint32_t index = 0;; index++) {
        skip_blanks(lx);
        const ej_token *opener = lx->open.count ? token_at(lx, EJ_LAST(lx->open)) : NULL;
        if (opener && lx->at == lx->end)
            return FAIL(lx, ej_token_location(opener),
                        "expected '%c' to close this, found the end of the file",
                        closer_of(opener));
        ej_token token = {.line = lx->line,
                          .column = next_bytes(lx, 0).column,
                          .starts_line = lx->starts_line && (!opener || closer_of(opener) == '}')};
        EJ_TRY(read_word(lx, &token.word));
        if (!ej_bytes_reserve(&lx->tokens, sizeof token)) return ej_heap_fail(lx->diag);
        ej_bytes_append(&lx->tokens, &token, sizeof token);
        if (lx->at == lx->end) return EJ_OK;
        EJ_TRY(pair_bracket(lx, index));
        lx->at += token.word->size;
        lx->starts_line = false;
    }
}

ej_status ej_text_lex(ej_span text, ej_arena *arena, ej_token_list *list, ej_diag *diag) {
    *list = (ej_token_list){0};
    if (text.size > EJ_MAX_TEXT_BYTES)
        return ej_fail(diag, EJ_ERROR_LIMIT, "expected at most %d bytes of kernel text, found %zu",
                       EJ_MAX_TEXT_BYTES, text.size);
    const char *start = text.size ? text.data : "";
    lexer lx = {arena, diag, start, start + text.size, start, .line = 1, .starts_line = true};
    ej_status status = read_tokens(&lx);
    if (status == EJ_OK)
        *list = (ej_token_list){token_at(&lx, 0), lx.words.count};
    else
        ej_bytes_fini(&lx.tokens);
    return status;
}
