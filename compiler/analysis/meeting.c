/* Each pair of subscripts gives an equation, `sum of factor * unknown + rest = 0`. An unknown is a
 * symbol that varies, in one access or the other, or its difference between them. Factors, bounds
 * and the rest are invariant forms. For a[i * n + j] against itself, with j in 0..n:
 *
 *     n * di + dj = 0, where dj is from 1 - n to n - 1
 *
 * The equation has no solution if a common divisor of its factors does not divide the rest, or if
 * its least value is above zero or its greatest below. An unknown is zero if its factor is greater
 * than all the other terms together can be, as n is here. It is then put in, which leaves dj = 0.
 *
 * Once the distance on an axis is zero, whatever depends on that axis alone is the same in both
 * iterations, and the equations are solved again with fewer unknowns. */
#include "compiler/analysis/meeting.h"

#include <stdlib.h>

enum { MOST_UNKNOWNS = 4 * EJ_MAX_TERMS + 2 };

static int64_t gcd(int64_t a, int64_t b) {
    if (a == INT64_MIN || b == INT64_MIN) return 1;
    return b ? gcd(b, a % b) : llabs(a);
}

/* ---- Footprints ---- */

/* The form whose every factor, and constant, is the lesser or the greater of those in two forms. */
static const ej_affine *extreme(ej_algebra *algebra, const ej_affine *a, const ej_affine *b,
                                int sign) {
    const ej_affine *difference = ej_affine_add(algebra, EJ_I64, b, -1, a);
    if (!difference) return NULL;
    ej_term beyond[EJ_MAX_TERMS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < difference->term_count; i++)
        if ((difference->terms[i].factor > 0) == (sign > 0)) beyond[count++] = difference->terms[i];
    int64_t constant = (difference->constant > 0) == (sign > 0) ? difference->constant : 0;
    return ej_affine_add(algebra, EJ_I64, a, 1,
                         ej_affine_sum(algebra, EJ_I64, constant, beyond, count));
}

static bool are_alike(ej_subscript a, ej_subscript b) {
    return a.low == b.low && a.high == b.high && a.step == b.step;
}

/* Replaces by its range each symbol that is new within an iteration, such as the `x[i] & 7` of
 * `8 * i + (x[i] & 7)`. Gives any value at all if one has no narrow range. */
static ej_subscript without_inner_symbols(const ej_nest *nest, ej_subscript own) {
    ej_algebra *algebra = ej_indices_algebra(nest->indices);
    const ej_affine *form = own.low;
    for (const ej_term *term = form->terms; own.low && term < form->terms + form->term_count;
         term++) {
        const ej_affine *symbol = term->symbol;
        if (!ej_nest_form_varies(symbol, nest) || ej_nest_axis_of(nest, symbol) >= 0 ||
            ej_affine_is_product(symbol))
            continue;
        ej_interval reach =
            ej_interval_multiply(symbol->range, (ej_interval){term->factor, term->factor});
        if (reach.least < -EJ_MOST_FACTOR || reach.most > EJ_MOST_FACTOR) return (ej_subscript){0};
        own.low = ej_affine_add(algebra, EJ_I64,
                                ej_affine_add(algebra, EJ_I64, own.low, -term->factor, symbol), 1,
                                ej_affine_constant(algebra, EJ_I64, reach.least));
        own.high = ej_affine_add(algebra, EJ_I64,
                                 ej_affine_add(algebra, EJ_I64, own.high, -term->factor, symbol), 1,
                                 ej_affine_constant(algebra, EJ_I64, reach.most));
        own.step = gcd(own.step, term->factor);
    }
    return own.high ? own : (ej_subscript){0};
}

