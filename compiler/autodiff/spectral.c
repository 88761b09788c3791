/* The derivatives of an SVD or an eigendecomposition, which stay right where values are equal.
 *
 * In the basis of its vectors, a change of the matrix moves each value by a diagonal element. The
 * element between the axes p and q turns those two vectors, by an angle of itself over the gap
 * between their values. So whatever the kernel computes from the vectors, y, has the slope
 *
 *     (dy / dangle) / gap
 *
 * Where the gap is zero, so is dy / dangle for an isotropic y such as V f(w) V^T. The slope is then
 * the limit of the quotient, which is d2y / (dangle dgap). No rule for the vectors alone can give
 * that, as it needs f'. So the vectors get no derivative. This pass follows them forward to where
 * the kernel has combined them, computes both derivatives of y on the way, and attaches the slope
 * to y with a hint. Both modes then differentiate that as they would anything else.
 *
 * Near a gap of zero the quotient is mostly rounding error, and how near depends on f. So a bound
 * on that error comes along too, and the limit is taken wherever the quotient agrees with it to
 * within the bound. No value is moved, so the kernel's results and branches are its own. */
#include <float.h>

#include "compiler/autodiff/factors.h"

/* A symmetric matrix has a turn for each pair of rows. An SVD has two, but at most 3 rows. */
enum { MOST_ROWS = 6, MOST_TURNS = MOST_ROWS * (MOST_ROWS - 1) / 2 };

/* What comes along with a value: a bound on its rounding error, and four numbers for each turn. */
enum { BY_GAP, BY_ANGLE, BY_BOTH, ANGLE_ERROR, PARTS };
enum { ERROR = MOST_TURNS * PARTS, COMPANIONS };

/* One way for the vectors p and q to turn. Those of an SVD have two: U and V turn together, with
 * the gap s[q] - s[p], or against each other, with the gap s[q] + s[p]. */
typedef struct {
    uint32_t number, p, q;
    int sign;
    /* These are variables, since the decomposition may be under a branch that y is not. */
    ej_node *change; /* has the derivative of the element between the two axes */
    ej_node *gap, *inverse_gap, *is_close;
} turn;

typedef struct {
    ej_ad *ad;
    ej_arena arena;
    ej_factors factors;
    turn turns[MOST_TURNS];
    uint32_t turn_count;
    ej_node *diagonal[MOST_ROWS]; /* each has the derivative of a value */
    ej_cursor start;              /* of the scope */
    /* By id, and NULL for zero. Those of a variable are variables. */
    EJ_VEC(ej_node **) companions;
    ej_node **results; /* by id: the value with its slopes attached */
} linker;

static ej_node *companion(const linker *l, const ej_node *node, uint32_t which);

/* A value's last two companions for a turn are kept as the `BY_GAP` and the `ERROR` of its
 * `BY_ANGLE`. Gives the node that has the one that is meant, and sets `which` to its place there.
 */
static const ej_node *holder_of(const linker *l, const ej_node *node, uint32_t *which) {
    uint32_t part = *which % PARTS, first = *which - part;
    if (node->op == EJ_OP_VAR || part < BY_BOTH) return node;
    *which = part == BY_BOTH ? first + BY_GAP : ERROR;
    return companion(l, node, first + BY_ANGLE);
}

static ej_node *companion(const linker *l, const ej_node *node, uint32_t which) {
    node = holder_of(l, node, &which);
    ej_node **all = node && node->id < l->companions.count ? l->companions.items[node->id] : NULL;
    return all ? all[which] : NULL;
}

static void set_companion(linker *l, const ej_node *node, uint32_t which, ej_node *value) {
    node = holder_of(l, node, &which);
    if (!value || !node || ej_node_is_floating(node)) return;
    while (l->companions.count <= node->id) EJ_PUSH(&l->arena, l->companions, NULL);
    ej_node ***all = &l->companions.items[node->id];
    if (!*all) *all = EJ_NEW(&l->arena, ej_node *, COMPANIONS);
    (*all)[which] = value;
}

