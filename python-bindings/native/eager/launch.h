/* Running an eager operation on arrays whose shapes are known to broadcast. */
#ifndef EJ_PYTHON_EAGER_LAUNCH_H
#define EJ_PYTHON_EAGER_LAUNCH_H

#include "python-bindings/native/arrays/device.h"
#include "python-bindings/native/eager/kernel.h"

/* What goes in one slot of a form. The caller keeps its memory alive. */
typedef struct {
    const ej_array *array;      /* NULL for a number */
    const ej_device_view *view; /* if it is another library's, on the device */
    /* Its components, if it is known to have the compact layout; minus that, if it would with its
     * axes reversed; else 0. */
    int64_t flat_count;
    uint64_t number;
    bool may_overlap; /* it is a result that the caller gave */
    PyObject *object; /* that it came from; NULL for memory of the launch's own */
} ej_eager_value;

/* Completes `form`, of which it needs the operation and the dtypes, and runs it. The first value is
 * the result: it has the whole shape, or for a reduction 1 along the axes that are reduced. It may
 * share memory with the operands. A reduction with no array for it sets its number. */
bool ej_eager_launch(PyObject *session, ej_eager_form *form, ej_eager_value *values);

#endif
