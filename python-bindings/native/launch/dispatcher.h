/* The base of emberjit._dispatch.Dispatcher, which keeps Python code out of a call that has only
 * one compatible candidate. */
#ifndef EJ_PYTHON_DISPATCHER_H
#define EJ_PYTHON_DISPATCHER_H

#include "python-bindings/native/native.h"

extern PyTypeObject ej_dispatcher_class;

#endif
