/* Checks the dependence analysis against running every iteration of small random loops. Each has
 * the form
 *
 *     for i, j in ... { for k in ... { if x < y { a[x, y] = ... } }; ... }
 *
 * where x and y are random expressions of i, j, k and the parameter n. */
#include <stdlib.h>

#include "compiler/analysis/sharing.h"
#include "tests/c/compiler/support.h"

enum { MOST_ACCESSES = 3, LEAST_N = -2, MOST_N = 7, LANES = 4 };

static ej_arena arena;
static uint64_t random_state;

static int32_t random_from(int32_t least, int32_t most) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return least + (int32_t)((random_state >> 33) % (uint32_t)(most - least + 1));
}

/* ---- Expressions ---- */

typedef struct expression {
    char op; /* a letter of "ijkn" for a variable, 'c' for a constant, or else one of OPERATORS */
    int32_t constant;
    const struct expression *left, *right;
    const char *text;
} expression;

#define OPERATORS "+-*/%&^<>" /* '/' rounds down; '<' and '>' are min and max */

static const expression *keep(expression made) { return ej_arena_copy(&arena, &made, sizeof made); }
static const expression *variable(char name) {
    return keep((expression){name, .text = ej_arena_format(&arena, "%c", name)});
}
static const expression *constant(int32_t value) {
    return keep((expression){'c', value, .text = ej_arena_format(&arena, "(%d)", value)});
}

static const expression *apply(char op, const expression *left, const expression *right) {
    const char *text = op == '<' || op == '>'
                           ? ej_arena_format(&arena, "%s(%s, %s)", op == '<' ? "min" : "max",
                                             left->text, right->text)
                           : ej_arena_format(&arena, "(%s %c%s %s)", left->text, op,
                                             op == '/' ? "/" : "", right->text);
    return keep((expression){op, 0, left, right, text});
}

typedef struct {
    int32_t i, j, k, n;
} point;

static int32_t evaluate(const expression *e, point at) {
    int32_t a = e->left ? evaluate(e->left, at) : 0, b = e->right ? evaluate(e->right, at) : 1;
    switch (e->op) {
    case 'i': return at.i;
    case 'j': return at.j;
    case 'k': return at.k;
    case 'n': return at.n;
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '/': return a / b - (a % b < 0);
    case '%': return (a % b + b) % b;
    case '&': return a & b;
    case '^': return a ^ b;
    case '<': return EJ_MIN(a, b);
    case '>': return EJ_MAX(a, b);
    default: return e->constant;
    }
}

static const expression *random_sum(const char *variables) {
    const expression *sum = constant(random_from(-2, 2));
    for (const char *name = variables; *name; name++) {
        int32_t factor = (int32_t[]){0, 0, 0, 0, 1, 1, 1, -1, 2, 3, 4, -4}[random_from(0, 11)];
        if (factor) sum = apply('+', sum, apply('*', variable(*name), constant(factor)));
    }
    return sum;
}

static const expression *random_expression(const char *variables, int depth) {
    if (!depth || random_from(0, 1)) return random_sum(variables);
    char op = OPERATORS[random_from(0, sizeof OPERATORS - 2)];
    const expression *left = random_expression(variables, depth - 1);
    if (op == '*') return apply('+', apply('*', left, variable('n')), random_sum(variables));
    if (op == '/' || op == '%' || op == '&' || op == '^')
        return apply(op, left, constant(random_from(1, 5)));
    return apply(op, left, random_expression(variables, depth - 1));
}

/* ---- Loops ---- */

typedef struct {
    const expression *begin, *end;
} range;

typedef struct {
    bool is_store, is_called; /* in a func of its own */
    range k;                  /* of an inner loop, if it has one */
    const expression *indices[2], *tested[2];
    int test; /* 0 for none, or else its place in TESTS */
} access;

static const char *const TESTS[] = {NULL, "<", "==", "!=", ">="};

typedef struct {
    range i, j;
    access accesses[MOST_ACCESSES];
    int count;
} loop;

