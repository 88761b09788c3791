#include "python-bindings/native/derivative.h"

#include "python-bindings/native/observer.h"

bool ej_derivative_init(PyObject *module) { return ej_observer_init(module); }