static ej_subscript join_alike(const ej_nest *nest, ej_subscript a, ej_subscript b) {
    if (are_alike(a, b)) return a;
    if (!a.low || !b.low) return (ej_subscript){0};
    ej_algebra *algebra = ej_indices_algebra(nest->indices);
    int64_t apart = (int64_t)((uint64_t)a.low->constant - (uint64_t)b.low->constant);
    ej_subscript both = {extreme(algebra, a.low, b.low, -1), extreme(algebra, a.high, b.high, 1),
                         gcd(gcd(a.step, b.step), apart)};
    const ej_affine *width = ej_affine_add(algebra, EJ_I64, both.high, -1, both.low);
    return width && !ej_nest_form_varies(width, nest) ? both : (ej_subscript){0};
}

static ej_subscript join(const ej_nest *nest, ej_subscript a, ej_subscript b) {
    ej_subscript both = join_alike(nest, a, b);
    if (both.low || !a.low || !b.low) return both;
    return join_alike(nest, without_inner_symbols(nest, a), without_inner_symbols(nest, b));
}

ej_footprint ej_footprint_join(const ej_nest *nest, ej_footprint a, ej_footprint b,
                               const ej_domain *whole, ej_arena *arena) {
    ej_footprint both = {a.subscripts, a.rank == b.rank ? a.rank : 0,
                         ej_domains_are_equal(a.domain, b.domain, nest->axes) ? a.domain : whole};
    ej_subscript joined[EJ_MAX_AXES + 1];
    bool differs = false;
    for (uint32_t i = 0; i < both.rank; i++) {
        joined[i] = join(nest, a.subscripts[i], b.subscripts[i]);
        differs |= !are_alike(joined[i], a.subscripts[i]);
    }
    if (differs) both.subscripts = ej_arena_copy(arena, joined, both.rank * sizeof *joined);
    return both;
}

/* ---- Distances ---- */

ej_distance ej_distance_any(void) {
    ej_distance any;
    for (uint32_t axis = 0; axis < EJ_MAX_AXES; axis++)
        any.axes[axis] = (ej_interval){INT64_MIN, INT64_MAX};
    return any;
}

uint32_t ej_distance_axes(const ej_distance *distance, uint32_t axes) {
    uint32_t bits = 0;
    for (uint32_t axis = 0; axis < EJ_MIN(axes, EJ_MAX_AXES); axis++)
        bits |= (uint32_t)(distance->axes[axis].least || distance->axes[axis].most) << axis;
    return bits;
}

/* Gives false if nothing is left. */
static bool intersect(ej_interval *interval, ej_interval other) {
    *interval =
        (ej_interval){EJ_MAX(interval->least, other.least), EJ_MIN(interval->most, other.most)};
    return interval->least <= interval->most;
}

/* ---- Equations ---- */

typedef struct {
    const ej_affine *symbol; /* NULL for a choice among the forms of a subscript */
    const ej_affine *factor;
    int side; /* 0 or 1 for the symbol's value in that access; BOTH for the second less the first */
    ej_bounds bounds;
} unknown;

enum { BOTH = 2 };

typedef struct {
    unknown unknowns[MOST_UNKNOWNS];
    uint32_t count;
    const ej_affine *rest; /* NULL if the equation says nothing */
} equation;

typedef struct {
    ej_nest nest;
    ej_algebra *algebra;
    const ej_domain *domains[2];
    ej_distance *distance;
    /* Symbols other than counters that are known to be equal in the two accesses. */
    const ej_affine *equal[EJ_MAX_TERMS];
    uint32_t equal_count;
} solver;

static const ej_affine *number(const solver *s, int64_t value) {
    return ej_affine_constant(s->algebra, EJ_I64, value);
}

static const ej_affine *add(const solver *s, const ej_affine *a, int64_t factor,
                            const ej_affine *b) {
    return ej_affine_add(s->algebra, EJ_I64, a, factor, b);
}

static const ej_affine *multiply(const solver *s, const ej_affine *a, const ej_affine *b) {
    return ej_affine_multiply(s->algebra, EJ_I64, a, b);
}

static bool is_invariant(const solver *s, const ej_affine *form) {
    return form && !ej_nest_form_varies(form, &s->nest);
}

/* A bound too large to compute with safely is no bound. */
static const ej_affine *bound_at(const solver *s, int64_t value) {
    return value >= INT32_MIN && value <= UINT32_MAX ? number(s, value) : NULL;
}

