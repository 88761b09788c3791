#include "compiler/analysis/sharing.h"

#include "base/options.h"

/* Accesses to one storage are compared in pairs. Past this many, they are taken to conflict. */
enum { MOST_COMPARED = 256 };
enum { MOST_DEPTH = 6 };           /* to which two indices are compared */
enum { MOST_ROW_SHIFT = 1 << 24 }; /* so that distances between rows cannot overflow */
enum { UPDATES_PER_LOOP = 8 };     /* a guess at the length of an inner loop */

typedef struct {
    const ej_node *node;
    bool is_in_callee, is_in_while, is_in_loop;
    bool is_singled_out; /* it is under a test that a counter has one value */
} shared_access;

/* An array, or a variable declared outside the task. */
typedef struct {
    EJ_VEC(shared_access) accesses;
    bool is_written, is_private;
} shared_storage;

typedef struct {
    uint32_t stamp; /* the rest is about the task with this stamp, and zero for any other */
    uint32_t uses;
    bool is_inside, varies, is_checked;
    shared_storage *storage;
} node_facts;

struct ej_sharing {
    const ej_module *module;
    const ej_options *options;
    ej_arena *arena;
    const ej_node *task;
    const char *hindrance;                    /* an op in the task that lanes cannot run */
    bool has_atomic, skips, leaves, may_stop; /* an iteration's rest; the loop; by a fault */
    uint32_t stamp;
    node_facts *nodes;
    uint32_t *func_stamps;
    EJ_VEC(shared_storage *) storages;
};

ej_sharing *ej_sharing_create(const ej_module *module, const ej_options *options, ej_arena *arena) {
    ej_sharing *s = EJ_NEW(arena, ej_sharing, 1);
    *s = (ej_sharing){module, options, arena};
    s->nodes = EJ_NEW(arena, node_facts, module->node_ids);
    s->func_stamps = EJ_NEW(arena, uint32_t, 2 * (size_t)module->func_ids);
    return s;
}

bool ej_task_is_ordered(const ej_node *task, const ej_options *options) {
    return task->mode == EJ_FOR_ORDERED || ej_options_order_loops(options);
}

static node_facts *facts(const ej_sharing *s, const ej_node *node) {
    node_facts *found = &s->nodes[node->id];
    if (found->stamp != s->stamp) *found = (node_facts){.stamp = s->stamp};
    return found;
}

static void note_access(ej_sharing *s, shared_access access) {
    node_facts *owner = facts(s, ej_access_storage(access.node));
    if (owner->is_inside) return;
    if (!owner->storage) {
        owner->storage = EJ_NEW(s->arena, shared_storage, 1);
        EJ_PUSH(s->arena, s->storages, owner->storage);
    }
    owner->storage->is_written |= access.node->op != EJ_OP_LOAD;
    EJ_PUSH(s->arena, owner->storage->accesses, access);
}

static void note_control(ej_sharing *s, const ej_node *node) {
    s->has_atomic |= node->op == EJ_OP_ATOMIC;
    s->may_stop |= node->op == EJ_OP_CHECK || node->op == EJ_OP_CALL;
    if (node->op == EJ_OP_CHECK_INDEX) facts(s, node->operands[0])->is_checked = true;
    if (!ej_op_has(node->op, EJ_EXITS) || facts(s, node->target)->is_inside) return;
    s->skips = true;
    s->leaves |= node->op == EJ_OP_BREAK || node->target != s->task;
}

/* The task's counter of which `index` is a one-to-one function, or NULL. */
static const ej_node *sole_counter(const ej_sharing *s, const ej_node *index) {
    for (;;) {
        if (index->op == EJ_OP_INDEX) return index->target == s->task ? index : NULL;
        ej_node *const *operands = index->operands;
        bool widens =
            index->op == EJ_OP_CAST && operands[0]->type == EJ_I32 && index->type == EJ_I64;
        bool scales = index->op == EJ_OP_MUL && ej_node_is_const(operands[1]) &&
                      operands[1]->integer > 0 && operands[1]->integer <= EJ_MAX_COMPONENTS;
        bool shifts = index->op == EJ_OP_ADD || index->op == EJ_OP_SUB;
        if (widens || scales || (shifts && !facts(s, operands[1])->varies))
            index = operands[0];
        else if (shifts && !facts(s, operands[0])->varies)
            index = operands[1];
        else
            return NULL;
    }
}

