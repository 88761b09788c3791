/* The ceilings of the CPU suite: streams that measure the memory's bandwidth, and three kernels
 * with one iteration in each vector lane, in intrinsics for AVX-512 or AVX2. Arrays are aligned
 * to 64 bytes, and lengths are multiples of 32. */
#include <immintrin.h>

#ifdef __AVX512F__
enum { LANES = 16 };
#define VECTOR_MATH(name) _ZGVeN16v_##name
#define ROOT_ESTIMATE _mm512_rsqrt14_ps
typedef __mmask16 mask;
#define AT_MOST(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)
#define ANY(on) ((on) != 0)
#define COUNT(n, on) \
    (ints) _mm512_mask_add_epi32((__m512i)(n), on, (__m512i)(n), _mm512_set1_epi32(1))
#else
enum { LANES = 8 };
#define VECTOR_MATH(name) _ZGVdN8v_##name
#define ROOT_ESTIMATE _mm256_rsqrt_ps
typedef int mask __attribute__((vector_size(32)));
#define AT_MOST(a, b) ((a) <= (b))
#define ANY(on) (_mm256_movemask_ps((__m256)(on)) != 0)
#define COUNT(n, on) ((n) - (on))
#endif

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int ints __attribute__((vector_size(4 * LANES)));

/* glibc's vector math library. */
floats VECTOR_MATH(expf)(floats), VECTOR_MATH(sinf)(floats), VECTOR_MATH(logf)(floats);

enum { TOGETHER = 2 }; /* independent vectors in a loop, to hide the latency of each */

void copy(const floats *x, floats *y, int length) {
#pragma omp parallel for
    for (int i = 0; i < length / LANES; i++) y[i] = x[i];
}

void saxpy(float a, const floats *x, floats *y, int length) {
#pragma omp parallel for
    for (int i = 0; i < length / LANES; i++) y[i] += a * x[i];
}

void total(const float *x, float *result, int length) {
    float sum = 0;
#pragma omp parallel for simd simdlen(4 * LANES) reduction(+ : sum)
    for (int i = 0; i < length; i++) sum += x[i];
    *result = sum;
}

void math_map(const floats *x, floats *y, int length) {
#pragma omp parallel for
    for (int i = 0; i < length / LANES; i++)
        y[i] = VECTOR_MATH(expf)(-x[i]) * VECTOR_MATH(sinf)(x[i]) + VECTOR_MATH(logf)(x[i] + 1);
}

void mandelbrot(int limit, ints *steps, int side) {
    const float spacing = 3.0f / (float)side;
    const floats four = (floats){0} + 4;
    floats lane;
    for (int i = 0; i < LANES; i++) lane[i] = (float)i;
#pragma omp parallel for schedule(static, 1)
    for (int row = 0; row < side; row++) {
        const float cy = (float)row * spacing - 1.5f;
        for (int column = 0; column < side; column += TOGETHER * LANES) {
            floats cx[TOGETHER], x[TOGETHER] = {0}, y[TOGETHER] = {0};
            ints count[TOGETHER] = {0};
            for (int k = 0; k < TOGETHER; k++)
                cx[k] = (lane + (float)(column + k * LANES)) * spacing - 2;
            for (int step = 0; step < limit; step++) {
                mask any = {0};
                /* A point that has escaped stays outside, so it needs no mask to hold it. */
                for (int k = 0; k < TOGETHER; k++) {
                    floats xx = x[k] * x[k], yy = y[k] * y[k];
                    mask inside = AT_MOST(xx + yy, four);
                    count[k] = COUNT(count[k], inside);
                    any |= inside;
                    y[k] = (x[k] + x[k]) * y[k] + cy;
                    x[k] = xx - yy + cx[k];
                }
                if (!ANY(any)) break;
            }
            for (int k = 0; k < TOGETHER; k++) steps[(row * side + column) / LANES + k] = count[k];
        }
    }
}

void nbody(const float (*position)[3], const float *mass, float softening, float (*acceleration)[3],
           int count) {
#pragma omp parallel for
    for (int first = 0; first < count; first += LANES) {
        floats here[3], pull[3] = {0};
        for (int i = 0; i < LANES; i++)
            for (int axis = 0; axis < 3; axis++) here[axis][i] = position[first + i][axis];
        const floats x = here[0], y = here[1], z = here[2];
        floats ax = {0}, ay = {0}, az = {0};
        for (int j = 0; j < count; j++) {
            floats dx = position[j][0] - x, dy = position[j][1] - y, dz = position[j][2] - z;
            floats square = softening + dx * dx + dy * dy + dz * dz;
            floats inverse = ROOT_ESTIMATE(square);
            inverse *= 1.5f - 0.5f * square * inverse * inverse; /* Newton's step, to full f32 */
            floats weight = mass[j] * inverse * (inverse * inverse);
            ax += dx * weight, ay += dy * weight, az += dz * weight;
        }
        pull[0] = ax, pull[1] = ay, pull[2] = az;
        for (int i = 0; i < LANES; i++)
            for (int axis = 0; axis < 3; axis++) acceleration[first + i][axis] = pull[axis][i];
    }
}
