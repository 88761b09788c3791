/* One forward walk over each function, callees first. */
#include "compiler/analysis/indices.h"

typedef struct {
    const ej_affine *form; /* NULL for a float, and for a node with no value */
    ej_variation variation;
    const ej_node
        *scope;     /* of a call or a load in the kernel: the outermost loop round it, if any */
    uint32_t depth; /* of a load, in loops */
    const ej_affine *float_form; /* see form_of_any */
} node_facts;

struct ej_indices {
    const ej_module *module;
    ej_effects *effects;
    ej_arena *arena;
    ej_algebra *algebra;
    EJ_VEC(node_facts) nodes; /* by id */
    uint32_t walked_ids;
    const ej_node *call; /* of the rewrite that was begun last */
};

/* Where the walk is. */
typedef struct {
    uint32_t depth;       /* in loops */
    const ej_node *scope; /* the outermost of those, in the kernel */
    bool is_in_kernel;
} place;

ej_algebra *ej_indices_algebra(const ej_indices *indices) { return indices->algebra; }

static bool is_integer(ej_dtype type) { return type != EJ_VOID && !ej_dtype_is_float(type); }

/* Of a value that may be anything, each time that control passes it. */
static ej_variation unknown_at(uint32_t depth) {
    return (ej_variation){2 * depth + 1, depth ? UINT64_MAX : 0, true};
}

static const ej_affine *symbol_of(const ej_indices *s, const ej_node *node,
                                  ej_variation variation) {
    bool is_given = ej_node_is_floating(node) || node->op == EJ_OP_PARAM;
    return ej_affine_symbol(s->algebra,
                            &(ej_affine){node->type, .op = is_given ? node->op : EJ_OP_VAR,
                                         .node = node, .variation = variation});
}

static node_facts facts_of(ej_indices *s, const ej_node *node);

/* Gives false unless every operand is an integer or storage. */
static bool operand_forms(ej_indices *s, const ej_node *node, const ej_affine **forms) {
    for (uint32_t i = 0; i < node->operand_count; i++)
        if (!(forms[i] = facts_of(s, node->operands[i]).form)) return false;
    return true;
}

static node_facts of_form(const ej_affine *form) { return (node_facts){form, form->variation}; }

/* A node that is taken as a symbol of its own, if it is an integer. */
static node_facts opaque(const ej_indices *s, const ej_node *node, ej_variation variation) {
    return (node_facts){is_integer(node->type) ? symbol_of(s, node, variation) : NULL, variation};
}

static ej_variation of_operands(ej_indices *s, const ej_node *node) {
    ej_variation all = {0};
    for (uint32_t i = 0; i < node->operand_count; i++)
        all = ej_variation_join(all, facts_of(s, node->operands[i]).variation);
    return all;
}

static const ej_affine *form_of_any(ej_indices *s, const ej_node *node, uint32_t depth);

static node_facts of_pure(ej_indices *s, const ej_node *node, place at) {
    const ej_affine *operands[3];
    bool is_rounding =
        s->effects && node->op == EJ_OP_CAST && ej_dtype_is_float(node->operands[0]->type);
    if (is_integer(node->type) &&
        (is_rounding ? (operands[0] = form_of_any(s, node->operands[0], 0)) != NULL
                     : operand_forms(s, node, operands))) {
        const ej_affine *form =
            ej_affine_apply(s->algebra, node->op, node->type, operands, node->operand_count);
        if (form->height <= EJ_MAX_HEIGHT) return of_form(form);
    }
    return opaque(s, node, s->effects ? of_operands(s, node) : unknown_at(at.depth));
}

static node_facts facts_of(ej_indices *s, const ej_node *node) {
    while (s->nodes.count <= node->id) EJ_PUSH(s->arena, s->nodes, (node_facts){0});
    node_facts facts = s->nodes.items[node->id];
    if (facts.form) return facts;
    if (ej_node_is_const(node) && is_integer(node->type))
        facts = of_form(ej_affine_constant(s->algebra, node->type, node->integer));
    else if (ej_node_is_floating(node) && (is_integer(node->type) || node->op == EJ_OP_ARRAY))
        facts = of_form(symbol_of(s, node, (ej_variation){0}));
    else if (node->id >= s->walked_ids && ej_op_is_pure(node->op))
        facts = of_pure(s, node, (place){EJ_MAX_NESTING});
    return s->nodes.items[node->id] = facts;
}

const ej_affine *ej_indices_form(ej_indices *s, const ej_node *node) {
    return facts_of(s, node).form;
}

ej_variation ej_indices_variation(ej_indices *s, const ej_node *node) {
    return facts_of(s, node).variation;
}

