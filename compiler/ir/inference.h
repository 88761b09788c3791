/* The types of variables that start as literals.
 *
 * After `total = 0`, the variable is *flexible*: it takes the widest type that is stored in it. The
 * builder learns that only at the store, when it has used the narrow type already. So it notes the
 * wider type here, and the front end builds the kernel again:
 *
 *     ej_inference inference = {0};
 *     do {
 *         builder = ej_builder_create_inferring(options, name, &inference);
 *         ...
 *     } while (ej_inference_repeats(&inference, has_failed));
 *     ej_inference_fini(&inference);
 *
 * A kernel that stores nothing wider is built once. */
#ifndef EJ_COMPILER_INFERENCE_H
#define EJ_COMPILER_INFERENCE_H

#include "compiler/ir/table.h"
#include "emberjit/emberjit.h"

/* Names a variable, or an argument of a call, in every build of one kernel. */
typedef struct {
    uint64_t calls;    /* a hash of the calls that lead to its function */
    uint64_t position; /* among the variables, arguments and calls of that function */
    ej_location location;
} ej_variable_key;

typedef struct {
    ej_variable_key variable;
    ej_dtype dtype;
    ej_location store; /* the one that needs this type */
} ej_widening;

/* Zero-initialise to begin. */
typedef struct {
    ej_arena arena;
    EJ_VEC(ej_widening) accepted;
    ej_table types; /* an index of those: the ej_dtype of each ej_variable_key */
    uint32_t builds;

    /* What the current build has found. The builder keeps `progress`, to say how far it got. */
    bool has_widened;
    EJ_VEC(ej_widening) to_float; /* integers that are given floats, all by one store */
    uint32_t progress;

    /* Making an integer a float is a trial, since the kernel may index with it, for example. */
    struct {
        bool is_open;
        uint32_t first, progress; /* in `accepted`; and of the build before the trial */
    } trial;
    EJ_VEC(ej_location) truncating; /* the stores whose trials have failed */
} ej_inference;

/* The type that earlier builds, or this one, have found for a variable; else EJ_VOID. */
ej_dtype ej_inference_type_of(ej_inference *inference, ej_variable_key variable);

/* Notes that a variable of type `from` must be wider. False if there have been too many builds. */
bool ej_inference_widen(ej_inference *inference, ej_dtype from, ej_widening widening);

/* Ends a build, and gives whether its result, or its error, must be dropped for another. */
bool ej_inference_repeats(ej_inference *inference, bool has_failed);

void ej_inference_fini(ej_inference *inference);

#endif
