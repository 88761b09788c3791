#include "compiler/ir/resume.h"

/* Each is the number of a statement. */
typedef struct {
    uint32_t declared_by; /* 0 if it is older than any */
    uint32_t changed_by;  /* the first that gives it a value which a resumed launch lacks; or 0 */
} history;

typedef struct {
    ej_resume_check *check;
    ej_resume_findings found;
    bool reads_changed;
} survey;

static history *history_of(ej_resume_check *check, const ej_node *variable) {
    void **slot = ej_table_slot(check->arena, &check->variables,
                                (ej_span){&variable->id, sizeof variable->id});
    if (!*slot) *slot = EJ_NEW(check->arena, history, 1);
    return *slot;
}

static void note_effect(ej_node *node, void *user);

static bool func_has_effect(ej_resume_check *check, const ej_func *func) {
    if (func->is_recursive) return true;
    void **slot = ej_table_slot(check->arena, &check->funcs, (ej_span){&func->id, sizeof func->id});
    if (!*slot) {
        *slot = ej_arena_copy(check->arena, &(survey){check}, sizeof(survey));
        ej_region_walk(&func->body, note_effect, *slot);
    }
    return ((const survey *)*slot)->found.has_effect;
}

static void note_effect(ej_node *node, void *user) {
    survey *s = user;
    bool writes = node->op == EJ_OP_STORE || node->op == EJ_OP_ATOMIC;
    s->found.has_effect |= (writes && ej_access_storage(node)->op == EJ_OP_ARRAY) ||
                           (node->op == EJ_OP_PRINT && !node->status) ||
                           (node->op == EJ_OP_CALL && func_has_effect(s->check, node->callee));
}

static void note_variable(ej_node *node, void *user) {
    survey *s = user;
    uint32_t now = s->check->statement_count;
    if (node->op == EJ_OP_VAR) history_of(s->check, node)->declared_by = now;
    if (!ej_op_has(node->op, EJ_ACCESS) || ej_access_storage(node)->op != EJ_OP_VAR) return;
    history *own = history_of(s->check, ej_access_storage(node));
    if (own->declared_by == now) return;
    s->reads_changed |= own->changed_by > 0;
    s->found.uses_lost_variable |= own->changed_by && own->changed_by < s->check->checkpoint;
    if (node->op == EJ_OP_LOAD) return;
    own->changed_by = own->changed_by ?: now;
    s->found.oldest_changed = EJ_MIN(s->found.oldest_changed, own->declared_by);
}

static void mark_as_changed(ej_node *node, void *check) {
    if (node->op == EJ_OP_VAR)
        history_of(check, node)->changed_by = ((ej_resume_check *)check)->statement_count;
}

ej_resume_findings ej_resume_note_statement(ej_resume_check *check, const ej_region *nodes) {
    survey s = {check, {.oldest_changed = UINT32_MAX}};
    check->statement_count++;
    ej_region_walk(nodes, note_effect, &s);
    ej_region_walk(nodes, note_variable, &s);
    /* What is computed from a changed variable cannot be computed again either. */
    if (s.reads_changed) ej_region_walk(nodes, mark_as_changed, check);
    return s.found;
}