static bool singles_out(const ej_sharing *s, const ej_node *node) {
    const ej_node *test = node->op == EJ_OP_IF ? node->operands[0] : NULL;
    return test && test->op == EJ_OP_EQ &&
           (sole_counter(s, test->operands[0]) || sole_counter(s, test->operands[1]));
}

static void scan(ej_sharing *s, const ej_region *region, shared_access around) {
    EJ_EACH(item, *region) {
        const ej_node *node = around.node = *item;
        node_facts *own = facts(s, node);
        own->is_inside = true;
        own->varies = !ej_op_is_pure(node->op);
        for (uint32_t i = 0; i < node->operand_count; i++) {
            node_facts *operand = facts(s, node->operands[i]);
            operand->uses++;
            own->varies |= operand->varies;
        }
        if (ej_op_has(node->op, EJ_ACCESS)) note_access(s, around);
        note_control(s, node);
        if (node->op == EJ_OP_CALL) {
            uint32_t *stamp = &s->func_stamps[2 * (size_t)node->callee->id + around.is_in_while];
            bool is_new = *stamp != s->stamp;
            *stamp = s->stamp;
            if (is_new)
                scan(s, &node->callee->body, (shared_access){NULL, true, around.is_in_while});
            if (node->callee->is_recursive) s->hindrance = "it calls a recursive func";
        }
        if (node->op == EJ_OP_PRINT) s->hindrance = "it prints";
        if (ej_ops[node->op].group == EJ_GROUP_THREAD) s->hindrance = "it has thread operations";
        for (uint32_t i = 0; i < ej_node_region_count(node); i++)
            scan(s, &node->regions[i],
                 (shared_access){NULL, around.is_in_callee,
                                 around.is_in_while || node->op == EJ_OP_LOOP,
                                 around.is_in_loop || ej_node_is_loop(node),
                                 around.is_singled_out || (!i && singles_out(s, node))});
    }
}

/* The same arithmetic in two branches is not merged, so equal indices may be different nodes. */
static bool are_equal(const ej_node *a, const ej_node *b, int depth) {
    if (a == b) return true;
    if (!depth || !ej_op_is_pure(a->op) || a->op != b->op || a->type != b->type) return false;
    for (uint32_t i = 0; i < a->operand_count; i++)
        if (!are_equal(a->operands[i], b->operands[i], depth - 1)) return false;
    return true;
}

/* It is, if each counter can be told from an index that all the accesses have in common. */
static bool is_private(const ej_sharing *s, const shared_storage *storage) {
    if (s->module->arrays_may_overlap) return false;
    const ej_node *first = storage->accesses.items[0].node;
    uint32_t told = 0;
    for (uint32_t axis = 0; axis < ej_access_axes(first); axis++) {
        const ej_node *index = ej_access_index(first, axis), *counter = sole_counter(s, index);
        EJ_EACH(access, storage->accesses)
            if (counter && !are_equal(ej_access_index(access->node, axis), index, MOST_DEPTH))
                counter = NULL;
        if (counter) told |= 1u << counter->axis;
    }
    return told == (1u << ej_for_axes(s->task)) - 1;
}

void ej_sharing_analyse(ej_sharing *s, const ej_node *task) {
    s->task = task;
    s->hindrance = NULL;
    s->has_atomic = s->skips = s->leaves = s->may_stop = false;
    s->stamp++;
    s->storages.count = 0;
    scan(s, &task->regions[0], (shared_access){0});
    EJ_EACH(storage, s->storages) (*storage)->is_private = is_private(s, *storage);
}

bool ej_sharing_is_written(const ej_sharing *s, const ej_node *storage) {
    if (storage->op == EJ_OP_ARRAY && s->module->arrays_may_overlap) return true;
    return facts(s, storage)->storage && facts(s, storage)->storage->is_written;
}

bool ej_sharing_is_private(const ej_sharing *s, const ej_node *access) {
    const node_facts *owner = facts(s, ej_access_storage(access));
    return !owner->storage || owner->storage->is_private; /* a variable inside has none */
}

static bool has_fixed_address(const ej_sharing *s, const ej_node *access) {
    for (uint32_t i = 1; i <= ej_access_axes(access) + 1; i++)
        if (facts(s, access->operands[i])->varies) return false;
    return true;
}

