/* Statements. Braces open a scope for names and a region of the builder, which limits their depth.
 * After ej_parse_value the builder's location is that value's span, which suits a condition. */
#include "compiler/text/parser.h"
#include "compiler/text/syntax.h"

static void parse_braces(ej_parser *p) {
    uint32_t outer = ej_parse_open_scope(p);
    ej_parse_expect(p, "{");
    ej_parse_statements(p);
    ej_parse_close_scope(p, outer);
}

/* ---- Definitions and assignments ---- */

static const char *plural(uint32_t count) { return count == 1 ? "" : "s"; }

/* `a, b`, or a call that gives several results, or a vector when several values are `wanted`. */
static ej_operands parse_values(ej_parser *p, uint32_t wanted) {
    const ej_token *start = ej_parse_peek(p);
    uint32_t base = p->operands.count;
    do {
        const ej_token *first = ej_parse_peek(p);
        ej_parse_push(p, ej_parse_value(p), first);
    } while (ej_parse_continues(p, ","));

    ej_value last = EJ_LAST(p->operands);
    ej_any_type type = ej_parse_type_of(p, last);
    bool is_tuple = type.kind == EJ_VALUE_GROUP && !type.structure;
    bool is_unpacked = type.kind == EJ_VALUE_NUMBER && type.type.rank == 1 && wanted > 1;
    if (p->operands.count == base + 1 && (is_tuple || is_unpacked)) {
        ej_parse_pop(p, base);
        uint32_t count = is_tuple ? ej_value_count(p->builder, last) : type.type.rows;
        for (uint32_t i = 0; i < count; i++) {
            ej_value item = is_tuple ? ej_build_item(p->builder, last, i)
                                     : ej_build_pick(p->builder, last, ej_scalar_type(EJ_VOID), &i);
            ej_parse_push(p, item, start);
        }
    }
    ej_operands values = ej_parse_pop(p, base);
    if (wanted && values.count != wanted)
        ej_parse_fail(p, ej_parse_span(p, start), EJ_ERROR_TYPE, "expected %u value%s, found %u",
                      wanted, plural(wanted), values.count);
    return ej_parse_failed(p) ? (ej_operands){0} : values;
}

/* Gives the first of `*count` names, which are two tokens apart. */
static const ej_token *parse_names(ej_parser *p, uint32_t *count) {
    const ej_token *first = ej_parse_peek(p);
    *count = 0;
    do {
        ej_parse_word(p, EJ_WORD_NAME, "a name");
        ++*count;
    } while (ej_parse_accept(p, ","));
    return first;
}

static void define(ej_parser *p, const ej_token *name, ej_value value, bool is_variable) {
    ej_parse_bind(p, name,
                  is_variable ? ej_build_declare(ej_parse_builder(p, name), value) : value);
}

static void parse_definition(ej_parser *p, bool is_variable) {
    uint32_t count;
    const ej_token *names = parse_names(p, &count);
    bool has_type = ej_parse_accept(p, ":");
    ej_type type = has_type ? ej_parse_number_type(p) : ej_scalar_type(EJ_VOID);
    if (has_type && is_variable && !ej_parse_sees(p, "=")) {
        ej_value zero = ej_build_int(ej_parse_builder(p, names), EJ_VOID, 0);
        zero = ej_build_compose(p->builder, type, &zero, 1);
        for (size_t i = 0; i < count && !ej_parse_failed(p); i++)
            define(p, &names[2 * i], zero, true);
        return;
    }
    ej_parse_expect(p, "=");
    ej_operands values = parse_values(p, count);
    for (size_t i = 0; i < values.count; i++) {
        ej_build_at(p->builder, values.locations[i]);
        ej_value value = values.values[i];
        define(p, &names[2 * i], has_type ? ej_build_convert(p->builder, value, type) : value,
               is_variable);
    }
}

static void require_place(ej_parser *p, const ej_token *first, ej_value target) {
    if (ej_value_kind_of(p->builder, target) != EJ_VALUE_PLACE)
        ej_parse_fail(p, ej_parse_span(p, first), EJ_ERROR_SYNTAX,
                      "expected a var or an array element to assign to, found a fixed value (%s)",
                      ej_parse_type_name(p, ej_parse_type_of(p, target)));
}

