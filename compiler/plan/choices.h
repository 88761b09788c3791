/* The choices that make up a plan, and who makes them.
 *
 * For each choice the planner works out the legal values, and the one that the cost model prefers.
 * A chooser then takes that one, or a random one, or the one in a plan's text. Whichever it takes
 * is verified against the legal values here, so no plan reaches the emitter that it cannot serve.
 */
#ifndef EJ_COMPILER_CHOICES_H
#define EJ_COMPILER_CHOICES_H

#include "compiler/plan/plan.h"

/* clang-format off */
#define EJ_CHOICES(X) /* id, name, field of ej_node_plan, kind of value */ \
    X(THREADS,     "threads",    threads,     THREADS) \
    X(LANES,       "lanes",      lanes,       POWER) \
    X(WHOLE,       "whole",      whole,       COUNT) \
    X(LONG_FROM,   "long_from",  long_from,   POWER) \
    X(COPIES,      "copies",     copies,      COUNT) \
    X(BATCH,       "batch",      batch,       POWER) \
    X(SUM_BLOCK,   "sum_block",  sum_block,   POWER) \
    X(FORM,        "form",       form,        FORM) \
    X(GROUP,       "group",      group,       COUNT) \
    X(MASKED_FORM, "masked",     masked_form, FORM) \
    X(PREFETCH,    "prefetch",   prefetch,    POWER) \
    X(UNCACHED,    "uncached",   uncached,    POWER) \
    X(TILE_FROM,   "tile_from",  tile_from,   COUNT) \
    X(SKIP_THEN,   "skip_then",  skips[0],    COUNT) \
    X(SKIP_ELSE,   "skip_else",  skips[1],    COUNT)

#define EJ_CHOICE_AS_ENUM(id, ...) EJ_CHOICE_##id,
typedef enum { EJ_CHOICES(EJ_CHOICE_AS_ENUM) EJ_CHOICE_COUNT } ej_choice;
/* clang-format on */

/* A set of values of one choice. Those of most choices are small, and value v is bit v. A choice
 * among powers of two has bit 0 for zero, and bit k + 1 for 2^k. */
typedef uint64_t ej_values;

static inline ej_values ej_value_if(bool condition, uint32_t value) {
    return (ej_values)condition << value;
}
static inline ej_values ej_values_from(uint32_t least, uint32_t most) {
    return most < least ? 0 : ((ej_values)2 << most) - ((ej_values)1 << least);
}
/* The powers of two between two numbers, and zero if `least` is. */
static inline ej_values ej_powers_from(uint32_t least, uint32_t most) {
    return ej_values_from(least ? 32 - __builtin_clz(least) : 0,
                          most ? 32 - __builtin_clz(most) : 0);
}

const char *ej_choice_name(ej_choice choice);
uint32_t ej_choice_value(const ej_node_plan *plan, ej_choice choice);
void ej_choice_format(ej_choice choice, uint32_t value, ej_bytes *out);

/* False if `text` is no value of this choice. */
bool ej_choice_parse(ej_choice choice, ej_span text, uint32_t *value);

/* A choice that a plan's text makes. */
typedef struct {
    uint32_t function, number; /* of the node: see ej_plan */
    ej_choice choice;
    uint32_t value;
    ej_op op;      /* that the text says the node has */
    uint32_t line; /* of the text */
    bool is_used;
} ej_forced_choice;

typedef EJ_VEC(ej_forced_choice) ej_forced_choices;

typedef struct {
    uint64_t random; /* the state of a generator; 0 leaves the choices to the cost model */
    ej_forced_choices forced;
    ej_diag failure; /* the first */
} ej_chooser;

/* Takes the options `plan` and `plan_seed`. */
ej_status ej_chooser_init(ej_chooser *chooser, const ej_module *module, const ej_options *options,
                          ej_arena *arena, ej_diag *diag);

/* Whether it may take values that the cost model does not prefer. */
static inline bool ej_chooser_is_forced(const ej_chooser *chooser) {
    return chooser->random || chooser->forced.count;
}

/* The node that a choice is about. */
typedef struct {
    const ej_node *node;
    uint32_t function, number;
    ej_node_plan *plan;
} ej_subject;

/* Makes a choice, notes it in the subject's plan, and gives it. After a failure it gives
 * `preferred`, so that planning can go on to its end. */
uint32_t ej_chooser_choose(ej_chooser *chooser, ej_subject subject, ej_choice choice,
                           uint32_t preferred, ej_values legal);

/* Reports the first failure, or a forced choice that the kernel does not have. */
ej_status ej_chooser_finish(const ej_chooser *chooser, ej_diag *diag);

#endif
