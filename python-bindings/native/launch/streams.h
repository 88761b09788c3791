/* The driver's streams and events, for emberjit._streams. */
#ifndef EJ_PYTHON_STREAMS_H
#define EJ_PYTHON_STREAMS_H

#include "python-bindings/native/native.h"

bool ej_streams_init(PyObject *module);

#endif