static ej_node *times(const ej_cursor *at, ej_node *value, double factor) {
    return ej_ad_binary(at, EJ_OP_MUL, value, ej_const_float(at->module, value->type, factor));
}

static ej_node *magnitude(const ej_cursor *at, ej_node *value) {
    return EJ_APPEND(at, EJ_OP_ABS, value->type, value);
}

static ej_node *pick(const ej_cursor *at, ej_node *condition, ej_node *yes, ej_node *no) {
    return EJ_APPEND(at, EJ_OP_SELECT, yes->type, condition, yes, no);
}

/* A bound on the relative error of a few operations. */
static double roundoff(ej_dtype type) { return type == EJ_F64 ? 0x1p-51 : 0x1p-22; }

/* ---- The decomposition ---- */

/* Element (p, q) of U^T A V, where only A has a derivative. */
static ej_node *change_between(const ej_cursor *at, const ej_node *factor, uint32_t p, uint32_t q) {
    ej_node *sum = NULL;
    uint32_t rows = ej_ad_factor_rows(factor);
    for (uint32_t i = 0; i < rows; i++) {
        ej_node *row = NULL;
        for (uint32_t j = 0; j < rows; j++) {
            ej_node *right =
                ej_ad_constant(at, ej_factor_vector(factor, EJ_HINT_RIGHT_VECTORS, j, q));
            row = ej_ad_sum(at, row,
                            ej_ad_binary(at, EJ_OP_MUL, ej_factor_matrix(factor, i, j), right));
        }
        ej_node *left = ej_ad_constant(at, ej_factor_vector(factor, EJ_HINT_LEFT_VECTORS, i, p));
        sum = ej_ad_sum(at, sum, ej_ad_binary(at, EJ_OP_MUL, row, left));
    }
    return sum;
}

static ej_node *keep(const linker *l, const ej_cursor *at, ej_node *value) {
    ej_node *variable = ej_ad_variable(&l->start, value->type, 1);
    ej_ad_set(at, variable, value);
    return variable;
}

static void add_turn(linker *l, const ej_cursor *at, turn own, ej_node *above, ej_node *below) {
    const ej_node *factor = &l->factors.first;
    bool is_double = factor->type == EJ_F64;
    ej_node *first = ej_ad_constant(at, ej_factor_value(factor, own.p)),
            *second = ej_ad_constant(at, ej_factor_value(factor, own.q));
    ej_node *gap = ej_ad_binary(at, own.sign > 0 ? EJ_OP_SUB : EJ_OP_ADD, second, first);
    ej_node *size = ej_ad_binary(at, EJ_OP_MAX, magnitude(at, first), magnitude(at, second));
    /* A gap that is too small to invert counts as zero. */
    ej_node *least = ej_const_float(at->module, gap->type, is_double ? 0x1p-1000 : 0x1p-120);
    ej_node *is_zero = ej_ad_binary(at, EJ_OP_LE, magnitude(at, gap), least);
    ej_node *inverse = ej_ad_binary(at, EJ_OP_DIV, ej_const_number(at->module, gap->type, 1), gap);
    ej_node *close =
        ej_ad_binary(at, EJ_OP_MAX, times(at, size, is_double ? 0x1p-30 : 0x1p-14), least);
    ej_node *both = ej_ad_binary(at, own.sign > 0 ? EJ_OP_ADD : EJ_OP_SUB, above, below);
    own.change = keep(l, at, times(at, both, 0.5));
    own.gap = keep(l, at, gap);
    own.inverse_gap =
        keep(l, at, pick(at, is_zero, ej_const_number(at->module, gap->type, 0), inverse));
    own.is_close = keep(l, at, ej_ad_binary(at, EJ_OP_LE, magnitude(at, gap), close));
    l->turns[own.number] = own;
}

