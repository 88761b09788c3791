#include "python-bindings/native/lower/reach.h"

#include "python-bindings/native/lower/func.h"
#include "python-bindings/native/lower/proxy.h"
#include "python-bindings/native/lower/reads.h"
#include "python-bindings/native/lower/repeat.h"
#include "python-bindings/native/record/fingerprint.h"

/* ---- Asking ---- */

/* The lowering's Reach, which is kept among its steps. */
static PyObject *reach_of(ej_lowering *lw) {
    PyObject *reach = PyDict_GetItem(lw->taken, Py_None);
    if (reach) return reach;
    PyObject *class = ej_keep(lw, ej_package_object("emberjit._reach", "Reach"));
    reach = class ? ej_keep(lw, PyObject_CallNoArgs(class)) : NULL;
    return reach ? PyDict_SetDefault(lw->taken, Py_None, reach) : NULL;
}

PyObject *ej_arguments_tuple(ej_lowering *lw, ej_arguments arguments) {
    PyObject *items = ej_keep(lw, PyTuple_New(ej_arguments_total(arguments)));
    for (Py_ssize_t i = 0; items && i < ej_arguments_total(arguments); i++)
        PyTuple_SET_ITEM(items, i, Py_NewRef(arguments.items[i]));
    return items;
}

static bool note_unvouched(ej_lowering *lw, PyObject *things) {
    ej_record *record = lw->record;
    if (!record->unvouched && !(record->unvouched = PyList_New(0))) return false;
    PyObject *use = ej_keep(lw, ej_package_object("emberjit._repeat", "Use"));
    if (use)
        use = ej_keep(lw, PyObject_CallFunction(use, "OiII", things, lw->static_depth > 0,
                                                lw->frame ? lw->frame->read : 0,
                                                EJ_MAX(lw->frame ? lw->frame->line : 0, 1)));
    return use && PyList_Append(record->unvouched, use) == 0;
}

static bool explore(ej_lowering *lw, const char *entry, PyObject *object, ej_arguments arguments) {
    PyObject *reach = reach_of(lw), *items = reach ? ej_arguments_tuple(lw, arguments) : NULL;
    if (!items) return false;
    const ej_function_object *caller =
        lw->frame ? lw->frame->function : (ej_function_object *)PyList_GET_ITEM(lw->results, 0);
    bool was_indirect = lw->record->reads_indirectly;
    lw->record->reads_indirectly = true;
    PyObject *doubt, *unvouched,
        *found = ej_keep(lw, PyObject_CallMethod(reach, entry, "OOOO", caller->function, object,
                                                 items, arguments.keywords ?: Py_None));
    lw->record->reads_indirectly = was_indirect;
    return found && PyArg_ParseTuple(found, "OO!", &doubt, &PyList_Type, &unvouched) &&
           (doubt == Py_None || ej_record_doubt(lw->record, "%S", doubt)) &&
           (!PyList_GET_SIZE(unvouched) || note_unvouched(lw, unvouched));
}

bool ej_read_call(ej_lowering *lw, PyObject *callable, ej_arguments arguments) {
    return explore(lw, "call", callable, arguments);
}

bool ej_read_reach(ej_lowering *lw, PyObject *object) {
    return explore(lw, "use", object, (ej_arguments){&object});
}

/* ---- What emberjit._reach calls ---- */

static ej_lowering *lowering(void) {
    ej_lowering *lw = ej_lowering_current();
    if (!lw) PyErr_SetString(PyExc_RuntimeError, "no kernel is being lowered");
    return lw;
}

/* Python code gets an array itself, and not its proxy. */
static PyObject *take_step(ej_lowering *lw, PyObject *object, ej_step_kind step, PyObject *key,
                           uint32_t index) {
    PyObject *result = NULL;
    if (step == EJ_STEP_GLOBAL || step == EJ_STEP_CELL) {
        int64_t function = ej_read_position(lw, object);
        if (function >= 0) result = ej_read_from_function(lw, (uint32_t)function, step, index, key);
    } else {
        result = ej_read_step(lw, object, step, key);
    }
    return result && ej_has_role(result, EJ_PROXY_ARRAY) && ej_is_tracked(lw, object)
               ? PyList_GET_ITEM(lw->results, ej_as_proxy(result)->read)
               : result;
}

static PyObject *read_step(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *object, *key = NULL;
    unsigned step, index = 0;
    ej_lowering *lw = lowering();
    if (!lw || !PyArg_ParseTuple(arguments, "OI|OI", &object, &step, &key, &index)) return NULL;
    return EJ_FROM_PYTHON(lw, take_step(lw, object, (ej_step_kind)step, key, index));
}

static bool read_whole(ej_lowering *lw, PyObject *object) {
    return ej_read_whole(lw, object, false);
}

static bool read_position(ej_lowering *lw, PyObject *object) {
    return ej_read_position(lw, object) >= 0;
}

#define READER(name, function)                                                       \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *object) {           \
        ej_lowering *lw = lowering();                                                \
        return lw ? EJ_FROM_PYTHON(lw, function(lw, object) ? object : NULL) : NULL; \
    }
READER(whole, read_whole)
READER(track, read_position)
READER(pin, ej_read_pin)
READER(distinct, ej_read_distinct)

static PyObject *is_tracked(PyObject *Py_UNUSED(module), PyObject *object) {
    ej_lowering *lw = lowering();
    return lw ? EJ_FROM_PYTHON(lw, ej_is_tracked(lw, object) ? Py_True : Py_False) : NULL;
}

