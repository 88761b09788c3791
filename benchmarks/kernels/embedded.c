/* saxpy through emberjit's C API: bound once, and launched many times. */
#include <emberjit/emberjit.h>
#include <stdio.h>
#include <stdlib.h>

static const char text[] = "kernel saxpy(a: f32, x: array(f32, 1), y: array(f32, 1)) {\n"
                           "    for i in x { y[i] += a * x[i] }\n"
                           "}\n";
static ej_args *args;
static ej_diag diag;

static void check(ej_status status) {
    if (status == EJ_OK) return;
    fprintf(stderr, "%s\n", diag.message);
    exit(EXIT_FAILURE);
}

void prepare(float a, float *x, float *y, int length) {
    ej_context *context;
    ej_kernel *kernel;
    check(ej_context_create(NULL, &context, &diag));
    check(ej_kernel_from_text(context, "saxpy.ej", text, sizeof text - 1, NULL, &kernel, &diag));
    const int64_t shape[] = {length};
    ej_array xs = ej_array_contiguous(x, EJ_F32, 1, shape);
    ej_array ys = ej_array_contiguous(y, EJ_F32, 1, shape);
    args = ej_args_create(kernel);
    check(ej_args_set_float(args, "a", a, &diag));
    check(ej_args_set_array(args, "x", &xs, &diag));
    check(ej_args_set_array(args, "y", &ys, &diag));
}

void launch(int count) {
    for (int i = 0; i < count; i++) check(ej_launch(args, &diag));
}