uint32_t ej_indices_depth(ej_indices *s, const ej_node *loop) {
    return ej_indices_variation(s, ej_for_index(loop, 0)).level / 2;
}

bool ej_indices_depend(ej_indices *s, const ej_node *node, const ej_node *counter) {
    return ej_indices_variation(s, node).counters &
           ej_counter_bit(ej_indices_depth(s, counter->target), counter->axis);
}

static node_facts of_counter(ej_indices *s, const ej_node *node, place at) {
    const ej_affine *bounds[] = {facts_of(s, ej_for_begin(node->target, node->axis)).form,
                                 facts_of(s, ej_for_end(node->target, node->axis)).form};
    ej_variation own = {2 * at.depth, ej_counter_bit(at.depth, node->axis)};
    return of_form(
        ej_affine_symbol(s->algebra, &(ej_affine){node->type, .op = EJ_OP_INDEX, .node = node,
                                                  .operands = bounds, 2, .variation = own}));
}

/* ---- Loads ---- */

static bool is_unchanging(const ej_indices *s, const ej_node *storage, const ej_node *scope) {
    return scope && storage->op != EJ_OP_SHARED && !ej_effects_write(s->effects, scope, storage);
}

/* Takes the node from a load, whose place nothing writes while `scope` runs. */
static void detach(ej_affine *load, const ej_node *scope) {
    load->node = NULL;
    load->scope = scope->id;
    load->variation = (ej_variation){.is_from_data = true};
}

/* NULL if its place is not known, or of no use. */
static const ej_affine *form_of_load(ej_indices *s, const ej_node *node, place at) {
    const ej_node *storage = ej_access_storage(node);
    bool is_fixed = is_unchanging(s, storage, at.scope);
    const ej_affine *operands[EJ_MAX_AXES + 2];
    ej_affine load = {node->type,           .op = EJ_OP_LOAD,    .node = node,
                      .operands = operands, node->operand_count, .variation = unknown_at(at.depth)};
    if (is_fixed && at.scope) detach(&load, at.scope);
    /* Any load of an array keeps its place, for a caller whose loop does not write there. */
    if ((!is_fixed && storage->op != EJ_OP_ARRAY) || !operand_forms(s, node, operands)) return NULL;
    const ej_affine *form = ej_affine_symbol(s->algebra, &load);
    return form->height <= EJ_MAX_HEIGHT ? form : NULL;
}

static node_facts of_load(ej_indices *s, const ej_node *node, place at) {
    const ej_affine *form = is_integer(node->type) ? form_of_load(s, node, at) : NULL;
    if (form) return of_form(form);
    ej_variation own = is_unchanging(s, ej_access_storage(node), at.scope)
                           ? (ej_variation){.is_from_data = true}
                           : unknown_at(at.depth);
    node_facts facts = opaque(s, node, ej_variation_join(own, of_operands(s, node)));
    facts.scope = at.scope;
    facts.depth = at.depth;
    return facts;
}

/* A float gets a form only when one is needed, as it is for `int(position[k] / width)`. That is
 * what tells a caller how such an index varies, if it is in a func. */
static const ej_affine *form_of_any(ej_indices *s, const ej_node *node, uint32_t depth) {
    enum { MOST_DEPTH = 32 };
    node_facts facts = facts_of(s, node);
    if (facts.form || facts.float_form) return facts.form ?: facts.float_form;
    const ej_affine *form = NULL, *operands[3];
    if (node->op == EJ_OP_LOAD) form = form_of_load(s, node, (place){facts.depth, facts.scope});
    if (ej_op_is_pure(node->op) && depth < MOST_DEPTH) {
        for (uint32_t i = 0; i < node->operand_count; i++)
            operands[i] = form_of_any(s, node->operands[i], depth + 1);
        form = ej_affine_apply(s->algebra, node->op, node->type, operands, node->operand_count);
    }
    if (!form || form->height > EJ_MAX_HEIGHT) form = symbol_of(s, node, facts.variation);
    return s->nodes.items[node->id].float_form = form;
}

bool ej_indices_are_equal(ej_indices *s, const ej_node *a, const ej_node *b) {
    return a == b || form_of_any(s, a, 0) == form_of_any(s, b, 0);
}

/* The form that an arm of an `if` leaves in a variable, if its last node stores there. An empty arm
 * leaves the zero of a variable that is declared just before. */
static const ej_affine *left_by_arm(ej_indices *s, const ej_region *arm, const ej_node *variable,
                                    bool is_new) {
    if (!arm->count) return is_new ? ej_affine_constant(s->algebra, variable->type, 0) : NULL;
    const ej_node *last = EJ_LAST(*arm);
    bool stores = last->op == EJ_OP_STORE && ej_access_storage(last) == variable;
    return stores ? facts_of(s, ej_access_value(last)).form : NULL;
}