static void parse_assignment(ej_parser *p, const ej_token *first, ej_value target) {
    uint32_t base = p->operands.count;
    for (;;) {
        require_place(p, first, target);
        ej_parse_push(p, target, first);
        if (!ej_parse_continues(p, ",")) break;
        first = ej_parse_peek(p);
        target = ej_parse_expression(p);
    }
    ej_parse_expect(p, "=");
    ej_operands values = parse_values(p, p->operands.count - base);
    ej_operands targets = ej_parse_pop(p, base);
    for (uint32_t i = 0; i < values.count; i++) {
        ej_build_at(p->builder, targets.locations[i]);
        ej_build_assign(p->builder, targets.values[i], values.values[i]);
    }
}

static bool sees_augmented(const ej_parser *p, ej_op *op) {
    const ej_word *word = ej_parse_peek(p)->word;
    return word->kind == EJ_WORD_SYMBOL && word->text[word->size - 1] == '=' &&
           ej_syntax_find_operator(word->text, word->size - 1, 2, op);
}

static void parse_expression_statement(ej_parser *p) {
    const ej_token *first = ej_parse_peek(p);
    bool is_call = ej_parse_sees_name_before(p, "(");
    ej_value target = ej_parse_expression(p);
    ej_op op;
    if (ej_parse_sees(p, "=") || ej_parse_sees(p, ",")) {
        parse_assignment(p, first, target);
    } else if (sees_augmented(p, &op)) {
        require_place(p, first, target);
        ej_parse_take(p);
        ej_mark named = ej_build_mark(p->builder);
        ej_value value = ej_parse_value(p);
        ej_build_augment(ej_parse_builder(p, first), named, op, target, value);
    } else if (!is_call || p->next != first + first[1].to_closer + 2) {
        ej_parse_fail(p, ej_parse_span(p, first), EJ_ERROR_SYNTAX,
                      "expected an assignment or a call, found a value that nothing uses");
    }
}

/* ---- Control flow ---- */

static void parse_if(ej_parser *p) {
    ej_build_if(p->builder, ej_parse_value(p));
    parse_braces(p);
    if (ej_parse_accept(p, "else")) {
        ej_build_else(p->builder);
        if (ej_parse_accept(p, "if"))
            parse_if(p);
        else
            parse_braces(p);
    }
    ej_build_end(p->builder);
}

/* The braces of the loop or block that the builder has open. `name` may be NULL. */
static void parse_labelled_body(ej_parser *p, const ej_word *name, ej_label label) {
    ej_open_label open = {name, label, p->body.labels};
    p->body.labels = &open;
    parse_braces(p);
    p->body.labels = open.outer;
    ej_build_end(p->builder);
}

/* Gives the number of axes. */
static uint32_t parse_ranges(ej_parser *p, ej_range ranges[EJ_MAX_AXES]) {
    uint32_t count = 0;
    do {
        const ej_token *first = ej_parse_peek(p);
        ej_value begin = ej_parse_value(p);
        bool is_array = ej_value_kind_of(p->builder, begin) == EJ_VALUE_ARRAY;
        uint32_t axes = is_array ? ej_value_count(p->builder, begin) : 1;
        if (!axes || count + axes > EJ_MAX_AXES) {
            ej_parse_fail(p, ej_parse_span(p, first), EJ_ERROR_LIMIT,
                          "expected from 1 to %d axes to loop over, found %u", EJ_MAX_AXES,
                          axes ? count + axes : 0);
        } else if (is_array) {
            for (uint32_t axis = 0; axis < axes; axis++)
                ranges[count++] = (ej_range){.end = ej_build_extent(p->builder, begin, axis)};
        } else {
            ej_parse_expect(p, "..");
            ej_value end = ej_parse_value(p);
            ej_value step = ej_parse_accept(p, "step") ? ej_parse_value(p) : EJ_NO_VALUE;
            ranges[count++] = (ej_range){begin, end, step};
        }
    } while (ej_parse_accept(p, ","));
    return count;
}

