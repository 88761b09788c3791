/* Indexing a field, and looping over one. */
#ifndef EJ_PYTHON_LOWER_FIELD_H
#define EJ_PYTHON_LOWER_FIELD_H

#include "python-bindings/native/lower/lowering.h"

/* What a run-time `for` runs over. */
typedef struct {
    ej_range ranges[EJ_MAX_AXES];
    size_t count;
    uint32_t named_axis[EJ_MAX_AXES]; /* which of the loop's names each range's counter goes to */
    int64_t offset[EJ_MAX_AXES];      /* and what is added to it */
} ej_loop_space;

PyObject *ej_lower_field_item(ej_lowering *lw, PyObject *field, PyObject *key);
bool ej_span_field(ej_lowering *lw, PyObject *field, ej_loop_space *space);

#endif
