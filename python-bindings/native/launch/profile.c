#include "python-bindings/native/launch/profile.h"

#include "base/stopwatch.h"
#include "python-bindings/native/launch/fault.h"

PyObject *ej_profiler;

double ej_profile_clock_s(void) { return ej_clock_ms() / 1e3; }

static PyObject *describe_loop(const ej_variant *variant, const ej_task *task,
                               PyObject *const *results) {
    ej_location at = variant->compiled.site_locations[task->site];
    ej_bytes text = {0};
    EJ_EACH(loop, variant->record.loop_names)
        if (!text.size && memcmp(&loop->at, &at, sizeof at) == 0)
            ej_bytes_format(&text, "`%s` ", loop->name);
    ej_bytes_format(&text, "runs ");
    ej_task_describe(variant->artifact, task, variant->artifact->sites.items[task->site].message,
                     &text);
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

static bool tell_steal(const ej_artifact *artifact, double seconds, PyObject *loops) {
    PyObject *profiler = Py_XNewRef(ej_profiler); /* NULL if another thread has reset */
    PyObject *none = !loops ? NULL
                     : profiler
                         ? PyObject_CallFunction(profiler, "sdO", artifact->name, seconds, loops)
                         : Py_NewRef(Py_None);
    Py_XDECREF(profiler);
    Py_XDECREF(loops);
    Py_XDECREF(none);
    return none;
}

bool ej_profile_note(ej_variant *variant, PyObject *const *results, double start_s) {
    double seconds = ej_profile_clock_s() - start_s;
    PyObject *loops = variant->is_described ? Py_NewRef(Py_None) : describe_loops(variant, results);
    variant->is_described = true;
    return tell_steal(variant->artifact, seconds, loops);
}

bool ej_profile_note_eager(const ej_artifact *artifact, double start_s) {
    return tell_steal(artifact, ej_profile_clock_s() - start_s, Py_NewRef(Py_None));
}

PyObject *ej_profile_with(PyObject *Py_UNUSED(module), PyObject *profiler) {
    Py_XSETREF(ej_profiler, profiler == Py_None ? NULL : Py_NewRef(profiler));
    Py_RETURN_NONE;
}
