/* The kept bundles, and what the one called `steady` computes: see tests/bundles/export.py. */
#ifndef EJ_TESTS_STEADY_H
#define EJ_TESTS_STEADY_H

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "emberjit/pipeline.h"

#define STEADY EJ_KEPT_BUNDLES "/format1/steady"
#define LIVELY EJ_KEPT_BUNDLES "/format1/lively"

static ej_diag diag;

#define OK(call) cr_assert_eq(call, EJ_OK, "%s", diag.message)
#define FAILS(call, status, words)                                  \
    do {                                                            \
        cr_assert_eq(call, status, "%s", diag.message);             \
        cr_assert(strstr(diag.message, words), "%s", diag.message); \
    } while (0)

/* What the program drew in Python, in its two ticks. */
static const uint32_t lively_noise[2][4] = {{1001571409, 873363964, 1058067860, 903715539},
                                            {1982430005, 3916617384, 322640527, 1523717018}};

static inline ej_pipeline *open_for(const char *path, const char *target) {
    ej_pipeline *pipeline;
    OK(ej_pipeline_open(path, &(ej_pipeline_options){target}, &pipeline, &diag));
    return pipeline;
}

static inline uint32_t input(const ej_pipeline *pipeline, const char *name) {
    uint32_t port;
    OK(ej_pipeline_find_input(pipeline, name, &port, &diag));
    return port;
}

static inline uint32_t output(const ej_pipeline *pipeline, const char *name) {
    uint32_t port;
    OK(ej_pipeline_find_output(pipeline, name, &port, &diag));
    return port;
}

/* The port's dtype and shape, over memory on the host. */
static inline ej_array like(const ej_pipeline *pipeline, uint32_t port, void *data) {
    const ej_array *own = &ej_pipeline_port(pipeline, port)->array;
    return ej_array_contiguous(data, own->dtype, own->ndim, own->shape);
}

static inline void put(ej_pipeline *pipeline, const char *name, void *data) {
    ej_array array = like(pipeline, input(pipeline, name), data);
    OK(ej_pipeline_write(pipeline, input(pipeline, name), &array, &diag));
}

static inline void get(ej_pipeline *pipeline, const char *name, void *data) {
    ej_array array = like(pipeline, output(pipeline, name), data);
    OK(ej_pipeline_read(pipeline, output(pipeline, name), &array, &diag));
}

typedef struct {
    double mean[8], echo[8];
} steady_state;

static inline steady_state steady_start(void) {
    return (steady_state){{1, 1, 1, 1, 1, 1, 1, 1}, {2, 2, 2, 2, 2, 2, 2, 2}};
}

/* After a tick on these inputs. */
static inline void expect_steady(ej_pipeline *pipeline, steady_state *state, const float *x,
                                 int32_t index) {
    double wanted[3] = {1.1, 1.1, 1.1}, sums[3];
    for (int i = 0; i < 8; i++) {
        state->mean[i] = 0.5 * state->mean[i] + 0.25 * x[i] * (i + 1) + 0.25 * state->echo[i];
        state->echo[i] = sin(state->mean[i]);
        wanted[i * i % 3] += state->echo[i] * (2 * i + 1);
    }
    float one;
    get(pipeline, "count/sums", sums);
    get(pipeline, "count/one", &one);
    for (int i = 0; i < 3; i++) cr_assert_lt(fabs(sums[i] - wanted[i]), 1e-4);
    cr_assert_lt(fabs(one - 3 * state->echo[index]), 1e-5);
}

/* From its first state. */
static inline void run_steady(ej_pipeline *pipeline, int ticks) {
    steady_state state = steady_start();
    for (int32_t tick = 0; tick < ticks; tick++) {
        float x[8];
        int32_t index = tick % 8;
        for (int i = 0; i < 8; i++) x[i] = (float)((tick + 3 * i) % 5) / 4;
        put(pipeline, "filter/x", x);
        put(pipeline, "count/index", &index);
        OK(ej_pipeline_run(pipeline, &diag));
        expect_steady(pipeline, &state, x, index);
    }
}

/* From its first state. */
static inline void run_lively(ej_pipeline *pipeline) {
    for (int32_t tick = 0; tick < 2; tick++) {
        uint32_t noise[4];
        int32_t level = -5 - tick, loud;
        put(pipeline, "say/level", &level);
        OK(ej_pipeline_run(pipeline, &diag));
        get(pipeline, "draw/noise", noise);
        get(pipeline, "say/loud", &loud);
        cr_assert_arr_eq(noise, lively_noise[tick], sizeof noise);
        cr_assert_eq(loud, level + 1);
    }
}

static inline void expect_index_fault(ej_pipeline *pipeline) {
    put(pipeline, "count/index", &(int32_t){8});
    FAILS(ej_pipeline_run(pipeline, &diag), EJ_ERROR_INDEX, "stage `count`, kernel gather, ");
    cr_assert(strstr(diag.message, "export.py:") && strstr(diag.message, "index 8"), "%s",
              diag.message);
}

#endif