static ej_bounds bounds_of(const solver *s, const ej_affine *symbol, int side) {
    int axis = ej_nest_axis_of(&s->nest, symbol);
    if (axis >= 0) return s->domains[side]->bounds[axis];
    ej_bounds found = {0};
    if (symbol->op == EJ_OP_INDEX) found = ej_counter_bounds(s->algebra, symbol);
    if (symbol->op == EJ_OP_MOD && symbol->operands[1]->range.least >= 0)
        found.most = add(s, symbol->operands[1], -1, number(s, 1));
    return (ej_bounds){is_invariant(s, found.least) ? found.least
                                                    : bound_at(s, symbol->range.least),
                       is_invariant(s, found.most) ? found.most : bound_at(s, symbol->range.most)};
}

static void add_unknown(const solver *s, equation *e, const ej_affine *symbol,
                        const ej_affine *factor, int side) {
    for (unknown *each = e->unknowns; each < e->unknowns + e->count; each++) {
        if (each->symbol != symbol || each->side != side) continue;
        each->factor = add(s, each->factor, 1, factor); /* as for n * i + 2 * i */
        return;
    }
    e->unknowns[e->count++] = (unknown){symbol, factor, side, bounds_of(s, symbol, side)};
}

static void add_choice(const solver *s, equation *e, const ej_affine *factor, int64_t most) {
    e->unknowns[e->count++] = (unknown){NULL, factor, BOTH, {number(s, 0), bound_at(s, most)}};
}

/* Adds the second access's subscript, or subtracts the first's. */
static void add_side(const solver *s, equation *e, ej_subscript subscript, int side) {
    int64_t sign = side ? 1 : -1;
    const ej_affine *low = subscript.low;
    e->rest = add(s, e->rest, sign, number(s, low->constant));
    for (const ej_term *term = low->terms; term < low->terms + low->term_count; term++) {
        const ej_affine *factor,
            *symbol = ej_term_split(s->algebra, *term, ej_nest_form_varies, &s->nest, &factor);
        if (llabs(term->factor / 2) > EJ_MOST_FACTOR / 2 && symbol) e->rest = NULL;
        if (symbol)
            add_unknown(s, e, symbol, add(s, number(s, 0), sign, factor), side);
        else
            e->rest = add(s, e->rest, sign * term->factor, term->symbol);
    }
    if (subscript.high == low) return;
    const ej_affine *width = add(s, subscript.high, -1, low);
    for (uint32_t i = 0; i < width->term_count; i++)
        add_choice(s, e, add(s, number(s, 0), sign, width->terms[i].symbol),
                   width->terms[i].factor);
    if (width->constant)
        add_choice(s, e, number(s, sign * subscript.step), width->constant / subscript.step);
}

static void remove_unknown(equation *e, unknown *which) { *which = e->unknowns[--e->count]; }

/* A symbol with the same factor on both sides counts only by its difference. */
static void pair_up(const solver *s, equation *e) {
    for (unknown *first = e->unknowns; first < e->unknowns + e->count; first++) {
        for (unknown *second = first + 1; first->side == 0 && second < e->unknowns + e->count;
             second++) {
            if (second->side != 1 || second->symbol != first->symbol || !second->factor ||
                add(s, first->factor, 1, second->factor) != number(s, 0))
                continue;
            *first = (unknown){first->symbol,
                               second->factor,
                               BOTH,
                               {add(s, second->bounds.least, -1, first->bounds.most),
                                add(s, second->bounds.most, -1, first->bounds.least)}};
            remove_unknown(e, second);
        }
    }
}

/* ---- The ranges of invariant forms ---- */

