#include "python-bindings/native/launch/dict_version.h"

#if PY_VERSION_HEX < 0x030D0000

bool ej_dicts_have_versions(void) { return true; }
void ej_dict_watch(PyObject *Py_UNUSED(dict)) {}

#else

uint64_t ej_dict_counters[1 << EJ_DICT_COUNTER_BITS];

static int watcher = -1;

static int count_change(PyDict_WatchEvent Py_UNUSED(event), PyObject *dict,
                        PyObject *Py_UNUSED(key), PyObject *Py_UNUSED(value)) {
    ++*ej_dict_counter(dict);
    return 0;
}

bool ej_dicts_have_versions(void) {
    static bool has_asked;
    /* Python 3.13.0 does not tell a watcher when an attribute is stored. */
    if (!has_asked && Py_Version >= 0x030D01F0 && (watcher = PyDict_AddWatcher(count_change)) < 0)
        PyErr_Clear(); /* other libraries have taken the few watchers that there are */
    has_asked = true;
    return watcher >= 0;
}

void ej_dict_watch(PyObject *dict) {
    if (dict) PyDict_Watch(watcher, dict);
}

#endif
