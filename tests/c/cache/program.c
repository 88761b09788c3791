#include "tests/c/cache/program.h"

#include <stdio.h>

enum { LENGTH = 100000 }; /* enough for the thread pool */

bool program_launch(ej_context *context, int factor, int comment) {
    char text[256];
    int size = snprintf(text, sizeof text,
                        "kernel sum(n: i32) -> i64 { # %d\n"
                        "    var total = i64(0)\n"
                        "    for i in 0..n { total += i64(i) * %d }\n"
                        "    return total\n"
                        "}\n",
                        comment, factor);
    ej_diag diag = {.message = "wrong answer"};
    ej_kernel *kernel;
    ej_args *args = NULL;
    int64_t total = -1;
    if (ej_kernel_from_text(context, "sums.ej", text, (size_t)size, NULL, &kernel, &diag) == EJ_OK)
        args = ej_args_create(kernel);
    bool is_right = args && ej_args_set_int(args, "n", LENGTH, &diag) == EJ_OK &&
                    ej_launch(args, &diag) == EJ_OK &&
                    ej_args_result(args, 0, ej_scalar_type(EJ_I64), &total, &diag) == EJ_OK &&
                    total == (int64_t)LENGTH * (LENGTH - 1) / 2 * factor;
    if (!is_right) fprintf(stderr, "factor %d: %s\n", factor, diag.message);
    ej_args_destroy(args);
    ej_kernel_destroy(kernel);
    return is_right;
}

bool program_run(const ej_options *options, int first, int count, ej_counters *counters) {
    ej_context *context;
    if (ej_context_create(options, &context, NULL) != EJ_OK) return false;
    bool is_right = true;
    for (int i = 0; i < count; i++) is_right &= program_launch(context, first + i, 0);
    if (counters) *counters = ej_context_counters(context);
    ej_context_destroy(context);
    return is_right;
}
