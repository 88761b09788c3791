/* Checking what a kernel is given against its annotations, and putting it in the argument block. */
#ifndef EJ_PYTHON_ARGUMENT_H
#define EJ_PYTHON_ARGUMENT_H

#include "python-bindings/native/record/record.h"

/* The binding, but for its read and path, that an array needs under the annotation `parameter`, or
 * under none if that is NULL. Raises ArgumentError, naming `path`, if the array does not suit it.
 */
bool ej_argument_describe_array(PyObject *object, PyObject *parameter, PyObject *path,
                                const ej_options *options, ej_binding *binding);

/* Whether the annotation of an array allows this element and this number of axes. */
bool ej_argument_allows(PyObject *parameter, ej_type element, uint32_t ndim,
                        const ej_options *options);

/* Raises ArgumentError unless the object is of exactly the parameter's dataclass, or is a struct
 * with its members. */
bool ej_argument_check_struct(PyObject *object, PyObject *parameter, PyObject *path);

/* The type of a value parameter. A vector or matrix with no dtype takes the default float. */
ej_type ej_argument_value_type(PyObject *parameter, const ej_options *options);

/* Appends what the source key holds of an argument: the classes of its arrays and the values of its
 * templates. It raises for a wrong argument, but not for a wrong member, which may go unused. */
bool ej_argument_write_key(PyObject *object, PyObject *parameter, const ej_options *options,
                           ej_bytes *key);

/* Whether the results of a replay suit the bindings: 1, 0 or -1. With an artifact, it also fills
 * the block, and raises for a value that does not convert or an array that may not be written. */
int ej_arguments_bind(const ej_record *record, PyObject *const *results,
                      const ej_artifact *artifact, void *block);

/* Whether it is a field or None, which this parameter takes as a template in place of an array. */
bool ej_argument_stands_in(PyObject *object, PyObject *parameter);

/* For ti.RuntimeTyped, the parameter that the class of `object` describes. Otherwise `parameter`.
 */
PyObject *ej_argument_struct_parameter(PyObject *object, PyObject *parameter);

/* Raises unless a template suits its annotation, which only typing.Final restricts. */
bool ej_argument_check_constant(PyObject *object, PyObject *parameter, PyObject *path);

#endif
