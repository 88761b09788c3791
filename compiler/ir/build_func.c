/* Functions: their bodies, returns and calls. A body is a block, and a return stores the results
 * and breaks out of it; with one return, at the end, neither is needed. */
#include "compiler/ir/build.h"
#include "compiler/ir/literals.h"

static ej_scope *open_body(ej_builder *b, ej_scope_kind kind) {
    return ej_scope_open(b, kind, ej_node_create(b->module, EJ_OP_BLOCK, EJ_VOID, NULL, 0));
}

void ej_build_inline(ej_builder *b) {
    b->body.position++;
    open_body(b, EJ_SCOPE_INLINE);
}

void ej_build_func_begin(ej_builder *b, const char *name) {
    ej_scope *scope = open_body(b, EJ_SCOPE_FUNC);
    if (!scope) return;
    scope->func = ej_func_create(b->module, name);
    scope->task = NULL;
    b->at.region = &scope->node->regions[0];
    b->is_reachable = true;
}

static ej_scope *innermost_func(ej_builder *b) {
    if (EJ_LAST(b->scopes).kind != EJ_SCOPE_FUNC || b->scopes.count == 1)
        ej_build_fail(b, EJ_ERROR_SYNTAX, "this must be directly inside a func");
    return ej_builder_failed(b) ? NULL : &EJ_LAST(b->scopes);
}

ej_value ej_build_func_param(ej_builder *b, ej_type type) {
    ej_scope *scope = ej_build_require_type(b, type, true) ? innermost_func(b) : NULL;
    if (!scope) return EJ_NO_VALUE;
    ej_cursor at = {b->module, &scope->func->body, b->at.location};
    ej_node **items = ej_entry_items(b, type);
    for (uint32_t i = 0; i < ej_type_components(type); i++) {
        items[i] = ej_append(&at, EJ_OP_PARAM, type.dtype, NULL, 0);
        items[i]->number = scope->func->param_count++;
    }
    ej_value value = ej_flexible_mark(b, ej_value_of_items(b, type, items),
                                      ej_flexible_parameter(b, scope->params.count));
    EJ_PUSH(&b->arena, scope->params, (ej_member){.value = value});
    return value;
}

void ej_build_return(ej_builder *b, const ej_value *values, size_t count) {
    ej_yield yield = {.values = ej_build_read_all(b, values, count, "a result")};
    if (ej_builder_failed(b) || !b->is_reachable) return;
    ej_scope *scope = &EJ_LAST(b->scopes);
    while (scope->kind == EJ_SCOPE_PLAIN) scope--;
    if (scope->yields.count && scope->yields.items[0].values.count != count)
        ej_build_fail(b, EJ_ERROR_SYNTAX,
                      "expected %u results, as an earlier return gives, but got %zu",
                      scope->yields.items[0].values.count, count);
    yield.at = b->at;
    EJ_PUSH(&b->arena, scope->yields, yield);
    ej_scope_leave(b, scope, "return");
}

/* So that no stop_grad outlasts a body that has joined the region around it. Those of the bodies
 * inside it have been ended already. */
static void end_stops(ej_builder *b, const ej_region *body) {
    ej_region open = {0};
    EJ_EACH(node, *body) {
        if ((*node)->op != EJ_OP_LOAD) continue;
        if ((*node)->marker == EJ_LOAD_BEGINS_STOP) EJ_PUSH(&b->arena, open, *node);
        if ((*node)->marker == EJ_LOAD_ENDS_STOP && open.count) open.count--;
    }
    EJ_EACH(begin, open) ej_append_marker(&b->at, ej_access_storage(*begin), EJ_LOAD_ENDS_STOP);
}