static range random_range(bool is_plain) {
    const expression *end = constant(random_from(2, 6));
    return (range){constant(random_from(-1, 1)),
                   is_plain || random_from(0, 1)
                       ? end
                       : apply('+', variable('n'), constant(random_from(0, 1)))};
}

static range random_moving_range(void) {
    const expression *length = random_from(0, 1) ? variable('n') : constant(random_from(1, 3));
    const expression *begin = apply('*', variable("ij"[random_from(0, 1)]), length),
                     *end = apply('+', begin, length);
    return (range){begin, (const expression *[]){end, apply('<', end, constant(5)),
                                                 constant(4)}[random_from(0, 2)]};
}

/* A plain loop has constant bounds, no tests, and indices that differ only by constants. */
static loop random_loop(bool is_plain) {
    loop made = {random_range(is_plain), random_range(is_plain),
                 .count = random_from(1, MOST_ACCESSES)};
    const expression *common[2];
    for (int axis = 0; axis < 2; axis++)
        common[axis] = is_plain ? random_sum("ij") : random_expression("ijn", 2);
    for (int place = 0; place < made.count; place++) {
        access *a = &made.accesses[place];
        a->is_store = place == made.count - 1 || random_from(0, 2) == 0;
        a->is_called = random_from(0, 3) == 0;
        if (!is_plain && random_from(0, 3) == 0)
            a->k = random_from(0, 1) ? random_range(false) : random_moving_range();
        const char *variables = a->k.begin ? "ijkn" : "ijn";
        for (int axis = 0; axis < 2; axis++) {
            const expression *shifted =
                apply('+', common[axis],
                      random_from(0, 1) ? constant(0) : random_sum(a->k.begin ? "k" : ""));
            if (!is_plain && random_from(0, 7) == 0)
                shifted =
                    apply('+', shifted, apply('*', variable('n'), constant(random_from(-2, 2))));
            a->indices[axis] =
                is_plain || random_from(0, 3) ? shifted : random_expression(variables, 2);
        }
        a->test = is_plain || random_from(0, 2) ? 0 : random_from(1, 4);
        a->tested[0] =
            random_from(0, 2) ? variable("ij"[random_from(0, 1)]) : random_expression(variables, 1);
        a->tested[1] = random_sum(random_from(0, 3) ? "n" : variables);
    }
    return made;
}

static void write_access(const access *a, int place, ej_bytes *out) {
    if (a->k.begin) ej_bytes_format(out, "for k in %s..%s { ", a->k.begin->text, a->k.end->text);
    if (a->test)
        ej_bytes_format(out, "if %s %s %s { ", a->tested[0]->text, TESTS[a->test],
                        a->tested[1]->text);
    const char *element =
        ej_arena_format(&arena, "a[%s, %s]", a->indices[0]->text, a->indices[1]->text);
    if (a->is_store)
        ej_bytes_format(out, "%s = i + 9 * j", element);
    else
        ej_bytes_format(out, "seen[%d, i, j] = %s", place, element);
    ej_bytes_format(out, "%s%s", a->test ? " }" : "", a->k.begin ? " }" : "");
}

static char *text_of(const loop *l) {
    ej_bytes out = {0}, body = {0};
    ej_bytes_format(&out, "kernel f(a: array(i32, 2), seen: array(i32, 3), n: i32) {\n");
    for (int place = 0; place < l->count; place++) {
        const access *a = &l->accesses[place];
        if (a->is_called) {
            ej_bytes_format(&out, "func f%d(i, j) { ", place);
            ej_bytes_format(&body, "f%d(i, j)", place);
        }
        write_access(a, place, a->is_called ? &out : &body);
        if (a->is_called) ej_bytes_format(&out, " }\n");
        ej_bytes_format(&body, "\n");
    }
    ej_bytes_format(&out, "for i, j in %s..%s, %s..%s {\n%s}}", l->i.begin->text, l->i.end->text,
                    l->j.begin->text, l->j.end->text, body.data);
    ej_bytes_fini(&body);
    return out.data;
}

/* ---- The truth ---- */

typedef struct {
    point at;
    int place;
    int32_t element[2];
} event;

