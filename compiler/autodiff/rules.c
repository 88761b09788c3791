/* The derivative of each operation. Every operation is scalar, so one rule serves both modes. */
#include "compiler/autodiff/ad.h"

typedef struct {
    const ej_cursor *at;
    ej_node *a, *b, *result; /* the last two operands of a select */
    ej_node *condition, *seed;
} terms;

#define OP1(op, x) EJ_APPEND(t->at, EJ_OP_##op, t->result->type, x)
#define OP2(op, x, y) ej_ad_binary(t->at, EJ_OP_##op, x, y)
#define PICK(test, x, y) EJ_APPEND(t->at, EJ_OP_SELECT, t->result->type, test, x, y)
#define NUMBER(value) ej_const_float(t->at->module, t->result->type, value)
#define TIMES(x) OP2(MUL, SEED, x)
#define OVER(x) OP2(DIV, SEED, x)
#define ONLY_IF(test) PICK(test, SEED, NUMBER(0))
#define UNLESS(test) PICK(test, NUMBER(0), SEED)
#define SQUARE(x) OP2(MUL, x, x)
#define A t->a
#define B t->b
#define RESULT t->result
#define SEED t->seed

static ej_node *times_sign(const terms *t) {
    ej_node *below = PICK(OP2(LT, A, NUMBER(0)), OP1(NEG, SEED), NUMBER(0));
    return PICK(OP2(GT, A, NUMBER(0)), SEED, below);
}

static ej_node *over_radius_squared(const terms *t, ej_node *side) {
    ej_node *square = SQUARE(A);
    return TIMES(OP2(DIV, side, OP2(ADD, square, SQUARE(B))));
}

/* clang-format off */
/* X(op, whether a slope can be infinite, by the first operand, by the second). Where `min` or `max`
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
    X(RSQRT,   true,  TIMES(OP2(MUL, OP2(MUL, SQUARE(RESULT), RESULT), NUMBER(-0.5))), NULL) \
    X(SIN,     false, TIMES(OP1(COS, A)), NULL) \
    X(COS,     false, OP1(NEG, TIMES(OP1(SIN, A))), NULL) \
    X(TAN,     false, TIMES(OP2(ADD, SQUARE(RESULT), NUMBER(1))), NULL) \
    X(ASIN,    true,  OVER(OP1(SQRT, OP2(SUB, NUMBER(1), SQUARE(A)))), NULL) \
    X(ACOS,    true,  OP1(NEG, OVER(OP1(SQRT, OP2(SUB, NUMBER(1), SQUARE(A))))), NULL) \
    X(ATAN2,   true,  over_radius_squared(t, B), over_radius_squared(t, OP1(NEG, A))) \
    X(TANH,    false, TIMES(OP2(SUB, NUMBER(1), SQUARE(RESULT))), NULL) \
    X(EXP,     true,  TIMES(RESULT), NULL) \
    X(LOG,     true,  OVER(A), NULL) \
    X(POW,     true,  TIMES(OP2(MUL, B, OP2(POW, A, PICK(OP2(EQ, B, NUMBER(0)), B, OP2(SUB, B, NUMBER(1)))))), \
                      TIMES(OP2(MUL, RESULT, OP1(LOG, PICK(OP2(EQ, A, NUMBER(0)), NUMBER(1), A)))))
/* clang-format on */

#define AS_FUNCTION(op, is_steep, first, second)               \
    static ej_node *rule_##op(const terms *t, bool is_first) { \
        if (is_first) return first;                            \
        return second;                                         \
    }
RULES(AS_FUNCTION)

#define AS_ROW(op, is_steep, ...) [EJ_OP_##op] = {rule_##op, is_steep},
static const struct {
    ej_node *(*apply)(const terms *t, bool is_first);
    bool is_steep;
} rules[EJ_OP_COUNT] = {RULES(AS_ROW)};

bool ej_ad_has_rule(const ej_node *node, uint32_t operand) {
    return (rules[node->op].apply || node->op == EJ_OP_CAST) && ej_dtype_is_float(node->type) &&
           ej_dtype_is_float(node->operands[operand]->type);
}

ej_node *ej_ad_apply_rule(const ej_cursor *at, const ej_node *node, uint32_t operand,
                          ej_node *seed) {
    if (node->op == EJ_OP_CAST) return seed;
    uint32_t first = node->op == EJ_OP_SELECT;
    const terms *t = &(terms){at,
                              node->operands[first],
                              node->operands[node->operand_count - 1],
                              (ej_node *)node,
                              node->operands[0],
                              seed};
    ej_node *product = rules[node->op].apply(t, operand == first);
    /* A value that a select has discarded must not give zero times infinity. */
    bool is_steep = rules[node->op].is_steep && !(node->op == EJ_OP_DIV && ej_node_is_const(B));
    return is_steep ? PICK(OP2(EQ, SEED, NUMBER(0)), NUMBER(0), product) : product;
}
