/* Names, scopes and assignment. */
#ifndef EJ_PYTHON_LOWER_NAME_H
#define EJ_PYTHON_LOWER_NAME_H

#include "python-bindings/native/lower/lowering.h"

PyObject *ej_lower_name(ej_lowering *lw, PyObject *name);
PyObject *ej_find_local(const ej_lowering *lw,
                        PyObject *name); /* NULL, with no exception, if none */
bool ej_scope_push(ej_lowering *lw);
void ej_scope_pop(ej_lowering *lw);
bool ej_scope_define(ej_lowering *lw, PyObject *name, PyObject *value);

/* `value` with each number in it copied to a new variable. */
PyObject *ej_declare(ej_lowering *lw, PyObject *value);

typedef enum {
    EJ_ASSIGN,  /* stores, or declares a name that is not visible */
    EJ_DECLARE, /* declares names, which must not be visible */
    EJ_ALIAS    /* gives the names to the objects themselves */
} ej_binding_mode;

bool ej_lower_target(ej_lowering *lw, PyObject *target, PyObject *value, ej_binding_mode mode);

/* Warns if a value of type `from`, written at the current line, would lose its fraction. */
bool ej_warn_of_truncation(ej_lowering *lw, ej_dtype from, ej_value target);

/* Assigns a number. With an op other than EJ_OP_STORE it augments, and needs the mark from between
 * the place and the value. */
bool ej_lower_write(ej_lowering *lw, PyObject *target, PyObject *place, ej_mark named, ej_op op,
                    PyObject *value);

#endif
