/* A reverse kernel loads again what the kernel loaded. These make sure that it finds the same: at
 * compile time where the kernel plainly overwrites it, and otherwise by a ledger (see autodiff.h).
 */
#include "base/diag.h"
#include "compiler/passes/ad.h"

enum { MOST_DEPTH = 6 };       /* to which two indices are compared */
enum { MOST_COMPARED = 4096 }; /* loads of one array, with each write to it */

/* ---- At compile time ---- */

typedef struct {
    const ej_node *load;
    uint32_t depth; /* in branches: the least between it and here */
} earlier_load;

typedef EJ_VEC(earlier_load) load_list;

typedef struct {
    ej_ad *ad;
    const bool *is_needed;
    load_list loads;
} search;

static bool are_equal(const ej_node *a, const ej_node *b, int depth) {
    if (a == b) return true;
    if (!depth || a->op != b->op || a->type != b->type || a->operand_count != b->operand_count)
        return false;
    if (a->op == EJ_OP_INDEX) { /* two tasks over one range reach the same elements */
        const ej_node *one = a->target, *other = b->target;
        const ej_node *ends[] = {ej_for_end(one, a->position), ej_for_end(other, b->position)};
        return one != other && ej_node_is_task(one) && ej_node_is_task(other) &&
               are_equal(ej_for_begin(one, a->position), ej_for_begin(other, b->position),
                         depth - 1) &&
               (are_equal(ends[0], ends[1], depth - 1) ||
                (ends[0]->op == EJ_OP_EXTENT && ends[1]->op == EJ_OP_EXTENT));
    }
    if (!ej_op_is_pure(a->op) && !(a->op == EJ_OP_LOAD && ej_ad_is_access(a, EJ_OP_ARRAY)))
        return false;
    for (uint32_t i = 0; i < a->operand_count; i++)
        if (!are_equal(a->operands[i], b->operands[i], depth - 1)) return false;
    return true;
}

static ej_status check_write(const search *s, const ej_node *write, uint32_t depth) {
    bool has_ledger = ej_ad_is_checked(s->ad->request->mode);
    for (uint32_t i = s->loads.count; i-- > 0 && s->loads.count - i <= MOST_COMPARED;) {
        const earlier_load *earlier = &s->loads.items[i];
        /* A ledger will tell whether a write under a branch took place. */
        bool meets = !(has_ledger && depth > earlier->depth) &&
                     ej_access_storage(earlier->load) == ej_access_storage(write);
        for (uint32_t k = 1; meets && k <= ej_access_axes(write) + 1; k++)
            meets = are_equal(earlier->load->operands[k], write->operands[k], MOST_DEPTH);
        if (meets)
            return ej_ad_refuse(s->ad, write, EJ_ERROR_ASSERTION,
                                "this overwrites a value of `%s` that the gradient needs; write "
                                "to another array or element",
                                ej_ad_path(s->ad, write));
    }
    return EJ_OK;
}

static ej_status search_region(search *s, const ej_region *region, uint32_t depth) {
    EJ_EACH(item, *region) {
        const ej_node *node = *item;
        if (s->is_needed[node->id]) EJ_PUSH(&s->ad->scratch, s->loads, (earlier_load){node, depth});
        if (ej_ad_writes(node, EJ_OP_ARRAY)) EJ_TRY(check_write(s, node, depth));
        if (ej_node_is_loop(node)) EJ_TRY(search_region(s, &node->regions[0], depth));
        if (node->op != EJ_OP_IF) continue;
        uint32_t before = s->loads.count;
        load_list in_arms = {0}; /* neither arm comes after the other */
        for (uint32_t arm = 0; arm < 2; arm++) {
            EJ_TRY(search_region(s, &node->regions[arm], depth + 1));
            while (s->loads.count > before)
                EJ_PUSH(&s->ad->scratch, in_arms, s->loads.items[--s->loads.count]);
        }
        EJ_EACH(earlier, in_arms)
            EJ_PUSH(&s->ad->scratch, s->loads, (earlier_load){earlier->load, depth});
    }
    return EJ_OK;
}