/* A loop that runs has `end > begin`. So where 0..n runs, n is at least 1. */
static void raise_by_counter(const ej_affine *counter, const ej_affine *symbol,
                             ej_interval *range) {
    const ej_affine *begin = counter->operands[0], *end = counter->operands[1];
    if (end->term_count != 1 || end->terms->symbol != symbol || end->terms->factor != 1) return;
    ej_interval past_begin = ej_interval_add(begin->range, (ej_interval){1, 1});
    int64_t least =
        ej_interval_add(past_begin, (ej_interval){-end->constant, -end->constant}).least;
    range->least = EJ_MAX(range->least, least);
}

typedef struct {
    const ej_affine *counters[MOST_UNKNOWNS]; /* whose loops are known to run */
    uint32_t count;
} known_loops;

static ej_interval range_of_symbol(const known_loops *known, const ej_affine *symbol) {
    ej_interval range = symbol->range;
    for (uint32_t i = 0; i < known->count; i++)
        raise_by_counter(known->counters[i], symbol, &range);
    if (!ej_affine_is_product(symbol)) return range;
    ej_interval product = {1, 1};
    for (uint32_t i = 0; i < symbol->operand_count; i++)
        product = ej_interval_multiply(product, range_of_symbol(known, symbol->operands[i]));
    intersect(&range, product);
    return range;
}

static ej_interval range_of(const known_loops *known, const ej_affine *form) {
    if (!form) return (ej_interval){INT64_MIN, INT64_MAX};
    ej_interval range = {form->constant, form->constant};
    for (const ej_term *term = form->terms; term < form->terms + form->term_count; term++)
        range =
            ej_interval_add(range, ej_interval_multiply((ej_interval){term->factor, term->factor},
                                                        range_of_symbol(known, term->symbol)));
    for (uint32_t i = 0; i < known->count; i++) { /* and where 0..n - k runs, so is n - k */
        const ej_affine *begin = known->counters[i]->operands[0],
                        *end = known->counters[i]->operands[1];
        if (!ej_affine_is_constant(begin) || !ej_affine_same_terms(form, end)) continue;
        __int128 least = (__int128)begin->constant + 1 + form->constant - end->constant;
        if (least > range.least && least < range.most) range.least = (int64_t)least;
    }
    return range;
}

/* ---- Solving ---- */

static bool has_divisor_gap(const equation *e) {
    int64_t divisor = 0;
    for (uint32_t i = 0; i <= e->count; i++) {
        const ej_affine *form = i < e->count ? e->unknowns[i].factor : e->rest;
        if (!form) return false;
        if (i < e->count) divisor = gcd(divisor, form->constant);
        for (uint32_t k = 0; k < form->term_count; k++)
            divisor = gcd(divisor, form->terms[k].factor);
    }
    return divisor ? e->rest->constant % divisor : e->rest->constant;
}

/* A product of constants that would overflow is no bound. */
static const ej_affine *scale(const solver *s, const ej_affine *factor, const ej_affine *bound) {
    if (!bound || !bound_at(s, bound->constant) || !bound_at(s, factor->constant)) return NULL;
    return llabs(factor->constant) > EJ_MOST_FACTOR && bound->constant / 65536
               ? NULL
               : multiply(s, factor, bound);
}

/* The least and the greatest value of `factor * unknown`. */
static ej_bounds extent_of(const solver *s, const known_loops *known, const unknown *u) {
    ej_interval sign = range_of(known, u->factor);
    if (sign.least < 0 && sign.most > 0) return (ej_bounds){0};
    const ej_affine *at_least = scale(s, u->factor, u->bounds.least),
                    *at_most = scale(s, u->factor, u->bounds.most);
    return sign.least >= 0 ? (ej_bounds){at_least, at_most} : (ej_bounds){at_most, at_least};
}

/* Of the equation's left side, without the term of one unknown. */
static ej_bounds extent_without(const solver *s, const equation *e, const ej_bounds *extents,
                                uint32_t left_out) {
    ej_bounds sum = {e->rest, e->rest};
    for (uint32_t i = 0; i < e->count; i++)
        if (i != left_out)
            sum = (ej_bounds){add(s, sum.least, 1, extents[i].least),
                              add(s, sum.most, 1, extents[i].most)};
    return sum;
}