/* `a and b` arrives as `var v; if a { v = b }` and a load of v, and so does `x if c else y`. This
 * gives the select that such a load equals, or NULL. */
static const ej_affine *merged_value(ej_indices *s, const ej_region *region, uint32_t load) {
    const ej_node *variable = ej_access_storage(region->items[load]);
    const ej_node *branch = load ? region->items[load - 1] : NULL;
    if (!branch || branch->op != EJ_OP_IF || variable->op != EJ_OP_VAR ||
        variable->components != 1 || !is_integer(variable->type))
        return NULL;
    bool is_new = load > 1 && region->items[load - 2] == variable;
    const ej_affine *operands[] = {facts_of(s, branch->operands[0]).form,
                                   left_by_arm(s, &branch->regions[0], variable, is_new),
                                   left_by_arm(s, &branch->regions[1], variable, is_new)};
    if (!operands[1] || !operands[2]) return NULL;
    const ej_affine *select =
        ej_affine_apply(s->algebra, EJ_OP_SELECT, variable->type, operands, 3);
    if (select->height >= EJ_MAX_HEIGHT) return NULL;
    return ej_affine_symbol(s->algebra,
                            &(ej_affine){variable->type, .op = EJ_OP_VAR,
                                         .node = region->items[load], .operands = &select, 1});
}

/* ---- Calls ---- */

static const ej_affine *to_caller(ej_affine *like, void *user) {
    ej_indices *s = user;
    if (like->op == EJ_OP_PARAM) return form_of_any(s, s->call->operands[like->node->number], 0);
    if (ej_node_is_floating(like->node)) return form_of_any(s, like->node, 0);
    const ej_node *scope = facts_of(s, s->call).scope;
    if (like->op == EJ_OP_LOAD && is_unchanging(s, like->operands[0]->node, scope))
        detach(like, scope);
    else if (like->op == EJ_OP_INDEX)
        like->variation = (ej_variation){EJ_LEVEL_OF_CALLEE};
    else if (like->op == EJ_OP_VAR && like->operand_count)
        like->variation = (ej_variation){0}; /* it varies as its operand does */
    else
        like->variation = (ej_variation){EJ_LEVEL_OF_CALLEE, UINT64_MAX, true};
    return ej_affine_symbol(s->algebra, like);
}

void ej_indices_begin_call(ej_indices *s, const ej_node *call) {
    s->call = call;
    ej_algebra_begin_rewrite(s->algebra, to_caller, s);
}

/* A callee's own values are new at each call, so a result that has one is a symbol of its own. */
static node_facts of_result(ej_indices *s, const ej_node *node, place at) {
    const ej_node *call = node->operands[0];
    const ej_affine *form = NULL;
    if (is_integer(node->type) && !call->callee->is_recursive) {
        ej_indices_begin_call(s, call);
        form = ej_affine_rewrite(
            s->algebra, facts_of(s, ej_func_return(call->callee)->operands[node->number]).form);
    }
    bool is_known = form && form->variation.level != EJ_LEVEL_OF_CALLEE;
    return is_known ? of_form(form) : opaque(s, node, unknown_at(at.depth));
}

/* ---- The walk ---- */

static node_facts of_node(ej_indices *s, const ej_region *region, uint32_t i, place at) {
    const ej_node *node = region->items[i];
    if (ej_op_is_pure(node->op)) return of_pure(s, node, at);
    if (node->op == EJ_OP_INDEX) return of_counter(s, node, at);
    if (node->op == EJ_OP_PARAM) return opaque(s, node, (ej_variation){1});
    if (node->op == EJ_OP_CALL) return (node_facts){.scope = at.scope};
    if (node->op == EJ_OP_VAR)
        return of_form(symbol_of(s, node, (ej_variation){0})); /* its place */
    if (s->effects && node->op == EJ_OP_RESULT) return of_result(s, node, at);
    if (!s->effects || node->op != EJ_OP_LOAD) return opaque(s, node, unknown_at(at.depth));
    const ej_affine *merged = merged_value(s, region, i);
    return merged ? of_form(merged) : of_load(s, node, at);
}

static void walk(ej_indices *s, const ej_region *region, place at) {
    for (uint32_t i = 0; i < region->count; i++) {
        const ej_node *node = region->items[i];
        node_facts facts = of_node(s, region, i, at);
        s->nodes.items[node->id] = facts;
        place inside = at;
        /* A task is analysed for one run of it, so a repeat round it does not count. */
        bool nests = ej_node_is_loop(node) && !ej_node_is_repeat(node);
        if (nests && !inside.depth++ && at.is_in_kernel) inside.scope = node;
        for (uint32_t k = 0; k < ej_node_region_count(node); k++)
            walk(s, &node->regions[k], inside);
    }
}

