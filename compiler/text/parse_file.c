/* Files and kernels. A first walk notes where each declaration is and skips its brackets; then the
 * constants and the chosen kernel are lowered, and with them whatever the kernel uses. */
#include <stdlib.h>
#include <string.h>

#include "base/stack.h"
#include "compiler/text/parser.h"
#include "compiler/text/syntax.h"
#include "compiler/text/text.h"

/* Nested structs multiply, and each leaf holds its whole path. */
enum { MAX_PARAMETERS = 65536, MAX_PATH_BYTES = 1024 };

typedef struct {
    EJ_VEC(const ej_token *) constants; /* the token after each `const` */
    EJ_VEC(ej_declaration *) funcs;
    EJ_VEC(const ej_token *) kernels; /* their names */
} outline;

/* ---- The outline ---- */

static void skip_token_or_brackets(ej_parser *p) {
    const ej_token *token = ej_parse_take(p);
    p->next += token->to_closer;
}

static void skip_brackets(ej_parser *p, const char *opener) {
    if (ej_parse_sees(p, opener))
        skip_token_or_brackets(p);
    else
        ej_parse_expect(p, opener);
}

static void skip_signature_and_body(ej_parser *p) {
    skip_brackets(p, "(");
    if (ej_parse_accept(p, "->")) {
        if (ej_parse_peek(p)->word->kind == EJ_WORD_NAME) ej_parse_take(p);
        if (ej_parse_sees(p, "(")) skip_token_or_brackets(p);
    }
    skip_brackets(p, "{");
}

/* An expression goes on to the next line only after an operator. */
static void skip_constant(ej_parser *p) {
    for (bool goes_on = true; goes_on || !ej_parse_at_statement_end(p);) {
        const ej_word *word = ej_parse_peek(p)->word;
        ej_op op;
        goes_on = ej_parse_sees(p, "=") || ej_syntax_find_operator(word->text, word->size, 2, &op);
        skip_token_or_brackets(p);
    }
}

/* `slot` is where the meaning of the next token keeps this kind of declaration. */
static ej_declaration *declare(ej_parser *p, ej_declaration **slot) {
    ej_declaration *declaration = EJ_NEW(&p->arena, ej_declaration, 1);
    declaration->name = ej_parse_word(p, EJ_WORD_NAME, "a name");
    if (*slot)
        ej_parse_fail(p, ej_token_location(declaration->name), EJ_ERROR_NAME,
                      "expected a new name, found '%s', which line %u declares too",
                      declaration->name->word->text, (*slot)->name->line);
    return *slot = declaration;
}

static ej_declaration *declare_func(ej_parser *p) {
    ej_declaration *func = declare(p, &ej_parse_meaning(p, p->next)->func);
    skip_signature_and_body(p);
    return func;
}

static ej_dtype parse_literal_type(ej_parser *p, const char *narrow, const char *wide) {
    if (!ej_parse_sees(p, narrow) && !ej_parse_sees(p, wide))
        ej_parse_expected(p, ej_arena_format(&p->arena, "%s or %s", narrow, wide));
    return ej_parse_dtype(p);
}

static void outline_declaration(ej_parser *p, outline *file) {
    if (ej_parse_accept(p, "const")) {
        EJ_PUSH(&p->arena, file->constants, p->next);
        skip_constant(p);
    } else if (ej_parse_accept(p, "struct")) {
        declare(p, &ej_parse_meaning(p, p->next)->structure);
        skip_brackets(p, "{");
    } else if (ej_parse_accept(p, "func")) {
        EJ_PUSH(&p->arena, file->funcs, declare_func(p));
    } else if (ej_parse_accept(p, "kernel")) {
        EJ_PUSH(&p->arena, file->kernels, declare(p, &ej_parse_meaning(p, p->next)->kernel)->name);
        skip_signature_and_body(p);
    } else if (ej_parse_accept(p, "literals")) {
        p->options.default_ip = parse_literal_type(p, "i32", "i64");
        ej_parse_expect(p, ",");
        p->options.default_fp = parse_literal_type(p, "f32", "f64");
    } else {
        ej_parse_expected(p, "'kernel', 'func', 'struct' or 'const'");
    }
    ej_parse_end_statement(p);
}

static outline read_outline(ej_parser *p, ej_span text) {
    outline file = {0};
    if (ej_text_lex(text, &p->arena, &p->list, &p->error) != EJ_OK) return file;
    p->next = p->list.tokens;
    p->meanings = EJ_NEW(&p->arena, ej_meaning, p->list.word_count);
    while (ej_parse_peek(p)->word->kind != EJ_WORD_END) outline_declaration(p, &file);
    return file;
}

