/* `print`, formatted text and asserts. */
#ifndef EJ_PYTHON_LOWER_PRINT_H
#define EJ_PYTHON_LOWER_PRINT_H

#include "python-bindings/native/lower/aggregate.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/lowering.h"

/* Text that stands for a kernel value. `specification` may be NULL. */
PyObject *ej_format_value(ej_lowering *lw, PyObject *object, PyObject *specification);

/* Python would show an aggregate of kernel values by their reprs, so this makes it text first. */
ej_part_mapper ej_as_format_argument;

/* Whether it is text that stands for kernel values. */
bool ej_is_marked_text(PyObject *object);

/* An f-string, or one of its fields. */
PyObject *ej_lower_formatted(ej_lowering *lw, PyObject *node);
bool ej_lower_assert(ej_lowering *lw, PyObject *node);

/* An assert that is checked with or without `debug`. */
bool ej_lower_requirement(ej_lowering *lw, PyObject *condition, PyObject *text);

PyObject *ej_lower_print(ej_lowering *lw, ej_arguments arguments);

#endif
