/* A variant is a kernel compiled for one set of templates, array classes and captured values: the
 * code, and the record that says when it applies. */
#ifndef EJ_PYTHON_VARIANT_H
#define EJ_PYTHON_VARIANT_H

#include "compiler/autodiff/autodiff.h"
#include "python-bindings/native/record/record.h"

typedef struct ej_shortcut ej_shortcut;

typedef struct {
    PyObject_HEAD
    PyObject *session;
    ej_record record;
    ej_compiled compiled;
    const ej_artifact *artifact;
    PyObject *sources;         /* on CUDA, once launched: read -> a weak reference to its func */
    uint64_t subject;          /* of the call that made it: see variant_table.h */
    ej_shortcut *shortcut;     /* or NULL */
    uint32_t launches_to_plan; /* the next one */
    bool has_planned;          /* and nothing has upset that plan */
    bool is_described;         /* to the profiler */
    bool writes_foreign;       /* an array that may be another library's */
    PyObject *flows;           /* the record's, as Python holds them, once asked for */
    ej_bytes samples;          /* see watch/samples.h */
    bool has_stopped_sampling;
} ej_variant;

extern PyTypeObject ej_variant_class;

typedef enum {
    EJ_RAN,     /* or failed: the result is then NULL */
    EJ_DIFFERS, /* the record does not hold */
    EJ_OVERLAPS /* it holds, but the arrays do not overlap as the code assumes */
} ej_outcome;

/* One call of a kernel. */
typedef struct {
    ej_function_object *kernel;
    PyObject *const *arguments; /* one for each parameter */
    ej_ad_mode mode;
    bool overlaps;    /* code for arrays that share no memory does not suit */
    bool is_held;     /* the result is then the launch itself, which has not run: see held.h */
    bool is_captured; /* the result is then (that, its variant, what capture.h tells of it) */
    PyObject *result;
    uint32_t failed_read;  /* after EJ_DIFFERS: the read that differs, or 0 for an array's class */
    ej_shortcut *shortcut; /* that fills the block, or NULL */
    /* How the arrays overlap: a u32 for each leaf, as ej_leaf_sharing gives it; or empty. */
    ej_span sharing;
    ej_bytes *found_sharing; /* if given, a launch that gives EJ_OVERLAPS puts the same there */
} ej_call;

/* Loads from the cache, or lowers and compiles. `results` is then a list of what the reads gave.
 * `earlier` is another variant under the key, or NULL; a miss is explained by comparing with it.
 */
ej_variant *ej_variant_create(const ej_call *call, PyObject *session, ej_hash source_key,
                              ej_variant *earlier, PyObject **results);

/* Replays the record and, if it holds, runs the code. */
ej_outcome ej_variant_launch(ej_variant *self, ej_call *call);

/* Runs the code with results that are known to hold. Reading them again might give others, since a
 * property can give anything. */
ej_outcome ej_variant_launch_with(ej_variant *self, ej_call *call, PyObject *const *results);

#endif
