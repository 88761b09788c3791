/* The kernels of the C API. One kernel has a variant for each combination of array classes that it
 * has been launched with. */
#ifndef EJ_JIT_KERNEL_H
#define EJ_JIT_KERNEL_H

#include "compiler/autodiff/autodiff.h"
#include "jit/jit.h"

/* What a variant assumes of one array. */
typedef struct {
    ej_layout layout;
    uint32_t sharing; /* see ej_leaf_sharing */
} ej_array_kind;

typedef struct ej_kernel_variant {
    struct ej_kernel_variant *next;
    ej_kernel *kernel;
    ej_compiled compiled;
    uint32_t leaf_count; /* 0 for the common variant, which is made before the leaves are known */
    const ej_array_kind *classes;
} ej_kernel_variant;

struct ej_kernel {
    ej_context *context;
    ej_kernel_variant common;            /* for compact, disjoint arrays */
    ej_kernel_variant *_Atomic variants; /* the others; the list only grows */

    ej_module *module; /* NULL for a kernel from text. That has these, as its derivatives do: */
    const char *file_name, *name; /* the name is NULL if none was asked for */
    ej_span text;
    /* Of a derivative. Each variant differentiates `module` anew, for the arrays that overlap. */
    ej_ad_request derivation;
    ej_arena arena;
};

/* Finds or compiles the variant with an ej_array_kind for each leaf. It lasts as long as
 * the kernel. */
ej_status ej_kernel_find_variant(ej_kernel *kernel, const ej_array_kind *classes,
                                 const ej_compiled **compiled, ej_diag *diag);

/* Adds the file and the line to a failure, if the kernel came from text. Gives `status`. */
ej_status ej_kernel_quote(const ej_kernel *kernel, ej_status status, ej_diag *diag);

/* Reports the fault of a kernel that has finished on the device, if there is one. */
ej_status ej_kernels_take_fault(ej_context *context, ej_diag *diag);

/* Appends the contents of a file of kernel text. */
ej_status ej_read_text_file(const char *path, ej_bytes *text, ej_diag *diag);

#endif
