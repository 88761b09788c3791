/* NumPy's .npy files, of the dtypes that ports have. */
#ifndef EJ_CLI_NPY_H
#define EJ_CLI_NPY_H

#include <emberjit/pipeline.h>

/* Free `array->data`, after a failure too. */
bool ej_npy_read(const char *path, ej_array *array, ej_diag *diag);

/* Writes `count` row-major arrays like `row`, which lie at `data`, as one with a leading axis. */
bool ej_npy_write(const char *path, const ej_array *row, int64_t count, const void *data,
                  ej_diag *diag);

/* Of all its elements, as if it were row-major. */
size_t ej_npy_bytes(const ej_array *array);

/* 'b', 'i', 'u' or 'f'. */
char ej_npy_kind(ej_dtype dtype);

#endif
