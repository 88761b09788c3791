#include "compiler/analysis/affine.h"

typedef struct {
    const ej_affine *result;
    uint32_t stamp;
} rewritten;

struct ej_algebra {
    ej_arena *arena;
    const ej_affine **slots;
    uint32_t count, capacity;

    ej_symbol_rewriter *rewriter;
    void *user;
    uint32_t stamp;
    EJ_VEC(rewritten) rewritten; /* by id */
};

ej_algebra *ej_algebra_create(ej_arena *arena) {
    ej_algebra *algebra = EJ_NEW(arena, ej_algebra, 1);
    algebra->arena = arena;
    return algebra;
}

/* ---- Ranges ---- */

static const ej_interval UNBOUNDED = {INT64_MIN, INT64_MAX};

static int64_t saturate(__int128 value) {
    return value < INT64_MIN ? INT64_MIN : value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

ej_interval ej_interval_add(ej_interval a, ej_interval b) {
    bool has_least = a.least != INT64_MIN && b.least != INT64_MIN;
    bool has_most = a.most != INT64_MAX && b.most != INT64_MAX;
    return (ej_interval){has_least ? saturate((__int128)a.least + b.least) : INT64_MIN,
                         has_most ? saturate((__int128)a.most + b.most) : INT64_MAX};
}

/* A missing bound stays missing, as INT64_MAX * -1 alone would not. */
static int64_t multiply_bounds(int64_t a, int64_t b) {
    bool is_open = a == INT64_MIN || a == INT64_MAX || b == INT64_MIN || b == INT64_MAX;
    return saturate((__int128)a * b * (is_open && (a == -1 || b == -1) ? 2 : 1));
}

ej_interval ej_interval_multiply(ej_interval a, ej_interval b) {
    int64_t corners[] = {multiply_bounds(a.least, b.least), multiply_bounds(a.least, b.most),
                         multiply_bounds(a.most, b.least), multiply_bounds(a.most, b.most)};
    return (ej_interval){EJ_MIN(EJ_MIN(corners[0], corners[1]), EJ_MIN(corners[2], corners[3])),
                         EJ_MAX(EJ_MAX(corners[0], corners[1]), EJ_MAX(corners[2], corners[3]))};
}

static ej_interval range_of_type(ej_dtype type) {
    uint32_t bits = ej_dtype_bits(type);
    if (bits == 64 || ej_dtype_is_float(type)) return UNBOUNDED;
    int64_t count = (int64_t)1 << bits;
    return ej_dtype_is_signed(type) ? (ej_interval){-count / 2, count / 2 - 1}
                                    : (ej_interval){0, count - 1};
}

static bool fits(ej_interval range, ej_dtype type) {
    ej_interval all = range_of_type(type);
    return range.least >= all.least && range.most <= all.most && range.least != INT64_MIN &&
           range.most != INT64_MAX;
}

static ej_interval range_of_product(const ej_affine *product) {
    ej_interval range = {1, 1};
    for (uint32_t i = 0; i < product->operand_count; i++)
        range = ej_interval_multiply(range, product->operands[i]->range);
    return range;
}

static ej_interval range_of_symbol(const ej_affine *symbol) {
    if (ej_affine_is_product(symbol)) return range_of_product(symbol);
    ej_interval all = range_of_type(symbol->type);
    if (symbol->op == EJ_OP_EXTENT) return (ej_interval){0, EJ_MAX_EXTENT};
    if (!symbol->operand_count || symbol->op == EJ_OP_LOAD || symbol->type == EJ_U64 ||
        ej_dtype_is_float(symbol->type))
        return all;
    ej_interval a = symbol->operands[0]->range,
                b = symbol->operands[symbol->operand_count - 1]->range;
    bool by_constant = b.least == b.most;
    switch (symbol->op) {
    case EJ_OP_INDEX: return (ej_interval){a.least, b.most > a.least ? b.most - 1 : a.least};
    case EJ_OP_VAR: return a;
    case EJ_OP_CAST: return fits(a, symbol->type) ? a : all;
    case EJ_OP_MIN: return (ej_interval){EJ_MIN(a.least, b.least), EJ_MIN(a.most, b.most)};
    case EJ_OP_MAX: return (ej_interval){EJ_MAX(a.least, b.least), EJ_MAX(a.most, b.most)};
    case EJ_OP_AND: return b.least >= 0 ? (ej_interval){0, b.most} : all;
    /* A zero divisor faults before the remainder is used. */
    case EJ_OP_MOD: return b.least >= 0 && b.most > 0 ? (ej_interval){0, b.most - 1} : all;
    case EJ_OP_FLOORDIV:
        if (!by_constant || b.least <= 0) return all;
        return (ej_interval){ej_divide_down(a.least, b.least), ej_divide_down(a.most, b.least)};
    default: return all;
    }
}

static ej_interval range_of_sum(const ej_affine *sum) {
    ej_interval range = {sum->constant, sum->constant};
    for (uint32_t i = 0; i < sum->term_count; i++) {
        ej_interval factor = {sum->terms[i].factor, sum->terms[i].factor};
        range = ej_interval_add(range, ej_interval_multiply(factor, sum->terms[i].symbol->range));
    }
    return range;
}

/* ---- Keeping each form once ---- */

static bool is_sum(const ej_affine *form) { return form->op == EJ_OP_ADD && !form->operand_count; }

bool ej_affine_same_terms(const ej_affine *a, const ej_affine *b) {
    if (a->term_count != b->term_count) return false;
    for (uint32_t i = 0; i < a->term_count; i++)
        if (a->terms[i].symbol != b->terms[i].symbol || a->terms[i].factor != b->terms[i].factor)
            return false;
    return true;
}

static bool are_equal(const ej_affine *a, const ej_affine *b) {
    if (a->op != b->op || a->type != b->type || a->constant != b->constant || a->node != b->node ||
        a->scope != b->scope || a->operand_count != b->operand_count)
        return false;
    if (is_sum(a)) return ej_affine_same_terms(a, b);
    for (uint32_t i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i]) return false;
    return a->variation.level == b->variation.level;
}

