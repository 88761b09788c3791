/* Fingerprints: what can be said of a Python object that holds in every process. */
#ifndef EJ_PYTHON_FINGERPRINT_H
#define EJ_PYTHON_FINGERPRINT_H

#include "python-bindings/native/native.h"

/* How much of an object its fingerprint covers. */
typedef enum {
    EJ_FAILED = -1,
    EJ_PLAIN,   /* all of it, attributes too: a number, a string, a type, code, a tuple of these */
    EJ_WHOLE,   /* its value and what calling it does: a func, an enum member, a vouched callable */
    EJ_NAMED,   /* which one it is, but not what it holds: a module, a class, a function */
    EJ_INSTANCE /* only its class */
} ej_coverage;

ej_coverage ej_fingerprint_write(PyObject *object, ej_bytes *out);
ej_coverage ej_fingerprint(PyObject *object, ej_hash *hash);

/* Whether it is one of NumPy's functions or classes. It never fails. */
bool ej_is_numpy_function(PyObject *object);

/* All of a function's code but where it is. */
bool ej_write_code(PyCodeObject *code, ej_bytes *out);

/* Writes all of a buffer, or of a container of numbers and strings, and gives 1; for anything else,
 * 0. Unlike a fingerprint, this can change while the object lasts. */
int ej_write_content(PyObject *object, ej_bytes *out);

/* The class of `ti.sqrt` and its kin, whose repr tells them apart. */
extern PyTypeObject ej_builtin_class;

#endif