ej_status ej_ad_refuse_overwrites(ej_ad *ad, const ej_region *primal, const bool *is_needed) {
    return search_region(&(search){ad, is_needed}, primal, 0);
}

/* ---- The ledger ---- */

typedef struct {
    ej_ad *ad;
    const bool *is_needed;
    ej_node *const *origins;
    uint32_t *columns; /* by leaf: 1 + its column */
    uint32_t *salts;   /* by a needed load's id */
    uint32_t array_count, load_count;
    struct {
        const char *paths;
        uint32_t location;
    } entries[EJ_LEDGER_COLUMNS];
} ledger;

/* The sums of a task's iteration, or of the serial code. Each is declared at its first use. */
typedef struct {
    ej_cursor start;
    ej_node *sums[EJ_LEDGER_COLUMNS];
} account;

static void assign_column(ej_node *node, void *user) {
    ledger *l = user;
    if (!l->is_needed[node->id]) return;
    l->salts[node->id] = ++l->load_count * 0x3c6ef372u | 1;
    uint32_t *column = &l->columns[ej_access_storage(node)->leaf];
    if (*column) return;
    *column = 1 + l->array_count++ % EJ_LEDGER_COLUMNS;
    const char *others = l->entries[*column - 1].paths;
    l->entries[*column - 1].paths = ej_arena_format(&l->ad->scratch, "%s%s`%s`", others ?: "",
                                                    others ? " or " : "", ej_ad_path(l->ad, node));
    if (!others) l->entries[*column - 1].location = node->location;
}

/* The value's bits, with the high ones folded in, times an odd number that tells where it is. */
static ej_node *hash_load(const ej_cursor *at, ej_node *load, uint32_t salt) {
    ej_node *bits = load;
    uint32_t width = ej_dtype_bits(load->type);
    if (ej_dtype_is_float(load->type))
        bits = EJ_APPEND(at, EJ_OP_BIT_CAST,
                         width == 64   ? EJ_U64
                         : width == 32 ? EJ_U32
                                       : EJ_U16,
                         load);
    if (width == 64) {
        ej_node *high = ej_ad_with(at, EJ_OP_MUL, ej_ad_with(at, EJ_OP_SHR, bits, 32), 0x2545f491);
        bits = ej_ad_binary(at, EJ_OP_ADD, bits, high);
    }
    bits = ej_append_cast(at, bits, EJ_U32);
    bits = ej_ad_binary(at, EJ_OP_XOR, bits, ej_ad_with(at, EJ_OP_SHR, bits, 15));
    ej_node *place = ej_const_int(at->module, EJ_U32, 0);
    for (uint32_t axis = 0; axis < ej_access_axes(load); axis++) {
        ej_node *index = ej_append_cast(at, ej_access_index(load, axis), EJ_U32);
        index = ej_ad_with(at, EJ_OP_MUL, index, 0x9e3779b2u + 0x85ebca6cu * axis);
        place = ej_ad_binary(at, EJ_OP_ADD, place, index);
    }
    return ej_ad_binary(at, EJ_OP_MUL, bits, ej_ad_with(at, EJ_OP_ADD, place, salt));
}

static void count_load(const ledger *l, account *a, const ej_cursor *at, ej_node *node) {
    const ej_node *origin = l->origins ? l->origins[node->id] : node;
    if (!origin || !l->is_needed[origin->id]) return;
    ej_node **sum = &a->sums[l->columns[ej_access_storage(origin)->leaf] - 1];
    if (!*sum) *sum = ej_ad_variable(&a->start, EJ_U32, 1);
    ej_node *hash = hash_load(at, node, l->salts[origin->id]);
    ej_ad_set(at, *sum,
              ej_ad_binary(at, l->origins ? EJ_OP_SUB : EJ_OP_ADD, ej_ad_get(at, *sum), hash));
}