/* ---- Kernel parameters ---- */

static void parse_parameters(ej_parser *p, const char *closer, size_t prefix_bytes);

static ej_value expand_struct(ej_parser *p, ej_declaration *structure, const char *name,
                              size_t path_bytes) {
    if (structure->is_active)
        return ej_parse_fail(p, ej_token_location(p->next - 1), EJ_ERROR_TYPE,
                             "expected a struct that ends, found '%s' inside itself",
                             structure->name->word->text);
    if (!ej_parse_descend(p)) return EJ_NO_VALUE;
    const ej_token *resume = p->next;
    p->next = structure->name + 2;
    structure->is_active = true;
    ej_build_struct_begin(p->builder, name);
    uint32_t outer = ej_parse_open_scope(p);
    parse_parameters(p, "}", path_bytes + 1);
    ej_value value = ej_build_struct_end(p->builder);
    ej_parse_add_struct(p, value, structure);
    ej_parse_close_scope(p, outer);
    structure->is_active = false;
    p->next = resume;
    p->depth--;
    return value;
}

/* A kernel's parameter, or a struct's member if a path comes before its name. */
static ej_value parse_parameter(ej_parser *p, size_t prefix_bytes) {
    const ej_token *name = ej_parse_word(p, EJ_WORD_NAME, "a name and its type");
    const char *path = name->word->text;
    if (!prefix_bytes && ej_parse_accept(p, "as"))
        path = ej_parse_word(p, EJ_WORD_STRING, "a path in quotes")->word->string;
    ej_parse_expect(p, ":");
    ej_any_type type = ej_parse_any_type(p);
    if (ej_parse_failed(p)) return EJ_NO_VALUE;

    size_t path_bytes = prefix_bytes + strlen(path);
    if (path_bytes > MAX_PATH_BYTES)
        return ej_parse_fail(p, ej_token_location(name), EJ_ERROR_LIMIT,
                             "expected a path of at most %d bytes, found one of %zu",
                             MAX_PATH_BYTES, path_bytes);
    if (++p->parameter_count > MAX_PARAMETERS)
        return ej_parse_fail(p, ej_token_location(name), EJ_ERROR_LIMIT,
                             "expected at most %d parameters and members in a kernel, found more",
                             MAX_PARAMETERS);
    ej_builder *builder = ej_parse_builder(p, name);
    if (type.structure) return expand_struct(p, type.structure, path, path_bytes);
    if (type.kind == EJ_VALUE_ARRAY)
        return ej_build_array_param(builder, path, type.type, type.ndim);
    return ej_build_param(builder, path, type.type);
}

static void parse_parameters(ej_parser *p, const char *closer, size_t prefix_bytes) {
    while (ej_parse_item(p, closer)) {
        const ej_token *name = p->next;
        ej_parse_bind(p, name, parse_parameter(p, prefix_bytes));
    }
}

/* ---- Constants ---- */

/* What follows the name of a const. */
static ej_value parse_constant_value(ej_parser *p, const ej_token *name) {
    p->next = name + 1;
    bool has_type = ej_parse_accept(p, ":");
    ej_type type = has_type ? ej_parse_number_type(p) : ej_scalar_type(EJ_VOID);
    ej_parse_expect(p, "=");
    ej_value value = ej_parse_value(p);
    return has_type ? ej_build_convert(p->builder, value, type) : value;
}

/* A cast folds exactly when its operand is a constant. */
static bool is_folded(ej_builder *builder, ej_value value) {
    for (uint32_t i = 0; i < ej_type_components(ej_value_type(builder, value)); i++) {
        ej_value component = ej_build_pick(builder, value, ej_scalar_type(EJ_VOID), &i);
        int64_t truth;
        if (!ej_value_as_int(builder, ej_build_cast(builder, component, EJ_U1), &truth))
            return false;
    }
    return true;
}

/* One that the builder does not fold, such as sqrt(2.0), would be a value of the kernel's alone. It
 * becomes a func, which other funcs can call. */
static void lower_constant(ej_parser *p) {
    const ej_token *name = ej_parse_word(p, EJ_WORD_NAME, "a name");
    if (ej_parse_failed(p)) return;
    ej_value value = parse_constant_value(p, name);
    ej_function function = 0;
    if (!is_folded(p->builder, value)) {
        ej_build_func_begin(p->builder, name->word->text);
        ej_build_return(p->builder, &(ej_value){parse_constant_value(p, name)}, 1);
        function = ej_build_func_end(p->builder);
    }
    ej_parse_end_statement(p);
    uint32_t count = p->bindings.count;
    ej_parse_bind(p, name, function ? EJ_NO_VALUE : value);
    if (p->bindings.count > count) EJ_LAST(p->bindings).function = function;
}