static bool observes(const ej_sharing *s, const ej_node *access) {
    return access->op == EJ_OP_LOAD || facts(s, access)->uses;
}

static bool may_meet(const ej_node *a, const ej_node *b) {
    for (uint32_t i = 1; i <= ej_access_axes(a) + 1; i++)
        if (ej_node_is_const(a->operands[i]) && ej_node_is_const(b->operands[i]) &&
            a->operands[i]->integer != b->operands[i]->integer)
            return false;
    return true;
}

bool ej_sharing_is_reduction(const ej_sharing *s, const ej_node *atomic) {
    const ej_node *target = ej_access_storage(atomic);
    const shared_storage *storage = facts(s, target)->storage;
    bool rounds = ej_dtype_is_float(atomic->type) &&
                  (atomic->update == EJ_OP_ADD || atomic->update == EJ_OP_MUL);
    if (atomic->op != EJ_OP_ATOMIC || !storage || storage->accesses.count > MOST_COMPARED ||
        !has_fixed_address(s, atomic) || (rounds && ej_task_is_ordered(s->task, s->options)) ||
        target->op == EJ_OP_SHARED || (target->op == EJ_OP_ARRAY && s->module->arrays_may_overlap))
        return false;
    EJ_EACH(other, storage->accesses) {
        const ej_node *node = other->node;
        if (node == atomic && other->is_in_callee) return false;
        bool commutes =
            node->op == EJ_OP_ATOMIC && node->update == atomic->update && !observes(s, node);
        if (!commutes && may_meet(node, atomic)) return false;
    }
    return true;
}

static bool is_read_back(const shared_storage *storage, const ej_node *store) {
    if (storage->accesses.count > MOST_COMPARED) return true;
    EJ_EACH(other, storage->accesses)
        if (other->node->op == EJ_OP_LOAD && may_meet(other->node, store)) return true;
    return false;
}

static bool is_scattered_add(const ej_sharing *s, const shared_access *access) {
    const ej_node *node = access->node;
    return node->op == EJ_OP_ATOMIC && node->update == EJ_OP_ADD && !observes(s, node) &&
           !access->is_in_callee && !has_fixed_address(s, node);
}

/* The one row that an access reaches, if that is an argument plus a small constant. */
static ej_rows row_of(const ej_node *access) {
    if (!ej_access_axes(access)) return (ej_rows){0};
    const ej_node *index = ej_access_index(access, 0);
    int64_t shift = 0;
    for (; (index->op == EJ_OP_ADD || index->op == EJ_OP_SUB) && index->type == EJ_I32 &&
           ej_node_is_const(index->operands[1]);
         index = index->operands[0])
        shift += (index->op == EJ_OP_ADD ? 1 : -1) * index->operands[1]->integer;
    bool is_argument = index->op == EJ_OP_ARGUMENT && !index->component;
    if (index->type != EJ_I32 || !(is_argument || ej_node_is_const(index))) return (ej_rows){0};
    if (!is_argument) shift += index->integer;
    bool is_small = shift > -MOST_ROW_SHIFT && shift < MOST_ROW_SHIFT;
    return (ej_rows){is_argument ? index->leaf + 1 : 0, (int32_t)shift, is_small};
}

/* The rows to which the task does nothing but add, if it adds to no others. With no index checks, a
 * later index could lead out of them. */
static ej_rows rows_added_to(const ej_sharing *s, const shared_storage *storage) {
    ej_rows all = {0}, rows = all;
    if (!s->options->check_out_of_bound) return all;
    EJ_EACH(access, storage->accesses) {
        if (access->node->op != EJ_OP_ATOMIC) continue;
        ej_rows row = row_of(access->node);
        if (!rows.count) rows = row;
        if (!is_scattered_add(s, access) || !row.count || row.argument != rows.argument) return all;
        int32_t end = EJ_MAX(rows.first + (int32_t)rows.count, row.first + 1);
        rows.first = EJ_MIN(rows.first, row.first);
        rows.count = (uint32_t)(end - rows.first);
    }
    EJ_EACH(access, storage->accesses) {
        ej_rows row = row_of(access->node);
        bool is_apart = row.count && row.argument == rows.argument &&
                        (uint32_t)(row.first - rows.first) >= rows.count;
        if (access->node->op != EJ_OP_ATOMIC && !is_apart) return all;
    }
    return rows;
}