static const ej_affine **probe(const ej_algebra *algebra, const ej_affine *form) {
    const uint64_t multiplier = 0x9e3779b97f4a7c15u;
    uint64_t hash = form->op + (form->type << 8) + ((uint64_t)form->scope << 16);
    hash = (hash * multiplier + (uint64_t)form->constant) * multiplier +
           (form->node ? form->node->id : 0);
    for (uint32_t i = 0; i < form->operand_count; i++)
        hash = hash * multiplier + form->operands[i]->id;
    for (uint32_t i = 0; is_sum(form) && i < form->term_count; i++)
        hash = (hash * multiplier + form->terms[i].symbol->id) * multiplier +
               (uint64_t)form->terms[i].factor;
    for (uint32_t i = (uint32_t)(((hash ^ hash >> 32) * multiplier) >> 32);; i++) {
        const ej_affine **slot = &algebra->slots[i & (algebra->capacity - 1)];
        if (!*slot || are_equal(*slot, form)) return slot;
    }
}

static void inherit(ej_affine *form, const ej_affine *part) {
    form->variation = ej_variation_join(form->variation, part->variation);
    form->height = EJ_MAX(form->height, part->height + 1);
}

static ej_affine *keep_sum(ej_algebra *algebra, const ej_affine *wanted) {
    ej_affine *sum = ej_arena_copy(algebra->arena, wanted, sizeof *wanted);
    sum->terms = ej_arena_copy(algebra->arena, sum->terms, sum->term_count * sizeof *sum->terms);
    for (uint32_t i = 0; i < sum->term_count; i++) inherit(sum, sum->terms[i].symbol);
    sum->range = range_of_sum(sum);
    sum->may_wrap = sum->term_count && !fits(sum->range, sum->type);
    if (sum->may_wrap) sum->range = range_of_type(sum->type);
    return sum;
}