ej_indices *ej_indices_create(const ej_module *module, ej_effects *effects, ej_arena *arena) {
    ej_indices *s = EJ_NEW(arena, ej_indices, 1);
    uint32_t count = module->node_ids;
    *s = (ej_indices){module,
                      effects,
                      arena,
                      ej_algebra_create(arena),
                      {EJ_NEW(arena, node_facts, count), count, count},
                      count};
    EJ_EACH(func, module->funcs)
        walk(s, &(*func)->body, (place){.is_in_kernel = *func == module->kernel});
    return s;
}

const ej_affine *ej_term_split(ej_algebra *algebra, ej_term term, ej_varies *varies,
                               const void *user, const ej_affine **factor) {
    const ej_affine *whole = term.symbol, *varying = NULL;
    if (!varies(whole, user)) return NULL;
    const ej_affine *constant = *factor = ej_affine_constant(algebra, EJ_I64, term.factor);
    if (!ej_affine_is_product(whole)) return whole;
    for (uint32_t i = 0; i < whole->operand_count; i++) {
        const ej_affine *part = whole->operands[i];
        if (!varies(part, user)) {
            *factor = ej_affine_multiply(algebra, EJ_I64, *factor, part);
        } else if (varying) {
            *factor = constant;
            return whole;
        } else {
            varying = part;
        }
    }
    return varying;
}

/* ---- Back to IR ---- */

struct ej_built_form {
    ej_node *node;
    uint32_t stamp;
};

static struct ej_built_form *known_of(ej_form_builder *b, const ej_affine *form) {
    while (b->known.count <= form->id) EJ_PUSH(b->arena, b->known, (struct ej_built_form){0});
    return &b->known.items[form->id];
}

void ej_form_builder_move(ej_form_builder *b, ej_cursor at) {
    b->at = at;
    b->stamp++;
}

void ej_form_builder_offer(ej_form_builder *b, const ej_affine *form, ej_node *node) {
    *known_of(b, form) = (struct ej_built_form){node, b->stamp};
}

/* `factor` times the product of some symbols. */
static ej_node *build_product(ej_form_builder *b, ej_dtype type, int64_t factor,
                              const ej_affine *const *symbols, uint32_t count) {
    ej_node *product = ej_const_int(b->at.module, type, factor);
    for (uint32_t i = 0; i < count; i++) {
        ej_node *symbol = ej_form_build(b, symbols[i]);
        if (!symbol) return NULL;
        product = EJ_APPEND(&b->at, EJ_OP_MUL, type, ej_append_cast(&b->at, symbol, type), product);
    }
    return product;
}

static ej_node *build_sum(ej_form_builder *b, const ej_affine *form) {
    ej_node *sum = ej_const_int(b->at.module, form->type, form->constant);
    for (const ej_term *term = form->terms; term < form->terms + form->term_count; term++) {
        const ej_affine *symbol = term->symbol;
        ej_node *part = ej_affine_is_product(symbol)
                            ? build_product(b, form->type, term->factor, symbol->operands,
                                            symbol->operand_count)
                            : build_product(b, form->type, term->factor, &symbol, 1);
        if (!part) return NULL;
        sum = EJ_APPEND(&b->at, EJ_OP_ADD, form->type, part, sum);
    }
    return sum;
}

static ej_node *build_symbol(ej_form_builder *b, const ej_affine *symbol) {
    ej_node *node = (ej_node *)symbol->node;
    if (ej_dtype_is_float(symbol->type))
        return NULL; /* a copy might be fused, and round otherwise */
    if (node)
        return ej_node_is_floating(node) || !b->is_visible || b->is_visible[node->id] ? node : NULL;
    if (symbol->op == EJ_OP_LOAD) return NULL; /* it may be out of bounds here */
    ej_node *operands[3];
    for (uint32_t i = 0; i < symbol->operand_count; i++)
        if (!(operands[i] = ej_form_build(b, symbol->operands[i]))) return NULL;
    return ej_append(&b->at, symbol->op, symbol->type, operands, symbol->operand_count);
}

ej_node *ej_form_build(ej_form_builder *b, const ej_affine *form) {
    if (known_of(b, form)->stamp != b->stamp)
        ej_form_builder_offer(b, form,
                              (ej_affine_is_symbol(form) ? build_symbol : build_sum)(b, form));
    return known_of(b, form)->node;
}
