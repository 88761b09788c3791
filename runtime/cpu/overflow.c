/* SLEEF's exp and pow of doubles give infinity for any result within about 2e-6 of the largest
 * double. Compiled code gets the functions here under SLEEF's names (see imports.c). They call
 * SLEEF, and then the C library for the rare lanes that may have overflowed too soon. */
#include <float.h>
#include <immintrin.h>
#include <math.h>

/* SLEEF's limit and the true one both lie between these. */
static const double EXP_SURELY_FINITE = 709.78, EXP_SURELY_INFINITE = 709.79;

/* Whether any lane of `x` is larger than `bound`. */
#define ANY_ABOVE_2(x, bound) _mm_movemask_pd(_mm_cmpgt_pd(x, _mm_set1_pd(bound)))
#define ANY_ABOVE_4(x, bound) \
    _mm256_movemask_pd(_mm256_cmp_pd(x, _mm256_set1_pd(bound), _CMP_GT_OQ))
#define ANY_ABOVE_8(x, bound) _mm512_cmp_pd_mask(x, _mm512_set1_pd(bound), _CMP_GT_OQ)

/* `isa` is SLEEF's name for an instruction set, and `features` is the C compiler's. The test of a
 * power squares it, to catch both signs. */
#define DEFINE(vector, lanes, isa, features)                                                   \
    __attribute__((target(features))) vector Sleef_expd##lanes##_u10##isa(vector x),           \
        ej_expd##lanes##_u10##isa(vector x);                                                   \
    __attribute__((target(features))) vector Sleef_powd##lanes##_u10##isa(vector x, vector y), \
        ej_powd##lanes##_u10##isa(vector x, vector y);                                         \
                                                                                               \
    __attribute__((target(features), noinline)) static vector large_exp_##isa(vector x) {      \
        vector result = Sleef_expd##lanes##_u10##isa(x);                                       \
        for (int i = 0; i < (lanes); i++)                                                      \
            if (isinf(result[i]) && x[i] < EXP_SURELY_INFINITE) result[i] = exp(x[i]);         \
        return result;                                                                         \
    }                                                                                          \
                                                                                               \
    __attribute__((target(features))) vector ej_expd##lanes##_u10##isa(vector x) {             \
        if (ANY_ABOVE_##lanes(x, EXP_SURELY_FINITE)) return large_exp_##isa(x);                \
        return Sleef_expd##lanes##_u10##isa(x);                                                \
    }                                                                                          \
                                                                                               \
    __attribute__((target(features))) vector ej_powd##lanes##_u10##isa(vector x, vector y) {   \
        vector result = Sleef_powd##lanes##_u10##isa(x, y);                                    \
        if (!ANY_ABOVE_##lanes(result * result, DBL_MAX)) return result;                       \
        for (int i = 0; i < (lanes); i++)                                                      \
            if (isinf(result[i])) result[i] = pow(x[i], y[i]);                                 \
        return result;                                                                         \
    }

DEFINE(__m512d, 8, avx512f, "avx512f")
DEFINE(__m256d, 4, avx2, "avx2")
DEFINE(__m128d, 2, avx2128, "avx2")
DEFINE(__m128d, 2, sse4, "sse4.2")