static void lower_constants(ej_parser *p, const outline *file) {
    EJ_EACH(func, file->funcs) (*func)->outer_bindings = UINT32_MAX; /* out of a const's reach */
    EJ_EACH(constant, file->constants) {
        p->next = *constant;
        lower_constant(p);
    }
    EJ_EACH(func, file->funcs) (*func)->outer_bindings = p->bindings.count;
}

/* ---- Kernels ---- */

static const ej_token *choose_kernel(ej_parser *p, const outline *file, const char *name) {
    if (!name && file->kernels.count == 1) return file->kernels.items[0];
    EJ_EACH(kernel, file->kernels)
        if (name && ej_token_is(*kernel, name)) return *kernel;
    ej_bytes names = {0};
    EJ_EACH(kernel, file->kernels)
        ej_bytes_format(&names, "%s'%s'", names.size ? ", " : "", (*kernel)->word->text);
    if (!file->kernels.count)
        ej_parse_expected(p, "a kernel");
    else
        ej_parse_fail(p, (ej_location){0}, EJ_ERROR_NAME,
                      "expected the name of a kernel (%.1000s), found %s", names.data,
                      name ? ej_arena_format(&p->arena, "'%s'", name) : "none");
    ej_bytes_fini(&names);
    return NULL;
}

static void lower_kernel(ej_parser *p, const ej_token *name) {
    p->next = name + 2;
    ej_parse_open_scope(p);
    p->body = (ej_body){p->bindings.count, UINT32_MAX}; /* types see the constants alone */
    parse_parameters(p, ")", 0);
    p->body.outer_bindings = p->body.first_binding = p->bindings.count;
    ej_parse_body_begin(p);
    while (ej_parse_accept(p, "func")) {
        declare_func(p)->outer_bindings = p->bindings.count;
        ej_parse_end_statement(p);
    }
    ej_parse_body_end(p);
}

/* Releases the parser, and reports its own error if it had one. */
static ej_status finish(ej_parser *p, ej_diag *diag) {
    if (p->error.status != EJ_OK && diag) *diag = p->error;
    ej_builder_destroy(p->builder);
    free(p->list.tokens);
    ej_arena_fini(&p->arena);
    return p->error.status;
}

typedef struct {
    ej_parser *parser;
    ej_span text;
    ej_arena *arena;
    ej_name_list *names;
} listing;

static void list_kernels(void *user) {
    const listing *wanted = user;
    outline file = read_outline(wanted->parser, wanted->text);
    if (!file.kernels.count) ej_parse_expected(wanted->parser, "a kernel");
    EJ_EACH(name, file.kernels)
        EJ_PUSH(wanted->arena, *wanted->names,
                ej_arena_format(wanted->arena, "%s", (*name)->word->text));
}

ej_status ej_text_kernel_names(ej_span text, ej_arena *arena, ej_name_list *names, ej_diag *diag) {
    ej_parser p = {0};
    *names = (ej_name_list){0};
    ej_heap_guard(list_kernels, &(listing){&p, text, arena, names}, &p.error);
    return finish(&p, diag);
}

typedef struct {
    ej_parser *parser;
    ej_span text;
    const char *kernel_name;
    ej_module **module;
    ej_inference *inference;
} lowering;

static void lower_file(void *user) {
    const lowering *wanted = user;
    ej_parser *p = wanted->parser;
    outline file = read_outline(p, wanted->text);
    const ej_token *name = choose_kernel(p, &file, wanted->kernel_name);
    if (!name || ej_parse_failed(p)) return;
    p->builder = ej_builder_create_inferring(&p->options, name->word->text, wanted->inference);
    lower_constants(p, &file);
    lower_kernel(p, name);
    if (p->error.status != EJ_OK) return;
    ej_builder_finish(p->builder, wanted->module, &p->error);
    p->builder = NULL;
}

ej_status ej_text_parse(ej_span text, const char *kernel_name, const ej_options *options,
                        ej_module **module, ej_diag *diag) {
    ej_inference inference = {0};
    ej_parser p;
    for (;;) {
        p = (ej_parser){.options = *options};
        *module = NULL;
        lowering wanted = {&p, text, kernel_name, module, &inference};
        if (ej_call_guarded(lower_file, &wanted, &p.error) != EJ_OK ||
            !ej_inference_repeats(&inference, !*module))
            break;
        ej_module_destroy(*module);
        finish(&p, NULL);
    }
    ej_inference_fini(&inference);
    return finish(&p, diag);
}
