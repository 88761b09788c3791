/* What the parts of the parser share.
 *
 * There is no syntax tree: the parser calls the builder as it reads, and reads a struct or func
 * again wherever one is used. After the first error, its own or the builder's, the next token is
 * always the end of the file, so every rule unwinds without checking. */
#ifndef EJ_COMPILER_TEXT_PARSER_H
#define EJ_COMPILER_TEXT_PARSER_H

#include "compiler/ir/builder.h"
#include "compiler/ir/table.h"
#include "compiler/text/lexer.h"

typedef struct {
    const ej_token *name;
    uint32_t outer_bindings; /* of a func: how many of the first bindings it can see */
    bool is_active;          /* it is being read, so to use it now is recursion */
} ej_declaration;

/* What one word names. Values, funcs, structs and kernels do not hide each other. */
typedef struct {
    uint32_t binding; /* the newest, counted from 1 */
    ej_declaration *func, *structure, *kernel;
} ej_meaning;

typedef struct {
    const ej_word *name;
    ej_value value;
    ej_function function; /* computes a const that has no `value` */
    uint32_t hidden;      /* the name's binding before this one */
} ej_binding;

typedef struct ej_open_label {
    const ej_word *name;
    ej_label label;
    const struct ej_open_label *outer;
} ej_open_label;

typedef EJ_VEC(ej_type) ej_type_list;

/* The func or kernel whose body is being read. */
typedef struct {
    uint32_t outer_bindings, first_binding; /* those between belong to its callers */
    const ej_open_label *labels;
    ej_type_list results; /* empty if they are not declared */
} ej_body;

typedef struct {
    ej_arena arena;
    ej_token_list list;
    const ej_token *next;
    uint32_t tokens_read, depth;
    ej_diag error;
    ej_builder *builder; /* NULL until a kernel is chosen */
    ej_options options;

    ej_meaning *meanings; /* by word id */
    EJ_VEC(ej_binding) bindings;
    uint32_t scope; /* how many bindings were made before the innermost scope began */
    ej_body body;

    EJ_VEC(ej_value) operands; /* a stack of the lists being read */
    EJ_VEC(ej_location) operand_locations;

    uint32_t parameter_count;
    ej_table struct_values; /* the declaration of each ej_value that is a struct */
    ej_table members;       /* the binding of each pair of a struct's ej_value and a word id */
    ej_table specialisations;
} ej_parser;

/* ---- Tokens and errors (parser.c) ---- */

bool ej_parse_failed(const ej_parser *p);
const ej_token *ej_parse_peek(const ej_parser *p);
const ej_token *ej_parse_take(ej_parser *p);

bool ej_token_is(const ej_token *token, const char *text);
bool ej_parse_sees(const ej_parser *p, const char *text);
bool ej_parse_accept(ej_parser *p, const char *text);
void ej_parse_expect(ej_parser *p, const char *text);

/* Whether the next token is a name, and `text` comes after it. */
bool ej_parse_sees_name_before(const ej_parser *p, const char *text);

/* Accepts `text` only on the current line. */
bool ej_parse_continues(ej_parser *p, const char *text);

/* `what` describes the token for the message. */
const ej_token *ej_parse_word(ej_parser *p, ej_word_kind kind, const char *what);

/* For a list after its opening bracket: `while (ej_parse_item(p, ")"))` reads one item a turn. */
bool ej_parse_item(ej_parser *p, const char *closer);

bool ej_parse_at_statement_end(const ej_parser *p);
void ej_parse_end_statement(ej_parser *p);

/* From `first` to the last token taken; `first` alone if they are on different lines. */
ej_location ej_parse_span(const ej_parser *p, const ej_token *first);

/* The builder, once it is told that what it builds next has that span. */
ej_builder *ej_parse_builder(ej_parser *p, const ej_token *first);

/* Both record an error, unless there is one already, and give EJ_NO_VALUE. */
ej_value ej_parse_fail(ej_parser *p, ej_location location, ej_status status, const char *format,
                       ...) __attribute__((format(printf, 4, 5)));
ej_value ej_parse_expected(ej_parser *p, const char *what);

/* Counts a level of recursion, for the caller to take off `depth`. False past the limit. */
bool ej_parse_descend(ej_parser *p);

/* ---- Names (parser.c) ---- */

static inline ej_meaning *ej_parse_meaning(const ej_parser *p, const ej_token *name) {
    return &p->meanings[name->word->id];
}

/* Closing a scope takes what opening it gave. */
uint32_t ej_parse_open_scope(ej_parser *p);
void ej_parse_close_scope(ej_parser *p, uint32_t outer);
void ej_parse_bind(ej_parser *p, const ej_token *name, ej_value value);
ej_value ej_parse_look_up(ej_parser *p, const ej_token *name);

/* ---- Types (parse_type.c) ---- */

typedef struct {
    ej_value_kind kind; /* a number, an array, or a group for a struct */
    ej_type type;       /* of the number, or of the array's element */
    uint32_t ndim;
    ej_declaration *structure; /* NULL for the results of a call */
} ej_any_type;

ej_any_type ej_parse_any_type(ej_parser *p);
ej_type ej_parse_number_type(ej_parser *p);
ej_dtype ej_parse_dtype(ej_parser *p);
bool ej_parse_sees_number_type(const ej_parser *p);

/* A constant expression from `least` to `most`. `what` describes it for the message. */
uint32_t ej_parse_count(ej_parser *p, uint32_t least, uint32_t most, const char *what);

/* Records that `value` is a struct whose members are the innermost scope's bindings. */
void ej_parse_add_struct(ej_parser *p, ej_value value, ej_declaration *structure);
ej_value ej_parse_find_member(ej_parser *p, ej_value value, const ej_token *name);

ej_any_type ej_parse_type_of(ej_parser *p, ej_value value);
const char *ej_parse_type_name(ej_parser *p, ej_any_type type);

/* Fails with "expected `what`, found" the type of `value`. */
ej_value ej_parse_wrong_type(ej_parser *p, ej_location location, const char *what, ej_value value);

/* ---- Expressions (parse_expression.c) ---- */

/* The first may give a place. The second reads it, before anything to its right is evaluated. */
ej_value ej_parse_expression(ej_parser *p);
ej_value ej_parse_value(ej_parser *p);

typedef struct {
    ej_value *values;
    ej_location *locations;
    uint32_t count;
} ej_operands;

/* Pushes a value that began at `first`. Popping gives all that were pushed since the stack had
 * `base` of them, valid until the next push. */
void ej_parse_push(ej_parser *p, ej_value value, const ej_token *first);
ej_operands ej_parse_pop(ej_parser *p, uint32_t base);

/* ---- Statements (parse_statement.c) ---- */

/* Up to and including a closing brace, which it gives. */
const ej_token *ej_parse_statements(ej_parser *p);

/* ---- Funcs (parse_func.c) ---- */

/* Reads `-> results` if it is there, then the opening brace. */
void ej_parse_body_begin(ej_parser *p);
void ej_parse_body_end(ej_parser *p);

/* Gives the func's one result, or else a tuple. */
ej_value ej_parse_call(ej_parser *p, const ej_token *name, ej_operands arguments);

#endif