/* Places the body at the cursor, and gives its results. */
static ej_value place_body(ej_builder *b, const ej_scope *scope, bool falls_out) {
    ej_region *region = &scope->node->regions[0];
    const ej_yield *first = scope->yields.items;
    if (falls_out && first && first->values.count)
        return ej_build_fail(
            b, EJ_ERROR_SYNTAX,
            "expected a return on every path, but this can reach its end without one");
    if (!first || (scope->yields.count == 1 && first->at.region == region)) {
        EJ_EACH(node, *region) ej_place(&b->at, *node);
        end_stops(b, region);
        return ej_value_of_members(b, first ? first->values : (ej_members){0});
    }
    const ej_entry *merged = ej_entry_get(b, ej_scope_merge_yields(b, scope, "every return"));
    if (!merged) return EJ_NO_VALUE;
    EJ_EACH(yield, scope->yields)
        ej_append(&yield->at, EJ_OP_BREAK, EJ_VOID, NULL, 0)->target = scope->node;
    ej_place(&b->at, scope->node);
    EJ_EACH(result, merged->members) result->value = ej_build_read(b, result->value);
    return ej_value_of_members(b, merged->members);
}

ej_value ej_build_body_end(ej_builder *b) {
    bool falls_out = b->is_reachable;
    ej_scope scope = ej_scope_close(b);
    return place_body(b, &scope, falls_out);
}

/* Appends the components of `value`, converted to `type`. */
static void flatten(ej_builder *b, ej_value value, ej_type type, ej_region *nodes) {
    const ej_entry *number =
        ej_entry_get(b, ej_build_promote(b, ej_build_require_shape(b, value, type), type.dtype));
    for (uint32_t i = 0; number && i < ej_type_components(type); i++)
        EJ_PUSH(&b->arena, *nodes, number->items[i]);
}

static void count_inlined(ej_node *node, void *user) {
    bool is_inlined = node->op == EJ_OP_CALL && node->callee->has_tasks;
    *(uint64_t *)user += is_inlined ? node->callee->inlined_nodes : 1;
}

/* Ends the innermost function, but leaves its scope for the caller to close. */
static ej_signature end_function(ej_builder *b) {
    const ej_scope *scope = &EJ_LAST(b->scopes);
    ej_signature signature = {.func = scope->func,
                              .params = scope->params,
                              .depth = scope->deepest - b->scopes.count + 1};
    b->at.region = &scope->func->body;
    const ej_entry *results = ej_entry_get(b, place_body(b, scope, b->is_reachable));
    if (!results) return signature;
    signature.results = results->members;
    ej_region nodes = {0};
    EJ_EACH(result, results->members)
        flatten(b, result->value, ej_value_type(b, result->value), &nodes);
    ej_append(&b->at, EJ_OP_RETURN, EJ_VOID, nodes.items, nodes.count);
    EJ_PUSH(&b->module->arena, b->module->funcs, scope->func);
    if (scope->func->has_tasks) {
        ej_region_walk(&scope->func->body, count_inlined, &scope->func->inlined_nodes);
        b->inlined_nodes += scope->func->inlined_nodes;
        ej_build_require_room(b);
    }
    return signature;
}

ej_function ej_build_func_declare(ej_builder *b, const ej_type *results, size_t count) {
    ej_scope *scope = innermost_func(b);
    if (!scope) return 0;
    ej_signature signature = {.func = scope->func, .params = scope->params, .is_open = true};
    for (size_t i = 0; i < count; i++)
        EJ_PUSH(&b->arena, signature.results,
                (ej_member){.value = ej_build_compose(
                                b, results[i], &(ej_value){ej_build_int(b, EJ_VOID, 0)}, 1)});
    EJ_PUSH(&b->arena, b->signatures, signature);
    return scope->declared = b->signatures.count;
}

ej_function ej_build_func_end(ej_builder *b) {
    if (!innermost_func(b)) return 0;
    EJ_PUSH(&b->arena, b->signatures, end_function(b));
    ej_function declared = ej_scope_close(b).declared;
    if (declared) b->signatures.items[declared - 1] = EJ_LAST(b->signatures);
    return b->signatures.count;
}