/* The values of x for which `factor * x + others` can be zero. */
static ej_interval solutions(const solver *s, const known_loops *known, const ej_affine *factor,
                             ej_bounds others) {
    ej_interval sign = range_of(known, factor), found = {INT64_MIN, INT64_MAX};
    if (sign.most < 0)
        return solutions(s, known, add(s, number(s, 0), -1, factor),
                         (ej_bounds){add(s, number(s, 0), -1, others.most),
                                     add(s, number(s, 0), -1, others.least)});
    if (sign.least <= 0) return found;
    if (ej_affine_is_constant(factor)) {
        int64_t least = range_of(known, others.least).least,
                most = range_of(known, others.most).most;
        if (most != INT64_MAX) found.least = -ej_divide_down(most, factor->constant);
        if (least != INT64_MIN) found.most = ej_divide_down(-least, factor->constant);
        return found;
    }
    if (range_of(known, add(s, factor, -1, others.most)).least > 0) found.least = 0;
    if (range_of(known, add(s, factor, 1, others.least)).least > 0) found.most = 0;
    return found;
}

/* How many times a factor that is not a constant is in the rest, as n is once in `(k + 1) * n`. */
static int64_t multiples_in(const ej_affine *rest, const ej_affine *factor) {
    for (uint32_t i = 0; factor && factor->term_count && i < rest->term_count; i++) {
        ej_term own = rest->terms[i];
        if (own.symbol == factor->terms->symbol && llabs(own.factor / 2) < EJ_MOST_FACTOR)
            return own.factor / factor->terms->factor;
    }
    return 0;
}

static void put_in(solver *s, equation *e, unknown *u, int64_t value) {
    bool is_equal = u->symbol && u->side == BOTH && !value && u->symbol->op != EJ_OP_INDEX;
    for (uint32_t i = 0; i < s->equal_count; i++) is_equal &= s->equal[i] != u->symbol;
    if (is_equal && s->equal_count < EJ_COUNT_OF(s->equal)) s->equal[s->equal_count++] = u->symbol;
    e->rest = add(s, e->rest, value, u->factor);
    remove_unknown(e, u);
}

/* The distance that an unknown is, or NULL. */
static ej_interval *distance_of(const solver *s, const unknown *u) {
    int axis = u->symbol && u->side == BOTH ? ej_nest_axis_of(&s->nest, u->symbol) : -1;
    return axis < 0 ? NULL : &s->distance->axes[axis];
}

typedef enum { NO_SOLUTION, FOUND_ONE, FOUND_NO_MORE } progress;

/* Looks for an unknown that has one possible value, and puts that in. */
static progress eliminate(solver *s, equation *e, const known_loops *known) {
    if (has_divisor_gap(e)) return NO_SOLUTION;
    ej_bounds extents[MOST_UNKNOWNS];
    for (uint32_t i = 0; i < e->count; i++) extents[i] = extent_of(s, known, &e->unknowns[i]);
    ej_bounds all = extent_without(s, e, extents, e->count);
    if (range_of(known, all.least).least > 0 || range_of(known, all.most).most < 0)
        return NO_SOLUTION;
    for (unknown *u = e->unknowns; u < e->unknowns + e->count; u++) {
        int64_t shift = -multiples_in(e->rest, u->factor);
        ej_bounds others = extent_without(s, e, extents, (uint32_t)(u - e->unknowns));
        if (shift)
            others = (ej_bounds){add(s, others.least, shift, u->factor),
                                 add(s, others.most, shift, u->factor)};
        ej_interval own =
            ej_interval_add(solutions(s, known, u->factor, others), (ej_interval){shift, shift});
        ej_interval *distance = distance_of(s, u);
        if (!intersect(&own, (ej_interval){range_of(known, u->bounds.least).least,
                                           range_of(known, u->bounds.most).most}) ||
            (distance && !intersect(distance, own)))
            return NO_SOLUTION;
        if (distance) own = *distance;
        if (own.least != own.most) continue;
        put_in(s, e, u, own.least);
        return FOUND_ONE;
    }
    return FOUND_NO_MORE;
}