void ej_sharing_find_scatters(const ej_sharing *s, ej_task *task) {
    EJ_EACH(storage, s->storages) {
        const ej_node *array = ej_access_storage((*storage)->accesses.items[0].node);
        if (array->op != EJ_OP_ARRAY || s->module->arrays_may_overlap ||
            task->scatter_count == EJ_MAX_SCATTERS ||
            !ej_leaf_can_scatter(&s->module->leaves.items[array->leaf]))
            continue;
        uint32_t updates = 0;
        bool only_adds = true;
        EJ_EACH(access, (*storage)->accesses) {
            only_adds &= is_scattered_add(s, access);
            if (access->node->op == EJ_OP_ATOMIC)
                updates += access->is_in_loop ? UPDATES_PER_LOOP : 1;
        }
        ej_rows rows = rows_added_to(s, *storage);
        /* A copy also regroups the adds of an element that one iteration has to itself. */
        if (!(only_adds || rows.count) ||
            (!s->options->fast_math && ej_dtype_is_float(array->type)))
            continue;
        task->scatter_rows[task->scatter_count] = rows;
        task->scatters[task->scatter_count++] = array->leaf;
        task->scatter_updates += updates;
    }
}

/* Whether `store` folds something into the value of `load`, which serves nothing else. */
static bool folds(const ej_sharing *s, const ej_node *load, const ej_node *store) {
    if (load->op != EJ_OP_LOAD || store->op != EJ_OP_STORE) return false;
    const ej_node *update = ej_access_value(store);
    return ej_op_has(update->op, EJ_UPDATES) && facts(s, load)->uses == 1 &&
           facts(s, update)->uses == 1 &&
           (update->operands[0] == load ||
            (update->operands[1] == load && update->op != EJ_OP_SUB));
}

static bool is_same_place(const ej_node *a, const ej_node *b) {
    return ej_access_same_element(a, b) && ej_access_component(a) == ej_access_component(b);
}

static const ej_node *folded_load(const ej_sharing *s, const ej_node *store) {
    if (store->op != EJ_OP_STORE) return NULL;
    const ej_node *update = ej_access_value(store);
    for (uint32_t i = 0; i < update->operand_count; i++) {
        const ej_node *load = update->operands[i];
        if (folds(s, load, store) && is_same_place(store, load)) return load;
    }
    return NULL;
}

const ej_node *ej_sharing_updated_load(const ej_sharing *s, const ej_node *store) {
    const shared_storage *storage = facts(s, ej_access_storage(store))->storage;
    bool may_be_aliased =
        s->module->arrays_may_overlap && ej_access_storage(store)->op == EJ_OP_ARRAY;
    if (!storage || storage->accesses.count > MOST_COMPARED || may_be_aliased ||
        !has_fixed_address(s, store))
        return NULL;
    int other_loads = 0;
    EJ_EACH(other, storage->accesses)
        if (may_meet(other->node, store))
            other_loads += (other->node->op == EJ_OP_LOAD) - (folded_load(s, other->node) != NULL);
    return other_loads ? NULL : folded_load(s, store);
}

static bool find_tally(const ej_sharing *s, const shared_storage *storage,
                       ej_reduction_variable *tally) {
    const shared_access *accesses = storage->accesses.items;
    uint32_t count = storage->accesses.count;
    const ej_node *variable = tally->variable = ej_access_storage(accesses[0].node);
    if (variable->op != EJ_OP_VAR || variable->components != 1 || variable->type == EJ_F16 ||
        count % 2)
        return false;
    for (uint32_t i = 0; i < count; i += 2) {
        if (!folds(s, accesses[i].node, accesses[i + 1].node)) return false;
        ej_op op = ej_access_value(accesses[i + 1].node)->op;
        if (op == EJ_OP_SUB) op = EJ_OP_ADD;
        if (op == EJ_OP_MUL || (i && op != tally->op)) return false;
        tally->op = op;
    }
    tally->is_ordered = tally->op == EJ_OP_ADD && ej_dtype_is_float(variable->type);
    return !tally->is_ordered || (count == 2 && !accesses[1].is_in_loop);
}