static void begin_decomposition(linker *l, const ej_cursor *at) {
    const ej_node *factor = &l->factors.first;
    for (uint32_t p = 0; p < ej_ad_factor_rows(factor); p++)
        l->diagonal[p] = change_between(at, factor, p, p);
    ej_node *above = NULL, *below = NULL;
    for (uint32_t k = 0; k < l->turn_count; k++) {
        turn own = l->turns[k];
        if (own.sign > 0) {
            above = change_between(at, factor, own.p, own.q);
            below = change_between(at, factor, own.q, own.p);
        }
        add_turn(l, at, own, above, below);
    }
}

/* The gap grows by 1 if each of its two values moves by a half. */
static void begin_value(linker *l, const ej_cursor *at, ej_node *factor) {
    for (const turn *t = l->turns; t < l->turns + l->turn_count; t++)
        if (factor->component == t->p || factor->component == t->q)
            set_companion(l, factor, t->number * PARTS + BY_GAP,
                          ej_const_float(at->module, factor->type,
                                         factor->component == t->q ? 0.5 : -0.5 * t->sign));
    /* Its last multiply may be fused into some of its uses, which then see another value. */
    set_companion(l, factor, ERROR,
                  times(at, magnitude(at, factor->operands[0]), roundoff(factor->type) / 2));
    factor->operands[0] = ej_ad_constant(at, factor->operands[0]);
    factor->operands[1] = l->diagonal[factor->component];
    factor->operand_count = 2;
    factor->component = 0;
    factor->hint = EJ_HINT_ADDS;
}

/* Vector q turns towards vector p, and that away from it. */
static void begin_vector(linker *l, const ej_cursor *at, const ej_node *factor) {
    uint32_t rows = ej_ad_factor_rows(factor), column = factor->component % rows;
    for (const turn *t = l->turns; t < l->turns + l->turn_count; t++) {
        if (column != t->p && column != t->q) continue;
        ej_node *other =
            ej_factor_vector(factor, factor->hint, factor->component / rows, t->p + t->q - column);
        ej_node *error = times(at, magnitude(at, other), roundoff(other->type));
        if ((column == t->p) != (factor->hint == EJ_HINT_RIGHT_VECTORS && t->sign < 0))
            other = EJ_APPEND(at, EJ_OP_NEG, other->type, other);
        set_companion(l, factor, t->number * PARTS + BY_ANGLE, other);
        set_companion(l, factor, t->number * PARTS + ANGLE_ERROR, error);
    }
}

/* ---- Companions of what is computed from it ---- */

/* What an error in one operand does to the result, at most. */
static ej_node *spread_error(const ej_cursor *at, const ej_node *node, uint32_t operand,
                             ej_node *error) {
    if (node->op == EJ_OP_MUL)
        return ej_ad_binary(at, EJ_OP_MUL, error, magnitude(at, node->operands[!operand]));
    if (node->op == EJ_OP_ADD || node->op == EJ_OP_SUB || node->op == EJ_OP_NEG) return error;
    return magnitude(at, ej_ad_apply_rule(at, node, operand, error));
}

/* A node's `ERROR`, `BY_GAP` or `BY_ANGLE`, from those of its operands. */
static ej_node *carry(const linker *l, const ej_cursor *at, const ej_node *node, uint32_t which) {
    ej_node *sum = NULL;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        ej_node *seed = companion(l, node->operands[i], which);
        if (!seed || !ej_factors_pass(node, i)) continue;
        seed = ej_append_cast(at, seed, node->type);
        if (which == ERROR)
            seed = spread_error(at, node, i, seed);
        else if (which % PARTS == BY_ANGLE || node->op == EJ_OP_MUL)
            seed = ej_ad_apply_bare_rule(at, node, i, seed);
        else
            seed = ej_ad_apply_rule(at, node, i, seed);
        sum = ej_ad_sum(at, sum, seed);
    }
    return sum;
}

