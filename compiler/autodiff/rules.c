/* The derivative of each operation. Every operation is scalar, so one rule serves both modes.
 *
 * A seed of zero gives zero, even where the slope is infinite or NaN. That keeps a value which the
 * kernel discards out of the gradient, as `p * log(p)` is in `select(p > 0, p * log(p), 0)`. */
#include <math.h>

#include "compiler/autodiff/ad.h"

typedef struct {
    const ej_cursor *at;
    ej_node *a, *b, *result; /* the last two operands of a select */
    ej_node *condition, *seed;
    bool is_guarded;
} terms;

#define OP1(op, x) EJ_APPEND(t->at, EJ_OP_##op, t->result->type, x)
#define OP2(op, x, y) ej_ad_binary(t->at, EJ_OP_##op, x, y)
#define PICK(test, x, y) EJ_APPEND(t->at, EJ_OP_SELECT, t->result->type, test, x, y)
#define NUMBER(value) ej_const_float(t->at->module, t->result->type, value)
#define TIMES(x) times(t, x)
#define OVER(x) OP2(DIV, SEED, x)
#define ONLY_IF(test) PICK(test, SEED, NUMBER(0))
#define UNLESS(test) PICK(test, NUMBER(0), SEED)
#define SQUARE(x) OP2(MUL, x, x)
#define A t->a
#define B t->b
#define RESULT t->result
#define SEED t->seed

static ej_node *zero_with_seed(const terms *t, ej_node *value) {
    return PICK(OP2(EQ, SEED, NUMBER(0)), NUMBER(0), value);
}

static bool is_finite_constant(const ej_node *node) {
    return ej_node_is_const(node) && isfinite(node->real);
}

/* The guard goes on the slope, so that the product can still be fused with the sum it goes into. */
static ej_node *times(const terms *t, ej_node *slope) {
    bool is_safe = !t->is_guarded || is_finite_constant(slope);
    return OP2(MUL, SEED, is_safe ? slope : zero_with_seed(t, slope));
}

static ej_node *times_sign(const terms *t) {
    ej_node *below = PICK(OP2(LT, A, NUMBER(0)), OP1(NEG, SEED), NUMBER(0));
    return PICK(OP2(GT, A, NUMBER(0)), SEED, below);
}

static ej_node *over_radius_squared(const terms *t, ej_node *side) {
    ej_node *square = SQUARE(A);
    return TIMES(OP2(DIV, side, OP2(ADD, square, SQUARE(B))));
}

/* clang-format off */
/* X(op, whether it divides the seed, by the first operand, by the second). Where `min` or `max`
 * meets a tie, the second operand gets it all. */
#define RULES(X) \
    X(ADD,     false, SEED, SEED) \
    X(SUB,     false, SEED, OP1(NEG, SEED)) \
    X(MUL,     false, TIMES(B), TIMES(A)) \
    X(DIV,     true,  OVER(B), OP1(NEG, OP2(MUL, OVER(B), RESULT))) \
    X(RAW_DIV, true,  OVER(B), OP1(NEG, OP2(MUL, OVER(B), RESULT))) \
    X(RAW_MOD, false, SEED, TIMES(OP1(ROUND, OP2(DIV, OP2(SUB, RESULT, A), B)))) \
    X(MIN,     false, UNLESS(OP2(EQ, RESULT, B)), ONLY_IF(OP2(EQ, RESULT, B))) \
    X(MAX,     false, UNLESS(OP2(EQ, RESULT, B)), ONLY_IF(OP2(EQ, RESULT, B))) \
    X(SELECT,  false, ONLY_IF(t->condition), UNLESS(t->condition)) \
    X(NEG,     false, OP1(NEG, SEED), NULL) \
    X(ABS,     false, times_sign(t), NULL) \
    X(SQRT,    true,  OVER(OP2(ADD, RESULT, RESULT)), NULL) \
    X(RSQRT,   false, TIMES(OP2(MUL, OP2(MUL, SQUARE(RESULT), RESULT), NUMBER(-0.5))), NULL) \
    X(SIN,     false, TIMES(OP1(COS, A)), NULL) \
    X(COS,     false, OP1(NEG, TIMES(OP1(SIN, A))), NULL) \
    X(TAN,     false, TIMES(OP2(ADD, SQUARE(RESULT), NUMBER(1))), NULL) \
    X(ASIN,    true,  OVER(OP1(SQRT, OP2(SUB, NUMBER(1), SQUARE(A)))), NULL) \
    X(ACOS,    true,  OP1(NEG, OVER(OP1(SQRT, OP2(SUB, NUMBER(1), SQUARE(A))))), NULL) \
    X(ATAN2,   false, over_radius_squared(t, B), over_radius_squared(t, OP1(NEG, A))) \
    X(TANH,    false, TIMES(OP2(SUB, NUMBER(1), SQUARE(RESULT))), NULL) \
    X(EXP,     false, TIMES(RESULT), NULL) \
    X(LOG,     true,  OVER(A), NULL) \
    X(POW,     false, TIMES(OP2(MUL, B, OP2(POW, A, PICK(OP2(EQ, B, NUMBER(0)), B, OP2(SUB, B, NUMBER(1)))))), \
                      TIMES(OP2(MUL, RESULT, OP1(LOG, PICK(OP2(EQ, A, NUMBER(0)), NUMBER(1), A)))))