/* Most subscripts are a constant, or a counter or a computed index plus one, and the two have the
 * same terms. Gives FOUND_NO_MORE for any others. */
static progress solve_simple(solver *s, ej_subscript a, ej_subscript b) {
    if (a.low != a.high || b.low != b.high || !ej_affine_same_terms(a.low, b.low))
        return FOUND_NO_MORE;
    if (is_invariant(s, a.low)) return a.low == b.low ? FOUND_ONE : NO_SOLUTION;
    int axis = ej_nest_axis_of(&s->nest, a.low->terms->symbol);
    if (a.low != b.low || a.low->term_count > 1 || a.low->terms->factor != 1 || axis < 0 ||
        s->domains[0] != s->domains[1])
        return FOUND_NO_MORE;
    return intersect(&s->distance->axes[axis], (ej_interval){0, 0}) ? FOUND_ONE : NO_SOLUTION;
}

/* `t % 2` and `(t + 1) % 2` are the two halves of a double buffer. */
static bool are_other_remainders(const solver *s, ej_subscript a, ej_subscript b) {
    if (a.low != a.high || b.low != b.high || a.low->term_count != 1 || b.low->term_count != 1 ||
        a.low->constant != b.low->constant || a.low->terms->factor != b.low->terms->factor)
        return false;
    const ej_affine *x = a.low->terms->symbol, *y = b.low->terms->symbol;
    if (x->node || y->node || x->op != y->op || (x->op != EJ_OP_MOD && x->op != EJ_OP_AND) ||
        !is_invariant(s, x) || x->operands[1] != y->operands[1] ||
        !ej_affine_is_constant(x->operands[1]) ||
        !ej_affine_same_terms(x->operands[0], y->operands[0]))
        return false;
    uint64_t modulus = (uint64_t)x->operands[1]->constant + (x->op == EJ_OP_AND);
    bool is_remainder =
        modulus && modulus <= INT32_MAX && (x->op == EJ_OP_MOD || !(modulus & (modulus - 1)));
    return is_remainder &&
           add(s, number(s, x->operands[0]->constant), -1, number(s, y->operands[0]->constant))
                   ->constant %
               (int64_t)modulus;
}

/* Gives false if two subscripts cannot be equal. */
static bool solve(solver *s, ej_subscript a, ej_subscript b) {
    if (!a.low || !b.low) return true;
    if (are_other_remainders(s, a, b)) return false;
    progress made = solve_simple(s, a, b);
    if (made != FOUND_NO_MORE) return made == FOUND_ONE;
    equation e;
    e.count = 0;
    e.rest = number(s, 0);
    add_side(s, &e, a, 0);
    add_side(s, &e, b, 1);
    pair_up(s, &e);
    known_loops known;
    known.count = 0;
    for (uint32_t i = 0; i < e.count; i++)
        if (e.unknowns[i].symbol && e.unknowns[i].symbol->op == EJ_OP_INDEX)
            known.counters[known.count++] = e.unknowns[i].symbol;
    do made = e.rest ? eliminate(s, &e, &known) : FOUND_NO_MORE;
    while (made == FOUND_ONE);
    return made != NO_SOLUTION;
}

/* The operand that is equal in both accesses, given that this symbol is; or NULL. A widened value,
 * `x ^ k`, and `x // k` together with `x % k` each tell x. */
static const ej_affine *told_operand(const solver *s, const ej_affine *symbol) {
    const ej_affine *const *operands = symbol->operands;
    if (symbol->node || symbol->op == EJ_OP_LOAD ||
        (operands[0]->type != EJ_I32 && operands[0]->type != EJ_I64))
        return NULL;
    if (symbol->op == EJ_OP_CAST) return symbol->type == EJ_I64 ? operands[0] : NULL;
    if (symbol->operand_count != 2 || !is_invariant(s, operands[1])) return NULL;
    for (uint32_t i = 0; symbol->op == EJ_OP_FLOORDIV && i < s->equal_count; i++)
        if (s->equal[i]->op == EJ_OP_MOD && s->equal[i]->operands[0] == operands[0] &&
            s->equal[i]->operands[1] == operands[1])
            return operands[0];
    return symbol->op == EJ_OP_XOR ? operands[0] : NULL;
}

