/* Statements (stmt.c) and loops (loop.c). */
#ifndef EJ_PYTHON_LOWER_STMT_H
#define EJ_PYTHON_LOWER_STMT_H

#include "python-bindings/native/lower/lowering.h"

/* The first ignores the frame's rule. */
bool ej_lower_statement(ej_lowering *lw, PyObject *node);
bool ej_lower_statements(ej_lowering *lw, PyObject *statements);

/* In a scope of their own, under run-time control. */
bool ej_lower_branch(ej_lowering *lw, PyObject *statements);

bool ej_lower_for(ej_lowering *lw, PyObject *node);
bool ej_lower_while(ej_lowering *lw, PyObject *node);
bool ej_lower_exit(ej_lowering *lw, ej_ast_kind kind);

/* Counts one unrolled iteration against the limit. */
bool ej_count_unrolled(ej_lowering *lw);

#endif
