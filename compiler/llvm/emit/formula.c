/* fmod, and under fast_math tanh and pow, in line, for targets with fused multiply-add. These are
 * the functions in which no library keeps up with memory; see docs/architecture.md.
 *
 * Every step is an exactly rounded operation that LLVM may not fuse or reorder, so a value gives
 * the same result at any width. A `pair` is an unevaluated sum, with about twice the precision. */
#include <math.h>

#include "compiler/llvm/emit/arith.h"

enum { MOST_TERMS = 11 };

/* Highest power first; a zero ends it. Each interpolates at Chebyshev's nodes. */
typedef double polynomial[MOST_TERMS + 1];

typedef struct {
    int fraction_bits, bias;
    double ln2[2], two_over_ln2[2]; /* each as a pair */
    polynomial exp2_tail;           /* (2^f - 1 - f ln 2) / f^2, for |f| <= 1/2 */
    polynomial log2_tail; /* (log2((1 + s) / (1 - s)) - 2 s / ln 2) / s^3, in s^2 <= 0.02944 */
} format;

static const format F32 = {23,
                           127,
                           {0.6931472f, -1.9046542e-09f},
                           {2.88539f, 3.851926e-08f},
                           {0.00015444883f, 0.0013381302f, 0.0096181035f, 0.05550381f, 0.2402265f},
                           {0.3365875f, 0.41190127f, 0.5770798f, 0.9617967f}};

static const format F64 = {
    52,
    1023,
    {0.6931471805599453, 2.3190468138462996e-17},
    {2.8853900817779268, 4.0710547481862066e-17},
    {2.572508057683636e-11, 4.4549605981865186e-10, 7.054899956372649e-09, 1.0178062445845774e-07,
     1.3215486802903931e-06, 1.525273382983612e-05, 0.00015403530393375914, 0.0013333558146416936,
     0.009618129107628479, 0.0555041086648216, 0.24022650695910072},
    {0.18880010645456755, 0.19142793205820974, 0.22197651717179587, 0.2623078640447632,
     0.3205989004205735, 0.41219858310211616, 0.577078016355598, 0.9617966939259756}};

typedef struct {
    ej_emitter *e;
    ej_dtype dtype;
    const format *format;
    LLVMTypeRef real, bits;
} formula;

typedef struct {
    LLVMValueRef high, low;
} pair;

#define OP(opcode, a, b) LLVMBuildBinOp(c->e->builder, LLVM##opcode, a, b, "")
#define NEGATED(a) LLVMBuildFNeg(c->e->builder, a, "")
#define ABS(a) ej_emit_operation(c->e, EJ_OP_ABS, c->dtype, a, NULL)
#define COMPARE(how, a, b) LLVMBuildFCmp(c->e->builder, LLVMReal##how, a, b, "")
#define SELECT(condition, a, b) LLVMBuildSelect(c->e->builder, condition, a, b, "")
#define REAL(number) ej_emit_real(c->real, number)
#define INT(number) ej_emit_int(c->bits, number)
#define AS(type, a) LLVMBuildBitCast(c->e->builder, a, c->type, "")

static formula formula_like(ej_emitter *e, ej_dtype dtype, LLVMValueRef x) {
    return (formula){e, dtype, dtype == EJ_F32 ? &F32 : &F64, LLVMTypeOf(x),
                     ej_emit_type_like(x, dtype == EJ_F32 ? e->i32 : e->i64)};
}

static LLVMValueRef mul_add(formula *c, LLVMValueRef a, LLVMValueRef b, LLVMValueRef addend) {
    return ej_emit_intrinsic(c->e, "llvm.fma", &c->real, 1, (LLVMValueRef[]){a, b, addend}, 3);
}

static LLVMValueRef with_sign_of(formula *c, LLVMValueRef size, LLVMValueRef sign) {
    return ej_emit_intrinsic(c->e, "llvm.copysign", &c->real, 1, (LLVMValueRef[]){size, sign}, 2);
}

/* `addend` must be zero, or at least about twice the product. */
static pair exact_mul_add(formula *c, LLVMValueRef a, LLVMValueRef b, LLVMValueRef addend) {
    LLVMValueRef high = mul_add(c, a, b, addend);
    return (pair){high, mul_add(c, a, b, OP(FSub, addend, high))};
}

static LLVMValueRef evaluate(formula *c, const polynomial terms, LLVMValueRef x) {
    LLVMValueRef sum = REAL(terms[0]);
    for (uint32_t i = 1; terms[i] != 0; i++) sum = mul_add(c, sum, x, REAL(terms[i]));
    return sum;
}

/* A product as the nearest whole number and the rest. */
typedef struct {
    LLVMValueRef whole, rest;
    LLVMValueRef power; /* two to the `whole`, if that is a normal number */
} exponent;

/* Adding a large number rounds the product, and leaves it in the last bits. */
static exponent split_product(formula *c, LLVMValueRef a, LLVMValueRef b) {
    LLVMValueRef large = REAL(ldexp(1.5, c->format->fraction_bits) + c->format->bias);
    LLVMValueRef sum = mul_add(c, a, b, large), whole = OP(FSub, sum, large);
    LLVMValueRef power = OP(Shl, AS(bits, sum), INT(c->format->fraction_bits));
    return (exponent){whole, mul_add(c, a, b, NEGATED(whole)), AS(real, power)};
}

