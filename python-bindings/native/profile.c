#include "python-bindings/native/profile.h"

#include <time.h>

#include "python-bindings/native/fault.h"

PyObject *ej_profiler;

double ej_profile_clock_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static PyObject *describe_loop(const ej_variant *variant, const ej_task *task,
                               PyObject *const *results) {
    ej_location at = variant->compiled.site_locations[task->site];
    ej_bytes text = {0};
    ej_task_describe(variant->artifact, task, &text);
    PyObject *loop = Py_BuildValue(
        "Ns",
        ej_fault_quote(at.source < variant->record.reads.count ? results[at.source] : NULL, at),
        text.data);
    ej_bytes_fini(&text);
    return loop;
}

static PyObject *describe_loops(const ej_variant *variant, PyObject *const *results) {
    PyObject *loops = PyList_New(0);
    EJ_EACH(task, variant->artifact->tasks) {
        if (!loops || task->kind == EJ_TASK_SERIAL) continue;
        PyObject *loop = describe_loop(variant, task, results);
        if (!loop || PyList_Append(loops, loop) < 0) Py_CLEAR(loops);
        Py_XDECREF(loop);
    }
    return loops;
}

bool ej_profile_note(ej_variant *variant, PyObject *const *results, double start_s) {
    double seconds = ej_profile_clock_s() - start_s;
    if (!ej_profiler) return true; /* another thread has reset */
    PyObject *profiler = Py_NewRef(ej_profiler);
    PyObject *loops = variant->is_described ? Py_NewRef(Py_None) : describe_loops(variant, results);
    variant->is_described = true;
    PyObject *none =
        PyObject_CallFunction(profiler, "sdN", variant->artifact->name, seconds, loops);
    Py_DECREF(profiler);
    Py_XDECREF(none);
    return none;
}

PyObject *ej_profile_with(PyObject *Py_UNUSED(module), PyObject *profiler) {
    Py_XSETREF(ej_profiler, profiler == Py_None ? NULL : Py_NewRef(profiler));
    Py_RETURN_NONE;
}
