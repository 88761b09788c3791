#include "python-bindings/native/launch/fault.h"

#include "python-bindings/native/launch/variant.h"

PyObject *ej_fault_quote(PyObject *source, ej_location at) {
    if (!source || !at.line || !ej_is_function(source)) return PyUnicode_FromString("");
    return PyObject_CallMethod(((ej_function_object *)source)->definition, "quote", "III", at.line,
                               at.column, at.end_column);
}

void ej_fault_raise(const ej_diag *diag, PyObject *source) {
    PyObject *place = ej_fault_quote(source, diag->location);
    if (place) PyErr_Format(ej_exception_class(diag->status), "\n%U\n%s", place, diag->message);
    Py_XDECREF(place);
}

void ej_fault_locate(void *owner, uint32_t site, ej_diag *diag, void *user) {
    const ej_variant *variant = owner;
    diag->location = variant->compiled.site_locations[site];
    if (diag->location.source >= PyList_GET_SIZE(variant->sources)) return;
    PyObject *source = PyList_GET_ITEM(variant->sources, diag->location.source);
    *(PyObject **)user = PyWeakref_Check(source) ? PyObject_CallNoArgs(source) : Py_NewRef(source);
}
