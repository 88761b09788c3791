/* Python code that the record cannot vouch for is run again at each launch, and compared.
 * emberjit._repeat does that, and these join it to the record. */
#ifndef EJ_PYTHON_LOWER_REPEAT_H
#define EJ_PYTHON_LOWER_REPEAT_H

#include "python-bindings/native/launch/variant.h"
#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/lowering.h"

/* How many uses of unvouched code the lowering has met that no step repeats yet. */
Py_ssize_t ej_unvouched_count(const ej_lowering *lw);

/* Calls Python code. If recording what it could read took the count above `unvouched_before`, this
 * adds a step that repeats the call, where one can. */
PyObject *ej_call_and_repeat(ej_lowering *lw, PyObject *callable, ej_arguments arguments,
                             Py_ssize_t unvouched_before);

/* Calls Python code as a launch would: outside any kernel. */
PyObject *ej_call_outside(ej_lowering *lw, PyObject *function, PyObject *const *arguments,
                          size_t count);

bool ej_is_property(PyObject *owner, PyObject *name);

/* Raises if this attribute is a property that draws random numbers. */
bool ej_refuse_random_property(ej_lowering *lw, PyObject *owner, PyObject *name);

/* After lowering. If any such use is left, adds a step that lowers the kernel again. */
bool ej_repeat_lowering(const ej_call *call, ej_record *record, const ej_lowered *lowered);

/* `reads.lower_again(kernel, arguments, form)`, which gives an emberjit._repeat.Outcome's parts. */
PyObject *ej_lower_again(PyObject *module, PyObject *given);

#endif
