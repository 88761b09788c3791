/* Keeps the ledger that autodiff.h describes. */
#include "compiler/autodiff/ad.h"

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
    ej_node *sums[2 * EJ_LEDGER_COLUMNS];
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

static ej_node *fold_down(const ej_cursor *at, ej_node *bits, uint32_t distance) {
    return ej_ad_binary(at, EJ_OP_XOR, bits, ej_ad_with(at, EJ_OP_SHR, bits, distance));
}

/* Mixes the place of a load into some bits. The last step is not linear, or a sum of these would
 * miss values that only trade places, and a change to all of 2^n equal ones. */
static ej_node *hash_place(const ej_cursor *at, const ej_node *load, ej_node *bits) {
    for (uint32_t axis = 0; axis < ej_access_axes(load); axis++) {
        ej_node *index = ej_append_cast(at, ej_access_index(load, axis), EJ_U32);
        index = ej_ad_with(at, EJ_OP_MUL, index, 0x9e3779b1u + 0x85ebca6cu * axis);
        bits = ej_ad_binary(at, EJ_OP_ADD, bits, index);
    }
    return fold_down(at, ej_ad_with(at, EJ_OP_MUL, fold_down(at, bits, 16), 0x7feb352d), 15);
}

/* The value's bits and its place, mixed. */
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
    return hash_place(at, load, ej_ad_with(at, EJ_OP_ADD, ej_append_cast(at, bits, EJ_U32), salt));
}

static bool is_audit(const ledger *l) { return l->ad->request->mode == EJ_AD_AUDIT; }

static void enter(account *a, const ej_cursor *at, uint32_t column, ej_op op, ej_node *amount) {
    ej_node **sum = &a->sums[column];
    if (!*sum) *sum = ej_ad_variable(&a->start, amount->type, 1);
    ej_ad_set(at, *sum, ej_ad_binary(at, op, ej_ad_get(at, *sum), amount));
}

/* A weight is from 1/2 to 1, or the negative of that. A value that is not finite counts as 1. */
static void audit_load(account *a, const ej_cursor *at, ej_node *load, uint32_t column,
                       uint32_t salt) {
    ej_node *hash = hash_place(at, load, ej_const_int(at->module, EJ_U32, salt));
    hash = ej_ad_with(at, EJ_OP_OR, ej_ad_with(at, EJ_OP_AND, hash, 0x807fffff), 0x3f000000);
    ej_node *weight = ej_append_cast(at, EJ_APPEND(at, EJ_OP_BIT_CAST, EJ_F32, hash), EJ_F64);
    ej_node *value = ej_append_cast(at, load, EJ_F64), *one = ej_const_float(at->module, EJ_F64, 1);
    ej_node *size = EJ_APPEND(at, EJ_OP_ABS, EJ_F64, value);
    ej_node *is_finite =
        ej_ad_binary(at, EJ_OP_LT, size, ej_const_float(at->module, EJ_F64, 1e150));
    value = EJ_APPEND(at, EJ_OP_SELECT, EJ_F64, is_finite, value, one);
    enter(a, at, column, EJ_OP_ADD, ej_ad_binary(at, EJ_OP_MUL, weight, value));

    /* Readers allow many times these. So f16 has less than its own, which would hide any change,
     * and f64 has more, for the rounding of these sums. */
    double epsilon = load->type == EJ_F16 ? 0x1p-17 : load->type == EJ_F32 ? 0x1p-23 : 0x1p-46;
    ej_node *error =
        ej_ad_binary(at, EJ_OP_MUL, value, ej_const_float(at->module, EJ_F64, epsilon));
    enter(a, at, EJ_LEDGER_COLUMNS + column, EJ_OP_ADD, ej_ad_binary(at, EJ_OP_MUL, error, error));
}

static void count_load(const ledger *l, account *a, const ej_cursor *at, ej_node *node) {
    const ej_node *origin = l->origins ? l->origins[node->id] : node;
    if (!origin || !l->is_needed[origin->id]) return;
    uint32_t column = l->columns[ej_access_storage(origin)->leaf] - 1, salt = l->salts[origin->id];
    if (is_audit(l))
        audit_load(a, at, node, column, salt);
    else
        enter(a, at, column, l->origins ? EJ_OP_SUB : EJ_OP_ADD, hash_load(at, node, salt));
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
    for (uint32_t column = 0; column < EJ_COUNT_OF(a.sums); column++)
        if (a.sums[column])
            access_entry(l, &a.start, column, ej_ad_get(&a.start, a.sums[column]))->update =
                EJ_OP_ADD;
}

static void check_balance(const ledger *l, ej_region *body) {
    uint32_t first = is_audit(l) ? 2 * EJ_LEDGER_COLUMNS : 0;
    for (uint32_t column = 0; column < EJ_MIN(l->array_count, EJ_LEDGER_COLUMNS); column++) {
        ej_cursor at = {l->ad->module, body, l->entries[column].location};
        ej_node *is_zero = ej_ad_with(&at, EJ_OP_EQ, access_entry(l, &at, first + column, NULL), 0);
        ej_ad_check(&at, is_zero,
                    ej_arena_format(&at.module->arena,
                                    "the gradient needs values of %s that were overwritten after "
                                    "this kernel read them",
                                    l->entries[column].paths));
    }
}

static void drop_other_writes(const ej_ad *ad, ej_region *region) {
    uint32_t kept = 0;
    EJ_EACH(node, *region) {
        for (uint32_t i = 0; i < ej_node_region_count(*node); i++)
            drop_other_writes(ad, &(*node)->regions[i]);
        bool is_ours = ej_ad_is_access(*node, EJ_OP_ARRAY) &&
                       ej_access_storage(*node)->leaf == ad->request->ledger;
        if (is_ours || ej_ad_drop_effect(*node)) region->items[kept++] = *node;
    }
    region->count = kept;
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
    if (is_audit(&l)) drop_other_writes(ad, body);
    if (origins) {
        ej_ad_sweep(ad);
        check_balance(&l, body);
    }
    ej_place(&(ej_cursor){module, body, 0}, last);
}
