/* Runs the bundle that controller.py exports, on the readings that it saved, and compares each
 * action with the one that Python gave. */
#include <emberjit/pipeline.h>
#include <math.h>
#include <stdio.h>

enum { JOINTS = 6 };

int main(int count, char **arguments) {
    if (count != 4) {
        fprintf(stderr, "usage: replay BUNDLE READINGS.f32 ACTIONS.f32\n");
        return 2;
    }
    float reading[JOINTS], action[JOINTS], expected[JOINTS], worst = 0;
    ej_array in = ej_array_contiguous(reading, EJ_F32, 1, (int64_t[]){JOINTS}),
             out = ej_array_contiguous(action, EJ_F32, 1, (int64_t[]){JOINTS});
    ej_pipeline *pipeline = NULL;
    ej_diag diag;
    uint32_t input, output;
    int ticks = 0, status = 1;
    FILE *readings = fopen(arguments[2], "rb"), *actions = fopen(arguments[3], "rb");
    if (!readings || !actions) {
        perror(readings ? arguments[3] : arguments[2]);
        goto done;
    }

    bool has_failed = ej_pipeline_open(arguments[1], NULL, &pipeline, &diag) ||
                      ej_pipeline_find_input(pipeline, "filter/reading", &input, &diag) ||
                      ej_pipeline_find_output(pipeline, "limits/action", &output, &diag) ||
                      ej_pipeline_bind(pipeline, input, &in, &diag) ||
                      ej_pipeline_bind(pipeline, output, &out, &diag);
    while (!has_failed && fread(reading, sizeof reading, 1, readings) &&
           fread(expected, sizeof expected, 1, actions)) {
        has_failed = ej_pipeline_run(pipeline, &diag);
        for (int joint = 0; joint < JOINTS; joint++) {
            float difference = fabsf(action[joint] - expected[joint]);
            if (isnan(difference) || difference > worst) worst = difference;
        }
        ticks++;
    }
    if (has_failed) {
        fprintf(stderr, "%s\n", diag.message);
        goto done;
    }
    printf("%d ticks on %s; the largest difference from Python is %g\n", ticks,
           ej_pipeline_target(pipeline), worst);
    status = !(ticks && worst < 1e-5f);
done:
    ej_pipeline_destroy(pipeline);
    if (readings) fclose(readings);
    if (actions) fclose(actions);
    return status;
}
