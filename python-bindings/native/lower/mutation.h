/* Noticing that Python code has changed an object under run-time control. */
#ifndef EJ_PYTHON_LOWER_MUTATION_H
#define EJ_PYTHON_LOWER_MUTATION_H

#include "python-bindings/native/lower/lowering.h"

/* Go around what is lowered once but may run any number of times. Pass on what the first gives. */
uint32_t ej_run_time_begin(ej_lowering *lw);
void ej_run_time_end(ej_lowering *lw, uint32_t outer);

/* Go around a call of Python code that is given `objects`. The second raises if the call changed
 * one that outlasts the run-time branch or loop around it. */
PyObject *ej_mutation_watch(ej_lowering *lw, PyObject *const *objects, Py_ssize_t count,
                            bool is_shallow);
bool ej_mutation_check(ej_lowering *lw, PyObject *watch);

#endif