bool ej_sharing_is_independent(const ej_sharing *s, ej_reduction_variables *tallies) {
    if (s->hindrance || s->has_atomic || s->leaves) return false;
    EJ_EACH(storage, s->storages) {
        if (!(*storage)->is_written || (*storage)->is_private) continue;
        EJ_PUSH(s->arena, *tallies, (ej_reduction_variable){0});
        if (!find_tally(s, *storage, &EJ_LAST(*tallies))) return false;
    }
    return true;
}

static bool rises_by_one(const ej_sharing *s, const ej_node *index) {
    if (index->op == EJ_OP_INDEX) return index->target == s->task;
    if (index->op != EJ_OP_ADD && index->op != EJ_OP_SUB) return false;
    if (!facts(s, index->operands[1])->varies) return rises_by_one(s, index->operands[0]);
    return index->op == EJ_OP_ADD && !facts(s, index->operands[0])->varies &&
           rises_by_one(s, index->operands[1]);
}

bool ej_sharing_is_steady(const ej_sharing *s, const ej_node *access) {
    uint32_t axes = ej_access_axes(access);
    if (!axes || s->skips || s->may_stop || s->has_atomic || s->module->arrays_may_overlap)
        return false;
    const ej_node *last = ej_access_index(access, axes - 1);
    if (facts(s, last)->is_checked || !rises_by_one(s, last)) return false;
    for (uint32_t axis = 0; axis + 1 < axes; axis++)
        if (facts(s, ej_access_index(access, axis))->varies) return false;
    const shared_storage *storage = facts(s, ej_access_storage(access))->storage;
    if (!storage || !storage->is_written) return true;
    if (!storage->is_private || storage->accesses.count > MOST_COMPARED) return false;
    for (uint32_t i = 0; i + 1 < storage->accesses.count; i++)
        if (storage->accesses.items[i].node->op != EJ_OP_LOAD) return false;
    return true;
}

bool ej_sharing_may_wait(const ej_sharing *s) {
    EJ_EACH(storage, s->storages) {
        if (!(*storage)->is_written || (*storage)->is_private) continue;
        EJ_EACH(access, (*storage)->accesses)
            if (access->is_in_while && observes(s, access->node)) return true;
    }
    return false;
}

/* To store one value, as a flag does, loses nothing; nor does one iteration alone. */
static bool is_contested(const ej_sharing *s, const shared_storage *storage,
                         const shared_access *access) {
    const ej_node *store = access->node;
    if (store->op != EJ_OP_STORE || access->is_singled_out || !has_fixed_address(s, store) ||
        !facts(s, ej_access_value(store))->varies || storage->accesses.count > MOST_COMPARED)
        return false;
    EJ_EACH(other, storage->accesses)
        if (other->node->op == EJ_OP_LOAD && is_same_place(store, other->node)) return true;
    return false;
}

bool ej_sharing_loses_updates(const ej_sharing *s) {
    EJ_EACH(storage, s->storages)
        EJ_EACH(access, (*storage)->accesses)
            if (is_contested(s, *storage, access)) return !ej_sharing_may_wait(s);
    return false;
}

const char *ej_sharing_scalar_reason(const ej_sharing *s) {
    bool is_ordered = ej_task_is_ordered(s->task, s->options);
    EJ_EACH(item, s->storages) {
        const shared_storage *storage = *item;
        if (!storage->is_written || storage->is_private) continue;
        EJ_EACH(access, storage->accesses) {
            const ej_node *node = access->node;
            if (is_ordered && node->op != EJ_OP_LOAD && !ej_sharing_is_reduction(s, node))
                return "it is ordered, and its iterations may depend on each other";
            if (node->op == EJ_OP_STORE && has_fixed_address(s, node) &&
                is_read_back(storage, node))
                return "every iteration reads and rewrites one location";
        }
    }
    return ej_sharing_may_wait(s) ? "a `while` in it may wait on memory that other iterations write"
                                  : s->hindrance;
}

static bool depends_on(const ej_node *value, const ej_node *index, uint32_t depth) {
    for (uint32_t i = 0; depth && ej_op_is_pure(value->op) && i < value->operand_count; i++)
        if (depends_on(value->operands[i], index, depth - 1)) return true;
    return value == index;
}

bool ej_sharing_depends_on(const ej_sharing *s, const ej_node *value, const ej_node *counter) {
    (void)s;
    return depends_on(value, counter, 5);
}
