/* The verifier: arity, types, nesting, and that each value is visible where it is used. It runs on
 * every module that a builder finishes, which is how misuse of the builder becomes an error, and
 * after each pass in tests. */
#include "base/diag.h"
#include "compiler/ir/ir.h"

typedef enum { UNSEEN, OPEN, VISIBLE, GONE } node_state;

typedef struct {
    const ej_module *module;
    const ej_func *func;
    uint8_t *states;  /* by node id */
    bool *is_defined; /* by func id */
    const ej_node *culprit;
} verifier;

/* Each of these functions gives what is wrong, or NULL. */
#define REQUIRE(condition, problem)       \
    do {                                  \
        if (!(condition)) return problem; \
    } while (0)

static bool is_index(const ej_node *node) { return node->type == EJ_I32 || node->type == EJ_I64; }
static bool is_storage(const ej_node *node) {
    return node->op == EJ_OP_VAR || node->op == EJ_OP_ARRAY || node->op == EJ_OP_SHARED;
}

static const char *check_arithmetic(const ej_node *node) {
    uint32_t first = node->op == EJ_OP_SELECT;
    ej_dtype type = node->operands[first]->type;
    REQUIRE(!first || node->operands[0]->type == EJ_U1, "its condition is not u1");
    for (uint32_t i = first; i < node->operand_count; i++)
        REQUIRE(node->operands[i]->type == type, "its operands differ in type");
    REQUIRE(node->type == (ej_op_has(node->op, EJ_COMPARES) ? EJ_U1 : type),
            "it has the wrong type");
    bool needs_floats =
        ej_op_has(node->op, EJ_FLOATS | EJ_TO_FLOAT) || ej_ops[node->op].group == EJ_GROUP_MATH;
    bool needs_integers =
        ej_op_has(node->op, EJ_INTEGERS) || node->op == EJ_OP_FLOORDIV || node->op == EJ_OP_MOD;
    REQUIRE(ej_dtype_is_float(type) ? !needs_integers : !needs_floats,
            "its operands are the wrong kind of number");
    return NULL;
}

static const char *check_access(const verifier *v, const ej_node *node) {
    const ej_node *storage = ej_access_storage(node), *component = ej_access_component(node);
    REQUIRE(is_storage(storage), "its first operand is not storage");
    const ej_leaf *leaf =
        storage->op == EJ_OP_ARRAY ? &v->module->leaves.items[storage->leaf] : NULL;
    REQUIRE(ej_access_axes(node) == (leaf ? leaf->ndim : 0), "it has the wrong number of indices");
    for (uint32_t axis = 0; axis < ej_access_axes(node); axis++)
        REQUIRE(is_index(ej_access_index(node, axis)), "an index is not i32 or i64");
    uint64_t components = leaf ? ej_type_components(leaf->type) : storage->components;
    REQUIRE(component->type == EJ_I32, "its component is not i32");
    REQUIRE(components > 1 || ej_node_is_const(component), "a scalar's component is not constant");
    REQUIRE(node->type == (node->op == EJ_OP_STORE ? EJ_VOID : storage->type),
            "it has the wrong type");
    REQUIRE(node->op == EJ_OP_LOAD || ej_access_value(node)->type == storage->type,
            "its value has the wrong type");
    REQUIRE(node->op != EJ_OP_ATOMIC ||
                (ej_op_is_update(node->update) && node->update != EJ_OP_SUB),
            "its operation has no atomic form");
    REQUIRE(!ej_access_is_cas(node) ||
                (ej_cas_expected(node)->type == node->type && !ej_dtype_is_float(node->type)),
            "its expected value has the wrong type");
    return NULL;
}

static const char *check_for(const verifier *v, const ej_node *node, bool at_top_level) {
    uint32_t axes = ej_for_axes(node);
    REQUIRE(node->operand_count == 2 * axes && axes <= EJ_MAX_AXES, "its bounds are not pairs");
    REQUIRE(ej_node_is_task(node) ? at_top_level && v->func->has_tasks : axes == 1,
            "it is a task, or has several axes, below the top level");
    ej_dtype type = node->operands[0]->type;
    for (uint32_t i = 0; i < node->operand_count; i++)
        REQUIRE(is_index(node->operands[i]) && node->operands[i]->type == type,
                "its bounds are not all i32 or all i64");
    REQUIRE(node->regions[0].count >= axes, "it lacks its indices");
    for (uint32_t axis = 0; axis < axes; axis++) {
        const ej_node *index = ej_for_index(node, axis);
        REQUIRE(index->op == EJ_OP_INDEX && index->target == node && index->axis == axis &&
                    index->type == type,
                "it lacks its indices");
    }
    return NULL;
}

