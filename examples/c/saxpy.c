/* Builds a kernel through the builder API, as a front end for another language would:
 *
 *     kernel saxpy(a: f32, x: array(f32, 1), y: array(f32, 1)) {
 *         for i in 0..y.shape[0] { y[i] = a * x[i] + y[i] }
 *     }
 *
 * Run it twice: the second run builds the kernel again, and finds its code in the cache. */
#include <emberjit/emberjit.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000 };

static ej_diag diag;

static void check(ej_status status) {
    if (status == EJ_OK) return;
    fprintf(stderr, "%s\n", diag.message);
    exit(EXIT_FAILURE);
}

/* Nothing is checked here: the builder keeps its first error for ej_kernel_from_builder. */
static ej_builder *build_saxpy(const ej_options *options) {
    ej_builder *builder = ej_builder_create(options, "saxpy");
    ej_type f32 = ej_scalar_type(EJ_F32);
    ej_value a = ej_build_param(builder, "a", f32);
    ej_value x = ej_build_array_param(builder, "x", f32, 1);
    ej_value y = ej_build_array_param(builder, "y", f32, 1);

    ej_value i;
    ej_range all = {.end = ej_build_extent(builder, y, 0)};
    ej_build_for(builder, EJ_FOR_PARALLEL, &all, 1, &i);
    ej_value product = ej_build_binary(builder, EJ_OP_MUL, a, ej_build_index(builder, x, &i, 1));
    ej_value place = ej_build_index(builder, y, &i, 1);
    ej_build_assign(builder, place, ej_build_binary(builder, EJ_OP_ADD, product, place));
    ej_build_end(builder);
    return builder;
}

int main(void) {
    ej_options options = ej_options_default();
    ej_context *context;
    ej_kernel *kernel;
    check(ej_context_create(&options, &context, &diag));
    check(ej_kernel_from_builder(context, build_saxpy(&options), &kernel, &diag));

    float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = y[i] = (float)i;
    const int64_t shape[] = {COUNT};
    ej_array x_view = ej_array_contiguous(x, EJ_F32, 1, shape);
    ej_array y_view = ej_array_contiguous(y, EJ_F32, 1, shape);
    ej_args *args = ej_args_create(kernel);
    check(ej_args_set_float(args, "a", 2, &diag));
    check(ej_args_set_array(args, "x", &x_view, &diag));
    check(ej_args_set_array(args, "y", &y_view, &diag));
    check(ej_launch(args, &diag));

    bool is_right = true;
    for (int i = 0; i < COUNT; i++) is_right &= y[i] == 3 * x[i];
    printf("last element: %g (%s)\n", y[COUNT - 1], is_right ? "right" : "wrong");
    printf("cache %s\n", ej_context_counters(context).compiles ? "miss" : "hit");

    ej_args_destroy(args);
    ej_kernel_destroy(kernel);
    ej_context_destroy(context);
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
