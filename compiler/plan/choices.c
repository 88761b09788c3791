#include "compiler/plan/choices.h"

#include <stdlib.h>
#include <string.h>

#include "base/diag.h"
#include "compiler/plan/text.h"

typedef enum { KIND_COUNT, KIND_POWER, KIND_THREADS, KIND_FORM } value_kind;

static const struct {
    const char *name;
    size_t offset;
    value_kind kind;
} choices[] = {
#define AS_ROW(id, name, field, kind) {name, offsetof(ej_node_plan, field), KIND_##kind},
    EJ_CHOICES(AS_ROW)};

/* ---- Values ---- */

/* NULL for a number, and past the last name. */
static const char *value_name(value_kind kind, uint32_t value) {
#define AS_NAME(id, name) name,
    static const char *const forms[] = {EJ_ACCESS_FORMS(AS_NAME)};
    static const char *const threads[] = {
        [EJ_THREADS_ONE] = "one", [EJ_THREADS_LONG_SHARES] = "shares", [EJ_THREADS_ANY] = "any"};
    if (kind == KIND_FORM) return value < EJ_COUNT_OF(forms) ? forms[value] : NULL;
    return kind == KIND_THREADS && value < EJ_COUNT_OF(threads) ? threads[value] : NULL;
}

static uint32_t value_of_bit(ej_choice choice, uint32_t bit) {
    return choices[choice].kind == KIND_POWER && bit ? 1u << (bit - 1) : bit;
}

static bool is_among(ej_choice choice, uint32_t value, ej_values values) {
    if (choices[choice].kind != KIND_POWER) return value < 64 && values >> value & 1;
    return !(value & (value - 1)) && values & ej_powers_from(value, value);
}

const char *ej_choice_name(ej_choice choice) { return choices[choice].name; }

uint32_t ej_choice_value(const ej_node_plan *plan, ej_choice choice) {
    return *(const uint32_t *)((const char *)plan + choices[choice].offset);
}

void ej_choice_format(ej_choice choice, uint32_t value, ej_bytes *out) {
    const char *name = value_name(choices[choice].kind, value);
    if (name)
        ej_bytes_format(out, "%s", name);
    else
        ej_bytes_format(out, "%u", value);
}

bool ej_choice_parse(ej_choice choice, ej_span text, uint32_t *value) {
    value_kind kind = choices[choice].kind;
    if (!value_name(kind, 0)) return ej_plan_parse_number(text, value);
    for (*value = 0; value_name(kind, *value); ++*value)
        if (ej_plan_word_is(text, value_name(kind, *value))) return true;
    return false;
}

/* ---- Choosing ---- */

static int compare_subjects(const void *first, const void *second) {
    const ej_forced_choice *a = first, *b = second;
    if (a->function != b->function) return a->function < b->function ? -1 : 1;
    if (a->number != b->number) return a->number < b->number ? -1 : 1;
    return (int)a->choice - (int)b->choice;
}

ej_status ej_chooser_init(ej_chooser *chooser, const ej_module *module, const ej_options *options,
                          ej_arena *arena, ej_diag *diag) {
    *chooser = (ej_chooser){.random = (uint64_t)options->plan_seed};
    ej_forced_choices *forced = &chooser->forced;
    if (options->plan)
        EJ_TRY(ej_plan_parse(options->plan, module->kernel->name, arena, forced, diag));
    if (forced->count) qsort(forced->items, forced->count, sizeof *forced->items, compare_subjects);
    for (uint32_t i = 1; i < forced->count; i++)
        if (compare_subjects(&forced->items[i - 1], &forced->items[i]) == 0)
            return ej_fail(diag, EJ_ERROR_ARGUMENT, "line %u of the plan gives `%s` a second time",
                           EJ_MAX(forced->items[i - 1].line, forced->items[i].line),
                           ej_choice_name(forced->items[i].choice));
    return EJ_OK;
}

static uint32_t pick_at_random(ej_chooser *chooser, ej_choice choice, ej_values legal) {
    chooser->random = ej_hash_span((ej_span){&chooser->random, sizeof chooser->random}).low | 1;
    for (uint64_t skipped = (chooser->random >> 32) % __builtin_popcountll(legal); skipped;
         skipped--)
        legal &= legal - 1;
    return value_of_bit(choice, __builtin_ctzll(legal));
}

static void refuse(ej_chooser *chooser, const ej_forced_choice *forced, ej_choice choice,
                   uint32_t value, ej_values legal) {
    if (chooser->failure.status != EJ_OK) return;
    ej_bytes text = {0};
    ej_bytes_format(&text, "%s=", ej_choice_name(choice));
    ej_choice_format(choice, value, &text);
    ej_bytes_format(&text, " is not legal there; it can be ");
    for (; legal; legal &= legal - 1) {
        ej_choice_format(choice, value_of_bit(choice, __builtin_ctzll(legal)), &text);
        int left = __builtin_popcountll(legal) - 1;
        ej_bytes_format(&text, "%s", left > 1 ? ", " : left ? " or " : "");
    }
    if (forced)
        ej_fail(&chooser->failure, EJ_ERROR_ARGUMENT, "line %u of the plan: %s", forced->line,
                text.data);
    else
        ej_fail(&chooser->failure, EJ_ERROR_INTERNAL, "the planner's own %s", text.data);
    ej_bytes_fini(&text);
}

static ej_forced_choice *find_forced(const ej_chooser *chooser, ej_subject subject,
                                     ej_choice choice) {
    if (!chooser->forced.count) return NULL;
    ej_forced_choice wanted = {subject.function, subject.number, choice};
    ej_forced_choice *found = bsearch(&wanted, chooser->forced.items, chooser->forced.count,
                                      sizeof wanted, compare_subjects);
    return found && found->op == subject.node->op ? found : NULL;
}

uint32_t ej_chooser_choose(ej_chooser *chooser, ej_subject subject, ej_choice choice,
                           uint32_t preferred, ej_values legal) {
    ej_forced_choice *forced = find_forced(chooser, subject, choice);
    if (forced) forced->is_used = true;
    uint32_t value = forced            ? forced->value
                     : chooser->random ? pick_at_random(chooser, choice, legal)
                                       : preferred;
    if (!is_among(choice, value, legal)) {
        refuse(chooser, forced, choice, value, legal);
        value = preferred;
    }
    subject.plan->chosen |= 1u << choice;
    return *(uint32_t *)((char *)subject.plan + choices[choice].offset) = value;
}

ej_status ej_chooser_finish(const ej_chooser *chooser, ej_diag *diag) {
    if (chooser->failure.status != EJ_OK)
        return ej_fail(diag, chooser->failure.status, "%s", chooser->failure.message);
    EJ_EACH(forced, chooser->forced)
        if (!forced->is_used)
            return ej_fail(diag, EJ_ERROR_ARGUMENT,
                           "line %u of the plan: there is no `%s` to choose for %s %u",
                           forced->line, ej_choice_name(forced->choice), ej_ops[forced->op].name,
                           forced->number);
    return EJ_OK;
}