static ej_node *access_entry(const ledger *l, const ej_cursor *at, uint32_t column,
                             ej_node *amount) {
    const ej_ad_request *request = l->ad->request;
    ej_node *address[] = {ej_leaf_node(at->module, EJ_OP_ARRAY, request->ledger, 0),
                          ej_leaf_node(at->module, EJ_OP_ARGUMENT, request->row, 0),
                          ej_ad_i32(at, column), ej_ad_i32(at, 0)};
    return ej_append_access(at, amount ? EJ_OP_ATOMIC : EJ_OP_LOAD, address, 2, amount);
}

static void keep_account(const ledger *l, ej_region *region, uint32_t axes);

static void count_region(const ledger *l, account *a, ej_region nodes, ej_region *into) {
    for (uint32_t i = 0, end; i < nodes.count; i = end) {
        end = ej_ad_end_of_run(&nodes, i);
        ej_node *node = nodes.items[i];
        ej_cursor at = {l->ad->module, into, node->location};
        if (ej_node_is_task(node))
            keep_account(l, &node->regions[0], ej_for_axes(node));
        else
            for (uint32_t k = 0; k < ej_node_region_count(node); k++)
                count_region(l, a, ej_region_take(&node->regions[k]), &node->regions[k]);
        for (uint32_t k = i; k < end; k++) ej_place(&at, nodes.items[k]);
        for (uint32_t k = i; k < end; k++) count_load(l, a, &at, nodes.items[k]);
    }
}

/* The region starts with `axes` indices, and always runs to its end. */
static void keep_account(const ledger *l, ej_region *region, uint32_t axes) {
    ej_region nodes = ej_region_take(region), counted = {0};
    account a = {{l->ad->module, region, 0}};
    for (uint32_t i = 0; i < axes; i++) ej_place(&a.start, nodes.items[i]);
    count_region(l, &a, (ej_region){nodes.items + axes, nodes.count - axes}, &counted);
    EJ_EACH(node, counted) ej_place(&a.start, *node);
    for (uint32_t column = 0; column < EJ_LEDGER_COLUMNS; column++)
        if (a.sums[column])
            access_entry(l, &a.start, column, ej_ad_get(&a.start, a.sums[column]))->update =
                EJ_OP_ADD;
}

static void check_balance(const ledger *l, ej_region *body) {
    for (uint32_t column = 0; column < EJ_MIN(l->array_count, EJ_LEDGER_COLUMNS); column++) {
        ej_cursor at = {l->ad->module, body, l->entries[column].location};
        ej_node *is_zero = ej_ad_with(&at, EJ_OP_EQ, access_entry(l, &at, column, NULL), 0);
        ej_node *check = EJ_APPEND(&at, EJ_OP_CHECK, EJ_VOID, is_zero);
        char *message = ej_arena_format(&at.module->arena,
                                        "the gradient needs values of %s that were overwritten "
                                        "after this kernel read them",
                                        l->entries[column].paths);
        for (char *c = message; *c; c++) /* it is a format, and a path may hold a dict's key */
            if (*c == '%') *c = '?';
        check->message = message;
        check->position = EJ_ERROR_ASSERTION;
    }
}

void ej_ad_keep_ledger(ej_ad *ad, const ej_region *primal, const bool *is_needed,
                       ej_node *const *origins) {
    ej_module *module = ad->module;
    ej_region *body = &module->kernel->body;
    ledger l = {ad, is_needed, origins, EJ_NEW(&ad->scratch, uint32_t, module->leaves.count),
                EJ_NEW(&ad->scratch, uint32_t, module->node_ids)};
    ej_region_walk(primal, assign_column, &l);
    ej_node *last = body->items[--body->count];
    keep_account(&l, body, 0);
    if (origins) {
        ej_ad_sweep(ad);
        check_balance(&l, body);
    }
    ej_place(&(ej_cursor){module, body, 0}, last);
}
