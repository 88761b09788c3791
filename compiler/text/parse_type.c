/* Types as they are written, and as messages name them. */
#include "compiler/text/parser.h"

uint32_t ej_parse_count(ej_parser *p, uint32_t least, uint32_t most, const char *what) {
    const ej_token *first = ej_parse_peek(p);
    ej_value value = ej_parse_value(p);
    int64_t count;
    if (!ej_value_as_int(p->builder, value, &count)) {
        const char *wanted = ej_arena_format(&p->arena, "an integer constant as %s", what);
        ej_parse_wrong_type(p, ej_parse_span(p, first), wanted, value);
    } else if (count < least || count > most) {
        ej_parse_fail(p, ej_parse_span(p, first), EJ_ERROR_TYPE,
                      "expected %s from %u to %u, found %lld", what, least, most, (long long)count);
    } else {
        return (uint32_t)count;
    }
    return least;
}

static ej_dtype next_dtype(const ej_parser *p) {
    return ej_dtype_named(ej_parse_peek(p)->word->text);
}

ej_dtype ej_parse_dtype(ej_parser *p) {
    ej_dtype dtype = next_dtype(p);
    if (!dtype) ej_parse_expected(p, "a scalar type such as f32 or i32");
    ej_parse_take(p);
    return dtype;
}

bool ej_parse_sees_number_type(const ej_parser *p) {
    return next_dtype(p) || ej_parse_sees(p, "vector") || ej_parse_sees(p, "matrix");
}

static uint32_t parse_size(ej_parser *p, uint32_t most) {
    uint32_t size = ej_parse_count(p, 1, most, "a size");
    ej_parse_expect(p, ",");
    return size;
}

ej_type ej_parse_number_type(ej_parser *p) {
    if (!ej_parse_sees_number_type(p)) ej_parse_expected(p, "a scalar, vector or matrix type");
    if (next_dtype(p)) return ej_scalar_type(ej_parse_dtype(p));
    bool is_matrix = ej_token_is(ej_parse_take(p), "matrix");
    ej_parse_expect(p, "(");
    ej_type type = ej_vector_type(EJ_VOID, parse_size(p, EJ_MAX_COMPONENTS));
    if (is_matrix)
        type = ej_matrix_type(EJ_VOID, type.rows, parse_size(p, EJ_MAX_COMPONENTS / type.rows));
    type.dtype = ej_parse_dtype(p);
    ej_parse_expect(p, ")");
    return type;
}

ej_any_type ej_parse_any_type(ej_parser *p) {
    if (ej_parse_sees_number_type(p))
        return (ej_any_type){EJ_VALUE_NUMBER, ej_parse_number_type(p)};
    if (ej_parse_accept(p, "array")) {
        ej_parse_expect(p, "(");
        ej_any_type array = {EJ_VALUE_ARRAY, ej_parse_number_type(p)};
        ej_parse_expect(p, ",");
        array.ndim = ej_parse_count(p, 0, EJ_MAX_AXES, "a number of axes");
        ej_parse_expect(p, ")");
        return array;
    }
    const ej_token *name = ej_parse_word(p, EJ_WORD_NAME, "a type");
    ej_declaration *structure = ej_parse_meaning(p, name)->structure;
    if (!structure)
        ej_parse_fail(p, ej_token_location(name), EJ_ERROR_NAME,
                      "expected a type such as f32, vector(3, f32), array(f32, 1) or a struct, "
                      "found '%s'",
                      name->word->text);
    return (ej_any_type){EJ_VALUE_GROUP, .structure = structure};
}

static void **struct_slot(ej_parser *p, ej_value value) {
    return ej_table_slot(&p->arena, &p->struct_values, (ej_span){&value, sizeof value});
}

static void **member_slot(ej_parser *p, ej_value value, const ej_word *name) {
    uint32_t key[] = {value, name->id};
    return ej_table_slot(&p->arena, &p->members, (ej_span){key, sizeof key});
}

void ej_parse_add_struct(ej_parser *p, ej_value value, ej_declaration *structure) {
    *struct_slot(p, value) = structure;
    for (uint32_t i = p->scope; i < p->bindings.count; i++) {
        const ej_binding *member = &p->bindings.items[i];
        *member_slot(p, value, member->name) = ej_arena_copy(&p->arena, member, sizeof *member);
    }
}

ej_value ej_parse_find_member(ej_parser *p, ej_value value, const ej_token *name) {
    const ej_binding *member = *member_slot(p, value, name->word);
    if (member) return member->value;
    return ej_parse_fail(p, ej_token_location(name), EJ_ERROR_NAME,
                         "expected a member of %s, found '%s'",
                         ej_parse_type_name(p, ej_parse_type_of(p, value)), name->word->text);
}

ej_any_type ej_parse_type_of(ej_parser *p, ej_value value) {
    ej_value_kind kind = ej_value_kind_of(p->builder, value);
    switch (kind) {
    case EJ_VALUE_NONE: break;
    case EJ_VALUE_NUMBER:
    case EJ_VALUE_PLACE: return (ej_any_type){EJ_VALUE_NUMBER, ej_value_type(p->builder, value)};
    case EJ_VALUE_ARRAY:
        return (ej_any_type){kind, ej_value_type(p->builder, value),
                             ej_value_count(p->builder, value)};
    case EJ_VALUE_GROUP: return (ej_any_type){kind, .structure = *struct_slot(p, value)};
    }
    return (ej_any_type){EJ_VALUE_NONE};
}

const char *ej_parse_type_name(ej_parser *p, ej_any_type type) {
    if (type.kind == EJ_VALUE_NUMBER)
        return ej_arena_format(&p->arena, "%s", ej_type_name(type.type).text);
    if (type.kind == EJ_VALUE_ARRAY)
        return ej_arena_format(&p->arena, "array(%s, %u)", ej_type_name(type.type).text, type.ndim);
    if (type.structure)
        return ej_arena_format(&p->arena, "struct %s", type.structure->name->word->text);
    return "a call that does not give one result";
}

ej_value ej_parse_wrong_type(ej_parser *p, ej_location location, const char *what, ej_value value) {
    return ej_parse_fail(p, location, EJ_ERROR_TYPE, "expected %s, found %s", what,
                         ej_parse_type_name(p, ej_parse_type_of(p, value)));
}
