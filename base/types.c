#include "base/types.h"

#include <stdio.h>
#include <string.h>

#define AS_INFO(id, name, bits, kind) [EJ_##id] = {name, bits, kind},
const ej_dtype_info ej_dtypes[EJ_DTYPE_COUNT] = {[EJ_VOID] = {"void", 0, 0}, EJ_DTYPES(AS_INFO)};

ej_dtype ej_dtype_named(const char *name) {
    for (int dtype = 1; dtype < EJ_DTYPE_COUNT; dtype++)
        if (strcmp(name, ej_dtypes[dtype].name) == 0) return (ej_dtype)dtype;
    return EJ_VOID;
}

ej_dtype ej_dtype_promote(ej_dtype a, ej_dtype b) {
    if (ej_dtype_is_float(a) != ej_dtype_is_float(b)) return ej_dtype_is_float(a) ? a : b;
    if (ej_dtype_bits(a) != ej_dtype_bits(b)) return ej_dtype_bits(a) > ej_dtype_bits(b) ? a : b;
    return ej_dtype_is_signed(a) ? b : a;
}

int64_t ej_dtype_wrap(ej_dtype dtype, uint64_t value) {
    uint32_t spare = (64 - ej_dtype_bits(dtype)) % 64;
    value <<= spare;
    return ej_dtype_is_signed(dtype) ? (int64_t)value >> spare : (int64_t)(value >> spare);
}

double ej_dtype_round(ej_dtype dtype, double value) {
    if (dtype == EJ_F16) return (double)(_Float16)value;
    return dtype == EJ_F32 ? (double)(float)value : value;
}

/* Copies of a constant size compile to one move, which a launch depends on. */
static inline void copy_number(void *to, const void *from, ej_dtype dtype) {
    switch (ej_dtype_bytes(dtype)) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, 8); break;
    }
}

void ej_store_int(void *to, ej_dtype dtype, int64_t value) {
    if (dtype == EJ_U1) value = value != 0;
    copy_number(to, &value, dtype);
}

int64_t ej_load_int(const void *from, ej_dtype dtype) {
    uint64_t bits = 0;
    copy_number(&bits, from, dtype);
    return dtype == EJ_U1 ? bits != 0 : ej_dtype_wrap(dtype, bits);
}

typedef union {
    _Float16 f16;
    float f32;
    double f64;
} any_float;

void ej_store_float(void *to, ej_dtype dtype, double value) {
    any_float number = {.f64 = value};
    if (dtype == EJ_F32) number.f32 = (float)value;
    if (dtype == EJ_F16) number.f16 = (_Float16)value;
    copy_number(to, &number, dtype);
}

double ej_load_float(const void *from, ej_dtype dtype) {
    any_float number = {.f64 = 0};
    copy_number(&number, from, dtype);
    if (dtype == EJ_F16) return (double)number.f16;
    return dtype == EJ_F32 ? (double)number.f32 : number.f64;
}

bool ej_type_is_valid(ej_type type) {
    return (unsigned)type.dtype < EJ_DTYPE_COUNT && type.rank <= 2 && type.rows && type.columns &&
           (uint64_t)type.rows * type.columns <= EJ_MAX_COMPONENTS &&
           (type.rank == 2 || type.columns == 1) && (type.rank > 0 || type.rows == 1);
}

ej_type_text ej_type_name(ej_type type) {
    ej_type_text name;
    const char *comma = type.dtype ? ", " : "",
               *dtype = type.dtype ? ej_dtype_name(type.dtype) : "";
    if (type.rank == 0)
        snprintf(name.text, sizeof name.text, "%s", type.dtype ? dtype : "scalar");
    else if (type.rank == 1)
        snprintf(name.text, sizeof name.text, "vector(%u%s%s)", type.rows, comma, dtype);
    else
        snprintf(name.text, sizeof name.text, "matrix(%u, %u%s%s)", type.rows, type.columns, comma,
                 dtype);
    return name;
}

void ej_write_type(ej_bytes *bytes, ej_type type) { ej_bytes_append(bytes, &type, sizeof type); }

ej_type ej_read_type(ej_reader *reader) {
    ej_type type;
    ej_read_into(reader, &type, sizeof type);
    reader->failed |= !ej_type_is_valid(type);
    return reader->failed ? ej_scalar_type(EJ_VOID) : type;
}