/* clang-format on */

#define AS_FUNCTION(op, divides, first, second)                \
    static ej_node *rule_##op(const terms *t, bool is_first) { \
        if (is_first) return first;                            \
        return second;                                         \
    }
RULES(AS_FUNCTION)

#define AS_ROW(op, divides, ...) [EJ_OP_##op] = {rule_##op, divides},
static const struct {
    ej_node *(*apply)(const terms *t, bool is_first);
    bool divides;
} rules[EJ_OP_COUNT] = {RULES(AS_ROW)};

/* ---- Hints ---- */

static bool is_source_of_hint(const ej_node *node, uint32_t operand) {
    uint32_t rows = ej_ad_factor_rows(node);
    if (ej_ad_is_factor(node)) return operand && operand <= rows * rows;
    return node->hint != EJ_HINT_ADDS || !operand || operand == 1 + node->component;
}

/* A factor depends on its matrix, but spectral.c has given that derivative to other nodes. */
static ej_node *apply_hint(const ej_cursor *at, const ej_node *node, uint32_t operand,
                           ej_node *seed) {
    if (ej_ad_is_factor(node)) return NULL;
    if (node->hint == EJ_HINT_ADDS || !operand) return seed;
    const char *message =
        node->hint == EJ_HINT_NEEDS_SIMPLE_ROOTS
            ? "ti.eig has no derivative where its two eigenvalues are equal; for a symmetric "
              "matrix, use ti.sym_eig"
            : "two of this matrix's singular values or eigenvalues are equal, so its vectors have "
              "no "
              "derivative of their own; combine them with the values in this iteration, as in "
              "U @ f(S) @ V.transpose(), and store only the result";
    ej_node *is_zero = ej_ad_with(at, EJ_OP_EQ, seed, 0);
    ej_ad_check(at, ej_ad_binary(at, EJ_OP_OR, node->operands[1], is_zero),
                ej_arena_format(&at->module->arena, "%s", message));
    return NULL;
}

static void drop_hint(ej_node *node, void *user) {
    (void)user;
    if (node->op != EJ_OP_HINT) return;
    node->op = EJ_OP_CAST; /* which changes nothing, and keeps its uses */
    node->operand_count = 1;
    node->detail = 0;
    node->payload = 0;
}

void ej_ad_drop_hints(const ej_region *region) { ej_region_walk(region, drop_hint, NULL); }

/* ---- Any node ---- */

bool ej_ad_has_rule(const ej_node *node, uint32_t operand) {
    bool has_rule = node->op == EJ_OP_HINT ? is_source_of_hint(node, operand)
                                           : rules[node->op].apply || node->op == EJ_OP_CAST;
    return has_rule && ej_dtype_is_float(node->type) &&
           ej_dtype_is_float(node->operands[operand]->type);
}

static ej_node *apply(const ej_cursor *at, const ej_node *node, uint32_t operand, ej_node *seed,
                      bool is_guarded) {
    if (node->op == EJ_OP_CAST) return seed;
    if (node->op == EJ_OP_HINT) return apply_hint(at, node, operand, seed);
    uint32_t first = node->op == EJ_OP_SELECT;
    const terms *t = &(terms){at,
                              node->operands[first],
                              node->operands[node->operand_count - 1],
                              (ej_node *)node,
                              node->operands[0],
                              seed,
                              is_guarded};
    ej_node *product = rules[node->op].apply(t, operand == first);
    bool is_safe = !is_guarded || (node->op == EJ_OP_DIV && is_finite_constant(B) && B->real != 0);
    return rules[node->op].divides && !is_safe ? zero_with_seed(t, product) : product;
}

ej_node *ej_ad_apply_rule(const ej_cursor *at, const ej_node *node, uint32_t operand,
                          ej_node *seed) {
    return apply(at, node, operand, seed, true);
}

ej_node *ej_ad_apply_bare_rule(const ej_cursor *at, const ej_node *node, uint32_t operand,
                               ej_node *seed) {
    return apply(at, node, operand, seed, false);
}
