/* The parser's footing: moving over tokens, reporting errors, and binding names. */
#include "compiler/text/parser.h"

#include <string.h>

/* Structs and funcs are read once per use, so a small file can ask for exponential work. */
enum { MAX_TOKENS_READ = EJ_MAX_TEXT_BYTES };

static const ej_word end_word = {.text = "", .kind = EJ_WORD_END};
static const ej_token end_token = {.word = &end_word};

bool ej_parse_failed(const ej_parser *p) {
    return p->error.status != EJ_OK || (p->builder && ej_builder_failed(p->builder));
}

const ej_token *ej_parse_peek(const ej_parser *p) {
    return ej_parse_failed(p) ? &end_token : p->next;
}

const ej_token *ej_parse_take(ej_parser *p) {
    const ej_token *token = ej_parse_peek(p);
    if (token->word->kind == EJ_WORD_END) return token;
    p->next++;
    if (++p->tokens_read > MAX_TOKENS_READ)
        ej_parse_fail(p, ej_token_location(token), EJ_ERROR_LIMIT,
                      "expected at most %d tokens in a kernel, found more, counting each use of a "
                      "struct or func",
                      MAX_TOKENS_READ);
    return token;
}

bool ej_token_is(const ej_token *token, const char *text) {
    return strcmp(token->word->text, text) == 0;
}

bool ej_parse_sees(const ej_parser *p, const char *text) {
    return ej_token_is(ej_parse_peek(p), text);
}

bool ej_parse_sees_name_before(const ej_parser *p, const char *text) {
    return ej_parse_peek(p)->word->kind == EJ_WORD_NAME && ej_token_is(p->next + 1, text);
}

bool ej_parse_accept(ej_parser *p, const char *text) {
    if (!ej_parse_sees(p, text)) return false;
    ej_parse_take(p);
    return true;
}

bool ej_parse_continues(ej_parser *p, const char *text) {
    return !ej_parse_peek(p)->starts_line && ej_parse_accept(p, text);
}

void ej_parse_expect(ej_parser *p, const char *text) {
    if (!ej_parse_accept(p, text)) ej_parse_expected(p, ej_arena_format(&p->arena, "'%s'", text));
}

const ej_token *ej_parse_word(ej_parser *p, ej_word_kind kind, const char *what) {
    if (ej_parse_peek(p)->word->kind != kind) ej_parse_expected(p, what);
    return ej_parse_take(p);
}

bool ej_parse_item(ej_parser *p, const char *closer) {
    if (ej_parse_failed(p)) return false;
    bool is_first = p->next[-1].to_closer != 0;
    if (!is_first && !ej_parse_accept(p, ",") && !p->next->starts_line && !ej_parse_sees(p, closer))
        ej_parse_expected(p, ej_arena_format(&p->arena, "',' or '%s'", closer));
    return !ej_parse_accept(p, closer) && !ej_parse_failed(p);
}

bool ej_parse_at_statement_end(const ej_parser *p) {
    const ej_token *token = ej_parse_peek(p);
    return token->starts_line || token->word->kind == EJ_WORD_END || ej_token_is(token, "}") ||
           ej_token_is(token, ";");
}

void ej_parse_end_statement(ej_parser *p) {
    if (!ej_parse_at_statement_end(p)) ej_parse_expected(p, "the end of the statement");
    ej_parse_accept(p, ";");
}

ej_location ej_parse_span(const ej_parser *p, const ej_token *first) {
    ej_location location = ej_token_location(first);
    if (!ej_parse_failed(p) && p->next > first && p->next[-1].line == first->line)
        location.end_column = ej_token_location(p->next - 1).end_column;
    return location;
}

ej_builder *ej_parse_builder(ej_parser *p, const ej_token *first) {
    ej_build_at(p->builder, ej_parse_span(p, first));
    return p->builder;
}

ej_value ej_parse_fail(ej_parser *p, ej_location location, ej_status status, const char *format,
                       ...) {
    if (ej_parse_failed(p)) return EJ_NO_VALUE;
    va_list arguments;
    va_start(arguments, format);
    ej_vfail(&p->error, status, format, arguments);
    va_end(arguments);
    p->error.location = location;
    return EJ_NO_VALUE;
}

ej_value ej_parse_expected(ej_parser *p, const char *what) {
    const ej_word *word = ej_parse_peek(p)->word;
    ej_location location = ej_token_location(ej_parse_peek(p));
    if (word->kind == EJ_WORD_END)
        return ej_parse_fail(p, location, EJ_ERROR_SYNTAX, "expected %s, found the end of the file",
                             what);
    return ej_parse_fail(p, location, EJ_ERROR_SYNTAX, "expected %s, found %s'%.40s'", what,
                         word->kind == EJ_WORD_KEYWORD ? "the keyword " : "", word->text);
}

bool ej_parse_descend(ej_parser *p) {
    if (p->depth == EJ_MAX_NESTING) {
        ej_parse_fail(p, ej_token_location(p->next), EJ_ERROR_LIMIT,
                      "expected at most %d levels of nesting, found more", EJ_MAX_NESTING);
        return false;
    }
    p->depth++;
    return true;
}

uint32_t ej_parse_open_scope(ej_parser *p) {
    uint32_t outer = p->scope;
    p->scope = p->bindings.count;
    return outer;
}

void ej_parse_close_scope(ej_parser *p, uint32_t outer) {
    for (; p->bindings.count > p->scope; p->bindings.count--)
        p->meanings[EJ_LAST(p->bindings).name->id].binding = EJ_LAST(p->bindings).hidden;
    p->scope = outer;
}

void ej_parse_bind(ej_parser *p, const ej_token *name, ej_value value) {
    if (ej_parse_failed(p) || ej_token_is(name, "_")) return;
    ej_meaning *meaning = ej_parse_meaning(p, name);
    if (meaning->binding > p->scope)
        ej_parse_fail(p, ej_token_location(name), EJ_ERROR_NAME,
                      "expected a new name, found '%s', which this scope has already",
                      name->word->text);
    EJ_PUSH(&p->arena, p->bindings, (ej_binding){name->word, value, .hidden = meaning->binding});
    meaning->binding = p->bindings.count;
}

ej_value ej_parse_look_up(ej_parser *p, const ej_token *name) {
    for (uint32_t number = ej_parse_meaning(p, name)->binding; number;) {
        const ej_binding *binding = &p->bindings.items[number - 1];
        bool is_visible = number > p->body.first_binding || number <= p->body.outer_bindings;
        if (is_visible && binding->function)
            return ej_build_item(p->builder, ej_build_call(p->builder, binding->function, NULL, 0),
                                 0);
        if (is_visible) return binding->value;
        number = binding->hidden;
    }
    return ej_parse_fail(p, ej_token_location(name), EJ_ERROR_NAME,
                         "'%s' is not defined here; expected a parameter, or a name declared by "
                         "const, let or var",
                         name->word->text);
}
