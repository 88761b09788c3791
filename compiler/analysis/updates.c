/* Updates that need no order: reductions, scatters, and the reduction variables of inner loops. */
#include "compiler/analysis/memories.h"

enum { MOST_ROW_SHIFT = 1 << 24 }; /* so that distances between rows cannot overflow */
enum { UPDATES_PER_LOOP = 8 };     /* a guess at the length of an inner loop */

/* ---- Updates that are spelt as a load and a store ---- */

static bool is_same_place(const ej_sharing *s, const ej_node *a, const ej_node *b) {
    if (ej_access_storage(a) != ej_access_storage(b)) return false;
    for (uint32_t i = 1; i <= ej_access_axes(a) + 1; i++)
        if (ej_indices_form(s->indices, a->operands[i]) !=
            ej_indices_form(s->indices, b->operands[i]))
            return false;
    return true;
}

const ej_node *ej_sharing_updated_load(const ej_sharing *s, const ej_node *store) {
    const ej_node *update = store->op == EJ_OP_STORE ? ej_access_value(store) : NULL;
    if (!update || !ej_op_has(update->op, EJ_UPDATES) || s->uses[update->id] != 1) return NULL;
    for (uint32_t side = 0; side < (update->op == EJ_OP_SUB ? 1 : 2); side++) {
        const ej_node *load = update->operands[side];
        if (load->op == EJ_OP_LOAD && s->uses[load->id] == 1 && is_same_place(s, load, store))
            return load;
    }
    return NULL;
}

/* To subtract is to add the negation. */
static ej_op op_of_update(const ej_node *store) {
    return ej_access_value(store)->op == EJ_OP_SUB ? EJ_OP_ADD : ej_access_value(store)->op;
}

/* ---- Maxima and minima that are spelt with a test ---- */

/* The write of an `if` that does nothing else, or NULL. */
static const ej_node *only_write(const ej_sharing *s, const ej_node *branch) {
    if (branch->op != EJ_OP_IF || !branch->regions[0].count || branch->regions[1].count)
        return NULL;
    const ej_node *last = EJ_LAST(branch->regions[0]);
    EJ_EACH(node, branch->regions[0])
        if (*node != last && !ej_op_is_pure((*node)->op) && (*node)->op != EJ_OP_LOAD &&
            (*node)->op != EJ_OP_CHECK_INDEX)
            return NULL;
    return last->op == EJ_OP_STORE || (last->op == EJ_OP_ATOMIC && !s->uses[last->id]) ? last
                                                                                       : NULL;
}

ej_extreme ej_sharing_tested_extreme(const ej_sharing *s, const ej_node *branch) {
    const ej_node *write = only_write(s, branch), *test = write ? branch->operands[0] : NULL;
    if (!write || s->uses[test->id] != 1) return (ej_extreme){0};
    bool is_greater = test->op == EJ_OP_GT || test->op == EJ_OP_GE;
    for (uint32_t side = 0;
         side < 2 && (is_greater || test->op == EJ_OP_LT || test->op == EJ_OP_LE); side++) {
        const ej_node *load = test->operands[side];
        ej_op op = is_greater == side ? EJ_OP_MAX : EJ_OP_MIN;
        if (load->op == EJ_OP_LOAD && s->uses[load->id] == 1 && is_same_place(s, load, write) &&
            (write->op == EJ_OP_STORE || write->update == op) &&
            ej_indices_are_equal(s->indices, test->operands[!side], ej_access_value(write)))
            return (ej_extreme){load, write, op};
    }
    return (ej_extreme){0};
}

/* A load that sees an older value only lets through an atomic that changes nothing. */
static void note_extreme(ej_node *node, void *user) {
    ej_sharing *s = user;
    ej_extreme found = ej_sharing_tested_extreme(s, node);
    if (found.write && found.write->op == EJ_OP_ATOMIC) s->assumed[found.load->id] = 1 + found.op;
}

