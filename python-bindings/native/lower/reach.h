/* Python code that runs during lowering reads things by itself. emberjit._reach works out what it
 * could read, and these join that to the record. */
#ifndef EJ_PYTHON_REACH_H
#define EJ_PYTHON_REACH_H

#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/lowering.h"

/* Positional and keyword arguments alike. */
PyObject *ej_arguments_tuple(ej_lowering *lw, ej_arguments arguments);

/* Records all that this call could read, before it is made. If there is more that cannot be
 * recorded, it adds to the record's `unvouched`. */
bool ej_read_call(ej_lowering *lw, PyObject *callable, ej_arguments arguments);

/* Likewise for an object whose own methods may be run, by an operator or a builtin. */
bool ej_read_reach(ej_lowering *lw, PyObject *object);

/* After lowering, stops checking whatever that code itself changed, such as a count of its calls:
 * the record would never hold otherwise. `results` is the list of what the reads gave. */
bool ej_reach_settle(ej_record *record, PyObject *const *arguments, PyObject *results);

bool ej_reach_init(PyObject *module);

#endif