/* tanh |x| = g / (g + 2), where g = e^(2 |x|) - 1. */
LLVMValueRef ej_emit_tanh(ej_emitter *e, ej_dtype dtype, LLVMValueRef x) {
    formula *c = (formula[]){formula_like(e, dtype, x)};
    LLVMValueRef size = ABS(x), most = REAL(20); /* from where it rounds to 1 */
    size = SELECT(COMPARE(OLT, most, size), most, size);
    exponent t = split_product(c, size, REAL(c->format->two_over_ln2[0]));
    LLVMValueRef line = mul_add(c, t.whole, REAL(-c->format->ln2[0]), OP(FAdd, size, size));
    LLVMValueRef curve =
        mul_add(c, evaluate(c, c->format->exp2_tail, t.rest), OP(FMul, t.rest, t.rest), line);
    LLVMValueRef g = mul_add(c, curve, t.power, OP(FSub, t.power, REAL(1)));
    LLVMValueRef quotient = OP(FDiv, g, OP(FAdd, g, REAL(2)));
    return with_sign_of(c, quotient, x);
}

/* For a positive, normal x = 2^k m, with m within a factor of sqrt 2 of 1. The series is in
 * s = (m - 1) / (m + 1). The low part holds all of it but the first term, and so up to 0.005. */
static pair log2_of(formula *c, LLVMValueRef x) {
    LLVMValueRef shift = INT(c->format->fraction_bits);
    LLVMValueRef k = OP(AShr, OP(Sub, AS(bits, x), AS(bits, REAL(M_SQRT1_2))), shift);
    LLVMValueRef m = AS(real, OP(Sub, AS(bits, x), OP(Shl, k, shift)));
    k = LLVMBuildTrunc(c->e->builder, k, ej_emit_type_like(x, c->e->i32), "");
    k = LLVMBuildSIToFP(c->e->builder, k, c->real, "");

    LLVMValueRef above = OP(FSub, m, REAL(1));
    LLVMValueRef s = OP(FDiv, above, OP(FAdd, m, REAL(1))), square = OP(FMul, s, s);
    LLVMValueRef remainder = mul_add(c, NEGATED(s), above, mul_add(c, REAL(-2), s, above));

    LLVMValueRef scale = REAL(c->format->two_over_ln2[0]);
    pair sum = exact_mul_add(c, scale, s, k);
    LLVMValueRef tail = mul_add(c, evaluate(c, c->format->log2_tail, square), square,
                                REAL(c->format->two_over_ln2[1]));
    /* The division's remainder counts 1 / ((1 + s) ln 2) times. */
    double slope = c->format->two_over_ln2[0] / 2;
    LLVMValueRef weight = evaluate(c, (polynomial){slope, -slope, slope}, s);
    sum.low = mul_add(c, weight, remainder, sum.low);
    return (pair){sum.high, mul_add(c, tail, s, sum.low)};
}

/* 2^(f + f_low), for |f| <= 1/2 and a tiny f_low, with one rounding that counts. */
static LLVMValueRef exp2_of(formula *c, LLVMValueRef f, LLVMValueRef f_low) {
    LLVMValueRef ln2 = REAL(c->format->ln2[0]);
    pair line = exact_mul_add(c, f, ln2, REAL(1));
    LLVMValueRef tail =
        mul_add(c, evaluate(c, c->format->exp2_tail, f), f, REAL(c->format->ln2[1]));
    tail = mul_add(c, tail, f, line.low);
    return OP(FAdd, line.high, mul_add(c, OP(FAdd, line.high, tail), OP(FMul, f_low, ln2), tail));
}

/* x^y = 2^(y log2 x). It is within 1 ulp, so that a power such as 10^3 or 9^0.5 is exact. */
LLVMValueRef ej_emit_pow(ej_emitter *e, ej_dtype dtype, LLVMValueRef x, LLVMValueRef y,
                         LLVMValueRef *is_wrong) {
    formula *c = (formula[]){formula_like(e, dtype, x)};
    pair rough = log2_of(c, x), log = {OP(FAdd, rough.high, rough.low)};
    log.low = OP(FAdd, OP(FSub, rough.high, log.high), rough.low);
    exponent t = split_product(c, y, log.high);
    LLVMValueRef power = OP(FMul, exp2_of(c, t.rest, OP(FMul, y, log.low)), t.power);

    /* One test, since each costs as much as several steps: (y^2 + 1) (log^2 + drift^2) < most^2.
     * That bounds the result. It bounds y times the series' low part by 1/6, and so its rounding
     * errors. And an x that is not positive and normal has a log of more than `most`. */
    double most = c->format->bias - 2;
    LLVMValueRef drift = OP(FMul, rough.low, REAL(6 * most));
    LLVMValueRef size = mul_add(c, drift, drift, OP(FMul, log.high, log.high));
    *is_wrong = COMPARE(UGE, OP(FMul, mul_add(c, y, y, REAL(1)), size), REAL(most * most));
    return power;
}

/* It is exact: while the quotient has few enough bits, its floor is right or one too many. */
LLVMValueRef ej_emit_fmod(ej_emitter *e, ej_dtype dtype, LLVMValueRef x, LLVMValueRef y,
                          LLVMValueRef *is_wrong) {
    formula *c = (formula[]){formula_like(e, dtype, x)};
    LLVMValueRef dividend = ABS(x), divisor = ABS(y);
    LLVMValueRef times =
        ej_emit_operation(e, EJ_OP_FLOOR, dtype, OP(FDiv, dividend, divisor), NULL);
    LLVMValueRef rest = mul_add(c, NEGATED(times), divisor, dividend);
    rest = SELECT(COMPARE(OLT, rest, REAL(0)), OP(FAdd, rest, divisor), rest);
    *is_wrong = OP(Or, COMPARE(UGE, times, REAL(ldexp(1, c->format->fraction_bits))),
                   COMPARE(UNO, rest, rest));
    return with_sign_of(c, rest, x);
}