void ej_sharing_note_tested_extremes(ej_sharing *s) {
    EJ_EACH(func, s->module->funcs) ej_region_walk(&(*func)->body, note_extreme, s);
}

static void assume_update(ej_node *node, void *user) {
    ej_sharing *s = user;
    const ej_node *load = ej_sharing_updated_load(s, node);
    if (load) s->assumed[load->id] = s->assumed[node->id] = 1 + op_of_update(node);
    ej_extreme found = ej_sharing_tested_extreme(s, node);
    if (found.write) s->assumed[found.load->id] = s->assumed[found.write->id] = 1 + found.op;
}

void ej_sharing_assume_updates(ej_sharing *s) {
    EJ_EACH(func, s->module->funcs) ej_region_walk(&(*func)->body, assume_update, s);
}

/* ---- Reductions ---- */

bool ej_sharing_commutes(ej_sharing *s, const ej_reference *reference) {
    const ej_group *leaf = ej_sharing_leaf(s, reference);
    ej_search search = ej_sharing_search(s, 0);
    return leaf->kinds >= EJ_KIND_UPDATE &&
           !ej_search_finds(&search, leaf,
                            ej_sharing_memory(s, ej_access_storage(reference->access))->root);
}

static bool has_fixed_address(const ej_sharing *s, const ej_reference *reference) {
    for (uint32_t i = 0; i < ej_reference_rank(reference); i++)
        if (!reference->subscripts[i] || ej_nest_form_varies(reference->subscripts[i], &s->nest))
            return false;
    return true;
}

bool ej_sharing_is_reduction(ej_sharing *s, const ej_node *atomic) {
    const ej_reference *reference = ej_sharing_reference(s, atomic);
    return reference && ej_access_storage(atomic)->op != EJ_OP_SHARED &&
           has_fixed_address(s, reference) && ej_sharing_commutes(s, reference);
}

/* A variable is one if every access to it is half of an update, and all of those have one op. */
static bool find_reduction_variable(const ej_sharing *s, const ej_memory_references *memory,
                                    ej_reduction_variable *found) {
    const ej_node *variable = found->variable = ej_access_storage(memory->latest->access);
    if (variable->op != EJ_OP_VAR || variable->components != 1 || variable->type == EJ_F16)
        return false;
    uint32_t updates = 0;
    const ej_reference *before = NULL;
    for (const ej_reference *each = memory->earliest; each <= memory->latest; each++) {
        if (ej_access_storage(each->access) != variable) continue;
        if (!before) {
            before = each;
            continue;
        }
        if (ej_sharing_updated_load(s, each->access) != before->access) return false;
        ej_op op = op_of_update(each->access);
        if (op == EJ_OP_MUL || (updates++ && op != found->op)) return false;
        found->op = op;
        before = NULL;
    }
    found->is_ordered = found->op == EJ_OP_ADD && ej_dtype_is_float(variable->type);
    return !before &&
           (!found->is_ordered || (updates == 1 && memory->latest->first == memory->latest->last));
}

bool ej_sharing_is_independent(ej_sharing *s, ej_reduction_variables *variables) {
    if (s->summary.obstacle || s->summary.has_atomic || s->summary.leaves) return false;
    EJ_EACH(memory, s->memories) {
        if (ej_access_storage((*memory)->latest->access)->op != EJ_OP_VAR &&
            ej_memory_is_private(s, *memory))
            continue;
        EJ_PUSH(s->arena, *variables, (ej_reduction_variable){0});
        if (!find_reduction_variable(s, *memory, &EJ_LAST(*variables))) return false;
    }
    return true;
}

/* ---- Scatters ---- */

static bool is_add(const ej_group *leaf) {
    const ej_node *access = leaf->reference->access;
    return leaf->kinds >= EJ_KIND_UPDATE && access->op == EJ_OP_ATOMIC &&
           access->update == EJ_OP_ADD;
}