static PyObject *position(PyObject *Py_UNUSED(module), PyObject *object) {
    ej_lowering *lw = lowering();
    if (!lw) return NULL;
    uint32_t mark = lw->kept.count;
    int64_t found = ej_tracked_position(lw, object);
    ej_release_kept(lw, mark);
    return found < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(found);
}

static PyObject *is_static(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    ej_lowering *lw = lowering();
    return lw ? PyBool_FromLong(lw->static_depth) : NULL;
}

static PyObject *outside(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *function, *owner, *name;
    ej_lowering *lw = lowering();
    return lw && PyArg_ParseTuple(given, "OOO", &function, &owner, &name)
               ? EJ_FROM_PYTHON(lw, ej_call_outside(lw, function, (PyObject *[]){owner, name}, 2))
               : NULL;
}

static PyObject *take_loose(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    ej_lowering *lw = lowering();
    return lw ? EJ_FROM_PYTHON(lw, ej_take_loose(lw)) : NULL;
}

static PyObject *is_dataclass_proxy(PyObject *Py_UNUSED(module), PyObject *object) {
    return PyBool_FromLong(ej_has_role(object, EJ_PROXY_STRUCT));
}

static PyObject *coverage(PyObject *Py_UNUSED(module), PyObject *object) {
    ej_coverage covered = ej_fingerprint(object, &(ej_hash){0});
    return covered == EJ_FAILED ? NULL : PyLong_FromLong(covered);
}

bool ej_reach_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"step", read_step, METH_VARARGS, "Takes and records a step: (object, kind, key, index)."},
        {"whole", whole, METH_O, "Records all of a value."},
        {"track", track, METH_O, "Makes sure that steps from it are recorded, and gives it back."},
        {"take_loose", take_loose, METH_NOARGS, "What iterators and views may hold."},
        {"pin", pin, METH_O, "Records that it is this very object."},
        {"distinct", distinct, METH_O, "Records that it is none of the others that look like it."},
        {"is_tracked", is_tracked, METH_O, "Whether a read gave it."},
        {"position", position, METH_O, "The read that gave it, or None."},
        {"is_static", is_static, METH_NOARGS, "Whether lowering is inside ti.static(...)."},
        {"outside", outside, METH_VARARGS, "Calls f(a, b) as if no kernel were being lowered."},
        {"lower_again", ej_lower_again, METH_VARARGS, "Lowers a kernel, to compare the result."},
        {"is_dataclass_proxy", is_dataclass_proxy, METH_O, "Whether it stands for a dataclass."},
        {"coverage", coverage, METH_O, "How much of it a fingerprint covers."},
        {0},
    };
    PyObject *reads = PyModule_New("emberjit._native.reads");
#define ADD(prefix, name) (PyModule_AddIntConstant(reads, #name, prefix##name) == 0)
    bool is_added = reads && PyModule_AddFunctions(reads, functions) == 0 && ADD(EJ_, PLAIN) &&
                    ADD(EJ_, WHOLE) && ADD(EJ_STEP_, GLOBAL) && ADD(EJ_STEP_, CELL) &&
                    ADD(EJ_STEP_, ATTRIBUTE) && ADD(EJ_STEP_, ITEM) && ADD(EJ_STEP_, LENGTH) &&
                    ADD(EJ_STEP_, KEYS) && ADD(EJ_STEP_, CONTENT) &&
                    PyModule_AddObjectRef(module, "reads", reads) == 0;
    Py_XDECREF(reads);
    return is_added;
}

/* ---- Afterwards ---- */

/* Whether a read that no longer holds must go on being checked, so that the next launch lowers the
 * kernel again. That is so if the code only remembered a result, by filling in an attribute or a
 * dict, since the program may change that later. It is also so if the read runs a property, whose
 * result may have changed for any reason. */
static bool is_still_needed(const ej_read *read, PyObject *parent, PyObject *before) {
    if (before == Py_None) return true;
    if (!parent) return false;
    if (read->step == EJ_STEP_KEYS || read->step == EJ_STEP_CONTENT) return PyDict_Check(parent);
    return read->step == EJ_STEP_ATTRIBUTE && ej_is_property(parent, read->key);
}

bool ej_reach_settle(ej_record *record, PyObject *const *arguments, PyObject *results) {
    uint32_t end = record->reads.count;
    while (end && !record->reads.items[end - 1].is_indirect) end--;
    if (!end) return true;
    PyObject **now = (PyObject **)ej_heap_alloc(end * sizeof *now);
    now[0] = Py_NewRef(PyList_GET_ITEM(results, 0));
    for (uint32_t i = 1; i < end && !PyErr_Occurred(); i++) {
        ej_read *read = &record->reads.items[i];
        int holds = read->is_indirect ? ej_read_replay(read, now, arguments, &now[i]) : 1;
        PyObject *before = PyList_GET_ITEM(results, i);
        if (!holds && is_still_needed(read, now[read->parent], before)) {
            now[i] = Py_NewRef(before);
        } else if (!holds) {
            PyObject *path = ej_record_full_path(record, i, now);
            if (path) ej_record_doubt(record, "Python code that it calls changes `%U`", path);
            Py_XDECREF(path);
            Py_XSETREF(read->key, Py_NewRef(before));
            *read = (ej_read){.step = EJ_STEP_OBJECT, .key = read->key, .match = read->match};
        }
        if (!read->is_indirect) now[i] = Py_NewRef(before);
    }
    while (end) Py_XDECREF(now[--end]);
    free((void *)now);
    return !PyErr_Occurred();
}