static void carry_arithmetic(linker *l, const ej_cursor *at, ej_node *node) {
    ej_node *error = carry(l, at, node, ERROR);
    ej_factor_use use = l->factors.nodes[node->id].use;
    /* The errors that the vectors start with cover the rounding of what is made from them. */
    if (!use.has_vectors && node->op != EJ_OP_SELECT && node->op != EJ_OP_HINT)
        error = ej_ad_sum(at, error, times(at, magnitude(at, node), roundoff(node->type)));
    set_companion(l, node, ERROR, error);
    for (uint32_t first = 0; first < l->turn_count * PARTS; first += PARTS) {
        set_companion(l, node, first + BY_GAP, carry(l, at, node, first + BY_GAP));
        uint32_t start = at->region->count;
        set_companion(l, node, first + BY_ANGLE, carry(l, at, node, first + BY_ANGLE));
        for (uint32_t i = start, end = at->region->count; i < end; i++) {
            const ej_node *step = at->region->items[i];
            set_companion(l, step, first + BY_GAP, carry(l, at, step, first + BY_GAP));
            set_companion(l, step, ERROR, carry(l, at, step, ERROR));
        }
    }
}

static bool calls_for(const linker *l, ej_factor_use use, uint32_t which) {
    uint32_t part = which % PARTS;
    if (which != ERROR && which >= l->turn_count * PARTS) return false;
    return (use.has_values || part == BY_ANGLE || part == ANGLE_ERROR) &&
           (use.has_vectors || part == BY_GAP);
}

static void declare_companions(linker *l, const ej_cursor *at, const ej_node *variable) {
    for (uint32_t which = 0; which < COMPANIONS; which++)
        if (calls_for(l, l->factors.nodes[variable->id].ever, which) &&
            !companion(l, variable, which))
            set_companion(l, variable, which,
                          ej_ad_variable(at, variable->type, variable->components));
}

static void carry_access(linker *l, const ej_cursor *at, const ej_node *node) {
    const ej_node *variable = ej_access_storage(node);
    declare_companions(l, &l->start, variable); /* one from outside the scope starts anew with it */
    for (uint32_t which = 0; which < COMPANIONS; which++) {
        ej_node *storage = companion(l, variable, which), *value = NULL;
        bool is_read = calls_for(l, l->factors.nodes[node->id].use, which);
        if (!storage || (node->op == EJ_OP_LOAD && !is_read)) continue;
        if (node->op != EJ_OP_LOAD)
            value = companion(l, ej_access_value(node), which)
                        ?: ej_const_number(at->module, variable->type, 0);
        ej_node *access = ej_ad_access(at, node->op, storage, node, value);
        if (is_read) set_companion(l, node, which, access);
    }
}

/* ---- Cuts ---- */

static ej_node *append_hint(const ej_cursor *at, ej_hint hint, ej_node *const *operands,
                            uint32_t count) {
    ej_node *node = ej_append(at, EJ_OP_HINT, operands[0]->type, operands, count);
    node->hint = hint;
    return node;
}

static ej_node *get_as(const ej_cursor *at, ej_node *variable, const ej_node *like) {
    return ej_append_cast(at, ej_ad_get(at, variable), like->type);
}

/* That is so too if the decomposition has not run. */
static ej_node *are_apart(const ej_cursor *at, const turn *t) {
    return EJ_APPEND(at, EJ_OP_NOT, EJ_U1, ej_ad_get(at, t->is_close));
}

/* Whether the quotient differs from its limit by more than rounding explains. */
static ej_node *exceeds_rounding(const linker *l, const ej_cursor *at, const ej_node *node,
                                 const turn *t) {
    ej_node *misfit = companion(l, node, t->number * PARTS + BY_ANGLE),
            *limit = companion(l, node, t->number * PARTS + BY_BOTH),
            *error = companion(l, node, t->number * PARTS + ANGLE_ERROR);
    if (limit)
        misfit = ej_ad_binary(at, EJ_OP_SUB, misfit,
                              ej_ad_binary(at, EJ_OP_MUL, limit, get_as(at, t->gap, node)));
    /* An infinite limit, as of a square root at zero, must not be taken. */
    error = ej_ad_binary(
        at, EJ_OP_MIN, error ?: ej_const_number(at->module, node->type, 0),
        ej_const_float(at->module, node->type, node->type == EJ_F64 ? DBL_MAX : FLT_MAX));
    return EJ_APPEND(at, EJ_OP_NOT, EJ_U1,
                     ej_ad_binary(at, EJ_OP_LE, magnitude(at, misfit), error));
}