typedef EJ_VEC(event) events;

static void run_access(const access *a, int place, point at, events *out) {
    int32_t end = a->k.begin ? evaluate(a->k.end, at) : 1;
    for (at.k = a->k.begin ? evaluate(a->k.begin, at) : 0; at.k < end; at.k++) {
        int32_t x = evaluate(a->tested[0], at), y = evaluate(a->tested[1], at);
        if ((bool[]){true, x < y, x == y, x != y, x >= y}[a->test])
            EJ_PUSH(&arena, *out,
                    (event){at, place, {evaluate(a->indices[0], at), evaluate(a->indices[1], at)}});
    }
}

typedef struct {
    uint32_t axes;       /* on which two iterations that depend on each other differ */
    bool lanes_conflict; /* lanes would make two such accesses in the other order */
} truth;

static void compare_events(const loop *l, const event *early, const event *late, truth *found) {
    if (early->element[0] != late->element[0] || early->element[1] != late->element[1] ||
        !(l->accesses[early->place].is_store || l->accesses[late->place].is_store))
        return;
    found->axes |= (early->at.i != late->at.i) | (early->at.j != late->at.j) << 1;
    /* Each lane starts an inner loop at its own beginning. */
    const expression *begin = l->accesses[late->place].k.begin;
    bool is_in_earlier_trip =
        late->place == early->place && begin &&
        late->at.k - evaluate(begin, late->at) < early->at.k - evaluate(begin, early->at);
    found->lanes_conflict |= early->at.i == late->at.i && early->at.j < late->at.j &&
                             late->at.j < early->at.j + LANES &&
                             (late->place < early->place || is_in_earlier_trip);
}

static truth run_loop(const loop *l) {
    truth found = {0};
    for (point at = {.n = LEAST_N}; at.n <= MOST_N; at.n++) {
        events all = {0};
        for (at.i = evaluate(l->i.begin, at); at.i < evaluate(l->i.end, at); at.i++)
            for (at.j = evaluate(l->j.begin, at); at.j < evaluate(l->j.end, at); at.j++)
                for (int place = 0; place < l->count; place++)
                    run_access(&l->accesses[place], place, at, &all);
        EJ_EACH(late, all)
            for (const event *early = all.items; early < late; early++)
                compare_events(l, early, late, &found);
    }
    return found;
}

/* ---- The tests ---- */

/* Gives the share of the independent loops that the analysis proves to be so. */
static double check_loops(bool is_plain) {
    const char *wanted = getenv("EMBERJIT_BRUTE_FORCE_LOOPS");
    long independent = 0, proved = 0;
    for (long seed = 0, count = wanted ? strtol(wanted, NULL, 10) : 3000; seed < count; seed++) {
        random_state = ej_hash_span((ej_span){&seed, sizeof seed}).low;
        loop made = random_loop(is_plain);
        truth real = run_loop(&made);
        char *text = text_of(&made);
        text_loop analysed = text_analyse_loop(text);
        uint32_t axes = 0;
        for (uint32_t axis = 0; analysed.sharing && axis < 2; axis++)
            axes |= (uint32_t)ej_sharing_may_depend(analysed.sharing, 1u << axis, NULL) << axis;
        cr_assert_not(real.axes & ~axes, "a dependence is missed in\n%s", text);
        if (real.lanes_conflict)
            cr_assert(ej_sharing_lanes_conflict(analysed.sharing, LANES, NULL),
                      "lanes would change\n%s", text);
        independent += !real.axes;
        proved += !axes;
        text_loop_fini(&analysed);
        free(text);
        ej_arena_fini(&arena);
    }
    cr_assert_gt(independent, 100);
    cr_log_info("%ld of %ld independent loops are proved so", proved, independent);
    return (double)proved / (double)independent;
}

Test(brute_force, no_dependence_is_missed) { cr_assert_gt(check_loops(false), 0.3); }

Test(brute_force, the_answer_for_plain_indices_is_nearly_exact) {
    cr_assert_gt(check_loops(true), 0.97);
}
