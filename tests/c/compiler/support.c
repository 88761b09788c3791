#include "tests/c/compiler/support.h"

#include <stdlib.h>
#include <string.h>

#include "base/diag.h"
#include "base/options.h"
#include "compiler/analysis/sharing.h"
#include "compiler/passes/passes.h"

static ej_status try_parse(const char *text, const ej_options *options, ej_module **module,
                           ej_diag *diag) {
    ej_options resolved = options ? *options : ej_options_default();
    cr_assert_eq(ej_options_resolve(&resolved, NULL), EJ_OK);
    return ej_text_parse((ej_span){text, strlen(text)}, NULL, &resolved, module, diag);
}

ej_module *text_parse(const char *text, const ej_options *options) {
    ej_module *module;
    ej_diag diag = {0};
    ej_status status = try_parse(text, options, &module, &diag);
    ej_diag_quote(&diag, "test.ej", (ej_span){text, strlen(text)});
    cr_assert_eq(status, EJ_OK, "%s", diag.message);
    return module;
}

/* Replaces `text` with what it prints as, and gives whether that is the same. */
static bool reprint(ej_bytes *text) {
    ej_module *module = text_parse(text->data, NULL);
    ej_bytes again = {0};
    ej_text_print(module, &again);
    ej_module_destroy(module);
    bool is_same = strcmp(again.data, text->data) == 0;
    ej_bytes_fini(text);
    *text = again;
    return is_same;
}

void text_expect_round_trip(const ej_module *module) {
    ej_diag diag = {0};
    cr_assert_eq(ej_module_verify(module, &diag), EJ_OK, "%s", diag.message);
    ej_bytes text = {0};
    ej_text_print(module, &text);
    reprint(&text); /* may fold what a pass left unfolded, and drops funcs that nothing calls */
    cr_expect(reprint(&text), "this still changes:\n%s", text.data);
    ej_bytes_fini(&text);
}

void text_expect_body(ej_module *module, const char *body) {
    text_expect_round_trip(module);
    ej_bytes text = {0}, joined = {0};
    ej_text_print(module, &text);
    ej_module_destroy(module);
    ej_bytes_append(&joined, "", 0);
    for (const char *line = strstr(text.data, "{\n") + 2; *line != '}';) {
        line += strspn(line, " ");
        int size = (int)strcspn(line, "\n");
        const char *separator = "";
        if (joined.size)
            separator = joined.data[joined.size - 1] == '{' || *line == '}' ? " " : "; ";
        ej_bytes_format(&joined, "%s%.*s", separator, size, line);
        line += size + 1;
    }
    cr_expect_str_eq(joined.data, body, "expected: %s\n   found: %s", body, joined.data);
    ej_bytes_fini(&text);
    ej_bytes_fini(&joined);
}

void text_expect_error(const char *text, ej_status status, const char *span, const char *message) {
    ej_module *module;
    ej_diag diag = {0};
    ej_status found = try_parse(text, NULL, &module, &diag);
    ej_module_destroy(module);
    cr_assert_neq(found, EJ_OK, "this parsed: %.200s", text);
    cr_expect_eq(found, status, "status %d for: %s", found, diag.message);
    cr_expect_not_null(strstr(diag.message, message), "'%s' is not in: %s", message, diag.message);
    cr_assert_gt(diag.location.line, 0, "no location for: %s", diag.message);

    const char *start = text;
    for (uint32_t line = 1; line < diag.location.line; line++) start = strchr(start, '\n') + 1;
    start += diag.location.column;
    size_t size = diag.location.end_column - diag.location.column;
    cr_expect(size == strlen(span) && strncmp(start, span, size) == 0,
              "expected at '%s', found at '%.*s': %s", span, (int)size, start, diag.message);
}

text_loop text_analyse_loop(const char *text) {
    text_loop loop = {text_parse(text, NULL), calloc(1, sizeof(ej_arena))};
    ej_options *options = EJ_NEW(loop.arena, ej_options, 1);
    *options = ej_options_default();
    ej_pass_simplify(loop.module, options);
    ej_pass_prune(loop.module, options);
    EJ_EACH(node, loop.module->kernel->body) {
        if (!ej_node_is_task(*node)) continue;
        loop.sharing = ej_sharing_create(loop.module, options, loop.arena);
        ej_sharing_analyse(loop.sharing, *node);
    }
    return loop;
}

void text_loop_fini(text_loop *loop) {
    ej_module_destroy(loop->module);
    ej_arena_fini(loop->arena);
    free(loop->arena);
}
