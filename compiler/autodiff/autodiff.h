/* Differentiation. It rewrites a lowered kernel into another, which then takes the same passes as
 * any: derivatives are further array leaves. */
#ifndef EJ_COMPILER_AUTODIFF_H
#define EJ_COMPILER_AUTODIFF_H

#include "compiler/ir/ir.h"

typedef enum {
    EJ_AD_NONE,
    EJ_AD_REVERSE, /* adds to the gradients of what the kernel read, and writes no other array */
    EJ_AD_FORWARD, /* runs the kernel, and carries derivatives along */
    /* These two are the derivatives of a kernel whose results count as constants. They zero the
     * derivative of each element that it assigns, or updates by anything but an add. The first does
     * nothing else, and reads arrays again as any reverse kernel does, if an index or a branch
     * needs them. The second also runs the kernel. */
    EJ_AD_CUT_REVERSE,
    EJ_AD_CUT_FORWARD,
    /* A reverse kernel reads arrays again, so it is right only if they are unchanged. The first of
     * these runs the kernel and adds a hash of the values that will be read again to a ledger. The
     * second is the reverse kernel: it subtracts what it reads, and faults unless 0 is left. */
    EJ_AD_CHECKED_PRIMAL,
    EJ_AD_CHECKED_REVERSE,
    /* This only reads what the reverse kernel would, and keeps a ledger of f64 in three parts. The
     * first sums the values with pseudo-random weights. The second sums the squares of their
     * rounding errors, so it tells how far two such sums may differ for values that were computed
     * twice, as by atomics in another order. Where the third is not 0, the audit faults as above.
     */
    EJ_AD_AUDIT
} ej_ad_mode;

enum { EJ_AD_MODE_COUNT = EJ_AD_AUDIT + 1 };
enum { EJ_LEDGER_COLUMNS = 32 }; /* one for each array; any more share them */

static inline bool ej_ad_is_checked(ej_ad_mode mode) { return mode >= EJ_AD_CHECKED_PRIMAL; }
static inline bool ej_ad_is_cut(ej_ad_mode mode) {
    return mode == EJ_AD_CUT_REVERSE || mode == EJ_AD_CUT_FORWARD;
}
/* Whether its derivatives are the arrays' duals, and not their gradients. */
static inline bool ej_ad_is_forward(ej_ad_mode mode) {
    return mode == EJ_AD_FORWARD || mode == EJ_AD_CUT_FORWARD;
}

/* A kernel's flows say which of its n leaves reach each array of floats that it writes, and its
 * results. They are how a tape finds a derivative that passes through an array which has none.
 *
 * They are a byte for each leaf, with its role, and then a row for each target: its leaf as a u32,
 * or n for the results; the ej_location of a store to it; and n / 4 + 1 bytes of bits. Bit i says
 * that leaf i reaches the target. Bit n + i says that a derivative does, but only by way of the
 * plain array i, which loses it. */
typedef enum {
    EJ_FLOW_NONE,        /* it holds integers, or is declared constant */
    EJ_FLOW_FOLLOWED,    /* an array that has a derivative */
    EJ_FLOW_PLAIN_ARRAY, /* one of floats that has none */
    EJ_FLOW_VALUE
} ej_flow_role;

typedef struct {
    ej_ad_mode mode;
    const uint32_t *derivatives; /* for each leaf: 1 + the leaf of its derivative, or 0 */
    uint32_t ledger, row;        /* leaves, if checked: an array with two axes, and an i32 */
    ej_bytes *flows;             /* where to append them, or NULL */
    const bool *are_constant;    /* for each leaf, if there are `flows` */
} ej_ad_request;

/* On failure the module is only fit to be destroyed, and the location is the cause's. */
ej_status ej_module_differentiate(ej_module *module, const ej_ad_request *request,
                                  const ej_options *options, ej_diag *diag);

#endif
