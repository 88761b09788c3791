#include "compiler/analysis/domain.h"

#include <stdlib.h>

/* A condition is a graph in which parts repeat, so only so many of them are looked at. The rest
 * count as guards. */
enum { MOST_TESTS = 64 };

/* A greater multiple of a counter is likely to be part of a hash, which wraps. */
enum { MOST_STEP = 1024 };
enum { MOST_SKIPPED = 128 }; /* iterations, by a test that only keeps an index in bounds */

ej_nest ej_nest_of(ej_indices *indices, const ej_node *loop) {
    uint32_t axes = ej_for_axes(loop);
    return (ej_nest){indices, loop, axes, ej_indices_depth(indices, loop), (1u << axes) - 1};
}

bool ej_nest_varies(const ej_nest *nest, ej_variation variation) {
    if (variation.level != 2 * nest->depth) return variation.level > 2 * nest->depth;
    return nest->depth == 1 ? variation.counters & nest->free_axes : nest->free_axes;
}

bool ej_nest_form_varies(const ej_affine *form, const void *nest) {
    return ej_nest_varies(nest, form->variation);
}

int ej_nest_axis_of(const ej_nest *nest, const ej_affine *symbol) {
    return symbol->op == EJ_OP_INDEX && symbol->node->target == nest->loop ? (int)symbol->node->axis
                                                                           : -1;
}

ej_bounds ej_counter_bounds(ej_algebra *algebra, const ej_affine *counter) {
    const ej_affine *one = ej_affine_constant(algebra, EJ_I64, 1);
    return (ej_bounds){ej_affine_retype(algebra, EJ_I64, counter->operands[0]),
                       ej_affine_add(algebra, EJ_I64, counter->operands[1], -1, one)};
}

ej_domain ej_domain_whole(const ej_nest *nest) {
    ej_domain domain = {0};
    for (uint32_t axis = 0; axis < nest->axes; axis++)
        domain.bounds[axis] =
            ej_counter_bounds(ej_indices_algebra(nest->indices),
                              ej_indices_form(nest->indices, ej_for_index(nest->loop, axis)));
    return domain;
}

bool ej_domains_are_equal(const ej_domain *a, const ej_domain *b, uint32_t axes) {
    for (uint32_t axis = 0; axis < axes; axis++)
        if (a->bounds[axis].least != b->bounds[axis].least ||
            a->bounds[axis].most != b->bounds[axis].most)
            return false;
    return a->is_guarded == b->is_guarded && a->patterns == b->patterns;
}

bool ej_domain_pins(const ej_domain *domain, uint32_t axis) {
    ej_bounds own = domain->bounds[axis];
    return own.least && own.most && ej_affine_same_terms(own.least, own.most) &&
           own.least->constant >= own.most->constant;
}

typedef struct {
    ej_domain *domain;
    const ej_nest *nest;
    ej_algebra *algebra;
    uint32_t tests;
} narrowing;

/* Either bound is right. The new one is kept unless it is known to be no tighter. */
static void tighten(const ej_affine **bound, const ej_affine *other, int direction) {
    if (!other) return;
    bool is_looser = *bound && ej_affine_same_terms(*bound, other) &&
                     (direction > 0 ? other->constant <= (*bound)->constant
                                    : other->constant >= (*bound)->constant);
    if (!is_looser) *bound = other;
}

/* The op that holds when `op` does not. */
static ej_op negated(ej_op op) {
    static const ej_op others[EJ_OP_COUNT] = {[EJ_OP_EQ] = EJ_OP_NE, [EJ_OP_NE] = EJ_OP_EQ,
                                              [EJ_OP_LT] = EJ_OP_GE, [EJ_OP_LE] = EJ_OP_GT,
                                              [EJ_OP_GT] = EJ_OP_LE, [EJ_OP_GE] = EJ_OP_LT};
    return others[op];
}

/* Whether one side of a comparison has its value as a whole number. In a loop up to n, so has n
 * - 1. */
static bool is_exact(const ej_affine *side, const ej_affine *counter) {
    const ej_affine *end = counter->operands[1];
    return !side->may_wrap || (ej_affine_same_terms(side, end) && side->constant <= end->constant &&
                               counter->range.least + side->constant - end->constant > INT32_MIN &&
                               counter->type == EJ_I32);
}

static const ej_affine *divide(ej_algebra *algebra, const ej_affine *form, int64_t divisor) {
    if (divisor == 1) return form;
    if (ej_affine_is_constant(form))
        return ej_affine_constant(algebra, EJ_I64, ej_divide_down(form->constant, divisor));
    return ej_affine_apply(
        algebra, EJ_OP_FLOORDIV, EJ_I64,
        (const ej_affine *[]){form, ej_affine_constant(algebra, EJ_I64, divisor)}, 2);
}

