/* An exported pipeline, opened from Python: emberjit/pipeline.h, call for call. */
#ifndef EJ_PYTHON_REPLAY_H
#define EJ_PYTHON_REPLAY_H

#include "python-bindings/native/native.h"

extern PyTypeObject ej_replay_class;

#endif
