/* Calls and bodies. Each call reads the func's signature, and the first call of each specialisation
 * reads its body too. Numbers become the func's parameters; arrays and structs are bound to its
 * names as they are, because a func can use the kernel's parameters directly. */
#include "compiler/text/parser.h"

static void parse_result(ej_parser *p) {
    EJ_PUSH(&p->arena, p->body.results, ej_parse_number_type(p));
}

void ej_parse_body_begin(ej_parser *p) {
    if (ej_parse_accept(p, "->")) {
        if (!ej_parse_accept(p, "("))
            parse_result(p);
        else
            while (ej_parse_item(p, ")")) parse_result(p);
    }
    ej_parse_expect(p, "{");
}

void ej_parse_body_end(ej_parser *p) {
    ej_location brace = ej_token_location(ej_parse_statements(p));
    if (p->body.results.count && ej_builder_is_reachable(p->builder))
        ej_parse_fail(p, brace, EJ_ERROR_SYNTAX,
                      "expected a return of %s on every path, found the end of the body",
                      ej_type_name(p->body.results.items[0]).text);
    ej_build_at(p->builder, brace);
}

typedef struct {
    const ej_token *name;
    ej_value value;
} argument;

typedef struct {
    const ej_token *name;
    ej_location location;
    argument *arguments;
    uint32_t count;
} call;

static ej_value pass_as(ej_parser *p, ej_value value, ej_any_type wanted, const ej_token *parameter,
                        ej_location location) {
    ej_any_type found = ej_parse_type_of(p, value);
    bool fits = found.kind == wanted.kind && found.structure == wanted.structure &&
                found.ndim == wanted.ndim && ej_type_same_shape(found.type, wanted.type) &&
                (found.kind == EJ_VALUE_NUMBER || found.type.dtype == wanted.type.dtype);
    if (!fits) {
        const char *what = ej_arena_format(&p->arena, "%s for '%s'", ej_parse_type_name(p, wanted),
                                           parameter->word->text);
        return ej_parse_wrong_type(p, location, what, value);
    }
    ej_build_at(p->builder, location);
    return found.kind == EJ_VALUE_NUMBER ? ej_build_convert(p->builder, value, wanted.type) : value;
}

/* Names each argument, and gives it its parameter's type. */
static void parse_parameters(ej_parser *p, const call *site, const ej_location *locations) {
    uint32_t count = 0;
    for (ej_parse_expect(p, "("); ej_parse_item(p, ")"); count++) {
        const ej_token *name = ej_parse_word(p, EJ_WORD_NAME, "the name of a parameter");
        bool has_type = ej_parse_accept(p, ":");
        ej_any_type wanted = has_type ? ej_parse_any_type(p) : (ej_any_type){0};
        if (count >= site->count) continue;
        argument *given = &site->arguments[count];
        given->name = name;
        ej_any_type found = ej_parse_type_of(p, given->value);
        if (has_type)
            given->value = pass_as(p, given->value, wanted, name, locations[count]);
        else if (found.kind == EJ_VALUE_GROUP && !found.structure)
            ej_parse_wrong_type(p, locations[count], "one value", given->value);
    }
    if (count != site->count)
        ej_parse_fail(p, site->location, EJ_ERROR_TYPE, "expected %u argument%s for '%s', found %u",
                      count, count == 1 ? "" : "s", site->name->word->text, site->count);
}

static bool is_number(const ej_parser *p, ej_value value) {
    return ej_value_kind_of(p->builder, value) == EJ_VALUE_NUMBER;
}

static ej_function parse_body(ej_parser *p, const call *site) {
    ej_build_at(p->builder, site->location);
    ej_build_func_begin(p->builder, site->name->word->text);
    uint32_t outer = ej_parse_open_scope(p);
    for (uint32_t i = 0; i < site->count; i++) {
        ej_value value = site->arguments[i].value;
        if (is_number(p, value))
            value = ej_build_func_param(p->builder, ej_value_type(p->builder, value));
        ej_parse_bind(p, site->arguments[i].name, value);
    }
    ej_parse_body_begin(p);
    ej_parse_body_end(p);
    ej_parse_close_scope(p, outer);
    return ej_build_func_end(p->builder);
}

static ej_function specialise(ej_parser *p, const call *site) {
    ej_bytes key = {0};
    ej_write_u32(&key, site->name->word->id);
    ej_write_u32(&key, ej_builder_at_top_level(p->builder));
    for (uint32_t i = 0; i < site->count; i++) {
        ej_value value = site->arguments[i].value;
        ej_write_u32(&key, is_number(p, value) ? EJ_NO_VALUE : value);
        if (is_number(p, value)) ej_write_type(&key, ej_value_type(p->builder, value));
    }
    void **slot = ej_table_slot(&p->arena, &p->specialisations, ej_bytes_span(&key));
    ej_bytes_fini(&key);
    if (!*slot) {
        ej_function function = parse_body(p, site);
        *slot = ej_arena_copy(&p->arena, &function, sizeof function);
    }
    return *(ej_function *)*slot;
}

static ej_value build_call(ej_parser *p, const call *site, ej_function function) {
    uint32_t base = p->operands.count;
    for (uint32_t i = 0; i < site->count; i++)
        if (is_number(p, site->arguments[i].value))
            ej_parse_push(p, site->arguments[i].value, site->name);
    ej_operands numbers = ej_parse_pop(p, base);
    ej_build_at(p->builder, site->location);
    ej_value results = ej_build_call(p->builder, function, numbers.values, numbers.count);
    return ej_value_count(p->builder, results) == 1 ? ej_build_item(p->builder, results, 0)
                                                    : results;
}

ej_value ej_parse_call(ej_parser *p, const ej_token *name, ej_operands arguments) {
    ej_declaration *func = ej_parse_meaning(p, name)->func;
    call site = {name, ej_parse_span(p, name), EJ_NEW(&p->arena, argument, arguments.count),
                 arguments.count};
    if (func->is_active)
        return ej_parse_fail(p, site.location, EJ_ERROR_SYNTAX,
                             "expected no recursion, found a call of '%s' from inside itself",
                             name->word->text);
    if (func->outer_bindings > p->body.outer_bindings)
        return ej_parse_fail(p, site.location, EJ_ERROR_NAME,
                             "expected a func that is known here, found a call of '%s'; a const "
                             "can call none, and a kernel's funcs are its own",
                             name->word->text);
    for (uint32_t i = 0; i < site.count; i++) site.arguments[i].value = arguments.values[i];
    const ej_location *locations =
        ej_arena_copy(&p->arena, arguments.locations, site.count * sizeof *locations);

    const ej_token *resume = p->next;
    ej_body caller = p->body;
    p->next = func->name + 1;
    p->body = (ej_body){func->outer_bindings, p->bindings.count};
    func->is_active = true;
    parse_parameters(p, &site, locations);
    ej_function function = ej_parse_failed(p) ? 0 : specialise(p, &site);
    func->is_active = false;
    p->body = caller;
    p->next = resume;
    return build_call(p, &site, function);
}