static void parse_for(ej_parser *p, const ej_word *label_name, ej_for_mode mode) {
    const ej_token *first = ej_parse_take(p);
    uint32_t name_count;
    const ej_token *names = parse_names(p, &name_count);
    ej_location names_span = ej_parse_span(p, names);
    ej_parse_expect(p, "in");
    ej_range ranges[EJ_MAX_AXES] = {0};
    uint32_t axes = parse_ranges(p, ranges);
    uint32_t block_dim = 0;
    if (ej_parse_accept(p, EJ_BLOCK_DIM_WORD))
        block_dim = ej_parse_count(p, 1, EJ_MAX_BLOCK_DIM, "the threads of a block");
    bool allows_races = ej_parse_accept(p, EJ_ALLOW_RACES_WORD);
    if (name_count != axes && name_count != 1)
        ej_parse_fail(p, names_span, EJ_ERROR_SYNTAX,
                      "expected a name for each of %u ax%cs, found %u", axes, axes == 1 ? 'i' : 'e',
                      name_count);
    if (ej_parse_failed(p)) return;

    ej_value indices[EJ_MAX_AXES] = {0};
    ej_label label = ej_build_for(ej_parse_builder(p, first), mode, ranges, axes, indices);
    if (block_dim) ej_build_block_dim(p->builder, block_dim);
    if (allows_races) ej_build_allow_races(p->builder);
    if (name_count != axes)
        indices[0] = ej_build_compose(p->builder, ej_vector_type(EJ_VOID, axes), indices, axes);
    uint32_t outer = ej_parse_open_scope(p);
    for (size_t i = 0; i < name_count; i++) ej_parse_bind(p, &names[2 * i], indices[i]);
    parse_labelled_body(p, label_name, label);
    ej_parse_close_scope(p, outer);
}

/* Takes a word that is special only before `next`. */
static bool accept_before(ej_parser *p, const char *word, const char *next) {
    return ej_parse_sees_name_before(p, next) && ej_parse_accept(p, word);
}

/* False if no loop or block starts here. */
static bool parse_loop_or_block(ej_parser *p, const ej_word *name) {
    if (ej_parse_sees(p, "for")) {
        parse_for(p, name, EJ_FOR_PARALLEL);
    } else if (accept_before(p, ej_syntax_for_mode(EJ_FOR_ORDERED), "for")) {
        parse_for(p, name, EJ_FOR_ORDERED);
    } else if (accept_before(p, ej_syntax_for_mode(EJ_FOR_SERIAL), "for")) {
        parse_for(p, name, EJ_FOR_SERIAL);
    } else if (ej_parse_accept(p, "while")) {
        ej_label label = ej_build_loop(p->builder);
        ej_build_while(p->builder, ej_parse_value(p));
        parse_labelled_body(p, name, label);
    } else if (accept_before(p, "loop", "{")) {
        parse_labelled_body(p, name, ej_build_loop(p->builder));
    } else if (accept_before(p, EJ_REPEAT_WORD, "{")) {
        parse_labelled_body(p, name, ej_build_repeat(p->builder));
    } else if (accept_before(p, "block", "{")) {
        parse_labelled_body(p, name, ej_build_block(p->builder));
    } else {
        return false;
    }
    return true;
}

static ej_label parse_label(ej_parser *p) {
    if (ej_parse_at_statement_end(p)) return EJ_INNERMOST_LOOP;
    const ej_token *name = ej_parse_word(p, EJ_WORD_NAME, "a label");
    for (const ej_open_label *open = p->body.labels; open; open = open->outer)
        if (open->name == name->word) return open->label;
    ej_parse_fail(p, ej_token_location(name), EJ_ERROR_NAME,
                  "expected the label of an enclosing loop or block, found '%s'", name->word->text);
    return EJ_INNERMOST_LOOP;
}

static void parse_return(ej_parser *p, const ej_token *first) {
    ej_type_list declared = p->body.results;
    ej_operands values = {0};
    if (!ej_parse_at_statement_end(p))
        values = parse_values(p, declared.count);
    else if (declared.count)
        ej_parse_fail(p, ej_token_location(first), EJ_ERROR_TYPE,
                      "expected %u value%s after 'return', found none", declared.count,
                      plural(declared.count));
    for (uint32_t i = 0; i < values.count && declared.count; i++) {
        ej_build_at(p->builder, values.locations[i]);
        values.values[i] = ej_build_convert(p->builder, values.values[i], declared.items[i]);
    }
    ej_build_return(ej_parse_builder(p, first), values.values, values.count);
}

/* ---- Checks ---- */

static const char *parse_message(ej_parser *p) {
    const ej_token *message = ej_parse_word(p, EJ_WORD_STRING, "a message in quotes");
    return ej_parse_failed(p) ? "" : message->word->string;
}