/* The first symbol that varies and is in both forms, with its factors. */
static bool find_common_term(const solver *s, const ej_affine *a, const ej_affine *b,
                             int64_t factors[2]) {
    enum { MOST_FACTOR = 1 << 12 }; /* so that a product with an index cannot overflow */
    for (const ej_term *x = a->terms; x < a->terms + a->term_count; x++)
        for (const ej_term *y = b->terms; y < b->terms + b->term_count; y++) {
            if (x->symbol != y->symbol || is_invariant(s, x->symbol)) continue;
            factors[0] = x->factor;
            factors[1] = y->factor;
            return llabs(x->factor / 2) < MOST_FACTOR && llabs(y->factor / 2) < MOST_FACTOR;
        }
    return false;
}

/* Neither subscript of a[i + j, i - j] tells an iteration, but their difference tells j. So two
 * that have a symbol in common give a further equation, in which that symbol cancels. */
static bool solve_coupled(solver *s, const ej_footprint sides[2], uint32_t first, uint32_t second) {
    ej_subscript combined[2];
    int64_t factors[2];
    for (int side = 0; side < 2; side++) {
        ej_subscript p = sides[side].subscripts[first], q = sides[side].subscripts[second];
        if (!p.low || !q.low || p.low != p.high || q.low != q.high ||
            (!side && !find_common_term(s, p.low, q.low, factors)))
            return true;
        const ej_affine *form = add(s, add(s, number(s, 0), factors[1], p.low), -factors[0], q.low);
        combined[side] = (ej_subscript){form, form};
    }
    return solve(s, combined[0], combined[1]);
}

static bool solve_all(solver *s, ej_footprint a, ej_footprint b) {
    s->equal_count = 0;
    for (uint32_t i = 0; a.rank == b.rank && i < a.rank; i++)
        if (!solve(s, a.subscripts[i], b.subscripts[i])) return false;
    for (uint32_t i = 1; a.rank == b.rank && i < a.rank; i++)
        for (uint32_t k = 0; k < i; k++)
            if (!solve_coupled(s, (ej_footprint[]){a, b}, k, i)) return false;
    for (uint32_t i = 0; i < s->equal_count; i++) {
        const ej_affine *told = ej_affine_retype(s->algebra, EJ_I64, told_operand(s, s->equal[i]));
        if (!solve(s, (ej_subscript){told, told}, (ej_subscript){told, told})) return false;
    }
    return true;
}

/* The distances between two domains, where their bounds are a constant apart. */
static bool limit_by_domains(solver *s) {
    for (uint32_t axis = 0; axis < s->nest.axes; axis++) {
        ej_bounds a = s->domains[0]->bounds[axis], b = s->domains[1]->bounds[axis];
        ej_interval apart = {INT64_MIN, INT64_MAX};
        if (b.least && a.most && ej_affine_same_terms(b.least, a.most))
            apart.least = add(s, b.least, -1, a.most)->constant;
        if (b.most && a.least && ej_affine_same_terms(b.most, a.least))
            apart.most = add(s, b.most, -1, a.least)->constant;
        if (!intersect(&s->distance->axes[axis], apart)) return false;
    }
    return true;
}

bool ej_may_meet(const ej_nest *nest, ej_footprint a, ej_footprint b, ej_distance *distance) {
    solver s = {*nest, ej_indices_algebra(nest->indices), {a.domain, b.domain}, distance};
    if (!limit_by_domains(&s)) return false;
    for (;;) {
        if (!solve_all(&s, a, b)) return false;
        uint32_t still_free = ej_distance_axes(distance, nest->axes);
        if (still_free == s.nest.free_axes) return true;
        s.nest.free_axes = still_free;
    }
}