static ej_affine *keep_symbol(ej_algebra *algebra, const ej_affine *wanted) {
    ej_affine *symbol = ej_arena_copy(algebra->arena, wanted, sizeof *wanted);
    symbol->operands = ej_arena_copy(algebra->arena, (const void *)symbol->operands,
                                     symbol->operand_count * sizeof *symbol->operands);
    symbol->terms = ej_arena_copy(algebra->arena, &(ej_term){symbol, 1}, sizeof(ej_term));
    symbol->term_count = 1;
    symbol->range = range_of_symbol(symbol);
    return symbol;
}

static const ej_affine *intern(ej_algebra *algebra, const ej_affine *wanted) {
    if (2 * algebra->count >= algebra->capacity) {
        ej_algebra old = *algebra;
        algebra->capacity = EJ_MAX(128, 2 * old.capacity);
        algebra->slots = EJ_NEW(algebra->arena, const ej_affine *, algebra->capacity);
        for (uint32_t i = 0; i < old.capacity; i++)
            if (old.slots[i]) *probe(algebra, old.slots[i]) = old.slots[i];
    }
    const ej_affine **slot = probe(algebra, wanted);
    if (*slot) return *slot;
    ej_affine *form = (is_sum(wanted) ? keep_sum : keep_symbol)(algebra, wanted);
    form->id = algebra->count++;
    return *slot = form;
}

const ej_affine *ej_affine_symbol(ej_algebra *algebra, const ej_affine *like) {
    ej_affine wanted = {like->type,
                        .op = like->op,
                        .node = like->node,
                        .operands = like->operands,
                        .operand_count = like->operand_count,
                        .scope = like->scope,
                        .variation = like->variation};
    for (uint32_t i = 0; i < like->operand_count; i++) inherit(&wanted, like->operands[i]);
    return intern(algebra, &wanted);
}

/* ---- Sums and products ---- */

const ej_affine *ej_affine_constant(ej_algebra *algebra, ej_dtype type, int64_t value) {
    return ej_affine_sum(algebra, type, value, NULL, 0);
}

const ej_affine *ej_affine_sum(ej_algebra *algebra, ej_dtype type, int64_t constant,
                               const ej_term *terms, uint32_t count) {
    ej_term kept[EJ_MAX_TERMS];
    uint32_t kept_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        int64_t factor = ej_dtype_wrap(type, (uint64_t)terms[i].factor);
        if (factor && kept_count == EJ_MAX_TERMS) return NULL;
        if (factor) kept[kept_count++] = (ej_term){terms[i].symbol, factor};
    }
    constant = ej_dtype_wrap(type, (uint64_t)constant);
    if (kept_count == 1 && !constant && kept[0].factor == 1 && kept[0].symbol->type == type)
        return kept[0].symbol;
    return intern(algebra, &(ej_affine){type, constant, kept, kept_count, EJ_OP_ADD});
}

const ej_affine *ej_affine_retype(ej_algebra *algebra, ej_dtype type, const ej_affine *form) {
    if (!form || form->type == type) return form;
    return ej_affine_sum(algebra, type, form->constant, form->terms, form->term_count);
}

