/* Telling in a few instructions that a dict has not changed.
 *
 * Up to Python 3.12 each dict holds a version. Later ones call a *watcher* before they change or
 * free a dict, and ours counts those calls. */
#ifndef EJ_PYTHON_DICT_VERSION_H
#define EJ_PYTHON_DICT_VERSION_H

#include "python-bindings/native/native.h"

/* Whether this interpreter can tell. If not, nothing else here may be used. */
bool ej_dicts_have_versions(void);

/* From now on the version of `dict`, which may be NULL, changes whenever the dict does. It may also
 * change when the dict does not. No other dict ever has the same version. */
void ej_dict_watch(PyObject *dict);

#if PY_VERSION_HEX < 0x030D0000

typedef uint64_t ej_dict_version;

static inline ej_dict_version ej_dict_version_of(PyObject *dict) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    return dict ? ((PyDictObject *)dict)->ma_version_tag : 0;
#pragma GCC diagnostic pop
}

#else

/* The dict's count of changes, and its address, since several dicts may share a count. */
typedef unsigned __int128 ej_dict_version __attribute__((aligned(8))); /* as an arena gives */

enum { EJ_DICT_COUNTER_BITS = 12 };
extern uint64_t ej_dict_counters[1 << EJ_DICT_COUNTER_BITS];

static inline uint64_t *ej_dict_counter(PyObject *dict) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15; /* for Fibonacci hashing */
    return &ej_dict_counters[(uintptr_t)dict * golden_ratio >> (64 - EJ_DICT_COUNTER_BITS)];
}

static inline ej_dict_version ej_dict_version_of(PyObject *dict) {
    return dict ? (ej_dict_version)*ej_dict_counter(dict) << 64 | (uintptr_t)dict : 0;
}

#endif
#endif
