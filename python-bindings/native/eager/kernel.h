/* The kernels of eager operations. Each is described whole by a small form, built from that with
 * the ordinary builder, and cached like any other. */
#ifndef EJ_PYTHON_EAGER_KERNEL_H
#define EJ_PYTHON_EAGER_KERNEL_H

#include "python-bindings/native/native.h"

enum { EJ_EAGER_SLOTS = 4 }; /* the result, and then up to three operands */

enum {
    EJ_EAGER_RUN = 16,       /* elements in a part of a split axis, where they are adjacent */
    EJ_EAGER_HOST_PARTS = 16 /* of a split last axis on x64: one for each lane */
};

typedef enum {
    EJ_EAGER_ARRAY,
    EJ_EAGER_NUMBER, /* an operand passed by value, or a result that is returned */
    EJ_EAGER_RESULT  /* an operand that is the very array being written */
} ej_eager_source;

typedef struct {
    uint8_t source, dtype, layout;
    bool is_wide;  /* its elements are vectors of the form's width */
    uint16_t axes; /* a bit for each axis of the loop along which it varies */
} ej_eager_slot;

/* It has no padding, since its bytes are its key. */
typedef struct {
    uint8_t op, operand_count;
    uint8_t ndim;           /* of the loop */
    uint8_t width;          /* of a short last axis, which is unrolled; or 0 */
    uint8_t cast;           /* a dtype that the operation's result is given, or EJ_VOID */
    int8_t exponent_halves; /* twice a power's exponent, if that is built in; or 0 */
    /* A bit for an axis that a reduction only shortens, to the extent that the result has there.
     * Each part takes every so-many-th element of the loop's last axis, or a run of any other. */
    uint16_t split;
    uint16_t folds_rows; /* its parts are long runs, each reduced row by row */
    ej_eager_slot slots[EJ_EAGER_SLOTS];
} ej_eager_form;

static inline bool ej_eager_reduces(ej_op op) { return op >= EJ_OP_SUM && op <= EJ_OP_ALL; }

static inline bool ej_eager_tests(ej_op op) { return op == EJ_OP_ANY || op == EJ_OP_ALL; }

/* What the language's rules give for the form's operands. */
ej_status ej_eager_result_type(const ej_eager_form *form, const ej_options *options,
                               ej_dtype *dtype, ej_diag *diag);

/* What a reduction's partial results are kept in. */
ej_dtype ej_eager_running_type(ej_op op, ej_dtype dtype);

/* The caller owns the module. */
ej_status ej_eager_build(const ej_eager_form *form, const ej_options *options, ej_module **module,
                         ej_diag *diag);

/* Gives the code, whose leaves are the form's slots in order, and the object that keeps it and its
 * session alive. */
PyObject *ej_eager_kernel(PyObject *session, const ej_eager_form *form,
                          const ej_compiled **compiled);

/* For `reset`. */
void ej_eager_kernels_release(void);

#endif