static int64_t wrapped_product(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}
static int64_t wrapped_sum(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

const ej_affine *ej_affine_add(ej_algebra *algebra, ej_dtype type, const ej_affine *a,
                               int64_t factor, const ej_affine *b) {
    if (!a || !b) return NULL;
    ej_term terms[2 * EJ_MAX_TERMS];
    uint32_t count = 0;
    for (uint32_t i = 0, k = 0; i < a->term_count || k < b->term_count; count++) {
        uint32_t left = i < a->term_count ? a->terms[i].symbol->id : UINT32_MAX;
        uint32_t right = k < b->term_count ? b->terms[k].symbol->id : UINT32_MAX;
        terms[count] = left <= right ? a->terms[i++] : (ej_term){b->terms[k].symbol};
        if (right <= left)
            terms[count].factor =
                wrapped_sum(terms[count].factor, wrapped_product(factor, b->terms[k++].factor));
    }
    return ej_affine_sum(algebra, type,
                         wrapped_sum(a->constant, wrapped_product(factor, b->constant)), terms,
                         count);
}

/* Adds a symbol's own factors to a sorted list of them. False if there is no room. */
static bool add_factors(const ej_affine *symbol, const ej_affine **factors, uint32_t *count) {
    bool is_product = ej_affine_is_product(symbol);
    for (uint32_t i = 0; i < (is_product ? symbol->operand_count : 1); i++) {
        const ej_affine *factor = is_product ? symbol->operands[i] : symbol;
        if (*count == EJ_MAX_FACTORS) return false;
        uint32_t at = (*count)++;
        for (; at && factors[at - 1]->id > factor->id; at--) factors[at] = factors[at - 1];
        factors[at] = factor;
    }
    return true;
}

static const ej_affine *multiply_symbols(ej_algebra *algebra, const ej_affine *a,
                                         const ej_affine *b) {
    const ej_affine *factors[EJ_MAX_FACTORS];
    uint32_t count = 0;
    if (!add_factors(a, factors, &count) || !add_factors(b, factors, &count)) return NULL;
    return ej_affine_symbol(algebra,
                            &(ej_affine){EJ_VOID, .op = EJ_OP_MUL, .operands = factors, count});
}

const ej_affine *ej_affine_multiply(ej_algebra *algebra, ej_dtype type, const ej_affine *a,
                                    const ej_affine *b) {
    if (!a || !b || a->term_count * b->term_count > EJ_MAX_TERMS) return NULL;
    const ej_affine *product =
        ej_affine_add(algebra, type, ej_affine_constant(algebra, type, 0), b->constant, a);
    for (const ej_term *right = b->terms; right < b->terms + b->term_count; right++) {
        if (a->constant)
            product = ej_affine_add(algebra, type, product,
                                    wrapped_product(a->constant, right->factor), right->symbol);
        for (const ej_term *left = a->terms; left < a->terms + a->term_count; left++)
            product =
                ej_affine_add(algebra, type, product, wrapped_product(left->factor, right->factor),
                              multiply_symbols(algebra, left->symbol, right->symbol));
    }
    return product;
}

/* ---- Any op ---- */

bool ej_op_is_linear(ej_op op, ej_dtype type, ej_dtype operand_type, const int64_t *constant,
                     int64_t factors[2]) {
    uint32_t bits = ej_dtype_bits(type);
    if (ej_dtype_is_float(type) || ej_dtype_is_float(operand_type) || bits < 32) return false;
    factors[0] = op == EJ_OP_NEG ? -1 : 1;
    factors[1] = op == EJ_OP_ADD ? 1 : op == EJ_OP_SUB ? -1 : 0;
    if (op == EJ_OP_MUL || op == EJ_OP_SHL) {
        if (constant)
            factors[0] =
                op == EJ_OP_MUL ? *constant : (int64_t)((uint64_t)1 << (*constant & (bits - 1)));
        return constant;
    }
    /* A cast that widens is not, since its operand may have wrapped. */
    return op == EJ_OP_ADD || op == EJ_OP_SUB || op == EJ_OP_NEG ||
           (op == EJ_OP_CAST && bits <= ej_dtype_bits(operand_type));
}

static bool is_index_type(ej_dtype type) { return type == EJ_I32 || type == EJ_I64; }

static const ej_affine *as_sum(ej_algebra *algebra, ej_op op, ej_dtype type, const ej_affine *first,
                               const ej_affine *last) {
    int64_t factors[2];
    if (!is_index_type(type) || !is_index_type(first->type)) return NULL;
    if (op == EJ_OP_CAST && !first->may_wrap) return ej_affine_retype(algebra, type, first);
    if (!ej_op_is_linear(op, type, first->type,
                         ej_affine_is_constant(last) ? &last->constant : NULL, factors))
        return op == EJ_OP_MUL ? ej_affine_multiply(algebra, type, first, last) : NULL;
    if (factors[0] != 1)
        first =
            ej_affine_add(algebra, type, ej_affine_constant(algebra, type, 0), factors[0], first);
    return ej_affine_add(algebra, type, first, factors[1], last);
}

const ej_affine *ej_affine_apply(ej_algebra *algebra, ej_op op, ej_dtype type,
                                 const ej_affine *const *operands, uint32_t count) {
    const ej_affine *first = operands[0], *last = operands[count - 1];
    const ej_affine *sum = as_sum(algebra, op, type, first, last);
    if (sum) return sum;
    /* A shift by a constant is a quotient, and is spelt as one so that it has a range. */
    const ej_affine *others[2] = {last, first};
    if (op == EJ_OP_SAR && is_index_type(type) && ej_affine_is_constant(last) &&
        (uint64_t)last->constant < ej_dtype_bits(type) - 1) {
        op = EJ_OP_FLOORDIV;
        others[0] = first;
        others[1] = ej_affine_constant(algebra, type, (int64_t)1 << last->constant);
        operands = others;
    }
    if (ej_op_has(op, EJ_COMMUTES) && ej_affine_is_constant(first)) operands = others;
    return ej_affine_symbol(algebra, &(ej_affine){type, .op = op, .operands = operands, count});
}

/* ---- Rewriting ---- */

void ej_algebra_begin_rewrite(ej_algebra *algebra, ej_symbol_rewriter *rewriter, void *user) {
    algebra->rewriter = rewriter;
    algebra->user = user;
    algebra->stamp++;
}

/* A symbol of i32 in a sum of i64 was widened, and so must be the form that replaces it. */
static const ej_affine *cast(ej_algebra *algebra, ej_dtype type, const ej_affine *form) {
    return !form || form->type == type ? form
                                       : ej_affine_apply(algebra, EJ_OP_CAST, type, &form, 1);
}

/* `type` is that of the sum which holds it, in which a product wraps. */
static const ej_affine *rewrite_term(ej_algebra *algebra, ej_dtype type, const ej_affine *symbol) {
    if (!ej_affine_is_product(symbol)) return ej_affine_rewrite(algebra, symbol);
    const ej_affine *product = ej_affine_constant(algebra, type, 1);
    for (uint32_t i = 0; i < symbol->operand_count; i++)
        product = ej_affine_multiply(
            algebra, type, product,
            cast(algebra, type, ej_affine_rewrite(algebra, symbol->operands[i])));
    return product;
}

static const ej_affine *rewrite_anew(ej_algebra *algebra, const ej_affine *form) {
    if (is_sum(form)) {
        const ej_affine *sum = ej_affine_constant(algebra, form->type, form->constant);
        for (const ej_term *term = form->terms; term < form->terms + form->term_count; term++)
            sum = ej_affine_add(
                algebra, form->type, sum, term->factor,
                cast(algebra, form->type, rewrite_term(algebra, form->type, term->symbol)));
        return sum;
    }
    const ej_affine *operands[EJ_MAX_AXES + 2];
    for (uint32_t i = 0; i < form->operand_count; i++)
        if (!(operands[i] = ej_affine_rewrite(algebra, form->operands[i]))) return NULL;
    if (!form->node && form->op != EJ_OP_LOAD && form->operand_count)
        return ej_affine_apply(algebra, form->op, form->type, operands, form->operand_count);
    ej_affine like = *form;
    like.operands = operands;
    return algebra->rewriter(&like, algebra->user);
}

const ej_affine *ej_affine_rewrite(ej_algebra *algebra, const ej_affine *form) {
    if (!form || ej_affine_is_constant(form)) return form;
    while (algebra->rewritten.count <= form->id)
        EJ_PUSH(algebra->arena, algebra->rewritten, (rewritten){0});
    if (algebra->rewritten.items[form->id].stamp != algebra->stamp) {
        const ej_affine *result = rewrite_anew(algebra, form);
        bool is_kept = result && result->height <= EJ_MAX_HEIGHT;
        algebra->rewritten.items[form->id] = (rewritten){is_kept ? result : NULL, algebra->stamp};
    }
    return algebra->rewritten.items[form->id].result;
}