static ej_node *slope_of(const linker *l, const ej_cursor *at, const ej_node *node, const turn *t) {
    const ej_factor_facts *facts = &l->factors.nodes[node->id];
    ej_node *rate = companion(l, node, t->number * PARTS + BY_ANGLE),
            *limit = companion(l, node, t->number * PARTS + BY_BOTH);
    ej_node *inverse = get_as(at, t->inverse_gap, node);
    /* What goes to memory uncombined may be one of several terms, which must all choose alike. */
    bool may_be_term = !facts->is_combined && ej_op_has(facts->cut_by->op, EJ_ACCESS);
    ej_node *has_gap = may_be_term ? are_apart(at, t) : ej_ad_with(at, EJ_OP_NE, inverse, 0);
    ej_node *divides = ej_ad_binary(at, EJ_OP_AND, has_gap, exceeds_rounding(l, at, node, t));
    return ej_ad_constant(at, pick(at, divides, ej_ad_binary(at, EJ_OP_MUL, rate, inverse),
                                   limit ?: ej_const_number(at->module, node->type, 0)));
}

/* The vectors and the values may also meet where this pass cannot follow them, as in a later
 * kernel. The derivative is then right only while the values are apart. Gives the test for that, or
 * NULL. */
static ej_node *test_of_unseen_meeting(const linker *l, const ej_cursor *at, const ej_node *node,
                                       const turn *t) {
    const ej_factor_facts *facts = &l->factors.nodes[node->id];
    if (facts->use.is_from_memory) return are_apart(at, t);
    bool is_stored =
        ej_ad_is_access(facts->cut_by, EJ_OP_ARRAY) && facts->cut_by->op == EJ_OP_STORE;
    bool is_for_rotation = ej_factor_is_of_svd(&l->factors.first) && !l->factors.uses_values;
    if (facts->is_combined || is_for_rotation || (facts->use.has_product && !is_stored))
        return NULL;
    if (!facts->use.has_product) return are_apart(at, t);
    return ej_ad_binary(at, EJ_OP_OR, are_apart(at, t),
                        EJ_APPEND(at, EJ_OP_NOT, EJ_U1, exceeds_rounding(l, at, node, t)));
}

static ej_node *attach_slopes(const linker *l, ej_cursor at, ej_node *node) {
    const ej_factor_facts *facts = &l->factors.nodes[node->id];
    at.location = facts->cut_by->location;
    ej_node *result = node;
    for (const turn *t = l->turns; t < l->turns + l->turn_count; t++) {
        if (!companion(l, node, t->number * PARTS + BY_ANGLE) ||
            !((facts->use.columns >> t->p | facts->use.columns >> t->q) & 1))
            continue;
        ej_node *change = get_as(&at, t->change, node),
                *test = test_of_unseen_meeting(l, &at, node, t);
        ej_node *source = ej_ad_binary(&at, EJ_OP_MUL, change, slope_of(l, &at, node, t));
        result = append_hint(&at, EJ_HINT_ADDS, (ej_node *[]){result, source}, 2);
        if (test)
            result = append_hint(&at, EJ_HINT_NEEDS_DISTINCT_VALUES,
                                 (ej_node *[]){result, test, change}, 3);
    }
    return result;
}

/* ---- The pass ---- */

