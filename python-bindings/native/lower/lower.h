/* The Python front end, as the rest of the extension sees it. */
#ifndef EJ_PYTHON_LOWER_H
#define EJ_PYTHON_LOWER_H

#include "python-bindings/native/record/record.h"

typedef struct ej_lowering ej_lowering;

typedef struct {
    ej_module *module;
    PyObject *results;  /* a list of what each read gave */
    bool is_repeatable; /* another process that has the same source would lower the same text */
} ej_lowered;

/* Lowers a kernel for one argument per parameter, and fills `record`. `sharing` says how its
 * arrays overlap, as in an ej_call. */
bool ej_lower_kernel(ej_function_object *kernel, PyObject *const *arguments, ej_span sharing,
                     const ej_options *options, ej_record *record, ej_lowered *lowered);

extern size_t ej_lowerings_under_way; /* in all threads; it is quicker to ask than this one's */
ej_lowering *ej_lowering_of_thread(void);

/* The lowering that this thread is in, or NULL. */
static inline ej_lowering *ej_lowering_current(void) {
    return ej_lowerings_under_way ? ej_lowering_of_thread() : NULL;
}

/* Adds the classes, builtins and functions of the kernel language to the module, and makes types
 * callable. */
bool ej_lowering_init(PyObject *module);

#endif