bool ej_sharing_is_only_added_to(ej_sharing *s, const ej_node *storage) {
    ej_memory_references *memory = ej_sharing_memory(s, storage);
    return is_add(memory->leaves.items[0]) &&
           memory->root->kinds == memory->leaves.items[0]->kinds &&
           !ej_memory_is_private(s, memory);
}

static bool is_scattered_add(const ej_sharing *s, const ej_group *leaf) {
    return is_add(leaf) && leaf->reference->statement == leaf->reference->access &&
           !has_fixed_address(s, leaf->reference);
}

/* The one row that a reference reaches, if that is an argument plus a small constant. */
static ej_rows row_of(const ej_reference *reference) {
    const ej_affine *index = ej_access_axes(reference->access) ? reference->subscripts[0] : NULL;
    if (!index || index->term_count > 1 || index->constant <= -MOST_ROW_SHIFT ||
        index->constant >= MOST_ROW_SHIFT)
        return (ej_rows){0};
    if (!index->term_count) return (ej_rows){0, (int32_t)index->constant, 1};
    const ej_affine *symbol = index->terms->symbol;
    bool is_argument = symbol->op == EJ_OP_ARGUMENT && symbol->type == EJ_I32 &&
                       !symbol->node->component && index->terms->factor == 1;
    return is_argument ? (ej_rows){symbol->node->leaf + 1, (int32_t)index->constant, 1}
                       : (ej_rows){0};
}

/* The rows to which the task does nothing but add, if it adds to no others. With no index checks, a
 * later index could lead out of them. */
static ej_rows rows_added_to(const ej_sharing *s, const ej_memory_references *memory) {
    ej_rows all = {0}, rows = all;
    if (!s->options->check_out_of_bound) return all;
    EJ_EACH(leaf, memory->leaves) {
        if ((*leaf)->reference->access->op != EJ_OP_ATOMIC) continue;
        ej_rows row = row_of((*leaf)->reference);
        if (!rows.count) rows = row;
        if (!is_scattered_add(s, *leaf) || !row.count || row.argument != rows.argument) return all;
        int32_t end = EJ_MAX(rows.first + (int32_t)rows.count, row.first + 1);
        rows.first = EJ_MIN(rows.first, row.first);
        rows.count = (uint32_t)(end - rows.first);
    }
    EJ_EACH(leaf, memory->leaves) {
        ej_rows row = row_of((*leaf)->reference);
        bool is_apart = row.count && row.argument == rows.argument &&
                        (uint32_t)(row.first - rows.first) >= rows.count;
        if ((*leaf)->reference->access->op != EJ_OP_ATOMIC && !is_apart) return all;
    }
    return rows;
}

void ej_sharing_find_scatters(ej_sharing *s, ej_task *task) {
    EJ_EACH(memory, s->memories) {
        const ej_node *array = ej_access_storage((*memory)->latest->access);
        if (array->op != EJ_OP_ARRAY || task->scatter_count == EJ_MAX_SCATTERS ||
            s->module->leaves.items[array->leaf].overlap ||
            !ej_leaf_can_scatter(&s->module->leaves.items[array->leaf]))
            continue;
        uint32_t updates = 0;
        bool only_adds = true;
        EJ_EACH(leaf, (*memory)->leaves) {
            only_adds &= is_scattered_add(s, *leaf);
            if ((*leaf)->reference->access->op == EJ_OP_ATOMIC)
                updates += (*leaf)->first == (*leaf)->last ? 1 : UPDATES_PER_LOOP;
        }
        ej_rows rows = rows_added_to(s, *memory);
        /* A copy also regroups the adds of an element that one iteration has to itself. */
        if (!(only_adds || rows.count) ||
            (!s->options->fast_math && ej_dtype_is_float(array->type)))
            continue;
        task->scatter_rows[task->scatter_count] = rows;
        task->scatters[task->scatter_count++] = array->leaf;
        task->scatter_updates += updates;
    }
}
