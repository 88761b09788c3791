/* Facts about scalar, vector and matrix types, and numbers of those types in memory. */
#ifndef EJ_BASE_TYPES_H
#define EJ_BASE_TYPES_H

#include "base/bytes.h"
#include "emberjit/emberjit.h"

enum { EJ_DTYPE_COUNT = EJ_F64 + 1 };

typedef struct {
    const char *name;
    uint8_t bits;
    char kind; /* 'i', 'u' or 'f' */
} ej_dtype_info;

extern const ej_dtype_info ej_dtypes[EJ_DTYPE_COUNT];

static inline const char *ej_dtype_name(ej_dtype dtype) { return ej_dtypes[dtype].name; }
static inline uint32_t ej_dtype_bits(ej_dtype dtype) { return ej_dtypes[dtype].bits; }
static inline uint32_t ej_dtype_bytes(ej_dtype dtype) { return (ej_dtypes[dtype].bits + 7u) / 8; }
static inline bool ej_dtype_is_float(ej_dtype dtype) { return ej_dtypes[dtype].kind == 'f'; }
static inline bool ej_dtype_is_signed(ej_dtype dtype) { return ej_dtypes[dtype].kind == 'i'; }

/* EJ_VOID if no type has that name. */
ej_dtype ej_dtype_named(const char *name);

/* Any float beats any integer; then the wider type wins; at equal width, the unsigned one. */
ej_dtype ej_dtype_promote(ej_dtype a, ej_dtype b);

/* The low bits of `value`, extended to 64 as the integer type `dtype` would be. */
int64_t ej_dtype_wrap(ej_dtype dtype, uint64_t value);

/* Whether the integer type `dtype` can hold `value`. */
static inline bool ej_dtype_holds(ej_dtype dtype, int64_t value) {
    return ej_dtype_wrap(dtype, (uint64_t)value) == value && (value >= 0 || dtype != EJ_U64);
}

/* `value`, rounded to the float type `dtype`. */
double ej_dtype_round(ej_dtype dtype, double value);

/* One number in memory, at any alignment. The `int` forms are for integer types, and the `float`
 * forms for float types. */
void ej_store_int(void *to, ej_dtype dtype, int64_t value);
void ej_store_float(void *to, ej_dtype dtype, double value);
int64_t ej_load_int(const void *from, ej_dtype dtype);
double ej_load_float(const void *from, ej_dtype dtype);

static inline uint32_t ej_type_components(ej_type type) { return type.rows * type.columns; }
static inline uint32_t ej_type_bytes(ej_type type) {
    return ej_type_components(type) * ej_dtype_bytes(type.dtype);
}
static inline bool ej_type_same_shape(ej_type a, ej_type b) {
    return a.rank == b.rank && a.rows == b.rows && a.columns == b.columns;
}
static inline bool ej_type_equal(ej_type a, ej_type b) {
    return a.dtype == b.dtype && ej_type_same_shape(a, b);
}

/* Whether the shape is well formed and within the limit, and the dtype is known or EJ_VOID. */
bool ej_type_is_valid(ej_type type);

/* Short text, returned by value so that it can be an argument of a format. */
typedef struct {
    char text[48];
} ej_type_text;

/* "f32", "vector(3, f32)" or "matrix(2, 2, f32)". */
ej_type_text ej_type_name(ej_type type);

void ej_write_type(ej_bytes *bytes, ej_type type);
ej_type ej_read_type(ej_reader *reader);

#endif