static const char *check_call(const verifier *v, const ej_node *node, bool at_top_level) {
    const ej_func *callee = node->callee;
    REQUIRE(v->is_defined[callee->id] || (callee->is_recursive && callee->body.count),
            "its callee is not defined before it");
    REQUIRE(!callee->has_tasks || at_top_level, "its callee's tasks would be below the top level");
    REQUIRE(node->operand_count == callee->param_count, "it has the wrong number of arguments");
    for (uint32_t i = 0; i < node->operand_count; i++)
        REQUIRE(node->operands[i]->type == callee->body.items[i]->type,
                "an argument has the wrong type");
    return NULL;
}

static const char *check_thread_op(const ej_node *node) {
    bool shuffles = ej_op_has(node->op, EJ_SHUFFLES);
    for (uint32_t i = 0; i < node->operand_count; i++)
        REQUIRE(node->operands[i]->type == (shuffles && i == 1 ? node->type : EJ_I32),
                "an operand has the wrong type");
    REQUIRE(shuffles || node->type == (ej_op_has(node->op, EJ_NO_RESULT) ? EJ_VOID : EJ_I32),
            "it has the wrong type");
    return NULL;
}

static const char *check_formatted(const ej_node *node, uint32_t first) {
    for (uint32_t i = first; i < node->operand_count; i++)
        REQUIRE(ej_dtype_bits(node->operands[i]->type) == 64,
                "a formatted value does not have 64 bits");
    return NULL;
}

static const char *check_op(const verifier *v, const ej_node *node, bool at_top_level) {
    ej_node *const *operands = node->operands;
    switch (node->op) {
        EJ_ARITHMETIC_OPS(EJ_OP_AS_CASE)
        EJ_MATH_OPS(EJ_OP_AS_CASE)
        return check_arithmetic(node);
        EJ_THREAD_OPS(EJ_OP_AS_CASE)
        return check_thread_op(node);
        EJ_COMPOSITE_OPS(EJ_OP_AS_CASE)
    case EJ_OP_CONST:
    case EJ_OP_ARGUMENT:
    case EJ_OP_ARRAY:
    case EJ_OP_SEED:
    case EJ_OP_SHARED:
    case EJ_OP_EXTENT: return "it cannot be in a region";
    case EJ_OP_CAST:
    case EJ_OP_VAR: return node->type ? NULL : "it has no type";
    case EJ_OP_BIT_CAST:
        return ej_dtype_bits(node->type) == ej_dtype_bits(operands[0]->type) ? NULL
                                                                             : "the sizes differ";
    case EJ_OP_LOAD:
    case EJ_OP_STORE:
    case EJ_OP_ATOMIC: return check_access(v, node);
    case EJ_OP_RANDOM: return node->type == EJ_U32 ? NULL : "it has the wrong type";
    case EJ_OP_PRINT: return check_formatted(node, 0);
    case EJ_OP_CHECK:
    case EJ_OP_IF:
        return operands[0]->type == EJ_U1 ? check_formatted(node, 1) : "its condition is not u1";
    case EJ_OP_CHECK_INDEX:
        REQUIRE(is_index(operands[0]) && operands[1]->type == EJ_I32, "it has the wrong types");
        REQUIRE(operands[1]->op == EJ_OP_EXTENT || ej_node_is_const(operands[1]),
                "its extent is computed");
        return NULL;
    case EJ_OP_TURNS:
        for (uint32_t i = 0; i < node->operand_count; i++)
            REQUIRE(operands[i]->type == EJ_I32, "a key is not i32");
        return node->operand_count % 2 ? "its keys are not pairs" : NULL;
    case EJ_OP_HINT: return node->type == operands[0]->type ? NULL : "it has the wrong type";
    case EJ_OP_BLOCK: return NULL;
    case EJ_OP_LOOP:
        REQUIRE(!node->is_repeat || (at_top_level && v->func->has_tasks),
                "it repeats tasks below the top level");
        return NULL;
    case EJ_OP_FOR: return check_for(v, node, at_top_level);
    case EJ_OP_INDEX:
        return node == ej_for_index(node->target, node->axis) ? NULL : "it is out of place";
    case EJ_OP_BREAK: return ej_node_is_task(node->target) ? "it leaves a task" : NULL;
    case EJ_OP_CONTINUE: return ej_node_is_loop(node->target) ? NULL : "its target is no loop";
    case EJ_OP_PARAM:
        REQUIRE(node->number < v->func->param_count && v->func->body.items[node->number] == node,
                "it is out of place");
        return NULL;
    case EJ_OP_CALL: return check_call(v, node, at_top_level);
    case EJ_OP_RESULT: {
        REQUIRE(operands[0]->op == EJ_OP_CALL, "its operand is not a call");
        const ej_node *results = ej_func_return(operands[0]->callee);
        REQUIRE(node->number < results->operand_count &&
                    results->operands[node->number]->type == node->type,
                "the callee has no such result");
        return NULL;
    }
    case EJ_OP_RETURN: return node == ej_func_return(v->func) ? NULL : "it is not last";
    }
    return "its op is unknown";
}