/* Gives false unless it compares a multiple of a counter, plus invariants, with an invariant. */
static bool narrow_by_comparison(const narrowing *n, const ej_affine *test, bool holds) {
    const ej_affine *left = test->operands[0], *right = test->operands[1];
    if (left->type != EJ_I32 && left->type != EJ_I64) return false;
    const ej_affine *difference = ej_affine_add(n->algebra, EJ_I64, left, -1, right);
    const ej_term *counter = NULL;
    for (uint32_t i = 0; difference && i < difference->term_count; i++) {
        if (!ej_nest_form_varies(difference->terms[i].symbol, n->nest)) continue;
        if (counter) return false;
        counter = &difference->terms[i];
    }
    int axis = counter ? ej_nest_axis_of(n->nest, counter->symbol) : -1;
    if (axis < 0 || counter->factor < -MOST_STEP || counter->factor > MOST_STEP) return false;

    /* The test is now `sign * (step * counter - scaled) op 0`. */
    ej_op op = holds ? test->op : negated(test->op);
    int64_t step = llabs(counter->factor), sign = counter->factor / step;
    const ej_affine *scaled =
        ej_affine_add(n->algebra, EJ_I64,
                      ej_affine_sum(n->algebra, EJ_I64, 0, &(ej_term){counter->symbol, step}, 1),
                      -sign, difference);
    if (!scaled) return false;
    const ej_affine *limit = divide(n->algebra, scaled, step);
    ej_bounds *bounds = &n->domain->bounds[axis];
    if (op == EJ_OP_EQ) *bounds = (ej_bounds){limit, limit};
    if (op == EJ_OP_EQ || op == EJ_OP_NE) return true;
    int direction = (op == EJ_OP_GT || op == EJ_OP_GE) == (sign > 0) ? 1 : -1;
    /* Such a test gives no bound. It is no guard either, unless it may skip much of the loop's
     * start, past 0. */
    if (step > 1 || !is_exact(left, counter->symbol) || !is_exact(right, counter->symbol)) {
        const ej_affine *skipped =
            ej_affine_add(n->algebra, EJ_I64, scaled, -step, counter->symbol->operands[0]);
        return direction < 0 || scaled->range.most <= MOST_SKIPPED * step ||
               (skipped && skipped->range.most <= MOST_SKIPPED * step);
    }
    if (op == EJ_OP_LT || op == EJ_OP_GT)
        limit = ej_affine_add(n->algebra, EJ_I64, limit, direction,
                              ej_affine_constant(n->algebra, EJ_I64, 1));
    if (!ej_domain_pins(n->domain, (uint32_t)axis))
        tighten(direction > 0 ? &bounds->least : &bounds->most, limit, direction);
    return true;
}

static bool is_constant(const ej_affine *form, int64_t value) {
    return ej_affine_is_constant(form) && form->constant == value;
}

static void narrow(narrowing *n, const ej_affine *condition, bool holds);

/* Gives false unless the condition can be taken apart. Any integer holds if it is not zero. */
static bool narrow_by_parts(narrowing *n, const ej_affine *condition, bool holds) {
    const ej_affine *const *parts = condition->operands;
    if (!ej_affine_is_symbol(condition) || !condition->operand_count) return false;
    ej_op op = condition->op;
    if (op == EJ_OP_VAR ||
        (op == EJ_OP_CAST && (condition->type == EJ_U1 || parts[0]->type == EJ_U1))) {
        narrow(n, parts[0], holds);
    } else if (condition->type == EJ_U1 && op == EJ_OP_NOT) {
        narrow(n, parts[0], !holds);
    } else if (condition->type == EJ_U1 && op == (holds ? EJ_OP_AND : EJ_OP_OR)) {
        narrow(n, parts[0], holds);
        narrow(n, parts[1], holds);
    } else if (op == EJ_OP_SELECT &&
               is_constant(parts[holds ? 2 : 1], !holds)) { /* `and` or `or` */
        narrow(n, parts[0], holds);
        narrow(n, parts[holds ? 1 : 2], holds);
    } else {
        return ej_op_has(op, EJ_COMPARES) && narrow_by_comparison(n, condition, holds);
    }
    return true;
}

static void narrow(narrowing *n, const ej_affine *condition, bool holds) {
    if (condition && !ej_nest_form_varies(condition, n->nest)) return; /* all pass it, or none */
    if (condition && n->tests++ < MOST_TESTS && narrow_by_parts(n, condition, holds)) return;
    n->domain->is_guarded = true;
    for (uint32_t axis = 0; condition && !condition->variation.is_from_data && axis < n->nest->axes;
         axis++)
        if (condition->variation.counters & ej_counter_bit(n->nest->depth, axis))
            n->domain->patterns |= 1u << axis;
}

void ej_domain_narrow(ej_domain *domain, const ej_nest *nest, const ej_affine *condition,
                      bool holds) {
    narrow(&(narrowing){domain, nest, ej_indices_algebra(nest->indices)}, condition, holds);
}