/* Without `debug` it goes under `if false`, where it is checked but never runs. */
static void parse_assert(ej_parser *p, const ej_token *first) {
    if (!p->options.debug) ej_build_if(p->builder, ej_build_int(p->builder, EJ_U1, 0));
    ej_value condition = ej_parse_value(p);
    ej_builder *builder = ej_parse_builder(p, first);
    const char *message = ej_parse_continues(p, ",") ? parse_message(p) : "assertion failed";
    ej_build_check(builder, condition, EJ_ERROR_ASSERTION, message);
    if (!p->options.debug) ej_build_end(builder);
}

/* The values that follow a format, and the closing parenthesis. */
static ej_operands parse_formatted_values(ej_parser *p) {
    uint32_t base = p->operands.count;
    while (ej_parse_accept(p, ",")) {
        const ej_token *first = ej_parse_peek(p);
        ej_parse_push(p, ej_parse_value(p), first);
    }
    ej_parse_expect(p, ")");
    return ej_parse_pop(p, base);
}

static void parse_print(ej_parser *p, const ej_token *first) {
    const char *format = parse_message(p);
    ej_operands shown = parse_formatted_values(p);
    ej_build_print(ej_parse_builder(p, first), format, shown.values, shown.count);
}

static void parse_check(ej_parser *p, const ej_token *first) {
    ej_value condition = ej_parse_value(p);
    ej_parse_expect(p, ",");
    const char *message = parse_message(p);
    bool has_kind = ej_parse_sees(p, ",") && ej_token_is(p->next + 1, EJ_ZERO_DIVISION_WORD);
    if (has_kind) p->next += 2;
    ej_operands shown = parse_formatted_values(p);
    ej_build_check_values(ej_parse_builder(p, first), condition,
                          has_kind ? EJ_ERROR_ZERO_DIVISION : EJ_ERROR_ASSERTION, message,
                          shown.values, shown.count);
}

static void parse_check_index(ej_parser *p, const ej_token *first) {
    ej_value index = ej_parse_value(p);
    ej_parse_expect(p, ",");
    ej_value extent = ej_parse_value(p);
    ej_parse_expect(p, ")");
    ej_build_check_index(ej_parse_builder(p, first), index, extent);
}

/* Takes the op's name and a parenthesis, unless a func has that name. */
static bool accept_call_of(ej_parser *p, ej_op op) {
    return !ej_parse_meaning(p, p->next)->func && accept_before(p, ej_ops[op].name, "(") &&
           ej_parse_accept(p, "(");
}

/* ---- Statements ---- */

static void parse_statement(ej_parser *p) {
    const ej_token *first = ej_parse_peek(p);
    ej_build_at(p->builder, ej_token_location(first));
    if (ej_parse_sees_name_before(p, ":")) {
        ej_parse_take(p);
        ej_parse_take(p);
        if (!parse_loop_or_block(p, first->word))
            ej_parse_expected(p, "a loop or a block after a label");
    } else if (ej_parse_accept(p, "let") || ej_parse_accept(p, "var")) {
        parse_definition(p, ej_token_is(first, "var"));
    } else if (ej_parse_accept(p, "if")) {
        parse_if(p);
    } else if (ej_parse_accept(p, "break")) {
        ej_build_break(p->builder, parse_label(p));
    } else if (ej_parse_accept(p, "continue")) {
        ej_build_continue(p->builder, parse_label(p));
    } else if (ej_parse_accept(p, "return")) {
        parse_return(p, first);
    } else if (ej_parse_accept(p, "assert")) {
        parse_assert(p, first);
    } else if (accept_call_of(p, EJ_OP_CHECK)) {
        parse_check(p, first);
    } else if (accept_call_of(p, EJ_OP_PRINT)) {
        parse_print(p, first);
    } else if (accept_call_of(p, EJ_OP_CHECK_INDEX)) {
        parse_check_index(p, first);
    } else if (ej_parse_sees(p, "func")) {
        ej_parse_expected(p, "a statement (a func goes outside kernels, or first in one)");
    } else if (!parse_loop_or_block(p, NULL)) {
        parse_expression_statement(p);
    }
    ej_parse_end_statement(p);
}

const ej_token *ej_parse_statements(ej_parser *p) {
    while (!ej_parse_failed(p) && !ej_parse_sees(p, "}")) parse_statement(p);
    return ej_parse_take(p);
}
