/* Why a kernel was not found by its source.
 *
 * If a manifest was offered and refused, the front end knows the cause, and blames it. If the
 * source key itself is new, nobody knows yet. So the front end also notes the facts that went into
 * the key, as text, and these are compared with the facts of the kernel's earlier misses. None of
 * this is done on a hit. Texts are copied, and cut short if they are long. */
#ifndef EJ_JIT_MISS_H
#define EJ_JIT_MISS_H

#include "base/arena.h"
#include "base/hash.h"
#include "emberjit/emberjit.h"

typedef struct {
    ej_miss_reason reason; /* of a miss that is due to this fact */
    const char *subject;
    const char *value; /* as shown; empty if there is nothing to show */
    ej_hash hash;      /* what is compared */
} ej_fact;

typedef EJ_VEC(ej_fact) ej_fact_list;

/* Zero-initialise to begin. */
typedef struct {
    ej_arena arena;
    const char *kernel_name;
    ej_fact_list facts;
    ej_miss_reason reason;
    const char *cause; /* what follows "because"; NULL until blamed or explained */
    bool is_explained;
} ej_miss;

void ej_miss_fini(ej_miss *miss);

/* Names the kernel, as "solver.step". Misses are compared with those of the same name. */
void ej_miss_name(ej_miss *miss, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A part of the source key, which may give "SUBJECT changed from VALUE to VALUE". */
void ej_miss_note(ej_miss *miss, ej_miss_reason reason, const char *subject, const char *value);

/* One that has no text, or whose text may hide a change, and may give "SUBJECT changed". `value`
 * may be NULL. */
void ej_miss_note_hash(ej_miss *miss, ej_miss_reason reason, const char *subject, const char *value,
                       ej_hash hash);

/* `sharing` is any bytes that tell how the arrays overlap, and is empty if they do not. */
void ej_miss_note_overlap(ej_miss *miss, ej_span sharing);

/* States the cause, as "`solver.EPS` changed from 1e-06 to 1e-07". The first call wins. */
void ej_miss_blame(ej_miss *miss, ej_miss_reason reason, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Notes the options, the target and the build, and settles `reason` and `cause`. It reads the
 * store, and does nothing when called again. */
void ej_miss_explain(ej_miss *miss, ej_context *context);

/* For ej_jit_find, as it starts. What others miss on from now on is no cause of this thread's miss.
 */
void ej_miss_start_clock(void);
int64_t ej_miss_elapsed_us(void); /* since then; 0 if it has not been started */

#endif
