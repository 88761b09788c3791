/* The instructions that only compute. Floats of every width are worked on as doubles and rounded
 * once more, which for these operations gives the correctly rounded result. */
#include <fenv.h>
#include <math.h>
#include <string.h>

#include "tests/cuda/ptx.h"

#define HAS(name) (at->modifiers & M(name))
#define DIRECTED (M(rz) | M(rm) | M(rp))

typedef unsigned __int128 wide;
typedef union {
    uint64_t bits;
    _Float16 f16;
    float f32;
    double f64;
} number;

static uint64_t low_bits(uint64_t count) { return count >= 64 ? ~0ULL : (1ULL << count) - 1; }

static uint64_t untyped(const ptx_instruction *at, uint64_t *in) {
    switch (at->op) {
    case OP_selp: return in[2] & 1 ? in[0] : in[1];
    case OP_cvta: return HAS(to) ? in[0] - ptx_window(at->space) : in[0] + ptx_window(at->space);
    case OP_isspacep: return ptx_space_of(in[0]) == at->space;
    default: return in[0];
    }
}

static uint64_t predicates(const ptx_instruction *at, unsigned order, uint64_t other) {
    uint64_t both = at->relation & order ? 1 : 2, with = other & 1 ? 3 : 0;
    return HAS(and) ? both & with : HAS(or) ? both | with : HAS(xor) ? both ^ with : both;
}

static bool is_less(const ptx_type *type, uint64_t a, uint64_t b) {
    return type->sign ? (int64_t)a < (int64_t)b : a < b;
}

static __int128 exactly(const ptx_type *type, uint64_t value) {
    value = ptx_extend(type, value);
    return type->sign ? (__int128)(int64_t)value : (__int128)value;
}

static uint64_t saturate(const ptx_type *type, __int128 value) {
    __int128 least = -(__int128)type->sign, most = type->mask - type->sign;
    return EJ_MAX(least, EJ_MIN(value, most));
}

static uint64_t sum(const ptx_instruction *at, uint64_t a, uint64_t b, uint64_t *carry) {
    const ptx_type *type = &at->type;
    bool subtracts = at->op == OP_sub || at->op == OP_subc;
    if (HAS(sat)) return saturate(type, exactly(type, a) + (subtracts ? -1 : 1) * exactly(type, b));
    bool takes_carry = at->op == OP_addc || at->op == OP_subc || at->op == OP_madc;
    wide term = (wide)(b & type->mask) + (takes_carry ? *carry : 0);
    wide total = (a & type->mask) + (subtracts ? -term : term);
    if (HAS(cc)) *carry = total >> type->bits & 1;
    return total;
}

static uint64_t product(const ptx_instruction *at, uint64_t a, uint64_t b) {
    if (!HAS(hi)) return a * b;
    return (wide)exactly(&at->type, a) * (wide)exactly(&at->type, b) >> at->type.bits;
}

static uint64_t extract(const ptx_type *type, uint64_t a, unsigned start, unsigned length) {
    if (!length) return 0;
    uint64_t field = (wide)exactly(type, a) >> EJ_MIN(start, 64) & low_bits(length);
    bool is_negative = type->sign && field >> (EJ_MIN(length, 64) - 1);
    return is_negative ? field | ~low_bits(length) : field;
}