static const char *check_node(const verifier *v, const ej_node *node, bool at_top_level) {
    const ej_op_info *info = &ej_ops[node->op];
    REQUIRE(v->states[node->id] == UNSEEN, "it is in two places");
    REQUIRE(node->operand_count >= info->least_operands &&
                (info->most_operands == EJ_MANY || node->operand_count <= info->most_operands),
            "it has the wrong number of operands");
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const ej_node *operand = node->operands[i];
        REQUIRE(ej_node_is_floating(operand) || v->states[operand->id] == VISIBLE,
                "it uses a value outside the region (branch, loop or func) that made it");
        bool may_be_opaque = i == 0 && (ej_op_has(node->op, EJ_ACCESS) || node->op == EJ_OP_RESULT);
        REQUIRE(may_be_opaque || (operand->type && !is_storage(operand)),
                "an operand is no number");
    }
    REQUIRE(!ej_node_has_target(node) || v->states[node->target->id] == OPEN,
            "its target does not enclose it");
    return check_op(v, node, at_top_level);
}

static const char *check_region(verifier *v, const ej_region *region, bool at_top_level) {
    EJ_EACH(item, *region) {
        const ej_node *node = v->culprit = *item;
        REQUIRE(!ej_op_has(node->op, EJ_EXITS) || node == EJ_LAST(*region), "it is not last");
        const char *problem = check_node(v, node, at_top_level);
        v->states[node->id] = OPEN;
        for (uint32_t i = 0; !problem && i < ej_node_region_count(node); i++)
            problem =
                check_region(v, &node->regions[i], at_top_level && ej_node_keeps_top_level(node));
        if (problem) return problem;
        v->states[node->id] = VISIBLE;
    }
    EJ_EACH(item, *region) v->states[(*item)->id] = GONE;
    return NULL;
}

ej_status ej_module_verify(const ej_module *module, ej_diag *diag) {
    ej_arena scratch = {0};
    verifier v = {.module = module,
                  .states = EJ_NEW(&scratch, uint8_t, module->node_ids),
                  .is_defined = EJ_NEW(&scratch, bool, module->func_ids)};
    ej_status status = EJ_OK;
    for (uint32_t i = 0; status == EJ_OK && i < module->funcs.count; i++) {
        const ej_func *func = v.func = module->funcs.items[i];
        if (!func->body.count || ej_func_return(func)->op != EJ_OP_RETURN) {
            status = ej_fail(diag, EJ_ERROR_INTERNAL, "%s does not end in a return", func->name);
            break;
        }
        const char *problem = check_region(&v, &func->body, true);
        v.is_defined[func->id] = true;
        if (!problem) continue;
        status = ej_fail(diag, EJ_ERROR_INTERNAL, "invalid `%s` in %s: %s",
                         ej_ops[v.culprit->op].name, func->name, problem);
        if (diag) diag->location = module->locations.items[v.culprit->location];
    }
    ej_arena_fini(&scratch);
    return status;
}