static void link_node(linker *l, const ej_cursor *at, ej_node *node) {
    const ej_factor_facts *facts = &l->factors.nodes[node->id];
    bool is_value = facts->is_factor && node->hint == EJ_HINT_VALUES;
    if (node->id == l->factors.first.id) begin_decomposition(l, at);
    if (is_value) begin_value(l, at, node);
    ej_place(at, node);
    if (is_value || !l->turn_count) return;
    if (facts->is_factor)
        begin_vector(l, at, node);
    else if (node->op == EJ_OP_VAR)
        declare_companions(l, at, node);
    else if (ej_ad_is_access(node, EJ_OP_VAR))
        carry_access(l, at, node);
    else if (facts->use.has_values || facts->use.has_vectors)
        carry_arithmetic(l, at, node);
    if (facts->cut_by) l->results[node->id] = attach_slopes(l, *at, node);
}

static void link_nodes(linker *l, ej_region nodes, ej_region *into) {
    EJ_EACH(item, nodes) {
        ej_node *node = *item;
        ej_cursor at = {l->ad->module, into, node->location};
        uint32_t cuts = l->factors.nodes[node->id].cut_operands;
        for (uint32_t i = 0; cuts >> i; i++)
            if (cuts >> i & 1)
                node->operands[i] = l->results[node->operands[i]->id] ?: node->operands[i];
        for (uint32_t k = 0; k < ej_node_region_count(node); k++)
            link_nodes(l, ej_region_take(&node->regions[k]), &node->regions[k]);
        link_node(l, &at, node);
    }
}

typedef struct {
    ej_node *hint;
    ej_region *region, *scope;
    uint32_t indices; /* that the scope starts with */
} factor_place;

typedef EJ_VEC(factor_place) place_list;

static void find_factors(ej_ad *ad, ej_region *region, factor_place in, place_list *found) {
    EJ_EACH(node, *region) {
        in.hint = *node;
        in.region = region;
        if (ej_ad_is_factor(*node)) EJ_PUSH(&ad->scratch, *found, in);
        for (uint32_t k = 0; k < ej_node_region_count(*node); k++) {
            factor_place loop = {.scope = &(*node)->regions[k], ej_for_axes(*node)};
            find_factors(ad, &(*node)->regions[k], ej_node_is_loop(*node) ? loop : in, found);
        }
    }
}

static void link_decomposition(linker *l, factor_place place) {
    ej_module *module = l->ad->module;
    l->results = EJ_NEW(&l->arena, ej_node *, module->node_ids);
    uint32_t rows = l->factors.uses_vectors ? ej_ad_factor_rows(place.hint) : 0;
    for (uint32_t q = 1; q < rows; q++)
        for (uint32_t p = 0; p < q; p++)
            for (int sign = 1; sign >= (ej_factor_is_of_svd(place.hint) ? -1 : 1); sign -= 2) {
                l->turns[l->turn_count] = (turn){l->turn_count, p, q, sign};
                l->turn_count++;
            }
    ej_region nodes = ej_region_take(place.scope), rest = {0};
    l->start = (ej_cursor){module, place.scope, place.hint->location};
    for (uint32_t i = 0; i < place.indices; i++) ej_place(&l->start, nodes.items[i]);
    link_nodes(l, (ej_region){nodes.items + place.indices, nodes.count - place.indices}, &rest);
    EJ_EACH(node, rest) ej_place(&l->start, *node);
}

void ej_ad_link_factors(ej_ad *ad) {
    ej_region *body = &ad->module->kernel->body;
    place_list places = {0};
    find_factors(ad, body, (factor_place){.scope = body}, &places);
    EJ_EACH(place, places) {
        if (!place->hint) continue;
        ej_ad_mark_active(ad);
        linker l = {ad};
        l.factors = ej_factors_follow(ad, place->scope, place->hint, &l.arena);
        if (l.factors.uses_vectors && ej_factors_sum_terms(ad, &l.factors, place->region)) {
            ej_ad_mark_active(ad);
            l.factors = ej_factors_follow(ad, place->scope, place->hint, &l.arena);
        }
        if (l.factors.uses_values || l.factors.uses_vectors) link_decomposition(&l, *place);
        EJ_EACH(other, places)
            if (other->hint && l.factors.nodes[other->hint->id].is_factor) other->hint = NULL;
        ej_arena_fini(&l.arena);
    }
}