static uint64_t permute(uint64_t bytes, uint64_t selectors) {
    uint64_t result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint8_t byte = bytes >> 8 * (selectors & 7);
        result |= (uint64_t)(selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

static unsigned bit_count(const ptx_instruction *at, uint32_t count) {
    return HAS(wrap) ? count & 31 : EJ_MIN(count, 32);
}

static uint64_t integer(const ptx_instruction *at, uint64_t *in) {
    const ptx_type *type = &at->type;
    uint64_t a = ptx_extend(type, in[0]), b = ptx_extend(type, in[1]), c = in[2];
    uint64_t raw = a & type->mask;
    switch (at->op) {
    case OP_add: return at->modifiers ? sum(at, a, b, &in[4]) : a + b;
    case OP_sub:
    case OP_addc:
    case OP_subc: return sum(at, a, b, &in[4]);
    case OP_mul: return product(at, a, b);
    case OP_mad:
    case OP_madc: return HAS(wide) ? a * b + c : sum(at, product(at, a, b), c, &in[4]);
    /* Dividing by zero gives no particular value, and no trap. */
    case OP_div: return b ? (uint64_t)(exactly(type, a) / exactly(type, b)) : ~0ULL;
    case OP_rem: return b ? (uint64_t)(exactly(type, a) % exactly(type, b)) : ~0ULL;
    case OP_abs: return (int64_t)a < 0 ? -a : a;
    case OP_neg: return -a;
    case OP_min:
    case OP_max:
        if (is_less(type, a, b) != (at->op == OP_min)) a = b;
        return HAS(relu) && is_less(type, a, 0) ? 0 : a;
    case OP_and: return a & b;
    case OP_or: return a | b;
    case OP_xor: return a ^ b;
    case OP_not: return ~a;
    case OP_shl: return (uint32_t)in[1] < 64 ? a << (uint32_t)in[1] : 0;
    case OP_shr: return (wide)exactly(type, a) >> EJ_MIN((uint32_t)in[1], 64);
    case OP_shf:
        return HAS(l) ? (b << 32 | a) << bit_count(at, c) >> 32 : (b << 32 | a) >> bit_count(at, c);
    case OP_popc: return __builtin_popcountll(raw);
    case OP_clz: return raw ? __builtin_clzll(raw) - (64 - type->bits) : type->bits;
    case OP_bfind:
        if (is_less(type, a, 0)) a = ~a;
        if (!a) return ~0ULL;
        return HAS(shiftamt) ? __builtin_clzll(a) - (64 - type->bits) : 63 - __builtin_clzll(a);
    case OP_brev:
        b = 0;
        for (int i = 0; i < type->bits; i++) b = b << 1 | (a >> i & 1);
        return b;
    case OP_bfe: return extract(type, a, b & 0xff, c & 0xff);
    case OP_bfi:
        if ((c &= 0xff) >= 64) return b;
        return b ^ ((b ^ a << c) & low_bits(in[3] & 0xff) << c);
    case OP_prmt: return HAS(f4e) ? (b << 32 | a) >> 8 * (c & 3) : permute(b << 32 | a, c);
    case OP_szext: return extract(type, a, 0, bit_count(at, b));
    case OP_bmsk: return low_bits(bit_count(at, b)) << bit_count(at, a);
    default: return predicates(at, a == b ? EQUAL : is_less(type, a, b) ? LESS : GREATER, c);
    }
}

static uint64_t flushed(const ptx_type *type, uint64_t bits) {
    uint64_t exponent = type->bits == 16 ? 0x7c00 : type->bits == 32 ? 0x7f800000 : 0x7ffULL << 52;
    return bits & exponent ? bits : bits & 1ULL << (type->bits - 1);
}

static double to_double(const ptx_type *type, uint64_t bits, bool flushes) {
    number value = {flushes ? flushed(type, bits) : bits};
    return type->bits == 32 ? value.f32 : type->bits == 64 ? value.f64 : (double)value.f16;
}

/* A device has one NaN of each width below 64. */
uint64_t ptx_float_bits(const ptx_type *type, double value) {
    number result = {0};
    if (type->bits == 64)
        result.f64 = value;
    else if (isnan(value))
        return type->mask >> 1;
    else if (type->bits == 32)
        result.f32 = (float)value;
    else
        result.f16 = (_Float16)value;
    return result.bits;
}

static uint64_t finish(const ptx_instruction *at, double value, bool flushes) {
    if (HAS(sat)) value = value > 0 ? fmin(value, 1) : 0;
    uint64_t bits = ptx_float_bits(&at->type, value);
    return flushes ? flushed(&at->type, bits) : bits;
}

static double extreme(const ptx_instruction *at, double a, double b) {
    if (isnan(a) || isnan(b)) return HAS(NaN) ? NAN : isnan(a) ? b : a;
    bool a_is_least = a < b || (a == b && signbit(a));
    return a_is_least == (at->op == OP_min) ? a : b;
}

/* The fast divisions multiply by a rounded reciprocal, so that they are inexact as on a device. */
static double quotient(const ptx_instruction *at, double a, double b) {
    if (!HAS(approx) && !HAS(full)) return a / b;
    if (HAS(approx) && fabs(b) > 0x1p126) return a * copysign(0, b);
    int exponent = 0;
    float reciprocal = (float)(1 / frexp(b, &exponent));
    return ldexp(a * reciprocal, isfinite(b) ? -exponent : 0);
}

static bool is_of_class(const ptx_instruction *at, double a, uint64_t bits) {
    bool is_subnormal = a != 0 && to_double(&at->type, bits, true) == 0;
    if (HAS(finite) || HAS(infinite)) return HAS(finite) ? isfinite(a) : isinf(a);
    if (HAS(number) || HAS(notanumber)) return HAS(number) ? !isnan(a) : isnan(a);
    return HAS(subnormal) ? is_subnormal : isfinite(a) && !is_subnormal;
}

static uint64_t real(const ptx_instruction *at, uint64_t *in) {
    const ptx_type *type = &at->type;
    bool flushes = HAS(ftz);
    /* The approximate f64 forms that flush work on the upper word alone. */
    uint64_t kept = flushes && type->bits == 64 ? ~0ULL << 32 : ~0ULL;
    uint64_t sign = 1ULL << (type->bits - 1);
    /* With two types, as in add.f32.f16, every input but the last has the second. */
    double a = to_double(&at->from, in[0] & kept, flushes), result;
    double b = to_double(at->op == OP_fma ? &at->from : type, in[1], flushes);
    switch (at->op) {
    case OP_add: result = a + b; break;
    case OP_sub: result = a - b; break;
    case OP_mul: result = a * b; break;
    case OP_mad:
    case OP_fma:
        result = to_double(type, in[2], flushes);
        result = type->bits == 32 ? fmaf(a, b, result) : fma(a, b, result);
        break;
    case OP_div: result = quotient(at, a, b); break;
    case OP_min:
    case OP_max:
        result = extreme(at, a, b);
        if (at->count > 3) result = extreme(at, result, to_double(type, in[2], flushes));
        break;
    case OP_abs: result = fabs(a); break;
    case OP_neg: result = -a; break;
    case OP_rcp: result = 1 / a; break;
    case OP_sqrt: result = sqrt(a); break;
    case OP_rsqrt: result = 1 / sqrt(a); break;
    case OP_sin: result = sin(a); break;
    case OP_cos: result = cos(a); break;
    case OP_lg2: result = log2(a); break;
    case OP_ex2: result = exp2(a); break;
    case OP_tanh: result = tanh(a); break;
    case OP_copysign: return (in[0] & sign) | (in[1] & ~sign);
    case OP_testp: return is_of_class(at, a, in[0]);
    default:
        return predicates(at, a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED, in[2]);
    }
    return finish(at, result, flushes) & kept;
}

static uint64_t convert(const ptx_instruction *at, uint64_t *in) {
    const ptx_type *to = &at->type, *from = &at->from;
    if (!from->is_float) {
        uint64_t value = ptx_extend(from, in[0]);
        if (!to->is_float)
            return HAS(sat) ? saturate(to, exactly(from, value)) : ptx_extend(to, value);
        long double exact = from->sign ? (long double)(int64_t)value : (long double)value;
        return finish(at, to->bits == 32 ? (float)exact : (double)exact, false);
    }
    double value = to_double(from, in[0], HAS(ftz) && from->bits == 32);
    if (HAS(rni)) value = roundeven(value);
    if (HAS(rzi)) value = trunc(value);
    if (HAS(rmi)) value = floor(value);
    if (HAS(rpi)) value = ceil(value);
    if (to->lanes == 2)
        return finish(at, value, false) << 16 | finish(at, to_double(from, in[1], false), false);
    if (to->is_float) return finish(at, value, HAS(ftz) && to->bits == 32);
    if (!isnan(value)) return saturate(to, (__int128)fmax(-0x1p65, fmin(value, 0x1p65)));
    return from->bits == 64 || to->bits == 64 ? ptx_extend(to, 1ULL << (to->bits - 1)) : 0;
}

static uint64_t packed(const ptx_instruction *at, uint64_t *in) {
    ptx_compute *lane = at->type.is_float ? real : integer;
    int bits = at->type.bits;
    bool compares = at->op == OP_setp;
    uint64_t upper[5] = {in[0] >> bits, in[1] >> bits, compares ? in[2] : in[2] >> bits};
    uint64_t low = lane(at, in), high = lane(at, upper);
    return compares ? (low & 1) | high << 1 : (low & at->type.mask) | high << bits;
}

static ptx_compute *when_rounding_to_nearest(const ptx_instruction *at) {
    if (at->op == OP_cvt) return convert;
    return at->type.lanes == 2 ? packed : at->type.is_float ? real : integer;
}

static uint64_t directed(const ptx_instruction *at, uint64_t *in) {
    fesetround(HAS(rz) ? FE_TOWARDZERO : HAS(rm) ? FE_DOWNWARD : FE_UPWARD);
    volatile uint64_t result = when_rounding_to_nearest(at)(at, in);
    fesetround(FE_TONEAREST);
    return result;
}

ptx_compute *ptx_computation(const ptx_instruction *at, char how) {
    if (how == 'u') return untyped;
    if (!at->type.bits || how == (at->type.is_float ? 'i' : 'f')) return NULL;
    return at->modifiers & DIRECTED ? directed : when_rounding_to_nearest(at);
}

uint64_t ptx_update(const ptx_instruction *at, uint64_t old, uint64_t b, uint64_t c, bool flushes) {
    uint64_t mask = low_bits(at->type.bits * at->type.lanes);
    old &= mask;
    b &= mask;
    if (HAS(exch)) return b;
    if (HAS(cas)) return old == b ? c : old;
    if (HAS(inc)) return old >= b ? 0 : old + 1;
    if (HAS(dec)) return old == 0 || old > b ? b : old - 1;
    ptx_instruction step = {.type = at->type, .from = at->type, .modifiers = flushes ? M(ftz) : 0};
    step.op = HAS(add) ? OP_add : HAS(min) ? OP_min : HAS(max) ? OP_max : OP_xor;
    if (HAS(and) || HAS(or)) step.op = HAS(and) ? OP_and : OP_or;
    return when_rounding_to_nearest(&step)(&step, (uint64_t[5]){old, b});
}
