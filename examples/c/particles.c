/* Compiles a kernel from a file, binds a nested struct by path, and launches it many times.
 *
 *     particles examples/c/particles.ej
 *
 * Run it twice: the second run finds the kernel in the cache. */
#include <emberjit/emberjit.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 100000, STEPS = 64 };

static float pos[COUNT][3], vel[COUNT][3];
static ej_diag diag;

static void check(ej_status status) {
    if (status == EJ_OK) return;
    fprintf(stderr, "%s\n", diag.message);
    exit(EXIT_FAILURE);
}

static bool is_close(double value, double expected) { return fabs(value / expected - 1) < 1e-4; }

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s particles.ej\n", argv[0]);
        return EXIT_FAILURE;
    }
    ej_context *context;
    ej_kernel *kernel;
    check(ej_context_create(NULL, &context, &diag));
    check(ej_kernel_from_file(context, argv[1], "step", &kernel, &diag));

    const int64_t shape[] = {COUNT, 3}; /* the axis of the vector comes last */
    const float gravity[] = {0, -9.81f, 0};
    ej_array positions = ej_array_contiguous(pos, EJ_F32, 2, shape);
    ej_array velocities = ej_array_contiguous(vel, EJ_F32, 2, shape);
    ej_args *args = ej_args_create(kernel);
    check(ej_args_set_array(args, "world.particles.pos", &positions, &diag));
    check(ej_args_set_array(args, "world.particles.vel", &velocities, &diag));
    check(ej_args_set_value(args, "world.gravity", ej_vector_type(EJ_F32, 3), gravity, &diag));
    check(ej_args_set_float(args, "dt", 1.0 / STEPS, &diag));

    double energy;
    for (int step = 0; step < STEPS; step++) check(ej_launch(args, &diag));
    check(ej_args_result(args, 0, ej_scalar_type(EJ_F64), &energy, &diag));

    /* One second of free fall, with the error of this integrator. */
    double speed = gravity[1], height = speed / 2 * (STEPS + 1) / STEPS;
    bool is_right = is_close(energy, COUNT * speed * speed / 2);
    for (int i = 0; i < COUNT; i++) is_right &= is_close(pos[i][1], height);
    printf("height after one second: %.3f (%s)\n", pos[0][1], is_right ? "right" : "wrong");
    printf("cache %s\n", ej_context_counters(context).compiles ? "miss" : "hit");

    ej_args_destroy(args);
    ej_kernel_destroy(kernel);
    ej_context_destroy(context);
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