ej_value ej_build_call(ej_builder *b, ej_function function, const ej_value *arguments,
                       size_t count) {
    if (ej_builder_failed(b) || !function || function > b->signatures.count)
        return ej_build_fail(b, EJ_ERROR_NAME, "expected a func that has been ended");
    ej_signature callee = b->signatures.items[function - 1];
    if (count != callee.params.count)
        return ej_build_fail(b, EJ_ERROR_TYPE, "%s takes %u arguments, but got %zu",
                             callee.func->name, callee.params.count, count);
    if (callee.func->has_tasks && !ej_builder_at_top_level(b))
        return ej_build_fail(b, EJ_ERROR_SYNTAX,
                             "%s has parallel loops, so it must be called at the top level",
                             callee.func->name);
    callee.func->is_recursive |= callee.is_open;
    if (!ej_scope_require_depth(b, callee.depth)) return EJ_NO_VALUE;
    EJ_LAST(b->scopes).func->has_tasks |= callee.func->has_tasks;
    ej_region nodes = {0};
    for (size_t i = 0; i < count; i++) {
        const ej_entry *parameter = b->values.items[callee.params.items[i].value];
        flatten(b, arguments[i], parameter->type, &nodes);
        if (ej_builder_failed(b)) return EJ_NO_VALUE;
        ej_flexible_note_call(b, parameter, b->values.items[arguments[i]]);
    }
    b->body.position++;
    ej_node *call = ej_append(&b->at, EJ_OP_CALL, EJ_VOID, nodes.items, nodes.count);
    call->callee = callee.func;

    ej_members results = {0};
    uint32_t position = 0;
    EJ_EACH(result, callee.results) {
        ej_type type = ej_value_type(b, result->value);
        ej_node **items = ej_entry_items(b, type);
        for (uint32_t i = 0; i < ej_type_components(type); i++) {
            items[i] = EJ_APPEND(&b->at, EJ_OP_RESULT, type.dtype, call);
            items[i]->number = position++;
        }
        const ej_flexible *returned = b->values.items[result->value]->flexible;
        ej_flexible *flexible = returned ? &b->literals : NULL;
        if (returned && returned->parameter && returned->parameter->number < count)
            flexible = b->values.items[arguments[returned->parameter->number]]->flexible;
        ej_value value = ej_flexible_mark(b, ej_value_of_items(b, type, items), flexible);
        EJ_PUSH(&b->arena, results, (ej_member){.value = value});
    }
    return ej_value_of_members(b, results);
}

typedef struct {
    const ej_module *module;
    ej_diag *diag;
    ej_status status;
} verification;

static void verify(void *user) {
    verification *v = user;
    v->status = ej_module_verify(v->module, v->diag);
}

ej_status ej_builder_finish(ej_builder *b, ej_module **module, ej_diag *diag) {
    if (b->scopes.count != 1 || b->structs.count)
        ej_build_fail(b, EJ_ERROR_SYNTAX, "a struct, func, branch or loop was begun but not ended");
    if (!ej_builder_failed(b)) {
        ej_signature kernel = end_function(b);
        b->module->kernel = kernel.func;
        EJ_EACH(result, kernel.results)
            EJ_PUSH(&b->module->arena, b->module->results, ej_value_type(b, result->value));
    }
    if (b->widens_literals && !ej_builder_failed(b) &&
        !ej_widen_literals(b->module, b->options.default_fp))
        ej_build_require_room(b); /* which records the error */
    if (b->has_literals && !ej_builder_failed(b)) ej_round_literals(b->module);
    ej_status status = ej_builder_status(b, diag);
    verification v = {b->module, diag};
    if (status == EJ_OK) status = ej_heap_guard(verify, &v, diag);
    if (v.status != EJ_OK) {
        status = EJ_ERROR_SYNTAX; /* here, it is the builder's caller that has broken a rule */
        if (diag) diag->status = status;
    }
    *module = status == EJ_OK ? b->module : NULL;
    if (*module) b->module = NULL;
    ej_builder_destroy(b);
    return status;
}
