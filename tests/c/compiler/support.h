/* Text in and text out, for the tests of the compiler. A NULL `options` means the defaults. */
#ifndef EJ_TESTS_COMPILER_SUPPORT_H
#define EJ_TESTS_COMPILER_SUPPORT_H

#include <criterion/criterion.h>

#include "compiler/text/text.h"

/* Stops the test unless `text` parses. The caller owns the module. */
ej_module *text_parse(const char *text, const ej_options *options);

/* Expects the module to be valid, and its text to parse and to settle when printed again. */
void text_expect_round_trip(const ej_module *module);

/* Expects that too, and that the kernel's body prints as `body` once its lines are joined:
 * "var v0: f32; if c { v0 = x }". Consumes the module. */
void text_expect_body(ej_module *module, const char *body);

static inline void text_expect_lowering(const char *text, const char *body) {
    text_expect_body(text_parse(text, NULL), body);
}

/* Expects `text` to fail with a message that holds `message`, located at the source `span`. */
void text_expect_error(const char *text, ej_status status, const char *span, const char *message);

typedef struct {
    ej_module *module;
    ej_arena *arena;
    struct ej_sharing *sharing; /* NULL if the loop does nothing, and so is gone */
} text_loop;

/* Analyses the last loop of a kernel, simplified but with no func inlined. */
text_loop text_analyse_loop(const char *text);
void text_loop_fini(text_loop *loop);

#endif
