/* The record of everything that lowering a kernel read from Python.
 *
 * It is a list of reads. Each takes one step from an earlier read's result, or from the kernel or
 * its arguments, and notes what it expects to find. Some results are bound to the kernel's leaves.
 * Replaying the record decides whether a manifest or a compiled variant still holds, and fills the
 * argument block. */
#ifndef EJ_PYTHON_RECORD_H
#define EJ_PYTHON_RECORD_H

#include "python-bindings/native/record/function.h"

typedef enum {
    EJ_STEP_KERNEL,     /* read 0, and no other */
    EJ_STEP_ARGUMENT,   /* `index` */
    EJ_STEP_GLOBAL,     /* `key`, in the parent function's globals or builtins; None is all */
    EJ_STEP_CELL,       /* `index`, in its closure */
    EJ_STEP_DEFAULT,    /* of its parameter `index` */
    EJ_STEP_ANNOTATION, /* its parameter `index`, or after those its result */
    EJ_STEP_LIBRARY,    /* `key`: (module, name), in the package */
    EJ_STEP_ATTRIBUTE,  /* `key` */
    EJ_STEP_ITEM,       /* `key`; or if `index` is not 0, the result of that read */
    EJ_STEP_CONTAINS,   /* likewise */
    EJ_STEP_INSTANCE,   /* whether it is one of that class, likewise */
    EJ_STEP_LENGTH,
    EJ_STEP_TRUTH,
    EJ_STEP_KEYS,     /* what iterating gives, as a tuple */
    EJ_STEP_VIEW,     /* of another library's array, as NumPy's */
    EJ_STEP_GRADIENT, /* of another library's array, or None */
    EJ_STEP_CONTENT,  /* of a buffer, or a container of numbers and strings, as a hash; else None */
    /* These hold in this process alone, so a record that has one is not stored. */
    EJ_STEP_OBJECT,   /* `key` itself */
    EJ_STEP_IDENTITY, /* whether the parent is `key`, or what that weak reference refers to */
    EJ_STEP_CHECK     /* `key`: (callable, name, *reads); calls it with those reads' results */
} ej_step_kind;

enum { EJ_CHECK_CALLABLE, EJ_CHECK_NAME, EJ_CHECK_READS };

typedef enum {
    EJ_EXPECT_ANYTHING, /* a binding, or the steps from it, will tell */
    EJ_EXPECT_NOTHING,  /* the step fails */
    EJ_EXPECT_SAME,     /* the very object that read `same` gave */
    EJ_EXPECT_FINGERPRINT
} ej_expectation;

typedef struct {
    ej_step_kind step;
    ej_expectation expects;
    uint32_t parent, index, same;
    PyObject *key;
    /* What last had the fingerprint, so that it need not be taken again. An instance is not kept
     * alive: its class stands for it, with the serial of a func. */
    PyObject *match;
    bool match_is_class;
    bool is_indirect;    /* made on behalf of Python code that lowering ran */
    uint8_t short_lives; /* shortcuts that a change to this result soon ended */
    uint64_t match_serial;
    ej_hash fingerprint;
    const char *shown; /* what had the fingerprint, in words; or NULL */
} ej_read;

/* Binding i supplies leaf i. */
typedef struct {
    uint32_t read;
    bool takes_foreign; /* an array of NumPy's, whose element would be its last axes */
    ej_leaf leaf;
} ej_binding;

/* What ti.loop_config has called a loop. Only the profiler needs it, so the code does not. */
typedef struct {
    ej_location at;
    const char *name;
} ej_loop_name;

/* Zero-initialise to begin. */
typedef struct {
    ej_arena arena;
    EJ_VEC(ej_read) reads;
    EJ_VEC(ej_binding) bindings;
    EJ_VEC(ej_loop_name) loop_names;
    ej_span flows;         /* of a derivative's kernel: see autodiff.h */
    const char *doubt;     /* why it may not hold in another process, as a clause; or NULL */
    bool reads_indirectly; /* what new reads take as their `is_indirect` */
    /* While it is made: a list of the uses of unvouched code that no check repeats yet, or NULL. */
    PyObject *unvouched;
    uint32_t check_count;
} ej_record;

void ej_record_fini(ej_record *record);
int ej_record_traverse(const ej_record *record, visitproc visit, void *arg);

/* Sets `doubt`, unless it is set. The format is PyUnicode_FromFormat's. */
bool ej_record_doubt(ej_record *record, const char *format, ...);

/* Copies text to the record's arena, stealing it. */
const char *ej_record_keep_steal(ej_record *record, PyObject *text);

/* Takes one step, given the results of the earlier reads. */
PyObject *ej_read_take_step(const ej_read *read, PyObject *const *results,
                            PyObject *const *arguments);

/* Notes that `result` has the read's fingerprint. */
void ej_read_remember(ej_read *read, PyObject *result, bool is_instance);

/* Takes one step, and tells whether it gave what it expects: 1, 0 or -1. If so, `result` is a new
 * reference to that, or NULL where the step must fail. */
int ej_read_replay(ej_read *read, PyObject *const *results, PyObject *const *arguments,
                   PyObject **result);

/* Takes each step in turn, putting a new reference (or NULL) in `results`, until one does not give
 * what it expects. Gives the number that did, each of which has a result to release, or -1. */
Py_ssize_t ej_record_replay(ej_record *record, PyObject *kernel, PyObject *const *arguments,
                            PyObject **results);

/* The read that gives what the program passed for a leaf, such as a tensor and not its view. */
static inline uint32_t ej_record_owner(const ej_record *record, uint32_t leaf) {
    uint32_t bound = record->bindings.items[leaf].read;
    const ej_read *read = &record->reads.items[bound];
    return read->step == EJ_STEP_VIEW ? read->parent : bound;
}

/* "state.links.pos", "config.scale" or "table[3]". */
PyObject *ej_record_path(const ej_record *record, uint32_t index);

/* The same, but with the results of the earlier reads it names a global's module: "solver.EPS". */
PyObject *ej_record_full_path(const ej_record *record, uint32_t index, PyObject *const *results);

/* ---- stored.c ---- */

/* Whether a read with this key can be stored. */
bool ej_key_is_storable(PyObject *key);

/* For a record with no doubt. */
void ej_record_write(const ej_record *record, ej_bytes *out);

/* False, with no exception, if `stored` is malformed. It needs nothing but an interpreter. */
bool ej_record_read(ej_span stored, Py_ssize_t argument_count, ej_record *record);

#endif
