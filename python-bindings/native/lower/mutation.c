/* Python code runs once, at compile time, so a run-time branch or loop cannot govern what it
 * changes. It may therefore change only objects that were made inside the innermost one. */
#include "python-bindings/native/lower/mutation.h"
#include "python-bindings/native/arrays/convert.h"
#include "python-bindings/native/lower/lowering.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"

uint32_t ej_run_time_begin(ej_lowering *lw) {
    uint32_t outer = lw->frame->scopes_outside;
    lw->frame->scopes_outside = (uint32_t)PyList_GET_SIZE(lw->frame->scopes);
    return outer;
}

void ej_run_time_end(ej_lowering *lw, uint32_t outer) { lw->frame->scopes_outside = outer; }

/* The innermost function in which control depends on a run-time value, or NULL. What follows a
 * `return` depends on whatever decides that. */
static const ej_call_frame *governed_frame(const ej_lowering *lw) {
    const ej_call_frame *frame = lw->frame;
    while (frame && !frame->scopes_outside && !frame->result_shape) frame = frame->outer;
    return frame;
}

static PyObject *helper(ej_lowering *lw, const char *name) {
    return ej_keep(lw, ej_package_object("emberjit._mutation", name));
}

PyObject *ej_mutation_watch(ej_lowering *lw, PyObject *const *objects, Py_ssize_t count,
                            bool is_shallow) {
    if (lw->static_depth || !governed_frame(lw)) return Py_None;
    PyObject *watched = ej_keep(lw, PyList_New(0));
    for (Py_ssize_t i = 0; watched && i < count; i++)
        if (!ej_as_proxy(objects[i]) && !ej_number_kind(objects[i]) &&
            PyList_Append(watched, objects[i]) < 0)
            return NULL;
    if (!watched || !PyList_GET_SIZE(watched)) return watched ? Py_None : NULL;
    PyObject *watch = helper(lw, "Watch");
    return watch ? ej_keep(lw, PyObject_CallFunction(watch, "Oi", watched, is_shallow)) : NULL;
}

/* The scopes outside the innermost run-time branch or loop, and the captured ones of `given`. */
static PyObject *older_objects(ej_lowering *lw, PyObject *given) {
    PyObject *older = ej_keep(lw, PyList_New(0));
    const ej_call_frame *governed = governed_frame(lw);
    for (const ej_call_frame *frame = governed; older && frame; frame = frame->outer) {
        Py_ssize_t count =
            frame == governed ? frame->scopes_outside : PyList_GET_SIZE(frame->scopes);
        for (Py_ssize_t i = 0; i < count; i++)
            if (PyList_Append(older, PyList_GET_ITEM(frame->scopes, i)) < 0) return NULL;
    }
    for (Py_ssize_t i = 0; older && i < PyList_GET_SIZE(given); i++)
        if (!ej_is_made_here(lw, PyList_GET_ITEM(given, i)) &&
            PyList_Append(older, PyList_GET_ITEM(given, i)) < 0)
            return NULL;
    return older;
}

bool ej_mutation_check(ej_lowering *lw, PyObject *watch) {
    if (watch == Py_None) return true;
    PyObject *suspects = ej_keep(lw, PyObject_CallMethod(watch, "suspects", NULL));
    if (!suspects || !PyList_GET_SIZE(suspects)) return suspects;
    PyObject *older = older_objects(lw, suspects);
    return older && ej_keep(lw, PyObject_CallMethod(watch, "refuse_changes_in", "(O)", older));
}
